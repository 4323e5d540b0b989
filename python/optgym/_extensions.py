"""Observations and rewards that are written in Python, and what an environment keeps of them."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from gymnasium import Space

from optgym import _native, spaces
from optgym.errors import InvalidArgumentError

_NATIVE_DTYPES = [np.dtype(each) for each in (np.int64, np.float32, np.float64, np.bool_, np.uint8)]


@dataclasses.dataclass(frozen=True)
class Derived:
    """An observation that is computed in Python: `translate` of the observation `base_id`.

    With no `base_id`, `translate` gets the `EpisodeView`. An agent or a vector environment needs a `space`.
    `deterministic` and `platform_dependent` are by default the base's.
    """

    id: str
    base_id: str | None
    translate: Callable[[Any], Any]
    space: Space[Any] | None = None
    deterministic: bool | None = None
    platform_dependent: bool | None = None
    default_value: Any = None


class Reward:
    """A reward that is computed in Python. A subclass implements `update`, and `reset` if it keeps any state.

    Forks and the slots of a vector environment each have a deep copy of it. If a step fails, its attributes
    are put back, but not what was changed inside one of them.
    """

    deterministic = False
    platform_dependent = True

    def __init__(self, name: str, observation_spaces: Iterable[str] | None = None) -> None:
        """`update` gets the observations with these names."""
        self.name, self.observation_spaces = name, list(observation_spaces or ())

    @property
    def id(self) -> str:
        """CompilerGym's other word for `name`."""
        return self.name

    def reset(self, benchmark: str, observation_view: EpisodeView) -> None:
        """An episode has started, or the reward has been added to one."""

    def update(self, actions: list[Any], observations: list[Any], observation_view: EpisodeView) -> float:
        """What `actions` have earned.

        They are those since the last update, by their positions in the whole space.
        """
        raise NotImplementedError(f"the reward {self.name} has no update method")


