"""Finding out that slices or volumes of a series are missing.

dcm2niix converts what it is given, so a series with a hole in it would give a wrong image.
"""

import re

import numpy as np

from fibseg.data.acquisition import B0_LIMIT
from fibseg.io.dicom.headers import integer
from fibseg.io.dicom.series import SAME_PLACE_MM, Series

_COMPLAINT = re.compile(
    r"(DICOM images may be missing|Slice positions repeated, but|Interslice distance varies"
    r"|Total number of slices \(\d+\) not divisible).*"
)


def what_is_missing(series: Series, *, needs_b0: bool = True) -> str | None:
    """Return a clause that says what the series lacks, if it lacks anything."""
    if series.listed_files > len(series.instances):
        return f"only {len(series.instances)} of the {series.listed_files} files in its DICOMDIR"
    if not series.frames and not series.is_tiled:
        return "no position or orientation for its slices"
    if not series.is_tiled and (missing := _missing_slices(series)):
        return missing
    if series.kind == "diffusion" and (missing := _missing_volumes(series, needs_b0)):
        return missing
    if "not large enough" in series.output.log:
        return "a file that is cut short, so slices are missing"
    found = None if series.is_uneven else _COMPLAINT.search(series.output.log)
    return f"slices missing (dcm2niix: {found[0].strip()})" if found else None


def _missing_slices(series: Series) -> str | None:
    counts = np.array([len(place) for place in series.places])
    if missing := int((counts.max() - counts).sum()):
        return f"{missing} of {counts.max() * len(counts)} slices missing"
    if series.is_uneven and (series.kind == "diffusion" or not _are_whole_stacks(series)):
        gaps = series.gaps
        return f"slices missing or unevenly spaced ({gaps.min():.3g} to {gaps.max():.3g} mm apart)"
    return None


def _are_whole_stacks(series: Series) -> bool:
    """Tell stacks of several spacings, such as a CT's skull base and vault, from one with holes."""
    gaps, files = series.gaps, [place[0].instance for place in series.places]
    thickness = np.array([one.thickness for one in files])
    is_covered = gaps <= np.maximum(thickness[1:], thickness[:-1]) + SAME_PLACE_MM
    padded = np.pad(gaps, 1)
    is_usual = gaps <= 1.1 * np.maximum(padded[2:], padded[:-2])
    steps = np.diff(np.unique([one.number or 0 for one in files]))
    if len(set(steps)) > 1:  # files may be lost, which only a change of thickness rules out
        return bool(is_covered.all() and np.ptp(thickness) > 0)
    return bool((is_covered | is_usual).all())


def _missing_volumes(series: Series, needs_b0: bool) -> str | None:
    if series.is_tiled:
        numbers = np.array([[one.number or 0 for one in series.instances]])
    else:
        numbers = np.array([[one.instance.number or 0 for one in at] for at in series.places])
    volumes, stack = numbers.shape[1], series.stack
    stated = integer(series.header, "NumberOfTemporalPositions") or 0
    if stated > volumes:
        return f"{stated - volumes} of {stated} volumes missing"
    table = np.zeros((0, 4)) if stack is None or stack.table is None else stack.table
    # The scanner adds a trace volume for each b-value, which an export may leave out.
    traces = len(np.unique(table[table[:, 0] > B0_LIMIT, 0].round(-2))) - (volumes - len(table))
    if not stated == volumes > 1 and (after := _skip(numbers, max(traces, 0), series)) is not None:
        return f"volumes or slices missing (the files' numbers skip after {after})"
    if needs_b0 and numbers.min() > 1 and len(table) and table[:, 0].min() > B0_LIMIT:
        return f"its first volume missing (no b0, and the files' numbers start at {numbers.min()})"
    return None


def _skip(numbers: np.ndarray, traces: int, series: Series) -> int | None:
    """Return the number after which whole volumes are missing. A row holds one slice's numbers.

    Numbers that skip in no such pattern were given by an archive, and say nothing.
    """
    used = np.unique(numbers)
    steps = np.diff(used)
    if len(set(steps)) < 2:
        return None
    holes = np.flatnonzero(steps > steps.min())
    if len(used) == numbers.shape[1]:  # a file for each volume
        turns = np.diff([one.acquisition_number or 0 for one in series.instances])
        is_regular = len(holes) < len(steps) / 2 and not (steps % steps.min()).any()
        return int(used[holes[0]]) if is_regular and (turns != 1).any() else None
    rows = numbers[numbers[:, 0].argsort()]
    if (rows[1:, 0] < rows[:-1, -1]).any():  # volume by volume
        lost = steps[holes] / steps.min() - 1
        return None if (lost % len(rows)).any() else int(used[holes[0]])
    within, periods = np.diff(rows, axis=1), np.diff(rows[:, 0])
    if (within != within[0]).any() or np.ptp(periods):
        return None
    if len(set(within[0])) > 1:
        return int(rows[0, np.argmax(within[0] > within.min())])
    # Slice by slice. Philips may leave numbers unused before each slice, but none after it.
    unused = min(-rows[0, -1] % periods[0], rows[1, 0] - rows[0, -1] - 1)
    return int(rows[0, -1]) if steps.min() == 1 and unused > traces else None
