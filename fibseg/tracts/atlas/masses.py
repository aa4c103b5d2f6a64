"""Telling from the signal whether a mass has pushed the fibers around it aside, and how far."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from fibseg.data.regions import Sphere
from fibseg.diffusion.orientations import Orientations
from fibseg.tracts.atlas.damage import MOST_MASSES
from fibseg.tracts.atlas.limits import LEAST_AMPLITUDE
from fibseg.tracts.registration import AROUND_MASS_MM, pushed, sample_indices

_SHALLOWEST_MM = 5.0
_BLUR_MM = 3.0  # smoothing spreads orientations about this far into a hollow
_MOST_HOLLOWS = 40
_FIBERS = 600
_CLEAR_GAIN = 1.2  # in amplitude; a push that gains less may only have found other fibers
_STEPS_MM = (4, 4, 4, 2, 2)


def hollows(orientations: Orientations, curves: np.ndarray) -> list[Sphere]:
    """Return the balls of brain without orientations that most of the curves run through."""
    grid = orientations.image.grid
    empty = orientations.brain.data & (orientations.peak.data < 2 * LEAST_AMPLITUDE)
    depth = ndimage.distance_transform_edt(np.pad(empty, 1), grid.voxel_size)[1:-1, 1:-1, 1:-1]
    radii = depth[depth >= _SHALLOWEST_MM]
    centres = grid.to_world(np.argwhere(depth >= _SHALLOWEST_MM))
    balls: list[Sphere] = []
    while len(radii) and len(balls) < _MOST_HOLLOWS:
        radius, centre = radii.max(), centres[radii.argmax()]
        balls.append(Sphere(tuple(centre), radius + _BLUR_MM))
        apart = np.linalg.norm(centres - centre, axis=1) > radius + radii + _BLUR_MM
        radii, centres = radii[apart], centres[apart]
    # The largest are often fluid, where the atlas expects no fibers.
    points = KDTree(curves.reshape(-1, 3), leafsize=512, balanced_tree=False)
    balls.sort(key=lambda ball: -len(points.query_ball_point(ball.center, ball.radius)))
    return balls[:MOST_MASSES]


def pushes_by_signal(
    curves: np.ndarray, orientations: Orientations, masses: list[Sphere]
) -> list[Sphere]:
    """Return the balls that, once opened, lay the curves clearly better along the signal."""
    pushes = []
    for mass in masses:
        if push := _best_push(curves, orientations, mass):
            pushes.append(push)
            curves = pushed(curves, push)
    return pushes


def _best_push(curves: np.ndarray, orientations: Orientations, mass: Sphere) -> Sphere | None:
    near = np.linalg.norm(curves - mass.center, axis=2) < mass.radius + AROUND_MASS_MM
    numbers = np.flatnonzero(near.any(axis=1))
    numbers = numbers[sample_indices(len(numbers), _FIBERS)]
    curves, near = curves[numbers], near[numbers]
    if not len(numbers):
        return None

    def amplitudes(moved: np.ndarray) -> np.ndarray:
        return orientations.amplitudes(moved[near], np.gradient(moved, axis=1)[near])

    def fit(ball: np.ndarray) -> float:
        if np.linalg.norm(ball[:3] - mass.center) > mass.radius or not 0 < ball[3] <= widest:
            return 0.0
        return float(amplitudes(pushed(curves, Sphere(tuple(ball[:3]), ball[3]))).mean())

    # A mass that destroys leaves the rest in place, so only the rest counts for not pushing.
    spared = orientations.peak.sample(curves[near]) > LEAST_AMPLITUDE
    unpushed = amplitudes(curves)[spared].sum() / max(spared.sum(), 1)
    widest = 1.5 * mass.radius
    best = max((np.r_[mass.center, share * widest] for share in (0.25, 0.5, 0.75, 1)), key=fit)
    if fit(best) <= unpushed:
        return None
    for step in _STEPS_MM:
        best = max(best + step * np.r_[np.zeros((1, 4)), np.eye(4), -np.eye(4)], key=fit)
    return Sphere(tuple(best[:3]), best[3]) if fit(best) > _CLEAR_GAIN * unpushed else None
