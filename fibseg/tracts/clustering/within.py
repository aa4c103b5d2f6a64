"""The ensemble inside one tract, which divides it into sub-bundles.

Two things differ from a whole brain. A tract's fibers share their stem, so their ends count for
more. And a sub-bundle that is most of the tract tells nothing, so it is divided further.
"""

import math
from functools import lru_cache
from itertools import count

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from fibseg.data.fibers import Fibers
from fibseg.data.links import Links
from fibseg.tracts.clustering.ensemble import EnsembleClustering, Members
from fibseg.tracts.clustering.followers import Followers
from fibseg.tracts.clustering.linked import LinkedFibers
from fibseg.tracts.clustering.neighbourhood import Neighbourhood
from fibseg.tracts.clustering.ordered import OrderedFibers
from fibseg.tracts.clustering.settings import USUAL_CONSENSUS
from fibseg.tracts.clustering.steering import Steering
from fibseg.tracts.neighbours import end_points

USUAL_THRESHOLD = 9.0  # mm
THRESHOLD_RANGE = (3.0, 30.0)

_POINTS = 20
_CORE = 1_500  # fibers that are clustered; the others follow the nearest of these
# A sub-bundle with more of the tract than this is cut again at the next finer T. The share is that
# at the usual T, and grows in proportion to T.
_LARGEST_SHARE = 1 / 3
_FINER_THRESHOLDS = (24.0, 18.0, 14.0, 11.0, 9.0, 7.0, 5.5, 4.0, 3.0, 2.2, 1.6)
_CROWD = 10  # an end's spacing is the distance within which so many other ends lie
_LEAST_SPACING = 0.5  # mm
_SMALLEST_SHARE = 0.005  # of the tract; smaller clusters, and single fibers, are strays


class SubBundleClustering:
    """Takes and returns the numbers that fibers have in the case."""

    def __init__(self, fibers: Fibers, numbers: np.ndarray) -> None:
        """``fibers`` are the tract's, and ``numbers`` theirs in the case, sorted."""
        self.numbers = numbers
        self._ordered = ordered = OrderedFibers.of(fibers, _POINTS, len(numbers))
        space = _TractNeighbourhood(ordered.curves, ordered.keys[:_CORE])
        self._method = EnsembleClustering(Members(space), USUAL_CONSENSUS)
        self._followers = Followers(space, ordered.curves, ordered.settled)
        self._steering = lru_cache(maxsize=16)(self._unlinked)

    def clusters(self, threshold: float, links: Links) -> np.ndarray:
        """Return the sub-bundle of each of ``numbers``, from 1 for the largest; 0 for a stray."""
        known = np.isin(links.pairs, self.numbers).all(axis=1)
        rows = np.searchsorted(self.numbers, links.pairs[known])
        linked = LinkedFibers.of(self._ordered.places[rows], links.is_must[known])
        steering = self._steering(threshold)
        clusters = steering.clusters(linked)
        kept = np.bincount(clusters) >= _least(clusters)
        kept[clusters[linked.fibers]] = True
        numbers = _numbered(clusters, kept, steering.unlinked)
        return self._ordered.by_number(numbers[clusters], 0)

    def _unlinked(self, threshold: float) -> Steering:
        core = self._method.clusters(threshold)
        most = _LARGEST_SHARE * threshold / USUAL_THRESHOLD * len(core)
        for finer in (finer for finer in _FINER_THRESHOLDS if finer < threshold):
            if not (large := np.bincount(core)[core] > most).any():
                break
            pieces = np.where(large, self._method.clusters(finer), -1)
            core = np.unique(np.stack([core, pieces]), axis=1, return_inverse=True)[1]
        return Steering(self._followers, self._followers.to_all(core, threshold))


def _numbered(clusters: np.ndarray, kept: np.ndarray, unlinked: np.ndarray) -> np.ndarray:
    """Number the kept clusters by their rank without links, so that a link renames no other."""
    sizes = np.bincount(unlinked)
    ranks = np.argsort(np.argsort(-sizes, kind="stable")) + 1
    numbers, spare = (
        np.zeros(len(kept), int),
        count(np.count_nonzero(sizes >= _least(unlinked)) + 1),
    )
    for cluster in np.argsort(-np.bincount(clusters), kind="stable"):
        if kept[cluster]:
            source = np.bincount(unlinked[clusters == cluster]).argmax()
            is_free = sizes[source] >= _least(unlinked) and ranks[source] not in numbers
            numbers[cluster] = ranks[source] if is_free else next(spare)
    return numbers


def _least(clusters: np.ndarray) -> int:
    return max(math.ceil(_SMALLEST_SHARE * len(clusters)), 2)


class _TractNeighbourhood(Neighbourhood):
    """Its distance is the mean of the larger MCPD and of the distance between the ends."""

    def __init__(self, curves: Fibers, keys: np.ndarray) -> None:
        super().__init__(curves, keys, "max")
        self.use_matrix((self.matrix + _end_distances(end_points(self.curves))) / 2)


def _end_distances(ends: np.ndarray) -> np.ndarray:
    """Take (fibers, 2, 3) ends, and return the mean distance between those of each two fibers.

    A millimetre counts for more where ends are crowded, as in a nucleus, than where they fan out.
    """
    points = ends.reshape(-1, 3)
    crowd = min(_CROWD + 1, len(points))
    spacing = KDTree(points).query(points, [crowd])[0][:, 0] + _LEAST_SPACING
    weights = np.sqrt(np.median(spacing) / spacing)
    plain = cdist(points, points).astype(np.float32)
    weighted = (plain * weights[:, None] * weights).reshape(len(ends), 2, len(ends), 2)
    plain = plain.reshape(weighted.shape)
    flipped = plain[:, 0, :, 0] + plain[:, 1, :, 1] > plain[:, 0, :, 1] + plain[:, 1, :, 0]
    along = weighted[:, 0, :, 0] + weighted[:, 1, :, 1]
    against = weighted[:, 0, :, 1] + weighted[:, 1, :, 0]
    return (np.where(flipped, against, along) / 2).astype(np.float32)
