#!/usr/bin/env python3
"""Fails if source files of different folders import each other in a circle.

    scripts/import-circles.py [FOLDER]...      # by default, every crate and the Python package

A file imports from the file that defines a name it uses, however many re-exports lie between. `mod x;` and
`pub use` lines import nothing by themselves, and code under `#[cfg(test)]` is left out. The file `x.rs`
belongs to the folder `x/`, where there is one. Files of one folder may import each other freely.
"""

from __future__ import annotations

import ast
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

# One import: the file that uses a name, the file that defines it, and the name.
Import = tuple[Path, Path, str]

TOKEN = re.compile(
    r"""(?P<skip> //[^\n]* | /\*.*?\*/ | [bc]?r(?P<hashes>\#*)".*?"(?P=hashes) | [bc]?"(?:\\.|[^"\\])*"
                | b?'(?:\\.[^']*|[^'\\])' )
        | \w+ | :: | \.\. | \S""",
    re.VERBOSE | re.DOTALL,
)
ITEM_KEYWORDS = {"fn", "struct", "enum", "union", "trait", "type", "const", "static"}
NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


@dataclass(eq=False)
class Module:
    """A Rust module: the names that it has, and the paths that its code uses."""

    file: Path
    parent: Module | None
    children: dict[str, Module] = field(default_factory=dict)
    items: set[str] = field(default_factory=set)
    aliases: dict[str, list[str]] = field(default_factory=dict)
    globs: list[list[str]] = field(default_factory=list)
    used: list[list[str]] = field(default_factory=list)


def end_of_item(tokens: list[str], start: int) -> int:
    """The position after the item, statement, field or match arm that begins at `start`."""
    depth, is_item = 0, False
    for at in range(start, len(tokens)):
        token = tokens[at]
        depth += NESTING.get(token, 0)
        is_item |= token in ITEM_KEYWORDS or token in ("impl", "let")
        if depth < 0:
            return at
        if depth == 0 and (token in ("}", ";") or (token == "," and not is_item)):
            return at + 1
    return len(tokens)


def use_tree(tokens: list[str]) -> Iterator[tuple[list[str], str]]:
    """Each path of a `use` declaration, with the name that it gets, which is `*` for a glob."""
    prefixes: list[list[str]] = [[]]
    path: list[str] = []
    for token in [*tokens, ","]:
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = []
        elif token in (",", "}"):
            if path:
                whole, alias = (path[:-2], path[-1]) if "as" in path else (path, None)
                whole = prefixes[-1] + (whole[:-1] if whole[-1] == "self" else whole)
                yield (whole[:-1] if whole[-1] == "*" else whole), alias or whole[-1]
            path = []
            if token == "}":
                prefixes.pop()
        elif token != "::":
            path.append(token)


def tokens_of(file: Path) -> list[str]:
    """The tokens of a Rust file, less its comments and literals."""
    return [match[0] for match in TOKEN.finditer(file.read_text()) if not match["skip"]]


def read_module(module: Module, tokens: list[str], folder: Path) -> Module:
    """Fills `module` in from its tokens. The files of its child modules are in `folder`."""
    at = depth = 0
    is_public = False
    while at < len(tokens):
        token, previous, following = tokens[at], tokens[at - 1], tokens[at + 1 : at + 3] + [""] * 2
        if token == "#" and re.match(r"#\[cfg\((all\()?test[,)]", "".join(tokens[at : at + 8])):
            at = end_of_item(tokens, at)
        elif token == "use" and following[0] != "<":
            end = tokens.index(";", at)
            for path, name in use_tree(tokens[at + 1 : end]):
                if name == "*":
                    module.globs.append(path)
                else:
                    module.aliases[name] = path
                    module.used += [] if is_public else [path]
            at = end
        elif token == "mod" and following[1] == "{":
            end, name = end_of_item(tokens, at), following[0]
            inner = tokens[at + 3 : end - 1]
            module.children[name] = read_module(Module(module.file, module), inner, folder / name)
            at = end - 1
        elif token == "mod" and following[1] == ";":
            name = following[0]
            for file in filter(Path.exists, [folder / f"{name}.rs", folder / name / "mod.rs"]):
                module.children[name] = read_module(Module(file, module), tokens_of(file), folder / name)
            at += 2
        elif token in ITEM_KEYWORDS and depth == 0 and following[0] not in ITEM_KEYWORDS:
            module.items.add(following[0])
            at += 1
        elif token.isidentifier() and previous not in (".", "::", "fn"):
            path = [token]
            while tokens[at + 1 : at + 2] == ["::"] and tokens[at + 2].isidentifier():
                at += 2
                path.append(tokens[at])
            # A lower-case word by itself is a variable, unless it is called.
            if len(path) > 1 or token[0].isupper() or following[0] in ("(", "!"):
                module.used.append(path)
            is_public |= token == "pub"
            at += 1
        else:
            depth += NESTING.get(token, 0)
            is_public &= token not in (";", "{", "}", ",")
            at += 1
    return module


