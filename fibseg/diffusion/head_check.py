"""Telling from the large tracts whether a header turns the head upside down or back to front.

A sketch of the white matter, a few dozen places with the way that fibers run there, is fitted to
the tensors in each of the four postures. The sketch is symmetric: it cannot tell left from right.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from fibseg.diffusion._sampling import coarsened
from fibseg.diffusion.tensors import Tensors

# The right half in round MNI millimetres, each place with its fibers' direction.
_SKETCH = [
    ((3, 26, 6), (1, 0, 0)),  # corpus callosum, from genu to splenium
    ((3, 10, 22), (1, 0, 0)),
    ((3, -10, 26), (1, 0, 0)),
    ((3, -26, 24), (1, 0, 0)),
    ((3, -38, 14), (1, 0, 0)),
    ((16, 38, 6), (1, 2, 0)),  # forceps minor and major
    ((20, -50, 20), (3, -4, 0)),
    ((16, -10, 36), (1, 0, 2)),  # callosal radiation
    ((16, 16, 30), (2, 1, 3)),
    ((8, 0, 34), (0, 1, 0)),  # cingulum
    ((8, -24, 36), (0, 1, 0)),
    ((18, 12, 8), (1, 2, 1)),  # internal capsule, anterior and posterior limb
    ((22, -14, 8), (1, 0, 4)),
    ((26, -18, 26), (0, 0, 1)),  # corona radiata
    ((20, -22, 50), (0, 0, 1)),
    ((24, 28, 4), (0, 1, 0)),
    ((14, -18, -12), (2, 1, 4)),  # cerebral peduncle, brainstem and middle cerebellar peduncle
    ((5, -34, -28), (0, 1, 4)),
    ((18, -40, -36), (1, -2, 0)),
    ((40, -34, -4), (0, 1, 0)),  # sagittal stratum and optic radiation
    ((34, -58, 4), (1, 4, 0)),
    ((26, -76, 2), (1, 3, 0)),
    ((44, -16, -16), (0, 2, -1)),  # inferior longitudinal fasciculus
    ((32, 2, -8), (-1, 3, 0)),  # inferior fronto-occipital fasciculus
    ((36, -20, 30), (0, 1, 0)),  # superior longitudinal and arcuate fasciculus
    ((38, -46, 18), (0, 0, 1)),
]
_BRAIN_MIDDLE = np.array([0, -20, 10])
_BRAIN_WIDTH = 128  # mm, without the outermost hundredth on each side

UPRIGHT = "upright"
_POSTURES = {
    UPRIGHT: (1, 1, 1),
    "upside down": (1, 1, -1),
    "back to front": (1, -1, 1),
    "upside down and back to front": (1, -1, -1),
}
_LEAST_EXTENT = 40  # mm along each axis
_GOOD_FIT = 0.4
_SURE_FIT = 0.55  # far above what a wrong posture reaches
_CLEAR_LEAD = 1.15


def find_posture(tensors: Tensors) -> str | None:
    """Return how the header lays the head, such as "upright" or "upside down", if that is clear."""
    fits = posture_fits(tensors)
    best = max(fits, key=fits.__getitem__, default=UPRIGHT)
    if fits.get(best, 0) <= _GOOD_FIT:
        return None
    return best if best == UPRIGHT or fits[best] > _CLEAR_LEAD * fits[UPRIGHT] else None


def posture_fits(tensors: Tensors) -> dict[str, float]:
    """Rate the postures from 0 to 1, until one fits for sure. Only a person's brain is rated."""
    if len(tensors.fa) < 1000:
        return {}
    places = tensors.inside.grid.to_world(np.argwhere(tensors.inside.data))
    low, high = np.percentile(places, [1, 99], axis=0)
    if (high - low).min() < _LEAST_EXTENT or not 0.5 < (high - low)[0] / _BRAIN_WIDTH < 1.4:
        return {}
    sketch = _Sketch(tensors, places.mean(axis=0), (high - low)[0] / _BRAIN_WIDTH)
    fits = {}
    for name, signs in _POSTURES.items():
        fits[name] = sketch.fit(np.array(signs))
        if fits[name] > _SURE_FIT:
            break
    return fits


class _Sketch:
    """A placing of the sketch has nine numbers: a turn, a shift, and a stretch along each axis."""

    _SPREAD = np.array([0.25, 0.08, 0.1, 3, 6, 10, 0.04, 0.05, 0.05])

    def __init__(self, tensors: Tensors, middle: np.ndarray, size: float) -> None:
        self._middle, self._size = middle, size
        x, y, z = tensors.main_direction.T
        strength = np.clip((tensors.fa - 0.1) / 0.3, 0, 1)
        dyads = (x * x - 1 / 3, y * y - 1 / 3, z * z - 1 / 3, x * y, x * z, y * z)
        images = [coarsened(tensors.image(strength * d).stored_as_ras(), 4, 2) for d in dyads]
        self._grid = images[0].grid
        # The empty rim stands for all that lies outside the box.
        self._dyads = np.pad(np.stack([each.data for each in images], -1), [(1, 1)] * 3 + [(0, 0)])
        places, directions = np.array(_SKETCH, float).swapaxes(0, 1)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        self._places = np.vstack([places, places * [-1, 1, 1]]) - _BRAIN_MIDDLE
        self._directions = np.vstack([directions, directions * [-1, 1, 1]])

    def fit(self, signs: np.ndarray) -> float:
        """Draw placings at random, each round nearer to the best of the last."""
        random = np.random.default_rng(0)
        mean, spread = np.zeros(9), self._SPREAD
        for count in (800, 300, 200, 150, 150, 150, 150):
            placings = np.clip(
                random.normal(mean, spread, (count, 9)), *np.outer([-3, 3], self._SPREAD)
            )
            scores = self._scores(placings, signs)
            best = placings[np.argsort(scores)[-15:]]
            mean, spread = best.mean(axis=0), best.std(axis=0) + 0.05 * self._SPREAD
        return float(scores.max())

    def _scores(self, placings: np.ndarray, signs: np.ndarray) -> np.ndarray:
        turns = Rotation.from_rotvec(placings[:, :3]).as_matrix() * signs
        places = (self._places * self._size * (1 + placings[:, None, 6:])) @ turns
        voxels = self._grid.to_voxels(places + placings[:, None, 3:6] + self._middle)
        i, j, k = np.moveaxis(
            np.rint(voxels + 1).astype(int).clip(0, np.add(self._grid.shape, 1)), -1, 0
        )
        x, y, z = np.moveaxis(self._directions @ turns, -1, 0)
        xx, yy, zz, xy, xz, yz = np.moveaxis(self._dyads[i, j, k], -1, 0)
        along = xx * x * x + yy * y * y + zz * z * z + 2 * (xy * x * y + xz * x * z + yz * y * z)
        return 1.5 * along.mean(axis=1)
