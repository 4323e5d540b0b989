"""What training needs: features, sources of episodes, batches of graphs, and scores."""

import csv
import pickle

import gymnasium
import numpy as np
import pytest
from support import ACTIONS, OTHER, SMALL, started

import optgym
from optgym import compiler_gym, errors


def test_normalised_autophase_is_each_count_over_the_instructions():
    seen = started().observe(["AutophaseNorm", "Autophase", "IrInstructionCount"])
    assert seen["AutophaseNorm"].dtype == np.float32
    assert np.allclose(seen["AutophaseNorm"], seen["Autophase"] / seen["IrInstructionCount"])


def test_the_validation_split_is_a_part_of_train_and_takes_whole_libraries():
    for name in ["builtin-v0", "libs-v0"]:
        train, fit, validation = (
            set(optgym.Dataset(name).split(side).names()) for side in ["train", "fit", "validation"]
        )
        assert fit | validation == train
        assert 0 < len(validation) < len(fit)
        assert not {each.split("/")[1] for each in fit} & {each.split("/")[1] for each in validation}
    assert optgym.Dataset("builtin-v0").split("validation").names() == [
        f"builtin-v0/{each}" for each in ["linsolve", "nbody", "regex"]
    ]


def test_an_endless_dataset_gives_new_episodes_that_a_seed_repeats():
    def names(env, seed):
        return [env.reset(seed=seed)[1]["benchmark"], *(env.reset()[1]["benchmark"] for _ in range(3))]

    env = optgym.make(benchmark="llvm-stress-v0")
    first = names(env, 1)
    assert len({*first, *names(env, 2)}) == 8
    assert names(env, 1) == first
    assert pickle.loads(pickle.dumps(env)).reset()[1] == env.reset()[1]

    held_out = optgym.Dataset("llvm-stress-v0").split("test")
    envs = optgym.make_vec("llvm-v0", 2, benchmark=[held_out, SMALL])
    drawn = [name for seed in range(4) for name in envs.reset(seed=seed)[1]["benchmark"]]
    assert drawn.count(SMALL) == len(set(drawn)) - 1 == 4
    assert (
        optgym.make_vec("llvm-v0", 4, benchmark="llvm-stress-v0").reset(seed=1)[1]["benchmark"].tolist()
        == first
    )


@pytest.mark.parametrize("observation", ["ProgramlTensors", ["ProgramlTensors", "IrInstructionCount"]])
def test_graphs_are_batched_with_their_histograms(observation):
    settings = dict(observation=observation, actions=ACTIONS, action_histogram=True)
    envs = optgym.make_vec("llvm-v0", 2, benchmark=[SMALL, OTHER], **settings)
    envs.reset()
    observations = envs.step([0, 2])[0]
    assert observations in envs.observation_space
    batch, singles = optgym.batch_graphs(observations), []
    assert batch["action_histogram"].tolist() == [[1, 0, 0], [0, 0, 1]]
    for at, (name, action) in enumerate([(SMALL, 0), (OTHER, 2)]):
        env = started(benchmark=name, **settings)
        singles.append(env.step(action)[0])
        graph, is_own = env.observe("ProgramlTensors"), batch["batch"][batch["edge_index"][0]] == at
        assert np.array_equal(batch["x"][batch["batch"] == at].T, [graph["node_text"], graph["node_type"]])
        assert np.array_equal(batch["edge_index"][:, is_own] - batch["ptr"][at], graph["edge_index"])
        assert np.array_equal(batch["edge_attr"][is_own].T, [graph["edge_flow"], graph["edge_position"]])
    np.testing.assert_equal(optgym.batch_graphs(singles), batch)
    with pytest.raises(errors.InvalidArgumentError, match="ProgramlTensors"):
        optgym.batch_graphs(singles[0])


def fixed(observation, env):
    taken = len(env.unwrapped.actions)
    return ACTIONS[taken] if taken < len(ACTIONS) else None


def test_evaluate_scores_each_suite_and_writes_rows_that_validate(tmp_path):
    (tmp_path / "a.c").write_text("int f(int x) { int y = x; return y + 1; }")
    env = optgym.make("llvm-ic-v0")
    results = optgym.evaluate(fixed, [SMALL, OTHER, tmp_path / "a.c"], env, csv=tmp_path / "rows.csv")
    gains, sizes = [], []
    for name in [SMALL, OTHER]:
        env.reset(benchmark=name)
        gains.append(env.multistep(ACTIONS)[1])
        sizes.append(env.score("IrInstructionCountOzRatio").value)
    assert list(results.suites) == ["builtin-v0", str(tmp_path)]
    assert results.suites["builtin-v0"] == pytest.approx((2, np.sqrt(np.prod(sizes)), np.mean(gains), 2, 0))
    assert (results.overall.benchmarks, results.overall.validated, len(str(results).splitlines())) == (
        3,
        2,
        3,
    )
    states = list(compiler_gym.CompilerEnvStateReader.read_paths([tmp_path / "rows.csv"]))
    checked = list(compiler_gym.validate_states(lambda: compiler_gym.make("llvm-ic-v0"), states))
    assert [result.okay() and result.reward_validated for result in checked] == [True] * 3


def test_evaluate_plays_through_wrappers_up_to_their_limit():
    env = gymnasium.make("optgym/llvm-v0", max_episode_steps=50)
    env = gymnasium.wrappers.TransformObservation(env, lambda _: "-gvn", None)
    assert optgym.evaluate(lambda seen, _: seen, SMALL, env)[0].actions == ["-gvn"] * 50
    assert optgym.evaluate(lambda *_: "-gvn", SMALL)[0].actions == ["-gvn"] * 45
    old = compiler_gym.wrappers.ConstrainedCommandline(compiler_gym.make("llvm-ic-v0"), ["-gvn"])
    assert (
        optgym.evaluate(lambda *_: 0, SMALL, compiler_gym.wrappers.TimeLimit(old, 2))[0].actions
        == ["-gvn"] * 2
    )


def test_a_wrong_program_earns_nothing(tmp_path):
    env = optgym.make(
        options={"action.ruin": "-passes=forceattrs,default<Oz> -force-attribute=printf:noreturn"}
    )
    results = optgym.evaluate(
        lambda _, env: None if env.actions else "ruin", SMALL, env, csv=tmp_path / "rows.csv"
    )
    assert (results.overall.wrong, results.overall.validated) == (1, 0)
    assert np.isnan(results.overall.size_ratio)
    assert next(csv.DictReader((tmp_path / "rows.csv").open()))["reward"] == ""
