"""MRtrix3's tck: RAS+ points, a row of NaN after each fiber, and a row of infinity at the end.

nibabel reads the header. The points are read here, in bulk: nibabel skips a fiber that has no
points, which would renumber all later ones.
"""

from pathlib import Path
from typing import IO

import numpy as np
from nibabel.streamlines import TckFile
from nibabel.streamlines.tractogram_file import DataError, HeaderError

from fibseg._base.errors import warn
from fibseg._base.progress import report
from fibseg.data.fibers import Fibers, offsets_of
from fibseg.data.volume import Grid
from fibseg.io.tractograms import _reading, _writing
from fibseg.io.tractograms._reading import SIDES_UNKNOWN, Request

NEEDS_GRID = False

_ROW_BYTES = 12


def read(request: Request) -> Fibers:
    path = request.path
    with path.open("rb") as stream:
        if stream.read(len(TckFile.MAGIC_NUMBER)) != TckFile.MAGIC_NUMBER:
            raise _reading.wrong_content(path, "tck")
        try:
            header = TckFile.load(stream, lazy_load=True).header
            start, claimed = int(header["file"].split()[1]), int(header.get("count", 0))
        except (HeaderError, DataError, ValueError, IndexError) as error:
            raise _reading.damaged(path, error) from error
        if claimed * _ROW_BYTES > path.stat().st_size:
            raise _reading.damaged(path, f"it is too small for the {claimed:,} fibers it claims")
        request.check_claim(claimed)
        dtype = header["endianness"] + "f4"
        ends = _find_ends(stream, start, dtype, request)
        counts = np.diff(ends, prepend=-1) - 1
        chosen = request.choose(counts, _ROW_BYTES)
        starts = start + (ends - counts)[chosen] * _ROW_BYTES
        points = _reading.read_runs(stream, dtype, starts, counts[chosen], 3)
    if claimed and claimed != len(counts):
        warn(
            f"{path}: its header counts {claimed:,} fibers, but it holds {len(counts):,}; "
            "they are numbered as found, so check any list that refers to them by number"
        )
    return Fibers.from_flat(
        points,
        offsets_of(counts[chosen]),
        per_fiber=_reading.origin_column(chosen, len(counts)),
        sides_known=_reading.sides_known(path, SIDES_UNKNOWN in header),
    )


def _find_ends(stream: IO[bytes], start: int, dtype: str, request: Request) -> np.ndarray:
    """Return the row that follows each fiber."""
    size = request.path.stat().st_size
    stream.seek(max(start, size - _ROW_BYTES))
    if (size - start) % _ROW_BYTES or not np.isinf(np.frombuffer(stream.read(), dtype)).any():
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


def write(fibers: Fibers, path: Path, grid: Grid | None) -> list[str]:
    fields = [f"count: {len(fibers):010}", "datatype: Float32LE"]
    fields += [] if fibers.sides_known else [f"{SIDES_UNKNOWN}: true"]
    start = 128
    header = "\n".join(["mrtrix tracks", *fields, f"file: . {start}", "END", ""])
    lost = _writing.left_out(fibers, {}, {})
    dropped = 0
    with path.open("wb") as stream:
        stream.write(header.encode().ljust(start, b"\0"))
        for span, rows in _writing.chunks(fibers):
            points = fibers.points[rows]
            ends = fibers.offsets[span.start + 1 : span.stop + 1] - rows.start
            if not np.isfinite(points).all():  # they would read back as ends of fibers
                finite = np.isfinite(points).all(axis=1)
                dropped += int((~finite).sum())
                points, ends = points[finite], offsets_of(finite)[ends]
            stream.write(np.insert(points, ends, np.nan, axis=0).astype("<f4", copy=False).data)
        stream.write(np.full(3, np.inf, "<f4").data)
    return lost + ([f"{dropped:,} points that are not finite"] if dropped else [])
