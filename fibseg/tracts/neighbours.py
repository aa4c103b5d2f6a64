"""Each fiber's nearest fibers by MCPD, without a matrix of all pairs."""

import numpy as np
from scipy.spatial import KDTree

from fibseg._base.jit import kernel, subroutine
from fibseg._base.threads import spans, thread_map
from fibseg.data.fibers import Fibers
from fibseg.tracts.mcpd import WIDTH, Curves, as_fibers, listed_distances, resample

_PROBES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])  # along a fiber
_SLACK = 1.0  # the tree may return a fiber up to twice as far as the one it should have


class NeighbourIndex:
    """Fibers among which to search, in a KD-tree on their `outlines`."""

    def __init__(self, curves: Curves) -> None:
        self.curves = as_fibers(curves)
        self._tree = KDTree(outlines(self.curves), leafsize=32, balanced_tree=False)

    def nearest(
        self, queries: "Curves | NeighbourIndex", k: int, *, distance: str = "mean"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers of each query's k nearest, nearest first, and their distances.

        Approximate: the tree names candidates, and their true MCPD ranks them.
        """
        asked = queries if isinstance(queries, NeighbourIndex) else NeighbourIndex(queries)
        k, count = min(k, len(self.curves)), len(asked.curves)
        # Lanes cost the same, full or not.
        candidates = min((2 * k // WIDTH + 1) * WIDTH, len(self.curves))
        numbers, distances = np.empty((count, k), np.int32), np.empty((count, k), np.float32)

        def search(span: slice) -> None:
            rows = asked._tree.indices[span]  # similar fibers in turn keep the cache warm
            listed = self._tree.query(asked._tree.data[rows], candidates, eps=_SLACK)[1]
            listed = listed.reshape(len(rows), -1)
            found = listed_distances(
                asked.curves.take(rows), self.curves, listed, distance=distance
            )
            numbers[rows], distances[rows] = _best(listed, found, k)

        thread_map(search, spans(count, 2_000), "Finding neighbours")
        return numbers, distances


def nearest(
    queries: Curves, targets: Curves, k: int, *, distance: str = "mean"
) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of each query's k nearest targets, nearest first, and their distances."""
    index = NeighbourIndex(targets)
    return index.nearest(index if queries is targets else queries, k, distance=distance)


def passing_near(curves: Fibers, k: int, *, distance: str) -> tuple[np.ndarray, np.ndarray]:
    """Return, like `nearest`, the best k of the fibers that pass closest to a few of its points.

    This finds the long fibers that a short one runs along, which have quite another outline.
    """
    tree = KDTree(curves.points, leafsize=32, balanced_tree=False, compact_nodes=False)
    owner = np.repeat(np.arange(len(curves), dtype=np.int32), curves.counts)
    numbers = np.empty((len(curves), k), np.int32)
    distances = np.empty((len(curves), k), np.float32)

    def search(span: slice) -> None:
        rows = np.arange(span.start, span.stop)
        places = curves.offsets[rows, None] + (curves.counts[rows, None] * _PROBES).astype(int)
        listed = owner[tree.query(curves.points[places], WIDTH, eps=_SLACK)[1]]
        listed = np.sort(listed.reshape(len(rows), -1), axis=1)
        found = listed_distances(curves.take(rows), curves, listed, distance=distance)
        repeated = np.diff(listed, axis=1, prepend=-1) == 0
        numbers[rows], distances[rows] = _best(listed, found, k, last=repeated)

    thread_map(search, spans(len(curves), 2_000), "Finding neighbours")
    return numbers, distances


def _best(
    listed: np.ndarray, found: np.ndarray, k: int, last: np.ndarray | bool = False
) -> tuple[np.ndarray, np.ndarray]:
    ranked = np.where(last, np.inf, found)
    best = ranked.argmin(axis=1)[:, None] if k == 1 else np.argsort(ranked, 1, "stable")[:, :k]
    return np.take_along_axis(listed, best, 1), np.take_along_axis(found, best, 1)


def outlines(curves: Curves) -> np.ndarray:
    """Describe each fiber by its centre, bend and reach, whichever end it starts from."""
    along = np.pi * (np.arange(8) + 0.5) / 8
    waves, result = (
        (np.cos(along) / 8, np.sqrt(2) * np.cos(2 * along) / 8),
        np.zeros((len(curves), 12)),
    )
    _outlines(resample(as_fibers(curves), 8), *waves, result)
    return result


def end_points(curves: Fibers) -> np.ndarray:
    """Return each fiber's two ends, with shape (fibers, 2, 3)."""
    return np.stack([curves.points[curves.offsets[:-1]], curves.points[curves.offsets[1:] - 1]], 1)


@subroutine(forceinline=True)
def point_distance(a: np.ndarray, b: np.ndarray) -> float:
    return np.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)


@subroutine(forceinline=True)
def end_distance(a: np.ndarray, b: np.ndarray) -> float:
    """Return the mean distance between two fibers' ends, paired the nearer way round."""
    straight = point_distance(a[0], b[0]) + point_distance(a[1], b[1])
    return min(straight, point_distance(a[0], b[1]) + point_distance(a[1], b[0])) / 2


@kernel()
def end_distances(a: np.ndarray, b: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """Return the `end_distance` of each ``a[i]`` to the ends in b that ``listed[i]`` names."""
    result = np.empty(listed.shape, np.float32)
    for row in range(listed.shape[0]):
        for column in range(listed.shape[1]):
            result[row, column] = end_distance(a[row], b[listed[row, column]])
    return result


@kernel()
def _outlines(
    points: np.ndarray, half_wave: np.ndarray, whole_wave: np.ndarray, result: np.ndarray
) -> None:
    count, reach = points.shape[1], np.empty(3)
    for fiber in range(len(points)):
        for axis in range(3):
            reach[axis] = 0
            for point in range(count):
                value = points[fiber, point, axis]
                result[fiber, axis] += value / count
                result[fiber, 3 + axis] += value * whole_wave[point]
                reach[axis] += value * half_wave[point]
        # Reversing a fiber negates its reach, so only products of its components can be compared.
        size = np.sqrt(reach[0] ** 2 + reach[1] ** 2 + reach[2] ** 2) + 1e-6
        for axis in range(3):
            result[fiber, 6 + axis] = reach[axis] ** 2 / size
            result[fiber, 9 + axis] = np.sqrt(2) * reach[axis] * reach[axis - 1] / size
