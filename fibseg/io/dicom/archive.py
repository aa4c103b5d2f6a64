"""Unpacking the DICOM files of a zip."""

import shutil
import zipfile
from pathlib import Path, PureWindowsPath

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.io.dicom.detection import START, ZIP_ERRORS, starts_as_dicom

MAX_FILES = 200_000
_MAX_BYTES = 50 << 30
_ALWAYS_UNPACKED = 1 << 30  # bytes
_MAX_RATIO = 100  # images shrink to a half or a tenth


def unpack(path: Path, folder: Path) -> list[Path]:
    """Copy the DICOM files into the folder. They are numbered: the zip's names are never used."""
    files: list[Path] = []
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            _check(path, members, folder)
            for number, member in enumerate(members):
                report("Unpacking the study", number / len(members))
                with archive.open(member) as stream:
                    if starts_as_dicom(start := stream.read(START)):
                        files.append(folder / f"{number:06}")
                        with files[-1].open("wb") as copy:
                            copy.write(start)
                            shutil.copyfileobj(stream, copy)
    except (*ZIP_ERRORS, OSError) as error:
        raise InputError(
            f"cannot unpack the zip ({error})",
            about=path,
            way_out="copy it again, or unpack it yourself and open the folder",
            kind=Kind.UNREADABLE,
        ) from error
    return files


def _check(path: Path, members: list[zipfile.ZipInfo], folder: Path) -> None:
    for member in members:
        name = PureWindowsPath(member.filename)  # takes both kinds of slash
        if name.anchor or ".." in name.parts:
            raise InputError(
                f"the entry {member.filename!r} points outside the zip, so the zip is not trusted",
                about=path,
                way_out="export the study again",
                kind=Kind.UNREADABLE,
            )
        if member.flag_bits & 1:
            raise InputError(
                "the zip has a password",
                about=path,
                way_out="unpack it, and open the folder",
                kind=Kind.UNREADABLE,
            )
    size = sum(member.file_size for member in members)
    plausible = min(_MAX_BYTES, max(_ALWAYS_UNPACKED, _MAX_RATIO * path.stat().st_size))
    if size > plausible or len(members) > MAX_FILES:
        raise InputError(
            f"it unpacks to {size / 1000000000.0:,.1f} GB in {len(members):,} files, too much for "
            "a study in a zip of this size",
            about=path,
            way_out="export the study again, as a folder",
            kind=Kind.TOO_LARGE,
        )
    if size > shutil.disk_usage(folder).free:
        raise InputError(
            f"the temporary folder has no room for {size / 1000000000.0:,.1f} GB",
            about=path,
            way_out="free some space, or set TMPDIR to another disk",
            kind=Kind.UNWRITABLE,
        )
