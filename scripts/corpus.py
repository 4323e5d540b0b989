"""Modules to mine a prior from and to compare strategies on, and searching many of them.

No library is on both sides. Every module is made with the optgym command, and kept as bitcode in a folder.
"""

from __future__ import annotations

import json
import os
import random
import subprocess
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Result = dict[str, Any]

TRAINING_LIBRARIES = ["brotli", "libdeflate", "lzma", "pcre2", "quickjs", "webp", "zstd"]
HELD_OUT_LIBRARIES = ["zlib", "bzip2", "lz4", "lua"]

# The ways in which IR reaches a tuner, as arguments of `optgym run`.
FORMS = {
    "minsize": ["--profile=size"],
    "plain": ["--profile=speed"],
    "noinline": [
        "--profile=speed",
        "--option=action.x=-passes=forceattrs -force-attribute=noinline",
        "--action=x",
    ],
    "optimised": ["--profile=speed", "--action-space=Pipeline", "--action=default<O2>"],
}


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

    def modules(
        self, suite: str, names: Iterable[str], count: int, sizes: range, args: Sequence[Sequence[str]]
    ) -> list[Path]:
        """A seeded sample of those whose number of instructions is in `sizes`. They take `args` in turn."""
        folder = self.folder / suite
        if not folder.exists():
            draft = self.folder / f"{suite}.partial"
            draft.mkdir(parents=True, exist_ok=True)
            shuffled, kept = sorted(names), 0
            random.Random(suite).shuffle(shuffled)
            for name in shuffled:
                module = draft / ("-".join(Path(name).with_suffix("").parts[-2:]) + ".bc")
                run = [str(self.optgym), "run", name, *args[kept % len(args)], "--json", "-o", str(module)]
                done = subprocess.run([*run, "--observe=IrInstructionCount"], capture_output=True)
                if (
                    done.returncode
                    or json.loads(done.stdout)["observations"]["IrInstructionCount"] not in sizes
                ):
                    module.unlink(missing_ok=True)
                elif (kept := kept + 1) == count:
                    break
            draft.rename(folder)
        return sorted(folder.glob("*.bc"))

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
    """The share of the baseline that a result saves."""
    return float(1 - result["best"] / result["baseline"])
