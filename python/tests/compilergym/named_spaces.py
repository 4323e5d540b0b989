from common import raises, show
from compiler_gym.spaces import Commandline, CommandlineFlag, NamedDiscrete

named = NamedDiscrete(["a", "b", "c"], name="letters")
show(named, named.n, named.names, named["b"], named.to_string(0), named.to_string([2, 0]))
show(named.from_string("c"), named.from_string(["a", "b"]), named.sample() in range(3))
show(
    named == NamedDiscrete("abc", "letters"),
    named == NamedDiscrete("abd", "letters"),
    named == NamedDiscrete("abc", ""),
)
raises(ValueError, named.__getitem__, "z")
flags = Commandline(
    [CommandlineFlag("a", "-a", "First"), CommandlineFlag(name="b", flag="-b", description="")], "flags"
)
show(
    flags,
    flags.names,
    flags.flags,
    flags.descriptions,
    flags["-b"],
    flags.commandline([1, 0]),
    flags.commandline(1),
)
show(flags.from_commandline("-b -a -b"), flags.to_string([1]))
raises(ValueError, flags.from_commandline, "-c")
