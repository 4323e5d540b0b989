from common import make, raises, show
from compiler_gym.envs import LlvmEnv
from compiler_gym.errors import SessionNotFound

with make(observation_space="IrInstructionCount", reward_space="IrInstructionCount") as env:
    show(
        env.in_episode, env.episode_reward, env.actions, env.benchmark, env.spec.id, isinstance(env, LlvmEnv)
    )
    raises(SessionNotFound, env.step, 0)
    show(env.reset(), env.in_episode, env.episode_reward)
    for flag in ["-mem2reg", "-mem2reg", "-instcombine"]:
        show(env.step(env.action_space[flag]), env.episode_reward)
    show(env.multistep([10, 53]), env.actions, env.episode_walltime > 0)
    show(env.commandline(), env.commandline(textformat=True), env.commandline_to_actions(env.commandline()))
    raises(ValueError, env.commandline_to_actions, "gcc -O2")
    raises(ValueError, env.step, 1000)
    show(env.reset(), env.commandline(), env.commandline_to_actions(env.commandline()))
show(env.in_episode, env.service, env.reset(), env.service is None, env.benchmark.uri)
env.close()
