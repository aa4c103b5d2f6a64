"""Where a brain holds no fibers although it should: masses, and gaps in a tract's course."""

import numpy as np
from scipy import ndimage

from fibseg.data.regions import Sphere
from fibseg.data.volume import Volume

MOST_MASSES = 3

_GAP_MM = 10.0  # a shorter empty stretch can be a flaw of the alignment
_SMALLEST_MASS_MM = 7.0  # in radius


def gaps_in(curves: np.ndarray, empty: np.ndarray) -> np.ndarray:
    """Return which of the curves' ``empty`` points lie in long stretches, away from their ends."""
    margin = curves.shape[1] // 8
    inner = np.zeros_like(empty)
    inner[:, margin:-margin] = empty[:, margin:-margin]
    stretches, _ = ndimage.label(inner, [[0, 0, 0], [1, 1, 1], [0, 0, 0]])
    steps = np.linalg.norm(np.gradient(curves, axis=1), axis=2)
    return inner & (np.bincount(stretches.ravel(), steps.ravel())[stretches] >= _GAP_MM)


def masses_of(lesion: Volume) -> list[Sphere]:
    """Return a ball of the same volume for each of the largest pieces of a lesion."""
    pieces, _ = ndimage.label(lesion.data)
    volumes = np.bincount(pieces.ravel())[1:] * lesion.grid.voxel_size.prod()
    radii = np.cbrt(volumes * 3 / (4 * np.pi))
    return [
        Sphere(tuple(lesion.grid.to_world(np.argwhere(pieces == n + 1).mean(axis=0))), radii[n])
        for n in np.argsort(-radii)[:MOST_MASSES]
        if radii[n] >= _SMALLEST_MASS_MM
    ]
