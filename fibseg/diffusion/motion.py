"""Measuring how the head moved between the volumes of a scan.

Volumes of like contrast are aligned to each other, which is exact to a fraction of a millimetre.
Only their mean is aligned to the b0, across contrasts, which is less sure.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from fibseg._base.progress import report
from fibseg.data.scan import Scan
from fibseg.data.volume import Volume
from fibseg.diffusion._sampling import (
    coarsened,
    finite,
    in_box,
    interpolate,
    rigid_about,
    scattered_points,
    transformed,
)
from fibseg.diffusion.align import align_nearby
from fibseg.diffusion.mask import LEAST_BRAIN_ML, brain_millilitres

_POINTS = 2500
_FEWEST_SLICES = 6
_THICK_MM = 65  # in a thinner slab all measures are less sure
# Motion is the mean displacement of the brain. These limits are shares of a voxel.
_STILL = 0.4  # a smaller error costs less than the blur of resampling
_MATTERS = 0.7  # a scan is left as it is unless a seventh of its volumes moved this far,
_MATTERS_ALONE = 1.0  # or one of them this far
_SAME_AS_B0 = 0.55  # across contrasts, a still head seems to move by up to this much
_LEAST_GAIN = 0.8  # moving a volume must cut its misfit to this share


@dataclass(frozen=True, eq=False)
class Motion:
    """For each volume, the matrix from a point of the first b0 to its place in that volume.

    The matrix of a volume that counts as still is the identity. The brain's mean displacement in
    mm has two parts: ``eddy_shifts`` follows the gradient vector, as the shifts of eddy currents
    do, and ``distances`` is the head's own. ``still`` marks the volumes in which the head
    hardly moved, and ``significant`` those in which it moved far enough to spoil the tensors.
    """

    matrices: np.ndarray
    distances: np.ndarray
    eddy_shifts: np.ndarray
    still: np.ndarray
    significant: np.ndarray

    @classmethod
    def none(cls, volumes: int) -> "Motion":
        identities = np.tile(np.eye(4), (volumes, 1, 1))
        distances, eddy_shifts = np.zeros((2, volumes))
        still = np.ones(volumes, bool)
        return cls(identities, distances, eddy_shifts, still, ~still)

    @property
    def moved(self) -> np.ndarray:
        return (self.matrices != np.eye(4)).any(axis=(1, 2))

    def of_the_head(self) -> "Motion":
        """Return the motion without the volumes that only eddy currents shifted."""
        return replace(self, matrices=np.where(self.still[:, None, None], np.eye(4), self.matrices))


def measure_motion(scan: Scan, brain: Volume) -> Motion | None:
    """Return the motion, or None where the scan is too thin or too plain to show any."""
    if min(brain.data.shape) < _FEWEST_SLICES or brain.data.all():
        return None
    if brain_millilitres(scan, brain) < LEAST_BRAIN_ML:
        return None
    head = _Head(scan, brain)
    if min(head.shape) < _FEWEST_SLICES:
        return None
    motion = Motion.none(len(scan.gradients))
    target, to_target = None, np.eye(4)
    for members in scan.gradients.like_contrasts:
        group = _Group(head, members)
        if not group.has_contrast:
            return None
        poses = group.align()
        apart = head.distances(poses[:, None], poses[None])
        together = apart < _STILL * head.voxel
        # The first b0 is the reference; in other groups, the place that the head held longest.
        usual = 0 if target is None else int(np.lexsort((apart.sum(1), -together.sum(1)))[0])
        mean, anchor = head.mean(members[together[usual]]), poses[usual]
        if target is not None:
            # Guess the pose of a volume in which the head lies as in the first b0. Only if two
            # guesses find no volume there has the head moved in between.
            for inner, tolerance in ((False, 1), (True, 1.4)):
                guess = (
                    np.linalg.inv(to_target)
                    @ align_nearby(mean, target, inner=inner)
                    @ poses[usual]
                )
                off = head.distances(poses, guess)
                if (near := off < tolerance * head.error_across_contrasts).any():
                    best = np.lexsort((off, -(together & near).sum(1), ~near))[0]
                    anchor = _mean_pose(poses[together[best]])
                    break
                if not inner:
                    anchor = guess
        shifts = head.shifts(poses, anchor)
        lengths = _mean_length(shifts)
        eddy = _eddy_part(
            shifts, scan.gradients.vectors[members], lengths < _STILL * head.voxel, head
        )
        motion.eddy_shifts[members] = _mean_length(eddy - eddy.mean(axis=0))
        motion.distances[members] = _mean_length(shifts - eddy)
        for place in np.flatnonzero(lengths > _STILL * head.voxel).tolist():
            if group.gains_by(place, poses[place], anchor):
                motion.matrices[members[place]] = poses[place] @ np.linalg.inv(anchor)
        target, to_target = mean, poses[usual] @ np.linalg.inv(anchor)
    motion.still[:] = motion.distances <= _STILL * head.voxel
    voxels = motion.distances * motion.moved / (head.doubt * head.voxel)
    motion.significant[:] = voxels > (
        _MATTERS if np.mean(voxels > _MATTERS) > 1 / 7 else _MATTERS_ALONE
    )
    # In a slab, a fit that slides far has lost the brain.
    return motion if motion.distances.max() < head.thickness / 3 else None


def _eddy_part(
    shifts: np.ndarray, vectors: np.ndarray, still: np.ndarray, head: "_Head"
) -> np.ndarray:
    """Return the part of the shifts that runs along one voxel axis and is linear in the vectors."""
    eddy = np.zeros_like(shifts)
    if len(vectors) < 10 or not vectors.any():
        return eddy
    design = np.c_[
        vectors - (vectors[still].mean(axis=0) if still.any() else 0), np.ones(len(vectors))
    ]
    best = 0.0
    for axis in head.axes.T:
        along = axis @ shifts
        fitted = np.linalg.lstsq(design, along)[0]
        explained = (design @ fitted).var(axis=0).sum()
        # Motion too can follow the vectors by chance, but it does not jump with every volume.
        jumps, left = (
            np.median(np.abs(np.diff(each, axis=0)).mean(axis=1))
            for each in (along, along - design @ fitted)
        )
        if explained > max(best, 0.6 * along.var(axis=0).sum()) and 0.7 * jumps > max(
            left, 0.1 * head.voxel
        ):
            best, eddy = explained, axis[:, None] * (design[:, :3] @ fitted[:3])[:, None]
    return eddy


def _mean_length(shifts: np.ndarray) -> np.ndarray:
    return np.linalg.norm(shifts, axis=-2).mean(axis=-1)


def _mean_pose(poses: np.ndarray) -> np.ndarray:
    mean = poses.mean(axis=0)
    left, _, right = np.linalg.svd(mean[:3, :3])
    mean[:3, :3] = left @ right
    return mean


class _Head:
    """The part of a scan around the brain, in one storage order so that this changes no result."""

    def __init__(self, scan: Scan, brain: Volume) -> None:
        image, brain = scan.image.stored_as_ras(), brain.stored_as_ras()
        sizes = brain.grid.voxel_size
        self.voxel = max(float(sizes.prod() ** (1 / 3)), 2 * scan.head_scale)
        self.axes = brain.affine[:3, :3] / sizes
        margins = np.ceil(4 * self.voxel / sizes).astype(int)
        (bounds,) = ndimage.find_objects(brain.data.astype(np.uint8))
        box = tuple(
            slice(max(span.start - margin, 0), span.stop + margin)
            for span, margin in zip(bounds, margins, strict=True)
        )
        self._data, self._affine = image.data[box], image.affine.copy()
        self._affine[:3, 3] = image.grid.to_world(np.array([span.start for span in box]))
        self.thickness = min(sizes * [span.stop - span.start for span in bounds])
        self.doubt = float(np.clip(_THICK_MM * scan.head_scale / self.thickness, 1, 1.6))
        # Small voxels do not make two contrasts more alike.
        self.error_across_contrasts = (
            _SAME_AS_B0 * self.doubt * max(self.voxel, 3 * scan.head_scale)
        )
        self.shape = self._data.shape[:3]
        self.brain = Volume(brain.data[box].astype(np.float32), self._affine)
        self._probes = np.vstack([scattered_points(self.brain, 50), np.ones(50)])

    def smoothed(self, image: Volume) -> Volume:
        return coarsened(image, 1.7 * self.voxel, 0.9 * self.voxel)

    def mean(self, numbers: np.ndarray) -> Volume:
        total = sum(finite(self._data[..., number]) for number in numbers)
        return Volume(np.maximum(total, 0) / len(numbers), self._affine)

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return how far apart two poses put the brain's points, on average."""
        return _mean_length(self.shifts(first, second))

    def shifts(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first - second)[..., :3, :] @ self._probes


