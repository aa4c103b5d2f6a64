"""All that is slow to compute about a set of fibers, so that a click need not wait for it.

Three levels keep the cost linear. The *prototypes* have a matrix of all pairs. The *core*, which
holds them, has a graph of neighbours. Every other fiber follows its nearest core fiber.
"""

import math
from functools import cached_property

import numpy as np
from scipy import sparse

from fibseg._base.threads import spans, thread_map
from fibseg.data.fibers import Fibers
from fibseg.tracts.mcpd import distance_matrix
from fibseg.tracts.neighbours import nearest

PROTOTYPES = 3_000
CORE = 20_000
_NEIGHBOURS = 10
_SHORTLIST = 20
_SCALE_RANK = 0.7  # a fiber's own scale is the distance that this share of its neighbours is within
_END_WEIGHT = 0.5  # bundles that run together for most of their way still end apart


def lottery(count: int) -> np.ndarray:
    """Return a number in [0, 1) for each fiber, which stays the same when fibers are added."""
    return np.random.default_rng(0).random(count)


def drawn(tickets: np.ndarray, count: int) -> np.ndarray:
    """Return, sorted, the places of the lowest tickets."""
    return np.sort(np.argsort(tickets, kind="stable")[:count])


def end_points(curves: Fibers) -> np.ndarray:
    return np.stack([curves.points[curves.offsets[:-1]], curves.points[curves.offsets[1:] - 1]], 1)


def end_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the mean distance between end points, paired the nearer way round; broadcasts."""
    gaps = np.stack([a - b, a - b[..., ::-1, :]])
    return np.sqrt(np.einsum("...i,...i->...", gaps, gaps)).mean(axis=-1).min(axis=0)


class Neighbourhood:
    """``core`` holds fiber numbers; ``prototypes``, ``graph`` and ``leader`` count in the core."""

    def __init__(self, curves: Fibers, distance: str) -> None:
        self.curves, self.distance = curves, distance
        tickets = lottery(len(curves))
        self.core = drawn(tickets, CORE)
        self.core_curves = curves.take(self.core)
        self.core_ends = end_points(self.core_curves)
        self.leader, self.leader_distance = self._nearest_of(curves, self.core)
        self.prototypes = self._choose_prototypes(tickets[self.core])
        self.home, self.home_distance = self._nearest_of(self.core_curves, self.prototypes)
        self.prototype_curves = self.core_curves.take(self.prototypes)
        self.matrix = distance_matrix(self.prototype_curves, distance=distance)
        self._neighbours, self._spans = self._core_neighbours()
        self._scale = _local_scale(self._spans[:, :_NEIGHBOURS])
        self.graph = self.graph_of(_NEIGHBOURS)

    @cached_property
    def weights(self) -> np.ndarray:
        """How many core fibers each prototype stands for."""
        return np.bincount(self.home).astype(float)

    def to_core(self, clusters: np.ndarray, threshold: float) -> np.ndarray:
        """Spread the prototypes' clusters. A fiber with none within T is a cluster of its own."""
        return _followed(clusters, self.home, self.home_distance > threshold)

    def to_all(self, clusters: np.ndarray, threshold: float) -> np.ndarray:
        """Spread the core's clusters in the same way."""
        return _followed(clusters, self.leader, self.leader_distance > threshold)

    def graph_of(self, neighbours: int) -> sparse.csr_array:
        """Return the core's symmetric graph, with Gaussian weights on each fiber's own scale."""
        size = len(self.core)
        columns, spans_ = self._neighbours[:, :neighbours], self._spans[:, :neighbours]
        scale = _local_scale(spans_)
        weights = _affinity(spans_, scale[:, None] * scale[columns])
        starts = np.arange(size + 1) * columns.shape[1]
        graph = sparse.csr_array((weights.ravel(), columns.ravel(), starts), (size, size))
        return sparse.csr_array((graph + graph.T) / 2)

    def edges_to(self, fibers: np.ndarray, among: np.ndarray) -> sparse.csr_array:
        """Return the edges that fibers outside the core would have to the core fibers ``among``."""
        curves = self.curves.take(fibers)
        spans_ = distance_matrix(curves, self.core_curves.take(among), distance=self.distance)
        spans_ += _END_WEIGHT * end_distances(end_points(curves)[:, None], self.core_ends[among])
        ranked = np.sort(spans_, axis=1)[:, :_NEIGHBOURS]
        weights = _affinity(spans_, _local_scale(ranked)[:, None] * self._scale[among])
        return sparse.csr_array(np.where(spans_ <= ranked[:, -1:], weights, 0))

    def _nearest_of(self, curves: Fibers, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(chosen) == len(curves):
            return np.arange(len(curves)), np.zeros(len(curves), np.float32)
        found, distances = nearest(curves, curves.take(chosen), 1, distance=self.distance)
        found[chosen, 0], distances[chosen, 0] = np.arange(len(chosen)), 0
        return found[:, 0], distances[:, 0]

    def _choose_prototypes(self, tickets: np.ndarray) -> np.ndarray:
        """Half by lot, half favouring fibers far from those, so that small bundles get some."""
        if len(tickets) <= PROTOTYPES:
            return np.arange(len(tickets))
        first = drawn(tickets, PROTOTYPES // 2)
        priority = tickets / (self._nearest_of(self.core_curves, first)[1] ** 2 + 1e-6)
        priority[first] = -1
        return drawn(priority, PROTOTYPES)

    def _core_neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        curves, ends = self.core_curves, self.core_ends
        found, spans_ = nearest(curves, curves, _SHORTLIST + 1, distance=self.distance)

        def add_ends(span: slice) -> None:
            spans_[span] += _END_WEIGHT * end_distances(ends[span, None], ends[found[span]])

        thread_map(add_ends, spans(len(curves), 2_000))
        spans_[found == np.arange(len(curves))[:, None]] = np.inf
        order = np.argsort(spans_, axis=1, kind="stable")[:, :-1]
        return np.take_along_axis(found, order, 1), np.take_along_axis(spans_, order, 1)


def _local_scale(ranked: np.ndarray) -> np.ndarray:
    return ranked[:, : math.ceil(_SCALE_RANK * ranked.shape[1])].max(axis=1, initial=0) + 1e-3


def _affinity(distances: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return np.exp(-2 * distances.astype(float) ** 2 / scales) + 1e-6


def _followed(clusters: np.ndarray, leaders: np.ndarray, alone: np.ndarray) -> np.ndarray:
    result = clusters[leaders]
    result[alone] = clusters.max() + 1 + np.arange(np.count_nonzero(alone))
    return result
