"""The `main` of a service that is written in Python."""

from __future__ import annotations

import argparse
import os
import pathlib
import sys
import tempfile
from typing import NoReturn

from optgym.__main__ import main
from optgym._session import CompilationSession

__all__ = ["create_and_run_compiler_gym_service"]


def create_and_run_compiler_gym_service(compilation_session_type: type[CompilationSession]) -> NoReturn:
    """Serves it on loopback, until `SIGTERM` or the end of the process that started this one.

    The port is `--port`, or else a free one, and is written to `port.txt` in `--working_dir`. If the script
    has flags of its own in Abseil, those are parsed first.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--working_dir", type=pathlib.Path)
    parser.add_argument("--port", default="0")
    ours, others = parser.parse_known_args()
    if flags := sys.modules.get("absl.flags"):
        others = flags.FLAGS([sys.argv[0], *others], known_only=True)[1:]
    id = f"{pathlib.Path(sys.argv[0]).stem}.py:{compilation_session_type.__name__}"
    with tempfile.TemporaryDirectory() as scratch:
        (folder := ours.working_dir or pathlib.Path(scratch)).mkdir(parents=True, exist_ok=True)
        (folder / "pid.txt").write_text(str(os.getpid()))
        words = [f"--working_dir={folder}", f"--env={id}", f"--port={ours.port}", *others]
        sys.exit(main(words, compilation_session_type))
