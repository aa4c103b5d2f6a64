"""From the mouse to fibers: a click, a lasso and a cutting line, in any view with a camera."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.render.camera import Camera
from fibseg.render.strands import Drawn
from fibseg.tracts.voxels import first_crossings

Size = tuple[int, int]

_REACH_PIXELS = 6.0
_LASSO_DEPTH_MM = 10_000.0


class Hit(NamedTuple):
    fiber: int
    point: np.ndarray


def pick(
    layers: Iterable[Drawn],
    camera: Camera,
    size: Size,
    pixel: tuple[float, float],
    *,
    heights: tuple[float, float] = (-np.inf, np.inf),
) -> Hit | None:
    """Return the foremost fiber under a pixel, or else the nearest beside it, and where it is hit.

    Only what lies between ``heights`` counts, in millimetres from the focus towards the eye.
    """
    best, hit = (np.inf, 0.0), None
    for drawn in layers:
        strands = drawn.strands
        seen = camera.to_pixels(strands.points, size) - (*pixel, 0)
        pieces = strands.pieces[drawn.rgba[strands.pieces, 3] > 0]
        for axis in range(2):
            ends = seen[pieces, axis], seen[pieces + 1, axis]
            pieces = pieces[np.maximum(np.minimum(*ends), -np.maximum(*ends)) <= _REACH_PIXELS]
        start, step = seen[pieces], seen[pieces + 1] - seen[pieces]
        along = -(start * step)[:, :2].sum(axis=1) / ((step[:, :2] ** 2).sum(axis=1) + 1e-9)
        rise = np.where(np.abs(step[:, 2]) < 1e-9, 1e-9, step[:, 2])[:, None]
        span = np.sort((np.array(heights) - start[:, 2:]) / rise, axis=1)
        first, last = span[:, 0].clip(0), span[:, 1].clip(None, 1)
        nearest = start + np.clip(along, first, last)[:, None] * step
        gaps = np.hypot(*nearest[:, :2].T)
        if not len(rows := np.flatnonzero((gaps <= _REACH_PIXELS) & (first <= last))):
            continue
        beside = (gaps - drawn.width / 2 - 0.5).clip(0)  # 0 for all that cover the pixel
        depth = -nearest[:, 2] - drawn.in_front * 1e6
        row = rows[np.lexsort((depth[rows], beside[rows]))[0]]
        if (beside[row], depth[row]) < best:
            best = beside[row], depth[row]
            point = camera.from_pixels(nearest[row] + (*pixel, 0), size)
            hit = Hit(int(strands.numbers[strands.owner[pieces[row]]]), point)
    return hit


def in_lasso(
    fibers: Fibers, numbers: np.ndarray, camera: Camera, size: Size, loop: np.ndarray
) -> np.ndarray:
    """Return those of these fibers that pass through a loop of (x, y) pixels, at any depth."""
    if len(loop) < 3 or not len(numbers):
        return numbers[:0]
    stencil = Image.new("1", size)
    ImageDraw.Draw(stencil).polygon([(x, y) for x, y in np.floor(loop).tolist()], fill=1)
    pixel_mm = 2 * camera.half_height / size[1]
    affine = np.eye(4)
    affine[:3, :3] = camera.axes.T * (pixel_mm, -pixel_mm, _LASSO_DEPTH_MM)
    affine[:3, 3] = camera.from_pixels(np.array([0.5, 0.5, 0]), size)
    prism = Volume(np.ascontiguousarray(np.asarray(stencil).T[..., None] != 0), affine)
    return numbers[first_crossings(fibers.take(numbers), prism) >= 0]


def plane_along(
    camera: Camera, size: Size, start: np.ndarray, end: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a point and the normal of the plane that is seen edge on as a line of pixels."""
    first, second = camera.from_pixels(np.array([(*start, 0), (*end, 0)]), size)
    normal = np.cross(second - first, camera.axes[2])
    return (first + second) / 2, normal / np.linalg.norm(normal)
