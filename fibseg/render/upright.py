"""Showing a tilted head upright. Only the direction of view turns; no coordinate changes."""

import numpy as np
from numpy.typing import ArrayLike

from fibseg.data.volume import Volume

AS_SCANNED = np.eye(3)

# Below 45°, each axis of the head lies nearest to the scanner's axis of the same name. So not even
# a failed alignment can put a side's letter on the other side.
_MOST_DEGREES = 44.0


def upright_turn(to_atlas: ArrayLike | None) -> np.ndarray:
    """Return the head's right, front and top as rows, in the scan's millimetres.

    They are the scanner's if there is no alignment, or if it mirrors or turns the head too far.
    """
    if to_atlas is None:
        return AS_SCANNED
    linear = np.asarray(to_atlas, float)[:3, :3]
    if not np.isfinite(linear).all() or np.linalg.det(linear) <= 0:
        return AS_SCANNED
    left, _, right = np.linalg.svd(linear)
    turn = left @ right
    return turn if degrees_of(turn) <= _MOST_DEGREES else AS_SCANNED


def degrees_of(turn: np.ndarray) -> float:
    return float(np.degrees(np.arccos(np.clip((np.trace(turn) - 1) / 2, -1, 1))))


def turned(volume: Volume, turn: np.ndarray) -> Volume:
    """Return the same voxels in the head's own axes, in which a point is ``turn @ point``."""
    affine = volume.affine.astype(float)
    affine[:3] = turn @ affine[:3]
    return Volume(volume.data, affine)
