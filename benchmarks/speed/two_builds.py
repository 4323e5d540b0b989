"""A random step of one build of optgym against another's, such as the last release.

    python benchmarks/speed/two_builds.py PATH-TO-OLD-optgym PATH-TO-NEW-optgym BENCHMARK...

Each build serves `llvm-v0` on the same core, and they take turns at the same seeded episodes. An episode
is one call, so the transport hardly counts. Every action but `-attributor` comes equally often, and no
episode repeats.
"""

from __future__ import annotations

import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import optgym

SECONDS, LENGTH = 15, 45


@contextmanager
def served(program: str) -> Iterator[str]:
    with subprocess.Popen(
        [program, "serve", "--listen=0", "--no-sandbox"], stdout=subprocess.PIPE, text=True
    ) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def episodes(names: list[str]) -> Iterator[list[str]]:
    rng, waiting = random.Random(0), list[str]()
    while True:
        while len(waiting) < LENGTH:
            waiting += rng.sample(names, len(names))
        yield waiting[:LENGTH]
        del waiting[:LENGTH]


def play(env: Any, actions: list[str]) -> float:
    env.reset()
    started = time.perf_counter()
    env.multistep(actions)
    return time.perf_counter() - started


def compare(addresses: list[str], benchmark: str, action_space: str) -> None:
    envs = [optgym.make(address=each, benchmark=benchmark, action_space=action_space) for each in addresses]
    names = [name for name in envs[0].action_space.names if name != "-attributor"]
    totals, steps, deadline = [0.0, 0.0], 0, time.monotonic() + SECONDS
    for turn, actions in enumerate(episodes(names)):
        if time.monotonic() > deadline:
            break
        for at in (turn % 2, 1 - turn % 2):
            totals[at] += play(envs[at], actions)
        steps += LENGTH
    old, new = (1000 * total / steps for total in totals)
    print(
        f"| {benchmark} | `{action_space}` | {steps} | {old:.3f} | {new:.3f} | {new / old:.3f} |", flush=True
    )


def main() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| Benchmark | Actions | Steps | Old, ms | New, ms | New over old |\n|---|---|---|---|---|---|")
    with ExitStack() as stack:
        addresses = [stack.enter_context(served(program)) for program in sys.argv[1:3]]
        for benchmark in sys.argv[3:]:
            for action_space in ["Optimize", "PassesAll"]:
                compare(addresses, benchmark, action_space)


if __name__ == "__main__":
    main()
