"""Finding a study's scans, and naming their results as BIDS derivatives."""

import hashlib
import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fibseg._base.errors import InputError, warn
from fibseg.io.dicom import is_dicom
from fibseg.io.images import image_stem, is_dwi, is_image, load_shape
from fibseg.io.tractograms import suffix_of

DESCRIPTION = "dataset_description.json"

_ENTITIES = re.compile(r"sub-[a-zA-Z0-9+]+(_[a-z]+-[a-zA-Z0-9+]+)*")
_OTHER_IMAGES = (".mif", ".mif.gz", ".nrrd", ".nhdr", ".hdr", ".par")
_TELL_NOTHING = ("dwi", "dti", "data", "diffusion", "tracks", "fibers", "tractogram")


@dataclass(frozen=True)
class Entry:
    """A scan or tractogram. ``name`` is its BIDS entities, such as ``sub-01_ses-2_run-1``."""

    name: str
    source: Path
    mask: Path | None = None

    @property
    def is_scan(self) -> bool:
        return is_image(self.source)

    @property
    def entities(self) -> dict[str, str]:
        return _entities(self.name)

    @property
    def folder(self) -> Path:
        """Where its results go, below the output folder."""
        levels = [f"{key}-{self.entities[key]}" for key in ("sub", "ses") if key in self.entities]
        return Path(*levels, "dwi")

    def result(self, file: str) -> Path:
        return self.folder / f"{self.name}_{file}"


def find_entries(folder: Path, out: Path) -> list[Entry]:
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder; give a BIDS dataset or a folder of scans")
    derived = [place for place in sorted(folder.glob("derivatives/*")) if _bids_files(place)]
    if _bids_files(folder):
        entries = _bids_entries(folder)
        if derived:
            warn(f"the raw scans are used; for the preprocessed ones, give the folder {derived[0]}")
    elif len(derived) > 1:
        names = " and ".join(place.name for place in derived)
        raise InputError(f"{folder}: {names} both hold scans; give one of those folders")
    elif derived:
        entries = _bids_entries(derived[0])
    else:
        entries = [_entry(path, folder) for path in _plain_files(folder, out)]
    if not entries:
        raise InputError(
            f"{folder}: holds no diffusion scan and no tractogram; "
            "convert DICOM files with dcm2niix first"
        )
    return _told_apart(entries, folder)


def of_subjects(entries: Sequence[Entry], subjects: Iterable[str]) -> list[Entry]:
    """Return the entries of these subjects, given with or without ``sub-``; of all, if none."""
    known = dict.fromkeys(entry.entities["sub"] for entry in entries)
    wanted = set()
    for subject in map(str, subjects):
        label = subject.removeprefix("sub-")
        label = label if label in known else _label(label)
        if label not in known:
            listed = ", ".join(list(known)[:10]) + (" and more" if len(known) > 10 else "")
            raise InputError(f"the study has no subject {subject!r}; it has {listed}")
        wanted.add(label)
    return [entry for entry in entries if not wanted or entry.entities["sub"] in wanted]


def is_own_output(folder: Path) -> bool:
    try:
        return json.loads((folder / DESCRIPTION).read_bytes())["GeneratedBy"][0]["Name"] == "fibseg"
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _bids_files(root: Path) -> list[Path]:
    folders = [*root.glob("sub-*/dwi"), *root.glob("sub-*/ses-*/dwi")]
    # iterdir, unlike glob, lists the broken links of a DataLad dataset, which must not go unnamed.
    files = (file for folder in folders if folder.is_dir() for file in _listed(folder))
    return sorted(
        file
        for file in files
        if is_image(file) and image_stem(file).endswith("dwi") and not file.name.startswith(".")
    )


