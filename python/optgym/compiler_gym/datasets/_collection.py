"""`env.datasets`."""

from __future__ import annotations

import collections
import pathlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from optgym import _benchmarks, _native
from optgym.compiler_gym.datasets._benchmark import Benchmark
from optgym.compiler_gym.datasets._dataset import BuiltInDataset, Dataset, load
from optgym.compiler_gym.datasets._uri import BenchmarkUri
from optgym.errors import InvalidArgumentError, UnknownNameError

Item = TypeVar("Item")


def round_robin_iterables(iters: Iterable[Iterable[Item]]) -> Iterator[Item]:
    """An item of each in turn, until all have ended."""
    turns = collections.deque(map(iter, iters))
    while turns:
        for item in (current := turns.popleft()):
            yield item
            turns.append(current)
            break


def _key(name: object) -> str:
    uri = BenchmarkUri.from_string(name)
    return f"{uri.scheme}://{uri.dataset}"


class Datasets:
    """Datasets by name. Lists leave out the deprecated ones."""

    def __init__(self, datasets: Iterable[Dataset]) -> None:
        self._datasets = {_key(each.name): each for each in datasets}

    def datasets(self, with_deprecated: bool = False) -> Iterator[Dataset]:
        wanted = (each for each in self._datasets.values() if with_deprecated or not each.deprecated)
        return iter(sorted(wanted, key=lambda each: (each.sort_order, each.name)))

    def __iter__(self) -> Iterator[Dataset]:
        return self.datasets()

    @property
    def size(self) -> int:
        return sum(1 for _ in self)

    def __len__(self) -> int:
        return self.size

    def _find(self, name: object) -> Dataset | None:
        return self._datasets.get(_key(name))

    def dataset(self, dataset: str) -> Dataset:
        if (found := self._find(dataset)) is None:
            raise UnknownNameError(
                f"Dataset not found: {_key(dataset)}; there are {', '.join(self._datasets)}"
            )
        return found

    __getitem__ = dataset_from_parsed_uri = dataset

    def __setitem__(self, key: str, dataset: Dataset) -> None:
        self._datasets[_key(key)] = dataset

    def __delitem__(self, dataset: str) -> None:
        self._datasets.pop(_key(dataset), None)

    def __contains__(self, dataset: object) -> bool:
        return self._find(dataset) is not None

    def _listed(self, with_deprecated: bool) -> Iterable[Dataset]:
        return self.datasets(with_deprecated)

    def benchmark_uris(self, with_deprecated: bool = False) -> Iterator[str]:
        """One of each dataset in turn."""
        return round_robin_iterables(each.benchmark_uris() for each in self._listed(with_deprecated))

    def benchmarks(self, with_deprecated: bool = False) -> Iterator[Benchmark]:
        """In the order of `benchmark_uris`."""
        return round_robin_iterables(each.benchmarks() for each in self._listed(with_deprecated))

    def benchmark(self, uri: str) -> Benchmark:
        """A benchmark of one of them, a program at `file:///PATH`, or a message at `proto:///PATH`."""
        parsed = BenchmarkUri.from_string(uri)
        if parsed.scheme not in ("file", "proto"):
            return self.dataset(parsed).benchmark_from_parsed_uri(parsed)
        path = pathlib.Path(f"{parsed.dataset}{parsed.path}")
        if parsed.scheme == "file":
            return Benchmark.from_file(BenchmarkUri("benchmark", "file-v0", str(path.absolute())), path)
        from optgym.proto.compiler_gym_pb2 import Benchmark as Message

        return Benchmark(Message.FromString(path.read_bytes()))

    benchmark_from_parsed_uri = benchmark

    def random_benchmark(
        self,
        random_state: np.random.Generator | None = None,
        weighted: bool = False,
        weights: Mapping[str, float] | None = None,
    ) -> Benchmark:
        """It draws a dataset first: any alike, or if `weighted` by `weights` or else by their sizes."""
        random, choices = random_state or np.random.default_rng(), list(self._listed(False))
        shares: Any = None
        if weighted:
            choices = [*map(self.dataset, weights)] if weights else choices
            shares = np.array([*weights.values()] if weights else [each.size for each in choices], float)
        if not choices or (weighted and not shares.sum()):
            raise InvalidArgumentError("there is no benchmark to draw")
        return choices[
            random.choice(len(choices), p=shares / shares.sum() if weighted else None)
        ].random_benchmark(random)

    def __deepcopy__(self, memo: dict[int, Any]) -> Datasets:
        clone = object.__new__(type(self))
        clone._datasets = dict(self._datasets)
        return clone


class BuiltInDatasets(Datasets, _benchmarks.Datasets):  # type: ignore[misc]
    """optgym's, and any that are added.

    Lists of benchmarks leave out those that are endless or not installed.
    """

    def __init__(self) -> None:
        super().__init__(map(BuiltInDataset, _native.Dataset.all()))

    def _find(self, name: object) -> Dataset | None:
        uri = BenchmarkUri.from_string(name)
        found = (
            super()._find(name) or super()._find(f"generator://{uri.dataset}") or super()._find(uri.dataset)
        )
        is_part = (
            isinstance(found, BuiltInDataset) and uri.path.strip("/") and not isinstance(name, BenchmarkUri)
        )
        return BuiltInDataset(f"{uri.dataset}{uri.path}") if is_part else found

    def _listed(self, with_deprecated: bool) -> Iterable[Dataset]:
        listed = self.datasets(with_deprecated)
        return (
            each
            for each in listed
            if not isinstance(each, BuiltInDataset) or (each.installed and not each.endless)
        )

    def benchmark(self, uri: str) -> Benchmark:
        """As for any collection. It also loads any path or name that optgym does."""
        parsed = BenchmarkUri.from_string(uri)
        is_added = not isinstance(self._find(parsed), BuiltInDataset | None)
        return super().benchmark(uri) if is_added or parsed.scheme == "proto" else load(str(uri))

    benchmark_from_parsed_uri = benchmark
