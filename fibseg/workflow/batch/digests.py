"""What the study's tables and page need of one case, so that they never open it."""

import base64
import csv
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from fibseg.case import Segmentation, Tract
from fibseg.data.fibers import Fibers
from fibseg.tracts.mcpd import resample
from fibseg.tracts.sampling import Sampler

SKETCH_POINTS = 14

_SKETCH_FIBERS = 30
_PIXELS = 64


def of_case(case: Segmentation, table: Path) -> dict[str, Any]:
    """``table`` is the case's bundles.csv. Pictures are drawn in a cube around the brain."""
    provenance, usable = case.provenance, np.flatnonzero(case.fibers.usable)
    points = _some(case.fibers, usable, 5000).reshape(-1, 3) if len(usable) else np.eye(3)
    low, high = np.percentile(points, [1, 99], axis=0)
    edge = 1.3 * float((high - low).max()) or 1.0
    corner = (low + high - edge) / 2
    return {
        "quality": provenance.quality,
        "denoised": bool((provenance.tracking or {}).get("denoise")),
        "atlas": provenance.atlas,
        "rows": _rows(table, case),
        "tracts": [_tract(case.fibers, tract, corner, edge) for tract in case.tracts if tract.name],
        "backdrops": _backdrops(case, points, corner, edge),
    }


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


def _tract(fibers: Fibers, tract: Tract, corner: np.ndarray, edge: float) -> dict[str, Any]:
    curves = _some(fibers, tract.fibers, _SKETCH_FIBERS)
    sketch = np.rint(255 * (curves - corner) / edge).clip(0, 255).astype(np.uint8)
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


def _some(fibers: Fibers, numbers: np.ndarray, most: int) -> np.ndarray:
    chosen = np.linspace(0, len(numbers) - 1, min(most, len(numbers))).astype(int)
    return resample(fibers.take(numbers[chosen]), SKETCH_POINTS)


def _backdrops(
    case: Segmentation, points: np.ndarray, corner: np.ndarray, edge: float
) -> list[str]:
    """Return the brain as seen along x, y and z. The other axes run rightward and upward."""
    if "fa" in case.image_roles:
        places = np.moveaxis(np.indices((_PIXELS,) * 3), 0, -1) + 0.5
        cube = np.nan_to_num(Sampler(case.image("fa")).at(corner + places * edge / _PIXELS))
    else:
        counts = np.histogramdd(points, _PIXELS, list(zip(corner, corner + edge, strict=True)))[0]
        cube = ndimage.gaussian_filter(np.sqrt(counts), 1)
    pictures = []
    for axis in range(3):
        shadow, content = cube.sum(axis=axis).T[::-1].clip(0), io.BytesIO()
        grey = 110 * np.sqrt(shadow / (shadow.max() or 1))
        Image.fromarray(grey.astype(np.uint8)).save(content, "PNG")
        pictures.append(base64.b64encode(content.getvalue()).decode())
    return pictures
