"""Benchmarks and datasets."""

from __future__ import annotations

import json
import os
import random
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from typing_extensions import Unpack

from optgym import _native
from optgym.errors import InvalidArgumentError
from optgym.spaces import _unknown

Path: TypeAlias = str | os.PathLike[str]


class LoadOptions(TypedDict, total=False):
    """How to load a benchmark. These are a manifest's keys, and `run` is its `[run]` table."""

    directory: Path
    flags: str | Sequence[str]
    profile: Literal["size", "speed"]
    sources: Sequence[Path]
    tune: Sequence[Path]
    link_flags: str | Sequence[str]
    drop_flags: str | Sequence[str]
    target: str
    run: Mapping[str, Any]


def encode(options: Mapping[str, Any]) -> str:
    """Load options as JSON, tied to the current folder so that they mean the same later."""
    for key in options.keys() - LoadOptions.__annotations__.keys():
        raise TypeError(str(_unknown("load option", key, LoadOptions.__annotations__)))
    fields = {**options, "directory": os.path.abspath(options.get("directory", "."))}
    for key, value in options.items():
        if key.endswith("flags") and isinstance(value, str):
            fields[key] = shlex.split(value)
        elif key in ("sources", "tune") and isinstance(value, str | os.PathLike):
            fields[key] = [value]
    return json.dumps(fields, default=os.fspath)


class Benchmark:
    """A program to optimise, as it was when it was loaded. A pickle of it holds its files."""

    _loaded: _native.Benchmark

    def __init__(self, name: Path, **options: Unpack[LoadOptions]) -> None:
        """Loads a file, a manifest, an entry of a compilation database, or a URI."""
        self._loaded = _native.Benchmark.load(name, encode(options))

    @classmethod
    def _of(cls, loaded: _native.Benchmark) -> Benchmark:
        benchmark = object.__new__(cls)
        benchmark._loaded = loaded
        return benchmark

    @classmethod
    def from_bytes(cls, name: str, contents: bytes | str) -> Benchmark:
        """One file's contents. The extension of `name`, such as `.c` or `.ll`, gives the language."""
        data = contents.encode() if isinstance(contents, str) else bytes(contents)
        return cls._of(_native.Benchmark.from_parts(name, data, "{}", None))

    @classmethod
    def from_command(cls, command: str | Sequence[Path], **options: Unpack[LoadOptions]) -> Benchmark:
        """The program that a compiler command would build, such as `cc -Iinc a.c b.c -lm`. Nothing is run."""
        line = command if isinstance(command, str) else shlex.join(os.fspath(word) for word in command)
        return cls(f"command:{line}", **options)

    @property
    def name(self) -> str:
        """The path or URI, as it was given."""
        return self._loaded.name

    @property
    def uri(self) -> str:
        """CompilerGym's word for `name`."""
        return self.name

    @property
    def digest(self) -> str:
        """The hash of its files and flags."""
        return self._loaded.digest

    def export(self, folder: Path) -> list[str]:
        """Writes its files to a new or empty folder, and returns their names."""
        return self._loaded.export(folder)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return self._short_name() == other.removeprefix("benchmark://").removeprefix("generator://")
        if isinstance(other, Benchmark):
            return (self._short_name(), self.digest) == (other._short_name(), other.digest)
        return NotImplemented

    def _short_name(self) -> str:
        return self.name.removeprefix("benchmark://").removeprefix("generator://")

    def __hash__(self) -> int:
        return hash(self._short_name())

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Benchmark({self.name!r})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Benchmark:
        return self

    def __getstate__(self) -> tuple[str, bytes | None, str, str | None]:
        loaded, root = self._loaded, self._loaded.root
        return loaded.name, loaded.contents(), loaded.options, os.fspath(root) if root else None

    def __setstate__(self, state: tuple[str, bytes | None, str, str | None]) -> None:
        name, contents, options, root = state
        if contents is None:  # The service makes it from its name.
            self._loaded = _native.Benchmark.load(name, options)
        else:
            self._loaded = _native.Benchmark.from_parts(name, contents, options, root)


_SIDES = ("train", "test", "validation", "fit")


