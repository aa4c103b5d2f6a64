"""Fibers and the box of an image."""

import numpy as np

from fibseg._base.errors import warn
from fibseg._base.threads import spans
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Grid

_CHUNK = 500_000  # points
_MAX_SIDE = 2**15 - 1  # a trk header counts voxels in 16 bits


def check_overlap(fibers: Fibers, grid: Grid, image: str = "their reference image") -> None:
    """Warn if fibers leave the box of an image, or miss it."""
    inverse = np.linalg.inv(grid.affine).astype(np.float32)
    last = np.array(grid.shape, np.float32)[:, None] - 0.5
    outside = np.zeros(len(fibers.points), bool)
    for span in spans(len(outside), _CHUNK):
        with np.errstate(invalid="ignore", over="ignore"):
            voxels = inverse[:3, :3] @ fibers.points[span].T + inverse[:3, 3:]
        outside[span] = ((voxels < -0.501) | (voxels > last + 0.001)).any(axis=0)
    if not outside.any():
        return
    if outside.mean() > 0.5:
        warn(
            f"the fibers miss {image}: {outside.mean():.0%} of their points lie outside it; "
            "check that both are of the same scan, and the fibers' --space or --reference"
        )
    else:
        leaving = np.unique(np.searchsorted(fibers.offsets, np.flatnonzero(outside), "right"))
        warn(
            f"{len(leaving):,} of {len(fibers):,} fibers leave the box of {image}; they are "
            "kept whole, but check that both are of the same scan"
        )


def enclosing_grid(fibers: Fibers) -> Grid:
    """Return a RAS grid of 1 mm voxels that holds all finite points."""
    finite = [axis[np.isfinite(axis)] for axis in fibers.points.T]
    low = np.floor([axis.min() if len(axis) else 0 for axis in finite]) - 1
    high = np.ceil([axis.max() if len(axis) else 0 for axis in finite]) + 1
    # One stray point far away must not cost the others their precision.
    low = np.clip(low, -_MAX_SIDE // 2, _MAX_SIDE // 2)
    x, y, z = np.clip(high - low + 1, 1, _MAX_SIDE).astype(int).tolist()
    affine = np.eye(4)
    affine[:3, 3] = low
    return Grid((x, y, z), affine)
