"""Reading images along fibers, by linear interpolation."""

from collections.abc import Mapping

import numpy as np

from fibseg._base.jit import kernel, subroutine
from fibseg._base.threads import spans, thread_map
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.tracts.voxels import moved

_MAX_PIECES = 1000  # of one step; a longer one is no anatomy


class Sampler:
    """Some maps. Places outside a map's box, or beside a voxel that is not finite, have no value.

    The last axis of each result counts the maps, in the order of ``names``.
    """

    def __init__(self, maps: Mapping[str, Volume]) -> None:
        self.names, volumes = tuple(maps), list(maps.values())
        self.voxel_mm = [float(np.cbrt(abs(np.linalg.det(v.affine[:3, :3])))) for v in volumes]
        # Maps on one grid are read together, in little more time than one of them takes.
        by_grid: dict[tuple, list[int]] = {}
        for number, volume in enumerate(volumes):
            by_grid.setdefault((volume.data.shape, *volume.affine.flat), []).append(number)
        self._stacks = []
        for numbers in by_grid.values():
            grid = volumes[numbers[0]].grid
            data = np.empty((*grid.shape, len(numbers)), np.float32)
            np.stack([volumes[number].data for number in numbers], -1, data)
            self._stacks.append((numbers, grid.filled(data)))

    def at(self, points: np.ndarray) -> np.ndarray:
        values = np.empty((*points.shape[:-1], len(self.names)), np.float32)
        for numbers, stack in self._stacks:
            values[..., numbers] = channels_at(stack, points, beyond=False)
        return values

    def integrals(self, fibers: Fibers) -> np.ndarray:
        """Return for each fiber its length that has values, their integral, and their squares'."""
        sums = np.empty((len(fibers), 3, len(self.names)))
        for numbers, stack in self._stacks:
            sums[..., numbers] = _integrals(stack, fibers)
        return sums


def channels_at(image: Volume, points: np.ndarray, *, beyond: bool = True) -> np.ndarray:
    """Interpolate all volumes of an image. It goes on unchanged ``beyond`` its box, or is NaN."""
    data, matrix = np.ascontiguousarray(image.data, np.float32), _to_voxels(image)
    flat = np.ascontiguousarray(points, np.float32).reshape(-1, 3)
    values = np.empty((len(flat), data.shape[3]), np.float32)
    thread_map(
        lambda span: _at(data, matrix, flat[span], beyond, values[span]), spans(len(flat), 100_000)
    )
    return values.reshape(*points.shape[:-1], data.shape[3])


def mean_and_sd(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take a weight, a weighted sum and that of the squares; NaN where the weight is 0."""
    weight, total, squares = sums
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = total / weight
        return mean, np.sqrt(np.maximum(squares / weight - mean**2, 0))


def _to_voxels(image: Volume) -> np.ndarray:
    return np.linalg.inv(image.affine.astype(float))


def _integrals(image: Volume, fibers: Fibers) -> np.ndarray:
    sums, matrix = np.zeros((len(fibers), 3, image.data.shape[3])), _to_voxels(image)
    thread_map(
        lambda span: _integrate(
            image.data, matrix, fibers.points, fibers.offsets[span.start :], sums[span]
        ),
        spans(len(fibers), 5_000),
        "Sampling the maps",
    )
    return sums


@subroutine(forceinline=True)
def _between(place: float, size: int) -> tuple[np.uint32, np.uint32, float]:
    """Unsigned indices spare numba its check for negative ones."""
    place = min(place, size - 1.0) if place > 0 else 0.0
    low = np.int32(place)
    return np.uint32(low), np.uint32(low + (place > low)), place - low


@subroutine(fastmath={"contract"}, forceinline=True)
def _interpolate(
    data: np.ndarray, place: tuple, beyond: bool, values: np.ndarray, row: int
) -> None:
    (x, y, z), (nx, ny, nz, channels) = place, data.shape
    known = beyond | (min(x, y, z) >= -0.5) & (x < nx - 0.5) & (y < ny - 0.5) & (z < nz - 0.5)
    (x0, x1, u), (y0, y1, v), (z0, z1, w) = _between(x, nx), _between(y, ny), _between(z, nz)
    for n in range(channels):
        a = (1 - w) * data[x0, y0, z0, n] + w * data[x0, y0, z1, n]
        b = (1 - w) * data[x0, y1, z0, n] + w * data[x0, y1, z1, n]
        c = (1 - w) * data[x1, y0, z0, n] + w * data[x1, y0, z1, n]
        d = (1 - w) * data[x1, y1, z0, n] + w * data[x1, y1, z1, n]
        value = (1 - u) * ((1 - v) * a + v * b) + u * ((1 - v) * c + v * d)
        values[row, n] = value if known & (abs(value) < np.inf) else np.nan


@kernel(fastmath={"contract"})
def _at(
    data: np.ndarray, matrix: np.ndarray, points: np.ndarray, beyond: bool, values: np.ndarray
) -> None:
    for row in range(len(points)):
        _interpolate(data, moved(matrix, points, row), beyond, values, row)


@kernel(fastmath={"contract"}, error_model="numpy")
def _integrate(
    data: np.ndarray, matrix: np.ndarray, points: np.ndarray, offsets: np.ndarray, sums: np.ndarray
) -> None:
    """The trapezoid rule, with steps longer than a voxel cut into pieces."""
    values = np.empty((1, data.shape[3]))
    for fiber in range(len(sums)):
        before = 0.0  # the half piece that ends at this place
        for row in range(offsets[fiber], offsets[fiber + 1]):
            after = min(row + 1, offsets[fiber + 1] - 1)
            a, b = moved(matrix, points, row), moved(matrix, points, after)
            x, y, z, square = b[0] - a[0], b[1] - a[1], b[2] - a[2], 0.0
            for axis in range(3):
                square += (np.float64(points[after, axis]) - points[row, axis]) ** 2
            if not square < np.inf:
                x = y = z = square = 0.0
            pieces = int(min(np.sqrt(x * x + y * y + z * z), _MAX_PIECES)) + 1
            half = 0.5 * np.sqrt(square) / pieces
            for piece in range(pieces):
                t = piece / pieces
                _interpolate(data, (a[0] + t * x, a[1] + t * y, a[2] + t * z), False, values, 0)
                weight, before = before + half, half
                for n in range(data.shape[3]):
                    value = values[0, n]
                    if not np.isnan(value):
                        sums[fiber, 0, n] += weight
                        sums[fiber, 1, n] += weight * value
                        sums[fiber, 2, n] += weight * value * value
