"""Servers that are killed and come back, and one in the client's own process."""

import gymnasium
import numpy as np
import pytest
from support import SMALL, python

import optgym
from optgym import errors

TOKEN = "a-token-for-these-tests"


def test_episodes_outlast_a_server_that_needs_a_token(serve, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    address = f"unix:{tmp_path}/socket"
    server = serve("--token-file", tmp_path / "token", listen=address)
    with pytest.raises(errors.PermissionDeniedError, match="token"):
        optgym.make(address=address)

    remote, local = (
        gymnasium.make_vec("optgym/llvm-v0", num_envs=3, benchmark=SMALL, **where)
        for where in ({"address": address, "token": TOKEN}, {})
    )
    np.testing.assert_equal(remote.reset(seed=0)[0], local.reset(seed=0)[0])
    names = ["-sroa", "-instcombine", "-simplifycfg", "-loop-rotate", "-loop-unroll"]
    for first in range(3):
        actions = [local.single_action_space[name] for name in names[first : first + 3]]
        np.testing.assert_equal(remote.step(actions)[:4], local.step(actions)[:4])
        server.kill()
        server.wait()
        server = serve("--token-file", tmp_path / "token", listen=address)


# A service in Python, which needs the GIL to pass each call on.
PROXIED = """
import concurrent.futures, gc, sys, grpc, gymnasium, optgym
channel, ended = grpc.insecure_channel(sys.argv[1]), []

class Proxy(grpc.GenericRpcHandler):
    def service(self, call):
        def forward(request, context):
            ended.extend([1] * call.method.endswith("EndSession"))
            try:
                return channel.unary_unary(call.method)(request)
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata())
                context.abort(error.code(), error.details())
        return grpc.unary_unary_rpc_method_handler(forward)

server = grpc.server(concurrent.futures.ThreadPoolExecutor(4), [Proxy()])
where = {"address": f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}", "benchmark": sys.argv[2]}
server.start()
for make in (lambda: optgym.make(**where), lambda: gymnasium.make_vec("optgym/llvm-v0", 2, **where)):
    env = make()
    env.reset()
    ended.clear()
    del env
    gc.collect()
    print(len(ended))
left_for_the_exit = optgym.make(**where)
left_for_the_exit.reset()
"""


def test_an_environment_can_be_dropped_while_its_service_runs_in_the_same_process(serve):
    assert python("-c", PROXIED, serve().address, SMALL).split() == ["1", "2"]
