"""The contract with Gymnasium."""

import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support import ACTIONS, OTHER, SMALL, command, started, stock

import optgym
from optgym import errors, spaces


def check(env):
    with warnings.catch_warnings(), env:
        warnings.simplefilter("error")
        # Costs have no upper bound, and a number has no axes.
        warnings.filterwarnings("ignore", ".*(is infinity|is -infinity|unconventional shape).*")
        env.action_space.seed(0)
        check_env(env.unwrapped)


def test_every_environment_is_registered():
    assert "llvm-v0" in optgym.ENVIRONMENTS
    listed = command("envs")
    assert all(name in str(listed) and f"optgym/{name}" in gymnasium.registry for name in optgym.ENVIRONMENTS)


@pytest.mark.parametrize("name", [*optgym.ENVIRONMENTS, *optgym.PRESETS])
def test_check_env(name):
    check(gymnasium.make(f"optgym/{name}"))


@pytest.mark.parametrize(
    "arguments",
    [
        {"observation": "IrInstructionCount"},
        {"observation": ["InstCountNorm", "AutophaseDict", "Ir", "Bitcode"]},
        {"benchmark": [SMALL, OTHER], "actions": ACTIONS, "action_histogram": True},
    ],
    ids=["number", "several", "wrapped"],
)
def test_check_env_with_arguments(arguments, transport):
    check(optgym.make("llvm-v0", **{"benchmark": SMALL, "without_actions": [], **arguments, **transport}))


@pytest.mark.filterwarnings("ignore:.*Casting input")  # Gymnasium samples a box with no axes as a scalar.
@pytest.mark.parametrize("name", optgym.ENVIRONMENTS)
def test_observations_and_samples_are_in_their_spaces(name):
    with optgym.make(name, reward=None, benchmark=SMALL if name in ("llvm-v0", "gcc-v0") else None) as env:
        env.reset()
        for observation, spec in env.observation.spaces.items():
            assert spec.space.contains(spec.space.sample()), observation
            if not spec.deterministic or observation.startswith("Inst2vec"):
                continue  # Those are slow, or fetch a vocabulary.
            if name == "spirv-v0" and observation in ("archive", "metadata", "graphs"):
                continue  # Only a Taichi module has those.
            env.observation_space = observation
            assert env.observation_space == spec.space
            assert spec.space.contains(env.multistep([])[0]), observation


def test_an_episode_equals_the_commands_and_stock_opt(transport, tmp_path):
    env = gymnasium.make(
        "optgym/llvm-v0",
        benchmark=SMALL,
        observation="Autophase",
        reward="IrInstructionCountOz",
        action_space="Optimize",
        max_episode_steps=3,
        **transport,
    )
    assert env.reset()[1] == {"benchmark": SMALL}
    before = env.unwrapped.write(tmp_path / "before.BC")
    steps = [env.step(env.action_space[action]) for action in ACTIONS]
    flags = [f"--action={action}" for action in ACTIONS]
    expected = command("run", SMALL, *flags, "--observe", "Autophase", "--reward", "IrInstructionCountOz")
    assert [step[1] for step in steps] == [step["reward"] for step in expected["steps"]]
    assert [step[3] for step in steps] == [False, False, True]
    assert steps[-1][0].dtype == np.int64
    assert steps[-1][0].tolist() == expected["observations"]["Autophase"]
    assert sum(step[1] for step in steps) == pytest.approx(env.unwrapped.score().value)

    by_opt = tmp_path / "oz.ll"
    stock("opt", "-passes=default<Oz>", "-S", before, "-o", by_opt)
    with started(benchmark=by_opt) as optimised:
        assert optimised.observe("IrInstructionCount") == env.unwrapped.score().baseline


@pytest.mark.parametrize("form", [int, np.int64, np.int32, np.uint8, np.array])
def test_an_action_may_be_a_numpy_integer_or_an_array_with_no_axes(form):
    env, named = started(), started()
    assert env.step(form(env.action_space["-sroa"]))[1] == named.step("sroa")[1] > 0


@pytest.mark.parametrize("action", [-1, 10**6, 10**30, 1.0, True, None, "-no-such", np.array([1, 2]), b"a"])
def test_a_bad_action_is_refused_and_the_episode_goes_on(action):
    env = started()
    with pytest.raises(errors.InvalidArgumentError):
        env.step(action)
    assert env.step("-sroa")[1] > 0
    assert env.action_names == ["-sroa"]


