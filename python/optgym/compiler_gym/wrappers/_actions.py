"""Wrappers that change a space of flags."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

from typing_extensions import Self

from optgym.compiler_gym._spaces import Commandline, CommandlineFlag
from optgym.compiler_gym.envs._base import Step
from optgym.compiler_gym.wrappers._core import ActionWrapper, CompilerEnvWrapper
from optgym.errors import InvalidArgumentError

_END = CommandlineFlag("end-of-episode", "# end-of-episode", "End the episode")


def _flags_of(env: Any) -> list[CommandlineFlag]:
    space = env.action_space
    if not hasattr(space, "flags"):
        raise TypeError(f"Unsupported action space: {type(space).__name__}")
    descriptions = getattr(space, "descriptions", [""] * space.n)
    return [*map(CommandlineFlag, space.names, space.flags, descriptions)]


class _WithOwnActions(CompilerEnvWrapper):
    def fork(self) -> Self:
        fork = super().fork()
        fork.action_space = copy.deepcopy(self.action_space)
        return fork

    def _position(self, action: Any) -> Any:
        return self.action_space[action] if isinstance(action, str) else action


class CommandlineWithTerminalAction(_WithOwnActions):
    """Adds a last action, which ends the episode."""

    def __init__(self, env: Any, terminal: CommandlineFlag = _END) -> None:
        super().__init__(env)
        self.action_space = Commandline(
            [*_flags_of(env), terminal], f"{type(self).__name__}<{env.action_space.name}>"
        )

    def multistep(self, actions: Iterable[Any], *arguments: Any, **named: Any) -> Step:
        taken, terminal = [*map(self._position, actions)], self.action_space.n - 1
        ends = terminal in taken
        observation, reward, done, info = super().multistep(
            taken[: taken.index(terminal)] if ends else taken, *arguments, **named
        )
        if ends and not done:
            info["terminal_action"] = True
        return observation, reward, done or ends, info


class ConstrainedCommandline(_WithOwnActions, ActionWrapper):
    """Offers only these flags, in this order."""

    def __init__(self, env: Any, flags: Iterable[str], name: str | None = None) -> None:
        super().__init__(env)
        known, flags = _flags_of(env), list(flags)
        if not flags:
            raise TypeError("No flags provided")
        self._positions = [env.action_space[flag] for flag in flags]
        name = f"{type(self).__name__}<{name or env.action_space.name}, {len(flags)}>"
        self.action_space = Commandline([known[at] for at in self._positions], name)

    def action(self, action: Any) -> Any:
        if isinstance(action, list | tuple):
            return [*map(self.action, action)]
        if not 0 <= (position := self._position(action)) < len(self._positions):
            raise InvalidArgumentError(f"action {action} is out of range: there are {len(self._positions)}")
        return self._positions[position]

    def reverse_action(self, action: Any) -> Any:
        return (
            [*map(self.reverse_action, action)]
            if isinstance(action, list | tuple)
            else self._positions.index(action)
        )

    @property
    def actions(self) -> Any:
        """The episode's actions, by their positions in this wrapper's space."""
        return self.reverse_action(self.env.actions)
