"""The old `gym`, if it is installed.

Classes here are then its too, so that code which checks for those takes them.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
from typing import Any

gym: Any = importlib.import_module("gym") if importlib.util.find_spec("gym") else None


def base(name: str) -> Any:
    """Its class of this name, or an empty one.

    It must come last among the bases, and is never initialised.
    """
    return functools.reduce(getattr, name.split("."), gym) if gym else type("NoGym", (), {})
