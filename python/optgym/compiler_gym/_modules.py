"""The other names of this package's modules: CompilerGym's inner ones, and all of them without `optgym.`."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

_OURS, _THEIRS = "optgym.compiler_gym", "compiler_gym"
_FOLDER = os.path.dirname(__file__)

# For each module here, CompilerGym's that have its names. One that starts with a dot is inside it.
_INNER = {
    "_features": "third_party.autophase third_party.llvm.instcount",
    "_random_search": "random_search",
    "_states": "compiler_env_state",
    "_validation": "validate validation_result",
    "errors": "validation_error .dataset_errors .download_errors .service_errors .validation_errors",
    "datasets": ".benchmark .dataset .datasets .files_dataset .tar_dataset .uri",
    "envs": ".compiler_env",
    "envs.gcc": ".gcc .gcc_env",
    "envs.llvm": ".llvm_benchmark .llvm_env",
    "envs._served": "service.client_service_compiler_env",
    "service": ".compilation_session .connection",
    "spaces": ".box .commandline .dict .discrete .named_discrete .permutation .reward .runtime_reward "
    ".scalar .sequence .space_sequence .tuple",
    "views": ".observation .observation_space_spec .reward",
    "wrappers": ".commandline .core .counter .datasets .fork .llvm .sqlite_logger .time_limit .validation",
}


def add_inner_names() -> None:
    for own, names in _INNER.items():
        module = importlib.import_module(f"{_OURS}.{own}")
        for name in names.split():
            parts = (own + name if name.startswith(".") else name).split(".")
            for end in range(1, len(parts) + 1):
                sys.modules.setdefault(".".join([_OURS, *parts[:end]]), module)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """For the modules that are imported only when they are asked for, since they need another package."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if not name.startswith(f"{_THEIRS}."):
            return None
        if f"optgym.{name}" not in sys.modules:
            found = importlib.machinery.PathFinder.find_spec(name, path)
            if not (found and found.origin and found.origin.startswith(_FOLDER)):
                return None
        return importlib.util.spec_from_loader(name, self)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"optgym.{module.__name__}")


def stand_in() -> None:
    """Makes `import compiler_gym` give this package, here and in any Python that this process starts."""
    for name, module in list(sys.modules.items()):
        if f"{name}.".startswith(f"{_OURS}.") and not name.endswith("__main__"):
            sys.modules[name.removeprefix("optgym.")] = module
    if not any(isinstance(each, _Finder) for each in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
        paths = [os.path.join(_FOLDER, "_path"), os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        # `multiprocessing` gives a child this list in place of its own.
        sys.path.insert(1, os.path.join(_FOLDER, "_path"))
