"""Legacy VTK, text or binary, in either layout of cells. The title line holds ``SPACE=``."""

import mmap
import re
from pathlib import Path

from vtkmodules.vtkIOLegacy import vtkPolyDataReader, vtkPolyDataWriter

from fibseg._base.errors import InputError
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Grid
from fibseg.io.tractograms import _polydata, _reading
from fibseg.io.tractograms._reading import SIDES_UNKNOWN, Request
from fibseg.io.tractograms.limits import check_whole

NEEDS_GRID = False

# The lines that make VTK set memory aside: a section with its counts, or an array of a field.
_CLAIM = re.compile(
    rb"\n(?:(?P<section>POINTS|LINES|POLYGONS|VERTICES|TRIANGLE_STRIPS|POINT_DATA|CELL_DATA)"
    rb" +(?P<count>-?\d+)(?: +(?P<size>-?\d+))?"
    rb"|[!-~]{1,256} (?P<width>\d+) (?P<rows>\d+) [a-z_0-9]*[a-z]{3})",
    re.IGNORECASE,
)


def read(request: Request) -> Fibers:
    path = request.path
    head = _head(path)
    if not head.startswith("# vtk DataFile"):
        raise _reading.wrong_content(path, "vtk")
    dataset = re.search(r"^DATASET\s+(\w+)", head, re.MULTILINE | re.IGNORECASE)
    if dataset and dataset[1].upper() != "POLYDATA":
        raise InputError(f"{path}: holds {dataset[1]}, not fibers; export the tracts as POLYDATA")
    _check_claims(request)
    reader = vtkPolyDataReader()
    for kind in ("Scalars", "ColorScalars", "Vectors", "Normals", "Tensors", "TCoords", "Fields"):
        getattr(reader, f"ReadAll{kind}On")()
    mesh = _polydata.read_mesh(reader, path)
    return _polydata.to_fibers(mesh, f"{_title(head)} {_polydata.field_tags(mesh)}", request)


def lacks_space(path: Path) -> bool:
    head = _head(path)
    return not _polydata.space_in(_title(head)) and "\nSPACE 1 1 string" not in head


def _head(path: Path) -> str:
    with path.open("rb") as stream:
        return stream.read(4096).decode("latin1")


def _title(head: str) -> str:
    return "".join(head.split("\n")[1:2])


def _check_claims(request: Request) -> None:
    """Refuse counts that the file is too small for: VTK would believe them."""
    size = request.path.stat().st_size
    with (
        request.path.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        claims = [match.groupdict(b"0") for match in _CLAIM.finditer(content)]
    for claim in claims:
        counts = int(claim["count"]), int(claim["size"]), int(claim["width"]) * int(claim["rows"])
        if min(counts) < 0 or max(counts) > size:
            raise _reading.damaged(request.path, "it claims more values than it has bytes")
        if claim["section"].upper() == b"LINES":
            request.check_claim(counts[0] - 1)  # the newer layout counts offsets, not lines
    check_whole(request.path, 2 * size)


def write(fibers: Fibers, path: Path, grid: Grid | None) -> list[str]:
    mesh, left_out = _polydata.to_mesh(fibers)
    writer = vtkPolyDataWriter()
    writer.SetFileTypeToBinary()
    writer.SetFileVersion(writer.VTK_LEGACY_READER_VERSION_4_2)  # the layout that MRtrix3 reads
    writer.SetHeader(
        "fibseg output. SPACE=RAS" + ("" if fibers.sides_known else f" {SIDES_UNKNOWN}")
    )
    _polydata.write_mesh(writer, mesh, path)
    return left_out
