"""Which way an image lies. A guess could swap left and right, so none is made."""

from itertools import product
from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec
from nibabel.orientations import aff2axcodes, axcodes2ornt

from fibseg._base.errors import InputError, MissingFact, warn
from fibseg._base.notes import Kind
from fibseg.io.images._header import Header, StatedAffine, spans_space

_FORMS_AGREE_MM = 0.5  # a qform is coarse near half turns, so it is never exact


def is_stated(header: Header) -> bool:
    hands = {np.linalg.det(each.affine) > 0 for each in header.affines.values()}
    return len(hands) == 1


def place(
    header: Header, shape: tuple[int, ...], path: Path, orientation: str | None
) -> StatedAffine:
    """``orientation`` is that of `load_grid`."""
    if not header.affines:
        return _without_affine(header, shape, path, orientation)
    codes = {name: "".join(aff2axcodes(each.affine)) for name, each in header.affines.items()}
    first = next(iter(header.affines.values()))
    if orientation in codes or orientation in codes.values():
        name = next(name for name in codes if orientation in (name, codes[name]))
        if _gap(header, shape) > _FORMS_AGREE_MM:
            warn(
                Kind.OVERRIDDEN,
                f"qform and sform disagree; the {name} ({codes[name]}) is used, on the user's "
                "word, and left and right depend on that",
                about=path.name,
            )
        return header.affines[name]
    if orientation not in (None, "header", "unknown", "sform", "qform"):
        raise InputError(
            f"the header says that the axes run {' or '.join(sorted({*codes.values()}))}, not "
            f"{orientation}",
            about=path,
            way_out="leave out --orientation, or convert the scan again from DICOM",
            kind=Kind.MISMATCH,
        )
    if not is_stated(header) and orientation != "unknown":
        cause = (
            f"qform and sform disagree on which side is left (sform {codes['sform']}, "
            f"qform {codes['qform']})"
        )
        if orientation is None:
            way_out = "convert it again from DICOM, or correct the one that is wrong"
            raise InputError(cause, about=path, way_out=way_out, kind=Kind.UNREADABLE)
        raise MissingFact(
            cause,
            f"The header of {path.name} says in two ways which side is left, and they disagree. "
            "Which is right? If you do not know, convert the scan again from DICOM.",
            {f"The {name} ({code})": {"orientation": name} for name, code in codes.items()},
            about=path,
            way_out="convert it again from DICOM, or name the right one with --orientation sform "
            "or --orientation qform",
        )
    if (gap := _gap(header, shape)) > _FORMS_AGREE_MM:
        warn(
            Kind.INTERPRETED,
            f"qform and sform disagree by up to {gap:.1f} mm; the sform is used",
            about=path.name,
        )
    return first


def _gap(header: Header, shape: tuple[int, ...]) -> float:
    """Return how far the stated affines put a corner of the image apart, at most."""
    affines = [each.affine for each in header.affines.values()]
    corners = np.array(list(product(*((0, size) for size in shape[:3]), [1])))
    return float(np.linalg.norm(corners @ (affines[0] - affines[-1]).T, axis=1).max())


def _without_affine(
    header: Header, shape: tuple[int, ...], path: Path, orientation: str | None
) -> StatedAffine:
    cause = (
        "the header gives no orientation (neither sform nor qform is set), so left and "
        "right are unknown"
    )
    if orientation is None:
        raise InputError(
            cause,
            about=path,
            way_out="save it again with the header of the image that it belongs to",
            kind=Kind.UNREADABLE,
        )
    if orientation in ("header", "sform", "qform"):
        raise MissingFact(
            cause,
            f"{path.name} does not say how the head lies. If its other axes run to the front and "
            "to the top, to which side of the patient does its first axis run?",
            {"Left (LAS)": {"orientation": "LAS"}, "Right (RAS)": {"orientation": "RAS"}},
            about=path,
            way_out="convert it again from DICOM, or say where its three axes point with "
            "--orientation, such as LAS for left, anterior, superior",
        )
    axes = np.zeros((3, 3))
    for axis, (world, sign) in enumerate(axcodes2ornt(orientation.replace("unknown", "LAS"))):
        axes[int(world), axis] = sign * (header.voxel_size[axis] if shape[axis] > 1 else 1)
    affine = from_matvec(axes, -axes @ (np.array(shape[:3]) - 1) / 2)
    if not spans_space(affine):
        raise InputError(
            "the header gives no voxel size",
            about=path,
            way_out="convert the scan again",
            kind=Kind.UNREADABLE,
        )
    if orientation == "unknown":
        warn(
            Kind.SIDES_UNKNOWN,
            "neither sform nor qform is set, so the sides are unknown",
            about=path.name,
        )
    else:
        warn(
            Kind.OVERRIDDEN,
            f"the header gives no orientation; the axes are taken to run {orientation}, on the "
            "user's word, and left and right depend on that",
            about=path.name,
        )
    return StatedAffine(affine)
