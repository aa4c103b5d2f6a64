"""The field that bends a scan along its phase axis, from two b0s of opposite phase encoding.

What shifts one image by u shifts the other by −u, and where an image is stretched it grows darker.
The smooth field under which both agree is found by Gauss-Newton steps, from coarse to fine.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import cg

from fibseg._base.progress import report
from fibseg.data.volume import Grid, Volume
from fibseg.diffusion._sampling import coarsened, finite, in_box, transformed
from fibseg.diffusion.align import align_nearby

_LEVELS = ((4, 2.5), (2, 1.2), (1, 0.6), (1, 0))  # voxel size and blur, in voxels of the finest
_FINEST_MM = 2.0
_STIFFNESS = 0.1  # against the squared difference of images whose brain is about 1
_LEAST_COVERAGE = 0.7  # of the brain, by the reversed series
_MOST_STRETCH = 0.85  # at 1 the image would fold


@dataclass(frozen=True, eq=False)
class Distortion:
    """The scan shows each point ``shift`` mm further along its voxel ``axis`` than it lies.

    ``remaining`` is the share of the two b0s' squared difference that the correction leaves, and
    ``likeness`` their correlation after it. The reversed series is bent ``ratio`` times as far, and
    ``to_reversed`` takes a point of the head to where it lay in that series.
    """

    shift: Volume
    axis: int
    remaining: float
    likeness: float
    ratio: float = 1.0
    to_reversed: np.ndarray = field(default_factory=lambda: np.eye(4))

    def times(self, factor: float) -> "Distortion":
        return replace(self, shift=self.shift.grid.filled(factor * self.shift.data))

    @property
    def in_voxels(self) -> np.ndarray:
        return self.shift.data / self.shift.grid.voxel_size[self.axis]

    @property
    def gain(self) -> np.ndarray:
        """The factor that restores the brightness of stretched and compressed voxels."""
        return np.maximum(1 + np.gradient(self.in_voxels, axis=self.axis), 0.05)


def estimate_distortion(
    b0: Volume, reversed_b0: Volume, brain: Volume, axis: int | None, readout_ratio: float = 1
) -> Distortion:
    """Where ``axis`` is unknown, it is the one along which a field explains the most."""
    pair = _Pair(b0, reversed_b0, brain, readout_ratio)
    if pair.coverage < _LEAST_COVERAGE:
        return Distortion(b0.grid.filled(np.zeros(b0.grid.shape, np.float32)), axis or 0, 1, 0)
    before = pair.difference(pair.first, pair.second)
    if axis is None:
        axes = [axis for axis in range(3) if b0.data.shape[axis] >= 8] or [1]
        axis = min(
            axes,
            key=lambda axis: pair.difference(*pair.corrected(pair.fit(_LEVELS[:2], axis), axis)),
        )
    shift = pair.fit(_LEVELS[:2], axis)
    for levels in (_LEVELS[1:3], _LEVELS[2:]):
        pair.follow_head(shift, axis)
        shift = pair.fit(levels, axis, shift)
    first, second = pair.corrected(shift, axis)
    within = pair.region & pair.brain
    with np.errstate(invalid="ignore", divide="ignore"):
        likeness = np.nan_to_num(np.corrcoef(first[within], second[within])[0, 1])
    remaining = pair.difference(first, second) / before if before else 1.0
    to_reversed = np.linalg.inv(pair.motion)
    return Distortion(
        _on(shift, b0.grid), axis, remaining, float(likeness), readout_ratio, to_reversed
    )


def _on(image: Volume, grid: Grid, order: int = 1) -> Volume:
    """Resample an image, which beyond its box goes on unchanged."""
    to_source = np.linalg.inv(image.affine) @ grid.affine
    return grid.filled(
        ndimage.affine_transform(image.data, to_source, 0, grid.shape, order=order, mode="nearest")
    )


class _Pair:
    """Both b0s on one grid, scaled to the same total signal."""

    def __init__(self, b0: Volume, reversed_b0: Volume, brain: Volume, ratio: float) -> None:
        b0, brain = (
            coarsened(Volume(finite(each.data), each.affine), 1.3 * _FINEST_MM)
            for each in (b0, brain)
        )
        self._grid, self._ratio = b0.grid, ratio
        self.brain = brain.data > 0.5
        self._near = ndimage.binary_dilation(self.brain, iterations=4)
        self._reversed = Volume(finite(reversed_b0.data), reversed_b0.affine)
        self.first = b0.data / (b0.data[self.brain].mean() or 1)
        self._place(np.eye(4))

    @property
    def coverage(self) -> float:
        return float(self._held[self._near].mean()) if self._near.any() else 0.0

    def difference(self, first: np.ndarray, second: np.ndarray) -> float:
        return float(((first - second)[self.region] ** 2).sum())

    def corrected(self, shift: Volume, axis: int) -> tuple[np.ndarray, np.ndarray]:
        voxels = _on(shift, self._grid).data / self._grid.voxel_size[axis]
        stretch = np.gradient(voxels, axis=axis)
        first = _along(self.first, voxels, axis)[0] * (1 + stretch)
        second = _along(self.second, -self._ratio * voxels, axis)[0] * (1 - self._ratio * stretch)
        return first, second

    def fit(
        self, levels: tuple[tuple[int, float], ...], axis: int, shift: Volume | None = None
    ) -> Volume:
        """Return the shift in mm, on the grid of the last level."""
        shift = shift or self._grid.filled(np.zeros(self._grid.shape, np.float32))
        voxel = float(self._grid.voxel_size[axis])
        for size, blur in levels:
            first, second, held = (
                coarsened(self._grid.filled(values), 1.01 * size * voxel, blur * voxel)
                for values in (self.first, self.second, self._held.astype(np.float32))
            )
            step = first.grid.voxel_size[axis]
            level = _Level(first, second.data, held.data > 0.5, axis, self._ratio)
            shift = first.grid.filled(step * level.solve(_on(shift, first.grid).data / step))
        return shift

    def follow_head(self, shift: Volume, axis: int) -> None:
        """Allow for motion between the series. Along the phase axis that looks like a field."""
        if min(self._grid.shape) < 12 or self.coverage < 0.9:
            return
        first, second = map(self._grid.filled, self.corrected(shift, axis))
        motion = align_nearby(second, first) @ self.motion
        middle = self._grid.to_world(np.argwhere(self._near).mean(axis=0))
        along = self._grid.affine[:3, axis] / self._grid.voxel_size[axis]
        motion[:3, 3] -= along * (along @ (motion[:3, :3] @ middle + motion[:3, 3] - middle))
        self._place(motion)

    def _place(self, motion: np.ndarray) -> None:
        moved = Volume(self._reversed.data, motion @ self._reversed.affine)
        voxels = np.indices(self._grid.shape, np.float32).reshape(3, -1)
        voxels = transformed(np.linalg.inv(moved.affine) @ self._grid.affine, voxels)
        self.motion, self._held = motion, in_box(moved, voxels, -0.5).reshape(self._grid.shape)
        self.region = self._near & self._held
        second = np.maximum(_on(moved, self._grid, order=3).data, 0)
        self.second = second * (self.first[self.region].sum() / (second[self.region].sum() or 1))


def _along(image: np.ndarray, shift: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the image's values and slopes ``shift`` voxels further along one axis."""
    size = image.shape[axis]
    places = np.clip(np.indices(image.shape, np.float32, sparse=True)[axis] + shift, 0, size - 1)
    lower = np.minimum(places.astype(np.intp), size - 2)
    share = (places - lower).astype(np.float32)

    def blend(values: np.ndarray) -> np.ndarray:
        below, above = (np.take_along_axis(values, lower + step, axis) for step in (0, 1))
        return below + share * (above - below)

    return blend(image), blend(np.gradient(image, axis=axis))


