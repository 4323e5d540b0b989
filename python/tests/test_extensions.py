"""Observations, rewards, objectives and strategies in Python."""

import copy
import json
import pickle
import sqlite3
import traceback
from collections import namedtuple

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support import ACTIONS, OTHER, SMALL, python, started

import optgym
from optgym import errors

SHARES = optgym.Derived(
    "Shares",
    "Autophase",
    lambda counts: counts / counts[51],
    gymnasium.spaces.Box(0, np.inf, (56,), np.float32),
)


class Shrinking(optgym.Reward):
    """The instructions that are saved, less one for each action. It raises below `floor`."""

    def __init__(self, floor=0):
        super().__init__("shrinking", ["IrInstructionCount"])
        self.floor = floor

    def reset(self, benchmark, observation_view):
        self.last = observation_view["IrInstructionCount"]

    def update(self, actions, observations, observation_view):
        before, self.last = self.last, observations[0]
        if self.last < self.floor:
            raise ZeroDivisionError("too small")
        return before - self.last - len(actions)


def gains(benchmark=SMALL):
    env = started(benchmark=benchmark, reward="IrInstructionCount")
    return [env.step(action)[1] - 1 for action in ACTIONS]


def test_a_derived_observation_is_like_any_other(transport):
    env, pair = started(**transport), namedtuple("pair", "a b")
    values = [
        3,
        2.5,
        "text",
        None,
        {"b": [1], "a": 2},
        (1, 2),
        pair(1, {2}),
        np.arange(3, dtype=np.int16),
        2**70,
    ]
    for at, value in enumerate(values):
        env.observation.add_derived_space(f"v{at}", "IrSha1", translate=lambda _, value=value: value)
        assert repr(env.observation[f"v{at}"]) == repr(value)
    env.observation.add_derived_space("Lines", "Ir", lambda ir: ir.count("\n"))
    env.observation.add_derived_space(
        "Both", None, lambda view: [view["Lines"], view.actions, view.benchmark]
    )
    env.observation_space = ["Lines", "IrInstructionCount"]
    observation, *_, info = env.multistep(["-sroa"], ["IrSha1", "Both", "Lines"])
    assert observation == {
        "Lines": env.ir.count("\n"),
        "IrInstructionCount": env.observe("IrInstructionCount"),
    }
    both = [observation["Lines"], [env.action_space["-sroa"]], SMALL]
    assert info["observations"] == {"IrSha1": env.ir_sha1, "Both": both, "Lines": observation["Lines"]}
    for name, base, cause in [
        ("Ir", "IrSha1", "already"),
        ("x", "Nothing", "Nothing"),
        ("Lines", "Lines", "itself"),
    ]:
        with pytest.raises(errors.InvalidArgumentError, match=cause):
            env.observation.add_derived_space(name, base, len)


def test_extensions_pass_gymnasiums_checker_and_make_the_same_environment_again():
    env = optgym.make(
        benchmark=SMALL, observation=SHARES, reward=Shrinking(), actions=ACTIONS, action_histogram=True
    )
    check_env(env)
    again = env.spec.make()
    assert again.reset()[0].dtype == np.float32
    assert np.array_equal(again.reset()[0][:56], started().observe("AutophaseNorm"))
    assert again.step(0)[1] == gains()[0]


def test_a_reward_goes_with_forks_and_pickles(transport):
    env, expected = started(**transport), gains()
    env.reward.add_space(Shrinking())
    env.observation.add_derived_space("Twice", "IrInstructionCount", lambda count: 2 * count)
    env.reward_space = "shrinking"
    assert env.step(ACTIONS[0])[1] == expected[0]
    for other in [env.fork(), copy.deepcopy(env), pickle.loads(pickle.dumps(env)), env]:
        assert other.episode_reward == expected[0]
        assert [other.step(action)[1] for action in ACTIONS[1:]] == expected[1:]
        assert other.episode_reward == other.score().value == sum(expected)
        assert other.reward.spaces["shrinking"].last == other.observation.Twice() / 2
    env.reset(benchmark=OTHER)
    assert (env.episode_reward, env.step(ACTIONS[0])[1]) == (0, gains(OTHER)[0])


def test_a_pickle_takes_its_lambdas_to_another_process(tmp_path):
    env = started(observation=optgym.Derived("Half", "IrInstructionCount", lambda count: count / 2))
    (tmp_path / "env").write_bytes(pickle.dumps(env))
    script = "import pickle; print(pickle.load(open('env', 'rb')).step('-sroa')[0])"
    assert float(python("-c", script, cwd=tmp_path)) == env.step("-sroa")[0]


def test_a_reward_that_is_not_the_environments_own_hears_of_every_action():
    env = started(extensions=[Shrinking()])
    env.multistep(ACTIONS[:2])
    assert (env.score("shrinking").value, env.reward["shrinking"]) == (sum(gains()[:2]),) * 2
    assert env.multistep(ACTIONS[2:], rewards=["shrinking"])[4]["rewards"] == {"shrinking": gains()[2]}


def test_each_slot_of_a_vector_has_its_own_reward():
    env = optgym.make(benchmark=[SMALL, OTHER], observation=SHARES, max_episode_steps=3)
    env.reward_space = Shrinking()
    envs = optgym.make_vec(env, 2, autoreset_mode="SameStep")
    assert envs.reset()[0].shape == (2, 56)
    for _ in range(2):
        assert [envs.step([action] * 2)[1].tolist() for action in ACTIONS] == [
            *map(list, zip(gains(), gains(OTHER), strict=True))
        ]
    envs.step([ACTIONS[0]] * 2)
    assert envs.fork(1).step(ACTIONS[1])[1] == envs.step([ACTIONS[1]] * 2)[1][1] == gains(OTHER)[1]


