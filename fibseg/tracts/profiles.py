"""Profiles: a map's mean and spread at each position from one end of a bundle to the other."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fibseg._base.threads import spans, thread_map
from fibseg.data.fibers import Fibers
from fibseg.tracts.mcpd import resample
from fibseg.tracts.sampling import Sampler, mean_and_sd

POSITIONS = 100

_ENDS = (("left", "right"), ("posterior", "anterior"), ("inferior", "superior"))
_ROUNDS = 20
_GUIDES = 500  # fibers that decide which way the bundle runs


@dataclass(frozen=True, eq=False)
class Profile:
    """``path`` is the mean fiber; ``mean`` and ``sd`` hold a value for each of its points."""

    path: np.ndarray
    mean: dict[str, np.ndarray]
    sd: dict[str, np.ndarray]

    @property
    def ends(self) -> tuple[str, str]:
        """The names of the first and the last end, such as inferior and superior."""
        run = self.path[-1] - self.path[0]
        axis = int(np.abs(run).argmax())
        low, high = _ENDS[axis]
        return (low, high) if run[axis] >= 0 else (high, low)

    def reversed(self) -> "Profile":
        mean, sd = ({k: v[::-1] for k, v in part.items()} for part in (self.mean, self.sd))
        return Profile(self.path[::-1], mean, sd)

    def mirroring(self, other: "Profile") -> "Profile":
        """Return this profile so that it runs as its partner on the other side does."""
        mirrored = (other.path - other.path.mean(axis=0)) * (-1, 1, 1)
        own = self.path - self.path.mean(axis=0)
        return self.reversed() if _runs_backwards(own[None], mirrored)[0] else self


def profile(fibers: Fibers, numbers: np.ndarray, maps: Mapping[str, Sampler]) -> Profile | None:
    """Return the profile of the usable ones of these fibers, if there are any.

    It runs towards right, anterior or superior, whichever parts the bundle's ends most.
    """
    numbers = numbers[fibers.lengths[numbers] > 0]
    if not len(numbers):
        return None
    guide = _guide(fibers.take(numbers[:: len(numbers) // _GUIDES + 1]))

    def add_up(span: slice) -> tuple[np.ndarray, np.ndarray]:
        curves = _oriented(resample(fibers.take(numbers[span]), POSITIONS), guide)
        sums = np.zeros((len(maps), 3, POSITIONS))
        for row, sampler in enumerate(maps.values()):
            values = sampler.at(curves)
            known = ~np.isnan(values)
            values[~known] = 0
            sums[row] = known.sum(axis=0), values.sum(axis=0), (values**2).sum(axis=0)
        return curves.sum(axis=0, dtype=float), sums

    paths, sums = zip(*thread_map(add_up, spans(len(numbers), 2000)), strict=True)
    spreads = dict(zip(maps, map(mean_and_sd, np.sum(sums, axis=0)), strict=True))
    result = Profile(
        np.sum(paths, axis=0) / len(numbers),
        {name: mean for name, (mean, _) in spreads.items()},
        {name: sd for name, (_, sd) in spreads.items()},
    )
    return result if result.ends in _ENDS else result.reversed()


def _guide(fibers: Fibers) -> np.ndarray:
    """Return a mean fiber, starting from a long one that is not the odd longest."""
    curves = resample(fibers, POSITIONS)
    guide = curves[np.argsort(fibers.lengths, kind="stable")[3 * len(fibers) // 4]]
    for _ in range(_ROUNDS):
        before, guide = guide, _oriented(curves, guide).mean(axis=0)
        if np.array_equal(before, guide):
            break
    return guide


def _runs_backwards(curves: np.ndarray, guide: np.ndarray) -> np.ndarray:
    """Tell whether a curve is nearer the guide when it is reversed, at 12 even positions."""
    few, guide = curves[:, ::9], resample(Fibers([guide]), 12)[0]
    along, against = (np.linalg.norm(few - g, axis=2).sum(axis=1) for g in (guide, guide[::-1]))
    return against < along


def _oriented(curves: np.ndarray, guide: np.ndarray) -> np.ndarray:
    backwards = _runs_backwards(curves, guide)
    curves[backwards] = curves[backwards, ::-1]
    return curves
