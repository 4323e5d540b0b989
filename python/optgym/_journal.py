"""A file of results, one JSON object a line, that survives a kill at any moment."""

from __future__ import annotations

import codecs
import contextlib
import fcntl
import json
import os
import pathlib
from collections.abc import Iterator
from typing import IO, Any

from optgym._benchmarks import Path
from optgym.errors import InvalidArgumentError, IoError, UnsupportedError

FORMAT_VERSION = 1
# Every line that `Journal.add` writes starts so.
_START = b'{"task": "'


def _is_torn(line: bytes) -> bool:
    """Whether it is the start of one record, whose writer was killed. Ours hold only printable ASCII."""
    is_ours = _START.startswith(line[: len(_START)]) and line.count(_START) <= 1
    return is_ours and line.isascii() and line.decode().isprintable()


class Journal:
    """`done` holds each record by its `task`. Lines that others have put in the file are left alone."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file = file
        self.done: dict[str, dict[str, Any]] = {}
        file.seek(0)
        whole, line = 0, b"\n"
        for number, line in enumerate(file, 1):
            if number == 1 and line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise InvalidArgumentError(f"{name} is in UTF-16; save it as UTF-8")
            where = f"{name}, line {number}"
            try:
                if text := line.decode("utf-8-sig").strip():
                    record = json.loads(text)
            except (ValueError, RecursionError) as error:
                if not _is_torn(line):
                    raise InvalidArgumentError(f"{where}: not a result, in JSON and UTF-8: {error}") from None
                file.truncate(whole)
                return
            if text:
                self._note(record, where)
            whole += len(line)
        if not line.endswith(b"\n"):
            file.write(b"\n")

    def _note(self, record: Any, where: str) -> None:
        if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
            raise InvalidArgumentError(f"{where}: not a result, since it has no integer format_version")
        if record["format_version"] > FORMAT_VERSION:
            raise UnsupportedError(f"{where}: a newer optgym wrote this; upgrade this one")
        if isinstance(record.get("task"), str):
            self.done[record["task"]] = record

    def add(self, task: str, fields: dict[str, Any]) -> None:
        """The record is on disk when this returns."""
        record = {"task": task, **fields}
        self._file.write(json.dumps(record).encode() + b"\n")
        self._file.flush()
        os.fsync(self._file.fileno())
        self.done[task] = record


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Journal]:
    """Opens or makes the file, which only one run may have at a time."""
    name = os.fspath(path)
    pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise IoError(f"another run is writing to {name}") from None
        except OSError:
            pass  # Some cluster file systems have no locks.
        yield Journal(file, name)
