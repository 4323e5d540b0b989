"""The projects, and how each is laid out in a folder of its own."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from builds import Build, BuildSystem, cargo, cmake, make, meson
from commands import ROOT, WORK, Failure, output
from crates import Crate
from toolchains import CORTEX_M4, RV32, WASM32, X86_64, Target, Variant, c_variants, words

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Project:
    folder: Path
    target: Target
    system: BuildSystem = make
    # A crate, and the folder in it that has the library.
    vendor: tuple[Crate, str] | None = None
    # What is copied from this repository, and its place in the folder.
    files: tuple[tuple[Path, str], ...] = ()

    @property
    def name(self) -> str:
        return self.folder.name

    def lay_out(self) -> None:
        """Makes the folder anew, so that no earlier recipe or object is left in it."""
        shutil.rmtree(self.folder, ignore_errors=True)
        if self.vendor:
            crate, inside = self.vendor
            place = self.folder if self.system is cargo else self.folder / "vendor"
            shutil.copytree(crate.files() / inside, place)
        if self.system is not cargo:
            shutil.copytree(HERE / "support", self.folder / "support")
        for source, name in self.files:
            shutil.copy(source, self.folder / name)

    def variants(self) -> Iterable[Variant]:
        if self.system is cargo:
            return [Variant("rustc", level, lto=True) for level in "sz"]
        return c_variants(self.target)

    def describe(self, variant: Variant, optgym: str | None) -> Build:
        return self.system(self.folder, self.target, variant, optgym)

    def configure(self, variant: Variant, optgym: str | None) -> Build:
        build = self.describe(variant, optgym)
        output(build.configure, self.folder)
        return build

    def workload(self, program: str, repeats: int | None = None) -> str:
        if (self.folder / "driver.sh").exists():
            return f"./driver.sh {repeats or 1} {program}"
        return words(program, str(repeats or ""))

    def test(self) -> str:
        """With `{}` for the artifact."""
        return f"{self.workload(words(self.target.runner, '{}'))} | cmp - expected.out"

    def check(self, build: Build) -> None:
        output(self.test().replace("{}", build.artifact), self.folder, seconds=60)

    def passes(self, build: Build) -> bool:
        try:
            self.check(build)
        except Failure:
            return False
        return True


def real(name: str, target: Target, system: BuildSystem, crate: str, inside: str, sha256: str) -> Project:
    files = tuple((path, path.name) for path in (HERE / "projects" / name).iterdir())
    package, version = crate.split()
    return Project(WORK / name, target, system, (Crate(package, version, sha256), inside), files)


def small(name: str) -> Project:
    program = ROOT / "benchmarks/programs" / name
    files = (
        (program.with_suffix(".c"), "main.c"),
        (program.with_suffix(".out"), "expected.out"),
        (HERE / "support/small/Makefile", "Makefile"),
    )
    return Project(WORK / "small" / name, CORTEX_M4, files=files)


# fmt: off
LITTLEFS = real("littlefs", CORTEX_M4, make, "littlefs2-sys 0.4.0", "littlefs",
                "999d08bb7fae46d63ecb98d2474d28f7af1a6c928a51b4dfe5f1804abf9afc46")
REAL = [
    LITTLEFS,
    real("micro-ecc", CORTEX_M4, make, "micro-ecc-sys 0.3.2", "micro-ecc",
         "1b861c7e7eba25ec3fe0fde221a46bf38bd1ad200a5404b6f7e45c99b74a00fa"),
    real("zlib", CORTEX_M4, cmake, "libz-sys 1.1.33", "src/zlib",
         "fee3f59f4321dab0c78d828942e7aa09d0bd8ad6e78a501977e6bf3d02938045"),
    real("monocypher", RV32, make, "monocypher-sys 4.0.2", "Monocypher/src",
         "dc11b58afcc9e7b8dc05ae2a2050b5a7a368ba1155bc0f9b1ad81ccedf5f1c96"),
    real("http-parser", RV32, make, "http-muncher 0.3.2", "http-parser",
         "ad5ef098f884f8d927426a231d14a923be1798ff0d5ad238989f4912565fb283"),
    real("bzip2", WASM32, make, "bzip2-sys 0.1.13", "bzip2-1.0.8",
         "225bff33b2141874fe80d71e07d6eec4f85c5c216453dd96388240f96e1acc14"),
    real("lua", X86_64, make, "lua-src 551.1.1", "lua-5.4.9",
         "fc850974ab58b3b4bb65ac2415a077861a1c16b087629ee01cd04ccb9c82be61"),
    real("expat", X86_64, meson, "expat-sys 2.1.6", "expat/lib",
         "658f19728920138342f68408b7cf7644d90d4784353d8ebc32e7e8663dbe45fa"),
    real("meshoptimizer", X86_64, make, "meshopt 0.7.0", "vendor/src",
         "a403c16e3ca5752600e1d4c5ba3ba2a6496f407ded66e767f05279514363f461"),
    real("pulldown-cmark", X86_64, cargo, "pulldown-cmark 0.9.6", ".",
         "57206b407293d2bcd3af849ce869d52068623f19e1b5ff8e8778e3309439682b"),
]
# fmt: on

# The other four use doubles, so most of their bytes would be the maths library's.
SMALL_NAMES = "base64 btree calc csv dijkstra huffman json lz77 maxflow regex sudoku vm"
SMALL = [small(name) for name in SMALL_NAMES.split()]
