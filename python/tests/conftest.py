import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import COMMAND, ROOT


@pytest.fixture
def serve():
    """Starts `optgym serve` on loopback, and returns its process, with the attribute `address`."""
    servers = []

    def start(*arguments, listen="127.0.0.1:0"):
        command = [COMMAND, "serve", "--listen", listen, *arguments]
        servers.append(server := subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        server.address = server.stdout.readline().strip()
        return server

    yield start
    for server in servers:
        server.kill()
        server.communicate()


@pytest.fixture(params=["embedded", "grpc"])
def transport(request, serve):
    """The arguments that choose each transport for llvm-v0, with an action called `crash`."""
    crash = "function(trigger-crash-function)"
    if request.param == "grpc":
        return {"address": serve("--option", f"action.crash={crash}").address}
    return {"options": {"action.crash": crash}}


@pytest.fixture
def firmware(tmp_path, monkeypatch):
    """A copy of a small project for Cortex-M4, whose build can call `optgym cc`."""
    monkeypatch.setenv("PATH", str(Path(COMMAND).parent), prepend=os.pathsep)
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    return shutil.copytree(ROOT / "cli/tests/data/firmware", tmp_path / "firmware")


@pytest.fixture(scope="session", autouse=True)
def warm_workers():
    """While one environment is open, the others share its workers and its compiled benchmarks."""
    import optgym

    with optgym.make():
        yield
