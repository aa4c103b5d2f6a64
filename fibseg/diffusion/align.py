"""Rigid alignment of two images of one head, in any two contrasts.

Within a small patch, one contrast is nearly a linear function of another, apart from a ramp of the
coil's shading. So the measure is the correlation in patches, each less its ramp. Mutual information
over the whole head is misled by that shading, and lays a T1's scalp on the rim of a b0's brain.
"""

from functools import partial

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage, optimize

from fibseg._base.errors import InputError, MissingFact, warn
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.data.volume import Volume
from fibseg.diffusion._sampling import (
    coarsened,
    in_box,
    interpolate,
    rigid_about,
    scattered_points,
    transformed,
)

_PATCH_POINTS = 32
_PATCH_SPREAD = 2  # the standard deviation of a patch's points, in units of the blur
_FLAT = _PATCH_POINTS * 0.005**2  # keeps a patch that holds only noise from counting
_RIM_MM = 10  # scalp, skull and cortex run in parallel, so that there a fit can settle a layer off
_NODS = np.radians([0, -20, 20])  # heads differ most in how far the chin is raised
_LEAST_OVERLAP = 0.05
_CHANCE_MM = 8
# Over chance, a head's own T1 leads by about 2.8, its CT by 1.8, and another person's T1 by 1.5.
_LEAST_LEAD, _FAIR_LEAD, _CLEAR_LEAD = 1.25, 1.7, 2.3
# No two heads have the same folds, nor a head and its mirror image. So an image's mirror image
# shows how well a stranger's image of just this kind fits. The head's own fits 1.25 (a CT) to 2
# times as well as that, and a stranger's about as well.
_OWN_GAIN = 1.2


def align_rigid(
    moving: Volume, fixed: Volume, name: str = "the anatomy", *, trust: bool = False
) -> np.ndarray:
    """Return the 4×4 matrix that takes a point of ``moving`` to its place in ``fixed``.

    ``Volume(moving.data, matrix @ moving.affine)`` then lies on ``fixed``. An image that fits
    nowhere, or far better once it is mirrored, raises `MissingFact` under its ``name``. So does
    one that may be another person's; with ``trust``, that gives a warning instead.
    """
    report("Aligning the images", 0)
    search = _Search(moving, fixed)
    best = search.refined(search.from_afar(search.starts))
    if search.lead(best) < _FAIR_LEAD:
        best = search.refined([best, *search.at_random()])
    mirrored = search.mirrored(best)
    lead, own, other = search.lead(best), search.score(best), search.score(mirrored)
    if other > _OWN_GAIN * own and search.lead(mirrored) > _FAIR_LEAD:
        raise _unaligned(name, "fits the scan far better with left and right swapped")
    if lead < _LEAST_LEAD:
        raise _unaligned(name, "fits the scan nowhere")
    if lead < _CLEAR_LEAD and own < _OWN_GAIN * other:  # a symmetric phantom has only its lead
        cause = f"{name} fits the scan no better than another person's head would"
        if not trust:
            raise MissingFact(
                cause,
                "This image fits the scan no better than another person's head would. Is it this "
                "patient's?",
                {"It is this patient's; align it": {"trust_anatomy": True}},
                kind=Kind.MISMATCH,
                way_out="give this patient's own image, do without it with --anatomy none, or add "
                "--trust-anatomy if you are sure of it",
            )
        warn(Kind.OVERRIDDEN, cause)
    return np.linalg.inv(best)


def _unaligned(name: str, cause: str) -> MissingFact:
    return MissingFact(
        f"{name} {cause}",
        f"This image {cause}, so its header may be wrong. Does it lie on the scan already?",
        {"It is aligned already": {"aligned": True}},
        way_out="check its header and that it shows this patient's brain, do without it with "
        "--anatomy none, or add --aligned if it lies on the scan already",
    )


