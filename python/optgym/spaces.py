"""Gymnasium spaces for what Gymnasium has none, and the conversion from an environment's description.

Tensors of a fixed shape and numbers are `Box`es, and `Dict`, `Tuple` and `Sequence` are Gymnasium's own.
"""

from __future__ import annotations

import difflib
import gc
import json
import pickle
import secrets
import shlex
import string
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.error import CustomSpaceError
from gymnasium.vector.utils import create_shared_memory
from numpy.typing import NDArray

from optgym.errors import UnknownNameError, UnsupportedError

__all__ = ["Array", "NamedDiscrete", "Nothing", "Opaque", "Permutation", "Text", "Union"]

_UNBOUNDED = 2**31 - 1
# How much longer than the shortest member a sample may be.
_SAMPLE_LENGTH = 16
_GRAPH = "json://networkx/MultiDiGraph"
# The format of a derived observation that is no plain value. No server can guess it, and so have bytes
# unpickled here.
_PICKLE = f"pickle://{secrets.token_hex()}"
_BEFORE, _AFTER = ["opt"], ["input.bc", "-o", "output.bc"]


class NamedDiscrete(spaces.Discrete):  # type: ignore[type-arg, unused-ignore]
    """Positions in a list of names. `space["-sroa"]` is a position, and `space.names[0]` a name.

    Where an environment masks actions, its space samples only those that can be taken now.
    """

    _masks: weakref.WeakMethod[Callable[[], NDArray[np.bool_]]] | None = None

    def __init__(self, names: Iterable[str], name: str = "") -> None:
        self.names = list(names)
        self.name = name
        super().__init__(len(self.names))

    @property
    def flags(self) -> list[str]:
        """CompilerGym's other word for `names`."""
        return self.names

    def __getitem__(self, name: str) -> int:
        """The position of `name`. A flag's leading dash may be left off."""
        for spelling in (name, f"-{name}"):
            if spelling in self.names:
                return self.names.index(spelling)
        raise _unknown("action", name, self.names)

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        if mask is None and probability is None and (masks := self._masks and self._masks()):
            mask = masks().astype(np.int8)
        return super().sample(mask) if probability is None else super().sample(mask, probability)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_masks"}

    def to_string(self, actions: int | Iterable[int]) -> str:
        """The names of one action or several, with spaces between."""
        several = actions if isinstance(actions, Iterable) else [actions]
        return " ".join(self.names[action] for action in several)

    def from_string(self, text: str) -> list[int]:
        """The positions of names that have spaces between, or of those in a `commandline()`."""
        names = [text] if text in self.names else _actions_in(text)
        return [self[name] for name in (text.split() if names is None else names)]

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) and getattr(other, "names", self.names) == self.names

    def __repr__(self) -> str:
        shown = self.names if self.n <= 8 else [*self.names[:3], "...", *self.names[-2:]]
        return f"NamedDiscrete({self.n}: {', '.join(shown)})"


def _commandline(actions: Iterable[str]) -> str:
    return shlex.join([*_BEFORE, *actions, *_AFTER])


def _actions_in(commandline: str) -> list[str] | None:
    """The inverse, or `None` for any other text."""
    if not (commandline.split()[:1] == _BEFORE and commandline.split()[-3:] == _AFTER):
        return None
    return shlex.split(commandline)[1:-3]


class Text(spaces.Text):
    """Strings of any characters."""

    def __init__(self, min_length: int = 0, max_length: int = _UNBOUNDED) -> None:
        super().__init__(max_length, min_length=min_length)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str) and self.min_length <= len(x) <= self.max_length

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        length = _sample_length(self.np_random, self.min_length, self.max_length)
        return "".join(self.np_random.choice(list(string.ascii_letters), length))

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def __repr__(self) -> str:
        return f"Text({self.min_length}, {self.max_length})"


class _Sequence(spaces.Sequence):
    """Gymnasium's own, with bounds on its length, and the same advice about shared memory as `Text`."""

    # A pickle from before the bounds has none.
    min_length, max_length = 0, _UNBOUNDED

    def __init__(self, space: Space[Any], min_length: int = 0, max_length: int = _UNBOUNDED) -> None:
        super().__init__(space)
        self.min_length, self.max_length = min_length, max_length

    def contains(self, x: Any) -> bool:
        return isinstance(x, tuple) and self.min_length <= len(x) <= self.max_length and super().contains(x)

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        length, items = mask or probability or (None, None)
        if length is None:
            length = _sample_length(self.np_random, self.min_length, self.max_length)
        if probability is None:
            return super().sample((length, items))
        return super().sample(mask, (length, items))


