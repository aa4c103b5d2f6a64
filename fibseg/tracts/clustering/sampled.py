"""Carry a clustering of the core over to all fibers, and steer it by the links."""

from typing import Protocol

import numpy as np

from fibseg.tracts.clustering.followers import Followers
from fibseg.tracts.clustering.linked import LinkedFibers
from fibseg.tracts.clustering.steering import Steering


class CoreMethod(Protocol):
    """A method that returns a value for each core fiber, and knows nothing of links."""

    @property
    def own_threshold(self) -> float: ...

    def clusters(self, threshold: float, /) -> np.ndarray: ...

    def confidence(self, threshold: float, clusters: np.ndarray) -> np.ndarray: ...


class SampledMethod:
    threshold_range = (2.0, 40.0)

    def __init__(self, core: CoreMethod, followers: Followers) -> None:
        self._core, self._followers, self.own_threshold = core, followers, core.own_threshold
        self._last: tuple[float, Steering] | None = None

    def unlinked(self, threshold: float) -> np.ndarray:
        return self._followers.to_all(self._core.clusters(threshold), threshold)

    def clusters(self, threshold: float, links: LinkedFibers) -> np.ndarray:
        last = self._last
        if last is None or last[0] != threshold:
            self._last = last = threshold, Steering(self._followers, self.unlinked(threshold))
        return last[1].clusters(links)

    def confidence(self, threshold: float, clusters: np.ndarray) -> np.ndarray:
        return self._followers.confidence(self._core.confidence(threshold, clusters), clusters)
