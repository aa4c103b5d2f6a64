"""Gradient tables: FSL's bval and bvec files, MRtrix3's .b file, or one in an image's header."""

from pathlib import Path

import numpy as np

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.data.gradients import B0_MAX, Gradients, GradientTable, name_volumes
from fibseg.io.images import embedded_table, is_image

_MAX_BYTES = 1_000_000
_HIGHEST_B = 100_000  # s/mm²; a table in s/m² lies far above


def fsl_axes(affine: np.ndarray) -> np.ndarray:
    """Return the matrix from a bvec file's axes to RAS+.

    FSL's vectors are in voxel axes, with x negated where the affine's determinant is positive.
    """
    left, _, right = np.linalg.svd(affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0))
    axes = left @ right
    return axes * [-1, 1, 1] if np.linalg.det(axes) > 0 else axes


def holds_whole_table(path: Path) -> bool:
    """Tell by its name whether a file has both the b-values and the vectors."""
    return path.suffix.lower() == ".b" or is_image(path)


def load_table(bval: Path, bvec: Path, affine: np.ndarray, volumes: int) -> GradientTable:
    """Read the table of a scan. A file that holds a whole table is given as both."""
    bvals = _whole_table(bval).bvals if holds_whole_table(bval) else _read_bvals(bval)
    if len(bad := np.flatnonzero(~((bvals >= 0) & (bvals < np.inf)))):
        raise InputError(
            f"the b-value of {name_volumes(bad)} is negative or missing",
            about=bval,
            way_out="correct the file",
            kind=Kind.UNREADABLE,
        )
    if holds_whole_table(bvec):
        whole = _whole_table(bvec)
        vectors, axes = whole.vectors, whole.axes
    else:
        vectors, axes = _read_vectors(bvec), fsl_axes(affine)
    if not volumes == len(bvals) == len(vectors):
        raise InputError(
            f"the counts differ: {volumes} volumes, {len(bvals)} b-values, {len(vectors)} vectors",
            about=bval if len(bvals) != volumes else bvec,
            way_out="use the files made with this scan",
            kind=Kind.MISMATCH,
        )
    return GradientTable(bvals, vectors, axes)


def save_gradients(gradients: Gradients, bval: Path, bvec: Path, affine: np.ndarray) -> None:
    np.savetxt(bval, gradients.bvals[None], "%g")
    np.savetxt(bvec, (gradients.vectors @ fsl_axes(affine)).T, "%.6f")


def _whole_table(path: Path) -> GradientTable:
    if is_image(path):
        if table := embedded_table(path):
            return table
        raise InputError(
            "the image holds no gradient table",
            about=path,
            way_out="choose a bval or bvec file",
            kind=Kind.UNREADABLE,
        )
    rows = _read_numbers(path)
    if rows.shape[1] != 4:
        raise InputError(
            f"{len(rows)} rows of {rows.shape[1]} numbers are no table of MRtrix3, which has x, "
            "y, z and b in each row",
            about=path,
            way_out="correct the file",
            kind=Kind.UNREADABLE,
        )
    return GradientTable(rows[:, 3], rows[:, :3], np.eye(3))


def _read_bvals(path: Path) -> np.ndarray:
    table = _read_numbers(path)
    if min(table.shape) != 1:
        raise InputError(
            f"{len(table)} rows of {table.shape[1]} numbers are no b-values",
            about=path,
            way_out="choose a bval file, which has one row or one column",
            kind=Kind.UNREADABLE,
        )
    return table.ravel()


def check_weighting(bvals: np.ndarray, path: Path) -> None:
    if not B0_MAX < bvals.max() <= _HIGHEST_B:
        cause = "are not in s/mm²; convert them" if bvals.any() else "show no diffusion weighting"
        raise InputError(
            f"b-values from {bvals.min():g} to {bvals.max():g} {cause} (a usual scan has 0 and "
            "about 1000 s/mm²)",
            about=path,
            kind=Kind.UNREADABLE,
        )


def _read_vectors(path: Path) -> np.ndarray:
    table = _read_numbers(path)
    if 3 not in table.shape:
        raise InputError(
            f"{len(table)} rows of {table.shape[1]} numbers are no vectors",
            about=path,
            way_out="choose a bvec file, which has three rows or three columns",
            kind=Kind.UNREADABLE,
        )
    return table.T if len(table) == 3 else table


def _read_numbers(path: Path) -> np.ndarray:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(
                "too large for a gradient table",
                about=path,
                way_out="choose a bval or bvec file",
                kind=Kind.UNREADABLE,
            )
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(
            f"cannot read it ({error.strerror})",
            about=path,
            way_out="check the path",
            kind=Kind.UNREADABLE,
        ) from None
    except UnicodeDecodeError:
        raise InputError(
            "not UTF-8 text",
            about=path,
            way_out="save it as plain text in UTF-8",
            kind=Kind.UNREADABLE,
        ) from None
    # A spreadsheet that parts its cells by semicolons writes decimal commas.
    text = text.replace(",", "." if ";" in text else " ").replace(";", " ")
    if not any(line.partition("#")[0].strip() for line in text.splitlines()):
        raise InputError(
            "the file holds no numbers",
            about=path,
            way_out="convert the scan again",
            kind=Kind.UNREADABLE,
        )
    try:
        return np.loadtxt(text.splitlines(), ndmin=2, quotechar='"')
    except ValueError as error:
        cause = str(error).partition(";")[0].rstrip(".")
        raise InputError(
            f"not a table of numbers ({cause})",
            about=path,
            way_out="correct the file",
            kind=Kind.UNREADABLE,
        ) from None
