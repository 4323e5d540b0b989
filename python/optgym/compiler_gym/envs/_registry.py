"""The ids that `make` knows, and the old `gym.make` too where that is installed."""

from __future__ import annotations

import copy
import dataclasses
import importlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from gymnasium.envs.registration import EnvSpec
from typing_extensions import Unpack

from optgym._benchmarks import reusable
from optgym._registry import ENVIRONMENTS, PRESETS
from optgym.compiler_gym._gym import gym
from optgym.compiler_gym.envs._base import CompilerEnv
from optgym.compiler_gym.envs._configured import Arguments
from optgym.spaces import _unknown

COMPILER_GYM_ENVS: list[str] = []
_SPECS: dict[str, EnvSpec] = {}

_HERE = "optgym.compiler_gym.envs"
_CLASSES = {"llvm-v0": "llvm:LlvmEnv", "gcc-v0": "gcc:GccEnv", "loop_tool-v0": "loop_tool:LoopToolEnv"}
# Gym's wrappers would hide the environment's own calls.
_PLAIN = {"order_enforce": False, "disable_env_checker": True}


def _known_to(function: Any) -> dict[str, bool]:
    """Each version of the old `gym` has more wrappers to turn off."""
    return {key: value for key, value in _PLAIN.items() if key in inspect.signature(function).parameters}


def register(
    id: str, entry_point: str | Callable[..., Any], kwargs: Mapping[str, Any] | None = None, **rest: Any
) -> None:
    """Adds an id. `entry_point` is a class, or `MODULE:CLASS`, and `kwargs` are its arguments."""
    if isinstance(entry_point, str) and entry_point.startswith(("compiler_gym.", "compiler_gym:")):
        entry_point = f"optgym.{entry_point}"
    _SPECS[id] = EnvSpec(id, entry_point, kwargs=dict(kwargs or {}), **_PLAIN | rest)
    if id not in COMPILER_GYM_ENVS:
        COMPILER_GYM_ENVS.append(id)
    if gym and id not in _old_ids():
        off = _known_to(gym.envs.registration.EnvSpec.__init__)
        gym.register(id=id, entry_point=entry_point, kwargs=dict(kwargs or {}), **off | rest)


def _old_ids() -> Mapping[str, Any]:
    registry = gym.envs.registration.registry if gym else {}
    specs: Mapping[str, Any] = getattr(registry, "env_specs", registry)
    return specs


def make(id: str, **arguments: Unpack[Arguments]) -> CompilerEnv:
    """An environment with CompilerGym's defaults: no observation, no reward, and `PassesAll` for LLVM."""
    name = id.removeprefix("optgym/")
    if name not in _SPECS:
        if name not in _old_ids():
            raise _unknown("environment", id, _SPECS)
        made: CompilerEnv = gym.make(name, **_known_to(gym.make), **arguments)
        return made
    spec, given = _SPECS[name], {key: reusable(value) for key, value in arguments.items()}
    kind: Any = spec.entry_point
    if isinstance(kind, str):
        module, _, attribute = kind.partition(":")
        kind = getattr(importlib.import_module(module), attribute)
    kwargs = copy.deepcopy(spec.kwargs) | given
    made = kind(**kwargs)
    made.unwrapped.spec = dataclasses.replace(spec, kwargs=kwargs)
    if spec.max_episode_steps:
        from optgym.compiler_gym.wrappers import TimeLimit

        return TimeLimit(made, spec.max_episode_steps)
    return made


for _id, _preset in ({name: {"env": name} for name in ENVIRONMENTS} | dict(PRESETS)).items():
    _class = _CLASSES.get(_preset["env"], "_served:ClientServiceCompilerEnv")
    register(_id, f"{_HERE}.{_class}", _preset)
