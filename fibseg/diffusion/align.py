"""Rigid alignment of two images by dipy's mutual information."""

import numpy as np
from dipy.align.imaffine import MutualInformationMetric
from dipy.align.transforms import RigidTransform3D
from nibabel.affines import from_matvec
from scipy import ndimage, optimize

from fibseg._base.errors import InputError
from fibseg._base.progress import report
from fibseg.data.volume import Volume

_HEAD_RADIUS_MM = 50  # a turn of 1/50 radian weighs like a shift of 1 mm
_EVALUATIONS = 60  # for each level


def align_rigid(moving: Volume, fixed: Volume) -> np.ndarray:
    """Return the 4×4 matrix that takes a point of ``moving`` to its place in ``fixed``.

    ``Volume(moving.data, matrix @ moving.affine)`` then lies on ``fixed``.
    """
    moving, fixed = _prepared(moving), _prepared(fixed)
    # The headers are right within one visit; across visits only the heads' own places help.
    shifts = [np.zeros(3), *(_landmarks(moving) - _landmarks(fixed))]
    coarse = _Level(moving, fixed, 8)
    tried = [
        coarse.improve(from_matvec(np.eye(3), shift), number / 6)
        for number, shift in enumerate(shifts)
    ]
    to_moving, _ = max(tried, key=lambda result: result[1])
    for number, spacing in enumerate((4, 2)):
        to_moving, _ = _Level(moving, fixed, spacing).improve(to_moving, 0.5 + number / 6)
    return np.linalg.inv(to_moving)


def align_nearby(moving: Volume, fixed: Volume) -> np.ndarray:
    """Do as `align_rigid` does, faster, for two volumes of one scan."""
    moving, fixed = _prepared(moving), _prepared(fixed)
    to_moving = np.eye(4)
    for spacing in (8, 3.5):
        to_moving, _ = _Level(moving, fixed, spacing).improve(to_moving)
    return np.linalg.inv(to_moving)


def _prepared(image: Volume) -> Volume:
    """Scale to 0..1, without the few brightest voxels, which would take up the histogram."""
    if image.data.ndim != 3 or min(image.data.shape) < 4:
        shape = "×".join(map(str, image.data.shape))
        raise InputError(f"an image of {shape} voxels cannot be aligned; choose a 3D one of a head")
    data = np.nan_to_num(image.data.astype(np.float32), posinf=0, neginf=0)
    data -= data.min()
    if not data.any():
        raise InputError("an image of one value cannot be aligned; choose one that shows the head")
    top = np.percentile(data[data > data.mean()], 99.5)
    return Volume(np.minimum(data / top, 1), image.affine)


def _landmarks(image: Volume) -> np.ndarray:
    """Return the middle of the head, and that of its top 8 cm, which a neck does not move."""
    points = image.grid.to_world(np.argwhere(image.data[::2, ::2, ::2] >= image.data.mean()) * 2)
    if not len(points):
        points = image.grid.to_world(np.argwhere(image.data))
    top = points[:, 2] >= np.percentile(points[:, 2], 99.5) - 80
    return np.array([points.mean(axis=0), points[top].mean(axis=0)])


class _Level:
    """Both images at one resolution, about the fixed one's middle, where turns shift least."""

    def __init__(self, moving: Volume, fixed: Volume, spacing: float) -> None:
        middle = fixed.grid.to_world((np.array(fixed.grid.shape) - 1) / 2)
        self._centre = from_matvec(np.eye(3), -middle)
        self._moving, self._fixed = _thinned(moving, spacing, 2), _thinned(fixed, spacing, 1)

    def improve(self, to_moving: np.ndarray, done: float | None = None) -> tuple[np.ndarray, float]:
        """Return a better map from fixed to moving points, and its mutual information."""
        transform, metric = RigidTransform3D(), MutualInformationMetric()
        start = self._centre @ to_moving @ np.linalg.inv(self._centre)
        # Where the box cuts the head, its faces would pull towards no motion.
        inner = np.pad(np.ones(np.array(self._fixed.grid.shape) - 2, np.int32), 1)
        metric.setup(
            transform,
            self._fixed.data,
            self._moving.data,
            static_grid2world=self._centre @ self._fixed.affine,
            moving_grid2world=np.linalg.inv(start) @ self._centre @ self._moving.affine,
            static_mask=inner,
        )
        scale = np.repeat([1 / _HEAD_RADIUS_MM, 1], 3)

        def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            if done is not None:
                report("Aligning the images", done)
            value, gradient = metric.distance_and_gradient(parameters * scale)
            return value, gradient * scale

        options = {"maxfun": _EVALUATIONS, "ftol": 1e-5, "gtol": 1e-5, "maxls": 5}
        best = optimize.minimize(cost, np.zeros(6), jac=True, method="L-BFGS-B", options=options)
        change = transform.param_to_matrix(best.x * scale)
        return np.linalg.inv(self._centre) @ start @ change @ self._centre, -best.fun


def _thinned(image: Volume, spacing: float, samples: int) -> Volume:
    """Blur an image to about this resolution in mm, and keep so many samples for each spacing."""
    factor = spacing / image.grid.voxel_size
    data = ndimage.gaussian_filter(image.data, factor / 2.35, mode="nearest")
    x, y, z = np.clip(np.rint(factor / samples), 1, np.array(data.shape) // 4).astype(int)
    return Volume(np.ascontiguousarray(data[::x, ::y, ::z]), image.affine @ np.diag([x, y, z, 1]))
