"""The size of an artifact, and the speed of one against another."""

from __future__ import annotations

import shlex
import statistics
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from catalog import HERE, Project
from commands import WORK, output

PAIRS, TIMED_REPEATS = 11, 20


def loaded_bytes(artifact: Path) -> int:
    content = artifact.read_bytes()
    if content.startswith(b"\0asm"):
        return len(content) - custom_section_bytes(content)
    text, data = output(f"size {shlex.quote(str(artifact))}").splitlines()[1].split()[:2]
    return int(text) + int(data)


def custom_section_bytes(module: bytes) -> int:
    total, at = 0, 8
    while at < len(module):
        start, size, shift = at, 0, 0
        # After the section's kind comes its size, seven bits to a byte.
        while shift == 0 or module[at] & 0x80:
            at += 1
            size |= (module[at] & 0x7F) << shift
            shift += 7
        at += 1 + size
        if module[start] == 0:
            total += at - start
    return total


@dataclass(frozen=True)
class Slowdown:
    ratio: float
    measure: str


def slowdown(project: Project, stock: Path, tuned: Path) -> Slowdown:
    qemu = project.target.qemu
    if qemu and (plugin := counting_plugin(qemu)):
        before, after = (instructions(project, f"{qemu} -plugin {plugin}", each) for each in (stock, tuned))
        return Slowdown(after / before, "instructions")
    ratios = []
    for pair in range(PAIRS):
        times = {each: seconds(project, each) for each in ((stock, tuned) if pair % 2 else (tuned, stock))}
        ratios.append(times[tuned] / times[stock])
    return Slowdown(statistics.median(ratios), "time")


@cache
def counting_plugin(qemu: str) -> str | None:
    """The plugin's quoted path, or None if this qemu was built without plugins."""
    if "-plugin" not in output(f"{qemu} -h"):
        return None
    major = int(output(f"{qemu} -version").split()[2].partition(".")[0])
    version = 1 if major < 9 else 2
    plugin = shlex.quote(str(WORK / "count.so"))
    output(f"cc -O2 -shared -fPIC -DVERSION={version} count.c -o {plugin}", HERE)
    return plugin


def instructions(project: Project, qemu: str, program: Path) -> int:
    def count(repeats: int) -> int:
        command = project.workload(f"{qemu} {shlex.quote(str(program))}", repeats)
        return sum(map(int, output(f"{command} 2>&1 >/dev/null", project.folder).split()))

    # The difference leaves out the dynamic loader's work. Firmware has no loader.
    return count(1) if project.target.libc else count(2) - count(1)


def seconds(project: Project, program: Path) -> float:
    command = project.workload(f"{project.target.runner} {shlex.quote(str(program))}", TIMED_REPEATS)
    start = time.perf_counter()
    output(command, project.folder)
    return time.perf_counter() - start
