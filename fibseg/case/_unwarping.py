"""Whether a mask on the scan was drawn before or after its distortion was corrected."""

from dataclasses import replace

from fibseg._base.errors import InputError, MissingFact
from fibseg._base.notes import Kind
from fibseg.case._images import ImageStore
from fibseg.case._masks import PlacedRegion
from fibseg.data import warps
from fibseg.data.grids import is_part_of
from fibseg.data.maps import SCAN_ROLE
from fibseg.data.volume import Grid, Volume
from fibseg.tracts.voxels import cropped


def raw_or_corrected(source: object, others: tuple[str, ...] = ()) -> MissingFact:
    """``others`` are the roles of further images that it may have been drawn on."""
    answers = {
        "On the scan as acquired, or the scanner's maps of it": SCAN_ROLE,
        "On the reversed series, or the scanner's maps of that": warps.REVERSE_ROLE,
        "On fibseg's corrected maps, or registered to them": "b0",
    } | {f"On {role}": role for role in others}
    return MissingFact(
        "the scan was corrected for distortion, so it matters which image the mask was drawn on",
        "The scan was corrected for distortion. Which image was this mask drawn on?",
        {text: {"drawn_on": role} for text, role in answers.items()},
        about=source,
        way_out="say so with --drawn-on: dwi for the scan as acquired, reverse for its reversed "
        f"series, b0 for fibseg's corrected maps{''.join(f', or {role}' for role in others)}",
    )


def series_under(
    images: ImageStore, grid: Grid, maps: Grid, source: object, *, was_unwarped: bool, is_sure: bool
) -> str:
    """For a mask on the scan, return `SCAN_ROLE` if it is to be unwarped, and else "".

    With ``is_sure``, the user said that it was drawn on the scan, so its grid tells on which.
    """
    is_raw = is_part_of(grid, maps) and warps.has_grid_before_unwarping(grid, maps)
    if is_sure:
        return SCAN_ROLE * is_raw
    if warps.FIELD_ROLES[SCAN_ROLE] in (*images.roles, *images.away):
        is_open = not warps.has_grid_of_maps(grid, maps)
    else:  # the maps came without their field, or from a release that kept none
        is_open = was_unwarped or is_raw
    if is_open:
        raise raw_or_corrected(source)
    return ""


def unwarped(placed: PlacedRegion, images: ImageStore, series: str, source: object) -> PlacedRegion:
    role, mask = warps.FIELD_ROLES[series], placed.region.shape
    assert isinstance(mask, Volume)
    if role not in images.roles:
        raise InputError(
            f"the mask must be unwarped as the scan was, and the case lacks the map {role}",
            about=source,
            way_out="make the case from its scan again, or draw on the case's own maps",
            kind=Kind.ABSENT_IMAGE,
        )
    shape = cropped(warps.unwarped(mask, images.original(role)))
    return replace(placed, region=replace(placed.region, shape=shape), image=role)
