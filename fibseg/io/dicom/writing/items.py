"""What is written: tracts, lesions, margins and paths, with their names and colours."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code
from skimage.color import rgb2lab

from fibseg.data.fibers import Fibers
from fibseg.data.lesion_kinds import OEDEMA, TUMOUR
from fibseg.data.volume import Grid, Volume
from fibseg.io.dicom.headers import LPS
from fibseg.io.dicom.writing import codes
from fibseg.io.dicom.writing.derived import coded, dataset_of, fitted

Rasteriser = Callable[[Fibers, Grid], Volume]

MARGIN, PATH = "margin", "path"

# In the order in which they are drawn over each other.
MASK_CODES = {
    MARGIN: codes.MARGIN,
    OEDEMA: codes.OEDEMA,
    "": codes.LESION,
    TUMOUR: codes.TUMOUR,
    PATH: codes.PATH,
}


@dataclass(frozen=True, eq=False)
class Item:
    """A tract's fibers, or a mask of some ``kind``, in the anatomy's RAS+ millimetres.

    ``colour`` is red, green and blue from 0 to 255. ``status``, such as "doubtful", follows the
    label in brackets, however much the label has to be shortened. ``extent`` marks the voxels of
    a grid in which a tract may also run. The burned series holds only what is ``planned``.
    """

    label: str
    colour: tuple[int, int, int]
    fibers: Fibers | None = None
    mask: Volume | None = None
    status: str = ""
    kind: str = ""
    planned: bool = True
    number: int | None = None  # its place in the plan
    extent: Callable[[Grid], np.ndarray] | None = None
    shows_extent: bool = False

    def __post_init__(self) -> None:
        if (self.fibers is None) == (self.mask is None):
            raise TypeError("an item has either fibers or a mask")

    @property
    def name(self) -> str:
        return (self.label.strip() or "Unnamed") + (f" ({self.status})" if self.status else "")

    @property
    def is_empty(self) -> bool:
        if self.fibers is not None:
            return not self.fibers.usable.any()
        return self.mask is None or not self.mask.data.any()

    @property
    def cielab(self) -> list[int]:
        """The colour as DICOM stores it."""
        lab = rgb2lab(np.array(self.colour[:3], float) / 255)
        scaled = (lab + np.array([0, 128, 128])) / (100, 255, 255) * 0xFFFF
        return [int(part) for part in scaled.round().clip(0, 0xFFFF)]

    def as_extent(self) -> "Item":
        """Return the tract's possible extent as an item of its own, in a paler colour."""
        red, green, blue = ((part + 255) // 2 for part in self.colour)
        status = ", ".join(filter(None, (self.status, "possible extent")))
        return replace(self, colour=(red, green, blue), status=status, shows_extent=True)

    def points(self) -> np.ndarray:
        """Return the fibers' points, or the centres of the mask's voxels."""
        if self.mask is not None:
            return self.mask.grid.to_world(np.argwhere(self.mask.data))
        assert self.fibers is not None
        return self.fibers.points

    def lines(self) -> Iterator[np.ndarray]:
        """Yield the usable fibers in DICOM's coordinates and number format."""
        if (fibers := self.fibers) is not None:
            for number in np.flatnonzero(fibers.usable):
                yield (fibers[number] * LPS).astype("<f4")

    def voxels(self, grid: Grid, rasterise: Rasteriser) -> np.ndarray:
        """Return which voxels of the grid the item fills."""
        if self.shows_extent and self.extent:
            return self.extent(grid)
        if self.fibers is not None:
            usable = self.fibers.usable
            return (
                rasterise(self.fibers if usable.all() else self.fibers.take(usable), grid).data > 0
            )
        assert self.mask is not None
        inside = Volume(self.mask.data != 0, self.mask.affine).resampled(grid, order=0).data
        if not inside.any():  # a small mask can fall between the centres of a coarser grid
            points = self.points()
            inside[tuple(np.rint(grid.to_voxels(points[grid.contains(points)])).astype(int).T)] = 1
        return inside

    def segment(self, number: int, kind: tuple[Code, Code] | None = None) -> Dataset:
        """Describe the item as a segment. ``kind`` replaces the usual category and type."""
        of_mask = MASK_CODES[self.kind]
        category, specific = kind or (codes.TRACT if self.mask is None else of_mask)
        return dataset_of(
            SegmentNumber=number,
            SegmentLabel=fitted(self.name),
            SegmentDescription=fitted(self.name, 1024),
            SegmentAlgorithmType="SEMIAUTOMATIC",
            SegmentAlgorithmName="fibseg",
            SegmentedPropertyCategoryCodeSequence=coded(category),
            SegmentedPropertyTypeCodeSequence=coded(specific),
        )
