"""Every released name stays, and every released call still binds. Additions are free.

The source is read and not imported, so the snapshot can be made from any commit without building it:

    python python/tests/test_public_names.py RELEASE/python/optgym > python/tests/public-names.txt
"""

import ast
import shutil
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "optgym"
SNAPSHOT = Path(__file__).with_name("public-names.txt")


def is_public(name):
    return not name.startswith("_") or name.endswith("__")


def statements(body):
    """The statements, with those under an `if`."""
    for node in body:
        yield from statements(node.body + node.orelse) if isinstance(node, ast.If) else [node]


def names_of(node):
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        return [node.name]
    targets = getattr(node, "targets", [node.target] if isinstance(node, ast.AnnAssign) else [])
    return [each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name)]


class Package:
    """`names` has each public name, with its parameters if it can be called."""

    def __init__(self, folder):
        self.modules, self.names, self.classes = {}, {}, set()
        for file in [*folder.glob("*.py"), *folder.glob("*.pyi"), *folder.glob("compiler_gym/**/*.py")]:
            module = ".".join(["optgym", *file.relative_to(folder).with_suffix("").parts]).removesuffix(
                ".__init__"
            )
            self.modules[module] = list(statements(ast.parse(file.read_text()).body))
        self.returned = []
        for module in sorted(each for each in self.modules if "._" not in each):
            own = {name: node for node in self.modules[module] for name in names_of(node)}
            for name in (
                ast.literal_eval(own["__all__"].value) if "__all__" in own else filter(is_public, own)
            ):
                if f"{module}.{name}" in self.modules:
                    self.names[f"{module}.{name}"] = ""
                elif found := self.find(module, name):
                    self.add(f"{module}.{name}", *found)
        # A class that users only get back from a call goes by its name alone.
        for module, node in self.returned:
            if node not in self.classes and module != "optgym._native":
                self.add(node.name, module, node)

    def find(self, module, name):
        """The module and the statement that define a name, through any imports."""
        for node in reversed(self.modules.get(module, [])):
            if name in names_of(node):
                return module, node
            for alias in node.names if isinstance(node, ast.ImportFrom) else []:
                if (alias.asname or alias.name) == name and node.module != module:
                    return self.find(node.module, alias.name)
        return None

    def classes_in(self, module, expression):
        nodes = list(ast.walk(expression))
        found = [self.find(module, each.id) for each in nodes if isinstance(each, ast.Name)]
        inner = [each for each in nodes if isinstance(each, ast.Attribute) and ast.unparse(each)[0] == "_"]
        found += [self.find(f"optgym.{ast.unparse(each.value)}", each.attr) for each in inner]
        return [each for each in found if each and isinstance(each[1], ast.ClassDef)]

    def ancestry(self, module, node):
        """A class of the package after its bases."""
        for base in node.bases:
            for found in self.classes_in(module, base.value if isinstance(base, ast.Subscript) else base):
                yield from self.ancestry(*found)
        yield module, node

    def members(self, module, node):
        return [(home, each) for home, kind in self.ancestry(module, node) for each in statements(kind.body)]

    def add(self, name, module, node):
        self.names[name] = ""
        if isinstance(node, ast.ClassDef):
            self.add_class(name, module, node)
        elif isinstance(node, ast.FunctionDef):
            decorators = [ast.unparse(each) for each in node.decorator_list]
            if f"{node.name}.setter" in decorators:
                self.names[f"{name}.setter"] = ""
            elif not any(each.endswith("property") for each in decorators):
                self.names[name] = self.parameters(module, node.args)
            self.returned += self.classes_in(module, node.returns) if node.returns else []

    def add_class(self, name, module, node):
        self.classes.add(node)
        for _, base in self.ancestry(module, node):
            if base is not node and name.startswith("optgym.errors."):
                self.names[f"{name}<{base.name}"] = ""
        members = self.members(module, node)
        for home, member in members:
            for each in filter(is_public, names_of(member)):
                self.add(f"{name}.{each}", home, member)
        marks = " ".join(map(ast.unparse, node.bases + node.decorator_list))
        if "init=False" in marks:
            self.names[name] = self.names[f"{name}.__init__"].replace("self, ", "").replace("=None", "=...")
        elif "NamedTuple" in marks or "dataclass" in marks:
            fields = [each for _, each in members if isinstance(each, ast.AnnAssign)]
            self.names[name] = f"({', '.join(each.target.id + '=...' * bool(each.value) for each in fields)})"

    def parameters(self, module, given):
        """Without annotations, and with the keys of `**arguments: Unpack[Keys]` spelled out."""

        def bare(arguments):
            return [ast.arg(each.arg) for each in arguments]

        rest, keys = given.kwarg, []
        if rest and rest.annotation and ast.unparse(rest.annotation).startswith("Unpack["):
            [found], rest = self.classes_in(module, rest.annotation), None
            keys = [ast.arg(key) for _, each in self.members(*found) for key in names_of(each)]
        plain = ast.arguments(
            posonlyargs=bare(given.posonlyargs),
            args=bare(given.args),
            vararg=given.vararg and ast.arg("args"),
            kwonlyargs=bare(given.kwonlyargs) + keys,
            kw_defaults=given.kw_defaults + [ast.Constant(...)] * len(keys),
            kwarg=rest and ast.arg("kwargs"),
            defaults=given.defaults,
        )
        return f"({ast.unparse(plain)})"


