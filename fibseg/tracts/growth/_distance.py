"""How alike two fibers are, for the purposes of a tract.

The distance is the `max` MCPD plus about a third of the distance between the ends. So a fragment
is unlike the long fiber that it runs along, and so is a fiber that turns off near its end.
"""

import numpy as np

from fibseg._base.jit import kernel
from fibseg.tracts.mcpd import distance_matrix, listed_distances
from fibseg.tracts.neighbours import end_distance, point_distance

POINTS = 20
_END_WEIGHT = 0.35
_CENTRE_WEIGHT = 0.5  # MCPD is hardly ever below this part of the distance between the centres


class Shapes:
    """Fibers as an array of shape (fibers, `POINTS`, 3)."""

    def __init__(self, curves: np.ndarray) -> None:
        self.curves, self._marks = curves, _ends_and_centres(curves)

    def __len__(self) -> int:
        return len(self.curves)

    def around(self, fiber: int, limit: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the fibers within this distance of one, and their distances."""
        near = np.flatnonzero(self.rough_distances(np.array([fiber]), limit) < limit)
        one = self.curves[fiber][None]
        found = listed_distances(one, self.curves, near[None], distance="max")
        _add_ends(found, self._marks[[fiber]], self._marks[near])
        return near[found[0] < limit], found[found < limit]

    def rough_distances(self, fibers: np.ndarray, limit: float) -> np.ndarray:
        """Return a quick low estimate of every fiber's distance to the nearest of a few.

        One that is not below the limit may be infinite.
        """
        return _rough_distances(self._marks, self._marks[fibers], limit)


def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the distances of all curves of a to all of b."""
    matrix = distance_matrix(a, b, distance="max")
    _add_ends(matrix, _ends_and_centres(a), _ends_and_centres(b))
    return matrix


@kernel()
def _ends_and_centres(curves: np.ndarray) -> np.ndarray:
    marks = np.zeros((len(curves), 3, 3), np.float32)
    for fiber in range(len(curves)):
        for axis in range(3):
            marks[fiber, 0, axis] = curves[fiber, 0, axis]
            marks[fiber, 1, axis] = curves[fiber, -1, axis]
            for point in range(curves.shape[1]):
                marks[fiber, 2, axis] += curves[fiber, point, axis] / curves.shape[1]
    return marks


@kernel()
def _add_ends(matrix: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    for row in range(len(a)):
        for column in range(len(b)):
            matrix[row, column] += _END_WEIGHT * end_distance(a[row], b[column])


@kernel()
def _rough_distances(marks: np.ndarray, targets: np.ndarray, limit: float) -> np.ndarray:
    result = np.full(len(marks), np.inf, np.float32)
    for fiber in range(len(marks)):
        for target in range(len(targets)):
            rough = _CENTRE_WEIGHT * point_distance(marks[fiber, 2], targets[target, 2])
            if rough < min(limit, result[fiber]):
                rough += _END_WEIGHT * end_distance(marks[fiber], targets[target])
                result[fiber] = min(result[fiber], rough)
    return result
