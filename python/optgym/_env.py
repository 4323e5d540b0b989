"""An environment as Gymnasium sees it, with forks and pickles."""

from __future__ import annotations

import copy
import dataclasses
import json
import warnings
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, overload

import cloudpickle
import gymnasium
import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray
from typing_extensions import Self, Unpack

from optgym import _native, spaces
from optgym._benchmarks import Benchmark, Benchmarks, Schedule, load, reusable
from optgym._extensions import Derived, Extensions, Reward, take_extensions
from optgym._result import SearchResult
from optgym._settings import (
    Arguments,
    Settings,
    Shape,
    as_text,
    canonical,
    without_aliases,
)
from optgym.errors import InvalidArgumentError, UnsupportedError

Transition = tuple[Any, float, bool, bool, dict[str, Any]]

_PICKLE_FORMAT = 1
# What a copy gets from its own native environment.
_DERIVED = ("_handle", "_summary", "_shape")


class Score(NamedTuple):
    """An episode's figure for one reward, which its step rewards sum to, and the costs behind it."""

    value: float
    initial: float
    current: float
    baseline: float | None
    baseline_gains_nothing: bool


class Verdict(NamedTuple):
    """Whether a program still does what the original did. `status` is `passed`, `failed` or `not_run`."""

    status: str
    detail: str

    def okay(self) -> bool:
        """Whether nothing was found wrong."""
        return self.status != "failed"

    def __bool__(self) -> bool:
        return self.status == "passed"


class _ByValue(NamedTuple):
    """It is unpickled as `value`, with the code of any lambda or local class in that."""

    value: Any

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return cloudpickle.loads, (cloudpickle.dumps(self.value),)


