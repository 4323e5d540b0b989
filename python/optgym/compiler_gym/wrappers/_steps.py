"""Wrappers that count, limit, undo, time and check steps."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from typing_extensions import Self

from optgym.compiler_gym._rewards import RuntimeReward
from optgym.compiler_gym._validation import program_errors
from optgym.compiler_gym.envs._base import Step
from optgym.compiler_gym.wrappers._core import CompilerEnvWrapper


class TimeLimit(CompilerEnvWrapper):
    """Ends an episode after this many actions, or by default those of the environment's `spec`."""

    def __init__(self, env: Any, max_episode_steps: int | None = None) -> None:
        super().__init__(env)
        self._max_episode_steps = max_episode_steps or getattr(env.spec, "max_episode_steps", None)
        self._elapsed_steps = 0

    def reset(self, *arguments: Any, **named: Any) -> Any:
        observation = super().reset(*arguments, **named)
        self._elapsed_steps = 0
        return observation

    def multistep(self, actions: Iterable[Any], *arguments: Any, **named: Any) -> Step:
        observation, reward, done, info = super().multistep(actions := list(actions), *arguments, **named)
        self._elapsed_steps += len(actions)
        if self._max_episode_steps and self._elapsed_steps >= self._max_episode_steps:
            info["TimeLimit.truncated"], done = not done, True
        return observation, reward, done, info


class Counter(CompilerEnvWrapper):
    """`counters` has how often `close`, `reset`, `step` and `fork` were called. A fork starts at 0."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.counters = dict.fromkeys(["close", "reset", "step", "fork"], 0)

    def close(self) -> None:
        self.counters["close"] += 1
        super().close()

    def reset(self, *arguments: Any, **named: Any) -> Any:
        self.counters["reset"] += 1
        return super().reset(*arguments, **named)

    def step(self, *arguments: Any, **named: Any) -> Step:
        self.counters["step"] += 1
        return super().step(*arguments, **named)

    def fork(self) -> Self:
        self.counters["fork"] += 1
        fork = super().fork()
        fork.counters = dict.fromkeys(self.counters, 0)
        return fork


class ForkOnStep(CompilerEnvWrapper):
    """Keeps a fork from before each step on `stack`, for `undo`."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.stack: list[Any] = []

    def _clear(self) -> None:
        while self.stack:
            self.stack.pop().close()

    def undo(self) -> Any:
        """Takes back the last step, if there is one, and returns the environment that is then wrapped."""
        if not self.stack:
            return None
        self.env.close()
        self.env = self.stack.pop()
        return self.env

    def multistep(self, actions: Iterable[Any], *arguments: Any, **named: Any) -> Step:
        before = self.env.fork()
        step = super().multistep(actions, *arguments, **named)
        self.stack.append(before)
        return step

    def reset(self, *arguments: Any, **named: Any) -> Any:
        observation = super().reset(*arguments, **named)
        self._clear()
        return observation

    def close(self) -> None:
        self._clear()
        super().close()

    def fork(self) -> Self:
        fork = super().fork()
        fork.stack = [each.fork() for each in self.stack]
        return fork


class RuntimePointEstimateReward(CompilerEnvWrapper):
    """Makes the reward the seconds that a step saves: `estimator` of `runtime_count` runs, after
    `warmup_count`.
    """

    def __init__(
        self,
        env: Any,
        runtime_count: int = 30,
        warmup_count: int = 0,
        estimator: Callable[[Any], Any] = np.median,
    ) -> None:
        super().__init__(env)
        base = env.unwrapped
        base.runtime_observation_count, base.runtime_warmup_runs_count = runtime_count, warmup_count
        base.reward.add_space(RuntimeReward(runtime_count, warmup_count, estimator))
        base.reward_space = "runtime"


class ValidateBenchmarkAfterEveryStep(CompilerEnvWrapper):
    """Ends the episode with the reward `reward_penalty` as soon as the program is wrong."""

    def __init__(self, env: Any, reward_penalty: float = -1e3) -> None:
        super().__init__(env)
        self.reward_penalty = reward_penalty

    def multistep(self, actions: Iterable[Any], *arguments: Any, **named: Any) -> Step:
        observation, reward, done, info = super().multistep(actions, *arguments, **named)
        if not done and (errors := program_errors(self.env)[0]):
            return observation, self.reward_penalty, True, info | {"error_details": errors[0]}
        return observation, reward, done, info
