"""`optgym.CompilerEnv` with the calls of CompilerGym and of Gym 0.21."""

from __future__ import annotations

import abc
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from typing_extensions import Self

from optgym import _native, errors
from optgym._benchmarks import Benchmarks
from optgym.compiler_gym import _spaces, _validation
from optgym.compiler_gym._features import in_order
from optgym.compiler_gym._gym import base
from optgym.compiler_gym._states import CompilerEnvState
from optgym.compiler_gym.datasets import Benchmark
from optgym.compiler_gym.envs._configured import ConfiguredEnv
from optgym.compiler_gym.errors import (
    BenchmarkInitError,
    _NoBenchmarkError,
)

_OldEnv: Any = base("Env")
# CompilerGym ends the episode on these, and raises the others.
_ENDING = (
    errors.CommandFailedError,
    errors.CrashedError,
    errors.DeadlineError,
    errors.IoError,
    errors.LimitExceededError,
    errors.SessionNotFoundError,
    errors.TransportError,
)
UNCHANGED: Any = type("Unchanged", (), {"__repr__": lambda _: "UNCHANGED"})()

Step = tuple[Any, Any, bool, dict[str, Any]]
Spaces = Sequence[Any] | None


class Versions(NamedTuple):
    service_version: str
    compiler_version: str


class Service(NamedTuple):
    """Where an open environment runs: at `url`, or with none in this process."""

    url: str | None

    @property
    def connection(self) -> Service:
        return self


def _count(key: str, default: int, doc: str) -> property:
    def get(env: CompilerEnv) -> int:
        if not env.in_episode:
            return int(dict(env._settings.parameters).get(f"llvm.set_{key}", default))
        return int(env.send_parameter(f"llvm.get_{key}"))

    def put(env: CompilerEnv, count: int) -> None:
        env.set_parameter(f"llvm.set_{key}", count)

    return property(get, put, doc=doc)


