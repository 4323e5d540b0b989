from common import make, show
from compiler_gym.wrappers import Counter, TimeLimit

with TimeLimit(make("llvm-ic-v0"), max_episode_steps=3) as env:
    env.reset()
    show(env.step(103), env.step(10))
    with env.fork() as fork:
        show(fork.step(53), env.step(0))
    env.reset()
    show(env.multistep([103, 10, 53, 0]))
with Counter(make()) as env:
    env.reset()
    env.step(0)
    with env.fork() as fork:
        fork.step(0)
    show(env.counters)
show(env.counters)
