"""optgym beside CompilerGym 0.2.5: both from Python, in turns, on one core. `make bench` runs it.

docs/results.md says what each row times.
"""

from __future__ import annotations

import argparse
import os
import random
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from report import Row, chart, table
from sides import SIZES, Player, Sides

T = TypeVar("T")

LENGTH = 45
EPISODES = {"small": 120, "medium": 22, "large": 11}
SAMPLES = {"small": 22, "medium": 12, "large": 10}
SEARCH_SECONDS = 60
# What trained policies mostly pick.
USEFUL = """-mem2reg -sroa -instcombine -simplifycfg -early-cse -early-cse-memssa -gvn -newgvn -adce -dse
    -sccp -ipsccp -jump-threading -correlated-propagation -reassociate -licm -gvn-hoist -globalopt -memcpyopt
    -instsimplify"""

STEP = Row("Random step")
BARE = Row("The same, as a multiple of a bare loop", is_charted=False, is_overhead=True)
ATTRIBUTOR = Row("Random step, with `-attributor`", is_charted=False)
USEFUL_STEP = Row("Useful step")
USEFUL_BARE = Row("The same in a bare loop", is_charted=False)
SEEN = Row("An episode that was seen before")
FIRST_RESET = Row("Make and first reset")
FIRST_REWARD = Row("The same, and the first reward", is_charted=False)
RESET = Row("Later reset, ready to step")
FORK = Row("Fork, ready to step")
JSON = Row("ProGraML as JSON")
PARSED = Row("The same, parsed into dicts", is_charted=False)
TENSORS = Row("ProGraML as tensors")
INST2VEC = Row("Inst2vec")
SEARCH = Row("Search to the same saving")
ROWS = [
    STEP,
    BARE,
    ATTRIBUTOR,
    USEFUL_STEP,
    USEFUL_BARE,
    SEEN,
    FIRST_RESET,
    FIRST_REWARD,
    RESET,
    FORK,
    JSON,
    PARSED,
    TENSORS,
    INST2VEC,
    SEARCH,
]


