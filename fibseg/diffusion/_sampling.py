"""What the alignments share: coarse copies of an image, and its values and slopes at points."""

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from fibseg.data.volume import Volume


def finite(values: np.ndarray) -> np.ndarray:
    """Return a float32 copy with 0 for what is not finite."""
    values = values.astype(np.float32)
    values[~np.isfinite(values)] = 0
    return values


def coarsened(image: Volume, spacing: float, blur: float = 0) -> Volume:
    """Average blocks of voxels of up to ``spacing`` mm, then smooth with a sigma of ``blur`` mm."""
    data = image.data
    sizes = np.clip(spacing // image.grid.voxel_size, 1, np.maximum(np.array(data.shape) // 4, 1))
    for axis, size in enumerate(sizes.astype(int)):
        if size > 1:
            lines = np.moveaxis(data, axis, 0)[: data.shape[axis] // size * size]
            total = lines[::size].astype(np.float32)
            for part in range(1, size):
                total += lines[part::size]
            total /= size
            data = np.moveaxis(total, 0, axis)
    affine = image.affine @ from_matvec(np.diag(sizes), (sizes - 1) / 2)
    sigmas = blur / (image.grid.voxel_size * sizes)
    data = ndimage.gaussian_filter(data, sigmas, mode="nearest", truncate=3, output=np.float32)
    return Volume(np.ascontiguousarray(data), affine)


def interpolate(data: np.ndarray, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the trilinear values at 3×N voxel coordinates, and their 3×N slopes.

    Beyond the box the image goes on unchanged. This takes a tenth of the time that scipy needs
    for the same four numbers.
    """
    last = np.array(data.shape, np.float32)[:, None] - 1
    within = np.clip(voxels, 0, last, dtype=np.float32)
    corner = np.minimum(np.floor(within), last - 1)
    x, y, z = within - corner
    data = data if data.flags.f_contiguous else np.ascontiguousarray(data)
    steps = np.array(data.strides) // data.itemsize
    offsets = np.tensordot(steps, np.indices((2, 2, 2)), 1)[..., None]
    i, j, k = corner.astype(np.intp)
    cube = data.ravel("K").take(offsets + (i * steps[0] + j * steps[1] + k * steps[2]))
    x_slopes = cube[1] - cube[0]
    square = cube[0] + x * x_slopes
    y_slopes = square[1] - square[0]
    line = square[0] + y * y_slopes
    x_slopes = x_slopes[0] + y * (x_slopes[1] - x_slopes[0])
    slopes = np.array(
        [
            x_slopes[0] + z * (x_slopes[1] - x_slopes[0]),
            y_slopes[0] + z * (y_slopes[1] - y_slopes[0]),
            line[1] - line[0],
        ]
    )
    return line[0] + z * slopes[2], slopes * ((voxels >= 0) & (voxels <= last))


def transformed(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a 4×4 matrix to 3×N points."""
    return matrix[:3, :3].astype(np.float32) @ points + matrix[:3, 3:].astype(np.float32)


def rigid_about(centre: np.ndarray, turn: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Return the matrix that turns about a point by a rotation vector, and then shifts."""
    rotation = Rotation.from_rotvec(turn).as_matrix()
    return from_matvec(rotation, centre + shift - rotation @ centre)


def scattered_points(where: Volume, count: int) -> np.ndarray:
    """Draw 3×N world points, as dense as the image's values. Points on a grid would favour it."""
    random = np.random.default_rng(0)
    shares = np.cumsum(where.data, dtype=float)
    chosen = np.searchsorted(shares, (np.arange(count) + random.random(count)) / count * shares[-1])
    voxels = np.unravel_index(chosen, where.data.shape) + random.uniform(-0.5, 0.5, (3, count))
    return transformed(where.affine, voxels.astype(np.float32))


def in_box(image: Volume, voxels: np.ndarray, margin: float = 0) -> np.ndarray:
    """Mark the 3×N voxel coordinates that lie ``margin`` voxels within the outermost centres."""
    last = np.array(image.grid.shape)[:, None] - 1
    return ((voxels >= margin) & (voxels <= last - margin)).all(axis=0)