class EpisodeView:
    """An episode as an extension sees it: `view["Ir"]` is an observation. It lasts for one call."""

    def __init__(self, episode: _native.Episode, extensions: Extensions) -> None:
        self._episode, self._extensions = episode, extensions
        self._seen: dict[str, Any] = {}

    def observe(self, name: str) -> Any:
        """An observation of the current state. One that is measured is so only once in a call."""
        if name not in self._seen:
            if (derived := self._extensions.derived.get(name)) is None:
                self._seen[name] = self._episode.observe(name)
            else:
                self._seen[name] = derived.translate(
                    self if derived.base_id is None else self[derived.base_id]
                )
        return self._seen[name]

    __getitem__ = observe

    def __getattr__(self, name: str) -> Callable[[], Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda: self[name]

    @property
    def observation(self) -> EpisodeView:
        """Itself, so that one function can take either it or an environment."""
        return self

    @property
    def benchmark(self) -> str:
        """The benchmark's name."""
        return self._episode.benchmark()

    @property
    def actions(self) -> list[Any]:
        """The episode's actions, by their positions in the whole space."""
        return self._episode.actions(0)

    def _restarted(self, actions: Sequence[str]) -> EpisodeView:
        return EpisodeView(self._episode.restarted(actions), self._extensions)


class _Ledger(NamedTuple):
    """How many actions a reward has been told of, what they earned, and how much of that was reported."""

    told: int
    score: float = 0.0
    reported: float = 0.0


_Values = tuple[list[Any], list[float]]


@dataclasses.dataclass
class Extensions:
    """Those of one environment. The native module calls the methods that take an episode."""

    derived: dict[str, Derived] = dataclasses.field(default_factory=dict)
    rewards: dict[str, Reward] = dataclasses.field(default_factory=dict)
    # Each observation, whether more is better, and the observation of its baseline.
    objectives: tuple[tuple[str, bool, str | None], ...] = ()
    ledgers: dict[str, _Ledger] = dataclasses.field(default_factory=dict)

    def plus(self, added: Iterable[Derived | Reward], summary: dict[str, Any]) -> Extensions:
        """With these too.

        One that has the name of an earlier one takes its place, as a reward may a native one's.
        """
        more = Extensions(dict(self.derived), dict(self.rewards), self.objectives, dict(self.ledgers))
        known = dict(summary["observations"])
        for each in added:
            if isinstance(each, Derived):
                more._add_derived(each, known)
            elif callable(getattr(each, "update", None)) and isinstance(getattr(each, "name", None), str):
                for name in set(getattr(each, "observation_spaces", ())) - known.keys():
                    raise spaces._unknown("observation", name, known)
                more.rewards[each.name] = each
                more.ledgers.pop(each.name, None)
            else:
                raise TypeError(f"an extension is a Derived or a Reward, not {each!r}")
        return more

    def _add_derived(self, new: Derived, known: dict[str, tuple[bool, bool]]) -> None:
        if new.id in known and new.id not in self.derived:
            raise InvalidArgumentError(f"the environment has an observation called {new.id} already")
        if new.base_id is not None and new.base_id not in known:
            raise spaces._unknown("observation", new.base_id, known)
        base = new.base_id
        while base in self.derived and base != new.id:
            base = self.derived[base].base_id
        if base == new.id:
            raise InvalidArgumentError(f"{new.id} cannot be derived from itself")
        is_fixed, is_local = known.get(new.base_id or "", (True, False))
        known[new.id] = is_fixed, is_local = (
            is_fixed if new.deterministic is None else new.deterministic,
            is_local if new.platform_dependent is None else new.platform_dependent,
        )
        self.derived[new.id] = dataclasses.replace(new, deterministic=is_fixed, platform_dependent=is_local)

    def copy(self) -> Extensions:
        return Extensions(self.derived, copy.deepcopy(self.rewards), self.objectives, dict(self.ledgers))

    def __deepcopy__(self, memo: dict[int, Any]) -> Extensions:
        return self.copy()

    def describe(self) -> SimpleNamespace:
        flags = [(name, each.deterministic, each.platform_dependent) for name, each in self.derived.items()]
        return SimpleNamespace(observations=flags, rewards=[*self.rewards], objectives=self.objectives)

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        ledgers, states = dict(self.ledgers), [(each, dict(vars(each))) for each in self.rewards.values()]
        try:
            yield
        except BaseException:
            self.ledgers = ledgers
            for reward, state in states:
                vars(reward).clear()
                vars(reward).update(state)
            raise

    def reset(self, episode: _native.Episode, observations: list[str], _: list[str]) -> _Values:
        with self._all_or_nothing():
            self.ledgers = {}
            return self.join(episode, observations, [])

    def join(self, episode: _native.Episode, observations: list[str], _: list[str]) -> _Values:
        """Starts the rewards that know nothing of this episode."""
        view = EpisodeView(episode, self)
        for name, reward in self.rewards.items():
            if name not in self.ledgers:
                reward.reset(view.benchmark, view)
                self.ledgers[name] = _Ledger(len(view.actions))
        return [_encode(view[name]) for name in observations], []

    def step(self, episode: _native.Episode, observations: list[str], rewards: list[str]) -> _Values:
        view = EpisodeView(episode, self)
        values = [_encode(view[name]) for name in observations]
        if not rewards:
            return values, []
        earned = {}
        with self._all_or_nothing():
            for name in dict.fromkeys(rewards):
                before, gain = self.ledgers.get(name), self._update(name, view)
                assert before
                earned[name] = gain + (before.score - before.reported)
                self.ledgers[name] = self.ledgers[name]._replace(reported=self.ledgers[name].score)
        return values, [earned[name] for name in rewards]

    def score(self, episode: _native.Episode, _: list[str], rewards: list[str]) -> _Values:
        """It collects nothing, and has a reward updated only for actions that it has not been told of."""
        (name,) = rewards
        if name not in self.ledgers or episode.actions(self.ledgers[name].told):
            with self._all_or_nothing():
                self._update(name, EpisodeView(episode, self))
        return [], [self.ledgers[name].score]

    def _update(self, name: str, view: EpisodeView) -> float:
        if name not in self.ledgers:
            raise InvalidArgumentError("there is no episode; reset the environment first")
        reward, (told, score, reported) = self.rewards[name], self.ledgers[name]
        actions = view._episode.actions(told)
        answer = reward.update(
            actions, [view[each] for each in getattr(reward, "observation_spaces", ())], view
        )
        if not hasattr(answer, "__float__") or math.isnan(gain := float(answer)):
            raise InvalidArgumentError(f"the reward {name} gave {answer!r}, which is not a number")
        self.ledgers[name] = _Ledger(told + len(actions), score + gain, reported)
        return gain


def _encode(value: Any) -> Any:
    """A form that the native module takes, and that comes back as an equal value of the same type."""
    if isinstance(value, np.generic) or (type(value) is np.ndarray and not value.ndim):
        value = value.item()
    if value is None or type(value) in (bool, float, str) or (type(value) is int and abs(value) < 2**63):
        return value
    if type(value) is np.ndarray and value.dtype in _NATIVE_DTYPES:
        return value
    if _is_json(value):
        return "json://", json.dumps(value).encode()
    return spaces._PICKLE, cloudpickle.dumps(value)


def _is_json(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_json(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_is_json, value))
    return value is None or type(value) in (bool, int, float, str)


def take_extensions(arguments: dict[str, Any]) -> list[Derived | Reward]:
    """Takes them out of an environment's arguments, and leaves their names. A reward is copied."""
    taken = list(arguments.pop("extensions", None) or ())

    def name_of(each: Any) -> Any:
        if each is None or isinstance(each, str):
            return each
        taken.append(each)
        return getattr(each, "id", None) or getattr(each, "name", None)

    for key in arguments.keys() & {"observation", "reward"}:
        given = arguments[key]
        is_list = key == "observation" and isinstance(given, Iterable) and not isinstance(given, str)
        arguments[key] = [*map(name_of, given)] if is_list else name_of(given)
    observations = [each for each in taken if isinstance(each, Derived)]
    return observations + copy.deepcopy([each for each in taken if not isinstance(each, Derived)])
