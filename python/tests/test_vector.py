"""The native vector environment."""

import copy
import os

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from support import ACTIONS, OTHER, SMALL, ctrl_c, started

import optgym
from optgym import errors


def plain(value):
    """NumPy cannot compare arrays of arrays."""
    if isinstance(value, np.ndarray):
        return str(value.dtype), [*map(plain, value)] if value.dtype == object else value.tolist()
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return [*map(plain, value)] if isinstance(value, tuple) else value


@pytest.mark.parametrize("observation", ["Autophase", ["IrInstructionCount", "IrSha1"]], ids=["box", "dict"])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_it_equals_sync_vector_env_and_its_arrays_never_change(mode, observation, transport):
    names = [SMALL, OTHER, SMALL]
    arguments = {
        "observation": observation,
        "actions": [*ACTIONS, "-gvn"],
        "max_episode_steps": 3,
        **transport,
    }
    ours = gymnasium.make_vec("optgym/llvm-v0", 3, benchmark=names, autoreset_mode=mode, **arguments)
    makers = [
        lambda name=name: gymnasium.make("optgym/llvm-v0", benchmark=name, **arguments) for name in names
    ]
    theirs = SyncVectorEnv(makers, autoreset_mode=mode)
    assert isinstance(ours, optgym.VectorEnv)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)

    def play(envs):
        envs.action_space.seed(0)
        yield envs.reset()
        for turn in range(9):
            yield (step := envs.step(envs.action_space.sample()))
            # Resetting one slot early puts it out of step with the others.
            mask = step[3] & (mode is AutoresetMode.DISABLED) | [turn == 0, False, False]
            if mask.any():
                yield envs.reset(options={"reset_mask": mask})

    returned = [(result, copy.deepcopy(result)) for result in play(ours)]
    assert [plain(result) for result, _ in returned] == [*map(plain, play(theirs))]
    assert all(plain(result) == plain(kept) for result, kept in returned)


def test_one_crashed_slot_spares_the_rest(transport):
    envs = optgym.make_vec(num_envs=3, benchmark=SMALL, **transport)
    first, _ = envs.reset()
    observations, rewards, _, truncated, info = envs.step(["-sroa", "crash", "-sroa"])
    expected = started().step("-sroa")[1]
    assert (rewards.tolist(), truncated.tolist()) == ([expected, 0, expected], [False, True, False])
    assert (info["_error"].tolist(), info["error"][1].action) == ([False, True, False], "crash")
    assert np.array_equal(observations[1], first[1])
    assert envs.step(["-gvn"] * 3)[4]["_benchmark"].tolist() == [False, True, False]


@pytest.fixture
def held(tmp_path):
    """Two slots, and a function that lets the action `wait` finish. Until then `opt` waits on a pipe."""
    os.mkfifo(pipe := tmp_path / "arguments")
    envs = optgym.make_vec(num_envs=2, benchmark=SMALL, options={"action.wait": f"-passes=sroa @{pipe}"})
    envs.reset()
    yield envs, lambda: pipe.write_text("")
    envs.close()


def test_recv_returns_the_first_ready_while_the_rest_work_on(held):
    envs, release = held
    envs.send(["wait", ACTIONS[0]])
    single = started()
    for action, following in zip(ACTIONS, [*ACTIONS[1:], None], strict=True):
        observations, rewards, *_, info = envs.recv(1)
        observation, reward, *_ = single.step(action)
        assert plain((info["env_id"], observations, rewards)) == plain(
            (np.array([1]), observation[None], np.array([reward]))
        )
        if following:
            envs.send([following], info["env_id"])
    with pytest.raises(errors.InvalidArgumentError, match="slot 0 is busy"):
        envs.send(["-gvn"], [0])
    release()
    assert envs.recv()[4]["env_id"].tolist() == [0]
    assert envs.fork(1).ir == envs.observe("Ir")[1] == single.ir


def test_ctrl_c_loses_no_result(held):
    envs, release = held
    with ctrl_c():
        envs.step(["wait", "-sroa"])
    release()
    rewards = envs.recv()[1]
    assert rewards[0] == rewards[1] > 0


def test_a_seed_fixes_the_benchmarks_and_a_reset_can_name_them():
    envs = optgym.make_vec("example-v0", 4, benchmark="loops-v0", autoreset_mode="SameStep")
    dealt = [envs.reset(seed=seed)[1]["benchmark"].tolist() for seed in (1, 1, None, 2)]
    assert dealt[0] == dealt[1] != dealt[3]
    assert sorted(dealt[1] + dealt[2]) == sorted(optgym.datasets["loops-v0"].names())
    envs.async_reset(options={"benchmark": [SMALL, OTHER] * 2})
    assert envs.recv()[4]["benchmark"].tolist() == [SMALL, OTHER] * 2


def test_misuse_is_refused_and_moves_nothing():
    envs = optgym.make_vec("example-v0", 2, max_episode_steps=1, autoreset_mode="Disabled")

    def refused(words, call, *arguments, **keywords):
        with pytest.raises(errors.InvalidArgumentError, match=words):
            call(*arguments, **keywords)

    refused("reset it first", envs.step, [0, 0])
    envs.reset()
    refused("each of 2 slots", envs.step, [0])
    refused("slot 1", envs.step, [0, 3])
    refused("out of range", envs.send, [0], [2])
    refused("nothing to receive", envs.recv)
    refused("2 booleans", envs.reset, options={"reset_mask": [1, 0]})
    refused("one seed", envs.reset, seed=[1, 2])
    assert envs.step([0, 0])[3].all()
    refused("reset it first", envs.step, [0, 0])
    envs.close()
    refused("closed", envs.reset)


def test_gymnasiums_vector_wrappers_work():
    envs = gymnasium.make_vec("optgym/llvm-v0", 2, benchmark=SMALL, max_episode_steps=3)
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(envs)
    envs.reset()
    *_, info = [envs.step([action] * 2) for action in ACTIONS][-1]
    assert info["episode"]["r"].tolist() == pytest.approx([started().multistep(ACTIONS)[1]] * 2)
