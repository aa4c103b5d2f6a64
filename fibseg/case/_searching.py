"""Seeking an atlas's tracts in a case."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.case._images import ImageStore
from fibseg.case._provenance import Provenance
from fibseg.case._state import State
from fibseg.data.fibers import Fibers
from fibseg.data.regions import Sphere
from fibseg.data.volume import Grid, Volume
from fibseg.tracts.atlas.stepping import Stepping
from fibseg.tracts.bundles import Bundle
from fibseg.tracts.cutting import contains

if TYPE_CHECKING:
    from fibseg.tracts.atlas import Atlas, Finding, Search

OnFound = Callable[["Finding"], object] | None


def search(
    state: State,
    images: ImageStore,
    provenance: Provenance,
    atlas: "Atlas",
    only: list[str] | None,
    on_found: OnFound = None,
) -> "Search":
    from fibseg.diffusion.orientations import ROLES, Orientations  # slow to import
    from fibseg.tracts.atlas import find_tracts, name_tracts

    lesion = _lesion_mask(state)
    if "fod" in images.roles:
        maps = (images.original(role) if role in images.roles else None for role in ROLES[1:])
        stepping = Stepping(**provenance.stepping)
        return find_tracts(
            Orientations(images.original("fod"), *maps),
            atlas,
            only=only,
            lesion=lesion,
            seed=(provenance.tracking or {}).get("seed", 0),
            stepping=stepping,
            fa=images.original("fa") if stepping.fa_stop else None,
            distorted=(provenance.quality or {}).get("distortion_mm") is None,
            on_found=on_found,
        )
    if not state.fibers.sides_known:
        raise InputError(
            "the fibers' sides are unknown, so left and right cannot be named",
            way_out="open them with --space or --reference",
            kind=Kind.SIDES_UNKNOWN,
        )
    return name_tracts(state.fibers, atlas, only=only, lesion=lesion, on_found=on_found)


def atlas_of_bundles(fibers: Fibers, bundles: Iterable[Bundle], source: str) -> "Atlas":
    """Return a case's named bundles as an atlas. A doubtful tract has no name yet to teach."""
    from fibseg.tracts.atlas import Atlas

    # A part would compete with its own tract for the same fibers.
    if not (named := [b for b in bundles if b.name and b.tract and b.tract.part_of is None]):
        raise InputError(
            f"{source} has no named bundle", way_out="name some in the app, and save it"
        )
    return Atlas.of_fibers(
        fibers,
        {bundle.name: bundle.fibers for bundle in named},
        {bundle.name: bundle.color for bundle in named},
        codes={bundle.name: bundle.tract.code for bundle in named if bundle.tract},
    )


def listed_codes(only: str | Iterable[str] | None) -> list[str] | None:
    if isinstance(only, str):
        return [code.strip() for code in only.split(",") if code.strip()]
    return None if only is None else list(only)


def _lesion_mask(state: State) -> Volume | None:
    """Return all lesions as one mask, on a grid of 1.5 mm around them."""
    shapes = state.lesion_shapes
    boxes = [_box(shape) for shape in shapes]
    if not shapes:
        return None
    low, high = np.min(boxes, axis=(0, 1)) - 3, np.max(boxes, axis=(0, 1)) + 3
    x, y, z = np.ceil((high - low) / 1.5).astype(int) + 1
    grid = Grid((x, y, z), np.block([[1.5 * np.eye(3), low[:, None]], [np.zeros(3), 1]]))
    points = grid.to_world(np.indices(grid.shape).reshape(3, -1).T)
    inside = np.any([contains(shape, points) for shape in shapes], axis=0)
    return grid.filled(inside.reshape(grid.shape).astype(np.uint8)) if inside.any() else None


def _box(shape: Sphere | Volume) -> np.ndarray:
    if isinstance(shape, Sphere):
        return np.add(shape.center, [[-shape.radius], [shape.radius]])
    points = shape.grid.to_world(np.argwhere(shape.data) if shape.data.any() else np.zeros((1, 3)))
    return np.array([points.min(axis=0), points.max(axis=0)])
