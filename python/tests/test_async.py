"""Gymnasium's own vector environments, over spaces of every kind."""

import gymnasium
import pytest
from gymnasium.utils.env_checker import data_equivalence
from support import SMALL

import optgym  # noqa: F401

FIXED = [["Autophase", "IrInstructionCount"], "IrInstructionCount", "AutophaseDict"]
VARYING = ["IrSha1", "Ir", "Bitcode", "Notices", ["IrSha1", "Autophase"], None]


def play(observation, mode, **vector):
    arguments = {"benchmark": SMALL, "observation": observation, "vector_kwargs": vector}
    envs = gymnasium.make_vec("optgym/llvm-v0", 2, mode, **arguments)
    try:
        space = envs.single_action_space
        return envs.reset(seed=0)[0], envs.step([space["-sroa"], space["-instcombine"]])[0]
    finally:
        envs.close()


@pytest.mark.parametrize("observation", FIXED, ids=str)
def test_shared_memory_gives_what_a_sync_vector_gives(observation):
    assert data_equivalence(play(observation, "async"), play(observation, "sync"), exact=True)


@pytest.mark.parametrize("observation", VARYING, ids=str)
def test_what_does_not_fit_in_shared_memory_says_how_to_go_without(observation):
    with pytest.raises(ValueError, match="shared_memory=False"):
        play(observation, "async")
    unshared = play(observation, "async", shared_memory=False)
    assert data_equivalence(unshared, play(observation, "sync"), exact=True)
