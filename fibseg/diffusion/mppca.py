"""Denoising by dipy's MP-PCA, in blocks, so that progress shows and the work can be cancelled."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
from dipy.denoise.localpca import mppca

from fibseg._base.errors import InputError
from fibseg._base.progress import report
from fibseg.data.scan import Scan
from fibseg.data.volume import Volume

_BLOCK = 28  # voxels along each side


def denoise(scan: Scan, mask: Volume) -> Scan:
    """Remove noise within the mask."""
    data = scan.finite_values()
    radius = 2 if data.shape[3] < 125 else 3  # a patch needs more voxels than there are volumes
    if min(data.shape[:3]) <= 2 * radius:
        raise InputError(
            f"denoising needs {2 * radius + 1} slices along each axis, and it has "
            f"{min(data.shape[:3])}",
            about=scan.name,
            way_out="leave denoising off",
        )
    clean = data.copy()
    cuts = [np.array_split(range(size), math.ceil(size / _BLOCK)) for size in data.shape[:3]]
    blocks = list(product(*cuts))
    reach = 2 * radius  # a voxel lies in patches whose far sides are this many voxels away
    for number, block in enumerate(blocks):
        report("Denoising", number / len(blocks))
        wide = tuple(slice(max(part[0] - reach, 0), part[-1] + 1 + reach) for part in block)
        own = np.ix_(*(part - span.start for part, span in zip(block, wide, strict=True)))
        if mask.data[wide][own].any():
            with np.errstate(invalid="ignore"):  # NaN where no patch reaches
                result = mppca(data[wide], mask=mask.data[wide], patch_radius=radius)[own]
            reached = mask.data[wide][own][..., None] & np.isfinite(result)
            clean[wide][own] = np.where(reached, result, data[wide][own])
    return replace(scan, image=scan.image.grid.filled(clean), store=None)