class _Level:
    """The problem at one resolution. Shifts are in its voxels."""

    def __init__(
        self, first: Volume, second: np.ndarray, held: np.ndarray, axis: int, ratio: float
    ) -> None:
        self._first, self._second, self._held = first.data, second, held.ravel()
        self._axis, self._ratio = axis, ratio
        shape, sizes = second.shape, first.grid.voxel_size
        steps = [self._on_axis(np.diff(np.eye(size), axis=0), n) for n, size in enumerate(shape)]
        self._steps = steps[axis]
        self._stretch = self._on_axis(np.asarray(np.gradient(np.eye(shape[axis]), axis=0)), axis)
        self._roughness = sum(
            np.float32(_STIFFNESS * (sizes[axis] / size) ** 2) * (step.T @ step)
            for step, size in zip(steps, sizes, strict=True)
        )

    def solve(self, start: np.ndarray) -> np.ndarray:
        shift = start.astype(np.float32).ravel()
        cost, misfit, by_shift, by_stretch, excess = self._evaluate(shift)
        for _ in range(8):
            report("Estimating the distortion")
            slopes = sparse.diags_array(by_shift) + sparse.diags_array(by_stretch) @ self._stretch
            folding = sparse.diags_array((excess != 0).astype(np.float32)) @ self._steps
            normal = (slopes.T @ slopes + self._roughness + 10 * folding.T @ folding).tocsr()
            downhill = -(slopes.T @ misfit + self._roughness @ shift + 10 * folding.T @ excess)
            scaling = sparse.diags_array(1 / normal.diagonal())
            step, _ = cg(normal, downhill, rtol=0.05, maxiter=30, M=scaling)
            for share in (1, 0.5, 0.25, 0.1):
                if (tried := self._evaluate(shift + share * step))[0] < cost:
                    break
            else:
                break
            shift, last = shift + share * step, cost
            cost, misfit, by_shift, by_stretch, excess = tried
            if cost > 0.98 * last:
                break
        return shift.reshape(start.shape)

    def _evaluate(
        self, shift: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the cost, the images' difference, its slopes, and any stretch beyond the limit."""
        ratio, shifts, stretch = (
            self._ratio,
            shift.reshape(self._first.shape),
            self._stretch @ shift,
        )
        first, first_slope = map(np.ravel, _along(self._first, shifts, self._axis))
        second, second_slope = map(np.ravel, _along(self._second, -ratio * shifts, self._axis))
        misfit = self._held * (first * (1 + stretch) - second * (1 - ratio * stretch))
        by_shift = first_slope * (1 + stretch) + ratio * second_slope * (1 - ratio * stretch)
        steps = self._steps @ shift
        excess = steps - np.clip(steps, -_MOST_STRETCH, _MOST_STRETCH / ratio)
        cost = misfit @ misfit + shift @ (self._roughness @ shift) + 10 * excess @ excess
        return cost, misfit, self._held * by_shift, self._held * (first + ratio * second), excess

    def _on_axis(self, matrix: np.ndarray, axis: int) -> sparse.csr_array:
        """Return the matrix that applies one for a line of voxels to all lines along an axis."""
        shape = self._first.shape
        before, after = (
            sparse.eye_array(int(np.prod(part))) for part in (shape[:axis], shape[axis + 1 :])
        )
        lines = sparse.kron(before, sparse.csr_array(matrix), "csr")
        return sparse.kron(lines, after, "csr").astype(np.float32)
