"""The methods that scripts use of CompilerGym's data classes, which are pydantic's models."""

from __future__ import annotations

import builtins
import copy
import dataclasses
import json
import pathlib
from typing import Any

from typing_extensions import Self

from optgym._benchmarks import Path


@dataclasses.dataclass(eq=False, repr=False)
class Record:
    """A data class that can be written as a dict or as JSON, and read back."""

    def dict(self) -> builtins.dict[str, Any]:
        return dataclasses.asdict(self)

    def json(self, **options: Any) -> str:
        return json.dumps(self.dict(), **options)

    def copy(self, *, update: builtins.dict[str, Any] | None = None, deep: bool = False) -> Self:
        return dataclasses.replace(copy.deepcopy(self) if deep else self, **(update or {}))

    @classmethod
    def parse_obj(cls, fields: builtins.dict[str, Any]) -> Self:
        return cls(**fields)

    @classmethod
    def parse_raw(cls, text: str | bytes) -> Self:
        return cls(**json.loads(text))

    @classmethod
    def parse_file(cls, path: Path) -> Self:
        return cls.parse_raw(pathlib.Path(path).read_bytes())

    def _shown(self) -> list[str]:
        return [f"{field.name}={getattr(self, field.name)!r}" for field in dataclasses.fields(self)]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._shown())})"

    def __str__(self) -> str:
        return " ".join(self._shown())

    def __eq__(self, other: object) -> bool:
        return self.dict() == (other.dict() if isinstance(other, Record) else other)
