import numpy as np
from common import raises, show
from compiler_gym.service.proto import Event, Opaque, py_converters

read, write = (
    py_converters.make_message_default_converter(),
    py_converters.to_event_message_default_converter(),
)
arrays = [np.array([[1, 0, 1]]).astype(kind) for kind in [bool, np.int8, np.int64, np.float32, np.float64]]
for value in [True, -3, 1.5, np.float32(2.5), "text", *arrays, [1, ["b"]], {"k": {"l": 2.5}}]:
    event = write(value)
    show(event.WhichOneof("value"), event.SerializeToString(), read(event), getattr(read(event), "dtype", ""))
show(read(Event()), py_converters.convert_bytes_to_numpy(b"\x01\xff"))
tensor = py_converters.convert_numpy_to_int64_tensor_message(arrays[2])
show(list(tensor.shape), py_converters.convert_standard_tensor_message_to_numpy(tensor))
show(py_converters.NumpyToTensorMessageConverter()(arrays[1]).value)
event = Event()
event.any_value.Pack(Opaque(format="json://", data=b'{"a": [1]}'))
show(read(event), py_converters.ProtobufAnyUnpacker()(event.any_value).format)
by_type = py_converters.TypeBasedConverter({int: float})
show(
    by_type(2),
    py_converters.FromMessageConverter({"compiler_gym.Opaque": lambda m: m.format})(Opaque(format="f")),
)
raises(LookupError, by_type, "2")
by_id = py_converters.TypeIdDispatchConverter(read, {"length": lambda event: len(event.string_value)})
show(by_id(Event(string_value="abc")), by_id(Event(string_value="abc", type_id="length")))
