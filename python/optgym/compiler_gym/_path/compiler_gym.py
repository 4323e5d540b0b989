"""What `import compiler_gym` finds in a child of `python -m optgym.compiler_gym`.

It puts optgym's package in its place.
"""

from optgym.compiler_gym import _modules

_modules.stand_in()
