"""What the header of an image says, in whichever format."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import cast

import numpy as np
from isal import igzip

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg._base.threads import spans
from fibseg.data.gradients import GradientTable
from fibseg.data.volume import SCANNER_SPACE

_DEFLATE_BEST_RATIO = 1032
_READ_BYTES = 1 << 22


@dataclass(frozen=True, eq=False)
class StatedAffine:
    """One statement of where an image lies: a voxel-to-RAS+ affine in mm, and its NIfTI space."""

    affine: np.ndarray
    space: int = SCANNER_SPACE


@dataclass(frozen=True, eq=False)
class Header:
    """``shape`` has the spatial axes first, as have the values that ``read`` returns.

    ``read`` takes None, or an array of that shape which it may fill in place of a new one.
    ``affines`` holds the usable ones by name, the preferred one first. ``segments`` reads the
    name and the mask of each structure, where the file names them.
    """

    shape: tuple[int, ...]
    voxel_size: np.ndarray
    affines: dict[str, StatedAffine]
    read: Callable[[np.ndarray | None], np.ndarray]
    table: GradientTable | None = None
    data_file: Path | None = None
    segments: Callable[[], list[tuple[str, np.ndarray]]] = list


def spans_space(affine: np.ndarray) -> bool:
    return bool(np.isfinite(affine).all() and np.linalg.matrix_rank(affine[:3, :3]) == 3)


def opened(path: Path, mode: str = "rb") -> BufferedIOBase:
    """ISA-L unpacks gzip twice as fast as zlib does, and packs it five times as fast."""
    if _is_packed(path):
        return igzip.IGzipFile(path, mode, compresslevel=1, mtime=0)
    return cast(BufferedIOBase, path.open(mode))


def _is_packed(path: Path) -> bool:
    return path.name.lower().endswith((".gz", ".mgz"))


def read_values(
    path: Path, offset: int, dtype: np.dtype, shape: tuple[int, ...], into: np.ndarray | None = None
) -> np.ndarray:
    """Read piece by piece, so that memory fills only with what the file really holds.

    Real numbers go ``into`` an array of that shape if one is given, whatever its type and order.
    """
    size = math.prod(shape) * dtype.itemsize
    too_short = InputError(
        f"the file holds less than the {size:,} bytes that its header states",
        about=path,
        way_out="copy it again",
        kind=Kind.UNREADABLE,
    )
    if size > path.stat().st_size * (_DEFLATE_BEST_RATIO if _is_packed(path) else 1):
        raise too_short
    values = np.empty(shape, dtype, "F") if into is None or dtype.kind not in "iuf" else into
    planes = np.atleast_1d(values.T.squeeze())
    with opened(path) as stream:
        stream.seek(offset)
        for span in spans(len(planes), 1 + _READ_BYTES * len(planes) // size):
            report(f"Reading {path.name}", span.start / len(planes))
            piece = planes[span]
            if len(block := stream.read(piece.size * dtype.itemsize)) < piece.size * dtype.itemsize:
                raise too_short
            piece[...] = np.frombuffer(block, dtype).reshape(piece.shape)
        stream.read(1)  # gzip compares its checksum only at the end
    return values


def scaled(values: np.ndarray, slope: float | None, intercept: float | None) -> np.ndarray:
    if slope is None or (slope, intercept) == (1, 0) or values.dtype.kind not in "iuf":
        return values
    values = values.astype(np.float32, copy=False)
    values *= slope
    values += intercept
    return values
