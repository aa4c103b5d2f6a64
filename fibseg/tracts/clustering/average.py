"""``average``: the average-linkage tree of the prototypes, cut at T."""

import numpy as np

from fibseg.tracts.clustering.neighbourhood import Neighbourhood
from fibseg.tracts.clustering.settings import AverageSettings
from fibseg.tracts.clustering.trees import average_tree


class AverageLinkage:
    own_threshold = AverageSettings().threshold

    def __init__(self, space: Neighbourhood) -> None:
        self._space, self._tree = space, average_tree(space.matrix, space.weights)

    def clusters(self, threshold: float) -> np.ndarray:
        return self._space.to_core(self._tree.cut(threshold), threshold)

    def confidence(self, threshold: float, clusters: np.ndarray) -> np.ndarray:
        return staying_share(self._space, clusters)


def staying_share(space: Neighbourhood, clusters: np.ndarray) -> np.ndarray:
    """Return the share of each core fiber's edges, by weight, that stays within its cluster."""
    edges, size = space.graph.tocoo(), space.size
    total = np.bincount(edges.row, edges.data, size)
    within = np.bincount(edges.row, edges.data * (clusters[edges.row] == clusters[edges.col]), size)
    return np.divide(within, total, out=np.ones(size), where=total > 0)
