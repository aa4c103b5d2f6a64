"""How near fibers pass to a lesion.

A distance runs from anywhere on a fiber to the outer face of the lesion's voxels. It is thus never
more than one between points and voxel centres, and 0 for a fiber that enters the lesion.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from fibseg._base.errors import InputError
from fibseg._base.jit import kernel, subroutine
from fibseg.data.fibers import Fibers
from fibseg.data.lesion_kinds import OEDEMA
from fibseg.data.regions import Region, Sphere
from fibseg.data.volume import Grid, Volume
from fibseg.tracts.cutting import contains
from fibseg.tracts.extent import Extent
from fibseg.tracts.known_distances import digest, measured_once
from fibseg.tracts.lesion_size import Size, size_of
from fibseg.tracts.selection import closest_on_step, satisfies
from fibseg.tracts.voxels import cropped, first_crossings, window

TOUCHES, IN_MARGIN, IN_OEDEMA, NEAR_OEDEMA = "touches", "in margin", "in oedema", "near oedema"
RISKS = (TOUCHES, IN_MARGIN, IN_OEDEMA, NEAR_OEDEMA)  # the gravest first

_ROBUST_SHARE, _ROBUST_COUNT = 0.01, 3  # so many fibers must come within the robust distance
_FEWEST_FOR_ROBUST = 5
_BLOCK = 6  # voxels a side; blocks far from a step are passed over whole


@dataclass(frozen=True, eq=False)
class Approach:
    """How near a set of fibers comes to a lesion.

    Attributes
    ----------
    distance, fiber
        The least distance in millimetres, and the number of a fiber that comes so near.
    on_fiber, on_lesion
        The two points between which that distance runs.
    through, in_margin
        The numbers of the fibers that enter the lesion, and of all within its safety margin.
    robust_distance
        The distance that 1% of the fibers come within, and at least three, so that no single stray
        decides it. NaN for under five fibers.
    possible_distance
        The least distance of the tract's possible extent. NaN where no extent is known.
    kind
        That of the lesion.
    """

    distance: float
    fiber: int
    on_fiber: np.ndarray
    on_lesion: np.ndarray
    through: np.ndarray
    in_margin: np.ndarray
    robust_distance: float
    possible_distance: float = np.nan
    kind: str = ""


class Lesion:
    """A lesion beside one tractogram."""

    def __init__(self, fibers: Fibers, region: Region, margin: float = 0.0) -> None:
        self.name, self.shape, self.margin = region.name, region.shape, float(margin)
        self.kind, self._fibers = region.kind, fibers
        self._mask: Volume | None = None
        if isinstance(region.shape, Sphere):
            self._prepare_sphere(region.shape)
        else:
            self._prepare_mask(region)

    @cached_property
    def size(self) -> Size:
        return size_of(self.shape)

    def approach(self, numbers: np.ndarray, extent: Extent | None = None) -> Approach | None:
        """Return the nearest approach over all these fibers; None if they have no finite point."""
        numbers = np.asarray(numbers, np.int64)
        measure = partial(self._measure, numbers, extent)
        return measured_once(measure, self._fibers, numbers, extent, self._target)

    @cached_property
    def _target(self) -> tuple[bytes, str, float]:
        mask = self._mask
        place = (mask.data, mask.affine) if mask else (np.append(self.center, self._radius),)
        return digest(*place), self.kind, self.margin

    def _measure(self, numbers: np.ndarray, extent: Extent | None) -> Approach | None:
        numbers = np.array(numbers, np.int64)  # any other kind of array would be compiled for anew
        own = self._fibers.take(numbers)
        if self._mask is None:
            entries = np.where(satisfies(own, Region(self.shape)), 0, -1)
        else:
            entries = first_crossings(own, self._mask)
        enters = entries >= 0
        through, rank = numbers[enters], max(_ROBUST_COUNT, math.ceil(_ROBUST_SHARE * len(numbers)))
        gaps = np.where(enters & (self._mask is not None), 0.0, np.inf)
        # Like the flag, the margin takes in every distance that is printed as within it.
        within = self._radius + rounded_down(self.margin) + 0.1 - 1e-7 if self.margin else -1.0
        lowest = np.where(np.arange(rank) < np.count_nonzero(gaps == 0), 0, np.inf)
        fiber, ends = _nearest(
            self._fibers.points, self._fibers.offsets, numbers, gaps, lowest, within, *self._surface
        )
        if len(through) and self._mask is not None:
            fiber, ends = _typical_entry(through, entries[enters], self._mask.grid)
        if fiber < 0:
            return None
        if self._radius:
            ends[1] += self._radius / max(gaps.min(), self._radius) * (ends[0] - ends[1])
        in_margin = numbers[enters | (gaps <= within)]
        gaps = np.maximum(np.sort(gaps) - self._radius, 0.0)
        has_robust = len(gaps) >= _FEWEST_FOR_ROBUST and np.isfinite(gaps[rank - 1])
        robust = float(gaps[rank - 1]) if has_robust else np.nan
        least = float(gaps[0])
        possible = np.nan if extent is None else self._possible_distance(own, extent, least)
        return Approach(
            least, fiber, ends[0], ends[1], through, in_margin, robust, possible, self.kind
        )

    def _possible_distance(self, own: Fibers, extent: Extent, drawn: float) -> float:
        if drawn == 0:
            return 0.0
        reach = drawn + float(extent.leeway.data.max())
        return min(drawn, extent.distance(own, lambda points: self._gaps(points, reach)))

    def _gaps(self, points: np.ndarray, reach: float) -> np.ndarray:
        """Return each point's distance from the lesion; infinite where that is beyond ``reach``."""
        to_center = np.linalg.norm(points - self.center, axis=1)
        if self._mask is None:
            return to_center - self._radius
        tree, size = self._rim, self._mask.grid.voxel_size
        radius = np.linalg.norm(tree.data - self.center, axis=1).max() + size.sum()
        gaps, near = np.full(len(points), np.inf), np.flatnonzero(to_center < reach + radius)
        to_rim, nearest = tree.query(points[near], distance_upper_bound=reach + size.sum())
        near, nearest = near[np.isfinite(to_rim)], nearest[np.isfinite(to_rim)]
        ends = (self._mask.grid.to_voxels(each) for each in (points[near], tree.data[nearest]))
        gaps[near] = np.linalg.norm((np.abs(np.subtract(*ends)) - 0.5).clip(0) * size, axis=1)
        around = np.flatnonzero(to_center < radius)
        gaps[around[contains(self._mask, points[around])]] = 0
        return gaps

    @cached_property
    def _rim(self) -> KDTree:
        return KDTree(self._surface[0])

    def _prepare_sphere(self, sphere: Sphere) -> None:
        """Treat the centre as one voxel without size, and take the radius off afterwards."""
        self._radius = float(sphere.radius)
        self.center = np.array(sphere.center, float)
        self.volume_mm3 = 4 / 3 * np.pi * self._radius**3

    def _prepare_mask(self, region: Region) -> None:
        assert not isinstance(region.shape, Sphere)
        mask = cropped(region.shape) if region.shape.data.ndim == 3 else None
        if mask is None or not mask.data.any():
            raise InputError(f"lesion {region.name!r}: choose a 3D mask with voxels other than 0")
        self._mask, self._radius = mask, 0.0
        self.center = mask.grid.to_world(np.argwhere(mask.data).mean(axis=0))
        self.volume_mm3 = float(mask.data.sum() * abs(np.linalg.det(mask.affine[:3, :3].T)))

    @cached_property
    def _surface(self) -> tuple:
        if (mask := self._mask) is None:
            return _in_blocks(self.center[None], np.zeros(1, int), np.zeros((3, 3)))
        voxels = np.argwhere(mask.data & ~ndimage.binary_erosion(mask.data))
        blocks = np.asarray(np.ravel_multi_index(tuple(voxels.T // _BLOCK), mask.grid.shape))
        axes = np.array(mask.affine[:3, :3].T, float, order="C")
        return _in_blocks(mask.grid.to_world(voxels), blocks, axes)


def _typical_entry(through: np.ndarray, entries: np.ndarray, grid: Grid) -> tuple[int, np.ndarray]:
    """Return the fiber that enters in the midst of the others, and twice its place."""
    places = grid.to_world(np.transpose(np.unravel_index(entries, grid.shape)))
    typical = np.linalg.norm(places - np.median(places, axis=0), axis=1).argmin()
    return int(through[typical]), places[[typical, typical]]


def mask_on(shape: Sphere | Volume, grid: Grid, margin: float = 0.0) -> Volume:
    """Return the voxels of a grid whose centres lie in a lesion, or within ``margin`` of it.

    A lesion so small that it holds no centre gets the voxels that it lies in.
    """
    if isinstance(shape, Sphere):
        middles, reach = np.array([shape.center], float), shape.radius + margin
    else:
        shape = cropped(shape)
        middles = shape.grid.to_world(np.argwhere(shape.data))
        reach = shape.grid.voxel_size.sum() / 2 + margin
    inside = np.zeros(grid.shape, bool)
    if not len(middles):
        return Volume(inside, grid.affine)
    bounds = zip(middles.min(axis=0) - reach, middles.max(axis=0) + reach, strict=True)
    corners = grid.to_voxels(np.array(list(product(*bounds))))
    low, high = np.clip(
        [corners.min(axis=0), corners.max(axis=0) + 1], 0, np.subtract(grid.shape, 1)
    )
    low, high = low.astype(int), high.astype(int)
    box = window(grid, low, high)
    points = box.to_world(np.moveaxis(np.indices(box.shape), 0, -1))
    if isinstance(shape, Sphere):
        found = np.linalg.norm(points - shape.center, axis=-1) <= reach
    else:
        found = shape.resampled(box, order=0).data.copy()
        if margin:
            found[~found] = _are_near(points[~found], shape, margin)
    inside[tuple(map(slice, low, high + 1))] = found
    if not found.any():
        voxels = np.floor(grid.to_voxels(middles[grid.contains(middles)]) + 0.5).astype(int)
        inside[tuple(voxels.T)] = True
    return Volume(inside, grid.affine)


def _are_near(points: np.ndarray, mask: Volume, margin: float) -> np.ndarray:
    """Tell which points lie within ``margin`` of the outer face of a mask's voxels."""
    grid, rim = mask.grid, np.argwhere(mask.data & ~ndimage.binary_erosion(mask.data))
    tree, reach = KDTree(grid.to_world(rim)), margin + np.linalg.norm(grid.voxel_size) / 2
    to_centre = tree.query(points, distance_upper_bound=reach + 1e-6)[0]
    near = to_centre <= margin
    unsure = np.isfinite(to_centre) & ~near  # the nearest face need not be the nearest centre's
    candidates = tree.query(points[unsure], range(1, min(len(rim), 8) + 1))[1]
    beyond = np.abs(grid.to_voxels(points[unsure])[:, None] - rim[candidates]) - 0.5
    gaps = np.linalg.norm(np.maximum(beyond, 0) * grid.voxel_size, axis=-1)
    near[unsure] = gaps.min(axis=1) <= margin + 1e-6
    return near


def risk_of(near: Approach | None, margin: float) -> str:
    """Return the flag of an approach: one of `RISKS`, or none.

    It goes by the distance as it is printed, so that no 0.0 mm is ever left unflagged.
    """
    return "" if near is None else flag_of(near.distance, margin, near.kind)


def possible_risk_of(near: Approach | None, margin: float) -> str:
    """Return the same flag for the possible extent; none where that is unknown."""
    return "" if near is None else flag_of(near.possible_distance, margin, near.kind)


def flag_of(distance: float, margin: float, kind: str = "") -> str:
    inside, beside = (IN_OEDEMA, NEAR_OEDEMA) if kind == OEDEMA else (TOUCHES, IN_MARGIN)
    if (shown := rounded_down(distance)) == 0:
        return inside
    return beside if shown <= margin else ""


def gravity(near: Approach, margin: float) -> tuple[int, float]:
    """Sort approaches by their flag and then by distance, so that oedema hides no tumour."""
    flag = risk_of(near, margin)
    return RISKS.index(flag) if flag else len(RISKS), near.distance


def rounded_down(distance: float) -> float:
    """Round to 0.1 mm, so that a printed distance is never wider than the measured one."""
    return float(np.floor(distance * 10 + 1e-6) / 10)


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
    gaps: np.ndarray,
    least: np.ndarray,
    margin: float,
    centers: np.ndarray,
    starts: np.ndarray,
    middles: np.ndarray,
    radii: np.ndarray,
    axes: np.ndarray,
    reach: float,
) -> tuple[int, np.ndarray]:
    """Fill in the fibers' ``gaps`` that are not 0 already; return the nearest fiber and its points.

    As many gaps as ``least`` holds are exact. Any other only tells if it is within ``margin``.
    """
    best, best_fiber, rank = np.inf, -1, len(least)
    best_ends, ends = np.empty((2, 3)), np.empty((2, 3))
    for place, fiber in enumerate(numbers):
        if gaps[place] == 0:
            continue
        limit = max(least[-1], margin + 1e-9)  # only a gap below this tells anything new
        clear = -np.inf  # the lesion is at least this far from the point that the fiber has reached
        for b in range(offsets[fiber], offsets[fiber + 1]):
            a = max(b - 1, offsets[fiber])
            if not np.isfinite(points[a, 0] + points[a, 1] + points[a, 2]):
                a, clear = b, -np.inf
            square = 0.0
            for axis in range(3):
                square += (np.float64(points[b, axis]) - points[a, axis]) ** 2
            clear -= np.sqrt(square)
            if clear >= limit or not np.isfinite(square):
                continue
            clear = np.inf
            for block in range(len(radii)):
                bound = closest_on_step(points, a, b, middles[block])[0] - radii[block]
                clear = min(clear, bound)
                if bound >= limit:
                    continue
                for voxel in range(starts[block], starts[block + 1]):
                    if closest_on_step(points, a, b, centers[voxel])[0] - reach < limit:
                        gap = _step_to_voxel(points[a], points[b], centers[voxel], axes, ends)
                        if gap < limit:
                            gaps[place], limit = gap, min(gap, least[-1])
                        if gap < best:
                            best, best_fiber = gap, fiber
                            for end in range(2):
                                for axis in range(3):
                                    best_ends[end, axis] = ends[end, axis]
        if gaps[place] < least[-1]:
            at = rank - 1
            while at and least[at - 1] > gaps[place]:
                least[at], at = least[at - 1], at - 1
            least[at] = gaps[place]
    return best_fiber, best_ends


@subroutine()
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


@subroutine()
def _closest_in_voxel(center: np.ndarray, axes: np.ndarray, ends: np.ndarray) -> None:
    """Set ``ends[1]`` to the voxel's point nearest ``ends[0]``; one round, unless it is sheared."""
    for axis in range(3):
        ends[1, axis] = center[axis]
    u = v = w = 0.0
    for _ in range(50):
        before = u, v, w
        u = _slide(axes[0], u, ends)
        v = _slide(axes[1], v, ends)
        w = _slide(axes[2], w, ends)
        if abs(u - before[0]) + abs(v - before[1]) + abs(w - before[2]) < 1e-6:
            break


@subroutine(forceinline=True)
def _slide(edge: np.ndarray, place: float, ends: np.ndarray) -> float:
    along = square = 0.0
    for axis in range(3):
        along += edge[axis] * (ends[0, axis] - ends[1, axis])
        square += edge[axis] ** 2
    moved = min(max(place + along / square, -0.5), 0.5) if square > 0 else 0.0
    for axis in range(3):
        ends[1, axis] += (moved - place) * edge[axis]
    return moved
