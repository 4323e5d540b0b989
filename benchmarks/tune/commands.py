"""Running shell commands, each with a deadline."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "tune"
# Settings of the caller's that would change a project's build.
UNSET = {"CARGO_TARGET_DIR", "RUSTFLAGS", "MAKEFLAGS", "MFLAGS", "MAKELEVEL", "OPTGYM_RECIPE"}
UNSET |= {"CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LDLIBS"}


class Failure(Exception):
    pass


@contextmanager
def started(command: str, folder: Path, stderr: int | None) -> Iterator[subprocess.Popen[str]]:
    """Whatever the command leaves running is killed at the end."""
    with subprocess.Popen(
        command,
        shell=True,
        cwd=folder,
        env={name: value for name, value in os.environ.items() if name not in UNSET},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=stderr,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def finish(process: subprocess.Popen[str], seconds: float) -> str:
    try:
        out, errors = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        raise Failure(f"`{process.args!s}` took more than {seconds:.0f} s") from None
    if process.returncode != 0:
        said = (out + (errors or ""))[-2000:]
        raise Failure(f"`{process.args!s}` ended with status {process.returncode}\n{said}")
    return out


def output(command: str, folder: Path = ROOT, seconds: float = 600) -> str:
    with started(command, folder, subprocess.PIPE) as process:
        return finish(process, seconds)


def busy_seconds() -> float:
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def cpu_seconds(command: str, folder: Path) -> float:
    """That of the whole machine, which must be idle: a child's usage misses the forks of LLVM's worker."""
    before = busy_seconds()
    output(command, folder)
    return busy_seconds() - before
