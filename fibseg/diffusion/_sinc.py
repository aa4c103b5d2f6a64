"""Resampling by a long windowed sinc, which keeps the noise as it was.

A spline averages some of the noise away. Noise raises FA, so a head that was moved back by a
spline would have a lower FA than one that lay still. The map is split into a pass along each axis,
which costs three lines of weights for each voxel where one pass would cost a cube of them.
"""

import numpy as np

from fibseg._base.jit import kernel

REACH = 8  # voxels to either side
_STEPS = 256  # of a voxel, for which the weights are tabulated


def _weights() -> np.ndarray:
    offsets = np.arange(1 - REACH, REACH + 1) - np.linspace(0, 1, _STEPS + 1)[:, None]
    weights = np.sinc(offsets) * (1 - (offsets / REACH) ** 4)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


_WEIGHTS = _weights()


def resample(
    source: np.ndarray,
    to_source: np.ndarray,
    shape: tuple[int, ...],
    axis: int = 0,
    shifts: np.ndarray | None = None,
) -> np.ndarray:
    """Return an image of ``shape`` whose voxel v has the source's value at ``to_source @ v``.

    With ``shifts``, which has that shape too, the value is taken so many voxels further along the
    source's ``axis``. The matrix may turn the axes by up to about 30°. Beyond its box, the source
    goes on unchanged.
    """
    data = np.asarray(source, np.float32)
    # Each pass turns one of the source's axes into the result's, so the grids between are mixed.
    before = to_source  # from the result's voxels to those of the image before this pass
    for along in (axis, (axis + 1) % 3, (axis + 2) % 3):
        after = before.copy()
        after[along] = np.eye(4)[along]
        to_result = np.linalg.inv(after)
        row, before = before[along] @ to_result, after
        bent = shifts is not None and along == axis
        if not bent and data.shape[along] == shape[along] and np.allclose(row, after[along]):
            continue
        # The other axes keep their order in memory, which makes the copy into lines quick.
        order = [*sorted({0, 1, 2} - {along}, key=lambda each: -abs(data.strides[each])), along]
        lines = data.transpose(order)
        result = np.empty((*lines.shape[:2], shape[along]), np.float32)
        field = shifts if bent else np.empty((0, 0, 0), np.float32)
        to_field = np.ascontiguousarray(to_result[:3, [*order, 3]])
        _pass(np.ascontiguousarray(lines), row[[*order, 3]], field, to_field, _WEIGHTS, result)
        data = result.transpose(np.argsort(order))
    return data


@kernel(fastmath=True)
def _pass(
    lines: np.ndarray,
    row: np.ndarray,
    field: np.ndarray,
    to_field: np.ndarray,
    weights: np.ndarray,
    result: np.ndarray,
) -> None:
    size = lines.shape[2]
    padded = np.empty(size + 2 * REACH, np.float32)
    for i in range(result.shape[0]):
        for j in range(result.shape[1]):
            for k in range(size):
                padded[REACH + k] = lines[i, j, k]
            for step in range(REACH):  # mirrored, since a constant would hold no noise
                padded[REACH - 1 - step] = lines[i, j, min(step, size - 1)]
                padded[REACH + size + step] = lines[i, j, max(size - 1 - step, 0)]
            for k in range(result.shape[2]):
                place = row[0] * i + row[1] * j + row[2] * k + row[3]
                if field.size:
                    place += _field_at(field, to_field, i, j, k)
                place = min(max(place, 0.0), size - 1.0)
                below = int(place)
                phase = np.uintp((place - below) * _STEPS + 0.5)
                total = np.float32(0)
                for tap in range(2 * REACH):
                    total += weights[phase, tap] * padded[np.uintp(below + 1 + tap)]
                # A sinc overshoots beside an edge; a value near 0 would pass for fast diffusion.
                least = min(padded[below + REACH], padded[below + REACH + 1]) / 2
                result[i, j, k] = max(total, least)


@kernel(fastmath=True, inline="always")
def _field_at(field: np.ndarray, to_field: np.ndarray, i: int, j: int, k: int) -> float:
    """Interpolate trilinearly."""
    x, next_x, u = _between(to_field[0], i, j, k, field.shape[0])
    y, next_y, v = _between(to_field[1], i, j, k, field.shape[1])
    z, next_z, w = _between(to_field[2], i, j, k, field.shape[2])
    total = 0.0
    for a, share_a in ((x, 1 - u), (next_x, u)):
        for b, share_b in ((y, 1 - v), (next_y, v)):
            total += share_a * share_b * (field[a, b, z] * (1 - w) + field[a, b, next_z] * w)
    return total


@kernel(fastmath=True, inline="always")
def _between(row: np.ndarray, i: int, j: int, k: int, size: int) -> tuple[int, int, float]:
    place = min(max(row[0] * i + row[1] * j + row[2] * k + row[3], 0.0), size - 1.0)
    return int(place), min(int(place) + 1, size - 1), place - int(place)
