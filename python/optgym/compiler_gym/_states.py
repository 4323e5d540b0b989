"""An episode as a row of CSV."""

from __future__ import annotations

import builtins
import csv
import dataclasses
import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, TextIO

from typing_extensions import Self

from optgym._benchmarks import Path
from optgym._compat import State
from optgym._evaluation import CSV_COLUMNS, as_cell
from optgym.compiler_gym._record import Record
from optgym.errors import InvalidArgumentError

# Rewards this close are equal.
TOLERANCE = 1e-5


@dataclasses.dataclass(eq=False, repr=False, init=False)
class CompilerEnvState(Record):
    """A benchmark and its actions, with their reward and the seconds that they took.

    It unpacks as `optgym.State` does, without the time. States are equal whatever their times.
    """

    benchmark: str
    commandline: str
    walltime: float
    reward: float | None
    _fields: ClassVar[tuple[str, ...]] = State._fields

    def __init__(self, benchmark: Any, commandline: str, reward: Any = None, walltime: Any = 0.0) -> None:
        self.benchmark, self.commandline, self.reward, self.walltime = (
            benchmark,
            commandline,
            reward,
            walltime,
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "benchmark" and not isinstance(value, str):
            value = str(value)
        elif name == "walltime" or (name == "reward" and value is not None):
            value = float(value)
        if name == "walltime" and value < 0:
            raise InvalidArgumentError("Walltime cannot be negative")
        super().__setattr__(name, value)

    @property
    def has_reward(self) -> bool:
        return self.reward is not None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, CompilerEnvState | tuple) or len(other) != len(self):
            return False
        *same, reward = other
        are_close = None in (reward, self.reward) or math.isclose(reward, self.reward or 0, abs_tol=TOLERANCE)
        return are_close and same == [self.benchmark, self.commandline]

    def __hash__(self) -> int:
        return hash(self.commandline)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.benchmark, self.commandline, self.reward))

    def __len__(self) -> int:
        return len(self._fields)

    def __getitem__(self, at: Any) -> Any:
        return tuple(self)[at]

    def _asdict(self) -> builtins.dict[str, Any]:
        return State(*self)._asdict()

    def _replace(self, **changes: Any) -> Self:
        return self.copy(update=changes)


class _Closing:
    f: TextIO

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.f.close()


class CompilerEnvStateWriter(_Closing):
    """Writes states to a text file, after a header if one is wanted."""

    def __init__(self, f: TextIO, header: bool = True) -> None:
        self.f, self.header, self.writer = f, header, csv.writer(f, lineterminator="\n")

    def write_state(self, state: CompilerEnvState, flush: bool = False) -> None:
        if self.header:
            self.writer.writerow(CSV_COLUMNS)
            self.header = False
        self.writer.writerow(
            [as_cell(state.benchmark), state.reward, state.walltime, as_cell(state.commandline)]
        )
        if flush:
            self.f.flush()


class CompilerEnvStateReader(_Closing):
    """Reads what the writer or `optgym.evaluate` wrote. A header is optional, and may give another order."""

    def __init__(self, f: TextIO) -> None:
        self.f = f

    def __iter__(self) -> Iterator[CompilerEnvState]:
        reader, columns = csv.reader(line.removeprefix("\ufeff") for line in self.f), list(CSV_COLUMNS)
        for row in filter(None, reader):
            if len(row) != len(columns):
                raise InvalidArgumentError(
                    f"Expected 4 columns in line {reader.line_num}, not {len(row)}: {row}"
                )
            if sorted(names := [cell.strip().lower() for cell in row]) == sorted(columns):
                columns = names
                continue
            cells: dict[str, Any] = {
                key: cell[1:] if as_cell(cell[1:]) == cell else cell
                for key, cell in zip(columns, row, strict=True)
            }
            try:
                yield CompilerEnvState(reward=cells.pop("reward") or None, **cells)
            except ValueError as error:
                raise InvalidArgumentError(f"line {reader.line_num} is no state: {error}") from None

    @staticmethod
    def read_paths(paths: Iterable[Path]) -> Iterator[CompilerEnvState]:
        """The states of each file in turn. `-` is standard input."""
        for path in paths:
            if path == "-":
                yield from CompilerEnvStateReader(sys.stdin)
            else:
                with open(path, newline="", encoding="utf-8") as file:
                    yield from CompilerEnvStateReader(file)
