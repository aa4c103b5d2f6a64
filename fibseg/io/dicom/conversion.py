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
from fibseg.io.dicom.headers import integer
from fibseg.io.dicom.placing import placed_exactly
from fibseg.io.dicom.series import Series

_CSA_IMAGE_HEADERS = (0x00291010, 0x00291110, 0x00291210)  # by the block that its creator got
# It says this of sound scans too, and fibseg checks the vectors. Only a stop passes it on.
_ROUTINE_DOUBT = "DTI gradients."
_XA_GROUP = 0x0021  # later Siemens software keeps the same facts here


@dataclass(frozen=True)
class Converted:
    """Temporary files, side by side under one name. Only a diffusion series has a table."""

    image: Path
    bval: Path | None
    bvec: Path | None
    sidecar: Path


def convert(series: Series, *, needs_b0: bool = True) -> Converted:
    """Unless it ``needs_b0``, another series has the scan's b0."""
    stack = _checked_stack(series, needs_b0)
    image = stack.path.parent / "checked" / f"series-{series.key}.nii"
    bval, bvec, sidecar = (image.with_suffix(end) for end in (".bval", ".bvec", ".json"))
    image.parent.mkdir(exist_ok=True)
    sidecar.write_text(json.dumps(stack.sidecar), "ascii")
    if series.kind != "diffusion":
        nib.save(placed_exactly(stack.image, series), image)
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
    image = placed_exactly(_checked_stack(series).image, series)
    data = np.asanyarray(image.dataobj[:, :, :, 0] if image.ndim > 3 else image.dataobj)
    if data.dtype.names or data.ndim < 3 or min(data.shape) < 2:
        raise InputError(
            f"{series.name} is no grey 3D image",
            about=series.source,
            way_out="choose another",
            kind=Kind.UNREADABLE,
        )
    return Volume(data.astype(np.float32) if data.dtype.kind == "f" else data, image.affine)


def _checked_stack(series: Series, needs_b0: bool = True) -> Stack:
    if series.kind == "segmentation" or not any(all(one.size) for one in series.instances):
        raise InputError(
            f"{series.name} is no image",
            about=series.source,
            way_out="choose another series",
            kind=Kind.UNREADABLE,
        )
    if missing := what_is_missing(series, needs_b0=needs_b0):
        raise InputError(
            f"{series.name} has {missing}",
            about=series.source,
            way_out="export the whole series again, or choose another",
            kind=Kind.UNREADABLE,
        )
    output = series.output
    # dcm2niix also tries to space uneven slices evenly, and may fail at that alone.
    has_all = series.is_uneven and series.stack and len(series.places) in series.stack.shape[:3]
    if (output.failed and not has_all) or not output.stacks:
        lines = output.log.splitlines() or ["no message"]
        cause = next((line for line in lines if line.startswith("Error")), lines[-1])
        raise InputError(
            f"dcm2niix cannot convert {series.name} ({cause.strip()})",
            about=series.source,
            way_out="export it again, uncompressed",
            kind=Kind.UNREADABLE,
        )
    stack, *others = output.stacks
    if _is_mosaic_without_header(series) and (stack.directions or stack.is_unweighted):
        raise InputError(
            f"{series.name} is a Siemens mosaic that has lost its CSA header, as by anonymising, "
            "so the order of its slices is unknown and the head could be mirrored",
            about=series.source,
            way_out="export it again with its private fields",
            kind=Kind.UNREADABLE,
        )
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
    if doubts := [doubt for doubt in output.doubts if _ROUTINE_DOUBT not in doubt]:
        warn(Kind.INTERPRETED, f'dcm2niix warned: "{"; ".join(doubts)}"', about=series.short)
    # One acquisition can fill several series, so this count is a hint and no proof.
    stated = integer(series.header, "ImagesInAcquisition") or 0
    if stated > series.frame_count > 1 and stated % series.frame_count:
        warn(
            Kind.INCOMPLETE,
            f"{series.short} holds {series.frame_count} of the {stated} images of its acquisition; "
            "it has no gaps and is used, but check that nothing is cut off",
        )
    return stack


def _is_mosaic_without_header(series: Series) -> bool:
    header = series.header
    stated = (getattr(header.get_item(tag), "value", None) for tag in _CSA_IMAGE_HEADERS)
    has_header = any(isinstance(value, bytes) and b"SliceNormalVector" in value for value in stated)
    return "MOSAIC" in series.image_type and not has_header and not header.group_dataset(_XA_GROUP)
