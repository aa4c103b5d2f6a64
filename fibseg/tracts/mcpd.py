"""The mean closest point distance (thesis eq. 11.1 and 11.2).

From a to b it is the mean, over a's points, of the distance to b's closest point. ``distance``
says how the two directions are combined.
"""

import logging
import os
from functools import cache
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError
from fibseg._base.jit import kernel
from fibseg._base.threads import spans, thread_map
from fibseg.data.fibers import Fibers
from fibseg.tracts import _mcpd_plain
from fibseg.tracts.distance_kinds import DISTANCES

Curves = Fibers | np.ndarray  # an array has the shape (fibers, points, 3)

WIDTH = 16  # fibers that the fast kernels compare at once; fewer cost the same


def mcpd(a: ArrayLike, b: ArrayLike, *, distance: str = "mean") -> float:
    """Return the mean closest point distance between two fibers.

    From one fiber to the other, it is the mean distance of its points to the other's closest point.
    The points are used as given, with no resampling, and their order does not matter.

    Parameters
    ----------
    a, b : array-like of shape (n, 3)
        The points of each fiber, in millimetres. Their numbers may differ.
    distance : {"mean", "min", "max"}, default "mean"
        How the two directions are combined. With ``"min"``, a fragment is close to the whole fiber
        that it lies along; with ``"max"``, it is far from it.

    Returns
    -------
    float
        The distance in millimetres.

    Examples
    --------
    >>> import fibseg
    >>> short, long = [[0, 3, 0]], [[0, 0, 0], [4, 0, 0]]
    >>> fibseg.mcpd(short, long)
    3.5
    >>> fibseg.mcpd(short, long, distance="max")
    4.0
    """
    pair = Fibers([a, b])
    if pair.counts.min() == 0 or not np.isfinite(pair.points).all():
        raise InputError("a fiber needs at least one point, and only finite ones")
    return float(listed_distances(pair, pair, np.array([[1], [0]]), distance=distance)[0, 0])


def resample(fibers: Fibers, n_points: int) -> np.ndarray:
    """Return each fiber as evenly spaced points, both ends included; NaN if it has no point."""
    result = np.empty((len(fibers), n_points, 3), np.float32)
    thread_map(
        lambda span: _resample(fibers.points, fibers.offsets[span.start :], result[span]),
        spans(len(fibers), 20_000),
    )
    return result


def as_fibers(curves: Curves) -> Fibers:
    if isinstance(curves, Fibers):
        return curves
    return Fibers.from_flat(curves.reshape(-1, 3), np.arange(len(curves) + 1) * curves.shape[1])


def distance_matrix(a: Curves, b: Curves | None = None, *, distance: str = "mean") -> np.ndarray:
    """Return the distances of all of a to all of b, or among a."""
    rows, columns = as_fibers(a), as_fibers(a if b is None else b)
    mode, kernels = _mode(distance), _kernels()
    matrix = np.zeros((len(rows), len(columns)), np.float32)

    def fill(span: slice) -> None:
        wanted = matrix if b is not None else matrix[: span.stop]
        kernels.fill_columns(*_flat(rows), *_flat(columns), span.start, span.stop, mode, wanted)
        if b is None:
            matrix[span, : span.start] = matrix[: span.start, span].T
            matrix[span, span] = np.maximum(matrix[span, span], matrix[span, span].T)

    thread_map(fill, spans(len(columns), 8 * WIDTH), "Comparing fibers")
    return matrix


def listed_distances(
    a: Curves, b: Curves, listed: np.ndarray, *, distance: str = "mean"
) -> np.ndarray:
    """Return the distance of each ``a[i]`` to every fiber of b whose number is in ``listed[i]``."""
    rows, columns = as_fibers(a), as_fibers(b)
    result = np.empty(listed.shape, np.float32)
    numbers = np.ascontiguousarray(listed, np.int64)
    _kernels().fill_listed(*_flat(rows), *_flat(columns), numbers, _mode(distance), result)
    return result


@cache
def _kernels() -> ModuleType:
    """Return the vector kernels where they compile and work, and else the plain ones."""
    if os.environ.get("FIBSEG_MCPD") == "plain":  # for where LLVM would end the whole process
        return _mcpd_plain
    pair = _flat(Fibers([[[0, 3, 0]], [[0, 0, 0], [4, 0, 0]]]))
    matrix, listed = np.zeros((2, 2), np.float32), np.zeros((2, 1), np.float32)
    try:
        from fibseg.tracts import _mcpd_lanes

        _mcpd_lanes.fill_columns(*pair, *pair, 0, 2, _mode("mean"), matrix)
        _mcpd_lanes.fill_listed(*pair, *pair, np.array([[1], [0]], np.int64), _mode("mean"), listed)
        if not np.allclose([matrix[0, 1], *listed[:, 0]], 3.5):
            raise ArithmeticError("the vector kernels give a wrong distance")
    except Exception:  # they use numba's internals, which can fail in any way
        logging.getLogger(__name__).info("Using the plain MCPD kernels", exc_info=True)
        return _mcpd_plain
    return _mcpd_lanes


def _mode(distance: str) -> int:
    if distance not in DISTANCES:
        raise InputError(f"distance is one of {', '.join(DISTANCES)}, not {distance!r}")
    return DISTANCES.index(distance)


def _flat(fibers: Fibers) -> tuple[np.ndarray, np.ndarray]:
    return fibers.points, fibers.offsets


@kernel()
def _resample(points: np.ndarray, offsets: np.ndarray, result: np.ndarray) -> None:
    for fiber in range(len(result)):
        line = points[offsets[fiber] : offsets[fiber + 1]]
        if len(line) < 2:
            for point in range(result.shape[1]):
                for axis in range(3):
                    result[fiber, point, axis] = line[0, axis] if len(line) else np.nan
            continue
        along = np.empty(len(line))
        along[0] = 0
        for i in range(1, len(line)):
            square = 0.0
            for axis in range(3):
                square += (line[i, axis] - line[i - 1, axis]) ** 2
            along[i] = along[i - 1] + np.sqrt(square)
        i = 1
        for point in range(result.shape[1]):
            place = along[-1] * point / (result.shape[1] - 1)
            while i < len(line) - 1 and along[i] < place:
                i += 1
            step = along[i] - along[i - 1]
            share = (place - along[i - 1]) / step if step > 0 else 0.0
            for axis in range(3):
                start = line[i - 1, axis]
                result[fiber, point, axis] = start + share * (line[i, axis] - start)
