"""A series as a NIfTI image, or a refusal that says what is wrong with it."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.data.volume import Volume
from fibseg.io.dicom.completeness import what_is_missing
from fibseg.io.dicom.converter import Stack
from fibseg.io.dicom.headers import LPS, integer
from fibseg.io.dicom.series import Series

_ROUNDING_MM = 0.02


@dataclass(frozen=True)
class Converted:
    """Temporary files, side by side under one name. Only a diffusion series has a table."""

    image: Path
    bval: Path | None
    bvec: Path | None
    sidecar: Path


def convert(series: Series) -> Converted:
    stack = _checked_stack(series)
    image = stack.path.parent / "checked" / f"series-{series.key}.nii"
    bval, bvec, sidecar = (image.with_suffix(end) for end in (".bval", ".bvec", ".json"))
    image.parent.mkdir(exist_ok=True)
    sidecar.write_text(json.dumps(stack.sidecar), "ascii")
    if series.kind != "diffusion":
        nib.save(_placed_exactly(stack.image, series), image)
        return Converted(image, None, None, sidecar)
    if stack.directions:
        for table in (bval, bvec):
            shutil.copyfile(stack.path.with_suffix(table.suffix), table)
    elif stack.is_unweighted:
        np.savetxt(bval, np.zeros((1, stack.shape[3])), "%d")
        np.savetxt(bvec, np.zeros((3, stack.shape[3])), "%d")
    else:
        raise InputError(
            f"{series.name} has {stack.shape[3]} volumes but no gradient directions, which "
            "anonymising often removes",
            about=series.source,
            way_out="export it again with its private fields",
            kind=Kind.UNREADABLE,
        )
    shutil.copyfile(stack.path, image)
    return Converted(image, bval, bvec, sidecar)


def load_volume(series: Series) -> Volume:
    """Return the series as a 3D image; of several volumes, the first."""
    image = _placed_exactly(_checked_stack(series).image, series)
    data = np.asanyarray(image.dataobj[:, :, :, 0] if image.ndim > 3 else image.dataobj)
    if data.dtype.names or data.ndim < 3 or min(data.shape) < 2:
        raise InputError(
            f"{series.name} is no grey 3D image",
            about=series.source,
            way_out="choose another",
            kind=Kind.UNREADABLE,
        )
    return Volume(data.astype(np.float32) if data.dtype.kind == "f" else data, image.affine)


def _checked_stack(series: Series) -> Stack:
    if series.kind == "segmentation" or not any(all(one.size) for one in series.instances):
        raise InputError(
            f"{series.name} is no image",
            about=series.source,
            way_out="choose another series",
            kind=Kind.UNREADABLE,
        )
    if missing := what_is_missing(series):
        raise InputError(
            f"{series.name} has {missing}",
            about=series.source,
            way_out="export the whole series again, or choose another",
            kind=Kind.UNREADABLE,
        )
    output = series.output
    if output.failed or not output.stacks:
        lines = output.log.splitlines() or ["no message"]
        cause = next((line for line in lines if line.startswith("Error")), lines[-1])
        raise InputError(
            f"dcm2niix cannot convert {series.name} ({cause.strip()})",
            about=series.source,
            way_out="export it again, uncompressed",
            kind=Kind.UNREADABLE,
        )
    stack, *others = output.stacks
    if others := [other for other in others if other.shape[2] > 1]:
        if series.kind == "diffusion" and any(other.directions for other in others):
            raise InputError(
                f"{series.name} falls into {len(others) + 1} scans",
                about=series.source,
                way_out="convert it with dcm2niix, and open the one that you want",
                kind=Kind.UNREADABLE,
            )
        warn(
            Kind.INTERPRETED,
            f"{series.short} holds {len(others) + 1} images; the largest is used, and of equal "
            "ones that with the longest echo time",
        )
    # One acquisition can fill several series, so this count is a hint and no proof.
    stated = integer(series.header, "ImagesInAcquisition") or 0
    if stated > series.frame_count > 1 and stated % series.frame_count:
        warn(
            Kind.INCOMPLETE,
            f"{series.short} holds {series.frame_count} of the {stated} images of its acquisition; "
            "it has no gaps and is used, but check that nothing is cut off",
        )
    return stack


def _placed_exactly(image: nib.Nifti1Image, series: Series) -> nib.Nifti1Image:
    """Put each slice where DICOM says, since results are written back to those places.

    dcm2niix's affine lacks the shear of a CT from a tilted gantry.
    """
    plane = series.frames[0].plane
    normal = plane.normal * LPS
    positions = np.array([frame.plane.position for frame in series.frames]) * LPS
    first, last = positions[(positions @ normal).argsort()[[0, -1]]]
    affine = image.affine.copy()
    across = int(np.abs(np.linalg.solve(affine[:3, :3], normal)).argmax())
    in_plane = [axis for axis in range(3) if axis != across]
    shape = (*image.shape, 1)[:3]
    is_mosaic = sorted(shape[axis] for axis in in_plane) != sorted(series.frames[0].instance.size)
    if is_mosaic or shape[across] < 2 or len(positions) % shape[across]:
        return image
    # dcm2niix may count any axis from the other end.
    if affine[:3, across] @ normal < 0:
        first, last = last, first
    affine[:3, across] = (last - first) / (shape[across] - 1)
    affine[:3, 3] = first
    diagonal = plane.orientation.reshape(2, 3).sum(axis=0) * LPS
    for axis in in_plane:
        if affine[:3, axis] @ diagonal < 0:
            affine[:3, 3] -= affine[:3, axis] * (shape[axis] - 1)
    if (np.abs(affine - image.affine) @ (*shape, 1)).max() < _ROUNDING_MM:
        return image
    placed = nib.Nifti1Image(np.asanyarray(image.dataobj), affine)
    placed.set_sform(affine, "scanner")
    return placed
