"""Tunes libraries and programs for speed from plain -O3, and prints a table in Markdown.

    python3 benchmarks/tune/speed.py OPTGYM [PROJECT...] [--time 3m] [--compiler clang|gcc] [--random|--null]

No figure is optgym's own. The search sees the inputs of one seed. Afterwards the project is built again, and
runs in turns with the stock builds on those of other seeds, where all must print the same. The best stock
build is the fastest of plain -O3, and of -O2 and -O3 with LTO, with and without a profile from the search's
input. It is picked in runs of its own.

With --random, `auto` and `random` each get --steps runs instead, and are compared with each other.

With --null, 20 searches of --steps runs tune a program that no choice can make faster, beside a busy loop.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean, median

from commands import ROOT, WORK, Failure, output, started
from tuning import program

LLVM = os.environ.get("LLVM", "19")
# The flags of each library of libs-v0.
LIBRARIES = {
    "brotli": "-Iinclude",
    "bzip2": "-D_FILE_OFFSET_BITS=64",
    "libdeflate": "",
    "lua": "-DLUA_USE_POSIX '-Dluai_makeseed(L)=7u' '-Dl_randomizePivot()=7u'",
    "lz4": "",
    "lzma": "-std=gnu99 -DNDEBUG -DHAVE_CONFIG_H -Ixz-5.2/src/common "
    "$(addprefix -I,$(wildcard xz-5.2/src/liblzma/*))",
    "pcre2": "-Iinclude -DHAVE_CONFIG_H -DHAVE_MEMMOVE -DPCRE2_CODE_UNIT_WIDTH=8 -DPCRE2_STATIC "
    "-DSUPPORT_UNICODE",
    "zlib": "-DHAVE_UNISTD_H",
}
# The search was developed on other libraries and programs than these.
PROJECTS = "brotli bzip2 libdeflate lz4 pcre2 zlib base64 btree fft json regex vm"
SEEDING = """
#include <stdlib.h>
__attribute__((constructor)) static void take_seed(void) { random_state += atoi(getenv("SEED")); }
"""
# All its time is in the C library. The cold loop gives each choice another artifact.
NULL = """
#include <stdio.h>
#include <string.h>
static char text[20000];
size_t (*volatile measure)(const char *, const char *) = strspn;
int main(int argc, char **argv) {
    size_t sum = 0;
    memset(text, 'a', sizeof text - 1);
    for (int i = 0; i < 4000; i++) sum += measure(text, "abc");
    for (int i = 1; i < argc; i++) for (char *c = argv[i]; *c; c++) sum += *c % 3 ? *c : sum / 7;
    printf("%zu", sum);
}
"""
NULL_SEARCHES = 20
TRAINING = "SEED=0 {}"
ROUNDS = 61


def lay_out(name: str, optgym: str) -> Path:
    """With a seed for its generator of inputs, which the programs and the drivers lack."""
    folder = WORK / "speed" / name
    shutil.rmtree(folder, ignore_errors=True)
    if name in LIBRARIES:
        output(f"{optgym} datasets libs-v0/{name} --export '{folder}'")
        seeded = folder / "driver/driver.h"
        text = seeded.read_text().replace("static uint64_t state = 1;", "").replace("state", "random_state")
        text = text.replace(
            "typedef unsigned char byte;", "typedef unsigned char byte;\nstatic uint64_t random_state = 1;"
        )
    else:
        folder.mkdir(parents=True)
        seeded, text = folder / "main.c", (ROOT / f"benchmarks/programs/{name}.c").read_text()
    seeded.write_text(text + SEEDING)
    texts = {path: path.read_text(errors="replace") for path in sorted(folder.rglob("*.[ch]"))}
    included = "".join(line for text in texts.values() for line in text.splitlines() if "include" in line)
    sources = [
        path for path in texts if path.suffix == ".c" and (name == "lz4" or f'"{path.name}"' not in included)
    ]
    objects = " ".join(str(path.relative_to(folder).with_suffix(".o")) for path in sources)
    (folder / "Makefile").write_text(
        f"CPPFLAGS = -w -I. {LIBRARIES.get(name, '')}\n"
        f"app: {objects}\n\t$(CC) $(CFLAGS) $^ -lm -pthread -o $@\n"
    )
    return folder


def make(compiler: str, flags: str) -> str:
    return f"make -sB -j{os.cpu_count()} CC='{compiler}' CFLAGS='{flags}'"


def build(folder: Path, compiler: str, flags: str, name: str) -> Path:
    output(make(compiler, flags), folder)
    return Path(shutil.copy(folder / "app", folder / name))


def stock_builds(folder: Path, compiler: str) -> list[Path]:
    """Plain -O3 comes first."""
    is_clang = "clang" in compiler
    lto, builds = (
        f"-flto -fuse-ld=lld-{LLVM}" if is_clang else "-flto",
        [build(folder, compiler, "-O3", "O3")],
    )
    for level in ["O2", "O3"]:
        counts = folder / f"counts-{level}"
        builds.append(build(folder, compiler, f"-{level} {lto}", f"{level}-lto"))
        build(folder, compiler, f"-{level} {lto} -fprofile-generate={counts}", "counting")
        output(TRAINING.replace("{}", "./counting"), folder)
        if is_clang:
            output(f"llvm-profdata-{LLVM} merge -o default.profdata *.profraw", counts)
        builds.append(
            build(folder, compiler, f"-{level} {lto} -fprofile-use={counts}", f"{level}-lto-profile")
        )
    return builds


def speedups(reference: Path, others: list[Path], seeds: range) -> list[float]:
    """The median of each one's speed-up, over one round for each seed."""
    rounds = []
    for seed in seeds:
        seconds, printed = {}, set()
        for path in random.Random(seed).sample([reference, *others], 1 + len(others)):
            # One file can stay faster than another of the same bytes, so each run has a new one.
            copy = path.with_name("running")
            copy.unlink(missing_ok=True)
            shutil.copy(path, copy)
            began = time.perf_counter()
            run = subprocess.run(
                copy, cwd=path.parent, env={"SEED": str(seed)}, capture_output=True, timeout=60
            )
            seconds[path] = time.perf_counter() - began
            printed.add((run.returncode, run.stdout))
        if len(printed) > 1:
            raise Failure(f"with seed {seed}, the builds print different things or end differently")
        # A few seeds give an input for which a driver's own check does not hold, under any build.
        if run.returncode == 0:
            rounds.append(seconds)
    return [median(each[reference] / each[path] for each in rounds) for path in others]


