"""Modules to mine a prior from and to compare strategies on, and searching many of them.

No library is on both sides. Every module is made with the optgym command, and kept as bitcode in a folder.
"""

from __future__ import annotations

import json
import os
import random
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Result = dict[str, Any]

TRAINING_LIBRARIES = ["brotli", "libdeflate", "lzma", "pcre2", "quickjs", "webp", "zstd"]
HELD_OUT_LIBRARIES = ["zlib", "bzip2", "lz4", "lua"]

# A build that cares for size has no unwind tables.
NO_UNWIND_TABLES = "--flags=-fno-asynchronous-unwind-tables -fno-unwind-tables"
# The ways in which IR reaches a tuner, as arguments of `optgym run`.
FORMS = {
    "minsize": ["--profile=size", NO_UNWIND_TABLES],
    "firmware": ["--target=thumbv7em-none-eabi", "--flags=-mcpu=cortex-m4 -isystem /usr/include/newlib"],
    "plain": ["--profile=speed"],
    # As from `-O0`, which gives no type-based alias information.
    "noinline": [
        "--profile=speed",
        "--flags=-fno-strict-aliasing",
        "--option=action.x=-passes=forceattrs -force-attribute=noinline",
        "--action=x",
    ],
    "optimised": ["--profile=speed", "--action-space=Pipeline", "--action=default<O2>"],
}


@dataclass(frozen=True)
class Vendored:
    """The sources of a library that a crate holds. Paths are from `root` in the crate."""

    crate: str
    version: str
    root: str
    pattern: str
    includes: str = ""
    flags: str = ""
    # A header that its build would write, and that may be empty.
    config: str = "config.h"


# fmt: off
TRAINING = {
    "cxx": [
        Vendored("leveldb-sys", "2.0.9", "deps/leveldb-1.22", "*/*.cc", ". include",
                 "-DLEVELDB_PLATFORM_POSIX"),
        Vendored("wrapped2d", "0.4.2", "Box2D/Box2D", "Box2D/**/*.cpp", "."),
        Vendored("geos-src", "0.2.5", "source", "src/**/*.cpp", "include"),
        Vendored("msdfgen-sys", "0.2.1", "lib", "core/*.cpp"),
        Vendored("yoga", "0.5.0", "src/yoga", "yoga/**/*.cpp", ".", "-std=c++20"),
    ],
    "numerical": [
        Vendored("erfa-sys", "0.2.1", "ext/erfa", "src/*.c"),
        Vendored("audiopus_sys", "0.2.2", "opus", "**/*.c", "include celt silk silk/float",
                 "-DOPUS_BUILD -DVAR_ARRAYS"),
        Vendored("highs-sys", "1.16.0", "HiGHS/highs", "ipm/basiclu/*.c", ". ipm/basiclu",
                 config="HConfig.h"),
        Vendored("nlopt", "0.8.1", "nlopt-2.9.1/src", "algs/*/*.c", "api util", config="nlopt_config.h"),
    ],
}
HELD_OUT = {
    "cxx": [
        Vendored("meshopt", "0.7.0", "vendor", "src/*.cpp"),
        Vendored("recastnavigation-sys", "1.0.3", "recastnavigation", "*/Source/*.cpp",
                 "Recast/Include Detour/Include DetourCrowd/Include DetourTileCache/Include"),
        Vendored("cadical", "0.1.16", "cadical", "src/*.cpp", "", "-DNBUILD -DNDEBUG"),
        Vendored("cfasttext-sys", "0.7.8", "cfasttext/fasttext", "src/*.cc"),
        Vendored("soundtouch-ffi", "0.4.1", "soundtouch-2_3_2", "source/SoundTouch/*.cpp", "include"),
    ],
    "numerical": [
        Vendored("special-fun", "0.3.1", "cephes-double", "*.c", "", "-std=gnu89"),
        Vendored("suitesparse_sys", "0.1.4", "vendor/CSparse", "Source/*.c", "Include"),
    ],
}
# fmt: on

# A benchmark's name, and the arguments that load it.
Source = tuple[str, ...]

# The forms that a sample for instruction counts takes in turn, and its sizes.
MIXED = ["plain", "optimised", "noinline", "optimised"]
SMALL = range(100, 3000)


def as_sources(names: Iterable[str]) -> list[Source]:
    return [(name,) for name in names]


