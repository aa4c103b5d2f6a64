"""Results as DICOM, in the study and frame of reference of an anatomy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.io.dicom.detection import PathLike
from fibseg.io.dicom.writing.burned import write_burned
from fibseg.io.dicom.writing.items import Item, Rasteriser
from fibseg.io.dicom.writing.segmentation import write_segmentation
from fibseg.io.dicom.writing.surface import write_surfaces
from fibseg.io.dicom.writing.target import Target
from fibseg.io.dicom.writing.tracks import write_tracks

KINDS = ("dicom-burned", "dicom-seg", "dicom-tracks", "dicom-surface")


def write_dicom(
    kind: str,
    target: Target,
    items: Sequence[Item],
    folder: PathLike,
    *,
    rasterise: Rasteriser,
    model: Literal["tensor", "csd"] | None = None,
    tracking: Literal["deterministic", "probabilistic"] | None = None,
) -> list[Path]:
    """Write the items as one of `KINDS`, and return the files.

    ``rasterise`` gives an image that is not zero in each voxel of a grid that fibers cross.
    ``model`` and ``tracking`` say how the fibers were made, where that is known.
    """
    if kind not in KINDS:
        raise InputError(f"{kind!r} is no DICOM export; they are {', '.join(KINDS)}")
    if not (items := [item for item in items if not item.is_empty]):
        raise InputError(
            f"there is no tract or lesion to write as {kind}", way_out="make one first"
        )
    _check_overlap(target, items)
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if kind == "dicom-burned":
        return write_burned(target, items, folder, rasterise)
    if not target.is_in_frame_of_series:
        warn(
            Kind.OWN_FRAME,
            "the anatomy is not a DICOM series, so the DICOM results have a frame of reference of "
            "their own; dicom-burned is the image that goes with them",
        )
    if kind == "dicom-seg":
        return write_segmentation(target, items, folder / "segmentation.dcm", rasterise)
    if kind == "dicom-surface":
        return write_surfaces(target, items, folder)
    files = []
    if tracts := [item for item in items if item.fibers is not None]:
        files += write_tracks(target, tracts, folder / "tracks.dcm", model, tracking)
    if masks := [item for item in items if item.mask is not None]:  # tracks can hold only lines
        files += write_segmentation(target, masks, folder / "lesions.dcm", rasterise)
    return files


def _check_overlap(target: Target, items: Sequence[Item]) -> None:
    outside = [item.name for item in items if not target.grid.contains(item.points()).any()]
    if len(outside) == len(items):
        raise InputError(
            "nothing that is to be written lies inside the anatomy",
            about=target.series.source,
            way_out="align the anatomy to the scan first",
            kind=Kind.MISMATCH,
        )
    if outside:
        warn(
            Kind.OUTSIDE_IMAGE,
            f"wholly outside the anatomy, and so in none of its slices: {', '.join(outside)}",
        )
