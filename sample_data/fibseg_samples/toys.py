"""The six toy sets of thesis 2.6. Sizes are those of its Table 2.4; the shapes follow its words."""

from collections.abc import Callable

import numpy as np

from fibseg._base.errors import InputError

Classes = list[np.ndarray]


def _arc(
    rng: np.random.Generator, count: int, radius: float, degrees: tuple[int, int], noise: float
) -> np.ndarray:
    angles = np.radians(np.linspace(*degrees, count, endpoint=False))
    return radius * np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, noise, (count, 2))


def _c_ellipse(rng: np.random.Generator) -> Classes:
    return [rng.normal((0.5, 0), (0.3, 0.12), (85, 2)), _arc(rng, 140, 1, (70, 290), 0.06)]


def _half_rings(rng: np.random.Generator) -> Classes:
    lower = _arc(rng, 109, 1, (180, 360), 0.07)
    return [_arc(rng, 160, 1, (0, 180), 0.07), np.add(lower, (1, 0.3))]


def _scattered(rng: np.random.Generator) -> Classes:
    angles, radii = rng.uniform(0, 2 * np.pi, 38), np.sqrt(rng.uniform(0.3, 1, (38, 1)))
    return [radii * np.c_[np.cos(angles), np.sin(angles)], rng.normal(0, 0.14, (94, 2))]


def _two_rings(rng: np.random.Generator) -> Classes:
    return [_arc(rng, 165, 1, (0, 360), 0.04), _arc(rng, 161, 0.45, (0, 360), 0.04)]


def _two_gaussians(rng: np.random.Generator) -> Classes:
    return [rng.normal(centre, 0.1, (500, 2)) for centre in ((0, 0), (0.33, 0.25))]


def _five_gaussians(rng: np.random.Generator) -> Classes:
    return [rng.normal(centre, 0.1, (200, 8)) for centre in rng.uniform(0, 1, (5, 8))]


_MAKERS: dict[str, Callable[[np.random.Generator], Classes]] = {
    "c-ellipse": _c_ellipse,
    "half-rings": _half_rings,
    "scattered": _scattered,
    "two-rings": _two_rings,
    "2D2K": _two_gaussians,
    "8D5K": _five_gaussians,
}
TOYS = tuple(_MAKERS)


def make_toy(name: str, *, random_state: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return the table of one of `TOYS`, an object a row, and each object's true class."""
    if name not in _MAKERS:
        raise InputError(f"there is no toy set {name!r}", way_out=f"choose from {', '.join(TOYS)}")
    classes = _MAKERS[name](np.random.default_rng(random_state))
    return np.vstack(classes), np.repeat(np.arange(len(classes)), list(map(len, classes)))
