"""The bases of all wrappers."""

from __future__ import annotations

import abc
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import Space
from typing_extensions import Self

from optgym.compiler_gym._gym import base
from optgym.compiler_gym._spaces import _OldSpace
from optgym.compiler_gym.envs._base import CompilerEnv, Spaces, Step

_OldWrapper: Any = base("Wrapper")


def _passed_on(name: str) -> Any:
    return property(lambda self: getattr(self.env, name), lambda self, value: setattr(self.env, name, value))


def _space(name: str) -> Any:
    """A space that is assigned is the wrapper's own. A name picks one of the environment's."""

    def put(self: CompilerEnvWrapper, space: Any) -> None:
        if isinstance(space, Space | _OldSpace):
            setattr(self, f"_own_{name}", space)
        else:
            setattr(self.env, name, space)

    return property(lambda self: vars(self).get(f"_own_{name}") or getattr(self.env, name), put)


class CompilerEnvWrapper(_OldWrapper, metaclass=abc.ABCMeta):  # type: ignore[misc]
    """Passes all calls on to `env`. A subclass changes steps by overriding `multistep`.

    Assigning to any of the environment's properties assigns to that of `env`.
    """

    action_space, observation_space = _space("action_space"), _space("observation_space")
    # The old `gym` has attributes of these names, which would hide the environment's.
    spec, reward_range, metadata, unwrapped = map(
        _passed_on, ["spec", "reward_range", "metadata", "unwrapped"]
    )
    render_mode, np_random = map(_passed_on, ["render_mode", "np_random"])

    def __init__(self, env: Any) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_inner = "env" in vars(self) and not hasattr(type(self), name) and name not in vars(self)
        if is_inner and isinstance(getattr(type(self.env.unwrapped), name, None), property):
            setattr(self.env, name, value)
        else:
            super().__setattr__(name, value)

    def reset(self, *arguments: Any, **named: Any) -> Any:
        return self.env.reset(*arguments, **named)

    def step(
        self,
        action: Any,
        observation_spaces: Spaces = None,
        reward_spaces: Spaces = None,
        observations: Spaces = None,
        rewards: Spaces = None,
        **named: Any,
    ) -> Step:
        is_several = isinstance(action, list) and hasattr(self.action_space, "n")
        named |= {
            "observation_spaces": observations or observation_spaces,
            "reward_spaces": rewards or reward_spaces,
        }
        return self.multistep(action if is_several else [action], **named)

    def multistep(self, actions: Iterable[Any], *arguments: Any, **named: Any) -> Step:
        step: Step = self.env.multistep(actions, *arguments, **named)
        return step

    def fork(self) -> Self:
        """A copy of the wrapper, with lists, dicts, sets and arrays of its own, around a fork of `env`."""
        fork = object.__new__(type(self))
        mutable = {
            key: each for key, each in vars(self).items() if isinstance(each, list | dict | set | np.ndarray)
        }
        fork.__dict__.update(
            vars(self) | {key: each.copy() for key, each in mutable.items()}, env=self.env.fork()
        )
        return fork

    def __copy__(self) -> Self:
        return self.fork()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.fork()

    def render(self, mode: str = "human") -> Any:
        return self.env.render(mode)

    def seed(self, seed: int | None = None) -> Any:
        self.action_space.seed(seed)
        return self.env.seed(seed)

    def close(self) -> None:
        self.env.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}{self.env}>"

    __str__ = __repr__


CompilerEnv.register(CompilerEnvWrapper)


class ActionWrapper(CompilerEnvWrapper):
    """Changes each action on its way to `env`."""

    def multistep(self, actions: Iterable[Any], *arguments: Any, **named: Any) -> Step:
        return super().multistep([*map(self.action, actions)], *arguments, **named)

    def action(self, action: Any) -> Any:
        """The action of `env` that one of the wrapper's stands for."""
        raise NotImplementedError

    def reverse_action(self, action: Any) -> Any:
        """The inverse."""
        raise NotImplementedError


class ObservationWrapper(CompilerEnvWrapper):
    """Changes what resets and steps observe."""

    def reset(self, *arguments: Any, **named: Any) -> Any:
        return self.convert_observation(super().reset(*arguments, **named))

    def multistep(self, actions: Iterable[Any], *arguments: Any, **named: Any) -> Step:
        observation, *rest = super().multistep(actions, *arguments, **named)
        return self.convert_observation(observation), *rest

    @abc.abstractmethod
    def convert_observation(self, observation: Any) -> Any:
        """What the agent sees in its place."""


class RewardWrapper(CompilerEnvWrapper):
    """Changes what steps earn, and `episode_reward` with that."""

    def multistep(self, actions: Iterable[Any], *arguments: Any, **named: Any) -> Step:
        observation, reward, done, info = super().multistep(actions, *arguments, **named)
        if reward is None:
            return observation, reward, done, info
        converted = self.convert_reward(reward)
        if self.episode_reward is not None and not isinstance(reward, list):
            self.episode_reward += converted - reward
        return observation, converted, done, info

    @abc.abstractmethod
    def convert_reward(self, reward: Any) -> Any:
        """What the agent earns in its place."""
