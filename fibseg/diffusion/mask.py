"""The brain mask."""

import numpy as np
from dipy.segment.mask import median_otsu
from scipy import ndimage

from fibseg._base.progress import report
from fibseg.data.scan import Scan
from fibseg.data.volume import Volume

_BRIDGE_MM = 4  # tissue that joins the brain by less than twice this is cut off


def brain_mask(scan: Scan) -> Volume:
    report("Finding the brain")
    # Fluid is bright in the b0 and dark in the rest, so their product is even across the brain.
    # The roots keep tissue far from the coil on the bright side of the threshold.
    b0, weighted = scan.b0.data, scan.mean(~scan.gradients.is_b0).data
    even = np.sqrt(np.sqrt(b0) * np.sqrt(weighted))
    if not even.any():
        return Volume(even > 0, scan.image.affine)
    even = np.minimum(even, np.percentile(even[even > 0], 99.5))
    _, bright = median_otsu(even, median_radius=1, numpass=1)
    if not bright.any():
        return Volume(even > 0, scan.image.affine)
    depth = max(1, round(_BRIDGE_MM / float(np.mean(scan.image.grid.voxel_size))))
    filled = ndimage.binary_fill_holes(bright)
    core = _largest(ndimage.binary_erosion(filled, iterations=depth, border_value=1))
    brain = ndimage.binary_dilation(core, iterations=depth + 2, mask=filled)
    return Volume(ndimage.binary_fill_holes(brain) if core.any() else filled, scan.image.affine)


def _largest(mask: np.ndarray) -> np.ndarray:
    labels, count = ndimage.label(mask)
    return labels == 1 + np.bincount(labels[mask])[1:].argmax() if count else mask
