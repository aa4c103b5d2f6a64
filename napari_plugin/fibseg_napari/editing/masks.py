"""Changes to the case's regions and lesions, each one step."""

from dataclasses import replace

from fibseg.case import Segmentation
from fibseg.data.regions import Painted, Region, Sphere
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
    mask = cropped(mask)
    mask = Painted(mask.data, mask.affine)
    regions, place = list(case.regions), place_of(case, shapes)
    region = replace(region if place is None else regions[place], shape=mask)
    where = slice(len(regions), None) if place is None else slice(place, place + 1)
    regions[where] = [region] if mask.data.any() else []
    with case.step(description):
        case.regions = regions
    shapes.append(case.regions[where.start].shape if mask.data.any() else mask)
    return mask
