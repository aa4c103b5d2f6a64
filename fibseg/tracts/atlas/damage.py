"""Where a brain holds no fibers although it should: masses, and gaps in a tract's course."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from fibseg.data.regions import Sphere
from fibseg.data.volume import Volume

if TYPE_CHECKING:
    from fibseg.diffusion.orientations import Orientations

CUTOFF = 0.08  # of the amplitude of parallel fibers; below it the signal supports no direction

_GAP_MM = 10.0  # a shorter empty stretch can be a flaw of the alignment
_MOST_MASSES = 3
_SMALLEST_MASS_MM = 7.0  # in radius
_BLUR_MM = 3.0  # denoising spreads orientations about this far into a hollow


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
        for n in np.argsort(-radii)[:_MOST_MASSES]
        if radii[n] >= _SMALLEST_MASS_MM
    ]


def hollows(orientations: "Orientations") -> list[Sphere]:
    """Return the largest balls of brain without orientations: masses, or wide ventricles."""
    grid = orientations.image.grid
    empty = orientations.brain.data & (orientations.peak.data < 2 * CUTOFF)
    depth = ndimage.distance_transform_edt(np.pad(empty, 1), grid.voxel_size)[1:-1, 1:-1, 1:-1]
    radii = depth[depth >= _SMALLEST_MASS_MM]
    centres = grid.to_world(np.argwhere(depth >= _SMALLEST_MASS_MM))
    balls: list[Sphere] = []
    while len(radii) and len(balls) < _MOST_MASSES:
        radius, centre = radii.max(), centres[radii.argmax()]
        balls.append(Sphere(tuple(centre), radius + _BLUR_MM))
        apart = np.linalg.norm(centres - centre, axis=1) > radius + radii + _BLUR_MM
        radii, centres = radii[apart], centres[apart]
    return balls
