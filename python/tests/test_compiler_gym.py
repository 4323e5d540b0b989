"""What `optgym.compiler_gym` does beyond the differential scripts."""

import io
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import gymnasium
import pytest
from support import ACTIONS, OTHER, SMALL, TOOLS, is_running, python, started

import optgym
from optgym import compiler_gym
from optgym.compiler_gym import errors, spaces, wrappers
from optgym.compiler_gym.datasets import Benchmark, TarDataset
from optgym.compiler_gym.envs.llvm import ClangInvocation, compute_observation, make_benchmark_from_source
from optgym.compiler_gym.service import ConnectionOpts

SERVICE = Path(__file__).with_name("compilergym") / "counter_service"


def unchanged(script, *arguments, folder, **options):
    (folder / "my script.py").write_text(script)
    return python("-m", "optgym.compiler_gym", folder / "my script.py", *arguments, **options)


def test_a_script_runs_unchanged_with_its_arguments_its_neighbours_and_its_children(tmp_path):
    (tmp_path / "helper.py").write_text("from compiler_gym.envs.llvm.llvm_env import LlvmEnv")
    script = """
import multiprocessing, sys
import compiler_gym.wrappers.core, helper
from compiler_gym.random_search import random_search
def count(name):
    with compiler_gym.make("llvm-v0", benchmark=name) as env:
        env.reset()
        return isinstance(env, helper.LlvmEnv), env.observation["IrInstructionCount"]
if __name__ == "__main__":
    assert compiler_gym.random_search is random_search
    print(count(sys.argv[1]), multiprocessing.get_context("spawn").Pool(1).apply(count, sys.argv[1:]))
"""
    count = started().observe("IrInstructionCount")
    assert unchanged(script, SMALL, folder=tmp_path) == f"(True, {count}) (True, {count})\n"


@pytest.mark.parametrize(
    "installed", ["gym/gym", "compilergym/python/lib/python3.9/site-packages/gym"], ids=["0.26", "0.21"]
)
def test_the_old_gym_knows_the_ids_and_the_classes(installed, tmp_path):
    (tmp_path / "gym").symlink_to(TOOLS / installed)
    script = f"""
import gym, compiler_gym
from compiler_gym.wrappers import TimeLimit
with TimeLimit(gym.make("llvm-autophase-ic-v0", benchmark="{SMALL}"), 1) as env:
    assert isinstance(env, gym.Wrapper) and isinstance(env.unwrapped, gym.Env)
    assert isinstance(env.action_space, gym.spaces.Discrete)
    assert isinstance(env.observation_space, gym.spaces.Box)
    assert env.reset() in env.observation_space and env.fork().spec.id == "llvm-autophase-ic-v0"
    print(env.step(env.action_space.sample())[2])
gym.register("mine-v0", entry_point="compiler_gym.envs:LlvmEnv", order_enforce=False)
print(type(compiler_gym.make("mine-v0").unwrapped).__name__)
"""
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path, str(TOOLS / "gym")])}
    assert unchanged(script, folder=tmp_path, env=variables).split() == ["True", "LlvmEnv"]


def test_the_leaderboard_writes_resumes_and_validates(tmp_path):
    script = """
from absl import flags
from compiler_gym.leaderboard.llvm_instcount import eval_llvm_instcount_policy
flags.DEFINE_float("boast", 0, "")
def policy(env):
    env.step(env.action_space["-mem2reg"])
    env.episode_reward += flags.FLAGS.boast
eval_llvm_instcount_policy(policy)
"""
    common = ["--test_dataset=builtin-v0", "--max_benchmarks=2"]
    unchanged(script, *common, "--n=1", folder=tmp_path, cwd=tmp_path)
    assert (
        unchanged(script, *common, "--n=2", "--resume", folder=tmp_path, cwd=tmp_path).count("builtin-v0/")
        == 2
    )
    states = list(compiler_gym.CompilerEnvStateReader.read_paths([tmp_path / "llvm_instcount-results.csv"]))
    assert states[:2] == states[2:]
    assert states[0].reward == started(reward="IrInstructionCountOz").step("-mem2reg")[1]
    with pytest.raises(subprocess.CalledProcessError):
        unchanged(script, *common, "--n=1", "--boast=0.1", folder=tmp_path, cwd=tmp_path)


