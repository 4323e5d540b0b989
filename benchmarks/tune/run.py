"""Tunes real projects for size, each from its smallest stock build, and prints a table in Markdown.

    python3 benchmarks/tune/run.py OPTGYM [PROJECT...] [--small] [--cpu-minutes 5] [--compiler clang|gcc]
    python3 benchmarks/tune/run.py --prepare [PROJECT...] [--small]

Each project is laid out anew in target/tune. No figure is optgym's own: after the search the project is built
again from nothing, measured with `size`, and tested. It counts as validated if that test passes, optgym says
that it validated the result, and optgym's two sizes are those measured here. The cost of the build is its CPU
time with the recipe and an empty cache, over that of the compilers alone, on an otherwise idle machine.

The exit status is 1 if a project fails, is not validated, or grows.
"""

from __future__ import annotations

import argparse
import sys
from statistics import geometric_mean

import stock
from catalog import REAL, SMALL, Project
from commands import Failure
from tuning import Result, Tuner, add_budget, program, tune_and_check

COLUMNS = ["Project", "Target", "Stock build", "Stock bytes", "Tuned bytes", "Saving", "Validated"]
COLUMNS += ["Recipe bytes", "Cost to build", "Cost to run"]


def parse_arguments() -> tuple[argparse.Namespace, list[Project]]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="[OPTGYM] PROJECT")
    parser.add_argument("--prepare", action="store_true", help="only lay out, and measure the stock builds")
    parser.add_argument("--small", action="store_true", help="use benchmarks/programs, built as firmware")
    parser.add_argument("--compiler", choices=["clang", "gcc"], help="start from this compiler's best build")
    add_budget(parser)
    arguments = parser.parse_intermixed_args()
    names = arguments.names
    if not arguments.prepare:
        if not names:
            parser.error("give the path of optgym, or --prepare")
        try:
            arguments.optgym = program(names.pop(0))
        except argparse.ArgumentTypeError as error:
            parser.error(str(error))
    known = {
        project.name: project
        for project in (SMALL if arguments.small else REAL)
        if any(arguments.compiler in (None, variant.compiler) for variant in project.variants())
    }
    if unknown := set(names) - set(known):
        parser.error(f"cannot use {', '.join(sorted(unknown))}; the projects are {', '.join(known)}")
    return arguments, [known[name] for name in names or known]


def row(*cells: str) -> str:
    return f"| {' | '.join([*cells, *[''] * (len(COLUMNS) - len(cells))])} |"


def figures(result: Result) -> list[str]:
    before, after, speed = result.stock, result.tuned, result.speed
    return [
        f"{before.size:,}",
        f"{after.size:,}",
        f"{1 - after.size / before.size:.1%}",
        "yes" if result.validated else "no",
        f"{result.recipe_bytes:,}",
        f"{after.cpu_seconds / before.cpu_seconds:.2f}x",
        f"{speed.ratio:.3f}x {speed.measure}" if speed else "",
    ]


def means(results: list[Result]) -> str:
    size = geometric_mean(each.tuned.size / each.stock.size for each in results)
    build = geometric_mean(each.tuned.cpu_seconds / each.stock.cpu_seconds for each in results)
    speeds = [each.speed.ratio for each in results if each.speed]
    return row(
        f"Geometric mean of {len(results)}",
        *[""] * 4,
        f"{1 - size:.1%}",
        f"{sum(each.validated for each in results)} of {len(results)}",
        "",
        f"{build:.2f}x",
        f"{geometric_mean(speeds):.3f}x" if speeds else "",
    )


def main() -> int:
    arguments, projects = parse_arguments()
    if arguments.prepare:
        for project in projects:
            stock.show(project, stock.prepare(project, arguments.compiler))
        return 0

    tuner = Tuner.within_budget(arguments)
    rows, results = [], []
    for project in projects:
        start = project.name, project.target.name
        try:
            variant = stock.smallest(project, stock.prepare(project, arguments.compiler))
            results.append(tune_and_check(project, variant, tuner))
            rows.append(row(*start, str(variant), *figures(results[-1])))
        except Failure as failure:
            print(f"{project.name}: {failure}", file=sys.stderr)
            rows.append(row(*start, "failed"))
        print(rows[-1], file=sys.stderr)
    print(f"Each search had --time {tuner.seconds}s --jobs {tuner.jobs}.\n")
    print(row(*COLUMNS), "|---" * len(COLUMNS) + "|", *rows, sep="\n")
    if results:
        print(means(results))
    good = sum(each.validated and each.tuned.size <= each.stock.size for each in results)
    return int(good < len(projects))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(str(failure))
