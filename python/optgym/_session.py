"""A whole compiler in Python.

The native session table gives it replay, rollback, search, vectors and serving.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import inspect
import pathlib
import re
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from optgym import _native, _plain_spaces
from optgym.errors import InvalidArgumentError

_ANY_BENCHMARK = "benchmark://python-v0/default"
_NUMBERS = ("int64_value", "float_value", "double_value")


class Program(NamedTuple):
    """The benchmark of a session. `contents` is the first of its `files`, or empty if it is only a name."""

    uri: str
    contents: bytes
    files: dict[str, bytes]


class CompilationSession:
    """One episode of your own compiler. `optgym.make(service=MySession)` makes an environment of a subclass.

    The same actions and parameters must always lead to the same state, since an episode is played again to
    fork it and to take back a step that raised.

    The spaces are dicts by name. An action space is a list of names or a Gymnasium space. An observation
    space is a Gymnasium space, or `int`, `float`, `bool`, `str` or `bytes`. Or else both are lists of
    CompilerGym's messages, and then so are the benchmark, the actions and the observations.
    """

    compiler_version: str = ""
    action_spaces: ClassVar[Any] = []
    observation_spaces: ClassVar[Any] = []
    objectives: ClassVar[Mapping[str, str] | None] = None
    """For each observation to search for and to reward, `minimize` or `maximize`.

    By default each number is minimised.
    """
    measured: ClassVar[Sequence[str]] = ()
    """The observations that vary from one call to the next."""
    benchmarks: ClassVar[Sequence[str]] = ()
    """The names for which it needs no file, with the default first. With none it takes any name."""
    extensions: ClassVar[Sequence[str]] = ()
    """Those of its source files, without the dot, if they are not C, C++ or LLVM IR."""

    def __init__(self, working_dir: pathlib.Path, action_space: Any, benchmark: Any) -> None:
        """`working_dir` is for its files, and is removed afterwards. `action_space` is the name of one."""
        self.working_dir = working_dir

    def apply_action(self, action: Any) -> tuple[bool, Any, bool] | None:
        """Returns nothing, or whether the episode ends, any new action space, and whether nothing changed."""
        raise NotImplementedError(f"{type(self).__name__} has no apply_action method")

    def get_observation(self, observation_space: Any) -> Any:
        """The observation of this name. One called `action_mask` says which actions can be taken now."""
        raise NotImplementedError(f"{type(self).__name__} has no get_observation method")

    def fork(self) -> CompilationSession:
        """A copy in the same state. Without this method the episode is played again."""
        raise NotImplementedError

    def handle_session_parameter(self, key: str, value: str) -> str | None:
        """The reply, or `None` if the key means nothing to it."""
        return None

    def check_program(self) -> str | None:
        """What is wrong with the program as it is now, or `None`. With this method, results are validated."""
        raise NotImplementedError


class _Compiler:
    """A subclass as the native module sees it."""

    def __init__(self, kind: type[CompilationSession], is_served: bool) -> None:
        self.kind, self.version = kind, str(kind.compiler_version or "unknown")
        self.extensions = [each.lstrip(".").lower() for each in kind.extensions]
        self.default_benchmark = next(iter(kind.benchmarks), _ANY_BENCHMARK)
        self.validates = kind.check_program is not CompilationSession.check_program
        if not kind.action_spaces:
            raise InvalidArgumentError(f"{kind.__name__} has no action_spaces")
        self.has_messages = not isinstance(kind.action_spaces, Mapping)
        # CompilerGym's client sends a program's bytes only once it is told that the name is unknown.
        self._takes_any_name = not kind.benchmarks and not (is_served and self.has_messages)
        if self.has_messages:
            if not all(
                hasattr(each, "SerializeToString") for each in [*kind.action_spaces, *kind.observation_spaces]
            ):
                raise InvalidArgumentError(
                    f"the spaces of {kind.__name__} are neither dicts nor lists of messages"
                )
            self.observed = {each.name: each for each in kind.observation_spaces}
            self.action_spaces = [each.SerializeToString() for each in kind.action_spaces]
            self.observation_spaces = [each.SerializeToString() for each in kind.observation_spaces]
            numbers = [
                name for name, each in self.observed.items() if each.space.WhichOneof("value") in _NUMBERS
            ]
        else:
            self.observed = {
                name: _plain_spaces.describe(each) for name, each in dict(kind.observation_spaces).items()
            }
            self.action_spaces = [
                (name, _plain_spaces.describe(each)) for name, each in kind.action_spaces.items()
            ]
            self.observation_spaces = [
                (name, each, _plain_spaces.default(each), name not in kind.measured)
                for name, each in self.observed.items()
            ]
            numbers = [
                name for name, each in self.observed.items() if each[0] == "scalar" and each[1] != "bool"
            ]
        goals = dict.fromkeys(numbers, "minimize") if kind.objectives is None else kind.objectives
        for goal in set(goals.values()) - {"minimize", "maximize"}:
            raise InvalidArgumentError(f"an objective's goal is minimize or maximize, not {goal!r}")
        self.objectives = [(name, goal == "maximize") for name, goal in goals.items()]

    def provides(self, name: str) -> bool:
        return self._takes_any_name or name in [
            each.removeprefix("benchmark://") for each in self.kind.benchmarks
        ]

    def start(self, space: int, uri: str, sources: list[tuple[str, bytes]]) -> _Session:
        # The client adds the hash of a program's bytes, and a scheme whether or not there is one.
        uri = re.sub(r"^benchmark://(?=\w+://)|\?blake3=\w+$", "", uri)
        benchmark: Any = Program(uri, sources[0][1] if sources else b"", dict(sources))
        if self.has_messages:
            from optgym.proto.compiler_gym_pb2 import Benchmark, File

            benchmark = Benchmark(uri=uri, program=File(contents=benchmark.contents) if sources else None)
        folder, chosen = tempfile.TemporaryDirectory(prefix="optgym-"), [*self.kind.action_spaces][space]
        name = chosen.name if self.has_messages else chosen
        return _Session(self, self.kind(pathlib.Path(folder.name), chosen, benchmark), name, _Folder(folder))


class _Folder:
    """It is removed with the last of a session and its forks."""

    def __init__(self, folder: tempfile.TemporaryDirectory[str]) -> None:
        self._folder = folder

    def __del__(self) -> None:
        self._folder.cleanup()


class _Session(NamedTuple):
    compiler: _Compiler
    own: CompilationSession
    space: str
    folder: _Folder

    def apply(self, action: Any) -> tuple[bool, Any, bool]:
        if self.compiler.has_messages:
            from optgym.proto.compiler_gym_pb2 import Event

            action = Event.FromString(action)
        answer = self.own.apply_action(action)
        if answer is not None and not (isinstance(answer, tuple | list) and len(answer) == 3):
            raise RuntimeError(f"apply_action returns nothing or three values, not {answer!r}")
        ends, space, had_no_effect = answer or (False, None, False)
        if space is not None:
            is_message = self.compiler.has_messages
            space = space.SerializeToString() if is_message else (self.space, _plain_spaces.describe(space))
        return bool(ends), space, not had_no_effect

    def observe(self, name: str) -> Any:
        space = self.compiler.observed[name]
        if not self.compiler.has_messages:
            return _plain_spaces.conform(space, self.own.get_observation(name))
        if not hasattr(event := self.own.get_observation(space), "SerializeToString"):
            raise RuntimeError(f"get_observation returns an Event, not {event!r}")
        return event.SerializeToString()

    def fork(self) -> _Session | None:
        try:
            return self._replace(own=self.own.fork())
        except NotImplementedError:
            return None

    def parameter(self, key: str, value: str) -> str | None:
        reply = self.own.handle_session_parameter(key, value)
        return None if reply is None else str(reply)

    def validate(self) -> str | None:
        fault = self.own.check_program()
        return None if fault is None else str(fault)


_REGISTERED: dict[str, type[CompilationSession]] = {}
_REGISTERING = threading.Lock()


def register(kind: type[CompilationSession], id: str | None = None, *, is_served: bool = False) -> str:
    """Puts it in the catalogue.

    The id is by default its file and its name, by which a result can find it again.
    """
    if not issubclass(kind, CompilationSession):
        raise InvalidArgumentError(
            f"a service is an address or a subclass of CompilationSession, not {kind!r}"
        )
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    is_reachable = file and kind.__qualname__ == kind.__name__
    id = id or (f"{pathlib.Path(file or '').absolute()}:{kind.__name__}" if is_reachable else kind.__name__)
    with _REGISTERING:
        # A notebook defines a class of one name over and over.
        while _REGISTERED.get(id, kind) is not kind:
            id += "'"
        if id not in _REGISTERED:
            _native.register(id, _Compiler(kind, is_served))
            _REGISTERED[id] = kind
    return id


def is_file(id: str | None) -> bool:
    return bool(id and _native.python_environment([f"--env={id}"]))


def find(id: str) -> type[CompilationSession]:
    """The subclass that `FILE.py:CLASS` names, or the only one in `FILE.py`. The file is run as a module."""
    if id in _REGISTERED:
        return _REGISTERED[id]
    file, _, name = (id, "", "") if id.lower().endswith(".py") else id.rpartition(":")
    if not (path := pathlib.Path(file).absolute()).is_file():
        raise InvalidArgumentError(f"{file}: there is no such file")
    loader = importlib.machinery.SourceFileLoader(f"optgym compiler {path}", str(path))
    if (module := sys.modules.get(loader.name)) is None:
        spec = importlib.util.spec_from_loader(loader.name, loader)
        assert spec
        sys.path.append(str(path.parent))
        module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(module)
        except BaseException:
            del sys.modules[loader.name]
            raise
    own = {
        key: each
        for key, each in inspect.getmembers(module, inspect.isclass)
        if issubclass(each, CompilationSession) and each.action_spaces
    }
    if name in own or (not name and len(own) == 1):
        return own[name or next(iter(own))]
    choices = f"name one as {file}:CLASS, of {', '.join(own)}" if own else "it has none with action_spaces"
    raise InvalidArgumentError(f"{id}: expected a subclass of optgym.CompilationSession; {choices}")
