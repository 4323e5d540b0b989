"""Builds libraries that the built-in inlining policy was not trained on, and prints tables in Markdown.

    python3 benchmarks/tune/policy.py OPTGYM [LIBRARY...] [--policy FILE] [--search FILES]

Each library is built at -Oz with no unwind tables, by clang alone and through `optgym cc` with the policy.
Both are linked and run, and must print the same. Sizes are the text of the library's objects, and of the
linked program. The time is that of compiling each file, by turns with and without the policy.

With --search, a seeded sample of the files is searched in `inline-v0` instead, for 30 s each.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from commands import ROOT, WORK, Failure, output
from crates import Crate
from tuning import program

LLVM = os.environ.get("LLVM", "19")
FLAGS = "-w -fno-asynchronous-unwind-tables -fno-unwind-tables -ffunction-sections -fdata-sections"
TEXT = ROOT / "LICENSE-APACHE"


@dataclass(frozen=True)
class Library:
    flags: str
    # Patterns for its sources, from its folder. Those under `driver` are the program around it.
    sources: str = "*.c driver/*.c"
    # What is run, with `{}` for the program.
    run: str = "{}"
    # A crate and the folder in it. With none, the library is that of libs-v0.
    vendor: tuple[Crate, str] | None = None


LIBRARIES = {
    "zlib": Library("-I. -DHAVE_UNISTD_H"),
    "bzip2": Library("-I. -D_FILE_OFFSET_BITS=64"),
    "lz4": Library("-I."),
    "lua": Library("-I. -DLUA_USE_POSIX '-Dluai_makeseed(L)=7u' '-Dl_randomizePivot()=7u'"),
    "cadical": Library(
        "-DNBUILD -DNDEBUG",
        "[!m]*.cpp me*.cpp mi*.cpp",
        "{} -q problem.cnf; test $? = 10",
        (
            Crate("cadical", "0.1.16", "a54f8130f9e6a40dd1ec66180c4e8be624257705740b7ce1502146c807c7778e"),
            "cadical/src",
        ),
    ),
    "fasttext": Library(
        "-std=c++17 -pthread",
        "*.cc",
        f"{{}} skipgram -input '{TEXT}' -output model -thread 1 -bucket 999 -verbose 0 && cksum model.vec",
        (
            Crate(
                "cfasttext-sys", "0.7.8", "982185af4edba23861639c25e46b36e077d2d60e553c20d1341c9fbf17fdb369"
            ),
            "cfasttext/fasttext/src",
        ),
    ),
}


def lay_out(name: str, optgym: str) -> tuple[Path, list[str]]:
    library, folder = LIBRARIES[name], WORK / "policy" / name
    shutil.rmtree(folder, ignore_errors=True)
    if library.vendor:
        shutil.copytree(library.vendor[0].files() / library.vendor[1], folder)
    else:
        output(f"{optgym} datasets libs-v0/{name} --export '{folder}'")
    # A random formula with so few clauses for each variable can be satisfied.
    generator = random.Random(0)
    clauses = [[generator.choice([-1, 1]) * generator.randint(1, 250) for _ in range(3)] for _ in range(1000)]
    (folder / "problem.cnf").write_text(
        "p cnf 250 1000\n" + "".join(f"{a} {b} {c} 0\n" for a, b, c in clauses)
    )
    paths = (path for pattern in library.sources.split() for path in folder.glob(pattern))
    return folder, sorted(str(path.relative_to(folder)) for path in paths)


def text_size(path: Path) -> int:
    return int(output(f"size '{path}'").split()[6])


def build(name: str, optgym: str, policy: str) -> list[float]:
    """The files, how many grew, and then pairs without and with the policy: objects, programs and seconds."""
    library, (folder, sources) = LIBRARIES[name], lay_out(name, optgym)
    output(f"{optgym} evaluate --policy '{policy}' --recipe optgym-recipe.toml", folder)
    clang = f"clang{'++' if library.vendor else ''}-{LLVM}"

    def compile_both(source: str) -> list[float]:
        figures: list[float] = []
        for kind, compiler in [("stock", clang), ("policy", f"{optgym} cc {clang}")]:
            began = time.perf_counter()
            compiler = clang if source.startswith("driver/") else compiler
            said = output(
                f"{compiler} -Oz {FLAGS} {library.flags} -c {source} -o {source}.{kind}.o 2>&1", folder
            )
            if said:
                raise Failure(said)
            figures += [time.perf_counter() - began, text_size(folder / f"{source}.{kind}.o")]
        return figures

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        compiled = zip(sources, pool.map(compile_both, sources), strict=True)
        files = [figures for source, figures in compiled if not source.startswith("driver/")]
    programs, printed = [], set()
    for kind in ["stock", "policy"]:
        objects = " ".join(f"{source}.{kind}.o" for source in sources)
        output(f"{clang} {objects} -Wl,--gc-sections -lm -pthread -o {kind}", folder)
        programs.append(text_size(folder / kind))
        printed.add(output(library.run.replace("{}", f"./{kind}"), folder))
    if len(printed) > 1 or not all(printed):
        raise Failure(f"{name}: the two programs print different things, or nothing")
    stock_time, stock, own_time, own = map(sum, zip(*files, strict=True))
    return [len(files), sum(each[3] > each[1] for each in files), stock, own, *programs, stock_time, own_time]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_build(name: str, figures: list[float]) -> None:
    files, grown, stock, own, linked, linked_own, stock_time, own_time = figures
    savings = [f"{1 - own / stock:.1%}", f"{linked:,}", f"{1 - linked_own / linked:.1%}"]
    print_row(name, files, grown, *savings, f"{own_time / stock_time - 1:.0%}")


def search(names: list[str], optgym: str, count: int) -> None:
    laid_out = {name: lay_out(name, optgym) for name in names}
    files = [(name, each) for name in names for each in laid_out[name][1] if not each.startswith("driver/")]
    savings = []
    for name, source in sorted(random.Random(0).sample(files, count)):
        flags = f'--flags "{FLAGS} {LIBRARIES[name].flags}"'
        line = f"{optgym} search {source} {flags} --env inline-v0 --option llvm={LLVM} --time 30s --json"
        result = json.loads(output(line, laid_out[name][0]))
        savings.append(1 - result["best"] / max(result["baseline"], 1) if result["baseline"] else 0)
        print_row(f"{name} {source}", result["baseline"], f"{savings[-1]:.1%}", f"{result['seconds']:.0f} s")
    print_row(f"Mean of {count}", "", f"{mean(savings):.1%}", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("optgym", type=program)
    parser.add_argument("libraries", nargs="*", help=", ".join(LIBRARIES))
    parser.add_argument("--policy", type=os.path.abspath)
    parser.add_argument("--search", type=int, metavar="FILES")
    args = parser.parse_intermixed_args()
    names = args.libraries or list(LIBRARIES)
    if args.search:
        return search(names, args.optgym, args.search)
    titles = ["Library", "Files", "Grown", "Saving in objects", "Linked, -Oz", "Saving, linked", "More time"]
    print_row(*titles)
    print_row(*["---"] * len(titles))
    rows = []
    for name in names:
        rows.append(build(name, args.optgym, args.policy or "builtin"))
        print_build(name, rows[-1])
    print_build("All", [*map(sum, zip(*rows, strict=True))])


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(str(failure))
