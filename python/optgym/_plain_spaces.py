"""The spaces of a compiler in Python, as the tuples that the native module takes, and their members."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces as gym

from optgym import spaces
from optgym.errors import InvalidArgumentError

Described = tuple[Any, ...]

_ANY = None, None
_TYPES: dict[Any, Described] = {
    bool: ("scalar", "bool", _ANY),
    int: ("scalar", "int64", _ANY),
    float: ("scalar", "float64", _ANY),
    str: ("text", (0, None)),
    bytes: ("array", "uint8"),
}


def _widened(dtype: Any) -> np.dtype[Any]:
    """The type that holds it on the wire."""
    dtype = np.dtype(dtype)
    is_native = dtype in (np.float32, np.bool_, np.uint8)
    return dtype if is_native else np.dtype(np.float64 if dtype.kind == "f" else np.int64)


def describe(space: Any) -> Described:
    match space:
        case type() if space in _TYPES:
            return _TYPES[space]
        case list() | tuple() if space and all(isinstance(name, str) for name in space):
            return "named", list(space)
        case spaces.NamedDiscrete():
            return "named", space.names
        case gym.Discrete() if space.start == 0:
            return "discrete", int(space.n)
        case gym.Text():
            return "text", (space.min_length, space.max_length)
        case spaces.Array():
            return "array", _widened(space.dtype).name
        case gym.Box() if space.shape:
            return "box", space.low.astype(_widened(space.dtype)), space.high.astype(_widened(space.dtype))
        case gym.Box():
            kind = {"f": "float64", "b": "bool"}.get(np.dtype(space.dtype).kind, "int64")
            return "scalar", kind, (space.low.item(), space.high.item())
        case gym.MultiDiscrete():
            return "box", space.start.astype(np.int64), (space.start + space.nvec - 1).astype(np.int64)
        case gym.MultiBinary():
            return "box", np.zeros(space.shape, np.int64), np.ones(space.shape, np.int64)
        case gym.Tuple():
            return "tuple", [*map(describe, space.spaces)]
        case gym.Dict():
            return "dict", [(key, describe(item)) for key, item in space.items()]
    raise InvalidArgumentError(f"{space!r} cannot be the space of a compiler's actions or observations")


def conform(space: Described, value: Any) -> Any:
    """The value in the types of its space."""
    match space:
        case _ if value is None:
            return None
        case ("scalar", "int64", _) | ("discrete", _) | ("named", _):
            if int(value) != value:
                raise RuntimeError(f"it gave {value!r}, and its space has integers")
            return int(value)
        case ("scalar", kind, _):
            return bool(value) if kind == "bool" else float(value)
        case ("text", _):
            if not isinstance(value, str):
                raise RuntimeError(f"it gave {type(value).__name__}, and its space has strings")
            return str(value)
        case ("array", kind):
            return value if isinstance(value, bytes) else np.asarray(value, kind)
        case ("box", low, _):
            if (array := np.asarray(value, low.dtype)).shape != low.shape:
                raise RuntimeError(f"it gave the shape {array.shape}, and its space has {low.shape}")
            return array
        case ("tuple", items):
            return [conform(*pair) for pair in zip(items, value, strict=True)]
        case _:
            return {key: conform(item, value[key]) for key, item in space[1]}


def default(space: Described) -> Any:
    """A member that stands in where there is no observation."""
    match space:
        case ("scalar", _, (low, high)):
            return conform(space, 0 if low is None else min(max(0, low), high))
        case ("text", (least, _)):
            return " " * least
        case ("array", _):
            return conform(space, [])
        case ("box", low, high):
            return np.zeros_like(low).clip(low, high)
        case ("tuple", items):
            return [*map(default, items)]
        case ("dict", entries):
            return {key: default(item) for key, item in entries}
    return 0
