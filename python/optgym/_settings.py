"""What an environment is made from, and what follows from that."""

from __future__ import annotations

import copy
import dataclasses
import functools
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict

from optgym import _native, _session, spaces
from optgym._benchmarks import Benchmarks, Path
from optgym._extensions import Derived, Extensions, Reward
from optgym.errors import InvalidArgumentError

DEFAULT = "default"


class Arguments(TypedDict, total=False):
    """The keyword arguments of an environment. The manual has a table of them."""

    benchmark: Benchmarks | None
    observation: str | Derived | Sequence[str | Derived] | None
    reward: str | Reward | None
    action_space: str | None
    address: str | None
    token: str | None
    tls_ca: Path | None
    reconnect_seconds: float | None
    options: Mapping[str, object]
    parameters: Mapping[str, object] | Iterable[tuple[str, object]]
    max_episode_steps: int | None
    actions: Iterable[str] | None
    without_actions: Iterable[str]
    action_histogram: bool
    validate_at_end: bool
    trajectory_log: Path | None
    log_observations: Iterable[str]
    log_rewards: Iterable[str]
    render_mode: str | None
    extensions: Iterable[Derived | Reward]
    # CompilerGym's names for `observation`, `reward` and `address`. A service can be a compiler in Python
    # too.
    observation_space: str | Derived | Sequence[str | Derived] | None
    reward_space: str | Reward | None
    service: str | type[_session.CompilationSession] | None


_ALIASES = {"observation_space": "observation", "reward_space": "reward", "service": "address"}


def canonical(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments, checked and under optgym's own names."""
    for key in arguments.keys() - Arguments.__annotations__.keys():
        raise TypeError(str(spaces._unknown("argument", key, Arguments.__annotations__)))
    return without_aliases(arguments)


def without_aliases(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Where both names are given CompilerGym's wins, as a preset uses only the other."""
    aliases = _ALIASES | ({"service": "service"} if isinstance(arguments.get("service"), type) else {})
    own = {key: value for key, value in arguments.items() if key not in aliases}
    return own | {aliases[key]: value for key, value in arguments.items() if key in aliases}


def as_text(value: object) -> str:
    """An option's or a session parameter's value, as the command line would give it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


@dataclasses.dataclass(frozen=True)
class Settings:
    """The native module reads these fields by name."""

    env: str
    address: str | None = None
    token: str | None = dataclasses.field(default=None, repr=False)
    tls_ca: str | None = None
    options: Mapping[str, str] = dataclasses.field(default_factory=dict)
    parameters: tuple[tuple[str, str], ...] = ()
    action_space: str | None = None
    observation: str | tuple[str, ...] | None = DEFAULT
    reward: str | None = DEFAULT
    actions: tuple[str, ...] | None = None
    without_actions: tuple[str, ...] = ()
    action_histogram: bool = False
    max_episode_steps: int | None = None
    validate_at_end: bool = False
    trajectory_log: str | None = None
    log_observations: tuple[str, ...] = ()
    log_rewards: tuple[str, ...] = ()
    service: type[_session.CompilationSession] | None = None
    reconnect_seconds: float | None = None

    def with_changes(self, **changes: Any) -> Settings:
        """Takes the values in the forms that users give them in."""
        for key, value in changes.items():
            if value is None:
                continue
            if key in ("options", "parameters"):
                pairs = value.items() if isinstance(value, Mapping) else value
                texts = tuple((name, as_text(each)) for name, each in pairs)
                changes[key] = dict(texts) if key == "options" else texts
            elif key in ("actions", "without_actions", "log_observations", "log_rewards"):
                changes[key] = _names(value)
            elif key == "observation" and not isinstance(value, str):
                changes[key] = tuple(dict.fromkeys(value)) or None
            elif key in ("trajectory_log", "tls_ca"):
                changes[key] = os.path.abspath(value)
            elif key == "max_episode_steps" and operator.index(value) < 1:
                raise InvalidArgumentError(f"max_episode_steps must be at least 1, not {value}")
        return dataclasses.replace(self, **changes)

    def open(self) -> _native.Env:
        """The environment with no observation, reward or wrapper yet."""
        if self.service and (self.env or self.address):
            raise InvalidArgumentError(
                "a compiler in Python takes neither an environment's id nor an address"
            )
        base = _native.Env(
            dataclasses.replace(self, env=_session.register(self.service)) if self.service else self
        )
        served = base.summary()["env"]
        if self.env and served and served != self.env:
            raise InvalidArgumentError(f"the server at {self.address} has {served}, not {self.env}")
        for key, value in self.parameters:
            base.set_parameter(key, value)
        return base

    def resolved(self, summary: Mapping[str, Any]) -> Settings:
        """With the environment's own choices in place of the defaults."""
        unset = [key for key in ("observation", "reward") if getattr(self, key) == DEFAULT]
        return dataclasses.replace(self, **{key: summary[f"default_{key}"] for key in unset})

    def configure(self, env: _native.Env, extensions: Extensions | None) -> _native.Env:
        """A fork of `env` that has this observation, this reward and these wrappers."""
        if isinstance(self.observation, tuple):
            return env.configured(None, self.observation, self.reward, self, extensions)
        return env.configured(self.observation, (), self.reward, self, extensions)


class Shape:
    """An environment's observation space, and the way from a plain value to a member of it."""

    def __init__(self, env: _native.Env, observation: str | tuple[str, ...] | None) -> None:
        self.space: Space[Any] = spaces.Nothing()
        self.default: Any = None
        self._parts: dict[str, Shape] = {}
        extensions = env.extensions()
        derived = extensions.derived.get(observation) if extensions and isinstance(observation, str) else None
        if isinstance(observation, tuple):
            self._parts = {name: Shape(env, name) for name in observation}
            self.space = Dict({name: part.space for name, part in self._parts.items()})
            self.default = {name: part.default for name, part in self._parts.items()}
        elif derived:
            self.space = spaces._Anything() if derived.space is None else copy.deepcopy(derived.space)
            self.default = derived.default_value
        elif observation is not None:
            described, self.default = env.observation_space(observation)
            self.space = spaces._build(described)
        self._convert = spaces._conformer(self.space)
        if derived and isinstance(box := self.space, Box):
            self._convert = functools.partial(np.asarray, dtype=box.dtype)
            self.default = (
                np.zeros_like(box.low).clip(box.low, box.high) if self.default is None else self.default
            )
        # Whether `conform` leaves any value as it is.
        self.is_plain = not (self._convert or self._parts)

    def append_counts(self, actions: int) -> None:
        self.space = space = spaces._with_counts(self.space, actions)
        if isinstance(space, Box):
            self.default, self._convert = space.low.clip(0), functools.partial(np.asarray, dtype=space.dtype)
            self._convert = None if self.is_plain else self._convert
        else:
            self.default = {**self.default, "action_histogram": np.zeros(actions, np.int64)}
            self._convert = spaces._conformer(space)

    def conform(self, value: Any) -> Any:
        """An observation that has no value, such as the run time of a library, gives its default."""
        if value is None:
            value = copy.deepcopy(self.default)
        if self._parts:
            return {**value, **{name: part.conform(value[name]) for name, part in self._parts.items()}}
        return value if self._convert is None else self._convert(value)
