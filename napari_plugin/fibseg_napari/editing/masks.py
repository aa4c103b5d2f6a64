"""Changes to the case's regions and lesions, each one step."""

from dataclasses import replace

import numpy as np

from fibseg.case import Segmentation
from fibseg.data.grids import is_part_of
from fibseg.data.regions import Region, Sphere
from fibseg.data.volume import Volume
from fibseg.tracts.voxels import cropped
from fibseg_napari.editing.edits import edit
from fibseg_napari.state.workspace import Workspace


def replace_region(
    workspace: Workspace, old: Region | None, new: Region | None, description: str
) -> None:
    """Add a region, remove one, or put one in another's place, as one step."""

    def change(case: Segmentation) -> None:
        regions = [new if region is old else region for region in case.regions]
        with case.step(description):
            case.regions = filter(None, regions if old else [*regions, new])

    edit(workspace, change)


def place_of(case: Segmentation, shapes: list[Sphere | Volume]) -> int | None:
    """Return the place among the case's regions of the one that has one of these shapes."""
    own = (n for n, region in enumerate(case.regions) if any(region.shape is s for s in shapes))
    return next(own, None)


def store_mask(
    case: Segmentation,
    description: str,
    region: Region,
    mask: Volume,
    shapes: list[Sphere | Volume],
) -> Volume:
    """Make a mask the shape of a region, in one step. An empty mask removes the region.

    ``shapes`` are those that the region has had, by which it is found. The new one joins them.
    It is the returned mask, unless the case has filled that between its slices.
    """
    mask = _off_aligned_grids(cropped(mask), case)
    regions, place = list(case.regions), place_of(case, shapes)
    region = replace(region if place is None else regions[place], shape=mask)
    where = slice(len(regions), None) if place is None else slice(place, place + 1)
    regions[where] = [region] if mask.data.any() else []
    with case.step(description):
        case.regions = regions
    shapes.append(case.regions[where.start].shape if mask.data.any() else mask)
    return mask


def _off_aligned_grids(mask: Volume, case: Segmentation) -> Volume:
    """The case would move a mask that happens to lie on the original voxels of an aligned image."""
    moved = (a for a in case.alignments.values() if not np.allclose(a.matrix, np.eye(4)))
    if any(is_part_of(mask.grid, alignment.grid) for alignment in moved):
        return Volume(mask.data, mask.affine + 0.04 * np.eye(4, k=3))
    return mask
