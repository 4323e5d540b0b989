"""Spaces, to and from their messages."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from optgym.compiler_gym import _spaces as spaces
from optgym.compiler_gym.service.proto._dispatch import (
    Convert,
    OneOfConverter,
    ToOneOfConverter,
    TypeBasedConverter,
)
from optgym.compiler_gym.service.proto._events import (
    NumpyToTensorMessageConverter,
    convert_standard_tensor_message_to_numpy,
)
from optgym.proto import compiler_gym_pb2 as pb

# For each type of element: its range, its box and its sequence.
KINDS: dict[Any, tuple[Any, Any, Any]] = {
    np.bool_: (pb.BooleanRange, pb.BooleanBox, pb.BooleanSequenceSpace),
    np.int8: (pb.Int64Range, pb.ByteBox, pb.ByteSequenceSpace),
    np.int64: (pb.Int64Range, pb.Int64Box, pb.Int64SequenceSpace),
    np.float32: (pb.FloatRange, pb.FloatBox, pb.FloatSequenceSpace),
    np.float64: (pb.DoubleRange, pb.DoubleBox, pb.DoubleSequenceSpace),
}
_DTYPE_OF: dict[Any, Any] = {
    kind: {np.bool_: bool, np.float64: float}.get(dtype, dtype)
    for dtype, kinds in KINDS.items()
    for kind in kinds
}
_DTYPE_OF |= {pb.BytesSequenceSpace: bytes, pb.StringSequenceSpace: str}
# A message does not name a space.
_UNNAMED: Any = None


def _ends(message: Any) -> tuple[Any, Any]:
    low, high = (getattr(message, end) if message.HasField(end) else None for end in ("min", "max"))
    return low, high


def _sizes(message: Any) -> tuple[int, int]:
    lengths = convert_range_message(message.length_range)
    return lengths.min, lengths.max


def _length_range(space: Any) -> Any:
    return pb.Int64Range(min=space.size_range[0], max=space.size_range[1])


def convert_range_message(range: Any) -> spaces.Scalar:
    """A missing end is the furthest that the type has."""
    scalar: spaces.Scalar = spaces.build(
        ("scalar", np.dtype(_DTYPE_OF[type(range)]).name, _ends(range)), _UNNAMED
    )
    return scalar


def convert_box_message(box: Any) -> spaces.Box:
    low, high = map(convert_standard_tensor_message_to_numpy, (box.low, box.high))
    return spaces.Box(low, high, _UNNAMED, dtype=_DTYPE_OF[type(box)])


def convert_discrete_space_message(message: Any) -> spaces.Discrete:
    return spaces.Discrete(message.n, _UNNAMED)


def convert_named_discrete_space_message(message: Any) -> spaces.NamedDiscrete:
    return spaces.NamedDiscrete(message.name, _UNNAMED)


def convert_commandline_space_message(message: Any) -> spaces.Commandline:
    return spaces.Commandline([spaces.CommandlineFlag(name, name, "") for name in message.name], _UNNAMED)


def convert_sequence_space(seq: Any) -> spaces.Sequence:
    elements = convert_range_message(seq.scalar_range) if hasattr(seq, "scalar_range") else None
    return spaces.Sequence(_UNNAMED, _sizes(seq), _DTYPE_OF[type(seq)], scalar_range=elements)


def convert_string_space(s: Any) -> spaces.Sequence:
    return spaces.Sequence(_UNNAMED, _sizes(s), str)


def convert_permutation_space_message(space: Any) -> spaces.Permutation:
    sequence = convert_sequence_space(space.int64_sequence)
    elements = convert_range_message(space.int64_sequence.scalar_range)
    if set(sequence.size_range) != {elements.max - elements.min + 1}:
        raise ValueError("Invalid permutation space message: its length must be the size of its scalar range")
    return spaces.Permutation(_UNNAMED, elements)


class SpaceMessageDefaultConverter(OneOfConverter):
    """The space in a `Space`."""


class ActionSpaceMessageConverter:
    """The space of an `ActionSpace` or an `ObservationSpace`, with its name."""

    def __init__(self, message_converter: Convert) -> None:
        self.message_converter = message_converter

    def __call__(self, message: Any) -> Any:
        space = self.message_converter(message.space)
        space.name = message.name
        return space


ObservationSpaceMessageConverter = ActionSpaceMessageConverter


class _OfSpaces:
    def __init__(self, space_message_converter: Convert) -> None:
        self.space_message_converter = space_message_converter


class SpaceSequenceSpaceMessageConverter(_OfSpaces):
    def __call__(self, seq: Any) -> spaces.SpaceSequence:
        return spaces.SpaceSequence(_UNNAMED, self.space_message_converter(seq.space), _sizes(seq))


class ListSpaceMessageConverter(_OfSpaces):
    def __call__(self, list_space: Any) -> spaces.Tuple:
        return spaces.Tuple(map(self.space_message_converter, list_space.space), _UNNAMED)


class DictSpaceMessageConverter(_OfSpaces):
    def __call__(self, dict_space: Any) -> spaces.Dict:
        return spaces.Dict(
            {key: self.space_message_converter(each) for key, each in dict_space.space.items()}, _UNNAMED
        )


class _ByDtype:
    """Its messages are those at one position of `KINDS`."""

    _position: int

    def __init__(self) -> None:
        self.dtype_to_type_map = {dtype: kinds[self._position] for dtype, kinds in KINDS.items()}

    def _kind(self, space: Any) -> Any:
        return self.dtype_to_type_map[np.dtype(space.dtype).type]


class ToRangeMessageConverter(_ByDtype):
    _position = 0

    def __call__(self, scalar: spaces.Scalar) -> Any:
        return self._kind(scalar)(min=scalar.min, max=scalar.max)


class ToBoxMessageConverter(_ByDtype):
    _position = 1

    def __call__(self, box: spaces.Box) -> Any:
        low, high = map(NumpyToTensorMessageConverter(), (box.low, box.high))
        return self._kind(box)(low=low, high=high)


class ToRangedSequenceMessageConverter(_ByDtype):
    _position = 2

    def __call__(self, seq: spaces.Sequence) -> Any:
        elements = ToRangeMessageConverter()(seq.scalar_range) if seq.scalar_range else None
        return self._kind(seq)(length_range=_length_range(seq), scalar_range=elements)


def convert_to_discrete_space_message(space: spaces.Discrete) -> Any:
    return pb.DiscreteSpace(n=space.n)


def convert_to_named_discrete_space_message(space: spaces.NamedDiscrete) -> Any:
    return pb.NamedDiscreteSpace(name=space.names)


def convert_to_string_sequence_space(seq: spaces.Sequence) -> Any:
    return pb.StringSequenceSpace(length_range=_length_range(seq))


def convert_to_bytes_sequence_space(seq: spaces.Sequence) -> Any:
    return pb.BytesSequenceSpace(length_range=_length_range(seq))


def convert_to_string_space(s: spaces.Sequence) -> Any:
    return pb.StringSpace(length_range=_length_range(s))


class ToSequenceSpaceMessageConverter:
    """A `Sequence` as the message for its `dtype`."""

    def __init__(self) -> None:
        self.dtype_map: dict[Any, Convert] = dict.fromkeys(
            [*KINDS, bool, int, float], ToRangedSequenceMessageConverter()
        )
        self.dtype_map |= {bytes: convert_to_bytes_sequence_space, str: convert_to_string_space}

    def __call__(self, seq: spaces.Sequence) -> Any:
        return self.dtype_map[seq.dtype](seq)


class ToSpaceMessageConverter(ToOneOfConverter):
    """A space as a `Space`."""

    _message = pb.Space


class ToListSpaceMessageConverter:
    def __init__(self, to_space_converter: Convert) -> None:
        self.to_space_converter = to_space_converter

    def __call__(self, spaces: Iterable[Any]) -> Any:
        return pb.ListSpace(space=map(self.to_space_converter, spaces))


class ToDictSpaceMessageConverter:
    def __init__(self, to_space_converter: Convert) -> None:
        self.to_space_converter = to_space_converter

    def __call__(self, d: Any) -> Any:
        return pb.DictSpace(space={key: self.to_space_converter(each) for key, each in d.spaces.items()})


def to_space_message_default_converter() -> ToSpaceMessageConverter:
    """It takes each of `compiler_gym.spaces` that has a message of its own."""
    plain = TypeBasedConverter()
    whole = ToSpaceMessageConverter(plain)
    plain.conversion_map |= {
        spaces.Discrete: convert_to_discrete_space_message,
        spaces.NamedDiscrete: convert_to_named_discrete_space_message,
        spaces.Scalar: ToRangeMessageConverter(),
        spaces.Box: ToBoxMessageConverter(),
        spaces.Sequence: ToSequenceSpaceMessageConverter(),
        spaces.Tuple: ToListSpaceMessageConverter(whole),
        spaces.Dict: ToDictSpaceMessageConverter(whole),
    }
    return whole
