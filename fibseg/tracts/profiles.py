"""Profiles: a map's mean and spread at each position from one end of a bundle to the other."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fibseg._base.threads import spans, thread_map
from fibseg.data.fibers import Fibers
from fibseg.tracts.bundles import Bundle
from fibseg.tracts.positions import (
    POSITIONS,
    Visits,
    even_course,
    own_course,
    runs_backwards,
    visits,
)
from fibseg.tracts.sampling import Sampler, mean_and_sd

_ENDS = (("left", "right"), ("posterior", "anterior"), ("inferior", "superior"))
_CHUNK = 1000  # fibers; so many also decide a bundle's own course and its core
_THINNEST_CORE_MM = 1.0
# The inner two thirds of the fibers weigh alike. A narrower core would rest on a voxel or two.
_CORE_SDS = 1.5


@dataclass(frozen=True, eq=False)
class Profile:
    """A bundle's figures at 100 positions. They are NaN at a position that no fiber reaches.

    Attributes
    ----------
    course
        The line along which the positions lie, evenly spaced.
    anchored
        Whether the course is an atlas's or an example's, so that a position is one place in all.
    counts
        The number of fibers at each position.
    path
        The middle of those fibers, in millimetres.
    mean, sd
        For each map by its name, the mean and spread over the fibers, of which strays weigh less.
        The mean is smoothed along the course by one voxel of the map.
    """

    course: np.ndarray
    anchored: bool
    counts: np.ndarray
    path: np.ndarray
    mean: dict[str, np.ndarray]
    sd: dict[str, np.ndarray]

    @property
    def ends(self) -> tuple[str, str]:
        """The names of the first and the last end, such as inferior and superior."""
        return ends_of(self.course[-1] - self.course[0])

    def reversed(self) -> "Profile":
        mean, sd = ({k: v[::-1] for k, v in part.items()} for part in (self.mean, self.sd))
        course, counts, path = self.course[::-1], self.counts[::-1], self.path[::-1]
        return Profile(course, self.anchored, counts, path, mean, sd)

    def mirroring(self, other: "Profile") -> "Profile":
        """Return this profile so that it runs as its partner on the other side does."""
        mirrored = (other.course - other.course.mean(axis=0)) * (-1, 1, 1)
        own = self.course - self.course.mean(axis=0)
        return self.reversed() if runs_backwards(own[None], mirrored)[0] else self


def ends_of(run: np.ndarray) -> tuple[str, str]:
    """Name the ends of a line, given the way from its first point to its last."""
    axis = int(np.abs(run).argmax())
    low, high = _ENDS[axis]
    return (low, high) if run[axis] >= 0 else (high, low)


def profile(
    fibers: Fibers, bundle: Bundle, maps: Mapping[str, Sampler], axes: np.ndarray
) -> Profile | None:
    """Return the profile of a bundle's usable fibers, if it has any.

    A tract that an atlas or an example named takes its positions from there. Any other bundle
    follows its own centre line, in a direction that the head's ``axes`` decide.
    """
    numbers = bundle.fibers[fibers.lengths[bundle.fibers] > 0]
    if not len(numbers):
        return None
    sample = fibers.take(numbers[:: (len(numbers) - 1) // _CHUNK + 1])
    given = bundle.tract.course if bundle.tract else None
    course = own_course(sample, axes) if given is None else even_course(given)
    sampled = visits(sample, course)
    centres, precisions = _core(sampled, course)

    def add_up(span: slice) -> tuple[np.ndarray, np.ndarray]:
        seen = (
            sampled if len(sample) == len(numbers) else visits(fibers.take(numbers[span]), course)
        )
        at, offsets = seen.positions, seen.points - centres[seen.positions]
        squares = np.einsum("ni,nij,nj->n", offsets, precisions[at], offsets)
        shares = _shares(seen)
        weights = shares * np.exp(-(squares - _CORE_SDS**2).clip(0, 100) / 2)
        sums = []
        for values in (*seen.points.T, *(sampler.at(seen.points) for sampler in maps.values())):
            known = ~np.isnan(values)
            weighted, values = weights * known, np.where(known, values, 0)
            sums.append([np.bincount(at, weighted * values**n, POSITIONS) for n in range(3)])
        return np.bincount(at, shares, POSITIONS), np.array(sums, float)

    counts, sums = zip(*thread_map(add_up, spans(len(numbers), _CHUNK)), strict=True)
    totals = np.sum(sums, axis=0).swapaxes(0, 1)
    means, sds = mean_and_sd(totals)
    spacing = np.linalg.norm(np.diff(course, axis=0), axis=1).mean()
    for row, sampler in enumerate(maps.values(), 3):
        means[row] = _smoothed(means[row], totals[0, row], spacing / sampler.voxel_mm)
    return Profile(
        course,
        given is not None,
        np.rint(np.sum(counts, axis=0)).astype(int),
        means[:3].T,
        dict(zip(maps, means[3:], strict=True)),
        dict(zip(maps, sds[3:], strict=True)),
    )


def _smoothed(means: np.ndarray, weights: np.ndarray, spacing: float) -> np.ndarray:
    """Average along the course, by a Gaussian of one voxel; ``spacing`` is in voxels.

    Positions lie closer than voxels, and finer detail is that of the grid, which no rescan repeats.
    A position without fibers stays empty.
    """
    known, smoothed = weights > 0, means.copy()
    places = spacing * np.flatnonzero(known)
    shares = np.exp(-((places - places[:, None]) ** 2) / 2) * weights[known]
    smoothed[known] = shares @ means[known] / shares.sum(axis=1)
    return smoothed


def _shares(seen: Visits) -> np.ndarray:
    """A fiber counts once at a position, however long it lingers there."""
    keys = seen.fibers * POSITIONS + seen.positions
    return 1 / np.bincount(keys)[keys]


def _core(seen: Visits, course: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the fibers' centre at each position, and the inverse of their covariance there."""
    at, shares = seen.positions, _shares(seen)
    total = np.maximum(np.bincount(at, shares, POSITIONS), 1)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(at, shares * values, POSITIONS) / total

    centres = course + np.column_stack([mean(axis) for axis in (seen.points - course[at]).T])
    offsets = (seen.points - centres[at]).T
    covariances = np.array([[mean(a * b) for a in offsets] for b in offsets]).transpose(2, 0, 1)
    return centres, np.linalg.inv(covariances + _THINNEST_CORE_MM**2 * np.eye(3))
