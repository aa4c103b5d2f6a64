"""Masks from a map of activation, and from stimulated points."""

from itertools import product
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from fibseg._base.errors import InputError
from fibseg.data.regions import Sphere
from fibseg.data.volume import Grid, Volume
from fibseg.tracts.voxels import cropped, window

_CLICK_MM = 3.0  # a click this far beside a blob still means it
_MOST_SPREAD_MM, _MOST_RADIUS_MM = 300.0, 30.0


def blob_at(activation: Volume, point: ArrayLike, threshold: float) -> Volume:
    """Return the voxels from the threshold on that hang together, by faces or edges, at a point.

    A negative threshold keeps what lies below it.
    """
    centre = Sphere(point, _CLICK_MM).center  # type: ignore[arg-type]
    if activation.data.ndim != 3 or not isinstance(threshold, Real):
        raise InputError("a blob needs one 3D map, and a number as its threshold")
    values, grid = np.nan_to_num(activation.data), activation.grid
    active = values <= threshold if threshold < 0 else (values >= threshold) & (values > 0)
    voxels = np.argwhere(active)
    beyond = (np.abs(voxels - grid.to_voxels(np.array(centre))) - 0.5).clip(0)
    gaps = np.linalg.norm(beyond * grid.voxel_size, axis=1)
    if not gaps.min(initial=np.inf) <= _CLICK_MM:
        raise InputError(
            f"the map does not reach {threshold:g} there",
            way_out="choose a place in a blob, or another threshold",
        )
    blobs, _ = ndimage.label(active, ndimage.generate_binary_structure(3, 2))
    return cropped(grid.filled(blobs == blobs[tuple(voxels[gaps.argmin()])]))


def balls_around(points: np.ndarray, radius: float) -> Volume:
    """Return a mask of 1 mm voxels that holds a ball around each point."""
    if not (isinstance(radius, Real) and 1 <= radius <= _MOST_RADIUS_MM):
        raise InputError(f"radius is from 1 to {_MOST_RADIUS_MM:g} mm, not {radius!r}")
    if (spread := np.ptp(points, axis=0).max()) > _MOST_SPREAD_MM:
        raise InputError(f"the points lie up to {spread:.0f} mm apart, so not all are in one head")
    reach = int(radius) + 1
    affine = np.eye(4)
    affine[:3, 3] = low = points.min(axis=0) - reach
    mask = np.zeros(np.ptp(points, axis=0).astype(int) + 2 * reach + 2, bool)
    cube = np.argwhere(np.ones((2 * reach + 1,) * 3)) - reach
    for centre in points - low:
        voxels = np.rint(centre).astype(int) + cube
        mask[tuple(voxels[np.linalg.norm(voxels - centre, axis=1) <= radius].T)] = True
    return cropped(Volume(mask, affine))


def laid_on(image: Volume, grid: Grid, about: object) -> Volume:
    """Return an image on the part of a grid that it covers. No value is interpolated."""
    corners = list(product(*((-0.5, size - 0.5) for size in image.grid.shape)))
    voxels = grid.to_voxels(image.grid.to_world(np.array(corners)))
    low = np.maximum(np.ceil(voxels.min(axis=0)), 0).astype(int)
    high = np.minimum(np.floor(voxels.max(axis=0)), np.subtract(grid.shape, 1)).astype(int)
    if (high < low).any():
        raise InputError("lies outside the image that it is said to be registered to", about=about)
    values = Volume(np.nan_to_num(image.data).astype(np.float32), image.affine)
    return values.resampled(window(grid, low, high), order=0)