class _Search:
    """The search for a pose, which is a map from fixed to moving points."""

    def __init__(self, moving: Volume, fixed: Volume) -> None:
        self._unit = unit = _unit(fixed)
        moving, fixed = _prepared(moving, 2 * unit), _prepared(fixed, 2 * unit)
        inner = _inner_part(fixed, _RIM_MM * unit)
        self._coarse, self._middle, self._fine = (
            _LocalCorrelation(moving, fixed, inner, blur * unit, count)
            for blur, count in ((4, 150), (2.4, 350), (1.4, 2500))
        )
        # The headers are right within one visit; across visits only the heads' own places help.
        landmarks = _landmarks(moving, unit)
        whole, top = landmarks - _landmarks(fixed, unit)
        self._below_scalp, centre = top - [0, 0, _RIM_MM * unit], self._coarse.centre
        self.starts = [np.eye(4), rigid_about(centre, np.zeros(3), whole)] + [
            rigid_about(centre, np.array([nod, 0, 0]), shift)
            for shift in (top, self._below_scalp)
            for nod in _NODS
        ]
        self._mirror = from_matvec(np.diag([-1.0, 1, 1]), [2 * landmarks[1, 0], 0, 0])

    def from_afar(self, starts: list[np.ndarray]) -> list[np.ndarray]:
        found = []
        for sign in (1, -1):  # fluid is bright in both, or in only one
            tried = [self._coarse.improve(start, sign) for start in starts]
            tried.sort(key=partial(self._middle.score, sign=sign))
            found += [self._middle.improve(pose, sign) for pose in tried[-2:]]
            report("Aligning the images", 0.5)
        return found

    def at_random(self) -> list[np.ndarray]:
        """Look again at finer detail, as blurring can cancel a weak contrast."""
        moves = np.random.default_rng(0).normal(0, 1, (25, 2, 3)) * [[0.14], [7 * self._unit]]
        centre, found = self._coarse.centre, []
        starts = [rigid_about(centre, turn, self._below_scalp + shift) for turn, shift in moves]
        for start in self.starts + starts:
            report("Aligning the images", 0.7)
            found += [self._middle.improve(start, sign) for sign in (1, -1)]
        found.sort(key=partial(self._middle.score, sign=None))
        return [self._middle.improve(pose, None) for pose in found[-6:]]

    def refined(self, poses: list[np.ndarray]) -> np.ndarray:
        """Improve the best. Each patch has its own sign now, which a FLAIR or a CT needs."""
        return self._fine.improve(max(poses, key=self.score), None)

    def mirrored(self, best: np.ndarray) -> np.ndarray:
        """Return the best pose with left and right swapped. It may lie near the best without."""
        flip = from_matvec(np.diag([-1.0, 1, 1]), [2 * self._fine.centre[0], 0, 0])
        near = [self._middle.improve(pose, None) for pose in (self._mirror @ best, best @ flip)]
        return self.refined([*near, *self.from_afar([self._mirror @ each for each in self.starts])])

    def score(self, pose: np.ndarray) -> float:
        return self._fine.score(pose, None)

    def lead(self, pose: np.ndarray) -> float:
        """Return how many times as well a pose fits as those a gyrus away do by chance."""
        shifts = _CHANCE_MM * self._unit * np.vstack([np.eye(3), -np.eye(3)])
        chance = [self.score(pose @ from_matvec(np.eye(3), each)) for each in shifts]
        return self.score(pose) / (float(np.mean(chance)) or 1)


def align_nearby(moving: Volume, fixed: Volume, *, inner: bool = False) -> np.ndarray:
    """Do as `align_rigid` does, faster, for two diffusion volumes of one visit.

    Their shading is alike, so no ramps are fitted, and the brain's rim guides the fit from afar.
    With ``inner`` the fit does without the rim, which gives a second opinion.
    """
    size = max(float(np.median(fixed.grid.voxel_size)), 2 * _unit(fixed))
    moving, fixed = _prepared(moving, size), _prepared(fixed, size)
    head, to_moving = _inner_part(fixed, 2 * size if inner else -size), np.eye(4)
    for blur, count in ((1.3 * size, 150), (size / 2, 600)):
        to_moving = _LocalCorrelation(moving, fixed, head, blur, count, inner).improve(
            to_moving, None
        )
    return np.linalg.inv(to_moving)


