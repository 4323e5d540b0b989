"""How much of its saving a recipe keeps as the code changes, with no new search.

    python3 benchmarks/tune/edits.py OPTGYM [--cpu-minutes 5] [--compiler clang|gcc]

littlefs is tuned once from each compiler's smallest stock build, in target/tune/edits. Ten edits follow, each
on top of the last. After each, the project is built with OPTGYM_RECIPE=off and with the recipe, and the two
programs must print the same. The exit status is 1 if they do not, or if less than 70% is kept at the end.
"""

from __future__ import annotations

import argparse
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import stock
from builds import Build
from catalog import LITTLEFS, Project
from commands import WORK, Failure, output
from tuning import Tuner, add_budget, program, rebuild

GOAL = 0.7
LFS, DRIVER = "vendor/lfs.c", "driver.c"


@dataclass(frozen=True)
class Change:
    """Replaces every match of a regular expression. A file that is not there counts as empty."""

    file: str
    pattern: str
    replacement: str

    def apply(self, folder: Path) -> None:
        path = folder / self.file
        before = path.read_text() if path.exists() else ""
        after, count = re.subn(self.pattern, self.replacement, before, flags=re.DOTALL)
        if not count:
            raise Failure(f"nothing in {path} matches {self.pattern}")
        path.write_text(after)


GSTATE_HELPER = """\
static void lfs_gstate_addpending(lfs_t *lfs, lfs_gstate_t *delta) {
    lfs_gstate_xor(delta, &lfs->gdisk);
    lfs_gstate_xor(delta, &lfs->gstate);
}

"""
BITWISE_CRC = """
    for (const uint8_t *byte = buffer; size > 0; size--) {
        crc ^= *byte++;
        for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320 : 0);
    }
    """
WEAR = """\
static unsigned short erases[256];

void wear_note(unsigned block) {
    if (block < 256 && erases[block] < 0xffff) erases[block]++;
}

unsigned wear_spread(unsigned blocks) {
    unsigned least = 0xffff, most = 0;
    for (unsigned block = 0; block < blocks; block++) {
        if (erases[block] < least) least = erases[block];
        if (erases[block] > most) most = erases[block];
    }
    return most - least;
}
"""
USE_MORE = """\
    struct lfs_fsinfo info;
    CHECK(lfs_fs_stat(&lfs, &info) == 0 && info.block_count == BLOCKS);
    CHECK(open_file("notes", LFS_O_RDONLY) == 0 && lfs_file_read(&lfs, &file, copy, 9) == 9);
    CHECK(lfs_file_rewind(&lfs, &file) == 0 && lfs_file_tell(&lfs, &file) == 0);
    CHECK(lfs_file_close(&lfs, &file) == 0);
"""
# These match a place between two lines.
BEFORE_ERASING = r"(?=    int err = lfs->cfg->erase\()"
AT_THE_END = r"(?=    CHECK\(lfs_unmount)"

EDITS = {
    "Add a check": [
        Change(LFS, BEFORE_ERASING, "    if (block >= lfs->block_count) return LFS_ERR_INVAL;\n")
    ],
    "Change a constant": [Change(LFS, r"block_size - 40,", "block_size - 56,")],
    "Rename a static function": [Change(LFS, r"\blfs_dir_traverse\b", "lfs_dir_walk")],
    "Move repeated lines into a helper": [
        Change(
            LFS,
            r"(lfs_gstate_xor\(&delta, &lfs->g(disk|state)\);\s*){2}",
            "lfs_gstate_addpending(lfs, &delta);\n",
        ),
        Change(LFS, r"(?=static inline bool lfs_gstate_iszero)", GSTATE_HELPER),
    ],
    "Remove a branch": [Change(LFS, r"if \(file->pos == npos\) \{.*?\}", "")],
    "Add a source file": [
        Change("wear.c", r"\A", WEAR),
        Change("wear.h", r"\A", "void wear_note(unsigned block);\nunsigned wear_spread(unsigned blocks);\n"),
        Change("Makefile", r"driver\.c", "driver.c wear.c"),
        Change(DRIVER, r'(?<=#include "lfs.h"\n)', '#include "wear.h"\n'),
        Change(DRIVER, r"(?=    memset\(flash\[block\])", "    wear_note(block);\n"),
        Change(DRIVER, AT_THE_END, "    absorb_number(wear_spread(BLOCKS));\n"),
    ],
    "Add a field at the start of a structure": [
        Change("vendor/lfs.h", r"(?<=typedef struct lfs \{\n)", "    uint32_t erases;\n"),
        Change(LFS, BEFORE_ERASING, "    lfs->erases += 1;\n"),
        Change(DRIVER, AT_THE_END, "    absorb_number(lfs.erases);\n"),
    ],
    "Call more of the library": [Change(DRIVER, AT_THE_END, USE_MORE)],
    "Change the configuration": [Change(DRIVER, r"CACHE_SIZE = 64", "CACHE_SIZE = 128")],
    "Rewrite a function": [
        Change("vendor/lfs_util.c", r"\s*static const uint32_t rtable.*(?=return crc;)", BITWISE_CRC)
    ],
}


def sizes(project: Project, build: Build) -> tuple[int, int]:
    """The stock and the tuned size of the project as it now is."""
    before = rebuild(project, build, "OPTGYM_RECIPE=off")
    printed = output(f"{project.target.runner} {build.artifact}", project.folder)
    (project.folder / "expected.out").write_text(printed)
    after = rebuild(project, build)
    if not after.passes:
        raise Failure(f"the tuned program in {project.folder} does not print what the stock one does")
    return before.size, after.size


def share_kept(compiler: str, tuner: Tuner) -> float:
    project = replace(LITTLEFS, folder=WORK / "edits" / compiler)
    variant = stock.smallest(project, stock.prepare(project, compiler))
    build = project.configure(variant, tuner.optgym)
    tuner.tune(project, build)
    print(f"## littlefs, {variant}\n\n| Edit | Stock bytes | Tuned bytes | Saving | Share kept |")
    print("|---" * 5 + "|")
    first = share = 0.0
    steps: dict[str, list[Change]] = {"None": [], **EDITS}
    for name, changes in steps.items():
        for change in changes:
            change.apply(project.folder)
        before, after = sizes(project, build)
        saving = 1 - after / before
        if not changes:
            first = saving
        if first <= 0:
            raise Failure(f"the search from {variant} saved nothing, so there is nothing to keep")
        share = saving / first
        print(f"| {name} | {before:,} | {after:,} | {saving:.1%} | {share:.0%} |", flush=True)
    print()
    return share


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("optgym", type=program)
    parser.add_argument("--compiler", choices=["clang", "gcc"], help="default: both")
    add_budget(parser)
    arguments = parser.parse_args()
    status = 0
    for compiler in [arguments.compiler] if arguments.compiler else ["clang", "gcc"]:
        try:
            status |= share_kept(compiler, Tuner.within_budget(arguments)) < GOAL
        except Failure as failure:
            print(f"{compiler}: {failure}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
