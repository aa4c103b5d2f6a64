"""The one way to the methods, which keeps what each has computed."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from fibseg import ensemble
from fibseg._base.errors import InputError
from fibseg._base.progress import listening, report
from fibseg.data.fibers import Fibers
from fibseg.data.links import Links
from fibseg.tracts.clustering.average import AverageLinkage
from fibseg.tracts.clustering.ensemble import EnsembleClustering, Members
from fibseg.tracts.clustering.followers import Followers
from fibseg.tracts.clustering.linked import LinkedFibers
from fibseg.tracts.clustering.neighbourhood import PROTOTYPES, Neighbourhood
from fibseg.tracts.clustering.ordered import OrderedFibers
from fibseg.tracts.clustering.parts import halves, medoid
from fibseg.tracts.clustering.questions import PairQuestions
from fibseg.tracts.clustering.sampled import CoreMethod, SampledMethod
from fibseg.tracts.clustering.settings import (
    AverageSettings,
    ClusteringSettings,
    EnsembleSettings,
    SingleSettings,
)
from fibseg.tracts.clustering.single import SingleLinkage
from fibseg.tracts.neighbours import nearest, outlines

_CURVE_POINTS = 40
_SAMPLE = 300  # fibers of a bundle that stand for it


class Method(Protocol):
    """Takes and returns a value for each place of the `OrderedFibers`."""

    @property
    def own_threshold(self) -> float: ...

    @property
    def threshold_range(self) -> tuple[float, float]: ...

    def unlinked(self, threshold: float) -> np.ndarray: ...

    def clusters(self, threshold: float, links: LinkedFibers) -> np.ndarray: ...

    def confidence(self, threshold: float, clusters: np.ndarray) -> np.ndarray: ...


class _CoreCache:
    """What depends on the settled fibers alone, and so outlasts the adding of others."""

    def __init__(self) -> None:
        self.spaces: dict[str, Neighbourhood] = {}
        self.members: dict[str, Members] = {}
        self.methods: dict[ClusteringSettings, CoreMethod] = {}
        self.questions: PairQuestions | None = None


class Engine:
    """Takes and returns the numbers that fibers have in the case, and computes only when asked.

    The first ``settled`` fibers shape the clusters, and those added since follow them. Only the
    method ``single`` treats all alike.
    """

    def __init__(self, fibers: Fibers, n_points: int | None, settled: int | None = None) -> None:
        self.fibers, self.n_points = fibers, n_points
        self.settled = len(fibers) if settled is None else settled
        self._core = _CoreCache()
        self._followers: dict[str, Followers] = {}
        self._methods: dict[ClusteringSettings, Method] = {}
        self._tallies: dict[Method, tuple[np.ndarray, np.ndarray, list[np.ndarray]]] = {}

    def with_fibers(self, fibers: Fibers, settled: int) -> "Engine":
        """Return an engine for these fibers, which is quick if only added ones came or went."""
        if fibers is self.fibers and settled == self.settled:
            return self
        engine = Engine(fibers, self.n_points, settled)
        if (
            settled == self.settled
            and "ordered" in vars(self)
            and _start_alike(fibers, self.fibers)
        ):
            engine.ordered = ordered = self.ordered.resized(fibers, self.n_points)
            engine._core = self._core
            engine._followers = {
                distance: Followers(known.space, ordered.curves, ordered.settled, known)
                for distance, known in self._followers.items()
            }
        return engine

    @cached_property
    def ordered(self) -> OrderedFibers:
        return OrderedFibers.of(self.fibers, self.n_points, self.settled)

    @cached_property
    def landmarks(self) -> tuple[np.ndarray, np.ndarray]:
        """A sample of the fibers and their outlines: enough to tell which bundles lie together."""
        ordered = self.ordered
        return ordered.numbers[:PROTOTYPES], outlines(ordered.curves[:PROTOTYPES])

    def space(self, distance: str) -> Neighbourhood:
        spaces, ordered = self._core.spaces, self.ordered
        if distance not in spaces:
            keys = ordered.keys[: ordered.settled]
            spaces[distance] = Neighbourhood(ordered.curves, keys, distance)
        return spaces[distance]

    def followers(self, distance: str) -> Followers:
        if distance not in self._followers:
            curves, settled = self.ordered.curves, self.ordered.settled
            self._followers[distance] = Followers(self.space(distance), curves, settled)
        return self._followers[distance]

    def members(self, distance: str) -> Members:
        if distance not in self._core.members:
            self._core.members[distance] = Members(self.space(distance))
        return self._core.members[distance]

    def method(self, settings: ClusteringSettings) -> Method:
        key = settings.changed(threshold=None, min_size=None)
        if key not in self._methods:
            self._methods[key] = _BUILDERS[type(key)](self, key)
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
        linked = LinkedFibers.of(*self._placed(links))
        clusters = self.method(settings).clusters(self.threshold(settings), linked)
        return self.ordered.by_number(clusters, -1)

    def confidence(self, settings: ClusteringSettings, clusters: np.ndarray) -> np.ndarray:
        method, placed = self.method(settings), clusters[self.ordered.numbers]
        return self.ordered.by_number(method.confidence(self.threshold(settings), placed), 0)

    def questions(
        self, settings: ClusteringSettings, clusters: np.ndarray, links: Links
    ) -> Iterator[tuple[int, int]]:
        """Yield pairs to ask about, best first, leaving out the fibers whose cluster is -1."""
        threshold, numbers = self.members_threshold(settings), self.ordered.numbers
        members, known = self.members(settings.distance), self._core.questions
        if known is None or (known.members, known.threshold) != (members, threshold):
            self._core.questions = known = PairQuestions(members, threshold)
        followers = self.followers(settings.distance)
        for pair in known.pairs(followers, clusters[numbers], self.between_places(links)):
            a, b = sorted(numbers[list(pair)].tolist())
            yield a, b

    def typical(self, settings: ClusteringSettings, fibers: np.ndarray) -> int:
        """Return the medoid of a sample of these fibers."""
        sample = self._sample(fibers)
        place = sample[medoid(self.ordered.curves.take(sample), settings.distance)]
        return int(self.ordered.numbers[place])

    def dividing_pair(self, settings: ClusteringSettings, fibers: np.ndarray) -> tuple[int, int]:
        """Return a typical fiber of each of the two main parts of these."""
        parts = self._halves(settings, fibers)
        first, second = (self.typical(settings, self.ordered.numbers[part]) for part in parts)
        return first, second

    def divide(self, settings: ClusteringSettings, fibers: np.ndarray) -> np.ndarray:
        """Tell for each of these fibers whether it lies in the second of their two main parts."""
        curves, places = self.ordered.curves, self.ordered.places[fibers]
        first, second = self._halves(settings, fibers)
        found = nearest(curves.take(places), curves.take(np.append(first, second)), 1)[0][:, 0]
        return np.isin(places, second) | ((found >= len(first)) & ~np.isin(places, first))

    def sizes_by_threshold(
        self, settings: ClusteringSettings, counted: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return values of T and, for each, how many clusters of each size it gives unlinked.

        ``counted`` is a mask of the fibers that count in a cluster's size.
        """
        method, counted = self.method(settings), counted[self.ordered.numbers]
        known = self._tallies.get(method)
        if known is None or not np.array_equal(known[0], counted):
            thresholds, tallies = np.linspace(*method.threshold_range, _CURVE_POINTS), []
            for done, threshold in enumerate(thresholds):
                report("Trying thresholds", done / len(thresholds))
                with listening(None):
                    tallies.append(np.bincount(np.bincount(method.unlinked(threshold)[counted])))
            self._tallies[method] = known = counted, thresholds, tallies
        return known[1:]

    def between_places(self, links: Links) -> Links:
        """Return the links with the fibers' places for their numbers."""
        pairs, must = self._placed(links)
        return Links.from_pairs(pairs[must].tolist(), pairs[~must].tolist())

    def _placed(self, links: Links) -> tuple[np.ndarray, np.ndarray]:
        """Return the places that each link among usable fibers joins, and if it is a must-link."""
        links.check_range(len(self.fibers), "fiber")
        pairs, must = self.ordered.places[links.pairs], links.is_must
        usable = (pairs >= 0).all(axis=1)
        if (must & ~usable).any():
            link = links[int(np.argmax(must & ~usable))]
            bad = link.a if self.ordered.places[link.a] < 0 else link.b
            raise InputError(f"fiber {bad} is not a curve, and stays an outlier", about=link)
        return pairs[usable], must[usable]

    def _sample(self, fibers: np.ndarray) -> np.ndarray:
        return self.ordered.sample(self.ordered.places[fibers], _SAMPLE)

    def _halves(self, settings: ClusteringSettings, fibers: np.ndarray) -> list[np.ndarray]:
        sample = self._sample(fibers)
        return [sample[part] for part in halves(self.ordered.curves[sample], settings.distance)]

    def _sampled(self, settings: ClusteringSettings, build: Callable[[], CoreMethod]) -> Method:
        if settings not in self._core.methods:
            self._core.methods[settings] = build()
        return SampledMethod(self._core.methods[settings], self.followers(settings.distance))


def _start_alike(a: Fibers, b: Fibers) -> bool:
    """Tell whether the longer set starts with all fibers of the shorter, bit for bit."""
    count = min(len(a), len(b)) + 1
    if not np.array_equal(a.offsets[:count], b.offsets[:count]):
        return False
    end = a.offsets[count - 1]
    return np.array_equal(a.points[:end].view(np.uint32), b.points[:end].view(np.uint32))


def _average(engine: Engine, settings: AverageSettings) -> Method:
    return engine._sampled(settings, lambda: AverageLinkage(engine.space(settings.distance)))


def _single(engine: Engine, settings: SingleSettings) -> Method:
    followers = partial(engine.followers, settings.distance)
    return SingleLinkage(engine.ordered.curves, settings.distance, followers)


def _ensemble(engine: Engine, settings: EnsembleSettings) -> Method:
    ensemble.describe(settings.consensus)  # an unknown name is refused before the slow work
    members = engine.members(settings.distance)
    return engine._sampled(settings, lambda: EnsembleClustering(members, settings.consensus))


_BUILDERS: dict[type, Callable[[Engine, Any], Method]] = {
    AverageSettings: _average,
    SingleSettings: _single,
    EnsembleSettings: _ensemble,
}
