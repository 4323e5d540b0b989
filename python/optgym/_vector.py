"""Many environments in one native call."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array
from numpy.typing import NDArray
from typing_extensions import Unpack

from optgym import _native
from optgym._benchmarks import Benchmark, to_native
from optgym._compat import CompilerEnv
from optgym._settings import Arguments
from optgym.errors import InvalidArgumentError
from optgym.spaces import _unknown

Batch = tuple[Any, NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_], dict[str, Any]]


class VectorEnv(gymnasium.vector.VectorEnv[Any, Any, Any]):
    """Copies of one environment that share its caches, and step at once on all cores.

    `reset` and `step` move every slot and wait for all. `send` and `recv` let each go at its own pace.
    A slot whose step fails is truncated, with the exception in `info["error"]`, and the others go on.
    """

    def __init__(
        self,
        env: str | None = None,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        jobs: int | None = None,
        **arguments: Unpack[Arguments],
    ) -> None:
        """`jobs` is how many slots of a batch run at a time. The default is the number of cores."""
        if num_envs < 1 or (jobs is not None and jobs < 1):
            raise InvalidArgumentError("a vector environment needs at least one slot and one job")
        modes = [mode.value for mode in AutoresetMode]
        if not isinstance(autoreset_mode, AutoresetMode) and autoreset_mode not in modes:
            raise _unknown("autoreset mode", autoreset_mode, modes)
        self.autoreset_mode = mode = AutoresetMode(autoreset_mode)
        self._template = template = CompilerEnv(env, **arguments)
        members = [*map(to_native, template._schedule.members)] if template._schedule else []
        self._slots: _native.Vector | None = _native.Vector(
            template._open(), num_envs, members, mode.value, jobs
        )

        self.num_envs, self.render_mode = num_envs, template.render_mode
        self.metadata = {**template.metadata, "autoreset_mode": mode}
        self.single_action_space: Any = template.action_space
        self.single_observation_space = template.observation_space
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        # Each slot's last observation, for a reset of only some.
        self._seen: list[Any] = [None] * num_envs
        self._needs_reset = np.ones(num_envs, np.bool_)

    def _open(self) -> _native.Vector:
        if self._slots is None:
            raise InvalidArgumentError("the vector environment is closed")
        return self._slots

    @property
    def pending(self) -> int:
        """How many results `recv` has yet to return."""
        return self._open().pending()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Starts an episode in each slot, after waiting for any results that are pending.

        `options` may hold a `reset_mask` of the slots to reset, and a `benchmark` for all slots or a list of
        one for each. A seed starts the list of benchmarks over, with each round in a random order.
        """
        self.async_reset(seed=seed, options=options)
        *_, info = self._receive(self.pending, self.num_envs)
        for error in info.get("error", ()):
            if error is not None:
                raise error
        return self._stack(self._seen), info

    def async_reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """As `reset`, but returns at once. The first observations come from `recv`."""
        slots, options = self._open(), options or {}
        for key in options.keys() - {"reset_mask", "benchmark"}:
            raise _unknown("reset option", key, ["reset_mask", "benchmark"])
        mask = np.asarray(options.get("reset_mask", np.ones(self.num_envs, np.bool_)))
        if mask.dtype != np.bool_ or mask.shape != (self.num_envs,):
            raise InvalidArgumentError(f"reset_mask must be {self.num_envs} booleans")
        benchmarks = self._one_for_each(options.get("benchmark"))
        if self.pending:
            self._receive(self.pending)
        if seed is not None:
            if not isinstance(seed, int | np.integer):
                raise InvalidArgumentError("the slots share one list of benchmarks, so they take one seed")
            super().reset(seed=int(seed))
            slots.shuffle(int(seed) % 2**64)
        slots.send_resets([(slot, benchmarks[slot]) for slot in range(self.num_envs) if mask[slot]])

    def _one_for_each(self, given: Any) -> list[_native.Benchmark | None]:
        def loaded(one: Any) -> _native.Benchmark | None:
            return None if one is None else (one if isinstance(one, Benchmark) else Benchmark(one))._loaded

        if not isinstance(given, list | tuple | np.ndarray):
            return [loaded(given)] * self.num_envs
        if len(given) != self.num_envs:
            raise InvalidArgumentError(f"there are {len(given)} benchmarks for {self.num_envs} slots")
        return [*map(loaded, given)]

    def step(self, actions: Iterable[Any]) -> Batch:
        """Takes one action in each slot, given by its position or its name."""
        if self.pending:
            raise InvalidArgumentError(f"{self.pending} results are pending: call recv() or reset() first")
        self._send(actions, range(self.num_envs), together=True)
        return self._receive(self.num_envs)

    def send(self, actions: Iterable[Any], env_ids: Iterable[int] | None = None) -> None:
        """Starts one action in each of these slots, by default all, and returns at once."""
        self._send(actions, range(self.num_envs) if env_ids is None else env_ids, together=False)

    def recv(self, count: int | None = None) -> Batch:
        """Waits for the first `count` results to be ready, by default all that are pending.

        Each array has `count` rows, and `info["env_id"]` says which slots they are from.
        """
        count = self.pending if count is None else count
        if count < 1:
            raise InvalidArgumentError("there is nothing to receive: call send() or async_reset() first")
        return self._receive(count, with_ids=True)

    def _send(self, actions: Iterable[Any], env_ids: Iterable[int], together: bool) -> None:
        listed = actions.tolist() if isinstance(actions, np.ndarray) else list(actions)
        slots = [*map(operator.index, env_ids)]
        if isinstance(actions, str) or not isinstance(listed, list) or len(listed) != len(slots):
            raise InvalidArgumentError(f"there must be one action for each of {len(slots)} slots")
        for slot in slots:
            if not 0 <= slot < self.num_envs:
                raise InvalidArgumentError(f"slot {slot} is out of range: there are {self.num_envs}")
            if self._needs_reset[slot]:
                raise InvalidArgumentError(f"slot {slot} has no episode under way: reset it first")
        self._open().send_steps(slots, listed, together)

    def _receive(self, count: int, by_slot: int = 0, with_ids: bool = False) -> Batch:
        """With `by_slot`, the info has that many rows, one for each slot and not for each result."""
        slots, values, rewards, terminated, truncated, stepped, no_effect, events = self._open().receive(
            count
        )
        conform = self._template._shape.conform
        values = [*map(conform, values)]
        for slot, value in zip(slots.tolist(), values, strict=True):
            self._seen[slot] = value
        info: dict[str, Any] = {"env_id": slots} if with_ids else {}
        if stepped.any():
            info |= {"action_had_no_effect": no_effect, "_action_had_no_effect": stepped}
        if self.autoreset_mode is AutoresetMode.DISABLED:
            self._needs_reset[slots] |= terminated | truncated
        for row, event in events:
            if "benchmark" in event:
                self._needs_reset[slots[row]] = False
            if "final_obs" in event:
                event["final_obs"] = conform(event["final_obs"])
            _add(info, event, slots[row] if by_slot else row, by_slot or count)
        return (None if by_slot else self._stack(values)), rewards, terminated, truncated, info

    def _stack(self, values: Sequence[Any]) -> Any:
        space, conform = self.single_observation_space, self._template._shape.conform
        # A slot that has yet to be reset shows the default.
        values = [conform(None) if value is None else value for value in values]
        if isinstance(space, Box):
            return np.array(values, space.dtype)
        empty: Any = create_empty_array(space, len(values))
        return concatenate(space, values, empty)

    def observe(self, name: str) -> list[Any]:
        """Any observation of every slot. None may have a result pending."""
        return self._open().observe(name)

    def action_masks(self) -> NDArray[np.bool_]:
        """A row for each slot, which says for each action whether it can be taken now."""
        everything = [True] * int(self.single_action_space.n)
        return np.array([mask or everything for mask in self._open().action_masks()])

    def fork(self, slot: int) -> CompilerEnv:
        """A single environment in the state of one slot."""
        env = self._template.fork()
        base, extensions = self._open().fork(slot)
        env._adopt(env._settings, base, extensions and extensions.copy())
        return env

    def render(self) -> tuple[Any, ...] | None:
        """Each slot's program as text, if `render_mode` is `ansi`."""
        name = self._template._summary["rendering"]
        return tuple(self.observe(name)) if self.render_mode and name else None

    def close_extras(self, **kwargs: Any) -> None:
        """Does not wait: a step that is under way finishes in the background."""
        slots, self._slots = getattr(self, "_slots", None), None
        if slots:
            slots.close()
            self._template.close()


def _add(info: dict[str, Any], event: dict[str, Any], row: int, rows: int) -> None:
    """Adds one slot's info in Gymnasium's layout: an array for each key, and a mask under `_key`."""
    for key, value in event.items():
        if isinstance(value, dict) and key != "final_obs":
            _add(info.setdefault(key, {}), value, row, rows)
        else:
            if key not in info:
                info[key] = np.zeros(rows, np.bool_) if isinstance(value, bool) else np.full(rows, None)
            info[key][row] = value
        info.setdefault(f"_{key}", np.zeros(rows, np.bool_))[row] = True
