"""Selecting fibers by the regions they pass, avoid or end in."""

from collections.abc import Iterable

import numpy as np

from fibseg._base.errors import InputError
from fibseg._base.jit import kernel
from fibseg.data.fibers import Fibers
from fibseg.data.regions import Region, Sphere
from fibseg.data.volume import Volume
from fibseg.tracts.voxels import cropped, first_crossings

SELECTING_ROLES = ("through", "not-through", "ends-in")


def select(fibers: Fibers, regions: Iterable[Region]) -> np.ndarray:
    """Find the fibers that satisfy every region.

    A fiber touches a region if any part of its path does, also between two of its points.

    Parameters
    ----------
    fibers : Fibers
        The fibers to choose from. Unusable ones are never chosen.
    regions : iterable of Region
        Places that a fiber must pass through, avoid or end in, as each one's role says. Lesions and
        regions that are switched off take no part.

    Returns
    -------
    ndarray of int
        The numbers of the fibers, in ascending order.

    Examples
    --------
    >>> import fibseg
    >>> fibers = fibseg.Fibers([[[x, 0, -30], [x, 0, 30]] for x in (-20, -18, 20)])
    >>> left = fibseg.Region(fibseg.Sphere((-20, 0, 0), radius=5))
    >>> fibseg.select(fibers, [left]).tolist()
    [0, 1]
    >>> stray = fibseg.Region(fibseg.Sphere((-18, 0, 30), radius=1), role="not-through")
    >>> fibseg.select(fibers, [left, stray]).tolist()
    [0]
    """
    kept = fibers.usable
    for region in regions:
        if region.role in SELECTING_ROLES:
            kept &= satisfies(fibers, region)
    return np.flatnonzero(kept)


def satisfies(fibers: Fibers, region: Region) -> np.ndarray:
    """Tell for each fiber whether it does what a selecting region asks."""
    if region.role == "ends-in":
        ends = _touches(_ends(fibers), region.shape)
        return ends[::2] | ends[1::2]
    return _touches(fibers, region.shape) != (region.role == "not-through")


def _ends(fibers: Fibers) -> Fibers:
    """Return both ends of each fiber as fibers of one point."""
    ends = np.full((len(fibers), 2, 3), np.nan, np.float32)
    rows = np.column_stack([fibers.offsets[:-1], fibers.offsets[1:] - 1])
    ends[fibers.counts > 0] = fibers.points[rows[fibers.counts > 0]]
    return Fibers.from_flat(ends.reshape(-1, 3), np.arange(2 * len(fibers) + 1))


def _touches(fibers: Fibers, shape: Sphere | Volume) -> np.ndarray:
    if isinstance(shape, Sphere):
        center = np.array(shape.center, float)
        return _touches_ball(fibers.points, fibers.offsets, center, float(shape.radius))
    if shape.data.ndim != 3:
        raise InputError(f"a region's mask has three axes, not {shape.data.ndim}")
    return first_crossings(fibers, cropped(shape)) >= 0


@kernel(inline="always")
def closest_on_step(points: np.ndarray, a: int, b: int, target: np.ndarray) -> tuple[float, float]:
    """Return the distance of a target to the step from row a to row b, and where, from 0 to 1."""
    along = square = 0.0
    for axis in range(3):
        step = np.float64(points[b, axis]) - points[a, axis]
        along += step * (target[axis] - points[a, axis])
        square += step * step
    share = min(max(along / square, 0.0), 1.0) if square > 0 else 0.0
    gap = 0.0
    for axis in range(3):
        step = np.float64(points[b, axis]) - points[a, axis]
        gap += (points[a, axis] + share * step - target[axis]) ** 2
    return np.sqrt(gap), share


@kernel()
def _touches_ball(
    points: np.ndarray, offsets: np.ndarray, center: np.ndarray, radius: float
) -> np.ndarray:
    touches = np.zeros(len(offsets) - 1, np.bool_)
    for fiber in range(len(touches)):
        for row in range(offsets[fiber], offsets[fiber + 1]):
            if closest_on_step(points, max(row - 1, offsets[fiber]), row, center)[0] <= radius:
                touches[fiber] = True
                break
    return touches
