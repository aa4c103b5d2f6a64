"""Telling DICOM from other files, by their first bytes."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind

PathLike = str | os.PathLike[str]

START = 132  # bytes: the preamble, and "DICM"
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)  # the last: encrypted
_LOOKED_AT = 5000  # files; a disc may hold a viewer's files before the images


def is_dicom(path: PathLike) -> bool:
    """Tell whether this is a DICOM file, or a folder or zip that holds some."""
    path, _ = split_series(path)
    try:
        if path.is_dir():
            return any(map(is_dicom_file, islice(files_under(path), _LOOKED_AT)))
        if is_zip(path):
            return _holds_dicom(path)
        return path.is_file() and (path.suffix.lower() in (".dcm", ".ima") or is_dicom_file(path))
    except OSError:
        return False


def refuse_dicom(path: Path) -> None:
    if is_dicom(path):
        raise InputError(
            "DICOM cannot be used here",
            about=path,
            way_out="choose a NIfTI image",
            kind=Kind.UNREADABLE,
        )


def split_series(path: PathLike) -> tuple[Path, str | None]:
    """Split ``study.zip#5`` into the study and the number of a series in it."""
    study, _, key = os.fspath(path).rpartition("#")
    if study and key.isalnum() and not os.path.lexists(path):
        return Path(study), key
    return Path(path), None


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def files_under(folder: Path) -> Iterator[Path]:
    """Yield the files at any depth, in a fixed order, without those of hidden folders.

    Links to folders are followed, and each folder is visited once.
    """
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from filter(Path.is_file, (Path(parent, name) for name in sorted(names)))


def is_dicom_file(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            return starts_as_dicom(stream.read(START))
    except OSError:
        return False


def starts_as_dicom(start: bytes) -> bool:
    if start[128:START] == b"DICM":
        return True
    # With no preamble, a file starts with an early element of group 2 or 8.
    early = len(start) == START and start[0] in (2, 8) and start[1] == start[3] == 0
    short = 0 < int.from_bytes(start[4:8], "little") <= 128
    return early and start[2] <= 0x20 and (short or start[4:6] in (b"UL", b"UI", b"CS", b"OB"))


def _holds_dicom(path: Path) -> bool:
    """A zip that cannot be read counts as DICOM, so that opening it says what is wrong."""
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist()[:_LOOKED_AT]:
                with archive.open(member) as stream:
                    if starts_as_dicom(stream.read(START)):
                        return True
    except ZIP_ERRORS:
        return True
    return False
