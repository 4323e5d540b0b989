from pathlib import Path

from common import raises, show
from compiler_gym.datasets import Benchmark, Dataset
from compiler_gym.service import ConnectionOpts
from compiler_gym.service.client_service_compiler_env import ClientServiceCompilerEnv

service = Path(__file__).with_name("counter_service")


class Numbers(Dataset):
    def benchmark_uris(self):
        return iter(["benchmark://numbers-v0/12"])

    def benchmark_from_parsed_uri(self, uri):
        return Benchmark.from_file_contents(uri, uri.path[1:].encode())


options = ConnectionOpts(script_env={"STEP": "5"})
datasets = [Numbers("benchmark://numbers-v0", "", "")]
with ClientServiceCompilerEnv(
    service, datasets=datasets, connection_settings=options, reward_space="value"
) as env:
    show(
        env.action_space, env.action_space.name, env.compiler_version, list(env.reward.spaces), env.benchmark
    )
    show(env.observation, env.observation.spaces["digits"].space.shape, env.observation.spaces["value"].space)
    show(
        env.reset(observation_space="value"), env.step(0), env.step(0), env.step(2), env.observation["digits"]
    )
    with env.fork() as fork:
        show(fork.step(1)[0], env.observation["value"], fork.actions)
    show(env.send_param("get", "uri"), env.reset(benchmark="numbers-v0/7"))
    raises(ValueError, env.send_param, "unknown", "")
    raises(ValueError, env.step, 1)
    show(env.step(3))
