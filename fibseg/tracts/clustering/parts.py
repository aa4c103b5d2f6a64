"""The fiber that best stands for a set of fibers, and the two main parts of a set."""

import numpy as np

from fibseg.data.fibers import Fibers
from fibseg.tracts.clustering.trees import average_tree
from fibseg.tracts.mcpd import distance_matrix


def medoid(curves: Fibers, distance: str) -> int:
    """Return the fiber that is nearest to all the others."""
    return int(distance_matrix(curves, distance=distance).sum(axis=1).argmin())


def halves(curves: Fibers, distance: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the two main parts of at least two fibers, passing over stray ones."""
    tree = average_tree(distance_matrix(curves, distance=distance))
    for merges in range(len(curves) - 2, -1, -1):
        parts = tree.after(merges)
        sizes = np.bincount(parts)
        first, second = np.argsort(-sizes, kind="stable")[:2]
        if sizes[second] * 8 >= sizes[first]:
            break
    return np.flatnonzero(parts == first), np.flatnonzero(parts == second)
