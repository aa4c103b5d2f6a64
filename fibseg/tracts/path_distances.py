"""How near fibers pass to a surgical path, and at what depth."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fibseg.data.fibers import Fibers
from fibseg.data.surgical_paths import SurgicalPath
from fibseg.tracts.bundles import Bundle
from fibseg.tracts.extent import Extent
from fibseg.tracts.known_distances import measured_once


@dataclass(frozen=True, eq=False)
class PathDistance:
    """How near a bundle comes to a path. All figures are in millimetres.

    Attributes
    ----------
    bundle
        The tract or loose bundle.
    distance, depth
        The least distance from anywhere on its fibers to the line between the entry and the
        target, and how far from the entry the path is there.
    possible_distance, possible_depth
        The same for its possible extent, or NaN where none is known. For a path that enters the
        extent, the depth is where it first does.
    on_fiber
        The point of the bundle that is nearest.
    """

    bundle: Bundle
    distance: float
    depth: float
    possible_distance: float
    possible_depth: float
    on_fiber: np.ndarray = field(repr=False)


def path_distance(
    fibers: Fibers, bundle: Bundle, path: SurgicalPath, extent: Extent | None = None
) -> PathDistance:
    measure = partial(_figures, fibers, bundle.fibers, path, extent)
    return PathDistance(bundle, *measured_once(measure, fibers, bundle.fibers, extent, path))


def _figures(
    fibers: Fibers, numbers: np.ndarray, path: SurgicalPath, extent: Extent | None
) -> tuple[float, float, float, float, np.ndarray]:
    drawn = fibers.take(numbers)
    distance, depth, on_fiber = nearest_to_path(drawn, path)
    possible = (np.nan, np.nan) if extent is None else _nearest_ball(extent, drawn, path)
    if possible[0] > distance:
        possible = distance, depth
    return distance, depth, *possible, on_fiber


def nearest_to_path(fibers: Fibers, path: SurgicalPath) -> tuple[float, float, np.ndarray]:
    """Return the least distance, its depth and the fibers' point; NaN without a finite point."""
    points = fibers.points
    gaps = _beside(points, path)[0]
    if not np.isfinite(gaps).any():
        return np.nan, np.nan, np.full(3, np.nan)
    steps = np.zeros_like(points)
    with np.errstate(invalid="ignore"):
        np.subtract(points[1:], points[:-1], out=steps[:-1])
    steps[fibers.offsets[1:] - 1] = 0  # a fiber's last point starts a step of no length
    steps[~np.isfinite(steps)] = 0
    near = gaps - np.sqrt(np.einsum("ij,ij->i", steps, steps)) <= np.nanmin(gaps)
    starts, steps = points[near].astype(float), steps[near].astype(float)
    # The distance to the path is convex along a step, so halving on its slope finds the least.
    low, high = np.zeros((len(starts), 1)), np.ones((len(starts), 1))
    for _ in range(24):
        share = (low + high) / 2
        places = starts + share * steps
        gaps, depths = _beside(places, path)
        rises = np.sum((places - path.at(depths)) * steps, axis=1, keepdims=True) > 0
        low, high = np.where(rises, low, share), np.where(rises, share, high)
    best = np.lexsort((depths, gaps.round(4)))[0]
    return float(gaps[best]), float(depths[best]), places[best]


def _nearest_ball(extent: Extent, drawn: Fibers, path: SurgicalPath) -> tuple[float, float]:
    centres, radii, _ = extent.balls(drawn)
    if not len(centres):
        return np.nan, np.nan
    gaps, depths = _beside(centres, path)
    if not (entered := gaps <= radii).any():
        best = np.argmin(gaps - radii)
        return float(gaps[best] - radii[best]), float(depths[best])
    offsets = centres[entered] - path.entry
    along = offsets @ path.direction
    half_chords = np.sqrt((radii[entered] ** 2 - np.sum(offsets**2, axis=1) + along**2).clip(0))
    return 0.0, float(max(np.min(along - half_chords), 0))


def _beside(points: np.ndarray, path: SurgicalPath) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's distance from the path, and the depth at which the path is nearest."""
    with np.errstate(invalid="ignore"):
        offsets = np.subtract(points.T, np.reshape(path.entry, (3, 1)), order="C", dtype=float)
        depths = (path.direction @ offsets).clip(0, path.length)
        for offset, way in zip(offsets, path.direction, strict=True):
            offset -= way * depths
        return np.sqrt(np.einsum("ij,ij->j", offsets, offsets)), depths
