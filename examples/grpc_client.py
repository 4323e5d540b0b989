"""An episode with nothing but grpcio and the generated stubs, as a client in any language would play it.

optgym serve --listen 127.0.0.1:50051 &
python examples/grpc_client.py 127.0.0.1:50051
"""

import sys

import grpc

from optgym.proto import compiler_gym_pb2 as pb
from optgym.proto import compiler_gym_pb2_grpc, optgym_pb2, optgym_pb2_grpc

OPTIONS = [
    ("grpc.max_receive_message_length", -1),  # A large module's IR passes the default of 4 MiB.
    ("grpc.default_authority", "localhost"),  # Only an address of the form unix:PATH needs this.
]


def main() -> None:
    channel = grpc.insecure_channel(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:50051", OPTIONS)
    service = compiler_gym_pb2_grpc.CompilerGymServiceStub(channel)
    extras = optgym_pb2_grpc.OptgymServiceStub(channel)

    # Requests name spaces and actions by position.
    spaces = service.GetSpaces(pb.GetSpacesRequest())
    count = [space.name for space in spaces.observation_space_list].index("IrInstructionCount")
    passes = pb.CommandlineSpace()
    spaces.action_space_list[0].space.any_value.Unpack(passes)

    def step(session: int, flag: str) -> pb.StepRequest:
        action = pb.Event(int64_value=list(passes.name).index(flag))
        return pb.StepRequest(session_id=session, action=[action], observation_space=[count])

    benchmark = pb.Benchmark(uri="benchmark://builtin-v0/json")
    started = service.StartSession(pb.StartSessionRequest(benchmark=benchmark, observation_space=[count]))
    session = started.session_id
    print(f"at the start: {started.observation[0].int64_value} instructions")
    print(f"after -sroa: {service.Step(step(session, '-sroa')).observation[0].int64_value}")

    # Try three passes from here, on three forks, in one call.
    flags = ["-instcombine", "-simplifycfg", "-gvn"]
    forks = [service.ForkSession(pb.ForkSessionRequest(session_id=session)).session_id for _ in flags]
    calls = [optgym_pb2.Call(step=step(fork, flag)) for fork, flag in zip(forks, flags, strict=True)]
    for flag, result in zip(flags, extras.Batch(optgym_pb2.BatchRequest(calls=calls)).results, strict=True):
        print(f"then {flag}: {result.error.message or result.step.observation[0].int64_value}")

    for each in [session, *forks]:
        service.EndSession(pb.EndSessionRequest(session_id=each))


if __name__ == "__main__":
    main()
