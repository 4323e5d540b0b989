"""A whole compiler in Python: a peephole optimiser for programs of a stack machine, such as `2 3 + x * 0 +`.

optgym check --env examples/python_compiler.py stack-v0/sum
optgym search --env examples/python_compiler.py stack-v0/sum
"""

import re
from pathlib import Path
from typing import Any

import optgym

RULES: dict[str, tuple[str, Any]] = {
    "fold-add": (r"\b(\d+) (\d+) \+", lambda match: str(int(match[1]) + int(match[2]))),
    "fold-multiply": (r"\b(\d+) (\d+) \*", lambda match: str(int(match[1]) * int(match[2]))),
    "drop-zero": (r" 0 \+", ""),
    "drop-one": (r" 1 \*", ""),
}
SAMPLES = {"stack-v0/sum": "2 3 + 4 * x 0 0 + + * 1 1 * *"}


class StackCompiler(optgym.CompilationSession):
    compiler_version = "1"
    action_spaces = {"rules": list(RULES)}  # noqa: RUF012
    observation_spaces = {"length": int, "text": str}  # noqa: RUF012
    benchmarks = tuple(SAMPLES)
    extensions = ("stack",)

    def __init__(self, working_dir: Path, action_space: str, benchmark: optgym.Program) -> None:
        super().__init__(working_dir, action_space, benchmark)
        source = benchmark.contents.decode("utf-8-sig") or SAMPLES[benchmark.uri.removeprefix("benchmark://")]
        self.text = " ".join(source.split())

    def apply_action(self, action: int) -> tuple[bool, None, bool]:
        pattern, replacement = list(RULES.values())[action]
        self.text, changes = re.subn(pattern, replacement, self.text, count=1)
        return False, None, not changes

    def get_observation(self, name: str) -> int | str:
        return len(self.text.split()) if name == "length" else self.text
