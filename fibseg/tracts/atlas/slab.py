"""Laying the atlas on a scan that holds only a part of the brain.

Fibers that the field of view cuts short pull the atlas into it, and shrink it. The signal does not.
"""

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import optimize
from scipy.spatial.transform import Rotation

from fibseg._base.progress import report
from fibseg.data.volume import Volume
from fibseg.diffusion.orientations import Orientations
from fibseg.tracts.registration import sample_indices

_CUT_SHARE = 0.5  # of the brain's widest section; a face that holds more of it cuts the brain
_FIBERS = 1200
_SHIFTS_MM = range(-30, 31, 6)
_GROWTHS = (1.0, 1.08, 1.16)
_PITCHES_DEGREES = (-16, -8, 0, 8, 16)
_STARTS = 3
_MM_A_UNIT = 60  # a turn of one radian, or a growth by e, moves a typical point about so far


def _cut_axis(brain: Volume) -> int | None:
    """Return the axis of the grid along which much of the brain is cut off, if there is one."""
    shares = []
    for axis in range(3):
        areas = np.count_nonzero(np.moveaxis(brain.data, axis, 0), axis=(1, 2))
        shares.append(areas[[0, 1, -2, -1]].max() / max(areas.max(), 1))
    return int(np.argmax(shares)) if max(shares) > _CUT_SHARE else None


def fitted_to_slab(
    curves: np.ndarray, orientations: Orientations, matrix: np.ndarray
) -> np.ndarray:
    """Return the matrix, near this one, that lays the atlas's curves best along the signal.

    For a whole brain it is this one.
    """
    if (axis := _cut_axis(orientations.brain)) is None:
        return matrix
    sample, grid = curves[sample_indices(len(curves), _FIBERS)], orientations.brain.grid
    points, ways = (part[:, ::4].reshape(-1, 3) for part in (sample, np.gradient(sample, axis=1)))
    middle = points.mean(axis=0)
    # The first fit's squeeze and shear are what is wrong, so only its turn and width are kept.
    left, sizes, right = np.linalg.svd(matrix[:3, :3])
    base, centre = np.median(sizes) * left @ right, apply_affine(matrix, middle)

    def matrix_of(change: np.ndarray) -> np.ndarray:
        turn = Rotation.from_rotvec(change[3:6] / _MM_A_UNIT).as_matrix()
        linear = base @ turn * np.exp(change[6:] / _MM_A_UNIT)
        return from_matvec(linear, centre + change[:3] - linear @ middle)

    def misfit(change: np.ndarray) -> float:
        """The negated correlation of the atlas with the signal, within the field of view."""
        moved = matrix_of(change)
        places = apply_affine(moved, points)
        seen = grid.contains(places)
        along = orientations.amplitudes(places[seen], ways[seen] @ moved[:3, :3].T).sum()
        return -float(along * np.sqrt(np.linalg.det(moved) / max(seen.sum(), 1)))

    normal = grid.affine[:3, axis] / grid.voxel_size[axis]
    starts = [
        np.r_[shift * normal, _MM_A_UNIT * np.r_[np.radians(pitch), 0, 0, np.log([growth] * 3)]]
        for shift in _SHIFTS_MM
        for pitch in _PITCHES_DEGREES
        for growth in _GROWTHS
    ]
    fits: list[optimize.OptimizeResult] = []
    for start in sorted(starts, key=misfit)[:_STARTS]:
        report("Aligning the atlas to a part of the brain", len(fits) / _STARTS)
        options = {"initial_simplex": start + 4 * np.eye(10, 9), "xatol": 0.3, "fatol": np.inf}
        fits.append(optimize.minimize(misfit, start, method="Nelder-Mead", options=options))
    return matrix_of(min(fits, key=lambda fit: fit.fun).x)
