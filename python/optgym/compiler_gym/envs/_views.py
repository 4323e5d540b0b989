"""The views of an environment that optgym runs. What is added to them becomes an extension of that."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from optgym._extensions import Derived
from optgym.compiler_gym import _spaces
from optgym.compiler_gym._features import in_order
from optgym.compiler_gym._rewards import BuiltInReward, Reward
from optgym.compiler_gym.views import ObservationSpaceSpec, ObservationView, RewardView

if TYPE_CHECKING:
    from optgym.compiler_gym.envs._configured import ConfiguredEnv


def _as_it_is(value: Any) -> Any:
    return value


def observation_specs(
    env: ConfiguredEnv, known: dict[str, ObservationSpaceSpec]
) -> dict[str, ObservationSpaceSpec]:
    """Adds to `known` those that it lacks. A script may have changed the others."""
    for index, (name, flags) in enumerate(env._summary["observations"]):
        if name in known:
            continue
        if env._extensions and (derived := env._extensions.derived.get(name)):
            space, default = derived.space, derived.default_value
        else:
            try:
                described, default = env._open().observation_space(name)
            except ImportError:  # A graph needs NetworkX, and the other observations do not.
                described, default = ("opaque", ""), None
            space = _spaces.build(described, name)
        is_fixed, is_local = flags
        known[name] = ObservationSpaceSpec(
            name, index, space, _as_it_is, str, is_fixed, is_local, in_order(name, default)
        )
    return known


def as_extensions(spec: ObservationSpaceSpec, env: ConfiguredEnv) -> list[Derived]:
    """A derived one, after any of its bases that the environment lacks."""
    if not spec._origin:
        return []
    base, translate = spec._origin
    flags = spec.deterministic, spec.platform_dependent
    own = Derived(spec.id, base.id, _Ordered(base.id, translate), spec.space, *flags, spec.default_value)
    return [*([] if base.id in env.observation.spaces else as_extensions(base, env)), own]


class _Ordered:
    def __init__(self, base: str, translate: Callable[[Any], Any]) -> None:
        self.base, self.translate = base, translate

    def __call__(self, value: Any) -> Any:
        return self.translate(in_order(self.base, value))


class Observations(ObservationView):
    def __init__(self, env: ConfiguredEnv) -> None:
        self._env = env

    @property
    def spaces(self) -> dict[str, ObservationSpaceSpec]:  # type: ignore[override]
        env = self._env
        return (
            env._specs
            if len(env._specs) == len(env._summary["observations"])
            else observation_specs(env, env._specs)
        )

    def __getitem__(self, observation_space: str) -> Any:
        name = self._spec(observation_space).id
        return in_order(name, self._env._with_episode().observe([name])[0])

    def _add(self, spec: ObservationSpaceSpec) -> None:
        self._env._change(as_extensions(spec, self._env))
        self.spaces[spec.id] = copy.copy(spec)


class Rewards(RewardView):
    def __init__(self, env: ConfiguredEnv) -> None:
        self._env = env

    @property
    def spaces(self) -> dict[str, Reward]:  # type: ignore[override]
        env, flags = self._env, dict(self._env._summary["observations"])
        added: dict[str, Any] = env._extensions.rewards if env._extensions else {}
        offered = (
            (name, cost) for name, cost in env._summary["rewards"] if name in added or env._has_own_rewards
        )
        return {name: added.get(name) or BuiltInReward(name, cost, *flags[cost]) for name, cost in offered}

    def __getitem__(self, reward_space: str) -> float:
        name = self._spec(reward_space).name
        return self._env._with_episode().reward(name) + self._env._withheld.pop(name, 0.0)

    def reset(self, benchmark: Any, observation_view: Any) -> None:
        """The environment does this itself at each reset."""
        raise NotImplementedError("reset the environment, which resets its rewards")

    def add_space(self, space: Reward) -> None:
        self._env._change([space])