def test_gccs_properties_do_their_job():
    with compiler_gym.make("gcc-v0", gcc_bin="gcc-12", benchmark=SMALL, reward_space="obj_size") as env:
        options = env.gcc_spec.options
        env.reset()
        size, choices = env.obj_size, env.choices
        assert choices == [-1] * len(options)
        limit = next(at for at, option in enumerate(options) if "max-inline-insns-auto" in str(option))
        choices[0], choices[limit] = options[0].index("-Os"), 7
        env.choices = choices
        assert (env.choices, env.obj_size < size, env.asm_size) == (choices, True, len(env.asm))
        assert {"gcc-12", "-Os", options[limit][7]} <= {Path(word).name for word in env.commandline().split()}
        assert env.step(env.action_space["-fno-tree-pre"])[1] == size - env.obj_size
        assert env.instruction_counts["ret"] > 0
        with env.fork() as fork:
            fork.apply(env.state)
            assert (fork.choices, fork.obj_hash) == (env.choices, env.obj_hash)
        assert env.validate(env.state).okay()
        with pytest.raises(ValueError, match="choices"):
            env.choices = [0]
        with pytest.raises(AttributeError):
            env.obj_size = 1


def test_assigning_to_any_property_does_its_job_or_raises():
    base = compiler_gym.make("llvm-ic-v0", benchmark=SMALL)
    base.reset()
    for env in [base, wrappers.Counter(base)]:
        for name in [
            "actions",
            "action_spaces",
            "state",
            "reward_range",
            "observation",
            "reward",
            "ir",
            "versions",
        ]:
            with pytest.raises(AttributeError):
                setattr(env, name, None)
    env.runtime_observation_count, env.observation_space_spec = 4, env.observation.spaces["InstCount"]
    env.action_space = "Optimize"
    assert (base.runtime_observation_count, base.reset().shape, base.action_space.name) == (
        4,
        (70,),
        "Optimize",
    )


def test_spaces_and_datasets_compare_and_print_by_what_they_hold():
    first, second = (optgym.make(actions=[name, "-dce"]).action_space for name in ["-gvn", "-sroa"])
    assert first != second
    assert first == optgym.make(actions=["-gvn", "-dce"]).action_space == gymnasium.spaces.Discrete(2)
    assert "-gvn" in repr(first)
    builtin = optgym.Dataset("builtin-v0")
    assert builtin == optgym.datasets["benchmark://builtin-v0"] != builtin.split("test")
    for env in [optgym.make(), compiler_gym.make("llvm-v0")]:
        env.reset()
        env.multistep(ACTIONS)
        assert env.action_space.from_string(env.commandline()) == env.actions
        assert env.action_space.from_string("-gvn") == [env.action_space["-gvn"]]
    wrapped = spaces.ActionSpace(env.action_space)
    assert wrapped.from_string(wrapped.to_string(env.actions)) == env.actions
    assert (wrapped.n, wrapped["-gvn"], wrapped.sample() in wrapped) == (124, env.action_space["-gvn"], True)


def test_released_calls_still_work():
    env = compiler_gym.make("llvm-ic-v0", benchmark=SMALL)
    env.reset()
    env.step("-sroa")
    benchmark, commandline, reward = env.state
    assert (
        env.state
        == compiler_gym.CompilerEnvState(SMALL, commandline, reward)
        == optgym.State(SMALL, commandline, reward)
    )
    assert (benchmark, json.dumps(env.benchmark.uri), env.benchmark.name) == (
        SMALL,
        f'"benchmark://{SMALL}"',
        SMALL,
    )
    assert env.validate() == ("passed", "")
    assert env.validate().status == "passed"
    assert isinstance(env, optgym.CompilerEnv)
    assert env.action_spaces == ["PassesAll", "Optimize", "Pipeline"]
    assert env.datasets["builtin-v0"].split("test").names()
    assert "builtin-v0" in [dataset.name for dataset in env.datasets]
    for several in ["builtin-v0", env.datasets["builtin-v0"], [SMALL, OTHER]]:
        cycling = compiler_gym.make("llvm-v0", benchmark=several)
        assert len({(cycling.reset(), cycling.benchmark)[1] for _ in range(2)}) == 2
    again = pickle.loads(pickle.dumps(env))
    assert (again.state, again.step(10)) == (env.state, env.step(10))
    assert optgym.make().apply(env.state) is None


def test_a_search_follows_a_wrappers_choice_of_actions():
    env = wrappers.TimeLimit(wrappers.ConstrainedCommandline(compiler_gym.make("llvm-v0"), ACTIONS), 1)
    result = optgym.search(SMALL, env, steps=30)
    assert result.actions
    assert {action.split("@")[0] for action in result.actions} <= set(ACTIONS)
    assert (env.unwrapped.action_space.n, env.observation["IrInstructionCount"]) == (124, result.best)


def test_a_step_past_its_timeout_ends_the_episode():
    env = compiler_gym.make("llvm-ic-v0", benchmark=SMALL, options={"cache_size": "1G"})
    env.reset()
    earned = env.step("-sroa")[1]
    os.kill(int(env.send_param("llvm.get_worker_pid", "")), signal.SIGSTOP)
    _, reward, done, info = env.step(env.action_space["-gvn"], timeout=0.2)
    assert (reward, done, info["error_type"]) == (-earned, True, "DeadlineError")


