"""What the writers share."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise

import numpy as np
from nibabel.streamlines import LazyTractogram

from fibseg._base.progress import report
from fibseg.data.fibers import Fibers

_CHUNK = 10_000


def for_nibabel(
    fibers: Fibers, per_point: Mapping[str, np.ndarray], per_fiber: Mapping[str, np.ndarray]
) -> LazyTractogram:
    """Return a lazy tractogram, which copies nothing and keeps the fibers that have no points."""
    bounds = fibers.offsets.tolist()

    def by_fiber(values: np.ndarray) -> Iterator[np.ndarray]:
        for number, (start, stop) in enumerate(pairwise(bounds)):
            if not number % _CHUNK:
                report("Writing fibers", number / len(fibers))
            yield values[start:stop]

    return LazyTractogram(
        partial(by_fiber, fibers.points),
        {name: partial(iter, values) for name, values in per_fiber.items()},
        {name: partial(by_fiber, values) for name, values in per_point.items()},
        affine_to_rasmm=np.eye(4),
    )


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
