"""Each fiber's nearest fibers by MCPD, without a matrix of all pairs."""

import numpy as np
from scipy.spatial import KDTree

from fibseg._base.threads import spans, thread_map
from fibseg.data.fibers import Fibers
from fibseg.tracts.mcpd import WIDTH, Curves, as_fibers, listed_distances, resample

_PROBES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])  # along a fiber
_SLACK = 1.0  # the tree may return a fiber up to twice as far as the one it should have


def nearest(
    queries: Curves, targets: Curves, k: int, *, distance: str = "mean"
) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of each query's k nearest targets, nearest first, and their distances.

    Approximate: a KD-tree on `outlines` names candidates, and their true MCPD ranks them.
    """
    same = queries is targets
    queries, targets = as_fibers(queries), as_fibers(targets)
    k = min(k, len(targets))
    candidates = min((2 * k // WIDTH + 1) * WIDTH, len(targets))  # lanes cost the same, full or not
    tree = KDTree(outlines(targets), leafsize=32, balanced_tree=False)
    asked = tree if same else KDTree(outlines(queries), leafsize=256, balanced_tree=False)
    numbers = np.empty((len(queries), k), np.int32)
    distances = np.empty((len(queries), k), np.float32)

    def search(span: slice) -> None:
        rows = asked.indices[span]  # similar fibers in turn keep the processor's cache warm
        listed = tree.query(asked.data[rows], candidates, eps=_SLACK)[1].reshape(len(rows), -1)
        found = listed_distances(queries.take(rows), targets, listed, distance=distance)
        numbers[rows], distances[rows] = _best(listed, found, k)

    thread_map(search, spans(len(queries), 2_000), "Finding neighbours")
    return numbers, distances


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
    best = np.argsort(np.where(last, np.inf, found), axis=1, kind="stable")[:, :k]
    return np.take_along_axis(listed, best, 1), np.take_along_axis(found, best, 1)


def outlines(curves: Curves) -> np.ndarray:
    """Describe each fiber by its centre, bend and reach, whichever end it starts from."""
    points = resample(as_fibers(curves), 8)
    along = (np.arange(8) + 0.5) / 8
    waves = np.stack([np.full(8, 1.0), *(np.cos(np.pi * n * along) for n in (1, 2))]) / 8
    centre, reach, bend = np.einsum("wp,fpa->wfa", waves.astype(np.float32), points, optimize=True)
    # Reversing a fiber negates its reach, so only products of its components can be compared.
    size = np.linalg.norm(reach, axis=1, keepdims=True) + 1e-6
    products = np.hstack([reach * reach, np.sqrt(2) * reach * np.roll(reach, 1, axis=1)]) / size
    return np.hstack([centre, np.sqrt(2) * bend, products])
