"""What the members agree on is drawn, and what only some of them found is possible.

A member votes for the cells that its fibers cross, and a fiber has the support of the weakest cell
on its way. So the consensus is one of places, and members need share no fiber.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fibseg._base.jit import kernel
from fibseg.data.fibers import Fibers, offsets_of
from fibseg.data.volume import Grid
from fibseg.tracts.atlas.lattice import box_around
from fibseg.tracts.atlas.members import MEMBERS
from fibseg.tracts.atlas.tissue import Tissue
from fibseg.tracts.voxels import moved

# Shares of the whole vote of all members. A fiber that runs alone reaches neither.
_AGREED, _POSSIBLE = 0.4, 0.018
_CELL_MM, _BLUR_CELLS = 2.5, 0.7
# For a member's whole vote a cell needs so many of its fibers, and this share of the number that
# is usual around it, since a stem is far denser than a fan.
_FEWEST_FOR_VOTE, _SHARE_FOR_VOTE, _AROUND_MM = 1.6, 0.25, 6.0
_BESIDE_MASS = (
    2.0  # so many fibers does one count for, where a mass spreads them and oedema hides them
)
_LEAST_DRAWN = 0.3  # of the fibers; where members agree on fewer, the best of them are drawn
_LEAST_CLEAR = 0.1  # if fewer keep out of fluid, the tract is thinner than the voxels
_TIP_MM = 12.0  # so much of either end may be trimmed
# A fiber is chosen if it has so many points in cells of this size that no chosen one has met.
_OUTLINE = 3, 1.5
_NEAR_MISS = 4, 3.5


@dataclass(frozen=True, eq=False)
class Consensus:
    """The ``drawn`` fibers, and the ``near_misses`` with their ``support``."""

    drawn: Fibers
    near_misses: Fibers
    support: np.ndarray

    @classmethod
    def empty(cls) -> "Consensus":
        return cls(Fibers([]), Fibers([]), np.empty(0, np.float32))

    @classmethod
    def joined(cls, parts: Sequence["Consensus"]) -> "Consensus":
        return cls(
            Fibers.joined([part.drawn for part in parts]),
            Fibers.joined([part.near_misses for part in parts]),
            np.concatenate([part.support for part in parts]),
        )

    def smoothed(self) -> "Consensus":
        """Return the fibers without the jitter of their random steps."""
        return Consensus(_smoothed(self.drawn), _smoothed(self.near_misses), self.support)


def consensus(
    fibers: Fibers,
    wanted: int,
    random: np.random.Generator,
    tissue: Tissue,
    worth: float = 1.0,
    doubted: np.ndarray | np.bool_ = np.False_,
) -> Consensus:
    """Judge fibers that have ``per_fiber["member"]``, each with this ``worth`` in the vote.

    A fair sample of ``wanted`` is drawn, and as many more as fill the tract to its outline. They
    keep to the clear tissue, and none of them is ``doubted``.
    """
    if not len(fibers):
        return Consensus.empty()
    spacing = float(np.mean(np.linalg.norm(np.diff(fibers[0], axis=0), axis=1)))
    backing, tip = _backing(fibers, tissue, spacing, worth), round(_TIP_MM / spacing)
    support = _weakest(backing, fibers.offsets, tip)
    level = min(_AGREED, float(np.quantile(support, 1 - _LEAST_DRAWN)))
    agreed, backed = (support >= level) & ~doubted, backing >= level
    inside = backed & _within(tissue.clear.data, np.linalg.inv(tissue.clear.affine), fibers.points)
    wholly = agreed & (_weakest(inside.astype(np.float32), fibers.offsets, tip) > 0)
    if wholly.sum() >= _LEAST_CLEAR * agreed.sum():
        agreed, backed = wholly, inside
    drawn = _trimmed(fibers, random.permutation(np.flatnonzero(agreed)), backed)
    met = _Cover(fibers, *_OUTLINE).adding(drawn)
    drawn = drawn.take(met | (np.arange(len(drawn)) < wanted))

    least = _POSSIBLE * min(level / _AGREED, worth)
    order = np.argsort(-support, kind="stable")[: (support >= least).sum()]
    others, cover = _trimmed(fibers, order, backing >= least), _Cover(fibers, *_NEAR_MISS)
    cover.adding(drawn)
    near = cover.adding(others)
    return Consensus(drawn, others.take(near), support[order][near].clip(0.01, _AGREED).round(2))


def _backing(fibers: Fibers, tissue: Tissue, spacing: float, worth: float) -> np.ndarray:
    """Return for each point the share of the members that vote for its place."""
    grid = _box_of(fibers, _CELL_MM)
    cells = _cells_of(fibers, grid)
    counts = np.bincount(cells, minlength=np.prod(grid.shape)).reshape(grid.shape).astype("f4")
    squares, total = (
        ndimage.gaussian_filter(counts**n, _AROUND_MM / _CELL_MM, truncate=2) for n in (2, 1)
    )
    usual = squares / (total + 1e-6) * spacing / _CELL_MM / MEMBERS
    weights = worth / np.maximum(_SHARE_FOR_VOTE * usual, _FEWEST_FOR_VOTE)
    crossed = counts > 0
    weights[crossed] *= np.where(
        tissue.near_mass(grid.to_world(np.argwhere(crossed))), _BESIDE_MASS, 1
    )
    votes, members = np.zeros(grid.shape, np.float32), fibers.per_fiber["member"]
    order = np.argsort(members, kind="stable")
    last = np.full(votes.size, -1, np.int32), np.zeros(votes.size, np.float32)
    _vote(cells, fibers.offsets, order, members, weights.ravel(), *last, votes.ravel())
    votes = ndimage.gaussian_filter(votes / MEMBERS, _BLUR_CELLS, truncate=2)
    return _sampled(votes, fibers.points, grid.affine[:3, 3])


class _Cover:
    """Chooses the fibers that go where none went before, within the box of ``everything``."""

    def __init__(self, everything: Fibers, fewest_points: int, cell_mm: float) -> None:
        self._grid, self._fewest = _box_of(everything, cell_mm), fewest_points
        self._met = np.zeros(np.prod(self._grid.shape), np.bool_)

    def adding(self, fibers: Fibers) -> np.ndarray:
        return _cover(_cells_of(fibers, self._grid), fibers.offsets, self._met, self._fewest)


def _box_of(fibers: Fibers, cell: float) -> Grid:
    corners = np.array([[axis.min(), axis.max()] for axis in fibers.points.T]).T
    return box_around(corners, cell, 3 * cell)


def _cells_of(fibers: Fibers, grid: Grid) -> np.ndarray:
    return _cells(fibers.points, grid.affine[:3, 3].copy(), grid.affine[0, 0], grid.shape)


def _smoothed(fibers: Fibers) -> Fibers:
    points, tips = fibers.points, np.r_[fibers.offsets[:-1], fibers.offsets[1:] - 1]
    smooth = (np.roll(points, 1, axis=0) + points + np.roll(points, -1, axis=0)) / 3
    smooth[tips] = points[tips]
    return Fibers.from_flat(smooth, fibers.offsets)


def _trimmed(fibers: Fibers, numbers: np.ndarray, backed: np.ndarray) -> Fibers:
    """Return these fibers as far to both sides of their middle as their points are backed."""
    points, counts = np.empty_like(fibers.points), np.empty(len(numbers), np.int64)
    used = _trim(fibers.points, fibers.offsets, numbers, backed, points, counts)
    return Fibers.from_flat(points[:used], offsets_of(counts))


@kernel(fastmath=True)
def _cells(points: np.ndarray, corner: np.ndarray, size: float, shape: tuple) -> np.ndarray:
    cells = np.empty(len(points), np.int32)
    for row in range(len(points)):
        cells[row] = 0
        for axis in range(3):
            index = int((points[row, axis] - corner[axis]) / size + 0.5)
            cells[row] = cells[row] * shape[axis] + index
    return cells


@kernel(fastmath=True)
def _vote(
    cells: np.ndarray,
    offsets: np.ndarray,
    order: np.ndarray,
    members: np.ndarray,
    weights: np.ndarray,
    visitor: np.ndarray,
    given: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Add its weight to a cell for each fiber, up to 1 for each member, taken in turn.

    ``visitor`` is each cell's last fiber, and ``given`` what that one's member has added there.
    """
    for fiber in order:
        for row in range(offsets[fiber], offsets[fiber + 1]):
            cell = cells[row]
            if visitor[cell] != fiber:
                if visitor[cell] < 0 or members[visitor[cell]] != members[fiber]:
                    given[cell] = 0
                more = min(weights[cell], 1 - given[cell])
                visitor[cell] = fiber
                given[cell] += more
                votes[cell] += more


