"""Adding regions and lesions, and telling where their masks lie in the scan."""

import hashlib
import math
import os
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from numbers import Real
from pathlib import Path

import numpy as np

from fibseg._base.errors import A_FILE, InputError, MissingFact, warn
from fibseg._base.notes import Kind
from fibseg.case import _anatomy as anatomy
from fibseg.case._images import ImageStore
from fibseg.case._masks import PlacedRegion, alignments_under
from fibseg.case._state import Change, State
from fibseg.data.grids import is_part_of, is_same_place
from fibseg.data.maps import SCAN_ROLE
from fibseg.data.regions import Region
from fibseg.data.volume import Grid, Volume
from fibseg.io.images import PathLike, image_stem, load_mask, load_volume
from fibseg.tracts.voxels import cropped, refuse_outside

SCAN = "scan"

_MOST_COMPARTMENTS = 16
_NEGLIGIBLE_MM = 0.5


def set_regions(state: State, images: ImageStore, regions: Iterable[Region]) -> Change | None:
    regions = tuple(regions)
    if not all(isinstance(region, Region) for region in regions):
        raise InputError("regions takes a list of fibseg.Region")
    if regions == tuple(placed.region for placed in state.decisions.regions):
        return None
    placed = tuple(_as_placed(state, images, region) for region in regions)
    return Change("Change the regions", state.but(regions=placed))


def set_margin(state: State, margin: float) -> Change | None:
    if isinstance(margin, bool) or not (isinstance(margin, Real) and 0 <= margin <= 50):
        raise InputError(f"margin is a distance from 0 to 50 mm, not {margin!r}")
    if margin == state.decisions.margin:
        return None
    return Change(f"Set the margin to {margin:g} mm", state.but(margin=float(margin)))


def add_lesion(
    state: State,
    images: ImageStore,
    mask: PathLike | Volume,
    *,
    name: str | None,
    drawn_on: PathLike | None,
    aligned: bool,
    split: bool,
) -> tuple[Change, tuple[Region, ...]]:
    """Return the change, and the new lesions."""
    path = None if isinstance(mask, Volume) else Path(mask)
    if path is not None:
        load_mask(path)  # refuses what is no mask
    volume = mask if isinstance(mask, Volume) else load_volume(mask)
    name = name or (image_stem(path) if path else "lesion")
    parts = _compartments(volume, name, split)
    source = hashlib.sha256(os.fsencode(path.resolve())).hexdigest() if path else ""
    state, image = _with_image_under(state, images, volume.grid, path or name, drawn_on, aligned)
    new = []
    for title, part in parts.items():
        region = Region(part, role="lesion", name=title)
        placed = PlacedRegion(region, volume.grid, on_scan=image == SCAN, source=source)
        if image not in ("", SCAN):
            placed = placed.moved(anatomy.alignments(state, images)[image].matrix, image)
        for grid in anatomy.scan_grids(state, images)[:1]:
            assert isinstance(placed.region.shape, Volume)
            refuse_outside(placed.region.shape, grid, path or name)
        new.append(placed)
    kept = [old for old in state.decisions.regions if not _is_replaced(old, new)]
    new = [_named_apart(placed, kept) for placed in new]
    change = Change(f"Add the lesion {name}", state.but(regions=(*kept, *new)))
    return change, tuple(placed.region for placed in new)


def _with_image_under(
    state: State,
    images: ImageStore,
    grid: Grid,
    source: object,
    drawn_on: PathLike | None,
    aligned: bool,
) -> tuple[State, str]:
    """Return the role of the image that a mask moves with, `SCAN`, or "" for neither.

    That image is aligned in the state that comes with it.
    """
    alignments = anatomy.alignments(state, images)
    role = (
        _image_under(state, images, grid, source, aligned)
        if drawn_on is None
        else os.fspath(drawn_on)
    )
    if role in (SCAN, "b0", "fa", "mask"):
        return state, SCAN
    if not role or role in alignments:
        return state, role
    if role in images.roles:
        return anatomy.align(state, images, role, aligned=aligned).state, role
    state = anatomy.add_anatomy(state, images, role, None, aligned=aligned).state
    return state, state.decisions.alignments[-1].role


