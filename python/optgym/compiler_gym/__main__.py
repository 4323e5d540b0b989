"""Runs a script that was written for CompilerGym, with optgym in its place.

python -m optgym.compiler_gym SCRIPT [ARGUMENT...]
python -m optgym.compiler_gym -m MODULE [ARGUMENT...]
"""

import os
import runpy
import sys

from optgym.compiler_gym import _modules


def main() -> None:
    match sys.argv[1:]:
        case ["-m", module, *arguments]:
            _modules.stand_in()
            sys.argv[1:] = arguments
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if not script.startswith("-"):
            if not os.path.exists(script):
                sys.exit(f"error: {script}: there is no such file")
            _modules.stand_in()
            del sys.argv[0]
            sys.path[0] = os.path.dirname(os.path.realpath(script))
            runpy.run_path(script, run_name="__main__")
        case arguments:
            print(__doc__)
            sys.exit(0 if arguments in (["-h"], ["--help"]) else 2)


if __name__ == "__main__":
    main()