def tuned(folder: Path, optgym: str, compiler: str, settings: str, name: str) -> tuple[Path, float]:
    """The artifact of a new build with the recipe, and the speed-up that optgym has reported."""
    (folder / "optgym-recipe.toml").unlink(missing_ok=True)
    wrapped = f"{optgym} cc {compiler}"
    tune = f"{optgym} tune --json --artifact app --objective speed --run '{TRAINING}' {settings}"
    result = output(f"{tune} -- {make(wrapped, '-O3')}", folder, seconds=3600)
    (folder / f"{name}.json").write_text(result)
    return build(folder, wrapped, "-O3", name), json.loads(result)["speedup"]


def beside_stock(folder: Path, optgym: str, compiler: str, limit: str) -> tuple[list[str], list[float]]:
    plain, *others = stock_builds(folder, compiler)
    _, best = max(zip([1.0, *speedups(plain, others, range(1, 22))], [plain, *others], strict=True))
    ours, reported = tuned(folder, optgym, compiler, f"--time {limit}", "tuned")
    rivals = list(dict.fromkeys([plain, best]))
    figures = [1 / each for each in speedups(ours, rivals, range(100, 100 + ROUNDS))]
    return [best.name], [figures[0], figures[-1], reported]


def beside_random(folder: Path, optgym: str, compiler: str, steps: int) -> tuple[list[str], list[float]]:
    plain = build(folder, compiler, "-O3", "O3")
    both = [
        tuned(folder, optgym, compiler, f"--steps {steps} --strategy {name}", name)[0]
        for name in ["auto", "random"]
    ]
    auto, at_random = speedups(plain, both, range(100, 100 + ROUNDS))
    return [], [auto, at_random, auto / at_random]


def false_gains(optgym: str, compiler: str, steps: int) -> int:
    folder = WORK / "speed" / "null"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "app.c").write_text(NULL)
    (folder / "Makefile").write_text("app: app.o\n\t$(CC) $(CFLAGS) $^ -o $@\n")
    with started("while :; do :; done", folder, None):
        settings = [f"--steps {steps} --seed {seed}" for seed in range(NULL_SEARCHES)]
        return sum(tuned(folder, optgym, compiler, each, "tuned")[1] != 1 for each in settings)


def print_row(words: list[str], figures: list[float]) -> None:
    print("|", " | ".join([*words, *(f"{each:.3f}" for each in figures)]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("optgym", type=program)
    parser.add_argument(
        "projects", nargs="*", help="any of those libraries, or any C file of benchmarks/programs"
    )
    parser.add_argument("--time", default="3m")
    parser.add_argument("--compiler", choices=["clang", "gcc"], default="clang")
    parser.add_argument("--random", action="store_true")
    parser.add_argument("--null", action="store_true")
    parser.add_argument("--steps", type=int, default=400)
    args = parser.parse_intermixed_args()
    compiler = f"clang-{LLVM}" if args.compiler == "clang" else "gcc"
    if args.null:
        print(f"{false_gains(args.optgym, compiler, args.steps)} of {NULL_SEARCHES} searches report a gain")
        return
    titles = ["Best stock build", "Over -O3", "Over the best stock build", "Reported"]
    titles = ["Project", *(["`auto` over -O3", "`random` over -O3", "Ratio"] if args.random else titles)]
    print_row(titles, [])
    print_row(["---"] * len(titles), [])
    rows = []
    for name in args.projects or PROJECTS.split():
        folder = lay_out(name, args.optgym)
        if args.random:
            words, figures = beside_random(folder, args.optgym, compiler, args.steps)
        else:
            words, figures = beside_stock(folder, args.optgym, compiler, args.time)
        print_row([name, *words], figures)
        rows.append(figures)
    means = [geometric_mean(column) for column in zip(*rows, strict=True)]
    print_row([f"Geometric mean of {len(rows)}", *[""] * len(words)], means)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(str(failure))