@create_shared_memory.register(Text)
@create_shared_memory.register(_Sequence)
def _refuse_shared_memory(space: Space[Any], n: int = 1, ctx: Any = None) -> Any:
    """`AsyncVectorEnv` would set aside room for the longest text, and then read it once, while it is empty.

    It answers this error with the advice to pass `shared_memory=False`.
    """
    raise CustomSpaceError(f"the members of {space} vary in size, so they do not fit in shared memory")


class _Plain(Space[Any]):
    """A space that its `_key` defines, and that has no flat form."""

    def _key(self) -> tuple[Any, ...]:
        return ()

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._key() == other._key()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, self._key()))})"


class Array(_Plain):
    """NumPy arrays whose size varies, with a range for the elements and one for the first axis."""

    def __init__(
        self,
        dtype: str,
        low: float = -np.inf,
        high: float = np.inf,
        min_length: int = 0,
        max_length: int = _UNBOUNDED,
    ) -> None:
        super().__init__(dtype=dtype)
        self.low, self.high, self.min_length, self.max_length = low, high, min_length, max_length

    def _key(self) -> tuple[Any, ...]:
        return self.dtype, self.low, self.high, self.min_length, self.max_length

    def contains(self, x: Any) -> bool:
        return (
            isinstance(x, np.ndarray)
            and x.dtype == self.dtype
            and x.ndim > 0
            and self.min_length <= len(x) <= self.max_length
            and bool(np.all((self.low <= x) & (x <= self.high)))
        )

    def sample(self, mask: Any = None, probability: Any = None) -> NDArray[Any]:
        length = _sample_length(self.np_random, self.min_length, self.max_length)
        return np.clip(self.np_random.uniform(0, 100, length), self.low, self.high).astype(self.dtype)


class Permutation(_Plain):
    """Orderings of the `n` integers from `start`."""

    def __init__(self, n: int, start: int = 0) -> None:
        super().__init__((n,), np.int64)
        self.n, self.start = n, start

    def _key(self) -> tuple[Any, ...]:
        return self.n, self.start

    def contains(self, x: Any) -> bool:
        return np.shape(x) == (self.n,) and sorted(x) == list(range(self.start, self.start + self.n))

    def sample(self, mask: Any = None, probability: Any = None) -> NDArray[np.int64]:
        return self.np_random.permutation(self.n) + self.start


class Union(_Plain):
    """The members of any of several spaces. Unlike those of Gymnasium's `OneOf`, they carry no index."""

    def __init__(self, choices: Iterable[Space[Any]]) -> None:
        super().__init__()
        self.spaces = tuple(choices)

    def _key(self) -> tuple[Any, ...]:
        return self.spaces

    def contains(self, x: Any) -> bool:
        return any(space.contains(x) for space in self.spaces)

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        space = self.spaces[self.np_random.integers(len(self.spaces))]
        space.seed(int(self.np_random.integers(_UNBOUNDED)))
        return space.sample()


class Opaque(_Plain):
    """Values in a named format: parsed JSON, a NetworkX graph, or else bytes."""

    def __init__(self, format: str) -> None:
        super().__init__()
        self.format = format

    def _key(self) -> tuple[Any, ...]:
        return (self.format,)

    def contains(self, x: Any) -> bool:
        if self.format == _GRAPH:
            return isinstance(x, _networkx().MultiDiGraph)
        return isinstance(x, dict | list | str | int | float if self.format.startswith("json://") else bytes)

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        return _decode(self.format, b"{}")


class _Anything(_Plain):
    """The space of a derived observation that was given none."""

    def contains(self, x: Any) -> bool:
        return True

    def sample(self, mask: Any = None, probability: Any = None) -> None:
        return None


class Nothing(_Plain):
    """The observation space of an environment that has no observation. Its one member is `None`."""

    def contains(self, x: Any) -> bool:
        return x is None

    def sample(self, mask: Any = None, probability: Any = None) -> None:
        return None


def _sample_length(random: np.random.Generator, least: int, most: int) -> int:
    return int(random.integers(least, min(most, least + _SAMPLE_LENGTH), endpoint=True))


def _unknown(what: str, name: object, known: Iterable[str]) -> UnknownNameError:
    known = list(known)
    nearest = difflib.get_close_matches(str(name), known, cutoff=0) if len(known) > 8 else known
    lead = "the nearest are" if len(known) > 8 else "the choices are"
    choices = f"{lead} {', '.join(nearest)}" if known else "there are none"
    return UnknownNameError(f"unknown {what} {name!r}; {choices}")


def _box(low: Any, high: Any, dtype: Any) -> spaces.Box:
    """A bound at the end of its type means none, and would make Gymnasium's sampling overflow."""
    shape, dtype = np.shape(low), np.dtype(dtype)
    if dtype == np.int64:
        limits = np.iinfo(dtype)
        low = -np.inf if np.all(low == limits.min) else low
        high = np.inf if np.all(high == limits.max) else high
    if dtype == np.bool_:
        low, high = np.asarray(low, dtype), np.asarray(high, dtype)
    return spaces.Box(low, high, shape, dtype.type)


