"""Resampling by a long windowed sinc, which keeps the noise as it was.

A spline averages some of the noise away. Noise raises FA, so a head that was moved back by a
spline would have a lower FA than one that lay still. The map is split into a pass along each axis,
which costs three lines of weights for each voxel where one pass would cost a cube of them.
"""

import numpy as np

from fibseg._base.jit import kernel, subroutine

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
        field = np.empty((0, 0, 0), np.float32)
        if shifts is not None and bent:
            field = np.ascontiguousarray(shifts.transpose(order))
        to_field = np.ascontiguousarray(to_result[np.ix_(order[:2], [*order, 3])])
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
    size, count = lines.shape[2], result.shape[2]
    places, ticks = np.empty(count), np.empty(count, np.uint32)
    padded = np.empty(size + 2 * REACH, np.float32)
    for i in range(result.shape[0]):
        for j in range(result.shape[1]):
            for k in range(size):
                padded[REACH + k] = lines[i, j, k]
            for step in range(REACH):  # mirrored, since a constant would hold no noise
                padded[REACH - 1 - step] = lines[i, j, min(step, size - 1)]
                padded[REACH + size + step] = lines[i, j, max(size - 1 - step, 0)]
            # Short loops without branches or signed indices are the ones that vectorize.
            for k in range(count):
                places[k] = row[0] * i + row[1] * j + row[2] * k + row[3]
            for k in range(count if field.size else 0):
                places[k] += _field_at(field, to_field, i, j, k)
            for k in range(count):
                ticks[k] = min(max(places[k], 0.0), size - 1.0) * _STEPS + 0.5
            for k in range(count):
                below, phase = np.uintp(ticks[k] // _STEPS), np.uintp(ticks[k] % _STEPS)
                total = np.float32(0)
                for tap in range(weights.shape[1]):  # with a constant it would not vectorize
                    total += weights[phase, tap] * padded[below + np.uintp(1 + tap)]
                # A sinc overshoots beside an edge; a value near 0 would pass for fast diffusion.
                below = np.uintp(min(max(places[k], 0.0), size - 1.0) + REACH)
                least = min(padded[below], padded[below + np.uintp(1)]) * np.float32(0.5)
                result[i, j, k] = max(total, least)


@subroutine(fastmath=True, forceinline=True)
def _field_at(field: np.ndarray, to_field: np.ndarray, i: int, j: int, k: int) -> float:
    """Interpolate between four lines. Along them, the field has the result's voxels."""
    x, next_x, u = _between(to_field, 0, i, j, k, field.shape[0])
    y, next_y, v = _between(to_field, 1, i, j, k, field.shape[1])
    near = field[x, y, k] * (1 - v) + field[x, next_y, k] * v
    far = field[next_x, y, k] * (1 - v) + field[next_x, next_y, k] * v
    return near * (1 - u) + far * u


@subroutine(fastmath=True, forceinline=True)
def _between(rows: np.ndarray, axis: int, i: int, j: int, k: int, size: int) -> tuple:
    place = rows[axis, 0] * i + rows[axis, 1] * j + rows[axis, 2] * k + rows[axis, 3]
    place = min(max(place, 0.0), size - 1.0)
    return np.uintp(place), np.uintp(min(place + 1, size - 1.0)), place - np.floor(place)
