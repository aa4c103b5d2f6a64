"""Hierarchies, kept as the merges of their leaves."""

from typing import NamedTuple

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from fibseg._base.jit import kernel


class Tree(NamedTuple):
    """At each of the rising ``heights``, the clusters of a pair of leaves become one."""

    leaves: int
    pairs: np.ndarray
    heights: np.ndarray

    def cut(self, height: float) -> np.ndarray:
        return self.after(int(np.searchsorted(self.heights, height, "right")))

    def after(self, merges: int) -> np.ndarray:
        """Return each leaf's cluster, counting from 0, after the first merges."""
        return _components(self.leaves, self.pairs[:merges])


def linkage_tree(matrix: np.ndarray, method: str) -> Tree:
    """Return scipy's hierarchy of a square matrix of distances."""
    if len(matrix) < 2:
        return Tree(len(matrix), np.empty((0, 2), np.int64), np.empty(0))
    merges = hierarchy.linkage(squareform(matrix, checks=False), method)
    children = merges[:, :2].astype(np.int64)
    leaf = list(range(len(matrix)))
    for child in children[:, 0].tolist():
        leaf.append(leaf[child])
    return Tree(len(matrix), np.array(leaf)[children], merges[:, 2].copy())


@kernel(inline="always")
def find(parent: np.ndarray, item: int) -> int:
    while parent[item] != item:
        parent[item] = parent[parent[item]]
        item = parent[item]
    return item


@kernel()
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
def _components(count: int, pairs: np.ndarray) -> np.ndarray:
    parent = np.arange(count)
    for merge in range(len(pairs)):
        parent[find(parent, pairs[merge, 1])] = find(parent, pairs[merge, 0])
    return numbered(parent)
