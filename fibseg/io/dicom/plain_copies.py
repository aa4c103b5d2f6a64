"""Copying a file into the form that dcm2niix reads best."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset, encaps
from pydicom.pixels import get_decoder
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRLittleEndian, RLELossless

from fibseg.io.dicom.headers import integer, read_file

_PACKED = (DeflatedExplicitVRLittleEndian, RLELossless, "1.2.840.10008.1.2.4.")  # the last: JPEGs


def copy_plainly(file: Path, copy: Path, fields: Mapping[str, Any]) -> None:
    """Copy a file, and set these fields in the copy.

    dcm2niix wants a preamble, does not inflate a deflated file, and fails on most compressed files
    that have several fragments.
    """
    with file.open("rb") as stream:
        start = stream.read(1024)
    is_packed = any(syntax.encode() in start for syntax in _PACKED)
    if start[128:132] == b"DICM" and not is_packed and not fields:
        shutil.copyfile(file, copy)
        return
    try:
        with pydicom.config.disable_value_validation():
            dataset = read_file(file)
            for keyword, value in fields.items():
                setattr(dataset, keyword, value)
            _unpack(dataset)
            dataset.save_as(copy, enforce_file_format=True)
    except Exception:  # it is damaged, which dcm2niix then reports
        shutil.copyfile(file, copy)


def _unpack(dataset: Dataset) -> None:
    syntax, count = dataset.file_meta.TransferSyntaxUID, integer(dataset, "NumberOfFrames") or 1
    if syntax == DeflatedExplicitVRLittleEndian:
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    elif syntax.is_compressed and count > 1 and get_decoder(syntax).is_available:
        dataset.decompress(generate_instance_uid=False)
    elif syntax.is_compressed:
        frames = encaps.generate_frames(dataset.PixelData, number_of_frames=count)
        dataset.PixelData = encaps.encapsulate(list(frames))
