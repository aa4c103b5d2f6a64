"""``ensemble``: many coarse clusterings of the prototypes, and their consensus.

One tree on a whole brain is unsteady, because each merge decides the later ones. Here every member
clusters cells around another random sample, and the consensus keeps what most of them agree on.
"""

from functools import lru_cache

import numpy as np
from scipy import sparse

from fibseg import ensemble
from fibseg._base.jit import kernel
from fibseg._base.threads import thread_map
from fibseg.tracts.clustering.keys import uniform
from fibseg.tracts.clustering.neighbourhood import Neighbourhood, one_hot
from fibseg.tracts.clustering.paths import nearest_source
from fibseg.tracts.clustering.settings import USUAL_CONSENSUS, EnsembleSettings
from fibseg.tracts.clustering.trees import FARTHEST, average_tree, components

MEMBERS = 64
CUTS = np.geomspace(0.6, 1.6, MEMBERS)  # the height of each member's cut, in multiples of T
_USUAL_THRESHOLD = EnsembleSettings().threshold
_CELLS = 300  # of a member, at the usual T or above; fewer are steadier, and more are finer
_WIDEST_CELL = 0.9  # times T
_WORK = MEMBERS * 500**2  # pairs of cells in all trees; finer members share trees to stay below it
_THIN_CONTACT = 0.03  # a path between prototypes with less contact counts as longer in proportion
_GAP = 0.01  # and with less than this, they do not touch
_AGREEMENT = 0.55  # two clusters are one if this share of the members joins their fibers
_SMOOTHING = 2


