"""What a slice shows of fibers and marks: short lines in its plane."""

from collections.abc import Iterable

import numpy as np

from fibseg.render.camera import Camera
from fibseg.render.marks import Body, Mark
from fibseg.render.slicing import outlines
from fibseg.render.strands import Strands, rgb

Lines = tuple[np.ndarray, np.ndarray]  # (n, 2, 3) end points, and (n, 3) RGB

_SHORTEST_MM = 0.7  # a fiber that pierces the slice still leaves a dot


def fiber_lines(
    strands: Strands, rgba: np.ndarray, axis: int, position: float, reach: float
) -> Lines:
    """Return the parts of the shown strands that lie within ``reach`` of a plane."""
    height = strands.points[:, axis] - position
    first, second = height[strands.pieces], height[strands.pieces + 1]
    near = (np.minimum(first, second) < reach) & (np.maximum(first, second) > -reach)
    pieces = strands.pieces[near & (rgba[strands.pieces, 3] > 0)]
    ends = np.stack([strands.points[pieces], strands.points[pieces + 1]], axis=1)
    return _flattened(ends, axis, position, reach), rgba[pieces, :3]


def mark_lines(marks: Iterable[Mark], axis: int, position: float, reach: float) -> Lines:
    """Return the outlines of bodies in a plane, and the parts of paths near it."""
    lines, colors = [np.zeros((0, 2, 3))], [np.zeros((0, 3), np.uint8)]
    plane = Camera(position * np.eye(3)[axis], np.roll(np.eye(3), 2 - axis, axis=0))
    for mark in marks:
        for points in outlines(mark.shape, plane) if isinstance(mark, Body) else [mark.points]:
            ends = np.stack([points[:-1], points[1:]], axis=1)
            height = ends[..., axis] - position
            near = (height.min(axis=1) < reach) & (height.max(axis=1) > -reach)
            lines.append(_flattened(ends[near], axis, position, reach))
            colors.append(np.tile(rgb(mark.color), (near.sum(), 1)))
    return np.concatenate(lines), np.concatenate(colors)


def _flattened(ends: np.ndarray, axis: int, position: float, reach: float) -> np.ndarray:
    """Clip lines to the slab around a plane, and lay them into it."""
    step = ends[:, 1] - ends[:, 0]
    rise = np.where(np.abs(step[:, axis]) < 1e-6, 1e-6, step[:, axis])[:, None]
    along = np.clip((position + np.array([-reach, reach]) - ends[:, :1, axis]) / rise, 0, 1)
    flat = ends[:, :1] + along[..., None] * step[:, None]
    flat[..., axis] = position
    short = np.linalg.norm(flat[:, 1] - flat[:, 0], axis=1) < _SHORTEST_MM / 2
    dot = np.outer([-0.5, 0.5], np.eye(3)[axis - 1]) * _SHORTEST_MM
    flat[short] = flat[short].mean(axis=1, keepdims=True) + dot
    return flat
