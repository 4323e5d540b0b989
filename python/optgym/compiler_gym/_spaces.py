"""The spaces of actions and observations, and making them from an environment's description."""

from __future__ import annotations

import numbers
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from optgym import spaces
from optgym.compiler_gym._gym import base

_OldSpace: Any = base("Space")
_OldBox: Any = base("spaces.Box")
_OldDiscrete: Any = base("spaces.Discrete")
_Sizes = tuple[int, int | None]


class _Named:
    """Spaces are equal if they have one class, one name and one `_key`. A space also equals its name."""

    name: Any

    def _key(self) -> Any:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return bool(self.name == other)
        if not isinstance(other, _Named):
            return bool(super().__eq__(other) is True)
        is_alike = isinstance(other, type(self)) or isinstance(self, type(other))
        return is_alike and self.name == other.name and self._key() == other._key()


class _Own(_Named, gymnasium.Space[Any], _OldSpace):  # type: ignore[misc]
    """A space that Gymnasium has nothing like."""

    dtype: Any

    def __init__(self, name: str, dtype: Any, shape: tuple[int, ...] | None = None) -> None:
        gymnasium.Space.__init__(self, shape)
        self.name, self.dtype = name, dtype

    @property
    def is_np_flattenable(self) -> bool:
        return False


def _is_of(kind: Any, dtype: Any) -> bool:
    """Whether an element of type `kind` is always exactly a `dtype` too."""
    if not issubclass(kind, int | float | np.number | np.bool_) or dtype in (str, bytes, dict, list, object):
        return isinstance(dtype, type) and issubclass(kind, dtype)
    own, wanted = np.dtype(kind), np.dtype(dtype)
    is_rounded = own.kind in "iu" and wanted.kind == "f" and own.itemsize >= wanted.itemsize
    return bool(np.can_cast(own, wanted)) and not is_rounded


class Scalar(_Own):
    """Numbers from `min` to `max`, of which either may be `None`."""

    def __init__(self, name: str, min: Any = None, max: Any = None, dtype: Any = np.float64) -> None:
        super().__init__(name, dtype, ())
        self.min, self.max = min, max

    def _key(self) -> Any:
        return self.min, self.max, self.dtype

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        """A missing end counts as 0 or 1."""
        low = self.min if self.min is not None and np.isfinite(self.min) else min(0, (self.max or 1) - 1)
        high = self.max if self.max is not None and np.isfinite(self.max) else max(1, low + 1)
        share = self.np_random.random()
        number = np.clip(low * (1 - share) + high * share, low, high)
        return np.dtype(self.dtype).type(number) if isinstance(self.dtype, np.dtype) else self.dtype(number)

    def contains(self, x: Any) -> bool:
        return (
            _is_of(type(x), self.dtype)
            and (self.min is None or x >= self.min)
            and (self.max is None or x <= self.max)
        )

    def __repr__(self) -> str:
        kind = getattr(self.dtype, "__name__", str(self.dtype))
        if self.min is None and self.max is None:
            return kind
        return f"{kind}<{'-inf' if self.min is None else self.min},{'inf' if self.max is None else self.max}>"


def _has_size(x: Any, size_range: _Sizes) -> bool:
    return (
        isinstance(x, Sized)
        and size_range[0] <= len(x)
        and (size_range[1] is None or len(x) <= size_range[1])
    )


class Sequence(_Own):
    """Strings, bytes, or sequences of one `dtype`, with a length in `size_range`."""

    def __init__(
        self,
        name: str,
        size_range: _Sizes = (0, None),
        dtype: Any = bytes,
        opaque_data_format: str | None = None,
        scalar_range: Scalar | None = None,
    ) -> None:
        super().__init__(name, dtype)
        self.size_range, self.opaque_data_format, self.scalar_range = (
            size_range,
            opaque_data_format,
            scalar_range,
        )

    def _key(self) -> Any:
        return self.size_range, self.dtype, self.opaque_data_format, self.scalar_range

    def contains(self, x: Any) -> bool:
        if not _has_size(x, self.size_range):
            return False
        if self.dtype in (str, bytes):
            return isinstance(x, self.dtype)
        kinds = [x.dtype.type] if isinstance(x, np.ndarray) else map(type, x)
        elements = x.flat if isinstance(x, np.ndarray) else x
        is_within = self.scalar_range is None or all(map(self.scalar_range.contains, elements))
        return all(_is_of(kind, self.dtype) for kind in kinds) and is_within

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        raise NotImplementedError("a Sequence cannot be sampled")

    def __repr__(self) -> str:
        least, most = self.size_range
        kind = getattr(self.dtype, "__name__", self.dtype)
        shown = f"{kind}_list<>[{int(least)},{'inf' if most is None else most}])"
        return shown + (f" -> {self.opaque_data_format}" if self.opaque_data_format else "")


