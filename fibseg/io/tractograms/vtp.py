"""VTK's XML polydata. As in 3D Slicer, a text field named ``SPACE`` holds the axes."""

import mmap
import re
from pathlib import Path

from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from fibseg.data.fibers import Fibers
from fibseg.io.tractograms import _polydata, _reading
from fibseg.io.tractograms._reading import SIDES_UNKNOWN, Request
from fibseg.io.tractograms.limits import check_unpacking, check_whole

_CLAIM = re.compile(rb"NumberOf(\w+)\s*=\s*[\"']\s*(-?\d+)")


def read(request: Request) -> Fibers:
    head = _head(request.path)
    if "<VTKFile" not in head:
        raise _reading.wrong_content(request.path, "vtp")
    _check_claims(request)
    return _polydata.read("vtp", head, request)


def lacks_space(path: Path) -> bool:
    head = _head(path)
    return not _polydata.space_in(head) and not re.search(r"Name=[\"']SPACE[\"']", head)


def _head(path: Path) -> str:
    """Return the text before the first piece, where fields and comments stand."""
    with path.open("rb") as stream:
        return stream.read(2**20).partition(b"<Piece")[0].decode("latin1")


def _check_claims(request: Request) -> None:
    """Refuse counts that the file is too small for, even packed: VTK would believe them."""
    with (
        request.path.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        claims = [(what.decode(), int(count)) for what, count in _CLAIM.findall(content)]
    if any(count < 0 for _, count in claims):
        raise _reading.damaged(request.path, "it has a negative count")
    rows = sum(count for what, count in claims if what != "Components")
    width = max([3, *(count for what, count in claims if what == "Components")])
    check_unpacking(request.path, request.path.stat().st_size, 4 * rows * width)
    request.check_claim(sum(count for what, count in claims if what == "Lines"))
    check_whole(request.path, 4 * rows * width + 8 * rows)


def write(fibers: Fibers, path: Path, space: str) -> list[str]:
    mesh, left_out = _polydata.to_mesh(fibers, path, space)
    tags = {"SPACE": space.upper()} | ({} if fibers.sides_known else {SIDES_UNKNOWN: "true"})
    for name, value in tags.items():
        field = vtkStringArray()
        field.SetName(name)
        field.InsertNextValue(value)
        mesh.GetFieldData().AddArray(field)
    writer = vtkXMLPolyDataWriter()
    writer.SetHeaderTypeToUInt64()
    # Points hardly shrink: packed and encoded they take as much room, and ten times as long.
    writer.SetCompressorTypeToNone()
    writer.EncodeAppendedDataOff()
    _polydata.write_mesh(writer, mesh, path)
    return left_out
