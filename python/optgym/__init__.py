"""Reinforcement-learning and autotuning environments for real compilers.

Importing this package registers each environment with Gymnasium, as `optgym/llvm-v0` and so on.

    env = optgym.make("llvm-v0", benchmark="builtin-v0/json", max_episode_steps=45)
    observation, info = env.reset()
    observation, reward, terminated, truncated, info = env.step("-sroa")
"""

import sys

from optgym import _compat, errors, spaces
from optgym._benchmarks import Benchmark, Dataset, datasets
from optgym._compat import CompilerEnv, State
from optgym._env import Score, Verdict
from optgym._evaluation import Evaluation, SuiteScore, evaluate
from optgym._extensions import Derived, EpisodeView, Reward
from optgym._graphs import batch_graphs
from optgym._native import __version__
from optgym._policy import Policy
from optgym._registry import ENVIRONMENTS, PRESETS, make, make_vec, register_all
from optgym._result import SearchResult
from optgym._search import Progress, load_results, replay, search
from optgym._session import CompilationSession, Program
from optgym._strategy import Candidate, SearchContext, Strategy
from optgym._tune import TuneResult, tune
from optgym._vector import VectorEnv
from optgym.errors import OptgymError

__all__ = [
    "ENVIRONMENTS",
    "PRESETS",
    "Benchmark",
    "Candidate",
    "CompilationSession",
    "CompilerEnv",
    "Dataset",
    "Derived",
    "EpisodeView",
    "Evaluation",
    "OptgymError",
    "Policy",
    "Program",
    "Progress",
    "Reward",
    "Score",
    "SearchContext",
    "SearchResult",
    "State",
    "Strategy",
    "SuiteScore",
    "TuneResult",
    "VectorEnv",
    "Verdict",
    "__version__",
    "batch_graphs",
    "datasets",
    "errors",
    "evaluate",
    "load_results",
    "make",
    "make_vec",
    "replay",
    "search",
    "spaces",
    "tune",
]

# Pickles from version 0.1.0 name the module so.
sys.modules["optgym._habits"] = _compat

register_all()
