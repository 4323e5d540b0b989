"""An environment's benchmark, spaces and views, as CompilerGym has them."""

from __future__ import annotations

import copy
import os
import warnings
from collections.abc import Iterable
from typing import Any

from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from typing_extensions import Self, Unpack

from optgym import _compat, _native, _settings, errors
from optgym._benchmarks import Benchmarks
from optgym._env import GymEnv
from optgym._extensions import Derived
from optgym.compiler_gym import _spaces
from optgym.compiler_gym._rewards import BuiltInReward, Reward
from optgym.compiler_gym.datasets import Benchmark, BenchmarkUri, Dataset, Datasets
from optgym.compiler_gym.datasets._collection import BuiltInDatasets
from optgym.compiler_gym.datasets._dataset import BuiltInDataset
from optgym.compiler_gym.envs._views import Observations, Rewards
from optgym.compiler_gym.errors import (
    EnvironmentNotSupported,
    _NoEpisodeError,
)
from optgym.compiler_gym.views import ObservationSpaceSpec


class Arguments(_settings.Arguments, total=False):
    """optgym's, and those of CompilerGym's constructor."""

    rewards: Iterable[Reward] | None
    datasets: Iterable[Dataset] | None
    derived_observation_spaces: Iterable[dict[str, Any]] | None
    connection_settings: Any