@dataclass
class Corpus:
    optgym: Path
    folder: Path

    def call(self, *args: object) -> str:
        command = [str(arg) for arg in (self.optgym, *args)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def names(self, dataset: str) -> list[str]:
        return list(json.loads(self.call("datasets", dataset, "--json"))["benchmarks"])

    def library_files(self, libraries: Iterable[str]) -> list[str]:
        """The benchmarks that are one file of one of these libraries."""
        return [name for each in libraries for name in self.names(f"libs-v0/{each}") if name.count("/") > 1]

    def crate(self, name: str, version: str) -> Path:
        project = self.folder / "crates" / name
        (project / "src").mkdir(parents=True, exist_ok=True)
        (project / "src/lib.rs").touch()
        (project / "Cargo.toml").write_text(
            '[package]\nname = "corpus"\nedition = "2021"\n[workspace]\n[dependencies]\n'
            f'{name} = {{ version = "={version}", default-features = false }}\n'
        )
        listing = json.loads(
            subprocess.check_output(["cargo", "metadata", "--format-version=1"], cwd=project)
        )
        return next(
            Path(each["manifest_path"]).parent for each in listing["packages"] if each["name"] == name
        )

    def vendored(self, library: Vendored) -> list[Source]:
        root = self.crate(library.crate, library.version) / library.root
        (project := self.folder / "crates" / library.crate).joinpath(library.config).touch()
        folders = [*(root / each for each in library.includes.split()), project]
        flags = shlex.join([*(f"-I{each}" for each in folders), *library.flags.split()])
        files = (file for file in root.glob(library.pattern) if "test" not in file.name)
        return [(str(file), f"--flags={flags}") for file in files]

    def modules(
        self, suite: str, sources: Iterable[Source], count: int, sizes: range, forms: Sequence[str]
    ) -> list[Path]:
        """A seeded sample of those whose number of instructions is in `sizes`. They take `forms` in turn."""
        folder = self.folder / suite
        if not folder.exists():
            draft = self.folder / f"{suite}.partial"
            draft.mkdir(parents=True, exist_ok=True)
            shuffled, kept = sorted(sources), 0
            random.Random(suite).shuffle(shuffled)
            for name, *loading in shuffled:
                form = forms[kept % len(forms)]
                module = draft / "-".join([*Path(name).with_suffix("").parts[-2:], f"{form}.bc"])
                run = ["run", name, *loading, *FORMS[form], "--json"]
                done = subprocess.run(
                    [self.optgym, *run, "--observe=IrInstructionCount"], capture_output=True
                )
                if (
                    not done.returncode
                    and json.loads(done.stdout)["observations"]["IrInstructionCount"] in sizes
                ):
                    self.call(*run, "-o", module)
                    if (kept := kept + 1) == count:
                        break
            draft.rename(folder)
        return sorted(folder.glob("*.bc"))

    def sample(self, side: str, count: int, sizes: range, forms: Sequence[str]) -> dict[str, list[Path]]:
        """About `count` modules each of C, C++ and numerical code, from `training` or `held-out`."""
        libraries, crates = (
            (TRAINING_LIBRARIES, TRAINING) if side == "training" else (HELD_OUT_LIBRARIES, HELD_OUT)
        )
        files = as_sources(self.library_files(libraries))
        kinds = {"c": self.modules(f"{side}-c-{count}", files, count, sizes, forms)}
        for kind, members in crates.items():
            share = -(-count // len(members))
            kinds[kind] = [
                module
                for each in members
                for module in self.modules(
                    f"{side}-{each.crate}-{share}", self.vendored(each), share, sizes, forms
                )
            ]
        return kinds

    def search(self, label: str, benchmarks: Sequence[Path | str], *args: object) -> list[Result]:
        """Searches each benchmark on one core. Results are kept under `label`, so a rerun resumes."""
        folder = self.folder / "results" / label
        folder.mkdir(parents=True, exist_ok=True)

        def search_one(benchmark: Path | str) -> Result:
            file = folder / ("-".join(Path(benchmark).parts[-2:]) + ".json")
            if not file.exists():
                file.write_text(self.call("search", benchmark, "--jobs=1", "--json", *args))
            result: Result = json.loads(file.read_text())
            return result

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return list(pool.map(search_one, benchmarks))


def saving(result: Result) -> float:
    """The share of the stock compiler's figure that a result saves, even where the input is better."""
    return float(1 - result["best"] / (result.get("stock") or {}).get("figure", result["baseline"]))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
