"""``ensemble``: many clusterings of the prototypes, their consensus, then steering by the links."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from fibseg import ensemble
from fibseg._base.progress import listening
from fibseg._base.threads import thread_map
from fibseg.tracts.clustering.average import AverageLinkage
from fibseg.tracts.clustering.neighbourhood import Neighbourhood
from fibseg.tracts.clustering.settings import EnsembleSettings
from fibseg.tracts.clustering.trees import Tree, average_tree, single_tree
from fibseg.tracts.mcpd import distance_matrix
from fibseg.tracts.neighbours import outlines

# Where each tree is cut, in multiples of T. End points and outlines lie farther apart than MCPD
# for the same bundle, and single linkage joins sooner.
_CUTS = {
    "average linkage": (0.8, 1.1),
    "single linkage": (0.3,),
    "other MCPD": (1.1,),
    "end points": (1.9,),
    "shape": (1.4,),
    "contact": (0.8, 1.0, 1.3),
    "close contact": (0.8, 1.0, 1.3),
    "contact in a bootstrap sample": (0.8, 1.0, 1.3),
}
_SMOOTHING = 2


class Members:
    """The trees from which the ensemble's members are cut at any T."""

    def __init__(self, space: Neighbourhood) -> None:
        self.space = space
        recipes = _recipes(space)

        def grown(name: str) -> Tree:
            with listening(None):
                return recipes[name]()

        trees = thread_map(grown, list(_CUTS), "Clustering in many ways")
        self.trees = dict(zip(_CUTS, trees, strict=True))

    def names(self, threshold: float) -> list[str]:
        return [f"{name}, {cut * threshold:.3g} mm" for name in _CUTS for cut in _CUTS[name]]

    def partitions(self, threshold: float) -> np.ndarray:
        """Return one row for each prototype and one column for each member."""
        cuts = [self.trees[name].cut(cut * threshold) for name in _CUTS for cut in _CUTS[name]]
        return np.stack(cuts, axis=1)

    def spread(self, clusters: np.ndarray, threshold: float) -> np.ndarray:
        """Return the clusters of all fibers, given those of the prototypes."""
        space = self.space
        core = space.to_core(clusters, threshold)
        free = space.home_distance <= threshold
        free[space.prototypes] = False
        for _ in range(_SMOOTHING * free.any()):
            core = np.where(free, _commonest_neighbour(space.graph, core), core)
        return space.to_all(core, threshold)


def usual_count(partitions: np.ndarray) -> int:
    """Return the members' median number of clusters."""
    return int(np.median(partitions.max(axis=0))) + 1


class EnsembleClustering(AverageLinkage):
    own_threshold = EnsembleSettings().threshold

    def __init__(self, members: Members, consensus: str) -> None:
        self.space, self.members, self._consensus = members.space, members, consensus
        self._last = None
        self._combined = lru_cache(maxsize=64)(self._combine)

    def unlinked(self, threshold: float) -> np.ndarray:
        return self.members.spread(self._combined(threshold), threshold)

    def confidence(self, threshold: float, clusters: np.ndarray) -> np.ndarray:
        """The mean, over members, of the Jaccard overlap of a fiber's cluster with its bundle."""
        space = self.space
        bundle = np.unique(clusters[space.core], return_inverse=True)[1]
        sizes, overlaps = np.bincount(bundle), []
        for member in self.members.partitions(threshold).T:
            own = member[space.home]
            cell, both = np.unique(own * len(sizes) + bundle, False, True, True)[1:]
            overlaps.append(both[cell] / (sizes[bundle] + np.bincount(own)[own] - both[cell]))
        agreed = np.mean(overlaps, axis=0)[space.leader]
        return np.where(clusters == clusters[space.core][space.leader], agreed, 0)

    def _combine(self, threshold: float) -> np.ndarray:
        partitions = self.members.partitions(threshold)
        count = usual_count(partitions)
        if count == 1:
            return np.zeros(len(partitions), np.int64)
        return ensemble.consensus(partitions, self._consensus, n_clusters=count, random_state=0)


def _recipes(space: Neighbourhood) -> dict[str, Callable[[], Tree]]:
    curves, matrix, weights = space.prototype_curves, space.matrix, space.weights
    other = "mean" if space.distance == "max" else "max"
    size = len(space.core)
    cells = sparse.csr_array((np.ones(size), space.home, np.arange(size + 1)))

    def by_contact(graph: sparse.csr_array) -> Tree:
        return average_tree(matrix, weights, (cells.T @ graph @ cells).astype("f4").toarray())

    def by_ends() -> Tree:
        first, last = space.core_ends[space.prototypes].transpose(1, 0, 2)
        crossed = cdist(first, last)
        gaps = np.minimum(cdist(first, first) + cdist(last, last), crossed + crossed.T)
        return average_tree(gaps / 2, weights)

    def by_shape() -> Tree:
        shapes = outlines(curves)
        return average_tree(cdist(shapes, shapes), weights)

    # A denser core needs more neighbours to reach as far.
    reach = max(round(size / 1000), 10)
    draws = sparse.diags_array(np.random.default_rng(1).exponential(size=size))
    return {
        "average linkage": lambda: average_tree(matrix, weights),
        "single linkage": lambda: single_tree(matrix),
        "other MCPD": lambda: average_tree(distance_matrix(curves, distance=other), weights),
        "end points": by_ends,
        "shape": by_shape,
        "contact": lambda: by_contact(space.graph_of(reach)),
        "close contact": lambda: by_contact(space.graph_of(reach * 2 // 3)),
        "contact in a bootstrap sample": lambda: by_contact(
            draws @ space.graph_of(reach * 3 // 2) @ draws
        ),
    }


def _commonest_neighbour(graph: sparse.csr_array, clusters: np.ndarray) -> np.ndarray:
    belongs = sparse.csr_array((np.ones(len(clusters)), clusters, np.arange(len(clusters) + 1)))
    votes = sparse.csr_array(graph @ belongs)
    best = np.maximum.reduceat(votes.data, votes.indptr[:-1])
    winners = np.flatnonzero(votes.data == np.repeat(best, np.diff(votes.indptr)))
    return votes.indices[winners[np.searchsorted(winners, votes.indptr[:-1])]]
