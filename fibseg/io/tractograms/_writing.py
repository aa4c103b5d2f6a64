"""What the writers share."""

from collections.abc import Iterator, Mapping

import numpy as np

from fibseg._base.progress import report
from fibseg._base.threads import spans
from fibseg.data.fibers import Fibers

_CHUNK = 10_000


def chunks(fibers: Fibers) -> Iterator[tuple[slice, slice]]:
    """Yield matching slices of fibers and of points, reporting progress."""
    for span in spans(len(fibers), _CHUNK):
        report("Writing fibers", span.start / len(fibers))
        yield span, slice(fibers.offsets[span.start], fibers.offsets[span.stop])


def numeric_tables(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the columns that hold numbers, each with two axes."""
    return {
        name: values.reshape(len(values), -1)
        for name, values in columns.items()
        if name and values.dtype.kind in "biuf" and values.size
    }


def left_out(
    fibers: Fibers,
    per_point: Mapping[str, np.ndarray],
    per_fiber: Mapping[str, np.ndarray],
    *,
    groups_kept: bool = False,
) -> list[str]:
    """Describe what the fibers carry besides the columns that were written."""
    lost = [f"{name!r} (per point)" for name in fibers.per_point if name not in per_point]
    lost += [f"{name!r} (per fiber)" for name in fibers.per_fiber if name not in per_fiber]
    return lost + (["the groups"] if fibers.groups and not groups_kept else [])
