import numpy as np
from common import raises, show
from compiler_gym.service import proto as pb
from compiler_gym.service.proto import py_converters
from compiler_gym.spaces import Box, Dict, Discrete, NamedDiscrete, Scalar, Sequence, Tuple

read, write = (
    py_converters.make_message_default_converter(),
    py_converters.to_space_message_default_converter(),
)
digit = Scalar("", 0, 9, np.int64)
spaces = [digit, Scalar("", False, True, bool), Scalar("", -1.5, 2.5, np.float32), Scalar("", 0.0, 1.0)]
spaces += [Discrete(4, ""), NamedDiscrete("ab", ""), Sequence("", (1, 2), str)]
spaces += [
    Sequence("", (1, 2), np.int64, scalar_range=digit),
    Tuple([digit, Discrete(2, "")], ""),
    Dict({"a": digit}, ""),
]
for space in spaces:
    message = write(space)
    show(message.WhichOneof("value"), message.SerializeToString(), read(message), read(message).name)
for kind in [np.int8, np.int64, np.float32, np.float64]:
    message = write(Box(np.array([0, 1]), np.array([2, 3]), "", dtype=kind))
    show(message.WhichOneof("value"), message.SerializeToString(), read(message).high, read(message).dtype)
show(read(pb.Int64Range()), read(pb.DoubleRange(min=1)), read(pb.BooleanRange()), read(pb.StringSpace()))
lengths, elements = pb.Int64Range(min=3, max=3), pb.Int64Range(min=1, max=3)
order = pb.Space(
    type_id="permutation", int64_sequence=pb.Int64SequenceSpace(length_range=lengths, scalar_range=elements)
)
show(type(read(order)).__name__, read(order).size_range)
order.int64_sequence.scalar_range.max = 5
raises(ValueError, read, order)
several = read(pb.Space(space_sequence=pb.SpaceSequenceSpace(length_range=lengths, space=write(digit))))
show(several.space, several.size_range)
flags = pb.Space()
flags.any_value.Pack(pb.CommandlineSpace(name=["-a", "-b"]))
show(read(flags), read(pb.ActionSpace(name="mine", space=flags)).name)
