"""What is particular to the environments for GPU kernels."""

import pickle

import gymnasium

import optgym

POCL = {"platform": "Portable Computing Language"}


def test_the_tunables_are_actions_before_the_first_reset():
    with gymnasium.make("optgym/opencl-v0", options=POCL, reward=None) as env:
        before = env.action_space
        env.reset()
        assert "COLUMNS=32" in before.names
        assert env.action_space == before
    envs = gymnasium.make_vec("optgym/opencl-v0", 2, options=POCL, reward=None)
    assert envs.single_action_space == before
    envs.close()


def test_a_subset_may_name_tunables():
    with optgym.make("opencl-v0", options=POCL, reward=None, actions=["ROWS=2", "COLUMNS=8"]) as env:
        env.reset()
        env.step(1)
        with pickle.loads(pickle.dumps(env)) as twin:
            twin.step(0)
            assert twin.observe("build_options") == "-DN=256 -DCOLUMNS=8 -DROWS=2"
        env.close()
        env.reset()
        assert env.action_space.n == 2
