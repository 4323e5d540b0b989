"""Forks, pickles and other processes."""

import copy
import gc
import multiprocessing
import pickle

import gymnasium
import numpy as np
import pytest
from support import ACTIONS, FORMATS, OTHER, SMALL, started, worker_of

import optgym
from optgym import errors

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")


def go_on(env):
    """The state, the next step and the next episode."""
    core = env.unwrapped
    return core.ir, core.episode_reward, env.step("-gvn"), env.action_space.sample(), env.reset()


def answer(pipe, work, *arguments):
    try:
        pipe.send(work(*arguments))
    except Exception as error:
        pipe.send(error)


def in_child(method, work, *arguments):
    """Under `fork` the arguments are inherited, and under `spawn` pickled."""
    context = multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    child = context.Process(target=answer, args=(theirs, work, *arguments), daemon=True)
    child.start()
    theirs.close()
    assert ours.poll(100)
    result = ours.recv()
    child.join()
    assert child.exitcode == 0
    return result


COPIES = {
    "fork": lambda env: go_on(env.fork()),
    "copy": lambda env: go_on(copy.copy(env)),
    "deepcopy": lambda env: go_on(copy.deepcopy(env)),
    "pickle": lambda env: go_on(pickle.loads(pickle.dumps(env))),
    "spawned process": lambda env: in_child("spawn", go_on, env),
    "forked process": lambda env: in_child("fork", go_on, env),
}


@pytest.mark.parametrize("how", COPIES)
def test_a_copy_has_the_same_state_and_next_reward(how, transport):
    wrappers = {"actions": [*ACTIONS, "-gvn"], "action_histogram": True, "max_episode_steps": 4}
    env = optgym.make(benchmark=[SMALL, OTHER], **wrappers, **transport)
    env.reset(seed=1)
    env.action_space.seed(2)
    for action in ACTIONS:
        env.step(action)
    theirs, ours = COPIES[how](env), go_on(env)
    np.testing.assert_equal(theirs, ours)
    _, reward, _, truncated, _ = ours[2]
    assert reward > 0
    assert truncated


def test_gymnasiums_wrappers_are_copied_too():
    env = gymnasium.make("optgym/llvm-v0", benchmark=SMALL, max_episode_steps=10)
    env.reset()
    for action in ACTIONS:
        env.step(action)
    for each in (copy.deepcopy(env), pickle.loads(pickle.dumps(env)), env):
        assert [each.step("-dce")[3] for _ in range(7)] == [False] * 6 + [True]


def test_a_pickle_holds_its_files_and_its_session_parameters(tmp_path):
    source = tmp_path / "gone.c"
    source.write_text("int square(int x) { int y = x; return y * y; }")
    env = started(benchmark=optgym.Dataset(tmp_path))
    env.send_parameter("llvm.add_action", "tidy=function(sroa,adce)")
    env.step("tidy")
    env.send_parameter("llvm.apply_baseline_optimizations", "-Oz")
    pickled = pickle.dumps(env)
    source.unlink()
    assert in_child("spawn", go_on, pickle.loads(pickled))[0] == env.ir


def test_an_old_pickle_loads_and_a_newer_one_is_refused():
    env = pickle.loads((FORMATS / "environment-1.pickle").read_bytes())
    assert (env.benchmark, env.action_names, env.episode_reward) == ("example-v0/foo", ["c", "a"], 8)
    assert env.step("b")[1] == 2
    with pytest.raises(errors.UnsupportedError, match="newer"):
        env.__setstate__({**env.__getstate__(), "format_version": 2})


def test_a_pickle_from_another_compiler_says_so():
    env = started()
    env.step("-sroa")
    state = env.__getstate__()
    benchmark, checkpoint, names, _ = state["episode"]
    with pytest.warns(UserWarning, match="under compiler 10.0.0"):
        env.__setstate__({**state, "episode": (benchmark, checkpoint, names, "10.0.0")})
    with pytest.raises(errors.UnsupportedError, match="actions differ"):
        env.__setstate__({**state, "episode": (benchmark, checkpoint, ["-gvn"], "10.0.0")})


def episode(name):
    with started(benchmark=name) as env:
        return env.multistep(ACTIONS)[1]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_works_after_the_parent_has_used_an_environment(method):
    expected = [episode(name) for name in (SMALL, OTHER)]
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(episode, [SMALL, OTHER]) == expected


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_gymnasiums_own_processes_work(method):
    arguments = {"vectorization_mode": "async", "vector_kwargs": {"context": method}, "benchmark": SMALL}
    envs = gymnasium.make_vec("optgym/llvm-v0", 2, **arguments)
    envs.reset()
    assert envs.step([envs.single_action_space["-sroa"]] * 2)[1].tolist() == [started().step("-sroa")[1]] * 2
    envs.close()


def test_a_forked_child_that_closes_its_copy_spares_the_parents(transport):
    env = started(**transport)
    env.step("-sroa")
    worker = worker_of(env)
    assert in_child("fork", lambda: (env.close(), gc.collect())[0]) is None
    assert worker_of(env) == worker


def test_a_forked_child_may_use_a_vector_environment_but_not_a_trajectory_log(tmp_path):
    envs = optgym.make_vec(num_envs=2, benchmark=SMALL)
    envs.reset()
    envs.step(["-sroa", "-mem2reg"])
    np.testing.assert_equal(in_child("fork", envs.step, ["-gvn"] * 2), envs.step(["-gvn"] * 2))
    env = started(trajectory_log=tmp_path / "log.db")
    assert isinstance(in_child("fork", env.step, "-sroa"), errors.UnsupportedError)