def resolve(module: Module, path: list[str], seen: frozenset[object] = frozenset()) -> Module | Path | None:
    """The module that `path` names, or the file that defines the item. None if it is not of this crate."""
    if not path:
        return module
    name, rest = path[0], path[1:]
    if name == "self":
        return resolve(module, rest, seen)
    if name in ("crate", "super") and module.parent:
        return resolve(module.parent, path if name == "crate" else rest, seen)
    if name == "crate":
        return resolve(module, rest, seen)
    # A module and a function may share a name. Only the module has anything inside it.
    if name in module.children and (rest or not (name in module.items or name in module.aliases)):
        return resolve(module.children[name], rest, seen)
    if name in module.items:
        return module.file
    if (module, name) in seen:
        return None
    seen |= {(module, name)}
    if name in module.aliases:
        return resolve(module, module.aliases[name] + rest, seen)
    return next((found for glob in module.globs if (found := resolve(module, glob + path, seen))), None)


def rust_imports(module: Module) -> Iterator[Import]:
    for path in module.used:
        if isinstance(target := resolve(module, path), Path):
            yield module.file, target, next((name for name in path if name[0].isupper()), path[-1])
    for child in module.children.values():
        yield from rust_imports(child)


def python_names(file: Path, top: Path) -> Iterator[tuple[Path, str, str]]:
    """For each name that `file` imports: the module's path less its suffix, the name, and its alias."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from ((top.joinpath(*each.name.split(".")), "", "") for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = file.parents[node.level - 1] if node.level else top
            module = start.joinpath(*(node.module or "").split("."))
            yield from ((module, each.name, each.asname or each.name) for each in node.names)


def python_definition(module: Path, name: str, top: Path) -> Path | None:
    if name and (submodule := python_definition(module / name, "", top)):
        return submodule
    if not (package := module / "__init__.py").exists():
        return next(filter(Path.exists, [module.with_suffix(".py")]), None)
    for source, original, alias in python_names(package, top):
        if name and alias == name and source != module:
            return python_definition(source, original, top)
    return package


def python_imports(package: Path) -> Iterator[Import]:
    for file in package.rglob("*.py"):
        for module, name, _ in python_names(file, package.parent):
            if target := python_definition(module, name, package.parent):
                yield file, target, name or module.name


def all_imports(top: Path) -> Iterator[Import]:
    for name, folders, files in os.walk(top):
        folder = Path(name)
        folders[:] = [each for each in folders if each not in ("target", "tests") and each[0] != "."]
        if "Cargo.toml" in files:
            for root in filter(Path.exists, [folder / "src/lib.rs", folder / "src/main.rs"]):
                yield from rust_imports(read_module(Module(root, None), tokens_of(root), root.parent))
        if "__init__.py" in files:
            yield from python_imports(folder)
            folders.clear()


def folder_of(file: Path) -> Path:
    return file.with_suffix("") if file.with_suffix("").is_dir() else file.parent


def circles(graph: dict[Path, set[Path]]) -> set[frozenset[Path]]:
    """The strongly connected components."""
    reach = {}
    for start in graph:
        reach[start], waiting = {start}, [start]
        while waiting:
            found = graph.get(waiting.pop(), set()) - reach[start]
            reach[start] |= found
            waiting += found
    return {frozenset(other for other in reach[file] if file in reach.get(other, ())) for file in graph}


def main() -> int:
    tops = [Path(each) for each in sys.argv[1:]] or [Path(os.path.relpath(Path(__file__).parents[1]))]
    graph: dict[Path, set[Path]] = defaultdict(set)
    names: dict[tuple[Path, Path], set[str]] = defaultdict(set)
    for top in tops:
        for source, target, name in all_imports(top):
            graph[source].add(target)
            names[source, target].add(name)
    if not graph:
        sys.exit("No imports were found. Give the folder of a crate or of a Python package.")

    bad = sorted((each for each in circles(graph) if len(set(map(folder_of, each))) > 1), key=min)
    for circle in bad:
        print(f"{len(circle)} files import each other in a circle. These of their imports leave a folder:")
        crossings = defaultdict(list)
        for (source, target), used in sorted(names.items()):
            if {source, target} <= circle and folder_of(source) != folder_of(target):
                line = f"    {source.name} uses {target.name}: {', '.join(sorted(used))}"
                crossings[folder_of(source), folder_of(target)].append(line)
        for (source, target), lines in sorted(crossings.items(), key=lambda each: sorted(each[0])):
            print(f"  {source}/ -> {target}/", *lines, sep="\n")
    print(f"{len(graph)} files, {len(bad)} import circles that leave a folder")
    return 1 if bad else 0


if __name__ == "__main__":
    sys.exit(main())