def read(parameters):
    """The positional names in order, and each parameter's default, which is `None` if it is required."""
    given = ast.parse(f"def f{parameters}: ...").body[0].args
    positional = [each.arg for each in given.posonlyargs + given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults + given.kw_defaults
    names = positional + [each.arg for each in given.kwonlyargs]
    known = {name: default and ast.unparse(default) for name, default in zip(names, defaults, strict=True)}
    rest = {name: "..." for name, there in [("*", given.vararg), ("**", given.kwarg)] if there}
    return positional, known | rest, len(given.posonlyargs)


def is_compatible(old, new):
    if not old or not new:
        return old == new
    (old_order, before, old_unnamed), (order, now, unnamed) = read(old), read(new)
    return (
        order[: len(old_order)] == old_order
        and unnamed <= old_unnamed
        and all(name in now and default in (None, now[name]) for name, default in before.items())
        and all(default is not None for name, default in now.items() if name not in before)
    )


def broken(folder):
    """The released names that the package in `folder` has lost or changed."""
    now = Package(folder).names
    released = [line.partition("(") for line in SNAPSHOT.read_text().splitlines()]
    return [name for name, *old in released if name not in now or not is_compatible("".join(old), now[name])]


def test_every_released_name_and_call_still_works():
    assert broken(PACKAGE) == []


@pytest.mark.parametrize(
    ("file", "old", "new", "lost"),
    [
        ("__init__.py", '    "make_vec",\n', "", "optgym.make_vec"),
        ("_env.py", "def validate(", "def check(", "optgym.CompilerEnv.validate"),
        ("_env.py", "def step(self, action", "def step(self, move", "optgym.CompilerEnv.step"),
        ("_env.py", "def validate(self", "def validate(self, runs", "optgym.CompilerEnv.validate"),
        ("_env.py", "    initial: float\n    current", "    current: float\n    initial", "optgym.Score"),
        ("_registry.py", "num_envs: int = 1", "num_envs: int = 2", "optgym.make_vec"),
        (
            "_registry.py",
            "    num_envs: int = 1,\n    *,",
            "    *,\n    num_envs: int = 1,",
            "optgym.make_vec",
        ),
        ("_settings.py", "    log_rewards: Iterable[str]\n", "", "optgym.make"),
        ("_env.py", "def validate(self", "def validate(self, runs=1", None),
        ("_env.py", "    def validate(", "    def more(self): ...\n    def validate(", None),
    ],
)
def test_a_deliberate_break_is_found_and_an_addition_is_not(tmp_path, file, old, new, lost):
    copy = shutil.copytree(PACKAGE, tmp_path / "optgym")
    text = (copy / file).read_text()
    assert old in text
    (copy / file).write_text(text.replace(old, new))
    assert lost in broken(copy) if lost else broken(copy) == []


if __name__ == "__main__":
    for name, parameters in sorted(Package(Path(sys.argv[1])).names.items()):
        print(name + parameters)
