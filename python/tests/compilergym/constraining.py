from common import make, raises, show
from compiler_gym.wrappers import CommandlineWithTerminalAction, ConstrainedCommandline

with ConstrainedCommandline(make("llvm-ic-v0"), flags=["-mem2reg", "-simplifycfg", "-gvn"]) as env:
    env.reset()
    show(env.action_space, env.action_space.name, env.action(1), env.action([0, 2]), env.reverse_action(103))
    show(env.step(0), env.multistep([2, 1]), env.actions, env.unwrapped.actions, env.commandline())
    with env.fork() as fork:
        show(fork.action_space, fork.actions)
    raises(TypeError, ConstrainedCommandline, env.env, flags=[])
    raises(ValueError, ConstrainedCommandline, env.env, flags=["-nothing"])
    ending = CommandlineWithTerminalAction(env)
    ending.reset()
    show(ending.action_space, ending.action_space.name, ending.action_space.descriptions[-1])
    show(ending.step(0), ending.multistep([1, 3, 2]), ending.actions, ending.step(3))
