"""Segmenting a lesion in 3D from a few strokes inside it and outside.

The random walker runs on the image's voxels. A walk seldom crosses an edge, and at each voxel it
may end at once, on the side that the voxel's brightness and place suggest. That lets a stroke on
one slice speak for all. It runs on coarse voxels first, and then on fine ones at the border found.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from skimage import draw

from fibseg._base.errors import InputError
from fibseg.data.strokes import Stroke
from fibseg.data.volume import Grid, Volume
from fibseg.ensemble.random_walk import probabilities
from fibseg.tracts.voxels import cropped, window

# These were chosen on the painted lesions of benchmarks/lesion_strokes.py.
_STROKE_RADIUS_MM = 1.0
_LOOP_GAP = 0.2  # of its length; a stroke whose ends are nearer is a loop
_LEAST_REACH_MM = 15.0  # the lesion is sought so far around the strokes inside,
_REACH_SHARE = 0.6  # and farther by this share of their span,
_MOST_SPAN_MM = 70.0  # up to this
_COARSE_VOXELS = 70_000
_FINEST_MM = 1.0
_MOST_REFINEMENT = 2.5  # how many fine voxels span a coarse one
_SMOOTHING_MM = 0.7
_WALK_MM = 11.0  # how far a walk goes in level tissue, at log odds of 1
_EDGE = 2.0  # so many times the usual step in brightness is an edge
_LEAK = 0.01  # the weight that is left across the sharpest edge
_NECK_MM = 2.5  # half the width of the thinnest arm that needs no stroke of its own
_MOST_ODDS = 4.0  # the log odds that brightness alone can give
_LEAST_CHANCE = 0.42  # under one half, since a lesion that is too small clears a tract falsely
_ROUNDS = 2
_BINS = 128
_OUTSIDE, _INSIDE, _FREE = 0, 1, -1


class _Level(NamedTuple):
    """The part of the image around the strokes, in voxels of one size."""

    grid: Grid
    values: np.ndarray
    seeds: np.ndarray


def segmented(image: Volume, strokes: Sequence[Stroke]) -> Volume:
    """Return the lesion's mask. Where two strokes cross, the later one holds."""
    box = _box(image, strokes)
    voxel_mm = (np.prod(box.grid.shape * box.grid.voxel_size) / _COARSE_VOXELS) ** (1 / 3)
    fine, coarse = _level(box, voxel_mm / _MOST_REFINEMENT), _level(box, voxel_mm)
    for points, is_inside in strokes:
        if is_inside:
            fine.seeds[tuple(_voxels_within(points, fine.grid).T)] = _INSIDE
        fine.seeds[tuple(_voxels_along(points, fine.grid, _STROKE_RADIUS_MM).T)] = is_inside
    if not (fine.seeds == _INSIDE).any():
        raise InputError("the strokes outside cover all those inside")
    for side in (_OUTSIDE, _INSIDE):
        voxels = coarse.grid.to_voxels(fine.grid.to_world(np.argwhere(fine.seeds == side)))
        last = np.subtract(coarse.grid.shape, 1)
        coarse.seeds[tuple(np.rint(voxels).astype(int).clip(0, last).T)] = side
    beyond = _cut_faces(image.grid, coarse.grid) & (coarse.seeds == _FREE)
    seeds = np.where(beyond, _OUTSIDE, coarse.seeds)
    brightness, nearness = _Brightness(fine), _nearness(coarse.grid, seeds)
    if np.median(np.abs(fine.values[fine.seeds == _INSIDE])):
        seeds[(seeds == _FREE) & (coarse.values == 0)] = _OUTSIDE  # as around a stripped brain
    if not (fine.seeds == _OUTSIDE).any():  # what lies around the strokes must stand for one
        beyond = (nearness.data < 0) & (nearness.data > -0.3)
    brightness.learn(np.zeros(0), coarse.values[beyond])
    for _ in range(_ROUNDS):
        inside = _walk(coarse, seeds, brightness, nearness)
        inside = _whole(_without_necks(inside, coarse), coarse.seeds)
        edge = ndimage.binary_dilation(inside, iterations=2)  # this may yet be lesion
        around = ndimage.binary_dilation(edge, iterations=2) & ~edge
        brightness.learn(coarse.values[inside], coarse.values[around])
    seeds = _settled(coarse.grid.filled(inside), fine)
    return cropped(fine.grid.filled(_whole(_walk(fine, seeds, brightness, nearness), fine.seeds)))


