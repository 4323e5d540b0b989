"""Datasets of files: in a folder, or in an archive that is fetched when it is first used."""

from __future__ import annotations

import bz2
import functools
import gzip
import io
import os
import pathlib
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from optgym._benchmarks import Path
from optgym.compiler_gym.datasets._benchmark import Benchmark
from optgym.compiler_gym.datasets._dataset import Dataset
from optgym.compiler_gym.datasets._download import download
from optgym.compiler_gym.datasets._uri import BenchmarkUri
from optgym.compiler_gym.errors import DatasetInitError

_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {"bz2": bz2.decompress, "gz": gzip.decompress}


class FilesDataset(Dataset):
    """The files under `dataset_root` that end in the suffix. Each is named by its path without that."""

    def __init__(
        self,
        dataset_root: Path,
        benchmark_file_suffix: str = "",
        memoize_uris: bool = True,
        **dataset_args: Any,
    ) -> None:
        super().__init__(**dataset_args)
        self.dataset_root, self.benchmark_file_suffix = pathlib.Path(dataset_root), benchmark_file_suffix
        self.memoize_uris = memoize_uris
        self._memoized_uris: list[str] | None = None

    def _list(self) -> Iterator[str]:
        self.install()
        for folder, inner, files in os.walk(self.dataset_root):
            inner.sort()
            for file in sorted(each for each in files if each.endswith(self.benchmark_file_suffix)):
                path = pathlib.Path(folder, file.removesuffix(self.benchmark_file_suffix))
                yield f"{self.name}/{path.relative_to(self.dataset_root)}"

    def benchmark_uris(self) -> Iterator[str]:
        if self.memoize_uris:
            self._memoized_uris = self._memoized_uris or list(self._list())
        return iter(self._memoized_uris or self._list())

    @property
    def size(self) -> int:
        return sum(1 for _ in self.benchmark_uris())

    def benchmark_from_parsed_uri(self, uri: BenchmarkUri) -> Benchmark:
        self.install()
        path = self.dataset_root / f"{uri.path.lstrip('/')}{self.benchmark_file_suffix}"
        if not path.is_file():
            raise LookupError(f"Benchmark not found: {uri} (file not found: {path})")
        return self.benchmark_class.from_file(uri, path)


class TarDataset(FilesDataset):
    """The files under `strip_prefix` in a compressed archive, which any of `tar_urls` has."""

    def __init__(
        self,
        tar_urls: Sequence[str],
        tar_sha256: str | None = None,
        tar_compression: str = "bz2",
        strip_prefix: str = "",
        **dataset_args: Any,
    ) -> None:
        super().__init__(dataset_root="", **dataset_args)
        self.tar_urls, self.tar_sha256, self.tar_compression = tar_urls, tar_sha256, tar_compression
        self.strip_prefix, self.dataset_root = strip_prefix, self.site_data_path / "contents" / strip_prefix

    @property
    def installed(self) -> bool:
        return (self.site_data_path / "contents").is_dir()

    def install(self) -> None:
        """The folder appears whole or not at all. No member of the archive may lie outside it."""
        super().install()
        if self.installed:
            return
        archive = io.BytesIO(download(self.tar_urls, self.tar_sha256))
        self.site_data_path.mkdir(parents=True, exist_ok=True)
        draft = pathlib.Path(tempfile.mkdtemp(dir=self.site_data_path))
        try:
            with tarfile.open(fileobj=archive) as tar:
                _unpack(tar, draft.resolve())
            draft.rename(self.site_data_path / "contents")
        except (tarfile.TarError, OSError, EOFError, KeyError, RecursionError) as error:
            shutil.rmtree(draft, ignore_errors=True)
            # Another process may have been quicker.
            if not self.installed:
                raise DatasetInitError(f"{self.name} cannot be unpacked: {error}") from error


class TarDatasetWithManifest(TarDataset):
    """One whose names are in a compressed file of their own, so that listing them fetches no more."""

    def __init__(
        self,
        manifest_urls: Sequence[str],
        manifest_sha256: str,
        manifest_compression: str = "bz2",
        **dataset_args: Any,
    ) -> None:
        super().__init__(**dataset_args)
        self.manifest_urls, self.manifest_sha256 = manifest_urls, manifest_sha256
        self.manifest_compression = manifest_compression

    @functools.cached_property
    def _manifest(self) -> list[str]:
        if self.manifest_compression not in _DECOMPRESSORS:
            raise TypeError(f"Unknown manifest compression: {self.manifest_compression}")
        text = _DECOMPRESSORS[self.manifest_compression](download(self.manifest_urls, self.manifest_sha256))
        return [f"{self.name}/{line}" for line in text.decode("utf-8-sig").splitlines() if line]

    def benchmark_uris(self) -> Iterator[str]:
        return iter(self._manifest)


def _unpack(tar: tarfile.TarFile, folder: pathlib.Path) -> None:
    """Makes only folders and files, so a link becomes a copy. Debian 12's `tarfile` has no filters."""
    for member in tar:
        path = (folder / member.name.lstrip("/")).resolve()
        if not path.is_relative_to(folder):
            raise tarfile.TarError(f"{member.name} is outside the dataset")
        (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
        if contents := tar.extractfile(member):
            with path.open("wb") as file:
                shutil.copyfileobj(contents, file)
            path.chmod(member.mode & 0o755 | 0o600)
        elif not member.isdir():
            raise tarfile.TarError(f"{member.name} is not a file, a folder or a link to a file")
