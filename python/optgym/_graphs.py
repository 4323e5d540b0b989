"""ProGraML graphs as one batch for a graph network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optgym.errors import InvalidArgumentError

_GRAPH, _COUNTS = "ProgramlTensors", "action_histogram"
_OF_NODES, _OF_EDGES = ("node_text", "node_type"), ("edge_flow", "edge_position")


def batch_graphs(
    observations: Mapping[str, Any] | Sequence[Mapping[str, Any]],
) -> dict[str, NDArray[np.int64]]:
    """`ProgramlTensors` of several programs, in the layout of PyTorch Geometric's `Batch`.

    It takes a vector environment's observation, or a list of single ones. The columns of `x` are each node's
    text and type, and those of `edge_attr` each edge's flow and position. `edge_index` counts nodes through
    the whole batch, `batch` has each node's graph, and `ptr` where each graph starts. An `action_histogram`
    has a row for each.
    """
    if not isinstance(observations, Mapping):
        graphs = [{**each.get(_GRAPH, each), **each} for each in observations]
        observations = {
            key: [each[key] for each in graphs] for key in (graphs[0] if graphs else ()) if key != _GRAPH
        }
    columns = {**observations.get(_GRAPH, {}), **observations}
    if "edge_index" not in columns or np.ndim(columns["edge_index"][0]) != 2:
        raise InvalidArgumentError(
            f"expected the observation {_GRAPH} of a vector environment, or a list of them"
        )

    def side_by_side(keys: tuple[str, ...]) -> NDArray[np.int64]:
        return np.stack([np.concatenate(columns[key]) for key in keys], axis=1)

    sizes = [len(each) for each in columns["node_text"]]
    starts = np.cumsum([0, *sizes])
    edges = [each + start for each, start in zip(columns["edge_index"], starts, strict=False)]
    batch = {
        "x": side_by_side(_OF_NODES),
        "edge_index": np.concatenate(edges, axis=1),
        "edge_attr": side_by_side(_OF_EDGES),
        "batch": np.repeat(np.arange(len(sizes)), sizes),
        "ptr": starts,
    }
    return batch | ({_COUNTS: np.asarray(columns[_COUNTS])} if _COUNTS in columns else {})
