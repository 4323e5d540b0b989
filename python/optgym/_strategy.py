"""Search strategies that are written in Python."""

from __future__ import annotations

import operator
import random
from collections.abc import Iterable
from typing import Any, NamedTuple

from optgym.errors import InvalidArgumentError
from optgym.spaces import _as_json, _unknown


class Candidate(NamedTuple):
    """A state that has been measured. `cost` is the objective, negated where more is better."""

    actions: list[str]
    cost: float


class SearchContext(NamedTuple):
    """What a strategy knows when it is asked for trial `number`. `fraction` of the budget is spent.

    `actions` are the names of those that may be taken, and `baseline` those that do what the stock compiler
    does. `random` depends only on the search's seed and on `number`.
    """

    number: int
    fraction: float
    best: Candidate
    actions: list[str]
    baseline: list[str]
    random: random.Random


class Strategy:
    """It only proposes. The search runs the trials, several at once, and replays and validates its result."""

    def ask(self, context: SearchContext) -> Iterable[Any]:
        """The actions of the next trial, from a reset: names, or positions in `context.actions`."""
        raise NotImplementedError(f"{type(self).__name__} has no ask method")

    def tell(self, number: int, candidate: Candidate | None) -> None:
        """A trial has ended, and this is the best state that it measured along its way, if any."""

    def roll_back(self, best: Candidate) -> None:
        """The best has failed validation, so no earlier candidate is to be built on but this one."""


_Pair = tuple[list[str], float]


class Driver:
    """What the native module calls, for one search."""

    def __init__(self, strategy: Strategy) -> None:
        if not callable(getattr(strategy, "ask", None)):
            raise InvalidArgumentError(f"a strategy is a name or an optgym.Strategy, not {strategy!r}")
        self._strategy = strategy

    def begin(self, actions: list[str], baseline: list[str]) -> None:
        self._actions, self._baseline = actions, baseline
        self._names = {name.lstrip("-"): name for name in actions} | {
            name: name for name in actions + baseline
        }

    def ask(self, number: int, fraction: float, best: _Pair, seed: int) -> list[str]:
        self._names |= {name: name for name in best[0]}
        known = list(self._actions), list(self._baseline)
        context = SearchContext(number, fraction, Candidate(*best), *known, random.Random(seed))
        proposed = self._strategy.ask(context)
        if isinstance(proposed, str) or not isinstance(proposed, Iterable):
            raise InvalidArgumentError(f"a strategy's ask returns a list of actions, not {proposed!r}")
        return [*map(self._name, proposed)]

    def _name(self, action: Any) -> str:
        if not self._actions:
            return action if isinstance(action, str) else _as_json(action)
        if not isinstance(action, str):
            return self._actions[operator.index(action)]
        name, at, parts = (action, "", "") if action in self._names else action.partition("@")
        if name not in self._names:
            raise _unknown("or excluded action", name, self._actions)
        return self._names[name] + at + parts

    def tell(self, number: int, candidate: _Pair | None) -> None:
        if tell := getattr(self._strategy, "tell", None):
            tell(number, candidate and Candidate(*candidate))

    def roll_back(self, best: _Pair) -> None:
        if roll_back := getattr(self._strategy, "roll_back", None):
            roll_back(Candidate(*best))
