"""Tuning a real build."""

from __future__ import annotations

import dataclasses
import json
import os
import shlex
from collections.abc import Callable, Sequence
from typing import Any

from optgym import _native
from optgym._benchmarks import Path
from optgym._search import Progress, encode_settings

_FIELDS = ("artifact", "stock", "best", "validated", "recipe", "speedup", "interval")


@dataclasses.dataclass(frozen=True)
class TuneResult:
    """An artifact's loaded bytes, or for speed its workloads' seconds, with no recipe and with it.

    Where there are workloads, `speedup` and its 95% `interval` are from fresh pairs of runs.

    `fields` is the whole object that `optgym tune --json` prints, and `notices` are what that command would
    have said.
    """

    artifact: str
    stock: float
    best: float
    saving: float
    validated: bool
    recipe: str
    notices: list[str]
    fields: dict[str, Any] = dataclasses.field(repr=False)
    speedup: float | None = None
    interval: list[float] | None = None

    def to_json(self) -> str:
        """One line, as the command prints it."""
        return json.dumps(self.fields)


def _listed(texts: str | Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def tune(
    build: str | Sequence[Path],
    artifact: Path,
    *,
    test: str | None = None,
    objective: str = "size",
    run: str | Sequence[str] = (),
    held_out: str | Sequence[str] = (),
    max_bytes: int | None = None,
    max_slowdown: float | None = None,
    allow: str | Sequence[str] = (),
    seconds: float | None = None,
    steps: int | None = None,
    jobs: int | None = None,
    seed: int = 0,
    exclude: str | Sequence[str] = (),
    experimental: bool = False,
    flags_only: bool = False,
    recipe: Path | None = None,
    report: Path | None = None,
    cwd: Path = ".",
    progress: Callable[[Progress], object] | None = None,
) -> TuneResult:
    """Makes the artifact that `build` links smaller or faster, and writes the recipe that it then applies.

    The arguments are the flags of `optgym tune`. The budget is `seconds` or `steps`, by default 5 minutes.
    The build and the test run in `cwd`, and other paths are from there. A `build` that is one string is split
    into words. `max_slowdown` is a share, such as 0.05. For speed, the `best` that `progress` gets is a share
    of the stock build's time.

    Ctrl-C, or an exception from `progress`, ends the search. The best so far is tested, saved and built, and
    the exception is then raised, with that as its attribute `result`.
    """
    settings = {
        "build": shlex.split(build) if isinstance(build, str) else [os.fspath(word) for word in build],
        "exclude": _listed(exclude),
        "objective": objective,
        "run": _listed(run),
        "held_out": _listed(held_out),
        "allow": _listed(allow),
        "max_bytes": max_bytes,
        "max_slowdown": max_slowdown,
        "artifact": artifact,
        "test": test,
        "seconds": seconds,
        "steps": steps,
        "jobs": jobs,
        "seed": seed,
        "experimental": experimental,
        "flags_only": flags_only,
        "recipe": recipe,
        "report": report,
        "cwd": cwd,
    }
    listener = (lambda *figures: progress(Progress(*figures))) if progress else None
    text, notices, raised = _native.tune(encode_settings(settings), listener)
    fields = json.loads(text)
    known = {name: fields.get(name) for name in _FIELDS}
    result = TuneResult(**known, saving=1 - fields["best"] / fields["stock"], notices=notices, fields=fields)
    if raised:
        raised.result = result  # type: ignore[attr-defined]
        raise raised
    return result
