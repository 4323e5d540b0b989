"""What a decision of `inline-v0` costs from Python, beyond LLVM's own time.

    python benchmarks/speed/decisions.py BENCHMARK...

An episode is played with the observation `features`. LLVM's own time is that of stock `opt` on the same
module, with the same answers read from a file. The two take turns, and the figures are medians.
"""

import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import optgym

ROUNDS = 15


def microseconds(benchmark: str, folder: Path) -> tuple[int, float, float]:
    """The decisions, and the time of each in LLVM alone and beyond that."""
    with optgym.make("llvm-v0", benchmark=benchmark) as passes:
        passes.reset()
        module, major = passes.write(folder / "in.bc"), passes.compiler_version.split(".")[0]
    env = optgym.make("inline-v0", benchmark=module, reward=None, options={"pins": "open"})
    optgym.evaluate("builtin", module, env)
    actions = env.actions
    (folder / "channel.in").write_bytes(struct.pack(f"{len(actions)}q", *actions))
    opt = [f"opt-{major}", "-discard-value-names", "-passes=default<Oz>", "-enable-ml-inliner=release"]
    opt += ["-inliner-interactive-channel-base=channel", "in.bc", "-o", "out.bc"]
    alone, beyond = [], []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        subprocess.run(opt, cwd=folder, check=True)
        between = time.perf_counter()
        env.reset()
        for action in actions:
            terminated = env.step(action)[2]
        assert terminated
        alone.append(between - began)
        beyond.append(time.perf_counter() - between - alone[-1])
    env.close()
    scale = 1e6 / len(actions)
    return len(actions), statistics.median(alone) * scale, statistics.median(beyond) * scale


def main() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print("| Module | Decisions | LLVM's own µs | More from Python |\n|---|---|---|---|")
    for benchmark in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            print("| {} | {:,} | {:.0f} | {:.0f} |".format(benchmark, *microseconds(benchmark, Path(folder))))


if __name__ == "__main__":
    main()