class Dataset:
    """A set of benchmarks: one that `optgym datasets` lists, a folder, or a compilation database."""

    def __init__(self, name: Path, **options: Unpack[LoadOptions]) -> None:
        """`options` are for loading each member."""
        self.name, self._options = os.fspath(name), encode(options)
        self._sides: tuple[str, ...] = ()
        self._whole: _native.Dataset | None = _native.Dataset(self.name, self._options)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_whole": None}

    @property
    def _opened(self) -> _native.Dataset:
        """A pickle's folder need not exist where it is loaded, unless it is used there."""
        part = self._whole = self._whole or _native.Dataset(self.name, self._options)
        for side in self._sides:
            part = part.side(side)
        return part

    @property
    def description(self) -> str:
        """One line on what it holds."""
        return self._opened.summary

    @property
    def license(self) -> str:
        """The licence of its programs."""
        return self._opened.license

    @property
    def provenance(self) -> list[str]:
        """Where its programs come from."""
        return self._opened.provenance

    @property
    def endless(self) -> bool:
        """Whether it is a generator, whose names can be sampled but not listed."""
        return self._opened.endless

    @property
    def installed(self) -> bool:
        """Whether its files are here."""
        return self._opened.installed

    def install(self, archives: Sequence[Path] = (), sha256: Sequence[str] = ()) -> None:
        """Fetches its files, or unpacks them from local copies of its archives."""
        self._opened.install(list(archives), list(sha256))

    def split(self, side: Literal["train", "test", "validation", "fit"]) -> Dataset:
        """`train` is about four fifths of it, and `test` the rest. A name's side never changes.

        `validation` is about a fifth of `train`, and `fit` the rest of that.
        """
        if side not in _SIDES:
            raise _unknown("split", side, _SIDES)
        part = object.__new__(Dataset)
        vars(part).update(vars(self), _sides=(*self._sides, side))
        return part

    def names(self) -> list[str]:
        """The names of its benchmarks, in a fixed order."""
        return self._opened.names()

    def sample(self, count: int, seed: int = 0) -> list[str]:
        """`count` different names, or all if there are fewer. A seed gives the same on any machine."""
        return self._opened.sample(count, seed)

    def benchmark(self, name: str) -> Benchmark:
        """Loads the benchmark with one of its names."""
        return load((name, self._options))

    def benchmarks(self) -> Iterator[Benchmark]:
        """Loads each benchmark in turn."""
        return map(self.benchmark, self.benchmark_uris())

    def benchmark_uris(self) -> Iterator[str]:
        """The names in turn. Those of a generator go on for every seed."""
        if self.endless and not self._sides:
            return (f"{self.name.rstrip('/')}/{seed}" for seed in range(2**32))
        return iter(self.names())

    def random_benchmark(self, random_state: np.random.Generator | None = None) -> Benchmark:
        """Loads a benchmark at random."""
        seed = random.getrandbits(63) if random_state is None else int(random_state.integers(2**63))
        for name in self.sample(1, seed):
            return self.benchmark(name)
        raise InvalidArgumentError(f"{self!r} is empty")

    __getitem__ = benchmark
    __iter__ = benchmarks

    def __len__(self) -> int:
        if self.endless:
            raise TypeError(f"{self.name} is endless")
        return len(self.names())

    def __bool__(self) -> bool:
        return True

    def _key(self) -> tuple[Any, ...]:
        name, options = self.name.rpartition("://")[2].rstrip("/"), json.loads(self._options)
        folder = os.path.join(options.pop("directory"), name)
        return os.path.normpath(folder) if os.path.exists(folder) else name, json.dumps(options), self._sides

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Dataset) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._sides)

    def __repr__(self) -> str:
        return f"Dataset({self.name!r})" + "".join(f".split({side!r})" for side in self._sides)