class Permutation(Sequence):
    """The orderings of the integers in `scalar_range`."""

    scalar_range: Scalar

    def __init__(self, name: str, scalar_range: Scalar) -> None:
        if not issubclass(np.dtype(scalar_range.dtype).type, numbers.Integral):
            raise TypeError("Permutation space can have integral scalar range only.")
        size = scalar_range.max - scalar_range.min + 1
        super().__init__(name, (size, size), scalar_range.dtype, scalar_range=scalar_range)

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        return self.np_random.permutation(self.size_range[0]) + self.scalar_range.min

    def contains(self, x: Any) -> bool:
        return super().contains(x) and len(set(x)) == len(x)


class SpaceSequence(_Own):
    """Sequences of the members of one `space`."""

    def __init__(self, name: str, space: gymnasium.Space[Any], size_range: _Sizes = (0, None)) -> None:
        super().__init__(name, None)
        self.space, self.size_range = space, size_range

    def _key(self) -> Any:
        return self.space, self.size_range

    def contains(self, x: Any) -> bool:
        return (
            isinstance(x, list | tuple) and _has_size(x, self.size_range) and all(map(self.space.contains, x))
        )

    def sample(self, mask: Any = None, probability: Any = None) -> list[Any]:
        least, most = self.size_range
        return [
            self.space.sample()
            for _ in range(spaces._sample_length(self.np_random, least, most or 2 * least + 1))
        ]


class Box(_Named, gymnasium.spaces.Box, _OldBox):  # type: ignore[misc]
    """Arrays of one shape, between `low` and `high`."""

    def __init__(self, low: Any, high: Any, name: str, shape: Any = None, dtype: Any = np.float32) -> None:
        if np.dtype(dtype) == np.bool_:
            low, high = (
                np.broadcast_to(np.asarray(end, bool), shape or np.shape(low)) for end in (low, high)
            )
        gymnasium.spaces.Box.__init__(self, low, high, shape, dtype)
        self.name = name

    def _key(self) -> Any:
        return self.shape, self.low.tolist(), self.high.tolist()

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        return (
            spaces._box(self.low, self.high, self.dtype).sample()
            if self.dtype == np.int64 and self.high.max() >= 2**62
            else super().sample()
        )


class Discrete(_Named, gymnasium.spaces.Discrete, _OldDiscrete):  # type: ignore[misc, type-arg, unused-ignore]
    """The integers from 0 to `n - 1`."""

    n: Any

    def __init__(self, n: int, name: str) -> None:
        gymnasium.spaces.Discrete.__init__(self, n)
        self.n, self.name = int(n), name

    def _key(self) -> Any:
        return self.n

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        return int(super().sample(mask, probability))


class _Position(int):
    """What `from_string` gives for one name: a number as in CompilerGym 0.2.5, and a list as in optgym."""

    def __iter__(self) -> Iterator[int]:
        yield int(self)

    def __len__(self) -> int:
        return 1

    def __getitem__(self, at: Any) -> Any:
        return [*self][at]

    def __eq__(self, other: object) -> bool:
        return other in (int(self), [*self])

    __hash__ = int.__hash__


class NamedDiscrete(Discrete, spaces.NamedDiscrete):
    """Positions in a list of names."""

    def __init__(self, items: Iterable[str], name: str) -> None:
        self.names = [*map(str, items)]
        super().__init__(len(self.names), name)

    def _key(self) -> Any:
        return self.names

    def from_string(self, values: str | Iterable[str]) -> Any:  # type: ignore[override, unused-ignore]
        """The position of a name, or those of a list of names, of names with spaces between, or of a command
        line.
        """
        if not isinstance(values, str):
            return [self[each] for each in values]
        return _Position(self[values]) if values in self.names else super().from_string(values)

    def to_string(self, values: int | Iterable[int]) -> str:  # type: ignore[override, unused-ignore]
        return super().to_string(values)

    def __repr__(self) -> str:
        return f"NamedDiscrete([{', '.join(self.names)}])"


class CommandlineFlag(NamedTuple):
    """One member of a `Commandline`."""

    name: str
    flag: str
    description: str


