"""What an embedded step costs from Python, over the same step from Rust.

    python benchmarks/speed/python_step.py PATH-TO-rust_step

Both sides play the same episodes with Autophase and reward, on one core, in turns so that drift cancels. Each
episode is played twice: through LLVM, then from the prefix cache, where little but the overhead is left.
"""

import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium

import optgym

BENCHMARK = "loops-v0/saxpy"
EPISODES, LENGTH = 400, 45


def play(env: gymnasium.Env[Any, Any], actions: list[int]) -> float:
    """Microseconds for each step."""
    env.reset()
    started = time.perf_counter_ns()
    for action in actions:
        env.step(action)
    return (time.perf_counter_ns() - started) / len(actions) / 1000


def main() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    rust = subprocess.Popen(
        [sys.argv[1], BENCHMARK], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )

    def play_in_rust(actions: list[int]) -> float:
        assert rust.stdin and rust.stdout
        print(*actions, file=rust.stdin, flush=True)
        return float(rust.stdout.readline())

    # With cache sizes that differ, the two share no results.
    bare = optgym.make("llvm-v0", benchmark=BENCHMARK)
    wrapped = gymnasium.make(
        "optgym/llvm-v0", benchmark=BENCHMARK, max_episode_steps=45, options={"cache_size": "3G"}
    )
    players: list[Callable[[list[int]], float]] = [
        play_in_rust,
        lambda actions: play(bare, actions),
        lambda actions: play(wrapped, actions),
    ]
    rng, rows = random.Random(0), []
    for _ in range(EPISODES):
        # -Oz and -O3 would swamp the rest.
        actions = rng.choices(
            [at for at, name in enumerate(bare.action_space.names) if name[:2] != "-O"], k=LENGTH
        )
        rows.append({at: (players[at](actions), players[at](actions)) for at in rng.sample(range(3), 3)})
    rust.communicate()

    print("µs a step, medians over episodes   Rust  optgym.make adds  gymnasium.make adds")
    for run, label in enumerate(["through LLVM", "from the prefix cache"]):
        base = statistics.median(row[0][run] for row in rows)
        added = [statistics.median(row[at][run] - row[0][run] for row in rows) for at in (1, 2)]
        print(f"{label:32} {base:6.1f} {added[0]:17.1f} {added[1]:20.1f}")


if __name__ == "__main__":
    main()