class Datasets:
    """The datasets that optgym knows. `datasets["libs-v0"]` is one, and iterating gives each."""

    def __getitem__(self, name: str) -> Dataset:
        short = name.removeprefix("benchmark://").removeprefix("generator://")
        if short.partition("/")[0] not in _native.Dataset.all():
            raise _unknown("dataset", name, _native.Dataset.all())
        return Dataset(short)

    def __contains__(self, name: str) -> bool:
        return name.removeprefix("benchmark://").removeprefix("generator://") in _native.Dataset.all()

    def __iter__(self) -> Iterator[Dataset]:
        return map(Dataset, _native.Dataset.all())

    def __len__(self) -> int:
        return len(_native.Dataset.all())

    datasets = __iter__
    dataset = __getitem__

    def benchmark(self, name: str) -> Benchmark:
        """Loads a benchmark of any of them."""
        return Benchmark(name)

    def benchmark_uris(self) -> Iterator[str]:
        """The names in every dataset that is installed and has an end."""
        return (name for each in self if each.installed and not each.endless for name in each.names())

    def benchmarks(self) -> Iterator[Benchmark]:
        """Loads each of `benchmark_uris` in turn."""
        return map(Benchmark, self.benchmark_uris())

    def random_benchmark(self, random_state: np.random.Generator | None = None) -> Benchmark:
        """Loads one of `benchmark_uris` at random."""
        names = list(self.benchmark_uris())
        return Benchmark(names[(random_state or np.random.default_rng()).integers(len(names))])

    def __repr__(self) -> str:
        return f"Datasets({', '.join(_native.Dataset.all())})"


datasets = Datasets()

Benchmarks: TypeAlias = Path | Benchmark | Dataset | Iterable[Path | Benchmark | Dataset]
# A benchmark, or a name with its load options, to load when its turn comes.
Member: TypeAlias = Benchmark | tuple[str, str]


def members(benchmarks: Benchmarks) -> list[Member]:
    """All that is meant by a benchmark, a folder, a compilation database, a dataset, or a list of those."""
    return _expanded(benchmarks, keeps_endless=False)


def _expanded(benchmarks: Benchmarks, keeps_endless: bool) -> list[Any]:
    options = encode({})

    def expand(one: Any) -> list[Any]:
        if isinstance(one, Benchmark):
            return [one]
        if keeps_endless:
            dataset = datasets[one] if isinstance(one, str) and one in datasets else one
            if isinstance(dataset, Dataset) and dataset.endless:
                return [dataset]
        if isinstance(one, Dataset):
            return [(name, one._options) for name in one.names()]
        if isinstance(one, str | os.PathLike):
            return [(name, options) for name in _native.Benchmark.expand(one, options)]
        raise InvalidArgumentError(f"a benchmark is a path, a URI, a Benchmark or a Dataset, not {one!r}")

    is_list = isinstance(benchmarks, Iterable) and not isinstance(benchmarks, str | bytes | Dataset)
    listed: Any = benchmarks
    found = [member for one in (listed if is_list else [listed]) for member in expand(one)]
    if not found:
        raise InvalidArgumentError("the list of benchmarks is empty")
    return found


def reusable(benchmarks: Any) -> Any:
    """A list in place of an iterator, which a spec could neither copy nor use again."""
    return list(benchmarks) if isinstance(benchmarks, Iterator) else benchmarks


def load(member: Member | Dataset) -> Benchmark:
    """An endless dataset gives its first draw."""
    if isinstance(member, Dataset):
        return member.benchmark(member.sample(1)[0])
    return member if isinstance(member, Benchmark) else Benchmark._of(_native.Benchmark.load(*member))


def to_native(member: Member | Dataset) -> _native.Benchmark | tuple[str | _native.Dataset, str]:
    if isinstance(member, Dataset):
        return member._opened, member._options
    return member._loaded if isinstance(member, Benchmark) else member


class Schedule:
    """The benchmarks that an environment's episodes take in turn.

    An endless dataset gives another at each.
    """

    def __init__(self, benchmarks: Benchmarks) -> None:
        found: list[Member | Dataset] = _expanded(benchmarks, keeps_endless=True)
        self.only = load(found[0]) if len(found) == 1 and not isinstance(found[0], Dataset) else None
        self.members: list[Member | Dataset] = [self.only] if self.only else found
        self._turn = 0
        self._seed: int | None = None
        self._cycle: _native.Cycle | None = None

    def shuffle(self, seed: int) -> None:
        self._turn, self._seed, self._cycle = 0, seed % 2**64, None

    def advance(self) -> Benchmark:
        if self.only:
            return self.only
        self._cycle = self._cycle or _native.Cycle([*map(to_native, self.members)], self._turn, self._seed)
        self._turn += 1
        return Benchmark._of(self._cycle.advance())

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cycle": None}

    def __deepcopy__(self, memo: dict[int, Any]) -> Schedule:
        clone = object.__new__(Schedule)
        clone.__dict__.update(self.__getstate__())
        return clone
