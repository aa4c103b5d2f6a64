"""Bringing DICOM series into a case: its patient and its anatomy."""

import hashlib
import os
from typing import TYPE_CHECKING, Any

from fibseg._base.errors import A_FILE, InputError, MissingFact
from fibseg._base.notes import Kind
from fibseg.case import Alignment, Segmentation
from fibseg.data.maps import SCAN_ROLE
from fibseg.io import dicom
from fibseg.io.images import PathLike
from fibseg.pipeline.scan_files import original_files

if TYPE_CHECKING:
    from fibseg.io.dicom import Series, Study


def note_study(
    case: Segmentation, study: "Study", series: "Series", role: str | None, **more: Any
) -> None:
    """Let the case remember the study, the patient, and the series that an image came from."""
    known = case.provenance
    require_same_patient(case, series, study)
    record = series.reference.model_dump() | {"frame": _digest(series.frame_of_reference)} | more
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
    require_same_patient(case, series, study)
    role = series.kind.lower() if series.kind in ("T1", "T2", "FLAIR", "CT") else "anatomy"
    if role in case.image_roles and role_of_series(case, series.reference.digest) != role:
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


def role_of_series(case: Segmentation, digest: str) -> str | None:
    """Return the case's image that is this series, if it still holds one."""
    return next((role for role, record in _held(case) if record["digest"] == digest), None)


def roles_in_frame(case: Segmentation, frame: str) -> list[str]:
    """Return the case's images that came from this frame of reference, the newest first."""
    return [role for role, record in _held(case) if frame and record["frame"] == _digest(frame)]


def _held(case: Segmentation) -> list[tuple[str, dict[str, Any]]]:
    known = reversed(case.provenance.series.items())
    return [(role, one) for role, one in known if role == SCAN_ROLE or role in case.alignments]


def require_same_patient(case: Segmentation, series: "Series", study: "Study") -> None:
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
