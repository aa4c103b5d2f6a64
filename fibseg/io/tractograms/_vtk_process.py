"""A script that reads a vtk or vtp file and pickles its parts to stdout.

It runs in a process of its own: VTK's readers crash on some damaged files, and for others their
only complaint is what they print.
"""

import os
import pickle
import sys
from typing import Any

from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOLegacy import vtkPolyDataReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader


def _text(value: str | bytes | None) -> str:
    """VTK hands over as bytes what is not UTF-8."""
    return value.decode("latin1") if isinstance(value, bytes) else value or ""


def _arrays(data: Any) -> dict[str, Any]:
    arrays = map(data.GetAbstractArray, range(data.GetNumberOfArrays()))
    return {_text(array.GetName()) or f"values_{i}": array for i, array in enumerate(arrays)}


def _numbers(data: Any) -> dict[str, Any]:
    """Return the arrays by name, with None for those that hold no numbers."""
    return {
        name: vtk_to_numpy(array) if array.IsNumeric() and not array.IsA("vtkBitArray") else None
        for name, array in _arrays(data).items()
    }


def _read(kind: str, path: str) -> dict[str, Any]:
    reader: Any = vtkXMLPolyDataReader() if kind == "vtp" else vtkPolyDataReader()
    if kind == "vtk":
        for part in (
            "Scalars",
            "ColorScalars",
            "Vectors",
            "Normals",
            "Tensors",
            "TCoords",
            "Fields",
        ):
            getattr(reader, f"ReadAll{part}On")()
    reader.SetFileName(os.fsencode(path))
    reader.Update()
    mesh = reader.GetOutput()
    return {
        "points": vtk_to_numpy(mesh.GetPoints().GetData()) if mesh.GetNumberOfPoints() else None,
        "offsets": vtk_to_numpy(mesh.GetLines().GetOffsetsArray()),
        "order": vtk_to_numpy(mesh.GetLines().GetConnectivityArray()),
        "vertices": mesh.GetNumberOfVerts(),
        "faces": mesh.GetNumberOfPolys() + mesh.GetNumberOfStrips(),
        "per_point": _numbers(mesh.GetPointData()),
        "vectors": [
            _text(array.GetName())
            for array in (mesh.GetPointData().GetVectors(), mesh.GetPointData().GetNormals())
            if array is not None
        ],
        "per_cell": _numbers(mesh.GetCellData()),
        "tags": " ".join(
            f"{name}={_text(array.GetValue(0))}"
            for name, array in _arrays(mesh.GetFieldData()).items()
            if array.IsA("vtkStringArray") and array.GetNumberOfValues()
        ),
    }


if __name__ == "__main__":
    pickle.dump(_read(*sys.argv[1:]), sys.stdout.buffer, protocol=5)
