"""Fiber orientation distributions, by dipy's constrained spherical deconvolution (CSD)."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from dipy.core.sphere import HemiSphere
from dipy.data import default_sphere, small_sphere
from dipy.reconst.shm import real_sh_tournier, sph_harm_ind_list
from scipy import ndimage
from scipy.special import eval_legendre

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.threads import spans
from fibseg.data.gradients import Gradients
from fibseg.data.scan import Scan
from fibseg.data.volume import Volume
from fibseg.diffusion.deconvolution import deconvolved
from fibseg.diffusion.free_water import fit_mixture, oedema_in, water_attenuation
from fibseg.diffusion.tensors import Tensors
from fibseg.diffusion.weighted_signal import WeightedSignal, regridded, working_grid

ROLES = ("fod", "free_water", "fod_error")  # in a case, of the images of `Orientations`

_ORDERS = {28: 6, 45: 8}  # of the spherical harmonics, by their number
_RESPONSE_ML = 8.0  # this much of the most anisotropic tissue is taken for parallel fibers
# Below either, neighbours agree no better than chance, or on next to nothing.
_LEAST_CORRELATION = 0.12
_LEAST_ANISOTROPY = 0.03
_CHANCE_CORRELATION = 0.35  # over the root of the number of gradients; oedema must reach only this
_FADING = 0.07, 0.2  # orientations fade in over this share of the anisotropy of parallel fibers
_LEAST_TISSUE = 0.25  # of a voxel of oedema; a higher gain would give little but noise
_OEDEMA_POOLING_MM, _OEDEMA_SMOOTHING_MM = 3.0, 1.5
_BETWEEN_GRADIENTS = 0.5  # radians, times the number of gradients
_MOST_ERROR_DEGREES = 15
_TRACE = 1e-4  # marks brain in which the signal supports no direction
_RIDGE = 2e-4  # settles the harmonics that few directions leave open


@dataclass(frozen=True, eq=False)
class Orientations:
    """How many fibers run in each direction, in each voxel.

    ``image`` holds spherical harmonics in RAS+ axes, in the basis of MRtrix3. A voxel of parallel
    fibers peaks at about 1. Voxels outside the brain are 0, and those of the brain in which the
    signal supports no direction hold only a trace in the first harmonic.

    ``free_water`` has two volumes: each voxel's share of water as fluid, and as oedema.
    ``error`` is how many degrees a direction may be off. Cases of older releases have neither.
    """

    image: Volume
    free_water: Volume | None = None
    error: Volume | None = None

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

    @property
    def maps(self) -> dict[str, Volume]:
        """The images by their roles in a case."""
        images = zip(ROLES, (self.image, self.free_water, self.error), strict=True)
        return {role: image for role, image in images if image is not None}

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
    return _monomials(directions, order).T @ _to_harmonics(order)


def _monomials(directions: np.ndarray, order: int) -> np.ndarray:
    unit = directions.T / (np.linalg.norm(directions, axis=1).astype(float) + 1e-30)
    x, y, z = np.cumprod([np.ones_like(unit), *[unit] * order], axis=0).swapaxes(0, 1)
    powers = [(a, b) for a in range(order + 1) for b in range(order + 1 - a)]
    return np.array([x[a] * y[b] * z[order - a - b] for a, b in powers])


@cache
def _to_harmonics(order: int) -> np.ndarray:
    """On the sphere the harmonics are polynomials, which take a tenth of dipy's time."""
    basis = real_sh_tournier(order, default_sphere.theta, default_sphere.phi, legacy=False)[0]
    return np.linalg.lstsq(_monomials(default_sphere.vertices, order).T, basis)[0]


