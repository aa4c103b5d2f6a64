"""Making one scan of parts that differ in more than their gain: in polarity, or in echo time."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from fibseg.data.scan import ReversedSeries, Scan, ScanPart
from fibseg.data.volume import Volume
from fibseg.diffusion._sampling import finite
from fibseg.diffusion.align import align_nearby
from fibseg.diffusion.distortion import estimate_distortion
from fibseg.diffusion.tensors import fit_tensors

_ALIKE = 0.98  # the correlation of two b0s of one polarity
_MOST_REMAINING = 0.4  # of the difference that a rigid move leaves
_LEAST_SHIFT = 0.2  # voxels; a head that only moved leaves a field of about 0.04
_FEWEST_SLICES = 6
_SAMPLE = 3000  # voxels
_CLEARLY = 1.1
_SMOOTHING = 1.0  # voxels; the b0s' noise must not pass for anisotropy
_MOST_FACTOR = 3.0


def parted_by_look(scan: Scan, brain: Volume) -> tuple[Scan, ReversedSeries | None]:
    """Take out the parts that state no polarity, and whose b0 is bent the other way.

    Both results take over the scan's memory.
    """
    is_b0, places = scan.gradients.is_b0, scan.part_numbers
    if min(brain.data.shape) < _FEWEST_SLICES or not brain.data.any():
        return scan, None
    first = is_b0 & (places == places[is_b0][0])
    opposite = np.zeros_like(is_b0)
    for place, part in enumerate(scan.parts):
        own = is_b0 & (places == place) & ~first
        if part.may_be_reversed and own.any():
            opposite[places == place] = _is_reversed(scan.mean(first), scan.mean(own), brain)
    if not opposite.any():
        return scan, None
    data, count = scan.image.data, (~opposite).sum()
    _reorder(data, np.argsort(opposite, kind="stable"))
    other = replace(_only(scan, opposite, data[..., count:]), store=None)
    own = _only(scan, ~opposite, data[..., :count])
    return own, ReversedSeries(other.b0, None, 1, (), other.name, other)


def _reorder(data: np.ndarray, order: np.ndarray) -> None:
    """Put the volumes in this order, in place."""
    if (order != np.arange(len(order))).any():
        for one_slice in np.moveaxis(data, 2, 0):
            one_slice[...] = one_slice[..., order]


def _is_reversed(b0: Volume, other: Volume, brain: Volume) -> bool:
    if np.corrcoef(b0.data[brain.data], other.data[brain.data])[0, 1] > _ALIKE:
        return False
    aligned = Volume(other.data, align_nearby(other, b0) @ other.affine)
    found = estimate_distortion(b0, aligned, brain, None)
    shift = np.percentile(np.abs(found.in_voxels[brain.data]), 95)
    return bool(found.remaining < _MOST_REMAINING and shift > _LEAST_SHIFT)


def _only(scan: Scan, volumes: np.ndarray, values: np.ndarray) -> Scan:
    """Return the scan of those parts that hold the marked volumes, which have these values."""
    chosen = np.unique(scan.part_numbers[volumes])
    parts = tuple(scan.parts[place] for place in chosen)
    in_files = np.repeat(np.arange(len(scan.parts)), [part.volumes for part in scan.parts])
    is_left_out = np.isin(np.arange(len(in_files)), scan.left_out)[np.isin(in_files, chosen)]
    return replace(
        scan,
        image=scan.image.grid.filled(values),
        gradients=scan.gradients.take(volumes),
        name=" + ".join(part.name for part in parts),
        parts=parts,
        left_out=tuple(np.flatnonzero(is_left_out).tolist()),
    )


def tables_agree(scan: Scan, other: Scan, brain: Volume) -> bool:
    """Tell whether no flip of the other's table gives fibers that run more like the scan's.

    Joined, two tables that differ so would pass every check, and give wrong tensors.
    """
    if min(each.gradients.independent_directions for each in (scan, other)) < 6:
        return True
    sample = np.zeros(brain.data.shape, bool)
    sample.flat[np.flatnonzero(brain.data)[:: 1 + brain.data.sum() // _SAMPLE]] = True
    fits = [fit_tensors(each, brain.grid.filled(sample)) for each in (scan, other)]
    ours, theirs = (fit.image(fit.main_direction * fit.fa[:, None]).data[sample] for fit in fits)
    flips = [np.eye(3) - 2 * np.outer(axis, axis) for axis in other.table_axes.T]
    stated, *flipped = (
        ((ours @ each * theirs).sum(axis=1) ** 2).sum() for each in (np.eye(3), *flips)
    )
    return bool(max(flipped) <= _CLEARLY * stated)


def joined(scan: Scan, other: Scan) -> Scan:
    """Append the volumes of a scan on the same grid, at the brightness of the first one's b0."""
    count, before = len(scan.gradients), len(scan.gradients) + len(scan.left_out)
    total, factors = count + len(other.gradients), _factors(scan.b0, other.b0)
    if scan.store is not None and scan.store.shape[3] >= total:
        data = scan.store[..., :total]
    else:
        data = np.empty((*scan.image.grid.shape, total), np.float32, order="F")
    data[..., :count] = scan.image.data
    for number in range(len(other.gradients)):  # the other may lie further on in the same store
        data[..., count + number] = other.image.data[..., number] * factors
    return replace(
        scan,
        image=scan.image.grid.filled(data),
        gradients=scan.gradients.then(other.gradients),
        left_out=(*scan.left_out, *(before + number for number in other.left_out)),
        parts=(*_parts_of(scan), *_parts_of(other)),
        store=data,
    )


def _parts_of(scan: Scan) -> tuple[ScanPart, ...]:
    return scan.parts or (ScanPart(scan.name, len(scan.gradients) + len(scan.left_out)),)


def level_echoes(scan: Scan) -> Scan:
    """Bring each part of another echo time to the contrast of the first, in the scan's memory."""
    is_b0, places = scan.gradients.is_b0, scan.part_numbers
    for place, part in enumerate(scan.parts):
        first, own = is_b0 & (places == 0), places == place
        if part.has_other_echo and first.any() and (is_b0 & own).any():
            factors = _factors(scan.mean(first), scan.mean(is_b0 & own))
            for number in np.flatnonzero(own):
                scan.image.data[..., number] *= factors
    return replace(scan)  # without the b0 that it has cached


def _factors(wanted: Volume, own: Volume) -> np.ndarray:
    """Return what turns one b0 into another, voxel by voxel."""
    held = (wanted.data > 0) & (own.data > 0)
    target, source = (
        ndimage.gaussian_filter(finite(each.data) * held, _SMOOTHING) for each in (wanted, own)
    )
    usual = np.float32(target.sum() / (source.sum() or 1))
    factors = np.divide(target, source, out=np.full_like(target, usual), where=source > 0)
    return factors.clip(usual / _MOST_FACTOR, usual * _MOST_FACTOR)
