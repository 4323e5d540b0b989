"""Rewards as spaces."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from optgym import _extensions
from optgym.compiler_gym._spaces import Scalar
from optgym.compiler_gym.errors import BenchmarkInitError


class Reward(Scalar, _extensions.Reward):
    """An `optgym.Reward` that also has a range, and a value for a step in which the compiler fails."""

    def __init__(
        self,
        name: str,
        observation_spaces: Iterable[str] | None = None,
        default_value: float = 0,
        min: float | None = None,
        max: float | None = None,
        default_negates_returns: bool = False,
        success_threshold: float | None = None,
        deterministic: bool = False,
        platform_dependent: bool = True,
    ) -> None:
        Scalar.__init__(self, name, -np.inf if min is None else min, np.inf if max is None else max)
        _extensions.Reward.__init__(self, name, observation_spaces)
        self.default_value, self.default_negates_returns = default_value, default_negates_returns
        self.success_threshold = success_threshold
        self.deterministic, self.platform_dependent = deterministic, platform_dependent

    def reward_on_error(self, episode_reward: float) -> float:
        """What a step earns if the compiler fails in it."""
        return self.default_value - episode_reward if self.default_negates_returns else self.default_value

    @property
    def range(self) -> tuple[float, float]:
        return self.min, self.max

    def __repr__(self) -> str:
        return str(self.name)

    def __eq__(self, other: object) -> bool:
        return bool(self.name == (other.name if isinstance(other, Reward) else other))

    def __hash__(self) -> int:
        return hash(self.name)


class BuiltInReward(Reward):
    """One that optgym computes itself, from the observation `cost`."""

    def __init__(self, name: str, cost: str, deterministic: bool, platform_dependent: bool) -> None:
        super().__init__(
            name,
            [cost],
            max=1 if name.endswith("Norm") else None,
            default_negates_returns=True,
            success_threshold=1 if name.endswith(("O3", "Oz", "Os")) else None,
            deterministic=deterministic,
            platform_dependent=platform_dependent,
        )
        self.cost = cost


class DefaultRewardFromObservation(Reward):
    """The rise of a number since the last step. An episode's first step earns the whole number."""

    def __init__(self, observation_name: str, **arguments: Any) -> None:
        super().__init__(observation_name, [observation_name], **arguments)
        self.previous_value: Any = 0

    def reset(self, benchmark: str, observation_view: Any) -> None:
        self.previous_value = 0

    def update(self, actions: list[Any], observations: list[Any], observation_view: Any) -> float:
        before, self.previous_value = self.previous_value, observations[0]
        return float(self.previous_value - before)


class RuntimeReward(Reward):
    """The seconds that a step saves, by `estimator` of the samples in `Runtime`."""

    def __init__(
        self,
        runtime_count: int,
        warmup_count: int,
        estimator: Callable[[Any], float],
        default_value: float = 0,
    ) -> None:
        super().__init__("runtime", ["Runtime"], default_value, default_negates_returns=True)
        self.runtime_count, self.warmup_count, self.estimator = runtime_count, warmup_count, estimator
        self.current_benchmark: str | None = None
        self.starting_runtime = self.previous_runtime = 0.0

    def reset(self, benchmark: str, observation_view: Any) -> None:
        if benchmark != self.current_benchmark:
            if not observation_view["IsRunnable"]:
                raise BenchmarkInitError(f"Benchmark is not runnable: {benchmark}")
            self.current_benchmark, self.starting_runtime = (
                benchmark,
                self.estimator(observation_view["Runtime"]),
            )
        self.previous_runtime = self.starting_runtime

    def update(self, actions: list[Any], observations: list[Any], observation_view: Any) -> float:
        before, self.previous_runtime = self.previous_runtime, self.estimator(observations[0])
        return before - self.previous_runtime
