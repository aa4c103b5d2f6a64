"""A case's tracts, lesions, paths and report as DICOM, in the study and frame of its anatomy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from nibabel.affines import apply_affine

from fibseg._base.errors import A_FILE, InputError, MissingFact, warn
from fibseg._base.notes import Kind
from fibseg.case import Alignment, Bundle, Segmentation
from fibseg.data.fibers import Fibers
from fibseg.data.grids import is_same_image, is_same_place
from fibseg.data.maps import SCAN_ROLE
from fibseg.data.volume import Grid, Volume
from fibseg.io import dicom
from fibseg.io.images import PathLike
from fibseg.pipeline.dicom_input import own_series, remembered_series
from fibseg.render.paths import PATH_COLOR, path_mask
from fibseg.results.lesion_files import lesion_images
from fibseg.results.plan import ShownPlan
from fibseg.tracts.extent import Extent
from fibseg.tracts.palette import LESION_COLORS
from fibseg.tracts.voxels import density

if TYPE_CHECKING:
    from fibseg.io.dicom import Content, Item, PossibleExtent, Study, Target

_MARGIN_COLOR = "#ffaaaa"


def missing_identity(source: object) -> MissingFact:
    return MissingFact(
        "DICOM needs the patient's own study, and none is at hand",
        "DICOM results join the patient's study. Where is it?",
        {"Choose the study…": {"identity": A_FILE}},
        about=source,
        way_out="give its folder or zip with --identity",
    )


@contextmanager
def dicom_content(
    case: Segmentation,
    frame: Alignment,
    plan: ShownPlan,
    only_plan: bool,
    identity: PathLike | None,
    report_pdf: Path,
) -> Iterator["Content"]:
    """Yield what every DICOM kind writes. The plan comes first, and then any other tracts."""
    source = identity or case.provenance.study
    if source is None or (identity is None and not Path(source).exists()):
        raise missing_identity(case.name or "the case")
    frame = case.alignments.get(frame.role, frame)
    others = (b for b in case.bundles if b.tract and not only_plan and not plan.number_of(b))
    items, tracking = (
        _items(case, [*plan.bundles, *others], plan, frame),
        case.provenance.tracking or {},
    )
    with dicom.open_study(source) as study:
        yield dicom.Content(
            _target(case, study, frame),
            items,
            rasterise=_rasterised,
            model="csd" if "fod" in case.image_roles else tracking.get("model"),
            tracking=_algorithm(case) if tracking else None,
            report_pdf=report_pdf.read_bytes() if report_pdf.is_file() else b"",
        )


def _algorithm(case: Segmentation) -> Literal["probabilistic", "deterministic"]:
    sought = "fod" in case.image_roles and any(tract.status for tract in case.tracts)
    drawn = sought or (case.provenance.tracking or {}).get("probabilistic")
    return "probabilistic" if drawn else "deterministic"


def _target(case: Segmentation, study: "Study", frame: Alignment) -> "Target":
    """A case that came from DICOM finds its own series again, so no other patient's will do."""
    known = dict(remembered_series(case))
    if frame.role in known:
        series = study.find(known[frame.role])
        if _is_that_series(case, frame, study.volume(series)):
            return dicom.Target(series)
    else:
        series = own_series(case, study) if known else study.choose_identity()
    role = frame.role or next((r for r in ("b0", "fa") if r in case.image_roles), "")
    if role not in case.image_roles:
        raise InputError(
            "DICOM results lie on an image, and the case has none at hand",
            way_out="give one with --anatomy",
            kind=Kind.ABSENT_IMAGE,
        )
    image = case.original_image(role)
    on_the_scan = not frame.role and known.get(SCAN_ROLE) == series.reference
    return dicom.Target(series, image=image, same_frame=on_the_scan)


def _is_that_series(case: Segmentation, frame: Alignment, series: Volume) -> bool:
    """Another image on the series' grid may have taken its role since."""
    is_away = frame.role not in case.image_roles
    is_same = is_away or is_same_image(case.original_image(frame.role), series)
    return is_same and is_same_place(series.grid, frame.grid)


def _items(
    case: Segmentation, bundles: Sequence[Bundle], plan: ShownPlan, frame: Alignment
) -> list["Item"]:
    if not case.fibers.sides_known:
        raise InputError(
            "the fibers' sides are unknown, so they cannot be drawn into a patient's study",
            way_out="open them with --space or --reference",
            kind=Kind.SIDES_UNKNOWN,
        )
    to_image, items = np.linalg.inv(frame.matrix), []
    for bundle in bundles:
        own = case.fibers.take(bundle.fibers)
        moved = Fibers.from_flat(apply_affine(to_image, own.points), own.offsets)
        extent, number = case.extents.get(bundle.label), plan.number_of(bundle)
        items.append(
            dicom.Item(
                bundle.name or bundle.candidate or f"Bundle {bundle.label}",
                _bytes_of(bundle.color),
                moved,
                status=bundle.tract.remark if bundle.tract else "",
                planned=number is not None,
                number=number if bundle.tract else None,
                extent=None if extent is None else _in_frame(extent, own, frame),
            )
        )
    return [*items, *_masks(case, frame)]


def _masks(case: Segmentation, frame: Alignment) -> Iterator["Item"]:
    kinds = [region.kind for region in case.regions if region.role == "lesion"]
    for kind, (name, lesion, margin) in zip(kinds, lesion_images(case, frame), strict=True):
        yield dicom.Item(name or "Lesion", _bytes_of(LESION_COLORS[kind]), mask=lesion, kind=kind)
        if margin is not None:
            label = f"{name or 'Lesion'}, margin of {case.margin:g} mm"
            yield dicom.Item(label, _bytes_of(_MARGIN_COLOR), mask=margin, kind="margin")
    for path in case.paths:
        rod = Volume(path_mask(path, frame.moved_grid).data, frame.grid.affine)
        if not rod.data.any():
            warn(Kind.OUTSIDE_IMAGE, f"the path {path.name!r} lies outside the anatomy")
        yield dicom.Item(path.name, _bytes_of(PATH_COLOR), mask=rod, status="path", kind="path")


def _bytes_of(color: str) -> tuple[int, int, int]:
    red, green, blue = bytes.fromhex(color[1:])
    return red, green, blue


def _in_frame(extent: Extent, drawn: Fibers, frame: Alignment) -> "PossibleExtent":
    def voxels(grid: Grid) -> np.ndarray:
        return extent.image(drawn, Grid(grid.shape, frame.matrix @ grid.affine)).data > 0

    def balls() -> tuple[np.ndarray, np.ndarray]:
        centres, radii, _ = extent.balls(drawn)
        return apply_affine(np.linalg.inv(frame.matrix), centres), radii

    return dicom.PossibleExtent(voxels, balls)


def _rasterised(fibers: Fibers, grid: Grid) -> Volume:
    return density(fibers, np.arange(len(fibers)), grid)