class Members:
    """The ensemble's members, at any T."""

    def __init__(self, space: Neighbourhood) -> None:
        self.space = space
        contact, volumes = space.contact.tocoo(), space.contact.sum(axis=1)
        share = contact.data / np.sqrt(volumes[contact.row] * volumes[contact.col])
        steps = space.matrix[contact.row, contact.col] + 0.01
        self._paths = sparse.csr_array(
            (steps * np.maximum(_THIN_CONTACT / share, 1), (contact.row, contact.col)),
            contact.shape,
            dtype=float,
        )
        self._contact = contact.row, contact.col, contact.data
        self._touching = np.stack([contact.row, contact.col], 1)[share > _GAP].astype(np.int64)
        self._drawn = lru_cache(maxsize=2 * MEMBERS)(self._draw)  # alike from the usual T up
        self.partitions = lru_cache(maxsize=8)(self._partitions)
        self.majority = lru_cache(maxsize=64)(self._majority)

    def names(self, threshold: float) -> list[str]:
        return [f"contact tree {n + 1}, {cut * threshold:.3g} mm" for n, cut in enumerate(CUTS)]

    def parted_at_gaps(self, clusters: np.ndarray, threshold: float) -> np.ndarray:
        """Split clusters into their connected parts: a cell can hide a small bundle in a large.

        Parts stay together if they are so near that a contact tree would join them untouching.
        """
        a, b = clusters[self._touching.T]
        parts = components(len(clusters), self._touching[a == b])
        owner = np.empty(parts.max() + 1, np.int64)
        owner[parts] = clusters
        joined, near = [np.empty((0, 2), np.int64)], float(threshold / FARTHEST)
        for cluster in np.flatnonzero(np.bincount(owner) > 1):
            own = np.flatnonzero(clusters == cluster)
            numbers, part = np.unique(parts[own], return_inverse=True)
            weighted = one_hot(part).T * self.space.weights[own]
            sizes = weighted.sum(axis=1)
            means = weighted @ self.space.matrix[np.ix_(own, own)] @ weighted.T
            tree = average_tree(means / np.outer(sizes, sizes), sizes, up_to=near)
            joined.append(numbers[tree.pairs])
        return components(len(owner), np.concatenate(joined))[parts]

    def to_core(self, clusters: np.ndarray, threshold: float) -> np.ndarray:
        """Spread the prototypes' clusters, with the borders moved to where the graph is thin."""
        space = self.space
        core = space.to_core(clusters, threshold)
        free = space.prototype_distance <= threshold
        free[space.prototypes] = False
        for _ in range(_SMOOTHING * free.any()):
            core = np.where(free, _commonest_neighbour(space.graph, core), core)
        return core

    def _partitions(self, threshold: float) -> np.ndarray:
        """Return one row for each prototype and one column for each member."""
        space = self.space
        finer = (_USUAL_THRESHOLD / min(max(threshold, 1), _USUAL_THRESHOLD)) ** 2
        cells = min(round(_CELLS * finer), len(space.prototypes) // 2 + 1)
        trees = int(np.clip(_WORK // len(self._cells(0, cells, threshold)[0]) ** 2, 1, MEMBERS))
        result = np.empty((len(space.prototypes), MEMBERS), np.int64)

        def grow(draw: int) -> None:
            centres, cell = self._cells(draw, cells, threshold)
            matrix, contact = _between_cells(space.matrix, *self._contact, centres, cell)
            heights = threshold * CUTS[draw::trees]
            weights = np.bincount(cell, space.weights)
            tree = average_tree(matrix, weights, contact, up_to=heights[-1])
            result[:, draw::trees] = np.stack([tree.cut(height)[cell] for height in heights], 1)

        thread_map(grow, range(trees), "Clustering in many ways")
        result.flags.writeable = False
        return result

    def _cells(self, draw: int, count: int, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the centres of a member's cells, and the cell of each prototype.

        Centres are drawn in proportion to the fibers. Cells grow from them along the graph, and so
        end at gaps.
        """
        order, cell = self._drawn(draw, count)
        return _with_remote(self.space.matrix, order, count, cell.copy(), _WIDEST_CELL * threshold)

    def _draw(self, draw: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the prototypes as drawn, and the nearest of the first ``count`` to each."""
        space = self.space
        waiting_times = -np.log(uniform(space.keys[space.prototypes], draw + 1))
        order = np.argsort(waiting_times / space.weights)
        return order, nearest_source(self._paths, order[:count])

    def _majority(self, threshold: float) -> np.ndarray:
        """Evidence accumulation by average linkage, with prototypes weighted by their fibers."""
        apart = _disagreement(self.partitions(threshold))
        return average_tree(apart, self.space.weights, up_to=1 - _AGREEMENT).cut(1)


class EnsembleClustering:
    own_threshold = _USUAL_THRESHOLD

    def __init__(self, members: Members, consensus: str) -> None:
        self._members, self._consensus = members, consensus
        self.clusters = lru_cache(maxsize=64)(self._clusters)

    def confidence(self, threshold: float, clusters: np.ndarray) -> np.ndarray:
        """The mean, over members, of the Jaccard overlap of a fiber's cluster with its bundle."""
        space = self._members.space
        bundle = np.unique(clusters[: space.size], return_inverse=True)[1]
        sizes, overlap = np.bincount(bundle), np.zeros(space.size)
        for member in self._members.partitions(threshold).T:
            own = member[space.nearest_prototype]
            cell, both = np.unique(own * len(sizes) + bundle, False, True, True)[1:]
            overlap += both[cell] / (sizes[bundle] + np.bincount(own)[own] - both[cell])
        return overlap / MEMBERS

    def _clusters(self, threshold: float) -> np.ndarray:
        members = self._members
        clusters = members.majority(threshold)
        if self._consensus != USUAL_CONSENSUS and (count := int(clusters.max()) + 1) > 1:
            table = members.partitions(threshold)
            clusters = ensemble.consensus(table, self._consensus, n_clusters=count, random_state=0)
        return members.to_core(members.parted_at_gaps(clusters, threshold), threshold)


@kernel()
def _with_remote(
    matrix: np.ndarray, order: np.ndarray, count: int, cell: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """Make further cells of the prototypes that are far from their centre, or that reach none.

    These are mostly of small bundles, in which no centre was drawn.
    """
    centres, drawn = order.copy(), count
    for prototype in order[drawn:]:
        row = matrix[prototype]
        if cell[prototype] >= 0 and matrix[centres[cell[prototype]], prototype] <= radius:
            continue
        nearest, distance = -1, radius
        for other in range(drawn, count):
            if row[centres[other]] <= distance:
                nearest, distance = other, row[centres[other]]
        if nearest < 0:
            centres[count], nearest, count = prototype, count, count + 1
        cell[prototype] = nearest
    return centres[:count], cell


@kernel()
def _between_cells(
    matrix: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    cell: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances of the cells' centres, and the contact between the cells."""
    distances = np.empty((len(centres), len(centres)), np.float32)
    for place, centre in enumerate(centres):
        for other in range(len(centres)):
            distances[place, other] = matrix[centre, centres[other]]
    contact = np.zeros_like(distances)
    for edge in range(len(weights)):
        contact[cell[rows[edge]], cell[columns[edge]]] += weights[edge]
    return distances, contact


def _disagreement(partitions: np.ndarray) -> np.ndarray:
    """Return the share of the partitions that part each two rows."""
    count, members = partitions.shape
    together = np.zeros((count, count), np.uint8)
    for labels in partitions.T.astype(np.min_scalar_type(count), order="C"):  # sorts by radix
        _count_pairs(np.argsort(labels, kind="stable"), np.bincount(labels), together)
    apart = together / np.float32(members)
    return np.subtract(1, apart, out=apart)


@kernel()
def _count_pairs(order: np.ndarray, sizes: np.ndarray, together: np.ndarray) -> None:
    start = 0
    for size in sizes:
        cluster, start = order[start : start + size], start + size
        for a in cluster:
            row = together[a]
            for b in cluster:
                row[b] += 1


def _commonest_neighbour(graph: sparse.csr_array, clusters: np.ndarray) -> np.ndarray:
    votes = sparse.csr_array(graph @ one_hot(clusters))
    best = np.maximum.reduceat(votes.data, votes.indptr[:-1])
    winners = np.flatnonzero(votes.data == np.repeat(best, np.diff(votes.indptr)))
    return votes.indices[winners[np.searchsorted(winners, votes.indptr[:-1])]]
