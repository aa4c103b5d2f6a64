"""The fibers outside the core, each of which takes the cluster of its nearest core fiber."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fibseg._base.threads import spans
from fibseg.data.fibers import Fibers
from fibseg.tracts.clustering.neighbourhood import Neighbourhood
from fibseg.tracts.mcpd import distance_matrix, listed_distances

_NEW_CLUSTERS = 300  # that added fibers can start; it bounds the work at a very low T


class Attachment(NamedTuple):
    """How a linked follower joins the core's graph, and the followers to which it is nearer than
    their core fiber is."""

    neighbours: np.ndarray
    weights: np.ndarray
    drawn: np.ndarray
    drawn_distances: np.ndarray


class Followers:
    """``curves`` start with the core. Those from ``settled`` on were added after the clustering.

    ``known`` holds the followers of the same core among fibers that start as these do.
    """

    def __init__(
        self, space: Neighbourhood, curves: Fibers, settled: int, known: "Followers | None" = None
    ) -> None:
        self.space, self.curves, self.settled = space, curves, settled
        self.nearest_core: np.ndarray = np.arange(space.size)
        self.core_distance: np.ndarray = np.zeros(space.size, np.float32)
        if known:
            self.nearest_core = known.nearest_core[: len(curves)]
            self.core_distance = known.core_distance[: len(curves)]
        if (done := len(self.nearest_core)) < len(curves):
            offsets = curves.offsets[done:]
            rest = Fibers.from_flat(curves.points[offsets[0] :], offsets - offsets[0])
            found, distances = space.index.nearest(rest, 1, distance=space.distance)
            self.nearest_core = np.append(self.nearest_core, found)
            self.core_distance = np.append(self.core_distance, distances)
        self._attachments: dict[int, Attachment] = {}

    def to_all(self, core: np.ndarray, threshold: float) -> np.ndarray:
        """Spread the core's clusters. A fiber with no core fiber within T is a cluster of its own.

        Added fibers of that kind are clustered among themselves, as they may be a new bundle.
        """
        clusters = core[self.nearest_core]
        alone = np.flatnonzero(self.core_distance > threshold)
        clusters[alone] = core.max() + 1 + np.arange(len(alone))
        added = alone[alone >= self.settled]
        clusters[added] = clusters[self._first_alike(added, threshold)]
        return clusters

    def confidence(self, core: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        """Spread the core's confidence. A fiber in another cluster than its core fiber has none."""
        return np.where(clusters == clusters[self.nearest_core], core[self.nearest_core], 0)

    def attachments(self, fibers: np.ndarray) -> list[Attachment]:
        """Return those of these followers."""
        numbers = fibers.tolist()
        if new := [fiber for fiber in numbers if fiber not in self._attachments]:
            curves, (followers, starts) = self.curves.take(new), self._by_core_fiber
            for place, (near, weights) in enumerate(
                zip(*self.space.edges_from(curves), strict=True)
            ):
                nearby = np.concatenate([followers[starts[n] : starts[n + 1]] for n in near])
                distances = listed_distances(
                    curves[place][None], self.curves, nearby[None], distance=self.space.distance
                )[0]
                drawn = distances < self.core_distance[nearby]
                self._attachments[new[place]] = Attachment(
                    near, weights, nearby[drawn], distances[drawn]
                )
        return [self._attachments[fiber] for fiber in numbers]

    @cached_property
    def _by_core_fiber(self) -> tuple[np.ndarray, np.ndarray]:
        narrow = self.nearest_core.astype(np.min_scalar_type(self.space.size))  # sorts by radix
        starts = np.append(0, np.cumsum(np.bincount(self.nearest_core)))
        return np.argsort(narrow, kind="stable"), starts

    def _first_alike(self, fibers: np.ndarray, threshold: float) -> np.ndarray:
        """In turn, each fiber joins the nearest earlier exemplar within T, or becomes one.

        So no fiber's cluster depends on those that were added after it.
        """
        result, distance = fibers.copy(), self.space.distance
        exemplars: list[int] = []
        for span in spans(len(fibers), 2_000):
            curves, joined = self.curves.take(fibers[span]), result[span]
            nearest = np.full(len(curves), np.inf, np.float32)
            if exemplars:
                distances = distance_matrix(self.curves.take(exemplars), curves, distance=distance)
                nearest = distances.min(axis=0)
                within = nearest <= threshold
                joined[within] = np.array(exemplars)[distances.argmin(axis=0)[within]]
            while len(exemplars) < _NEW_CLUSTERS and (nearest > threshold).any():
                place = int(np.argmax(nearest > threshold))
                exemplars.append(int(joined[place]))
                distances = distance_matrix(curves[place][None], curves, distance=distance)[0]
                distances[:place], distances[place] = np.inf, 0
                nearer = (distances < nearest) & (distances <= threshold)
                nearest[nearer], joined[nearer] = distances[nearer], exemplars[-1]
        return result
