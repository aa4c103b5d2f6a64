"""What all states of one case share: the clustering's engine, and the ids given out so far."""

import copy
import hashlib

import numpy as np

from fibseg.case._cluster_ids import ClusterIds
from fibseg.data.fibers import Fibers
from fibseg.tracts.clustering.engine import Engine
from fibseg.tracts.clustering.within import SubBundleClustering
from fibseg.tracts.growth import Growth

_TRACTS_KEPT = 3


class Clusterer:
    """``numbers`` gives each id the number by which people know its bundle."""

    def __init__(
        self, n_points: int | None, next_id: int = 0, numbers: dict[int, int] | None = None
    ) -> None:
        self.ids, self.numbers = ClusterIds(next_id), numbers or {}
        self._n_points = n_points
        self._engine: Engine | None = None
        self._growth: tuple[Engine, Growth] | None = None
        self._within: dict[bytes, SubBundleClustering] = {}  # the latest last; copies share it

    def copy(self) -> "Clusterer":
        twin = copy.copy(self)
        twin.ids, twin.numbers = ClusterIds(self.ids.next_id), dict(self.numbers)
        return twin

    def engine(self, fibers: Fibers, settled: int) -> Engine:
        """Return the engine for these fibers. It keeps what the last one knew of them."""
        if self._engine is None:
            engine = Engine(fibers, self._n_points, settled)
        else:
            engine = self._engine.with_fibers(fibers, settled)
        self._engine = engine
        return engine

    def within(self, fibers: Fibers, numbers: np.ndarray) -> SubBundleClustering:
        """Return the clustering of a tract's fibers. Those of the last few tracts are kept."""
        own = fibers.take(numbers)
        key = hashlib.sha256(numbers.tobytes() + own.points.tobytes()).digest()
        self._within[key] = known = self._within.pop(key, None) or SubBundleClustering(own, numbers)
        for old in list(self._within)[:-_TRACTS_KEPT]:
            self._within.pop(old, None)
        return known

    def growth(self, engine: Engine) -> Growth:
        known = self._growth
        if known is None or known[0] is not engine:
            self._growth = known = engine, Growth(engine)
        return known[1]
