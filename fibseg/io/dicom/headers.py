"""Reading DICOM headers, in which any field may be absent or hold an anonymiser's placeholder."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, config, dcmread
from pydicom.filereader import read_partial
from pydicom.multival import MultiValue
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

MAKER = "fibseg"  # the Manufacturer of the files that we write
LPS = np.array([-1.0, -1.0, 1.0])  # multiplies DICOM's coordinates into RAS+, and back

_AFTER_IMAGE_SIZE = 0x00290000
_PIXELS = 0x7FE00000
# ImagePositionPatient or ImageOrientationPatient with its numbers, in explicit little-endian form.
_PLACE_FIELD = re.compile(rb"\x20\x00[\x32\x37]\x00DS..[-+.\\ 0-9eE]*", re.DOTALL)
# Where a slice states its b-value and vector: by the standard, and by the creator of group 0019.
_WEIGHTING = (0x00189087, 0x00189089)
_PRIVATE_WEIGHTING = {
    "SIEMENS MR HEADER": (0x0019100C, 0x0019100E),
    "GEMS_ACQU_01": (0x001910BB, 0x001910BC, 0x001910BD),
}


def read_header(path: Path, *, whole: bool = False) -> Dataset:
    """Read the start of a header, or all of it. A damaged file gives an empty header."""
    end = _PIXELS if whole else _AFTER_IMAGE_SIZE
    try:
        with path.open("rb") as stream, config.disable_value_validation():
            return read_partial(stream, lambda tag, *_: int(tag) >= end, force=True)
    except Exception:  # pydicom raises errors of many kinds on damaged bytes
        return Dataset()


def read_file(path: Path) -> Dataset:
    """Read a file with its pixels, and state its encoding if the file does not."""
    dataset = dcmread(path, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, _ = dataset.original_encoding
        syntax = ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def value(dataset: Dataset, keyword: str) -> Any:
    """Return a field's value, or None if it is absent or cannot be read."""
    if keyword not in dataset:
        return None
    try:
        with config.disable_value_validation():
            return dataset[keyword].value
    except Exception:  # as in read_header: values are parsed only when they are used
        return None


def words(dataset: Dataset, keyword: str) -> tuple[str, ...]:
    found = value(dataset, keyword)
    parts = found if isinstance(found, MultiValue | list) else [] if found is None else [found]
    return tuple(printable(str(part)) for part in parts)


def text(dataset: Dataset, keyword: str) -> str:
    return " ".join(words(dataset, keyword))


def printable(line: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in line).strip()


def numbers(dataset: Dataset, keyword: str, count: int) -> np.ndarray | None:
    try:
        found = np.array([float(word) for word in words(dataset, keyword)])
    except ValueError:
        return None
    return found if len(found) == count and np.isfinite(found).all() else None


def number(dataset: Dataset, keyword: str) -> float | None:
    found = numbers(dataset, keyword, 1)
    return None if found is None else float(found[0])


def integer(dataset: Dataset, keyword: str) -> int | None:
    found = number(dataset, keyword)
    return None if found is None else int(found)


def items(dataset: Dataset, sequence: str) -> list[Dataset]:
    return [item for item in value(dataset, sequence) or () if isinstance(item, Dataset)]


def weighting_of(header: Dataset) -> tuple[str, ...]:
    """Return what tells slices of another b-value or vector apart. dcm2niix reads the values."""
    creator = header.get(0x00190010)
    tags = _WEIGHTING + _PRIVATE_WEIGHTING.get(str(creator and creator.value).strip(), ())
    return tuple(repr(getattr(header.get_item(tag), "value", None)) for tag in tags)


def frame_group(header: Dataset, sequence: str, frame: int = 0) -> Dataset:
    """Return where a frame's fields are: in a functional group, or else in the header itself."""
    per_frame = value(header, "PerFrameFunctionalGroupsSequence") or ()
    own = [per_frame[frame]] if frame < len(per_frame) else []
    for groups in (*own, *items(header, "SharedFunctionalGroupsSequence")):
        if found := items(groups, sequence):
            return found[0]
    return header


@dataclass(frozen=True, eq=False)
class Plane:
    """Where a frame lies, in DICOM's LPS millimetres."""

    position: np.ndarray  # of the first pixel's centre
    orientation: np.ndarray  # the direction along a row, then that down a column

    @property
    def normal(self) -> np.ndarray:
        return np.cross(self.orientation[:3], self.orientation[3:])

    def is_parallel_to(self, other: "Plane") -> bool:
        return bool(np.abs(self.orientation - other.orientation).max() < 0.01)


def plane_of(header: Dataset, frame: int = 0) -> Plane | None:
    placed = frame_group(header, "PlanePositionSequence", frame)
    turned = frame_group(header, "PlaneOrientationSequence", frame)
    position = numbers(placed, "ImagePositionPatient", 3)
    orientation = numbers(turned, "ImageOrientationPatient", 6)
    if position is None or orientation is None:
        return None
    along, down = orientation.reshape(2, 3)
    squared_area = (along @ along) * (down @ down) - (along @ down) ** 2
    return Plane(position, orientation) if 0.99**2 < squared_area < 1.01**2 else None


def stated_places(path: Path) -> tuple[bytes, ...]:
    """Return the bytes of a file's positions and orientations, without parsing its header."""
    return tuple(_PLACE_FIELD.findall(path.read_bytes()))
