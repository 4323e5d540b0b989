"""The ids that environments go by, here and in Gymnasium."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode
from typing_extensions import Unpack

from optgym import _native, _session
from optgym._benchmarks import reusable
from optgym._compat import CompilerEnv
from optgym._settings import Arguments, canonical
from optgym._vector import VectorEnv
from optgym.errors import InvalidArgumentError
from optgym.spaces import _unknown

ENVIRONMENTS: tuple[str, ...] = tuple(_native.environments())
"""The id of each environment, whether or not its compiler is installed."""

_OBSERVATIONS = {"": None, "autophase-": "Autophase", "ir-": "Ir"}
_REWARDS = {"ic": "IrInstructionCountOz", "codesize": "ObjectTextSizeOz"}

PRESETS: Mapping[str, Mapping[str, Any]] = {
    f"llvm-{seen}{cost}-v0": {
        "env": "llvm-v0",
        "action_space": "PassesAll",
        "reward": reward,
        **({"observation": observation} if observation else {}),
    }
    for seen, observation in _OBSERVATIONS.items()
    for cost, reward in _REWARDS.items()
}
"""CompilerGym's ids, such as `llvm-autophase-ic-v0`, with the arguments that they stand for."""

_IDS = {name: {"env": name} for name in ENVIRONMENTS} | {name: dict(of) for name, of in PRESETS.items()}

Made = TypeVar("Made", bound=CompilerEnv)


def _spec(id: str | None, arguments: Mapping[str, Any]) -> EnvSpec:
    given = {key: reusable(value) for key, value in canonical(arguments).items()}
    if id and _session.is_file(id):
        given["service"], id = _session.find(id), None
    name = (id or _native.DEFAULT_ENV).removeprefix("optgym/")
    if name not in _IDS:
        raise _unknown("environment", id, _IDS)
    preset = _IDS[name] if id else {"env": None}
    return dataclasses.replace(gymnasium.spec(f"optgym/{name}"), kwargs=preset | given)


def make_as(kind: type[Made], id: str | None, arguments: Mapping[str, Any]) -> Made:
    spec = _spec(id, arguments)
    env = kind(**spec.kwargs)
    env.spec = dataclasses.replace(
        spec, entry_point=_entry_point(kind), order_enforce=False, disable_env_checker=True
    )
    return env


def _entry_point(kind: type[CompilerEnv]) -> str:
    return "optgym:CompilerEnv" if kind is CompilerEnv else f"{kind.__module__}:{kind.__name__}"


def make(id: str | None = None, **arguments: Unpack[Arguments]) -> CompilerEnv:
    """An environment or a preset, with none of Gymnasium's wrappers around it.

    With no id it is `llvm-v0`, whatever the server at `address` has, or the `CompilationSession` that is the
    `service`. The id `FILE.py` or `FILE.py:CLASS` names one of those too.
    """
    return make_as(CompilerEnv, id, arguments)


def make_vec(
    id: str | CompilerEnv | None = None,
    num_envs: int = 1,
    *,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    jobs: int | None = None,
    **arguments: Unpack[Arguments],
) -> VectorEnv:
    """The native vector environment, as from `gymnasium.make_vec`.

    Given an environment, its slots are like that.
    """
    if isinstance(id, CompilerEnv):
        if (own := id.spec) is None:
            raise InvalidArgumentError("this environment was not made by make, so it cannot be made again")
        kept = {key: value for key, value in own.kwargs.items() if key != "env"}
        spec = _spec(own.kwargs["env"], kept | canonical(arguments))
    else:
        spec = _spec(id, arguments)
    spec.kwargs |= {"num_envs": num_envs, "autoreset_mode": autoreset_mode, "jobs": jobs}
    envs = VectorEnv(**spec.kwargs)
    envs.spec = spec
    return envs


def register_all() -> None:
    for name, arguments in _IDS.items():
        if f"optgym/{name}" not in gymnasium.registry:
            one, many = _entry_point(CompilerEnv), "optgym:VectorEnv"
            gymnasium.register(f"optgym/{name}", one, vector_entry_point=many, kwargs=arguments)
