"""How near fibers pass to a lesion.

A distance runs from anywhere on a fiber to the outer face of the lesion's voxels. It is thus never
more than one between points and voxel centres, and 0 for a fiber that enters the lesion.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fibseg._base.errors import InputError
from fibseg._base.jit import kernel
from fibseg.data.fibers import Fibers
from fibseg.data.regions import Region, Sphere
from fibseg.data.volume import Volume
from fibseg.tracts.selection import closest_on_step, satisfies
from fibseg.tracts.voxels import cropped, first_crossings

_BLOCK = 6  # voxels a side; blocks far from a step are passed over whole


@dataclass(frozen=True, eq=False)
class Approach:
    """Where a set of fibers comes nearest to a lesion, and which of them pass through it."""

    distance: float
    fiber: int
    on_fiber: np.ndarray
    on_lesion: np.ndarray
    through: np.ndarray


class Lesion:
    """A lesion beside one tractogram."""

    def __init__(self, fibers: Fibers, region: Region) -> None:
        self.name = region.name
        self._fibers = fibers
        self._mask: Volume | None = None
        if isinstance(region.shape, Sphere):
            self._prepare_sphere(region.shape)
        else:
            self._prepare_mask(region)

    def approach(self, numbers: np.ndarray) -> Approach | None:
        """Return the nearest approach over all these fibers; None if they have no finite point."""
        numbers = np.asarray(numbers, np.int64)
        through = numbers[self._entry[numbers] >= 0]
        if len(through) and self._mask is not None:
            voxel = np.unravel_index(self._entry[through[0]], self._mask.grid.shape)
            place = self._mask.grid.to_world(np.array(voxel))
            return Approach(0.0, int(through[0]), place, place, through)
        distance, fiber, ends = _nearest(
            self._fibers.points, self._fibers.offsets, numbers, *self._surface
        )
        if fiber < 0:
            return None
        if self._radius:
            share = min(self._radius / distance, 1) if distance else 1
            ends[1] += share * (ends[0] - ends[1])
        return Approach(max(distance - self._radius, 0.0), fiber, ends[0], ends[1], through)

    def _prepare_sphere(self, sphere: Sphere) -> None:
        """Treat the centre as one voxel without size, and take the radius off afterwards."""
        self._radius = float(sphere.radius)
        self.center = np.array(sphere.center, float)
        self.volume_mm3 = 4 / 3 * np.pi * self._radius**3
        self._entry = np.where(satisfies(self._fibers, Region(sphere)), 0, -1)
        self._surface = _in_blocks(self.center[None], np.zeros(1, int), np.zeros((3, 3)))

    def _prepare_mask(self, region: Region) -> None:
        assert not isinstance(region.shape, Sphere)
        mask = cropped(region.shape) if region.shape.data.ndim == 3 else None
        if mask is None or not mask.data.any():
            raise InputError(f"lesion {region.name!r}: choose a 3D mask with voxels other than 0")
        self._mask, self._radius = mask, 0.0
        axes = np.array(mask.affine[:3, :3].T, float, order="C")
        self.center = mask.grid.to_world(np.argwhere(mask.data).mean(axis=0))
        self.volume_mm3 = float(mask.data.sum() * abs(np.linalg.det(axes)))
        self._entry = first_crossings(self._fibers, mask)
        voxels = np.argwhere(mask.data & ~ndimage.binary_erosion(mask.data))
        blocks = np.unique(voxels // _BLOCK, axis=0, return_inverse=True)[1].ravel()
        self._surface = _in_blocks(mask.grid.to_world(voxels), blocks, axes)


def _in_blocks(centers: np.ndarray, blocks: np.ndarray, axes: np.ndarray) -> tuple:
    """Sort voxel centres by block. Each block gets a ball that holds its voxels whole."""
    order = np.argsort(blocks, kind="stable")
    centers = np.ascontiguousarray(centers[order], float)
    _, starts, sizes = np.unique(blocks[order], return_index=True, return_counts=True)
    diagonals = np.array([(1, 1, 1), (1, 1, -1), (1, -1, 1), (-1, 1, 1)]) @ axes
    reach = float(np.linalg.norm(diagonals, axis=1).max() / 2)
    middles = np.add.reduceat(centers, starts) / sizes[:, None]
    spread = np.linalg.norm(centers - np.repeat(middles, sizes, axis=0), axis=1)
    radii = np.maximum.reduceat(spread, starts) + reach
    return centers, np.append(starts, len(centers)), middles, radii, axes, reach


@kernel()
def _nearest(
    points: np.ndarray,
    offsets: np.ndarray,
    numbers: np.ndarray,
    centers: np.ndarray,
    starts: np.ndarray,
    middles: np.ndarray,
    radii: np.ndarray,
    axes: np.ndarray,
    reach: float,
) -> tuple[float, int, np.ndarray]:
    best, best_fiber, best_ends = np.inf, -1, np.zeros((2, 3))
    ends = np.zeros((2, 3))
    for fiber in numbers:
        clear = -np.inf  # the lesion is at least this far from the point that the fiber has reached
        for b in range(offsets[fiber], offsets[fiber + 1]):
            a = max(b - 1, offsets[fiber])
            if not np.isfinite(points[a, 0] + points[a, 1] + points[a, 2]):
                a, clear = b, -np.inf
            square = 0.0
            for axis in range(3):
                square += (np.float64(points[b, axis]) - points[a, axis]) ** 2
            clear -= np.sqrt(square)
            if clear >= best or not np.isfinite(square):
                continue
            clear = np.inf
            for block in range(len(radii)):
                bound = closest_on_step(points, a, b, middles[block])[0] - radii[block]
                clear = min(clear, bound)
                if bound >= best:
                    continue
                for voxel in range(starts[block], starts[block + 1]):
                    if closest_on_step(points, a, b, centers[voxel])[0] - reach < best:
                        gap = _step_to_voxel(points[a], points[b], centers[voxel], axes, ends)
                        if gap < best:
                            best, best_fiber = gap, fiber
                            best_ends[:] = ends
    return best, best_fiber, best_ends


@kernel()
def _step_to_voxel(
    a: np.ndarray, b: np.ndarray, center: np.ndarray, axes: np.ndarray, ends: np.ndarray
) -> float:
    """The distance to a convex body is convex along a step, so halving on its slope finds it."""
    low, high, gap = 0.0, 1.0, 0.0
    for _ in range(24):
        share = 0.5 * (low + high)
        for axis in range(3):
            ends[0, axis] = a[axis] + share * (np.float64(b[axis]) - a[axis])
        _closest_in_voxel(center, axes, ends)
        slope = gap = 0.0
        for axis in range(3):
            slope += (ends[0, axis] - ends[1, axis]) * (b[axis] - a[axis])
            gap += (ends[0, axis] - ends[1, axis]) ** 2
        low, high = (low, share) if slope > 0 else (share, high)
    return np.sqrt(gap)


@kernel()
def _closest_in_voxel(center: np.ndarray, axes: np.ndarray, ends: np.ndarray) -> None:
    """Set ``ends[1]`` to the voxel's point nearest ``ends[0]``; one round, unless it is sheared."""
    ends[1] = center
    u = v = w = 0.0
    for _ in range(50):
        before = u, v, w
        u = _slide(axes[0], u, ends)
        v = _slide(axes[1], v, ends)
        w = _slide(axes[2], w, ends)
        if abs(u - before[0]) + abs(v - before[1]) + abs(w - before[2]) < 1e-6:
            break


@kernel(inline="always")
def _slide(edge: np.ndarray, place: float, ends: np.ndarray) -> float:
    along = square = 0.0
    for axis in range(3):
        along += edge[axis] * (ends[0, axis] - ends[1, axis])
        square += edge[axis] ** 2
    moved = min(max(place + along / square, -0.5), 0.5) if square > 0 else 0.0
    for axis in range(3):
        ends[1, axis] += (moved - place) * edge[axis]
    return moved
