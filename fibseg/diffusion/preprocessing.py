"""Optional steps before the fit: denoising and motion correction."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
from dipy.denoise.localpca import mppca
from scipy import ndimage

from fibseg._base.errors import InputError
from fibseg._base.progress import report
from fibseg._base.threads import thread_map
from fibseg.data.scan import Scan
from fibseg.data.volume import Volume
from fibseg.diffusion.align import align_nearby

_BLOCK = 20  # voxels along each side; progress is reported between blocks


def denoise(scan: Scan, mask: Volume) -> Scan:
    """Remove noise within the mask by MP-PCA."""
    data = _finite(scan)
    radius = 2 if data.shape[3] < 125 else 3  # a patch needs more voxels than there are volumes
    if min(data.shape[:3]) <= 2 * radius:
        raise InputError(
            f"{scan.name}: denoising needs {2 * radius + 1} slices along each axis, and it has "
            f"{min(data.shape[:3])}; leave denoising off"
        )
    clean = data.copy()
    cuts = [np.array_split(range(size), math.ceil(size / _BLOCK)) for size in data.shape[:3]]
    blocks = list(product(*cuts))
    for number, block in enumerate(blocks):
        report("Denoising", number / len(blocks))
        wide = tuple(slice(max(part[0] - radius, 0), part[-1] + 1 + radius) for part in block)
        own = np.ix_(*(part - span.start for part, span in zip(block, wide, strict=True)))
        if mask.data[wide][own].any():
            with np.errstate(invalid="ignore"):  # NaN where no patch reaches
                result = mppca(data[wide], mask=mask.data[wide], patch_radius=radius)[own]
            reached = mask.data[wide][own][..., None] & np.isfinite(result)
            clean[wide][own] = np.where(reached, result, data[wide][own])
    return replace(scan, image=Volume(clean, scan.image.affine))


def correct_motion(scan: Scan) -> Scan:
    """Move each volume rigidly onto the first b0, and turn its gradient vector with it."""
    scan = replace(scan, image=Volume(_finite(scan), scan.image.affine))
    motions = estimate_motion(scan)
    data, affine = scan.image.data, scan.image.affine

    def move(number: int) -> None:
        to_source = np.linalg.inv(motions[number] @ affine) @ affine
        data[..., number] = ndimage.affine_transform(data[..., number], to_source, mode="nearest")

    thread_map(move, range(len(motions)), "Resampling the volumes")
    return replace(scan, gradients=scan.gradients.turned(motions[:, :3, :3]))


def estimate_motion(scan: Scan) -> np.ndarray:
    """Return for each volume the matrix that takes its points to those of the first b0.

    A weighted volume looks little like a b0. So each is aligned to its shell's median, and only
    that, with far less noise, to the b0.
    """
    data, affine, shells = scan.image.data, scan.image.affine, scan.gradients.shells
    first = int(scan.gradients.is_b0.argmax())
    b0 = Volume(data[..., first], affine)
    targets = {0: (b0, np.eye(4))}
    for shell in np.unique(shells[shells > 0]):
        report("Correcting motion")
        median = Volume(np.median(data[..., shells == shell], axis=-1), affine)
        targets[shell] = median, align_nearby(median, b0)

    def motion(number: int) -> np.ndarray:
        if number == first or not np.ptp(data[..., number]):
            return np.eye(4)
        target, to_b0 = targets[shells[number]]
        return to_b0 @ align_nearby(Volume(data[..., number], affine), target)

    return np.array(thread_map(motion, range(len(shells)), "Correcting motion"))


def _finite(scan: Scan) -> np.ndarray:
    """Copy the data as float32, with a voxel's mean where a value is not finite."""
    data = scan.image.data.astype(np.float32)
    for kind in (scan.gradients.is_b0, ~scan.gradients.is_b0):
        mean = scan.mean(kind).data
        for number in np.flatnonzero(kind):
            np.copyto(data[..., number], mean, where=~np.isfinite(data[..., number]))
    return data
