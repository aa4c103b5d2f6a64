"""Filling a lesion that was drawn on some slices only, as people do to save time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage, spatial

from fibseg.data.volume import Volume
from fibseg.tracts.lesion import mask_on
from fibseg.tracts.painting import filled_between

_THICKEST_MM = 6.5  # of a clinical slice
_LEAST_WIDTH_MM = 5.0
_WIDEST_SPOT_MM = 6.0  # up to this width, one slice is within 2.5 mm of any solid it stands for
_WIDTH_IN_SLICES = 2.5  # a wafer is at least this many times as wide as it is thick
_PARALLEL = 0.97  # the cosine between two wafers' normals
_MOST_CROSSING = 12  # slices; a hollow shell, such as a tumour's rim, takes many more
_TOUCHING = np.ones((3, 3, 3))


class _Piece(NamedTuple):
    """Connected voxels, with the direction in which they are thinnest. Lengths are in mm."""

    voxels: np.ndarray
    points: np.ndarray
    normal: np.ndarray
    thickness: float
    width: float
    slice_thickness: float  # that of one layer of voxels in this direction

    @property
    def is_wafer(self) -> bool:
        is_thin = self.thickness <= max(_THICKEST_MM, self.slice_thickness)
        return is_thin and self.width >= max(_LEAST_WIDTH_MM, _WIDTH_IN_SLICES * self.thickness)

    @property
    def is_one_slice(self) -> bool:
        return self.is_wafer and self.thickness < 1.2 * self.slice_thickness


def filled(mask: Volume) -> Volume:
    """Return the solid that a mask's wafers stand for, or the same mask if it has none."""
    inside = mask.data != 0
    solid = _around_crossing_slices(inside)
    if solid is None:
        solid = inside.copy()
        for pieces, normal, heights in _stretches(inside, mask):
            part = np.zeros_like(inside)
            part[tuple(np.concatenate([piece.voxels for piece in pieces]).T)] = True
            between = filled_between(Volume(part, mask.affine), normal, heights)
            solid |= mask_on(between, mask.grid).data
    return mask if np.array_equal(solid, inside) else Volume(solid, mask.affine)


def is_one_wafer(mask: Volume) -> bool:
    """Tell whether a mask lies on a single slice, and is too wide to be that thin."""
    voxels = np.argwhere(mask.data)
    if len(voxels) == 0:
        return False
    piece = _piece(voxels, mask)
    return piece.is_one_slice and piece.width > max(_WIDEST_SPOT_MM, 4 * piece.thickness)


def _stretches(
    inside: np.ndarray, mask: Volume
) -> Iterator[tuple[list[_Piece], np.ndarray, list[float]]]:
    """Yield the pieces between which to fill, with the normal and the heights of their slices."""
    pieces = _pieces(inside, mask)
    for wafer in (piece for piece in pieces if piece.is_wafer):
        normal, height = wafer.normal, float(wafer.points.mean(axis=0) @ wafer.normal)
        facing = [(h, p) for p in pieces if (h := _facing_height(wafer, p)) is not None]
        for side in (1, -1):
            if beyond := [(h, piece) for h, piece in facing if side * (h - height) > 0]:
                other_height, other = min(beyond, key=lambda pair: abs(pair[0] - height))
                yield [wafer, other], normal, [height, other_height]
    # A slice that was drawn wider after the fill stands out as a flange.
    thin = inside & ~ndimage.binary_opening(inside, np.ones((2, 2, 2)))
    for flange in (piece for piece in _pieces(thin, mask) if piece.is_one_slice):
        body = next(p for p in pieces if (p.voxels == flange.voxels[0]).all(axis=1).any())
        levels, height = (
            body.points @ flange.normal,
            float(flange.points.mean(axis=0) @ flange.normal),
        )
        section = np.abs(levels - height) < flange.slice_thickness / 2
        is_between = (
            min(height - levels.min(), levels.max() - height) > 1.5 * flange.slice_thickness
        )
        if is_between and len(flange.voxels) > 0.4 * section.sum():
            yield [body], flange.normal, [levels.min(), height, levels.max()]


def _facing_height(wafer: _Piece, other: _Piece) -> float | None:
    """Return the height at which another piece faces a wafer, if both are of one lesion."""
    normal, middle = wafer.normal, wafer.points.mean(axis=0)
    levels, height = other.points @ normal, float(middle @ normal)
    if levels.min() - wafer.thickness / 2 <= height <= levels.max() + wafer.thickness / 2:
        return None
    if other.is_wafer and abs(other.normal @ normal) > _PARALLEL:
        facing = float(levels.mean())
    elif wafer.is_one_slice and not other.is_wafer and other.width >= _LEAST_WIDTH_MM:
        facing = float(levels.min() if levels.min() > height else levels.max())
    else:
        return None
    sideways = np.linalg.norm(np.cross(other.points.mean(axis=0) - middle, normal))
    widths = wafer.width, other.width
    is_near = sideways < sum(widths) / 2 and abs(facing - height) <= 2 * max(widths)
    return facing if is_near and wafer.width > 0.2 * other.width * (not other.is_wafer) else None


def _pieces(inside: np.ndarray, mask: Volume) -> list[_Piece]:
    labels = ndimage.label(inside, _TOUCHING)[0]
    found = ndimage.value_indices(labels, ignore_value=0).values()
    return [_piece(np.transpose(voxels), mask) for voxels in found if len(voxels[0]) > 3]


def _piece(voxels: np.ndarray, mask: Volume) -> _Piece:
    points, axes = mask.grid.to_world(voxels), mask.affine[:3, :3]
    variances, directions = np.linalg.eigh(np.cov(points.T, bias=True))
    normal = directions[:, 0]
    layer = float(np.linalg.norm(normal @ axes))
    # An even slab has a variance of a twelfth of its thickness squared, and a disc a sixteenth.
    thickness = float(np.sqrt(12 * max(variances[0], 0) + layer**2))
    width = float(4 * np.sqrt(max(variances[1], 0)))
    return _Piece(voxels, points, normal, thickness, width, float(np.abs(normal @ axes).sum()))


def _around_crossing_slices(inside: np.ndarray) -> np.ndarray | None:
    """Return the hull of a mask that was drawn on a few slices of different views."""
    if ndimage.binary_erosion(inside, np.ones((2, 2, 2))).sum() > 0.02 * inside.sum():
        return None
    left, axes = inside.copy(), set()
    for _ in range(_MOST_CROSSING):
        areas = [np.moveaxis(left, axis, 0).sum(axis=(1, 2)) for axis in range(3)]
        axis = int(np.argmax([along.max() for along in areas]))
        plane = np.moveaxis(left, axis, 0)[areas[axis].argmax()]
        if not ndimage.binary_erosion(plane).any():  # a line, which is no drawn face
            break
        plane[:] = False
        axes.add(axis)
    if len(axes) < 2 or left.sum() > 0.02 * inside.sum():
        return None
    solid, (pieces, _) = inside.copy(), ndimage.label(inside, _TOUCHING)
    for number, box in enumerate(ndimage.find_objects(pieces), 1):
        piece = pieces[box] == number
        if min(piece.shape) > 2:
            hull = spatial.ConvexHull(np.argwhere(piece), qhull_options="QJ")
            voxels = np.moveaxis(np.indices(piece.shape), 0, -1)
            solid[box] |= (
                spatial.Delaunay(hull.points[hull.vertices], qhull_options="QJ").find_simplex(
                    voxels
                )
                >= 0
            )
    return solid
