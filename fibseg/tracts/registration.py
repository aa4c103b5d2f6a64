"""Laying one tractogram on another.

A linear fit comes first, and then a smooth warp. Fibers are (N, n, 3) arrays of evenly spaced
points.
"""

from collections.abc import Sequence
from functools import cache, partial
from itertools import product

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from fibseg._base.progress import report
from fibseg._base.threads import thread_map
from fibseg.data.regions import Sphere
from fibseg.data.volume import Volume
from fibseg.tracts.linear_fit import AFFINE, RIGID, Bounds, linear_fit
from fibseg.tracts.mcpd import as_fibers, distance_matrix, resample
from fibseg.tracts.neighbours import NeighbourIndex, nearest
from fibseg.tracts.sampling import channels_at

_STAGE = "Aligning the tractograms"
_LANDMARKS = 200  # fibers a side in the linear fit, whose cost is their square
_LANDMARK_SPACING_MM = 8
_COUNTERPART_MM = 12  # a landmark farther than this from all others has no counterpart
_WARP_FIBERS = 3000
_WARP_WIDTHS_MM = (30, 30, 20, 20, 15, 15)
_CELL_MM = 5
_FIELD_MM = 130  # from the middle to the edge of the warp's field

# Between healthy brains, a fiber's nearest counterpart is typically closer than this.
USUAL_GAP_MM = 5.0
AROUND_MASS_MM = 15  # the fibers this near to a mass tell whether it pushes


def warped(moving: np.ndarray, fixed: np.ndarray, lesion: Volume | None = None) -> np.ndarray:
    """Bend the moving fibers by smooth fields, ever finer, toward their nearest fixed ones.

    They have twice as many steps as the fixed ones. Fibers within a ``lesion`` pull nothing.
    """
    result, targets = moving, NeighbourIndex(fixed)
    others = fixed[sample_indices(len(fixed), _WARP_FIBERS)]
    for done, width in enumerate(_WARP_WIDTHS_MM):
        report(_STAGE, (2 + done / len(_WARP_WIDTHS_MM)) / 3)
        moving = np.ascontiguousarray(result[:, ::2])
        own = moving[sample_indices(len(moving), _WARP_FIBERS)]
        forth, own_gaps = _pulls(own, targets)
        back, other_gaps = _pulls(others, NeighbourIndex(moving))
        gaps = np.concatenate([own_gaps, other_gaps]) / typical_gap(own_gaps, other_gaps)
        # A pair that lies much farther apart than is typical is probably no true match.
        trust = np.repeat(np.exp(-((gaps / 2) ** 2)), moving.shape[1])
        places = np.concatenate([own, others + back]).reshape(-1, 3)
        pulls = np.concatenate([forth, -back]).reshape(-1, 3)
        if lesion is not None:
            trust[lesion.sample(places + pulls) > 0.5] = 0
        middle = np.median(places[trust >= np.median(trust)], axis=0)
        result = shifted(result, smoothed_field(places, pulls, trust, width, middle))
    return result


def shifted(fibers: np.ndarray, field: Volume) -> np.ndarray:
    return (fibers + channels_at(field, fibers)).astype(np.float32, copy=False)


def sample_indices(count: int, size: int) -> np.ndarray:
    """Return up to ``size`` sorted numbers below ``count``, at random but always the same."""
    return np.sort(np.random.default_rng(0).permutation(count)[:size])


def typical_gap(forth: np.ndarray, back: np.ndarray) -> float:
    """Return how far counterparts lie apart, from the nearest distances in both directions."""
    # Take the lower median, since either tractogram may hold fibers that the other lacks.
    return float(np.clip(min(np.median(forth), np.median(back)), 1, USUAL_GAP_MM))


