"""Where a mask lies in the scan, which depends on the image that it was drawn on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from fibseg._base.notes import Note
from fibseg.case._images import Alignment
from fibseg.data.grids import is_part_of
from fibseg.data.maps import SCAN_ROLE
from fibseg.data.regions import Region
from fibseg.data.strokes import Stroke
from fibseg.data.volume import Grid, Volume
from fibseg.data.warps import FIELD_ROLES


@dataclass(frozen=True, eq=False)
class PlacedRegion:
    """A region in the scan's frame, and what is known of where its mask came from."""

    region: Region
    grid: Grid | None = None  # the mask's whole grid, as it was given
    image: str = ""  # the role of the aligned image that it moves with
    on_scan: bool = False  # it was drawn on the scan, and moves with nothing
    source: str = ""  # a digest of its file's path; the path itself could name the patient
    named_by_file: bool = False
    notes: tuple[Note, ...] = ()  # how its image was made a mask
    strokes: tuple[Stroke, ...] = ()  # from which it was segmented, in the scan's frame
    stroked_on: str = ""  # the role of the image that they segmented

    @property
    def basis(self) -> str:
        """Why the mask is believed to lie where it does."""
        if self.image in FIELD_ROLES.values():
            series = "scan" if self.image == FIELD_ROLES[SCAN_ROLE] else "reversed series"
            return f"drawn on the {series} as acquired, and unwarped with it"
        if self.image:
            return f"drawn on the image {self.image!r}, and placed as that is"
        if self.on_scan or self.grid is None:
            return "drawn on the scan"
        return "taken as aligned already, on the user's word"

    def left_by(self, image: str) -> "PlacedRegion":
        """Let a mask stay where it is, once the image that it moved with has gone."""
        return replace(self, image="", on_scan=True) if self.image == image else self

    def moved(self, matrix: np.ndarray, image: str) -> "PlacedRegion":
        mask = self.region.shape
        assert isinstance(mask, Volume)
        region = replace(self.region, shape=Volume(mask.data, matrix @ mask.affine))
        turn, shift = matrix[:3, :3].T, matrix[:3, 3]
        strokes = tuple(Stroke(points @ turn + shift, inside) for points, inside in self.strokes)
        return replace(self, region=region, image=image, strokes=strokes)


def alignments_under(grid: Grid, alignments: Iterable[Alignment]) -> list[Alignment]:
    """Return the aligned images on whose original grid a mask lies."""
    return [alignment for alignment in alignments if is_part_of(grid, alignment.grid)]


def following(placed: PlacedRegion, old: Alignment | None, new: Alignment) -> PlacedRegion:
    """Move a mask along with the image that it was drawn on; return any other region as it is."""
    if old and placed.image == new.role and old.grid.matches(new.grid):
        return placed.moved(new.matrix @ np.linalg.inv(old.matrix), new.role)
    unclaimed = not (placed.image or placed.on_scan)
    if unclaimed and placed.grid and is_part_of(placed.grid, new.grid):
        return placed.moved(new.matrix, new.role)
    return placed
