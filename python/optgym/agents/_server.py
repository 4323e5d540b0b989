"""An `optgym mcp` of this process's own, and calls to it from any thread."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Sequence
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

from optgym import _native, errors

PROTOCOL = "2025-06-18"


class Server:
    def __init__(self, arguments: Sequence[str]) -> None:
        self.owner = os.getpid()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [Path(_native.__file__).with_name("optgym"), "mcp", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # Ctrl-C gives up a call, and leaves the sessions.
        )
        self._numbers, self._writing = itertools.count(), threading.Lock()
        self._waiting: dict[int, Future[Any]] = {}
        self._reader = threading.Thread(target=_read, args=(self._process, self._waiting), daemon=True)
        self._reader.start()
        self.close = weakref.finalize(self, _end, self._process, self.owner)
        client = {"name": "optgym", "version": _native.__version__}
        self.request("initialize", protocolVersion=PROTOCOL, capabilities={}, clientInfo=client)
        self._send(method="notifications/initialized")

    @property
    def is_usable(self) -> bool:
        return self.owner == os.getpid() and self._reader.is_alive() and self.close.alive

    def request(self, method: str, **parameters: Any) -> Any:
        number = next(self._numbers)
        reply = self._waiting[number] = Future()
        try:
            self._send(id=number, method=method, params=parameters)
            while not reply.done() and self._reader.is_alive():
                wait([reply], timeout=0.2)
        except KeyboardInterrupt:
            self._send(method="notifications/cancelled", params={"requestId": number})
            raise
        finally:
            del self._waiting[number]
        if not reply.done():
            self._log.seek(0)
            said = self._log.read().decode(errors="replace").strip()[-2000:]
            raise errors.TransportError(f"optgym mcp has ended. {said}")
        if "error" in reply.result():
            raise errors.InvalidArgumentError(reply.result()["error"]["message"])
        return reply.result()["result"]

    def _send(self, **message: Any) -> None:
        assert self._process.stdin
        # Half of a surrogate pair is no text, and the server would not know whom to answer.
        line = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False, allow_nan=False)
        with self._writing, contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(line.encode(errors="replace") + b"\n")
            self._process.stdin.flush()


def _read(process: subprocess.Popen[bytes], waiting: dict[int, Future[Any]]) -> None:
    assert process.stdout
    with process.stdout:
        for message in map(json.loads, process.stdout):
            if reply := waiting.get(message.get("id")):
                reply.set_result(message)


def _end(process: subprocess.Popen[bytes], owner: int) -> None:
    if owner == os.getpid():
        process.terminate()
        process.wait()
        with contextlib.suppress(BrokenPipeError):
            assert process.stdin
            process.stdin.close()
