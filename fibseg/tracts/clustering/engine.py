"""One door to the methods, which keeps what each has computed and hides the unusable fibers."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from fibseg import ensemble
from fibseg._base.errors import InputError
from fibseg._base.progress import report
from fibseg.data.fibers import Fibers
from fibseg.data.links import MUST, Links
from fibseg.tracts.clustering.average import AverageLinkage
from fibseg.tracts.clustering.ensemble import EnsembleClustering, Members
from fibseg.tracts.clustering.neighbourhood import PROTOTYPES, Neighbourhood, drawn, lottery
from fibseg.tracts.clustering.parts import halves, typical
from fibseg.tracts.clustering.questions import Asker
from fibseg.tracts.clustering.settings import (
    AverageSettings,
    ClusteringSettings,
    EnsembleSettings,
    SingleSettings,
)
from fibseg.tracts.clustering.single import SingleLinkage
from fibseg.tracts.mcpd import as_fibers, resample
from fibseg.tracts.neighbours import nearest, outlines

_CURVE_POINTS = 40


class Method(Protocol):
    @property
    def own_threshold(self) -> float: ...

    @property
    def threshold_range(self) -> tuple[float, float]: ...

    def unlinked(self, threshold: float) -> np.ndarray: ...

    def clusters(self, threshold: float, links: Links) -> np.ndarray: ...

    def confidence(self, threshold: float, clusters: np.ndarray) -> np.ndarray: ...


class Engine:
    """Takes and returns the numbers of all fibers. The methods see only the ``usable`` ones.

    The first ``settled`` fibers shape the clusters, and those added since follow them.
    """

    def __init__(self, fibers: Fibers, n_points: int | None, settled: int | None = None) -> None:
        self.settled = len(fibers) if settled is None else settled
        self.fibers, self._n_points = fibers, n_points
        self._spaces: dict[str, Neighbourhood] = {}
        self._members: dict[str, Members] = {}
        self._asker: Asker | None = None
        self._methods: dict[ClusteringSettings, Method] = {}
        self._curves: dict[Method, tuple[np.ndarray, list[np.ndarray]]] = {}

    def with_fibers(self, fibers: Fibers, settled: int) -> "Engine":
        """Return an engine for these fibers, which start as this engine's do."""
        if fibers is self.fibers and settled == self.settled:
            return self
        return Engine(fibers, self._n_points, settled)

    @cached_property
    def usable(self) -> np.ndarray:
        return np.flatnonzero(self.fibers.usable)

    @cached_property
    def curves(self) -> Fibers:
        if not len(self.usable):
            raise InputError("no fiber is a curve: each needs two different points, all finite")
        whole = len(self.usable) == len(self.fibers)
        if self._n_points is None:
            return self.fibers if whole else self.fibers.take(self.usable)
        points = resample(self.fibers, self._n_points)
        return as_fibers(points if whole else points[self.usable])

    @cached_property
    def landmarks(self) -> tuple[np.ndarray, np.ndarray]:
        """A sample of the fibers and their outlines: enough to tell which bundles lie together."""
        sample = drawn(lottery(len(self.usable)), PROTOTYPES)
        return self.usable[sample], outlines(self.curves.take(sample))

    def space(self, distance: str) -> Neighbourhood:
        if distance not in self._spaces:
            self._spaces[distance] = Neighbourhood(self.curves, distance)
        return self._spaces[distance]

    def members(self, distance: str) -> Members:
        if distance not in self._members:
            self._members[distance] = Members(self.space(distance))
        return self._members[distance]

    def method(self, settings: ClusteringSettings) -> Method:
        key = settings.changed(threshold=None, min_size=None)
        if key not in self._methods:
            self._methods[key] = _BUILDERS[type(settings)](self, settings)
        return self._methods[key]

    def threshold(self, settings: ClusteringSettings) -> float:
        chosen = settings.threshold
        return self.method(settings).own_threshold if chosen is None else chosen

    def resolved(self, settings: ClusteringSettings) -> ClusteringSettings:
        return settings.changed(threshold=self.threshold(settings))

    def members_threshold(self, settings: ClusteringSettings) -> float:
        """Return the T at which the ensemble's members are cut for these settings."""
        same_scale = settings.threshold_scale == EnsembleSettings.threshold_scale
        return self.threshold(settings) if same_scale else EnsembleSettings().threshold

    def clusters(self, settings: ClusteringSettings, links: Links) -> np.ndarray:
        """Return a number for each fiber's cluster; -1 for an unusable fiber."""
        inner = self.inner(links)
        return self.outer(self.method(settings).clusters(self.threshold(settings), inner), -1)

    def confidence(self, settings: ClusteringSettings, clusters: np.ndarray) -> np.ndarray:
        method, inner = self.method(settings), clusters[self.usable]
        return self.outer(method.confidence(self.threshold(settings), inner), 0)

    def questions(
        self, settings: ClusteringSettings, clusters: np.ndarray, links: Links
    ) -> Iterator[tuple[int, int]]:
        """Yield pairs to ask about, best first, leaving out the fibers whose cluster is -1."""
        threshold = self.members_threshold(settings)
        members, asker = self.members(settings.distance), self._asker
        if asker is None or (asker.members, asker.threshold) != (members, threshold):
            self._asker = asker = Asker(members, threshold)
        for a, b in asker.pairs(clusters[self.usable], self.inner(links)):
            yield int(self.usable[a]), int(self.usable[b])

    def typical(self, settings: ClusteringSettings, fibers: np.ndarray) -> int:
        inner = np.searchsorted(self.usable, fibers)
        return int(self.usable[typical(self.space(settings.distance), inner)])

    def dividing_pair(self, settings: ClusteringSettings, fibers: np.ndarray) -> tuple[int, int]:
        """Return a typical fiber of each of the two main parts of these."""
        parts = halves(self.space(settings.distance), np.searchsorted(self.usable, fibers))
        first, second = (self.typical(settings, self.usable[part]) for part in parts)
        return first, second

    def divide(self, settings: ClusteringSettings, fibers: np.ndarray) -> np.ndarray:
        """Tell for each of these fibers whether it lies in the second of their two main parts."""
        inner = np.searchsorted(self.usable, fibers)
        first, second = halves(self.space(settings.distance), inner)
        sample = self.curves.take(np.concatenate([first, second]))
        return nearest(self.curves.take(inner), sample, 1)[0][:, 0] >= len(first)

    def sizes_by_threshold(
        self, settings: ClusteringSettings
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return values of T and, for each, how many clusters of each size it gives unlinked."""
        method = self.method(settings)
        if method not in self._curves:
            thresholds, tallies = np.linspace(*method.threshold_range, _CURVE_POINTS), []
            for done, threshold in enumerate(thresholds):
                report("Trying thresholds", done / len(thresholds))
                tallies.append(np.bincount(np.bincount(method.unlinked(threshold))))
            self._curves[method] = thresholds, tallies
        return self._curves[method]

    def inner(self, links: Links) -> Links:
        links.check_range(len(self.fibers), "fiber")
        if len(self.usable) == len(self.fibers):
            return links
        place = self.outer(np.arange(len(self.usable)), -1)
        for link in links:
            if link.kind == MUST and min(place[link.a], place[link.b]) < 0:
                bad = link.a if place[link.a] < 0 else link.b
                raise InputError(f"{link}: fiber {bad} is not a curve, and stays an outlier")
        moved = ((kind, place[a], place[b]) for kind, a, b in links)
        return Links(link for link in moved if min(link[1:]) >= 0)

    def outer(self, values: np.ndarray, unusable: float) -> np.ndarray:
        result = np.full(len(self.fibers), unusable, values.dtype)
        result[self.usable] = values
        return result


def _average(engine: Engine, settings: AverageSettings) -> Method:
    return AverageLinkage(engine.space(settings.distance))


def _single(engine: Engine, settings: SingleSettings) -> Method:
    return SingleLinkage(engine.curves, settings.distance, partial(engine.space, settings.distance))


def _ensemble(engine: Engine, settings: EnsembleSettings) -> Method:
    ensemble.describe(settings.consensus)  # an unknown name is refused before the slow work
    return EnsembleClustering(engine.members(settings.distance), settings.consensus)


_BUILDERS: dict[type, Callable[[Engine, Any], Method]] = {
    AverageSettings: _average,
    SingleSettings: _single,
    EnsembleSettings: _ensemble,
}