def _unit(image: Volume) -> float:
    """Return 1 mm for a person's head, and less for a small animal's."""
    across = (image.grid.voxel_size * image.grid.shape).max()
    return 1.0 if across > 80 else float(across / 200)


def _prepared(image: Volume, spacing: float) -> Volume:
    """Scale to 0..1, half by value and half by rank, so that the brain in a CT has contrast too."""
    if image.data.ndim != 3 or min(image.data.shape) < 4:
        shape = "×".join(map(str, image.data.shape))
        raise InputError(
            f"an image of {shape} voxels cannot be aligned", way_out="choose a 3D one of a head"
        )
    image = image.stored_as_ras()
    if image.data.dtype.kind == "f" and not (known := np.isfinite(image.data)).all():
        image = image.grid.filled(
            np.where(known, image.data, image.data.min(where=known, initial=0))
        )
    image = coarsened(image, spacing * 1.01)
    if np.median(image.data[np.ix_(*[[0, -1]] * 3)]) > 1.01 * image.data.mean() > 0:
        image = Volume(image.data.max() - image.data, image.affine)  # the air is bright
    # A CT pads its corners with a value far below that of air.
    floor = max(image.data.min(), -1000) if image.data.max() > 0 else image.data.min()
    data = np.maximum(image.data - floor, 0)
    if not (head := data[data > data.mean()]).size:
        raise InputError(
            "an image of one value cannot be aligned", way_out="choose one that shows the head"
        )
    ranks = np.linspace(0.1, 0.995, 40)
    knots = np.quantile(head[:: 1 + head.size // 50_000], ranks)
    knots, first = np.unique(knots, return_index=True)
    scaled = (knots / knots[-1] + 0.3 + 0.7 * ranks[first]) / 2
    return Volume(np.interp(data, [0, *knots], [0, *scaled]).astype(np.float32), image.affine)


def _landmarks(image: Volume, unit: float) -> np.ndarray:
    """Return the middle of the head, and that of its top 8 cm, which a neck does not move."""
    coarse = coarsened(image, 6 * unit)
    points = coarse.grid.to_world(np.argwhere(coarse.data >= coarse.data.mean()))
    top = points[:, 2] >= np.percentile(points[:, 2], 99.5) - 80 * unit
    return np.array([points.mean(axis=0), points[top].mean(axis=0)])


def _inner_part(image: Volume, rim: float) -> Volume:
    """Return what lies over ``rim`` mm within the head. A negative rim adds to the head."""
    coarse = coarsened(image, 4.1 * _unit(image), 3 * _unit(image))
    head = ndimage.binary_fill_holes(coarse.data >= coarse.data.mean())
    depth = ndimage.distance_transform_edt(head if rim > 0 else ~head, coarse.grid.voxel_size)
    part = depth >= min(rim, depth.max() / 2) if rim > 0 else depth <= -1.5 * rim
    return Volume(part.astype(np.float32), coarse.affine)


class _LocalCorrelation:
    """The measure between two images smoothed by ``blur`` mm, in ``count`` patches of a region.

    A ``sign`` says whether the contrasts rise together or run counter. With None, each patch may
    do either.
    """

    def __init__(
        self,
        moving: Volume,
        fixed: Volume,
        region: Volume,
        blur: float,
        count: int,
        ramps: bool = True,
    ) -> None:
        self._moving, fixed = (coarsened(image, 1.01 * blur, blur) for image in (moving, fixed))
        self._to_voxels = np.linalg.inv(self._moving.affine)
        middles = scattered_points(region, count)
        offsets = np.random.default_rng(0).standard_normal((3, count, _PATCH_POINTS), np.float32)
        self._points = (middles[..., None] + float(_PATCH_SPREAD * blur) * offsets).reshape(3, -1)
        self._ramps = np.stack([np.ones_like(offsets[0]), *offsets[: 3 * ramps]], axis=-1)
        voxels = transformed(np.linalg.inv(fixed.affine), self._points)
        in_region, _ = interpolate(
            region.data, transformed(np.linalg.inv(region.affine), self._points)
        )
        self._inside = in_box(fixed, voxels) & (in_region > 0.5)
        self._values = interpolate(fixed.data, voxels)[0]
        self.centre = middles.mean(axis=1, dtype=float)
        self._radius = float(np.linalg.norm(middles.std(axis=1))) or 1.0

    def score(self, to_moving: np.ndarray, sign: int | None) -> float:
        """Rate a map from fixed to moving points. A patch outside the moving image adds nothing."""
        return self._measure(to_moving, self._patches(to_moving), sign)[0]

    def improve(self, to_moving: np.ndarray, sign: int | None) -> np.ndarray:
        """Return the best map from fixed to moving points near this one."""
        patches = self._patches(to_moving)
        if patches.shared.mean() < _LEAST_OVERLAP:
            return to_moving
        arms = self._points - self.centre[:, None].astype(np.float32)
        step = self._radius / 50  # the parameters count in about millimetres at the head's rim

        def change(parameters: np.ndarray) -> np.ndarray:
            return rigid_about(self.centre, parameters[:3] / 50, parameters[3:] * step)

        def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            move = change(parameters)
            value, pulls = self._measure(to_moving @ move, patches, sign)
            pulls = to_moving[:3, :3].T.astype(np.float32) @ pulls
            moments = move[:3, :3] @ (arms @ pulls.T)
            torque = (moments - moments.T)[[1, 2, 0], [2, 0, 1]]
            return -value, -np.r_[torque / 50, pulls.sum(axis=1) * step]

        options = {"maxfun": 35, "ftol": 1e-5, "gtol": 1e-5, "maxls": 6}
        best = optimize.minimize(cost, np.zeros(6), jac=True, method="L-BFGS-B", options=options)
        return to_moving @ change(best.x)

    def _patches(self, to_moving: np.ndarray) -> "_Patches":
        voxels = transformed(self._to_voxels @ to_moving, self._points)
        return _Patches(self._inside & in_box(self._moving, voxels), self._ramps, self._values)

    def _measure(
        self, to_moving: np.ndarray, patches: "_Patches", sign: int | None
    ) -> tuple[float, np.ndarray]:
        """Return the measure, and its slope by the place of each point in the moving image."""
        voxels = transformed(self._to_voxels @ to_moving, self._points)
        values, slopes = interpolate(self._moving.data, voxels)
        moving, length = patches.normalised(values)
        correlations = (patches.fixed * moving).sum(axis=1, keepdims=True)
        weights = correlations if sign is None else sign / 2
        gains = 2 * weights * (patches.fixed - correlations * moving) / (length * len(moving))
        pulls = self._to_voxels[:3, :3].T.astype(np.float32) @ (slopes * gains.ravel())
        return float(np.mean(correlations * (sign or correlations))), pulls


class _Patches:
    """The points of each patch that both images hold."""

    def __init__(self, shared: np.ndarray, ramps: np.ndarray, fixed: np.ndarray) -> None:
        shared = shared.reshape(ramps.shape[:2])
        self.shared = shared & (shared.mean(axis=1, keepdims=True) > 0.4)
        self._ramps = ramps * self.shared[..., None]
        across = self._ramps.swapaxes(1, 2)
        self._fit = (
            np.linalg.inv(
                across @ self._ramps + np.float32(1e-5) * np.eye(ramps.shape[2], dtype="f4")
            )
            @ across
        )
        self.fixed, _ = self.normalised(fixed)

    def normalised(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each patch's values less their ramp at a length of about 1, and that length."""
        values = values.reshape(self.shared.shape) * self.shared
        values -= (self._ramps @ (self._fit @ values[..., None]))[..., 0]
        length = np.sqrt((values**2).sum(axis=1, keepdims=True) + _FLAT)
        return values / length, length
