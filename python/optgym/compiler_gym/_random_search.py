"""Random episodes for any environment and reward, with CompilerGym's files.

`optgym.search` finds more, sooner.
"""

from __future__ import annotations

import json
import os
import pathlib
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from optgym._benchmarks import Path
from optgym.errors import InvalidArgumentError

_METADATA, _PROGRESS = "random_search.json", "random_search_progress.csv"
_ACTIONS, _COMMANDLINE = "random_search_best_actions.txt", "random_search_best_actions_commandline.txt"
_ACTIONS_PROGRESS = "random_search_best_actions_progress.csv"


class RandomSearchProgressLogEntry(NamedTuple):
    """One line of a search's progress."""

    runtime_seconds: float
    total_episode_count: int
    total_step_count: int
    num_passes: int
    reward: float

    def to_csv(self) -> str:
        return ",".join([f"{self.runtime_seconds:.3f}", *map(str, self[1:])])

    @classmethod
    def from_csv(cls, line: str) -> RandomSearchProgressLogEntry:
        seconds, episodes, steps, passes, reward = line.split(",")
        return cls(float(seconds), int(episodes), int(steps), int(passes), float(reward))


class _Search:
    """What the threads share."""

    def __init__(self, patience: int) -> None:
        self.patience, self.began, self.stop, self.lock = (
            patience,
            time.monotonic(),
            threading.Event(),
            threading.Lock(),
        )
        self.episodes = self.steps = 0
        self.actions: list[Any] = []
        self.bests: list[RandomSearchProgressLogEntry] = []

    def run(self, make_env: Callable[[], Any], deadline: float) -> None:
        with make_env() as env:
            while True:
                self._episode(env, deadline)
                if self.stop.is_set() or time.monotonic() > deadline:
                    return

    def _episode(self, env: Any, deadline: float) -> None:
        env.reset()
        actions, total, idle, own_best = [], 0.0, 0, -float("inf")
        while idle <= self.patience and not self.stop.is_set():
            actions.append(env.action_space.sample())
            _, reward, done, info = env.step(actions[-1])
            total += reward
            idle, own_best = (0, total) if total > own_best else (idle + 1, own_best)
            with self.lock:
                self.steps, self.episodes = self.steps + 1, self.episodes + (len(actions) == 1)
                if "error_type" not in info and (not self.bests or total > self.bests[-1].reward):
                    seconds, self.actions = time.monotonic() - self.began, list(actions)
                    self.bests.append(
                        RandomSearchProgressLogEntry(seconds, self.episodes, self.steps, len(actions), total)
                    )
            if done or time.monotonic() > deadline:
                return


def random_search(
    make_env: Callable[[], Any],
    outdir: Path | None = None,
    total_runtime: float | None = 600,
    patience: int = 0,
    nproc: int | None = None,
    skip_done: bool = False,
) -> Any:
    """Returns an environment in the best state that was found in `total_runtime` seconds, or until Ctrl-C.

    An episode is given up after `patience` steps with no gain, which is by default the number of actions.
    With `skip_done`, a search that `outdir` holds already is only played again.
    """
    env = make_env()
    env.reset()
    if not env.reward_space:
        raise InvalidArgumentError("A reward space must be specified for random search")
    name = str(env.benchmark.uri).rpartition("://")[2].lstrip("/")
    folder = pathlib.Path(
        outdir or pathlib.Path.home() / "logs/compiler_gym/random" / name / time.strftime("%FT%T")
    )
    folder.mkdir(parents=True, exist_ok=True)
    if not (skip_done and (folder / _ACTIONS).exists()):
        search, jobs = _Search(patience or env.action_space.n), nproc or len(os.sched_getaffinity(0))
        metadata = {"env": env.spec.id if env.spec else "", "benchmark": str(env.benchmark.uri)}
        metadata |= {"reward": env.reward_space.name, "patience": search.patience}
        (folder / _METADATA).write_text(json.dumps(metadata, indent=2, sort_keys=True))
        print(f"Searching {env.benchmark} on {jobs} threads. The logs are in {folder}")
        deadline = time.monotonic() + (total_runtime or float("inf"))
        with ThreadPoolExecutor(jobs) as pool:
            try:
                for running in [pool.submit(search.run, make_env, deadline) for _ in range(jobs)]:
                    running.result()
            except KeyboardInterrupt:
                print("Interrupted; the best so far is kept")
            finally:
                search.stop.set()
        (folder / _PROGRESS).write_text("".join(f"{each.to_csv()}\n" for each in search.bests))
        (folder / _ACTIONS).write_text(
            "".join(f"{env.action_space.names[each]}\n" for each in search.actions)
        )
        print(f"{search.steps} steps in {search.episodes} episodes")
    replay_actions_from_logs(env, folder)
    (folder / _COMMANDLINE).write_text(env.commandline() + "\n")
    print(f"Best reward: {env.episode_reward}, from {len(env.actions)} actions")
    return env


def replay_actions(env: Any, action_names: Iterable[str], outdir: Path) -> None:
    """Takes the actions, and logs the reward after each. For LLVM it writes the module before and after."""
    folder, began = pathlib.Path(outdir), time.monotonic()
    has_bitcode, total = "Bitcode" in env.observation.spaces, 0.0
    if has_bitcode:
        env.write_bitcode(folder / "unoptimized.bc")
    with open(folder / _ACTIONS_PROGRESS, "w") as log:
        for count, name in enumerate(action_names, 1):
            total += env.step(env.action_space.names.index(name))[1]
            print(
                RandomSearchProgressLogEntry(time.monotonic() - began, 1, count, count, total).to_csv(),
                name,
                sep=",",
                file=log,
            )
    if has_bitcode:
        env.write_bitcode(folder / "optimized.bc")


def replay_actions_from_logs(env: Any, logdir: Path, benchmark: Any = None) -> None:
    """Plays the best episode of the search that wrote `logdir`."""
    folder = pathlib.Path(logdir)
    metadata = json.loads((folder / _METADATA).read_bytes())
    env.reward_space = metadata["reward"]
    wanted = benchmark or metadata["benchmark"]
    env.reset() if env.benchmark == wanted else env.reset(benchmark=wanted)
    replay_actions(env, (folder / _ACTIONS).read_text("utf-8-sig").splitlines(), folder)
