import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import optgym

ROOT = Path(__file__).resolve().parents[2]
FORMATS = ROOT / "cli/tests/data/formats"
TOOLS = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "tools"
COMMAND = str(Path(optgym.__file__).parent / "optgym")
SMALL, OTHER = "builtin-v0/base64", "builtin-v0/sha256"
ACTIONS = ["-sroa", "-instcombine", "-simplifycfg"]


def command(*arguments):
    """What the `optgym` command prints with `--json`."""
    return json.loads(subprocess.check_output([COMMAND, *map(str, arguments), "--json"]))


def stock(tool, *arguments, **options):
    name = f"{tool}-{os.environ.get('OPTGYM_LLVM', '19')}"
    return subprocess.check_output([name, *map(str, arguments)], text=True, **options)


def python(*arguments, **options):
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True, timeout=600, **options)


def started(**arguments):
    env = optgym.make("llvm-v0", **{"benchmark": SMALL, **arguments})
    env.reset()
    return env


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def worker_of(env):
    return int(env.send_parameter("llvm.get_worker_pid"))


@contextlib.contextmanager
def ctrl_c():
    """The timer is a Python thread, so it fires only if the call has released the GIL."""
    timer = threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            yield caught
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
