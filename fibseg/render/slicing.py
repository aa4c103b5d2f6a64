"""Slices at any angle. A slice is the plane through a camera's focus, as that camera sees it."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation
from skimage import measure

from fibseg.data.regions import Sphere
from fibseg.data.volume import Grid, Volume
from fibseg.render.anatomy import corners, window
from fibseg.render.camera import Camera
from fibseg.render.marks import Field, Shape
from fibseg.render.strands import Drawn

REACH_MM = 1.25  # fibers this near to a slice are drawn on it

# By the axis that is cut: the side from which a neurologist and a radiologist look at the slice.
_SEEN_FROM = (("left", "left"), ("back", "front"), ("top", "bottom"))
_EDGE_RISES = (
    0.04,
    0.08,
)  # shares of white: an edge goes on at the first, and begins at the second
_MOST_SAMPLES = 500  # along one side of an outlined shape


def slice_axes(axis: int, turn: np.ndarray, *, radiological: bool) -> np.ndarray:
    """Return screen right, screen up and the direction to the eye, for a slice across an axis."""
    return Camera.standard(_SEEN_FROM[axis][radiological], turn).axes


def turned_along(turn: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, int]:
    """Turn a head's axes as little as will lay one along a direction. Return them, and which."""
    axis = int(np.abs(turn @ direction).argmax())
    rotation = Rotation.align_vectors(direction * np.sign(turn[axis] @ direction), turn[axis])[0]
    return rotation.apply(np.array(turn)), axis


def through(camera: Camera, point: np.ndarray) -> Camera:
    """Move a camera along its line of sight, until its slice holds this point."""
    eye = camera.axes[2]
    return replace(camera, focus=camera.focus + (point - camera.focus) @ eye * eye)


def spacing(grid: Grid, direction: np.ndarray) -> float:
    """Return the millimetres from one layer of voxels to the next, in a direction."""
    return float(1 / np.linalg.norm(np.linalg.solve(grid.affine[:3, :3], direction)))


def sampled(
    volume: Volume, origin: np.ndarray, steps: np.ndarray, shape: tuple[int, int], order: int = 1
) -> np.ndarray:
    """Return (rows, columns, channels) of the values at ``origin + (row, column) @ steps``."""
    matrix = np.zeros((3, 3))
    matrix[:, 1:] = np.linalg.solve(volume.affine[:3, :3], steps.T)
    channels = [volume.data] if volume.data.ndim == 3 else np.moveaxis(volume.data, -1, 0)[:3]
    offset = volume.grid.to_voxels(origin)
    values = [
        ndimage.affine_transform(
            channel, matrix, offset, (1, *shape), np.float32, order, mode="grid-constant"
        )[0]
        for channel in channels
    ]
    return np.nan_to_num(np.stack(values, axis=-1), copy=False)


def slice_values(
    volume: Volume, camera: Camera, size: tuple[int, int], voxel_mm: float | None = None
) -> np.ndarray:
    """Return what a view of this size shows of an image, in no more samples than its voxels need.

    The rows run from the top, and the samples are spread evenly over the whole view. Images that
    are to be blended share one ``voxel_mm``, in place of their own.
    """
    pixel_mm = 2 * camera.half_height / size[1]
    coarseness = max(1.0, 0.7 * (voxel_mm or volume.grid.voxel_size.min()) / pixel_mm)
    columns, rows = (max(2, round(length / coarseness)) for length in size)
    across, down = size[0] / columns, size[1] / rows
    origin = camera.from_pixels(np.array([across / 2, down / 2, 0]), size)
    steps = pixel_mm * np.array([-down * camera.axes[1], across * camera.axes[0]])
    return sampled(volume, origin, steps, (rows, columns))


def slice_edges(volume: Volume, camera: Camera, size: tuple[int, int]) -> np.ndarray:
    """Return, for each pixel of a view, whether one of an image's sharpest edges runs there."""
    from skimage.feature import canny  # slow to import

    pixel_mm = 2 * camera.half_height / size[1]
    origin = camera.from_pixels(np.array([0.5, 0.5, 0]), size)
    steps = pixel_mm * np.array([-camera.axes[1], camera.axes[0]])
    values = sampled(volume, origin, steps, size[::-1])[..., 0]
    grey = (values / window(volume.data)[1]).clip(0, 1)
    voxel = float(volume.grid.voxel_size.mean()) / pixel_mm
    # The thresholds are rises over one voxel; canny's gradient is eight times the rise a pixel.
    return canny(grey, 0.5 * voxel, *(8 * rise / voxel for rise in _EDGE_RISES))


