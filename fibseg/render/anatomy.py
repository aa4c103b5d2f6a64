"""Images as the views show them: their window, and planes cut through them."""

from itertools import product

import numpy as np
from scipy import ndimage

from fibseg.data.volume import Grid, Volume

PLANES = ("sagittal", "coronal", "axial")  # across x, y and z

_HEADROOM = 1.1  # keeps white matter off pure white, where fibers would not show on it
_BRAIN_HEADROOM = 1.45
_INNER_SHARE = 0.85  # of a head's radius, in which there is no scalp
_AIR_ON_CT, _CT_BRAIN = -900, (0.0, 80.0)  # Hounsfield units


def corners(grid: Grid) -> np.ndarray:
    """Return the centres of a grid's eight corner voxels."""
    return grid.to_world(np.array(list(product(*((0, size - 1) for size in grid.shape)))))


def window(data: np.ndarray) -> tuple[float, float]:
    """Return the values to show as black and white; a few bright voxels do not count."""
    values = data[::2, ::2, ::2]
    values = values[np.isfinite(values) & (values != 0)].astype(float)
    if not len(values):
        return 0.0, 1.0
    low, high = np.percentile(values, (0.5, 99.7))
    low = min(low, 0.0) if high > 0 else low
    return float(low), float(low + _HEADROOM * (high - low or 1))


def cut(volume: Volume, axis: int, position: float, *, order: int = 1) -> tuple[np.ndarray, ...]:
    """Sample the plane across a world axis. Return its values, and the point of each."""
    box = corners(volume.grid)
    step = volume.grid.voxel_size.min()
    rim = step * np.ceil(volume.grid.voxel_size.max() / step - 1e-6)  # so that outlines close
    ticks = [
        np.array([position]) if a == axis else np.arange(low - rim, high + rim + step, step)
        for a, (low, high) in enumerate(zip(box.min(axis=0), box.max(axis=0), strict=True))
    ]
    points = np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1).squeeze(axis)
    voxels = np.moveaxis(volume.grid.to_voxels(points), -1, 0)
    channels = [volume.data] if volume.data.ndim == 3 else np.moveaxis(volume.data, -1, 0)[:3]
    values = [
        ndimage.map_coordinates(channel, voxels, float, order=order, mode="grid-constant")
        for channel in channels
    ]
    return np.nan_to_num(np.stack(values, axis=-1)), points


def to_bytes(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    scaled = (np.nan_to_num(values) - limits[0]) / (limits[1] - limits[0])
    return (np.clip(scaled, 0, 1) * 255).astype(np.uint8)


def brain_window(volume: Volume, head: np.ndarray) -> tuple[float, float]:
    """Return black and white for the brain among these points of a head, not for scalp or bone."""
    if np.percentile(volume.data[::4, ::4, ::4], 5) < _AIR_ON_CT:
        return _CT_BRAIN
    low, high = np.percentile(head, (1, 99), axis=0)
    depth = np.linalg.norm((2 * head - low - high) / np.maximum(high - low, 1), axis=1)
    inner = head[(depth < _INNER_SHARE) & volume.grid.contains(head)]
    values = volume.sample(inner) if len(inner) else np.zeros(0)
    if len(values := values[np.isfinite(values) & (values > 0)]) < 50:
        return window(volume.data)
    return 0.0, _BRAIN_HEADROOM * float(np.percentile(values, 99))


def bright_points(volume: Volume, limits: tuple[float, float]) -> np.ndarray:
    """Return a sample of the places where an image is not dark, or else its corners."""
    stride = max(1, round(4 / volume.grid.voxel_size.min()))
    bright = to_bytes(volume.data[::stride, ::stride, ::stride], limits) > 25
    voxels = stride * np.argwhere(bright.reshape(*bright.shape[:3], -1).any(axis=-1))
    return volume.grid.to_world(voxels) if len(voxels) > 50 else corners(volume.grid)
