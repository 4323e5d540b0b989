"""The environments for decisions, and policies."""

import pickle
import subprocess

import numpy as np
import pytest
from support import COMMAND, ROOT, SMALL, command

import optgym
from optgym import errors

CALC = "builtin-v0/calc"


def finish(env, choose):
    terminated = False
    while not terminated:
        _, reward, terminated, *_ = env.step(choose(env))
    return reward


def first_allowed(env):
    return env.action_masks().argmax()


@pytest.mark.parametrize("name", ["inline-v0", "regalloc-v0"])
def test_a_fork_a_pickle_and_a_vector_go_on_to_the_same_reward(name):
    env = optgym.make(name, benchmark=SMALL)
    env.reset()
    env.step(first_allowed(env))
    copies = [env.fork(), pickle.loads(pickle.dumps(env))]
    reward = finish(env, first_allowed)
    assert [finish(copy, first_allowed) for copy in copies] == [reward] * 2 != [0, 0]

    envs = optgym.make_vec(name, 2, benchmark=SMALL)
    envs.reset()
    for _ in env.actions:
        _, rewards, terminated, *_ = envs.step(envs.action_masks().argmax(axis=1))
    assert terminated.all()
    assert rewards.tolist() == [reward] * 2


def test_samples_keep_to_the_mask():
    env = optgym.make("regalloc-v0", benchmark=SMALL)
    env.reset()
    env.action_space.seed(0)
    assert {env.action_space.sample() for _ in range(300)} == set(np.flatnonzero(env.action_masks()))
    assert not env.action_masks().all()
    assert optgym.make("llvm-v0").action_masks().all()


def test_an_episode_with_nothing_to_decide_ends_at_its_first_step():
    env = optgym.make("inline-v0", benchmark=optgym.Benchmark.from_bytes("a.c", "int x;\nvoid f(void) {}"))
    env.reset()
    assert env.step(1)[1:4] == (0, True, False)


class Tensor:
    """As much of PyTorch as the exporter uses. `make test-long` has the real one."""

    def __init__(self, values):
        self.tolist = values.tolist

    detach = cpu = lambda self: self


def module(kind, **fields):
    return type(kind, (), fields)()


def test_an_exported_network_takes_the_actions_that_numpy_does(tmp_path):
    env, random = optgym.make("inline-v0"), np.random.default_rng(4)
    first = random.normal(size=(8, *env.observation_space.shape)), random.normal(size=8)
    second = random.normal(size=(2, 8)), np.zeros(2)

    def by_numpy(seen, env):
        hidden = np.tanh(first[0] @ (np.sign(seen) * np.log1p(abs(seen))) + first[1])
        return (second[0] @ hidden).argmax()

    layers = [module("Linear", weight=Tensor(weight), bias=Tensor(bias)) for weight, bias in (first, second)]
    sequence = [layers[0], module("Tanh"), layers[1], module("Softmax")]
    state = {"0.weight": Tensor(first[0]), "0.bias": Tensor(first[1]), "2.weight": Tensor(second[0])}
    networks = [[first, second], state, module("Sequential", modules=lambda self: sequence)]
    policies = [
        optgym.Policy.from_weights(each, env, activation="tanh", scaling="signed_log") for each in networks
    ]
    files = [policy.save(tmp_path / f"{at}.json") for at, policy in enumerate(policies)]
    assert len({file.read_text() for file in files}) == 1

    (expected,) = optgym.evaluate(by_numpy, [CALC], env="inline-v0")
    assert set(expected.actions) == {"keep", "inline"}
    copy = pickle.loads(pickle.dumps(policies[0]))
    for agent in (copy, files[0], lambda seen, env: copy(seen, env)):
        assert optgym.evaluate(agent, CALC, env)[0].actions == expected.actions
    assert command("evaluate", CALC, "--policy", files[0])["best"] == expected.best

    with pytest.raises(errors.InvalidArgumentError, match="cannot hold this GELU"):
        optgym.Policy.from_weights(module("Sequential", modules=lambda self: [layers[0], module("GELU")]))
    with pytest.raises(errors.InvalidArgumentError, match="its first layer takes 8"):
        optgym.Policy.from_weights([second])


def test_a_function_is_evaluated_on_passes_until_it_stops():
    (result,) = optgym.evaluate(lambda seen, env: None if env.actions else "-sroa", [SMALL])
    assert (result.actions, result.validated) == (["-sroa"], True)
    assert result.baseline < result.best < result.initial
    assert len(optgym.evaluate(lambda seen, env: "-dce", SMALL)[0].actions) == 45


def test_any_episode_can_be_saved_and_built(tmp_path):
    source = tmp_path / "calc.c"
    source.write_bytes((ROOT / "benchmarks/programs/calc.c").read_bytes())
    env = optgym.make("inline-v0", benchmark=source)
    env.reset()
    with pytest.raises(errors.InvalidArgumentError, match="not over"):
        env.result()
    actions = optgym.search(source, env, steps=12).actions
    env.reset()
    env.multistep(actions)
    result = env.result()
    result.save(tmp_path / "result.json")
    assert command("replay", tmp_path / "result.json")["same_figure"]

    result.add_to_recipe(tmp_path / "optgym-recipe.toml")
    subprocess.run([COMMAND, "cc", "-Oz", "-c", source], cwd=tmp_path, check=True)
    assert (
        int(subprocess.check_output(["size", tmp_path / "calc.o"]).split()[6])
        == result.best
        < result.baseline
    )
