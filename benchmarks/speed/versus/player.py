"""One side of the comparison, in a process of its own: CompilerGym, optgym, or a bare loop over LLVM.

    python player.py compilergym|optgym|bare

Each line of input is a JSON list of a method's name and its arguments. Each line of output is the result.
Times are in seconds, and both libraries are timed by the same code.
"""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import platform
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


class Gym:
    """What the two libraries have in common."""

    env: Any = None

    def make(self, path: str, reward: str) -> Any:
        raise NotImplementedError

    def ready(self, env: Any) -> None:
        """Does now whatever a reset or a fork has left for the next step."""

    def start(self, path: str) -> list[float]:
        """Making an environment with its first reset, and then the first reward."""

        def first_reset() -> None:
            self.env = self.make(path, "IrInstructionCountOz")
            self.env.reset()
            self.ready(self.env)

        return [timed(first_reset)[0], timed(lambda: self.env.reward["IrInstructionCountOz"])[0]]

    def names(self) -> list[str]:
        return list(self.env.action_space.names)

    def count(self) -> int:
        return int(self.env.observation["IrInstructionCount"])

    def reset(self) -> float:
        return timed(self.env.reset)[0] + timed(lambda: self.ready(self.env))[0]

    def steps(self, actions: list[int]) -> float | None:
        """`None` if the compiler crashed."""
        step = self.env.step
        seconds, ended = timed(lambda: any(step(action)[2] for action in actions))
        return None if ended else seconds

    def episode(self, actions: list[int]) -> float | None:
        resetting, stepping = timed(self.env.reset)[0], self.steps(actions)
        return stepping and resetting + stepping

    def fork(self) -> float:
        forking, twin = timed(self.env.fork)
        readying = timed(lambda: self.ready(twin))[0]
        twin.close()
        return forking + readying

    def observe(self, name: str) -> float:
        return timed(lambda: self.env.observation[name])[0]

    def close(self) -> None:
        if self.env:
            self.env.close()


class CompilerGym(Gym):
    def __init__(self) -> None:
        self.library = importlib.import_module("compiler_gym")

    def make(self, path: str, reward: str) -> Any:
        benchmark = self.library.datasets.Benchmark.from_file_contents(
            "benchmark://user-v0/module", Path(path).read_bytes()
        )
        return self.library.make(
            "llvm-v0", benchmark=benchmark, observation_space="Autophase", reward_space=reward
        )

    def version(self) -> str:
        return f"CompilerGym {self.library.__version__} on Python {platform.python_version()}"

    def json_text(self) -> float:
        space = self.env.observation.spaces["ProgramlJson"]
        parse, space.translate = space.translate, lambda event: event.any_value.value
        seconds = self.observe("ProgramlJson")
        space.translate = parse
        return seconds

    def search(self, path: str, seconds: float) -> float:
        """The share of -Oz's instructions that its own random agent saves in this time."""
        self.start(path)
        initial, baseline = self.count(), int(self.env.observation["IrInstructionCountOz"])
        made: list[Any] = []

        def make() -> Any:
            made.append(self.make(path, "IrInstructionCount"))
            made[-1].observation_space = None
            made[-1].action_space.seed(len(made))
            return made[-1]

        agent = importlib.import_module("compiler_gym.random_search").RandomAgentWorker(make, patience=0)
        agent.start()
        time.sleep(seconds)
        best = initial - agent.best_returns
        # It would play its episode to the end, unless a step said that it was over.
        agent.alive = False
        made[-1].step = lambda _: (None, 0, True, {})
        agent.join()
        return float(1 - best / baseline)


class Optgym(Gym):
    def __init__(self) -> None:
        self.library = importlib.import_module("optgym")

    def make(self, path: str, reward: str) -> Any:
        return self.library.make(
            "llvm-v0", benchmark=path, observation="Autophase", reward=reward, action_space="PassesAll"
        )

    def ready(self, env: Any) -> None:
        env.send_parameter("llvm.get_worker_pid")

    def steps(self, actions: list[int]) -> float | None:
        try:
            return super().steps(actions)
        except self.library.errors.CrashedError:
            return None

    def version(self) -> str:
        return f"optgym with LLVM {self.env.compiler_version} on Python {platform.python_version()}"

    def json_text(self) -> float:
        return self.observe("ProgramlText")

    def llvm(self) -> list[Any]:
        """What the bare loop needs: the library, the triple, and the pipeline of each action."""
        maps = Path(f"/proc/{self.env.send_parameter('llvm.get_worker_pid')}/maps").read_text()
        library = next(line[line.index("/") :] for line in maps.splitlines() if "libLLVM" in line)
        pipelines = []
        for action in range(self.env.action_space.n):
            self.episode([action])
            line = [line for line in self.env.commands().splitlines() if line.startswith("pass ")][-1]
            pipelines.append(line.partition("-passes=")[2].rstrip("'"))
        return [library, self.env.compiler_version.split()[1], pipelines]

    def search(self, path: str, saving: float) -> float | None:
        """How long a search with the default settings takes to save this much, if it does."""
        making, self.env = timed(lambda: self.library.make("llvm-v0", observation=None, reward=None))
        result = self.library.search(path, self.env, jobs=1)
        reached = (at for at, _, best in result.fields["curve"] if 1 - best / result.baseline >= saving)
        # The curve has the program as it was loaded at time 0, and the baseline when that is known.
        return next((making + at for at in reached if at > 0), None)


class Bare:
    """`LLVMRunPasses` for each action, and nothing else."""

    def call(self, name: str, *args: Any) -> ctypes.c_void_p:
        function = getattr(self.library, name)
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*args))

    def load(self, library: str, triple: str, pipelines: list[str]) -> None:
        self.library, self.pipelines = ctypes.CDLL(library), [each.encode() for each in pipelines]
        native = "AArch64" if platform.machine() == "aarch64" else "X86"
        for part in ("TargetInfo", "Target", "TargetMC"):
            self.call(f"LLVMInitialize{native}{part}")
        target, error = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("LLVMGetTargetFromTriple", triple.encode(), ctypes.byref(target), ctypes.byref(error))
        self.machine = self.call("LLVMCreateTargetMachine", target, triple.encode(), b"", b"", 0, 0, 0)
        self.options = self.call("LLVMCreatePassBuilderOptions")

    def steps(self, path: str, actions: list[int]) -> float:
        bitcode, context, module = Path(path).read_bytes(), self.call("LLVMContextCreate"), ctypes.c_void_p()
        self.call("LLVMContextSetDiscardValueNames", context, 1)
        size = ctypes.c_size_t(len(bitcode))
        buffer = self.call("LLVMCreateMemoryBufferWithMemoryRangeCopy", bitcode, size, b"-")
        self.call("LLVMParseBitcodeInContext2", context, buffer, ctypes.byref(module))
        run, pipelines = self.library.LLVMRunPasses, [self.pipelines[action] for action in actions]
        seconds, failed = timed(lambda: any(run(module, p, self.machine, self.options) for p in pipelines))
        if failed:
            raise RuntimeError("LLVM refused a pipeline")
        self.call("LLVMDisposeMemoryBuffer", buffer)
        self.call("LLVMContextDispose", context)
        return seconds

    def close(self) -> None:
        pass


def main() -> None:
    # Only results go to standard output, whatever the libraries print.
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    player: Any = {"compilergym": CompilerGym, "optgym": Optgym, "bare": Bare}[sys.argv[1]]()
    for line in sys.stdin:
        method, *args = json.loads(line)
        print(json.dumps(getattr(player, method)(*args)), file=results, flush=True)
    player.close()


if __name__ == "__main__":
    main()