class GymEnv(gymnasium.Env[Any, Any]):
    """The Gymnasium half of `CompilerEnv`."""

    metadata = {"render_modes": ["ansi"], "render_fps": 1}  # noqa: RUF012
    _extensions: Extensions | None = None

    def __init__(self, env: str | None = None, **arguments: Unpack[Arguments]) -> None:
        """`env` is an id such as `llvm-v0`. With an `address`, it may be left to the server."""
        given = canonical(arguments)
        benchmark, self.render_mode = given.pop("benchmark", None), given.pop("render_mode", None)
        if self.render_mode not in (None, "ansi"):
            raise InvalidArgumentError(f"the only render_mode is 'ansi', not {self.render_mode!r}")
        self._spec: EnvSpec | None = None
        # The arguments that have changed since, for `spec` to make the environment as it is now.
        self._changes: dict[str, Any] = {}
        self._actions: Space[Any] | None = None
        self._handle: _native.Env | None = None
        env = env or ("" if given.get("address") or given.get("service") else _native.DEFAULT_ENV)
        added = take_extensions(given)
        settings = Settings(env).with_changes(**given)
        base = settings.open()
        default_benchmark, _ = _native.start_of(base.summary()["env"])
        benchmark = default_benchmark if benchmark is None else benchmark
        self._schedule = None if benchmark is None else Schedule(benchmark)
        self._adopt(settings, base, Extensions().plus(added, base.summary()) if added else None)

    def _adopt(self, settings: Settings, base: _native.Env, extensions: Extensions | None) -> _native.Env:
        """Takes on a fork of `base` under these settings. On an error nothing changes."""
        summary = base.summary()
        _, actions_follow_benchmark = _native.start_of(summary["env"])
        # Agents read the action space before the first reset.
        if actions_follow_benchmark and self._schedule and not base.checkpoint():
            base.reset(load(self._schedule.members[0])._loaded)
        settings = settings.resolved(summary)
        handle = settings.configure(base, extensions)
        shape, actions = Shape(handle, settings.observation), self._newer_actions(handle)
        if settings.action_histogram and isinstance(actions, gymnasium.spaces.Discrete):
            shape.append_counts(int(actions.n))
        self._settings, self._summary, self._handle = settings, handle.summary(), handle
        self._shape, self._actions, self._extensions = shape, actions, extensions
        return handle

    def _newer_actions(self, handle: _native.Env) -> Space[Any] | None:
        """The action space. If that is as it was, so is the object, with its random state."""
        if not (changed := handle.changed_action_space()):
            return self._actions
        old, new = self._actions, spaces._build(changed[1])
        if isinstance(new, spaces.NamedDiscrete):
            new.name = changed[0]
        vars(new)["_described"] = changed[::-1]
        if old == new and hasattr(old, "names") == hasattr(new, "names"):
            return old
        if old is not None:
            new._np_random = old._np_random
        return new

    def _open(self) -> _native.Env:
        """The native environment. One that was closed opens again."""
        return self._handle or self._adopt(self._settings, self._settings.open(), self._extensions)

    def _change(self, added: Iterable[Derived | Reward] = (), **changes: Any) -> None:
        """`added` are extensions to keep as they are, where any among `changes` are copied."""
        added, extensions = [*added, *take_extensions(changes)], self._extensions
        if added:
            extensions = (extensions or Extensions()).plus(added, self._summary)
        settings = self._settings.with_changes(**changes)
        self._adopt(settings, settings.open() if "action_space" in changes else self._open(), extensions)
        self._changes |= changes

    @property
    def action_space(self) -> Any:
        """The actions that can be taken now. Assigning a name picks another space, and ends the episode."""
        if self._handle:
            self._actions = self._newer_actions(self._handle)
        if self._summary["has_mask"] and isinstance(self._actions, spaces.NamedDiscrete):
            self._actions._masks = weakref.WeakMethod(self.action_masks)
        return self._actions

    @action_space.setter
    def action_space(self, space: str | Space[Any]) -> None:
        if isinstance(space, str):
            self._change(action_space=space)
        else:
            self._actions = space

    @property
    def observation_space(self) -> Any:
        """What resets and steps return. Assigning a name, or several, picks another."""
        return self._shape.space

    @observation_space.setter
    def observation_space(self, space: str | Derived | Sequence[str | Derived] | Space[Any] | None) -> None:
        if isinstance(space, Space):
            self._shape.space = space
        else:
            self._change(observation=space)

    @property
    def spec(self) -> EnvSpec | None:
        """What `spec.make()` needs to make this environment again, as it is now."""
        if self._spec is None:
            return None
        arguments = without_aliases(self._spec.kwargs) | self._changes
        if added := self._extensions:
            arguments["extensions"] = [*added.derived.values(), *added.rewards.values()]
        observed = self._settings.observation
        names = {*(observed if isinstance(observed, tuple) else [observed])}
        names.add(dict(self._summary["rewards"]).get(self._settings.reward))
        varies = any(name in names and not is_fixed for name, (is_fixed, _) in self._summary["observations"])
        return dataclasses.replace(self._spec, kwargs=arguments, nondeterministic=varies)

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec

    @property
    def benchmark(self) -> Any:
        """The episode's `Benchmark`, or the next one's. An assignment takes effect at the next reset."""
        if self._handle and self._handle.checkpoint() and (loaded := self._handle.benchmark()):
            return Benchmark._of(loaded)
        return self._schedule and self._schedule.only

    @benchmark.setter
    def benchmark(self, benchmarks: Benchmarks) -> None:
        benchmarks = reusable(benchmarks)
        self._follow(Schedule(benchmarks), benchmarks)

    def _follow(self, schedule: Schedule, given: Benchmarks) -> None:
        self._schedule, self._changes["benchmark"] = schedule, schedule.only or given

    def reset(
        self,
        *,
        seed: int | None = None,
        options: dict[str, Any] | None = None,
        benchmark: Benchmarks | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Starts an episode, on the `benchmark` that is given here or in `options`, or else on the next.

        A new benchmark stays for later episodes, unless it interrupts a list. A seed starts the list over,
        with each round in a random order. If the episode cannot start, the old one goes on.
        """
        super().reset(seed=seed)
        for key in (options or {}).keys() - {"benchmark"}:
            warnings.warn(f"reset() ignores the option {key!r}; it takes only 'benchmark'", stacklevel=2)
        benchmark = reusable((options or {}).get("benchmark") if benchmark is None else benchmark)
        schedule = self._schedule if benchmark is None else Schedule(benchmark)
        if schedule is None:
            raise InvalidArgumentError(
                "there is no benchmark; name one when you make or reset the environment"
            )
        if seed is not None:
            for each in filter(None, (schedule, self._schedule)):
                each.shuffle(seed)
        chosen = schedule.advance()
        observation = self._open().reset(chosen._loaded)
        interrupts_list = schedule.only and self._schedule and not self._schedule.only
        if benchmark is not None and not interrupts_list:
            self._follow(schedule, benchmark)
        return self._shape.conform(observation), {"benchmark": chosen.name}

    def step(self, action: Any) -> Transition:
        """Takes one action, given by its position or its name. If it fails, the episode is as it was.

        An episode with nothing to decide ends at its first step, whatever the action.
        """
        # The compiler has just had the CPU's caches, so each Python call here would cost microseconds.
        transition = (self._handle or self._open()).step(action)
        if self._shape.is_plain and transition[0] is not None:
            return transition
        return self._shape.conform(transition[0]), *transition[1:]

    def multistep(
        self, actions: Iterable[Any], observations: Sequence[str] = (), rewards: Sequence[str] = ()
    ) -> Transition:
        """Takes all the actions in one call, or on an error none, and observes only after the last.

        Further `observations` and `rewards` come in the same call, in the info's dicts of those names.
        """
        if any(isinstance(each, str) for each in (actions, observations, rewards)):
            raise InvalidArgumentError("multistep takes lists, and one of these is a string")
        transition, values, earned = self._open().multistep(list(actions), [*observations], [*rewards])
        observation, reward, terminated, truncated, info = transition
        if observations:
            info["observations"] = dict(zip(observations, values, strict=True))
        if rewards:
            info["rewards"] = dict(zip(rewards, earned, strict=True))
        return self._shape.conform(observation), reward, terminated, truncated, info

    @overload
    def observe(self, names: str) -> Any: ...
    @overload
    def observe(self, names: list[str] | tuple[str, ...]) -> dict[str, Any]: ...
    def observe(self, names: str | Sequence[str]) -> Any:
        """Any observation of the current state, or a dict of several. A number is a plain number."""
        if isinstance(names, str):
            return self._open().observe([names])[0]
        return dict(zip(names, self._open().observe([*names]), strict=True))

    def action_masks(self) -> NDArray[np.bool_]:
        """For each action, whether it can be taken now. sb3-contrib's `MaskablePPO` calls this."""
        handle = self._open()
        mask = handle.action_mask() if handle.has_episode() else None
        return np.ones(self.action_space.n, np.bool_) if mask is None else np.array(mask)

    def result(self, objective: str | None = None) -> SearchResult:
        """The episode, measured and validated, as a result that can be saved, replayed or put in a recipe."""
        return SearchResult._of(json.loads(_native.result_of(self._open(), objective)))

    def score(self, reward: str | None = None) -> Score:
        """The whole episode's figure for a reward, by default the environment's own."""
        if not (reward := reward or self._settings.reward):
            raise InvalidArgumentError("the environment has no reward; name one")
        return Score(*self._open().score(reward))

    def validate(self) -> Verdict:
        """Runs the program as it is now, and compares it with the unoptimised one."""
        return Verdict(**self._open().validate())

    def send_parameter(self, key: str, value: object = "") -> str:
        """Sends a session parameter to this episode, and returns the reply."""
        return self._open().send_parameter(key, as_text(value))

    def set_parameter(self, key: str, value: object) -> None:
        """Sends a session parameter to this episode, if there is one, and to every later one.

        It takes the place of an earlier value, except where values add up, as those of `llvm.add_action` do.
        """
        handle = self._open()
        handle.set_parameter(key, as_text(value))
        kept = tuple(handle.parameters())
        self._settings = dataclasses.replace(self._settings, parameters=kept)
        self._changes["parameters"] = kept

    def render(self) -> Any:
        """The program as text, if `render_mode` is `ansi`."""
        name = self._summary["rendering"]
        return (self.observe(name) if name else "") if self.render_mode else None

    def close(self) -> None:
        """Ends the episode, and the workers if nothing else uses them. A reset starts again."""
        handle, self._handle = self._handle, None
        if handle:
            handle.close()

    def fork(self) -> Self:
        """An independent copy in the same state. `copy.deepcopy` does this under Gymnasium's wrappers too."""
        return copy.deepcopy(self)

    def _clone(self, base: _native.Env | None, memo: dict[int, Any]) -> Self:
        clone = memo[id(self)] = type(self).__new__(type(self))
        shared = {key: vars(self)[key] for key in (*_DERIVED, "_settings", "_spec")}
        own = {key: value for key, value in vars(self).items() if key not in shared}
        vars(clone).update(copy.deepcopy(own, memo), **shared)
        clone._handle, clone._shape = base, copy.copy(self._shape)
        clone._shape.space = copy.deepcopy(self._shape.space, memo)
        return clone

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        fork = self._handle and self._handle.fork()
        if fork and self._extensions:
            memo[id(self._extensions)] = fork.extensions()
        return self._clone(fork, memo)

    __copy__ = fork

    def __getstate__(self) -> dict[str, Any]:
        handle, episode = self._handle, None
        if handle and (checkpoint := handle.checkpoint()) and (loaded := handle.benchmark()):
            episode = (
                Benchmark._of(loaded),
                checkpoint,
                handle.action_names(),
                handle.compiler_version(),
            )
        fields: Any = {key: value for key, value in vars(self).items() if key not in _DERIVED}
        if self._extensions or self._settings.service:
            fields = _ByValue(fields)
        return {"format_version": _PICKLE_FORMAT, "fields": fields, "episode": episode}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format_version"] > _PICKLE_FORMAT:
            raise UnsupportedError("the environment was pickled by a newer optgym; upgrade this one")
        fields = state["fields"]
        vars(self).update(fields.value if isinstance(fields, _ByValue) else fields)
        base = self._settings.open()
        if state["episode"]:
            benchmark, checkpoint, names, compiler = state["episode"]
            base.restore(benchmark._loaded, checkpoint)
            if (current := base.compiler_version()) != compiler:
                message = f"the episode was pickled under compiler {compiler}, and this is {current}"
                if base.action_names() != names:
                    raise UnsupportedError(f"{message}, whose actions differ")
                warnings.warn(f"{message}, so its state may differ", stacklevel=2)
        self._adopt(self._settings, base, self._extensions)