def test_the_trajectory_log_has_them(tmp_path):
    lines = optgym.Derived("Lines", "Ir", lambda ir: {"lines": ir.count("\n")})
    logged = dict(trajectory_log=tmp_path / "log.db", log_observations=["Lines"], log_rewards=["shrinking"])
    with started(extensions=[lines], reward=Shrinking(), **logged) as env:
        assert [env.step(action)[1] for action in ACTIONS] == gains()
        last = env.observation["Lines"]
    text = "\n".join(sqlite3.connect(tmp_path / "log.db").iterdump())
    assert json.dumps({"Lines": last}, separators=(",", ":")) in text
    assert all(f'{{"shrinking":{gain}}}' in text for gain in gains())
    assert "'shrinking'" in text


def test_an_exception_comes_back_with_its_traceback_and_the_episode_is_as_it_was(transport):
    env = started(reward="IrInstructionCount", **transport)
    env.step("-instcombine")
    count, state = env.observe("IrInstructionCount"), env.ir_sha1
    env.reward_space = reward = Shrinking(floor=count - 5)
    with pytest.raises(ZeroDivisionError, match="too small") as caught:
        env.multistep(["-sroa"], rewards=["IrInstructionCount"])
    assert "in update" in "".join(traceback.format_exception(caught.value))
    assert (env.ir_sha1, env.action_names, reward.last, env.episode_reward) == (
        state,
        ["-instcombine"],
        count,
        0,
    )
    reward.floor = 0
    _, earned, *_, info = env.multistep(["-sroa"], rewards=["IrInstructionCount"])
    assert earned + 1 == info["rewards"]["IrInstructionCount"] == count - env.observe("IrInstructionCount")

    env.observation_space = optgym.Derived("Picky", None, lambda view: {SMALL: 1}[view.benchmark])
    with pytest.raises(KeyError):
        env.reset(benchmark=OTHER)
    assert (env.benchmark, env.step("-gvn")[0], len(env.actions)) == (SMALL, 1, 3)


def test_in_a_vector_an_exception_truncates_its_slot():
    envs = optgym.make_vec("llvm-v0", 1, benchmark=SMALL, reward=Shrinking(floor=10**6))
    envs.reset()
    *_, truncated, info = envs.step(["-sroa"])
    assert truncated[0]
    assert isinstance(info["error"][0], ZeroDivisionError)


def test_misuse_is_named():
    kept, env = [], started()
    env.observation.add_derived_space("Kept", None, kept.append)
    env.observe("Kept")
    with pytest.raises(errors.InvalidArgumentError, match="only in the call"):
        kept[0]["Ir"]
    env.reward_space = type("Nothing", (optgym.Reward,), {"update": lambda *_: None})("nothing")
    with pytest.raises(errors.InvalidArgumentError, match="nothing gave None"):
        env.step("-sroa")
    with pytest.raises(TypeError, match="a Derived or a Reward"):
        optgym.make(extensions=[len])


def blocks(view):
    return int(view["InstCount"][1])


def test_a_function_is_an_objective_with_the_stock_compiler_for_its_baseline():
    env = gymnasium.make("optgym/llvm-v0", benchmark=SMALL, max_episode_steps=1)
    result = optgym.search(SMALL, env, objective=blocks, steps=20)
    stock = started()
    initial, _ = blocks(stock.observation), stock.step("-Oz")
    assert (result.objective, result.initial, result.baseline) == (
        "blocks",
        initial,
        blocks(stock.observation),
    )
    assert result.best == blocks(env.unwrapped.observation) <= result.baseline
    assert result.validated
    assert "blocks" not in env.unwrapped.observation
    most = optgym.search(SMALL, objective=blocks, maximize=True, steps=20)
    assert most.best > most.baseline


def test_an_objectives_exception_ends_the_search_with_the_best_so_far():
    def picky(view):
        if len(view.actions) > 1:
            raise ValueError("too long")
        return view["IrInstructionCount"]

    with pytest.raises(ValueError, match="too long") as caught:
        optgym.search(SMALL, objective=picky, steps=200)
    assert caught.value.result.best <= caught.value.result.baseline


class Appending(optgym.Strategy):
    def __init__(self):
        self.told = []

    def ask(self, context):
        assert "-iroutliner" in context.actions
        return [*context.best.actions, *context.random.choices(context.actions, k=3)]

    def tell(self, number, candidate):
        self.told.append(candidate)


def test_a_strategy_gains_and_repeats_on_any_number_of_jobs():
    strategy = Appending()
    one, two = (
        optgym.search(SMALL, strategy=each, steps=150, jobs=jobs)
        for each, jobs in [(strategy, 1), (Appending, 2)]
    )
    assert (one.actions, one.fields["strategy"], one.validated) == (two.actions, "Appending", True)
    assert one.best == min(each.cost for each in strategy.told if each) < one.baseline


@pytest.mark.parametrize(
    ("ask", "kind", "words"),
    [
        (lambda *_: 1 / 0, ZeroDivisionError, "division"),
        (lambda *_: ["-iroutliner"], errors.UnknownNameError, "excluded action"),
        (lambda *_: "-gvn", errors.InvalidArgumentError, "list of actions"),
    ],
)
def test_a_strategys_fault_ends_the_search(ask, kind, words):
    with pytest.raises(kind, match=words) as caught:
        optgym.search(
            SMALL, strategy=type("Own", (optgym.Strategy,), {"ask": ask}), objective="ObjectTextSizeBytes"
        )
    assert caught.value.result.actions == ["-Oz"]
