"""What vtk and vtp share: fibers as the lines of a VTK mesh, and the tag that gives its axes.

VTK's own readers and writers are used without pyvista, whose readers pass on what is left of a
damaged file.
"""

import errno
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util import numpy_support
from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkPoints, vtkStringOutputWindow
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

from fibseg._base.errors import InputError, warn
from fibseg._base.progress import report
from fibseg.data.fibers import Fibers, offsets_of
from fibseg.io.tractograms import _reading, _writing
from fibseg.io.tractograms._reading import SIDES_UNKNOWN, Request

_output_lock = threading.Lock()


@contextmanager
def complaints() -> Iterator[list[str]]:
    """Gather what VTK would print. For a file that is cut short, that is the only sign."""
    messages: list[str] = []
    with _output_lock:
        window, verbosity = vtkOutputWindow.GetInstance(), vtkLogger.GetCurrentVerbosityCutoff()
        gathered = vtkStringOutputWindow()
        vtkOutputWindow.SetInstance(gathered)
        vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
        try:
            yield messages
        finally:
            vtkOutputWindow.SetInstance(window)
            vtkLogger.SetStderrVerbosity(verbosity)
    text = as_text(gathered.GetOutput())
    messages += re.findall(r", line \d+\n(?:vtk\w+ \(\w+\): )?(.+)", text)


def as_text(value: str | bytes | None) -> str:
    """VTK hands over as bytes what is not UTF-8."""
    return value.decode("latin1") if isinstance(value, bytes) else value or ""


def read_mesh(reader: Any, path: Path) -> vtkPolyData:
    report("Reading fibers")
    with complaints() as messages:
        reader.SetFileName(os.fsencode(path))
        reader.Update()
    if messages:
        raise _reading.damaged(path, ascii(messages[0][:100])[1:-1])
    return reader.GetOutput()


def space_in(text: str) -> str | None:
    match = re.search(r"\bSPACE\s*=\s*(RAS|LPS)", text, re.IGNORECASE)
    return match[1].lower() if match else None


def field_tags(mesh: vtkPolyData) -> str:
    """Return the mesh's text fields in the form of a legacy header: ``SPACE=RAS``."""
    fields = mesh.GetFieldData()
    arrays = (fields.GetAbstractArray(index) for index in range(fields.GetNumberOfArrays()))
    return " ".join(
        f"{as_text(array.GetName())}={as_text(array.GetValue(0))}"
        for array in arrays
        if array.IsA("vtkStringArray") and array.GetNumberOfValues()
    )


def to_fibers(mesh: vtkPolyData, tags: str, request: Request) -> Fibers:
    path = request.path
    if not mesh.GetNumberOfLines() and mesh.GetNumberOfPolys() + mesh.GetNumberOfStrips():
        raise InputError(f"{path}: holds a surface, not fibers; export the tracts as lines")
    if not mesh.GetNumberOfLines() or not mesh.GetNumberOfPoints():
        raise _reading.no_fibers(path)
    offsets = numpy_support.vtk_to_numpy(mesh.GetLines().GetOffsetsArray()).astype(np.int64)
    order = numpy_support.vtk_to_numpy(mesh.GetLines().GetConnectivityArray())
    counts = np.diff(offsets)
    if offsets[0] or offsets[-1] != len(order) or (counts < 0).any():
        raise _reading.damaged(path, "the lengths of its lines do not add up")
    if ((order < 0) | (order >= mesh.GetNumberOfPoints())).any():
        raise _reading.damaged(path, "its lines use points that do not exist")
    if others := mesh.GetNumberOfCells() - len(counts):
        warn(f"{path}: {others:,} cells that are not lines were left out; check the export")

    per_point = _columns(mesh.GetPointData(), mesh.GetNumberOfPoints(), path)
    per_cell = _columns(mesh.GetCellData(), mesh.GetNumberOfCells(), path)
    chosen = request.choose(counts, 20 + sum(values[:1].nbytes for values in per_point.values()))
    if len(chosen) < len(counts):
        order = order[_reading.run_indices(offsets[chosen], counts[chosen])]
    points = numpy_support.vtk_to_numpy(mesh.GetPoints().GetData())[order]
    space = _space(tags, request)
    if space == "lps":
        points[:, :2] *= -1
        if turned := [name for name, values in per_point.items() if values[0].size in (3, 6, 9)]:
            warn(
                f"{path}: the points were turned from LPS to RAS, but not the values of "
                f"{', '.join(map(repr, turned))}; if these are vectors or tensors, read them as LPS"
            )
    cells = chosen + mesh.GetNumberOfVerts()  # VTK numbers vertex cells before lines
    return Fibers.from_flat(
        points,
        offsets_of(counts[chosen]),
        per_point={name: values[order] for name, values in per_point.items()},
        per_fiber=_reading.origin_column(chosen, len(counts))
        | {name: values[cells] for name, values in per_cell.items()},
        sides_known=_reading.sides_known(path, SIDES_UNKNOWN in tags) and space is not None,
    )


