"""What is set for the whole process: the folders for files, and how much is logged."""

from __future__ import annotations

import getpass
import logging
import os
import pathlib
import tempfile

from optgym._benchmarks import Path

_LEVELS = [logging.ERROR, logging.WARNING, logging.INFO, logging.DEBUG]


def _under(variable: str, otherwise: pathlib.Path, relpath: Path) -> pathlib.Path:
    return pathlib.Path(os.environ.get(variable) or otherwise) / relpath


def cache_path(relpath: Path) -> pathlib.Path:
    """A place for a script's files that may be deleted at any time. optgym's own are under `OPTGYM_CACHE`."""
    return _under("COMPILER_GYM_CACHE", pathlib.Path.home() / ".cache/compiler_gym", relpath)


def site_data_path(relpath: Path) -> pathlib.Path:
    """A place for a script's files that should last."""
    return _under("COMPILER_GYM_SITE_DATA", pathlib.Path.home() / ".local/share/compiler_gym", relpath)


def transient_cache_path(relpath: Path) -> pathlib.Path:
    """A place for files that last no longer than the script."""
    folder = pathlib.Path(tempfile.gettempdir(), f"compiler_gym_{getpass.getuser()}")
    return _under("COMPILER_GYM_TRANSIENT_CACHE", folder, relpath)


def get_debug_level() -> int:
    """From 0, for errors alone, to 4. It is `COMPILER_GYM_DEBUG`."""
    return max(int(os.environ.get("COMPILER_GYM_DEBUG") or 0), 0)


def get_logging_level() -> int:
    """The level of `logging` that the debug level stands for."""
    return _LEVELS[min(get_debug_level(), len(_LEVELS) - 1)]


def set_debug_level(level: int) -> None:
    """Sets that of the logger `compiler_gym`, and of services that start later.

    optgym's own is `OPTGYM_LOG`.
    """
    os.environ["COMPILER_GYM_DEBUG"] = str(level)
    logging.getLogger("compiler_gym").setLevel(get_logging_level())
