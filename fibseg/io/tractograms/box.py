"""Fibers and the box of an image."""

import os
from collections.abc import Iterable

import numpy as np

from fibseg._base.errors import warn
from fibseg._base.notes import Kind
from fibseg._base.threads import spans
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Grid, Volume

_CHUNK = 50_000  # points; their temporary arrays stay in the cache
_MAX_SIDE = 2**15 - 1  # a trk header counts voxels in 16 bits

Reference = str | os.PathLike[str] | Grid | Volume


def grid_of(reference: Reference | None) -> Grid | None:
    if reference is None or isinstance(reference, Grid):
        return reference
    if isinstance(reference, Volume):
        return reference.grid
    from fibseg.io.images import load_grid

    return load_grid(reference)


def check_overlap(fibers: Fibers | Iterable[Fibers], grid: Grid, role: str = "reference") -> None:
    """Warn once if fibers, or those of several bundles, leave the box of an image or miss it."""
    bundles = [fibers] if isinstance(fibers, Fibers) else list(dict.fromkeys(fibers))
    points = leaving = 0
    for bundle in bundles:
        rows = _rows_outside(bundle.points, grid)
        points += len(rows)
        leaving += len(np.unique(np.searchsorted(bundle.offsets, rows, "right")))
    if not points:
        return
    image = "their reference image" if role == "reference" else f"the image {role!r}"
    share = points / sum(len(bundle.points) for bundle in bundles)
    if share > 0.5:
        warn(
            Kind.OUTSIDE_IMAGE,
            f"the fibers miss {image}: {share:.0%} of their points lie outside it",
            way_out="check that both are of the same scan, and the fibers' --space or --reference",
            images=[role],
            grave=True,
        )
    else:
        warn(
            Kind.OUTSIDE_IMAGE,
            f"{leaving:,} of {sum(map(len, bundles)):,} fibers leave the box of {image}; they are "
            "kept whole, but check that both are of the same scan",
            images=[role],
        )


def _rows_outside(points: np.ndarray, grid: Grid) -> np.ndarray:
    inverse = np.linalg.inv(grid.affine).astype(np.float32)
    last = np.array(grid.shape, np.float32)[:, None] - 0.5
    outside = np.zeros(len(points), bool)
    for span in spans(len(outside), _CHUNK):
        with np.errstate(invalid="ignore", over="ignore"):
            voxels = inverse[:3, :3] @ points[span].T + inverse[:3, 3:]
        outside[span] = ((voxels < -0.501) | (voxels > last + 0.001)).any(axis=0)
    return np.flatnonzero(outside)


def enclosing_grid(fibers: Fibers) -> Grid:
    """Return a RAS grid of 1 mm voxels that holds all finite points."""
    low, high = np.full((2, 3), np.nan)
    for span in spans(len(fibers.points), _CHUNK):
        axes = fibers.points[span].T.copy()
        axes[np.isinf(axes)] = np.nan
        low, high = np.fmin(low, np.fmin.reduce(axes, 1)), np.fmax(high, np.fmax.reduce(axes, 1))
    low, high = np.floor(np.nan_to_num(low)) - 1, np.ceil(np.nan_to_num(high)) + 1
    # One stray point far away must not cost the others their precision.
    low = np.clip(low, -_MAX_SIDE // 2, _MAX_SIDE // 2)
    x, y, z = np.clip(high - low + 1, 1, _MAX_SIDE).astype(int).tolist()
    affine = np.eye(4)
    affine[:3, 3] = low
    return Grid((x, y, z), affine)
