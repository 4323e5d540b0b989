"""Compare optgym's representation observations with those of a live CompilerGym 0.2.5.

    scripts/install-compilergym DIR
    optgym run builtin-v0/json --observe Inst2vecEmbeddingIndices   # DIR/run has no network
    DIR/run python scripts/compare-compilergym.py PATH/TO/optgym [SOURCE...]

CompilerGym's clang 10 compiles each source twice, raw and with -O2, and both systems read the same
bitcode. optgym's LLVM upgrades it, so each check first removes what that changes; the list is in
docs/reference/compilergym.md. Each difference that remains is printed, and then a count for each check.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import compiler_gym
from compiler_gym.datasets import Benchmark

Observations = dict[str, Any]

PROGRAMS = Path(__file__).resolve().parent.parent / "benchmarks" / "programs"
LEVELS = {"raw": ["-O2", "-Xclang", "-disable-llvm-passes"], "O2": ["-O2"]}
VECTORS = ["InstCount", "InstCountNorm", "Autophase"]
DICTS = ["InstCountDict", "InstCountNormDict", "AutophaseDict"]
SHARED = [*VECTORS, *DICTS, "ProgramlJson", "LexedIr", "CpuInfo", "Inst2vecEmbeddingIndices"]
OURS_ONLY = ["Ir", "Inst2vecPreprocessedText", "Inst2vec"]

CONSTANT, DATA = 2, 1
UNKNOWN_STATEMENT = 8564
# The tokens that an upgrade leaves alone: all but types, attributes and the syntax of constants.
STABLE_IDS = {*range(219, 279), *range(281, 307), *range(308, 315), 22, 390, 392, 396, 414}


def modules(sources: list[Path], folder: Path) -> Iterator[Path]:
    for source in sources:
        for level, flags in LEVELS.items():
            module = folder / f"{source.stem}-{level}.bc"
            command = ["clang", *flags, "-fdiscard-value-names"]
            command += ["-std=c++17"] if source.suffix == ".cpp" else []
            command += ["-w", "-emit-llvm", "-c", str(source), "-o", str(module)]
            if subprocess.run(command, check=False, capture_output=True).returncode == 0:
                yield module
            else:
                print(f"{module.stem}: left out, since clang 10 cannot compile it")


def observe_ours(optgym: str, module: Path) -> Observations:
    flags = [f"--observe={name}" for name in SHARED + OURS_ONLY]
    output = subprocess.check_output([optgym, "run", str(module), "--json", *flags])
    observations: Observations = json.loads(output)["observations"]
    return observations


def plain_type(text: str) -> str:
    """A type as it is spelled with opaque pointers."""
    return "ptr" if text.endswith("*") else re.sub(r" x .*\*([>\]])$", r" x ptr\1", text)


def without_function_casts(graph: dict[str, Any]) -> dict[str, Any]:
    """CompilerGym's graph once a cast of a function is that function: no node, and calls to it are direct."""
    nodes = graph["nodes"]
    numbers = {function["name"]: at for at, function in enumerate(graph["graph"]["function"])}
    outer = [link for link in graph["links"] if 0 in (link["source"], link["target"])]
    links = []
    for link in graph["links"]:
        source, user = nodes[link["source"]], nodes[link["target"]]
        text = source["features"]["full_text"][0] if source["type"] == CONSTANT else ""
        cast = re.fullmatch(r"[^@]* (bitcast \([^@]* @(\S+) to [^@]*\))", text)
        if not cast or cast[2] not in numbers:
            links.append(link)
        elif user["text"] == "call" and f"{cast[1]}(" in user["features"]["full_text"][0]:
            links += [
                {**call, "source": call["source"] or user["id"], "target": call["target"] or user["id"]}
                for call in outer
                if nodes[call["source"] or call["target"]]["function"] == numbers[cast[2]]
            ]
    return {**graph, "links": links}


def canonical_graph(graph: dict[str, Any]) -> tuple[Counter[Any], Counter[Any]]:
    """The nodes and edges under names that ignore order. Equal results mean isomorphic graphs."""
    names: dict[int, tuple[Any, ...]] = {}
    # An upgrade renames the intrinsics that take pointers, and moves their declarations to the end.
    functions = [re.sub(r"\.p0\w*", "", function["name"]) for function in graph["graph"]["function"]]
    seen: Counter[str] = Counter()
    users = {link["source"]: link for link in graph["links"] if link["flow"] == DATA}
    produced = {link["target"] for link in graph["links"] if link["flow"] == DATA}
    for node in graph["nodes"]:
        at, text = node["id"], plain_type(node["text"])
        features = dict(node.get("features", {}))
        full_text = features.pop("full_text", [""])[0]
        function = "" if at == 0 or node["type"] == CONSTANT else functions[node["function"]]
        label = (node["type"], text, function, node["block"], *sorted(map(str, features.items())))
        if node["type"] == 0:
            seen[function] += 1
            names[at] = (
                *label,
                seen[function],
                full_text.partition(" = ")[0] if full_text[:1] == "%" else "",
            )
        elif node["type"] != CONSTANT:
            slot = (users[at]["target"], users[at]["position"]) if at in produced else ()
            names[at] = (*label, full_text.split()[-1], names[slot[0]] if slot else (), slot[1:])
        elif text in ("ptr", "struct"):
            names[at] = (*label, "merged")
        else:
            names[at] = (*label, plain_constant(full_text))
    edges = Counter(
        (names[e["source"]], names[e["target"]], e["flow"], e["position"]) for e in graph["links"]
    )
    return Counter(name for name in names.values() if name[-1] != "merged"), edges