class CompilerEnv(ConfiguredEnv, _OldEnv, metaclass=abc.ABCMeta):  # type: ignore[misc]
    """`optgym.CompilerEnv`, with CompilerGym's `reset`, `step`, spaces and views.

    A wrapper counts as one too.
    """

    runtime_observation_count = _count("runtimes_per_observation_count", 1, "The samples in `Runtime`.")
    runtime_warmup_runs_count = _count(
        "warmup_runs_count_per_runtime_observation", 0, "The runs before them."
    )

    def reset(  # type: ignore[override]
        self,
        benchmark: Benchmarks | None = None,
        action_space: str | None = None,
        observation_space: Any = UNCHANGED,
        reward_space: Any = UNCHANGED,
        timeout: float = 300,
    ) -> Any:
        """Starts an episode, and returns its first observation. What is given stays for later episodes."""
        if action_space is not None:
            self.action_space = action_space
        if observation_space is not UNCHANGED:
            self.observation_space = observation_space
        if reward_space is not UNCHANGED:
            self.reward_space = reward_space
        benchmark = self._resolved(benchmark)
        _native.set_deadline(timeout)
        try:
            observation, _ = super().reset(benchmark=benchmark)
        except BenchmarkInitError:
            raise
        except errors.InvalidBenchmarkError as error:
            raise BenchmarkInitError(str(error)) from error
        except errors.BenchmarkNotFoundError as error:
            raise _NoBenchmarkError(str(error)) from error
        finally:
            _native.set_deadline(None)
        chosen = benchmark if benchmark is not None else self._schedule and self._schedule.only
        self._in_use = chosen if isinstance(chosen, Benchmark) else None
        self._earned, self._began, self._withheld = 0.0, time.time(), {}
        return self._plain(observation)

    def _plain(self, observation: Any) -> Any:
        """CompilerGym gives numbers where Gymnasium wants arrays with no axes."""
        if isinstance(observation, dict):
            name = self._settings.observation
            plain = {
                key: each.item() if getattr(each, "shape", None) == () else each
                for key, each in observation.items()
            }
            return in_order(name, plain) if isinstance(name, str) else plain
        return observation.item() if getattr(observation, "shape", None) == () else observation

    def step(  # type: ignore[override]
        self,
        action: Any,
        observation_spaces: Spaces = None,
        reward_spaces: Spaces = None,
        observations: Spaces = None,
        rewards: Spaces = None,
        timeout: float = 300,
    ) -> Step:
        """Returns the observation, the reward, whether the episode is done, and the info."""
        # Before `multistep`, CompilerGym's `step` took lists.
        is_several = isinstance(action, list) and isinstance(self.action_space, _spaces.Discrete)
        return self.multistep(
            action if is_several else [action],
            observation_spaces,
            reward_spaces,
            observations,
            rewards,
            timeout,
        )

    def multistep(  # type: ignore[override]
        self,
        actions: Iterable[Any],
        observation_spaces: Spaces = None,
        reward_spaces: Spaces = None,
        observations: Spaces = None,
        rewards: Spaces = None,
        timeout: float = 300,
    ) -> Step:
        """Where spaces are named, a list of their values takes the place of the environment's own.

        `observations` and `rewards` are older words for the same. If the compiler fails or takes over
        `timeout` seconds, the episode is done, and each reward gives its `reward_on_error`.
        """
        seen, paid = observations or observation_spaces, rewards or reward_spaces
        names = [*map(self._observation_name, seen or ())], [*map(self._reward_name, paid or ())]
        own = self._settings.reward
        self._with_episode()
        space = super().action_space
        _native.set_deadline(timeout)
        try:
            observation, reward, terminated, truncated, info = super().multistep(actions, *names)
        except _ENDING as error:
            lost = {
                name: self.reward.spaces[name].reward_on_error(self._earned or 0.0)
                for name in filter(None, [own, *names[1]])
            }
            observation, reward, terminated, truncated = (
                self._shape.conform(None),
                lost.get(own or "", 0.0),
                True,
                False,
            )
            info = {"error_type": type(error).__name__, "error_details": str(error)}
            values, earned = {name: self.observation.spaces[name].default_value for name in names[0]}, lost
        else:
            values, earned = info.pop("observations", {}), info.pop("rewards", {})
            info["new_action_space"] = super().action_space is not space
            if own:
                reward += self._withheld.pop(own, 0.0)
                if own in earned:
                    earned[own] = reward
                elif paid is not None:
                    self._withheld[own] = reward
        finally:
            _native.set_deadline(None)
        if truncated:
            info["TimeLimit.truncated"] = True
        if paid is None and own and "error_type" not in info:
            self._earned = (self.episode_reward or 0.0) + (reward if self._earned is not None else 0.0)
        return (
            self._plain(observation) if seen is None else [in_order(name, values[name]) for name in names[0]],
            (reward if own else None) if paid is None else [earned[name] for name in names[1]],
            terminated or truncated,
            info,
        )

    def raw_step(
        self,
        actions: Iterable[Any],
        observation_spaces: Sequence[Any],
        reward_spaces: Sequence[Any],
        timeout: float = 300,
    ) -> Step:
        """`multistep` that always gives lists, and that no subclass has changed."""
        return CompilerEnv.multistep(
            self, actions, list(observation_spaces), list(reward_spaces), timeout=timeout
        )

    @property
    def episode_reward(self) -> float | None:
        """The sum of the rewards that steps have returned as the environment's own. It can be assigned."""
        own = super().episode_reward
        return own if own is None or self._earned is None else self._earned

    @episode_reward.setter
    def episode_reward(self, reward: float | None) -> None:
        self._earned = reward

    @property
    def episode_walltime(self) -> float:
        """The seconds since the reset."""
        return time.time() - self._began if self._began else 0.0

    @property
    def state(self) -> CompilerEnvState:  # type: ignore[override]
        """The episode so far."""
        benchmark = self.benchmark and self.benchmark.uri
        return CompilerEnvState(benchmark, self.commandline(), self.episode_reward, self.episode_walltime)

    def apply(self, state: Any) -> None:
        """Starts an episode on the state's benchmark, and takes its actions."""
        CompilerEnv.reset(self, self.benchmark if self.benchmark == state.benchmark else state.benchmark)
        _, _, _, info = CompilerEnv.multistep(self, self.commandline_to_actions(state.commandline))
        if "error_type" in info:
            raise errors.InvalidArgumentError(f"the state cannot be applied: {info['error_details']}")

    def validate(self, state: CompilerEnvState | None = None) -> _validation.ValidationResult:  # type: ignore[override]
        """Checks the program as it is now. A `state` is played in a fork, and its reward is checked too."""
        if state is None:
            self._with_episode()
        return _validation.validate(self, state)

    def fork(self) -> Self:
        """An independent copy in the same state. Without an episode, one is started first."""
        if not self.in_episode and self._schedule:
            self.reset()
        return super().fork()

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Seeds `action_space.sample()`, and shuffles a list of benchmarks."""
        self.action_space.seed(seed)
        if seed is not None and self._schedule:
            self._schedule.shuffle(seed)
        return [seed]

    def render(self, mode: str = "human") -> str | None:
        """Prints the environment's own observation, or with `ansi` returns it as text."""
        if mode not in ("human", "ansi"):
            raise errors.InvalidArgumentError(f"Invalid mode: {mode}; it is 'human' or 'ansi'")
        text = self._rendering()
        if mode == "ansi":
            return text
        print(text)
        return None

    def _rendering(self) -> str:
        if self._settings.observation is None:
            raise errors.InvalidArgumentError("Cannot call render() when no observation space is used")
        spec = self.observation_space_spec
        return str(
            spec.to_string(self.observation[spec.id]) if spec else self.observe(self._settings.observation)
        )

    def send_param(self, key: str, value: str, resend_on_reset: bool = False) -> str:
        """Sends a session parameter, and returns the reply."""
        return self.send_params((key, value), resend_on_reset=resend_on_reset)[0]

    def send_params(self, *params: tuple[str, str], resend_on_reset: bool = False) -> list[str]:
        """Sends each key and value in turn. With `resend_on_reset`, later episodes get them too."""
        self._with_episode()
        replies = []
        for key, value in params:
            if resend_on_reset:
                with super().fork() as fork:
                    replies.append(fork.send_parameter(key, value))
                self.set_parameter(key, value)
            else:
                replies.append(self.send_parameter(key, value))
        return replies

    @property
    def service(self) -> Service | None:
        """`None` once the environment is closed."""
        return self._handle and Service(self._settings.address)

    @property
    def versions(self) -> Versions:
        return Versions(self._open().service_version(), self.compiler_version)

    @property
    def version(self) -> str:
        """That of the service."""
        return self.versions.service_version

    def __str__(self) -> str:
        return f"<{type(self).__name__}{f'<{self._spec.id}>' if self._spec else ' instance'}>"
