"""What the header of an image says, in whichever format."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from nibabel.openers import ImageOpener

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg._base.threads import spans
from fibseg.data.gradients import GradientTable
from fibseg.data.volume import SCANNER_SPACE

_DEFLATE_BEST_RATIO = 1032
_READ_BYTES = 1 << 24


@dataclass(frozen=True, eq=False)
class StatedAffine:
    """One statement of where an image lies: a voxel-to-RAS+ affine in mm, and its NIfTI space."""

    affine: np.ndarray
    space: int = SCANNER_SPACE


@dataclass(frozen=True, eq=False)
class Header:
    """``shape`` has the spatial axes first, as have the values that ``read`` returns.

    ``affines`` holds the usable ones by name, the preferred one first. ``segments`` reads the
    name and the mask of each structure, where the file names them.
    """

    shape: tuple[int, ...]
    voxel_size: np.ndarray
    affines: dict[str, StatedAffine]
    read: Callable[[], np.ndarray]
    table: GradientTable | None = None
    data_file: Path | None = None
    segments: Callable[[], list[tuple[str, np.ndarray]]] = list


def spans_space(affine: np.ndarray) -> bool:
    return bool(np.isfinite(affine).all() and np.linalg.matrix_rank(affine[:3, :3]) == 3)


def read_values(path: Path, offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    """Read piece by piece, so that memory fills only with what the file really holds."""
    size = math.prod(shape) * dtype.itemsize
    too_short = InputError(
        f"the file holds less than the {size:,} bytes that its header states",
        about=path,
        way_out="copy it again",
        kind=Kind.UNREADABLE,
    )
    packed = path.name.lower().endswith((".gz", ".mgz"))
    if size > path.stat().st_size * (_DEFLATE_BEST_RATIO if packed else 1):
        raise too_short
    values = np.empty(size, np.uint8)
    with ImageOpener(str(path)) as stream:
        stream.seek(offset)
        for span in spans(size, _READ_BYTES):
            report(f"Reading {path.name}", span.start / size)
            if stream.readinto(values[span].data) != span.stop - span.start:
                raise too_short
        stream.read(1)  # gzip compares its checksum only at the end
    return values.view(dtype).reshape(shape, order="F")


def scaled(values: np.ndarray, slope: float | None, intercept: float | None) -> np.ndarray:
    if slope is None or (slope, intercept) == (1, 0) or values.dtype.kind not in "iuf":
        return values
    values = values.astype(np.float32)
    values *= slope
    values += intercept
    return values
