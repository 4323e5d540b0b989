from common import make, show
from compiler_gym.spaces import DefaultRewardFromObservation, Reward


class Blocks(Reward):
    def __init__(self):
        super().__init__(name="blocks", observation_spaces=["InstCount"], min=-100, default_value=-3)

    def reset(self, benchmark, observation_view):
        self.last = observation_view["InstCount"][1]

    def update(self, actions, observations, observation_view):
        before, self.last = self.last, observations[0][1]
        return float(before - self.last) - 0.25 * len(actions or [])


with make() as env:
    env.reward.add_space(Blocks())
    env.reward_space = "blocks"
    env.reset()
    show(env.reward_range, env.reward_space.reward_on_error(7), env.step(103)[1])
    with env.fork() as fork:
        show(fork.multistep([10, 53])[1], fork.episode_reward, env.episode_reward)
    show(env.step(10)[1], env.episode_reward, env.reward.spaces["blocks"].last)
    env.reward.add_space(DefaultRewardFromObservation("IrInstructionCountO0"))
    env.reset(reward_space="IrInstructionCountO0")
    show(env.step(103)[1], env.step(10)[1])