class ConfiguredEnv(_compat.CompilerEnv):
    """The half of `CompilerEnv` that holds its choices."""

    # A pickle from before these were kept lacks them.
    _datasets: Datasets | None = None
    _in_use: Benchmark | None = None
    _earned: float | None = None
    _began = 0.0
    # Whether the service's own rewards are on offer beside those that were added.
    _has_own_rewards = True
    # What the environment's own reward has earned in steps that were asked for other rewards.
    _withheld: dict[str, float]

    def __new__(cls, *arguments: Any, **named: Any) -> Self:
        env: Self = super().__new__(cls)
        env._forget()
        env._withheld = {}
        return env

    def _forget(self) -> None:
        self._specs: dict[str, ObservationSpaceSpec] = {}
        # optgym's action space, and the same as CompilerGym's.
        self._shown: tuple[Any, Any] = None, None

    def __init__(self, env: str | None = None, **arguments: Unpack[Arguments]) -> None:
        given: dict[str, Any] = _settings.without_aliases(arguments)
        rewards, derived = given.pop("rewards", None), given.pop("derived_observation_spaces", None)
        given.pop("connection_settings", None)
        if (datasets := given.pop("datasets", None)) is not None:
            self.datasets = datasets
            if given.get("benchmark") is None:
                given["benchmark"] = next(self.datasets.benchmarks(), None)
        given["benchmark"] = self._resolved(given.get("benchmark"))
        # These may name what is added below.
        later = {
            key: given.pop(key)
            for key in ("observation", "reward")
            if key in given and self._is_later(given[key], rewards, derived)
        }
        try:
            super().__init__(env, **given | dict.fromkeys(later))
        except errors.ToolMissingError as error:
            raise EnvironmentNotSupported(str(error)) from error
        for each in derived or ():
            self.observation.add_derived_space(**each)
        if added := self._initial_rewards(rewards):
            self._change(copy.deepcopy(added))
        for key, value in later.items():
            setattr(self, f"{key}_space", value)

    def _is_later(self, space: Any, rewards: Any, derived: Any) -> bool:
        return bool(rewards or derived) or isinstance(space, ObservationSpaceSpec | Reward)

    def _initial_rewards(self, given: Iterable[Reward] | None) -> list[Reward]:
        return list(given or ())

    @property  # type: ignore[override]
    def datasets(self) -> Datasets:
        """optgym's datasets, or those that it was made with. Assigning replaces them."""
        if self._datasets is None:
            self._datasets = BuiltInDatasets()
        return self._datasets

    @datasets.setter
    def datasets(self, datasets: Iterable[Dataset]) -> None:
        self._datasets = datasets if isinstance(datasets, Datasets) else Datasets(datasets)

    def _resolved(self, benchmark: Any) -> Any:
        """One benchmark as a `Benchmark`. A list, a folder or a dataset of optgym's stays as it is."""
        if isinstance(benchmark, Dataset) and not isinstance(benchmark, BuiltInDataset):
            return list(benchmark.benchmarks())
        if not isinstance(benchmark, str | os.PathLike):
            return benchmark
        name = os.fspath(benchmark)
        if isinstance(self.datasets, BuiltInDatasets):
            is_dataset = name.endswith("/") or (
                isinstance(self.datasets._find(name), BuiltInDataset)
                and not BenchmarkUri.from_string(name).path
            )
            if is_dataset or os.path.isdir(name) or name.lower().endswith(".json"):
                return name
        return self.datasets.benchmark(name)

    @property
    def benchmark(self) -> Any:
        """The episode's `Benchmark`, or the next one's. An assignment takes effect at the next reset."""
        if self._in_use is not None and self.in_episode:
            return self._in_use
        own = super().benchmark
        return own if own is None or isinstance(own, Benchmark) else Benchmark._of(own._loaded)

    @benchmark.setter
    def benchmark(self, benchmark: Benchmarks) -> None:
        GymEnv.benchmark.fset(self, self._resolved(benchmark))  # type: ignore[attr-defined]
        if self.in_episode:
            warnings.warn("Changing the benchmark has no effect until reset() is called", stacklevel=2)

    @property
    def action_space(self) -> Any:
        """The actions that can be taken now. Assigning a name picks another space, and ends the episode."""
        own = super().action_space
        if own is not self._shown[0]:
            described = getattr(own, "_described", None)
            shown = _spaces.build(*described) if described else own
            if described and self._shown[1] is not None:
                shown._np_random = self._shown[1]._np_random
            self._shown = own, shown
        if hasattr(own, "_masks"):
            self._shown[1]._masks = own._masks
        return self._shown[1]

    @action_space.setter
    def action_space(self, space: str | Space[Any] | None) -> None:
        if space is None:
            space = self._summary["action_spaces"][0]
        elif not isinstance(space, str) and space in self.action_spaces:
            space = space.name  # type: ignore[attr-defined]
        GymEnv.action_space.fset(self, space)  # type: ignore[attr-defined]

    @property
    def action_spaces(self) -> list[Any]:
        """The spaces that `action_space` can be set to. Each also equals its name."""
        return [_spaces.build(described, name) for name, described in self._open().action_spaces()]

    @property
    def observation(self) -> Observations:  # type: ignore[override]
        return Observations(self)

    @property
    def observation_space_spec(self) -> Any:
        """What the environment's own observation is, if it is a single one."""
        name = self._settings.observation
        return self.observation.spaces[name] if isinstance(name, str) else None

    @observation_space_spec.setter
    def observation_space_spec(self, spec: ObservationSpaceSpec | None) -> None:
        self.observation_space = spec

    @property
    def observation_space(self) -> Any:
        """The space of what resets and steps return, or `None`. Assigning a name or a spec picks another."""
        if self._settings.action_histogram or isinstance(self._settings.observation, tuple):
            return super().observation_space
        return (spec := self.observation_space_spec) and spec.space

    @observation_space.setter
    def observation_space(self, space: Any) -> None:
        if isinstance(space, Space | _spaces._OldSpace):
            if not (spec := self.observation_space_spec):
                raise errors.InvalidArgumentError("there is no observation for this to be the space of")
            spec.space = self._shape.space = space
        else:
            is_one = not isinstance(space, list | tuple | Derived | None) and space != _settings.DEFAULT
            self._change(observation=self._observation_name(space) if is_one else space)

    def _observation_name(self, space: str | ObservationSpaceSpec) -> str:
        """A derived spec that the environment lacks is added to it."""
        name = str(getattr(space, "name", space))
        if name not in self.observation.spaces and getattr(space, "_origin", None):
            self.observation._add(space)  # type: ignore[arg-type]
        return self.observation._spec(name).id

    @property
    def reward(self) -> Rewards:  # type: ignore[override]
        return Rewards(self)

    @property
    def reward_space(self) -> Any:
        """The `Reward` that steps return, or `None`. Assigning a name or a `Reward` picks another."""
        return self.reward.spaces[name] if (name := self._settings.reward) else None

    @reward_space.setter
    def reward_space(self, reward: Any) -> None:
        name = reward and self._reward_name(reward)
        if name != self._settings.reward:
            self._change(reward=name or None)
            self._earned = 0.0

    reward_space_spec = reward_space

    def _reward_name(self, reward: Any) -> str:
        """A `Reward` that the environment lacks is added to it."""
        name = str(getattr(reward, "name", reward))
        if (
            hasattr(reward, "update")
            and not isinstance(reward, BuiltInReward)
            and name not in self.reward.spaces
        ):
            self.reward.add_space(reward)
        return name if name == _settings.DEFAULT else self.reward._spec(name).name

    @property
    def reward_range(self) -> tuple[float, float]:
        return self.reward_space.range if self._settings.reward else (-float("inf"), float("inf"))

    @property
    def spec(self) -> Any:
        """Gymnasium's, or the old `gym`'s if that has made it."""
        return super().spec if isinstance(self._spec, EnvSpec) else self._spec

    @spec.setter
    def spec(self, spec: Any) -> None:
        self._spec = spec

    def _with_episode(self) -> _native.Env:
        if not (self._handle and self._handle.has_episode()):
            raise _NoEpisodeError("Must call reset() before step()")
        return self._handle

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo[id(self._specs)] = {name: copy.copy(spec) for name, spec in self._specs.items()}
        return super().__deepcopy__(memo)

    def __getstate__(self) -> dict[str, Any]:
        kept = self._specs, self._shown
        self._forget()
        try:
            return super().__getstate__()
        finally:
            self._specs, self._shown = kept
