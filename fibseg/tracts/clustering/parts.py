"""The fiber that best stands for a set of fibers, and the two main parts of a set."""

import numpy as np

from fibseg.tracts.clustering.neighbourhood import Neighbourhood
from fibseg.tracts.clustering.trees import average_tree
from fibseg.tracts.mcpd import distance_matrix

_SAMPLE = 300


def typical(space: Neighbourhood, fibers: np.ndarray) -> int:
    """Return the medoid of a sample of these fibers."""
    sample = fibers[:: len(fibers) // _SAMPLE + 1]
    matrix = distance_matrix(space.curves.take(sample), distance=space.distance)
    return int(sample[matrix.sum(axis=1).argmin()])


def halves(space: Neighbourhood, fibers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return samples of the two main parts of at least two fibers, passing over stray ones."""
    sample = fibers[:: len(fibers) // _SAMPLE + 1]
    matrix = distance_matrix(space.curves.take(sample), distance=space.distance)
    tree = average_tree(matrix)
    for merges in range(len(sample) - 2, -1, -1):
        parts = tree.after(merges)
        sizes = np.bincount(parts)
        first, second = np.argsort(-sizes, kind="stable")[:2]
        if sizes[second] * 8 >= sizes[first]:
            break
    return sample[parts == first], sample[parts == second]
