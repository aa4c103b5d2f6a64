"""Random numbers that belong to a fiber, and owe nothing to its place in the file.

Each fiber gets a key: a hash of its own coordinates. The fibers with the lowest keys are a random
sample, and it stays the same when the file is shuffled or another fiber is removed.
"""

import numpy as np

from fibseg._base.jit import kernel, subroutine
from fibseg.data.fibers import Fibers

_STEPS_PER_MM = 16  # coarse enough that most keys survive the rounding of another file format


def keys_of(fibers: Fibers) -> np.ndarray:
    """Return each fiber's key, which is evenly spread over the unsigned 64-bit integers."""
    keys = np.zeros(len(fibers), np.uint64)
    _keys(fibers.points, fibers.points.view(np.uint32), fibers.offsets, keys)
    return keys


def uniform(keys: np.ndarray, draw: int) -> np.ndarray:
    """Return a number in (0, 1) for each key. Those of different draws are independent."""
    return _uniform(keys, np.uint64(draw))


@subroutine(forceinline=True)
def _mixed(value: np.uint64) -> np.uint64:
    """The SplitMix64 hash."""
    value += np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel()
def _keys(points: np.ndarray, bits: np.ndarray, offsets: np.ndarray, keys: np.ndarray) -> None:
    """The upper half hashes the rounded ends and middle; the lower, to break ties, every bit."""
    half = np.uint64(32)
    for fiber in range(len(keys)):
        first, last = offsets[fiber], offsets[fiber + 1] - 1
        if last < first:
            continue
        rounded = exact = np.uint64(0)
        for row in (first, (first + last) // 2, (first + last + 1) // 2, last):
            point = np.uint64(0)
            for axis in range(3):
                step = np.int64(np.rint(points[row, axis] * _STEPS_PER_MM))
                point = _mixed(point ^ np.uint64(step))
            rounded += point
        for row in range(first, last + 1):
            x, y, z = np.uint64(bits[row, 0]), np.uint64(bits[row, 1]), np.uint64(bits[row, 2])
            exact += _mixed((x << half | y) ^ (z << np.uint64(16)))
        keys[fiber] = (rounded >> half) << half | exact >> half


@kernel()
def _uniform(keys: np.ndarray, draw: np.uint64) -> np.ndarray:
    numbers = np.empty(len(keys))
    for place, key in enumerate(keys):
        bits = _mixed((key >> np.uint64(32)) ^ _mixed(draw)) >> np.uint64(12)
        numbers[place] = (bits + 0.5) / 2**52
    return numbers
