"""The MCPD kernels that compare one fiber with sixteen others at once, one in each vector lane.

`_mcpd_plain` has the same two functions, and says what they do.
"""

import numpy as np

from fibseg._base.jit import kernel, subroutine
from fibseg.tracts._lanes import WIDTH, filled, greater, lesser, load, root, store

# For each point, a block holds the lanes of x, y, z, the point's weight and its closest distance.
_X, _Y, _Z, _WEIGHT, _CLOSEST, _STRIDE = (row * WIDTH for row in range(6))


@subroutine()
def _room_for(block: np.ndarray, offsets: np.ndarray, numbers: np.ndarray) -> tuple:
    """Return a block large enough for these fibers, and the longest one's number of points."""
    longest = 0
    for number in numbers:
        longest = max(longest, offsets[number + 1] - offsets[number])
    if len(block) < longest * _STRIDE:
        block = np.zeros(longest * _STRIDE + WIDTH, np.float32)
        block = block[(64 - np.int64(block.ctypes.data) % 64) // 4 :]  # start on a cache line
    return block, longest


@subroutine()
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
def fill_columns(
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
def fill_listed(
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
