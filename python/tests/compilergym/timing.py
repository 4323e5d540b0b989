from common import make, show
from compiler_gym.spaces import RuntimeReward
from compiler_gym.wrappers import RuntimePointEstimateReward

figures = iter([10.0, 7.0, 8.0, 2.0])
with RuntimePointEstimateReward(
    make(), runtime_count=2, warmup_count=1, estimator=lambda _: next(figures)
) as env:
    env.reset()
    show(env.reward_space, env.reward_range, len(env.observation["Runtime"]), env.runtime_warmup_runs_count)
    show(env.step(103)[1], env.step(10)[1], env.episode_reward, isinstance(env.reward_space, RuntimeReward))
    env.reset()
    show(env.step(103)[1])
