"""The two ways to try an action from a state, in two builds of optgym: fork and step, or reset and replay.

    python benchmarks/speed/tree_search.py PATH-TO-OLD-optgym PATH-TO-NEW-optgym BENCHMARK...

Each way grows a tree of its own in a server of its own, with the same seeded choices, and they take turns
on one core. The tree of forks keeps every node open.
"""

from __future__ import annotations

import os
import random
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from two_builds import served

import optgym

NODES = 120
PASSES = [
    "-instcombine",
    "-simplifycfg",
    "-early-cse",
    "-gvn",
    "-jump-threading",
    "-reassociate",
    "-licm",
    "-dse",
]

# Makes the node that these actions lead to. All but the last have been taken before.
Grow = Callable[[tuple[str, ...]], None]


def by_forking(env: Any) -> Grow:
    env.reset()
    nodes: dict[tuple[str, ...], Any] = {(): env}

    def grow(path: tuple[str, ...]) -> None:
        nodes[path] = nodes[path[:-1]].fork()
        nodes[path].step(path[-1])

    return grow


def by_replaying(env: Any) -> Grow:
    def grow(path: tuple[str, ...]) -> None:
        env.reset()
        env.multistep(list(path))

    return grow


def compare(programs: list[str], benchmark: str) -> list[float]:
    with ExitStack() as stack:
        ways = [
            way(optgym.make(address=stack.enter_context(served(program)), benchmark=benchmark, reward=None))
            for program in programs
            for way in (by_forking, by_replaying)
        ]
        rng, totals = random.Random(0), [0.0] * len(ways)
        paths: list[tuple[str, ...]] = [("-sroa",)]
        for grow in ways:
            grow(paths[0])
        while len(paths) <= NODES:
            if (path := (*rng.choice(paths), rng.choice(PASSES))) not in paths:
                paths.append(path)
                for at in rng.sample(range(len(ways)), len(ways)):
                    started = time.perf_counter()
                    ways[at](path)
                    totals[at] += time.perf_counter() - started
    return [1000 * total / NODES for total in totals]


def main() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| Milliseconds for a node | Old, fork | Old, replay | New, fork | New, replay |")
    print("|---|---|---|---|---|")
    for benchmark in sys.argv[3:]:
        cells = " | ".join(f"{each:.2f}" for each in compare(sys.argv[1:3], benchmark))
        print(f"| `{os.path.basename(benchmark)}` | {cells} |", flush=True)


if __name__ == "__main__":
    main()