def _image_under(
    state: State, images: ImageStore, grid: Grid, source: object, aligned: bool
) -> str:
    """Tell from a mask's grid which image it was drawn on."""
    on_scan = any(is_same_place(grid, own) for own in anatomy.scan_grids(state, images))
    under = alignments_under(grid, anatomy.alignments(state, images).values())
    places = {role.role: role.matrix for role in under} | ({SCAN: np.eye(4)} if on_scan else {})
    if on_scan and (aligned or not _differ(places.values(), grid)):
        return SCAN
    if places and not _differ(places.values(), grid):
        return under[-1].role
    if places:
        raise MissingFact(
            f"the mask lies on the grid of {' and of '.join(places)}, which are not in one place",
            "Which image was this mask drawn on?",
            {f"On {role}": {"drawn_on": role} for role in places},
            about=source,
            way_out="give the image that it was drawn on with --anatomy, or --aligned if it "
            "was drawn on the scan",
        )
    if aligned:
        return ""
    for role in images.roles:
        if role not in (SCAN_ROLE, *images.map_roles) and is_part_of(grid, images.grid(role)):
            return role
    raise unplaced_mask(source)


def _as_placed(state: State, images: ImageStore, region: Region) -> PlacedRegion:
    for placed in state.decisions.regions:
        if placed.region.shape is region.shape:
            return placed if placed.region is region else replace(placed, region=region)
    if not isinstance(region.shape, Volume) or region.shape.data.ndim != 3:
        return PlacedRegion(region)
    grid = region.shape.grid
    if any(is_same_place(grid, own) for own in anatomy.scan_grids(state, images)):
        return PlacedRegion(region, grid, on_scan=True)
    under = alignments_under(grid, anatomy.alignments(state, images).values())
    placed = PlacedRegion(region, grid)
    return placed.moved(under[-1].matrix, under[-1].role) if under else placed


def unplaced_mask(source: object) -> MissingFact:
    return MissingFact(
        "the mask is not on the scan's grid, so its place in the scan is unknown",
        "This mask is not on the scan's grid. Which image was it drawn on?",
        {
            "Choose that image…": {"drawn_on": A_FILE},
            "It is aligned already": {"aligned": True},
        },
        about=source,
        way_out="give the image that it was drawn on with --anatomy, or --aligned if it is "
        "aligned to the scan already",
    )


def _compartments(volume: Volume, name: str, split: bool) -> dict[str, Volume]:
    values = np.nan_to_num(volume.data)
    if values.ndim != 3 or not values.any():
        raise InputError("choose a 3D mask with voxels other than 0", about=name)
    labels = np.unique(values[values != 0])
    if split and len(labels) > _MOST_COMPARTMENTS:
        raise InputError(
            f"{len(labels):,} different values are no labels of compartments",
            about=name,
            way_out="leave out --split-lesion, or choose a label image",
        )
    if split and len(labels) > 1:
        return {f"{name} {n:g}": cropped(Volume(values == n, volume.affine)) for n in labels}
    if len(labels) > 1:
        warn(
            Kind.INTERPRETED,
            f"the lesion {name!r} has {len(labels):,} different values; they count as one lesion, "
            "whose distance is to the nearest of them, and --split-lesion makes one of each label",
        )
    return {name: cropped(volume)}


def _differ(matrices: Iterable[np.ndarray], grid: Grid) -> bool:
    corners = grid.to_world(np.array([(0, 0, 0), grid.shape]))
    places = [corners @ matrix[:3, :3].T + matrix[:3, 3] for matrix in matrices]
    return any(
        math.dist(*ends) > _NEGLIGIBLE_MM for p in places for ends in zip(p, places[0], strict=True)
    )


def _is_replaced(old: PlacedRegion, new: list[PlacedRegion]) -> bool:
    """Tell whether a lesion came from the same file, or is the same mask under the same name."""
    if old.region.role != "lesion" or not isinstance(old.region.shape, Volume):
        return False
    if old.source and old.source == new[0].source:
        return True
    mask = cropped(old.region.shape)
    return any(
        old.region.name == placed.region.name
        and isinstance(other := placed.region.shape, Volume)
        and mask.grid.matches(other.grid)
        and np.array_equal(mask.data, other.data)
        for placed in new
    )


def _named_apart(placed: PlacedRegion, others: list[PlacedRegion]) -> PlacedRegion:
    taken, name = {other.region.name for other in others}, placed.region.name
    names = (name if number == 1 else f"{name} ({number})" for number in count(1))
    return replace(
        placed, region=replace(placed.region, name=next(n for n in names if n not in taken))
    )
