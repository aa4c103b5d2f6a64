"""An ensemble of segmentations of one image, over a range of a parameter (thesis 6.1)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from skimage import filters, segmentation

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.ensemble.options import Keywords

MAX_PIXELS = 20_000_000

_CALM_SHARE = {2: 0.65, 3: 0.3}  # with a third axis, patches run into each other far sooner


class Segmenter(NamedTuple):
    """``segment`` takes an image from 0 to 1, channels last, and a value of the parameter."""

    segment: Callable[[np.ndarray, float], np.ndarray]
    parameter: str
    low: float
    high: float
    takes_3d: bool = True


def _felzenszwalb(image: np.ndarray, scale: float) -> np.ndarray:
    smallest = max(2, image[..., 0].size // 1000)
    return segmentation.felzenszwalb(image, scale=scale, sigma=0.8, min_size=smallest) + 1


def _slic(image: np.ndarray, regions: float) -> np.ndarray:
    return segmentation.slic(
        image, n_segments=round(regions), compactness=0.2, sigma=1, convert2lab=False
    )


def _watershed(image: np.ndarray, smoothing: float) -> np.ndarray:
    channels = np.moveaxis(image, -1, 0)
    edges = np.sum([ndimage.gaussian_gradient_magnitude(one, smoothing) for one in channels], 0)
    # The markers are the largest patches of low gradient, so noise starts no basins of its own.
    textured = edges[edges > 0] if edges.any() else edges  # ignore a flat, masked background
    patches = ndimage.label(edges <= np.quantile(textured, _CALM_SHARE[edges.ndim]))[0]
    sizes = np.bincount(patches.ravel())
    smallest = min(edges.size**0.5 / 6, sizes[1:].max())
    return segmentation.watershed(edges, np.where(sizes[patches] >= smallest, patches, 0))


def _multi_otsu(image: np.ndarray, smoothing: float) -> np.ndarray:
    grey = ndimage.gaussian_filter(image.mean(axis=-1), smoothing)
    levels = np.count_nonzero(np.histogram(grey, 256)[0])
    if levels < 3:
        return (grey > grey.mean()).astype(int)
    return np.digitize(grey, filters.threshold_multiotsu(grey))


SEGMENTERS = {
    "felzenszwalb": Segmenter(_felzenszwalb, "scale", 100, 1000, takes_3d=False),
    "slic": Segmenter(_slic, "regions", 10, 100),
    "watershed": Segmenter(_watershed, "smoothing", 1, 4),
    "multi-otsu": Segmenter(_multi_otsu, "smoothing", 0.5, 3),
}


def generate_segmentations(
    image: ArrayLike,
    *,
    algorithm: str | None = None,
    low: float | None = None,
    high: float | None = None,
    n_segmentations: int = 10,
    rgb: bool = False,
) -> list[np.ndarray]:
    """Segment an image at several values of one algorithm's parameter.

    Parameters
    ----------
    image : array
        A 2D or 3D image.
    algorithm : {"felzenszwalb", "slic", "watershed", "multi-otsu"}, optional
        The default is "felzenszwalb" in 2D and "slic" in 3D.
    low : float, optional
        The first value of the algorithm's parameter.
    high : float, optional
        Its last value.
    n_segmentations : int
        How many values to try, spaced evenly in ratio.
    rgb : bool
        Whether the last axis holds the colours.

    Returns
    -------
    list of numpy.ndarray
        The label images.

    Examples
    --------
    >>> len(generate_segmentations(np.eye(20), algorithm="slic", n_segmentations=3))
    3
    """
    pixels = np.asarray(image)
    pixels = pixels[..., :3] if rgb else pixels[..., None]
    axes = pixels.ndim - 1
    if axes not in (2, 3) or not 0 < pixels[..., 0].size <= MAX_PIXELS:
        raise InputError(
            f"an image to segment has 2 or 3 axes and up to {MAX_PIXELS:,} pixels, "
            f"not the shape {pixels.shape[:-1]}",
            kind=Kind.TOO_LARGE,
        )
    suited = segmenters_for(axes)
    name = algorithm or suited[0]
    if name not in suited:
        raise InputError(
            f"{name!r} cannot segment a {axes}D image", way_out=f"use {', '.join(suited)}"
        )
    segmenter = SEGMENTERS[name]
    first, last = segmenter.low if low is None else low, segmenter.high if high is None else high
    if not 0 < first <= last < np.inf or (name == "slic" and first < 1):
        raise InputError(f"{segmenter.parameter} must rise from above 0, not {first} to {last}")
    values = np.geomspace(first, last, Keywords(n_segmentations=n_segmentations).n_segmentations)
    scaled, results = _unit_range(pixels), []
    for done, value in enumerate(values):
        report("Segmenting the image", done / len(values))
        results.append(segmenter.segment(scaled, value).astype(np.int32))
    return results


def segmenters_for(axes: int) -> Sequence[str]:
    return [name for name, segmenter in SEGMENTERS.items() if axes == 2 or segmenter.takes_3d]


def _unit_range(pixels: np.ndarray) -> np.ndarray:
    pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    low, high = np.percentile(pixels, (0.5, 99.5))  # a few bright pixels must not set the contrast
    if low == high:
        low, high = pixels.min(), pixels.max()
    if low == high:
        raise InputError("the image has one value only, so there is nothing to segment")
    return ((pixels - low) / (high - low)).clip(0, 1).astype(np.float32)
