"""All that is slow to compute about a sample of the fibers, so that a click need not wait for it.

Three levels keep the cost linear. The *core* is a sample with a graph of neighbours. The
*prototypes*, a part of the core, have a matrix of all pairs. Every other fiber is a *follower* of
its nearest core fiber.
"""

import math
from functools import cached_property

import numpy as np
from scipy import sparse

from fibseg._base.threads import spans, thread_map
from fibseg.data.fibers import Fibers
from fibseg.tracts.clustering.keys import uniform
from fibseg.tracts.mcpd import distance_matrix
from fibseg.tracts.neighbours import NeighbourIndex, end_distances, end_points

PROTOTYPES = 3_000
CORE = 20_000
_NEIGHBOURS = 10
_SHORTLIST = 20
_SCALE_RANK = 0.7  # a fiber's own scale is the distance that this share of its neighbours is within
_END_WEIGHT = 0.5  # bundles that run together for most of their way still end apart


class Neighbourhood:
    """The core is the first of the given fibers, which come in the order of their keys."""

    def __init__(self, curves: Fibers, keys: np.ndarray, distance: str) -> None:
        self.size, self.distance = min(len(keys), CORE), distance
        self.curves, self.keys = curves.take(np.arange(self.size)), keys[: self.size]
        self.index = NeighbourIndex(self.curves)
        self._ends = end_points(self.curves)
        self.prototypes = self._choose_prototypes()
        self.nearest_prototype, self.prototype_distance = self._nearest_of(self.prototypes)
        self.matrix = distance_matrix(self.curves.take(self.prototypes), distance=distance)
        self._neighbours, self._lengths = self._ranked_neighbours(self.curves)
        self._scale = _local_scale(self._lengths[:, :_NEIGHBOURS])

    def use_matrix(self, matrix: np.ndarray) -> None:
        """Take other distances between the fibers of a core that is all prototypes."""
        self.matrix, others = matrix, matrix + np.diag(np.full(self.size, np.inf, np.float32))
        self._neighbours = np.argsort(others, axis=1, kind="stable")[:, : self._lengths.shape[1]]
        self._lengths = np.take_along_axis(others, self._neighbours, 1)
        self._scale = _local_scale(self._lengths[:, :_NEIGHBOURS])

    @cached_property
    def weights(self) -> np.ndarray:
        """How many core fibers each prototype stands for."""
        return np.bincount(self.nearest_prototype).astype(float)

    @cached_property
    def graph(self) -> sparse.csr_array:
        """The core's symmetric graph, with Gaussian weights on each fiber's own scale."""
        return self.graph_within(np.inf)

    def graph_within(self, longest: float) -> sparse.csr_array:
        """Return the graph without the edges that are longer than so many millimetres."""
        edges = self._edges(_NEIGHBOURS)
        edges.data[self._lengths[:, :_NEIGHBOURS].ravel() > longest] = 0
        return sparse.csr_array((edges + edges.T) / 2)

    @cached_property
    def contact(self) -> sparse.csr_array:
        """The weight of the edges between the fibers of each two prototypes."""
        # A denser core needs more neighbours to reach as far.
        edges = self._edges(max(round(self.size / 1000), _NEIGHBOURS))
        cells = one_hot(self.nearest_prototype)
        summed = cells.T @ (edges @ cells)
        return sparse.csr_array((summed + summed.T) / 2, dtype=np.float32)

    def to_core(self, clusters: np.ndarray, threshold: float) -> np.ndarray:
        """Spread the prototypes' clusters. A fiber with none within T is a cluster of its own."""
        core = clusters[self.nearest_prototype]
        alone = self.prototype_distance > threshold
        core[alone] = clusters.max() + 1 + np.arange(np.count_nonzero(alone))
        return core

    def edges_from(self, curves: Fibers) -> tuple[np.ndarray, np.ndarray]:
        """Return the neighbours that other fibers would have in the graph, and the weights."""
        neighbours, lengths = (part[:, :_NEIGHBOURS] for part in self._ranked_neighbours(curves))
        scales = _local_scale(lengths)[:, None] * self._scale[neighbours]
        return neighbours, _affinity(lengths, scales)

    def _edges(self, neighbours: int) -> sparse.csr_array:
        columns, lengths = self._neighbours[:, :neighbours], self._lengths[:, :neighbours]
        scale = _local_scale(lengths)
        weights = _affinity(lengths, scale[:, None] * scale[columns])
        starts = np.arange(self.size + 1) * columns.shape[1]
        return sparse.csr_array((weights.ravel(), columns.ravel(), starts), (self.size,) * 2)

    def _nearest_of(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(chosen) == self.size:
            return np.arange(self.size), np.zeros(self.size, np.float32)
        index = NeighbourIndex(self.curves.take(chosen))
        found, distances = index.nearest(self.index, 1, distance=self.distance)
        found[chosen, 0], distances[chosen, 0] = np.arange(len(chosen)), 0
        return found[:, 0], distances[:, 0]

    def _choose_prototypes(self) -> np.ndarray:
        """Half at random, half favouring fibers far from those, so that small bundles get some."""
        if self.size <= PROTOTYPES:
            return np.arange(self.size)
        first = np.arange(PROTOTYPES // 2)
        priority = uniform(self.keys, 0) / (self._nearest_of(first)[1] ** 2 + 1e-6)
        priority[first] = -1
        return np.sort(np.argsort(priority, kind="stable")[:PROTOTYPES])

    def _ranked_neighbours(self, curves: Fibers) -> tuple[np.ndarray, np.ndarray]:
        """Return each fiber's nearest in the core by MCPD and end points, other than itself."""
        own, ends = curves is self.curves, end_points(curves)
        asked = self.index if own else curves
        found, lengths = self.index.nearest(asked, _SHORTLIST + own, distance=self.distance)

        def add_ends(span: slice) -> None:
            lengths[span] += _END_WEIGHT * end_distances(ends[span], self._ends, found[span])

        thread_map(add_ends, spans(len(curves), 5_000))
        if own:
            lengths[found == np.arange(self.size)[:, None]] = np.inf
        order = np.argsort(lengths, axis=1, kind="stable")[:, : found.shape[1] - own]
        return np.take_along_axis(found, order, 1), np.take_along_axis(lengths, order, 1)


def one_hot(groups: np.ndarray) -> sparse.csr_array:
    """Return a matrix with a row for each item, and a 1 in the column of its group."""
    return sparse.csr_array((np.ones(len(groups)), groups, np.arange(len(groups) + 1)))


def _local_scale(ranked: np.ndarray) -> np.ndarray:
    return ranked[:, : math.ceil(_SCALE_RANK * ranked.shape[1])].max(axis=1, initial=0) + 1e-3


def _affinity(distances: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return np.exp(-2 * distances.astype(float) ** 2 / scales) + 1e-6