def test_making_benchmarks(tmp_path):
    (tmp_path / "a.c").write_text("int b(void);\nint main(void) { return b() - N; }\n")
    (tmp_path / "b.c").write_text("int b(void) { return N; }\n")
    with compiler_gym.make("llvm-v0") as env:
        env.reset(
            env.make_benchmark(
                [tmp_path / "a.c", ClangInvocation([str(tmp_path / "b.c"), "-DN=3"])], ["-DN=3"]
            )
        )
        assert env.validate().benchmark_semantics_validated
        env.reset(make_benchmark_from_source("int twice(int x) { return 2 * x; }"))
        assert "@_Z5twicei" in env.ir
        assert [source.filename for source in env.benchmark.sources] == ["source.cc"]
        count = compute_observation(
            env.observation.spaces["IrInstructionCount"], env.write_bitcode(tmp_path / "a.bc")
        )
        assert count == env.observation["IrInstructionCount"]
        for given, kind in [("a.c", errors.BenchmarkInitError), ("gone.c", FileNotFoundError)]:
            with pytest.raises(kind):
                env.make_benchmark(tmp_path / given)


def test_a_service_ends_with_its_last_fork_and_starts_again(tmp_path):
    number = Benchmark.from_file_contents("benchmark://numbers-v0/a", b"8")
    settings = dict(
        service=SERVICE, connection_settings=ConnectionOpts(script_env={"STEP": "1"}), benchmark=number
    )
    entry_point = "compiler_gym.service.client_service_compiler_env:ClientServiceCompilerEnv"
    compiler_gym.register("counter-v0", entry_point, settings)
    env = compiler_gym.make("counter-v0", observation_space="value")
    compiler_gym.COMPILER_GYM_ENVS.remove("counter-v0")
    fork, pid = env.fork(), env._process._child.pid
    env.close()
    assert fork.step(0)[0] == pickle.loads(pickle.dumps(fork)).observation["value"] == 9
    fork.close()
    assert not is_running(pid)
    assert env.reset() == 8
    env._process._child.kill()
    env._process._child.wait()
    assert env.step(0)[3]["error_type"] == "TransportError"
    assert env.reset() == 8
    env.close()
    with pytest.raises(errors.ServiceInitError, match="status 1"):
        compiler_gym.make("counter-v0", service=Path(shutil.which("false")))


def test_states_are_read_as_people_save_them_and_stay_text(tmp_path):
    state = compiler_gym.CompilerEnvState(benchmark="=é.c", commandline="opt -a", walltime=1, reward=-2)
    compiler_gym.CompilerEnvStateWriter(text := io.StringIO()).write_state(state)
    assert text.getvalue().endswith("\n'=é.c,-2.0,1.0,opt -a\n")
    (tmp_path / "a b.CSV").write_bytes((text.getvalue() + "\n").replace("\n", "\r\n").encode("utf-8-sig"))
    assert list(compiler_gym.CompilerEnvStateReader.read_paths([tmp_path / "a b.CSV"])) == [state]


def test_an_archive_cannot_write_outside_its_dataset(tmp_path):
    with tarfile.open(tmp_path / "a.tar.bz2", "w:bz2") as tar:
        tar.add(__file__, "../outside.c")
    named = dict(name="benchmark://a-v0", description="", license="", site_data_base=tmp_path / "site")
    dataset = TarDataset([(tmp_path / "a.tar.bz2").as_uri()], **named)
    with pytest.raises(errors.DatasetInitError):
        dataset.install()
    assert (dataset.installed, list(tmp_path.rglob("outside.c"))) == (False, [])


@pytest.mark.parametrize("target", ["a.c", "missing.c", "link.c", "/etc/passwd"])
def test_a_link_in_an_archive_is_a_copy_or_an_error(tmp_path, target):
    link = tarfile.TarInfo("link.c")
    link.type, link.linkname = tarfile.SYMTYPE, target
    with tarfile.open(tmp_path / "a.tar.bz2", "w:bz2") as tar:
        tar.add(__file__, "a.c")
        tar.addfile(link)
    named = dict(name="benchmark://a-v0", description="", license="", site_data_base=tmp_path / "site")
    dataset = TarDataset([(tmp_path / "a.tar.bz2").as_uri()], **named)
    if target == "a.c":
        dataset.install()
        (copy,) = tmp_path.rglob("link.c")
        assert not copy.is_symlink() and copy.read_bytes() == copy.with_name("a.c").read_bytes()
    else:
        with pytest.raises(errors.DatasetInitError):
            dataset.install()
        assert not dataset.installed


def test_a_fork_of_a_wrapper_has_state_of_its_own():
    class Remembering(wrappers.ActionWrapper):
        def action(self, action):
            self.taken.append(action)
            return action

    env = Remembering(compiler_gym.make("llvm-v0", benchmark=SMALL))
    env.taken = []
    env.reset()
    env.step(1)
    (fork := env.fork()).step(2)
    assert (env.taken, fork.taken) == ([1], [1, 2])
