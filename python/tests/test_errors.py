"""Exceptions, the GIL and Ctrl-C."""

import os
import pickle
import re
import signal
import socket
import threading

import pytest
from support import ROOT, SMALL, ctrl_c, eventually, is_running, started, worker_of

import optgym
from optgym import errors


def test_every_kind_of_error_has_its_exception():
    kinds = re.findall(r"ERROR_KIND_(\w+) =", (ROOT / "proto/schema/optgym.proto").read_text())
    assert {kind.lower() for kind in kinds} - {"internal", "unspecified"} == set(errors._KINDS)


def test_a_crash_names_the_pass_and_keeps_the_episode(transport):
    env = started(**transport)
    env.step("-sroa")
    with pytest.raises(errors.CrashedError) as caught:
        env.multistep(["-instcombine", "crash"])
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.action, error.signal, str(error)) == ("crash", signal.SIGABRT, str(caught.value))
    assert "trigger-crash-function" in " ".join(error.command)
    assert env.action_names == ["-sroa"]
    assert env.step("-instcombine")[1] > 0


def test_bad_benchmarks(tmp_path):
    env = started()
    with pytest.raises(FileNotFoundError, match="absent"):
        env.reset(benchmark=tmp_path / "absent.c")
    with pytest.raises(errors.InvalidBenchmarkError) as caught:
        env.reset(benchmark=optgym.Benchmark.from_bytes("bad.c", "int main( {"))
    assert caught.value.exit_status == 1
    assert "bad.c" in caught.value.stderr
    assert env.reset()[1] == {"benchmark": SMALL}


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({"id": "llvm-v9"}, KeyError, "llvm-v0"),
        ({"obsevation": "Ir"}, TypeError, "observation"),
        ({"observation": "Autofase"}, ValueError, "Autophase"),
        ({"reward": "Oz"}, ValueError, "unknown reward"),
        ({"options": {"timeout": "soon"}}, ValueError, "timeout"),
        ({"options": {"llvm": "/no/such/prefix"}}, errors.ToolMissingError, "/no/such/prefix"),
        ({"benchmark": []}, ValueError, "empty"),
        ({"benchmark": 3}, ValueError, "not 3"),
        ({"max_episode_steps": 0}, ValueError, "at least 1"),
        ({"observation": "Ir", "action_histogram": True}, NotImplementedError, "fixed shape"),
        ({"render_mode": "rgb_array"}, ValueError, "ansi"),
    ],
)
def test_bad_arguments(arguments, kind, words):
    with pytest.raises(kind, match=words):
        optgym.make(**arguments)


def test_servers_that_are_absent_or_of_another_kind(serve):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError):
            optgym.make(address=f"127.0.0.1:{ours.getsockname()[1]}")
    address = serve("--env", "example-v0").address
    with pytest.raises(ValueError, match="has example-v0, not llvm-v0"):
        optgym.make("llvm-v0", address=address)
    assert optgym.make(address=address).reset()[1] == {"benchmark": "example-v0/foo"}


def test_a_step_needs_a_reset_and_close_ends_the_workers():
    env = started(options={"timeout": "101s"})  # With limits of its own, it shares no workers.
    worker = worker_of(env)
    env.close()
    eventually(lambda: not is_running(worker))
    with pytest.raises(errors.InvalidArgumentError, match="reset"):
        env.step(0)
    env.reset()
    assert env.step("-sroa")[1] > 0


@pytest.mark.parametrize("remote", [False, True])
def test_ctrl_c_ends_a_step_that_hangs_and_the_episode_goes_on(remote, serve):
    slow = {"cache_size": "0", "timeout": "60s"}
    served = {"address": serve("--option=cache_size=0", "--option=timeout=60s").address} if remote else {}
    env, undisturbed = started(options=slow, **served), started()
    env.step("-sroa")
    worker = worker_of(env)
    os.kill(worker, signal.SIGSTOP)
    with ctrl_c():
        env.step("-instcombine")
    if remote:
        os.kill(worker, signal.SIGCONT)  # The server now finishes the step that was given up.
    else:
        eventually(lambda: not is_running(worker))
    undisturbed.step("-sroa")
    assert env.step("-simplifycfg")[1] == undisturbed.step("-simplifycfg")[1]
    assert env.ir == undisturbed.ir


def test_ctrl_c_kills_a_program_that_spins():
    source = "int main(void) { for (volatile int i = 0;;) i = 1; }"
    env = started(benchmark=optgym.Benchmark.from_bytes("spin.c", source), reward=None)
    assert env.observe("IsBuildable")
    with ctrl_c() as caught:
        env.observe("Runtime")
    assert caught.value.__context__ is None
    env.step("-sroa")


def test_ctrl_c_winds_a_search_up():
    env = started()
    env.observe("IrInstructionCountOz")

    def interrupt(progress):
        if progress.steps and not sent:
            sent.append(progress)
            signal.raise_signal(signal.SIGINT)

    sent, previous = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt) as caught:
        optgym.search(SMALL, env, seconds=300, progress=interrupt)
    signal.signal(signal.SIGINT, previous)
    result = caught.value.result
    assert (result.fields["stopped"], result.best) == ("interrupted", env.observe("IrInstructionCount"))


def test_two_threads_cannot_share_an_environment():
    env = started(options={"cache_size": "0"})
    worker = worker_of(env)
    os.kill(worker, signal.SIGSTOP)
    stepping = threading.Thread(target=env.step, args=["-sroa"])
    stepping.start()

    def is_refused():
        try:
            return not env.action_space
        except errors.InvalidArgumentError as error:
            return "fork" in str(error)

    try:
        eventually(is_refused)
    finally:
        os.kill(worker, signal.SIGCONT)
        stepping.join()
    assert env.action_names == ["-sroa"]
