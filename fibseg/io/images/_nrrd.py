"""NRRD images by pynrrd, with the gradient table as 3D Slicer writes it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nrrd
import numpy as np
from nibabel.affines import from_matvec

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.data.gradients import GradientTable
from fibseg.io.images._header import Header, StatedAffine, spans_space

SUFFIXES = (".nrrd", ".nhdr")

_SIGNS_TO_RAS = {
    "right-anterior-superior": (1, 1, 1),
    "left-anterior-superior": (-1, 1, 1),
    "left-posterior-superior": (-1, -1, 1),
    "ras": (1, 1, 1),
    "las": (-1, 1, 1),
    "lps": (-1, -1, 1),
}
_MM_IN_UNIT = {"m": 1000.0, "cm": 10.0, "um": 0.001, "micron": 0.001, "microns": 0.001}


def read_header(path: Path) -> Header:
    try:
        fields: Mapping[str, Any] = nrrd.read_header(str(path))
    except (nrrd.NRRDError, StopIteration) as error:
        raise InputError(
            f"not a NRRD image ({error})",
            about=path,
            way_out="copy or convert it again",
            kind=Kind.UNREADABLE,
        ) from None
    sizes = [int(size) for size in fields["sizes"]]
    directions = np.asarray(fields.get("space directions", np.empty((0, 3))), float)
    spatial = np.flatnonzero(np.isfinite(directions).all(axis=1)).tolist()
    if len(spatial) != 3 or directions.shape[1] != 3:
        raise InputError(
            "the header gives no direction in space for three axes",
            about=path,
            way_out="save it again from 3D Slicer, or convert the scan again from DICOM",
            kind=Kind.UNREADABLE,
        )
    axes = [*spatial, *(axis for axis in range(len(sizes)) if axis not in spatial)]
    unit = _MM_IN_UNIT.get(fields.get("space units", ["mm"])[0], 1.0)
    signs = _SIGNS_TO_RAS.get(fields.get("space", "").lower())
    to_ras = np.diag(signs or (1, 1, 1))
    origin = fields.get("space origin", np.zeros(3))
    affine = from_matvec(unit * to_ras @ directions[spatial].T, unit * to_ras @ origin)
    detached = fields.get("data file", fields.get("datafile"))

    def read() -> np.ndarray:
        try:
            return nrrd.read(str(path))[0].transpose(axes)
        except nrrd.NRRDError as error:
            raise ValueError(error) from error
        except FileNotFoundError:
            raise InputError(
                f"its data file {detached} is missing",
                about=path,
                way_out="copy it too",
                kind=Kind.UNREADABLE,
            ) from None

    return Header(
        tuple(sizes[axis] for axis in axes),
        unit * np.linalg.norm(directions[spatial], axis=1),
        {"space": StatedAffine(affine)} if signs and spans_space(affine) else {},
        read,
        _table(fields, to_ras) if signs else None,
        path.parent / detached if detached else None,
    )


def _table(fields: Mapping[str, Any], to_ras: np.ndarray) -> GradientTable | None:
    """The stated b-value is the longest vector's; that of the others falls with length squared."""
    numbers = sorted(key[-4:] for key in fields if key.startswith("DWMRI_gradient_"))
    if not numbers or "DWMRI_b-value" not in fields:
        return None
    vectors = np.loadtxt([fields[f"DWMRI_gradient_{number}"] for number in numbers], ndmin=2)
    repeats = [min(int(fields.get(f"DWMRI_NEX_{n}", 1)), max(fields["sizes"])) for n in numbers]
    vectors = np.repeat(np.nan_to_num(vectors), repeats, axis=0)
    lengths = np.linalg.norm(vectors, axis=1)
    bvals = float(fields["DWMRI_b-value"]) * (lengths / (lengths.max() or 1)) ** 2
    # The header lists the frame's columns, which pynrrd returns as rows.
    frame = np.asarray(fields.get("measurement frame", np.eye(3))).T
    left, _, right = np.linalg.svd(to_ras @ frame)
    return GradientTable(bvals, vectors / np.where(lengths, lengths, 1)[:, None], left @ right)
