"""Runs on a real Dask cluster of two worker processes, on loopback."""

import json
import os
import shutil
import signal
import time

import distributed as dask
import pytest
from support import FORMATS, OTHER, SMALL, command, eventually, started

import optgym
from optgym import _journal, distributed, errors

TOY = {"env": "example-v0", "steps": 3}
TOYS = ["example-v0/foo", "example-v0/bar"]


@pytest.fixture(scope="module")
def client():
    quiet = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        dask.LocalCluster(n_workers=2, threads_per_worker=1, **quiet) as cluster,
        dask.Client(cluster) as client,
    ):
        yield client


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_killed_worker_costs_only_its_task(client, tmp_path):
    output, marker = tmp_path / "episodes.jsonl", tmp_path / "killed"

    def policy(observation, env):
        # One worker kills itself in the middle of an episode, once some results are on disk.
        if len(env.actions) == 2 and output.stat().st_size:
            try:
                with open(marker, "x") as file:
                    file.write(str(os.getpid()))
            except FileExistsError:
                pass
            else:
                os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.02)
        return env.action_space.sample()

    before = set(client.run(os.getpid).values())
    run = distributed.rollouts(
        client, [SMALL, OTHER], output, policy=policy, policy_name="p", episodes=6, steps=4
    )
    assert len(before) == 2
    assert int(marker.read_text()) in before
    assert (run.failures, len(lines(output))) == ([], 12)
    assert [(each.benchmark, each.seed) for each in run.results] == [
        (b, s) for b in (SMALL, OTHER) for s in range(6)
    ]
    for rollout in run.results:
        env = started(benchmark=rollout.benchmark)
        assert [env.step(action)[1] for action in rollout.actions] == rollout.rewards
        assert len(rollout.actions) == 4
    client.wait_for_workers(2)


def test_searches_are_saved_resumed_and_replayed(client, tmp_path):
    output, source, broken = tmp_path / "new folder/é.jsonl", tmp_path / "a.c", tmp_path / "broken.c"
    source.write_text("int main(void) { int x = 0; return x; }")
    broken.write_text("int main( {")
    names = [SMALL, source, broken, tmp_path / "absent.c"]
    with pytest.warns(UserWarning, match="2 tasks gave no result"):
        first = distributed.search(client, names, output, steps=20)
    assert {type(failure.error) for failure in first.failures} == {
        errors.InvalidBenchmarkError,
        errors.BenchmarkNotFoundError,
    }
    assert first.results[0].actions == optgym.search(SMALL, steps=20).actions

    source.write_text("int main(void) { int x = 1; return x - 1; }")
    broken.write_text("int main(void) { return 0; }")
    second = distributed.search(client, names[:3], output, steps=20)
    assert (second.resumed, second.failures, second.results[0]) == (1, [], first.results[0])
    assert len(optgym.load_results(output)) == 4
    assert distributed.search(client, SMALL, output, steps=21).resumed == 0

    distributed.search(client, SMALL, tmp_path / "one.jsonl", steps=20)
    assert command("replay", tmp_path / "one.jsonl")["best"] == first.results[0].best


def test_an_interrupted_run_keeps_what_arrived(client, tmp_path):
    output = tmp_path / "episodes.jsonl"

    def stop(_):
        if len(lines(output)) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        distributed.rollouts(client, TOYS, output, episodes=150, on_result=stop, **TOY)
    eventually(lambda: not any(client.processing().values()))
    with open(output, "a") as file:
        file.write('{"task": "0123", "format_vers')
    run = distributed.rollouts(client, TOYS, output, episodes=150, **TOY)
    assert (run.resumed, len(run.results), len({line["task"] for line in lines(output)})) == (3, 300, 300)
    assert len({tuple(rollout.actions) for rollout in run.results}) > 10


def test_settings_are_tried_once_and_a_run_time_objective_prepares_for_speed(client, tmp_path):
    with pytest.raises(errors.InvalidArgumentError, match="unknown reward"):
        distributed.rollouts(client, TOYS, tmp_path / "out", env_arguments={"reward": "fame"})
    (source := tmp_path / "a.c").write_text("int main(void) { return 0; }")
    run = distributed.search(client, source, tmp_path / "out", objective="Runtime", steps=1)
    assert run.results[0].fields["benchmark_options"]["profile"] == "speed"


