"""Searches and rollouts over many benchmarks, on a Dask cluster.

Benchmarks are read here and travel as bytes, so workers need optgym and a compiler but no shared disk. Each
result is added to a file as it arrives, and a rerun does only what that file lacks.
"""

from __future__ import annotations

import copy
import dataclasses
import hashlib
import itertools
import json
import tempfile
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from typing_extensions import Unpack

try:
    import distributed as dask
except ImportError as error:
    raise ImportError("optgym.distributed needs Dask: install optgym with the extra [distributed]") from error

from optgym import _journal, _native, _search
from optgym._benchmarks import Benchmark, Benchmarks, Member, Path, load, members
from optgym._compat import CompilerEnv
from optgym._evaluation import play
from optgym._extensions import Derived, take_extensions
from optgym._registry import make
from optgym._search import SearchArguments, SearchResult, encode_search, name_of
from optgym._settings import Arguments, Settings, canonical
from optgym.errors import InvalidArgumentError, OptgymError

__all__ = ["Failure", "Policy", "Rollout", "Run", "rollouts", "search"]

Policy = Callable[[Any, CompilerEnv], Any]
"""Takes an observation and its environment, and returns an action."""

Result = TypeVar("Result")

# Enough to keep a cluster that is still growing busy, without loading a whole dataset at once.
_LEAST_IN_FLIGHT = 256
_COPYING = threading.Lock()


class Failure(NamedTuple):
    """A task that gave no result. A rerun tries it again."""

    benchmark: str
    seed: int
    error: BaseException


@dataclasses.dataclass(frozen=True)
class Run(Generic[Result]):
    """`results` is in the order of the benchmarks, and `resumed` of them had been saved by an earlier run."""

    results: list[Result]
    failures: list[Failure]
    resumed: int


@dataclasses.dataclass(frozen=True)
class Rollout:
    """One episode. `error` says why it was cut short, if a step failed."""

    benchmark: str
    policy: str
    seed: int
    compiler: str
    actions: list[str]
    rewards: list[float]
    terminated: bool
    error: str | None

    @property
    def score(self) -> float:
        """The sum of its rewards."""
        return sum(self.rewards)

    @classmethod
    def _of(cls, fields: dict[str, Any]) -> Rollout:
        return cls(**{field.name: fields[field.name] for field in dataclasses.fields(cls)})


def search(
    client: dask.Client,
    benchmarks: Benchmarks,
    output: Path,
    *,
    env: str | None = None,
    env_arguments: Arguments | None = None,
    on_result: Callable[[SearchResult], object] | None = None,
    **arguments: Unpack[SearchArguments],
) -> Run[SearchResult]:
    """Runs `optgym.search` on each benchmark, with one job unless `jobs` says more.

    `output` is a file that `optgym replay` reads. `env_arguments` are those of `optgym.make`.
    """
    settings = json.loads(encode_search({"jobs": 1, **arguments}))
    made = {"observation": None, "reward": None, **canonical(env_arguments or {})}
    given = {**arguments, **{key: value for key, value in settings.items() if _is_plain(arguments.get(key))}}
    job = _Job(
        _search_one, (env, made, given), ["search", _identity(env, made), settings], [settings["seed"]]
    )
    found = members(benchmarks)
    plain = {key: value for key, value in given.items() if key in settings and _is_plain(value)}
    if _try_settings(client, env, made, json.dumps(plain)):
        found = [*map(_for_speed, found)]
    return _run(client, job, found, output, SearchResult._of, on_result)


