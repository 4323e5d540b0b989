import numpy as np
from common import make, program, raises, show
from compiler_gym.wrappers import (
    CycleOverBenchmarks,
    CycleOverBenchmarksIterator,
    IterateOverBenchmarks,
    RandomOrderBenchmarks,
)

programs = [program(number) for number in (1, 2, 3)]


def names(env, count):
    return [(env.reset(), env.benchmark.uri.path)[1] for _ in range(count)]


with make() as base:
    env = IterateOverBenchmarks(base, programs)
    show(names(env, 1))
    with env.fork() as fork:
        show(names(fork, 2), names(env, 2))
    raises(StopIteration, env.reset)
    raises(TypeError, env.reset, benchmark=programs[0])
    env = CycleOverBenchmarks(base, programs, fork_shares_iterator=True)
    show(names(env, 4))
    with env.fork() as fork:
        show(names(fork, 1), names(env, 1))
    show(names(CycleOverBenchmarksIterator(base, lambda: iter(programs[:2])), 5))
    show(names(RandomOrderBenchmarks(base, programs, rng=np.random.default_rng(1)), 8))