def outlines(shape: Shape, camera: Camera) -> list[np.ndarray]:
    """Return the closed lines in which a slice cuts a shape. Those of a mask follow its voxels."""
    if isinstance(shape, Sphere):
        height = (shape.center - camera.focus) @ camera.axes[2]
        if (squared := shape.radius**2 - height**2) <= 0:
            return []
        angles = np.linspace(0, 2 * np.pi, 49)
        circle = np.stack([np.cos(angles), np.sin(angles)], axis=1) @ camera.axes[:2]
        return [shape.center - height * camera.axes[2] + np.sqrt(squared) * circle]
    box, rim = (corners(shape.grid) - camera.focus) @ camera.axes.T, shape.grid.voxel_size.sum()
    low, high = box.min(axis=0) - rim, box.max(axis=0) + rim
    if not low[2] < 0 < high[2]:
        return []
    smooth = isinstance(shape, Field)
    step = shape.grid.voxel_size.min() / (1 if smooth else 3)
    step = max(step, (high - low).max() / _MOST_SAMPLES)
    origin, steps = camera.focus + low[:2] @ camera.axes[:2], step * camera.axes[:2]
    rows, columns = ((high - low)[:2] / step).astype(int) + 2
    values = sampled(shape, origin, steps, (rows, columns), order=int(smooth))[..., 0]
    values = values if smooth else values != 0
    if not (values > 0.5).any():
        return []
    return [origin + line @ steps for line in measure.find_contours(values, 0.5)]


def crossings(
    drawn: Drawn, camera: Camera, reach: float = REACH_MM
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, 2, 3) ends and the RGBA of the shown pieces of strands near a slice."""
    points, owner = drawn.strands.points, drawn.strands.owner
    pieces, heights = _near(points, camera, reach)
    pieces = pieces[(owner[pieces] == owner[pieces + 1]) & (drawn.rgba[pieces, 3] > 0)]
    return _clipped(points, pieces, heights, reach), drawn.rgba[pieces]


def near_slice(points: np.ndarray, camera: Camera) -> np.ndarray:
    """Return the (n, 2, 3) ends of the parts of one line that lie near a slice."""
    return _clipped(points, *_near(points, camera, REACH_MM), REACH_MM)


def draw_lines(pixels: np.ndarray, ends: np.ndarray, colors: np.ndarray, width: int = 1) -> None:
    """Draw many short lines into rows of RGBA, from (n, 2, 2) ends in pixels and (n, 4) colours."""
    limits = np.array(pixels.shape[1::-1]) - width
    seen = ((ends.max(axis=1) >= 0) & (ends.min(axis=1) <= limits)).all(axis=1)
    ends, colors = ends[seen] - (width - 1) / 2, colors[seen]
    step = ends[:, 1] - ends[:, 0]
    counts = np.abs(step).max(axis=1, initial=0).clip(0, 2 * limits.max()).astype(int) + 2
    line = np.repeat(np.arange(len(ends)), counts)
    along = (np.arange(len(line)) - (np.cumsum(counts) - counts)[line]) / (counts[line] - 1)
    places = np.floor(ends[line, 0] + along[:, None] * step[line]).astype(int)
    inside = ((places >= 0) & (places <= limits)).all(axis=1)
    (x, y), inks = places[inside].T, np.ascontiguousarray(colors).view(np.uint32)[line[inside], 0]
    for right, down in np.ndindex(width, width):
        pixels.view(np.uint32)[y + down, x + right, 0] = inks


def _near(points: np.ndarray, camera: Camera, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the points from which the step to the next comes near a slice, and all heights."""
    eye = camera.axes[2].astype(np.float32)
    heights = points @ eye - float(camera.focus @ eye)
    side = (heights > reach).view(np.int8) - (heights < -reach).view(np.int8)
    return np.flatnonzero(side[:-1] * side[1:] != 1), heights


def _clipped(
    points: np.ndarray, pieces: np.ndarray, heights: np.ndarray, reach: float
) -> np.ndarray:
    start, rise = points[pieces], heights[pieces + 1] - heights[pieces]
    rise[np.abs(rise) < 1e-6] = 1e-6
    along = np.clip((np.array([-reach, reach]) - heights[pieces, None]) / rise[:, None], 0, 1)
    return start[:, None] + along[..., None] * (points[pieces + 1] - start)[:, None]
