"""Long sequences as ready bytes. pydicom takes seconds for an item for each fiber or frame."""

import struct
from collections.abc import Iterable

from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset
from pydicom.tag import ItemTag, Tag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32


def encoded(dataset: Dataset) -> bytes:
    """Return fields that hold only ASCII, in the explicit little-endian form of all our files."""
    buffer = DicomBytesIO()
    buffer.is_implicit_VR, buffer.is_little_endian = False, True
    write_dataset(buffer, dataset)
    return buffer.getvalue()


def field(keyword: str, representation: str, value: bytes) -> bytes:
    tag, form = Tag(keyword), "<HH2s2xI" if representation in EXPLICIT_VR_LENGTH_32 else "<HH2sH"
    return struct.pack(form, tag.group, tag.element, representation.encode(), len(value)) + value


def sequence(items: Iterable[bytes]) -> bytes:
    """Each item is its fields, in the order of their tags."""
    start = struct.pack("<HH", ItemTag.group, ItemTag.element)
    return b"".join(start + struct.pack("<I", len(item)) + item for item in items)


def set_sequence(dataset: Dataset, keyword: str, items: Iterable[bytes]) -> None:
    tag, value = Tag(keyword), sequence(items)
    dataset[tag] = RawDataElement(tag, "SQ", len(value), value, 0, False, True)
