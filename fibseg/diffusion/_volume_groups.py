"""Aligning a scan's volumes of like contrast to each other."""

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from fibseg._base.progress import report
from fibseg._base.threads import thread_map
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

STILL = 0.4  # voxels; sound volumes seem to move by less

_POINTS = 2500
_FLOOR = 0.1  # of the brain's mean; added before a logarithm, where noise would rule
_THICK_MM = 65  # in a thinner slab all measures are less sure
_SAME_AS_B0 = 0.55  # voxels; across contrasts, a still head seems to move by up to this much
_LEAST_GAIN = 0.8  # moving a volume must cut its misfit to this share


class Head:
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
        self.centre = self._probes[:3].mean(axis=1)

    def smoothed(self, image: Volume) -> Volume:
        return coarsened(image, 1.7 * self.voxel, 0.9 * self.voxel)

    def mean(self, numbers: np.ndarray) -> Volume:
        total = sum(finite(self._data[..., number]) for number in numbers)
        return Volume(np.maximum(total, 0) / len(numbers), self._affine)

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return how far apart two poses put the brain's points, on average."""
        return mean_length(self.shifts(first, second))

    def usual(self, poses: np.ndarray) -> np.ndarray:
        """Mark the poses of the place that the head held longest."""
        together = self.distances(poses[:, None], poses[None]) < STILL * self.voxel
        return together[together.sum(axis=1).argmax()]

    def calmed(self, poses: np.ndarray) -> np.ndarray:
        """Give the usual poses their mean."""
        usual = self.usual(poses)
        return np.where(usual[:, None, None], poses[usual].mean(axis=0), poses)

    def shifts(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first - second)[..., :3, :] @ self._probes


def mean_length(shifts: np.ndarray) -> np.ndarray:
    return np.linalg.norm(shifts, axis=-2).mean(axis=-1)


class _SmallMoves:
    """Small rigid or affine moves of some points about their centre."""

    def __init__(self, points: np.ndarray) -> None:
        self._centre = points.mean(axis=1)
        self._radius = np.linalg.norm(points.std(axis=1))
        self._arms = (points - self._centre[:, None]) / self._radius

    def step(
        self,
        slopes: np.ndarray,
        free: np.ndarray,
        misfit: np.ndarray,
        weights: np.ndarray,
        rigid: bool,
    ) -> tuple[np.ndarray, float]:
        """Return the Gauss-Newton step and its size in mm. The rows of ``free`` cost nothing."""
        (x, y, z), (dx, dy, dz) = self._arms, slopes
        if rigid:
            shaping = np.array([y * dz - z * dy, z * dx - x * dz, x * dy - y * dx])
        else:
            shaping = (slopes[:, None] * self._arms).reshape(9, -1)
        columns, count = np.vstack([shaping, slopes, free]), len(shaping) + 3
        weighted = columns * weights
        normal = (weighted @ columns.T).astype(float)
        moves = normal[:count, :count]
        moves += np.eye(count) * 1e-3 * moves.trace()  # a slab fixes few of them
        step = np.linalg.lstsq(normal, weighted @ misfit)[0][:count]
        linear, shift = step[:-3] / self._radius, step[-3:]
        if rigid:
            change = rigid_about(self._centre, linear, shift)
        else:
            linear = linear.reshape(3, 3)
            change = from_matvec(np.eye(3) + linear, shift - linear @ self._centre)
        return change, float(np.linalg.norm(step))


