"""Painting a mask on slices at any angle, and filling it between a few painted slices."""

from collections.abc import Iterable
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from fibseg.data.volume import Volume
from fibseg.tracts.voxels import cropped, window


class Brush(NamedTuple):
    """A disc in a slice that has this normal and thickness. Lengths are in millimetres."""

    radius: float
    normal: np.ndarray
    thickness: float
    erases: bool = False


def with_stroke(mask: Volume, start: np.ndarray, end: np.ndarray, brush: Brush) -> Volume:
    """Return a mask with a stroke between two points of a slice. Its box grows as needed.

    The stroke takes the voxels that lie in the slice, and all that its middle plane cuts.
    """
    radius, normal, thickness, erases = brush
    reach = radius + thickness + mask.grid.voxel_size.sum()
    cube = reach * np.array(list(product((-1, 1), repeat=3)))
    mask, box, centers = _grown(mask, np.concatenate([start + cube, end + cube]))
    offsets, step = centers - start, end - start
    height = offsets @ normal
    offsets -= height[..., None] * normal
    along = np.clip(offsets @ step / (step @ step + 1e-12), 0, 1)
    gaps = np.linalg.norm(offsets - along[..., None] * step, axis=-1)
    half_layer = max(np.abs(normal @ mask.affine[:3, :3]).sum(), thickness) / 2 + 1e-6
    radius = max(radius, float(mask.grid.voxel_size.min()) * 0.71)  # never between the voxels
    mask.data[box][(gaps <= radius) & (np.abs(height) <= half_layer)] = not erases
    return cropped(mask)


def filled_between(mask: Volume, normal: np.ndarray, heights: Iterable[float]) -> Volume:
    """Return a mask that is also filled from each of these slices to the next.

    A slice lies where ``point @ normal`` is its height, and empty ones are passed over. Each
    outline glides into the next: their signed distance maps are laid centre on centre and blended.
    No voxel is taken away.
    """
    mask = cropped(mask)
    if not mask.data.any():
        return mask
    across = np.linalg.svd(normal[None])[2][1:]
    step = mask.grid.voxel_size.min() / 2
    inside = mask.grid.to_world(np.argwhere(mask.data))
    rim = 2 * mask.grid.voxel_size.sum()
    low, high = (inside @ across.T).min(axis=0) - rim, (inside @ across.T).max(axis=0) + rim
    places = np.moveaxis(np.indices(((high - low) / step).astype(int) + 1), 0, -1)
    plane = (low + step * places) @ across
    sections = []
    for height in sorted(set(heights)):
        voxels = np.moveaxis(mask.grid.to_voxels(plane + height * normal), -1, 0)
        section = ndimage.map_coordinates(mask.data, voxels, order=0, mode="grid-constant")
        if section.any():
            edt = ndimage.distance_transform_edt
            sections.append((height, edt(section) - edt(~section), places[section].mean(axis=0)))
    mask, box, centers = _grown(mask, inside, rim=2)
    levels, flat = centers @ normal, (centers @ across.T - low) / step
    for (bottom, lower, first), (top, upper, second) in pairwise(sections):
        between = (levels > bottom) & (levels < top)
        share = ((levels[between] - bottom) / (top - bottom))[:, None]
        shift = second - first
        below, above = (
            ndimage.map_coordinates(depth, (flat[between] + by * shift).T, order=1, mode="nearest")
            for depth, by in ((lower, -share), (upper, 1 - share))
        )
        mask.data[box][between] |= below + share[:, 0] * (above - below) > 0
    return cropped(mask)


def _grown(
    mask: Volume, points: np.ndarray, rim: int = 0
) -> tuple[Volume, tuple[slice, ...], np.ndarray]:
    """Return a copy that also covers these points, the box around them, and its voxels' centres."""
    voxels = mask.grid.to_voxels(points)
    low = np.floor(voxels.min(axis=0)).astype(int) - rim
    high = np.ceil(voxels.max(axis=0)).astype(int) + rim
    before, after = (-low).clip(0), (high + 1 - mask.grid.shape).clip(0)
    data = np.pad(mask.data != 0, np.stack([before, after], axis=1))
    part = window(mask.grid, low, high)
    return (
        Volume(data, window(mask.grid, -before, -before).affine),
        tuple(map(slice, low + before, high + before + 1)),
        part.to_world(np.moveaxis(np.indices(part.shape), 0, -1)),
    )
