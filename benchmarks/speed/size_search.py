"""A search for bytes that compiles only the functions that changed, against one that compiles them all.

    python benchmarks/speed/size_search.py [BENCHMARK [STEPS]]

Both have one core, the same seed and the same number of steps, so they must come to the same result.
"""

import os
import sys

import optgym


def main() -> None:
    benchmark = sys.argv[1] if sys.argv[1:] else "libs-v0/lua"
    steps = int(sys.argv[2]) if sys.argv[2:] else 60
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    results = []
    for emit in ("all", "changed"):
        with optgym.make(benchmark=benchmark, observation=None, reward=None, options={"emit": emit}) as env:
            # Neither is charged for the front end.
            env.reset()
            functions = len(env.observe("FunctionInstructionCounts"))
            results.append(
                optgym.search(benchmark, env, objective="ObjectTextSizeBytes", steps=steps, jobs=1)
            )
    whole, pieces = results
    if (whole.best, whole.actions) != (pieces.best, pieces.actions):
        sys.exit(f"the results differ: {whole.to_json()} {pieces.to_json()}")
    slow, quick = (result.fields["seconds"] for result in results)
    print(f"{benchmark}, {functions} functions, {steps} steps to {pieces.best:,.0f} bytes:")
    print(f"{slow:.1f} s with emit=all, {quick:.1f} s with emit=changed, {slow / quick:.2f} times faster")


if __name__ == "__main__":
    main()