class _Frame:
    """Small rigid moves of some points about their centre."""

    def __init__(self, points: np.ndarray) -> None:
        self._centre = points.mean(axis=1)
        self._radius = np.linalg.norm(points.std(axis=1))
        self.arms = (points - self._centre[:, None]) / self._radius

    def step(
        self, slopes: np.ndarray, free: np.ndarray, misfit: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Return the Gauss-Newton step and its size in mm. The rows of ``free`` cost nothing."""
        (x, y, z), (dx, dy, dz) = self.arms, slopes
        columns = np.vstack([y * dz - z * dy, z * dx - x * dz, x * dy - y * dx, slopes, free])
        weighted = columns * weights
        normal = (weighted @ columns.T).astype(float)
        normal[:6, :6] += np.eye(6) * 1e-3 * normal[:6, :6].trace()  # a slab fixes few of them
        step = np.linalg.lstsq(normal, weighted @ misfit)[0][:6]
        change = rigid_about(self._centre, step[:3] / self._radius, step[3:])
        return change, float(np.linalg.norm(step))


class _Group:
    """Volumes of like contrast. A pose takes the points of their template into one of them."""

    def __init__(self, head: _Head, numbers: np.ndarray) -> None:
        self._head, self._images = head, []
        brain = head.smoothed(head.brain)
        for place, number in enumerate(numbers):
            report("Measuring motion", place / len(numbers))
            image = head.smoothed(head.mean(np.array([number]))).data
            image /= np.average(image, weights=brain.data) or 1
            self._images.append(image)
        self._box, self._to_voxels = brain, np.linalg.inv(brain.affine)
        slopes = np.gradient(sum(self._images) / len(numbers), *brain.grid.voxel_size)
        edges = np.linalg.norm(slopes, axis=0) * (brain.data > 0.05)
        self.has_contrast = bool(edges.max() * head.voxel > 0.02)
        if self.has_contrast:
            self._points = scattered_points(Volume(edges, brain.affine), _POINTS)
            self._frame = _Frame(self._points)
            self._weights = np.ones(_POINTS, np.float32)

    def align(self) -> np.ndarray:
        count = len(self._images)
        poses = np.tile(np.eye(4), (count, 1, 1))
        if count == 1:
            return poses
        values = self._values(poses)
        # A mean of volumes that lie apart shows no one head, so start from the most typical one.
        misfits = [np.abs(values[:, ::10] - row[::10]).mean() for row in values]
        self._template = values[np.argmin(misfits)]
        for tolerance in (0.1, 0.02):
            for place in range(count):
                report("Measuring motion", place / count)
                poses[place] = self._fit(place, poses[place], tolerance * self._head.voxel)
            if tolerance == 0.1:
                values = self._values(poses)
                self._template = np.median(values, axis=0)
                # White matter looks different in each direction, and so says little on motion.
                spread = np.median(np.abs(values - self._template), axis=0) ** 2 + 1e-6
                self._weights = 1 / (1 + spread / np.median(spread))
        return poses

    def gains_by(self, place: int, pose: np.ndarray, rest: np.ndarray) -> bool:
        """Tell whether a volume fits the template clearly better in ``pose`` than in ``rest``."""
        if len(self._images) == 1:
            return True
        (moved, _, inside), (unmoved, _, also) = (self._sample(place, at) for at in (pose, rest))
        weights = self._weights * inside * also
        after, before = (weights @ np.abs(each - self._template) for each in (moved, unmoved))
        return bool(after < _LEAST_GAIN * before)

    def _values(self, poses: np.ndarray) -> np.ndarray:
        return np.array([self._sample(place, pose)[0] for place, pose in enumerate(poses)])

    def _sample(self, place: int, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a volume's values at the points, their slopes, and which points it holds."""
        to_voxels = self._to_voxels @ pose
        voxels = transformed(to_voxels, self._points)
        values, slopes = interpolate(self._images[place], voxels)
        inside = in_box(self._box, voxels, 1)
        inside &= in_box(self._box, transformed(self._to_voxels, self._points), 1)
        return values, to_voxels[:3, :3].T.astype(np.float32) @ slopes, inside

    def _fit(self, place: int, pose: np.ndarray, tolerance: float) -> np.ndarray:
        """Fit a volume to the template, whatever its brightness. Gross misfits count little."""
        brightness = np.array([self._template, np.ones_like(self._template)])
        for _ in range(25):
            values, slopes, inside = self._sample(place, pose)
            misfit = self._template - values
            scale = 4 * np.median(np.abs(misfit)) + 1e-4
            weights = self._weights * inside / (1 + (misfit / scale) ** 2)
            change, size = self._frame.step(slopes, brightness, misfit, weights)
            pose = pose @ change
            if size < tolerance:
                break
        return pose
