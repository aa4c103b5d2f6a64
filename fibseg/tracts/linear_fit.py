"""Streamline-based linear registration (Garyfallidis et al. 2015).

The cost and the parameters are those of dipy's, and the tests compare the two. Ours knows the
cost's gradient, for which dipy compares all fibers once more for each parameter.
"""

from collections.abc import Sequence

import numpy as np
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from fibseg._base.jit import kernel

Bounds = Sequence[tuple[float, float]]

# Shifts in mm and turns in degrees; then scales and shears.
RIGID: Bounds = [(-50, 50)] * 3 + [(-60, 60)] * 3
AFFINE: Bounds = [*RIGID, *[(0.6, 1.6)] * 3, *[(-0.2, 0.2)] * 3]

_UNMOVED = np.array([0.0] * 6 + [1] * 3 + [0] * 3)
_NUDGE = 1e-6


def linear_fit(moving: np.ndarray, fixed: np.ndarray, bounds: Bounds) -> np.ndarray:
    """Return the matrix that lays the moving fibers on the fixed ones. It turns about the origin.

    Both are (N, n, 3) arrays with the same number of points.
    """
    from scipy import optimize  # slow to import

    count = len(bounds)
    both_ways = np.concatenate([fixed, fixed[:, ::-1]])
    columns = np.ascontiguousarray(both_ways.transpose(1, 2, 0), np.float32)
    points = np.concatenate([moving, np.ones((*moving.shape[:2], 1))], axis=2)
    own, others = np.arange(len(moving)), np.arange(len(fixed))
    shares = np.r_[np.full(len(own), 1 / len(own)), np.full(len(others), 1 / len(others))]
    shares = shares[:, None] / moving.shape[1]

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the bundle minimum distance, and its gradient."""
        matrix, *nudged = _matrices(parameters + _NUDGE * np.eye(count + 1, count, -1))
        moved = points @ matrix.T
        gaps = np.zeros((len(moving), len(both_ways)), np.float32)
        _add_gaps(moved.astype(np.float32), columns, gaps)
        partner, way = np.divmod(gaps.reshape(-1, len(fixed)).argmin(axis=0), 2)
        first = np.r_[own, partner]
        rays = moved[first] - both_ways[np.r_[gaps.argmin(axis=1), others + way * len(fixed)]]
        lengths = np.sqrt(np.einsum("fpa,fpa->fp", rays, rays)) + 1e-12
        total = float((shares * lengths).sum())
        slopes = (rays * (shares / lengths)[..., None]).reshape(-1, 3).T
        by_entry = total / 2 * slopes @ points[first].reshape(-1, 4)
        return total**2 / 4, ((nudged - matrix) * by_entry).sum(axis=(1, 2)) / _NUDGE

    options = {"maxiter": 40, "ftol": 1e-4}
    found = optimize.minimize(cost, _UNMOVED[:count], jac=True, bounds=bounds, options=options)
    matrix = _matrices(found.x[None])[0]
    return from_matvec(matrix[:, :3], matrix[:, 3])


def _matrices(parameters: np.ndarray) -> np.ndarray:
    """Return the top three rows of the matrix of each row of parameters."""
    whole = np.tile(_UNMOVED, (len(parameters), 1))
    whole[:, : parameters.shape[1]] = parameters
    shears = np.tile(np.eye(3), (len(whole), 1, 1))
    shears[:, [0, 0, 1], [1, 2, 2]] = whole[:, 9:]
    turns = Rotation.from_euler("xyz", whole[:, 3:6], degrees=True).as_matrix()
    return np.concatenate([turns @ shears * whole[:, None, 6:9], whole[:, :3, None]], axis=2)


@kernel(fastmath=True)
def _add_gaps(fibers: np.ndarray, columns: np.ndarray, gaps: np.ndarray) -> None:
    """Add up the distances between like-numbered points. The other fibers are the last axis."""
    for fiber in range(len(fibers)):
        for point in range(len(columns)):
            x, y, z = fibers[fiber, point, 0], fibers[fiber, point, 1], fibers[fiber, point, 2]
            for other in range(columns.shape[2]):
                dx, dy = columns[point, 0, other] - x, columns[point, 1, other] - y
                dz = columns[point, 2, other] - z
                gaps[fiber, other] += np.sqrt(dx * dx + dy * dy + dz * dz)
