"""The `optgym` command inside Python, which the executable hands over to for `--env FILE.py`."""

from __future__ import annotations

import signal
import sys

from optgym import _native, _session
from optgym.errors import OptgymError


def main(arguments: list[str], kind: type[_session.CompilationSession] | None = None) -> int:
    """`kind` is the compiler that the arguments name, if that is loaded already."""
    words = ["optgym", *arguments]
    if id := _native.python_environment(words):
        is_served = arguments[0] == "serve" or arguments[0].startswith("--working_dir")
        try:
            _session.register(kind or _session.find(id), id, is_served=is_served)
        except OptgymError as error:
            sys.exit(f"error: {error}")
    # The command has handlers of its own, and Python's would run only once it has ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(words)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
