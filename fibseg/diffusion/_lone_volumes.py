"""Judging the volumes that have too few of their own b-value to be compared with."""

import numpy as np
from scipy import ndimage

from fibseg.data.gradients import brain_diffusivity
from fibseg.data.scan import Scan
from fibseg.data.volume import Volume

_POINTS = 24_000
_FLOOR = 0.05  # added before a logarithm, as a slice may be blank
_LEAST_MISFIT = 0.25  # as a logarithm
_DROPOUT = np.log(0.65)  # sound slices are darker than their neighbours by a tenth at most
_FEWEST_IN_SLICE = 40


def lone_foreigners(scan: Scan, points: np.ndarray, faulty: list[int]) -> list[int]:
    """Judge by the other volumes' tensors those weighted ones whose b-value few others share."""
    gradients = scan.gradients
    is_lone = np.zeros(len(gradients), bool)
    for members in gradients.like_contrasts:
        is_lone[members] = len(members) < 3
    others = ~is_lone & ~gradients.is_b0
    others[faulty] = False
    others[others] = gradients.take(others).for_tensors
    lone = np.flatnonzero(is_lone & ~gradients.is_b0 & gradients.for_tensors)
    if not len(lone) or gradients.take(others).independent_directions < 6:
        return []
    voxels = tuple(np.rint(scan.image.grid.to_voxels(points.T)).astype(int).T)
    values = scan.image.data[voxels] / np.maximum(scan.b0.data[voxels], 1e-30)[:, None]
    losses = -np.log(np.nan_to_num(values, posinf=1).clip(0.01))
    design = gradients.dyads * (gradients.bvals * brain_diffusivity(gradients.bvals))[:, None]
    expected = losses[:, others] @ np.linalg.pinv(design[others]).T @ design[lone].T
    return lone[np.abs(np.median(losses[:, lone] - expected, axis=0)) > _LEAST_MISFIT].tolist()


def b0s_with_dark_slices(scan: Scan, brain: Volume, faulty: list[int]) -> list[int]:
    """Judge by the weighted volumes those b0s that have too few of their own kind."""
    gradients = scan.gradients
    sound = gradients.for_tensors & ~gradients.is_b0
    sound[faulty] = False
    weighted = scan.mean(sound).data
    # A dark slice of the b0 can leave a gap in the mask.
    closed = ndimage.minimum_filter(ndimage.maximum_filter(brain.data, 5), 5)
    voxels = np.array(np.nonzero(closed & (weighted > np.median(weighted[brain.data]) / 2)))
    voxels = voxels[:, :: 1 + voxels.shape[1] // _POINTS]

    def has_dark_slice(number: int) -> bool:
        values = np.nan_to_num(scan.image.data[(*voxels, number)], nan=np.inf).clip(0)
        ratios = np.log(values.astype(float) / weighted[tuple(voxels)] + _FLOOR)
        for slices in voxels:
            counts = np.bincount(slices, minlength=1)
            telling = np.flatnonzero(counts >= max(_FEWEST_IN_SLICE, 0.25 * counts.max()))
            # The lower quartile is tissue, however much fluid the slice holds.
            levels = np.array([np.quantile(ratios[slices == n], 0.25) for n in telling])
            if len(levels) >= 3:
                levels = np.pad(levels, 4, "edge")
                if (levels - ndimage.grey_closing(levels, 5)).min() < _DROPOUT:
                    return True
        return False

    return [number for number in np.flatnonzero(gradients.is_b0).tolist() if has_dark_slice(number)]
