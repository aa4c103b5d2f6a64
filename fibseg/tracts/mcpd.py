"""The mean closest point distance (thesis eq. 11.1 and 11.2).

From a to b it is the mean, over a's points, of the distance to b's closest point. ``distance``
says how the two directions are combined.
"""

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError
from fibseg._base.jit import kernel
from fibseg._base.threads import spans, thread_map
from fibseg.data.fibers import Fibers
from fibseg.tracts._lanes import WIDTH, filled, greater, lesser, load, root, store
from fibseg.tracts.clustering.settings import DISTANCES

Curves = Fibers | np.ndarray  # an array has the shape (fibers, points, 3)

# For each point, a block holds the lanes of x, y, z, the point's weight and its closest distance.
_X, _Y, _Z, _WEIGHT, _CLOSEST, _STRIDE = (row * WIDTH for row in range(6))


def mcpd(a: ArrayLike, b: ArrayLike, *, distance: str = "mean") -> float:
    """Return the distance between two fibers in millimetres, on the points as given."""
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
    mode = _mode(distance)
    matrix = np.zeros((len(rows), len(columns)), np.float32)

    def fill(span: slice) -> None:
        wanted = matrix if b is not None else matrix[: span.stop]
        _fill_columns(*_flat(rows), *_flat(columns), span.start, span.stop, mode, wanted)

    thread_map(fill, spans(len(columns), 8 * WIDTH), "Comparing fibers")
    return matrix if b is not None else np.maximum(matrix, matrix.T)


def listed_distances(
    a: Curves, b: Curves, listed: np.ndarray, *, distance: str = "mean"
) -> np.ndarray:
    """Return the distance of each ``a[i]`` to every fiber of b whose number is in ``listed[i]``."""
    rows, columns = as_fibers(a), as_fibers(b)
    result = np.empty(listed.shape, np.float32)
    numbers = np.ascontiguousarray(listed, np.int64)
    _fill_listed(*_flat(rows), *_flat(columns), numbers, _mode(distance), result)
    return result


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
            for axis in range(3):
                result[fiber, :, axis] = line[0, axis] if len(line) else np.nan
            continue
        along = np.zeros(len(line))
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


@kernel()
def _room_for(block: np.ndarray, offsets: np.ndarray, numbers: np.ndarray) -> tuple:
    """Return a block large enough for these fibers, and the longest one's number of points."""
    longest = 0
    for number in numbers:
        longest = max(longest, offsets[number + 1] - offsets[number])
    if len(block) < longest * _STRIDE:
        block = np.zeros(longest * _STRIDE + WIDTH, np.float32)
        block = block[(64 - np.int64(block.ctypes.data) % 64) // 4 :]  # start on a cache line
    return block, longest


@kernel()
def _gather(
    points: np.ndarray, offsets: np.ndarray, numbers: np.ndarray, longest: int, block: np.ndarray
) -> None:
    """Lay fibers across the lanes. A short one repeats its last point, with no weight."""
    for lane, number in enumerate(numbers):
        start, count = offsets[number], offsets[number + 1] - offsets[number]
        weight = np.float32(1 / count)
        for point in range(longest):
            source, place = np.uint64(start + min(point, count - 1)), point * _STRIDE + lane
            block[np.uint64(place + _X)] = points[source, 0]
            block[np.uint64(place + _Y)] = points[source, 1]
            block[np.uint64(place + _Z)] = points[source, 2]
            block[np.uint64(place + _WEIGHT)] = weight if point < count else np.float32(0)


@kernel(inline="always")
def _compare(
    points: np.ndarray, start: int, stop: int, block: np.ndarray, longest: int, mode: int
) -> object:
    """Return the lanes of distances from one fiber to those in the block."""
    far, end = filled(np.inf), longest * _STRIDE
    for place in range(0, end, _STRIDE):
        store(block, place + _CLOSEST, far)
    there, back, weight = filled(0.0), filled(0.0), filled(1 / (stop - start))
    for point in range(start, stop):
        x, y, z = filled(points[point, 0]), filled(points[point, 1]), filled(points[point, 2])
        closest = far
        for place in range(0, end, _STRIDE):
            dx = load(block, place + _X) - x
            dy = load(block, place + _Y) - y
            dz = load(block, place + _Z) - z
            square = dx * dx + dy * dy + dz * dz
            closest = lesser(closest, square)
            store(block, place + _CLOSEST, lesser(load(block, place + _CLOSEST), square))
        there = there + root(closest) * weight
    for place in range(0, end, _STRIDE):
        back = back + root(load(block, place + _CLOSEST)) * load(block, place + _WEIGHT)
    if mode == 0:
        combined = (there + back) * filled(0.5)
    elif mode == 1:
        combined = lesser(there, back)
    else:
        combined = greater(there, back)
    return combined


@kernel()
def _fill_columns(
    a_points: np.ndarray,
    a_offsets: np.ndarray,
    b_points: np.ndarray,
    b_offsets: np.ndarray,
    start: int,
    stop: int,
    mode: int,
    matrix: np.ndarray,
) -> None:
    block, lanes = np.empty(0, np.float32), np.empty(WIDTH, np.float32)
    for first in range(start, stop, WIDTH):
        numbers = np.arange(first, min(first + WIDTH, stop))
        block, longest = _room_for(block, b_offsets, numbers)
        _gather(b_points, b_offsets, numbers, longest, block)
        for i in range(len(matrix)):
            store(
                lanes, 0, _compare(a_points, a_offsets[i], a_offsets[i + 1], block, longest, mode)
            )
            for lane in range(len(numbers)):
                matrix[i, first + lane] = lanes[lane]


@kernel()
def _fill_listed(
    a_points: np.ndarray,
    a_offsets: np.ndarray,
    b_points: np.ndarray,
    b_offsets: np.ndarray,
    listed: np.ndarray,
    mode: int,
    result: np.ndarray,
) -> None:
    block, lanes = np.empty(0, np.float32), np.empty(WIDTH, np.float32)
    for i in range(len(listed)):
        for first in range(0, listed.shape[1], WIDTH):
            numbers = listed[i, first : first + WIDTH]
            block, longest = _room_for(block, b_offsets, numbers)
            _gather(b_points, b_offsets, numbers, longest, block)
            store(
                lanes, 0, _compare(a_points, a_offsets[i], a_offsets[i + 1], block, longest, mode)
            )
            for lane in range(len(numbers)):
                result[i, first + lane] = lanes[lane]
