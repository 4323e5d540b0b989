"""A benchmark, with its sources and the callbacks that validate it."""

from __future__ import annotations

import functools
import pathlib
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import cloudpickle
from typing_extensions import Self

from optgym import _benchmarks, _native
from optgym._benchmarks import Path
from optgym.compiler_gym.datasets._uri import BenchmarkUri, short
from optgym.compiler_gym.errors import BenchmarkInitError, ValidationError

Callback = Callable[[Any], Any]


class BenchmarkSource(NamedTuple):
    """One of the files that a benchmark was made from."""

    filename: str
    contents: bytes

    def __repr__(self) -> str:
        return str(self.filename)


@functools.total_ordering
class Benchmark(_benchmarks.Benchmark):
    """An `optgym.Benchmark` that can be made from a message. Benchmarks are equal if their URIs are."""

    def __init__(
        self,
        proto: Any,
        validation_callbacks: Iterable[Callback] | None = None,
        sources: Iterable[BenchmarkSource] | None = None,
    ) -> None:
        self._proto, self._callbacks, self._sources = (
            proto,
            list(validation_callbacks or ()),
            list(sources or ()),
        )
        # Where there is no message: its URI, and its bytes or its file.
        self._parts: tuple[str, bytes | pathlib.Path | None] | None = None
        self._native: _native.Benchmark | None = None

    @classmethod
    def _made_of(cls, uri: object, program: bytes | pathlib.Path | None) -> Self:
        """A subclass's constructor takes a message, and so this needs protobuf only for those."""
        if cls.__init__ is not Benchmark.__init__:
            return cls(proto=_message(str(uri), program))
        benchmark = cls(None)
        benchmark._parts = str(uri), program
        return benchmark

    @classmethod
    def _of(cls, loaded: _native.Benchmark) -> Benchmark:
        benchmark = Benchmark._made_of(loaded.name, None)
        benchmark._native = loaded
        return benchmark

    @classmethod
    def from_file(cls, uri: str | BenchmarkUri, path: Path) -> Self:
        """The program in a file, which is read when it is first used."""
        if not (file := pathlib.Path(path).absolute()).is_file():
            raise FileNotFoundError(file)
        return cls._made_of(uri, file)

    @classmethod
    def from_file_contents(cls, uri: str | BenchmarkUri, data: bytes) -> Self:
        """A program's bytes: bitcode, or any text that the environment reads."""
        return cls._made_of(uri, bytes(data))

    @property
    def _loaded(self) -> _native.Benchmark:  # type: ignore[override]
        if self._native is not None:
            return self._native
        uri, program = self._parts if self._proto is None and self._parts else _read(self._proto)
        if program is None:
            return _native.Benchmark.load(uri, "{}")
        try:
            contents = program.read_bytes() if isinstance(program, pathlib.Path) else program
        except OSError as error:
            raise BenchmarkInitError(f"File not found: {error.filename}: {error.strerror}") from error
        return _native.Benchmark.from_parts(uri, contents, "{}", None)

    @property
    def name(self) -> str:
        return str(self._parts[0] if self._proto is None and self._parts else self._proto.uri)

    @property
    def uri(self) -> BenchmarkUri:
        return BenchmarkUri._of_name(self.name)

    @property
    def proto(self) -> Any:
        """Its `Benchmark` message.

        For one that optgym has loaded, the contents are a bundle of its sources.
        """
        if self._proto is None and self._parts:
            self._proto = _message(str(self.uri), self._native.contents() if self._native else self._parts[1])
        return self._proto

    @property
    def sources(self) -> Iterable[BenchmarkSource]:
        own = self._native and self._native.sources()
        return iter([*(BenchmarkSource(*each) for each in own or ()), *self._sources])

    def add_source(self, source: BenchmarkSource) -> None:
        self._sources.append(source)

    def write_sources_to_directory(self, directory: Path) -> int:
        """Returns the number of files."""
        pathlib.Path(directory).mkdir(parents=True, exist_ok=True)
        files = dict(self.sources)
        for name, contents in files.items():
            (path := pathlib.Path(directory, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents)
        return len(files)

    def validation_callbacks(self) -> list[Callback]:
        return self._callbacks

    def add_validation_callback(self, validation_callback: Callback) -> None:
        """It takes the environment, and returns or yields any `ValidationError`s."""
        self._callbacks.append(validation_callback)

    def is_validatable(self) -> bool:
        """Whether it has a callback. Without one, `env.validate()` runs the program if it can."""
        return bool(self._callbacks)

    def ivalidate(self, env: Any) -> Iterator[ValidationError]:
        for callback in self._callbacks:
            found = callback(env)
            yield from [found] if isinstance(found, ValidationError) else found or ()

    def validate(self, env: Any) -> list[ValidationError]:
        """What its callbacks find wrong with the state of `env`."""
        return list(self.ivalidate(env))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, str | _benchmarks.Benchmark):
            return NotImplemented
        return short(self.uri) == short(BenchmarkUri._of_name(str(other)))

    def __lt__(self, other: object) -> bool:
        return str(self) < str(other)

    def __hash__(self) -> int:
        return hash(self.uri)

    def __str__(self) -> str:
        return str(self.uri)

    __repr__ = __str__

    def __getstate__(self) -> Any:
        native = self._native and _benchmarks.Benchmark._of(self._native)
        return cloudpickle.dumps({**vars(self), "_native": native})

    def __setstate__(self, state: Any) -> None:
        vars(self).update(cloudpickle.loads(state))
        self._native = self._native and self._native._loaded  # type: ignore[attr-defined]


class BenchmarkWithSource(Benchmark):
    """A benchmark that was made from one source file."""

    @classmethod
    def create(cls, uri: str, input_path: Path, src_name: str, src_path: Path) -> Self:
        benchmark = cls.from_file(uri, input_path)
        benchmark.add_source(BenchmarkSource(src_name, pathlib.Path(src_path).read_bytes()))
        return benchmark

    @property
    def source(self) -> str:
        return next(iter(self.sources)).contents.decode()


def _message(uri: str, program: bytes | pathlib.Path | None) -> Any:
    from optgym.proto.compiler_gym_pb2 import Benchmark, File

    if isinstance(program, pathlib.Path):
        return Benchmark(uri=uri, program=File(uri=f"file:///{program}"))
    return Benchmark(uri=uri, program=None if program is None else File(contents=program))


def _read(proto: Any) -> tuple[str, bytes | pathlib.Path | None]:
    if proto.dynamic_config.ByteSize():
        warnings.warn(
            f"{proto.uri}: its dynamic_config is not used; optgym builds and runs a program itself",
            stacklevel=2,
        )
    if proto.program.WhichOneof("data") == "uri":
        return proto.uri, pathlib.Path("/", proto.program.uri.removeprefix("file://").lstrip("/"))
    return proto.uri, proto.program.contents if proto.program.HasField("contents") else None
