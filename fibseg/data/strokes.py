"""A line that a user draws to say where a lesion is, or is not."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError


class Stroke(NamedTuple):
    """A line through (n, 3) points in millimetres."""

    points: np.ndarray
    inside: bool


def as_strokes(lines: Iterable[ArrayLike], *, inside: bool) -> list[Stroke]:
    """Take a list of lines, or the points of one."""
    try:
        arrays = [np.array(line, float) for line in lines]
        arrays = [np.stack(arrays)] if arrays and arrays[0].ndim == 1 else arrays
    except (TypeError, ValueError):
        arrays = [np.zeros(0)]
    if not all(a.shape[1:] == (3,) and len(a) and np.isfinite(a).all() for a in arrays):
        raise InputError("a stroke is a list of points, each of three numbers in millimetres")
    return [Stroke(points, inside) for points in arrays]
