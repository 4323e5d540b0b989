"""Ranks the lines of client/src/linked/tools/gcc-size.txt, and finds the starting flags for three targets.

    python scripts/rank-gcc-flags.py OPTGYM

Each value is tried on files of libraries that benchmarks/tune does not have, and on built-in programs. A
line's score is the share of the bytes that its best value saves, if each function takes it only where it
helps.
"""

import itertools
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]
TARGETS = {
    "arm": "arm-none-eabi-gcc -Os -mcpu=cortex-m4 -mthumb",
    "riscv": "riscv64-unknown-elf-gcc -Os -march=rv32imac -mabi=ilp32 -msave-restore --specs=picolibc.specs",
    "x86": "gcc -Oz -fno-asynchronous-unwind-tables",
}
FILES = {
    "brotli": ["huffman.c", "entropy_encode.c"],
    "lzma": ["index.c", "lz_encoder_mf.c", "stream_decoder.c", "lzma2_decoder.c", "sha256.c"],
    "pcre2": ["pcre2_substring.c", "pcre2_xclass.c"],
    "webp": ["huffman_utils.c", "io_dec.c"],
}
PROGRAMS = ["json.c", "btree.c", "vm.c", "csv.c"]
MACROS = "HAVE_STDBOOL_H HAVE_STDINT_H HAVE_INTTYPES_H HAVE_STRING_H HAVE_CONFIG_H PCRE2_CODE_UNIT_WIDTH=8"

Sizes = Counter[tuple[str, str]]


def preprocess(compiler: list[str], folder: Path, target: str) -> list[Path]:
    """The files that this target's C library can compile."""
    sources = [(ROOT / "benchmarks/programs" / name, ROOT / "benchmarks/programs") for name in PROGRAMS]
    sources += [(next((folder / lib).rglob(name)), folder / lib) for lib in FILES for name in FILES[lib]]
    done = []
    for source, top in sources:
        includes = {f"-iquote{each}" for header in top.rglob("*.h") for each in header.parents[:3]}
        includes |= {f"-I{each}" for each in top.rglob("include")}
        output = folder / f"{target}-{source.stem}.i"
        macros = [f"-D{macro}" for macro in MACROS.split()]
        command = [*compiler, *macros, *sorted(includes), "-E", str(source), "-o", str(output)]
        if subprocess.run(command, stderr=subprocess.DEVNULL, check=False).returncode == 0:
            done.append(output)
    return done


def measure(compiler: list[str], files: list[Path], flags: list[str]) -> Sizes | None:
    """Each function's bytes, with those of its file's tables under no name."""
    sizes: Sizes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        command = [*compiler, "-ffunction-sections", "-w", *flags, "-c", *map(str, files)]
        if subprocess.run(command, cwd=folder, stderr=subprocess.DEVNULL, check=False).returncode:
            return None
        for path in Path(folder).iterdir():
            for line in subprocess.check_output(["size", "-A", str(path)], text=True).splitlines():
                kind, _, name = line.removeprefix(".").split(" ")[0].partition(".")
                if kind in ("text", "rodata"):
                    owner = name.removeprefix("startup.").split(".")[0]
                    sizes[path.name, owner] += int(line.split()[1])
    return sizes


def lines_for(target: str) -> list[list[str]]:
    """The values of each standard line."""
    lines = []
    for line in (ROOT / "client/src/linked/tools/gcc-size.txt").read_text().splitlines():
        kind, targets, *words = line.partition("#")[0].split() or ["", ""]
        if kind in ("flag", "unit") and (targets == "*" or target in targets.split(",")):
            parts = [word.rpartition("=") for word in words]
            lines.append([name + sign + value for name, sign, values in parts for value in values.split("|")])
    return lines


def rank(target: str, folder: Path, pool: ThreadPoolExecutor) -> None:
    compiler = TARGETS[target].split()
    files = preprocess(compiler, folder, target)

    def sizes_with(values: list[str]) -> Sizes | None:
        return measure(compiler, files, [flag for value in values for flag in value.split("&")])

    stock = sizes_with([])
    assert stock is not None
    values = list(itertools.chain(*lines_for(target)))
    found = {
        value: sizes
        for value, sizes in zip(values, pool.map(sizes_with, ([each] for each in values)), strict=True)
        if sizes
    }
    print(f"{target}: {stock.total()} bytes in {len(files)} files")
    for value, sizes in sorted(found.items(), key=lambda pair: -(stock - pair[1]).total()):
        share, whole = (stock - sizes).total() / stock.total(), 1 - sizes.total() / stock.total()
        print(f"  {share:6.2%} by function, {whole:6.2%} for all: {value}")

    start: list[str] = []
    best = stock.total()
    for value in sorted(found, key=lambda value: found[value].total()):
        tried = sizes_with([*start, value]) if found[value].total() < 0.9995 * stock.total() else None
        if tried and tried.total() < 0.9995 * best:
            start, best = [*start, value], tried.total()
    print(f"start {target} {'&'.join(start)}  # saves {1 - best / stock.total():.2%}", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        for library in FILES:
            export = [sys.argv[1], "datasets", f"libs-v0/{library}", "--export", f"{folder}/{library}"]
            subprocess.run(export, check=True, stdout=subprocess.DEVNULL)
        for target in TARGETS:
            rank(target, Path(folder), pool)


if __name__ == "__main__":
    main()
