from common import SERVICE, program, show
from compiler_gym import ValidationError, validate_states
from compiler_gym.datasets import Dataset
from compiler_gym.envs import LlvmEnv


def check(env):
    if env.observation["IrInstructionCount"] < 25:
        yield ValidationError(type="Small")


class Mine(Dataset):
    def benchmark_from_parsed_uri(self, uri):
        benchmark = program()
        benchmark.add_validation_callback(check)
        return benchmark


class Env(LlvmEnv):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.datasets["mine-v0"] = Mine("benchmark://mine-v0", "", "")


def make_env():
    benchmark = Mine("benchmark://mine-v0", "", "").benchmark("mine-v0/sum5.c")
    return Env(**SERVICE, benchmark=benchmark, reward_space="IrInstructionCountOz")


def findings(result):
    return [value for key, value in result.dict().items() if isinstance(value, bool)], [
        e.type for e in result.errors
    ]


with make_env() as env:
    env.reset()
    env.step(53)
    early = env.state
    show(findings(env.validate()), env.benchmark.is_validatable(), env.benchmark.validate(env))
    env.step(103)
    states = [
        early,
        env.state,
        early.copy(update={"reward": 9.0}),
        early.copy(update={"commandline": "nonsense"}),
    ]
    show(env.benchmark.validate(env), [findings(env.validate(state)) for state in states])
    env.apply(early)
    show(env.actions, env.episode_reward)
show([findings(result) for result in validate_states(make_env, states, nproc=1, inorder=True)])
