"""Search, and saved results."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypedDict

from typing_extensions import Unpack

from optgym import _native
from optgym._benchmarks import Benchmark, Member, Path, encode, to_native
from optgym._compat import CompilerEnv
from optgym._registry import make
from optgym._result import SearchResult as SearchResult
from optgym._settings import as_text
from optgym.errors import InvalidArgumentError
from optgym.spaces import _unknown


class SearchArguments(TypedDict, total=False):
    """The flags of `optgym search` with these names. The budget is `seconds` or `steps`, by default 10 s."""

    strategy: str
    objective: str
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
        return os.fspath(value) if isinstance(value, os.PathLike) else value.item()

    return json.dumps({"seed": 0, **arguments}, default=plain, sort_keys=True)


def _member(benchmark: Path | Benchmark) -> Member:
    return benchmark if isinstance(benchmark, Benchmark) else (os.fspath(benchmark), encode({}))


def search(
    benchmark: Path | Benchmark,
    env: str | CompilerEnv | None = None,
    *,
    progress: Callable[[Progress], object] | None = None,
    **arguments: Unpack[SearchArguments],
) -> SearchResult:
    """Searches for actions that beat the stock compiler. An environment that is given is left in that state.

    Ctrl-C, an exception from `progress`, or a failure after the baseline is known winds the search up. The
    exception is then raised, with the best so far as its attribute `result`.
    """
    settings = encode_search(arguments)
    made = env if isinstance(env, CompilerEnv) else make(env, observation=None, reward=None)
    report = (lambda *figures: progress(Progress(*figures))) if progress else None
    try:
        text, raised = _native.search(made._open(), to_native(_member(benchmark)), settings, report)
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
    texts = {key: as_text(value) for key, value in (options or {}).items()}
    return SearchResult._of(
        result.fields | json.loads(_native.replay(result.to_json(), member, address, texts))
    )
