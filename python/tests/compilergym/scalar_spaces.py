import copy

import numpy as np
from common import show
from compiler_gym.spaces import Box, Discrete, Scalar

for space in [Scalar("a"), Scalar("b", min=-1, max=2, dtype=int), Scalar("c", min=0.5, dtype=np.float32)]:
    show(space, space.name, space.min, space.max, [space.contains(x) for x in [1, 3, 1.0, 0.25, "1"]])
    show(
        all(space.contains(space.sample()) for _ in range(20)),
        space == copy.deepcopy(space),
        space == Scalar("z"),
    )
count = Discrete(3, name="count")
show(
    count,
    count.n,
    count.name,
    count == Discrete(3, "count"),
    count == Discrete(3, "other"),
    2 in count,
    3 in count,
)
box = Box(low=0, high=np.array([1, 2]).max(), shape=(2,), name="box", dtype=np.int64)
show(box.shape, box.low, box.high, box.dtype, box.contains(np.array([1, 2])), box.contains(np.array([1, 3])))
show(box.contains(box.sample()), box == copy.deepcopy(box), box == Box(0, 3, "box", (2,), np.int64))
