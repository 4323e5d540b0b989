"""The processes that are compared, and the modules that they are given."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PLAYER = Path(__file__).with_name("player.py")
SIZES = ("small", "medium", "large")

# Files of libraries that no search prior has seen. The large one is Lua without its standard library.
SOURCES = {
    "small": ("zlib", "uncompr"),
    "medium": ("zlib", "deflate inflate inftrees"),
    "large": (
        "lua",
        "lapi lcode lctype ldebug ldo ldump lfunc lgc llex lmem lobject lopcodes lparser lstate lstring "
        "ltable ltm lundump lvm lzio",
    ),
}
# As CompilerGym prepares a C file.
CLANG = ["clang", "-O1", "-Xclang", "-disable-llvm-passes", "-w", "-c", "-emit-llvm"]


class Player:
    """A `player.py`. Calling one of its methods here runs it there."""

    def __init__(self, *command: object) -> None:
        # CompilerGym's service has a warning for every start, so what is printed is shown only on a failure.
        pipe, self.log = subprocess.PIPE, tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        words = [*map(str, command)]
        self.process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=self.log, text=True)

    def __call__(self, method: str, *args: object) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps([method, *args], default=str), file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            self.log.seek(0)
            raise RuntimeError(f"{self.process.args!r} ended during {method}:\n{self.log.read()}")
        return json.loads(line)

    def __enter__(self) -> Player:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()
        self.log.close()


@dataclass
class Sides:
    # Where `scripts/install-compilergym` has put it.
    compilergym: Path
    optgym: Path
    # Keeps the modules between runs.
    folder: Path
    # Another build of the Python package, such as the last release's, to take CompilerGym's place.
    other_build: Path | None = None

    def theirs(self) -> Player:
        if self.other_build:
            return Player("env", f"PYTHONPATH={self.other_build}", sys.executable, PLAYER, "optgym")
        return Player(self.compilergym / "run", "python", PLAYER, "compilergym")

    def ours(self) -> Player:
        return Player(sys.executable, PLAYER, "optgym")

    def bare(self) -> Player:
        return Player(sys.executable, PLAYER, "bare")

    def sources(self, library: str) -> Path:
        folder = self.folder / library
        if not folder.exists():
            subprocess.run([self.optgym, "datasets", f"libs-v0/{library}", "--export", folder], check=True)
        return folder

    def module(self, size: str) -> Path:
        """Unoptimised bitcode from CompilerGym's own clang 10."""
        module, (library, names) = self.folder / f"{size}.bc", SOURCES[size]
        if not module.exists():
            files = names.split()
            compile_all = [*CLANG, *(f"{name}.c" for name in files)]
            for command in (compile_all, ["llvm-link", *(f"{name}.bc" for name in files), "-o", module]):
                subprocess.run([self.compilergym / "run", *command], cwd=self.sources(library), check=True)
        return module
