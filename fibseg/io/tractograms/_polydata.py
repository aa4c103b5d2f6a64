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

from fibseg._base.errors import InputError, MissingFact, warn
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.data.fibers import Fibers, offsets_of, run_indices
from fibseg.io.tractograms import _reading, _writing
from fibseg.io.tractograms._reading import SIDES_UNKNOWN, UNKNOWN, Request

_HALF_TURN = np.array([-1, -1, 1], np.int8)  # from LPS to RAS, and back
# VTK only warns where the values end early. Its other warnings leave the fibers whole.
_DAMAGE = re.compile(r"(?:ERR\| |WARN\| (?=.*Error reading))(?:vtk\w+ \(\w+\): )?([ -~]{0,100})")


@dataclass
class _Mesh:
    points: np.ndarray | None
    offsets: np.ndarray
    order: np.ndarray  # the points of all lines, end to end
    vertices: int
    faces: int
    per_point: dict[str, np.ndarray | None]
    vectors: list[str]  # the columns of per_point that the file calls vectors or normals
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
    if complaint := _DAMAGE.search(printed):
        raise _reading.damaged(path, complaint[1])
    if done.returncode:
        raise _reading.damaged(path, f"VTK stopped on it with status {done.returncode}")
    return _Mesh(**pickle.loads(done.stdout))


def read(kind: str, title: str, request: Request, *, ends_abruptly: bool = False) -> Fibers:
    """``ends_abruptly`` is true of text whose last number may have lost digits."""
    path = request.path
    mesh = _read_mesh(kind, path)
    offsets, order = mesh.offsets.astype(np.int64), mesh.order
    counts = np.diff(offsets)
    if not len(counts) and mesh.faces:
        raise InputError(
            "holds a surface, not fibers",
            about=path,
            way_out="export the tracts as lines",
            kind=Kind.UNREADABLE,
        )
    if not len(counts) or mesh.points is None:
        raise _reading.no_fibers(path)
    if offsets[0] or offsets[-1] != len(order) or (counts < 0).any():
        raise _reading.damaged(path, "the lengths of its lines do not add up")
    if ((order < 0) | (order >= len(mesh.points))).any():
        raise _reading.damaged(path, "its lines use points that do not exist")
    if ends_abruptly and (order[:-1] == order[-1:]).any():
        raise _reading.damaged(path, "it ends in the middle of a number")
    tags = f"{title} {mesh.tags}"
    space = _space(tags, request)
    if ends_abruptly and (mesh.per_point or mesh.per_cell):
        warn(
            Kind.INCOMPLETE,
            "ends without a line break, so its last value may be cut short",
            about=path.name,
        )
    if others := mesh.vertices + mesh.faces:
        warn(
            Kind.LEFT_OUT,
            f"{others:,} cells that are not lines were left out",
            about=path.name,
            way_out="check the export",
        )

    per_point = _columns(mesh.per_point, len(mesh.points), path)
    per_cell = _columns(mesh.per_cell, len(counts) + others, path)
    chosen = request.choose(counts, 20 + sum(values[:1].nbytes for values in per_point.values()))
    if len(chosen) < len(counts):
        order = order[run_indices(offsets[chosen], counts[chosen])]
    points = mesh.points[order].astype(np.float32, copy=False)
    per_point = {name: values[order] for name, values in per_point.items()}
    if space == "lps":
        points *= _HALF_TURN
        per_point = _turned(per_point, mesh.vectors, path)
    cells = chosen + mesh.vertices  # VTK numbers vertex cells before lines
    return Fibers.from_flat(
        points,
        offsets_of(counts[chosen]),
        per_point=per_point,
        per_fiber=_reading.origin_column(chosen, len(counts))
        | {name: values[cells] for name, values in per_cell.items()},
        sides_known=_reading.sides_known(path, SIDES_UNKNOWN in tags) and space != UNKNOWN,
    )


def _space(tags: str, request: Request) -> str:
    path, stated = request.path, space_in(tags)
    if stated:
        if request.space not in (None, stated, UNKNOWN):
            warn(
                Kind.IGNORED,
                f"--space {request.space} was ignored, since the file says SPACE={stated.upper()}",
                about=path.name,
            )
        return stated
    if request.space is None:
        raise MissingFact(
            "has no SPACE= tag, and a wrong guess would swap left with right",
            f"{path.name} does not say which side is left. Its coordinates are either RAS or LPS, "
            "and the wrong choice swaps left with right and front with back. Which are they?",
            {"RAS": {"space": "ras"}, "LPS": {"space": "lps"}, "I do not know": {"space": UNKNOWN}},
            about=path,
            way_out="give --space ras or --space lps, or open it without sides with --space "
            "unknown",
        )
    if request.space == UNKNOWN:
        warn(
            Kind.SIDES_UNKNOWN,
            "has no SPACE= tag, and was read as RAS all the same, so the sides are unknown: left "
            "may be right, and front back",
            about=path.name,
        )
    return request.space


def _turned(
    columns: dict[str, np.ndarray], vectors: list[str], path: Path
) -> dict[str, np.ndarray]:
    """Turn tensors and the named vectors from LPS to RAS, or back, along with their points."""
    turned, doubtful = dict(columns), []
    for name, values in columns.items():
        width = values[0].size if values.dtype.kind == "f" else 0
        if width == 9:
            turned[name] = values * np.outer(_HALF_TURN, _HALF_TURN).ravel()
        elif width == 3 and name in vectors:
            turned[name] = values * _HALF_TURN
        elif width in (3, 6) and (values < 0).any():  # colours are never negative
            doubtful.append(name)
    if doubtful:
        warn(
            Kind.INTERPRETED,
            "the points were turned between LPS and RAS, but not the values of "
            f"{', '.join(map(repr, doubtful))}, which are not known to be vectors or tensors",
            about=path.name,
        )
    return turned


def _columns(arrays: dict[str, np.ndarray | None], rows: int, path: Path) -> dict[str, np.ndarray]:
    for name, values in arrays.items():
        if values is None:
            warn(Kind.LEFT_OUT, f"{name!r} does not hold numbers and was left out", about=path.name)
        elif len(values) != rows:
            raise _reading.damaged(path, f"{name!r} has the wrong number of values")
    return {name: values for name, values in arrays.items() if values is not None}


def to_mesh(fibers: Fibers, path: Path, space: str) -> tuple[vtkPolyData, list[str]]:
    """Return the mesh with its points in this space, and what it could not hold."""
    positions, per_point = fibers.points, _writing.numeric_tables(fibers.per_point)
    if space == "lps":
        positions, per_point = positions * _HALF_TURN, _turned(per_point, [], path)
    mesh, points, lines = vtkPolyData(), vtkPoints(), vtkCellArray()
    points.SetData(numpy_support.numpy_to_vtk(positions))
    lines.SetData(
        numpy_support.numpy_to_vtk(fibers.offsets.astype(np.int32), deep=True),
        numpy_support.numpy_to_vtk(np.arange(len(fibers.points), dtype=np.int32), deep=True),
    )
    mesh.SetPoints(points)
    mesh.SetLines(lines)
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
