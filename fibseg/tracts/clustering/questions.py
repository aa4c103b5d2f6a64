"""The pairs of fibers most worth asking about.

A question is either "are these two bundles one?" or "are these two parts of a bundle one?". Its
worth is the number of fibers that a surprising answer would move, times the chance of a surprise,
which is read from how often the ensemble's members disagree with the present bundles.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from fibseg.data.links import Links
from fibseg.tracts.clustering.ensemble import Members
from fibseg.tracts.clustering.followers import Followers
from fibseg.tracts.clustering.trees import Tree, average_tree

_COARSER = 1.15  # the multiple of T at which members vote on joining two bundles
_FINER = 0.8  # and on dividing one
_SPLIT_WORTH = 2  # members rarely see a border that the consensus missed, so one vote says more
_LARGEST = 400  # only so many clusters are asked about
_ACROSS_A_GAP = 0.5  # no member joins bundles that do not touch, yet near ones may well be one
_FLOOR = 1e-3  # the chance of a surprise where all members agree


class _Splits(NamedTuple):
    tree: Tree
    worth: np.ndarray  # of undoing each merge


class PairQuestions:
    """Works on the prototypes, and keeps what it knows of the bundles that did not change."""

    def __init__(self, members: Members, threshold: float) -> None:
        self.members, self.threshold, self._space = members, threshold, members.space
        self._fibers = self._space.prototypes
        self._fine = members.partitions(_FINER * threshold)
        coarse = members.partitions(_COARSER * threshold)
        count, votes = coarse.shape
        columns = (coarse + count * np.arange(votes)).ravel()
        share = np.full(coarse.size, votes**-0.5)
        self._votes = sparse.csr_array((share, columns, np.arange(count + 1) * votes))
        self._known: dict[bytes, _Splits] = {}

    def pairs(
        self, followers: Followers, clusters: np.ndarray, links: Links
    ) -> Iterator[tuple[int, int]]:
        own = clusters[self._fibers]
        sizes = np.bincount(own + 1, self._space.weights)[1:]
        names = [name for name in np.argsort(-sizes, kind="stable")[:_LARGEST] if sizes[name]]
        if not names:
            return
        parts = [np.flatnonzero(own == name) for name in names]
        known = {key: self._known.get(key) for key in (part.tobytes() for part in parts)}
        splits = [known[part.tobytes()] or self._splits(part) for part in parts]
        self._known = dict(zip(known, splits, strict=True))
        couples = np.transpose(np.triu_indices(len(parts), 1))
        joins = self._join_worth(parts)[tuple(couples.T)]
        worth = np.concatenate([joins, *(split.worth for split in splits)])
        starts = np.cumsum([len(joins), *(len(split.worth) for split in splits)])
        apart = {frozenset(clusters[pair].tolist()) for pair in links.cannot}
        linked = links.members
        linked_prototypes = self._space.nearest_prototype[followers.nearest_core[linked]]

        def representative(part: np.ndarray, name: int) -> tuple[int, bool]:
            """A linked fiber stands for its part, so that answers add up instead of piling up."""
            inside = (clusters[linked] == name) & np.isin(linked_prototypes, part)
            rows = linked_prototypes[inside] if inside.any() else part
            costs = (self._space.matrix[np.ix_(rows, part)] * self._space.weights[part]).sum(axis=1)
            fibers = linked[inside] if inside.any() else self._fibers[part]
            return int(fibers[costs.argmin()]), bool(inside.any())

        asked = set()
        for question in np.argsort(-worth, kind="stable"):
            if question < len(joins):
                if frozenset(int(names[n]) for n in couples[question]) in apart:
                    continue
                (a, _), (b, _) = (representative(parts[n], names[n]) for n in couples[question])
            else:
                n = int(np.searchsorted(starts, question, "right")) - 1
                merge, tree = question - starts[n], splits[n].tree
                before = tree.after(merge)
                sides = (parts[n][before == before[leaf]] for leaf in tree.pairs[merge])
                (a, a_linked), (b, b_linked) = (representative(side, names[n]) for side in sides)
                if a_linked and b_linked:
                    continue
            pair = min(a, b), max(a, b)
            if pair not in asked and links.decides(a, b) is None:
                asked.add(pair)
                yield pair

    def _join_worth(self, parts: list[np.ndarray]) -> np.ndarray:
        weights, members = self._space.weights, np.concatenate(parts)
        sizes = np.array([weights[part].sum() for part in parts])
        rows = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        shape = len(parts), len(weights)
        shares = (weights[members] / sizes[rows]).astype(np.float32)
        means = sparse.csr_array((shares, (rows, members)), shape)
        votes, gaps = means @ self._votes, means @ (means @ self._space.matrix).T
        unseen = _ACROSS_A_GAP * np.exp(-((gaps / (self.threshold + 1e-3)) ** 2)) + _FLOOR
        return np.minimum.outer(sizes, sizes) * ((votes @ votes.T).toarray() + unseen)

    def _splits(self, part: np.ndarray) -> _Splits:
        sizes, labels = self._space.weights[part], self._fine[part]
        gaps = self._space.matrix[np.ix_(part, part)]
        doubt = cdist(labels, labels, "hamming") + _FLOOR * gaps / (gaps.max() + 1e-9)
        tree = average_tree(doubt, sizes)
        moved = []
        for kept, gone in tree.pairs.tolist():
            moved.append(min(sizes[kept], sizes[gone]))
            sizes[kept] += sizes[gone]
        return _Splits(tree, np.array(moved) * tree.heights * _SPLIT_WORTH)
