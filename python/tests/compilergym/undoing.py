from common import make, show
from compiler_gym.wrappers import ForkOnStep

with ForkOnStep(make("llvm-ic-v0")) as env:
    env.reset()
    env.step(103)
    env.step(10)
    show(len(env.stack), env.actions, env.episode_reward)
    env.undo()
    show(len(env.stack), list(env.actions), env.episode_reward, env.step(53))
    env.reset()
    env.undo()
    show(env.stack, env.actions)
