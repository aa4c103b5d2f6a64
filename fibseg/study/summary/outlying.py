"""The figures in which a scan differs from the rest of its study."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

MIN_SCANS = 4
MAX_SCORE = 3.5
_MAD_TO_SD = 1.4826
_POOLED_POSITIONS = 31

# Each column's title and scale, and the least spread, as a share of the median, that is assumed
# for it. Without one, scans that agree closely would make a trifle stand out.
_COLUMNS = {
    "fibers": ("fibers", 1, 0.1),
    "volume_mm3": ("volume (mL)", 1e-3, 0.1),
    "length_mm": ("length (mm)", 1, 0.04),
    "fa_mean": ("FA", 1, 0.02),
    "md_mean": ("MD (10⁻³ mm²/s)", 1e3, 0.02),
}


class ScanFigure(NamedTuple):
    value: float
    least_share: float
    least_spread: float = 0


class Outlying(NamedTuple):
    title: str
    value: float
    median: float
    score: float


def whole_brain(rows: Sequence[Mapping[str, Any]], discarded: int = 0) -> dict[str, ScanFigure]:
    """Return a scan's overall figures, from the rows of its bundles.csv.

    The ``discarded`` fibers, such as tracts' near misses, stand among its outliers and are none.
    """
    total = sum(row["fibers"] for row in rows) - discarded
    outliers = sum(row["fibers"] for row in rows if row["bundle"] < 0) - discarded
    figures = {
        "fibers": ScanFigure(total, 0.1),
        "bundles": ScanFigure(sum(row["bundle"] >= 0 for row in rows), 0.1, 1),
        "outliers (%)": ScanFigure(100 * outliers / max(total, 1), 0.1, 2),
    }
    for key in ("length_mm", "fa_mean", "md_mean"):
        title, scale, share = _COLUMNS[key]
        if known := [(row[key], row["fibers"]) for row in rows if row.get(key) is not None]:
            values, weights = zip(*known, strict=True)
            figures[title] = ScanFigure(scale * float(np.average(values, weights=weights)), share)
    return figures


def of_bundle(row: Mapping[str, Any]) -> dict[str, ScanFigure]:
    return {
        title: ScanFigure(scale * row[key], share)
        for key, (title, scale, share) in _COLUMNS.items()
        if row.get(key) is not None
    }


def of_named_bundles(rows: Sequence[Mapping[str, Any]]) -> dict[str, ScanFigure]:
    """Only a name tells that two scans' bundles are the same one."""
    return {
        f"{row['name']}: {title}": figure
        for row in rows
        if row["name"] and row["bundle"] >= 0
        for title, figure in of_bundle(row).items()
    }


def find_outlying(scans: Mapping[str, Mapping[str, ScanFigure]]) -> dict[str, list[Outlying]]:
    """Return each scan's figures that lie far from the median."""
    found = deviations(scans).items()
    return {scan: [one for one in own if one.score > MAX_SCORE] for scan, own in found}


def deviations(scans: Mapping[str, Mapping[str, ScanFigure]]) -> dict[str, list[Outlying]]:
    """Return how far each figure lies from the median, counted in robust deviations."""
    by_title: dict[str, dict[str, ScanFigure]] = defaultdict(dict)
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
            spread = max(deviation, share * abs(median), least) or np.inf
            found[scan].append(Outlying(title, value, median, abs(value - median) / spread))
    return found


def profile_scores(profiles: np.ndarray) -> np.ndarray:
    """Return for each row how far its most unusual stretch lies from the median profile."""
    known = ~np.isnan(profiles)
    enough = known.sum(axis=0) >= MIN_SCANS
    if not enough.any():
        return np.zeros(len(profiles))
    values = profiles[:, enough]
    median = np.nanmedian(values, axis=0)
    gaps = np.abs(values - median)
    # A few scans give a poor spread at one position, and several with one drop would hide it.
    usual_gap = ndimage.median_filter(np.nanmedian(gaps, axis=0), _POOLED_POSITIONS, mode="nearest")
    spread = np.maximum(_MAD_TO_SD * usual_gap, 0.04 * np.abs(median) + 1e-30)
    return np.quantile(np.nan_to_num(gaps / spread), 0.98, axis=1)
