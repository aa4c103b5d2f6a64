"""FSL's bval and bvec files."""

import re
from pathlib import Path

import numpy as np

from fibseg._base.errors import InputError, warn
from fibseg.data.gradients import B0_MAX, Gradients

_MAX_BYTES = 1_000_000
_HIGHEST_B = 100_000  # s/mm²; a table in s/m² lies far above
_FAR_OFF_UNIT = 0.05
_ZERO_LENGTH = 0.01
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?|nan", re.IGNORECASE)


def fsl_axes(affine: np.ndarray) -> np.ndarray:
    """Return the matrix from a bvec file's axes to RAS+.

    FSL's vectors are in voxel axes, with x negated where the affine's determinant is positive.
    """
    left, _, right = np.linalg.svd(affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0))
    axes = left @ right
    return axes * [-1, 1, 1] if np.linalg.det(axes) > 0 else axes


def load_gradients(bval: Path, bvec: Path, affine: np.ndarray, volumes: int) -> Gradients:
    """Read the table of a scan. A weighted volume that has no direction keeps a zero vector."""
    bvals, vectors = _read_bvals(bval), _read_vectors(bvec)
    if not volumes == len(bvals) == len(vectors):
        raise InputError(
            f"{bval if len(bvals) != volumes else bvec}: the counts differ: {volumes} volumes, "
            f"{len(bvals)} b-values, {len(vectors)} vectors; use the files made with this scan"
        )
    bvals = np.where(bvals <= B0_MAX, 0, bvals)
    lengths = np.linalg.norm(vectors, axis=1)
    directed = (bvals > 0) & np.isfinite(lengths) & (lengths > _ZERO_LENGTH)
    if (far_off := directed & (np.abs(lengths - 1) > _FAR_OFF_UNIT)).any():
        warn(
            f"{bvec.name}: the vectors of {name_volumes(far_off)} are far off unit length "
            f"({lengths[far_off].min():.2f} to {lengths[far_off].max():.2f}) and were normalised; "
            "if a length stands for a lower b, multiply that b-value by the length squared"
        )
    unit = np.zeros_like(vectors)
    unit[directed] = vectors[directed] / lengths[directed, None]
    return Gradients(bvals, unit).turned(fsl_axes(affine))


def save_gradients(gradients: Gradients, bval: Path, bvec: Path, affine: np.ndarray) -> None:
    np.savetxt(bval, gradients.bvals[None], "%g")
    np.savetxt(bvec, (gradients.vectors @ fsl_axes(affine)).T, "%.6f")


def name_volumes(marked: np.ndarray) -> str:
    numbers = np.flatnonzero(marked)
    return f"volume{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))} (counted from 0)"


def _read_bvals(path: Path) -> np.ndarray:
    table = _read_numbers(path)
    if min(table.shape) != 1:
        raise InputError(
            f"{path}: {len(table)} rows of {table.shape[1]} numbers are no b-values; "
            "choose a bval file, which has one row or one column"
        )
    bvals = table.ravel()
    if (bad := ~((bvals >= 0) & (bvals < np.inf))).any():
        raise InputError(
            f"{path}: the b-value of {name_volumes(bad)} is negative or missing; correct the file"
        )
    if not B0_MAX < bvals.max() <= _HIGHEST_B:
        cause = "are not in s/mm²; convert them" if bvals.any() else "show no diffusion weighting"
        raise InputError(
            f"{path}: b-values from {bvals.min():g} to {bvals.max():g} {cause} "
            "(a usual scan has 0 and about 1000 s/mm²)"
        )
    return bvals


def _read_vectors(path: Path) -> np.ndarray:
    table = _read_numbers(path)
    if 3 not in table.shape:
        raise InputError(
            f"{path}: {len(table)} rows of {table.shape[1]} numbers are no vectors; "
            "choose a bvec file, which has three rows or three columns"
        )
    return table.T if len(table) == 3 else table


def _read_numbers(path: Path) -> np.ndarray:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path}: too large for a gradient table; choose a bval or bvec file")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror}); check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as plain text in UTF-8") from None
    lines = [
        line.partition("#")[0].replace("−", "-").replace('"', " ").replace(";", " ").split()
        for line in text.splitlines()
    ]
    # "0,5 0,7" can only hold decimal commas; "0,5,7" and "0.5, 0.7" only separating ones.
    decimal_commas = any(len(words) > 1 for words in lines) and all(
        _DECIMAL_COMMA.fullmatch(word) for words in lines for word in words
    )
    rows: list[list[float]] = []
    for number, words in enumerate(lines, 1):
        cells = " ".join(words).replace(",", "." if decimal_commas else " ").split()
        if not cells:
            continue
        rows.append([_number(cell, path, number) for cell in cells])
        if len(cells) != len(rows[0]):
            raise InputError(
                f"{path}: line {number} has {len(cells)} numbers, but the first has "
                f"{len(rows[0])}; correct the file"
            )
    if not rows:
        raise InputError(f"{path}: the file holds no numbers; convert the scan again")
    return np.array(rows)


def _number(cell: str, path: Path, line: int) -> float:
    try:
        return float(cell)
    except ValueError:
        raise InputError(
            f"{path}: line {line} holds {cell[:20]!r}, which is no number; leave only the numbers"
        ) from None
