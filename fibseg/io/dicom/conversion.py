"""A series as a NIfTI image, or a refusal that says what is wrong with it."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np

from fibseg._base.errors import InputError, warn
from fibseg.data.volume import Volume
from fibseg.io.dicom.completeness import what_is_missing
from fibseg.io.dicom.converter import Stack
from fibseg.io.dicom.headers import LPS, integer
from fibseg.io.dicom.series import Series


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
        nib.save(_with_true_slant(stack.image, series), image)
        return Converted(image, None, None, sidecar)
    if stack.directions:
        for table in (bval, bvec):
            shutil.copyfile(stack.path.with_suffix(table.suffix), table)
    elif stack.is_unweighted:
        np.savetxt(bval, np.zeros((1, stack.shape[3])), "%d")
        np.savetxt(bvec, np.zeros((3, stack.shape[3])), "%d")
    else:
        raise InputError(
            f"{series.source}: {series.name} has {stack.shape[3]} volumes but no gradient "
            "directions, which anonymising often removes; export it again with its private fields"
        )
    shutil.copyfile(stack.path, image)
    return Converted(image, bval, bvec, sidecar)


def load_volume(series: Series) -> Volume:
    """Return the series as a 3D image; of several volumes, the first."""
    image = _with_true_slant(_checked_stack(series).image, series)
    data = np.asanyarray(image.dataobj[:, :, :, 0] if image.ndim > 3 else image.dataobj)
    if data.dtype.names or data.ndim < 3 or min(data.shape) < 2:
        raise InputError(f"{series.source}: {series.name} is no grey 3D image; choose another")
    return Volume(data.astype(np.float32) if data.dtype.kind == "f" else data, image.affine)


def _checked_stack(series: Series) -> Stack:
    if series.kind == "segmentation" or not any(all(one.size) for one in series.instances):
        raise InputError(f"{series.source}: {series.name} is no image; choose another series")
    if missing := what_is_missing(series):
        raise InputError(
            f"{series.source}: {series.name} has {missing}; export the whole series again, or "
            "choose another"
        )
    output = series.output
    if output.failed or not output.stacks:
        lines = output.log.splitlines() or ["no message"]
        cause = next((line for line in lines if line.startswith("Error")), lines[-1])
        raise InputError(
            f"{series.source}: dcm2niix cannot convert {series.name} ({cause.strip()}); export "
            "it again, uncompressed"
        )
    stack, *others = output.stacks
    if others := [other for other in others if other.shape[2] > 1]:
        if series.kind == "diffusion" and any(other.directions for other in others):
            raise InputError(
                f"{series.source}: {series.name} falls into {len(others) + 1} scans; convert it "
                "with dcm2niix, and open the one that you want"
            )
        warn(
            f"{series.name} holds {len(others) + 1} images; the largest is used, and of equal "
            "ones that with the longest echo time"
        )
    # One acquisition can fill several series, so this count is a hint and no proof.
    stated = integer(series.header, "ImagesInAcquisition") or 0
    if stated > series.frame_count > 1 and stated % series.frame_count:
        warn(
            f"{series.name} holds {series.frame_count} of the {stated} images of its acquisition; "
            "it has no gaps and is used, but check that nothing is cut off"
        )
    return stack


def _with_true_slant(image: nib.Nifti1Image, series: Series) -> nib.Nifti1Image:
    """Shear the affine of a CT from a tilted gantry, so that each slice lies where DICOM says."""
    normal = series.frames[0].plane.normal
    positions = np.array([frame.plane.position for frame in series.frames])
    first, last = positions[(positions @ normal).argsort()[[0, -1]]]
    if "MOSAIC" in series.image_type or np.linalg.norm(np.cross(last - first, normal)) < 0.1:
        return image
    affine = image.affine.copy()
    # dcm2niix keeps such slices in their order, and may count the rows from the other end.
    across = int(np.abs(normal * LPS @ np.linalg.inv(affine[:3, :3]).T).argmax())
    if affine[:3, across] @ (normal * LPS) < 0:
        first, last = last, first
    affine[:3, 3] = first * LPS
    affine[:3, across] = (last - first) * LPS / (image.shape[across] - 1)
    downhill = series.frames[0].plane.orientation.reshape(2, 3).sum(axis=0) * LPS
    for axis in {0, 1, 2} - {across}:
        if affine[:3, axis] @ downhill < 0:
            affine[:3, 3] -= affine[:3, axis] * (image.shape[axis] - 1)
    slanted = nib.Nifti1Image(np.asanyarray(image.dataobj), affine)
    slanted.set_sform(affine, "scanner")
    return slanted
