"""A case's lesions, and their safety margins, as images."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fibseg._base.errors import warn
from fibseg._base.notes import Kind
from fibseg.case import Alignment, Segmentation
from fibseg.data.volume import Volume
from fibseg.io.images import save_volume
from fibseg.io.tables import safe_file_name
from fibseg.tracts.lesion import mask_on

if TYPE_CHECKING:
    from fibseg.results.exports import Export


class LesionImages(NamedTuple):
    """``margin`` is the lesion grown by the safety margin, or None if no margin is set."""

    name: str
    lesion: Volume
    margin: Volume | None


def lesion_images(case: Segmentation, frame: Alignment) -> list[LesionImages]:
    """Return each lesion as masks on the frame's grid, in that image's own millimetres."""
    in_scan = frame.moved_grid
    images = []
    for region in (region for region in case.regions if region.role == "lesion"):
        name = region.name or "lesion"
        lesion, margin = mask_on(region.shape, in_scan).data, None
        if case.margin:
            grown = mask_on(region.shape, in_scan, case.margin).data
            margin = Volume(grown | lesion, frame.grid.affine)
        if not lesion.any():
            warn(
                Kind.OUTSIDE_IMAGE,
                f"the lesion {name!r} lies outside the image that it is exported on",
            )
        images.append(LesionImages(name, Volume(lesion, frame.grid.affine), margin))
    return images


def export_lesions(export: "Export", folder: Path) -> None:
    write_lesions(export.case, folder, export.frame)


def write_lesions(case: Segmentation, folder: Path, frame: Alignment) -> None:
    """Write ``NAME.nii.gz`` for each lesion, and ``NAME_margin_5mm.nii.gz`` for its margin."""
    taken: set[str] = set()
    for number, (name, lesion, margin) in enumerate(lesion_images(case, frame), 1):
        stem, of_margin = safe_file_name(name), f"_margin_{case.margin:g}mm"
        while taken & (stems := {stem.casefold(), stem.casefold() + of_margin}):
            stem += f"_{number}"
        taken |= stems
        folder.mkdir(parents=True, exist_ok=True)
        for suffix, mask in (("", lesion), (of_margin, margin)):
            if mask is not None:
                path = folder / f"{stem}{suffix}.nii.gz"
                save_volume(mask, path, sides_known=case.fibers.sides_known)
