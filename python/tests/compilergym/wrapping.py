from common import make, program, raises, show
from compiler_gym import CompilerEnv
from compiler_gym.envs import LlvmEnv
from compiler_gym.wrappers import ActionWrapper, CompilerEnvWrapper, ObservationWrapper, RewardWrapper


class Mirror(ActionWrapper):
    def action(self, action):
        return self.action_space.n - 1 - action


class Size(ObservationWrapper):
    def convert_observation(self, observation):
        return int(observation[51])


class Doubled(RewardWrapper):
    def convert_reward(self, reward):
        return 2 * reward


with Doubled(Size(Mirror(CompilerEnvWrapper(make("llvm-autophase-ic-v0"))))) as env:
    show(
        isinstance(env, CompilerEnv),
        isinstance(env.unwrapped, LlvmEnv),
        env.reset(),
        env.spec.id,
        env.benchmark,
    )
    show(env.step(20), env.multistep([70, 113]), env.episode_reward, env.actions, env.commandline())
    with env.fork() as fork:
        show(type(fork).__name__, type(fork.env).__name__, fork.step(100), fork.actions, env.actions)
    env.reward_space = "IrInstructionCount"
    show(
        env.unwrapped.reward_space,
        env.reward_space_spec,
        env.observation_space_spec,
        env.observation["IrSha1"],
    )
    show(env.reset(benchmark=program(2)), env.step(20), env.state.reward, env.in_episode)
show(env.in_episode)
raises(TypeError, ObservationWrapper, env)
raises(NotImplementedError, ActionWrapper(env).action, 0)
