"""A server with a token, which is killed and comes back."""

import gymnasium
import numpy as np
import pytest
from support import SMALL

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
