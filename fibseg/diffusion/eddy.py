"""Telling the work of eddy currents from that of the head, in the affine poses of volumes.

Eddy currents move each point along the phase axis alone, by a linear function of its place. No head
stretches or shears, so those parts are theirs. A plain shift is theirs only as far as it follows
the gradient vector from one volume to the next.
"""

import numpy as np

from fibseg.diffusion._volume_groups import Head, mean_length

FEWEST_VOLUMES = 6
_CALM = 0.3  # voxels across the phase axis; beyond, the head moved between two volumes
_FEWEST_JUMPS = 9  # with fewer, motion follows the vectors by chance
_FEWEST_FOR_SLOW_SHIFTS = 24
_MOST_STRAIN = 0.2  # a volume of another kind can seem bent by any amount
_JUMPS_LEFT = 0.5  # the vectors must explain the shifts' jumps down to this share
_SPREAD_LEFT = 0.3
_CLEAR_STRAIN = 0.004  # motion alone seems to strain a volume by less


def eddy_bends(poses: np.ndarray, vectors: np.ndarray, head: Head) -> np.ndarray:
    """Return for each volume the matrix from a point to the place at which it shows.

    ``vectors`` are as long as the gradients are strong. The phase axis is the one whose bends
    leave the head the calmest course.
    """

    def restlessness(bends: np.ndarray) -> float:
        rest = np.linalg.solve(bends, poses)
        return float(np.median(head.distances(rest[1:], rest[:-1])))

    return min((_along(axis, poses, vectors, head) for axis in head.axes.T), key=restlessness)


def _along(axis: np.ndarray, poses: np.ndarray, vectors: np.ndarray, head: Head) -> np.ndarray:
    linear = poses[:, :3, :3]
    # The head's turn cancels in this product, which holds the shears once and the stretch twice.
    strains = (linear @ linear.swapaxes(1, 2) - np.eye(3)) @ axis
    stretches = strains @ axis
    shears = strains - np.outer(stretches, axis)
    stretches = np.sqrt((1 + stretches - (shears**2).sum(axis=1)).clip(0)) - 1
    strains = shears + np.outer(stretches, axis)
    # The template is bent too, like its average volume. The b0 lies where the vector is 0.
    design = np.c_[vectors, np.ones(len(vectors))]
    strains -= [_robust_fit(design, each, 0.005)[3] for each in strains.T]
    strains = strains.clip(-_MOST_STRAIN, _MOST_STRAIN)
    is_strained = np.median(np.linalg.norm(strains, axis=1)) > _CLEAR_STRAIN
    shifts = vectors @ _shift_by_vector(axis, poses, vectors, head, bool(is_strained))
    bends = np.tile(np.eye(4), (len(poses), 1, 1))
    bends[:, :3] += axis[:, None] * np.c_[strains, shifts - strains @ head.centre][:, None]
    return bends


def _shift_by_vector(
    axis: np.ndarray, poses: np.ndarray, vectors: np.ndarray, head: Head, is_strained: bool
) -> np.ndarray:
    """Return how far each part of the vector shifts a volume, or zeros if the head may have."""
    places, noise = poses[:, :3] @ [*head.centre, 1] @ axis, 0.05 * head.voxel
    across = (np.eye(3) - np.outer(axis, axis)) @ head.shifts(poses[1:], poses[:-1])
    is_calm = mean_length(across) < _CALM * head.voxel
    if is_calm.sum() < _FEWEST_JUMPS:
        return np.zeros(3)
    jumps, changes = np.diff(places)[is_calm], np.diff(vectors, axis=0)[is_calm]
    slope = _robust_fit(changes, jumps, noise)
    if np.median(np.abs(jumps - changes @ slope)) < _JUMPS_LEFT * np.median(np.abs(jumps)):
        return slope
    if len(places) < _FEWEST_FOR_SLOW_SHIFTS or not is_strained:
        return np.zeros(3)
    # In a sorted table the vectors change slowly, as a drift does. The strains vouch for them.
    slope = _robust_fit(np.c_[vectors, np.ones(len(places))], places, noise)[:3]
    return (
        slope if np.std(places - vectors @ slope) < _SPREAD_LEFT * np.std(places) else np.zeros(3)
    )


def _robust_fit(design: np.ndarray, values: np.ndarray, noise: float) -> np.ndarray:
    """Fit by about the least absolute misfit, so that a sudden move of the head counts little."""
    weights = np.ones(len(values))
    for _ in range(20):
        # Vectors on one cone cannot tell their own effect from a constant.
        fitted = np.linalg.lstsq(design * weights[:, None], values * weights, rcond=0.1)[0]
        weights = (np.abs(values - design @ fitted) + noise) ** -0.5
    return fitted
