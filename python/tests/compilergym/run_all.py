"""Runs the other scripts here in one process, and writes what each prints to a file in the folder that is
named.
"""

import contextlib
import runpy
import sys
import traceback
from pathlib import Path

for name in sys.argv[2:]:
    with open(Path(sys.argv[1], name), "w", encoding="utf-8") as output, contextlib.redirect_stdout(output):
        try:
            runpy.run_path(str(Path(__file__).with_name(f"{name}.py")), run_name="__main__")
        except Exception:
            traceback.print_exc(file=output)
