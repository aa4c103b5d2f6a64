"""Bringing DICOM series into a case: its patient, the anatomy and lesions."""

import hashlib
import os
from typing import TYPE_CHECKING

from fibseg._base.errors import A_FILE, InputError, MissingFact
from fibseg._base.notes import Kind
from fibseg.case import Alignment, Segmentation
from fibseg.data.maps import SCAN_ROLE
from fibseg.data.regions import Region
from fibseg.io import dicom
from fibseg.io.images import PathLike
from fibseg.pipeline.scan_files import original_files

if TYPE_CHECKING:
    from fibseg.io.dicom import Segment, Series, Study


def note_study(case: Segmentation, study: "Study", series: "Series", role: str | None) -> None:
    """Let the case remember the study, the patient, and the series that an image came from."""
    known = case.provenance
    _require_same_patient(case, series, study)
    record = series.reference.model_dump() | {"frame": _digest(series.frame_of_reference)}
    case.provenance = known.replace(
        study=study.source,
        patient=None if known.anonymous else known.patient or series.identity.model_dump(),
        series=known.series | ({role: record} if role else {}),
    )
    case.input_files += original_files(study, series)


def add_series_as_anatomy(
    case: Segmentation,
    study: "Study",
    series: "Series",
    *,
    aligned: bool = False,
    trust_anatomy: bool = False,
) -> Alignment:
    _require_same_patient(case, series, study)
    role = series.kind.lower() if series.kind in ("T1", "T2", "FLAIR", "CT") else "anatomy"
    if role in case.image_roles and _role_of(case, series.reference.digest, "") != role:
        role = f"{role} (series {series.key})"
    alignment = case.add_anatomy(
        study.volume(series), role=role, aligned=aligned, trust_anatomy=trust_anatomy
    )
    note_study(case, study, series, alignment.role)
    return alignment


def add_dicom_anatomy(
    case: Segmentation,
    path: PathLike,
    *,
    aligned: bool = False,
    trust_anatomy: bool = False,
    of: "Series | None" = None,
    identity: PathLike | None = None,
) -> Alignment:
    """Add the anatomy of a DICOM folder or zip, and align it. ``of`` is the case's scan."""
    if identity:
        lend_identity(case, identity)
    with dicom.open_study(path) as study:
        return add_series_as_anatomy(
            case, study, study.choose_anatomy(of), aligned=aligned, trust_anatomy=trust_anatomy
        )


def add_dicom_lesions(
    case: Segmentation,
    path: PathLike,
    *,
    aligned: bool = False,
    trust_anatomy: bool = False,
    of: "Series | None" = None,
    identity: PathLike | None = None,
) -> list[Region]:
    """Add a lesion for each segment of a Segmentation. It moves with the image it was drawn on."""
    if identity:
        lend_identity(case, identity)
    lesions: list[Region] = []
    with dicom.open_study(path) as study, case.step("Add the lesions of a DICOM Segmentation"):
        segments = study.segments(of)
        kinds = [one for one in study.series if one.kind == "segmentation"]
        _require_same_patient(case, study.named or kinds[0], study)
        for segment in segments:
            role = _image_under(case, study, segment, aligned, trust_anatomy)
            drawn_on = "scan" if role == SCAN_ROLE else role
            lesions += case.add_lesion(
                segment.mask, name=segment.label, drawn_on=drawn_on, aligned=aligned
            )
        case.input_files.append(study.source)
    return lesions


def lend_identity(case: Segmentation, path: PathLike) -> None:
    """Give a case the study that its DICOM results join."""
    with dicom.open_study(path) as study:
        series = own_series(case, study) if case.provenance.series else study.choose_identity()
        note_study(case, study, series, None if case.provenance.series else "identity")


def own_series(case: Segmentation, study: "Study") -> "Series":
    """Return the newest of the case's series that a study holds. No other patient's will do."""
    own = [reference for _, reference in remembered_series(case)]
    there = [one for one in own if any(series.reference == one for series in study.series)]
    return study.find((there or own)[-1])


def remembered_series(case: Segmentation) -> list[tuple[str, "dicom.SeriesReference"]]:
    """Return the series that the case's images came from, by role, the newest last."""
    return [
        (role, dicom.SeriesReference(digest=record["digest"], number=record["number"]))
        for role, record in case.provenance.series.items()
    ]


def _image_under(
    case: Segmentation, study: "Study", segment: "Segment", aligned: bool, trust_anatomy: bool
) -> str | None:
    digest = segment.drawn_on.digest if segment.drawn_on else ""
    if role := _role_of(case, digest, ""):
        return role
    if (series := study.drawn_on(segment)) and series.kind not in ("diffusion", "derived"):
        known = _role_of(case, series.reference.digest, "")
        return (
            known
            or add_series_as_anatomy(
                case, study, series, aligned=aligned, trust_anatomy=trust_anatomy
            ).role
        )
    return _role_of(case, "", _digest(segment.frame_of_reference))


def _role_of(case: Segmentation, digest: str, frame: str) -> str | None:
    """Return the case's image that is this series, or the newest in this frame of reference."""
    for role, record in reversed(case.provenance.series.items()):
        is_held = role == SCAN_ROLE or role in case.alignments
        if is_held and (digest == record["digest"] or (frame and frame == record["frame"])):
            return role
    return None


def _require_same_patient(case: Segmentation, series: "Series", study: "Study") -> None:
    known, new = _patient_of(case, study), series.identity
    if known and (known.id, known.name.casefold()) != (new.id, new.name.casefold()):
        raise InputError(
            f"{series.name} is of another patient than the case",
            about=study.source,
            way_out="choose that patient's study",
            kind=Kind.MISMATCH,
        )


def _patient_of(case: Segmentation, at_hand: "Study") -> "dicom.Identity | None":
    """An anonymous case does not hold its patient, who is read from one of its own series."""
    if case.provenance.patient:
        return dicom.Identity(**case.provenance.patient)
    if not (own := [reference for _, reference in remembered_series(case)]):
        return None
    if found := [series for series in at_hand.series if series.reference in own]:
        return found[0].identity
    if (source := case.provenance.study) and source.exists():
        with dicom.open_study(source) as study:
            if found := [series for series in study.series if series.reference in own]:
                return found[0].identity
    raise MissingFact(
        "the case is anonymous, so fibseg cannot tell whether this is its patient",
        "This case is anonymous. To check that the patient is the same, where is its own study?",
        {"Choose the study…": {"identity": A_FILE}},
        about=at_hand.source,
        way_out="give the case's own study with --identity",
    )


def _digest(uid: str) -> str:
    """A UID can spell out the scan's date, which an anonymous case must not hold."""
    return hashlib.sha256(os.fsencode(uid)).hexdigest() if uid else ""
