"""Hierarchies, kept as the merges of their leaves."""

from typing import NamedTuple

import numpy as np

from fibseg._base.jit import kernel, subroutine

# Clusters that share this part of their edges count as being at their mean distance. More contact
# or less scales the distance by the square root of the ratio, within these bounds.
_USUAL_CONTACT = np.float32(0.012)
_NEAREST, FARTHEST = np.float32(0.5), np.float32(3)


class Tree(NamedTuple):
    """At each of the rising ``heights``, the clusters of a pair of leaves become one."""

    leaves: int
    pairs: np.ndarray
    heights: np.ndarray

    def cut(self, height: float) -> np.ndarray:
        return self.after(int(np.searchsorted(self.heights, height, "right")))

    def after(self, merges: int) -> np.ndarray:
        """Return each leaf's cluster, counting from 0, after the first merges."""
        return components(self.leaves, self.pairs[:merges])


def average_tree(
    matrix: np.ndarray,
    weights: np.ndarray | None = None,
    contact: np.ndarray | None = None,
    *,
    up_to: float = np.inf,
) -> Tree:
    """Return the average-linkage tree of leaves that stand for ``weights`` fibers each.

    ``contact`` sums a neighbour graph's edges between the leaves. With it, clusters that touch
    count as nearer than their mean distance, and clusters with a gap between them as farther.
    The tree ends at the height ``up_to``.
    """
    weights = np.ones(len(matrix)) if weights is None else weights
    contact = np.zeros((0, 0)) if contact is None else contact
    copies = (np.array(values, np.float32) for values in (matrix, weights, contact))
    pairs, heights = _agglomerate(*copies, float(up_to))
    return Tree(len(matrix), pairs, np.maximum.accumulate(heights))


@subroutine(fastmath={"arcp", "afn", "nsz"}, error_model="numpy")
def _heights(
    leaf: int, means: np.ndarray, contact: np.ndarray, volumes: np.ndarray, result: np.ndarray
) -> None:
    """Fill in the heights at which this cluster would merge with each other one."""
    if not len(contact):
        for other in range(len(result)):
            result[other] = means[leaf, other]
        return
    for other in range(len(result)):
        share = contact[leaf, other] / np.sqrt(volumes[leaf] * volumes[other])
        factor = np.sqrt(_USUAL_CONTACT / (share + _USUAL_CONTACT / FARTHEST**2))
        result[other] = means[leaf, other] * max(factor, _NEAREST)


@subroutine(forceinline=True)
def _lowest(values: np.ndarray) -> int:
    """Return the first place of the least of float32 values that are not negative.

    Such floats sort as their bits do, and unlike argmin a minimum of integers is vectorised.
    """
    bits, least = values.view(np.int32), np.int64(2**63 - 1)
    for place in range(len(bits)):
        least = min(least, np.int64(bits[place]) << 32 | place)
    return int(least & 0xFFFFFFFF)


@kernel()
def _agglomerate(
    means: np.ndarray, weights: np.ndarray, contact: np.ndarray, up_to: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster remembers its best partner, and looks again when that one has changed."""
    count = len(means)
    volumes = np.zeros(len(contact), np.float32)
    for item in range(len(contact)):
        for other in range(len(contact)):
            volumes[item] += contact[item, other]
        volumes[item] += np.float32(1e-9)
    pairs, heights = np.empty((count - 1, 2), np.int64), np.empty(count - 1)
    partner, best = np.arange(count), np.zeros(count, np.float32)
    merges_seen, merges_of = np.zeros(count, np.int64), np.ones(count, np.int64)
    absorbed = np.zeros(count, np.float32)  # infinite for a cluster that is no more
    row, done, turn = np.empty(count, np.float32), 0, 0
    while done < count - 1:
        kept = turn if turn < count else _lowest(best)  # at first, every leaf looks once
        gone, turn = partner[kept], turn + 1
        if merges_seen[kept] == merges_of[gone]:
            if best[kept] > up_to:
                break
            pairs[done, 0], pairs[done, 1], heights[done] = kept, gone, best[kept]
            done += 1
            absorbed[gone] = best[gone] = np.inf
            share = weights[gone] / (weights[kept] + weights[gone])
            for other in range(count):
                step = means[gone, other] - means[kept, other]
                if step != 0 and absorbed[other] == 0:
                    means[kept, other] += share * step
                    means[other, kept] = means[kept, other]
            if len(contact):
                for other in range(count):
                    if contact[gone, other] > 0 and absorbed[other] == 0:
                        contact[kept, other] += contact[gone, other]
                        contact[other, kept] = contact[kept, other]
                volumes[kept] += volumes[gone]
            weights[kept] += weights[gone]
            merges_of[kept] += 1
            merges_of[gone] += 1
        _heights(kept, means, contact, volumes, row)
        for other in range(count):
            row[other] += absorbed[other]
        row[kept] = np.inf
        partner[kept] = _lowest(row)
        best[kept], merges_seen[kept] = row[partner[kept]], merges_of[partner[kept]]
    return pairs[:done], heights[:done]


@subroutine(forceinline=True)
def find(parent: np.ndarray, item: int) -> int:
    while parent[item] != item:
        parent[item] = parent[parent[item]]
        item = parent[item]
    return item


@subroutine()
def numbered(parent: np.ndarray) -> np.ndarray:
    """Return the sets of a union-find forest, numbered from 0 by their lowest members."""
    numbers, count = np.full(len(parent), -1), 0
    for item in range(len(parent)):
        root = find(parent, item)
        if numbers[root] < 0:
            numbers[root], count = count, count + 1
        numbers[item] = numbers[root]
    return numbers


@kernel()
def components(count: int, pairs: np.ndarray) -> np.ndarray:
    """Return the connected component of each item, numbered from 0 by their lowest members."""
    parent = np.arange(count)
    for merge in range(len(pairs)):
        parent[find(parent, pairs[merge, 1])] = find(parent, pairs[merge, 0])
    return numbered(parent)
