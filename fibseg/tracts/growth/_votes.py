"""Every verdict votes on the fibers around it, and a fiber goes with the stronger side.

A vote falls with the fourth power of the distance, and at the verdict's *reach* it is just enough
to bring a fiber in. Votes are whole numbers, so that their sums do not depend on their order.

A tract that was started at one fiber is a guess, so its verdicts reach far, and its border is
smoothed. One that was made in another way has a shape that the user accepts on the whole, so its
verdicts act close by.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from fibseg._base.threads import thread_map
from fibseg.tracts.growth._branches import branch_of, passing_distances
from fibseg.tracts.growth._distance import Shapes, distances
from fibseg.tracts.growth._smoothing import GraphSmoother

REACH = 15.0  # mm, like all distances here
_CENTRE_REACH = 17.5  # of the vote that a seed casts from the centre of the fibers around it
_SEED_REACH = 12.0  # and of the one that it casts itself
_CENTRE_RANGE = 35.0  # from the seed; its votes end here
_CENTRE_SAMPLE = 64
_LEAST_TO_CENTRE = 6.0  # the centre is only an estimate, so a verdict close by outvotes it
SHORTEST_REACH = 8.0  # of a fiber that is added right beside a made tract
UNIT_VOTE = 1024  # the vote at a verdict's reach
_POWER = 4
_VOTE_RANGE = 1.6  # times the reach; no vote carries farther
_JOIN_RANGE = 1.25  # times the reach; no number of votes brings a fiber from farther
_NO_VOTE = 0.05 * UNIT_VOTE  # keeps the logarithm of no vote finite
_CERTAIN = 4.0  # the largest logarithm of the votes' ratio that smoothing takes in
_LEAST_DISTANCE = 0.5  # nearer fibers get no stronger vote
_BRANCH = 5.0  # a stray votes on its whole branch as if from this distance
_BESIDE_BRANCH = 8.0  # the reach of a stray outside the branch that was clicked
TRIM_RADIUS = 8.0  # a stray in no branch takes a made tract's fibers within this distance,
TRIM_SHARE = 0.03  # but at most this share of them

# The rows of a tally. A fiber that the tract was made of stays unless _TRIMMING exceeds _FOR. Any
# other joins if _JOINING exceeds _AGAINST by a unit vote, and _NEAR counts a verdict in range.
_FOR, _JOINING, _NEAR, _AGAINST, _TRIMMING = range(5)


class Verdicts(NamedTuple):
    """The fibers said to belong to a tract, those said not to, and where each was clicked.

    ``seed`` is the fiber that the tract was started at, if it was made in that way.
    """

    belongs: np.ndarray
    strays: np.ndarray
    places: Mapping[int, Iterable[float]]
    seed: int | None = None


Click = tuple[float, ...] | None
Verdict = tuple[int, bool, Click]  # the fiber, whether it belongs, and where it was clicked


def vote(distance: np.ndarray, reach: float | np.ndarray = REACH) -> np.ndarray:
    strength = UNIT_VOTE * (reach / np.maximum(distance, _LEAST_DISTANCE).astype(float)) ** _POWER
    return np.where(distance < _VOTE_RANGE * reach, strength, 0).astype(np.int64)


def _winning(in_favour: np.ndarray, against: np.ndarray, smoother: GraphSmoother) -> np.ndarray:
    """Tell where the votes in favour win, once their log ratio is smoothed."""
    ratio = np.divide(in_favour + _NO_VOTE, against + UNIT_VOTE, dtype=np.float32)
    return smoother.smoothed(np.log(ratio).clip(-_CERTAIN, _CERTAIN)) > 0


class Seed:
    """The fiber that a tract is started at, and the ``members`` that its vote alone brings in.

    A clicked fiber is seldom in the middle of its tract. So this takes one step of mean shift, and
    votes from the centre of the fibers around it as well. It votes on ``fibers`` as any other
    verdict would from the distances ``gaps``.
    """

    def __init__(self, shapes: Shapes, fiber: int, smoother: GraphSmoother) -> None:
        self.fiber, self.smoother = fiber, smoother
        self.fibers, gaps = shapes.around(fiber, _CENTRE_RANGE)
        near = gaps < REACH
        sample = self.fibers[near][:_CENTRE_SAMPLE]  # fibers come in the order of their keys
        mean = distances(shapes.curves[sample], shapes.curves[self.fibers]).mean(axis=0)
        # Even the medoid is some way from the others. The rest is the distance to their centre.
        to_centre = np.sqrt(np.maximum(mean**2 - mean[near].min() ** 2, _LEAST_TO_CENTRE**2))
        self.gaps = REACH * np.minimum(to_centre / _CENTRE_REACH, gaps / _SEED_REACH)
        votes = np.zeros(len(shapes), np.int64)
        votes[self.fibers] = vote(self.gaps)
        inside = _winning(votes, np.zeros_like(votes), smoother)[self.fibers]
        self.members = np.union1d(self.fibers[inside & (self.gaps < _JOIN_RANGE * REACH)], [fiber])


class Tally:
    """The votes on one tract. Counting again costs only the verdicts that came or went.

    ``sample`` is a part of ``origin``, the fibers that the tract was made of.
    """

    def __init__(
        self, shapes: Shapes, origin: np.ndarray, sample: np.ndarray, seed: Seed | None
    ) -> None:
        self._shapes, self._sample, self._seed = shapes, shapes.curves[sample], seed
        self._in_origin = np.zeros(len(shapes), bool)
        self._in_origin[origin] = True
        # These stay without a vote in their favour. In a started tract, they were added later.
        self.given = self._in_origin.copy()
        if seed:
            self.given[seed.members] = False
        self._sums = np.zeros((5, len(shapes)), np.int64)
        self._counted: set[Verdict] = set()
        self._inside: np.ndarray | None = None

    def count(self, verdicts: set[Verdict]) -> None:
        changed = list(verdicts ^ self._counted)
        for start in range(0, len(changed), 64):  # in parts, to bound the memory
            part = changed[start : start + 64]
            for verdict, votes in zip(part, thread_map(self._votes_of, part), strict=True):
                for row, (fibers, amounts) in votes.items():
                    self._sums[row, fibers] += amounts if verdict in verdicts else -amounts
                self._counted ^= {verdict}
                self._inside = None

    def inside(self) -> np.ndarray:
        """Return a mask of the fibers that the votes give to the tract."""
        if self._inside is None:
            sums = self._sums
            if self._seed:
                joining = _winning(sums[_JOINING], sums[_AGAINST], self._seed.smoother)
            else:
                joining = sums[_JOINING] > UNIT_VOTE + sums[_AGAINST]
            staying = sums[_TRIMMING] <= sums[_FOR]
            self._inside = np.where(self.given, staying, joining & (sums[_NEAR] > 0))
        return self._inside.copy()

    def sides(self, fibers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the votes for these fibers, and those that they must overcome."""
        sums, given = self._sums[:, fibers], self.given[fibers]
        against = np.where(given, sums[_TRIMMING], UNIT_VOTE + sums[_AGAINST])
        return np.where(given, sums[_FOR], sums[_JOINING]), against

    def reach_of(self, curves: np.ndarray) -> np.ndarray:
        """Return the reach that these fibers have if they are said to belong.

        What lies right beside a made tract was passed over before, so the reach is shorter there.
        """
        if self._seed or not len(self._sample):
            return np.full(len(curves), REACH)
        return distances(curves, self._sample).min(axis=1).clip(SHORTEST_REACH, REACH)

    def _votes_of(self, verdict: Verdict) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        fiber, belongs, click = verdict
        fibers, gaps = self._shapes.around(fiber, _VOTE_RANGE * REACH)
        if not belongs:
            return self._votes_against(fiber, click, fibers, gaps)
        if self._seed and fiber == self._seed.fiber:
            fibers, gaps = self._seed.fibers, self._seed.gaps
        votes = {_FOR: (fibers, vote(gaps))}
        if self._seed or not self._in_origin[fiber]:
            reach = float(self.reach_of(self._shapes.curves[[fiber]])[0])
            votes[_JOINING] = fibers, vote(gaps, reach)
            votes[_NEAR] = fibers, (gaps < _JOIN_RANGE * reach).astype(np.int64)
        return votes

    def _votes_against(
        self, fiber: int, click: Click, fibers: np.ndarray, gaps: np.ndarray
    ) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        curves, votes = self._shapes.curves, {_AGAINST: (fibers, vote(gaps))}
        if click is None and not self.given.any():
            return votes
        ball = branch_of(curves[fiber], self._sample, None if click is None else np.array(click))
        trimming = np.zeros(len(curves), np.int64)
        if not (ball and ball.clear) and len(near := np.flatnonzero(self.given[fibers])):
            most = int(TRIM_SHARE * np.count_nonzero(self._in_origin))
            near = near[gaps[near] <= min(np.sort(gaps[near])[: most + 1][-1], TRIM_RADIUS)]
            trimming[fibers[near]] = vote(gaps[near])
        if ball:
            nearby = np.union1d(fibers, np.flatnonzero(self._in_origin))
            branch = nearby[passing_distances(curves[nearby], ball.centre[None])[0] < ball.radius]
            apart = distances(curves[[fiber]], curves[branch])[0]
            trimming[branch] = vote(np.minimum(apart, _BRANCH))
            if click is not None and ball.clear:  # the user has shown the fault; the rest is sound
                against = trimming.copy()
                against[fibers] = np.maximum(against[fibers], vote(gaps, _BESIDE_BRANCH))
                votes[_AGAINST] = np.flatnonzero(against), against[against > 0]
        trimmed = np.flatnonzero(trimming)
        return votes | {_TRIMMING: (trimmed, trimming[trimmed])}
