"""Fiber orientation distributions, by dipy's constrained spherical deconvolution (CSD)."""

import inspect
import warnings
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from dipy.core.sphere import HemiSphere
from dipy.data import default_sphere, small_sphere
from dipy.reconst.shm import real_sh_tournier, sph_harm_ind_list
from scipy.special import eval_legendre

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg._base.threads import spans
from fibseg.data.gradients import Gradients
from fibseg.data.scan import Scan
from fibseg.data.volume import Volume
from fibseg.diffusion import denoising
from fibseg.diffusion.tensors import Tensors

_ORDERS = {28: 6, 45: 8}  # of the spherical harmonics, by their number
_RESPONSE_ML = 8.0  # this much of the most anisotropic tissue is taken for parallel fibers
# Below either, neighbours agree no better than chance, or on next to nothing.
_LEAST_CORRELATION = 0.12
_LEAST_ANISOTROPY = 0.03
_FADING = 0.07, 0.2  # orientations fade in over this share of the anisotropy of parallel fibers
_TRACE = 1e-4  # marks brain in which the signal supports no direction
_RIDGE = 2e-4  # settles the harmonics that few directions leave open


@dataclass(frozen=True, eq=False)
class Orientations:
    """How many fibers run in each direction, in each voxel.

    ``image`` holds spherical harmonics in RAS+ axes, in the basis of MRtrix3. A voxel of parallel
    fibers peaks at about 1. Voxels outside the brain are 0, and those of the brain in which the
    signal supports no direction hold only a trace in the first harmonic.
    """

    image: Volume

    def __post_init__(self) -> None:
        if self.image.data.ndim != 4 or self.image.data.shape[3] not in _ORDERS:
            raise InputError(
                "an image of fiber orientations has 28 or 45 volumes",
                way_out="choose the one that tracking wrote",
                kind=Kind.UNREADABLE,
            )

    @property
    def order(self) -> int:
        return _ORDERS[self.image.data.shape[3]]

    @cached_property
    def brain(self) -> Volume:
        return Volume(self.image.data[..., 0] > 0, self.image.affine)

    @cached_property
    def peak(self) -> Volume:
        """The highest amplitude of each voxel."""
        rows = self.image.data[self.brain.data]
        basis = harmonics(default_sphere.vertices, self.order).T.astype(np.float32)
        highest = [(rows[span] @ basis).max(axis=1) for span in spans(len(rows), 10_000)]
        peak = np.zeros(self.image.grid.shape, np.float32)
        peak[self.brain.data] = np.concatenate([[], *highest])
        return Volume(peak, self.image.affine)

    def amplitudes(self, points: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return the amplitude in each direction, in the voxel of its point; 0 outside."""
        grid = self.image.grid
        voxels = np.rint(grid.to_voxels(points)).astype(int).clip(0, np.array(grid.shape) - 1)
        rows = self.image.data[tuple(voxels.T)]
        return (rows * harmonics(directions, self.order)).sum(axis=1) * grid.contains(points)


def harmonics(directions: np.ndarray, order: int) -> np.ndarray:
    """Return the value of each spherical harmonic in each direction."""
    x, y, z = directions.T
    return real_sh_tournier(order, np.arctan2(np.hypot(x, y), z), np.arctan2(y, x), legacy=False)[0]


def fit_orientations(scan: Scan, mask: Volume, tensors: Tensors) -> Orientations:
    """Denoise the scan, and deconvolve all its shells at once by the signal of parallel fibers."""
    gradients = scan.gradients.take(~scan.gradients.is_b0)
    order = 8 if len(gradients) >= 45 else 6
    grid = denoising.working_grid(scan.image.grid)
    signal = denoising.weighted_signal(scan, mask.data != 0)
    brain = Volume((mask.data != 0).astype(np.uint8), mask.affine).resampled(grid, order=0).data > 0
    anisotropy, correlation = denoising.shared_anisotropy(signal, gradients.shells)
    supported = brain & (anisotropy.resampled(grid).data > _LEAST_ANISOTROPY)
    supported &= correlation.resampled(grid).data > _LEAST_CORRELATION

    data = np.zeros((*grid.shape, (order + 1) * (order + 2) // 2), np.float32)
    if supported.any() and len(tensors.fa):
        smooth = Volume(denoising.smoothed(signal, grid), grid.affine)
        response = _response(smooth, gradients, tensors, anisotropy, order)
        design = harmonics(gradients.vectors, order) * response
        parallel = design @ harmonics(np.eye(3), order).T
        scale = (_deconvolved(parallel.T, design, order) * harmonics(np.eye(3), order)).sum() / 3
        # CSD takes all signal for fibers, and so makes lobes of the noise in grey matter or tumour.
        share = (
            _tensor_part(smooth.data[supported], design) / _tensor_part(parallel.T, design).mean()
        )
        weight = np.interp(share, _FADING, (0, 1))
        supported[supported] = weight > 0
        fitted = _deconvolved(smooth.data[supported], design, order)
        data[supported] = fitted * weight[weight > 0, None] / scale
    data[brain, 0] = data[brain, 0].clip(_TRACE)
    return Orientations(Volume(data, grid.affine))


def _response(
    signal: Volume, gradients: Gradients, tensors: Tensors, anisotropy: Volume, order: int
) -> np.ndarray:
    """Return, for each volume and harmonic, the factor by which a fiber's signal blurs it."""
    inside = tensors.inside
    # FA alone would choose the noisy voxels at the brain's edge.
    merit = tensors.fa * anisotropy.data[inside.data]
    best = np.argsort(-merit)[: round(1000 * _RESPONSE_ML / inside.grid.voxel_size.prod()) + 1]
    best = best[merit[best] >= np.median(merit[best[:20]]) / 2]
    voxels = signal.grid.to_voxels(inside.grid.to_world(np.argwhere(inside.data)[best]))
    voxels = np.rint(voxels).astype(int).clip(0, np.array(signal.grid.shape) - 1)
    logs = np.log(signal.data[tuple(voxels.T)].clip(1e-3))
    squares = (tensors.main_direction[best] @ gradients.vectors.T) ** 2

    cosines, weights = np.polynomial.legendre.leggauss(32)
    degrees = sph_harm_ind_list(order)[1]
    legendre = eval_legendre(degrees[:, None], cosines)
    response = np.empty((len(gradients), len(degrees)))
    for shell in np.unique(gradients.shells):
        own = gradients.shells == shell
        x, y = squares[:, own].ravel(), logs[:, own].ravel()
        slope, level = np.linalg.lstsq(np.c_[x, np.ones_like(x)], y)[0]
        response[own] = 2 * np.pi * legendre @ (weights * np.exp(level + slope * cosines**2))
    return response


def _tensor_part(signals: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Return the size of each signal's harmonics of order 2, which noise disturbs least."""
    return np.linalg.norm(signals @ np.linalg.pinv(design[:, :6])[1:].T, axis=1)


@cache
def _constrained_directions(order: int) -> np.ndarray:
    return harmonics(HemiSphere.from_sphere(small_sphere).vertices, order)


def _deconvolved(signals: np.ndarray, design: np.ndarray, order: int) -> np.ndarray:
    from dipy.reconst.csdeconv import csdeconv  # slow to import

    deconvolve = inspect.unwrap(csdeconv)  # its check of keywords costs more than the fit
    normal = design.T @ design
    constraint = _constrained_directions(order)
    # The weight that dipy's own model gives the constraint, in terms that hold for several shells.
    constraint = constraint * np.sqrt(4 * np.pi * normal[0, 0] * 32 / len(constraint) / 362)
    normal = normal + _RIDGE * normal[0, 0] * np.eye(len(normal))
    result = np.empty((len(signals), len(normal)))
    with warnings.catch_warnings():
        # A few voxels swing between two nearly equal solutions.
        warnings.filterwarnings("ignore", "maximum number of iterations")
        for number, signal in enumerate(signals.astype(float)):
            if number % 2000 == 0:
                report("Fitting fiber orientations", number / len(signals))
            result[number] = deconvolve(signal, design, constraint, P=normal, convergence=12)[0]
    return result
