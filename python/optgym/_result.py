"""The result of a search or of an episode."""

from __future__ import annotations

import dataclasses
import json
import pathlib
import warnings
from typing import Any

from optgym import _native
from optgym._benchmarks import Path


@dataclasses.dataclass(frozen=True)
class SearchResult:
    """The best that a search found, or one episode. `fields` is all that `optgym search --json` prints."""

    benchmark: str
    objective: str
    initial: float
    baseline: float
    best: float
    saving: float
    actions: list[str]
    validated: bool
    fields: dict[str, Any] = dataclasses.field(repr=False)

    @classmethod
    def _of(cls, fields: dict[str, Any]) -> SearchResult:
        saving = _native.saving(json.dumps(fields))
        names = ("benchmark", "objective", "initial", "baseline", "best", "actions", "validated")
        return cls(**{name: fields[name] for name in names}, saving=saving, fields=fields)

    def to_json(self) -> str:
        """One line, which `optgym replay` and `load_results` read."""
        return json.dumps(self.fields)

    def save(self, path: Path) -> None:
        """Writes that line to a file."""
        pathlib.Path(path).write_text(self.to_json() + "\n")

    def add_to_recipe(self, path: Path) -> None:
        """Gives its source an entry in a recipe, for `optgym cc`.

        It warns if the build will differ from it.
        """
        if (recorded := _native.add_to_recipe(self.to_json(), path)) and recorded[2]:
            warnings.warn(f"{self.benchmark}: {recorded[2]}", stacklevel=2)