def rollouts(
    client: dask.Client,
    benchmarks: Benchmarks,
    output: Path,
    *,
    policy: Policy | None = None,
    policy_name: str | None = None,
    episodes: int = 1,
    steps: int = 45,
    seed: int = 0,
    env: str | None = None,
    env_arguments: Arguments | None = None,
    on_result: Callable[[Rollout], object] | None = None,
) -> Run[Rollout]:
    """Plays `episodes` episodes of up to `steps` actions on each benchmark, with seeds from `seed` up.

    The policy is random by default. Your own needs a `policy_name`, which is all that tells its saved
    episodes from another's, so change the name when you retrain it.
    """
    if policy is not None and not policy_name:
        raise InvalidArgumentError("a policy needs a policy_name, to tell its saved episodes from another's")
    if episodes < 1 or steps < 1 or seed < 0:
        raise InvalidArgumentError("episodes and steps must be at least 1, and seed at least 0")
    made, name = {**canonical(env_arguments or {}), "max_episode_steps": steps}, policy_name or "random"
    seeds = list(range(seed, seed + episodes))
    job = _Job(_roll_out, (env, made, policy, name), ["rollout", _identity(env, made), name], seeds)
    found = members(benchmarks)
    _try_settings(client, env, made, None)
    return _run(client, job, found, output, Rollout._of, on_result)


def _is_plain(value: Any) -> bool:
    """Whether a search's argument is no code of the user's."""
    return not (callable(value) or isinstance(value, Derived) or hasattr(value, "ask"))


def _evaluate(client: dask.Client, shared: tuple[Any, ...], benchmarks: list[Member]) -> list[SearchResult]:
    """For `optgym.evaluate`.

    A score with a benchmark missing would mislead, so the first failure is raised.
    """
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        run = _run(
            client,
            _Job(_evaluate_one, shared, [], [0]),
            benchmarks,
            f"{folder}/results",
            SearchResult._of,
            None,
        )
    for failure in run.failures:
        raise failure.error
    return run.results


def _evaluate_one(shared: tuple[Any, ...], benchmark: Benchmark, seed: int) -> dict[str, Any]:
    agent, env, objective = shared
    # A worker's threads share what was sent, and an environment takes one call at a time.
    with _COPYING:
        own = make(env) if isinstance(env, str | None) else copy.deepcopy(env)
    with own:
        return play(agent, own, benchmark, objective).fields


def _try_settings(client: dask.Client, env: str | None, made: dict[str, Any], search: str | None) -> bool:
    """Raises what would fail every task. Returns whether the search is one that runs programs."""

    def attempt() -> bool:
        with make(env, **made) as tried:
            is_measured = search is not None and _native.is_measured(tried._open(), search)
        return is_measured

    return bool(client.submit(attempt, pure=False).result())


def _for_speed(member: Member) -> Member:
    if isinstance(member, Benchmark):
        return member
    return member[0], json.dumps({"profile": "speed", **json.loads(member[1])})


def _search_one(shared: tuple[Any, ...], benchmark: Benchmark, seed: int) -> dict[str, Any]:
    name, made, settings = shared
    with make(name, benchmark=benchmark, **made) as env:
        result = _search.search(benchmark, env, **copy.deepcopy(settings))
    return result.fields


def _roll_out(shared: tuple[Any, ...], benchmark: Benchmark, seed: int) -> dict[str, Any]:
    name, made, policy, policy_name = shared
    rewards, terminated, truncated, failure = [], False, False, None
    with make(name, benchmark=benchmark, **made) as env:
        observation, _ = env.reset(seed=seed)
        env.action_space.seed(seed)
        while not (terminated or truncated or failure):
            action = policy(observation, env) if policy else env.action_space.sample()
            try:
                observation, reward, terminated, truncated, _ = env.step(action)
                rewards.append(reward)
            except OptgymError as error:
                if error.action is None or isinstance(error, InvalidArgumentError):
                    raise
                failure = str(error)
        played = Rollout(
            benchmark.name,
            policy_name,
            seed,
            env.compiler_version,
            env.action_names,
            rewards,
            terminated,
            failure,
        )
        made_with = {"env": env._summary["env"], "reward": env._settings.reward}
    return {"format_version": _journal.FORMAT_VERSION, **dataclasses.asdict(played), **made_with}


