"""The environments' classes."""

from optgym.compiler_gym.envs import gcc, llvm, loop_tool
from optgym.compiler_gym.envs._base import CompilerEnv
from optgym.compiler_gym.envs._registry import COMPILER_GYM_ENVS
from optgym.compiler_gym.envs.gcc import GccEnv
from optgym.compiler_gym.envs.llvm import LlvmEnv
from optgym.compiler_gym.envs.loop_tool import LoopToolEnv

__all__ = ["COMPILER_GYM_ENVS", "CompilerEnv", "GccEnv", "LlvmEnv", "LoopToolEnv", "gcc", "llvm", "loop_tool"]
