"""Legacy VTK, text or binary, in either layout of cells. The title line holds ``SPACE=``."""

import os
import re
from pathlib import Path

import numpy as np
from vtkmodules.vtkIOLegacy import vtkPolyDataWriter

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.data.fibers import Fibers
from fibseg.io.tractograms import _polydata, _reading
from fibseg.io.tractograms._reading import SIDES_UNKNOWN, Request
from fibseg.io.tractograms.limits import check_whole

# The lines that make VTK set memory aside: a section with its counts, or an array of a field.
_CLAIM = re.compile(
    rb"\n(?: *(?P<section>POINTS|LINES|POLYGONS|VERTICES|TRIANGLE_STRIPS|POINT_DATA|CELL_DATA)"
    rb" +(?P<count>-?\d+)(?: +(?P<size>-?\d+))?"
    rb"|[!-~]{1,256} (?P<width>\d+) (?P<rows>\d+) [a-z_0-9]*[a-z]{3})",
    re.IGNORECASE,
)
_DIGITS = re.compile(rb"[\s\d]+")


def read(request: Request) -> Fibers:
    path = request.path
    head = _head(path)
    version = re.match(r"# vtk DataFile Version +(\d+)\.\d", head)
    if not version:
        raise _reading.wrong_content(path, "vtk")
    dataset = re.search(r"^DATASET\s+(\w+)", head, re.MULTILINE | re.IGNORECASE)
    if dataset and dataset[1].upper() != "POLYDATA":
        raise InputError(
            f"holds {dataset[1]}, not fibers",
            about=path,
            way_out="export the tracts as POLYDATA",
            kind=Kind.UNREADABLE,
        )
    binary = "".join(head.split("\n")[2:3]).strip().upper() == "BINARY"
    _check_claims(request, old_layout=int(version[1]) < 5, binary=binary)
    with path.open("rb") as stream:
        stream.seek(-1, os.SEEK_END)
        ends_abruptly = not binary and not stream.read().isspace()
    return _polydata.read("vtk", _title(head), request, ends_abruptly=ends_abruptly)


def lacks_space(path: Path) -> bool:
    head = _head(path)
    return not _polydata.space_in(_title(head)) and "\nSPACE 1 1 string" not in head


def _head(path: Path) -> str:
    with path.open("rb") as stream:
        return stream.read(4096).decode("latin1")


def _title(head: str) -> str:
    return "".join(head.split("\n")[1:2])


def _check_claims(request: Request, *, old_layout: bool, binary: bool) -> None:
    """Refuse counts that the file does not bear out: VTK would believe them."""
    path, size = request.path, request.path.stat().st_size
    check_whole(path, 2 * size)
    content = path.read_bytes()
    for match in _CLAIM.finditer(content):
        claim = match.groupdict(b"0")
        counts = int(claim["count"]), int(claim["size"]), int(claim["width"]) * int(claim["rows"])
        if min(counts) < 0 or max(counts) > size:
            raise _reading.damaged(path, "it claims more values than it has bytes")
        if claim["section"].upper() == b"LINES":
            request.check_claim(counts[0] - (not old_layout))
        if old_layout and match["size"]:
            start = content.find(b"\n", match.end()) + 1
            if not _cells_add_up(content, start, counts[0], counts[1], binary):
                raise _reading.damaged(path, "the lengths of its cells do not add up")


def _cells_add_up(content: bytes, start: int, cells: int, size: int, binary: bool) -> bool:
    """Walk the old layout, in which each cell is its length followed by its points."""
    try:
        if binary:
            values = np.frombuffer(content, ">i4", size, start)
        else:
            text = _DIGITS.match(content, start)
            values = np.fromstring(text[0] if text else b"", np.int64, sep=" ")
        position = 0
        for _ in range(cells):
            position += 1 + int(values[position])
    except (ValueError, IndexError):
        return False
    return position == size == len(values) and not (values < 0).any()


def write(fibers: Fibers, path: Path, space: str) -> list[str]:
    mesh, left_out = _polydata.to_mesh(fibers, path, space)
    writer = vtkPolyDataWriter()
    writer.SetFileTypeToBinary()
    writer.SetFileVersion(writer.VTK_LEGACY_READER_VERSION_4_2)  # the layout that MRtrix3 reads
    writer.SetHeader(
        f"fibseg output. SPACE={space.upper()}"
        + ("" if fibers.sides_known else f" {SIDES_UNKNOWN}")
    )
    _polydata.write_mesh(writer, mesh, path)
    return left_out
