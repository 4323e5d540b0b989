"""A whole compiler in Python."""

import json
import multiprocessing
import os
import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support import COMMAND, ROOT, eventually

import optgym
from optgym import errors

EXAMPLE = str(ROOT / "examples/python_compiler.py")
SERVICE = Path(__file__).with_name("compilergym") / "counter_service"


@pytest.fixture(autouse=True)
def python_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


class Countdown(optgym.CompilationSession):
    """`halve` is masked at an odd number. `break` changes the state, and then raises."""

    action_spaces = {"moves": ["halve", "less", "break"], "by": gymnasium.spaces.Discrete(5)}  # noqa: RUF012
    observation_spaces = {  # noqa: RUF012
        "value": int,
        "bits": gymnasium.spaces.Box(0, 1, (2,), np.int32),
        "action_mask": gymnasium.spaces.MultiBinary(3),
        "folder": str,
    }
    measured = ("folder",)

    def __init__(self, working_dir, action_space, benchmark):
        super().__init__(working_dir, action_space, benchmark)
        self.value, self.step = int(benchmark.contents or 40), 1

    def apply_action(self, action):
        self.value = self.value // 2 if action == 0 else self.value - self.step
        if action == 2:
            raise KeyError("broken on purpose")
        return self.value <= 0, None, False

    def get_observation(self, name):
        own = {"value": self.value, "bits": [self.value % 2, 1], "folder": str(self.working_dir)}
        return own.get(name, [self.value % 2 == 0, 1, 1])

    def handle_session_parameter(self, key, value):
        if key == "step":
            self.step = int(value)
            return "set"

    def check_program(self):
        return "it is too small" if self.value < 3 else None


@pytest.fixture(params=["embedded", "grpc"])
def countdown(request, serve):
    if request.param == "grpc":
        return {"address": serve("--env", f"{__file__}:Countdown").address, "benchmark": "any-v0/name"}
    return {"service": Countdown}


def run(*arguments, **options):
    return subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def test_the_example_conforms_over_both_transports_and_can_be_searched(serve, tmp_path):
    assert len([line for line in Path(EXAMPLE).read_text().splitlines() if line]) <= 40
    for where in [["--env", EXAMPLE], ["--address", serve("--env", EXAMPLE).address]]:
        checked = run("check", "stack-v0/sum", *where)
        assert (checked.returncode, checked.stdout.count("ok ")) == (0, 9), checked.stdout + checked.stderr
        result = json.loads(run("search", "stack-v0/sum", "--steps=200", "--json", *where).stdout)
        assert (result["initial"], result["best"]) == (15, 3)

    (tmp_path / "é a.STACK").write_bytes(b"\xef\xbb\xbf1 2 +\r\nx *\r\n")
    run(
        "search",
        ".",
        f"--env={EXAMPLE}:StackCompiler",
        "--steps=20",
        "--save=r.json",
        cwd=tmp_path,
        check=True,
    )
    (saved,) = optgym.load_results(tmp_path / "r.json")
    assert (saved.best, saved.actions, optgym.replay(saved).fields["same_figure"]) == (3, ["fold-add"], True)
    check_env(optgym.make(EXAMPLE))


def test_it_gets_forks_rollback_masks_and_parameters_from_the_runtime(countdown):
    env = optgym.make(observation="value", **countdown)
    assert env.reset()[0] == 40
    assert (env.send_parameter("step", 3), env.step("less")[:2]) == ("set", (37, 3))
    assert env.action_masks().tolist() == [False, True, True]
    with pytest.raises(errors.CrashedError, match=r"(?s)KeyError.*Traceback.*in apply_action") as caught:
        env.multistep(["less", "break"])
    assert caught.value.action == "break"
    assert isinstance(caught.value.__cause__, KeyError) == ("service" in countdown)
    for other in [env.fork(), pickle.loads(pickle.dumps(env)), env]:
        assert (other.multistep(["less", "halve"])[0], other.episode_reward) == (17, 23)
    assert (env.observe("bits").tolist(), env.validate().status) == ([1, 1], "passed")
    with pytest.raises(errors.InvalidArgumentError, match="unknown session parameter"):
        env.send_parameter("other")
    with pytest.raises(errors.InvalidArgumentError, match="invalid literal"):
        env.reset(benchmark=optgym.Benchmark.from_bytes("a.txt", "many"))


def test_it_runs_in_vectors_and_a_search_reports_only_what_it_validates(countdown):
    envs = optgym.make_vec(num_envs=3, observation="value", **countdown)
    envs.reset()
    observations, _, _, truncated, info = envs.step(["halve", "less", "break"])
    assert (observations.tolist(), truncated.tolist()) == ([20, 39, 40], [False, False, True])
    assert "broken on purpose" in str(info["error"][2])
    result = optgym.search("any-v0/name", optgym.make(actions=["halve", "less"], **countdown), steps=100)
    assert result.validated
    assert 3 <= result.best < 40


def test_its_own_fork_is_used_and_its_folder_goes_with_the_last_fork():
    class Forking(Countdown):
        def apply_action(self, action):
            applied.append(action)
            return super().apply_action(action)

        def fork(self):
            fork = object.__new__(Forking)
            vars(fork).update(vars(self))
            return fork

    applied, env = [], optgym.make(service=Forking, observation="value")
    env.reset()
    env.step("less")
    fork, folder = env.fork(), Path(env.observe("folder"))
    env.close()
    assert (fork.step("less")[0], applied, folder.is_dir()) == (38, [1, 1], True)
    fork.close()
    assert not folder.exists()


def test_it_works_in_a_forked_child():
    env, (ours, theirs) = optgym.make(service=Countdown, observation="value"), multiprocessing.Pipe()
    env.reset()
    env.step("halve")
    child = multiprocessing.get_context("fork").Process(target=lambda: theirs.send(int(env.step("less")[0])))
    child.start()
    assert ours.poll(60)
    assert ours.recv() == 19
    child.join()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"action_spaces": {}}, "no action_spaces"),
        ({"action_spaces": ["a"]}, "neither dicts nor lists of messages"),
        ({"observation_spaces": {"a": dict}}, "cannot be the space"),
        ({"objectives": {"value": "least"}}, "minimize or maximize"),
        ({"objectives": {"size": "minimize"}}, "unknown observation"),
        ({"get_observation": lambda *_: [1, 2, 3]}, r"shape \(3,\)"),
    ],
)
def test_a_fault_in_a_class_is_named(fields, words):
    with pytest.raises(errors.OptgymError, match=words):
        optgym.make(service=type("Faulty", (Countdown,), fields)).reset()


def test_the_command_names_a_file_that_holds_no_compiler(tmp_path):
    (tmp_path / "empty.py").touch()
    for file, words in [("empty.py", "has none"), ("gone.py", "no such file")]:
        failed = run("spaces", "--env", file, cwd=tmp_path)
        assert (failed.returncode, words in failed.stderr) == (1, True), failed.stderr


def test_a_service_for_compilergym_conforms(tmp_path, monkeypatch):
    monkeypatch.setenv("STEP", "2")
    (tmp_path / "number.c").write_text("1024")
    command = [sys.executable, "-m", "optgym.compiler_gym", SERVICE, f"--working_dir={tmp_path}"]
    with subprocess.Popen(command) as service:
        try:
            eventually((tmp_path / "port.txt").exists)
            address = f"127.0.0.1:{(tmp_path / 'port.txt').read_text()}"
            checked = run("check", tmp_path / "number.c", "--address", address)
        finally:
            service.terminate()
    assert (checked.returncode, service.returncode) == (0, 0), checked.stdout + checked.stderr