@pytest.mark.filterwarnings("ignore:1 tasks gave no result")
def test_a_crash_ends_its_rollout_and_a_policys_exception_is_a_failure(client, tmp_path):
    arguments = {"env_arguments": {"options": {"action.crash": "function(trigger-crash-function)"}}}

    def policy(observation, env):
        return ["-sroa", "crash"][len(env.actions) + 2 * (env.benchmark == "builtin-v0/sha256")]

    run = distributed.rollouts(
        client, [SMALL, OTHER], tmp_path / "out", policy=policy, policy_name="p", **arguments
    )
    ((rollout,), (failure,)) = run.results, run.failures
    assert (rollout.actions, "action crash" in rollout.error) == (["-sroa"], True)
    assert (failure.benchmark, type(failure.error)) == (OTHER, IndexError)


@pytest.mark.parametrize(
    "saved_as",
    [
        lambda text: text,
        lambda text: text.rstrip(),
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n\r\n"),
    ],
    ids=["as written", "no last newline", "BOM and CRLF"],
)
def test_an_old_file_resumes(client, tmp_path, saved_as):
    output = tmp_path / "OLD FILE.JSONL"
    output.write_bytes(saved_as((FORMATS / "rollouts-1.jsonl").read_bytes()))
    fresh = distributed.rollouts(client, TOYS, tmp_path / "fresh", episodes=2, **TOY)
    for resumed in (2, 4):
        run = distributed.rollouts(client, TOYS, output, episodes=2, **TOY)
        assert (run.resumed, len(run.results)) == (resumed, 4)
        assert [rollout.seed for rollout in run.results] == [rollout.seed for rollout in fresh.results]


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"my notes", "line 1"),
        (b'{"task": "a", "format_version": 1}\r' * 2, "line 1"),
        (b'{"format_version": 1}\n{"task": "a", "for\n{"format_version": 1}\n', "line 2"),
        (b'{"name": "not ours"}', "format_version"),
        (b'{"task": "buy milk"}', "format_version"),
        (b'{"format_version": 1, "benchmark": "\xe9.c"}\n', "UTF-8"),
        ('{"format_version": 1}\n'.encode("utf-16"), "UTF-16"),
        (b'{"task": "a", "format_version": 2}', "newer"),
    ],
)
def test_another_file_is_refused_and_left_alone(tmp_path, contents, words):
    (output := tmp_path / "file").write_bytes(contents)
    with pytest.raises(optgym.OptgymError, match=words), _journal.opened(output):
        pass
    assert output.read_bytes() == contents


def test_two_runs_cannot_share_a_file(tmp_path):
    output = shutil.copy(FORMATS / "rollouts-1.jsonl", tmp_path)
    with _journal.opened(output), pytest.raises(OSError, match="another run"), _journal.opened(output):
        pass


def test_evaluate_gives_the_same_through_a_cluster(client, tmp_path):
    def policy(lines, env):
        return lines % 7 if len(env.actions) < 4 else None

    env = optgym.make(observation=optgym.Derived("Lines", "Ir", lambda ir: ir.count("\n")))
    here, there = (optgym.evaluate(policy, [SMALL, OTHER], env, client=each) for each in (None, client))
    assert [each.actions for each in there] == [each.actions for each in here]
    assert there.suites == here.suites
    with pytest.raises(ZeroDivisionError):
        optgym.evaluate(lambda *_: 1 / 0, SMALL, client=client)


def test_a_search_takes_its_objective_and_its_strategy_to_the_workers(client, tmp_path):
    class Once(optgym.Strategy):
        def ask(self, context):
            return ["-Oz", "-reg2mem"]

    arguments = dict(
        objective=lambda view: view["IrInstructionCount"], maximize=True, strategy=Once(), steps=3
    )
    (result,) = distributed.search(
        client, SMALL, tmp_path / "results", experimental=True, **arguments
    ).results
    assert (result.actions, result.fields["strategy"]) == (["-Oz", "-reg2mem"], "Once")
