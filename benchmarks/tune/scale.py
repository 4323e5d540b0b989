"""Checks that `optgym tune` keeps to its time, and to little memory, on a generated project of 500 files.

    python3 benchmarks/tune/scale.py OPTGYM [--seconds 120] [--compiler clang|gcc] [--lto]

The project is in target/tune/scale, and is built for x86-64 at -Oz. Memory is the peak of all of optgym's own
processes together, without the compilers and linkers that they start. The exit status is 1 if the time beyond
two stock builds is 10% over the budget, memory reaches 2 GB, or the result is larger or not validated.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from builds import Build
from catalog import Project
from commands import WORK, Failure, finish, output, started
from generate import write_project
from toolchains import X86_64, Variant
from tuning import Claim, Tuner, add_jobs, empty_cache, program, rebuild

SPARE_TIME, MOST_MEMORY = 1.1, 2 * 10**9


def peak_memory(leader: subprocess.Popen[str], optgym: str) -> int:
    """Watches a command to its end, and adds up those of its processes that run optgym."""
    family, peak = {leader.pid}, 0
    while leader.returncode is None:
        total = 0
        for pid in sorted(map(int, filter(str.isdigit, os.listdir("/proc")))):
            # A process can end at any point here.
            with suppress(OSError, KeyError, ValueError):
                process = Path("/proc", str(pid))
                _, parent, _, session, *_ = (process / "stat").read_text().rpartition(")")[2].split()
                if int(parent) not in family and int(session) not in family:
                    continue
                family.add(pid)
                if (process / "exe").samefile(optgym):
                    status = dict(
                        line.split(":", 1) for line in (process / "status").read_text().splitlines()
                    )
                    now, highest = (1024 * int(status[name].split()[0]) for name in ("VmRSS", "VmHWM"))
                    total, peak = total + now, max(peak, highest)
        peak = max(peak, total)
        time.sleep(0.2)
    return peak


def watch_tune(project: Project, build: Build, tuner: Tuner) -> tuple[Claim, float, int]:
    """What optgym printed, its seconds, and its peak bytes."""
    start = time.monotonic()
    with (
        ThreadPoolExecutor(1) as watcher,
        empty_cache() as cache,
        started(cache + tuner.command(project, build), project.folder, None) as run,
    ):
        peak = watcher.submit(peak_memory, run, tuner.optgym)
        printed = finish(run, tuner.deadline)
        seconds = time.monotonic() - start
    return Claim.read(project, printed), seconds, peak.result()


def lay_out(files: int, seed: int, jobs: int) -> Project:
    """The expected output is that of an unoptimised build."""
    project = Project(WORK / "scale", X86_64)
    project.lay_out()
    write_project(project.folder, files, seed)
    build = project.configure(Variant("gcc", "0", lto=False), None)
    output(f"{build.build} -j{jobs}", project.folder)
    (project.folder / "expected.out").write_text(output(build.artifact, project.folder))
    return project


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("optgym", type=program)
    parser.add_argument("--seconds", type=int, default=120, help="optgym's --time (default: 120)")
    parser.add_argument("--compiler", choices=["clang", "gcc"], default="clang")
    parser.add_argument("--lto", action="store_true")
    parser.add_argument("--files", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0, help="for the project's code")
    add_jobs(parser)
    arguments = parser.parse_args()
    tuner = Tuner(arguments.optgym, arguments.seconds, arguments.jobs)
    variant = Variant(arguments.compiler, "z", arguments.lto, fold=arguments.compiler == "clang")
    project = lay_out(arguments.files, arguments.seed, tuner.jobs)
    plain, wrapped = (
        replace(build, build=f"{build.build} -j{tuner.jobs}")
        for build in (project.describe(variant, optgym) for optgym in (None, tuner.optgym))
    )

    stock = rebuild(project, plain)
    if not stock.passes:
        raise Failure("the stock build does not print what the unoptimised one does")
    claim, seconds, memory = watch_tune(project, wrapped, tuner)
    tuned = rebuild(project, wrapped)
    validated = claim.agrees(stock.size, tuned.size) and claim.validated and tuned.passes
    beyond = seconds - 2 * stock.seconds

    print(f"| {arguments.files} files, {variant}, --time {tuner.seconds}s --jobs {tuner.jobs} | |\n|---|---|")
    for name, built in ("Stock", stock), ("Tuned", tuned):
        print(f"| {name} build | {built.seconds:.1f} s, and {built.cpu_seconds:.1f} s of CPU time |")
    print(f"| `optgym tune` | {seconds:.1f} s |")
    print(f"| Beyond two stock builds | {beyond:.1f} s, {beyond / tuner.seconds:.0%} of the budget |")
    print(f"| Bytes | {stock.size:,} to {tuned.size:,}, a saving of {1 - tuned.size / stock.size:.1%} |")
    print(
        f"| Validated | {'yes' if validated else 'no'} |\n| Peak memory of optgym | {memory / 1e6:,.0f} MB |"
    )
    within_limits = beyond <= SPARE_TIME * tuner.seconds and memory < MOST_MEMORY
    return int(not (within_limits and validated and tuned.size <= stock.size))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(str(failure))
