"""What an environment is made from, and what follows from that."""

from __future__ import annotations

import copy
import dataclasses
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from gymnasium import Space
from gymnasium.spaces import Dict

from optgym import _native, spaces
from optgym._benchmarks import Benchmarks, Path
from optgym.errors import InvalidArgumentError

DEFAULT = "default"


class Arguments(TypedDict, total=False):
    """The keyword arguments of an environment. The manual has a table of them."""

    benchmark: Benchmarks | None
    observation: str | Sequence[str] | None
    reward: str | None
    action_space: str | None
    address: str | None
    token: str | None
    tls_ca: Path | None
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
    # CompilerGym's names for `observation`, `reward` and `address`.
    observation_space: str | Sequence[str] | None
    reward_space: str | None
    service: str | None


_ALIASES = {"observation_space": "observation", "reward_space": "reward", "service": "address"}


def canonical(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments, checked and under optgym's own names."""
    for key in arguments.keys() - Arguments.__annotations__.keys():
        raise TypeError(str(spaces._unknown("argument", key, Arguments.__annotations__)))
    return without_aliases(arguments)


def without_aliases(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Where both names are given CompilerGym's wins, as a preset uses only the other."""
    own = {key: value for key, value in arguments.items() if key not in _ALIASES}
    return own | {_ALIASES[key]: value for key, value in arguments.items() if key in _ALIASES}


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
        base = _native.Env(self)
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

    def configure(self, env: _native.Env) -> _native.Env:
        """A fork of `env` that has this observation, this reward and these wrappers."""
        if not isinstance(self.observation, tuple):
            return env.configured(self.observation, (), self.reward, self)
        if self.action_histogram:
            raise InvalidArgumentError("action_histogram needs one observation or none, not several")
        return env.configured(None, self.observation, self.reward, self)


class Shape:
    """An environment's observation space, and the way from a plain value to a member of it."""

    def __init__(self, env: _native.Env, observation: str | tuple[str, ...] | None) -> None:
        self.space: Space[Any] = spaces.Nothing()
        self.default: Any = None
        self._parts: dict[str, Shape] = {}
        if isinstance(observation, tuple):
            self._parts = {name: Shape(env, name) for name in observation}
            self.space = Dict({name: part.space for name, part in self._parts.items()})
            self.default = {name: part.default for name, part in self._parts.items()}
        elif observation is not None:
            described, self.default = env.observation_space(observation)
            self.space = spaces._build(described)
        self._convert = spaces._conformer(self.space)
        # Whether `conform` leaves any value as it is.
        self.is_plain = not (self._convert or self._parts)

    def append_counts(self, actions: int) -> None:
        self.space, self._convert = spaces._with_counts(self.space, actions), None
        self.default = self.space.low.clip(0)

    def conform(self, value: Any) -> Any:
        """An observation that has no value, such as the run time of a library, gives its default."""
        if value is None:
            value = copy.deepcopy(self.default)
        if self._parts:
            return {name: part.conform(value[name]) for name, part in self._parts.items()}
        return value if self._convert is None else self._convert(value)
