"""What deconvolution needs of a hospital scan: less noise, and where its anisotropy is real."""

import numpy as np
from nibabel.affines import from_matvec
from scipy import linalg, ndimage

from fibseg.data.gradients import Gradients
from fibseg.data.scan import Scan, is_signal
from fibseg.data.volume import Grid, Volume

_SMOOTHING_MM = 1.3
_FINEST_MM = 2.5  # smoothing leaves no detail that a finer grid could hold
_SHADING_MM = 20.0  # the coil's sensitivity changes more slowly than this, and anatomy faster
_MARGIN_MM = 6.0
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
    return Grid((x, y, z), grid.affine @ to_scan, grid.space)


def weighted_signal(scan: Scan, brain: np.ndarray, tissue: Volume) -> tuple[Volume, Volume]:
    """Return the weighted volumes in the brain's box, and the factor that they were scaled by.

    It makes the mean signal of the ``tissue`` around 1, which takes out the coil's shading. They
    are not divided by the b0, which oedema raises: fibers in oedema would seem to vanish.
    """
    weighted = ~scan.gradients.is_b0
    mean = scan.mean(weighted)
    width = _SHADING_MM / tissue.grid.voxel_size
    share, total = (
        ndimage.gaussian_filter(values * tissue.data, width, output=np.float32, truncate=2.5)
        for values in (1.0, mean.resampled(tissue.grid).data)
    )
    scale = tissue.grid.filled(np.divide(share, total, out=np.zeros_like(total), where=total > 0))

    margin = np.ceil(_MARGIN_MM / scan.image.grid.voxel_size).astype(int)
    voxels = np.argwhere(brain)
    low = (voxels.min(axis=0) - margin).clip(0)
    box = tuple(map(slice, low, voxels.max(axis=0) + margin + 1))
    signal = np.ascontiguousarray(scan.image.data[box][..., weighted], np.float32)
    np.copyto(signal, mean.data[box][..., None], where=~is_signal(signal))
    image = Volume(signal, scan.image.affine @ from_matvec(np.eye(3), low))
    signal *= (scale.resampled(image.grid).data * brain[box])[..., None]
    return image, scale


def smoothed(signal: Volume, grid: Grid) -> np.ndarray:
    """Return each volume smoothed, and on the working grid."""
    width = _SMOOTHING_MM / signal.grid.voxel_size
    # The grids share their axes, so along each the smoothing and resampling are one small matrix.
    to_signal, data = np.linalg.inv(signal.affine) @ grid.affine, signal.data
    for axis, count in enumerate(signal.grid.shape):
        places = to_signal[axis, axis] * np.arange(grid.shape[axis]) + to_signal[axis, 3]
        linear = (1 - np.abs(places[:, None] - np.arange(count))).clip(0)
        matrix = linear @ ndimage.gaussian_filter1d(np.eye(count), width[axis], axis=0)
        lines = data.reshape(*data.shape[: axis + 1], -1)
        data = (matrix.astype(np.float32) @ lines).reshape(
            *grid.shape[: axis + 1], *data.shape[axis + 1 :]
        )
    return data


def noise_level(signal: Volume, where: np.ndarray, gradients: Gradients) -> float:
    """Return what a tensor leaves unexplained in these voxels, which should have few fibers."""
    terms = [
        gradients.dyads * (gradients.shells == s)[:, None] for s in np.unique(gradients.shells)
    ]
    design = np.hstack(terms) if len(gradients) > 8 * len(terms) else np.hstack(terms)[:, :0]
    means = gradients.shells[:, None] == np.unique(gradients.shells)
    basis = linalg.orth(np.c_[means, design])
    rows = signal.data[where][:: 1 + where.sum() // 5000]
    rest = ((rows - rows @ basis @ basis.T) ** 2).sum(axis=1)
    return float(np.sqrt(np.median(rest) / max(len(gradients) - basis.shape[1], 1)))


def shared_anisotropy(signal: Volume, shells: np.ndarray) -> tuple[Volume, Volume]:
    """Return how much of its variation with direction a voxel shares with its neighbours.

    Fibers run on from voxel to voxel, and noise does not. So, unlike FA, the covariance of
    neighbours is not raised by noise. The first image is its root, in units of the brain's mean
    signal, and the second is the correlation.
    """
    together = shells[:, None] == shells
    varying = signal.data @ (np.eye(len(shells)) - together / together.sum(axis=0)).astype("f4")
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