def fit_orientations(scan: Scan, mask: Volume, tensors: Tensors) -> Orientations:
    """Smooth the scan, and deconvolve all its shells at once by the signal of parallel fibers.

    In oedema the water's signal is taken off first, and the tissue's is raised to what it would be
    undiluted.
    """
    gradients = scan.gradients.take(~scan.gradients.is_b0)
    order = 8 if len(gradients) >= 45 else 6
    grid = working_grid(scan.image.grid)
    brain = Volume((mask.data != 0).astype(np.uint8), mask.affine).resampled(grid, order=0).data > 0
    data = np.zeros((*grid.shape, (order + 1) * (order + 2) // 2), np.float32)
    data[brain, 0] = _TRACE
    if not (brain.any() and len(tensors.fa)):
        return Orientations(grid.filled(data))

    mixture = fit_mixture(scan, grid.filled(brain))
    signal = WeightedSignal(scan, mask.data != 0, grid.filled(brain & ~mixture.wet))
    shared = signal.shared_anisotropy()
    anisotropy, correlation = (regridded(image, grid) for image in shared)
    supported = brain & (correlation > _LEAST_CORRELATION)
    if not (supported & (anisotropy > _LEAST_ANISOTROPY)).any():
        return Orientations(grid.filled(data))

    smooth = signal.smoothed(grid)
    response = _response(smooth, gradients, tensors, shared[0], order)
    design = harmonics(gradients.vectors, order) * response
    parallel = (design @ harmonics(np.eye(3), order).T).T
    unit = (_deconvolved(parallel, design, order) * harmonics(np.eye(3), order)).sum() / 3

    def anisotropic_share(signals: np.ndarray) -> np.ndarray:
        return _tensor_part(signals, design) / _tensor_part(parallel, design).mean()

    chance = min(_CHANCE_CORRELATION / np.sqrt(len(gradients)), _LEAST_CORRELATION)
    fibers = brain & (correlation > chance)
    fibers[fibers] = anisotropic_share(smooth.data[fibers]) > _FADING[0] / 2
    oedema = oedema_in(mixture, signal.scale, fibers, brain)
    water_b0 = mixture.of_b0 * mixture.b0.data * signal.scale
    water = water_b0[oedema > 0, None] * water_attenuation(gradients.bvals)
    gain = _undilute(smooth, water, oedema * mixture.wet, oedema > 0)

    supported |= (gain > 1) & (correlation > np.maximum(_LEAST_CORRELATION / gain, chance))
    supported &= anisotropy * gain > _LEAST_ANISOTROPY
    # CSD takes all signal for fibers, and so makes lobes of the noise in grey matter or tumour.
    weight = np.interp(anisotropic_share(smooth.data[supported]), _FADING, (0, 1))
    supported[supported] = weight > 0
    fitted = _deconvolved(smooth.data[supported], design, order)
    data[supported] = fitted * weight[weight > 0, None] / unit
    data[brain, 0] = data[brain, 0].clip(_TRACE)
    shares = mixture.share.data[..., None] * np.stack([1 - oedema, oedema], axis=-1)
    error = _angular_error(signal.noise_level(shared[0].data), anisotropy, len(gradients)) * brain
    return Orientations(grid.filled(data), grid.filled(shares), grid.filled(error))


def _angular_error(noise: float, anisotropy: np.ndarray, count: int) -> np.ndarray:
    """Return the degrees by which noise, and the gaps between few gradients, can turn a fiber."""
    # Turning a tensor by a small angle changes its signal by √3 times that much of its anisotropy.
    radians = noise / np.sqrt(3 * count) / anisotropy.clip(1e-3) + _BETWEEN_GRADIENTS / count
    return np.minimum(np.degrees(radians), _MOST_ERROR_DEGREES).astype(np.float32)


def _undilute(
    signal: Volume, water: np.ndarray, oedema: np.ndarray, near: np.ndarray
) -> np.ndarray:
    """Take the ``water`` of the voxels ``near`` oedema off the signal, and return their gain."""
    gain = np.ones(near.shape, np.float32)
    if not near.any():
        return gain
    size, data = signal.grid.voxel_size, signal.data
    data[near] -= oedema[near, None] * water

    def pooled(values: np.ndarray, width: float) -> np.ndarray:
        """Return the mean over the oedema around, to which a mass beside it adds nothing."""
        total, share = (
            ndimage.gaussian_filter(each * oedema, width / size)[near] for each in (values, 1)
        )
        return total / (share + 1e-6)

    tissue = pooled(data.mean(axis=-1), _OEDEMA_POOLING_MM).clip(_LEAST_TISSUE, 1)
    gain[near] += oedema[near] * (1 / tissue - 1)
    # The gain raises the noise too, so the signal is smoothed more where it is high.
    calm = np.stack([pooled(each, _OEDEMA_SMOOTHING_MM) for each in np.moveaxis(data, -1, 0)], 1)
    data[near] = calm * (gain[near, None] - 1) + data[near]
    return gain


def _response(
    signal: Volume, gradients: Gradients, tensors: Tensors, anisotropy: Volume, order: int
) -> np.ndarray:
    """Return, for each volume and harmonic, the factor by which a fiber's signal blurs it."""
    inside = tensors.inside
    # FA alone would choose the noisy voxels at the brain's edge.
    merit = tensors.fa * regridded(anisotropy, inside.grid)[inside.data]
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
    return np.linalg.norm(
        signals @ np.linalg.pinv(design[:, :6])[1:].T.astype(signals.dtype), axis=1
    )


@cache
def _constrained_directions(order: int) -> np.ndarray:
    return harmonics(HemiSphere.from_sphere(small_sphere).vertices, order)


def _deconvolved(signals: np.ndarray, design: np.ndarray, order: int) -> np.ndarray:
    normal = design.T @ design
    constraint = _constrained_directions(order)
    # The weight that dipy's own model gives the constraint, in terms that hold for several shells.
    constraint = constraint * np.sqrt(4 * np.pi * normal[0, 0] * 32 / len(constraint) / 362)
    normal = normal + _RIDGE * normal[0, 0] * np.eye(len(normal))
    return deconvolved(signals, design, normal, constraint)