@kernel(fastmath=True)
def _sampled(votes: np.ndarray, points: np.ndarray, corner: np.ndarray) -> np.ndarray:
    """Interpolate linearly, in a fifth of the time that scipy needs."""
    values = np.empty(len(points), np.float32)
    for row in range(len(points)):
        x, y = (points[row, 0] - corner[0]) / _CELL_MM, (points[row, 1] - corner[1]) / _CELL_MM
        z, total = (points[row, 2] - corner[2]) / _CELL_MM, 0.0
        for side in range(8):
            i, j, k = int(x) + (side >> 2), int(y) + (side >> 1 & 1), int(z) + (side & 1)
            total += (1 - abs(x - i)) * (1 - abs(y - j)) * (1 - abs(z - k)) * votes[i, j, k]
        values[row] = total
    return values


@kernel()
def _within(mask: np.ndarray, to_voxels: np.ndarray, points: np.ndarray) -> np.ndarray:
    inside, (nx, ny, nz) = np.empty(len(points), np.bool_), mask.shape
    for row in range(len(points)):
        x, y, z = moved(to_voxels, points, row)
        in_box = -0.5 <= x < nx - 0.5 and -0.5 <= y < ny - 0.5 and -0.5 <= z < nz - 0.5
        inside[row] = in_box and mask[int(x + 0.5), int(y + 0.5), int(z + 0.5)]
    return inside


