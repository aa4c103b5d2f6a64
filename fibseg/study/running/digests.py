"""What the study's tables and page need of one case, so that they never open it."""

import base64
import csv
import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy import linalg, ndimage

from fibseg.case import Segmentation, Tract
from fibseg.data.fibers import Fibers
from fibseg.pipeline.recipe import values_like_controls
from fibseg.tracts.mcpd import resample
from fibseg.tracts.sampling import Sampler

SKETCH_POINTS, SKETCH_FIBERS = 20, 200

_PIXELS = 112
_LEAST_COSINE = 0.7  # turned further, the letters for the sides would no longer hold


class _Cube(NamedTuple):
    """The space of the pictures. The rows of ``axes`` are its right, anterior and superior."""

    axes: np.ndarray
    corner: np.ndarray
    edge: float

    @classmethod
    def around(cls, points: np.ndarray, to_atlas: Any) -> "_Cube":
        """Turn the head as the atlas's lies, so that tracts look alike however it was tilted."""
        axes = np.eye(3) if to_atlas is None else linalg.polar(np.array(to_atlas)[:3, :3])[0]
        if np.diag(axes).min() < _LEAST_COSINE:
            axes = np.eye(3)
        low, high = np.percentile(points @ axes.T, [0.1, 99.9], axis=0)
        edge = 1.08 * float((high - low).max()) or 1.0
        return cls(axes, (low + high - edge) / 2, edge)

    def shares(self, points: np.ndarray) -> np.ndarray:
        return (points @ self.axes.T - self.corner) / self.edge

    def points(self, shares: np.ndarray) -> np.ndarray:
        return (self.corner + shares * self.edge) @ self.axes


def of_case(case: Segmentation, table: Path) -> dict[str, Any]:
    """``table`` is the case's bundles.csv."""
    provenance, usable = case.provenance, np.flatnonzero(case.fibers.usable)
    points = _evenly_chosen(case.fibers, usable, 5000).reshape(-1, 3) if len(usable) else np.eye(3)
    cube = _Cube.around(_outline(case, points), provenance.to_atlas)
    return {
        "quality": provenance.quality,
        "release": provenance.release,
        "like_controls": values_like_controls(provenance.tracking),
        "atlas": provenance.atlas,
        "discarded": len(case.discarded),
        "rows": _rows(table, case),
        "tracts": [_tract(case.fibers, tract, cube) for tract in case.tracts if tract.name],
        "backdrops": _backdrops(case, points, cube),
    }


def _outline(case: Segmentation, points: np.ndarray) -> np.ndarray:
    """Return points that fill the brain. The fibers may be those of a few tracts alone."""
    if "mask" not in case.image_roles:
        return points
    brain = case.image("mask")
    return brain.grid.to_world(np.argwhere(brain.data)[::7])


def _rows(table: Path, case: Segmentation) -> list[dict[str, Any]]:
    """Return the table with numbers as numbers, and names as the user gave them."""
    names = {b.label: {"name": b.name, "candidate": b.candidate} for b in case.bundles}
    with table.open(encoding="utf-8", newline="") as stream:
        return [
            {key: _value(cell) for key, cell in row.items()} | names.get(int(row["bundle"]), {})
            for row in csv.DictReader(stream)
        ]


def _value(cell: str) -> float | str | None:
    try:
        return int(cell) if cell.lstrip("-").isdigit() else float(cell)
    except ValueError:
        return cell or None


def _tract(fibers: Fibers, tract: Tract, cube: _Cube) -> dict[str, Any]:
    curves = _evenly_chosen(fibers, tract.fibers, SKETCH_FIBERS)
    sketch = np.rint(255 * cube.shares(curves)).clip(0, 255).astype(np.uint8)
    as_found = tract.confidence is not None and np.array_equal(tract.fibers, tract.origin)
    return {
        "name": tract.name,
        "code": tract.code,
        "status": tract.status,
        "confidence": round(tract.confidence or 0, 3) if as_found else None,
        "reason": tract.reason,
        "fibers": len(tract.fibers),
        "color": tract.color,
        "sketch": base64.b64encode(sketch.tobytes()).decode(),
    }


def _evenly_chosen(fibers: Fibers, numbers: np.ndarray, most: int) -> np.ndarray:
    chosen = np.linspace(0, len(numbers) - 1, min(most, len(numbers))).astype(int)
    return resample(fibers.take(numbers[chosen]), SKETCH_POINTS)


def _backdrops(case: Segmentation, points: np.ndarray, cube: _Cube) -> list[str]:
    """Return the brain as seen along x, y and z. The other axes run leftward and upward."""
    if "fa" in case.image_roles:
        places = np.moveaxis(np.indices((_PIXELS,) * 3), 0, -1) + 0.5
        brain = np.nan_to_num(
            Sampler({"fa": case.image("fa")}).at(cube.points(places / _PIXELS))[..., 0]
        )
    else:
        counts = np.histogramdd(cube.shares(points), _PIXELS, [(0, 1)] * 3)[0]
        brain = ndimage.gaussian_filter(np.sqrt(counts), 1.5)
    pictures = []
    for axis in range(3):
        shadow, content = brain.sum(axis=axis).T[::-1, ::-1].clip(0), io.BytesIO()
        grey = 110 * np.sqrt(shadow / (shadow.max() or 1))
        Image.fromarray(grey.astype(np.uint8)).save(content, "PNG")
        pictures.append(base64.b64encode(content.getvalue()).decode())
    return pictures
