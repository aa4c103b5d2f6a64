"""Find the branch of a tract that a stray fiber runs in.

A branch shares most of its course with the tract, so whole fibers cannot tell the two apart. One
place can: there, the branch's fibers pass through a ball, with an empty shell around it.
"""

from typing import NamedTuple

import numpy as np

from fibseg._base.jit import kernel

_RADII = np.arange(2.0, 12.5, 0.5)  # mm
_SHELL = 2.5  # mm
_CLEAR = 0.25  # the most fibers in a shell that counts as empty, for each in its ball
_LARGEST_SHARE = 0.3  # of a tract; more fibers are its trunk
_LARGEST_CLICKED_SHARE = 0.45
_AROUND_CLICK = 10.0  # mm along which a clicked branch is followed to where it is clearest
_CLICK_RADIUS = 4.0  # mm; the ball around a click that no empty shell surrounds
_LARGEST_BALL_SHARE = 0.15  # the largest share of a tract in that ball


class Ball(NamedTuple):
    centre: np.ndarray
    radius: float
    clear: bool  # whether its shell is empty


def branch_of(stray: np.ndarray, tract: np.ndarray, click: np.ndarray | None) -> Ball | None:
    """Return a ball through which only the stray's branch passes, if it runs in one.

    ``tract`` holds a sample of the tract's curves. Without a click, the whole stray is searched.
    """
    places, largest = stray, _LARGEST_SHARE
    if click is not None:
        near = np.linalg.norm(stray - click, axis=1) < _AROUND_CLICK
        places, largest = np.vstack([click, stray[near]], dtype=np.float32), _LARGEST_CLICKED_SHARE
    passing = passing_distances(tract, places)
    inside = _counts_within(passing, _RADII)
    shell = _counts_within(passing, _RADII + _SHELL) - inside
    # One fiber is added to each shell, so that a ball around a single fiber does not seem clear.
    leak = np.where(inside <= largest * len(tract), (shell + 1) / np.maximum(inside, 1), np.inf)
    if (clear := leak <= _CLEAR).any():
        # The smallest clear ball at each place: a larger one would hold the next branch too.
        rising = np.diff(leak.clip(max=2), axis=1, append=np.inf) > 0
        smallest = (clear & rising).argmax(axis=1)
        # Near its tips a branch is in twigs, and near its root it runs with sound fibers.
        found = np.flatnonzero(clear.any(axis=1))
        place = found[np.argsort(inside[found, smallest[found]], kind="stable")[len(found) // 2]]
        return Ball(places[place], _RADII[smallest[place]], True)
    if click is not None and np.mean(passing[0] < _CLICK_RADIUS) <= _LARGEST_BALL_SHARE:
        return Ball(places[0], _CLICK_RADIUS, False)
    return None


def _counts_within(distances: np.ndarray, radii: np.ndarray) -> np.ndarray:
    return np.array([np.searchsorted(row, radii) for row in np.sort(distances, axis=1)])


@kernel(fastmath=True)
def passing_distances(curves: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return, with a row for each place, how near to it each curve passes."""
    result = np.empty((len(places), len(curves)), np.float32)
    for fiber, curve in enumerate(curves):
        for row, place in enumerate(places):
            least = np.float32(np.finfo(np.float32).max)
            for point in range(len(curve) - 1):
                along = length = square = np.float32(0)
                for axis in range(3):
                    step = curve[point + 1, axis] - curve[point, axis]
                    offset = place[axis] - curve[point, axis]
                    along, length, square = (
                        along + step * offset,
                        length + step**2,
                        square + offset**2,
                    )
                share = min(max(along / (length + np.float32(1e-9)), np.float32(0)), np.float32(1))
                least = min(least, square - share * (along + along - share * length))
            result[row, fiber] = np.sqrt(max(least, np.float32(0)))
    return result
