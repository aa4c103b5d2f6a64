"""The scans in a study's DICOM folders and zips, and names for them that tell no identity."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fibseg._base.errors import InputError, silenced, warn
from fibseg._base.notes import Kind
from fibseg._base.threads import thread_map
from fibseg.io import dicom
from fibseg.study.finding.entries import (
    DicomScan,
    StudyEntry,
    digest_of,
    entities_of,
    label_of,
    name_by_path,
)

if TYPE_CHECKING:
    from fibseg.io.dicom import Series, Study

_PSEUDONYM_LENGTH = 10
_CODED = re.compile(r"(sub-[a-zA-Z]{0,3}\d{1,5}([/_]ses-[a-zA-Z]{0,3}\d{1,3})?)(/|\.zip$|$)")


class SeriesChoice(NamedTuple):
    """Each is a series' number, "auto" or "none". With no ``series``, every scan is taken."""

    series: str | None = None
    reverse: str = "auto"
    anatomy: str = "auto"


def dicom_entries(
    studies: Sequence[Path], root: Path, choice: SeriesChoice, anonymous: bool
) -> list[StudyEntry]:
    found = thread_map(
        lambda source: _entries(source, root, choice, anonymous), studies, "Reading DICOM studies"
    )
    for source, entries in zip(studies, found, strict=True):
        if not entries:
            warn(
                Kind.LEFT_OUT,
                "is left out, as none of its series is a diffusion scan",
                about=source,
            )
    return [entry for entries in found for entry in entries]


def _entries(source: Path, root: Path, choice: SeriesChoice, anonymous: bool) -> list[StudyEntry]:
    coded = _coded_name(source.relative_to(root))
    by_path = coded or name_by_path(source, root.parent if source == root else root)
    alias, entries = entities_of(by_path)["sub"], []
    try:
        with silenced(), dicom.open_study(source) as study:
            every = study.scans()
            for scan in [study.get(choice.series)] if choice.series and every else every:
                name, identity = by_path, (scan.identity.name, scan.identity.id, scan.identity.date)
                # The study's UID is random enough that nobody finds the patient by trying ids.
                pseudonym = digest_of(f"{scan.study_uid}{scan.patient}", _PSEUDONYM_LENGTH)
                visits = {(other.patient, other.study_uid) for other in (scan, *every)}
                if len(visits) > 1 or (anonymous and (not coded or _tells(coded, identity))):
                    name = f"sub-{pseudonym}" if anonymous else f"sub-{alias}{pseudonym}"
                if any(other is not scan and other.study_uid == scan.study_uid for other in every):
                    name += f"_series-{scan.key}"
                found = DicomScan(scan.key, _checksums(study, scan, choice), identity)
                is_alone = len({patient for patient, _ in visits}) == 1
                entries.append(StudyEntry(name, source, dicom=found, alias=alias * is_alone))
            return entries
    except InputError:  # its own run then fails, and says why
        size = sum(file.stat().st_size for file in (source, *source.rglob("*")) if file.is_file())
        name = f"sub-unread{digest_of(f'{size}{by_path}')}" if anonymous else by_path
        return [StudyEntry(name, source, dicom=DicomScan(choice.series), alias=alias)]


def _coded_name(path: Path) -> str:
    """Return the entities of a path such as ``sub-01/ses-2/scan.zip``, which a study chose."""
    match = _CODED.match(path.as_posix())
    return match[1].replace("/", "_") if match else ""


def _tells(name: str, identity: tuple[str, ...]) -> bool:
    words = [label_of(word).lower() for text in identity for word in text.split()]
    return any(len(word) > 2 and word in name.lower() for word in words)


def _checksums(study: "Study", scan: "Series", choice: SeriesChoice) -> tuple[tuple[str, str], ...]:
    used: dict[str, Series | None] = {"source": scan}
    with suppress(InputError):  # its own run then fails, and says why
        chosen = study.choose(scan.key, choice.reverse, choice.anatomy)
        used |= {"reverse": chosen.reverse, "anatomy": chosen.anatomy}
    return tuple((role, series.checksum()) for role, series in used.items() if series is not None)
