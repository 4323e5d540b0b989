"""The base of a script's own datasets, and optgym's in the same shape."""

from __future__ import annotations

import functools
import itertools
import pathlib
import shutil
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from optgym import _benchmarks
from optgym._benchmarks import Path
from optgym.compiler_gym.datasets._benchmark import Benchmark
from optgym.compiler_gym.datasets._uri import BenchmarkUri, short
from optgym.compiler_gym.errors import BenchmarkInitError, _NoBenchmarkError
from optgym.errors import (
    BenchmarkNotFoundError,
    InvalidArgumentError,
    InvalidBenchmarkError,
    UnsupportedError,
)


@functools.total_ordering
class Dataset:
    """A set of benchmarks. A subclass implements `benchmark_uris`, `benchmark_from_parsed_uri` and `size`."""

    def __init__(
        self,
        name: str,
        description: str,
        license: str,
        site_data_base: Path | None = None,
        benchmark_class: type[Benchmark] = Benchmark,
        references: Mapping[str, str] | None = None,
        deprecated: str | None = None,
        sort_order: int = 0,
        validatable: str = "No",
    ) -> None:
        uri = BenchmarkUri.from_string(name)
        self._name, self._description, self._license = name, description, license
        self.benchmark_class, self.sort_order, self._deprecation = benchmark_class, sort_order, deprecated
        self.references, self.validatable = dict(references or {}), validatable
        self._site = (
            pathlib.Path(site_data_base, uri.scheme, uri.dataset).resolve() if site_data_base else None
        )

    @property
    def name(self) -> str:
        return self._name

    @property
    def description(self) -> str:
        return self._description

    @property
    def license(self) -> str:
        return self._license

    @property
    def scheme(self) -> str:
        return BenchmarkUri.from_string(self.name).scheme

    protocol = scheme

    @property
    def version(self) -> int:
        """The number after `-v` in its name, or 0."""
        _, mark, number = self.name.rpartition("-v")
        return int(number) if mark and number.isdigit() else 0

    @property
    def deprecated(self) -> bool:
        """Whether a collection leaves it out of its lists."""
        return self._deprecation is not None

    @property
    def has_site_data(self) -> bool:
        return bool(self._site)

    @property
    def site_data_path(self) -> pathlib.Path:
        """The folder for its files, which may not exist yet."""
        if not self._site:
            raise InvalidArgumentError(f"Dataset has no site data path: {self.name}")
        return self._site

    @property
    def site_data_size_in_bytes(self) -> int:
        return (
            sum(file.stat().st_size for file in self._site.rglob("*") if file.is_file()) if self._site else 0
        )

    @property
    def size(self) -> int:
        """The number of its benchmarks, or 0 if that is unknown or endless."""
        return 0

    @property
    def installed(self) -> bool:
        return True

    def install(self) -> None:
        """Fetches its files. A subclass calls this first."""
        if self.deprecated:
            warnings.warn(
                f"Dataset '{self.name}' is marked as deprecated. {self._deprecation}", DeprecationWarning, 2
            )

    def uninstall(self) -> None:
        """Removes its `site_data_path`."""
        if self._site and self._site.is_dir():
            shutil.rmtree(self._site)

    def benchmark_uris(self) -> Iterator[str]:
        raise NotImplementedError("abstract class")

    def benchmark_from_parsed_uri(self, uri: BenchmarkUri) -> Benchmark:
        raise NotImplementedError("abstract class")

    def benchmark(self, uri: str) -> Benchmark:
        return self.benchmark_from_parsed_uri(BenchmarkUri.from_string(uri))

    def benchmarks(self) -> Iterator[Benchmark]:
        return map(self.benchmark, self.benchmark_uris())

    def random_benchmark(self, random_state: np.random.Generator | None = None) -> Benchmark:
        return self._random_benchmark(random_state or np.random.default_rng())

    def _random_benchmark(self, random_state: np.random.Generator) -> Benchmark:
        if not self.size:
            raise UnsupportedError(f"{self.name} has no size, so it needs a _random_benchmark method")
        return self.benchmark(
            next(itertools.islice(self.benchmark_uris(), int(random_state.integers(self.size)), None))
        )

    def __getitem__(self, uri: str) -> Benchmark:
        return self.benchmark(uri)

    def __iter__(self) -> Iterator[Benchmark]:
        return self.benchmarks()

    def __len__(self) -> int:
        return self.size

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return short(self.name) == short(getattr(other, "name", other))

    def __lt__(self, other: object) -> bool:
        return str(self.name) < str(getattr(other, "name", other))

    def __hash__(self) -> int:
        return hash(short(self.name))

    def __repr__(self) -> str:
        return str(self.name)


def load(name: str) -> Benchmark:
    """A file, or a benchmark of one of optgym's datasets."""
    try:
        return Benchmark._of(_benchmarks.Benchmark(name)._loaded)
    except BenchmarkNotFoundError as error:
        raise _NoBenchmarkError(str(error)) from None
    except InvalidBenchmarkError as error:
        raise BenchmarkInitError(str(error)) from None


class BuiltInDataset(Dataset, _benchmarks.Dataset):  # type: ignore[override]
    """One of optgym's, which keeps the methods of `optgym.Dataset`."""

    def __init__(self, name: str) -> None:
        own = _benchmarks.Dataset(name)
        uri = BenchmarkUri.from_string(f"{'generator' if own.endless else 'benchmark'}://{name}")
        super().__init__(uri, own.description, own.license, validatable="Partially")
        self._own = own

    # These are what the methods of `optgym.Dataset` read.
    _options = property(lambda self: self._own._options)
    _opened = property(lambda self: self._own._opened)
    _sides = ()

    def __getstate__(self) -> dict[str, Any]:
        return dict(vars(self))

    def split(self, side: Any) -> _benchmarks.Dataset:
        return self._own.split(side)

    @property
    def size(self) -> int:
        return 0 if self.endless or not self.installed else len(self._own)

    @property
    def installed(self) -> bool:
        return self._own.installed

    def install(self, *arguments: Any, **named: Any) -> None:
        self._own.install(*arguments, **named)

    def uninstall(self) -> None:
        raise UnsupportedError(
            f"to uninstall {self.name}, delete its folder under `datasets` in optgym's cache"
        )

    def benchmark_uris(self) -> Iterator[str]:
        return (BenchmarkUri.from_string(f"{self.scheme}://{name}") for name in self._own.benchmark_uris())

    def benchmark_from_parsed_uri(self, uri: BenchmarkUri) -> Benchmark:
        return load(str(uri))

    def _random_benchmark(self, random_state: np.random.Generator) -> Benchmark:
        return load(f"{self.scheme}://{self.sample(1, int(random_state.integers(2**63)))[0]}")
