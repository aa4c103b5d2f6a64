"""Reading images along fibers, by linear interpolation."""

import numpy as np

from fibseg._base.jit import kernel
from fibseg._base.threads import spans, thread_map
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.tracts.voxels import moved

_MAX_PIECES = 1000  # of one step; a longer one is no anatomy


class Sampler:
    """One map. Places outside its box, or beside a voxel that is not finite, have no value."""

    def __init__(self, volume: Volume) -> None:
        self._data = np.ascontiguousarray(volume.data, np.float32)
        self._matrix = np.linalg.inv(volume.affine.astype(float))
        self.voxel_mm = float(np.cbrt(abs(np.linalg.det(volume.affine[:3, :3]))))

    def at(self, points: np.ndarray) -> np.ndarray:
        flat = np.ascontiguousarray(points, np.float32).reshape(-1, 3)
        return _at(self._data, self._matrix, flat).reshape(points.shape[:-1])

    def integrals(self, fibers: Fibers) -> np.ndarray:
        """Return for each fiber its length that has values, their integral, and their squares'."""
        sums = np.zeros((len(fibers), 3))
        thread_map(
            lambda span: _integrate(
                self._data, self._matrix, fibers.points, fibers.offsets[span.start :], sums[span]
            ),
            spans(len(fibers), 10_000),
            "Sampling the maps",
        )
        return sums


def channels_at(image: Volume, points: np.ndarray) -> np.ndarray:
    """Interpolate all volumes of an image at once. Beyond its box, it goes on unchanged."""
    data, matrix = np.ascontiguousarray(image.data, np.float32), np.linalg.inv(image.affine)
    flat = np.ascontiguousarray(points, np.float32).reshape(-1, 3)
    values = np.empty((len(flat), data.shape[3]), np.float32)
    thread_map(
        lambda span: _channels_at(data, matrix, flat[span], values[span]), spans(len(flat), 100_000)
    )
    return values.reshape(*points.shape[:-1], data.shape[3])


def mean_and_sd(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take a weight, a weighted sum and that of the squares; NaN where the weight is 0."""
    weight, total, squares = sums
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = total / weight
        return mean, np.sqrt(np.maximum(squares / weight - mean**2, 0))


@kernel(inline="always")
def _between(place: float, size: int) -> tuple[np.uint32, np.uint32, float]:
    """Unsigned indices spare numba its check for negative ones."""
    place = min(place, size - 1.0) if place > 0 else 0.0
    low = np.int32(place)
    return np.uint32(low), np.uint32(low + (place > low)), place - low


@kernel(fastmath={"contract"})
def _channels_at(
    data: np.ndarray, matrix: np.ndarray, points: np.ndarray, values: np.ndarray
) -> None:
    nx, ny, nz, channels = data.shape
    for row in range(len(points)):
        x, y, z = moved(matrix, points, row)
        (x0, x1, u), (y0, y1, v), (z0, z1, w) = _between(x, nx), _between(y, ny), _between(z, nz)
        for c in range(channels):
            a = (1 - w) * data[x0, y0, z0, c] + w * data[x0, y0, z1, c]
            b = (1 - w) * data[x0, y1, z0, c] + w * data[x0, y1, z1, c]
            d = (1 - w) * data[x1, y0, z0, c] + w * data[x1, y0, z1, c]
            e = (1 - w) * data[x1, y1, z0, c] + w * data[x1, y1, z1, c]
            values[row, c] = (1 - u) * (a + v * (b - a)) + u * (d + v * (e - d))


@kernel()
def _interpolate(data: np.ndarray, x: float, y: float, z: float) -> float:
    nx, ny, nz = data.shape
    if not (-0.5 <= x < nx - 0.5 and -0.5 <= y < ny - 0.5 and -0.5 <= z < nz - 0.5):
        return np.nan
    (x0, x1, u), (y0, y1, v), (z0, z1, w) = _between(x, nx), _between(y, ny), _between(z, nz)
    value = 0.0
    for i, along_x in ((x0, 1 - u), (x1, u)):
        for j, along_y in ((y0, 1 - v), (y1, v)):
            value += along_x * along_y * ((1 - w) * data[i, j, z0] + w * data[i, j, z1])
    return value if np.isfinite(value) else np.nan


@kernel()
def _at(data: np.ndarray, matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    values = np.empty(len(points))
    for row in range(len(points)):
        x, y, z = moved(matrix, points, row)
        values[row] = _interpolate(data, x, y, z)
    return values


@kernel()
def _integrate(
    data: np.ndarray, matrix: np.ndarray, points: np.ndarray, offsets: np.ndarray, sums: np.ndarray
) -> None:
    """The trapezoid rule, with steps longer than a voxel cut into pieces."""
    for fiber in range(len(sums)):
        before = np.nan
        for row in range(offsets[fiber], offsets[fiber + 1]):
            last = max(row - 1, offsets[fiber])
            a, b = moved(matrix, points, last), moved(matrix, points, row)
            square = voxels = 0.0
            for axis in range(3):
                square += (np.float64(points[row, axis]) - points[last, axis]) ** 2
                voxels += (b[axis] - a[axis]) ** 2
            if not np.isfinite(square):
                before = _interpolate(data, b[0], b[1], b[2])
                continue
            pieces = int(min(np.sqrt(voxels), _MAX_PIECES)) + 1
            half = 0.5 * np.sqrt(square) / pieces
            for piece in range(1, pieces + 1):
                t = piece / pieces
                x, y, z = (
                    a[0] + t * (b[0] - a[0]),
                    a[1] + t * (b[1] - a[1]),
                    a[2] + t * (b[2] - a[2]),
                )
                value = _interpolate(data, x, y, z)
                for end in (before, value):
                    if not np.isnan(end):
                        sums[fiber, 0] += half
                        sums[fiber, 1] += half * end
                        sums[fiber, 2] += half * end * end
                before = value
