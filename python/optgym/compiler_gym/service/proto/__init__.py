"""CompilerGym's messages. They need the extra `[compilergym]`."""

import sys
from typing import Any

from optgym.proto import compiler_gym_pb2 as compiler_gym_service_pb2
from optgym.proto.compiler_gym_pb2 import *  # noqa: F403

for _name in {__name__, __name__.removeprefix("optgym.")} if "compiler_gym" in sys.modules else {__name__}:
    sys.modules[f"{_name}.compiler_gym_service_pb2"] = compiler_gym_service_pb2


def __getattr__(name: str) -> Any:
    """The stubs need gRPC too, and the messages do not."""
    if name not in ("CompilerGymServiceStub", "CompilerGymServiceServicer"):
        raise AttributeError(name)
    from optgym.proto import compiler_gym_pb2_grpc

    return getattr(compiler_gym_pb2_grpc, name)
