"""Where the phantom's bundles run, in RAS+ millimetres."""

import numpy as np
from scipy.interpolate import CubicSpline

from fibseg.data.fibers import Fibers

# A course is a row of stations (x, y, z, half width, half thickness), and the axis of its width.
_X, _Y, _Z = np.eye(3)
_ACROSS = {
    "Corpus callosum": (
        _Y,
        [(-22, -6, 52, 26, 4), (-19, -6, 34, 21, 4), (-12, -6, 21, 19, 4), (0, -6, 17, 18, 4)],
    ),
    "Forceps minor": (
        _Z,
        [(-18, 62, 10, 10, 4), (-15, 46, 7, 7, 4), (-8, 33, 6, 5, 4), (0, 30, 6, 5, 4)],
    ),
    "Forceps major": (
        _Z,
        [(-20, -76, 4, 10, 5), (-18, -60, 7, 7, 4), (-10, -46, 9, 5, 4), (0, -42, 9, 5, 4)],
    ),
}
_ON_THE_RIGHT = {
    "Corticospinal tract": (
        _Y,
        [
            (7, -18, -62, 4, 3.5),
            (8, -15, -40, 5, 4),
            (16, -11, -16, 6, 4),
            (25, -9, 6, 7, 4),
            (30, -10, 28, 11, 4),
            (35, -12, 48, 17, 4),
        ],
    ),
    "Cingulum": (
        _X,
        [
            (7.5, 44, 20, 2.5, 3.5),
            (7.5, 24, 31, 2.5, 3.5),
            (7.5, -6, 35, 2.5, 3.5),
            (7.5, -36, 31, 2.5, 3.5),
            (7.5, -56, 22, 2.5, 3.5),
        ],
    ),
    "Inferior longitudinal fasciculus": (
        _Z,
        [(44, 14, -26, 6, 5), (41, -10, -18, 4, 4), (38, -40, -10, 4, 4), (33, -68, -4, 8, 4)],
    ),
    "Uncinate fasciculus": (
        _X,
        [
            (33, 50, -5, 6, 4),
            (29, 35, -5, 4, 4),
            (27, 20, -5, 4, 4),
            (27, 11, -14, 4, 3.5),
            (28, 20, -26, 4, 4),
        ],
    ),
}
_ARCUATE = (
    _X,
    [
        (-43, 30, 17, 6, 5),
        (-43, 8, 24, 4, 4),
        (-44, -22, 25, 4, 4),
        (-46, -43, 15, 4, 4),
        (-52, -38, 0, 4, 4),
        (-55, -18, -6, 4, 5),
    ],
)
_ASLANT = (  # crosses the arcuate at right angles
    _Y,
    [(-27, 24, 47, 5, 4), (-35, 17, 35, 4, 4), (-43, 12, 23, 4, 4), (-55, 9, 7, 5, 4)],
)
_MIRROR = np.array([-1, 1, 1, 1, 1])
_FIBERS, _POINTS = 300, 120


def true_fibers() -> Fibers:
    """Return the fibers that the phantom is drawn from, with one group a bundle."""
    courses = {}
    for name, (axis, half) in _ACROSS.items():
        courses[name] = axis, np.vstack([half, np.array(half[-2::-1]) * _MIRROR])
    for name, (axis, stations) in _ON_THE_RIGHT.items():
        courses[f"{name} left"] = axis, np.array(stations) * _MIRROR
        courses[f"{name} right"] = axis, np.array(stations)
    courses["Arcuate fasciculus left"] = _ARCUATE[0], np.array(_ARCUATE[1])
    courses["Frontal aslant tract left"] = _ASLANT[0], np.array(_ASLANT[1])
    fibers = Fibers(line for course in courses.values() for line in _spread(*course))
    fibers.groups = dict(zip(courses, np.arange(len(fibers)).reshape(-1, _FIBERS), strict=True))
    return fibers


def _spread(axis: np.ndarray, stations: np.ndarray) -> np.ndarray:
    """Fill the course's elliptic cross-section evenly with fibers."""
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(stations[:, :3], axis=0), axis=1))]
    spline, places = (
        CubicSpline(along, stations, bc_type="natural"),
        np.linspace(0, along[-1], _POINTS),
    )
    middle, width, thickness = np.split(spline(places), [3, 4], axis=1)
    normal = np.cross(spline(places, 1)[:, :3], axis)
    normal /= np.linalg.norm(normal, axis=1, keepdims=True)
    numbers = np.arange(_FIBERS)[:, None, None] + 0.5
    radius, turn = np.sqrt(numbers / _FIBERS), numbers * np.pi * (3 - np.sqrt(5))
    return middle + radius * (np.cos(turn) * width * axis + np.sin(turn) * thickness * normal)
