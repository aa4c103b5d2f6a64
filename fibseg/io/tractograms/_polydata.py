"""What vtk and vtp share: fibers as the lines of a VTK mesh, and the tag that gives its axes."""

import errno
import os
import pickle
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util import numpy_support
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

from fibseg._base.errors import InputError, warn
from fibseg._base.progress import report
from fibseg.data.fibers import Fibers, offsets_of
from fibseg.io.tractograms import _reading, _writing
from fibseg.io.tractograms._reading import SIDES_UNKNOWN, Request


@dataclass
class _Mesh:
    points: np.ndarray | None
    offsets: np.ndarray
    order: np.ndarray  # the points of all lines, end to end
    vertices: int
    faces: int
    per_point: dict[str, np.ndarray | None]
    per_cell: dict[str, np.ndarray | None]
    tags: str  # the text fields, in the form of a legacy title: SPACE=RAS


def space_in(text: str) -> str | None:
    match = re.search(r"\bSPACE\s*=\s*(RAS|LPS)", text, re.IGNORECASE)
    return match[1].lower() if match else None


def _read_mesh(kind: str, path: Path) -> _Mesh:
    report("Reading fibers")
    script = Path(__file__).with_name("_vtk_process.py")
    # -P: the script's folder has modules named like the libraries.
    done = subprocess.run([sys.executable, "-P", script, kind, path], capture_output=True)
    printed = done.stderr.decode("ascii", "replace")
    if complaint := re.search(r"(?:ERR|WARN)\| (?:vtk\w+ \(\w+\): )?([ -~]{0,100})", printed):
        raise _reading.damaged(path, complaint[1])
    if done.returncode:
        raise _reading.damaged(path, f"VTK stopped on it with status {done.returncode}")
    return _Mesh(**pickle.loads(done.stdout))


def read(kind: str, title: str, request: Request) -> Fibers:
    path = request.path
    mesh = _read_mesh(kind, path)
    offsets, order = mesh.offsets.astype(np.int64), mesh.order
    counts = np.diff(offsets)
    if not len(counts) and mesh.faces:
        raise InputError(f"{path}: holds a surface, not fibers; export the tracts as lines")
    if not len(counts) or mesh.points is None:
        raise _reading.no_fibers(path)
    if offsets[0] or offsets[-1] != len(order) or (counts < 0).any():
        raise _reading.damaged(path, "the lengths of its lines do not add up")
    if ((order < 0) | (order >= len(mesh.points))).any():
        raise _reading.damaged(path, "its lines use points that do not exist")
    if others := mesh.vertices + mesh.faces:
        warn(f"{path}: {others:,} cells that are not lines were left out; check the export")

    per_point = _columns(mesh.per_point, len(mesh.points), path)
    per_cell = _columns(mesh.per_cell, len(counts) + others, path)
    chosen = request.choose(counts, 20 + sum(values[:1].nbytes for values in per_point.values()))
    if len(chosen) < len(counts):
        order = order[_reading.run_indices(offsets[chosen], counts[chosen])]
    points, tags = mesh.points[order].astype(np.float32, copy=False), f"{title} {mesh.tags}"
    space = _space(tags, request)
    if space == "lps":
        points[:, :2] *= -1
        if turned := [name for name, values in per_point.items() if values[0].size in (3, 6, 9)]:
            warn(
                f"{path}: the points were turned from LPS to RAS, but not the values of "
                f"{', '.join(map(repr, turned))}; if these are vectors or tensors, read them as LPS"
            )
    cells = chosen + mesh.vertices  # VTK numbers vertex cells before lines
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


def _columns(arrays: dict[str, np.ndarray | None], rows: int, path: Path) -> dict[str, np.ndarray]:
    for name, values in arrays.items():
        if values is None:
            warn(f"{path}: {name!r} does not hold numbers and was left out")
        elif len(values) != rows:
            raise _reading.damaged(path, f"{name!r} has the wrong number of values")
    return {name: values for name, values in arrays.items() if values is not None}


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
    errors: list[object] = []
    for source in (writer, writer.GetExecutive()):  # an error that is observed is not printed
        source.AddObserver("ErrorEvent", lambda _, event: errors.append(event))
    writer.SetInputData(mesh)
    writer.SetFileName(os.fsencode(path))
    if not writer.Write() or errors or writer.GetErrorCode():
        raise OSError(errno.EIO, "VTK could not finish the file; the disk may be full")
