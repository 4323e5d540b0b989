"""Wrappers that pick the benchmark of each episode."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from typing_extensions import Self

from optgym.compiler_gym.wrappers._core import CompilerEnvWrapper


class _Picking(CompilerEnvWrapper):
    benchmarks: Iterator[Any]

    def _next(self) -> Any:
        return next(self.benchmarks)

    def reset(self, benchmark: Any = None, **named: Any) -> Any:
        if benchmark is not None:
            raise TypeError(f"Benchmark passed to {type(self).__name__}.reset()")
        return super().reset(benchmark=self._next(), **named)


class IterateOverBenchmarks(_Picking):
    """Each reset takes the next benchmark, and raises `StopIteration` after the last.

    A fork goes on from the same place by itself, unless `fork_shares_iterator`.
    """

    def __init__(self, env: Any, benchmarks: Iterable[Any], fork_shares_iterator: bool = False) -> None:
        super().__init__(env)
        self.benchmarks, self.fork_shares_iterator = iter(benchmarks), fork_shares_iterator

    def fork(self) -> Self:
        fork = super().fork()
        if not self.fork_shares_iterator:
            self.benchmarks, fork.benchmarks = itertools.tee(self.benchmarks)
        return fork


class CycleOverBenchmarks(IterateOverBenchmarks):
    """The same, but it starts over after the last."""

    def __init__(self, env: Any, benchmarks: Iterable[Any], fork_shares_iterator: bool = False) -> None:
        super().__init__(env, itertools.cycle(benchmarks), fork_shares_iterator)


class CycleOverBenchmarksIterator(_Picking):
    """It asks for a new iterator whenever one has ended, and so holds no benchmark.

    A fork starts with a new one.
    """

    def __init__(self, env: Any, make_benchmark_iterator: Callable[[], Iterable[Any]]) -> None:
        super().__init__(env)
        self.make_benchmark_iterator, self.benchmarks = (
            make_benchmark_iterator,
            iter(make_benchmark_iterator()),
        )

    def _next(self) -> Any:
        if (benchmark := next(self.benchmarks, None)) is None:
            self.benchmarks = iter(self.make_benchmark_iterator())
            return next(self.benchmarks)
        return benchmark

    def fork(self) -> Self:
        fork = super().fork()
        fork.benchmarks = iter(self.make_benchmark_iterator())
        return fork


class RandomOrderBenchmarks(IterateOverBenchmarks):
    """Each reset draws one of them. A fork draws by itself."""

    def __init__(self, env: Any, benchmarks: Iterable[Any], rng: np.random.Generator | None = None) -> None:
        super().__init__(env, (), fork_shares_iterator=True)
        self._choices, self._random = list(benchmarks), rng or np.random.default_rng()

    def _next(self) -> Any:
        return self._choices[self._random.choice(len(self._choices))]

    def fork(self) -> Self:
        fork = super().fork()
        fork._random = np.random.default_rng()
        return fork
