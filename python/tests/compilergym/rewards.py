from common import make, raises, show
from compiler_gym.errors import SessionNotFound
from compiler_gym.spaces import Reward

with make() as env:
    raises(SessionNotFound, env.reward.__getitem__, "IrInstructionCount")
    env.reset()
    env.step(103)
    for stem, own in [("IrInstructionCount", ""), ("ObjectTextSize", "Bytes")]:
        for name in [stem + suffix for suffix in [own, "Norm", "O3", "Oz"]]:
            space = env.reward.spaces[name]
            show(space, space.range, space.deterministic, space.platform_dependent, space.success_threshold)
            show(space.reward_on_error(5), space == name, isinstance(space, Reward))
    show(
        env.reward["IrInstructionCount"], env.reward["IrInstructionCount"], env.reward.IrInstructionCountOz()
    )
    raises(LookupError, env.reward.__getitem__, "Nothing")