def _build(described: tuple[Any, ...]) -> Space[Any]:
    """The space that the native module describes as a kind and its fields."""

    def bound(value: Any, otherwise: Any) -> Any:
        return otherwise if value is None else value

    match described:
        case ("scalar", "bool", (low, high)):
            return _box(bound(low, False), bound(high, True), np.bool_)
        case ("scalar", dtype, (low, high)):
            return _box(bound(low, -np.inf), bound(high, np.inf), dtype)
        case ("box", low, high):
            return _box(low, high, low.dtype)
        case ("text", (least, most)):
            return Text(bound(least, 0), bound(most, _UNBOUNDED))
        case ("array", dtype, (low, high), (least, most)):
            return Array(dtype, bound(low, -np.inf), bound(high, np.inf), least or 0, bound(most, _UNBOUNDED))
        case ("sequence", item, (least, most)):
            return _Sequence(_build(item), bound(least, 0), bound(most, _UNBOUNDED))
        case ("discrete", count):
            return spaces.Discrete(count)
        case ("named" | "flags", names):
            return NamedDiscrete(names)
        case ("permutation", start, count):
            return Permutation(count, start)
        case ("tuple", items):
            return spaces.Tuple(map(_build, items))
        case ("union", items):
            return Union(map(_build, items))
        case ("dict", entries):
            return spaces.Dict({key: _build(item) for key, item in entries})
        case _:
            return Opaque(described[1])


def _with_counts(space: Space[Any], actions: int) -> spaces.Box | spaces.Dict:
    """The space of an observation with an action histogram after it, or in it."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict({**space.spaces, "action_histogram": _with_counts(Nothing(), actions)})
    if isinstance(space, Nothing):
        return _box(np.zeros(actions, np.int64), np.inf, np.int64)
    if not isinstance(space, spaces.Box) or space.dtype not in (np.int64, np.float32, np.float64):
        raise UnsupportedError(f"action counts can follow only numbers of a fixed shape, not {space}")
    most = np.iinfo(np.int64).max if space.dtype == np.int64 else np.inf
    low = np.append(space.low, np.zeros(actions, space.dtype))
    return _box(low, np.append(space.high, np.full(actions, most, space.dtype)), space.dtype)


def _conformer(space: Space[Any]) -> Callable[[Any], Any] | None:
    """What makes a member of `space` out of a plain value, unless that is one already.

    Gymnasium wants a number as an array with no axes, and a sequence as a tuple.
    """

    def each(inner: Space[Any]) -> Callable[[Any], Any]:
        return _conformer(inner) or (lambda value: value)

    if isinstance(space, spaces.Box) and space.shape == ():
        return lambda value: np.array(value, space.dtype)
    if isinstance(space, spaces.Sequence):
        item = each(space.feature_space)
        return lambda values: tuple(map(item, values))
    if isinstance(space, spaces.Tuple) and any(map(_conformer, space.spaces)):
        items = [each(inner) for inner in space.spaces]
        return lambda values: tuple(convert(value) for convert, value in zip(items, values, strict=True))
    if isinstance(space, spaces.Dict) and any(map(_conformer, space.values())):
        fields = {key: each(inner) for key, inner in space.items()}
        return lambda values: {key: convert(values[key]) for key, convert in fields.items()}
    return None


def _networkx() -> Any:
    try:
        import networkx  # type: ignore[import-untyped, unused-ignore]
    except ImportError as error:
        message = "a graph needs NetworkX (`pip install networkx`); ProgramlJson and ProgramlTensors do not"
        raise ImportError(message) from error
    return networkx


def _decode(format: str, data: bytes) -> Any:
    """The native module calls this for an opaque value."""
    if format == _PICKLE:
        return pickle.loads(data)
    if not format.startswith("json://"):
        return data
    # A graph is a great many small containers, which the collector would scan over and over as they are made.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return _parse(format, data)
    finally:
        if was_collecting:
            gc.enable()


def _parse(format: str, data: bytes) -> Any:
    value = json.loads(data or b"{}")
    if format != _GRAPH:
        return value
    graph = _networkx().MultiDiGraph()
    graph.graph.update(value.get("graph", {}))
    graph.add_nodes_from((node.pop("id"), node) for node in value.get("nodes", ()))
    links = value.get("links", ())
    graph.add_edges_from((link.pop("source"), link.pop("target"), link.pop("key"), link) for link in links)
    return graph


def _as_json(action: Any) -> str:
    """The native module calls this for an action that is neither a position nor a name."""

    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)

    return json.dumps(action, default=plain)
