"""Carry the loose clusters' ids, and so their colours, over a new clustering."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from fibseg.tracts.palette import distinct_id

_CHOSEN_COLOURS = 120  # only the largest new clusters are worth the search
_NEIGHBOURS = 8

Landmarks = tuple[np.ndarray, np.ndarray]  # the numbers of some fibers, and their outlines


def lowest_members(groups: np.ndarray) -> np.ndarray:
    """Return the lowest place of each group from 0 up; ``len(groups)`` for an empty one."""
    lowest = np.full(groups.max() + 2, len(groups))  # the last slot takes the -1s
    np.minimum.at(lowest, groups, np.arange(len(groups)))
    return lowest[:-1]


class ClusterIds:
    def __init__(self, next_id: int = 0) -> None:
        self.next_id = next_id
        self._retired = np.empty(0, np.int64)  # by its lowest fiber, the id of a vanished cluster

    def new(self, unlike: Sequence[int] = ()) -> int:
        """Return an unused id, whose colour differs from those of these ids."""
        id_ = distinct_id(self.next_id, np.array(unlike[:_NEIGHBOURS])) if unlike else self.next_id
        self.next_id = id_ + 1
        return id_

    def assign(
        self,
        clusters: np.ndarray,
        before: np.ndarray | None,
        landmarks: Landmarks,
        taken: list[int],
    ) -> np.ndarray:
        """Return an id for each fiber: that of the old cluster most like its own, or a new one.

        ``taken`` are the ids of the tracts.
        """
        sizes, lowest = np.bincount(clusters + 1)[1:], lowest_members(clusters)
        id_of, parent = np.full(len(sizes) + 1, -1), np.full(len(sizes), -1)
        if before is not None:
            self._inherit(id_of, parent, clusters, before)
            self._retired[np.isin(self._retired, taken)] = -1
            self._revive(id_of, lowest, before, len(clusters))
        new = np.flatnonzero((id_of[:-1] < 0) & (sizes > 0))
        new = new[np.lexsort((lowest[new], -sizes[new]))]
        placed, places = _mean_outlines(clusters, landmarks)
        for cluster in new[np.isin(new, placed)][:_CHOSEN_COLOURS]:
            gaps = np.linalg.norm(places - places[np.searchsorted(placed, cluster)], axis=1)
            # A piece that is cut off must above all not look like the bundle it came from.
            near = np.append(parent[cluster], id_of[placed[np.argsort(gaps, kind="stable")]])
            id_of[cluster] = self.new(near[near >= 0].tolist())
        rest = new[id_of[new] < 0]
        id_of[rest] = self.next_id + np.arange(len(rest))
        self.next_id += len(rest)
        return id_of[clusters].astype(np.int32)

    def _inherit(
        self, id_of: np.ndarray, parent: np.ndarray, clusters: np.ndarray, before: np.ndarray
    ) -> None:
        both = np.flatnonzero(before >= 0)
        table = sparse.csr_array((np.ones(len(both)), (clusters[both], before[both]))).tocoo()
        order = np.argsort(-table.data, kind="stable")
        new, old = table.row[order], table.col[order]
        sources = np.unique(new, return_index=True)[1]
        parent[new[sources]] = old[sources]
        largest = np.sort(np.unique(old, return_index=True)[1])  # each old cluster's largest part
        largest = largest[np.unique(new[largest], return_index=True)[1]]  # and of a merge's parts
        id_of[new[largest]] = old[largest]

    def _revive(self, id_of: np.ndarray, lowest: np.ndarray, old: np.ndarray, count: int) -> None:
        retired = np.full(count + 1, -1)
        known = min(count, len(self._retired))
        retired[:known] = self._retired[:known]
        waiting = np.flatnonzero(id_of[:-1] < 0)
        offered, first = np.unique(retired[lowest[waiting]], return_index=True)
        free = ~np.isin(offered, id_of)
        id_of[waiting[first[free]]] = offered[free]
        old_lowest = lowest_members(old)
        gone = np.setdiff1d(np.flatnonzero(old_lowest < len(old)), id_of)
        retired[old_lowest[gone]] = gone
        self._retired = retired[:count]


def _mean_outlines(clusters: np.ndarray, landmarks: Landmarks) -> tuple[np.ndarray, np.ndarray]:
    """Return the clusters that hold a landmark fiber, and the mean outline of each."""
    numbers, outlines = landmarks
    placed, rows, counts = np.unique(clusters[numbers], return_inverse=True, return_counts=True)
    sums = np.stack([np.bincount(rows, column) for column in outlines.T], axis=1)
    return placed, sums / counts[:, None]
