"""`llvm-v0`, and making benchmarks for it."""

from __future__ import annotations

import dataclasses
import os
import pathlib
import tempfile
import uuid
from collections.abc import Sequence
from typing import Any

import optgym
from optgym import _native, spaces
from optgym._benchmarks import Path
from optgym.compiler_gym.datasets import Benchmark
from optgym.compiler_gym.envs._served import ClientServiceCompilerEnv
from optgym.compiler_gym.errors import BenchmarkInitError
from optgym.errors import BenchmarkNotFoundError, InvalidArgumentError, InvalidBenchmarkError

__all__ = [
    "LLVM_SERVICE_BINARY",
    "ClangInvocation",
    "LlvmEnv",
    "compute_observation",
    "get_system_library_flags",
    "make_benchmark",
    "make_benchmark_from_source",
]

LLVM_SERVICE_BINARY = pathlib.Path(_native.__file__).with_name("optgym")
_EXTENSIONS = (".c", ".cc", ".cpp", ".cxx", ".ll", ".bc")


def get_system_library_flags(compiler: str | None = None) -> list[str]:
    """None are needed, since the system's own clang finds its headers."""
    return []


@dataclasses.dataclass
class ClangInvocation:
    """The arguments of one run of clang, as an input of `make_benchmark`."""

    args: list[str]
    system_includes: bool = True
    timeout: float = 600

    @classmethod
    def from_c_file(
        cls, path: Path, copt: Sequence[str] | None = None, system_includes: bool = True, timeout: float = 600
    ) -> ClangInvocation:
        return cls([os.fspath(path), *(copt or ())], system_includes, timeout)


def _compiled(loaded: optgym.Benchmark) -> Benchmark:
    """CompilerGym compiles at once, so a fault in the sources is raised here."""
    benchmark = Benchmark._of(loaded._loaded)
    with optgym.make("llvm-v0", observation=None, reward=None) as env:
        env.reset(benchmark=benchmark)
    return benchmark


def _bitcode(invocation: ClangInvocation, file: pathlib.Path) -> pathlib.Path:
    words = ["clang", *invocation.args, *([] if invocation.system_includes else ["-nostdlibinc"])]
    with optgym.make("llvm-v0", observation=None, reward=None) as env:
        env.reset(benchmark=optgym.Benchmark.from_command(words))
        env.write_bitcode(file)
    return file


def make_benchmark(
    inputs: Any, copt: Sequence[str] | None = None, system_includes: bool = True, timeout: float = 600
) -> Benchmark:
    """One program from one or more C, C++ or IR files or `ClangInvocation`s.

    `copt` are flags for the files.
    """
    given = [inputs] if isinstance(inputs, str | os.PathLike | ClangInvocation) else list(inputs)
    if not given:
        raise InvalidArgumentError("a benchmark needs at least one file")
    for each in (each for each in given if not isinstance(each, ClangInvocation)):
        if not isinstance(each, str | os.PathLike):
            raise TypeError(f"Invalid input type: {type(each).__name__}")
        if not os.path.isfile(each):
            raise BenchmarkNotFoundError(os.path.abspath(each))
        if not os.fspath(each).lower().endswith(_EXTENSIONS):
            raise InvalidArgumentError(f"Unrecognized file type: {os.path.basename(each)}")
    flags = [*(copt or ()), *([] if system_includes else ["-nostdlibinc"])]
    try:
        with tempfile.TemporaryDirectory() as folder:
            files = [
                _bitcode(each, pathlib.Path(folder, f"{at}.bc"))
                if isinstance(each, ClangInvocation)
                else each
                for at, each in enumerate(given)
            ]
            return _compiled(optgym.Benchmark(files[0], sources=files[1:], flags=flags))
    except InvalidBenchmarkError as error:
        raise BenchmarkInitError(f"Compilation job failed: {error}") from error


def make_benchmark_from_source(
    source: str,
    copt: Sequence[str] | None = None,
    lang: str = "c++",
    system_includes: bool = True,
    timeout: float = 600,
) -> Benchmark:
    """One program from the text of a file in `lang`, which is `c` or `c++`."""
    if lang not in ("c", "c++"):
        raise InvalidArgumentError(f"the language is 'c' or 'c++', not {lang!r}")
    with tempfile.TemporaryDirectory() as folder:
        (file := pathlib.Path(folder, "source.c" if lang == "c" else "source.cc")).write_text(source, "utf-8")
        contents = make_benchmark(file, copt, system_includes, timeout)._loaded.contents() or b""
    return Benchmark._of(
        _native.Benchmark.from_parts(f"benchmark://user-v0/{uuid.uuid4().hex}", contents, "{}", None)
    )


def compute_observation(observation_space: Any, bitcode: Path, timeout: float = 300) -> Any:
    """An observation of the module in a file. `observation_space` is a spec, or a name."""
    if not os.path.isfile(bitcode):
        raise BenchmarkNotFoundError(os.fspath(bitcode))
    with LlvmEnv(benchmark=Benchmark.from_file("benchmark://file-v0/module", bitcode)) as env:
        env.reset(timeout=timeout)
        return env.observation[env._observation_name(observation_space)]


class LlvmEnv(ClientServiceCompilerEnv):
    """Its actions are CompilerGym's 124 flags, unless another `action_space` is named."""

    _id = "llvm-v0"

    make_benchmark = staticmethod(make_benchmark)
    make_benchmark_from_source = staticmethod(make_benchmark_from_source)

    @staticmethod
    def make_benchmark_from_command_line(
        cmd: str | Sequence[Path],
        replace_driver: bool = True,
        system_includes: bool = True,
        timeout: float = 600,
    ) -> Benchmark:
        """The program that a compiler command would build."""
        try:
            return _compiled(
                optgym.Benchmark.from_command(cmd, flags=[] if system_includes else ["-nostdlibinc"])
            )
        except InvalidBenchmarkError as error:
            raise BenchmarkInitError(str(error)) from error

    def commandline(self, textformat: bool = False) -> str:
        """The actions as `opt -a -b input.bc -o output.bc`, or with `textformat` for `.ll` files."""
        line = super().commandline().removesuffix(" ".join(spaces._AFTER)) if self.actions else "opt  "
        return line + ("input.ll -S -o output.ll" if textformat else "input.bc -o output.bc")

    def commandline_to_actions(self, commandline: str) -> list[Any]:
        return super().commandline_to_actions(
            commandline.replace("input.ll -S -o output.ll", "input.bc -o output.bc")
        )

    def render(self, mode: str = "human") -> str | None:
        """`human` prints the module. `ansi` gives the environment's own observation as text."""
        if mode == "human":
            print(self.ir)
            return None
        return super().render(mode)
