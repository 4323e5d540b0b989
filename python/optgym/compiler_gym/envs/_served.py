"""An environment whose `service` is an address, a program to start, or a class."""

from __future__ import annotations

import dataclasses
import os
import pathlib
from collections.abc import Callable, Iterable
from typing import Any

from optgym import _native
from optgym._registry import ENVIRONMENTS, PRESETS
from optgym._settings import without_aliases
from optgym.compiler_gym._rewards import DefaultRewardFromObservation, Reward
from optgym.compiler_gym.envs._base import CompilerEnv
from optgym.compiler_gym.service._process import ConnectionOpts, ServiceProcess

_ACTION_SPACES = {each["env"]: each["action_space"] for each in PRESETS.values()}


@dataclasses.dataclass
class ServiceMessageConverters:
    """optgym converts messages natively, so an environment refuses any but the default ones."""

    action_space_converter: Callable[[Any], Any] | None = None
    action_converter: Callable[[Any], Any] | None = None


class ClientServiceCompilerEnv(CompilerEnv):
    """It has CompilerGym's defaults: no observation, no reward, and the service's first action space.

    A `str` is an address. A `Path` is a program, which is started with `--working_dir` and ended when the
    last fork is closed. With no `service`, the environment `env` runs in this process.
    """

    _id: str | None = None
    _program: tuple[pathlib.Path, ConnectionOpts] | None = None
    _process: ServiceProcess | None = None

    def __init__(
        self,
        service: Any = None,
        rewards: Iterable[Reward] | None = None,
        datasets: Any = None,
        *,
        env: str | None = None,
        connection_settings: ConnectionOpts | None = None,
        service_message_converters: ServiceMessageConverters | None = None,
        datasets_site_path: Any = None,
        **arguments: Any,
    ) -> None:
        if service_message_converters not in (None, ServiceMessageConverters()):
            raise NotImplementedError(
                "optgym converts messages natively; wrap the environment to change its actions"
            )
        env = None if isinstance(service, type) else env or self._id
        if isinstance(service, os.PathLike):
            options = connection_settings or ConnectionOpts()
            if env and pathlib.Path(service).name == "optgym":
                options = options.copy(update={"script_args": [f"--env={env}", *options.script_args]})
            self._program = pathlib.Path(service).absolute(), options
            self._process = ServiceProcess(*self._program)
            # A program that has died will not come back by itself.
            service, arguments = self._process.address, {"reconnect_seconds": 1, **arguments}
        defaults: dict[str, Any] = {
            "observation": None,
            "reward": None,
            "action_space": _ACTION_SPACES.get(env),
        }
        given: dict[str, Any] = defaults | without_aliases(
            arguments | ({} if service is None else {"service": service})
        )
        given["action_space"] = given["action_space"] or defaults["action_space"]
        super().__init__(env, rewards=rewards, datasets=datasets, **given)

    def _is_later(self, space: Any, rewards: Any, derived: Any) -> bool:
        return space is not None and (not self._id or super()._is_later(space, rewards, derived))

    def _initial_rewards(self, given: Iterable[Reward] | None) -> list[Reward]:
        """A service that is not optgym's has the rewards that are given, or else one for each number."""
        if self._summary["env"] in ENVIRONMENTS:
            return list(given or ())
        self._has_own_rewards = False
        numbers = (
            spec.id for spec in self.observation.spaces.values() if type(spec.default_value) in (int, float)
        )
        return list(given or map(DefaultRewardFromObservation, numbers))

    def _open(self) -> _native.Env:
        if self._program and not self._handle:
            self._start_process()
        return super()._open()

    def _start_process(self) -> None:
        if self._program and not (self._process and self._process.is_running):
            self._process = ServiceProcess(*self._program)
            self._settings = dataclasses.replace(self._settings, address=self._process.address)

    def reset(self, *arguments: Any, **named: Any) -> Any:
        """It starts the program again if that has died."""
        if self._process and not self._process.is_running:
            self.close()
        return super().reset(*arguments, **named)

    def close(self) -> None:
        super().close()
        self._process = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = state["fields"]
        if program := fields.get("_program"):
            process = fields["_process"] = ServiceProcess(*program)
            fields["_settings"] = dataclasses.replace(fields["_settings"], address=process.address)
        super().__setstate__(state)
