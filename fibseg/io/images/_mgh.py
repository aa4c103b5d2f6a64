"""FreeSurfer's images, with the names of the colour table that they may hold."""

import math
import struct
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHError, MGHHeader

from fibseg.io.images._header import Header, StatedAffine, opened, read_values, spans_space

SUFFIXES = (".mgz", ".mgh")

_ORIENTATION_FLAG = slice(28, 30)
_FOOTER_BYTES = 20  # five numbers on the sequence, before the tags
_COLOUR_TABLE, _OLD_TRANSFORM = 1, 30


def read_header(path: Path) -> Header:
    with opened(path) as stream:
        block = stream.read(DATA_OFFSET)
    if len(block) < DATA_OFFSET:
        raise ValueError("its header is cut short")
    try:
        header = MGHHeader(block)
    except MGHError as error:
        raise ValueError(error) from error
    shape, dtype = tuple(map(int, header.get_data_shape())), header.get_data_dtype()
    affine = header.get_affine().astype(float)
    # nibabel makes up an orientation where the file states none.
    is_stated = int.from_bytes(block[_ORIENTATION_FLAG], signed=True) > 0 and spans_space(affine)

    def read(into: np.ndarray | None) -> np.ndarray:
        return read_values(path, DATA_OFFSET, dtype, shape, into)

    def segments() -> list[tuple[str, np.ndarray]]:
        with opened(path) as stream:
            stream.seek(DATA_OFFSET + math.prod(shape) * dtype.itemsize + _FOOTER_BYTES)
            names = _label_names(stream)
        if not names or len(shape) > 3:
            return []
        labels = np.unique(values := read(None))
        if not np.isin(labels, [0, *names]).all():
            return []
        return [(names[int(label)], values == label) for label in labels if label]

    affines = {"vox2ras": StatedAffine(affine)} if is_stated else {}
    return Header(shape, header["delta"].astype(float), affines, read, segments=segments)


def _label_names(stream: BufferedIOBase) -> dict[int, str]:
    """Pass over the tags up to a colour table of version 2, and read it."""

    def number(form: str = ">i") -> int:
        return struct.unpack(form, stream.read(struct.calcsize(form)))[0]

    def text() -> str:
        return stream.read(number() & 0xFFFF).rstrip(b"\0").decode(errors="replace")

    try:
        while (tag := number()) != _COLOUR_TABLE:
            length = number(">I" if tag == _OLD_TRANSFORM else ">Q")
            stream.seek(stream.tell() + length)
        if number() != -2:
            return {}
        number(), text()  # the highest label, and the table's own file
        names = {}
        for _ in range(number()):
            label = number()
            names[label] = text()
            stream.read(16)  # its colour
    except (struct.error, OverflowError, ValueError):  # the tags end without a table
        return {}
    return names
