"""Finding out that slices or volumes of a series are missing.

dcm2niix converts what it is given, so a series with a hole in it would give a wrong image.
"""

import re

import numpy as np

from fibseg.io.dicom.converter import B0_LIMIT
from fibseg.io.dicom.headers import integer
from fibseg.io.dicom.series import Series

_SAME_PLACE_MM = 0.05
_COMPLAINT = re.compile(
    r"(DICOM images may be missing|Slice positions repeated, but|Interslice distance varies"
    r"|Total number of slices \(\d+\) not divisible).*"
)


def what_is_missing(series: Series) -> str | None:
    """Return a clause that says what the series lacks, if it lacks anything."""
    if series.listed_files > len(series.instances):
        return f"only {len(series.instances)} of the {series.listed_files} files in its DICOMDIR"
    if not series.frames:
        return "no position or orientation for its slices"
    heights = np.array([frame.plane.position for frame in series.frames])
    heights = heights @ series.frames[0].plane.normal
    if "MOSAIC" in series.image_type:  # each file is a whole volume
        heights[:] = 0
    order = heights.argsort(kind="stable")
    places = np.split(order, np.flatnonzero(np.diff(heights[order]) > _SAME_PLACE_MM) + 1)
    return (
        _uneven_slices(heights, places)
        or _missing_volumes(series, places)
        or _complaint(series.output.log)
    )


def _uneven_slices(heights: np.ndarray, places: list[np.ndarray]) -> str | None:
    counts = np.array([len(place) for place in places])
    if missing := int((counts.max() - counts).sum()):
        return f"{missing} of {counts.max() * len(places)} slices missing"
    gaps = np.diff([heights[place].mean() for place in places])
    if len(gaps) and np.ptp(gaps) > max(0.1 * np.median(gaps), _SAME_PLACE_MM):
        return f"slices missing or unevenly spaced ({gaps.min():.3g} to {gaps.max():.3g} mm apart)"
    return None


def _missing_volumes(series: Series, places: list[np.ndarray]) -> str | None:
    if series.kind != "diffusion":
        return None
    stated = integer(series.header, "NumberOfTemporalPositions") or 0
    if stated > len(places[0]):
        return f"{stated - len(places[0])} of {stated} volumes missing"
    numbers = np.array([frame.instance.number or 0 for frame in series.frames])
    steps = np.diff(np.unique(numbers))
    # Numbered slice by slice, a series skips a number where only its trace volume was taken out.
    is_by_slice = all((np.diff(np.sort(numbers[place])) == 1).all() for place in places)
    if len(set(steps)) > 1 and not is_by_slice:
        after = np.unique(numbers)[np.argmax(steps > steps.min())]
        return f"volumes or slices missing (the files' numbers skip after {after})"
    stack = series.stack
    if (
        numbers.min() > 1
        and stack
        and stack.table is not None
        and stack.table[:, 0].min() > B0_LIMIT
    ):
        return f"its first volume missing (no b0, and the files' numbers start at {numbers.min()})"
    return None


def _complaint(log: str) -> str | None:
    if "not large enough" in log:
        return "a file that is cut short, so slices are missing"
    found = _COMPLAINT.search(log)
    return f"slices missing (dcm2niix: {found[0].strip()})" if found else None
