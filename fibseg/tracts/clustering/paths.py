"""Shortest paths in a graph. scipy's hold the GIL, and the ensemble needs many at once."""

import heapq

import numpy as np
from scipy import sparse

from fibseg._base.jit import kernel


def nearest_source(lengths: sparse.csr_array, sources: np.ndarray) -> np.ndarray:
    """Return for each node the place in ``sources`` of the nearest one; -1 if none is reached."""
    return _dijkstra(
        lengths.indptr.astype(np.int64, copy=False),
        lengths.indices.astype(np.int64, copy=False),
        lengths.data.astype(np.float64, copy=False),
        sources.astype(np.int64, copy=False),
    )


@kernel()
def _dijkstra(
    starts: np.ndarray, targets: np.ndarray, lengths: np.ndarray, sources: np.ndarray
) -> np.ndarray:
    nearest, reached = np.full(len(starts) - 1, -1), np.full(len(starts) - 1, np.inf)
    waiting = [(0.0, 0)]
    waiting.clear()  # its one item gave it a type
    for place, source in enumerate(sources):
        nearest[source], reached[source] = place, 0.0
        heapq.heappush(waiting, (0.0, source))
    while waiting:
        distance, node = heapq.heappop(waiting)
        if distance > reached[node]:
            continue
        for edge in range(starts[node], starts[node + 1]):
            target, further = targets[edge], distance + lengths[edge]
            if further < reached[target]:
                nearest[target], reached[target] = nearest[node], further
                heapq.heappush(waiting, (further, target))
    return nearest
