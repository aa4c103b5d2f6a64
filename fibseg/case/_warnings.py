"""The warnings that follow from a case's state, and so go when their cause does."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind, Note
from fibseg.case import _anatomy as anatomy
from fibseg.case._images import ImageStore
from fibseg.case._state import State
from fibseg.data.fibers import Fibers
from fibseg.data.maps import MAP_KINDS, SCAN_ROLE
from fibseg.data.volume import Grid, Volume
from fibseg.tracts.bundles import DOUBTFUL, INTERRUPTED, MISSING, Tract
from fibseg.tracts.sides import midline_of, side_warnings
from fibseg.tracts.wafers import is_one_wafer

_POINTS = 50_000  # enough to tell whether fibers lie in a box
_ASTRAY_MM = 50
_OUTSIDE = 0.001  # a smaller share is the tips of fibers, at the edge of the scan


def current_warnings(state: State, images: ImageStore) -> Iterator[Note]:
    fibers = state.fibers
    if not fibers.sides_known:
        yield Note(
            Kind.SIDES_UNKNOWN, "the sides are unknown: left and right may be swapped throughout"
        )
    yield from fiber_warnings(fibers)
    yield from absence_warnings(images)
    yield from (
        anatomy.trust_warning(a) for a in anatomy.alignments(state, images).values() if a.trusted
    )
    yield from _lesion_warnings(state)
    yield from _path_warnings(state)
    yield from _image_warnings(state, images)
    midline = None
    if any(tract.name for tract in state.tracts):
        with suppress(InputError):  # there is no FA at hand
            midline = midline_of(images.original("fa"))
    yield from side_warnings(fibers, state.tracts, midline)
    yield from status_warnings(state.tracts)


def _path_warnings(state: State) -> Iterator[Note]:
    """A path in other coordinates would seem clear of every tract."""
    points = state.fibers.points[:: len(state.fibers.points) // _POINTS + 1]
    for path in state.decisions.paths:
        gap = np.fmin.reduce(np.linalg.norm(points - path.target, axis=1))
        if gap > _ASTRAY_MM:
            yield Note(
                Kind.OUTSIDE_IMAGE,
                f"the target of the path {path.name!r} lies {gap:.0f} mm from the nearest fiber",
                way_out="check that it is given in the scan's RAS+ millimetres",
                grave=True,
            )


def status_warnings(tracts: Sequence[Tract]) -> Iterator[Note]:
    advice = {
        DOUBTFUL: "found with low confidence, so check against the anatomy and confirm",
        INTERRUPTED: "interrupted, so only their parts are shown",
        MISSING: "not found, and so left unnamed",
    }
    groups: dict[tuple[str, str, bool], list[str]] = {}
    for tract in tracts:
        if tract.status in advice:
            reason = (
                f" ({tract.reason.rstrip('.')})" if tract.reason and tract.status == MISSING else ""
            )
            groups.setdefault((tract.status, reason, tract.withheld), []).append(repr(tract.name))
    for (status, reason, withheld), names in sorted(groups.items()):
        # A tract that the user's limit refused must not be taken for a destroyed one.
        lead = "left unnamed" if withheld else advice[status]
        yield Note(Kind.TRACT_STATUS, f"{lead}: {', '.join(names)}{reason}", status=status)


def _lesion_warnings(state: State) -> Iterator[Note]:
    yield from dict.fromkeys(note for placed in state.decisions.regions for note in placed.notes)
    for lesion in state.lesions:
        if isinstance(lesion.shape, Volume) and is_one_wafer(lesion.shape):
            yield Note(
                Kind.INCOMPLETE,
                f"the lesion {lesion.name!r} is drawn on one slice only",
                way_out="draw its first and last slices too, and it is filled between them",
            )
    unaware = [tract for tract in state.tracts if tract.unaware_of_lesion]
    if unaware and state.lesions:
        can_seek = any(tract.from_scan for tract in unaware)
        yield Note(
            Kind.UNAWARE_SEARCH,
            f"the search did not know the lesion, which came later, so the {len(unaware)} "
            "tract(s) beside it may be less sure than they seem",
            tracts=[tract.code or tract.name for tract in unaware],
            way_out="seek them again with fibseg tracts on this case"
            if can_seek
            else "give the lesion before the tracts are sought",
        )


def fiber_warnings(fibers: Fibers) -> Iterator[Note]:
    if unusable := np.count_nonzero(~fibers.usable):
        yield Note(
            Kind.LEFT_OUT,
            f"{unusable:,} of {len(fibers):,} fibers have under two different points, or "
            "points that are not numbers; they are outliers",
        )


def absence_warnings(images: ImageStore) -> Iterator[Note]:
    for exists, cause in ((False, "is not where it was"), (True, "has changed since it was saved")):
        away = {role: path for role, path in images.away.items() if path.exists() == exists}
        if away:
            files = ", ".join(f"{role} ({path.name})" for role, path in away.items())
            yield Note(
                Kind.ABSENT_IMAGE,
                f"each of these images {cause}, and is left out until it is back: {files}",
                roles=list(away),
            )


def _image_warnings(state: State, images: ImageStore) -> Iterator[Note]:
    alignments, roles, grids = anatomy.alignments(state, images), images.roles, {}
    for role in (role for role in roles if role == "fa" or role not in (SCAN_ROLE, *MAP_KINDS)):
        with suppress(InputError):  # users may refer to files of any kind
            grid = images.grid(role)
            matrix = anatomy.matrix_of(state, images, role)
            grids[role] = Grid(grid.shape, matrix @ grid.affine)
    if state.fibers.grid and "fa" not in roles and not alignments:
        grids[""] = state.fibers.grid
    for role, grid in grids.items():
        title = f"the image {role!r}" if role else "their reference image"
        named = [role, *["reference"] * (role in ("", "fa"))]  # exports take FA for the reference
        share = _share_outside(state.fibers, grid)
        if share > 0.5:
            yield Note(
                Kind.OUTSIDE_IMAGE,
                f"the fibers miss {title}: {share:.0%} of their points lie outside it",
                way_out="check that both are of the same scan, and align the image",
                images=named,
                grave=True,
            )
        elif share > _OUTSIDE:
            yield Note(
                Kind.OUTSIDE_IMAGE,
                f"fibers leave the box of {title} with {share:.1%} of their points",
                images=named,
            )


def _share_outside(fibers: Fibers, grid: Grid) -> float:
    points = fibers.points[:: len(fibers.points) // _POINTS + 1]
    voxels = grid.to_voxels(points[np.isfinite(points).all(axis=1)])
    outside = (voxels < -0.501) | (voxels > np.array(grid.shape) - 0.499)
    return float(outside.any(axis=1).mean()) if len(voxels) else 0.0
