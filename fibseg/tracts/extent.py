"""A tract's possible extent: where it may also run, beside the fibers that are drawn."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from fibseg._base.jit import kernel
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Grid, Volume
from fibseg.tracts.voxels import density

_BALL_SPACING_MM = 1.5
_BESIDE_DRAWN = 0.5  # the support of a place just beside the drawn fibers


@dataclass(frozen=True, eq=False)
class Extent:
    """All places within ``leeway`` of a tract's drawn fibers or of its near misses.

    Attributes
    ----------
    near_misses
        Fibers that some members of the search took for the tract, but too few.
    support
        For each near miss, the share of the members that back it where fewest do.
    leeway
        A coarse image of how many millimetres a fiber may lie from where it was tracked. A near
        miss with no support gets half of it, since two things would have to be wrong at once.
    """

    near_misses: Fibers
    support: np.ndarray
    leeway: Volume

    def keeping(self, kept: np.ndarray) -> "Extent":
        """Return the extent with only the near misses of these numbers, or of this mask."""
        return replace(self, near_misses=self.near_misses.take(kept), support=self.support[kept])

    def balls(self, drawn: Fibers) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the centres, radii and support of the balls that make up the extent."""
        points = np.concatenate([drawn.points, self.near_misses.points])
        support = np.r_[
            np.full(len(drawn.points), _BESIDE_DRAWN),
            np.repeat(self.support, self.near_misses.counts),
        ]
        # Every near miss keeps its own balls, so that dropping one never widens the extent.
        cells = np.floor(drawn.points / _BALL_SPACING_MM).astype(np.int64) @ [1 << 40, 1 << 20, 1]
        kept = np.r_[np.unique(cells, return_index=True)[1], len(drawn.points) : len(points)]
        kept = kept[np.isfinite(points[kept]).all(axis=1)]
        voxels = self.leeway.grid.to_voxels(points[kept]).T
        radii = ndimage.map_coordinates(self.leeway.data, voxels, float, order=1, mode="nearest")
        return points[kept], radii * (1 - _BESIDE_DRAWN + support[kept]), support[kept]

    def distance(self, drawn: Fibers, gaps: Callable[[np.ndarray], np.ndarray]) -> float:
        """Return the least distance to something. ``gaps`` gives that of each of some points."""
        centres, radii, _ = self.balls(drawn)
        return float(max(np.min(gaps(centres) - radii, initial=np.inf), 0))

    def image(self, drawn: Fibers, grid: Grid) -> Volume:
        """Return 1 in the drawn tract, less in the rest of the extent, and 0 outside."""
        return extent_image(self.balls(drawn), drawn, grid)


def extent_image(balls: tuple[np.ndarray, ...], drawn: Fibers, grid: Grid) -> Volume:
    """Return `Extent.image`, from the balls that are at hand already."""
    centres, radii, support = balls
    data = np.zeros(grid.shape, np.float32)
    axes = np.ascontiguousarray(grid.affine[:3, :3], float)
    voxels_a_mm = np.linalg.norm(np.linalg.inv(axes), axis=1)
    _paint(data, grid.to_voxels(centres), radii, support, axes, voxels_a_mm)
    data[density(drawn, np.arange(len(drawn)), grid).data > 0] = 1
    return grid.filled(data)


@kernel(fastmath=True)
def _paint(
    data: np.ndarray,
    centres: np.ndarray,
    radii: np.ndarray,
    support: np.ndarray,
    axes: np.ndarray,
    voxels_a_mm: np.ndarray,
) -> None:
    """Raise the voxels of each ball to its support, which falls to a half at its surface."""
    low, high = np.empty(3, np.int64), np.empty(3, np.int64)
    for ball in range(len(radii)):
        for axis in range(3):
            reach = radii[ball] * voxels_a_mm[axis]
            low[axis] = max(np.ceil(centres[ball, axis] - reach), 0)
            high[axis] = min(np.floor(centres[ball, axis] + reach) + 1, data.shape[axis])
        scale = 1 / radii[ball] ** 2
        for i in range(low[0], high[0]):
            for j in range(low[1], high[1]):
                a, b = i - centres[ball, 0], j - centres[ball, 1]
                for k in range(low[2], high[2]):
                    c, square = k - centres[ball, 2], 0.0
                    for axis in range(3):
                        square += (axes[axis, 0] * a + axes[axis, 1] * b + axes[axis, 2] * c) ** 2
                    if square * scale <= 1:
                        value = support[ball] * (1 - square * scale / 2)
                        data[i, j, k] = max(data[i, j, k], value)