def _identity(env: str | None, made: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that differ from the defaults, so that a setting that is added later changes no task."""
    if "benchmark" in made:
        raise InvalidArgumentError("env_arguments cannot hold a benchmark; each task has its own")
    given = {key: value for key, value in made.items() if key != "render_mode"}
    added = [*map(name_of, take_extensions(given))] + (
        [name_of(given.pop("service"))] if "service" in given else []
    )
    now, default = (
        dataclasses.asdict(Settings(env or "").with_changes(**given)),
        dataclasses.asdict(Settings("")),
    )
    return {key: value for key, value in now.items() if value != default[key]} | (
        {"code": added} if added else {}
    )


class _Job(NamedTuple):
    """`work(shared, benchmark, seed)` runs on a worker. `identity` is all else that defines its result."""

    work: Callable[[tuple[Any, ...], Benchmark, int], dict[str, Any]]
    shared: tuple[Any, ...]
    identity: list[Any]
    seeds: list[int]


class _Opaque:
    """Keeps Dask from looking inside for tasks and keys."""

    def __init__(self, job: _Job) -> None:
        self.job = job


def _work(opaque: _Opaque, benchmark: Benchmark, seed: int) -> dict[str, Any]:
    return opaque.job.work(opaque.job.shared, benchmark, seed)


def _run(
    client: dask.Client,
    job: _Job,
    benchmarks: list[Member],
    output: Path,
    read: Callable[[dict[str, Any]], Result],
    on_result: Callable[[Result], object] | None,
) -> Run[Result]:
    # The tasks in order, each with whether it was saved already.
    tasks: dict[str, bool] = {}
    failures: list[Failure] = []
    running: dict[Any, tuple[str, str, int]] = {}
    run_id = uuid.uuid4().hex
    # A task, and not scattered data, so that the scheduler can make it again when its worker is lost.
    opaque = client.submit(lambda sent: sent, _Opaque(job), key=f"optgym_settings-{run_id}")

    def submit_missing(journal: _journal.Journal) -> Iterator[Any]:
        for member in benchmarks:
            try:
                benchmark = load(member)
            except OptgymError as error:
                name = member.name if isinstance(member, Benchmark) else member[0]
                failures.extend(Failure(name, seed, error) for seed in job.seeds)
                continue
            for seed in job.seeds:
                defining = json.dumps([job.identity, benchmark.name, benchmark.digest, seed], sort_keys=True)
                task = hashlib.sha256(defining.encode()).hexdigest()[:32]
                if task not in tasks and not tasks.setdefault(task, task in journal.done):
                    future = client.submit(_work, opaque, benchmark, seed, key=f"optgym-{task}{run_id}")
                    running[future] = task, benchmark.name, seed
                    yield future

    with _journal.opened(output) as journal:
        unsent, finished = submit_missing(journal), dask.as_completed(loop=client.loop)
        try:
            while True:
                room = max(_LEAST_IN_FLIGHT, 4 * sum(client.nthreads().values())) - len(running)
                finished.update(list(itertools.islice(unsent, max(room, 0))))
                if not running:
                    break
                for future in finished.next_batch():
                    task, name, seed = running.pop(future)
                    try:
                        fields = future.result()
                    except Exception as error:
                        if client.status != "running":
                            raise
                        failures.append(Failure(name, seed, error))
                        continue
                    journal.add(task, fields)
                    if on_result:
                        on_result(read(journal.done[task]))
        finally:
            if running and client.status == "running":
                client.cancel(list(running))
    if failures:
        first = f"{failures[0].benchmark}: {failures[0].error}"
        warnings.warn(f"{len(failures)} tasks gave no result; see `failures`. First, {first}", stacklevel=3)
    results = [read(journal.done[task]) for task in tasks if task in journal.done]
    return Run(results, failures, sum(tasks.values()))
