"""The figures in which a scan differs from the rest of its study."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

MIN_SCANS = 4
_MAX_SCORE = 3.5
_MAD_TO_SD = 1.4826

# Each column's title and scale, and the least spread, as a share of the median, that is assumed
# for it. Without one, scans that agree closely would make a trifle stand out.
_COLUMNS = {
    "fibers": ("fibers", 1, 0.1),
    "volume_mm3": ("volume (mL)", 1e-3, 0.1),
    "length_mm": ("length (mm)", 1, 0.04),
    "fa_mean": ("FA", 1, 0.02),
    "md_mean": ("MD (10⁻³ mm²/s)", 1e3, 0.02),
}


class Figure(NamedTuple):
    value: float
    least_share: float
    least_spread: float = 0


class Outlying(NamedTuple):
    title: str
    value: float
    median: float


def whole_brain(rows: Sequence[Mapping[str, Any]]) -> dict[str, Figure]:
    """Return a scan's overall figures, from the rows of its bundles.csv."""
    total = sum(row["fibers"] for row in rows)
    outliers = sum(row["fibers"] for row in rows if row["bundle"] < 0)
    figures = {
        "fibers": Figure(total, 0.1),
        "bundles": Figure(sum(row["bundle"] >= 0 for row in rows), 0.1, 1),
        "outliers (%)": Figure(100 * outliers / total, 0.1, 2),
    }
    for key in ("length_mm", "fa_mean", "md_mean"):
        title, scale, share = _COLUMNS[key]
        if known := [(row[key], row["fibers"]) for row in rows if row.get(key) is not None]:
            values, weights = zip(*known, strict=True)
            figures[title] = Figure(scale * float(np.average(values, weights=weights)), share)
    return figures


def of_named_bundles(rows: Sequence[Mapping[str, Any]]) -> dict[str, Figure]:
    """Only a name tells that two scans' bundles are the same one."""
    return {
        f"{row['name']}: {title}": Figure(scale * row[key], share)
        for row in rows
        if row["name"] and row["bundle"] >= 0
        for key, (title, scale, share) in _COLUMNS.items()
        if row.get(key) is not None
    }


def find_outlying(scans: Mapping[str, Mapping[str, Figure]]) -> dict[str, list[Outlying]]:
    """Return each scan's figures that lie far from the median, counted in robust deviations."""
    by_title: dict[str, dict[str, Figure]] = defaultdict(dict)
    for scan, figures in scans.items():
        for title, figure in figures.items():
            by_title[title][scan] = figure
    found: dict[str, list[Outlying]] = {scan: [] for scan in scans}
    for title, figures in by_title.items():
        if len(figures) < MIN_SCANS:
            continue
        values = np.array([figure.value for figure in figures.values()])
        median = float(np.median(values))
        deviation = _MAD_TO_SD * float(np.median(np.abs(values - median)))
        for scan, (value, share, least) in figures.items():
            if abs(value - median) > _MAX_SCORE * max(deviation, share * abs(median), least):
                found[scan].append(Outlying(title, value, median))
    return found
