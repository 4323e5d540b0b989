"""CompilerGym's wrappers. Each but the logger can be forked."""

from optgym.compiler_gym.wrappers._actions import CommandlineWithTerminalAction, ConstrainedCommandline
from optgym.compiler_gym.wrappers._benchmarks import (
    CycleOverBenchmarks,
    CycleOverBenchmarksIterator,
    IterateOverBenchmarks,
    RandomOrderBenchmarks,
)
from optgym.compiler_gym.wrappers._core import (
    ActionWrapper,
    CompilerEnvWrapper,
    ObservationWrapper,
    RewardWrapper,
)
from optgym.compiler_gym.wrappers._logger import SynchronousSqliteLogger
from optgym.compiler_gym.wrappers._steps import (
    Counter,
    ForkOnStep,
    RuntimePointEstimateReward,
    TimeLimit,
    ValidateBenchmarkAfterEveryStep,
)

__all__ = [
    "ActionWrapper",
    "CommandlineWithTerminalAction",
    "CompilerEnvWrapper",
    "ConstrainedCommandline",
    "Counter",
    "CycleOverBenchmarks",
    "CycleOverBenchmarksIterator",
    "ForkOnStep",
    "IterateOverBenchmarks",
    "ObservationWrapper",
    "RandomOrderBenchmarks",
    "RewardWrapper",
    "RuntimePointEstimateReward",
    "SynchronousSqliteLogger",
    "TimeLimit",
    "ValidateBenchmarkAfterEveryStep",
]
