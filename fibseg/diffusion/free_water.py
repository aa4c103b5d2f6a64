"""Free water in the brain: fluid, which holds no fibers, and oedema, which only dilutes them.

A voxel is taken for a mixture of tissue and of water at body temperature. One shell cannot fit
both, so the tissue is given the attenuation that is usual in this brain.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fibseg.data.scan import Scan
from fibseg.data.volume import Volume
from fibseg.diffusion.weighted_signal import regridded

_DIFFUSIVITY = 3e-3  # of free water, in mm²/s
_BRIGHTER = 2.5  # water's b0 against tissue's, by its longer T2
_LOWEST_B = 700  # below it, blood flow counts too
_HIGHEST_FLOOR = 0.05  # of the noise, as a share of water's b0
_WET = 0.2  # a share of water that healthy white matter does not reach
_PURE = 0.8  # and one that oedema does not
_PURE_B0 = 2.4  # times that of tissue
_OEDEMA_BLUR_MM, _HEAVY_BLUR_MM = 3.0, 5.5
_OEDEMA_CORE = 0.75  # of a neighbourhood; the wall of a ventricle or sulcus is too thin for it
_OEDEMA_REACH_MM = 7.0  # from its core to its edge
_LEAST_PIECE_MM3 = 300
_SURFACE_MM = 6.0  # so near the brain's surface, water lies in sulci


@dataclass(frozen=True, eq=False)
class Mixture:
    """Each voxel's ``share`` of free water by volume, its part ``of_b0``, and the whole ``b0``."""

    share: Volume
    of_b0: np.ndarray
    b0: Volume

    @property
    def wet(self) -> np.ndarray:
        return self.share.data > _WET


def water_attenuation(bvals: np.ndarray) -> np.ndarray:
    return np.exp(-bvals * _DIFFUSIVITY)


def fit_mixture(scan: Scan, brain: Volume) -> Mixture:
    """Split the mean signal of the lowest shell, on the grid of ``brain``."""
    shells, grid = scan.gradients.shells, brain.grid
    usable = np.unique(shells[shells > 0])
    shell = next((b for b in usable if b >= _LOWEST_B), usable[-1])
    b0, weighted = (regridded(image, grid) for image in (scan.b0, scan.mean(shells == shell)))
    inside = brain.data & (b0 > 0)
    of_signal = np.zeros(grid.shape, np.float32)
    if inside.any():
        left = weighted[inside] / b0[inside]
        lowest, tissue = np.quantile(left, [0.01, 0.5])
        # At a high b-value, water shows the floor of the noise. Some brains hold no pure water.
        water = max(water_attenuation(shell), min(lowest, tissue / 4, _HIGHEST_FLOOR))
        if water < tissue / 2:
            of_signal[inside] = ((tissue - left) / (tissue - water)).clip(0, 1)
    share = of_signal / (of_signal + _BRIGHTER * (1 - of_signal))
    return Mixture(grid.filled(share), of_signal, grid.filled(b0))


def oedema_in(
    mixture: Mixture, scale: np.ndarray, fibers: np.ndarray, brain: np.ndarray
) -> np.ndarray:
    """Return from 0 to 1 where voxels that hold both water and ``fibers`` form a thick body.

    ``scale`` takes the coil's shading out of the signal.
    """
    size, wet_fibers = mixture.share.grid.voxel_size, mixture.wet & fibers
    deep = ndimage.binary_erosion(brain, iterations=round(_SURFACE_MM / size.mean()))

    def gaps_to_core(inside: np.ndarray, blur: float) -> np.ndarray:
        around = ndimage.gaussian_filter(inside.astype(np.float32), blur / size)
        core = _large_pieces(deep & (around > _OEDEMA_CORE), size)
        return ndimage.distance_transform_edt(~core, size) if core.any() else around + np.inf

    # At a high b-value heavy oedema leaves as little signal as water does. But its b0 is darker,
    # and it holds fibers farther from its edge than smoothing carries them into a ventricle.
    b0, dry = mixture.b0.data * scale, brain & ~mixture.wet
    dark = b0 < _PURE_B0 * np.median(b0[dry if dry.any() else brain])
    heavy = dark & (gaps_to_core(wet_fibers & dark, _HEAVY_BLUR_MM) < 2 * _HEAVY_BLUR_MM)
    fluid = _large_pieces((mixture.share.data > _PURE) & ~heavy, size)
    # Beside pure water a voxel holds both because it straddles the wall.
    walls = ndimage.binary_dilation(fluid, np.ones((3, 3, 3)))
    gaps = gaps_to_core(wet_fibers & ~walls, _OEDEMA_BLUR_MM)
    nearness = np.interp(gaps, [_OEDEMA_REACH_MM, _OEDEMA_REACH_MM + 3], [1, 0])
    return (nearness * (brain & ~fluid)).astype(np.float32)


def _large_pieces(mask: np.ndarray, voxel_size: np.ndarray) -> np.ndarray:
    pieces, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    return mask & (np.bincount(pieces.ravel()) * voxel_size.prod() >= _LEAST_PIECE_MM3)[pieces]
