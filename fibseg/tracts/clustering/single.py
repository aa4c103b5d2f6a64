"""``single``: Algorithm 11.9 of the thesis, defined so that the fibers' order does not matter.

Merge the must-link groups. Then take the pairs closer than T from the closest up, and merge their
clusters unless a cannot-link lies between them.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fibseg._base.jit import kernel
from fibseg._base.progress import listening
from fibseg._base.threads import spans, thread_map
from fibseg.data.fibers import Fibers
from fibseg.tracts.clustering.average import staying_share
from fibseg.tracts.clustering.followers import Followers
from fibseg.tracts.clustering.linked import NO_LINKS, LinkedFibers
from fibseg.tracts.clustering.neighbourhood import PROTOTYPES
from fibseg.tracts.clustering.trees import Tree, find, numbered
from fibseg.tracts.mcpd import distance_matrix
from fibseg.tracts.neighbours import nearest, passing_near

EXACT_TREE = 20_000  # fibers; up to here every pair is measured
_TILE = 1_000
_NEIGHBOURS = 16

Edges = tuple[np.ndarray, np.ndarray]  # pairs, and their distances


class SingleLinkage:
    def __init__(self, curves: Fibers, distance: str, followers: Callable[[], Followers]) -> None:
        self._count, self._followers = len(curves), followers
        pairs, lengths = _edges(curves, distance)
        order = np.argsort(lengths, kind="stable")
        self._pairs, self._lengths = pairs[order].astype(np.int32), lengths[order]
        taken = self._kruskal(len(order), NO_LINKS)[1]
        self._tree = Tree(self._count, self._pairs[taken], self._lengths[taken].astype(float))

    @cached_property
    def own_threshold(self) -> float:
        """A T below the point where one cluster swallows the rest."""
        heights = self._tree.heights
        if not len(heights) or heights[-1] == 0:
            return 1.0
        trials = np.geomspace(max(heights[0], heights[-1] / 200), heights[-1], 120).round(2)
        beside = np.array([self._beside_the_largest(trial) for trial in trials])
        if not beside.any():
            return float(np.ceil(heights[-1] + 0.01))
        last = np.flatnonzero(beside >= 0.75 * beside.max())[-1]
        first = np.flatnonzero(beside[: last + 1] != beside[last]).max(initial=-1) + 1
        return float(trials[(first + last) // 2])

    @property
    def threshold_range(self) -> tuple[float, float]:
        return 0.1, float(np.ceil(max(3 * self.own_threshold, 5)))

    def unlinked(self, threshold: float) -> np.ndarray:
        return self._tree.after(int(np.searchsorted(self._tree.heights, threshold)))

    def clusters(self, threshold: float, links: LinkedFibers) -> np.ndarray:
        if not len(links.fibers):
            return self.unlinked(threshold)
        # The least float32 that is not below T, so that the edges need no conversion.
        bound = np.float32(min(threshold, 1e30))
        bound = bound if float(bound) >= threshold else np.nextafter(bound, np.float32(np.inf))
        return self._kruskal(int(np.searchsorted(self._lengths, bound)), links)[0]

    def confidence(self, threshold: float, clusters: np.ndarray) -> np.ndarray:
        followers = self._followers()
        return followers.confidence(staying_share(followers.space, clusters), clusters)

    def _kruskal(self, edges: int, links: LinkedFibers) -> tuple[np.ndarray, np.ndarray]:
        lowest = links.fibers[np.unique(links.groups, return_index=True)[1]]  # of each group
        marked, places = np.unique(lowest[links.apart], return_inverse=True)
        forbidden = np.zeros((len(marked), len(marked)), bool)
        forbidden[tuple(places.reshape(-1, 2).T)] = True
        marks = np.full(self._count, -1)
        marks[marked] = np.arange(len(marked))
        parent = np.arange(self._count)
        parent[links.fibers] = lowest[links.groups]
        return _merge(parent, self._pairs[:edges], marks, forbidden | forbidden.T)

    def _beside_the_largest(self, threshold: float) -> int:
        sizes = np.bincount(self.unlinked(threshold))
        sizes = sizes[sizes >= max(self._count / 200, 2)]
        return int(sizes.sum() - sizes.max(initial=0))


def _edges(curves: Fibers, distance: str) -> Edges:
    """Return the pairs that Kruskal's algorithm may need.

    A spanning tree is not enough: an edge that a cannot-link refuses needs its replacement.
    """
    if len(curves) <= PROTOTYPES:
        pairs = np.stack(np.triu_indices(len(curves), 1), axis=1)
        return pairs, distance_matrix(curves, distance=distance)[tuple(pairs.T)]
    everyone = np.arange(len(curves))
    parts = [_listed(*nearest(curves, curves, _NEIGHBOURS, distance=distance))]
    if len(curves) <= EXACT_TREE:
        parts += _tile_trees(curves, everyone, distance)
    else:
        parts.append(_listed(*passing_near(curves, _NEIGHBOURS, distance=distance)))
        # A sample holds the neighbour graph's islands together.
        sample = everyone[:PROTOTYPES]
        found, lengths = nearest(curves, curves.take(sample), 1, distance=distance)
        parts += [_listed(sample[found], lengths), *_tile_trees(curves, sample, distance)]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _listed(found: np.ndarray, lengths: np.ndarray) -> Edges:
    rows = np.repeat(np.arange(len(found), dtype=np.int32), found.shape[1])
    return np.stack([rows, found.ravel().astype(np.int32)], axis=1), lengths.ravel()


def _tile_trees(curves: Fibers, numbers: np.ndarray, distance: str) -> list[Edges]:
    """Return a spanning tree of each tile of the matrix; together they hold that of the whole."""

    def tree_of(tile: tuple[slice, slice]) -> Edges:
        rows, columns = numbers[tile[0]], numbers[tile[1]]
        with listening(None):
            matrix = distance_matrix(curves.take(rows), curves.take(columns), distance=distance)
        pairs = _bipartite_tree(matrix)
        ends = np.stack([rows[pairs[:, 0]], columns[pairs[:, 1]]], axis=1)
        return ends.astype(np.int32), matrix[tuple(pairs.T)]

    sides = spans(len(numbers), _TILE)
    tiles = [(rows, columns) for place, rows in enumerate(sides) for columns in sides[place:]]
    return thread_map(tree_of, tiles, "Comparing fibers")


@kernel()
def _bipartite_tree(matrix: np.ndarray) -> np.ndarray:
    """Prim's algorithm on a graph whose edges join a row to a column."""
    rows, nodes = len(matrix), len(matrix) + matrix.shape[1]
    reach, source = np.full(nodes, np.inf, np.float32), np.zeros(nodes, np.int64)
    waiting, pairs, node = np.ones(nodes, np.bool_), np.empty((nodes - 1, 2), np.int64), 0
    for edge in range(nodes - 1):
        waiting[node], reach[node] = False, np.inf
        for other in range(rows, nodes) if node < rows else range(rows):
            length = matrix[min(node, other), max(node, other) - rows]
            if waiting[other] and length < reach[other]:
                reach[other], source[other] = length, node
        node = int(np.argmin(reach))
        pairs[edge] = min(node, source[node]), max(node, source[node]) - rows
    return pairs


@kernel()
def _merge(
    parent: np.ndarray, pairs: np.ndarray, marks: np.ndarray, forbidden: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the clusters, and which pairs merged two. ``marks`` index ``forbidden``."""
    taken = np.zeros(len(pairs), np.bool_)
    for edge in range(len(pairs)):
        kept, gone = find(parent, pairs[edge, 0]), find(parent, pairs[edge, 1])
        if kept == gone:
            continue
        a, b = marks[kept], marks[gone]
        if a >= 0 and b >= 0:
            if forbidden[a, b]:
                continue
            forbidden[a] |= forbidden[b]
            forbidden[:, a] = forbidden[a]
        parent[gone], marks[kept], taken[edge] = kept, a if a >= 0 else b, True
    return numbered(parent), taken
