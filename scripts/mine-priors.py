"""Mine the priors that `llvm-v0` gives to `--strategy auto`, and write them into the source tree.

    python3 scripts/mine-priors.py PATH/TO/optgym FOLDER [instructions] [bytes]

It searches files of the training libraries, and gives the results to `optgym mine`. The searches use the
priors that are built in, so each round builds on the last. A round takes about 40 minutes of one core.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from corpus import MIXED, SMALL, TRAINING, TRAINING_LIBRARIES, Corpus, as_sources

PRIORS = Path(__file__).resolve().parent.parent / "service/llvm/src/llvm_v0/priors"


def mine(corpus: Corpus, prior: str, modules: list[Path], *args: str) -> None:
    corpus.search(prior, modules, *args)
    results = sorted((corpus.folder / "results" / prior).glob("*.json"))
    print(corpus.call("mine", *results, "--output", PRIORS / f"{prior}.json"), end="")


def instructions(corpus: Corpus) -> None:
    modules = [module for kind in corpus.sample("training", 40, SMALL, MIXED).values() for module in kind]
    optimised = [module for module in modules if module.stem.endswith("-optimised")]
    mine(corpus, "instructions-optimised", optimised, "--time=5s")
    mine(corpus, "instructions", [module for module in modules if module not in optimised], "--time=5s")


def for_bytes(corpus: Corpus) -> None:
    sizes, files = range(800, 6000), as_sources(corpus.library_files(TRAINING_LIBRARIES))
    modules = corpus.modules("bytes-c", files, 30, sizes, ["minsize", "firmware", "minsize"])
    for library in TRAINING["cxx"][:2]:
        modules += corpus.modules(f"bytes-{library.crate}", corpus.vendored(library), 3, sizes, ["minsize"])
    for library in TRAINING["numerical"][1:]:
        forms = ["minsize", "firmware"]
        modules += corpus.modules(f"bytes-{library.crate}", corpus.vendored(library), 2, sizes, forms)
    mine(corpus, "bytes", modules, "--objective=ObjectTextSizeBytes", "--time=8s")


def main() -> None:
    plans = {"instructions": instructions, "bytes": for_bytes}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("optgym", type=Path)
    parser.add_argument("folder", type=Path, help="for the modules and results; a rerun resumes")
    parser.add_argument("priors", nargs="*", default=list(plans))
    args = parser.parse_args()
    for prior in args.priors:
        plans[prior](Corpus(args.optgym.resolve(), args.folder.resolve()))


if __name__ == "__main__":
    main()
