"""Compilers as tools for a language model, with tasks and a reward for training one.

    tools = optgym.agents.Tools()
    session = tools.start("builtin-v0/json")["session"]
    tools.step(session, ["-Oz", "-gvn"])
    print(tools.validate(session)["reward"])

They are those of `optgym mcp`, which runs in a process of its own, with its sandbox.
"""

from optgym.agents._rewards import Reward, compute_score, reward
from optgym.agents._tasks import tasks
from optgym.agents._tools import Tools

__all__ = ["Reward", "Tools", "compute_score", "reward", "tasks"]
