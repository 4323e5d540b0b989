"""The environment that users get: Gymnasium's interface, and CompilerGym's conveniences."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from optgym._benchmarks import Benchmark, Datasets, Path, datasets
from optgym._env import GymEnv
from optgym._extensions import Reward
from optgym._views import ObservationSpec, ObservationView, RewardSpec, RewardView
from optgym.errors import InvalidArgumentError, UnsupportedError
from optgym.spaces import NamedDiscrete, _actions_in, _commandline


class State(NamedTuple):
    """An episode as a row of a table. `CompilerEnv.apply` takes one back."""

    benchmark: str
    commandline: str
    reward: float | None = None


class CompilerEnv(GymEnv):
    """A compiler as a Gymnasium environment. `optgym.make` and `gymnasium.make` build one.

    One thread may use it at a time. Give each other thread a `fork`.
    """

    @property
    def observation(self) -> ObservationView:
        """Any observation of the current state: `env.observation["Ir"]` or `env.observation.Ir()`."""
        return ObservationView(self)

    @property
    def reward(self) -> RewardView:
        """What any reward has earned since it was last reported: `env.reward["IrInstructionCount"]`."""
        return RewardView(self)

    @property
    def datasets(self) -> Datasets:
        """The datasets that optgym knows."""
        return datasets

    @property
    def action_spaces(self) -> list[str]:
        """The names that `action_space` can be set to."""
        return list(self._summary["action_spaces"])

    @property
    def observation_space_spec(self) -> ObservationSpec | None:
        """What the environment's own observation is, if it is a single one."""
        name = self._settings.observation
        return self.observation.spaces[name] if isinstance(name, str) else None

    @property
    def reward_space(self) -> Any:
        """The `RewardSpec` of what steps return, or `None`. Assigning a name picks another."""
        return self.reward.spaces[name] if (name := self._settings.reward) else None

    @reward_space.setter
    def reward_space(self, reward: str | RewardSpec | Reward | None) -> None:
        if reward is None or isinstance(reward, str):
            self._change(reward=reward)
        else:
            is_known = isinstance(reward, RewardSpec) or (
                self._extensions and self._extensions.rewards.get(reward.name) is reward
            )
            self._change([] if is_known else [reward], reward=reward.name)  # type: ignore[list-item]

    @property
    def in_episode(self) -> bool:
        """Whether there has been a reset, and no `close` since."""
        return bool(self._handle and self._handle.checkpoint())

    @property
    def episode_reward(self) -> float | None:
        """The sum of the episode's rewards so far, if there is an episode and a reward."""
        checkpoint, name = self._handle and self._handle.checkpoint(), self._settings.reward
        if not (checkpoint and name):
            return None
        ledger = self._extensions and self._extensions.ledgers.get(name)
        return ledger.reported if ledger else checkpoint[2].get(name, 0.0)

    @property
    def action_names(self) -> list[str]:
        """The names of the episode's actions."""
        return self._handle.action_names() if self._handle else []

    @property
    def actions(self) -> list[Any]:
        """The episode's actions: by position where the action space lists them, and otherwise by name."""
        return self._positions(self.action_names)

    def _positions(self, names: list[str]) -> list[Any]:
        space = self.action_space
        known = space.names if isinstance(space, NamedDiscrete) else []
        return [known.index(name) if name in known else name for name in names]

    @property
    def compiler_version(self) -> str:
        """The compiler's version and target."""
        return self._open().compiler_version()

    def commands(self) -> str:
        """A shell script that reaches the current state with stock tools."""
        if not (name := self._summary["reproduction"]):
            raise UnsupportedError("this environment gives no commands")
        return str(self.observe(name))

    def commandline(self) -> str:
        """The actions in CompilerGym's form, `opt -a -b input.bc -o output.bc`. See also `commands`."""
        return _commandline(self.action_names)

    def commandline_to_actions(self, commandline: str) -> list[Any]:
        """The actions of a `commandline`."""
        if (names := _actions_in(commandline)) is None:
            raise InvalidArgumentError(f"{commandline!r} is not of the form 'opt ... input.bc -o output.bc'")
        return self._positions(names)

    @property
    def state(self) -> State:
        """The episode so far."""
        return State(str(self.benchmark), self.commandline(), self.episode_reward)

    def apply(self, state: State) -> None:
        """Starts an episode on the state's benchmark, and takes its actions."""
        actions = self.commandline_to_actions(state.commandline)
        current = self.benchmark
        GymEnv.reset(self, benchmark=current if current == state.benchmark else state.benchmark)
        GymEnv.multistep(self, actions)

    def write(self, path: Path) -> pathlib.Path:
        """Writes the program as it is now. For LLVM the extension picks `.ll`, `.bc` or `.o`."""
        outputs = self._summary["outputs"]
        name = outputs.get(pathlib.Path(path).suffix[1:].lower(), outputs.get(""))
        if name is None:
            known = ", ".join(f".{extension}" for extension in outputs) or "no files"
            raise InvalidArgumentError(f"{os.fspath(path)}: this environment writes {known}")
        return self._write(name, path)

    def _write(self, observation: str, path: Path) -> pathlib.Path:
        value, file = self.observe(observation), pathlib.Path(path).expanduser()
        file.write_bytes(value.encode() if isinstance(value, str) else value.tobytes())
        return file

    def write_ir(self, path: Path) -> pathlib.Path:
        """Writes the observation `Ir`."""
        return self._write("Ir", path)

    def write_bitcode(self, path: Path) -> pathlib.Path:
        """Writes the observation `Bitcode`."""
        return self._write("Bitcode", path)

    @property
    def ir(self) -> str:
        """The observation `Ir`."""
        return str(self.observation.Ir())

    @property
    def ir_sha1(self) -> str:
        """The observation `IrSha1`."""
        return str(self.observation.IrSha1())

    def send_param(self, key: str, value: str) -> str:
        """CompilerGym's name for `send_parameter`."""
        return self.send_parameter(key, value)

    @staticmethod
    def make_benchmark(inputs: Path | Sequence[Path], copt: Sequence[str] | None = None) -> Benchmark:
        """One program from one or more files, compiled with the flags `copt`."""
        files = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
        if not files:
            raise InvalidArgumentError("a benchmark needs at least one file")
        return Benchmark(files[0], sources=files[1:], flags=copt or [])

    @staticmethod
    def make_benchmark_from_command_line(cmd: str | Sequence[Path]) -> Benchmark:
        """CompilerGym's name for `Benchmark.from_command`."""
        return Benchmark.from_command(cmd)
