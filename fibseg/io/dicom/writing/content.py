"""What a DICOM export holds, and the forms in which it can be written. Each returns its files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.io.dicom.writing.burned import write_burned
from fibseg.io.dicom.writing.items import Item, Rasteriser
from fibseg.io.dicom.writing.report import write_report
from fibseg.io.dicom.writing.segmentation import write_segmentation
from fibseg.io.dicom.writing.surface import write_surfaces
from fibseg.io.dicom.writing.target import Target
from fibseg.io.dicom.writing.tracks import write_tracks


@dataclass(frozen=True, eq=False)
class Content:
    """Tracts and lesions for one anatomy.

    ``rasterise`` gives an image that is not zero in each voxel of a grid that fibers cross.
    ``model`` and ``tracking`` say how the fibers were made, where that is known.
    """

    target: Target
    items: Sequence[Item]
    rasterise: Rasteriser
    model: Literal["tensor", "csd"] | None = None
    tracking: Literal["deterministic", "probabilistic"] | None = None
    report_pdf: bytes = b""

    def items_for(self, folder: Path, *, has_own_image: bool = False) -> list[Item]:
        """Return the items that are not empty, once they are checked and the folder is made."""
        if not (items := [item for item in self.items if not item.is_empty]):
            cause = "there is no tract or lesion to write as DICOM"
            raise InputError(cause, way_out="make one first")
        _check_overlap(self.target, items)
        if not (has_own_image or self.target.is_in_frame_of_series):
            warn(
                Kind.OWN_FRAME,
                "the anatomy is not a DICOM series, so the DICOM results have a frame of reference "
                "of their own; dicom-burned is the image that goes with them",
            )
        folder.mkdir(parents=True, exist_ok=True)
        return items


def as_burned_images(content: Content, folder: Path) -> list[Path]:
    items = content.items_for(folder, has_own_image=True)
    items = [item for item in items if item.planned]
    return write_burned(content.target, items, folder, content.rasterise)


def as_segmentation(content: Content, folder: Path) -> list[Path]:
    items = content.items_for(folder)
    items += [item.as_extent() for item in items if item.extent]
    return write_segmentation(content.target, items, folder / "segmentation.dcm", content.rasterise)


def as_surfaces(content: Content, folder: Path) -> list[Path]:
    return write_surfaces(content.target, content.items_for(folder), folder)


def as_tracks(content: Content, folder: Path) -> list[Path]:
    target, items, files = content.target, content.items_for(folder), []
    if tracts := [item for item in items if item.fibers is not None]:
        files += write_tracks(
            target, tracts, folder / "tracks.dcm", content.model, content.tracking
        )
    if masks := [item for item in items if item.mask is not None]:  # tracks can hold only lines
        files += write_segmentation(target, masks, folder / "lesions.dcm", content.rasterise)
    return files


def as_report(content: Content, folder: Path) -> list[Path]:
    return write_report(content.target, content.report_pdf, folder)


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
