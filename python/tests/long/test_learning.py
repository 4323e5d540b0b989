"""Tests against PyTorch and the libraries on it. `make test-long` runs them, with a Python of their own."""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor
from torch_geometric.data import Batch, Data

import optgym
from optgym.stable_baselines import VecEnv

PROGRAMS = ["builtin-v0/base64", "builtin-v0/sha256"]
torch.set_num_threads(1)


def test_the_native_vector_steps_as_stable_baselines_own_does():
    settings = dict(actions=["-sroa", "-gvn", "-dce"], max_episode_steps=2)
    native = VecEnv("llvm-v0", 2, benchmark=PROGRAMS, **settings)
    stock = DummyVecEnv([lambda name=name: optgym.make(benchmark=name, **settings) for name in PROGRAMS])
    np.testing.assert_equal(native.reset(), stock.reset())
    for actions in np.random.default_rng(0).integers(3, size=(5, 2)):
        np.testing.assert_equal(native.step(actions), stock.step(actions))


def test_maskable_ppo_takes_only_allowed_evictions():
    envs = VecMonitor(VecEnv("regalloc-v0", 2, benchmark="builtin-v0/sha256"))
    envs.reset()
    assert not np.all(envs.env_method("action_masks"))
    model = MaskablePPO("MlpPolicy", envs, n_steps=128, n_epochs=2, seed=0)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "an episode was cut short")
        model.learn(1024)
    assert len(model.ep_info_buffer) > 0


def test_maskable_ppo_learns_on_the_native_vector():
    settings = dict(observation="AutophaseNorm", action_histogram=True, max_episode_steps=2)
    settings["actions"] = [
        "-sroa",
        "-instcombine",
        "-dce",
        "-adce",
        "-lcssa",
        "-sink",
        "-reg2mem",
        "-loop-simplify",
    ]
    envs = VecEnv("llvm-v0", 8, benchmark=PROGRAMS, **settings)
    # A truncated episode is valued as if it went on, so only the discount makes an early gain the better one.
    model = MaskablePPO("MlpPolicy", envs, n_steps=16, learning_rate=3e-3, gamma=0.5, seed=0).learn(4096)

    def policy(observation, env):
        return model.predict(observation, action_masks=env.action_masks(), deterministic=True)[0]

    results = optgym.evaluate(policy, PROGRAMS, optgym.make(**settings))
    assert [result.actions[0] for result in results] == ["-sroa"] * 2
    assert all(result.best < 0.7 * result.initial for result in results)


def test_a_batch_of_graphs_is_pytorch_geometrics():
    envs = optgym.make_vec(
        "llvm-v0", 2, benchmark=PROGRAMS, observation="ProgramlTensors", action_histogram=True
    )
    envs.reset()
    ours = optgym.batch_graphs(envs.step([0, 1])[0])

    def data(graph, counts):
        columns = [[graph["node_text"], graph["node_type"]], [graph["edge_flow"], graph["edge_position"]]]
        x, edge_attr = (torch.tensor(np.array(each).T) for each in columns)
        return Data(
            x, torch.tensor(graph["edge_index"]), edge_attr, action_histogram=torch.tensor(counts[None])
        )

    histograms = np.eye(2, envs.single_action_space.n, dtype=np.int64)
    theirs = Batch.from_data_list([*map(data, envs.observe("ProgramlTensors"), histograms)])
    np.testing.assert_equal(ours, {key: theirs[key].numpy() for key in theirs.keys()})  # noqa: SIM118


def test_a_policy_from_a_pytorch_network_picks_what_that_does():
    env = optgym.make("inline-v0", benchmark="builtin-v0/json")
    torch.manual_seed(0)
    layers = [torch.nn.Linear(env.observation_space.shape[0], 8), torch.nn.Tanh(), torch.nn.Linear(8, 2)]
    network = torch.nn.Sequential(*layers)
    wanted = optgym.evaluate(
        lambda seen, _: int(network(torch.tensor(seen).float()).argmax()), "builtin-v0/json", env
    )
    assert set(wanted[0].actions) == {"keep", "inline"}
    for policy in [
        optgym.Policy.from_weights(network, env),
        optgym.Policy.from_weights(network.state_dict(), env, activation="tanh"),
    ]:
        assert optgym.evaluate(policy, "builtin-v0/json")[0].actions == wanted[0].actions


def test_the_example_trains_and_scores():
    example = Path(__file__).parents[3] / "examples/stable_baselines.py"
    printed = subprocess.check_output([sys.executable, example, "1500"], text=True, timeout=600)
    assert printed.splitlines()[-1].split()[:2] == ["builtin-v0", "5"]
