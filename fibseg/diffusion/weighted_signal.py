"""What deconvolution needs of a hospital scan: less noise, and where its anisotropy is real."""

import numpy as np
from nibabel.affines import from_matvec
from scipy import linalg, ndimage

from fibseg._base.threads import spans, thread_map
from fibseg.data.scan import Scan, is_signal
from fibseg.data.volume import Grid, Volume

_SMOOTHING_MM = 1.3
_FINEST_MM = 2.5  # smoothing leaves no detail that a finer grid could hold
_SHADING_MM = 20.0  # the coil's sensitivity changes more slowly than this, and anatomy faster
_MARGIN_MM = 6.0
_POOLING_MM = 2.0
_APART_MM = 2.4  # scanners interpolate, so closer voxels share their noise
_SLAB = 8  # slices


def working_grid(grid: Grid) -> Grid:
    """Return the scan's grid, made coarser along the axes on which it is needlessly fine."""
    extent = np.multiply(grid.shape, grid.voxel_size)
    shape = np.minimum(grid.shape, np.ceil(extent / _FINEST_MM - 0.01))
    scale = np.divide(grid.shape, shape)
    to_scan = np.diag([*scale, 1.0])
    to_scan[:3, 3] = (scale - 1) / 2
    x, y, z = shape.astype(int).tolist()
    return Grid((x, y, z), grid.affine @ to_scan, grid.space)


def regridded(image: Volume, grid: Grid, blur: float = 0) -> np.ndarray:
    """Smooth by ``blur`` mm, and resample linearly to a grid whose axes run as the image's do."""
    return _multiplied(image.data, _axis_matrices(image.grid, grid, blur))


def _axis_matrices(source: Grid, grid: Grid, blur: float) -> list[np.ndarray]:
    """The grids share their axes, so along each the smoothing and resampling are a small matrix."""
    to_source, matrices = np.linalg.inv(source.affine) @ grid.affine, []
    for axis, count in enumerate(source.shape):
        places = to_source[axis, axis] * np.arange(grid.shape[axis]) + to_source[axis, 3]
        matrix = (1 - np.abs(places.round(9)[:, None] - np.arange(count))).clip(0)
        matrix = matrix @ ndimage.gaussian_filter(
            np.eye(count), blur / source.voxel_size[axis], axes=0
        )
        matrices.append(matrix.astype(np.float32))
    return matrices