def _space(tags: str, request: Request) -> str | None:
    stated = space_in(tags)
    if stated and request.space and stated != request.space:
        warn(
            f"{request.path}: --space {request.space} was ignored, "
            f"since the file says SPACE={stated.upper()}"
        )
    if not stated and not request.space:
        warn(
            f"{request.path}: has no SPACE= tag, so the sides are unknown: left may be right, and "
            "front back; it was read as RAS, so give --space ras or --space lps"
        )
    return stated or request.space


def _columns(attributes: Any, rows: int, path: Path) -> dict[str, np.ndarray]:
    columns = {}
    for index in range(attributes.GetNumberOfArrays()):
        array = attributes.GetAbstractArray(index)
        name = as_text(array.GetName()) or f"values_{index}"
        if array.GetNumberOfTuples() != rows:
            raise _reading.damaged(path, f"{name!r} has the wrong number of values")
        if array.IsA("vtkDataArray") and not array.IsA("vtkBitArray"):
            columns[name] = numpy_support.vtk_to_numpy(array)
        else:
            warn(f"{path}: {name!r} does not hold numbers and was left out")
    return columns


def to_mesh(fibers: Fibers) -> tuple[vtkPolyData, list[str]]:
    """Return the mesh, and what it could not hold."""
    mesh, points, lines = vtkPolyData(), vtkPoints(), vtkCellArray()
    points.SetData(numpy_support.numpy_to_vtk(fibers.points))
    lines.SetData(
        numpy_support.numpy_to_vtk(fibers.offsets.astype(np.int32), deep=True),
        numpy_support.numpy_to_vtk(np.arange(len(fibers.points), dtype=np.int32), deep=True),
    )
    mesh.SetPoints(points)
    mesh.SetLines(lines)
    per_point = _writing.numeric_tables(fibers.per_point)
    per_fiber = _writing.numeric_tables(fibers.per_fiber)
    for attributes, tables in ((mesh.GetPointData(), per_point), (mesh.GetCellData(), per_fiber)):
        for name, values in tables.items():
            wider = {"bool": "uint8", "float16": "float32"}.get(
                values.dtype.name, values.dtype.name
            )
            array = numpy_support.numpy_to_vtk(values.astype(wider, copy=False), deep=True)
            array.SetName(name)
            attributes.AddArray(array)
    return mesh, _writing.left_out(fibers, per_point, per_fiber)


def write_mesh(writer: Any, mesh: vtkPolyData, path: Path) -> None:
    report("Writing fibers")
    with complaints() as messages:
        writer.SetInputData(mesh)
        writer.SetFileName(os.fsencode(path))
        written = writer.Write()
    if messages or not written or writer.GetErrorCode():
        raise OSError(errno.EIO, "VTK could not finish the file; the disk may be full")
