"""CompilerGym 0.2.5's Python API, for scripts that were written against it.

python -m optgym.compiler_gym script.py     # it may say `import compiler_gym`

from optgym import compiler_gym             # or else change that line
env = compiler_gym.make("llvm-autophase-ic-v0", benchmark="builtin-v0/json")
observation = env.reset()
observation, reward, done, info = env.step(env.action_space["-mem2reg"])
"""

from optgym.compiler_gym import _modules, datasets, envs, errors, service, spaces, views, wrappers
from optgym.compiler_gym._process import (
    cache_path,
    get_debug_level,
    get_logging_level,
    set_debug_level,
    site_data_path,
    transient_cache_path,
)
from optgym.compiler_gym._random_search import random_search
from optgym.compiler_gym._states import CompilerEnvState, CompilerEnvStateReader, CompilerEnvStateWriter
from optgym.compiler_gym._validation import ValidationResult, validate_states
from optgym.compiler_gym.datasets._download import download
from optgym.compiler_gym.envs._base import CompilerEnv
from optgym.compiler_gym.envs._registry import COMPILER_GYM_ENVS, make, register
from optgym.compiler_gym.errors import ValidationError

__version__ = "0.2.5"
"""The version of CompilerGym whose API this is. `optgym.__version__` is optgym's."""

__all__ = [
    "COMPILER_GYM_ENVS",
    "CompilerEnv",
    "CompilerEnvState",
    "CompilerEnvStateReader",
    "CompilerEnvStateWriter",
    "ValidationError",
    "ValidationResult",
    "__version__",
    "cache_path",
    "datasets",
    "download",
    "envs",
    "errors",
    "get_debug_level",
    "get_logging_level",
    "make",
    "random_search",
    "register",
    "service",
    "set_debug_level",
    "site_data_path",
    "spaces",
    "transient_cache_path",
    "validate_states",
    "views",
    "wrappers",
]

_modules.add_inner_names()
