"""Converters between CompilerGym's messages and Python's values and spaces."""

from typing import Any

from google.protobuf import any_pb2

from optgym.compiler_gym.service.proto import _dispatch, _events, _spaces
from optgym.compiler_gym.service.proto._dispatch import *  # noqa: F403
from optgym.compiler_gym.service.proto._events import *  # noqa: F403
from optgym.compiler_gym.service.proto._spaces import *  # noqa: F403
from optgym.proto import compiler_gym_pb2 as pb


def make_message_default_converter() -> _dispatch.TypeBasedConverter:
    """It takes any event, tensor or space. Change its `conversion_map` to take more."""
    whole = _dispatch.TypeBasedConverter(dict.fromkeys([bool, int, float, str], _dispatch.convert_trivial))
    event = _dispatch.TypeIdDispatchConverter(_events.EventMessageDefaultConverter(whole))
    space = _dispatch.TypeIdDispatchConverter(
        _spaces.SpaceMessageDefaultConverter(whole),
        {"permutation": _spaces.convert_permutation_space_message},
    )
    known: dict[Any, _dispatch.Convert] = whole.conversion_map
    known |= dict.fromkeys(_events.DTYPES, _events.convert_standard_tensor_message_to_numpy)
    for ends, box, sequence in _spaces.KINDS.values():
        known |= {ends: _spaces.convert_range_message, box: _spaces.convert_box_message}
        known[sequence] = _spaces.convert_sequence_space
    known |= {
        bytes: _events.convert_bytes_to_numpy,
        any_pb2.Any: _dispatch.ProtobufAnyConverter(_dispatch.ProtobufAnyUnpacker(), whole),
        pb.Opaque: _events.make_opaque_message_default_converter(),
        pb.Event: event,
        pb.ListEvent: _events.ListEventMessageConverter(event),
        pb.DictEvent: _events.DictEventMessageConverter(event),
        pb.Space: space,
        pb.ListSpace: _spaces.ListSpaceMessageConverter(space),
        pb.DictSpace: _spaces.DictSpaceMessageConverter(space),
        pb.SpaceSequenceSpace: _spaces.SpaceSequenceSpaceMessageConverter(space),
        pb.DiscreteSpace: _spaces.convert_discrete_space_message,
        pb.NamedDiscreteSpace: _spaces.convert_named_discrete_space_message,
        pb.CommandlineSpace: _spaces.convert_commandline_space_message,
        pb.StringSpace: _spaces.convert_string_space,
        pb.StringSequenceSpace: _spaces.convert_sequence_space,
        pb.BytesSequenceSpace: _spaces.convert_sequence_space,
        pb.ActionSpace: _spaces.ActionSpaceMessageConverter(whole),
        pb.ObservationSpace: _spaces.ObservationSpaceMessageConverter(whole),
    }
    return whole


message_default_converter = make_message_default_converter()
