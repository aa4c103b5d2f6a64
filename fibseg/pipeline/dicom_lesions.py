"""Bringing a DICOM Segmentation into a case: which image it was drawn on, and so where it lies."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
from nibabel.affines import apply_affine

from fibseg._base.errors import MissingFact, warn
from fibseg._base.notes import Kind
from fibseg.case import Segmentation, raw_or_corrected
from fibseg.data import warps
from fibseg.data.grids import is_part_of
from fibseg.data.maps import SCAN_ROLE
from fibseg.data.regions import Region
from fibseg.data.volume import Volume
from fibseg.io import dicom
from fibseg.io.images import PathLike
from fibseg.pipeline import dicom_input
from fibseg.tracts.voxels import cropped
from fibseg.tracts.wafers import filled

if TYPE_CHECKING:
    from fibseg.io.dicom import Segment, Series, Study

_STILL = warps.SeriesPlace(SCAN_ROLE, np.eye(4).tolist(), np.eye(4).tolist())
_CORRECTED = "b0"

Trust = dict[str, bool]  # the user's word on an image, as keywords of `add_anatomy`


def add_dicom_lesions(
    case: Segmentation,
    path: PathLike,
    *,
    aligned: bool = False,
    trust_anatomy: bool = False,
    of: "Series | None" = None,
    identity: PathLike | None = None,
    drawn_on: PathLike | None = None,
) -> list[Region]:
    """Add a lesion for each segment. ``drawn_on`` counts only where the file leaves that open."""
    if identity:
        dicom_input.lend_identity(case, identity)
    trust = {"aligned": aligned, "trust_anatomy": trust_anatomy}
    lesions: list[Region] = []
    with ExitStack() as stack, case.step("Add the lesions of a DICOM Segmentation"):
        study = stack.enter_context(dicom.open_study(path))
        segments = study.segments(of)
        kinds = [one for one in study.series if one.kind == "segmentation"]
        dicom_input.require_same_patient(case, study.named or kinds[0], study)
        own_study = cache(partial(_own_study, case, study, stack))
        for segment in segments:
            mask, role = _by_its_source(case, segment, study, own_study, trust)
            under = role or drawn_on or _by_its_frame(case, segment, study, trust)
            lesions += case.add_lesion(mask, name=segment.label, drawn_on=under, aligned=aligned)
        case.input_files.append(study.source)
    return lesions


def _own_study(case: Segmentation, at_hand: "Study", stack: ExitStack) -> "Study":
    source = case.provenance.study
    if source is None or source == at_hand.source or not source.exists():
        return at_hand
    return stack.enter_context(dicom.open_study(source))


def _by_its_source(
    case: Segmentation,
    segment: "Segment",
    at_hand: "Study",
    own_study: Callable[[], "Study"],
    trust: Trust,
) -> tuple[Volume, str | None]:
    """Return the mask, and the role of its image if the series that it names can be found."""
    if segment.drawn_on is None:
        return segment.mask, None
    digest, scan = segment.drawn_on.digest, case.provenance.series.get(SCAN_ROLE, {})
    places = {scan.get("digest"): _STILL} | scan.get("places", {})
    if digest in places:
        return _on_the_scan(segment, warps.SeriesPlace(*places[digest]), is_map=False)
    if role := dicom_input.role_of_series(case, digest):
        return segment.mask, role
    study = at_hand if at_hand.drawn_on(segment) else own_study()
    if (series := study.drawn_on(segment)) is None or dicom.is_our_own(series):
        return segment.mask, None
    if series.kind not in ("diffusion", "derived"):
        return segment.mask, _aligned_role(case, study, series, trust)
    if not scan:  # the fibers came from a file, so only their grid can tell
        return segment.mask, None
    if series.kind == "derived":
        for holder in (study, own_study()):
            if source := dicom.made_from(series, segment.mask.grid, holder.series):
                study, series = holder, source
                break
    if place := places.get(series.reference.digest):
        return _on_the_scan(segment, warps.SeriesPlace(*place), is_map=True)
    return _on_another_scan(case, segment, study, series, trust), _CORRECTED


def _on_another_scan(
    case: Segmentation, segment: "Segment", study: "Study", series: "Series", trust: Trust
) -> Volume:
    """The series does not join the case, whose exports would else be made for it."""
    warn(
        Kind.DISTORTION,
        f"was drawn on {series.short} or a map of it, which is no part of the scan, so the "
        "distortion of that series remains",
        about=segment.label,
        way_out="where millimetres matter, draw on the scan or on an anatomy",
    )
    fit, mask = dicom_input.add_series_as_anatomy(case.copy(), study, series, **trust), segment.mask
    middle = mask.grid.to_world(np.argwhere(mask.data).mean(axis=0))
    # Two distortions alone move a fit by less than a voxel. More than that is the head's doing.
    has_moved = math.dist(apply_affine(fit.matrix, middle), middle) > fit.grid.voxel_size.max()
    is_in_frame = SCAN_ROLE in dicom_input.roles_in_frame(case, series.frame_of_reference)
    return mask if is_in_frame and not has_moved else Volume(mask.data, fit.matrix @ mask.affine)


def _aligned_role(case: Segmentation, study: "Study", series: "Series", trust: Trust) -> str:
    known = dicom_input.role_of_series(case, series.reference.digest)
    return known or dicom_input.add_series_as_anatomy(case, study, series, **trust).role


def _on_the_scan(
    segment: "Segment", place: warps.SeriesPlace, *, is_map: bool
) -> tuple[Volume, str]:
    """The scanner makes a map from the b0 and the weighted volumes, wherever the head lay."""
    poses = np.array([place.first_pose, place.weighted_pose][: 1 + is_map])
    solid = filled(cropped(segment.mask))  # slices that have moved could no longer be told
    if (moved := warps.moved_back(solid, list(poses))) is solid:
        return segment.mask, place.role
    warn(
        Kind.INTERPRETED,
        "the head moved during the scan, so the lesion covers where it lay in "
        + ("both the b0 and the weighted volumes" if is_map else "the first volume of its series"),
        about=segment.label,
    )
    return moved, place.role


def _by_its_frame(
    case: Segmentation, segment: "Segment", study: "Study", trust: Trust
) -> str | None:
    """A visit may share one frame of reference, although the head moved. The voxels tell more."""
    grid = cropped(segment.mask).grid
    grids = {role: alignment.grid for role, alignment in case.alignments.items()}
    if "fa" in case.image_roles:
        grids[SCAN_ROLE] = case.image("fa").grid
    in_frame = dicom_input.roles_in_frame(case, segment.frame_of_reference)
    on_voxels = [role for role in in_frame if role in grids and is_part_of(grid, grids[role])]
    is_of_scan = SCAN_ROLE in grids and is_part_of(grid, grids[SCAN_ROLE])
    if not (on_voxels or is_of_scan) and (anatomy := study.anatomy_in_frame_of(segment)):
        role = _aligned_role(case, study, anatomy, trust)
        in_frame = list(dict.fromkeys([role, *in_frame]))
        on_voxels = [role] * is_part_of(grid, case.alignments[role].grid)
    if is_of_scan and not on_voxels:
        return None
    roles = on_voxels or in_frame
    others = tuple(role for role in roles if role != SCAN_ROLE)
    if SCAN_ROLE in roles and (case.provenance.quality or {}).get("distortion_mm") is not None:
        if trust["aligned"] or (is_of_scan and warps.has_grid_of_maps(grid, grids[SCAN_ROLE])):
            return _CORRECTED
        raise raw_or_corrected(segment.label, others)
    middle = np.append(grid.to_world(np.array(grid.shape) / 2), 1)
    places = [middle if r == SCAN_ROLE else case.alignments[r].matrix @ middle for r in roles]
    if places and np.linalg.norm(np.ptp(places, axis=0)) > 1:
        raise MissingFact(
            f"it names no image that is at hand, and {' and '.join(roles)} share its frame of "
            "reference but not the head's position",
            "Which image was this lesion drawn on?",
            {f"On {role}": {"drawn_on": role} for role in roles},
            about=segment.label,
            way_out="give the study that holds its image, or say which with --drawn-on",
        )
    return next(iter(roles), None)
