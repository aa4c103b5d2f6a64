"""Cutting fibers short at a plane or a region."""

import numpy as np

from fibseg.data.fibers import Fibers
from fibseg.data.regions import Region, Sphere
from fibseg.data.volume import Volume
from fibseg.tracts.selection import satisfies

_STEP_MM = 0.25  # a cut falls within this of the region's surface


def cut_at_plane(fibers: Fibers, point: np.ndarray, normal: np.ndarray) -> dict[int, np.ndarray]:
    """Return, by number, what is left of the fibers that reach the side to which ``normal`` points.

    Each keeps its longest stretch on the other side, which may be no point at all.
    """
    left = {}
    for number, line in enumerate(fibers):
        if ((line - point) @ normal > 0).any():
            places = _fine_places(line)
            left[number] = _longest(line, places, (_at(line, places) - point) @ normal <= 0)
    return left


def cut_at_region(fibers: Fibers, shape: Sphere | Volume) -> dict[int, np.ndarray]:
    """Return, by number, the longest stretch outside the region of each fiber that enters it."""
    left = {}
    for number in np.flatnonzero(satisfies(fibers, Region(shape))).tolist():
        line = fibers[number]
        places = _fine_places(line)
        if (inside := contains(shape, _at(line, places))).any():
            left[number] = _longest(line, places, ~inside)
    return left


def contains(shape: Sphere | Volume, points: np.ndarray) -> np.ndarray:
    """Tell for each point whether it lies in a sphere, or in a voxel of a mask."""
    if isinstance(shape, Sphere):
        return np.linalg.norm(points - shape.center, axis=1) <= shape.radius
    inside = shape.grid.contains(points)
    voxels = np.floor(shape.grid.to_voxels(points[inside]) + 0.5).astype(int)
    inside[inside] = shape.data[tuple(voxels.T)] != 0
    return inside


def _arc(line: np.ndarray) -> np.ndarray:
    return np.append(0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum())


def _fine_places(line: np.ndarray) -> np.ndarray:
    arc = _arc(line)
    return np.union1d(arc, np.arange(0, arc[-1], _STEP_MM))


def _at(line: np.ndarray, places: np.ndarray) -> np.ndarray:
    arc = _arc(line)
    return np.column_stack([np.interp(places, arc, axis) for axis in line.T])


def _longest(line: np.ndarray, places: np.ndarray, kept: np.ndarray) -> np.ndarray:
    if not kept.any():
        return line[:0]
    starts, stops = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2).T
    longest = np.argmax(places[stops - 1] - places[starts])
    first, last, arc = places[starts[longest]], places[stops[longest] - 1], _arc(line)
    return _at(line, np.unique([first, *arc[(first < arc) & (arc < last)], last]))
