"""The names of the elements of LLVM's feature vectors."""

from typing import Any

from optgym import _native

AUTOPHASE_FEATURE_NAMES, INST_COUNT_FEATURE_NAMES = _native.feature_names()
AUTOPHASE_FEATURE_DIM = len(AUTOPHASE_FEATURE_NAMES)
INST_COUNT_FEATURE_DIMENSIONALITY = len(INST_COUNT_FEATURE_NAMES)

_KEYS = {
    "AutophaseDict": AUTOPHASE_FEATURE_NAMES,
    "InstCountDict": [f"{name}Count" for name in INST_COUNT_FEATURE_NAMES],
    "InstCountNormDict": [f"{name}Density" for name in INST_COUNT_FEATURE_NAMES[1:]],
}


def in_order(observation: str | None, value: Any) -> Any:
    """A dict of features in the order of their vector, where optgym has them by the alphabet.

    Any other as it is.
    """
    keys = _KEYS.get(observation or "")
    return {key: value[key] for key in keys} if keys and set(keys) == set(value) else value
