"""Between fibseg's RAS+ volumes and napari's layers.

napari's world is (z, y, x) in RAS+ millimetres. Every volume is shown on a grid along these axes,
since napari cannot slice an oblique one.
"""

from typing import Any

import numpy as np
from napari.layers import Layer
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation

from fibseg._base.errors import InputError
from fibseg.data.volume import Grid, Volume
from fibseg.render.anatomy import corners

FIBERS = "Fibers"  # the name of the layer that stands for the case's fibers
OF_CASE = "fibseg"  # in the metadata of a layer that stands for a part of the case
MASK_OF_CASE = "fibseg mask"  # in the metadata of a layer that was opened from a mask file


def swap_axes(points: Any) -> np.ndarray:
    """Turn RAS+ points into napari's world coordinates, or back."""
    return np.asarray(points, float)[..., ::-1]


def upright_grid(grid: Grid) -> Grid:
    """Return the grid along R, A and S that covers this one with voxels of its size."""
    size = np.empty(3)
    size[io_orientation(grid.affine)[:, 0].astype(int)] = grid.voxel_size
    box = corners(grid)
    affine = np.diag([*size, 1.0])
    affine[:3, 3] = box.min(axis=0)
    x, y, z = (int(steps) + 1 for steps in np.rint(np.ptp(box, axis=0) / size))
    return Grid((x, y, z), affine)


def upright(volume: Volume, *, order: int = 1) -> Volume:
    """Return the volume on its `upright_grid`; only an oblique one is interpolated."""
    turn = io_orientation(volume.affine)
    affine = volume.affine @ inv_ornt_aff(turn, volume.grid.shape)
    turned = Volume(apply_orientation(volume.data, turn), affine)
    return turned.resampled(upright_grid(volume.grid), order=order)


def layer_arguments(volume: Volume, *, order: int = 1) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the data and the keywords that put a volume in its place, for any ``add_`` call."""
    shown = upright(volume, order=order)
    return np.ascontiguousarray(shown.data.swapaxes(0, 2)), {
        "scale": swap_axes(shown.grid.voxel_size),
        "translate": swap_axes(shown.affine[:3, 3]),
    }


def layer_volume(layer: Layer) -> Volume:
    """Return a copy of a 3D Image or Labels layer's data, where it is shown in the world."""
    if layer.ndim != 3 or layer.multiscale:
        raise InputError("choose a layer with three axes and one resolution", about=layer.name)
    return Volume(np.array(layer.data).swapaxes(0, 2), layer_affine(layer))


def layer_affine(layer: Layer) -> np.ndarray:
    origin = swap_axes(layer.data_to_world((0, 0, 0)))
    steps = swap_axes([layer.data_to_world(step) for step in np.eye(3)[::-1]]) - origin
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = steps.T, origin
    return affine
