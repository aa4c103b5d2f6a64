"""What is written: tracts, lesions, margins and paths, with their names and colours."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from nibabel.affines import from_matvec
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


Box = tuple[slice, ...]


class PossibleExtent(NamedTuple):
    """``voxels`` marks the extent on a grid. ``balls`` gives its balls' centres and radii."""

    voxels: Callable[[Grid], np.ndarray]
    balls: Callable[[], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Item:
    """A tract's fibers, or a mask of some ``kind``, in the anatomy's RAS+ millimetres.

    ``colour`` is red, green and blue from 0 to 255. ``status``, such as "doubtful", follows the
    label in brackets, however much the label has to be shortened. ``extent`` is where a tract may
    also run. The burned series holds only what is ``planned``.
    """

    label: str
    colour: tuple[int, int, int]
    fibers: Fibers | None = None
    mask: Volume | None = None
    status: str = ""
    kind: str = ""
    planned: bool = True
    number: int | None = None  # its place in the plan
    extent: PossibleExtent | None = None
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
            box = _box_of(self.mask.data)
            corner = [span.start for span in box]
            return self.mask.grid.to_world(np.argwhere(self.mask.data[box]) + corner)
        assert self.fibers is not None
        return self.fibers.points

    def lines(self) -> Iterator[np.ndarray]:
        """Yield the usable fibers in DICOM's coordinates and number format."""
        if (fibers := self.fibers) is not None:
            points, ends = (fibers.points * LPS).astype("<f4"), fibers.offsets
            for number in np.flatnonzero(fibers.usable):
                yield points[ends[number] : ends[number + 1]]

    def box(self, grid: Grid) -> Box:
        """Return a part of the grid that holds all the item's voxels, and at least one."""
        points = self.points()
        radii = np.full(len(points), self.mask.grid.voxel_size.sum() / 2 if self.mask else 0)
        if self.shows_extent and self.extent:
            points, radii = map(
                np.concatenate, zip((points, radii), self.extent.balls(), strict=True)
            )
        voxels = np.ascontiguousarray(grid.to_voxels(points).T)
        reach = np.outer(np.linalg.norm(np.linalg.inv(grid.affine)[:3, :3], axis=1), radii)
        known, last = np.isfinite(voxels), np.subtract(grid.shape, 1)
        low = np.floor(np.min(voxels - reach, 1, where=known, initial=np.inf)).clip(0, last)
        high = np.ceil(np.max(voxels + reach, 1, where=known, initial=0)).clip(low, last)
        return tuple(map(slice, low.astype(int).tolist(), (high + 1).astype(int).tolist()))

    def voxels(self, whole: Grid, box: Box, rasterise: Rasteriser) -> np.ndarray:
        """Return which voxels the item fills in this box of a grid."""
        x, y, z = (span.stop - span.start for span in box)
        corner = from_matvec(np.eye(3), [span.start for span in box])
        grid = Grid((x, y, z), whole.affine @ corner)
        if self.shows_extent and self.extent:
            return self.extent.voxels(grid)
        if self.fibers is not None:
            usable = self.fibers.usable
            return (
                rasterise(self.fibers if usable.all() else self.fibers.take(usable), grid).data > 0
            )
        assert self.mask is not None
        inside = self.mask.resampled(grid, order=0).data != 0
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


def _box_of(mask: np.ndarray) -> Box:
    used = (np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1)))
    return tuple(slice(along.min(initial=mask.size), along.max(initial=0) + 1) for along in used)
