"""NRRD images by pynrrd, with the gradient table or the segments as 3D Slicer writes them."""

import re
from collections.abc import Mapping
from itertools import takewhile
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

    def read(_: np.ndarray | None = None) -> np.ndarray:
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

    def segments() -> list[tuple[str, np.ndarray]]:
        return _segments(path, fields, read()) if is_segmentation else []

    def read_labels(_: np.ndarray | None = None) -> np.ndarray:
        """Merge the layers. Where segments overlap, the smaller shows."""
        labels = np.zeros(shape, np.uint16)
        masks = enumerate((mask for _, mask in segments()), 1)
        for label, mask in sorted(masks, key=lambda each: -each[1].sum()):
            labels[mask] = label
        return labels

    is_segmentation = "Segment0_ID" in fields or "Segment0_Name" in fields
    is_layered = is_segmentation and len(sizes) > 3
    shape = tuple(sizes[axis] for axis in (spatial if is_layered else axes))
    return Header(
        shape,
        unit * np.linalg.norm(directions[spatial], axis=1),
        {"space": StatedAffine(affine)} if signs and spans_space(affine) else {},
        read_labels if is_layered else read,
        _table(fields, to_ras) if signs else None,
        path.parent / detached if detached else None,
        segments,
    )


def _segments(
    path: Path, fields: Mapping[str, Any], values: np.ndarray
) -> list[tuple[str, np.ndarray]]:
    """Slicer 4.10 and earlier gave each segment a layer, and stated neither layer nor value."""
    with path.open("rb") as stream:  # pynrrd drops the letters that are not ASCII
        header = "".join(takewhile(str.strip, (line.decode(errors="replace") for line in stream)))
    names = dict(re.findall(r"^Segment(\d+)_Name:=(.*)$", header, re.MULTILINE))
    numbers = {int(found[1]) for key in fields if (found := re.match(r"Segment(\d+)_", key))}
    layers, segments = values.reshape(*values.shape[:3], -1), []
    for number in sorted(numbers):
        layer = layers[..., int(fields.get(f"Segment{number}_Layer", number))]
        label = fields.get(f"Segment{number}_LabelValue")
        name = names.get(str(number), "").strip() or f"Segment {number + 1}"
        segments.append((name, layer != 0 if label is None else layer == int(label)))
    return segments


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
