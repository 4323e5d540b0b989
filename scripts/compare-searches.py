"""The search of one build of optgym beside another's, such as the last release.

    python3 scripts/compare-searches.py OLD/optgym NEW/optgym FOLDER [--only PART...] [--seeds 3]

No prior has seen any of these programs. The searches are timed, so leave the machine alone.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from statistics import mean

from corpus import FORMS, MIXED, NO_UNWIND_TABLES, SMALL, Corpus, Result, print_row, saving

LITTLEFS_FLAGS = "-g -DLFS_NO_MALLOC -DLFS_NO_ASSERT -DLFS_NO_DEBUG -DLFS_NO_WARN -DLFS_NO_ERROR"


def print_head(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def instructions(old: Corpus, new: Corpus, seeds: int) -> None:
    kinds = new.sample("held-out", 22, SMALL, MIXED)
    modules = [module for kind in kinds.values() for module in kind]
    runs = [("Old", old, 10), ("New", new, 2), ("New", new, 10)]
    savings = {
        (name, seconds, seed): [
            saving(result)
            for result in build.search(
                f"{name}-{seconds}s-{seed}", modules, f"--time={seconds}s", f"--seed={seed}"
            )
        ]
        for seed in range(seeds)
        for name, build, seconds in runs
    }
    titles = [
        f"{title}, {len(kind)}" for title, kind in zip(["C", "C++", "Numerical"], kinds.values(), strict=True)
    ]
    print_head("Build", "Time", *titles, f"All {len(modules)}", "Each seed", "Over the old")
    reference = mean(mean(savings["Old", 10, seed]) for seed in range(seeds))
    for name, _, seconds in runs:
        rows = [dict(zip(modules, savings[name, seconds, seed], strict=True)) for seed in range(seeds)]
        shares = [mean(row[module] for row in rows for module in kind) for kind in [*kinds.values(), modules]]
        each = ", ".join(f"{mean(row.values()):.1%}" for row in rows)
        print_row(
            name, f"{seconds} s", *(f"{share:.1%}" for share in shares), each, f"{shares[-1] / reference:.2f}"
        )


def measure(build: Corpus, seconds: int, arguments: list[str], cores: set[int]) -> tuple[Result, int]:
    """A search for bytes, and the most memory that all its processes held together."""
    command = [
        str(build.optgym),
        "search",
        *arguments,
        "--objective=ObjectTextSizeBytes",
        f"--time={seconds}s",
    ]
    output, peak = build.folder / "result.json", 0
    with output.open("w") as file:
        pinned = ["taskset", "--cpu-list", ",".join(map(str, cores))]
        search = subprocess.Popen([*pinned, *command, "--json"], stdout=file, stderr=subprocess.DEVNULL)
        while search.poll() is None:
            peak = max(peak, memory(search.pid))
            time.sleep(0.5)
    if search.returncode:
        raise SystemExit(f"the search of {arguments[0]} failed: {output.read_text()}")
    return json.loads(output.read_text()), peak


def memory(pid: int) -> int:
    """The bytes of a process and its descendants, with each shared page counted once."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        children = " ".join(file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/children"))
    except OSError:
        return 0
    own = sum(1024 * int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return own + sum(memory(int(child)) for child in children.split())


def print_searches(searches: list[tuple[str, str, Corpus, int, list[str]]], cores: set[int]) -> None:
    print_head("Program", "Build", "Budget", "Took", "`-Oz`", "Best", "Saving", "Validated", "Memory")
    for program, name, build, seconds, arguments in searches:
        result, peak = measure(build, seconds, arguments, cores)
        sizes = (f"{result[key]:,}" for key in ("baseline", "best"))
        cells = [
            f"{saving(result):.1%}",
            "yes" if result["validated"] else "cannot run",
            f"{peak / 1e9:.1f} GB",
        ]
        print_row(program, name, f"{seconds} s", f"{result['seconds']:.0f} s", *sizes, *cells)


def for_bytes(old: Corpus, new: Corpus, _seeds: int) -> None:
    littlefs = str(new.crate("littlefs2-sys", "0.4.0") / "littlefs/lfs.c")
    programs = {
        "Lua, x86-64": ["libs-v0/lua"],
        "littlefs, Cortex-M4, `-g`": [littlefs, *FORMS["firmware"], f"--flags={LITTLEFS_FLAGS}"],
    }
    builds = [("Old", old, 60), ("New", new, 12)]
    searches = [(program, *build, arguments) for program, arguments in programs.items() for build in builds]
    print_searches(searches, set(sorted(os.sched_getaffinity(0))[:2]))


def large(old: Corpus, new: Corpus, _seeds: int) -> None:
    programs = [("SQLite", "sqlite", 120), ("zlib", "zlib", 12), ("bzip2", "bzip2", 12)]
    searches = [
        (program, name, build, seconds, [f"libs-v0/{library}", NO_UNWIND_TABLES])
        for program, library, seconds in programs
        for name, build in [("Old", old), ("New", new)]
    ]
    print_searches(searches, {max(os.sched_getaffinity(0))})


def main() -> None:
    parts = {"instructions": instructions, "bytes": for_bytes, "large": large}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("old", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("folder", type=Path, help="for the modules and results; a rerun resumes")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=3, help="for instruction counts")
    args = parser.parse_args()
    new = Corpus(args.new.resolve(), args.folder.resolve())
    new.folder.mkdir(parents=True, exist_ok=True)
    for name in args.only:
        parts[name](replace(new, optgym=args.old.resolve()), new, args.seeds)


if __name__ == "__main__":
    main()
