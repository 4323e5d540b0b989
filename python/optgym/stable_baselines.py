"""The native vector environment as Stable-Baselines3 takes one."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

try:
    from stable_baselines3.common import vec_env
except ImportError as error:
    raise ImportError("optgym.stable_baselines needs `pip install stable-baselines3`") from error

from optgym._registry import make_vec
from optgym._vector import VectorEnv
from optgym.errors import InvalidArgumentError, UnsupportedError

__all__ = ["VecEnv"]

_Indices = int | Iterable[int] | None


class VecEnv(vec_env.VecEnv):  # type: ignore[misc, unused-ignore]
    """`VecEnv("llvm-v0", 16, ...)` takes the arguments of `optgym.make_vec`, or what that has made.

    A slot whose step fails is truncated, and its info has the `error`. `MaskablePPO` finds the masks by
    itself.
    """

    def __init__(self, env: Any = None, num_envs: int = 1, **arguments: Any) -> None:
        if not isinstance(env, VectorEnv):
            env = make_vec(env, num_envs, **{"autoreset_mode": AutoresetMode.SAME_STEP, **arguments})
        if env.autoreset_mode is not AutoresetMode.SAME_STEP:
            raise InvalidArgumentError("Stable-Baselines3 needs autoreset_mode='SameStep'")
        self.envs: VectorEnv = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> Any:
        observations, info = self.envs.reset(seed=self._seeds[0], options=self._options[0] or None)
        self.reset_infos = [_row(info, slot) for slot in range(self.num_envs)]
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, Any, Any, list[dict[str, Any]]]:
        observations, rewards, terminated, truncated, info = self.envs.step(self._actions)
        infos = [_row(info, slot) for slot in range(self.num_envs)]
        for slot, own in enumerate(infos):
            own["TimeLimit.truncated"] = bool(truncated[slot] and not terminated[slot])
            if "final_obs" in own:
                self.reset_infos[slot] = {"benchmark": own.pop("benchmark", None)}
                own.update(own.pop("final_info"), terminal_observation=own.pop("final_obs"))
            if "error" in own:
                warnings.warn(f"an episode was cut short: {own['error']}", stacklevel=2)
        return observations, rewards.astype(np.float32), terminated | truncated, infos

    def action_masks(self) -> Any:
        """A row for each slot, which says for each action whether it can be taken now."""
        return self.envs.action_masks()

    def close(self) -> None:
        self.envs.close()

    def get_attr(self, attr_name: str, indices: _Indices = None) -> list[Any]:
        """The slots share their settings, so each has the same."""
        return [getattr(self.envs._template, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: _Indices = None) -> None:
        raise UnsupportedError(
            "the slots have no attributes of their own; make the environment with arguments"
        )

    def env_method(
        self, method_name: str, *arguments: Any, indices: _Indices = None, **named: Any
    ) -> list[Any]:
        """`action_masks` and `observe` are all that can be called."""
        if method_name not in ("action_masks", "observe"):
            raise UnsupportedError(
                f"a slot has action_masks and observe, but no {method_name}; use envs.fork(slot)"
            )
        rows = getattr(self.envs, method_name)(*arguments, **named)
        return [rows[slot] for slot in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: _Indices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


def _row(info: dict[str, Any], slot: int) -> dict[str, Any]:
    """One slot's info, from Gymnasium's layout."""
    keys = (key for key in info if f"_{key}" in info and info[f"_{key}"][slot])
    return {key: _row(info[key], slot) if isinstance(info[key], dict) else info[key][slot] for key in keys}
