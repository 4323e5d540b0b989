"""Print the table of strategies against datasets, or what `auto` saves in bytes.

    python3 scripts/compare-strategies.py PATH/TO/optgym FOLDER [--time 10s] [--modules 5] [--bytes]

No prior has seen any of these programs. Each search has one core to itself, so leave the machine alone.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from statistics import mean

from corpus import HELD_OUT, HELD_OUT_LIBRARIES, NO_UNWIND_TABLES, Corpus, as_sources, print_row, saving

STRATEGIES = ["auto", "genetic", "hill-climbing", "suffix", "greedy", "random"]
SIZES = range(300, 4000)


def compare_strategies(corpus: Corpus, time: str, count: int) -> None:
    files = corpus.library_files(HELD_OUT_LIBRARIES)
    cxx, numerical = (corpus.vendored(HELD_OUT[kind][0]) for kind in ("cxx", "numerical"))
    suites = {
        "C": corpus.modules("c", as_sources(files), count, SIZES, ["plain"]),
        "C, `minsize`": corpus.modules("c-minsize", as_sources(files), count, SIZES, ["minsize"]),
        "C++": corpus.modules("cxx", cxx, count, SIZES, ["plain"]),
        "Numerical": corpus.modules("numerical", numerical, count, SIZES, ["plain"]),
    }
    print_row("Strategy", *suites, "Mean")
    print_row(*["---"] * (len(suites) + 2))
    for strategy in STRATEGIES:
        everything = [module for modules in suites.values() for module in modules]
        results = iter(
            corpus.search(f"{strategy}-{time}", everything, f"--strategy={strategy}", f"--time={time}")
        )
        means = [mean(saving(next(results)) for _ in modules) for modules in suites.values()]
        print_row(f"`{strategy}`", *(f"{share:.1%}" for share in [*means, mean(means)]))


def clang_bytes(corpus: Corpus, name: str) -> int:
    """The text that `clang -Oz` itself gives. It can differ a little from that of `opt` and `llc`."""
    with tempfile.TemporaryDirectory() as folder:
        corpus.call("datasets", name, "--export", folder)
        reply = corpus.call("run", name, NO_UNWIND_TABLES, "--observe=Commands", "--json")
        commands = json.loads(reply)["observations"]["Commands"]
        clang = commands.splitlines()[0].replace("-Xclang -disable-llvm-passes", "").replace("-emit-llvm", "")
        table = subprocess.check_output(f"{clang} && size tuned.bc", shell=True, cwd=folder, text=True)
    return int(table.splitlines()[1].split()[0])


def compare_bytes(corpus: Corpus, time: str) -> None:
    print_row("Library", "Files", "`clang -Oz`", "Tuned", "Saving", "Validated")
    print_row(*["---"] * 6)
    groups = {library: corpus.library_files([library]) for library in HELD_OUT_LIBRARIES}
    groups["All"] = [file for files in groups.values() for file in files]
    stock = {file: clang_bytes(corpus, file) for file in groups["All"]}
    for library, files in groups.items():
        settings = ["--objective=ObjectTextSizeBytes", f"--time={time}", NO_UNWIND_TABLES]
        results = corpus.search(f"bytes-{time}", files, *settings)
        best, validated = (sum(each[key] for each in results) for key in ["best", "validated"])
        baseline = sum(stock[file] for file in files)
        print_row(library, len(files), f"{baseline:,}", f"{best:,}", f"{1 - best / baseline:.1%}", validated)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("optgym", type=Path)
    parser.add_argument("folder", type=Path, help="for the modules and results; a rerun resumes")
    parser.add_argument("--time", help="for each search [default: 10s, or 30s with --bytes]")
    parser.add_argument("--modules", type=int, default=5, help="in each dataset")
    parser.add_argument("--bytes", action="store_true", help="search every held-out file for less text")
    args = parser.parse_args()
    corpus = Corpus(args.optgym.resolve(), args.folder.resolve())
    if args.bytes:
        compare_bytes(corpus, args.time or "30s")
    else:
        compare_strategies(corpus, args.time or "10s", args.modules)


if __name__ == "__main__":
    main()
