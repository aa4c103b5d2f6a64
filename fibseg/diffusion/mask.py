"""The brain mask: a median filter and Otsu's threshold, evened out for the coil's shading."""

from functools import partial
from itertools import combinations_with_replacement

import numpy as np
from dipy.segment.threshold import otsu
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from fibseg._base.progress import report
from fibseg._base.threads import thread_map
from fibseg.data.scan import Scan
from fibseg.data.volume import Volume

LEAST_BRAIN_ML = 150  # less says too little for a check or a correction to rest on

_BRIDGE_MM = 6  # tissue that joins the brain by less than twice this is cut off
_SHADING_MM = 20  # half the width over which the coil's sensitivity is taken as even
_BRAIN_LEVEL = 0.4  # of the brain nearby; muscle and scalp lie below
_SURE_LEVEL = 0.6  # of the brain's level at that place


def brain_mask(scan: Scan) -> Volume:
    report("Finding the brain")
    size = scan.image.grid.voxel_size / scan.head_scale
    # Fluid is bright in the b0 and dark in the rest, so their product is even across the brain.
    weighted = scan.mean(scan.gradients.for_tensors & ~scan.gradients.is_b0)
    even = np.sqrt(scan.b0.data) * np.sqrt(weighted.data)
    smooth = _median_of_27(even)
    ceiling = np.percentile(smooth[smooth > 0], 99.5) if smooth.any() else 0
    if smooth.min() >= _BRAIN_LEVEL * ceiling:  # no background to part the brain from
        return scan.image.grid.filled(even > 0)
    depth = max(1, round(_BRIDGE_MM / size.mean()))
    sure = _main_body(smooth > otsu(np.minimum(smooth, ceiling)), depth)
    # A coil of many small loops leaves the whole middle of the head dark, with the brainstem.
    flat = smooth / _shading(smooth, sure)
    sure |= _main_body(flat > _SURE_LEVEL, depth)
    # One threshold loses what lies far from the coil, such as the pons: grow into it.
    width = 2 * np.rint(_SHADING_MM / size).astype(int) + 1
    smoothing = partial(ndimage.uniform_filter, size=width)
    share, total = thread_map(smoothing, [sure.astype(np.float32), smooth * sure])
    bright = smooth * share > _BRAIN_LEVEL * total
    grown = ndimage.binary_dilation(sure, iterations=2 * depth, mask=bright)
    return scan.image.grid.filled(_main_body(grown, 1))


def brain_millilitres(scan: Scan, brain: Volume) -> float:
    """Return the mask's volume, as it would be in a head of a person's size."""
    return float(brain.data.sum() * (brain.grid.voxel_size / scan.head_scale).prod() / 1000)


def _median_of_27(image: np.ndarray) -> np.ndarray:
    """numpy sorts short rows in a fraction of the time of scipy's median filter."""
    cubes = sliding_window_view(
        np.pad(np.ascontiguousarray(image), 1, "edge"), image.shape[1:], (1, 2)
    )

    def of_slice(number: int) -> np.ndarray:
        rows = cubes[number : number + 3].reshape(27, -1).T.copy()
        rows.sort(axis=1)
        return rows[:, 13].copy()

    return np.array(thread_map(of_slice, range(len(image)))).reshape(image.shape)


def _shading(image: np.ndarray, brain: np.ndarray) -> np.ndarray:
    """Return the brain's level everywhere: a bowl of second order, fitted to its logarithm."""
    known = np.argwhere(brain & (image > 0))
    if not len(known):
        return np.full(image.shape, np.inf)
    known = known[:: len(known) // 20_000 + 1]
    pairs = list(combinations_with_replacement(range(4), 2))
    factors = np.c_[known, np.ones(len(known))]
    terms = np.stack([factors[:, a] * factors[:, b] for a, b in pairs], axis=1)
    weights = np.linalg.lstsq(terms, np.log(image[tuple(known.T)]))[0]
    places = (*np.indices(image.shape, sparse=True), 1)
    parts = (w * places[a] * places[b] for w, (a, b) in zip(weights, pairs, strict=True))
    level = sum(sorted(parts, key=np.size))  # most of the sums then stay small
    return np.exp(np.clip(level, (terms @ weights).min(), (terms @ weights).max()))


def _main_body(bright: np.ndarray, depth: int) -> np.ndarray:
    """Keep the large pieces, without holes and without what hangs on them by a thin bridge."""
    body = np.zeros_like(bright)
    for bounds in ndimage.find_objects(bright.astype(np.uint8)):
        box = tuple(slice(max(span.start - 1, 0), span.stop + 1) for span in bounds)
        body[box] = filled = _filled(bright[box])
        core = _large_pieces(ndimage.binary_erosion(filled, iterations=depth, border_value=1))
        if core.any():
            body[box] = _filled(ndimage.binary_dilation(core, iterations=depth + 2, mask=filled))
    return body


def _filled(mask: np.ndarray) -> np.ndarray:
    labels, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return labels[1:-1, 1:-1, 1:-1] != labels[0, 0, 0]


def _large_pieces(mask: np.ndarray) -> np.ndarray:
    """In a slab the brain can fall into several, such as the two hemispheres near the vertex."""
    labels, count = ndimage.label(mask)
    sizes = np.bincount(labels[mask])
    return (sizes >= sizes.max() / 4)[labels] if count else mask
