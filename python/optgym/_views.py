"""`env.observation` and `env.reward`: an environment's spaces by name."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from gymnasium import Space

from optgym._extensions import Derived, Reward
from optgym._settings import Shape
from optgym.spaces import _unknown

if TYPE_CHECKING:
    from optgym._env import GymEnv

Spec = TypeVar("Spec")
Value = TypeVar("Value")


class ObservationSpec(NamedTuple):
    """A named kind of observation."""

    name: str
    space: Space[Any]
    deterministic: bool
    platform_dependent: bool
    default_value: Any

    @property
    def id(self) -> str:
        """CompilerGym's other word for `name`."""
        return self.name


class RewardSpec(NamedTuple):
    """A reward, and the observation that it is computed from."""

    name: str
    cost: str
    deterministic: bool
    platform_dependent: bool

    @property
    def id(self) -> str:
        """CompilerGym's other word for `name`."""
        return self.name


class _Specs(Mapping[str, Spec]):
    """Each is built when it is asked for."""

    def __init__(self, view: _View[Spec, Any]) -> None:
        self._view = view

    def __getitem__(self, name: str) -> Spec:
        return self._view._spec(self._view._known(name))

    def __contains__(self, name: object) -> bool:
        return name in self._view

    def __iter__(self) -> Iterator[str]:
        return iter(self._view)

    def __len__(self) -> int:
        return len(self._view._entries)


class _View(Generic[Spec, Value]):
    """`view[name]` and `view.name()` give a value for the current state. Iterating gives the names."""

    _what: str

    def __init__(self, env: GymEnv) -> None:
        self._env = env

    @property
    def _entries(self) -> dict[str, Any]:
        return dict(self._env._summary[f"{self._what}s"])

    def _spec(self, name: str) -> Spec:
        raise NotImplementedError

    def _value(self, name: str) -> Value:
        raise NotImplementedError

    def _known(self, name: str) -> str:
        if name not in self._entries:
            raise _unknown(self._what, name, self._entries)
        return name

    @property
    def spaces(self) -> Mapping[str, Spec]:
        """What each is, by name."""
        return _Specs(self)

    def __getitem__(self, name: str) -> Value:
        return self._value(self._known(name))

    def __getattr__(self, name: str) -> Callable[[], Value]:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._entries:
            raise AttributeError(_unknown(self._what, name, self._entries))
        return lambda: self._value(name)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __dir__(self) -> list[str]:
        return ["spaces", *self._entries]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._entries)})"


class ObservationView(_View[ObservationSpec, Any]):
    """The observations of the current state."""

    _what = "observation"

    def _spec(self, name: str) -> ObservationSpec:
        shape = Shape(self._env._open(), name)
        deterministic, platform_dependent = self._entries[name]
        return ObservationSpec(name, shape.space, deterministic, platform_dependent, shape.default)

    def _value(self, name: str) -> Any:
        return self._env.observe(name)

    def add_derived_space(
        self, id: str, base_id: str | None, translate: Callable[[Any], Any], **rest: Any
    ) -> None:
        """Adds an observation that is `translate` of another. The arguments are those of `optgym.Derived`."""
        self._env._change([Derived(id, base_id, translate, **rest)])


class RewardView(_View[RewardSpec | Reward, float]):
    """What each reward has earned since it was last reported, by a step or from here."""

    _what = "reward"

    def add_space(self, reward: Reward) -> None:
        """Adds a reward that is computed in Python, from the current state on.

        It replaces any of its name.
        """
        self._env._change([reward])

    def _spec(self, name: str) -> RewardSpec | Reward:
        if (added := self._env._extensions) and name in added.rewards:
            return added.rewards[name]
        cost = self._entries[name]
        return RewardSpec(name, cost, *dict(self._env._summary["observations"])[cost])

    def _value(self, name: str) -> float:
        return self._env._open().reward(name)
