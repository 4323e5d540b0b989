"""The vector environment from Python: all cores against one, and batched gRPC against embedded.

    python benchmarks/speed/python_vector.py PATH-TO-optgym BENCHMARK...

Each contender is a process with caches of its own. All play the same seeded `PassesAll` episodes with
Autophase and reward, without `-attributor`, in turns so that drift cancels. No episode repeats, and resets
are timed too.
"""

from __future__ import annotations

import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from numpy.typing import NDArray

import optgym

CORES = sorted(os.sched_getaffinity(0))
SLOTS, LENGTH, ACTIONS = 8 * len(CORES), 45, 123
# The rounds go on for about this long. In each, a single core plays at most this many episodes.
SECONDS, ALONE = 30, 16

# A row of actions for each slot.
Episodes = NDArray[np.int64]


def alone(arguments: dict[str, Any]) -> Callable[[Episodes], int]:
    env = optgym.make(**arguments)

    def play(episodes: Episodes) -> int:
        for actions in episodes[:ALONE].tolist():
            env.reset()
            for action in actions:
                env.step(action)
        return episodes[:ALONE].size

    return play


def in_step(arguments: dict[str, Any]) -> Callable[[Episodes], int]:
    envs = optgym.VectorEnv(**({"num_envs": SLOTS} | arguments))

    def play(episodes: Episodes) -> int:
        envs.reset()
        for actions in episodes[: envs.num_envs].T:
            assert "error" not in envs.step(actions)[-1]
        return episodes[: envs.num_envs].size

    return play


def first_ready(arguments: dict[str, Any]) -> Callable[[Episodes], int]:
    envs = optgym.VectorEnv(num_envs=SLOTS, **arguments)

    def play(episodes: Episodes) -> int:
        taken = np.zeros(SLOTS, np.int64)
        envs.async_reset()
        while envs.pending:
            info = envs.recv(-(-envs.pending // 4))[-1]
            assert "error" not in info
            slots = info["env_id"][taken[info["env_id"]] < episodes.shape[1]]
            envs.send(episodes[slots, taken[slots]], slots)
            taken[slots] += 1
        return episodes.size

    return play


def contend(make: Any, arguments: dict[str, Any], pipe: Connection) -> None:
    if "core" in arguments:
        os.sched_setaffinity(0, [arguments.pop("core")])
    play = make(arguments)
    while (episodes := pipe.recv()) is not None:
        started = time.perf_counter()
        pipe.send((play(episodes), time.perf_counter() - started))


def rates(benchmark: str, address: str) -> list[float]:
    usual = {"benchmark": benchmark, "action_space": "PassesAll", "without_actions": ["-attributor"]}

    def start(make: Any, **more: Any) -> Connection:
        ours, theirs = multiprocessing.Pipe()
        multiprocessing.Process(target=contend, args=(make, usual | more, theirs), daemon=True).start()
        theirs.close()
        return ours

    # The second is what the machine can do: a program on each core, with nothing shared and no waiting.
    apart = [start(alone, core=core) for core in CORES]
    teams = [[start(alone, core=CORES[-1])], apart, [start(in_step)], [start(first_ready)]]
    teams += [[start(in_step, address=address)], [start(in_step, core=CORES[-1], num_envs=ALONE)]]
    rng = np.random.default_rng(0)

    def turn(team: list[Connection], episodes: Episodes) -> tuple[float, float]:
        for pipe in team:
            pipe.send(episodes)
        steps, seconds = np.array([pipe.recv() for pipe in team]).T
        return steps.sum(), seconds.mean()

    def round_of(length: int) -> NDArray[np.float64]:
        # Every action comes equally often in each block of episodes, since a few cost most of the time.
        blocks = [rng.permutation(np.arange(ALONE * length) % ACTIONS) for _ in range(0, SLOTS, ALONE)]
        episodes = np.concatenate(blocks).reshape(-1, length)[:SLOTS]
        return np.array([turn(team, episodes) for team in teams])

    round_of(1)
    totals = round_of(LENGTH)
    while totals[:, 1].sum() < SECONDS:
        totals += round_of(LENGTH)
    for team in teams:
        for pipe in team:
            pipe.send(None)
    return [steps / seconds for steps, seconds in totals]


def main() -> None:
    titles = [f"{len(CORES)} cores, {SLOTS} slots", "One environment", "One on each core", "`step`"]
    titles += ["`send` and `recv`", "`step` over gRPC", "`step` on one core"]
    print("|", " | ".join(titles), "|")
    print("|---" * len(titles) + "|")
    serve = [sys.argv[1], "serve", "--listen=0", "--no-sandbox"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            address = server.stdout.readline().strip()
            for benchmark in sys.argv[2:]:
                one, apart, stepped, ready, remote, narrow = rates(benchmark, address)
                cells = [f"{rate:,.0f} (**{rate / one:.2f}\u00d7**)" for rate in (apart, stepped, ready)]
                cells.append(f"{remote:,.0f} (**{remote / stepped:.0%}**)")
                cells.append(f"{narrow:,.0f} (**{stepped / narrow:.2f}\u00d7**)")
                print(f"| `{os.path.basename(benchmark)}` | {one:,.0f} | {' | '.join(cells)} |", flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    main()