@kernel()
def _weakest(backing: np.ndarray, offsets: np.ndarray, tip: int) -> np.ndarray:
    support = np.empty(len(offsets) - 1, np.float32)
    for fiber in range(len(support)):
        support[fiber] = 1
        spared = min(tip, (offsets[fiber + 1] - offsets[fiber]) // 5)
        for row in range(offsets[fiber] + spared, offsets[fiber + 1] - spared):
            support[fiber] = min(support[fiber], backing[row])
    return support


@kernel()
def _trim(
    points: np.ndarray,
    offsets: np.ndarray,
    numbers: np.ndarray,
    backed: np.ndarray,
    trimmed: np.ndarray,
    counts: np.ndarray,
) -> int:
    used = 0
    for place, fiber in enumerate(numbers):
        first = last = (offsets[fiber] + offsets[fiber + 1]) // 2
        while first > offsets[fiber] and backed[first - 1]:
            first -= 1
        while last < offsets[fiber + 1] and backed[last]:
            last += 1
        counts[place] = last - first
        for row in range(first, last):
            for axis in range(3):
                trimmed[used, axis] = points[row, axis]
            used += 1
    return used


@kernel()
def _cover(cells: np.ndarray, offsets: np.ndarray, met: np.ndarray, fewest: int) -> np.ndarray:
    chosen = np.empty(len(offsets) - 1, np.bool_)
    for fiber in range(len(chosen)):
        new = 0
        for row in range(offsets[fiber], offsets[fiber + 1]):
            new += not met[cells[row]]
        chosen[fiber] = new >= fewest
        if chosen[fiber]:
            for row in range(offsets[fiber], offsets[fiber + 1]):
                met[cells[row]] = True
    return chosen
