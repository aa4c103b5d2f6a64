"""Agglomeration of weighted units under cannot-links (thesis Algorithm 9.6)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fibseg._base.jit import kernel
from fibseg.ensemble.units import Units


@dataclass(frozen=True)
class MergeTree:
    """Merges from the most alike down. It ends early where cannot-links forbid all the rest."""

    leaves: int
    pairs: np.ndarray
    association: np.ndarray
    cohesion: float  # the mean association within the leaves

    @classmethod
    def grow(cls, units: Units, single_association: np.ndarray | None = None) -> "MergeTree":
        """Use average linkage, or single linkage on the matrix given, which is overwritten."""
        single = single_association is not None
        matrix = (
            units.association(units, np.float32)
            if single_association is None
            else single_association
        )
        cohesion = float(np.average(matrix.diagonal(), weights=units.sizes))
        a, b = units.apart.T
        matrix[a, b] = matrix[b, a] = -np.inf
        pairs, association = _chain(matrix, units.sizes.astype(float), single)
        order = np.argsort(-association, kind="stable")
        return cls(len(units), pairs[order], association[order], cohesion)

    @property
    def fewest(self) -> int:
        return self.leaves - len(self.pairs)

    def cut(self, k: int) -> np.ndarray:
        """Return k clusters, or `fewest` if that is more."""
        a, b = self.pairs[: self.leaves - k].T
        graph = sparse.coo_array((np.ones(len(a)), (a, b)), shape=(self.leaves,) * 2)
        return connected_components(graph, directed=False)[1].astype(np.int64)

    def longest_lived(self, most: int) -> int:
        """Return the K that holds over the widest range of association (Fred and Jain)."""
        lifetimes = -np.diff(np.r_[self.cohesion, self.association, 0])[::-1]
        if self.fewest == 1 and len(self.pairs):
            # Any two clusters are joined by some members, so K = 1 counts only what exceeds half.
            lifetimes[0] -= 0.5
        return self.fewest + int(lifetimes[: max(1, most - self.fewest + 1)].argmax())


@kernel()
def _chain(matrix: np.ndarray, sizes: np.ndarray, single: bool) -> tuple[np.ndarray, np.ndarray]:
    """Follow nearest neighbours to a mutual pair, and merge it. -inf marks a forbidden pair."""
    count = len(sizes)
    for i in range(count):
        matrix[i, i] = -np.inf
        for j in range(i):
            matrix[i, j] = matrix[j, i]  # without exact symmetry, the chain could loop
    pairs, association = np.empty((count, 2), np.int64), np.empty(count)
    active, chain = np.arange(count), np.empty(count, np.int64)
    length = merges = 0
    while count > 1:
        if not length:
            chain[0], length = active[0], 1
        a = chain[length - 1]
        b = chain[length - 2] if length > 1 else a
        previous, best = b, matrix[a, b]
        for other in active[:count]:
            if matrix[a, other] > best:
                b, best = other, matrix[a, other]
        if b != previous:
            chain[length] = b
            length += 1
            continue
        length -= 1
        if b != a:
            length -= 1
            pairs[merges, 0], pairs[merges, 1], association[merges] = a, b, best
            merges += 1
            share = sizes[a] / (sizes[a] + sizes[b])
            sizes[b] += sizes[a]
            for other in active[:count]:
                x, y = float(matrix[a, other]), float(matrix[b, other])
                if min(x, y) == -np.inf:
                    value = -np.inf
                else:
                    value = max(x, y) if single else y + share * (x - y)
                matrix[b, other] = matrix[other, b] = value
        count -= 1
        for place in range(np.searchsorted(active[: count + 1], a), count):
            active[place] = active[place + 1]
    return pairs[:merges], association[:merges]
