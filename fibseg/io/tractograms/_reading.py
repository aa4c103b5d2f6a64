"""What the readers share: which fibers to read, and reading only those."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import numpy as np
from numpy.typing import DTypeLike

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.data.fibers import offsets_of
from fibseg.data.volume import Grid
from fibseg.io.tractograms.limits import check_size

BLOCK_BYTES = 12 * 2**20
SOURCE_FIBER = "source_fiber"
UNKNOWN = "unknown"  # the space of those who cannot say: open the file, without sides

# Written into each format's header, so that a conversion cannot make a guess look like a fact.
SIDES_UNKNOWN = "fibseg_sides_unknown"


@dataclass(frozen=True)
class Request:
    """A file, and what the user has said about it."""

    path: Path
    space: str | None
    grid: Grid | None
    sample: int | None

    def check_claim(self, fibers: int) -> None:
        """Refuse early, by a header's count or the count so far."""
        check_size(self.path, min(fibers, self.sample or fibers))

    def choose(self, counts: np.ndarray, bytes_per_point: int) -> np.ndarray:
        """Return the sorted numbers of the fibers to read, given how many points each has."""
        if not counts.any():
            raise no_fibers(self.path)
        if self.sample and self.sample < len(counts):
            chosen = np.sort(np.random.default_rng(0).choice(len(counts), self.sample, False))
        else:
            chosen = np.arange(len(counts))
        points = int(counts[chosen].sum())
        check_size(self.path, len(chosen), points, points * bytes_per_point)
        return chosen


def damaged(path: Path, cause: object) -> InputError:
    cause = " ".join(str(cause).split()).rstrip(".")
    return InputError(
        f"is cut short or damaged ({cause})",
        about=path,
        way_out="copy or export it again",
        kind=Kind.UNREADABLE,
    )


def wrong_content(path: Path, kind: str) -> InputError:
    return InputError(
        f"is not a {kind} file, whatever its name says",
        about=path,
        way_out="check the file",
        kind=Kind.UNREADABLE,
    )


def no_fibers(path: Path) -> InputError:
    return InputError(
        "holds no fibers",
        about=path,
        way_out="check the tracking or selection that made it",
        kind=Kind.UNREADABLE,
    )


def sides_known(path: Path, marked_unknown: bool) -> bool:
    if marked_unknown:
        warn(
            Kind.SIDES_UNKNOWN,
            "the sides are unknown, as they were in the file that it was made from",
            about=path.name,
            way_out="make it again from that file with --space or --reference",
        )
    return not marked_unknown


def origin_column(chosen: np.ndarray, total: int) -> dict[str, np.ndarray]:
    """Return the per-fiber column that leads from a sample back to its file."""
    return {SOURCE_FIBER: chosen} if len(chosen) < total else {}


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that may be gzipped: browsers unpack a download and keep its name."""
    with path.open("rb") as raw:
        packed = raw.peek(2)[:2] == b"\x1f\x8b"
        yield cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if packed else raw


def column(values: np.ndarray) -> np.ndarray:
    """Return a table of one column as a vector, the form in which `Fibers` keeps it."""
    return values.reshape(len(values)) if values.shape[1:] == (1,) else values


def read_runs(
    stream: IO[bytes], dtype: DTypeLike, starts: np.ndarray, sizes: np.ndarray, width: int = 1
) -> np.ndarray:
    """Read runs of rows that begin at ascending byte positions, as one (rows, width) array.

    The stream only moves forward, a block at a time, so it may be compressed and larger than
    memory.
    """
    dtype = np.dtype(dtype)
    row_bytes = width * dtype.itemsize
    offsets = offsets_of(sizes)
    rows = np.empty((offsets[-1], width), dtype.newbyteorder("="))
    ends = starts + sizes * row_bytes
    first = 0
    while first < len(starts):
        last = max(first + 1, int(np.searchsorted(ends, starts[first] + BLOCK_BYTES)))
        stream.seek(int(starts[first]))
        block = memoryview(stream.read(int(ends[last - 1] - starts[first])))
        if len(block) < ends[last - 1] - starts[first]:
            raise EOFError("it ends in the middle of a fiber")
        target = rows[offsets[first] : offsets[last]]
        if len(block) > target.nbytes:
            bounds = np.column_stack([starts[first:last], ends[first:last]]) - starts[first]
            block = memoryview(b"".join([block[start:end] for start, end in bounds.tolist()]))
        target[:] = np.frombuffer(block, dtype).reshape(-1, width)
        first = last
        report("Reading fibers", last / len(starts))
    return rows
