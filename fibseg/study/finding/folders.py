"""Finding the scans in a study's folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.io import dicom
from fibseg.io.images import image_stem, is_dwi, is_image, load_shape
from fibseg.io.reversed_series import images_of_scan, scan_served_by
from fibseg.io.scans import is_scan
from fibseg.io.tractograms import suffix_of
from fibseg.study.finding.dicom_entries import SeriesChoice, dicom_entries
from fibseg.study.finding.entries import StudyEntry, entities_of, name_by_path, told_apart
from fibseg.study.study_folder import is_own_output

_OTHER_IMAGES = (".hdr", ".par")
_HCP_SCAN = Path("T1w", "Diffusion", "data.nii.gz")


def find_entries(
    folder: Path, out: Path, choice: SeriesChoice | None = None, *, anonymous: bool = True
) -> list[StudyEntry]:
    if not folder.is_dir():
        raise InputError(
            "is not a folder",
            about=folder,
            way_out="give a BIDS dataset or a folder of scans",
            kind=Kind.UNREADABLE,
        )
    derived = [place for place in sorted(folder.glob("derivatives/*")) if _bids_files(place)]
    if _bids_files(folder):
        entries = _bids_entries(folder)
        if derived:
            warn(
                Kind.INTERPRETED,
                "the raw scans are used",
                way_out=f"for the preprocessed ones, give the folder {derived[0]}",
            )
    elif len(derived) > 1:
        names = " and ".join(place.name for place in derived)
        raise InputError(
            f"{names} both hold scans", about=folder, way_out="give one of those folders"
        )
    elif derived:
        entries = _bids_entries(derived[0])
    else:
        entries = _plain_entries(folder, out, choice or SeriesChoice(), anonymous)
    if not entries:
        raise InputError(
            "holds no diffusion scan and no tractogram",
            about=folder,
            way_out="check the path",
            kind=Kind.UNREADABLE,
        )
    return told_apart(entries, folder)


def _bids_files(root: Path) -> list[Path]:
    folders = [*root.glob("sub-*/dwi"), *root.glob("sub-*/ses-*/dwi")]
    # iterdir, unlike glob, lists the broken links of a DataLad dataset, which must not go unnamed.
    files = (file for folder in folders if folder.is_dir() for file in _listed(folder))
    return sorted(
        file
        for file in files
        if is_image(file) and image_stem(file).endswith("dwi") and not file.name.startswith(".")
    )


def _bids_entries(root: Path) -> list[StudyEntry]:
    files = _bids_files(root)
    preprocessed = {file.parent for file in files if "_desc-preproc_" in file.name}
    entries = []
    for file in files:
        entities = entities_of(image_stem(file))
        if entities.get("part", "mag") != "mag" or _is_only_a_partner(file):
            continue
        if file.parent in preprocessed and entities.get("desc") != "preproc":
            continue
        siblings = (other for other in files if other.parent == file.parent)
        if "dir" in entities and _has_few_volumes(file) and any(map(is_dwi, siblings)):
            warn(
                Kind.LEFT_OUT,
                f"{file.name} was left out: it has too few volumes, as a reverse-phase b0 has",
            )
            continue
        name = name_by_path(file, root)
        stem = re.sub(r"_desc-[^_]*", "", name) + "_desc-brain_mask"
        masks = (file.with_name(stem + suffix) for suffix in (".nii.gz", ".nii"))
        entries.append(StudyEntry(name, file, next(filter(os.path.lexists, masks), None)))
    # Subjects who do not follow the standard would otherwise drop out unnoticed.
    found = {entry.source.relative_to(root).parts[0] for entry in entries}
    subjects = [place.name for place in sorted(root.glob("sub-*")) if place.is_dir()]
    if without := [subject for subject in subjects if subject not in found]:
        warn(Kind.LEFT_OUT, f"no dwi/*_dwi.nii or .nii.gz was found for {', '.join(without)}")
    return entries


def _plain_entries(
    root: Path, out: Path, choice: SeriesChoice, anonymous: bool
) -> list[StudyEntry]:
    entries, with_dicom = [], []
    for path in _plain_files(root, out):
        if path.is_dir() and not suffix_of(path):
            with_dicom.append(path)
        elif path.parts[-3:] == _HCP_SCAN.parts and path.parents[2].is_relative_to(root):
            subject, mask = path.parents[2], path.with_name("nodif_brain_mask.nii.gz")
            name = name_by_path(subject, subject.parent if subject == root else root)
            entries.append(StudyEntry(name, path, mask if mask.exists() else None))
        else:
            entries.append(StudyEntry(name_by_path(path, root), path))
    if not with_dicom:
        return entries
    studies = [s for s in dicom.find_studies(root) if any(_is_of(s, p) for p in with_dicom)]
    for place in with_dicom:
        if not any(_is_of(study, place) for study in studies):
            warn(
                Kind.LEFT_OUT,
                "its DICOM files are left out, as they are no readable study",
                about=place,
                is_dicom=True,
            )
    images = [entry.source for entry in entries if entry.is_scan]
    for study in list(studies):
        # One person would otherwise stand in the tables twice.
        beside = study if study.is_dir() else study.parent
        if any(beside in image.parents for image in images) and (study == root or beside != root):
            warn(
                Kind.LEFT_OUT,
                "its DICOM is left out, as a scan lies there as an image file too",
                about=study,
                is_dicom=True,
            )
            studies.remove(study)
    return entries + dicom_entries(studies, root, out, choice, anonymous)


def _plain_files(folder: Path, out: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the scans, the tractograms, and the folders that hold DICOM files or zips."""
    real = folder.resolve()
    if real in above or (above and (real == out.resolve() or is_own_output(folder))):
        return
    if os.path.lexists(folder / _HCP_SCAN):  # its other folders hold that scan's raw parts
        yield folder / _HCP_SCAN
        return
    paths = [path for path in _listed(folder) if not path.name.startswith(".")]
    names = {path.name.lower() for path in paths}
    files = [path for path in paths if path.is_file()]
    if any(map(dicom.is_dicom, files)):
        yield folder
    for file in files:
        if file.name.lower().endswith(_OTHER_IMAGES):
            warn(
                Kind.LEFT_OUT,
                "is left out",
                about=file,
                way_out="if it is a scan, convert it to NIfTI",
            )
    for path in paths:
        if suffix_of(path):
            if not (path.name == "bundles.trx" and "case.fibseg" in names):  # tracks.trx again
                yield path
        elif path.is_dir():
            yield from _plain_files(path, out, (*above, real))
        elif is_image(path):
            # An image that cannot be read may be a scan: let it fail by name.
            has_table = f"{image_stem(path).lower()}.bval" in names
            counts = is_scan(path) if is_dwi(path) else has_table or not _has_few_volumes(path)
            if counts and not _is_only_a_partner(path):
                yield path


def _is_only_a_partner(file: Path) -> bool:
    try:
        scan = scan_served_by(file)
    except InputError:  # the scan's own run reports what is wrong with it
        return False
    if scan is not None:
        is_part = file.absolute() in images_of_scan(scan, with_partner=False)
        role = "a part" if is_part else "the reversed partner"
        warn(Kind.INTERPRETED, f"{file.name} is {role} of {scan.name}, and no scan of its own")
    return scan is not None


def _is_of(study: Path, place: Path) -> bool:
    """Tell whether a folder is a part of a DICOM study, or the one that holds it."""
    return place.is_relative_to(study) or place == study.parent


def _listed(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError as error:
        warn(
            Kind.LEFT_OUT,
            f"cannot be read ({error.strerror}), so any scans in it are left out",
            about=folder,
        )
        return []


def _has_few_volumes(path: Path) -> bool:
    """Tell whether this is a readable image that is too short to be a diffusion scan."""
    try:
        load_shape(path)
    except InputError:
        return False
    return not is_dwi(path)
