"""The leaderboard for LLVM's instruction count. Its flags are Abseil's, so that a script can add its own."""

from __future__ import annotations

import itertools
import logging
import os
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn

try:
    from absl import app, flags
except ImportError as error:
    raise ImportError("the leaderboard needs Abseil: install optgym with the extra [compilergym]") from error

from optgym.compiler_gym import (
    CompilerEnvState,
    CompilerEnvStateReader,
    CompilerEnvStateWriter,
    make,
    validate_states,
)
from optgym.compiler_gym.envs import LlvmEnv

__all__ = ["FLAGS", "Policy", "eval_llvm_instcount_policy"]

flags.DEFINE_string("leaderboard_results", "llvm_instcount-results.csv", "The CSV file to write.")
flags.DEFINE_string(
    "leaderboard_logfile", "llvm_instcount-results.log", "The file for what `logging` is given."
)
flags.DEFINE_string("test_dataset", "cbench-v1", "The dataset to score on.")
flags.DEFINE_integer("max_benchmarks", 0, "Only the first so many benchmarks; 0 is all.")
flags.DEFINE_integer("n", 10, "The episodes on each benchmark.")
flags.DEFINE_boolean("validate", True, "Play each result again, and check it.")
flags.DEFINE_boolean("resume", False, "Keep the episodes that the CSV file has, and add the rest.")
FLAGS = flags.FLAGS

Policy = Callable[[LlvmEnv], None]
_ENV, _REWARD = "llvm-ic-v0", "IrInstructionCountOz"


def _play(policy: Policy, env: Any, benchmark: str) -> CompilerEnvState:
    env.reset(benchmark=benchmark)
    began = time.monotonic()
    policy(env)
    if not env.in_episode or env.benchmark != benchmark or env.reward_space != _REWARD:
        raise ValueError(
            f"on {benchmark}, the policy closed the environment or changed its benchmark or its reward"
        )
    state: CompilerEnvState = env.state.copy(update={"walltime": time.monotonic() - began})
    return state


def _evaluate(policy: Policy, argv: list[str]) -> int:
    if len(argv) > 1 or FLAGS.n < 1:
        raise app.UsageError(f"Unknown args: {argv[1:]}" if argv[1:] else "--n must be at least 1")
    logging.getLogger().addHandler(
        logging.FileHandler(FLAGS.leaderboard_logfile, "a" if FLAGS.resume else "w")
    )
    path = FLAGS.leaderboard_results
    states = list(CompilerEnvStateReader.read_paths([path])) if FLAGS.resume and os.path.exists(path) else []
    done = Counter(state.benchmark for state in states)
    with make(_ENV) as env:
        dataset = env.datasets[FLAGS.test_dataset]
        if getattr(dataset, "endless", False) and not FLAGS.max_benchmarks:
            raise app.UsageError(f"{dataset} is endless, so it needs --max_benchmarks")
        benchmarks = list(itertools.islice(dataset.benchmark_uris(), FLAGS.max_benchmarks or None))
        with open(path, "a" if states else "w", newline="", encoding="utf-8") as file:
            writer = CompilerEnvStateWriter(file, header=not states)
            for benchmark in benchmarks:
                for _ in range(FLAGS.n - done[benchmark]):
                    states.append(state := _play(policy, env, benchmark))
                    writer.write_state(state, flush=True)
                    print(f"{benchmark}: {state.reward:.4f} in {state.walltime:.3f} s", flush=True)
    rewards = [state.reward or 0.0 for state in states]
    mean = statistics.geometric_mean(rewards) if min(rewards) > 0 else 0.0
    walltime = statistics.fmean(state.walltime for state in states)
    print(f"Geometric mean {_REWARD}: {mean:.4f}. Mean walltime: {walltime:.3f} s")
    wrong = [
        each
        for each in validate_states(lambda: make(_ENV), states if FLAGS.validate else [])
        if not each.okay()
    ]
    for result in wrong:
        print(result, file=sys.stderr)
    return 1 if wrong else 0


def eval_llvm_instcount_policy(policy: Policy) -> NoReturn:
    """The `main` of a script: has `policy` take its actions on each benchmark, writes and validates, and
    exits.
    """
    app.run(lambda argv: _evaluate(policy, argv))
    raise AssertionError("Abseil exits")