def affine_between(moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Return the matrix of a linear fit: rigid from three starts, then affine.

    Give it `landmarks`. That fit pulls every fiber toward some other, so a part that one
    side lacks would bend the result. It therefore gets only the fibers that have a counterpart.
    """
    centred = _shift(fixed.mean(axis=(0, 1)) - moving.mean(axis=(0, 1)))
    shifts = [_shift(np.array(step)) @ centred for step in product(range(-36, 37, 12), repeat=3)]
    misfits = thread_map(partial(_misfit, moving, fixed), shifts)
    starts = np.eye(4), _registered(moving, fixed, centred, RIGID), shifts[np.argmin(misfits)]
    fits: list[np.ndarray] = []
    for start in starts:
        report(_STAGE, len(fits) / 6)
        fits.append(_refined(moving, fixed, start, RIGID))
    matrix = min(fits, key=lambda fit: _misfit(moving, fixed, fit))
    report(_STAGE, 1 / 2)
    return _refined(moving, fixed, _refined(moving, fixed, matrix, RIGID), AFFINE)


def faces_backward(moving: np.ndarray, fixed: np.ndarray) -> bool:
    """Tell whether aligned `landmarks` would fit better half turned, as when LPS is read as RAS."""
    to_beat = 0.95 * _misfit(moving, fixed, np.eye(4))
    for signs in ([-1, -1, 1], [-1, 1, -1], [1, -1, -1]):
        turn = np.diag([*signs, 1.0])
        shift = _shift(
            fixed.mean(axis=(0, 1))
            - apply_affine(turn, moving).astype(np.float32).mean(axis=(0, 1))
        )
        turned = _refined(moving, fixed, _registered(moving, fixed, shift @ turn, RIGID), AFFINE)
        if _misfit(moving, fixed, turned) < to_beat:
            return True
    return False


def _shift(by: np.ndarray) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, 3] = by
    return matrix


def _gaps(moving: np.ndarray, fixed: np.ndarray, matrix: np.ndarray) -> list[np.ndarray]:
    distances = distance_matrix(apply_affine(matrix, moving).astype(np.float32), fixed)
    return [distances.min(axis=1), distances.min(axis=0)]


def _misfit(moving: np.ndarray, fixed: np.ndarray, matrix: np.ndarray) -> float:
    return sum(np.minimum(gaps, _COUNTERPART_MM).mean() for gaps in _gaps(moving, fixed, matrix))


def _refined(
    moving: np.ndarray, fixed: np.ndarray, matrix: np.ndarray, bounds: Bounds
) -> np.ndarray:
    own, others = (gaps < _COUNTERPART_MM for gaps in _gaps(moving, fixed, matrix))
    if not own.any():
        return matrix
    better = _registered(moving[own], fixed[others], matrix, bounds)
    return min(matrix, better, key=lambda fit: _misfit(moving, fixed, fit))


def _registered(
    moving: np.ndarray, fixed: np.ndarray, start: np.ndarray, bounds: Bounds
) -> np.ndarray:
    centre = fixed.mean(axis=(0, 1))  # so that turns and scales are about the brain's middle
    start = _shift(-centre) @ start
    return _shift(centre) @ linear_fit(apply_affine(start, moving), fixed - centre, bounds) @ start


def landmarks(fibers: np.ndarray) -> np.ndarray:
    """Return typical long fibers, spread over the brain whatever the bundles' sizes."""
    fibers = fibers[sample_indices(len(fibers), 4000)]
    lengths = np.linalg.norm(np.diff(fibers, axis=1), axis=2).sum(axis=1)
    fibers = fibers[lengths >= min(40, np.median(lengths))]
    distances = distance_matrix(fibers)
    near = distances < _LANDMARK_SPACING_MM
    crowd, free = near.sum(axis=1), np.ones(len(fibers), bool)
    chosen: list[int] = []
    for number in np.argsort(-crowd, kind="stable"):
        if free[number] and len(chosen) < _LANDMARKS:
            chosen.append(number)
            free &= ~near[number]
    return resample(as_fibers(fibers[chosen]), 10)


def pushes_by_fibers(
    moving: np.ndarray, fixed: np.ndarray, masses: Sequence[Sphere]
) -> list[Sphere]:
    """Return for each mass the ball that, once opened, best fits the fibers around it.

    A mass may have pushed its surroundings aside, or grown into them and opened nothing.
    """
    pushes = []
    for mass in masses:
        own, others = (
            fibers[_within(fibers, mass.center, mass.radius + AROUND_MASS_MM)]
            for fibers in (moving, fixed)
        )
        if not (len(own) and len(others)):
            continue
        balls = [Sphere(mass.center, share * mass.radius) for share in (1 / 3, 2 / 3, 1)]
        misfits = [
            sum(
                np.minimum(nearest(a, b, 1)[1], _COUNTERPART_MM).mean()
                for a, b in ((moved, others), (others, moved))
            )
            for moved in (own, *(pushed(own, ball) for ball in balls))
        ]
        if best := int(np.argmin(misfits)):
            pushes.append(balls[best - 1])
            moving = pushed(moving, pushes[-1])
    return pushes


def _within(fibers: np.ndarray, centre: Sequence[float], radius: float) -> np.ndarray:
    return np.linalg.norm(fibers - centre, axis=2).min(axis=1) < radius


def pushed(fibers: np.ndarray, ball: Sphere) -> np.ndarray:
    """Move the fibers outward so that the ball opens. The push fades within four times its size."""
    rays = fibers - np.array(ball.center, np.float32)
    distance = np.linalg.norm(rays, axis=-1, keepdims=True) + 1e-6
    return (fibers + rays / distance * (ball.radius - distance / 4).clip(0)).astype(np.float32)


def _pulls(fibers: np.ndarray, targets: NeighbourIndex) -> tuple[np.ndarray, np.ndarray]:
    """Return the way from each point to the fiber's nearest target, and that target's distance."""
    numbers, distances = targets.nearest(fibers, 1)
    partners = targets.curves.take(numbers[:, 0]).points.reshape(len(fibers), -1, 3)
    # Of the squared distances, only these terms differ between the partner's points.
    near, far = fibers - fibers[:, :1], partners - fibers[:, :1]
    squares = np.einsum("fqa,fqa->fq", far, far)[:, None] - 2 * near @ far.swapaxes(1, 2)
    pulls = np.take_along_axis(partners, squares.argmin(axis=2)[..., None], axis=1) - fibers
    # Only the part across the fiber counts: where a fiber ends says little about where it runs.
    along = np.gradient(fibers, axis=1)
    along /= np.linalg.norm(along, axis=2, keepdims=True) + 1e-6
    return pulls - along * (pulls * along).sum(axis=2, keepdims=True), distances[:, 0]


def smoothed_field(
    places: np.ndarray,
    pulls: np.ndarray,
    weights: np.ndarray,
    width: float,
    middle: np.ndarray,
    sparse: float = 0.01,
) -> Volume:
    """Return the field of the pulls' Gaussian-weighted means, around the brain's middle.

    It fades where the weights are as ``sparse`` as this share of the densest.
    """
    cells = np.rint((places - middle + _FIELD_MM) / _CELL_MM).astype(int)
    shape = (2 * _FIELD_MM // _CELL_MM + 1,) * 3
    weights = weights * ((cells >= 0) & (cells < shape)).all(axis=1)
    numbers = np.ravel_multi_index(tuple(cells.T), shape, mode="clip")
    sums = np.array(
        [
            np.bincount(numbers, values, np.prod(shape))
            for values in (weights, *(weights * pulls.T))
        ],
        np.float32,
    )
    blur = _blur(shape[0], width / _CELL_MM)
    for _ in range(3):  # each product blurs the last axis, and makes it the first
        sums = blur @ sums.reshape(4, -1, shape[0]).swapaxes(1, 2)
    total, *parts = sums.reshape(4, *shape)
    total += sparse * total.max() + 1e-12
    affine = np.diag([_CELL_MM] * 3 + [1.0])
    affine[:3, 3] = middle - _FIELD_MM
    return Volume(np.stack(parts, axis=-1) / total[..., None], affine)


@cache
def _blur(size: int, sigma: float) -> np.ndarray:
    """Return a Gaussian filter as a matrix, which is quicker for one so wide."""
    return ndimage.gaussian_filter1d(np.eye(size, dtype=np.float32), sigma, axis=0)
