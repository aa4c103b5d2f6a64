"""Carry the bundles' ids, and so their colours and names, over a rerun."""

import numpy as np
from scipy import sparse

from fibseg.tracts.case.state import State, Tag, hue_of, lowest_members

_ANCHORS = 64
_FEW = 20


class Identities:
    def __init__(self, next_id: int = 0) -> None:
        self.next_id = next_id
        self._retired = np.empty(0, np.int64)  # by its lowest fiber, the id of a vanished cluster

    def assign(self, clusters: np.ndarray, before: State | None) -> np.ndarray:
        """Return an id for each fiber: that of the old cluster most like its own, or a new one."""
        sizes, lowest = np.bincount(clusters + 1)[1:], lowest_members(clusters)
        id_of, parent = np.full(len(sizes) + 1, -1), np.full(len(sizes), -1)
        if before is not None:
            self._inherit(id_of, parent, clusters, before)
            self._revive(id_of, lowest, before.ids, len(clusters))
        new = np.flatnonzero((id_of[:-1] < 0) & (sizes > 0))
        new = new[np.lexsort((lowest[new], -sizes[new]))]
        for cluster in new[:_FEW]:
            # A piece that is cut off must not look like the bundle it came from.
            while parent[cluster] >= 0 and _alike(self.next_id, parent[cluster]):
                self.next_id += 1
            id_of[cluster], self.next_id = self.next_id, self.next_id + 1
        id_of[new[_FEW:]] = self.next_id + np.arange(len(new[_FEW:]))
        self.next_id += len(new[_FEW:])
        return id_of[clusters].astype(np.int32)

    def _inherit(
        self, id_of: np.ndarray, parent: np.ndarray, clusters: np.ndarray, before: State
    ) -> None:
        both = np.flatnonzero(before.ids >= 0)
        table = sparse.csr_array((np.ones(len(both)), (clusters[both], before.ids[both]))).tocoo()
        order = np.argsort(-table.data, kind="stable")
        new, old = table.row[order], table.col[order]
        sources = np.unique(new, return_index=True)[1]
        parent[new[sources]] = old[sources]
        heirs = np.sort(np.unique(old, return_index=True)[1])  # each old cluster's largest part
        heirs = heirs[np.argsort(~np.isin(old[heirs], list(before.tags_by_id)), kind="stable")]
        heirs = heirs[np.unique(new[heirs], return_index=True)[1]]  # a named one wins a merge
        id_of[new[heirs]] = old[heirs]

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


def anchors_in(fibers: np.ndarray) -> tuple[int, ...]:
    places = np.random.default_rng(0).permutation(len(fibers))[:_ANCHORS]
    return tuple(sorted(fibers[places].tolist()))


def reanchored(state: State) -> tuple[Tag, ...]:
    """Return the tags with their anchors spread over the clusters that they now belong to."""
    moved = {}
    for id_, tags in state.tags_by_id.items():
        for tag in tags:
            if len(tags) == 1:
                anchors = anchors_in(np.flatnonzero(state.ids == id_))
            else:  # merged for now; each name must find its own fibers when they part again
                anchors = tuple(fiber for fiber in tag.anchors if state.ids[fiber] == id_)
            moved[tag] = tag._replace(anchors=anchors)
    return tuple(moved[tag] for tag in state.decisions.tags)


def _alike(a: int, b: int) -> bool:
    return abs((hue_of(a) - hue_of(b) + 0.5) % 1 - 0.5) < 0.2
