"""Move a tract's border to where the fibers are thinnest, by diffusion on their graph."""

import numpy as np
from scipy import sparse

from fibseg.tracts.clustering.followers import Followers

_STEPS = 10
_SHARE = 0.7  # of a fiber's evidence that comes from the graph; the rest is its own
_LONGEST_EDGE = 15.0  # mm; among very few fibers, the nearest may be in another part of the brain
_FARTHEST_FOLLOWER = 5.0  # mm; the graph says nothing of a fiber farther than this from all in it
_LOOP = 1e-3  # the weight of a fiber's edge to itself, which is all that an isolated one has


class GraphSmoother:
    def __init__(self, followers: Followers) -> None:
        space = followers.space
        graph = space.graph_within(_LONGEST_EDGE) + _LOOP * sparse.eye_array(space.size)
        transitions = sparse.diags_array(1 / graph.sum(axis=1)) @ graph
        self._transitions = sparse.csr_array(transitions, dtype=np.float32)
        self._nearest_core = followers.nearest_core
        self._share = np.float32(_SHARE) * (followers.core_distance < _FARTHEST_FOLLOWER)

    def smoothed(self, evidence: np.ndarray) -> np.ndarray:
        """Take and return a number for each fiber. Followers change with their core fibers."""
        own = spread = evidence[: self._transitions.shape[0]]
        for _ in range(_STEPS):
            spread = self._transitions @ spread
        return evidence + self._share * (spread - own)[self._nearest_core]
