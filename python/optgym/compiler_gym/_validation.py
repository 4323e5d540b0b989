"""Checking that a state can be played again, earns its reward, and leaves a right program."""

from __future__ import annotations

import collections
import dataclasses
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from optgym._env import GymEnv, Verdict
from optgym.compiler_gym._record import Record
from optgym.compiler_gym._states import TOLERANCE, CompilerEnvState
from optgym.compiler_gym.errors import ValidationError
from optgym.errors import InvalidArgumentError, OptgymError

_FLAGS = (
    "reward_validated",
    "actions_replay_failed",
    "reward_validation_failed",
    "benchmark_semantics_validated",
    "benchmark_semantics_validation_failed",
)


@dataclasses.dataclass(eq=False, repr=False)
class ValidationResult(Record):
    """What was checked of a state, and what was wrong. It also serves as an `optgym.Verdict`."""

    state: CompilerEnvState
    walltime: float
    reward_validated: bool = False
    actions_replay_failed: bool = False
    reward_validation_failed: bool = False
    benchmark_semantics_validated: bool = False
    benchmark_semantics_validation_failed: bool = False
    errors: list[ValidationError] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        if self.walltime < 0:
            raise InvalidArgumentError("Walltime cannot be negative")
        self.walltime, self._why_not_run = float(self.walltime), ""
        given: list[Any] = [self.state, *self.errors]
        kinds = [CompilerEnvState, *[ValidationError] * len(self.errors)]
        self.state, *self.errors = [
            kind(**each) if isinstance(each, dict) else each for kind, each in zip(kinds, given, strict=True)
        ]

    def okay(self) -> bool:
        """Whether nothing was found wrong."""
        return not (
            self.actions_replay_failed
            or self.reward_validation_failed
            or self.benchmark_semantics_validation_failed
        )

    @property
    def error_details(self) -> str:
        """The kinds of its errors, with how often each came."""
        counts = collections.Counter(error.type for error in self.errors).most_common()
        kinds = [kind if count == 1 else f"{count}\u00d7 {kind}" for kind, count in counts]
        numbered = (f"[{at}/{len(kinds)}] {kind}" for at, kind in enumerate(kinds, 1))
        return ", ".join(kinds if len(kinds) == 1 else numbered)

    @classmethod
    def join(cls, results: Iterable[ValidationResult]) -> ValidationResult:
        """One result of several for the same state, which has all their findings."""
        if not (results := list(results)):
            raise InvalidArgumentError("No states to join")
        if any(each.state != results[0].state for each in results):
            raise InvalidArgumentError("All states must be the same")
        flags: dict[str, Any] = {name: any(getattr(each, name) for each in results) for name in _FLAGS}
        errors = [error for each in results for error in each.errors]
        return cls(results[0].state, sum(each.walltime for each in results), **flags, errors=errors)

    def _verdict(self) -> Verdict:
        if not self.okay():
            return Verdict("failed", "; ".join(error.data.get("detail", error.type) for error in self.errors))
        return (
            Verdict("passed", "")
            if self.benchmark_semantics_validated
            else Verdict("not_run", self._why_not_run)
        )

    @property
    def status(self) -> str:
        return self._verdict().status

    @property
    def detail(self) -> str:
        return self._verdict().detail

    def __bool__(self) -> bool:
        return bool(self._verdict())

    def __iter__(self) -> Iterator[str]:
        return iter(self._verdict())

    def __eq__(self, other: object) -> bool:
        """Whatever their times, and the order of their errors."""
        if not isinstance(other, ValidationResult):
            return self._verdict() == other
        own, others = (
            [each.state, sorted(each.errors), *(getattr(each, name) for name in _FLAGS)]
            for each in (self, other)
        )
        return own == others

    def __str__(self) -> str:
        name = self.state.benchmark.removeprefix("benchmark://")
        if not self.okay():
            return f"\u274c  {name}  {self.error_details}"
        return f"\u2705  {name}" + ("" if self.state.reward is None else f"  {self.state.reward:.4f}")

    __repr__ = __str__


def validate(env: Any, state: CompilerEnvState | None) -> ValidationResult:
    """With no `state`, it is that of `env`, which is checked where it is and not played again."""
    began, result = time.monotonic(), ValidationResult(state or env.state, 0)
    if state is None:
        result.reward_validated = result.state.has_reward
        _check_program(env, result)
    else:
        with env.fork() as replay:
            try:
                replay.reset(
                    benchmark=replay.benchmark if replay.benchmark == state.benchmark else state.benchmark
                )
                replay.apply(state)
            except (ValueError, OSError, OptgymError) as error:
                data = {"exception": str(error), "exception_type": type(error).__name__}
                result.actions_replay_failed, result.errors = (
                    True,
                    [ValidationError("Action replay failed", data)],
                )
            else:
                _check_reward(replay.episode_reward, result)
                _check_program(replay, result)
    result.walltime = time.monotonic() - began
    return result


def _check_reward(earned: float | None, result: ValidationResult) -> None:
    claimed = result.state.reward
    result.reward_validated = claimed is not None and earned is not None
    if (
        claimed is not None
        and earned is not None
        and not math.isclose(claimed, earned, rel_tol=TOLERANCE, abs_tol=1e-10)
    ):
        data = {"expected_reward": claimed, "actual_reward": earned}
        result.reward_validation_failed = True
        result.errors.append(ValidationError(f"Expected reward {claimed} but received reward {earned}", data))


def program_errors(env: Any) -> tuple[list[ValidationError], Verdict]:
    """What the benchmark's own callbacks find. Where it has none, optgym runs the program if it can."""
    if env.benchmark.validation_callbacks():
        return env.benchmark.validate(env), Verdict("passed", "")
    verdict = GymEnv.validate(env.unwrapped)
    return [] if verdict.okay() else [ValidationError("Wrong output", {"detail": verdict.detail})], verdict


def _check_program(env: Any, result: ValidationResult) -> None:
    errors, verdict = program_errors(env)
    result.benchmark_semantics_validated, result._why_not_run = verdict.status != "not_run", verdict.detail
    result.benchmark_semantics_validation_failed = bool(errors)
    result.errors += errors


def validate_states(
    make_env: Callable[[], Any],
    states: Iterable[CompilerEnvState],
    nproc: int | None = None,
    inorder: bool = False,
) -> Iterator[ValidationResult]:
    """Validates each in an environment of its own, `nproc` at a time.

    Results come as they end, unless `inorder`.
    """

    def check(state: CompilerEnvState) -> ValidationResult:
        with make_env() as env:
            env.benchmark = state.benchmark if env.benchmark != state.benchmark else env.benchmark
            result: ValidationResult = env.validate(state)
        return result

    pool = ThreadPoolExecutor(nproc or len(os.sched_getaffinity(0)))
    try:
        futures = [pool.submit(check, state) for state in states]
        yield from (future.result() for future in (futures if inorder else as_completed(futures)))
    finally:
        pool.shutdown(cancel_futures=True)
