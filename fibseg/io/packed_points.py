"""Storing the points of smooth fibers in a fifth of the room, and without loss.

A point on a fine lattice is stored as how far it lies from the straight continuation of the two
before it. That is mostly one byte an axis, which deflate shortens further. Other points stay plain.
"""

import zlib

import numpy as np

PACKED_ARRAYS = ("plain_points", "packed_spans", "bends", "jumps")

_STEPS_A_MM = 128
_FARTHEST_MM = 2**14  # within it, single precision holds every point of the lattice
_ESCAPE = -128  # the bend does not fit a byte, and stands among the jumps
_FEWEST = 100_000  # fewer points save too little to give up the plain array


def on_lattice(points: np.ndarray) -> np.ndarray:
    """Round points to those that can be packed, by 0.004 mm at most."""
    return np.rint(points * _STEPS_A_MM) / _STEPS_A_MM + 0.0  # the sum drops the sign of −0


def packed(points: np.ndarray) -> dict[str, np.ndarray]:
    """Return the arrays that stand for these points."""
    scaled = points.clip(-_FARTHEST_MM, _FARTHEST_MM) * np.float32(_STEPS_A_MM)
    fits = (scaled == np.rint(scaled)) & (np.abs(points) < _FARTHEST_MM)
    is_packed = fits[:, 0] & fits[:, 1] & fits[:, 2]
    if np.count_nonzero(is_packed) < _FEWEST:
        return {"points": points}
    bends = np.diff(scaled[is_packed].astype(np.int32), 2, axis=0, prepend=np.zeros((2, 3), "i4"))
    is_jump = np.abs(bends) >= -_ESCAPE
    small = np.where(is_jump, _ESCAPE, bends).astype(np.int8)
    deflate = zlib.compressobj(1, strategy=zlib.Z_HUFFMAN_ONLY)  # noise holds no repeats to seek
    return {
        "plain_points": points[~is_packed],
        "packed_spans": np.flatnonzero(np.diff(is_packed, prepend=False, append=False)),
        "bends": np.frombuffer(deflate.compress(small.tobytes()) + deflate.flush(), np.uint8),
        "jumps": bends[is_jump],
    }


def unpacked(arrays: dict[str, np.ndarray], count: int) -> np.ndarray:
    """Return the ``count`` points that `packed` gave these arrays for."""
    if "points" in arrays:
        return arrays["points"]
    lengths = np.diff(arrays["packed_spans"], prepend=0, append=count)
    is_packed = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
    size = 3 * int(np.count_nonzero(is_packed))
    small = np.frombuffer(zlib.decompressobj().decompress(arrays["bends"].data, size + 1), np.int8)
    steps = small.astype(np.int32)
    steps[small == _ESCAPE] = arrays["jumps"]
    steps = steps.reshape(size // 3, 3)
    for _ in range(2):
        np.cumsum(steps, axis=0, out=steps)
    points = np.empty((len(is_packed), 3), np.float32)
    rows = points.view("V12")[:, 0]  # whole rows are moved many times faster
    rows[is_packed] = np.divide(steps, _STEPS_A_MM, dtype=np.float32).view("V12")[:, 0]
    rows[~is_packed] = np.ascontiguousarray(arrays["plain_points"], np.float32).view("V12")[:, 0]
    return points
