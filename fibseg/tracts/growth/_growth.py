"""What the case asks about a tract, in the numbers that fibers have in the case."""

import threading
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from fibseg.data.fibers import Fibers
from fibseg.data.regions import Sphere
from fibseg.data.volume import Volume
from fibseg.tracts.clustering.engine import Engine
from fibseg.tracts.growth._distance import POINTS, Shapes, distances
from fibseg.tracts.growth._questions import NEAR_LESION, NEIGHBOURS, lesion_distances, questions
from fibseg.tracts.growth._smoothing import GraphSmoother
from fibseg.tracts.growth._votes import Seed, Tally, Verdicts
from fibseg.tracts.mcpd import resample

_SAMPLE = 400  # fibers that stand for a tract
_ROUGH_SAMPLE = 40  # and those that do for a first look at all fibers
_ASKED = 200  # fibers in the tract, and as many around it, among which a question is chosen
_KEPT_TALLIES = 4
_FARTHEST_MISS = 25.0  # mm
_NEW_FIBER_RANGE = (5.0, 12.0)  # mm; bounds on how far a new fiber may be from the tract's nearest


class Growth:
    """Works on one set of fibers. No result depends on earlier calls, or on the fibers' order."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._ordered = ordered = engine.ordered
        if engine.n_points == POINTS:
            self._shapes = Shapes(ordered.curves.points.reshape(-1, POINTS, 3))
        else:
            self._shapes = Shapes(resample(engine.fibers, POINTS)[ordered.numbers])
        self._tallies: dict[tuple[bytes, int | None], Tally] = {}
        self._seeds: dict[int, Seed] = {}
        self._lock = threading.Lock()
        self._last_strayness = np.empty(0, np.int64), np.empty(0, np.float32)

    def start(self, fiber: int) -> np.ndarray:
        """Return the fibers like this one, sorted."""
        return self._numbers(self._seed(fiber).members)

    def members(self, origin: np.ndarray, verdicts: Verdicts) -> np.ndarray:
        """Return, sorted, what the verdicts make of a tract that began as the fibers ``origin``."""
        with self._lock:
            inside = self._tally(origin, verdicts).inside()
        inside[self._places(verdicts.belongs)] = True
        inside[self._places(verdicts.strays)] = False
        return self._numbers(np.flatnonzero(inside))

    def near_misses(self, members: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
        """Return the fibers of the mask ``allowed`` that are most like the tract, nearest first."""
        return self._ordered.numbers[self._near_misses(self._places(members), allowed, count)]

    def questions(
        self,
        origin: np.ndarray,
        verdicts: Verdicts,
        members: np.ndarray,
        allowed: np.ndarray,
        lesions: Sequence[Sphere | Volume] = (),
    ) -> Iterator[int]:
        """Yield fibers of the mask ``allowed`` to ask about, those near a lesion first."""
        numbers, own = self._ordered.numbers, self._places(members)
        allowed = allowed.copy()
        allowed[verdicts.belongs] = allowed[verdicts.strays] = False
        around = self._near_misses(own, allowed, max(2 * len(own), 2 * _ASKED))
        groups = [own[allowed[numbers[own]]], around]
        to_lesion, candidates = np.full(len(numbers), np.inf), np.concatenate(groups)
        if lesions:  # the fibers near one get a sample of their own, for they may be few
            to_lesion[candidates] = lesion_distances(self._shapes.curves[candidates], lesions)
            near = to_lesion < NEAR_LESION
            groups = [group[near[group] == side] for group in groups for side in (True, False)]
        samples = [self._ordered.sample(group, _ASKED) for group in groups]
        if not len(asked := np.concatenate(samples)):
            return
        sizes = np.array([[len(g), len(s)] for g, s in zip(groups, samples, strict=True)])
        weights = np.repeat(sizes[:, 0] / np.maximum(sizes[:, 1], 1), sizes[:, 1])
        with self._lock:
            tally, curves = self._tally(origin, verdicts), self._shapes.curves[asked]
            ranked = questions(tally, curves, asked, np.isin(asked, own), weights, to_lesion[asked])
            first = next(ranked)  # reads the tally, which the next call may change
        yield int(numbers[first])
        yield from (int(numbers[place]) for place in ranked)

    def strayness(self, members: np.ndarray) -> np.ndarray:
        """Return each member's mean distance, in mm, to the few others that are nearest to it."""
        known, strayness = self._last_strayness
        if not np.array_equal(known, members):  # a slider asks again and again
            gaps = self._to_sample(self._ordered.places[members])
            count = min(max(round(NEIGHBOURS * gaps.shape[1]), 2), gaps.shape[1] - 1)
            strayness = np.sort(gaps, axis=1)[:, :count].sum(axis=1) / max(count, 1)
            self._last_strayness = members.copy(), strayness
        return strayness.copy()

    def like(self, members: np.ndarray, new_fibers: Fibers) -> np.ndarray:
        """Tell for each new fiber whether it lies as near to the tract's fibers as those do."""
        sample = self._ordered.sample(self._places(members), _SAMPLE)
        spacing = self._to_sample(sample).min(axis=1).clip(max=_NEW_FIBER_RANGE[1])
        limit = max(np.quantile(spacing, 0.95), _NEW_FIBER_RANGE[0])
        # The tract's own strays vouch for nothing, or they would multiply.
        vouching = self._shapes.curves[sample[spacing <= limit]]
        result = new_fibers.usable.copy()
        curves = resample(new_fibers, POINTS)[result]
        result[result] = distances(curves, vouching).min(axis=1) <= limit
        return result

    @cached_property
    def _smoother(self) -> GraphSmoother:
        return GraphSmoother(self._engine.followers("mean"))

    def _seed(self, fiber: int) -> Seed:
        if (seed := self._seeds.get(fiber)) is None:
            seed = Seed(self._shapes, int(self._ordered.places[fiber]), self._smoother)
            self._seeds = {fiber: seed}  # the first link needs it again
        return seed

    def _tally(self, origin: np.ndarray, verdicts: Verdicts) -> Tally:
        places, seed = self._ordered.places, verdicts.seed
        key = np.asarray(origin, np.int64).tobytes(), seed
        if (tally := self._tallies.pop(key, None)) is None:
            own = self._places(origin)
            sample = self._ordered.sample(own, _SAMPLE)
            tally = Tally(self._shapes, own, sample, None if seed is None else self._seed(seed))
        self._tallies = dict([*self._tallies.items(), (key, tally)][-_KEPT_TALLIES:])
        clicked = places[list(verdicts.places)].tolist()
        clicks = dict(zip(clicked, map(tuple, verdicts.places.values()), strict=True))
        belongs, strays = (self._places(fibers).tolist() for fibers in verdicts[:2])
        if seed is not None and seed not in verdicts.strays:
            belongs.append(int(places[seed]))
        tally.count(
            {(f, True, None) for f in belongs} | {(f, False, clicks.get(f)) for f in strays}
        )
        return tally

    def _near_misses(self, own: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
        sample = self._ordered.sample(own, _SAMPLE // 2)
        rough = self._shapes.rough_distances(sample[:_ROUGH_SAMPLE], _FARTHEST_MISS)
        rough[own] = np.inf
        near = np.flatnonzero((rough < _FARTHEST_MISS) & allowed[self._ordered.numbers])
        near = near[np.argsort(rough[near], kind="stable")[: 2 * count + 1_500]]
        curves = self._shapes.curves
        gaps = distances(curves[sample], curves[near]).min(axis=0, initial=np.inf)
        order = np.argsort(gaps, kind="stable")[:count]
        return near[order[gaps[order] < _FARTHEST_MISS]]

    def _to_sample(self, own: np.ndarray) -> np.ndarray:
        """Return the distances of these fibers to a sample of them; infinite to themselves."""
        sample, curves = self._ordered.sample(own, _SAMPLE), self._shapes.curves
        return np.where(own[:, None] == sample, np.inf, distances(curves[own], curves[sample]))

    def _places(self, fibers: np.ndarray) -> np.ndarray:
        places = self._ordered.places[np.asarray(fibers, np.int64)]
        return places[places >= 0]

    def _numbers(self, places: np.ndarray) -> np.ndarray:
        return np.sort(self._ordered.numbers[places])
