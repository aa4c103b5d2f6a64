"""Adding regions and lesions, and telling where their masks lie in the scan."""

import hashlib
import math
import os
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from pathlib import Path

import numpy as np

from fibseg._base.errors import A_FILE, InputError, MissingFact, collect_warnings, pass_on
from fibseg._base.notes import Kind, Note
from fibseg.case import _anatomy as anatomy
from fibseg.case import _unwarping as unwarping
from fibseg.case._compartments import Kinds, compartments
from fibseg.case._images import ImageStore
from fibseg.case._masks import PlacedRegion, alignments_under
from fibseg.case._state import Change, State
from fibseg.data.grids import is_part_of, is_same_place
from fibseg.data.maps import MAP_KINDS, SCAN_ROLE
from fibseg.data.masks import marked
from fibseg.data.names import numbered_apart
from fibseg.data.regions import Painted, Region
from fibseg.data.volume import Grid, Volume
from fibseg.data.warps import FIELD_ROLES, has_grid_before_unwarping
from fibseg.io.images import PathLike, image_stem, load_labels, load_segments
from fibseg.tracts.voxels import cropped, refuse_outside
from fibseg.tracts.wafers import filled

SCAN = "scan"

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


def add_mask(
    state: State,
    images: ImageStore,
    mask: PathLike | Volume,
    role: str,
    *,
    name: str | None,
    kind: Kinds,
    drawn_on: PathLike | None,
    aligned: bool,
    trust: bool,
    split: bool,
    threshold: float | None,
    was_unwarped: bool,
) -> tuple[Change, tuple[Region, ...]]:
    """Add a lesion, or a region of another role. Return the change, and what is new."""
    path, usual = (
        None if isinstance(mask, Volume) else Path(mask),
        role if role == "lesion" else "region",
    )
    named_by_file = path is not None and not name
    hint = name or (image_stem(path) if path else "")
    name = name or (images.name_after(image_stem(path), usual) if path else usual)
    with collect_warnings() as notes:
        volume = (
            marked(mask, name, threshold)
            if isinstance(mask, Volume)
            else load_labels(mask, threshold)
        )
        if role != "lesion":
            parts = [Region(cropped(volume), role=role, name=name)]
        else:
            parts = (
                _named_segments(images, path, "" if named_by_file else name, kind) if path else []
            )
            parts = parts or compartments(volume, name, split, kind, hint)
    if images.anonymous:
        notes = [note.reworded(about=note.about and name) for note in notes]
    source = (
        hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
        if path and not images.anonymous
        else ""
    )
    under = (
        _image_under(state, images, volume.grid, path or name, aligned)
        if drawn_on is None
        else os.fspath(drawn_on)
    )
    under = SCAN_ROLE if _is_raw_scan(images, under) else under
    state, image = with_image_aligned(state, images, under, aligned, trust)
    raw, grids = "", anatomy.scan_grids(state, images)[:1]
    if under in FIELD_ROLES:
        raw = under * (
            was_unwarped or any(has_grid_before_unwarping(volume.grid, g) for g in grids)
        )
    elif image == SCAN and grids and drawn_on in (None, SCAN) and not aligned:
        facts = {"was_unwarped": was_unwarped, "is_sure": drawn_on == SCAN}
        raw = unwarping.series_under(images, volume.grid, grids[0], path or name, **facts)
    given = {"source": source, "named_by_file": named_by_file, "notes": tuple(notes)}
    new = []
    for region in parts:
        placed = _solid(PlacedRegion(region, volume.grid, on_scan=image == SCAN, **given))  # type: ignore[arg-type]
        if raw:
            placed = unwarping.unwarped(placed, images, raw, path or name)
        elif image not in ("", SCAN):
            placed = placed.moved(anatomy.alignments(state, images)[image].matrix, image)
        for grid in grids:
            assert isinstance(placed.region.shape, Volume)
            refuse_outside(placed.region.shape, grid, path or name)
        new.append(placed)
    kept = [old for old in state.decisions.regions if not _is_replaced(old, new)]
    new = [_named_apart(placed, kept) for placed in new]
    change = Change(f"Add the {usual} {name}", state.but(regions=(*kept, *new)))
    return change, tuple(placed.region for placed in new)


def _is_raw_scan(images: ImageStore, image: str) -> bool:
    return SCAN_ROLE in images.paths and Path(image).resolve() == images.paths[SCAN_ROLE]


def _named_segments(images: ImageStore, path: Path, given: str, kind: Kinds) -> list[Region]:
    """Return a lesion for each structure that the file names. A ``given`` name comes first."""
    segments, lesions = load_segments(path), list[Region]()
    for label, mask in segments:
        own = "" if given and len(segments) == 1 else images.name_after(label, "lesion")
        name = numbered_apart(f"{given} {own}".strip(), {lesion.name for lesion in lesions})
        lesions += compartments(mask, name, False, kind, f"{given} {label}".strip())
    return lesions


