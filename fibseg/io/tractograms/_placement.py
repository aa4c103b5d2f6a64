"""Where the voxels of a trk or TT file lie in the world, and what to do if its header does not say.

These formats store points along the axes of an image, so a missing or invented matrix moves the
fibers by centimetres, and a missing voxel order can mirror them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from nibabel import orientations

from fibseg._base.errors import A_FILE, MissingFact, warn
from fibseg._base.notes import Kind
from fibseg.data.volume import Grid
from fibseg.io.tractograms import _reading
from fibseg.io.tractograms._reading import UNKNOWN, Request

_DEFAULT_AXES = "LPS"  # of TrackVis and of DSI Studio


@dataclass(frozen=True)
class StatedGrid:
    """What a header says of the image that the fibers were tracked on."""

    shape: tuple[int, int, int]
    voxel_size: np.ndarray
    axes: str  # such as "LAS"; empty if not stated
    matrix: np.ndarray | None
    trusted: bool = False  # the writer is known to have used this matrix, whatever it looks like


class VoxelSpace(NamedTuple):
    """Where a file's voxel coordinates lie in the world, and along which axes they count."""

    affine: np.ndarray
    axes: str
    grid: Grid | None
    sides_known: bool


def axes_of(affine: np.ndarray) -> str:
    return "".join(orientations.aff2axcodes(affine))


def reoriented(grid: Grid, axes: str) -> Grid:
    """Return the same voxels, stored along other axes."""
    change = orientations.ornt_transform(
        orientations.io_orientation(grid.affine), orientations.axcodes2ornt(axes)
    )
    x, y, z = np.array(grid.shape)[np.argsort(change[:, 0])].tolist()
    return Grid((x, y, z), grid.affine @ orientations.inv_ornt_aff(change, grid.shape))


def lacks_origin(grid: Grid) -> bool:
    """Tell whether the world's origin is a corner voxel, where no scanner or template puts it."""
    origin = grid.to_voxels(np.zeros(3))
    from_corner = np.minimum(np.abs(origin), np.abs(origin - grid.shape + 1))
    return bool((from_corner < 1e-3).all())


def place(stated: StatedGrid, voxels: np.ndarray, request: Request) -> VoxelSpace:
    """Place a file by its header, else by the reference, else stop unless told to go on.

    ``voxels`` is a sample of its points, in voxels.
    """
    path, matrix = request.path, stated.matrix
    if not (np.isfinite(stated.voxel_size) & (stated.voxel_size > 0)).all():
        raise _reading.damaged(path, "its header has no voxel size")
    if matrix is not None and not _has_inverse(matrix):
        raise _reading.damaged(path, "its voxel-to-world matrix has no inverse")
    axes, fault = stated.axes, _matrix_fault(stated)
    if matrix is not None and not fault:
        axes = axes or axes_of(matrix)
        # Without a voxel order, the image's axes and the default are both plausible.
        if stated.axes or axes == _DEFAULT_AXES:
            is_image = min(stated.shape) > 0 and max(stated.shape) > 1
            grid = Grid(stated.shape, matrix) if is_image else None
            return VoxelSpace(matrix, axes, grid, True)
        fault = "has no voxel order"
    if request.grid is not None:
        image = reoriented(request.grid, axes or axes_of(request.grid.affine))
        if not (misfit := _misfit(stated, voxels, image)):
            if not stated.axes:
                warn(
                    Kind.INTERPRETED,
                    "has no voxel order, so it was read along the axes of the image it was "
                    f"tracked on, {axes_of(image.affine)}",
                    about=path.name,
                )
            return VoxelSpace(image.affine, axes_of(image.affine), request.grid, True)
        fault += f", and {misfit}"
    if request.space != UNKNOWN:
        raise MissingFact(
            f"{fault}, so its place and sides are unknown",
            f"{path.name} {fault}. Which image was it tracked on?",
            {
                "Choose the image…": {"reference": A_FILE},
                "I have none: open it without sides": {"space": UNKNOWN},
            },
            about=path,
            way_out="give the image it was tracked on with --reference or, if you have none, open "
            "it without sides with --space unknown",
        )
    warn(
        Kind.SIDES_UNKNOWN,
        f"{fault}, and was opened all the same, so the sides are unknown: lengths are right, but "
        "left may be right, and the fibers may lie off their image",
        about=path.name,
    )
    axes = axes or _DEFAULT_AXES
    if matrix is None or not _same_size(Grid(stated.shape, matrix), stated):
        matrix = _at_origin(stated, axes)
    return VoxelSpace(matrix, axes, None, False)


def _has_inverse(matrix: np.ndarray) -> bool:
    if not np.isfinite(matrix).all():
        return False
    return bool(np.linalg.matrix_rank(matrix[:3, :3]) == 3 and np.linalg.det(matrix))


def _same_size(grid: Grid, stated: StatedGrid) -> bool:
    return np.allclose(grid.voxel_size, stated.voxel_size, rtol=0.01)


def _matrix_fault(stated: StatedGrid) -> str:
    if stated.matrix is None:
        return "has no voxel-to-world matrix"
    if stated.trusted:
        return ""
    grid = Grid(stated.shape, stated.matrix)
    if not _same_size(grid, stated):
        return "has a placeholder matrix, whose scale contradicts its voxel size"
    return "has a placeholder matrix with no origin" if lacks_origin(grid) else ""


def _misfit(stated: StatedGrid, voxels: np.ndarray, image: Grid) -> str:
    """Say why the fibers cannot have been tracked on this image, if they cannot."""
    if stated.matrix is not None and image.matches(Grid(stated.shape, stated.matrix)):
        return ""
    if image.shape != stated.shape or not _same_size(image, stated):
        return (
            f"was tracked on {_describe(stated.shape, stated.voxel_size)}, but the reference has "
            f"{_describe(image.shape, image.voxel_size)}"
        )
    outside = ((voxels < -1) | (voxels > stated.shape)).any(axis=1)
    return "most of its points lie outside its own grid" if outside.mean() > 0.5 else ""


def _describe(shape: tuple[int, int, int], sizes: np.ndarray) -> str:
    return f"{'×'.join(map(str, shape))} voxels of {'×'.join(f'{s:.3g}' for s in sizes)} mm"


def _at_origin(stated: StatedGrid, axes: str) -> np.ndarray:
    """Return a matrix with the right voxel size and directions, and a corner at the origin."""
    affine = np.linalg.inv(orientations.inv_ornt_aff(orientations.axcodes2ornt(axes), stated.shape))
    affine[:3, :3] *= stated.voxel_size
    affine[:3, 3] *= np.abs(affine[:3, :3]).sum(axis=1)
    return affine
