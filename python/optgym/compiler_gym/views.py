"""`env.observation` and `env.reward`."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from optgym.compiler_gym._rewards import Reward
from optgym.errors import InvalidArgumentError, OptgymError
from optgym.spaces import _unknown

__all__ = ["ObservationSpaceSpec", "ObservationView", "RewardView"]


@dataclasses.dataclass(repr=False)
class ObservationSpaceSpec:
    """A named kind of observation.

    `translate` makes one of what the service sends, and `to_string` shows it.
    """

    id: str
    index: int
    space: Any
    translate: Callable[[Any], Any] = dataclasses.field(compare=False)
    to_string: Callable[[Any], str] = dataclasses.field(compare=False)
    deterministic: bool
    platform_dependent: bool
    default_value: Any = dataclasses.field(compare=False)

    # For a derived one, its base and its own function.
    _origin = None  # type: tuple[ObservationSpaceSpec, Callable[[Any], Any]] | None

    @property
    def name(self) -> str:
        """optgym's word for `id`."""
        return self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"ObservationSpaceSpec({self.id})"

    @classmethod
    def from_proto(cls, index: int, proto: Any) -> ObservationSpaceSpec:
        """From an `ObservationSpace` message."""
        from optgym.compiler_gym.service.proto.py_converters import message_default_converter as convert

        try:
            space = convert(proto.space)
        except ValueError as error:
            raise InvalidArgumentError(
                f"Error interpreting description of observation space '{proto.name}'.\n{error}"
            ) from error
        flags = proto.deterministic, proto.platform_dependent
        return cls(proto.name, index, space, convert, str, *flags, convert(proto.default_observation))

    def make_derived_space(
        self,
        id: str,
        translate: Callable[[Any], Any],
        space: Any = None,
        deterministic: bool | None = None,
        default_value: Any = None,
        platform_dependent: bool | None = None,
        to_string: Callable[[Any], str] | None = None,
    ) -> ObservationSpaceSpec:
        """One whose observations are `translate` of this one's. What is not given is as for this one."""
        derived = ObservationSpaceSpec(
            id,
            self.index,
            self.space if space is None else space,
            lambda sent: translate(self.translate(sent)),
            to_string or self.to_string,
            self.deterministic if deterministic is None else deterministic,
            self.platform_dependent if platform_dependent is None else platform_dependent,
            translate(copy.deepcopy(self.default_value)) if default_value is None else default_value,
        )
        derived._origin = self, translate
        return derived


class _View:
    """`view[name]` and `view.name()` give a value for the current state. Iterating gives the names."""

    spaces: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Callable[[], Any]:
        if name.startswith("_") or name == "spaces" or name not in self.spaces:
            raise AttributeError(name)
        return functools.partial(self.__getitem__, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.spaces)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.spaces]


class ObservationView(_View):
    """The observations that `raw_step` gives. `spaces` are their messages, or their specs."""

    def __init__(self, raw_step: Callable[..., Any], spaces: Iterable[Any]) -> None:
        if not (spaces := list(spaces)):
            raise InvalidArgumentError("No observation spaces")
        self._raw_step = raw_step
        specs = (
            each if isinstance(each, ObservationSpaceSpec) else ObservationSpaceSpec.from_proto(at, each)
            for at, each in enumerate(spaces)
        )
        self.spaces = {spec.id: spec for spec in specs}

    def _spec(self, name: str) -> ObservationSpaceSpec:
        if name not in self.spaces:
            raise _unknown("observation", name, self.spaces)
        spec: ObservationSpaceSpec = self.spaces[name]
        return spec

    def __getitem__(self, observation_space: str) -> Any:
        asked = [self._spec(observation_space)]
        observations, _, done, info = self._raw_step(actions=[], observation_spaces=asked, reward_spaces=[])
        if done:
            details = f": {info['error_details']}" if info.get("error_details") else ""
            raise OptgymError(f"Failed to compute observation '{observation_space}'{details}")
        if len(observations) != 1:
            raise OptgymError(
                f"Expected 1 '{observation_space}' observation but the service returned {len(observations)}"
            )
        return observations[0]

    def add_derived_space(self, id: str, base_id: str, **arguments: Any) -> None:
        """Adds an observation that is computed from another, as `ObservationSpaceSpec.make_derived_space`
        says.
        """
        self._add(self._spec(base_id).make_derived_space(id=id, **arguments))

    def _add(self, spec: ObservationSpaceSpec) -> None:
        self.spaces[spec.id] = spec

    def __repr__(self) -> str:
        return f"ObservationView[{', '.join(sorted(self.spaces))}]"


class RewardView(_View):
    """What each of these rewards has earned since it was last asked."""

    def __init__(self, spaces: Iterable[Reward], observation_view: Any) -> None:
        self.spaces = {space.name: space for space in spaces}
        self.previous_action: Any = None
        self._observation_view = observation_view

    def _spec(self, name: str) -> Reward:
        if not self.spaces:
            raise InvalidArgumentError("No reward spaces")
        if name not in self.spaces:
            raise _unknown("reward", name, self.spaces)
        space: Reward = self.spaces[name]
        return space

    def __getitem__(self, reward_space: str) -> float:
        space, view = self._spec(reward_space), self._observation_view
        return space.update(self.previous_action, [view[name] for name in space.observation_spaces], view)

    def reset(self, benchmark: Any, observation_view: Any) -> None:
        """Tells each reward that an episode has started."""
        self.previous_action = None
        for space in self.spaces.values():
            space.reset(benchmark, observation_view)

    def add_space(self, space: Reward) -> None:
        """Adds a reward, in the place of any of its name."""
        self.spaces[space.name] = space