def plain_constant(text: str) -> str:
    """A constant, but for the spelling of any addresses and unused lanes in it."""
    return "an expression" if re.search(r"[@*]|ptr", text) else text.replace("poison", "undef")


def stable_tokens(lexed: dict[str, Any]) -> list[tuple[int, str, str, str]]:
    columns = (lexed[f"token_{key}"] for key in ["id", "kind", "category", "value"])
    tokens = [(int(i), str(kind), str(category), str(value)) for i, kind, category, value in zip(*columns)]
    # Intrinsics are named after their types.
    return [t for t in tokens if t[0] in STABLE_IDS and not t[3].startswith("llvm.")]


def token_table(lexed: dict[str, Any]) -> dict[str, tuple[int, str]]:
    return dict(zip(lexed["token_kind"], zip(lexed["token_id"], lexed["token_category"])))


def with_structs_written_out(ir: str) -> str:
    """CompilerGym does this itself for typed pointers only."""
    name = r'%(?:"[^"]*"|[A-Za-z_$.-][\w$.-]*)'
    fields = dict(re.findall(rf"^({name}) = type (.*)$", ir, re.MULTILINE))
    while (expanded := re.sub(name, lambda found: fields.get(found[0], found[0]), ir)) != ir:
        ir = expanded
    return ir


def first_difference(ours: Any, theirs: Any) -> str | None:
    if ours == theirs:
        return None
    if isinstance(ours, Counter):
        return f"only ours {list(ours - theirs)[:2]}, only theirs {list(theirs - ours)[:2]}"
    if isinstance(ours, dict):
        ours, theirs = sorted(ours.items()), sorted(theirs.items())
    pairs = (f"at {at}, ours {a}, theirs {b}" for at, (a, b) in enumerate(zip(ours, theirs)) if a != b)
    return next(pairs, f"ours has {len(ours)} items, theirs {len(theirs)}")


def pairs_to_compare(
    ours: Observations, theirs: Observations, inst2vec: Any
) -> Iterator[tuple[str, Any, Any]]:
    for name in VECTORS:
        yield name, ours[name], theirs[name].tolist()
    for name in DICTS:
        yield name, ours[name], {key: value.item() for key, value in theirs[name].items()}
    yield "CpuInfo, but for the name", {**ours["CpuInfo"], "name": ""}, {**theirs["CpuInfo"], "name": ""}

    our_nodes, our_edges = canonical_graph(ours["ProgramlJson"])
    their_nodes, their_edges = canonical_graph(without_function_casts(theirs["ProgramlJson"]))
    yield "ProGraML nodes", our_nodes, their_nodes
    yield "ProGraML edges", our_edges, their_edges

    our_table, their_table = token_table(ours["LexedIr"]), token_table(theirs["LexedIr"])
    kinds = our_table.keys() & their_table.keys()
    yield "LexedIr ids", {k: our_table[k] for k in kinds}, {k: their_table[k] for k in kinds}
    yield "LexedIr tokens", stable_tokens(ours["LexedIr"]), stable_tokens(theirs["LexedIr"])

    # CompilerGym computes inst2vec in its client, so it can be given the very text that optgym read.
    statements = inst2vec.preprocess(with_structs_written_out(ours["Ir"]))
    indices = inst2vec.encode(statements)
    yield "Inst2vecPreprocessedText", ours["Inst2vecPreprocessedText"], statements
    yield "Inst2vecEmbeddingIndices", ours["Inst2vecEmbeddingIndices"], indices
    yield "Inst2vec", ours["Inst2vec"], inst2vec.embed(indices).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("optgym", help="the optgym command")
    parser.add_argument("sources", nargs="*", type=Path, help="default: benchmarks/programs")
    args = parser.parse_args()
    sources = args.sources or sorted([*PROGRAMS.glob("*.c"), *PROGRAMS.glob("*.cpp")])

    equal: Counter[str] = Counter()
    indices: dict[str, list[int]] = {"optgym": [], "CompilerGym": []}
    compared = 0
    with tempfile.TemporaryDirectory() as folder:
        for module in modules(sources, Path(folder)):
            benchmark = Benchmark.from_file(f"benchmark://compared/{module.stem}", module)
            with compiler_gym.make("llvm-v0", benchmark=benchmark) as env:
                env.reset()
                theirs = {name: env.observation[name] for name in SHARED}
                ours = observe_ours(args.optgym, module)
                for check, our_side, their_side in pairs_to_compare(ours, theirs, env.inst2vec):
                    difference = first_difference(our_side, their_side)
                    equal[check] += difference is None
                    if difference:
                        print(f"{module.stem}: {check}: {difference[:600]}", flush=True)
            indices["optgym"].extend(ours["Inst2vecEmbeddingIndices"])
            indices["CompilerGym"].extend(theirs["Inst2vecEmbeddingIndices"])
            compared += 1

    for check, count in equal.items():
        print(f"{check:28}equal on {count} of {compared}")
    for system, seen in indices.items():
        share = seen.count(UNKNOWN_STATEMENT) / max(len(seen), 1)
        print(f"{system}: {share:.0%} of {len(seen)} statements are unknown")


if __name__ == "__main__":
    main()
