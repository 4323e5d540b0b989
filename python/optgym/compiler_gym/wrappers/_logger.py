"""CompilerGym's log of LLVM's states. optgym's own `trajectory_log` is quicker, and takes any environment."""

from __future__ import annotations

import pathlib
import pickle
import sqlite3
import time
import zlib
from collections.abc import Iterable
from typing import Any, NoReturn

from optgym._benchmarks import Path
from optgym.compiler_gym.envs._base import Step
from optgym.compiler_gym.envs.llvm import LlvmEnv
from optgym.compiler_gym.wrappers._core import CompilerEnvWrapper

_SCHEMA = """
CREATE TABLE IF NOT EXISTS States (benchmark_uri TEXT NOT NULL, done INTEGER NOT NULL,
    ir_instruction_count_oz_reward REAL NULLABLE, state_id TEXT NOT NULL, actions TEXT NOT NULL,
    PRIMARY KEY (benchmark_uri, actions));
CREATE TABLE IF NOT EXISTS Observations (state_id TEXT NOT NULL PRIMARY KEY,
    ir_instruction_count INTEGER NOT NULL, compressed_llvm_ir BLOB NOT NULL,
    pickled_compressed_programl BLOB NOT NULL, autophase TEXT NOT NULL, instcount TEXT NOT NULL);
"""


def _spaced(numbers: Iterable[Any]) -> str:
    return " ".join(map(str, numbers))


class SynchronousSqliteLogger(CompilerEnvWrapper):
    """Adds a row to `States` for each benchmark and list of actions, and one to `Observations` for each
    module.

    Rows are written when there are `max_step_buffer_length`, after `commit_frequency_in_seconds`, and at
    `close`.
    """

    def __init__(
        self,
        env: Any,
        db_path: Path,
        commit_frequency_in_seconds: float = 300,
        max_step_buffer_length: int = 5000,
    ) -> None:
        if not isinstance(getattr(env, "unwrapped", None), LlvmEnv):
            raise TypeError("Requires LlvmEnv base environment")
        super().__init__(env)
        pathlib.Path(db_path).parent.mkdir(parents=True, exist_ok=True)
        self.connection = sqlite3.connect(db_path)
        self.connection.executescript(_SCHEMA)
        self._interval, self._most, self._written = (
            commit_frequency_in_seconds,
            max_step_buffer_length,
            time.monotonic(),
        )
        self._states: list[tuple[Any, ...]] = []
        self._modules: dict[str, tuple[Any, ...]] = {}

    def flush(self) -> None:
        """Writes the rows that are waiting."""
        with self.connection:
            self.connection.executemany("INSERT OR IGNORE INTO States VALUES (?, ?, ?, ?, ?)", self._states)
            self.connection.executemany(
                "INSERT OR IGNORE INTO Observations VALUES (?, ?, ?, ?, ?, ?)", self._modules.values()
            )
        self._states, self._modules, self._written = [], {}, time.monotonic()

    def _record(self, done: bool) -> None:
        base = self.unwrapped
        seen, state = base.observation, base.ir_sha1
        reward = base.score("IrInstructionCountOz").value
        self._states.append((str(base.benchmark.uri), done, reward, state, _spaced(base.actions)))
        if state not in self._modules:
            packed = map(zlib.compress, [seen["Ir"].encode(), pickle.dumps(seen["Programl"])])
            self._modules[state] = (
                state,
                seen["IrInstructionCount"],
                *packed,
                _spaced(seen["Autophase"]),
                _spaced(seen["InstCount"]),
            )
        if len(self._states) >= self._most or time.monotonic() - self._written >= self._interval:
            self.flush()

    def reset(self, *arguments: Any, **named: Any) -> Any:
        observation = super().reset(*arguments, **named)
        self._record(done=False)
        return observation

    def multistep(self, actions: Iterable[Any], *arguments: Any, **named: Any) -> Step:
        step = super().multistep(actions, *arguments, **named)
        if "error_type" not in step[3]:
            self._record(done=step[2])
        return step

    def close(self) -> None:
        self.flush()
        super().close()

    def fork(self) -> NoReturn:
        raise NotImplementedError("a logger cannot be forked; fork its env")
