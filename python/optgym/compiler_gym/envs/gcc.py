"""`gcc-v0`."""

from __future__ import annotations

import copy
import json
import math
import operator
import os
import shlex
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, overload

from optgym._benchmarks import Path
from optgym.compiler_gym.envs._served import ClientServiceCompilerEnv
from optgym.errors import InvalidArgumentError
from optgym.spaces import _actions_in

__all__ = ["DEFAULT_GCC", "Gcc", "GccEnv", "GccSpec", "Option"]

DEFAULT_GCC = "gcc"


class Option(Sequence[str]):
    """The flags that one option can be set to. The choice -1 leaves it off the command line."""

    def __init__(self, name: str, flags: Sequence[str] = (), min: int = 0, max: int = -1, **_: Any) -> None:
        self.name, self._flags, self._values = name.rstrip("="), list(flags), range(min, max + 1)

    def __len__(self) -> int:
        return len(self._flags or self._values)

    @overload
    def __getitem__(self, key: int) -> str: ...
    @overload
    def __getitem__(self, key: slice) -> Sequence[str]: ...
    def __getitem__(self, key: int | slice) -> str | Sequence[str]:
        if isinstance(key, slice):
            return [self[at] for at in range(len(self))[key]]
        return self._flags[key] if self._flags else f"{self.name}={self._values[key]}"

    def _choice_of(self, flag: str) -> int | None:
        name, _, value = flag.rpartition("=")
        if name == self.name and value.lstrip("-").isdigit() and int(value) in self._values:
            return self._values.index(int(value))
        return self._flags.index(flag) if flag in self._flags else None

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Option {self.name}, with {len(self)} values>"


class Gcc(NamedTuple):
    """The compiler, as it was named."""

    bin: str


class GccSpec(NamedTuple):
    """A compiler and its options, in the order of `choices`."""

    gcc: Gcc
    version: str
    options: list[Option]

    @property
    def size(self) -> int:
        """How many different states there are."""
        return math.prod(len(option) + 1 for option in self.options)


def _observed(name: str) -> property:
    return property(lambda env: env.observation[name], doc=f"The observation `{name}`.")


class GccEnv(ClientServiceCompilerEnv):
    """`gcc_bin` is a name, a path or `docker:IMAGE`, and by default the system's GCC."""

    _id = "gcc-v0"
    _gcc_spec: GccSpec | None = None

    source, rtl, asm, obj = map(_observed, ["source", "rtl", "asm", "obj"])
    asm_size, asm_hash, obj_size, obj_hash = map(_observed, ["asm_size", "asm_hash", "obj_size", "obj_hash"])

    def __init__(
        self, *given: Any, gcc_bin: Path | None = None, timeout: int | None = None, **arguments: Any
    ) -> None:
        if gcc_bin is not None:
            arguments["options"] = {**arguments.get("options", {}), "gcc": os.fspath(gcc_bin)}
        super().__init__(*given, **arguments)
        if timeout is not None:
            self.timeout = timeout

    @property
    def gcc_spec(self) -> GccSpec:
        if self._gcc_spec is None:
            with copy.copy(self) as fork:
                if not fork.in_episode:
                    fork.reset()
                fields = json.loads(fork.send_param("gcc_spec", ""))
            self._gcc_spec = GccSpec(
                Gcc(fields["gcc"]), fields["version"], [Option(**each) for each in fields["options"]]
            )
        return self._gcc_spec

    def __deepcopy__(self, memo: dict[int, Any]) -> GccEnv:
        memo[id(self._gcc_spec)] = self._gcc_spec
        return super().__deepcopy__(memo)

    @property
    def choices(self) -> list[int]:
        """For each option of `gcc_spec`, the position of its flag, or -1. Assigning sets the state."""
        return [*map(int, self.observation["choices"])]

    @choices.setter
    def choices(self, choices: Iterable[int]) -> None:
        self.send_param("choices", ",".join(str(operator.index(each)) for each in choices))

    @property
    def timeout(self) -> int | None:
        """The seconds for one run of GCC, or `None` for optgym's default."""
        return int(text) if (text := dict(self._settings.parameters).get("timeout")) else None

    @timeout.setter
    def timeout(self, seconds: int | None) -> None:
        self.set_parameter("timeout", "" if seconds is None else seconds)

    @property
    def instruction_counts(self) -> dict[str, int]:
        """How often each mnemonic comes in `asm`."""
        return dict(json.loads(self.observation["instruction_counts"]))

    def commandline(self) -> str:
        """The command that makes the same object."""
        return str(self.observation["command_line"]) if self.in_episode else ""

    def commandline_to_actions(self, commandline: str) -> list[Any]:
        if _actions_in(commandline) is None:
            raise InvalidArgumentError(
                "a GCC command says what is chosen, not by which actions; use apply(state)"
            )
        return super().commandline_to_actions(commandline)

    def apply(self, state: Any) -> None:
        """Starts an episode on the state's benchmark, with the choices of its command line."""
        if _actions_in(state.commandline) is not None:
            return super().apply(state)
        self.reset(self.benchmark if self.benchmark == state.benchmark else state.benchmark)
        flags = shlex.split(state.commandline)
        # The benchmark's own flags are in every command, and are no choices.
        for flag in shlex.split(self.commandline()):
            if flag in flags:
                flags.remove(flag)
        found = (
            [at for flag in flags if (at := option._choice_of(flag)) is not None]
            for option in self.gcc_spec.options
        )
        self.choices = [choices[-1] if choices else -1 for choices in found]
        self.multistep([])
        return None
