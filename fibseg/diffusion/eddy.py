"""Telling the work of eddy currents from that of the head, in volumes of like contrast.

Eddy currents move each point along the phase axis alone, by a linear function of its place. No head
stretches or shears, so those parts are theirs. A plain shift is theirs only as far as it follows
the gradient vector from one volume to the next.

At a high b the contrast of white matter mimics all of this. But that contrast is the same for a
vector and its opposite, so tensors explain it, and they do not explain a true displacement.
"""

from dataclasses import dataclass

import numpy as np

from fibseg.data.gradients import Gradients
from fibseg.diffusion._volume_groups import Head, VolumeGroup, mean_length

FEWEST_VOLUMES = 6
MATTERS = 0.2  # voxels, in the median volume; less changes FA by under 3%

_CALM = 0.3  # voxels across the phase axis; beyond, the head moved between two volumes
_FEWEST_JUMPS = 9  # with fewer, motion follows the vectors by chance
_FEWEST_FOR_SLOW_SHIFTS = 24
_MOST_STRAIN = 0.2  # a volume of another kind can seem bent by any amount
_JUMPS_LEFT = 0.5  # the vectors must explain the shifts' jumps down to this share
_SPREAD_LEFT = 0.3
_CLEAR_STRAIN = 0.004  # motion alone seems to strain a volume by less
_ERRATIC_GAIN = 0.7  # bends that follow no vector must cut the misfit to this share
_NOISE = 0.3  # the variance of what tensors leave, as a share of what they explain


@dataclass(frozen=True, eq=False)
class Eddies:
    """``bends`` take a point to where each volume shows it, and ``poses`` are the head's then.

    Erratic ones do not follow the vectors.
    """

    bends: np.ndarray
    poses: np.ndarray
    are_erratic: bool = False


class TensorMisfit:
    """What tensors leave unexplained in a group's volumes, by the poses and bends given them."""

    def __init__(self, group: VolumeGroup, gradients: Gradients) -> None:
        self._group = group
        scales = (
            np.sqrt([1, 1, 1, 0.5, 0.5, 0.5]) * (gradients.bvals / gradients.bvals.mean())[:, None]
        )
        design = np.c_[gradients.dyads * scales, np.full(len(gradients), 10)]
        inverse = np.linalg.inv(design @ design.T / _NOISE + np.eye(len(design)))
        self._unexplained = inverse.astype(np.float32)

    def of(self, *candidates: np.ndarray) -> list[float]:
        """Rate each set of matrices, at the points that all volumes hold under all of them."""
        samples = [self._group.sampled(matrices) for matrices in candidates]
        inside = np.all([held for _, _, held in samples], axis=0)
        return [float(np.sqrt(self._squares(logs[:, inside])[0]).sum()) for logs, _, _ in samples]

    def linear_bends(
        self,
        slopes: np.ndarray,
        vectors: np.ndarray,
        axis: np.ndarray,
        poses: np.ndarray,
        head: Head,
    ) -> np.ndarray:
        """Return the best bends near these ``slopes``: a row for each part of the vector."""
        arms = np.vstack(
            [self._group.points - head.centre[:, None], np.ones(self._group.points.shape[1])]
        )
        radius = np.r_[np.full(3, np.linalg.norm(arms[:3].std(axis=1))), 1]
        arms = (arms / radius[:, None]).astype(np.float32)
        # The template lies where the average volume does.
        mean = _bends(axis, vectors.mean(axis=0, keepdims=True) @ slopes, head)
        for _ in range(6):
            matrices = _bends(axis, vectors @ slopes, head) @ np.linalg.inv(mean) @ poses
            logs, gradients, inside = self._group.sampled(matrices)
            if inside.sum() < 100:
                break
            squares, misfit = self._squares(logs[:, inside])
            weights = 1 / (squares + np.median(squares) + 1e-9)
            along = axis.astype(np.float32) @ gradients[..., inside]
            pulls = (vectors - vectors.mean(axis=0)).T[..., None].astype(np.float32) * along
            products = np.einsum("anp,bnp->abp", pulls, self._unexplained @ pulls) * weights
            own = arms[:, inside]
            normal = np.einsum("abp,ijp->aibj", products, own[:, None] * own).reshape(12, 12)
            downhill = -(np.einsum("anp,np->ap", pulls, misfit * weights) @ own.T).ravel()
            step = np.linalg.solve(normal + 1e-3 * normal.trace() * np.eye(12) + 1e-12, downhill)
            slopes = slopes + step.reshape(3, 4) / radius
            if np.linalg.norm(step) < 0.02 * head.voxel:
                break
        return _bends(axis, vectors @ slopes, head)

    def _squares(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the squared misfit of each point, and half its slope by each value."""
        logs = logs - logs.sum(axis=1, keepdims=True) / max(logs.shape[1], 1)
        misfit = self._unexplained @ logs
        return (logs * misfit).sum(axis=0).clip(0), misfit


def measure_eddies(
    group: VolumeGroup, gradients: Gradients, poses: np.ndarray, head: Head
) -> Eddies:
    """``poses`` are those of a rigid alignment. The group keeps the bends if they matter."""
    vectors = gradients.vectors * np.sqrt(gradients.bvals / gradients.bvals.max())[:, None]
    free = group.align_freely(poses)

    def restlessness(axis: np.ndarray) -> float:
        rest = np.linalg.solve(_bends(axis, _along(axis, free, vectors, head), head), free)
        return float(np.median(head.distances(rest[1:], rest[:-1])))

    def matter(bends: np.ndarray) -> bool:
        return bool(np.median(head.distances(bends, np.eye(4))) > MATTERS * head.voxel)

    axis = min(head.axes.T, key=restlessness)  # whose bends leave the head the calmest course
    rows = _along(axis, free, vectors, head)
    if not matter(erratic := _bends(axis, rows, head)):
        return Eddies(erratic, poses)
    misfit = TensorMisfit(group, gradients)
    calm = head.calmed(np.linalg.solve(erratic, free))
    slopes = np.array(
        [_robust_fit(np.c_[vectors, np.ones(len(rows))], each, 0.005)[:3] for each in rows.T]
    ).T
    mean = _bends(axis, vectors.mean(axis=0, keepdims=True) @ slopes, head)
    still = np.tile(np.eye(4), (len(poses), 1, 1))
    tried = []
    for course in (still, mean @ calm) if np.ptp(calm, axis=0).any() else (still,):
        bends = misfit.linear_bends(slopes, vectors, axis, course, head)
        tried.append((bends, np.linalg.inv(mean) @ course))
    by_free, *by_linear = misfit.of(free, *(bends @ course for bends, course in tried))
    bends = tried[int(np.argmin(by_linear))][0]
    if are_erratic := by_free < _ERRATIC_GAIN * min(by_linear):
        bends = erratic
    if not matter(bends):
        return Eddies(bends, poses)
    group.bends = bends
    return Eddies(bends, group.align(), are_erratic)


def _bends(axis: np.ndarray, rows: np.ndarray, head: Head) -> np.ndarray:
    """A row holds the three strains along the axis, and the shift of the brain's centre."""
    bends = np.tile(np.eye(4), (len(rows), 1, 1))
    shifts = rows[:, 3] - rows[:, :3] @ head.centre
    bends[:, :3] += axis[:, None] * np.c_[rows[:, :3], shifts][:, None]
    return bends


def _along(axis: np.ndarray, poses: np.ndarray, vectors: np.ndarray, head: Head) -> np.ndarray:
    """Return each volume's row for `_bends`, from its affine pose."""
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
    return np.c_[strains, shifts]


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
