"""Carrying a mask from a scan as it was acquired to where the corrected scan shows its tissue."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from fibseg.data.maps import SCAN_ROLE
from fibseg.data.volume import Grid, Volume

REVERSE_ROLE = "reverse"
# By the series that a mask was drawn on, the map that says where that series shows each point.
FIELD_ROLES = {SCAN_ROLE: "distortion", REVERSE_ROLE: "distortion_reversed"}

# Unwarped maps lie this far off the raw scan's grid along each axis. That is too little to matter,
# and a mask inherits it from the image that it is drawn on, which tells the two apart.
_MARK_MM = 5e-4
_ROUNDING_MM = 1.5e-4  # of a header's single precision

_NEGLIGIBLE_MM = 0.5
_FINEST_MM, _COARSEST_MM, _STEPS_ACROSS = 0.4, 1.0, 60


class SeriesPlace(NamedTuple):
    """How one acquired series lies to the corrected scan.

    ``role`` names its polarity in `FIELD_ROLES`. The two poses take a point of the corrected scan
    to where the head had it in the series' first volume, and on average in its weighted ones.
    """

    role: str
    first_pose: list[list[float]]
    weighted_pose: list[list[float]]


def grid_for_unwarped(grid: Grid) -> Grid:
    """Return the grid for the unwarped maps of a scan on this one."""
    return replace(grid, affine=from_matvec(np.eye(3), np.full(3, _MARK_MM)) @ grid.affine)


def has_grid_of_maps(mask: Grid, maps: Grid) -> bool:
    return _is_off_by(mask, maps, 0)


def has_grid_before_unwarping(mask: Grid, maps: Grid) -> bool:
    return _is_off_by(mask, maps, -_MARK_MM)


def unwarped(mask: Volume, field: Volume) -> Volume:
    """``field`` has the RAS+ millimetres from each true point to where the mask's image has it."""
    parts = np.moveaxis(field.data, -1, 0)

    def shown_at(points: np.ndarray) -> np.ndarray:
        voxels = field.grid.to_voxels(points).T
        shifts = [ndimage.map_coordinates(p, voxels, order=1, mode="nearest") for p in parts]
        return points + np.column_stack(shifts)

    return _pulled_back(mask, [shown_at], float(np.linalg.norm(field.data, axis=-1).max()))


def moved_back(mask: Volume, poses: Sequence[np.ndarray]) -> Volume:
    """Return all that the mask covers, if the head lay in any of these poses when it was drawn."""
    points = mask.grid.to_world(np.argwhere(mask.data))
    reach = max(np.linalg.norm(apply_affine(p, points) - points, axis=1).max() for p in poses)
    if reach < _NEGLIGIBLE_MM:
        return mask
    return _pulled_back(mask, [partial(apply_affine, pose) for pose in poses], float(reach))


def _pulled_back(
    mask: Volume, ways: list[Callable[[np.ndarray], np.ndarray]], reach: float
) -> Volume:
    """Mark the points that any of the ways takes into the mask, on a finer lattice of its own."""
    used, size = np.argwhere(mask.data), mask.grid.voxel_size
    step = np.clip((np.ptp(used, axis=0) * size).max() / _STEPS_ACROSS, _FINEST_MM, _COARSEST_MM)
    parts, rim = np.ceil(size / step - 0.01), np.ceil(reach / size) + 1
    low, counts = used.min(axis=0) - rim, np.ptp(used, axis=0) + 1 + 2 * rim
    x, y, z = (counts * parts).astype(int).tolist()
    grid = Grid((x, y, z), mask.affine @ from_matvec(np.diag(1 / parts), low - 0.5 + 0.5 / parts))
    inside, values = np.zeros(grid.shape, bool), (mask.data != 0).astype(np.uint8)
    plane = grid.to_world(np.indices((1, y, z)).reshape(3, -1).T)
    for number in range(x):  # all points at once could fill memory
        for way in ways:
            voxels = mask.grid.to_voxels(way(plane + number * grid.affine[:3, 0])).T
            found = ndimage.map_coordinates(values, voxels, order=0, mode="grid-constant")
            inside[number] |= found.reshape(y, z) > 0
    return grid.filled(inside)


def _is_off_by(mask: Grid, maps: Grid, millimetres: float) -> bool:
    corner = mask.affine[:3, 3]
    nearest = maps.to_world(np.rint(maps.to_voxels(corner)))
    return bool(np.abs(corner - nearest - millimetres).max() < _ROUNDING_MM)
