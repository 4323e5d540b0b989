"""Running `optgym tune` on a project, and checking its result without it."""

from __future__ import annotations

import argparse
import json
import os
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from builds import Build
from catalog import Project
from commands import Failure, cpu_seconds, finish, output, started
from measure import Slowdown, loaded_bytes, slowdown
from toolchains import Variant

RECIPE = "optgym-recipe.toml"
LEAST_CPU_SECONDS = 2


def program(name: str) -> str:
    found = shutil.which(name)
    if not found:
        raise argparse.ArgumentTypeError(f"there is no program {name}")
    return os.path.abspath(found)


def add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="default: every core")


def add_budget(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cpu-minutes", type=float, default=5, help="for each search (default: 5)")
    add_jobs(parser)


@dataclass(frozen=True)
class Tuner:
    optgym: str
    seconds: int
    jobs: int

    @staticmethod
    def within_budget(arguments: argparse.Namespace) -> Tuner:
        seconds = max(1, round(60 * arguments.cpu_minutes / arguments.jobs))
        return Tuner(arguments.optgym, seconds, arguments.jobs)

    @property
    def deadline(self) -> float:
        return 2 * self.seconds + 600

    def command(self, project: Project, build: Build) -> str:
        options = ["--artifact", build.artifact, "--test", project.test(), "--time", f"{self.seconds}s"]
        options += ["--jobs", str(self.jobs), "--json"]
        return f"{shlex.join([self.optgym, 'tune', *options])} -- {build.build}"

    def tune(self, project: Project, build: Build) -> Claim:
        with (
            empty_cache() as cache,
            started(cache + self.command(project, build), project.folder, None) as run,
        ):
            return Claim.read(project, finish(run, self.deadline))


@dataclass(frozen=True)
class Claim:
    """What `optgym tune` says of its own result."""

    stock: int
    best: int
    validated: bool

    @staticmethod
    def read(project: Project, printed: str) -> Claim:
        (project.folder / "tune.json").write_text(printed)
        try:
            fields = json.loads(printed)
            return Claim(fields["stock"], fields["best"], fields["validated"] is True)
        except (ValueError, KeyError) as error:
            raise Failure(f"cannot read what `optgym tune` printed: {error!r}") from None

    def agrees(self, stock: int, tuned: int) -> bool:
        same = (self.stock, self.best) == (stock, tuned)
        if not same:
            print(f"optgym reported {self.stock} to {self.best}, for {stock} to {tuned}", file=sys.stderr)
        return same


@contextmanager
def empty_cache() -> Iterator[str]:
    """The start of a shell command in which optgym can reuse no earlier work."""
    with tempfile.TemporaryDirectory() as folder:
        yield f"export OPTGYM_CACHE={shlex.quote(folder)}; "


@dataclass(frozen=True)
class Built:
    size: int
    passes: bool
    seconds: float
    cpu_seconds: float


def rebuild(project: Project, build: Build, environment: str = "") -> Built:
    """Builds from nothing, measures and tests. A short build is repeated, as the kernel counts in ticks."""
    builds, seconds, cost = 0, 0.0, 0.0
    while cost < LEAST_CPU_SECONDS:
        output(build.configure, project.folder)
        (project.folder / build.artifact).unlink(missing_ok=True)
        with empty_cache() as cache:
            start = time.monotonic()
            cost += cpu_seconds(f"{cache}{environment} {build.build}", project.folder)
            builds, seconds = builds + 1, seconds + time.monotonic() - start
    size = loaded_bytes(project.folder / build.artifact)
    return Built(size, project.passes(build), seconds / builds, cost / builds)


@dataclass(frozen=True)
class Result:
    stock: Built
    tuned: Built
    validated: bool
    recipe_bytes: int
    # None if the tuned artifact fails its test.
    speed: Slowdown | None


def tune_and_check(project: Project, variant: Variant, tuner: Tuner) -> Result:
    folder, recipe = project.folder, project.folder / RECIPE
    # Their names are of one length, so that both start with the same stack.
    stock_copy, tuned_copy = folder / "stock.bin", folder / "tuned.bin"
    build = project.describe(variant, None)
    stock = rebuild(project, build)
    shutil.copy(folder / build.artifact, stock_copy)
    build = project.configure(variant, tuner.optgym)
    claim = tuner.tune(project, build)
    tuned = rebuild(project, build)
    shutil.copy(folder / build.artifact, tuned_copy)
    return Result(
        stock,
        tuned,
        validated=claim.agrees(stock.size, tuned.size) and claim.validated and tuned.passes,
        recipe_bytes=recipe.stat().st_size if recipe.exists() else 0,
        speed=slowdown(project, stock_copy, tuned_copy) if tuned.passes else None,
    )