def _multiplied(data: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    x, y, z = matrices
    slices = y @ (np.ascontiguousarray(data.T, np.float32) @ x.T)
    return np.tensordot(z, slices, 1).T


class WeightedSignal:
    """The weighted volumes in the brain's box, times ``scale``. They are made when needed.

    That makes the mean signal of the ``tissue`` around 1, which takes out the coil's shading. They
    are not divided by the b0, which oedema raises: fibers in oedema would seem to vanish.
    """

    def __init__(self, scan: Scan, brain: np.ndarray, tissue: Volume) -> None:
        weighted = ~scan.gradients.is_b0
        self._gradients, mean = scan.gradients.take(weighted), scan.mean(weighted)
        width = _SHADING_MM / tissue.grid.voxel_size
        share, total = (
            ndimage.gaussian_filter(values * tissue.data, width, output=np.float32, truncate=2.5)
            for values in (1.0, regridded(mean, tissue.grid))
        )
        self.scale = np.divide(share, total, out=np.zeros_like(total), where=total > 0)

        margin = np.ceil(_MARGIN_MM / scan.image.grid.voxel_size).astype(int)
        voxels = np.argwhere(brain)
        low = (voxels.min(axis=0) - margin).clip(0)
        box = tuple(map(slice, low, voxels.max(axis=0) + margin + 1))
        self._values = [scan.image.data[box][..., number] for number in np.flatnonzero(weighted)]
        self._mean = mean.data[box]
        self.grid = Volume(self._mean, scan.image.affine @ from_matvec(np.eye(3), low)).grid
        self._factors = regridded(tissue.grid.filled(self.scale), self.grid)
        self._factors *= brain[box]

    def _volume(self, number: int, voxels: tuple = (...,)) -> np.ndarray:
        values = self._values[number][voxels].astype(np.float32)
        np.copyto(values, self._mean[voxels], where=~is_signal(values))
        values *= self._factors[voxels]
        return values

    def smoothed(self, grid: Grid) -> Volume:
        """Return each volume smoothed, and on the working grid."""
        matrices = _axis_matrices(self.grid, grid, _SMOOTHING_MM)
        data = np.empty((*grid.shape, len(self._values)), np.float32, order="F")

        def smooth(number: int) -> None:
            data[..., number] = _multiplied(self._volume(number), matrices)

        thread_map(smooth, range(len(self._values)), "Fitting fiber orientations")
        return grid.filled(data)

    def noise_level(self, anisotropy: np.ndarray) -> float:
        """Return what a tensor leaves unexplained in the half of the brain with fewer fibers."""
        gradients, inside = self._gradients, self._volume(0) > 0
        plain = np.argwhere(inside & (anisotropy <= np.median(anisotropy[inside])))
        voxels = tuple(plain[:: 1 + len(plain) // 5000].T)
        rows = np.stack([self._volume(number, voxels) for number in range(len(gradients))], 1)
        means = gradients.shells[:, None] == np.unique(gradients.shells)
        terms = [gradients.dyads * shell[:, None] for shell in means.T]
        design = np.hstack(terms) if len(gradients) > 8 * len(terms) else np.hstack(terms)[:, :0]
        basis = linalg.orth(np.c_[means, design])
        rest = ((rows - rows @ basis @ basis.T) ** 2).sum(axis=1)
        return float(np.sqrt(np.median(rest) / max(len(gradients) - basis.shape[1], 1)))

    def shared_anisotropy(self) -> tuple[Volume, Volume]:
        """Return how much of its variation with direction a voxel shares with its neighbours.

        Fibers run on from voxel to voxel, and noise does not. So, unlike FA, the covariance of
        neighbours is not raised by noise. The first image is its root, in units of the brain's mean
        signal, and the second is the correlation.
        """
        shells = self._gradients.shells
        x, y, z = lags = np.ceil(_APART_MM / self.grid.voxel_size).astype(int)
        # Each voxel times its next neighbour along each axis, and times itself.
        products = np.zeros((*self.grid.shape, 4), np.float32, order="F")

        def multiply(span: slice) -> None:
            reached = (..., slice(span.start, span.stop + z))
            for shell in np.unique(shells):
                numbers = np.flatnonzero(shells == shell).tolist()
                varying = np.array([self._volume(number, reached).T for number in numbers]).T
                varying -= varying.mean(axis=-1, keepdims=True)
                own = varying[:, :, : span.stop - span.start]
                firsts = own[:-x], own[:, :-y], varying[:, :, :-z], own
                seconds = own[x:], own[:, y:], varying[:, :, z:], own
                for place, pair in enumerate(zip(firsts, seconds, strict=True)):
                    total = np.einsum("...v,...v->...", *pair)
                    products[:, :, span, place][tuple(map(slice, total.shape))] += total

        thread_map(multiply, spans(self.grid.shape[2], _SLAB), "Fitting fiber orientations")
        shared = products[..., :3].sum(axis=-1)
        for axis, lag in enumerate(lags):
            np.moveaxis(shared, axis, 0)[lag:] += np.moveaxis(products[..., axis], axis, 0)[:-lag]
        covariance, variance = (
            regridded(self.grid.filled(each), self.grid, _POOLING_MM).clip(0)
            for each in (shared / 6, products[..., 3])
        )
        return (
            self.grid.filled(np.sqrt(covariance / len(shells))),
            self.grid.filled(covariance / np.maximum(variance, 1e-12)),
        )
