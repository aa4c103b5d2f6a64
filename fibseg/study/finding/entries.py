"""A study's scans, and their names as BIDS derivatives."""

import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fibseg._base.errors import InputError
from fibseg._base.notes import Note
from fibseg.io.images import image_stem, is_image

_ENTITIES = re.compile(r"sub-[a-zA-Z0-9+]+(_[a-z]+-[a-zA-Z0-9+]+)*")
_TELL_NOTHING = ("dwi", "dti", "data", "diffusion", "tracks", "fibers", "tractogram")


@dataclass(frozen=True)
class DicomScan:
    """What was learnt of a scan while its DICOM study was open.

    Attributes
    ----------
    series
        None where the study could not be read.
    checksums
        Those of the series that are used, by role.
    anatomy, notes
        The series that was chosen where several or none would do, and what is said of that.
    identity, age
        The patient's name, id and scan date, and their age in years.
    shape, anatomy_voxels
        That of its image, with the volumes of both polarities last; and the anatomy's size.
    visit
        Its place among the patient's visits by date, from 1, if there are several.
    """

    series: str | None
    checksums: tuple[tuple[str, str], ...] = ()
    anatomy: str | None = None
    notes: tuple[Note, ...] = ()
    identity: tuple[str, ...] = ()
    age: float | None = None
    shape: tuple[int, ...] = (0,)
    visit: int | None = None
    anatomy_voxels: int = 0


@dataclass(frozen=True)
class StudyEntry:
    """A scan or tractogram. ``name`` is its BIDS entities, such as ``sub-01_ses-2_run-1``.

    A DICOM scan has two more names: the ``alias`` that its folder would give it, and that which it
    would have ``alone``, were it its patient's only visit.
    """

    name: str
    source: Path
    mask: Path | None = None
    dicom: DicomScan | None = None
    alias: str = ""
    alone: str = ""

    @property
    def is_scan(self) -> bool:
        return self.dicom is not None or is_image(self.source)

    @property
    def entities(self) -> dict[str, str]:
        return entities_of(self.name)

    @property
    def subject(self) -> str:
        return self.name.partition("_")[0]

    @property
    def labels(self) -> list[str]:
        """What the user may call the subject, the most particular first."""
        return self._values("sub")

    @property
    def sessions(self) -> list[str]:
        return self._values("ses")

    def _values(self, entity: str) -> list[str]:
        values = (entities_of(name).get(entity) for name in (self.alias, self.alone, self.name))
        return list(dict.fromkeys(filter(None, values)))

    @property
    def folder(self) -> Path:
        """Where its results go, below the output folder."""
        levels = [f"{key}-{self.entities[key]}" for key in ("sub", "ses") if key in self.entities]
        return Path(*levels, "dwi")

    def result(self, file: str) -> Path:
        return self.folder / f"{self.name}_{file}"


def name_by_path(path: Path, root: Path) -> str:
    """Return the entities that a file's name states, or else make them of its path."""
    stem = image_stem(path) if is_image(path) else re.sub(r"(?i)\.\w+(\.gz)?$", "", path.name)
    if path.is_dir() and path.suffix.lower() != ".trx":
        stem = path.name
    if (match := _ENTITIES.match(stem)) and re.fullmatch(r"(_[a-zA-Z0-9]+)?", stem[match.end() :]):
        return match[0]
    parts = [*path.relative_to(root).parts[:-1], stem]
    telling = [part for part in parts if part.lower() not in _TELL_NOTHING] or parts
    visits = [part for part in telling[1:] if part.startswith("ses-")][:1]
    subject = "".join(part.removeprefix("sub-") for part in telling if part not in visits)
    return "_".join([f"sub-{label_of(subject)}", *(f"ses-{label_of(v[4:])}" for v in visits)])


def of_subjects(entries: Sequence[StudyEntry], subjects: Iterable[str]) -> list[StudyEntry]:
    """Return the entries of these subjects, given with or without ``sub-``; of all, if none."""
    known = dict.fromkeys(label for entry in entries for label in entry.labels)
    wanted = set()
    for subject in map(str, subjects):
        label = subject.removeprefix("sub-")
        label = label if label in known else label_of(label)
        if label not in known:
            listed = ", ".join(list(known)[:10]) + (" and more" if len(known) > 10 else "")
            raise InputError(f"the study has no subject {subject!r}; it has {listed}")
        wanted.add(label)
    return [entry for entry in entries if not wanted or wanted.intersection(entry.labels)]


def told_apart(entries: Sequence[StudyEntry], root: Path) -> list[StudyEntry]:
    """Extend names that clash by a digest of the path, which no other file can change."""
    uses = Counter(entry.name.lower() for entry in entries)

    def extended(entry: StudyEntry) -> StudyEntry:
        # With the content in it, nobody can find a DICOM folder's name by trying names.
        salt = repr(entry.dicom.checksums[:1]) if entry.dicom else ""
        path = entry.source.relative_to(root).as_posix()
        return replace(entry, name=f"{entry.name}_src-{digest_of(salt + path)}")

    return [extended(entry) if uses[entry.name.lower()] > 1 else entry for entry in entries]


def entities_of(name: str) -> dict[str, str]:
    return dict(part.partition("-")[::2] for part in name.split("_") if "-" in part)


def label_of(text: str) -> str:
    """BIDS allows ASCII letters and digits only."""
    return re.sub(r"[^a-zA-Z0-9]", "", unicodedata.normalize("NFKD", text)) or digest_of(text)


def digest_of(text: str, length: int = 6) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:length]
