"""Benchmarks, their names, and sets of them."""

from optgym.compiler_gym.datasets._benchmark import Benchmark, BenchmarkSource, BenchmarkWithSource
from optgym.compiler_gym.datasets._collection import Datasets, round_robin_iterables
from optgym.compiler_gym.datasets._dataset import Dataset
from optgym.compiler_gym.datasets._files import FilesDataset, TarDataset, TarDatasetWithManifest
from optgym.compiler_gym.datasets._uri import BenchmarkUri
from optgym.compiler_gym.errors import BenchmarkInitError, DatasetInitError

__all__ = [
    "Benchmark",
    "BenchmarkInitError",
    "BenchmarkSource",
    "BenchmarkUri",
    "BenchmarkWithSource",
    "Dataset",
    "DatasetInitError",
    "Datasets",
    "FilesDataset",
    "TarDataset",
    "TarDatasetWithManifest",
    "round_robin_iterables",
]