def _solid(placed: PlacedRegion) -> PlacedRegion:
    """Fill a lesion between the slices that it was drawn on. Other regions may well be planes."""
    region, mask = placed.region, placed.region.shape
    if region.role != "lesion" or not isinstance(mask, Volume) or mask.data.ndim != 3:
        return placed
    if (solid := filled(drawn := cropped(mask))) is drawn:
        return placed
    cause = "was drawn on some slices only, and is filled between them"
    pass_on([note := Note(Kind.INTERPRETED, cause, about=region.name or "the lesion")])
    return replace(placed, region=replace(region, shape=solid), notes=(*placed.notes, note))


def with_image_aligned(
    state: State, images: ImageStore, image: str, aligned: bool, trust: bool
) -> tuple[State, str]:
    """Align the image under a mask if need be; a file is added. Return its role, `SCAN` or ""."""
    if image in (SCAN, *FIELD_ROLES) or (
        image in MAP_KINDS and image in ("b0", "fa", "mask", *images.roles)
    ):
        return state, SCAN
    if not image or image in anatomy.alignments(state, images):
        return state, image
    if image in images.roles:
        return anatomy.align(state, images, image, aligned=aligned, trust=trust).state, image
    state = anatomy.add_anatomy(state, images, image, None, aligned=aligned, trust=trust).state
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
            way_out="say which it was drawn on with --drawn-on",
        )
    if aligned:
        return ""
    for role in images.roles:
        if role not in (SCAN_ROLE, *images.map_roles) and is_part_of(grid, images.grid(role)):
            return role
    raise unplaced_mask(source)


def _as_placed(state: State, images: ImageStore, region: Region) -> PlacedRegion:
    for placed in state.decisions.regions:
        if placed.region is region:
            return placed
        if placed.region.shape is region.shape:
            by_file = placed.named_by_file and placed.region.name == region.name
            changed = replace(placed, region=region, named_by_file=by_file)
            return changed if placed.region.role == region.role else _solid(changed)
    if not isinstance(region.shape, Volume) or region.shape.data.ndim != 3:
        return PlacedRegion(region)
    grid, alignments = region.shape.grid, anatomy.alignments(state, images)
    by_file = any(p.named_by_file and p.region.name == region.name for p in state.decisions.regions)
    placed = _solid(PlacedRegion(region, grid, named_by_file=by_file))
    if isinstance(region.shape, Painted):
        return replace(placed, on_scan=True)
    if same := [own for own in anatomy.scan_grids(state, images) if is_same_place(grid, own)]:
        if region.role == "lesion" and has_grid_before_unwarping(grid, same[0]):
            raise InputError(
                "lies on the grid of the scan before its distortion was corrected",
                about=region.name or "the lesion",
                way_out="add it with add_lesion, and say with drawn_on which image it was drawn on",
            )
        return replace(placed, on_scan=True)
    if not alignments_under(grid, alignments.values()):
        return placed
    image = _image_under(state, images, grid, region.name or "the region", aligned=False)
    return placed.moved(alignments[image].matrix, image)


def placed_on(state: State, images: ImageStore, region: Region, role: str) -> PlacedRegion:
    """Let a region that was made from an image, as that lies now, move with the image."""
    grid, alignments = images.grid(role), anatomy.alignments(state, images)
    matrix = anatomy.matrix_of(state, images, role)
    under = alignments_under(grid, alignments.values())
    if role in alignments:
        return PlacedRegion(region, grid, image=role)
    if role in MAP_KINDS or any(is_same_place(grid, g) for g in anatomy.scan_grids(state, images)):
        return PlacedRegion(region, grid, on_scan=True)
    carrier = next((one.role for one in under if np.array_equal(one.matrix, matrix)), "")
    return PlacedRegion(region, grid, image=carrier)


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


def _differ(matrices: Iterable[np.ndarray], grid: Grid) -> bool:
    corners = grid.to_world(np.array([(0, 0, 0), grid.shape]))
    places = [corners @ matrix[:3, :3].T + matrix[:3, 3] for matrix in matrices]
    return any(
        math.dist(*ends) > _NEGLIGIBLE_MM for p in places for ends in zip(p, places[0], strict=True)
    )


def _is_replaced(old: PlacedRegion, new: list[PlacedRegion]) -> bool:
    """Tell whether a region came from the same file, or is the same mask under the same name."""
    if old.region.role != new[0].region.role or not isinstance(old.region.shape, Volume):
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
    name = numbered_apart(placed.region.name, {other.region.name for other in others})
    return replace(placed, region=replace(placed.region, name=name))
