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

from corpus import FORMS, HELD_OUT_LIBRARIES, Corpus, saving

STRATEGIES = ["auto", "genetic", "hill-climbing", "suffix", "greedy", "random"]
SIZES = range(300, 4000)
# A build that cares for size has no unwind tables.
NO_UNWIND_TABLES = "--flags=-fno-asynchronous-unwind-tables -fno-unwind-tables"
# These crates hold meshoptimizer (C++) and Cephes (numerical C).
CRATES = {"meshopt": "0.7.0", "special-fun": "0.3.1"}


def fetch_crates(folder: Path) -> dict[str, Path]:
    (folder / "src").mkdir(parents=True, exist_ok=True)
    (folder / "src/lib.rs").touch()
    wanted = "".join(f'{name} = "={version}"\n' for name, version in CRATES.items())
    manifest = f'[package]\nname = "corpus"\nedition = "2021"\n[workspace]\n[dependencies]\n{wanted}'
    (folder / "Cargo.toml").write_text(manifest)
    listing = subprocess.check_output(["cargo", "metadata", "--format-version=1"], cwd=folder)
    return {
        package["name"]: Path(package["manifest_path"]).parent for package in json.loads(listing)["packages"]
    }


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compare_strategies(corpus: Corpus, time: str, count: int) -> None:
    crates, files = fetch_crates(corpus.folder / "crates"), corpus.library_files(HELD_OUT_LIBRARIES)
    cxx = map(str, crates["meshopt"].glob("vendor/src/*.cpp"))
    numerical = map(str, crates["special-fun"].glob("cephes-double/*.c"))
    # Cephes needs few headers, so it can stand for modules that do not link here.
    foreign = [*FORMS["plain"], "--target=aarch64-apple-macosx", "--flags=-std=gnu89"]
    suites = {
        "C": corpus.modules("c", files, count, SIZES, [FORMS["plain"]]),
        "C, `minsize`": corpus.modules("c-minsize", files, count, SIZES, [FORMS["minsize"]]),
        "C++": corpus.modules("cxx", cxx, count, SIZES, [FORMS["plain"]]),
        "Numerical": corpus.modules("numerical", numerical, count, SIZES, [foreign]),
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