class Commandline(NamedDiscrete):
    """Positions in a list of a compiler's flags, which are its `names` too."""

    def __init__(self, items: Iterable[CommandlineFlag], name: str) -> None:
        items = list(items)
        super().__init__([item.flag for item in items], name)
        self.descriptions = [item.description for item in items]

    def commandline(self, values: int | Iterable[int]) -> str:
        """The flags of one action or several, with spaces between."""
        return " ".join(self.flags[each] for each in (values if isinstance(values, Iterable) else [values]))

    def from_commandline(self, commandline: str) -> list[int]:
        """The positions of flags that have spaces between."""
        for flag in set(flags := commandline.split()) - set(self.flags):
            raise spaces._unknown("flag", flag, self.flags)
        return [*map(self.flags.index, flags)]

    def __repr__(self) -> str:
        return f"Commandline([{' '.join(self.flags)}])"


class Dict(_Named, gymnasium.spaces.Dict):
    """Dicts with a member of each space. Its keys are sorted, unless they come in an `OrderedDict`."""

    def __init__(self, spaces: Mapping[str, Any] | Iterable[tuple[str, Any]], name: str) -> None:
        is_unordered = isinstance(spaces, dict) and not isinstance(spaces, OrderedDict)
        gymnasium.Space.__init__(self)
        self.spaces, self.name = OrderedDict(sorted(spaces.items()) if is_unordered else spaces), name  # type: ignore[union-attr]

    def _key(self) -> Any:
        return dict(self.spaces)

    def __repr__(self) -> str:
        return f"Dict({', '.join(f'{key}:{space}' for key, space in self.spaces.items())})"


class Tuple(_Named, gymnasium.spaces.Tuple):  # type: ignore[type-arg, unused-ignore]
    """Tuples with a member of each space."""

    def __init__(self, spaces: Iterable[Any], name: str) -> None:
        gymnasium.Space.__init__(self)
        self.spaces, self.name = tuple(spaces), name

    def _key(self) -> Any:
        return self.spaces


class ActionSpace(_Own):
    """Any space, with a way to write its members as text and to read them back."""

    def __init__(self, space: Any) -> None:
        super().__init__(getattr(space, "name", None), space.dtype, space.shape)  # type: ignore[arg-type]
        self.wrapped = space

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("wrapped"), name)

    def __getitem__(self, name: str) -> Any:
        return self.wrapped[name]

    def __eq__(self, other: object) -> bool:
        return bool(self.wrapped == getattr(other, "wrapped", other))

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        return self.wrapped.sample()

    def seed(self, seed: int | None = None) -> Any:
        return self.wrapped.seed(seed)

    def contains(self, x: Any) -> bool:
        return bool(self.wrapped.contains(x))

    def to_string(self, actions: Iterable[Any]) -> str:
        return (
            self.wrapped.to_string(actions)
            if hasattr(self.wrapped, "to_string")
            else ",".join(map(str, actions))
        )

    def from_string(self, string: str) -> list[Any]:
        if hasattr(self.wrapped, "from_string"):
            return list(self.wrapped.from_string(string))
        return [np.dtype(self.dtype).type(each).item() for each in string.split(",") if each]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.wrapped})"


def build(described: tuple[Any, ...], name: str) -> Any:
    """The space that the native module describes as a kind and its fields."""

    def scalar(dtype: str, ends: tuple[Any, Any], name: Any) -> Scalar:
        kind: Any = {"bool": bool, "float64": float}.get(dtype) or np.dtype(dtype).type
        limits = np.iinfo(kind) if np.issubdtype(kind, np.integer) else None
        widest = (False, True) if kind is bool else (limits.min, limits.max) if limits else (-np.inf, np.inf)
        low, high = (wide if end is None else end for end, wide in zip(ends, widest, strict=True))
        return Scalar(name, low, high, kind)

    def sizes(ends: tuple[Any, Any]) -> _Sizes:
        return ends[0] or 0, np.iinfo(np.int64).max if ends[1] is None else ends[1]

    match described:
        case ("scalar", dtype, ends):
            return scalar(dtype, ends, name)
        case ("box", low, high):
            return Box(low, high, name, low.shape, low.dtype)
        case ("text", length):
            return Sequence(name, sizes(length), str)
        case ("array", dtype, ends, length):
            elements = scalar(dtype, ends, None)
            return Sequence(name, sizes(length), elements.dtype, scalar_range=elements)
        case ("sequence", item, length):
            return SpaceSequence(name, build(item, name), sizes(length))
        case ("discrete", count):
            return Discrete(count, name)
        case ("named", names):
            return NamedDiscrete(names, name)
        case ("flags", names):
            return Commandline([CommandlineFlag(each, each, "") for each in names], name)
        case ("permutation", first, count):
            return Permutation(name, Scalar(name, first, first + count - 1, np.int64))
        case ("tuple", items):
            return Tuple([build(item, name) for item in items], name)
        case ("dict", entries):
            return Dict({key: build(item, key) for key, item in entries}, name)
    other: Any = spaces._build(described)
    other.name = name
    return other