@pytest.mark.parametrize("make", [optgym.make, lambda name, **rest: gymnasium.make(f"optgym/{name}", **rest)])
def test_spec_makes_the_same_environment(make):
    env = make("llvm-v0", benchmark=SMALL, observation="InstCount", reward="IrInstructionCount")
    twin = env.spec.make()
    np.testing.assert_equal((twin.reset(), twin.step("-sroa")), (env.reset(), env.step("-sroa")))

    env = env.unwrapped
    env.observation_space, env.reward_space = "Autophase", "IrInstructionCountNorm"
    first = env.reset(options={"benchmark": OTHER})
    twin = env.spec.make()
    np.testing.assert_equal((twin.reset(), twin.step("-sroa")), (first, env.step("-sroa")))


def test_a_seed_fixes_the_order_of_benchmarks():
    names = [f"example-v0/{name}" for name in ("foo", "bar")] + optgym.datasets["loops-v0"].names()
    env = optgym.make("example-v0", benchmark=names)

    def rounds(seed):
        return [env.reset(seed=None if turn else seed)[1]["benchmark"] for turn in range(2 * len(names))]

    assert rounds(None) == names * 2
    assert rounds(1) == rounds(1) != rounds(2)
    assert sorted(rounds(3)[: len(names)]) == sorted(names)
    env.reset(seed=1, benchmark=SMALL)
    assert env.reset()[1]["benchmark"] == rounds(1)[0]


def test_multistep_answers_a_query_in_the_same_call():
    env, single = started(), started(reward="IrInstructionCount")
    *_, info = env.multistep(ACTIONS, ["IrSha1"], ["IrInstructionCount"])
    assert info["rewards"] == {"IrInstructionCount": sum(single.step(action)[1] for action in ACTIONS)}
    assert info["observations"] == single.observe(["IrSha1"])


def test_arrays_never_change_later():
    env = started()
    first = env.step("-sroa")[0]
    kept = first.copy()
    assert not np.array_equal(env.step("-instcombine")[0], first)
    assert np.array_equal(first, kept)


def test_render_gives_the_program():
    env = started(render_mode="ansi")
    assert env.render() == env.observe("Ir")
    assert started().render() is None


def test_the_action_space_follows_the_episode():
    env = started()
    count = env.action_space.n
    env.send_parameter("llvm.add_action", "tidy=function(sroa,adce)")
    assert env.action_space["tidy"] == count
    assert env.step(count)[1] > 0
    env.action_space = "Pipeline"
    env.reset()
    assert isinstance(env.action_space, spaces.Text)
    assert env.step("function(sroa)")[1] > 0


def test_wrappers_are_arguments(tmp_path):
    log = tmp_path / "é log.db"
    env = started(
        actions=ACTIONS, action_histogram=True, max_episode_steps=2, validate_at_end=True, trajectory_log=log
    )
    env.step(2)
    observation, _, _, truncated, info = env.step(0)
    assert (observation[-3:].tolist(), truncated, info["validation"]["status"]) == ([1, 0, 1], True, "passed")
    assert env.observation_space.contains(observation)
    env.close()
    assert b"-simplifycfg" in b"".join(file.read_bytes() for file in tmp_path.iterdir())


def test_the_last_value_of_a_parameter_counts():
    key = "llvm.%s_runtimes_per_observation_count"
    with optgym.make(benchmark=SMALL) as env:
        for count in range(1, 4200):
            env.set_parameter(key % "set", count)
        env.reset()
        assert env.send_parameter(key % "get") == "4199"
        assert len(env.spec.kwargs["parameters"]) == 1


def test_compilergyms_mlir_space_passes_the_checker_and_takes_one_step():
    check(optgym.make("mlir-v0", action_space="default", benchmark="linalg-v0/matmul-8x8x8", reward=None))
    with optgym.make("mlir-v0", action_space="default", reward=None) as env:
        env.action_space.seed(0)
        actions = [env.action_space.sample() for _ in range(50)]
        assert {len(action) for action in actions} == {1, 2, 3, 4}
        assert () not in env.action_space and actions[0] * 5 not in env.action_space
        for action in actions:
            env.reset()
            assert env.step(action)[2]