def episodes(actions: list[int], count: int, seed: int) -> list[list[int]]:
    """Every action comes equally often, since a few cost most of the time. No two episodes begin alike."""
    rng = random.Random(seed)
    rounds = [rng.sample(actions, len(actions)) for _ in range(2 + count * LENGTH // len(actions))]
    rest = (action for each in rounds[1:] for action in each)
    return [[first, *(next(rest) for _ in range(LENGTH - 1))] for first in rounds[0][:count]]


def medians(pairs: list[tuple[float, float]]) -> tuple[float, float]:
    theirs, ours = zip(*pairs, strict=True)
    return statistics.median(theirs), statistics.median(ours)


def in_turn(turn: int, pair: list[T], act: Callable[[T], Any]) -> tuple[Any, Any]:
    """Their answer and ours. Going second slows a short operation, so ours goes first in odd turns."""
    answers = {side: act(pair[side]) for side in (turn % 2, 1 - turn % 2)}
    return answers[0], answers[1]


def ask(method: str, *args: object) -> Callable[[Player], Any]:
    return lambda side: side(method, *args)


def in_new_processes(sides: Sides, turns: int, method: str, *args: object) -> list[tuple[Any, Any]]:
    def act(start: Callable[[], Player]) -> Any:
        with start() as side:
            return side(method, *args)

    return [in_turn(turn, [sides.theirs, sides.ours], act) for turn in range(turns)]


def play(turn: int, pair: list[Player], actions: list[int]) -> tuple[list[float], list[float]] | None:
    """Each side's time for the reset and for the steps, unless a compiler crashed."""
    resets, steps = zip(
        *in_turn(turn, pair, lambda side: (side("reset"), side("steps", actions))), strict=True
    )
    if None in steps:
        print(f"  an episode is left out, for a crash in LLVM {'of theirs' if steps[1] else 'of ours'}")
        return None
    return list(resets), list(steps)


def per_step(totals: list[list[float]], theirs: int) -> tuple[float, float]:
    return statistics.mean(each[theirs] for each in totals) / LENGTH, statistics.mean(
        each[1] for each in totals
    ) / LENGTH


def starting(sides: Sides, size: str) -> None:
    pairs = in_new_processes(sides, 4, "start", sides.module(size))
    FIRST_RESET.seconds[size] = medians([(theirs[0], ours[0]) for theirs, ours in pairs])
    FIRST_REWARD.seconds[size] = medians([(sum(theirs), sum(ours)) for theirs, ours in pairs])


def stepping(sides: Sides, size: str) -> None:
    module = sides.module(size)
    with sides.ours() as probe, sides.bare() as bare, sides.theirs() as theirs, sides.ours() as ours:
        probe("start", sides.module("small"))
        bare("load", *probe("llvm"))
        pair = [theirs, ours]
        for side in pair:
            side("start", module)
        names = ours("names")
        assert names == theirs("names")
        usual = [action for action, name in enumerate(names) if name != "-attributor"]
        resets, steps, played = [], [], []
        for turn, actions in enumerate(episodes(usual, EPISODES[size], 0)):
            if times := play(turn, pair, actions):
                resets.append((times[0][0], times[0][1]))
                steps.append([*times[1], bare("steps", module, actions)])
                played.append(actions)
        STEP.seconds[size], BARE.seconds[size] = per_step(steps, 0), per_step(steps, 2)
        RESET.seconds[size] = medians(resets)
        again = enumerate(played[: SAMPLES[size]])
        SEEN.seconds[size] = medians([in_turn(turn, pair, ask("episode", each)) for turn, each in again])


def with_attributor(sides: Sides, size: str) -> None:
    with sides.theirs() as theirs, sides.ours() as ours:
        for side in (theirs, ours):
            side("start", sides.module(size))
        every = list(range(len(ours("names"))))
        planned = enumerate(episodes(every, (EPISODES[size] + 1) // 2, 1))
        played = (play(turn, [theirs, ours], each) for turn, each in planned)
        ATTRIBUTOR.seconds[size] = per_step([times[1] for times in played if times], 0)


def like_a_policy(sides: Sides, size: str) -> None:
    module, rng = sides.module(size), random.Random(3)
    with sides.ours() as probe, sides.bare() as bare, sides.theirs() as theirs, sides.ours() as ours:
        probe("start", sides.module("small"))
        bare("load", *probe("llvm"))
        for side in (theirs, ours):
            side("start", module)
        useful, steps = [ours("names").index(name) for name in USEFUL.split()], []
        # No two episodes begin alike.
        for turn, first in enumerate(rng.sample(useful, min(EPISODES[size], len(useful)))):
            actions = [first, *rng.sample([each for each in useful if each != first], len(useful) - 1)]
            if times := play(turn, [theirs, ours], actions):
                steps.append([*times[1], bare("steps", module, actions)])
    their_time, our_time, bare_time = (
        statistics.mean(each) / len(useful) for each in zip(*steps, strict=True)
    )
    USEFUL_STEP.seconds[size], USEFUL_BARE.seconds[size] = (their_time, our_time), (their_time, bare_time)


def forking(sides: Sides, size: str) -> None:
    with sides.theirs() as theirs, sides.ours() as ours:
        pair, times = [theirs, ours], []
        for side in pair:
            side("start", sides.module(size))
        usual = [action for action, name in enumerate(ours("names")) if name != "-attributor"]
        for turn, actions in enumerate(episodes(usual, 3 * SAMPLES[size], 2)):
            if play(turn, pair, actions[:5]):
                times.append(in_turn(turn, pair, ask("fork")))
        FORK.seconds[size] = medians(times)


def observing(sides: Sides, size: str) -> None:
    if size == "small":
        return
    with sides.theirs() as theirs, sides.ours() as ours:
        for side in (theirs, ours):
            # Each reads the embeddings when they are first used.
            side("start", sides.module("small"))
            side("observe", "Inst2vec")
            side("close")
            side("start", sides.module(size))
        json, parsed, tensors, inst2vec = [], [], [], []
        for turn in range(4):
            both = partial(in_turn, turn, [theirs, ours])
            json.append(both(ask("json_text")))
            parsed.append(both(ask("observe", "ProgramlJson")))
            # CompilerGym has no tensors, and unparsed JSON is its quickest form.
            as_tensors = ask("observe", "ProgramlTensors")
            tensors.append(both(as_tensors) if sides.other_build else (json[-1][0], as_tensors(ours)))
            inst2vec.append(both(ask("observe", "Inst2vec")))
        for row, pairs in ((JSON, json), (PARSED, parsed), (TENSORS, tensors), (INST2VEC, inst2vec)):
            row.seconds[size] = medians(pairs)


def searching(sides: Sides, size: str) -> None:
    if sides.other_build:
        SEARCH.seconds[size] = medians(in_new_processes(sides, 10, "search", sides.module(size), 0))
        return
    with sides.theirs() as theirs:
        saving = theirs("search", sides.module(size), SEARCH_SECONDS)
    print(f"  CompilerGym's random search saves {saving:.2%} of its -Oz in {SEARCH_SECONDS} s")
    with sides.ours() as ours:
        SEARCH.seconds[size] = (SEARCH_SECONDS, ours("search", sides.module(size), saving))


PARTS = {
    part.__name__: part
    for part in (starting, stepping, with_attributor, like_a_policy, forking, observing, searching)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("compilergym", "optgym", "folder"):
        parser.add_argument(name, type=lambda path: Path(path).resolve())
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--against", type=Path, help="another build's python folder, in CompilerGym's place")
    args = parser.parse_args()
    sides = Sides(args.compilergym, args.optgym, args.folder, args.against)
    sides.folder.mkdir(parents=True, exist_ok=True)

    instructions = {}
    for size in args.sizes:
        with sides.ours() as ours:
            ours("start", sides.module(size))
            instructions[size], version = ours("count"), ours("version")
    with sides.theirs() as theirs:
        print(f"{args.against or theirs('version')}; {version}")
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    for size in args.sizes:
        for name in args.only:
            print(f"{size}: {name.replace('_', ' ')}", file=sys.stderr)
            PARTS[name](sides, size)
    print(table(ROWS, instructions))
    (sides.folder / "versus.svg").write_text(chart(ROWS))


if __name__ == "__main__":
    main()
