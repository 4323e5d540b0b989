"""Search, and saved results."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypedDict

import gymnasium
import numpy as np
from typing_extensions import Unpack

from optgym import _native, _session
from optgym._benchmarks import Benchmark, Member, Path, encode, to_native
from optgym._compat import CompilerEnv
from optgym._extensions import Derived, EpisodeView, Extensions
from optgym._registry import make
from optgym._result import SearchResult as SearchResult
from optgym._session import CompilationSession
from optgym._settings import as_text
from optgym._strategy import Driver, Strategy
from optgym.errors import InvalidArgumentError
from optgym.spaces import _unknown


class SearchArguments(TypedDict, total=False):
    """The flags of `optgym search` with these names. The budget is `seconds` or `steps`, by default 10 s.

    An `objective` in Python is a function of an `EpisodeView`, or a derived observation. It is made small,
    unless `maximize` is set.
    """

    strategy: str | Strategy
    objective: str | Derived | Callable[[EpisodeView], float]
    maximize: bool
    seconds: float
    steps: int
    seed: int
    jobs: int
    patience: int
    prior: Path
    policy: Path
    experimental: bool


class Progress(NamedTuple):
    """How a search is going. `fraction` is the share of its budget that is spent."""

    fraction: float
    steps: int
    best: float
    saving: float


def encode_search(arguments: Mapping[str, Any]) -> str:
    for key in arguments.keys() - SearchArguments.__annotations__.keys():
        raise TypeError(str(_unknown("search argument", key, SearchArguments.__annotations__)))
    return encode_settings(arguments)


def encode_settings(arguments: Mapping[str, Any]) -> str:
    if arguments.get("seconds") is not None and arguments.get("steps") is not None:
        raise InvalidArgumentError("a search takes seconds or steps, not both")

    def plain(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        return value.item() if isinstance(value, np.generic) else name_of(value)

    return json.dumps({"seed": 0, **arguments}, default=plain, sort_keys=True)


def name_of(code: Any) -> str:
    """What results call an objective, a strategy or another extension."""
    names = (getattr(code, key, None) for key in ("id", "name", "__name__"))
    return next((name for name in names if isinstance(name, str)), type(code).__name__)


def _with_objective(env: CompilerEnv, objective: Any, maximize: bool) -> Extensions:
    """The environment's extensions, and those that make this an objective."""
    name, added = objective if isinstance(objective, str) else name_of(objective), []
    if isinstance(objective, Derived):
        added.append(objective)
    elif callable(objective):
        added.append(Derived(name, None, objective))
    elif not isinstance(objective, str):
        raise InvalidArgumentError(
            f"an objective is a name, a function or an optgym.Derived, not {objective!r}"
        )
    _, stock = env._summary["baseline"] or (None, [])
    known = (
        dict(env._open().action_spaces())[env.action_space.name][1]
        if stock and hasattr(env.action_space, "name")
        else []
    )
    baseline = f"{name} for the stock compiler" if stock and set(stock) <= set(known) else None
    more = (env._extensions or Extensions()).plus(added, env._summary)
    if baseline:
        is_fixed = (
            more.derived[name].deterministic
            if name in more.derived
            else env.observation.spaces[name].deterministic
        )
        more.derived[baseline] = Derived(
            baseline, None, lambda view: view._restarted(stock)[name], None, is_fixed, False
        )
    more.objectives = ((name, maximize, baseline),)
    return more


@contextlib.contextmanager
def _searchable(given: Any, objective: Any, maximize: bool) -> Iterator[_native.Env]:
    """The environment under any wrappers, with their choice of actions and with the objective, for a time."""
    env = given.unwrapped
    before, extensions = settings = env._settings, env._extensions
    outer, inner = (getattr(each.action_space, "names", None) for each in (given, env))
    if given.action_space != env.action_space:
        if not (outer and inner and (kept := tuple(name for name in outer if name in inner))):
            raise InvalidArgumentError(
                "a search cannot follow a wrapper that changes the actions; pass env.unwrapped"
            )
        settings = dataclasses.replace(before, actions=kept), extensions
    is_derived = isinstance(objective, str) and extensions and objective in extensions.derived
    if maximize and objective is None:
        raise InvalidArgumentError("maximize needs an objective")
    if maximize or is_derived or not isinstance(objective, str | None):
        settings = settings[0], _with_objective(env, objective, maximize)
    if settings[0] is before and settings[1] is extensions:
        yield env._open()
        return
    handle = env._adopt(settings[0], env._open(), settings[1])
    try:
        yield handle
    finally:
        if extensions:
            extensions.ledgers = settings[1].ledgers
        env._adopt(before, handle, extensions)


def _member(benchmark: Path | Benchmark) -> Member:
    return benchmark if isinstance(benchmark, Benchmark) else (os.fspath(benchmark), encode({}))


def search(
    benchmark: Path | Benchmark,
    env: str | type[CompilationSession] | gymnasium.Env[Any, Any] | None = None,
    *,
    progress: Callable[[Progress], object] | None = None,
    **arguments: Unpack[SearchArguments],
) -> SearchResult:
    """Searches for actions that beat the stock compiler. An environment that is given is left in that state.

    Of its wrappers in Python, only a choice of named actions counts.

    Ctrl-C, an exception from `progress`, or a failure after the baseline is known winds the search up. The
    exception is then raised, with the best so far as its attribute `result`.
    """
    settings = encode_search(arguments)
    strategy = arguments.get("strategy")
    driver = None
    if not isinstance(strategy, str | None):
        driver = name_of(strategy), Driver(strategy() if isinstance(strategy, type) else strategy)
        settings = json.dumps(json.loads(settings) | {"strategy": None})
    made: Any = env
    if isinstance(env, type):
        made = make(service=env, observation=None, reward=None)
    elif isinstance(env, str | None):
        made = make(env, observation=None, reward=None)
    report = (lambda *figures: progress(Progress(*figures))) if progress else None
    try:
        with _searchable(made, arguments.get("objective"), arguments.get("maximize", False)) as handle:
            text, raised = _native.search(handle, to_native(_member(benchmark)), settings, report, driver)
    finally:
        if made is not env:
            made.close()
    result = SearchResult._of(json.loads(text))
    if raised:
        raised.result = result  # type: ignore[attr-defined]
        raise raised
    return result


def load_results(path: Path) -> list[SearchResult]:
    """The results in a file that a search wrote."""
    return [SearchResult._of(json.loads(text)) for text in _native.load_results(path)]


def replay(
    result: SearchResult,
    *,
    benchmark: Path | Benchmark | None = None,
    address: str | None = None,
    options: Mapping[str, object] | None = None,
) -> SearchResult:
    """Recomputes a result, and validates it. Name the `benchmark` if it is no longer where it was.

    The `fields` of the new result also have `same_figure`, `same_compiler` and `same_benchmark`.
    """
    member = None if benchmark is None else to_native(_member(benchmark))
    if not address and _session.is_file(id := result.fields["env"]):
        _session.register(_session.find(id), id)
    texts = {key: as_text(value) for key, value in (options or {}).items()}
    return SearchResult._of(
        result.fields | json.loads(_native.replay(result.to_json(), member, address, texts))
    )
