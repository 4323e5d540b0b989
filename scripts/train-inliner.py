"""Train the inlining policy that comes with optgym, and write it into the source tree.

    OPTGYM_LLVM=22 PYTHONPATH=target/release/python python3 scripts/train-inliner.py FOLDER

It searches modules of the training libraries, of some Rust crates and of Csmith, and has a network imitate
the best episodes. A decision counts for as many bytes as the other action was seen to lose. FOLDER keeps
each module and its episode, so a rerun goes on from there. LLVM must be as new as that of rustc.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from corpus import TRAINING, TRAINING_LIBRARIES, Corpus, Source, as_sources
from numpy.typing import NDArray

import optgym

OUTPUT = Path(__file__).resolve().parent.parent / "client/src/policy/inline.json"
CRATES = {"csv": "1.4.0", "glob": "0.3.4", "httparse": "1.10.1", "humantime": "2.4.0", "shlex": "1.3.0"}
CRATES |= {"bytes": "1.12.2", "strsim": "0.11.1"}
# In instructions, before any pass. A larger module has many flips that cannot share a compilation.
SIZES = range(100, 8000)
NO_UNWIND_TABLES = "-fno-asynchronous-unwind-tables -fno-unwind-tables"

# Up to LLVM 20, a run that tells the default does not tell the first of these. The others are the size of the
# module, by which a network would know its training files by heart.
UNUSED = {"callee_basic_block_count", "node_count", "edge_count"}
# LLVM 18 lacks these.
OPTIONAL = ["is_callee_avail_external", "is_caller_avail_external", "threshold"]
OWN = ["default_action", "linkonce_share"]
HIDDEN, EPOCHS, BATCH, RATE, DECAY = [32, 16], 25, 256, 3e-3, 1.0
# The policy is the mean of this many networks.
NETWORKS = 4
# One decision counts for no more bytes than this.
MAX_WEIGHT = 300
# A flip that a search has kept may have won by luck, so it takes this much of a score to go against the
# default.
MARGIN = 0.3

Array = NDArray[Any]
Layers = list[tuple[Array, Array]]
Record = dict[str, Any]


def rust_modules(folder: Path) -> list[Source]:
    """Each unit of code generation, from before any pass."""
    project = folder / "rust"
    if not (project / "target").exists():
        (project / "src").mkdir(parents=True, exist_ok=True)
        (project / "src/lib.rs").touch()
        (project / "Cargo.toml").write_text(
            '[package]\nname = "corpus"\nedition = "2021"\n[workspace]\n'
            '[profile.release]\nopt-level = "z"\npanic = "abort"\n[dependencies]\n'
            + "".join(f'{name} = "={version}"\n' for name, version in CRATES.items())
        )
        flags = {"RUSTFLAGS": "-Csave-temps -Cno-prepopulate-passes", "CARGO_TARGET_DIR": "target"}
        subprocess.run(["cargo", "build", "-q", "--release"], cwd=project, env=os.environ | flags, check=True)
    return as_sources(map(str, sorted(project.glob("target/release/deps/*.no-opt.bc"))))


def sources(corpus: Corpus) -> list[tuple[str, Source]]:
    """The libraries take turns, so that any start of the list has all kinds of code."""
    libraries = {name: as_sources(corpus.library_files([name])) for name in TRAINING_LIBRARIES}
    libraries |= {each.crate: corpus.vendored(each) for kind in TRAINING.values() for each in kind}
    libraries["rust"] = rust_modules(corpus.folder)
    libraries["csmith"] = as_sources(f"csmith-v0/{seed}" for seed in range(10))
    lists = [
        [(name, source) for source in random.Random(name).sample(sorted(files), len(files))]
        for name, files in libraries.items()
    ]
    return [each for turn in itertools.zip_longest(*lists) for each in turn if each]


class Labeller(threading.local):
    """Searches modules. Each thread has environments of its own."""

    def __init__(self, folder: Path, steps: int) -> None:
        self.folder, self.steps = folder, steps
        self.passes = optgym.make("llvm-v0", observation="IrInstructionCount", reward=None)
        self.env = optgym.make("inline-v0", observation=["features", *OWN], reward=None)

    def __call__(self, entry: tuple[str, Source]) -> Record | None:
        library, (name, *loading) = entry
        file = self.folder / "-".join([library, *Path(name).parts[-2:]])
        kept = file.with_name(f"{file.name}.json")
        if not kept.exists():
            flags = " ".join([NO_UNWIND_TABLES, *(each.removeprefix("--flags=") for each in loading)])
            try:
                record = self.label(optgym.Benchmark(name, flags=flags), file.with_name(f"{file.name}.bc"))
            except optgym.errors.InvalidBenchmarkError:
                record = None
            kept.write_text(json.dumps(record and record | {"library": library}))
        found: Record | None = json.loads(kept.read_text())
        return found

    def label(self, source: optgym.Benchmark, module: Path) -> Record | None:
        if int(self.passes.reset(benchmark=source)[0]) not in SIZES:
            return None
        self.passes.write(module)
        start = self.folder.with_name("default.json")
        result = optgym.search(module, self.env, steps=self.steps, jobs=1, policy=start)
        seen, rows = self.env.reset(benchmark=module)[0], []
        for action in result.actions:
            rows.append([*seen["features"].tolist(), *(int(seen[name]) for name in OWN)])
            seen = self.env.step(action)[0]
        fields = ("baseline", "best", "actions", "contributions")
        return {key: result.fields.get(key, []) for key in fields} | {"rows": rows}


def examples(records: list[Record], columns: list[int]) -> tuple[Array, Array, Array]:
    """The scaled features, the action and the weight of each decision whose other action is known to lose."""
    decisions = [
        (row, action == "inline", min(lost, MAX_WEIGHT))
        for record in records
        for row, action, lost in zip(record["rows"], record["actions"], record["contributions"], strict=False)
        if lost > 0
    ]
    rows, actions, weights = (np.array(column, float) for column in zip(*decisions, strict=True))
    # Far more is at stake where the default keeps a call, and there is more C++ than C. Each kind gets an
    # equal say.
    kinds = rows[:, -2] + 2 * (rows[:, -1] > 0)
    for kind in np.unique(kinds):
        weights[kinds == kind] /= weights[kinds == kind].sum()
    inputs = rows[:, columns]
    return np.sign(inputs) * np.log1p(np.abs(inputs)), actions, weights


def train(inputs: Array, actions: Array, weights: Array, seed: int) -> Layers:
    """Layers whose one output is positive for a call to inline. It is weighted logistic loss, under AdamW."""
    generator, mean, spread = np.random.default_rng(seed), inputs.mean(0), inputs.std(0) + 0.3
    inputs, weights = (inputs - mean) / spread, weights / weights.mean()
    shapes = list(itertools.pairwise([inputs.shape[1], *HIDDEN, 1]))
    matrices = [generator.normal(0, (2 / taken) ** 0.5, (given, taken)) for taken, given in shapes]
    biases = [np.zeros(given) for _, given in shapes]
    parameters = [*matrices, *biases]
    first, second = ([np.zeros_like(each) for each in parameters] for _ in range(2))
    steps = EPOCHS * len(inputs) // BATCH
    for step in range(1, steps + 1):
        batch = generator.integers(len(inputs), size=BATCH)
        values = [inputs[batch]]
        for matrix, bias in zip(matrices[:-1], biases, strict=False):
            values.append(np.maximum(values[-1] @ matrix.T + bias, 0))
        chance = 0.5 + 0.5 * np.tanh((values[-1] @ matrices[-1].T + biases[-1]) / 2)
        errors = [(chance - actions[batch, None]) * weights[batch, None] / BATCH]
        for matrix, value in zip(matrices[:0:-1], values[:0:-1], strict=True):
            errors.insert(0, errors[0] @ matrix * (value > 0))
        gradients = [error.T @ value for error, value in zip(errors, values, strict=True)]
        gradients += [error.sum(0) for error in errors]
        rate = RATE * (1 - step / steps)
        for each, gradient, average, power in zip(parameters, gradients, first, second, strict=True):
            average += 0.1 * (gradient - average)
            power += 0.01 * (gradient**2 - power)
            each -= rate * (average / (np.sqrt(power / (1 - 0.99**step)) + 1e-8) + DECAY * each)
    matrices[0] /= spread
    biases[0] -= matrices[0] @ mean
    return list(zip(matrices, biases, strict=True))


def combined(networks: list[Layers], default: int) -> Layers:
    """One network whose output is the mean of theirs, plus the margin for the input at `default`."""
    inputs = networks[0][0][0].shape[1]
    # The default is 0 or log 2 once it is scaled, and passes through each hidden layer as it is.
    passing = [(np.eye(1, inputs, default) / np.log(2), np.zeros(1))]
    passing += [(np.ones((1, 1)), np.zeros(1))] * (len(HIDDEN) - 1)
    passing += [(np.full((1, 1), 2 * MARGIN * NETWORKS), np.full(1, -MARGIN * NETWORKS))]
    first, *inner, last = (list(zip(*each, strict=True)) for each in zip(*networks, passing, strict=True))

    def side_by_side(blocks: tuple[Array, ...]) -> Array:
        return np.block(
            [
                [row if row is each else np.zeros((len(row), each.shape[1])) for each in blocks]
                for row in blocks
            ]
        )

    return [
        (np.vstack(first[0]), np.concatenate(first[1])),
        *((side_by_side(matrices), np.concatenate(biases)) for matrices, biases in inner),
        (np.hstack(last[0]) / NETWORKS, np.sum(last[1], axis=0) / NETWORKS),
    ]


def policy_of(layers: Layers, features: list[str], description: str = "") -> optgym.Policy:
    """`keep` scores 0, and `inline` the network's output."""
    *hidden, (matrix, bias) = [(matrix.round(4), bias.round(4)) for matrix, bias in layers]
    last = np.vstack([np.zeros_like(matrix), matrix]), np.array([0, *bias])
    optional = [name for name in OPTIONAL if name in features]
    return optgym.Policy.from_weights(
        [*hidden, last],
        features=features,
        scaling="signed_log",
        optional_features=optional,
        description=description,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--files", type=int, default=600, help="how many source files to take")
    parser.add_argument("--steps", type=int, default=30, help="the compilations of each search")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--output", type=Path, default=OUTPUT)
    args = parser.parse_args()
    corpus = Corpus(Path(optgym.__file__).with_name("optgym"), args.folder.resolve())
    (modules := corpus.folder / "modules").mkdir(parents=True, exist_ok=True)
    # The searches start from the stock inliner, so that nothing depends on the policy that is built in.
    policy_of([(np.ones((1, 1)), np.array([-0.5]))], ["default_action"]).save(corpus.folder / "default.json")

    labeller = Labeller(modules, args.steps)
    with ThreadPoolExecutor(args.jobs) as pool:
        records = [record for record in pool.map(labeller, sources(corpus)[: args.files]) if record]
    names = [*labeller.env.observation.spaces["feature_names"].default_value, *OWN]
    columns = [at for at, name in enumerate(names) if name not in UNUSED]
    inputs, actions, weights = examples(records, columns)
    description = f"It imitates searches of {len(records)} modules of C, C++ and Rust at -Oz, for x86-64."
    features = [names[at] for at in columns]
    networks = [train(inputs, actions, weights, seed) for seed in range(NETWORKS)]
    policy_of(combined(networks, features.index("default_action")), features, description).save(args.output)
    saving = 1 - sum(record["best"] for record in records) / sum(record["baseline"] for record in records)
    print(f"{description} They save {saving:.1%}, and show the better action at {len(inputs)} decisions.")


if __name__ == "__main__":
    main()
