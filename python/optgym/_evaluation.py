"""Scoring a policy against the stock compiler."""

from __future__ import annotations

import csv
import dataclasses
import math
import os
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from optgym._benchmarks import Benchmark, Benchmarks, Path, load, members
from optgym._compat import CompilerEnv
from optgym._env import GymEnv
from optgym._policy import Policy, opened
from optgym._result import SearchResult
from optgym.spaces import _commandline

# Where an episode has no end of its own, a function gets as many steps as CompilerGym's agents take.
_STEPS = 45
CSV_COLUMNS = ("benchmark", "reward", "walltime", "commandline")

Agent = Callable[[Any, Any], Any]


class SuiteScore(NamedTuple):
    """A policy on one suite. On both ratios the stock compiler scores 1, and more is better.

    `size_ratio` is the geometric mean of the baseline over the policy's figure, and `gain_ratio` the mean of
    its gain over the baseline's. Neither counts the episodes that were `wrong`.
    """

    benchmarks: int
    size_ratio: float
    gain_ratio: float
    validated: int
    wrong: int


def _gain_ratio(result: SearchResult) -> float:
    """As the reward of that name: where the baseline gains nothing, the gain is over the initial figure."""
    sign = 1 if result.fields["goal"] == "minimize" else -1
    gain, stock_gain = sign * (result.initial - result.best), sign * (result.initial - result.baseline)
    return gain / (stock_gain if stock_gain > 0 else abs(result.initial) or 1)


def _size_ratio(result: SearchResult) -> float:
    ratio = (abs(result.baseline) or 1) / (abs(result.best) or 1)
    return ratio if result.fields["goal"] == "minimize" else 1 / ratio


def _score(results: list[SearchResult]) -> SuiteScore:
    right = [each for each in results if not each.fields["rejected"]]
    return SuiteScore(
        len(results),
        statistics.geometric_mean(map(_size_ratio, right)) if right else math.nan,
        statistics.fmean(map(_gain_ratio, right)) if right else math.nan,
        sum(each.validated for each in results),
        len(results) - len(right),
    )


def as_cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, and shows it as text after an apostrophe."""
    is_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text


class Evaluation(list[SearchResult]):
    """A result for each benchmark, in order. It prints as a table of `suites`."""

    @property
    def suites(self) -> dict[str, SuiteScore]:
        """The score on each dataset, and on each folder of files."""
        groups: dict[str, list[SearchResult]] = {}
        for result in self:
            name = result.benchmark.rpartition("://")[2]
            first = name.split("/")[0]
            is_dataset = first.rpartition("-v")[2].isdigit() and "-v" in first
            groups.setdefault(first if is_dataset else os.path.dirname(name) or ".", []).append(result)
        return {name: _score(results) for name, results in groups.items()}

    @property
    def overall(self) -> SuiteScore:
        """The score on all of them."""
        return _score(self)

    def write_csv(self, path: Path) -> None:
        """Writes the rows of CompilerGym's leaderboard.

        The reward is the gain ratio, or empty if it was wrong.
        """
        with open(path, "w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(CSV_COLUMNS)
            for each in self:
                line = _commandline(each.actions)
                reward = None if each.fields["rejected"] else _gain_ratio(each)
                writer.writerow([as_cell(each.benchmark), reward, each.fields["seconds"], line])

    def __str__(self) -> str:
        width = max(map(len, ["suite", *self.suites]))
        rows = [f"{'suite':{width}}  benchmarks  size ratio  gain ratio  validated  wrong"]
        rows += [
            "{:{}}  {:10}  {:10.3f}  {:10.3f}  {:9}  {:5}".format(name, width, *score)
            for name, score in self.suites.items()
        ]
        return "\n".join(rows)


def evaluate(
    policy: Agent | Path,
    benchmarks: Benchmarks,
    env: Any = None,
    *,
    objective: str | None = None,
    csv: Path | None = None,
    client: Any = None,
) -> Evaluation:
    """Has a policy play one episode on each benchmark, and validates it.

    `best` is its figure, even if that is worse.

    `policy` is a `Policy`, a path, `"builtin"`, or a function from the observation and the environment to an
    action. `env` is an id or an environment, with any of Gymnasium's wrappers. By default it is a policy's
    own, and for a function `llvm-v0`. A function ends an episode early by returning `None`. Where an episode
    has no end, it has the environment's limit, or else 45 steps.

    `csv` is a file for `Evaluation.write_csv`. With a Dask `client`, its workers play the episodes.
    """
    agent = Policy(policy) if isinstance(policy, str | os.PathLike) else policy
    env, found = agent.env if env is None and isinstance(agent, Policy) else env, members(benchmarks)
    if csv is not None:
        open(csv, "a").close()
    if client is None:
        with opened(env) as made:
            results = Evaluation(play(agent, made, load(member), objective) for member in found)
    else:
        from optgym import distributed

        results = Evaluation(distributed._evaluate(client, (agent, env, objective), found))
    if csv is not None:
        results.write_csv(csv)
    return results


def play(agent: Agent, env: Any, benchmark: Benchmark, objective: str | None) -> SearchResult:
    base: CompilerEnv = env.unwrapped
    began = time.monotonic()
    if isinstance(agent, Policy):
        agent._native.check(base._open())
        GymEnv.reset(base, benchmark=benchmark)
        agent._native.play(base._open())
    else:
        _step_through(agent, env, benchmark)
    seconds, result = round(time.monotonic() - began, 3), base.result(objective)
    return dataclasses.replace(result, fields=result.fields | {"strategy": "policy", "seconds": seconds})


def _step_through(agent: Agent, env: Any, benchmark: Benchmark) -> None:
    base = env.unwrapped
    # An environment of `optgym.compiler_gym` has the calls of Gym 0.21.
    is_old = hasattr(base, "raw_step")
    observation = env.reset(benchmark=benchmark) if is_old else env.reset(options={"benchmark": benchmark})[0]
    limits = base._settings.max_episode_steps, getattr(env.spec, "max_episode_steps", None)
    limit = math.inf if base._summary["has_end"] else next(filter(None, limits), _STEPS)
    steps, has_ended = 0, base._open().is_over()
    while not has_ended and steps < limit and (action := agent(observation, env)) is not None:
        observation, _, *ends, _ = env.step(action)
        steps, has_ended = steps + 1, any(ends)
