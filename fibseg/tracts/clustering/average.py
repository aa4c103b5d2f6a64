"""``average``: the average-linkage tree cut at T, then steered by the links."""

import numpy as np

from fibseg.data.links import Links
from fibseg.tracts.clustering.neighbourhood import Neighbourhood
from fibseg.tracts.clustering.settings import AverageSettings
from fibseg.tracts.clustering.steering import Steering
from fibseg.tracts.clustering.trees import average_tree


class AverageLinkage:
    own_threshold = AverageSettings().threshold
    threshold_range = (2.0, 40.0)

    def __init__(self, space: Neighbourhood) -> None:
        self.space = space
        self.tree = average_tree(space.matrix, space.weights)
        self._last: tuple[float, Steering] | None = None

    def unlinked(self, threshold: float) -> np.ndarray:
        core = self.space.to_core(self.tree.cut(threshold), threshold)
        return self.space.to_all(core, threshold)

    def clusters(self, threshold: float, links: Links) -> np.ndarray:
        last = self._last
        if last is None or last[0] != threshold:
            self._last = last = threshold, Steering(self.space, self.unlinked(threshold))
        return last[1].clusters(links)

    def confidence(self, threshold: float, clusters: np.ndarray) -> np.ndarray:
        return staying_share(self.space, clusters)


def staying_share(space: Neighbourhood, clusters: np.ndarray) -> np.ndarray:
    """Return the share of each fiber's edges, by weight, that stays within its cluster."""
    core, edges = clusters[space.core], space.graph.tocoo()
    total = np.bincount(edges.row, edges.data, len(core))
    within = np.bincount(edges.row, edges.data * (core[edges.row] == core[edges.col]), len(core))
    share = np.divide(within, total, out=np.ones(len(core)), where=total > 0)
    return np.where(clusters == core[space.leader], share[space.leader], 0)