def _box(image: Volume, strokes: Sequence[Stroke]) -> Volume:
    """Return the part of the image in which the lesion is sought."""
    if image.data.ndim != 3:
        raise InputError(
            "strokes segment one grey 3D image", way_out="choose a T1, a FLAIR or the b0"
        )
    grid = image.grid
    inside = [_voxels_along(stroke.points, grid, 0) for stroke in strokes if stroke.inside]
    if not sum(map(len, inside)):
        raise InputError("no stroke inside the lesion lies on the image")
    voxels = np.concatenate(inside)
    span = _span(voxels, grid)
    reach = np.ceil((_LEAST_REACH_MM + _REACH_SHARE * span) / grid.voxel_size).astype(int)
    low = np.maximum(voxels.min(axis=0) - reach, 0)
    high = np.minimum(voxels.max(axis=0) + reach, np.subtract(grid.shape, 1))
    values = image.data[tuple(map(slice, low, high + 1))].astype(np.float32)
    return Volume(np.nan_to_num(values, posinf=0, neginf=0), window(grid, low, high).affine)


def _span(voxels: np.ndarray, grid: Grid) -> float:
    return min(float(np.linalg.norm(np.ptp(voxels, axis=0) * grid.voxel_size)), _MOST_SPAN_MM)


def _level(box: Volume, voxel_mm: float) -> _Level:
    """Average whole numbers of voxels, so that thick slices stay as they are."""
    factors = np.maximum(np.rint(max(voxel_mm, _FINEST_MM) / box.grid.voxel_size), 1).astype(int)
    values = np.pad(box.data, [(0, lack) for lack in -np.array(box.data.shape) % factors], "edge")
    for axis, factor in enumerate(factors):
        shape = values.shape
        values = values.reshape(*shape[:axis], -1, factor, *shape[axis + 1 :]).mean(axis + 1)
    affine = box.affine @ np.diag([*factors, 1.0])
    affine[:3, 3] = box.grid.to_world((factors - 1) / 2)
    grid = Volume(values, affine).grid
    values = ndimage.gaussian_filter(values, _SMOOTHING_MM / grid.voxel_size)
    return _Level(grid, values, np.full(grid.shape, _FREE, np.int8))


def _voxels_along(points: np.ndarray, grid: Grid, radius: float) -> np.ndarray:
    """Return the voxels that a line crosses, and their neighbours within a radius."""
    voxels, most = grid.to_voxels(points), 4 * sum(grid.shape)
    steps = [
        np.linspace(a, b, int(min(2 * np.abs(b - a).max(), most)) + 2) for a, b in pairwise(voxels)
    ]
    crossed = np.rint(np.concatenate([voxels, *steps]).clip(-most, most)).astype(int)
    offsets = np.eye(3, dtype=int)[grid.voxel_size <= radius + 0.01]
    near = (crossed[:, None] + np.vstack([[0, 0, 0], offsets, -offsets])).reshape(-1, 3)
    return near[((near >= 0) & (near < grid.shape)).all(axis=1)]


