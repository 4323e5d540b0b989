import numpy as np
from common import make, raises, show
from compiler_gym.spaces import Box

with make() as env:
    space = Box(low=0, high=1, shape=(56,), name="shares", dtype=np.float32)
    shares = dict(translate=lambda counts: (counts / max(counts[51], 1)).astype(np.float32), space=space)
    env.observation.add_derived_space(id="Shares", base_id="Autophase", **shares)
    env.observation.add_derived_space(
        id="Largest", base_id="Shares", translate=lambda shares: int(shares.argmax())
    )
    env.observation.add_derived_space(
        id="Keys", base_id="AutophaseDict", translate=lambda named: tuple(named)[:3]
    )
    show(env.reset(observation_space="Shares"), env.observation_space.name, env.observation.Largest())
    show(
        env.step(103, observation_spaces=["Largest", "Keys"]), env.observation.spaces["Largest"].default_value
    )
    spec = env.observation.spaces["Ir"].make_derived_space(
        "Lines", lambda ir: ir.count("\n"), deterministic=False
    )
    show(spec, spec.deterministic, spec.default_value, env.step(53, observation_spaces=[spec]))
    env.observation.add_derived_space(
        id="Bad", base_id="IrInstructionCount", translate=lambda n: 1 // 0, default_value=1
    )
    raises(ZeroDivisionError, env.observation.__getitem__, "Bad")
    raises(LookupError, env.observation.add_derived_space, id="Orphan", base_id="Nothing", translate=len)
