"""The scans in a study's DICOM folders and zips."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fibseg._base.errors import InputError, silenced, warn
from fibseg._base.notes import Kind, Note
from fibseg._base.threads import thread_map
from fibseg.io import dicom
from fibseg.study.finding.entries import DicomScan, StudyEntry, digest_of, label_of, name_by_path
from fibseg.study.finding.patients import PSEUDONYM_LENGTH, Patient, Visit, as_sessions

if TYPE_CHECKING:
    from fibseg.io.dicom import Series, Study

_CODED = re.compile(r"(sub-[a-zA-Z]{0,3}\d{1,5}([/_]ses-[a-zA-Z]{0,3}\d{1,3})?)(/|\.zip$|$)")


class SeriesChoice(NamedTuple):
    """Each is a series' number, "auto" or "none". With no ``series``, every scan is taken.

    ``kept`` holds the series that were chosen for single subjects, each with its checksum.
    """

    series: str | None = None
    reverse: str = "auto"
    anatomy: str = "auto"
    kept: frozenset[tuple[str, str]] = frozenset()


def dicom_entries(
    studies: Sequence[Path], root: Path, out: Path, choice: SeriesChoice, anonymous: bool
) -> list[StudyEntry]:
    def read(source: Path) -> list[Visit] | None:
        with suppress(InputError):  # its own run then fails, and says why
            return _visits(source, root, choice, anonymous)
        return None

    visits, unread = [], []
    for source, found in zip(
        studies, thread_map(read, studies, "Reading DICOM studies"), strict=True
    ):
        if found is None:
            unread.append(_unread(source, root, choice, anonymous))
        elif not found:
            cause = "is left out, as none of its series is a diffusion scan"
            warn(Kind.LEFT_OUT, cause, about=source, is_dicom=True)
        visits += found or []
    return as_sessions(visits, out if anonymous else None) + unread


def with_choice(entry: StudyEntry, choice: SeriesChoice) -> StudyEntry:
    """Return the entry with another reversed series or anatomy."""
    if entry.dicom and entry.dicom.series:
        with suppress(InputError), silenced(), dicom.open_study(entry.source) as study:
            found = _chosen(study, entry.dicom.series, choice)
            return replace(entry, dicom=replace(found, visit=entry.dicom.visit))
    return entry


def _visits(source: Path, root: Path, choice: SeriesChoice, anonymous: bool) -> list[Visit]:
    from fibseg.io.dicom.headers import text

    coded, by_path, found = _coded_name(source, root), _name_by_folder(source, root), []
    with silenced(), dicom.open_study(source) as study:
        every = study.scans()
        for key in _keys(study, every, choice):
            scan, about = study.lead(key), _chosen(study, key, choice)
            secret = scan.study_uid or about.checksums[0][1]
            pseudonym = digest_of(f"{secret}{scan.patient}", PSEUDONYM_LENGTH)
            visits = {(other.patient, other.study_uid) for other in (scan, *every)}
            alias = by_path if len({patient for patient, _ in visits}) == 1 else ""
            may_show = not anonymous or (coded and not _tells(coded, about.identity))
            name = label = alias if may_show else ""
            if len(visits) > 1 or not label:
                name = f"{'sub-' if anonymous else by_path.partition('_')[0]}{pseudonym}"
            if any(other is not scan and other.study_uid == scan.study_uid for other in every):
                name += f"_series-{scan.key}"
            birth, sex = (text(scan.header, key) for key in ("PatientBirthDate", "PatientSex"))
            patient = Patient(scan.identity.id, scan.identity.name, birth, sex)
            time = f"{scan.identity.date} {text(scan.header, 'StudyTime')}"
            entry = StudyEntry(name, source, dicom=about, alias=alias)
            found.append(Visit(entry, patient, pseudonym, time, label, bool(label and coded)))
    return found


def _keys(study: "Study", every: Sequence["Series"], choice: SeriesChoice) -> list[str]:
    kept = {}
    for key, sha256 in sorted(choice.kept):
        with suppress(InputError):  # it is another study's
            if (scan := study.lead(key)).checksum() == sha256:
                kept[key] = scan.study_uid
    others = [scan for scan in every if scan.study_uid not in kept.values()]
    return [*kept, *([choice.series] if choice.series and others else map(study.key_of, others))]


def _unread(source: Path, root: Path, choice: SeriesChoice, anonymous: bool) -> StudyEntry:
    by_path = _name_by_folder(source, root)
    size = sum(file.stat().st_size for file in (source, *source.rglob("*")) if file.is_file())
    name = f"sub-unread{digest_of(f'{size}{by_path}')}" if anonymous else by_path
    return StudyEntry(name, source, dicom=DicomScan(choice.series), alias=by_path)


def _name_by_folder(source: Path, root: Path) -> str:
    return _coded_name(source, root) or name_by_path(
        source, root.parent if source == root else root
    )


def _coded_name(source: Path, root: Path) -> str:
    """Return the entities of a path such as ``sub-01/ses-2/scan.zip``, which a study chose."""
    match = _CODED.match(source.relative_to(root).as_posix())
    return match[1].replace("/", "_") if match else ""


def _tells(name: str, identity: tuple[str, ...]) -> bool:
    words = [label_of(word).lower() for text in identity for word in text.split()]
    return any(len(word) > 2 and word in name.lower() for word in words)


def _chosen(study: "Study", key: str, choice: SeriesChoice) -> DicomScan:
    scan = study.lead(key)
    anatomy, notes = _anatomy(study, scan) if choice.anatomy == "auto" else (None, ())
    used: dict[str, Series | None] = {"source": scan}
    with suppress(InputError):  # its own run then fails, and says why
        chosen = study.choose(key, choice.reverse, anatomy or choice.anatomy)
        used |= {"reverse": chosen.reverse, "anatomy": chosen.anatomy}
        for role, series in (("part", chosen.parts), ("reverse", chosen.reverse_parts)):
            used |= {f"{role} {one.key}": one for one in series if one not in used.values()}
    checksums = tuple((role, one.checksum()) for role, one in used.items() if one is not None)
    identity = scan.identity.name, scan.identity.id, scan.identity.date
    stacks = (one.stack for role, one in used.items() if one and role != "anatomy")
    volumes = sum(stack.shape[3] for stack in stacks if stack)
    shape = (*scan.stack.shape[:3], volumes) if scan.stack else (0,)
    files = shown.instances if (shown := used.get("anatomy")) else []
    voxels = sum(one.size[0] * one.size[1] * one.frames for one in files)
    return DicomScan(
        key, checksums, anatomy, notes, identity, scan.age, shape, anatomy_voxels=voxels
    )


def _anatomy(study: "Study", scan: "Series") -> tuple[str | None, tuple[Note, ...]]:
    """Choose where a single scan's run would ask, since a batch has nobody to answer."""
    from fibseg.io.dicom.choice import anatomies_among

    found = anatomies_among(study.series, scan)
    if found and found[0].study_uid != scan.study_uid:
        return "none", ()
    if len(found) < 2:
        return None, ()
    cause = f"of {len(found)} series that could be the anatomy, {found[0].short} was taken"
    way_out = "for another, give --anatomy N with --subject"
    return found[0].key, (Note(Kind.INTERPRETED, cause, way_out=way_out),)
