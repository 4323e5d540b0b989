import io

from common import folder, raises, show
from compiler_gym import CompilerEnvState, CompilerEnvStateReader, CompilerEnvStateWriter

states = [
    CompilerEnvState(benchmark="benchmark://a-v0/b", commandline='opt -a, "b"', walltime=2.5, reward=1.25),
    CompilerEnvState(benchmark="benchmark://a-v0/c", commandline="opt", walltime=0),
]
for header in [True, False]:
    writer = CompilerEnvStateWriter(text := io.StringIO(), header=header)
    for state in states:
        writer.write_state(state, flush=True)
    show(text.getvalue(), list(CompilerEnvStateReader(io.StringIO(text.getvalue()))))
show(list(CompilerEnvStateReader(io.StringIO("commandline,reward,benchmark,walltime\nopt,2,a,1\n"))))
show(list(CompilerEnvStateReader(io.StringIO(""))))
for damaged in ["a,b\n", "a,much,1,opt\n"]:
    raises(ValueError, list, CompilerEnvStateReader(io.StringIO(damaged)))
with CompilerEnvStateWriter((path := folder() / "states.csv").open("w")) as writer:
    writer.write_state(states[0])
show(writer.f.closed, list(CompilerEnvStateReader.read_paths([str(path)] * 2)))
