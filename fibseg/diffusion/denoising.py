"""What deconvolution needs of a hospital scan: less noise, and where its anisotropy is real."""

import numpy as np
from scipy import ndimage

from fibseg._base.threads import thread_map
from fibseg.data.scan import Scan, is_signal
from fibseg.data.volume import Grid, Volume

_SMOOTHING_MM = 1.3
_FINEST_MM = 2.5  # smoothing leaves no detail that a finer grid could hold
_SHADING_MM = 20.0  # the coil's sensitivity changes more slowly than this, and anatomy faster
_POOLING_MM = 2.0
_APART_MM = 2.4  # scanners interpolate, so closer voxels share their noise


def working_grid(grid: Grid) -> Grid:
    """Return the scan's grid, made coarser along the axes on which it is needlessly fine."""
    extent = np.multiply(grid.shape, grid.voxel_size)
    shape = np.minimum(grid.shape, np.ceil(extent / _FINEST_MM - 0.01))
    scale = np.divide(grid.shape, shape)
    to_scan = np.diag([*scale, 1.0])
    to_scan[:3, 3] = (scale - 1) / 2
    x, y, z = shape.astype(int).tolist()
    return Grid((x, y, z), grid.affine @ to_scan)


def weighted_signal(scan: Scan, brain: np.ndarray) -> Volume:
    """Return the weighted volumes, 0 outside the brain, with the coil's shading divided out.

    They are not divided by the b0, which oedema raises: fibers in oedema would seem to vanish.
    """
    weighted = ~scan.gradients.is_b0
    signal = scan.image.data[..., weighted].astype(np.float32)
    mean = scan.mean(weighted).data
    signal = np.where(is_signal(signal), signal, mean[..., None])
    width = _SHADING_MM / scan.image.grid.voxel_size
    share = ndimage.gaussian_filter(brain.astype(np.float32), width, truncate=2.5)
    total = ndimage.gaussian_filter(mean * brain, width, truncate=2.5)
    signal *= np.divide(share, total, out=np.zeros_like(total), where=brain & (total > 0))[
        ..., None
    ]
    return Volume(signal, scan.image.affine)


def smoothed(signal: Volume, grid: Grid) -> np.ndarray:
    """Return each volume smoothed, and on the working grid."""
    width = _SMOOTHING_MM / signal.grid.voxel_size

    def smooth(number: int) -> np.ndarray:
        volume = ndimage.gaussian_filter(signal.data[..., number], width)
        return Volume(volume, signal.affine).resampled(grid).data

    return np.stack(thread_map(smooth, range(signal.data.shape[3]), "Denoising"), axis=-1)


def shared_anisotropy(signal: Volume, shells: np.ndarray) -> tuple[Volume, Volume]:
    """Return how much of its variation with direction a voxel shares with its neighbours.

    Fibers run on from voxel to voxel, and noise does not. So, unlike FA, the covariance of
    neighbours is not raised by noise. The first image is its root, in units of the brain's mean
    signal, and the second is the correlation.
    """
    varying = signal.data.copy()
    for shell in np.unique(shells):
        own = shells == shell
        varying[..., own] -= varying[..., own].mean(axis=-1, keepdims=True)
    covariance = np.zeros(signal.grid.shape, np.float32)
    for axis, lag in enumerate(np.ceil(_APART_MM / signal.grid.voxel_size).astype(int)):
        values, total = np.moveaxis(varying, axis, 0), np.moveaxis(covariance, axis, 0)
        products = np.einsum("...v,...v->...", values[lag:], values[:-lag]) / 6
        total[lag:] += products
        total[:-lag] += products
    width = _POOLING_MM / signal.grid.voxel_size
    covariance = ndimage.gaussian_filter(covariance, width).clip(0)
    variance = ndimage.gaussian_filter(np.einsum("...v,...v->...", varying, varying), width)
    return (
        Volume(np.sqrt(covariance / len(shells)), signal.affine),
        Volume(covariance / np.maximum(variance, 1e-12), signal.affine),
    )
