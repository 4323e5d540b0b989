"""Tasks with prompts, as the rows of a training set."""

from __future__ import annotations

import json
import os
import random
from typing import Any, Literal

from optgym import errors
from optgym._benchmarks import Dataset, Path
from optgym.agents._tools import Reply, Tools

_AIM = (
    "Make {objective} of the program {benchmark} {direction}, in the environment {env}. It is {cost} now. "
    "The baseline, {baseline_name}, gives {baseline}. Your reward is the share of the baseline that you "
    "gain. A program that no longer does what the original does earns nothing."
)
_WITH_TOOLS = "Try things out with the tools, on a session with that benchmark, env and objective."
_ANSWER = """End with your actions in order, between tags, with spaces between them:
<answer>{example}</answer>"""
_REWRITES = "Between the tags, a fenced block of code replaces the function that it defines."


def tasks(
    dataset: str | Path = "builtin-v0",
    split: Literal["train", "fit", "validation", "test"] | None = "train",
    *,
    count: int | None = None,
    seed: int = 0,
    env: str = "llvm-v0",
    objective: str | None = None,
    with_tools: bool = False,
    tools: Tools | None = None,
) -> list[dict[str, Any]]:
    """A row for each benchmark of a dataset's or a folder's split, in an order that the seed decides.

    A row has `prompt`, a list of messages, and the `benchmark`, `env` and `objective` that `reward` needs.
    `task` is those three as JSON, for `compute_score`. In `llvm-v0` the objective is bytes by default.
    An endless dataset needs a `count`.

    The prompt asks for one answer. It shows the actions and the start of the program, unless the model is to
    look for itself `with_tools`. `tools` are those that start each benchmark, to get its figures.
    """
    if tools is None:
        with Tools([dataset] if os.path.isdir(dataset) else []) as own:
            settings = {"env": env, "objective": objective, "with_tools": with_tools, "tools": own}
            return tasks(dataset, split, count=count, seed=seed, **settings)  # type: ignore[arg-type]
    members = Dataset(os.path.abspath(dataset) if os.path.isdir(dataset) else dataset)
    members = members.split(split) if split else members
    if count is None:
        names = random.Random(seed).sample(every := members.names(), len(every))
    else:
        names = members.sample(count, seed)
    objective = objective or ("ObjectTextSizeBytes" if env == "llvm-v0" else None)
    return [
        _row(tools, _checked(tools.start(name, env=env, objective=objective)), with_tools) for name in names
    ]


def _checked(reply: Reply) -> Reply:
    if "error" in reply:
        raise errors._from_native(
            reply["error"]["message"], json.dumps({**reply["error"], "subject": None, "process": None})
        )
    return reply


def _row(tools: Tools, state: Reply, with_tools: bool) -> dict[str, Any]:
    session, direction = state["session"], "smaller" if state["goal"] == "minimize" else "larger"
    parts = [_AIM.format(**state, direction=direction)]
    if with_tools:
        parts.append(_WITH_TOOLS)
    else:
        names = ["Source", "source", "Ir", "ir", "assembly"]
        pages = (tools.observe(session, name, limit=6000) for name in names)
        for page in [page for page in pages if "text" in page][:1]:
            parts.append(f"The program{', in part' if page['pages'] > 1 else ''}:\n```\n{page['text']}```")
        actions = _checked(tools.list("actions", session=session, limit=12000))
        parts.append(f"Actions{', in part' if actions['pages'] > 1 else ''}:\n{actions['text']}".strip())
    parts.append(_ANSWER.format(example=" ".join(state["some_actions"][:2])))
    parts += [_REWRITES] * (state["env"] == "llvm-v0")
    tools.close(session)
    task = {key: state[key] for key in ("benchmark", "env", "objective")}
    return {"prompt": [{"role": "user", "content": "\n\n".join(parts)}], **task, "task": json.dumps(task)}
