"""CompilerGym's spaces. Each has a name, and is one of Gymnasium's.

If the old `gym` is installed, all but `Dict` and `Tuple` are its spaces too.
"""

from optgym.compiler_gym._rewards import DefaultRewardFromObservation, Reward, RuntimeReward
from optgym.compiler_gym._spaces import (
    ActionSpace,
    Box,
    Commandline,
    CommandlineFlag,
    Dict,
    Discrete,
    NamedDiscrete,
    Permutation,
    Scalar,
    Sequence,
    SpaceSequence,
    Tuple,
)

__all__ = [
    "ActionSpace",
    "Box",
    "Commandline",
    "CommandlineFlag",
    "DefaultRewardFromObservation",
    "Dict",
    "Discrete",
    "NamedDiscrete",
    "Permutation",
    "Reward",
    "RuntimeReward",
    "Scalar",
    "Sequence",
    "SpaceSequence",
    "Tuple",
]