def _bids_entries(root: Path) -> list[Entry]:
    files = _bids_files(root)
    preprocessed = {file.parent for file in files if "_desc-preproc_" in file.name}
    entries = []
    for file in files:
        entities = _entities(image_stem(file))
        if entities.get("part", "mag") != "mag":
            continue
        if file.parent in preprocessed and entities.get("desc") != "preproc":
            continue
        siblings = (other for other in files if other.parent == file.parent)
        if "dir" in entities and _has_few_volumes(file) and any(map(is_dwi, siblings)):
            warn(f"{file.name} was left out: it has too few volumes, as a reverse-phase b0 has")
            continue
        entry = _entry(file, root)
        stem = re.sub(r"_desc-[^_]*", "", entry.name) + "_desc-brain_mask"
        masks = (file.with_name(stem + suffix) for suffix in (".nii.gz", ".nii"))
        entries.append(replace(entry, mask=next(filter(os.path.lexists, masks), None)))
    # Subjects who do not follow the standard would otherwise drop out unnoticed.
    found = {entry.source.relative_to(root).parts[0] for entry in entries}
    subjects = [place.name for place in sorted(root.glob("sub-*")) if place.is_dir()]
    if without := [subject for subject in subjects if subject not in found]:
        warn(f"no dwi/*_dwi.nii or .nii.gz was found for {', '.join(without)}")
    return entries


def _plain_files(folder: Path, out: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    real = folder.resolve()
    if real in above or (above and (real == out.resolve() or is_own_output(folder))):
        return
    paths = [path for path in _listed(folder) if not path.name.startswith(".")]
    names = {path.name.lower() for path in paths}
    files = [path for path in paths if path.is_file()]
    if any(map(is_dicom, files[:3])) and not any(map(is_image, files)):
        warn(f"{folder}: DICOM files are left out; convert them with dcm2niix")
    for file in files:
        if file.name.lower().endswith(_OTHER_IMAGES):
            warn(f"{file}: is left out; if it is a scan, convert it to NIfTI")
    for path in paths:
        if suffix_of(path):
            if not (path.name == "bundles.trx" and "case.fibseg" in names):  # tracks.trx again
                yield path
        elif path.is_dir():
            yield from _plain_files(path, out, (*above, real))
        elif is_image(path):
            # An image that cannot be read may be a scan: let it fail by name.
            has_table = f"{image_stem(path).lower()}.bval" in names
            if has_table or not _has_few_volumes(path):
                yield path


def _listed(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError as error:
        warn(f"{folder}: cannot be read ({error.strerror}), so any scans in it are left out")
        return []


def _has_few_volumes(path: Path) -> bool:
    """Tell whether this is a readable image that is too short to be a diffusion scan."""
    try:
        load_shape(path)
    except InputError:
        return False
    return not is_dwi(path)


def _entry(path: Path, root: Path) -> Entry:
    stem = image_stem(path) if is_image(path) else re.sub(r"(?i)\.\w+(\.gz)?$", "", path.name)
    if (match := _ENTITIES.match(stem)) and re.fullmatch(r"(_[a-zA-Z0-9]+)?", stem[match.end() :]):
        return Entry(match[0], path)
    parts = [*path.relative_to(root).parts[:-1], stem]
    telling = [part for part in parts if part.lower() not in _TELL_NOTHING] or parts
    visits = [part for part in telling[1:] if part.startswith("ses-")][:1]
    subject = "".join(part.removeprefix("sub-") for part in telling if part not in visits)
    name = "_".join([f"sub-{_label(subject)}", *(f"ses-{_label(visit[4:])}" for visit in visits)])
    return Entry(name, path)


def _entities(name: str) -> dict[str, str]:
    return dict(part.partition("-")[::2] for part in name.split("_") if "-" in part)


def _label(text: str) -> str:
    """BIDS allows ASCII letters and digits only."""
    return re.sub(r"[^a-zA-Z0-9]", "", unicodedata.normalize("NFKD", text)) or _digest(text)


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:6]


def _told_apart(entries: Sequence[Entry], root: Path) -> list[Entry]:
    """Extend names that clash by a digest of the path, which no other file can change."""
    uses = Counter(entry.name.lower() for entry in entries)
    return [
        replace(
            entry, name=f"{entry.name}_src-{_digest(entry.source.relative_to(root).as_posix())}"
        )
        if uses[entry.name.lower()] > 1
        else entry
        for entry in entries
    ]
