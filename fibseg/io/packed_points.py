"""Storing the points of smooth fibers in a fifth of the room, and without loss.

A point on a fine lattice is stored as how far it lies from the straight continuation of the two
before it. That is mostly one byte an axis, which deflate shortens further. Other points stay plain.
"""

import zlib

import numpy as np

from fibseg._base.threads import spans

PACKED_ARRAYS = ("plain_points", "packed_spans", "bends", "jumps")

_STEPS_A_MM = 128
_FARTHEST_MM = 2**14  # within it, single precision holds every point of the lattice
_ESCAPE = -128  # the bend does not fit a byte, and stands among the jumps
_FEWEST = 100_000  # fewer points save too little to give up the plain array
_CHUNK = 30_000  # points; their temporary arrays stay in the cache


def on_lattice(points: np.ndarray) -> np.ndarray:
    """Round points to those that can be packed, by 0.004 mm at most."""
    scaled = points * _STEPS_A_MM
    np.rint(scaled, out=scaled)
    scaled /= _STEPS_A_MM
    scaled += 0  # drops the sign of −0
    return scaled


def packed(points: np.ndarray) -> dict[str, np.ndarray]:
    """Return the arrays that stand for these points."""
    is_packed = np.zeros(len(points), bool)
    before = np.zeros((2, 3), np.int32)
    deflate = zlib.compressobj(1, strategy=zlib.Z_HUFFMAN_ONLY)  # noise holds no repeats to seek
    stream, jumps = [], []
    for span in spans(len(points), _CHUNK):
        scaled = points[span].clip(-_FARTHEST_MM, _FARTHEST_MM) * np.float32(_STEPS_A_MM)
        fits = (scaled == np.rint(scaled)) & (np.abs(points[span]) < _FARTHEST_MM)
        is_packed[span] = fits[:, 0] & fits[:, 1] & fits[:, 2]
        steps = np.concatenate([before, scaled.compress(is_packed[span], 0).astype(np.int32)])
        bends, before = np.diff(steps, 2, axis=0), steps[-2:]
        is_jump = np.abs(bends) >= -_ESCAPE
        jumps.append(bends[is_jump])
        bends[is_jump] = _ESCAPE
        stream.append(deflate.compress(bends.astype(np.int8).tobytes()))
    if np.count_nonzero(is_packed) < _FEWEST:
        return {"points": points}
    return {
        "plain_points": points.compress(~is_packed, 0),
        "packed_spans": np.flatnonzero(np.diff(is_packed, prepend=False, append=False)),
        "bends": np.frombuffer(b"".join([*stream, deflate.flush()]), np.uint8),
        "jumps": np.concatenate(jumps),
    }


def unpacked(arrays: dict[str, np.ndarray], count: int) -> np.ndarray:
    """Return the ``count`` points that `packed` gave these arrays for."""
    if "points" in arrays:
        return arrays["points"]
    lengths = np.diff(arrays["packed_spans"], prepend=0, append=count)
    is_packed = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
    size = 3 * int(np.count_nonzero(is_packed))
    small = np.frombuffer(zlib.decompressobj().decompress(arrays["bends"].data, size + 1), np.int8)
    small, jumps = small.reshape(size // 3, 3), arrays["jumps"]
    points = np.empty((len(is_packed), 3), np.float32)
    rows = points.view("V12")[:, 0]  # whole rows are moved many times faster
    rows[~is_packed] = np.ascontiguousarray(arrays["plain_points"], np.float32).view("V12")[:, 0]
    carried = np.zeros((2, 3), np.int32)  # the last step, and the last point
    for span in spans(count, _CHUNK):
        if not (number := np.count_nonzero(is_packed[span])):
            continue
        steps, small = small[:number].astype(np.int32), small[number:]
        escapes = np.flatnonzero(steps == _ESCAPE)
        steps.ravel()[escapes], jumps = jumps[: len(escapes)], jumps[len(escapes) :]
        for last in carried:
            steps[0] += last
            last[:] = np.cumsum(steps, axis=0, out=steps)[-1]
        lattice = np.divide(steps, _STEPS_A_MM, dtype=np.float32)
        rows[span][is_packed[span]] = lattice.view("V12")[:, 0]
    if len(jumps):
        raise ValueError("its fibers do not fit their points")
    return points
