"""Telling which voxels an image marks: it may be a mask, labels, a probability, or none of them."""

import numpy as np

from fibseg._base.errors import A_NUMBER, InputError, MissingFact, warn
from fibseg._base.notes import Kind
from fibseg.data.volume import Volume

_FEW_LABELS = 16
_OVERSHOOT = 0.4  # cubic and sinc interpolation ring beyond a mask's values by up to this share
_FULL_SCALES = (1, 100, 255)  # what stands for certainty in a probability map


def marked(image: Volume, about: object, threshold: float | None = None) -> Volume:
    """Return a mask or labels as they are, and any other image cut to a mask.

    A probability map or an interpolated mask is cut at one half. ``threshold`` is for an image
    that is none of these, and takes the place of that half if it lies in the map's range.
    """
    if image.data.dtype == bool or image.data.ndim != 3:
        return image
    values = np.nan_to_num(image.data, posinf=0, neginf=0)
    if are_labels(values):
        return image if np.array_equal(values, image.data) else image.grid.filled(values)
    half = _half_way(values)
    if threshold is not None and (half is None or 0 < threshold <= values.max()):
        inside = values <= threshold if threshold < 0 else (values >= threshold) & (values > 0)
        cause = f"is cut at the threshold {threshold:g}"
    elif half is not None:
        inside = values >= half
        cause = f"is a probability map or an interpolated mask, so it is cut at one half ({half:g})"
    else:
        raise MissingFact(
            f"its values run from {values.min():.3g} to {values.max():.3g}, so it is neither a "
            "mask nor a probability map",
            "This image is no mask. From which value on do its voxels count?",
            {"Give a threshold…": {"mask_threshold": A_NUMBER}},
            about=about,
            way_out="say from which value on its voxels count with --mask-threshold, or in "
            "Python give Volume(data >= threshold, affine)",
        )
    if not inside.any():
        raise InputError(
            f"no voxel reaches {threshold:g}, as its values run from {values.min():.3g} to "
            f"{values.max():.3g}",
            about=about,
            way_out="choose another threshold",
        )
    warn(Kind.INTERPRETED, cause, about=about)
    return image.grid.filled(inside)


def are_labels(values: np.ndarray) -> bool:
    """Labels are whole numbers, each of which fills a region of its own."""
    present = np.unique(values[values != 0])
    if len(present) <= 1:
        return True
    if present[0] < 0 or (present != np.rint(present)).any():
        return False
    if present[-1] <= _FEW_LABELS:
        return True
    # An interpolated mask is level at its top alone. Its rim, like a picture, changes every voxel.
    return _level_share(values, (values != 0) & (values != present[-1])) > 0.6


def _half_way(values: np.ndarray) -> float | None:
    """Return the value that stands for one half, if the image has such a value."""
    top, positive = values.max(), values[values > 0]
    if not len(positive) or values.min() < -_OVERSHOOT * top:
        return None
    # The inside of an interpolated mask, or of each of its labels, has kept its whole number.
    whole = np.rint(values)
    kept = (np.abs(values - whole) < 0.01 * whole) & (whole > 0)
    levels, counts = np.unique(whole[kept & _is_level(whole)], return_counts=True)
    levels = levels[counts > 0.05 * np.count_nonzero(values > top / 8)]
    if len(levels) and levels[-1] * (1 + _OVERSHOOT) >= top:
        return float(levels[0]) / 2
    if 0.5 <= top <= 1 + _OVERSHOOT:
        return 0.5
    # A picture of the head can reach 100 or 255 too, but it is not mostly empty.
    if top in _FULL_SCALES and len(positive) < 0.1 * values.size:
        return float(top) / 2
    return None


def _is_level(values: np.ndarray) -> np.ndarray:
    """Mark the voxels that equal their next neighbour along every axis."""
    return np.logical_and.reduce([values == np.roll(values, 1, axis) for axis in range(3)])


def _level_share(values: np.ndarray, chosen: np.ndarray) -> float:
    """Return how often a chosen voxel equals a marked neighbour, along the axis where least so."""
    shares = []
    for axis in range(3):
        beside = np.roll(values, 1, axis)
        if (pairs := chosen & (beside != 0)).any():
            shares.append(np.mean(values[pairs] == beside[pairs]))
    return float(min(shares, default=1))
