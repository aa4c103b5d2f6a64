"""DICOM is recognised only to tell the user how to convert it."""

import os
import shlex
import subprocess
from itertools import islice
from pathlib import Path

from fibseg._base.errors import InputError

_LOOKED_AT = 200  # entries of a folder


def is_dicom(path: str | os.PathLike[str]) -> bool:
    """Tell whether this is a DICOM file, or a folder that holds some."""
    path = Path(path)
    try:
        files = islice(path.rglob("*"), _LOOKED_AT) if path.is_dir() else [path]
        return any(_is_dicom_file(file) for file in files if file.is_file())
    except OSError:
        return False


def refuse_dicom(path: Path) -> None:
    if is_dicom(path):
        folder = (path if path.is_dir() else path.parent).absolute()
        join = subprocess.list2cmdline if os.name == "nt" else shlex.join
        command = join(["dcm2niix", "-z", "y", "-o", ".", str(folder)])
        raise InputError(f"{path}: DICOM is not read; convert it to NIfTI first: {command}")


def _is_dicom_file(path: Path) -> bool:
    if path.suffix.lower() in (".dcm", ".ima"):
        return True
    with path.open("rb") as stream:
        return stream.read(132)[128:] == b"DICM"
