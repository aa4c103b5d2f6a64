"""Profiles: a map's mean and spread at each position from one end of a bundle to the other."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from fibseg._base.jit import kernel
from fibseg._base.threads import thread_map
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


def profile(fibers: Fibers, bundle: Bundle, maps: Sampler, axes: np.ndarray) -> Profile | None:
    """Return the profile of a bundle's usable fibers, if it has any.

    A tract that an atlas or an example named takes its positions from there. Any other bundle
    follows its own centre line, in a direction that the head's ``axes`` decide.
    """
    numbers = bundle.fibers[fibers.lengths[bundle.fibers] > 0]
    if not len(numbers):
        return None
    parts = (len(numbers) - 1) // _CHUNK + 1
    sample = fibers.take(numbers[::parts])
    given = bundle.tract.course if bundle.tract else None
    course = own_course(sample, axes) if given is None else even_course(given)
    sampled = visits(sample, course)
    centres, precisions = _core(sampled, course)

    def add_up(part: int) -> tuple[np.ndarray, np.ndarray]:
        seen = visits(fibers.take(numbers[part::parts]), course) if part else sampled
        values, sums = maps.at(seen.points), np.zeros((3 + len(maps.names), 3, POSITIONS))
        _add_up(seen.positions, seen.shares, seen.points, values, centres, precisions, sums)
        return np.bincount(seen.positions, seen.shares, POSITIONS), sums

    counts, sums = zip(*thread_map(add_up, range(parts)), strict=True)
    totals = np.sum(sums, axis=0).swapaxes(0, 1)
    means, sds = mean_and_sd(totals)
    spacing = np.linalg.norm(np.diff(course, axis=0), axis=1).mean()
    for row, voxel_mm in enumerate(maps.voxel_mm, 3):
        means[row] = _smoothed(means[row], totals[0, row], spacing / voxel_mm)
    return Profile(
        course,
        given is not None,
        np.rint(np.sum(counts, axis=0)).astype(int),
        means[:3].T,
        dict(zip(maps.names, means[3:], strict=True)),
        dict(zip(maps.names, sds[3:], strict=True)),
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


def _core(seen: Visits, course: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the fibers' centre at each position, and the inverse of their covariance there."""
    at, offsets = seen.positions, (seen.points - course.take(seen.positions, 0)).T.copy()
    total = np.maximum(np.bincount(at, seen.shares, POSITIONS), 1)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(at, seen.shares * values, POSITIONS) / total

    shifts = np.array([mean(axis) for axis in offsets])
    covariances = np.empty((POSITIONS, 3, 3))
    for a, b in combinations_with_replacement(range(3), 2):
        covariance = mean(offsets[a] * offsets[b]) - shifts[a] * shifts[b]
        covariances[:, a, b] = covariances[:, b, a] = covariance
    centres = np.ascontiguousarray(course + shifts.T)
    return centres, np.linalg.inv(covariances + _THINNEST_CORE_MM**2 * np.eye(3))


@kernel()
def _add_up(
    positions: np.ndarray,
    shares: np.ndarray,
    points: np.ndarray,
    values: np.ndarray,
    centres: np.ndarray,
    precisions: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Sum the weights, values and squares at each position: of x, y and z, then of each map."""
    for visit in range(len(positions)):
        at, square = np.uint8(positions[visit]), 0.0
        for a in range(3):
            for b in range(3):
                product = (points[visit, a] - centres[at, a]) * (points[visit, b] - centres[at, b])
                square += precisions[at, a, b] * product
        weight = shares[visit] * np.exp(-min(max(square - _CORE_SDS**2, 0), 100) / 2)
        for row in range(len(sums)):
            value = np.float64(points[visit, row] if row < 3 else values[visit, row - 3])
            if not np.isnan(value):
                sums[row, 0, at] += weight
                sums[row, 1, at] += weight * value
                sums[row, 2, at] += weight * value * value
