"""Making tracked fibers fit to show and measure."""

import numpy as np

from fibseg.data.fibers import Fibers, offsets_of

_CELL_MM = 2.5
_COMPANY = 3  # fibers through a cell; with fewer, an end that lies there is a stray
_MOST_TRIMMED = 0.2  # of a fiber


def without_strays(fibers: Fibers) -> Fibers:
    """Trim the ends that run alone, and drop the fibers that do so anywhere else.

    One stray would decide the least distance to a lesion.
    """
    if not len(fibers):
        return fibers
    owner, starts = _owners(fibers), fibers.offsets[:-1]
    cells = np.floor(fibers.points / _CELL_MM).astype(np.int64)
    cells -= cells.min(axis=0)
    cell = np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1)
    visits = np.sort(cell * len(fibers) + owner)
    company = np.bincount(visits[np.diff(visits, prepend=-1) > 0] // len(fibers))[cell]
    rows = np.arange(len(owner))
    first = np.minimum.reduceat(np.where(company >= _COMPANY, rows, len(rows)), starts)
    last = np.maximum.reduceat(np.where(company >= _COMPANY, rows, -1), starts)
    inner = (rows >= first[owner]) & (rows <= last[owner])
    alone = inner & (company == 1)
    # One point alone is a corner cut from a cell; two in a row are a detour.
    kept = ~np.logical_or.reduceat(alone & np.roll(alone, 1), starts)
    kept &= last - first + 1 >= (1 - _MOST_TRIMMED) * fibers.counts
    return Fibers.from_flat(
        fibers.points[inner & kept[owner]], offsets_of((last - first + 1)[kept])
    )


def tidied(fibers: Fibers, course: np.ndarray) -> Fibers:
    """Return the fibers running the way of the course, without the jitter of their random steps."""
    points, ends = fibers.points, tips_of(fibers)
    smooth = (np.roll(points, 1, axis=0) + points + np.roll(points, -1, axis=0)) / 3
    smooth[ends] = points[ends]
    stations = np.linalg.norm(points[ends][:, :, None] - course, axis=3).argmin(axis=2)
    owner, rows = _owners(fibers), np.arange(len(points))
    backward = (stations[:, 0] > stations[:, 1])[owner]
    rows = np.where(backward, ends.sum(axis=1)[owner] - rows, rows)
    return Fibers.from_flat(smooth[rows], fibers.offsets)


def tips_of(fibers: Fibers) -> np.ndarray:
    """Return the rows of each fiber's first and last point."""
    return np.c_[fibers.offsets[:-1], fibers.offsets[1:] - 1]


def _owners(fibers: Fibers) -> np.ndarray:
    return np.repeat(np.arange(len(fibers)), fibers.counts)