class VolumeGroup:
    """Volumes of like contrast. A pose takes the points of their template into one of them.

    After its pose, a point is moved by the volume's matrix in ``bends``, as by eddy currents.
    """

    def __init__(self, head: Head, numbers: np.ndarray) -> None:
        self._head = head
        self.bends = np.tile(np.eye(4), (len(numbers), 1, 1))
        brain = head.smoothed(head.brain)

        def levelled(number: int) -> np.ndarray:
            image = head.smoothed(head.mean(np.array([number]))).data
            image /= np.average(image, weights=brain.data) or 1
            return image

        self._images = thread_map(levelled, numbers.tolist(), "Measuring motion")
        self._box, self._to_voxels = brain, np.linalg.inv(brain.affine)
        slopes = np.gradient(sum(self._images) / len(numbers), *brain.grid.voxel_size)
        edges = np.linalg.norm(slopes, axis=0) * (brain.data > 0.05)
        self.has_contrast = bool(edges.max() * head.voxel > 0.02)
        if self.has_contrast:
            self.points = scattered_points(Volume(edges, brain.affine), _POINTS)
            self._moves = _SmallMoves(self.points)
            self._weights = np.ones(_POINTS, np.float32)

    def align(self) -> np.ndarray:
        """Return the rigid pose of each volume."""
        count = len(self._images)
        poses = np.tile(np.eye(4), (count, 1, 1))
        if count == 1:
            return poses
        values = self._values(poses)
        # A mean of volumes that lie apart shows no one head, so start from the most typical one.
        misfits = [np.abs(values[:, ::10] - row[::10]).mean() for row in values]
        self._template = values[np.argmin(misfits)]
        poses = self._fit_all(poses, 0.1, rigid=True)
        self._renew_template(poses)
        return self._fit_all(poses, 0.02, rigid=True)

    def align_freely(self, poses: np.ndarray) -> np.ndarray:
        """Improve rigid poses by any stretch and shear."""
        free = self._fit_all(poses, 0.05, rigid=False)
        # Volumes that are bent much gave a blurred template.
        if np.median(self._head.distances(free, poses)) > 0.1 * self._head.voxel:
            self._renew_template(free)
            free = self._fit_all(free, 0.02, rigid=False)
        return free

    def sampled(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the volumes' logarithms and their slopes, and the points that all of them hold."""
        samples = [self._sample(place, pose) for place, pose in enumerate(poses)]
        values, slopes, inside = map(np.array, zip(*samples, strict=True))
        values += _FLOOR
        return np.log(values), slopes / values[:, None], np.logical_and.reduce(inside)

    def gains_by(self, place: int, pose: np.ndarray, rest: np.ndarray) -> bool:
        """Tell whether a volume fits the template clearly better in ``pose`` than in ``rest``."""
        if len(self._images) == 1:
            return True
        (moved, _, inside), (unmoved, _, also) = (self._sample(place, at) for at in (pose, rest))
        weights = self._weights * inside * also
        after, before = (weights @ np.abs(each - self._template) for each in (moved, unmoved))
        return bool(after < _LEAST_GAIN * before)

    def _renew_template(self, poses: np.ndarray) -> None:
        values = self._values(poses)
        self._template = np.median(values, axis=0)
        # White matter looks different in each direction, and so says little on motion.
        spread = np.median(np.abs(values - self._template), axis=0) ** 2 + 1e-6
        self._weights = 1 / (1 + spread / np.median(spread))

    def _fit_all(self, poses: np.ndarray, tolerance: float, *, rigid: bool) -> np.ndarray:
        """The tolerance is in voxels."""
        fitted = []
        for place, pose in enumerate(poses):
            report("Measuring motion", place / len(poses))
            fitted.append(self._fit(place, pose, tolerance * self._head.voxel, rigid))
        return np.array(fitted)

    def _values(self, poses: np.ndarray) -> np.ndarray:
        return np.array([self._sample(place, pose)[0] for place, pose in enumerate(poses)])

    def _sample(self, place: int, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a volume's values at the points, their slopes, and which points it holds."""
        to_voxels = self._to_voxels @ self.bends[place] @ pose
        voxels = transformed(to_voxels, self.points)
        values, slopes = interpolate(self._images[place], voxels)
        inside = in_box(self._box, voxels, 1)
        inside &= in_box(self._box, transformed(self._to_voxels, self.points), 1)
        return values, to_voxels[:3, :3].T.astype(np.float32) @ slopes, inside

    def _fit(self, place: int, pose: np.ndarray, tolerance: float, rigid: bool) -> np.ndarray:
        """Fit a volume to the template, whatever its brightness. Gross misfits count little."""
        brightness = np.array([self._template, np.ones_like(self._template)])
        for _ in range(25):
            values, slopes, inside = self._sample(place, pose)
            misfit = self._template - values
            scale = 4 * np.median(np.abs(misfit)) + 1e-4
            weights = self._weights * inside / (1 + (misfit / scale) ** 2)
            change, size = self._moves.step(slopes, brightness, misfit, weights, rigid)
            pose = pose @ change
            if size < tolerance:
                break
        return pose