def _voxels_within(points: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the voxels that a flat line encloses, if it comes back to near where it began."""
    length, middle = np.linalg.norm(np.diff(points, axis=0), axis=1).sum(), points.mean(axis=0)
    if len(points) < 4 or np.linalg.norm(points[0] - points[-1]) >= _LOOP_GAP * length:
        return np.zeros((0, 3), int)
    axes = np.linalg.svd(points - middle, full_matrices=False)[2]
    flat, step = (points - middle) @ axes.T, grid.voxel_size.min() / 2
    if np.ptp(flat[:, 2]) > grid.voxel_size.max() or not grid.contains(points).any():
        return np.zeros((0, 3), int)
    low = flat[:, :2].min(axis=0)
    rows, columns = ((flat[:, :2] - low) / step).T
    pixels = draw.polygon(rows, columns, (4 * max(grid.shape),) * 2)
    within = middle + (low + step * np.transpose(pixels)) @ axes[:2]
    return np.rint(grid.to_voxels(within[grid.contains(within)])).astype(int)


def _cut_faces(image: Grid, part: Grid) -> np.ndarray:
    """Mark the faces of a part beyond which the image goes on. A lesion may reach the others."""
    faces = np.zeros(part.shape, bool)
    for axis in range(3):
        for end, step in ((0, -1), (-1, part.shape[axis])):
            beyond = np.array(part.shape) // 2
            beyond[axis] = step
            np.moveaxis(faces, axis, 0)[end] |= image.contains(part.to_world(beyond))
    return faces


def _nearness(grid: Grid, seeds: np.ndarray) -> Volume:
    """Return the log odds of being inside, by the distances to the seeds alone."""
    inside, outside = (
        ndimage.distance_transform_edt(seeds != side, grid.voxel_size) + 1
        if (seeds == side).any()
        else np.inf
        for side in (_INSIDE, _OUTSIDE)
    )
    span = _span(np.argwhere(seeds == _INSIDE), grid)
    return grid.filled(np.log(np.minimum(outside, _REACH_SHARE * span + 4) / inside))


class _Brightness:
    """How likely each brightness is inside: from the strokes, and from the lesion found so far."""

    def __init__(self, level: _Level) -> None:
        marked = [level.values[level.seeds == side] for side in (_INSIDE, _OUTSIDE)]
        low, high = np.percentile(level.values[::2, ::2, ::2], (0.5, 99.5))
        low, high = marked[0].min(initial=low), marked[0].max(initial=high)
        self._low, self._bin = low, (high - low) / (_BINS - 1) or 1.0
        steps = np.abs(np.diff(level.values, axis=int(level.grid.voxel_size.argmin())))
        steps = steps[steps > 1e-3 * self._bin]  # not those of a blanked background
        self.usual_step = float(np.median(steps)) if len(steps) else 1.0
        self._marked = [self._density(values) for values in marked]

    def learn(self, inside: np.ndarray, outside: np.ndarray) -> None:
        """Weigh these values as much as the strokes'. One never seen is likelier outside."""
        found = self._density(inside), self._density(outside)
        within, beyond = (shares / (shares.sum() or 1) for shares in np.add(self._marked, found))
        rare = 0.0025 / _BINS
        self._odds = np.log((within + rare) / (beyond + 3 * rare)).clip(-_MOST_ODDS, _MOST_ODDS)

    def odds(self, values: np.ndarray) -> np.ndarray:
        return self._odds[self._bins(values)]

    def _bins(self, values: np.ndarray) -> np.ndarray:
        return np.rint((values - self._low) / self._bin).clip(0, _BINS - 1).astype(np.intp)

    def _density(self, values: np.ndarray) -> np.ndarray:
        shares = np.bincount(self._bins(values), minlength=_BINS) / max(len(values), 1)
        return ndimage.gaussian_filter1d(shares, max(self.usual_step / self._bin, 2))


def _walk(
    level: _Level, seeds: np.ndarray, brightness: _Brightness, nearness: Volume
) -> np.ndarray:
    """Mark the voxels from which enough walks end inside. The seeds of each side are one node."""
    free = seeds == _FREE
    count, nodes = int(free.sum()), seeds.astype(np.int32)
    nodes[free] = np.arange(2, count + 2)
    by_place = np.nan_to_num(nearness.sample(level.grid.to_world(np.argwhere(free))))
    odds = brightness.odds(level.values[free]) + by_place
    edges = [(nodes[free], (odds > 0).astype(np.int32), (np.abs(odds) + 0.02) / _WALK_MM**2)]
    for axis, size in enumerate(level.grid.voxel_size):
        node, value, is_free = (np.moveaxis(each, axis, 0) for each in (nodes, level.values, free))
        used = is_free[:-1] | is_free[1:]
        step = (value[:-1][used] - value[1:][used]) / (brightness.usual_step * np.sqrt(size))
        weights = (np.exp(-0.5 * (step / _EDGE) ** 2) + _LEAK) / size**2
        edges.append((node[:-1][used], node[1:][used], weights))
    rows, columns, weights = map(np.concatenate, zip(*edges, strict=True))
    graph = sparse.csr_array((weights, (rows, columns)), (count + 2, count + 2))
    _, chances = probabilities(graph + graph.T, np.r_[_OUTSIDE, _INSIDE, np.full(count, _FREE)])
    return chances[nodes, _INSIDE] > _LEAST_CHANCE


def _settled(coarse: Volume, fine: _Level) -> np.ndarray:
    """Return fine seeds for all but the coarse border, and the places where a stroke disagrees."""
    inside = coarse.data
    unsure = ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside, border_value=1)
    codes = np.where(unsure, _FREE, inside).astype(np.int8) - _FREE  # off the grid is free too
    seeds = coarse.grid.filled(codes).resampled(fine.grid, order=0).data + _FREE
    if (overruled := (fine.seeds != _FREE) & (seeds != _FREE) & (seeds != fine.seeds)).any():
        seeds[ndimage.maximum_filter(overruled, 7)] = _FREE
    return np.where(fine.seeds == _FREE, seeds, fine.seeds)


def _without_necks(inside: np.ndarray, level: _Level) -> np.ndarray:
    """Drop what hangs on by a thin neck alone, such as the fluid in the sulci beside a lesion."""
    size, marked = level.grid.voxel_size, level.seeds == _INSIDE
    solid = ndimage.binary_fill_holes(inside)
    box = ndimage.find_objects(ndimage.binary_dilation(solid).astype(np.uint8))[0]
    neck = max(_NECK_MM, size.min() * 1.01)
    core = ndimage.distance_transform_edt(solid[box], size) > neck
    pieces, _ = ndimage.label(core | marked[box])
    core = np.isin(pieces, pieces[marked[box]])
    kept = np.zeros_like(inside)
    kept[box] = ndimage.distance_transform_edt(~core, size) <= 2 * neck
    return inside & kept


def _whole(inside: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Keep the pieces that a stroke marks, and fill the hollows that none does, such as a core."""
    pieces, _ = ndimage.label(inside)
    inside = np.isin(pieces, pieces[(seeds == _INSIDE) & inside])
    gaps, _ = ndimage.label(np.pad(~inside, 1, constant_values=True))
    beyond, gaps = gaps[0, 0, 0], gaps[1:-1, 1:-1, 1:-1]
    return inside | ~np.isin(gaps, [beyond, *np.unique(gaps[seeds == _OUTSIDE])])
