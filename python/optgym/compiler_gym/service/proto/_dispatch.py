"""Converters that pick another by a type, and those that take a part out of a message."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from optgym.proto import compiler_gym_pb2 as pb

Convert = Callable[[Any], Any]


def convert_trivial(val: Any) -> Any:
    return val


class TypeBasedConverter:
    """Calls the function that `conversion_map` has for the value's very type."""

    def __init__(self, conversion_map: Mapping[Any, Convert] | None = None) -> None:
        self.conversion_map = dict(conversion_map or {})

    def __call__(self, val: Any) -> Any:
        return self.conversion_map[type(val)](val)


class FromMessageConverter(TypeBasedConverter):
    """Calls the function for the full name of a message's type."""

    def __call__(self, val: Any) -> Any:
        return self.conversion_map[val.DESCRIPTOR.full_name](val)


class TypeIdDispatchConverter(TypeBasedConverter):
    """Calls the function for a message's `type_id`, or the default one if it has none."""

    def __init__(
        self, default_converter: Convert, conversion_map: Mapping[str, Convert] | None = None
    ) -> None:
        super().__init__(conversion_map)
        self.default_converter = default_converter

    def __call__(self, val: Any) -> Any:
        return (self.conversion_map[val.type_id] if val.HasField("type_id") else self.default_converter)(val)


class OneOfConverter:
    """Converts whichever value an `Event` or a `Space` holds."""

    def __init__(self, message_converter: Convert) -> None:
        self.message_converter = message_converter

    def __call__(self, message: Any) -> Any:
        field = message.WhichOneof("value")
        return field and self.message_converter(getattr(message, field))


class ToOneOfConverter:
    """Converts a value, and puts it in the field of a message that `type_field_map` has for the result."""

    _message: Any

    def __init__(self, converter: Convert) -> None:
        self.converter = converter
        fields = reversed(self._message.DESCRIPTOR.oneofs_by_name["value"].fields)
        self.type_field_map: dict[Any, str] = {
            field.message_type._concrete_class: field.name for field in fields if field.message_type
        }

    def __call__(self, val: Any) -> Any:
        converted = self.converter(val)
        return self._message(**{self.type_field_map[type(converted)]: converted})


class ProtobufAnyUnpacker:
    """The message in an `Any`."""

    def __init__(self, type_str_to_class_map: Mapping[str, Any] | None = None) -> None:
        known = {"compiler_gym.Opaque": pb.Opaque, "compiler_gym.CommandlineSpace": pb.CommandlineSpace}
        self.type_str_to_class_map = dict(known if type_str_to_class_map is None else type_str_to_class_map)

    def __call__(self, msg: Any) -> Any:
        return self.type_str_to_class_map[msg.TypeName()].FromString(msg.value)


class ProtobufAnyConverter:
    """Converts the message in an `Any`."""

    def __init__(self, unpacker: Convert, message_converter: Convert) -> None:
        self.unpacker, self.message_converter = unpacker, message_converter

    def __call__(self, msg: Any) -> Any:
        return self.message_converter(self.unpacker(msg))
