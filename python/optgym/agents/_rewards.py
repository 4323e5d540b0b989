"""Scoring a model's answer, in the shapes that trainers call."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from optgym.agents._tasks import _checked
from optgym.agents._tools import Reply, Tools

Completion = str | Sequence[Mapping[str, Any]]

_FENCED = re.compile(r"```[^\n]*\n(.*?)```", re.DOTALL)
_MAX_REWRITES, _MAX_ACTIONS = 16, 10_000


class Reward:
    """Plays the last `<answer>` of each completion on its task, and validates the program.

    The reward is the share of the baseline that is saved, or 0 if that is negative. With `ratio`, it is the
    baseline over the cost, which also tells apart answers that do not beat the baseline. Either is 0 for an
    answer that is missing, cannot be played, or gives a program that is wrong or cannot be checked. A task
    that cannot be started raises, since that is no fault of the model's.
    """

    def __init__(self, tools: Tools | None = None, *, ratio: bool = False, jobs: int | None = None) -> None:
        self.tools, self.ratio, self.jobs = tools or Tools(), ratio, jobs
        self.__name__ = "optgym_reward"  # Trainers log a reward by this.

    def __call__(
        self,
        prompts: object = None,
        completions: Sequence[Completion] = (),
        *,
        benchmark: Sequence[str],
        env: Sequence[str | None] | None = None,
        objective: Sequence[str | None] | None = None,
        **_: Any,
    ) -> list[float]:
        """One reward for each completion. The other lists are columns of `tasks`, as TRL passes them."""
        defaults = [None] * len(benchmark)
        rows = [*zip(completions, benchmark, env or defaults, objective or defaults, strict=True)]
        with ThreadPoolExecutor(self.jobs or len(os.sched_getaffinity(0))) as pool:
            return [reply["reward"] for reply in pool.map(lambda row: self.explain(*row), rows)]

    def explain(
        self, completion: Completion, benchmark: str, env: str | None = None, objective: str | None = None
    ) -> Reply:
        """What `validate` says of one completion. Where the answer earns nothing, `detail` says why."""
        session = _checked(self.tools.start(benchmark, env=env, objective=objective))["session"]
        try:
            reply = self._play(session, _text_of(completion))
        finally:
            self.tools.close(session)
        if "error" in reply:
            return {"status": "failed", "detail": reply["error"]["message"], "reward": 0.0}
        if self.ratio and (saving := reply.get("saving")) is not None:
            is_minimised = (reply["baseline"] - reply["cost"]) * saving > 0
            reply["reward"] = reply["baseline"] / max(reply["cost"], 1e-9) if is_minimised else 1 + saving
        return reply

    def _play(self, session: str, text: str) -> Reply:
        before, closed, _ = text.rpartition("</answer>")
        _, opened, answer = before.rpartition("<answer>")
        if not (opened and closed):
            return {"error": {"message": "there is nothing between <answer> and </answer>"}}
        parts = _FENCED.split(answer)
        if len(parts) // 2 > _MAX_REWRITES or len(" ".join(parts[::2]).split()) > _MAX_ACTIONS:
            return {
                "error": {
                    "message": f"an answer has at most {_MAX_REWRITES} rewrites, {_MAX_ACTIONS} actions"
                }
            }
        for position, part in enumerate(parts):
            if position % 2:
                reply = self.tools.rewrite(session, part)
            else:
                reply = self.tools.step(session, _actions(part)) if part.strip() else {}
            if "error" in reply or reply.get("accepted") is False:
                return reply
        return self.tools.validate(session)


def _actions(text: str) -> list[str]:
    """Quotes keep a name with spaces whole."""
    try:
        return [word.rstrip(",") for word in shlex.split(text)]
    except ValueError:
        return [text]


def _text_of(completion: Completion) -> str:
    if isinstance(completion, str):
        return completion
    said = [each.get("content") or "" for each in completion if each.get("role", "assistant") == "assistant"]
    return "\n".join(
        each if isinstance(each, str) else "".join(part.get("text", "") for part in each) for each in said
    )


reward = Reward()
"""A `Reward` for the built-in datasets. Its server starts at the first call."""


def compute_score(
    data_source: object, solution_str: str, ground_truth: str, extra_info: object = None, **_: Any
) -> float:
    """`reward` for one completion, as verl calls it. `ground_truth` is the `task` of a row of `tasks`."""
    return float(reward.explain(solution_str, **json.loads(ground_truth))["reward"])
