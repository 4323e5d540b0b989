import warnings

from common import SOURCE, folder, make, program, raises, show
from compiler_gym.datasets import Benchmark, BenchmarkSource
from compiler_gym.service.proto import Benchmark as Message
from compiler_gym.service.proto import File

first, second = program(1), program(2)
show(
    first,
    repr(first),
    first.uri.path,
    first == program(1),
    first == second,
    first < second,
    first == str(first),
)
show(
    len({first, second, program(1)}), first.proto.uri, first.proto.program.contents[:12], list(first.sources)
)
first.add_source(BenchmarkSource("src/a.c", b"int a;"))
show(
    list(first.sources),
    first.write_sources_to_directory(out := folder() / "out"),
    (out / "src/a.c").read_bytes(),
)
(path := folder() / "a.c").write_text(SOURCE.format(9))
raises(OSError, Benchmark.from_file, "benchmark://mine-v0/gone", folder() / "gone.c")
message = Message(uri="benchmark://mine-v0/message.c", program=File(contents=SOURCE.format(3).encode()))
with make(observation_space="IrInstructionCount") as env:
    for benchmark in [Benchmark.from_file("benchmark://mine-v0/file.c", path), Benchmark(proto=message)]:
        show(
            env.reset(benchmark=benchmark),
            env.benchmark,
            env.benchmark is benchmark,
            env.reset(),
            env.benchmark,
        )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        env.benchmark = second
    show(len(caught), env.benchmark, env.reset(), env.benchmark)
    raises(ValueError, env.reset, benchmark=Benchmark.from_file_contents("benchmark://mine-v0/bad.c", b"?"))
    raises(LookupError, env.reset, benchmark="benchmark://none-v0/x")
