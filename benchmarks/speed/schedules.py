"""What a search of `mlir-v0` reaches, beside NumPy, and what a step costs.

Each search writes an object, which is linked and called on NumPy's own arrays. The two are then timed in
turns, and the figure is the median of their ratios.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# OpenBLAS reads these as it loads. It should pick the kernels for this CPU, and use one thread.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

import optgym

ON_ONE_CORE = [
    "matmul-64x64x64",
    "matmul-256x256x256",
    "matmul-512x512x512",
    "matmul-1000x700x300",
    "dense-256x512x256",
    "batch_matmul-16x128x128x64",
    "softmax-256x1000",
]
ON_TWO_CORES = "matmul-1024x1024x1024"
PAIRS = 41
BATCH_SECONDS = 0.02

Run = Callable[[], object]


def problem(name: str) -> tuple[list[Any], Any, Run]:
    """The inputs, the output, and how NumPy computes that with no allocation of that size."""
    kind, _, sizes = name.partition("-")
    shape = [int(size) for size in sizes.split("x")]
    random = np.random.default_rng(0)
    if kind == "softmax":
        x, out = random.standard_normal(shape, np.float32), np.empty(shape, np.float32)

        def softmax() -> None:
            np.exp(np.subtract(x, x.max(1, keepdims=True), out=out), out=out)
            np.divide(out, out.sum(1, keepdims=True), out=out)

        return [x], out, softmax
    *batch, m, n, k = shape
    a, b, bias = (random.standard_normal(each, np.float32) for each in ([*batch, m, k], [*batch, k, n], [n]))
    out = np.empty([*batch, m, n], np.float32)
    if kind == "dense":
        return (
            [a, b, bias],
            out,
            lambda: np.maximum(np.add(np.matmul(a, b, out=out), bias, out=out), 0, out=out),
        )
    return [a, b], out, lambda: np.matmul(a, b, out=out)


def tuned(command: str, name: str, cores: list[int], seconds: int) -> tuple[Run, Run, dict[str, Any]]:
    """The kernel that a search on these cores finds, NumPy's way on the same arrays, and the result."""
    with tempfile.TemporaryDirectory() as folder:
        made, library = Path(folder, "kernel.o"), Path(folder, "kernel.so")
        search = [command, "search", f"linalg-v0/{name}", "--env=mlir-v0", f"--time={seconds}s", "--json"]
        pinned = ["taskset", "-c", ",".join(map(str, cores)), *search, "-o", str(made)]
        result = json.loads(subprocess.check_output(pinned))
        openmp = ["-l:libomp.so.5"] if "parallelize" in result["actions"] else []
        subprocess.check_call(["cc", "-shared", made, "-lm", *openmp, "-o", library])
        function = ctypes.CDLL(str(library))[name.partition("-")[0]]
    inputs, out, with_numpy = problem(name)
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in [*inputs, out]]
    with_numpy()
    expected = out.copy()
    out.fill(np.nan)
    function(*pointers)
    np.testing.assert_allclose(out, expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max())
    return lambda: function(*pointers), with_numpy, result


def seconds_of(run: Run) -> float:
    began, runs = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < BATCH_SECONDS:
        run()
        runs += 1
    return elapsed / runs


def speed_ratio(subject: Run, reference: Run) -> float:
    ratios = []
    for pair in range(PAIRS):
        times = {run: seconds_of(run) for run in [subject, reference][:: 1 if pair % 2 else -1]}
        ratios.append(times[reference] / times[subject])
    return statistics.median(ratios)


def step_milliseconds(name: str, actions: list[str], observation: list[str]) -> str:
    with optgym.make("mlir-v0", benchmark=f"linalg-v0/{name}", observation=observation, reward=None) as env:
        env.reset()
        times = []
        for action in actions:
            began = time.perf_counter()
            env.step(action)
            times.append(1000 * (time.perf_counter() - began))
    return f"{statistics.median(times):.2f} (most {max(times):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the optgym executable")
    parser.add_argument("names", nargs="*", help="members of linalg-v0, in place of the usual ones")
    parser.add_argument("--seconds", type=int, default=60)
    arguments = parser.parse_intermixed_args()
    cores = sorted(os.sched_getaffinity(0))[:2]

    print(f"NumPy {np.__version__}")
    print("benchmark | GFLOP/s | times NumPy's speed | step in ms | with Ir | actions")
    for name in arguments.names or [*ON_ONE_CORE, ON_TWO_CORES]:
        kernel, with_numpy, result = tuned(arguments.command, name, cores[:1], arguments.seconds)
        ratio, actions = speed_ratio(kernel, with_numpy), result["actions"]
        steps = [step_milliseconds(name, actions, seen) for seen in (["features", "action_mask"], ["Ir"])]
        print(name, f"{result['best']:.1f}", f"{ratio:.3f}", *steps, " ".join(actions), sep=" | ", flush=True)
        if name == ON_TWO_CORES and len(cores) == 2:
            os.environ["OMP_NUM_THREADS"] = "2"
            parallel, _, result = tuned(arguments.command, name, cores, arguments.seconds)
            ratio = speed_ratio(parallel, kernel)
            print(f"On two cores: {ratio:.2f} times as fast as on one, with {' '.join(result['actions'])}")


if __name__ == "__main__":
    main()
