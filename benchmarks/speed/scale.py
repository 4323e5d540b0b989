"""Checks that time and memory grow no faster than the work.

    python3 scale.py OPTGYM

Each row is `optgym soak` with no faults, at a usual size and at ten times that size. Time is the CPU time of
the client, the server and every worker, so a busy machine changes it little. Memory is the peak of the server
and its workers together. The exit status is 1 if either grows by a quarter more than the work does.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FACTOR = 10
SPARE = 1.25

FUNCTION = """
int f{n}(int *a, int count) {{
  int best = {n}, sum = 0;
  for (int i = 0; i < count; i++) {{
    for (int j = i; j > 0 && a[j - 1] > a[j]; j--) {{ int t = a[j]; a[j] = a[j - 1]; a[j - 1] = t; }}
    switch (a[i] % 3) {{ case 0: sum += a[i] * {n}; break; case 1: sum ^= i; break; default: sum--; }}
    if (sum > best) best = sum;
  }}
  return best;
}}
"""

# Each is a name and the usual size, which is multiplied by the factor.
ROWS = [("functions", 20), ("episode_length", 45), ("sessions", 8)]


def cpu_seconds(leader: subprocess.Popen[bytes]) -> float:
    """Watches a session of processes to its end. Nobody waits for a worker, so getrusage misses them."""
    ticks: dict[str, int] = {}
    while leader.poll() is None:
        for pid in filter(str.isdigit, os.listdir("/proc")):
            try:
                fields = Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()
            except OSError:
                continue
            session, user, system = (int(fields[at]) for at in (3, 11, 12))
            if session == leader.pid:
                ticks[pid] = user + system
        time.sleep(0.05)
    return sum(ticks.values()) / os.sysconf("SC_CLK_TCK")


def measure(optgym: str, functions: int, episode_length: int, sessions: int) -> tuple[float, int]:
    """The CPU seconds and the peak MiB of one episode in each session."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "program.c")
        program.write_text("".join(FUNCTION.format(n=n) for n in range(functions)))
        command = [optgym, "soak", str(program), "--json", "--fault-every=0", "--replay-every=0"]
        command += [f"--steps={sessions * episode_length}", f"--episode-length={episode_length}"]
        command += [
            f"--sessions={sessions}",
            "--option=timeout=10m",
            "--option=cache_size=2G",
            "--no-sandbox",
        ]
        # In so short a run the caches are still filling, which the soak may count against it.
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as soak:
            seconds, report = cpu_seconds(soak), json.loads(soak.communicate()[0])
    if report["episodes"] != sessions:
        sys.exit(f"an episode was lost: {report}")
    return seconds, report["total_mib"]["peak"]


def main() -> int:
    usual = dict(ROWS)
    seconds, memory = measure(sys.argv[1], **usual)
    print(f"{'usual':24} {seconds:7.1f} s        {memory:6} MiB")
    worst = 0.0
    for name, size in ROWS:
        more_seconds, more_memory = measure(sys.argv[1], **(usual | {name: FACTOR * size}))
        ratios = more_seconds / seconds, more_memory / memory
        worst = max(worst, *ratios)
        label = f"{name} {size} to {FACTOR * size}"
        print(
            f"{label:27} {more_seconds:4.1f} s {ratios[0]:5.1f}x {more_memory:6} MiB {ratios[1]:5.1f}x",
            flush=True,
        )
    return int(worst > FACTOR * SPARE)


if __name__ == "__main__":
    sys.exit(main())
