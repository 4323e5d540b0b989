"""Tensors and events, to and from NumPy and plain values."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from optgym import spaces
from optgym.compiler_gym.service.proto._dispatch import (
    Convert,
    OneOfConverter,
    ToOneOfConverter,
    TypeBasedConverter,
    convert_trivial,
)
from optgym.proto import compiler_gym_pb2 as pb

DTYPES: dict[Any, Any] = {
    pb.BooleanTensor: np.bool_,
    pb.ByteTensor: np.int8,
    pb.Int64Tensor: np.int64,
    pb.FloatTensor: np.float32,
    pb.DoubleTensor: np.float64,
    pb.StringTensor: object,
}


def convert_bytes_to_numpy(arr: bytes) -> Any:
    return np.frombuffer(arr, np.int8)


def convert_standard_tensor_message_to_numpy(tensor: Any) -> Any:
    is_bytes = isinstance(tensor, pb.ByteTensor)
    flat = convert_bytes_to_numpy(tensor.value) if is_bytes else np.array(tensor.value, DTYPES[type(tensor)])
    return flat.reshape(tuple(tensor.shape))


def _to_tensor(kind: Any, tensor: Any) -> Any:
    return kind(
        shape=tensor.shape, value=tensor.tobytes() if kind is pb.ByteTensor else tensor.ravel().tolist()
    )


convert_byte_tensor_message_to_numpy = convert_standard_tensor_message_to_numpy
(
    convert_numpy_to_boolean_tensor_message,
    convert_numpy_to_byte_tensor_message,
    convert_numpy_to_int64_tensor_message,
    convert_numpy_to_float_tensor_message,
    convert_numpy_to_double_tensor_message,
    convert_numpy_to_string_tensor_message,
) = (functools.partial(_to_tensor, kind) for kind in DTYPES)


class NumpyToTensorMessageConverter:
    """An array as the tensor of its `dtype`."""

    def __init__(self) -> None:
        self.dtype_conversion_map = {
            np.dtype(dtype).type: functools.partial(_to_tensor, kind) for kind, dtype in DTYPES.items()
        }

    def __call__(self, tensor: Any) -> Any:
        return self.dtype_conversion_map[tensor.dtype.type](tensor)


class EventMessageDefaultConverter(OneOfConverter):
    """The value of an `Event`, or `None` if it is empty."""


class ListEventMessageConverter:
    def __init__(self, event_message_converter: Convert) -> None:
        self.event_message_converter = event_message_converter

    def __call__(self, list_event: Any) -> Any:
        return [*map(self.event_message_converter, list_event.event)]


class DictEventMessageConverter(ListEventMessageConverter):
    def __call__(self, dict_event: Any) -> Any:
        return {key: self.event_message_converter(event) for key, event in dict_event.event.items()}


class ToEventMessageConverter(ToOneOfConverter):
    """A value as an `Event`."""

    _message = pb.Event

    def __init__(self, converter: Convert) -> None:
        super().__init__(converter)
        self.type_field_map |= {
            bool: "boolean_value",
            int: "int64_value",
            np.int32: "int64_value",
            np.int64: "int64_value",
        }
        self.type_field_map |= {np.float32: "float_value", float: "double_value", str: "string_value"}


class ToListEventMessageConverter:
    def __init__(self, to_event_converter: Convert) -> None:
        self.to_event_converter = to_event_converter

    def __call__(self, event_list: Iterable[Any]) -> Any:
        return pb.ListEvent(event=map(self.to_event_converter, event_list))


class ToDictEventMessageConverter:
    def __init__(self, to_event_converter: Convert) -> None:
        self.to_event_converter = to_event_converter

    def __call__(self, d: Mapping[str, Any]) -> Any:
        return pb.DictEvent(event={key: self.to_event_converter(value) for key, value in d.items()})


def to_event_message_default_converter() -> ToEventMessageConverter:
    """It takes numbers, strings, arrays, and lists and dicts of those."""
    plain = TypeBasedConverter(
        dict.fromkeys([bool, int, np.int32, np.int64, np.float32, float, str], convert_trivial)
    )
    whole = ToEventMessageConverter(plain)
    plain.conversion_map[np.ndarray] = NumpyToTensorMessageConverter()
    plain.conversion_map |= {
        list: ToListEventMessageConverter(whole),
        dict: ToDictEventMessageConverter(whole),
    }
    return whole


class OpaqueMessageConverter:
    """Reads an `Opaque` with the function for its format."""

    def __init__(self, format_coverter_map: Mapping[str, Convert] | None = None) -> None:
        self.format_coverter_map = dict(format_coverter_map or {})

    def __call__(self, message: Any) -> Any:
        return self.format_coverter_map[message.format](message.data)


def bytes_to_json(data: bytes) -> Any:
    return json.loads(data)


def make_opaque_message_default_converter() -> OpaqueMessageConverter:
    return OpaqueMessageConverter(
        {"json://": bytes_to_json, spaces._GRAPH: functools.partial(spaces._decode, spaces._GRAPH)}
    )
