"""What scripts for CompilerGym do."""

import pickle

import networkx
import numpy as np
import pytest
from support import ACTIONS, OTHER, SMALL, started, stock

import optgym
from optgym import compiler_gym, errors


def test_presets_mean_what_they_did():
    env = optgym.make("llvm-autophase-ic-v0")
    assert (env.observation_space_spec.id, env.reward_space.name) == ("Autophase", "IrInstructionCountOz")
    assert (env.action_space.n, env.action_space["-mem2reg"], env.action_space.flags[0]) == (
        124,
        103,
        "-add-discriminators",
    )
    env = optgym.make("llvm-ir-codesize-v0", observation_space="InstCount")
    assert (env.observation_space_spec.id, env.reward_space.name) == ("InstCount", "ObjectTextSizeOz")
    assert len(optgym.PRESETS) == 6


def test_views():
    env = started(reward=None)
    before = env.observation["IrInstructionCount"]
    env.multistep(ACTIONS)
    assert env.observation["Ir"] == env.observation.Ir() == env.ir
    assert env.reward["IrInstructionCount"] == before - env.observation.IrInstructionCount() > 0
    assert env.reward.IrInstructionCount() == 0
    assert not env.observation.spaces["Runtime"].deterministic
    with pytest.raises(KeyError, match="nearest are Autophase"):
        env.observation["autophase"]
    assert not hasattr(env.observation, "Nope")

    graph, plain = env.observation["Programl"], env.observation["ProgramlJson"]
    assert networkx.utils.graphs_equal(graph, networkx.node_link_graph(plain, edges="links"))


def test_datasets():
    env = optgym.make()
    builtin = env.datasets["benchmark://builtin-v0"]
    train, test = builtin.split("train"), pickle.loads(pickle.dumps(builtin.split("test")))
    assert sorted(train.names() + test.names()) == sorted(builtin.benchmark_uris())
    assert 0 < len(test) < len(train)
    env.reset(benchmark=next(test.benchmarks()))
    assert env.benchmark == f"benchmark://{test.names()[0]}"
    picks = [builtin.random_benchmark(np.random.default_rng(seed)) for seed in (0, 0, 1, 2, 3)]
    assert picks[0] == picks[1]
    assert len(set(picks)) > 1
    assert next(env.datasets["generator://csmith-v0"].benchmark_uris()) == "csmith-v0/0"
    assert "libs-v0" in [dataset.name for dataset in env.datasets]
    with pytest.raises(KeyError, match="builtin-v0"):
        env.datasets["builtin"]


def test_your_own_files(tmp_path, monkeypatch):
    folder = tmp_path / "my é files"
    folder.mkdir()
    (folder / "a.c").write_text("int twice(int);\nint main(void) { return twice(N) - 6; }\n")
    (folder / "b.c").write_bytes(b"\xef\xbb\xbfint twice(int x) {\r\n  return 2 * x;\r\n}\r\n")
    monkeypatch.chdir(folder)
    env = optgym.make()
    cycling = optgym.make(benchmark=optgym.Dataset(".", flags="-DN=3"))
    whole = [
        env.make_benchmark(["a.c", folder / "b.c"], copt=["-DN=3"]),
        optgym.Benchmark.from_command(["cc", "-DN=3", "a.c", "b.c"]),
        optgym.Benchmark("a.c", sources="b.c", flags="-DN=3"),
    ]
    monkeypatch.chdir(tmp_path)
    for benchmark in whole:
        env.reset(benchmark=benchmark)
        env.step("-Oz")
        assert env.validate() == ("passed", "")
    assert [cycling.reset()[1]["benchmark"] for _ in range(3)] == ["./a.c", "./b.c", "./a.c"]
    assert "@twice" in stock("llvm-dis", env.write_bitcode(tmp_path / "out"), "-o", "-")


def test_a_script_for_compilergym_runs_with_only_its_import_changed():
    with compiler_gym.make("llvm-v0", benchmark=f"benchmark://{SMALL}") as env:
        assert env.reset() is None
        assert env.step(103)[:3] == (None, None, False)
        env.observation_space, env.reward_space = "IrInstructionCount", "IrInstructionCount"
        first = env.reset()
        observation, reward, done, info = env.step(env.action_space["-mem2reg"])
        assert (type(observation), reward, done) == (int, first - observation, False)
        assert not info["action_had_no_effect"]
        spaces = [env.observation.spaces["Autophase"], "IrInstructionCount"]
        (features, count), (gain,), _, _ = env.multistep([53, 10], spaces, ["IrInstructionCount"])
        assert (features.shape, env.episode_reward, gain) == ((56,), reward, observation - count)

        assert env.actions == [103, 53, 10]
        assert env.commandline() == "opt -mem2reg -instcombine -simplifycfg input.bc -o output.bc"
        fork = env.fork()
        fork.reset(OTHER)
        fork.apply(env.state)
        assert (fork.ir_sha1, fork.episode_reward) == (env.ir_sha1, first - count)
        env.runtime_observation_count = 3
        env.reset()
        assert env.runtime_observation_count == 3
    assert not env.in_episode


def test_compilergyms_step_ends_the_episode_on_a_crash(transport):
    env = compiler_gym.make("llvm-autophase-ic-v0", benchmark=SMALL, **transport)
    env.reset()
    earned = env.step("-sroa")[1]
    observation, reward, done, info = env.step("crash")
    assert (observation.any(), reward, done, info["error_type"]) == (False, -earned, True, "CrashedError")
    with pytest.raises(errors.InvalidArgumentError):
        env.step(1000)
