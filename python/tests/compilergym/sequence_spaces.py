import copy

import numpy as np
from common import raises, show
from compiler_gym.spaces import Dict, Discrete, Permutation, Scalar, Sequence, SpaceSequence, Tuple

digits = Scalar("digit", 0, 9, np.int64)
for space in [
    Sequence("text", (1, 3), str),
    Sequence("raw", opaque_data_format="json://"),
    Sequence("digits", (0, 2), np.int64, scalar_range=digits),
    Sequence("floats", dtype=float),
]:
    members = ["", "ab", "abcd", b"ab", [1, 2], [1, 20], [1.5], np.array([3])]
    show(space, space.size_range, [space.contains(each) for each in members], space == copy.deepcopy(space))
    raises(NotImplementedError, space.sample)
order = Permutation("order", Scalar("", 2, 4, np.int64))
show(order.size_range, sorted(order.sample()), order.contains(order.sample()), order == copy.deepcopy(order))
raises(TypeError, Permutation, "order", Scalar("", 0, 1))
several = SpaceSequence("several", digits, (1, 2))
show(
    [several.contains(each) for each in [[], [1], [1, 20], [1, 2, 3], 1]], several.contains(several.sample())
)
pair, table = (
    Tuple([digits, Discrete(2, "bit")], "pair"),
    Dict({"b": digits, "a": Discrete(2, "bit")}, "table"),
)
show(
    pair,
    table,
    pair.name,
    list(table.spaces),
    pair.contains((1, 1)),
    table.contains({"a": 5, "b": 1}),
    len(pair),
)
show(
    pair.contains(pair.sample()), table.contains(table.sample()), table == copy.deepcopy(table), pair == table
)
