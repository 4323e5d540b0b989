"""Starting a service as CompilerGym's client does."""

from __future__ import annotations

import dataclasses
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from typing import Any

from optgym.compiler_gym._record import Record
from optgym.compiler_gym.errors import ServiceInitError


@dataclasses.dataclass(eq=False, repr=False)
class ConnectionOpts(Record):
    """How a program is started and ended.

    The settings of calls and retries are accepted, and optgym has its own.
    """

    rpc_max_retries: int = 5
    retry_wait_seconds: float = 0.1
    retry_wait_backoff_exponent: float = 1.5
    init_max_seconds: float = 30
    init_max_attempts: int = 5
    local_service_port_init_max_seconds: float = 30
    local_service_exit_max_seconds: float = 30
    rpc_init_max_seconds: float = 3
    always_send_benchmark_on_reset: bool = False
    script_args: list[str] = dataclasses.field(default_factory=list)
    script_env: dict[str, str] = dataclasses.field(default_factory=dict)
    rpc_call_max_seconds: float = 300


def _end(child: subprocess.Popen[bytes], folder: str, patience: float, owner: int) -> None:
    if os.getpid() != owner:
        return
    child.terminate()
    try:
        child.wait(patience)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
    shutil.rmtree(folder, ignore_errors=True)


class ServiceProcess:
    """It ends when nothing refers to it any more. A Python script runs with optgym in CompilerGym's place."""

    def __init__(self, program: pathlib.Path, options: ConnectionOpts) -> None:
        if not program.is_file():
            raise FileNotFoundError(f"File not found: {program}")
        with program.open("rb") as file:
            first = file.readline(200)
        is_python = program.suffix.lower() == ".py" or (first.startswith(b"#!") and b"python" in first)
        folder = tempfile.mkdtemp(prefix="optgym-service-")
        for name in ("logs", "disk"):
            os.mkdir(os.path.join(folder, name))
        command = [*([sys.executable, "-m", "optgym.compiler_gym"] if is_python else []), os.fspath(program)]
        # It runs in its own folder, from which a relative path to optgym would lead nowhere.
        paths = [os.path.abspath(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
        self._child = subprocess.Popen(
            [*command, f"--working_dir={folder}", *options.script_args],
            cwd=program.parent,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | options.script_env,
        )
        end = weakref.finalize(
            self, _end, self._child, folder, options.local_service_exit_max_seconds, os.getpid()
        )
        port, deadline = (
            pathlib.Path(folder, "port.txt"),
            time.monotonic() + options.local_service_port_init_max_seconds,
        )
        while not (port.exists() and port.read_text().strip()):
            if not self.is_running or time.monotonic() > deadline:
                how = (
                    "did not write port.txt in time"
                    if self.is_running
                    else f"ended with status {self._child.returncode}"
                )
                logs = "".join(
                    f"\n{file.read_text(errors='replace')[-2000:]}" for file in port.parent.glob("logs/*")
                )
                end()
                raise ServiceInitError(f"the service {program} {how}{logs}")
            time.sleep(0.01)
        self.address = f"127.0.0.1:{int(port.read_text())}"

    @property
    def is_running(self) -> bool:
        return self._child.poll() is None

    def __deepcopy__(self, memo: dict[int, Any]) -> ServiceProcess:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle's environment starts one of its own."""
        return type(None), ()
