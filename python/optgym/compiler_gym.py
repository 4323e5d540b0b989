"""CompilerGym 0.2.5's calling conventions, for scripts that were written against it.

from optgym import compiler_gym        # in place of `import compiler_gym`

env = compiler_gym.make("llvm-autophase-ic-v0", benchmark="builtin-v0/json")
observation = env.reset()
observation, reward, done, info = env.step(env.action_space["-mem2reg"])
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from typing_extensions import Unpack

from optgym import errors
from optgym._benchmarks import Benchmarks
from optgym._compat import CompilerEnv as _Modern
from optgym._compat import State as CompilerEnvState
from optgym._registry import ENVIRONMENTS, PRESETS, make_as
from optgym._settings import Arguments, canonical
from optgym._views import ObservationSpec, RewardSpec

__all__ = ["COMPILER_GYM_ENVS", "CompilerEnv", "CompilerEnvState", "errors", "make"]

COMPILER_GYM_ENVS = [*ENVIRONMENTS, *PRESETS]

# CompilerGym ends the episode on these, and raises the others.
_ENDING = (
    errors.CommandFailedError,
    errors.CrashedError,
    errors.DeadlineError,
    errors.LimitExceededError,
    errors.SessionNotFoundError,
    errors.TransportError,
)

_Step = tuple[Any, Any, bool, dict[str, Any]]
_Observations = Sequence[str | ObservationSpec] | None
_Rewards = Sequence[str | RewardSpec] | None


def _count(key: str, doc: str) -> property:
    def get(env: CompilerEnv) -> int:
        return int(env.send_parameter(f"llvm.get_{key}"))

    def put(env: CompilerEnv, count: int) -> None:
        env.set_parameter(f"llvm.set_{key}", count)

    return property(get, put, doc=doc)


class CompilerEnv(_Modern):
    """`optgym.CompilerEnv`, with the `reset`, `step` and `render` of Gym 0.21 and not Gymnasium's."""

    runtime_observation_count = _count("runtimes_per_observation_count", "The samples in `Runtime`.")
    runtime_warmup_runs_count = _count("warmup_runs_count_per_runtime_observation", "The runs before them.")

    def reset(  # type: ignore[override]
        self, benchmark: Benchmarks | None = None, action_space: str | None = None
    ) -> Any:
        """Starts an episode, and returns its first observation."""
        if action_space is not None:
            self.action_space = action_space
        return _plain(super().reset(benchmark=benchmark)[0])

    def step(  # type: ignore[override]
        self, action: Any, observation_spaces: _Observations = None, reward_spaces: _Rewards = None
    ) -> _Step:
        """Returns the observation, the reward, whether the episode is done, and the info."""
        return self.multistep([action], observation_spaces, reward_spaces)

    def multistep(  # type: ignore[override]
        self, actions: Iterable[Any], observation_spaces: _Observations = None, reward_spaces: _Rewards = None
    ) -> _Step:
        """Where spaces are named, a list of their values takes the place of the environment's own.

        If the compiler fails, the episode is done, and the reward takes back what it had earned.
        """
        seen = [each if isinstance(each, str) else each.name for each in observation_spaces or ()]
        paid = [each if isinstance(each, str) else each.name for each in reward_spaces or ()]
        try:
            observation, reward, terminated, truncated, info = super().multistep(actions, seen, paid)
        except _ENDING as error:
            observation, reward = self._shape.conform(None), -(self.episode_reward or 0.0)
            values = {name: self.observation.spaces[name].default_value for name in seen}
            earned = {name: reward if name == self._settings.reward else 0.0 for name in paid}
            terminated, truncated = True, False
            info = {"error_type": type(error).__name__, "error_details": str(error)}
        else:
            values, earned = info.pop("observations", {}), info.pop("rewards", {})
        if truncated:
            info["TimeLimit.truncated"] = True
        return (
            _plain(observation) if observation_spaces is None else [values[name] for name in seen],
            (reward if self._settings.reward else None)
            if reward_spaces is None
            else [earned[n] for n in paid],
            terminated or truncated,
            info,
        )

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Seeds `action_space.sample()`, and shuffles a list of benchmarks."""
        self.action_space.seed(seed)
        if seed is not None and self._schedule:
            self._schedule.shuffle(seed)
        return [seed]

    def render(self, mode: str = "human") -> str | None:
        """Prints the environment's own observation, or with `ansi` returns it as text."""
        if mode not in ("human", "ansi"):
            raise errors.InvalidArgumentError(f"the render mode is 'human' or 'ansi', not {mode!r}")
        if self._settings.observation is None:
            raise errors.InvalidArgumentError("there is no observation space to render")
        text = str(self.observe(self._settings.observation))
        if mode == "ansi":
            return text
        print(text)
        return None


def _plain(observation: Any) -> Any:
    """CompilerGym gives numbers where Gymnasium wants arrays with no axes."""
    if isinstance(observation, dict):
        return {key: _plain(value) for key, value in observation.items()}
    return observation.item() if getattr(observation, "shape", None) == () else observation


def make(id: str, **arguments: Unpack[Arguments]) -> CompilerEnv:
    """An environment with CompilerGym's defaults: no observation, no reward, and `PassesAll` for LLVM."""
    name = id.removeprefix("optgym/")
    defaults: dict[str, Any] = {"observation": None, "reward": None}
    if preset := next((each for each in PRESETS.values() if each["env"] == name), None):
        defaults["action_space"] = preset["action_space"]
    unset = {key: value for key, value in defaults.items() if key not in PRESETS.get(name, {})}
    return make_as(CompilerEnv, id, unset | canonical(arguments))
