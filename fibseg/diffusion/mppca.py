"""Denoising by MP-PCA, as in dipy's `mppca`, with which the tests compare it.

dipy takes a patch around every voxel, one at a time. Neighbouring patches are nearly the same, so
here they lie some voxels apart, and a row of them is decomposed at once.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

from fibseg._base.errors import InputError
from fibseg._base.progress import report
from fibseg._base.threads import thread_map
from fibseg.data.scan import Scan
from fibseg.data.volume import Volume

_MANY_VOLUMES = 60  # a patch's time grows with their cube


def denoise(scan: Scan, mask: Volume, spacing: int | None = None) -> Scan:
    """Remove noise within the mask, in the scan's memory. Patches lie ``spacing`` voxels apart."""
    data = scan.finite_values()
    radius = 2 if data.shape[3] < 125 else 3  # a patch needs more voxels than there are volumes
    if min(data.shape[:3]) < (width := 2 * radius + 1):
        raise InputError(
            f"denoising needs {width} slices along each axis, and it has {min(data.shape[:3])}",
            about=scan.name,
            way_out="leave denoising off",
        )
    spacing = spacing or (2 if data.shape[3] < _MANY_VOLUMES else radius + 1)
    xs, ys, zs = (np.r_[0 : size - width : spacing, size - width] for size in data.shape[:3])
    near = ndimage.maximum_filter(mask.data != 0, spacing)[radius:, radius:, radius:]
    # The patches' weighted sums, with their weights as a last volume, for one layer of patches.
    sums = np.zeros((*data.shape[:2], width, data.shape[3] + 1), np.float32)
    for z, step in zip(zs, np.diff(zs, append=data.shape[2]), strict=True):
        report("Denoising", z / data.shape[2])
        layer = data[:, :, z : z + width]
        rows = [(x, ys[near[x, ys, z]]) for x in xs if near[x, ys, z].any()]
        for (x, own), strip in zip(rows, thread_map(partial(_row, layer), rows), strict=True):
            sums[x : x + width, own[0] : own[-1] + width] += strip
        # No later patch reaches these slices.
        done = np.nonzero((mask.data[:, :, z : z + step] != 0) & (sums[:, :, :step, -1] > 0))
        totals = sums[done]
        layer[done] = (totals[:, :-1] / totals[:, -1:]).clip(0)
        for plane in sums:
            plane[:, : width - step], plane[:, width - step :] = plane[:, step:], 0
    return replace(scan, image=scan.image.grid.filled(data))


def _row(layer: np.ndarray, row: tuple[int, np.ndarray]) -> np.ndarray:
    """Return the sums of the patches that start at this x and these y, over the strip they span."""
    (x, ys), (width, volumes) = row, layer.shape[2:]
    strip = np.ascontiguousarray(layer[x : x + width, ys[0] : ys[-1] + width])
    spans = [np.s_[:, y : y + width] for y in ys - ys[0]]
    patches = np.array([strip[span] for span in spans]).reshape(len(ys), -1, volumes)
    sums = np.zeros((*strip.shape[:3], volumes + 1), np.float32)
    for span, clean, rank in zip(spans, *_projected(patches), strict=True):
        weight = np.float32(1 / (1 + rank))
        sums[span][..., :-1] += weight * clean.reshape(width, width, width, volumes)
        sums[span][..., -1] += weight
    return sums


def _projected(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each patch without the components that noise explains, and how many are left."""
    _, voxels, volumes = patches.shape
    means = patches.mean(axis=1, keepdims=True)
    patches = patches - means
    values, vectors = np.linalg.eigh(patches.swapaxes(1, 2) @ patches / voxels)
    # The noise has the most of the smallest eigenvalues that fit the Marchenko-Pastur law's range.
    known = values[:, 1 - voxels :]
    counts = np.arange(1, known.shape[1] + 1)
    variances = known.cumsum(axis=1) / counts
    fits = known - known[:, :1] <= 4 * np.sqrt(counts / voxels) * variances
    noise = variances[np.arange(len(known)), (fits * counts).argmax(axis=1)]
    is_signal = values >= (1 + np.sqrt(volumes / voxels)) ** 2 * noise[:, None]
    ranks = is_signal.sum(axis=1)
    kept = (vectors * is_signal[:, None])[..., volumes - ranks.max() :]
    return patches @ kept @ kept.swapaxes(1, 2) + means, ranks
