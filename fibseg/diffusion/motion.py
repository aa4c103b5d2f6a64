"""Measuring how the head moved between the volumes of a scan, and how eddy currents bent them.

Volumes of like contrast are aligned to each other, which is exact to a fraction of a millimetre.
Only their mean is aligned to the b0, across contrasts, which is less sure.
"""

from dataclasses import dataclass, replace

import numpy as np

from fibseg.data.gradients import FAINT_B, Gradients
from fibseg.data.scan import Scan
from fibseg.data.volume import Volume
from fibseg.diffusion import eddy
from fibseg.diffusion._volume_groups import STILL, Head, VolumeGroup
from fibseg.diffusion.align import align_nearby
from fibseg.diffusion.mask import LEAST_BRAIN_ML, brain_millilitres

_FEWEST_SLICES = 6
# Motion is the mean displacement of the brain. These limits are shares of a voxel.
_MATTERS = 0.5  # a scan is left as it is unless a seventh of its volumes moved this far,
_MATTERS_ALONE = 1.0  # or one of them this far


@dataclass(frozen=True, eq=False)
class Motion:
    """For each volume, where it shows a point of the first b0.

    The head takes the point there by its rigid matrix in ``poses``, and eddy currents by theirs in
    ``bends``. Either is the identity where it is too slight to count. ``distances`` and
    ``eddy_shifts`` are the brain's mean displacement in mm by each of the two. ``moved`` marks the
    volumes in which the head moved, and ``significant`` those in which that spoils the tensors.
    """

    poses: np.ndarray
    bends: np.ndarray
    distances: np.ndarray
    eddy_shifts: np.ndarray
    moved: np.ndarray
    significant: np.ndarray

    @classmethod
    def none(cls, volumes: int) -> "Motion":
        poses, bends = np.tile(np.eye(4), (2, volumes, 1, 1))
        distances, eddy_shifts = np.zeros((2, volumes))
        moved, significant = np.zeros((2, volumes), bool)
        return cls(poses, bends, distances, eddy_shifts, moved, significant)

    @property
    def matrices(self) -> np.ndarray:
        return self.bends @ self.poses

    @property
    def bent(self) -> np.ndarray:
        return (self.bends != np.eye(4)).any(axis=(1, 2))

    @property
    def displaced(self) -> np.ndarray:
        return self.moved | self.bent

    def worth_undoing(self) -> "Motion":
        """Unless the head's motion is significant, keep it only in volumes that are bent too."""
        if self.significant.any():
            return self
        poses = np.where(self.bent[:, None, None], self.poses, np.eye(4))
        return replace(self, poses=poses, moved=self.moved & self.bent)

    def after(self, first: np.ndarray) -> "Motion":
        """Return the motion from another b0, whose points this matrix takes to the first one."""
        return replace(self, poses=self.poses @ first)

    def then(self, later: "Motion") -> "Motion":
        """Append the motion of further volumes."""
        both = vars(self).values(), vars(later).values()
        return Motion(*map(np.concatenate, zip(*both, strict=True)))

    def vectors_in_head(self, gradients: Gradients) -> Gradients:
        """Turn each vector from the scanner's axes into those of the head, which turned in them."""
        return gradients.turned(self.poses[:, :3, :3].swapaxes(1, 2))


def measure_motion(scan: Scan, brain: Volume) -> Motion | None:
    """Return the motion, or None where the scan is too thin, plain or faint to show any."""
    if min(brain.data.shape) < _FEWEST_SLICES or brain.data.all():
        return None
    if brain_millilitres(scan, brain) < LEAST_BRAIN_ML:
        return None
    head = Head(scan, brain)
    if min(head.shape) < _FEWEST_SLICES:
        return None
    groups = [
        each
        for each in scan.gradients.like_contrasts
        if scan.gradients.bvals[each].min() <= FAINT_B
    ]
    if len(groups) < 2:
        return None
    motion = Motion.none(len(scan.gradients))
    target, to_target = None, np.eye(4)
    for members in groups:
        group = VolumeGroup(head, members)
        if not group.has_contrast:
            return None
        poses, gradients = group.align(), scan.gradients.take(members)
        is_erratic = False
        if len(members) >= eddy.FEWEST_VOLUMES and gradients.bvals.any():
            eddies = eddy.measure_eddies(group, gradients, poses, head)
            motion.eddy_shifts[members] = head.distances(eddies.bends, np.eye(4))
            motion.bends[members], poses, is_erratic = group.bends, eddies.poses, eddies.are_erratic
            poses = _borne_out(poses, eddy.TensorMisfit(group, gradients), head)
        apart = head.distances(poses[:, None], poses[None])
        together = apart < STILL * head.voxel
        # The first b0 is the reference; in other groups, the place that the head held longest.
        usual = 0 if target is None else int(np.lexsort((apart.sum(1), -together.sum(1)))[0])
        mean, anchor = head.mean(members[together[usual]]), poses[usual]
        mean_bend = group.bends[together[usual]].mean(axis=0)
        mean = Volume(mean.data, np.linalg.solve(mean_bend, mean.affine))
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
        motion.distances[members] = head.distances(poses, anchor)
        for place, number in enumerate(members.tolist()):
            is_far = motion.distances[number] > STILL * head.voxel
            motion.moved[number] = is_far and group.gains_by(place, poses[place], anchor)
            if motion.moved[number] or is_erratic:  # then even slight shifts are no noise
                motion.poses[number] = poses[place] @ np.linalg.inv(anchor)
        target, to_target = mean, poses[usual] @ np.linalg.inv(anchor)
    # A volume that is too faint to be aligned lies like the nearest one in time that is not.
    aligned = np.concatenate(groups)
    for number in np.setdiff1d(np.arange(len(scan.gradients)), aligned):
        if motion.moved[nearest := aligned[np.abs(aligned - number).argmin()]]:
            for values in (motion.poses, motion.distances, motion.moved):
                values[number] = values[nearest]
    voxels = motion.distances * motion.moved / (head.doubt * head.voxel)
    motion.significant[:] = voxels > (
        _MATTERS if np.mean(voxels > _MATTERS) > 1 / 7 else _MATTERS_ALONE
    )
    # In a slab, a fit that slides far has lost the brain.
    return motion if motion.distances.max() < head.thickness / 3 else None


def _borne_out(poses: np.ndarray, misfit: eddy.TensorMisfit, head: Head) -> np.ndarray:
    """Drop the moves that let tensors fit no better. Only the changing contrast made them."""
    if (usual := head.usual(poses)).all():
        return poses
    still = np.tile(_mean_pose(poses[usual]), (len(poses), 1, 1))
    unmoved, moved = misfit.of(still, head.calmed(poses))
    return poses if moved < unmoved else np.where(usual[:, None, None], poses, still)


def _mean_pose(poses: np.ndarray) -> np.ndarray:
    mean = poses.mean(axis=0)
    left, _, right = np.linalg.svd(mean[:3, :3])
    mean[:3, :3] = left @ right
    return mean
