import json

from common import program, raises, show
from compiler_gym import CompilerEnvState

state = CompilerEnvState(benchmark="benchmark://a-v0/b", commandline="opt -a, -b", walltime=2, reward=1.5)
bare = CompilerEnvState(benchmark=program().uri, commandline="", walltime=0)
show(repr(state), str(state), state.dict(), state.json(), state.has_reward, bare.has_reward, bare.benchmark)
for change in [
    dict(walltime=9),
    dict(reward=1.5000001),
    dict(reward=None),
    dict(reward=2),
    dict(commandline="x"),
]:
    show(state == state.copy(update=change), state != state.copy(update=change))
show(
    state == 5,
    CompilerEnvState(**json.loads(state.json())) == state,
    CompilerEnvState.parse_raw(state.json()).walltime,
)
state.reward = 3
show(state.reward)
raises(ValueError, CompilerEnvState, benchmark="a", commandline="b", walltime=-1)
