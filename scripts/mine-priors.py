"""Mine the priors that `llvm-v0` gives to `--strategy auto`, and write them into the source tree.

    python3 scripts/mine-priors.py PATH/TO/optgym FOLDER [instructions] [bytes]

It searches files of the training libraries, `builtin-v0` and Csmith programs, and gives the results to
`optgym mine`. The searches use the prior that is built in, so each round builds on the last.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from corpus import FORMS, TRAINING_LIBRARIES, Corpus

PRIORS = Path(__file__).resolve().parent.parent / "service/llvm/src/llvm_v0/priors"

# For each prior: its objective, the forms of its modules, how many it takes of each source, and for how long.
PLANS = {
    "instructions": ("IrInstructionCount", ["plain", "optimised", "plain", "noinline", "minsize"], 40, "5s"),
    "bytes": ("ObjectTextSizeBytes", ["minsize"], 16, "20s"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("optgym", type=Path)
    parser.add_argument("folder", type=Path, help="for the modules and results; a rerun resumes")
    parser.add_argument("priors", nargs="*", default=list(PLANS))
    args = parser.parse_args()
    corpus = Corpus(args.optgym.resolve(), args.folder.resolve())

    for prior in args.priors:
        objective, forms, count, time = PLANS[prior]
        builtin = corpus.names("builtin-v0")
        cxx = ["builtin-v0/inventory", "builtin-v0/raytrace"]
        sources = [
            ("libs", corpus.library_files(TRAINING_LIBRARIES), count, range(300, 4000)),
            ("builtin", [name for name in builtin if name not in cxx], count // 4, range(4000)),
            ("cxx", cxx, len(cxx), range(100_000)),
            ("csmith", [f"csmith-v0/{seed}" for seed in range(100)], count // 16, range(300, 2500)),
        ]
        in_turn = [FORMS[form] for form in forms]
        modules = [
            module
            for source, names, wanted, sizes in sources
            for module in corpus.modules(f"{prior}-{source}", names, wanted, sizes, in_turn)
        ]
        corpus.search(prior, modules, f"--objective={objective}", f"--time={time}")
        results = sorted((corpus.folder / "results" / prior).glob("*.json"))
        print(corpus.call("mine", *results, "--output", PRIORS / f"{prior}.json"), end="")


if __name__ == "__main__":
    main()
