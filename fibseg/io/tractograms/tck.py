"""MRtrix3's tck: RAS+ points, a row of NaN after each fiber, and a row of infinity at the end.

nibabel writes it. It is read here, because nibabel refuses Float64 and a header in Latin-1, and
skips a fiber that has no points, which would renumber all later ones.
"""

import zlib
from pathlib import Path
from typing import IO

import numpy as np
from nibabel.streamlines import TckFile

from fibseg._base.errors import warn
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.data.fibers import Fibers, offsets_of
from fibseg.io.tractograms import _reading, _writing
from fibseg.io.tractograms._reading import SIDES_UNKNOWN, Request

_MAX_HEADER_BYTES = 2**24
_DATATYPES = {"float32le": "<f4", "float32be": ">f4", "float64le": "<f8", "float64be": ">f8"}


def read(request: Request) -> Fibers:
    path = request.path
    with path.open("rb") as stream:
        header = _read_header(stream, path)
        try:
            dtype = np.dtype(_DATATYPES[header.get("datatype", "Float32LE").lower()])
            start = int(header["file"].removeprefix(".")) if "file" in header else stream.tell()
            claimed = int(header.get("count", 0))
        except (KeyError, ValueError) as error:
            raise _reading.damaged(path, "its datatype, count or offset is unreadable") from error
        row_bytes = 3 * dtype.itemsize
        if claimed * row_bytes > path.stat().st_size:
            raise _reading.damaged(path, f"it is too small for the {claimed:,} fibers it claims")
        request.check_claim(claimed)
        ends = _find_ends(stream, start, dtype, request)
        counts = np.diff(ends, prepend=-1) - 1
        chosen = request.choose(counts, 12 if dtype.itemsize == 4 else 12 + row_bytes)
        starts = start + (ends - counts)[chosen] * row_bytes
        points = _reading.read_runs(stream, dtype, starts, counts[chosen], 3)
    if claimed and claimed != len(counts):
        warn(
            Kind.INCOMPLETE,
            f"its header counts {claimed:,} fibers, but it holds {len(counts):,}; they are "
            "numbered as found, so check any list that refers to them by number",
            about=path.name,
        )
    return Fibers.from_flat(
        points,
        offsets_of(counts[chosen]),
        per_fiber=_reading.origin_column(chosen, len(counts)),
        sides_known=_reading.sides_known(path, SIDES_UNKNOWN in header),
    )


def _read_header(stream: IO[bytes], path: Path) -> dict[str, str]:
    if stream.readline(1024).strip() != TckFile.MAGIC_NUMBER:
        raise _reading.wrong_content(path, "tck")
    header = {}
    while (line := stream.readline(2**20)).strip() != b"END":
        if not line or stream.tell() > _MAX_HEADER_BYTES:
            raise EOFError("its header has no end")
        # The fields that matter are ASCII, and Latin-1 takes any bytes in the others.
        key, _, value = line.decode("latin1").partition(":")
        header[key.strip()] = value.strip()
    return header


def _find_ends(stream: IO[bytes], start: int, dtype: np.dtype, request: Request) -> np.ndarray:
    """Return the row that follows each fiber."""
    size, row_bytes = request.path.stat().st_size, 3 * dtype.itemsize
    stream.seek(max(0, size - row_bytes))
    whole_rows = 0 <= start < size and not (size - start) % row_bytes
    if not whole_rows or not np.isinf(np.frombuffer(stream.read(), dtype)).any():
        raise EOFError("its end marker is missing")
    stream.seek(start)
    ends, row, found = [], 0, 0
    while block := stream.read(_reading.BLOCK_BYTES):
        rows = np.frombuffer(block, dtype).reshape(-1, 3)
        candidates = np.flatnonzero(np.isnan(rows[:, 0]))
        ends.append(row + candidates[np.isnan(rows[candidates]).all(axis=1)])
        row, found = row + len(rows), found + len(ends[-1])
        request.check_claim(found)
        report("Counting fibers", stream.tell() / size)
    rows = np.concatenate(ends)
    # Some writers let the end marker close the last fiber.
    return rows if row == 1 or row - 2 in rows[-1:] else np.append(rows, row - 1)


def write(fibers: Fibers, path: Path) -> list[str]:
    lost = _writing.left_out(fibers, {}, {})
    header = {} if fibers.sides_known else {SIDES_UNKNOWN: "true"}
    if not np.isfinite(fibers.points).all():  # they would read back as ends of fibers
        finite = np.isfinite(fibers.points).all(axis=1)
        fibers = Fibers.from_flat(fibers.points[finite], offsets_of(finite)[fibers.offsets])
        lost.append("points that are not finite")
    # MRtrix3 pairs files of values with their tck by this. The same fibers give the same bytes.
    header["timestamp"] = f"{zlib.crc32(fibers.points.data)}.{zlib.crc32(fibers.offsets.data):010}"
    with path.open("wb") as stream:
        TckFile(_writing.for_nibabel(fibers, {}, {}), header).save(stream)
    return lost
