"""The tools as plain functions."""

from __future__ import annotations

import inspect
import json
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from inspect import Parameter
from typing import Any

from optgym._benchmarks import Path
from optgym.agents._server import Server

Reply = dict[str, Any]

_TYPES: dict[str, Any] = {"string": str, "integer": int, "number": float, "array": list[str]}
# The server could not tell whom to answer for a line that is much longer or deeper.
_MAX_CALL, _MAX_DEPTH = 4 << 20, 32


class Tools:
    """The tools of `optgym mcp`. Each is a method, such as `tools.step(session, ["-Oz"])`.

    A reply is a dict. A call that fails returns `{"error": {"kind", "message"}}` for the model to read, and
    raises nothing. Calls on different sessions may come from several threads at once.

    It reads and saves only under `folders`, and relative paths start from the first. `options` are those of
    `env`. A `search_seconds` of 0 takes the search away, and `arguments` are further ones of the command.
    A copy in another process starts a server of its own, with no sessions.
    """

    def __init__(
        self,
        folders: Iterable[Path] | Path = (),
        *,
        env: str | None = None,
        options: Mapping[str, object] | None = None,
        search_seconds: float = 60,
        arguments: Iterable[str] = (),
    ) -> None:
        folders = [folders] if isinstance(folders, (str, os.PathLike)) else folders
        self._arguments = [
            *([os.path.abspath(folder) for folder in folders] or ["--no-folders"]),
            *([f"--env={env}"] if env else []),
            *(f"--option={key}={value}" for key, value in (options or {}).items()),
            f"--search-time={search_seconds}",
            *arguments,
        ]
        self.__setstate__(self._arguments)

    def __getstate__(self) -> list[str]:
        return self._arguments

    def __setstate__(self, arguments: list[str]) -> None:
        self._arguments, self._starting = arguments, threading.Lock()
        self._server: Server | None = None
        self._listed: list[dict[str, Any]] = []

    def _open(self) -> Server:
        with self._starting:
            if self._server is None or not self._server.is_usable:
                self._server = Server(self._arguments)
            return self._server

    @property
    def schemas(self) -> list[dict[str, Any]]:
        """The tools as the `tools` of an OpenAI-compatible request, or of a chat template."""
        self._listed = self._listed or self._open().request("tools/list")["tools"]
        keys = {"name": "name", "description": "description", "parameters": "inputSchema"}
        return [
            {"type": "function", "function": {own: tool[theirs] for own, theirs in keys.items()}}
            for tool in json.loads(json.dumps(self._listed))
        ]

    @property
    def functions(self) -> list[Callable[..., Reply]]:
        """The tools with signatures and docstrings, for a framework that reads those."""
        return [self._function(**schema["function"]) for schema in self.schemas]

    def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> Reply:
        """Makes a call as a model wrote it. The arguments may be JSON text."""
        try:
            given = json.loads(arguments or "{}") if isinstance(arguments, str) else dict(arguments or {})
            if not isinstance(given, dict):
                raise ValueError(f"this is {type(given).__name__}")
            if len(text := json.dumps(given, allow_nan=False, default=os.fspath)) > _MAX_CALL:
                raise ValueError(f"it has over {_MAX_CALL} characters")
            if _depth(given) > _MAX_DEPTH:
                raise ValueError("this is nested too deeply")
        except (ValueError, TypeError, RecursionError) as error:
            message = f"the arguments must be one JSON object: {error}"
            return {"error": {"kind": "invalid_argument", "message": message}}
        reply = self._open().request("tools/call", name=str(name), arguments=json.loads(text))
        return dict(reply["structuredContent"])

    def _function(self, name: str, description: str, parameters: dict[str, Any]) -> Callable[..., Reply]:
        properties, required = parameters["properties"], parameters["required"]
        names = [*required, *(key for key in properties if key not in required)]
        types = {key: _TYPES[properties[key]["type"]] for key in names}
        types |= {key: types[key] | None for key in names if key not in required}
        signature = inspect.Signature(
            [Parameter(key, Parameter.POSITIONAL_OR_KEYWORD, annotation=types[key]) for key in required]
            + [
                Parameter(key, Parameter.KEYWORD_ONLY, default=None, annotation=types[key])
                for key in names[len(required) :]
            ]
        )

        def tool(*values: Any, **named: Any) -> Reply:
            return self.call(name, {**signature.bind_partial(*values).arguments, **named})

        lines = [f"    {key}: {properties[key]['description']}" for key in names]
        tool.__doc__ = "\n".join([description, "", "Args:", *lines])
        tool.__name__ = tool.__qualname__ = name
        tool.__annotations__, tool.__dict__["__signature__"] = types, signature
        return tool

    def __getattr__(self, name: str) -> Callable[..., Reply]:
        for schema in [] if name.startswith("_") else self.schemas:
            if schema["function"]["name"] == name:
                return self._function(**schema["function"])
        raise AttributeError(f"there is no tool called {name}")

    def shut_down(self) -> None:
        """Ends the server and all its sessions. A later call starts another."""
        if self._server:
            self._server.close()

    def __enter__(self) -> Tools:
        return self

    def __exit__(self, *_: object) -> None:
        self.shut_down()


def _depth(value: Any) -> int:
    items = [*value.values()] if isinstance(value, dict) else value
    return 1 + max(map(_depth, items), default=0) if isinstance(items, (list, tuple)) else 0
