"""Undoing motion and distortion in one resampling, since each blurs the scan a little."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from fibseg._base.threads import thread_map
from fibseg.data.gradients import Gradients
from fibseg.data.scan import Scan
from fibseg.data.volume import Volume
from fibseg.diffusion._sampling import transformed
from fibseg.diffusion.distortion import Distortion
from fibseg.diffusion.motion import Motion


def undo(scan: Scan, brain: Volume, motion: Motion, distortion: Distortion | None = None) -> Scan:
    """Return the scan as a still head would have given it, with its vectors turned to match.

    Without distortion, still volumes keep their values. Weighted volumes are corrected only in
    and around the brain.
    """
    grid, data = scan.image.grid, scan.finite_values()
    margin = grid.voxel_size.max() + motion.distances.max()
    if distortion:
        margin += np.abs(distortion.shift.data[brain.data]).max(initial=0)
        shifts, gains = distortion.in_voxels, distortion.gain
    near = ndimage.maximum_filter(brain.data, 2 * np.ceil(margin / grid.voxel_size).astype(int) + 1)
    # In the order of the file, neighbouring voxels share the processor's cache.
    regions = [np.nonzero(region.T)[::-1] for region in (near, np.ones_like(near))]

    def correct(number: int) -> None:
        region = regions[int(scan.gradients.is_b0[number])]
        to_source = np.linalg.inv(grid.affine) @ motion.matrices[number] @ grid.affine
        voxels = transformed(to_source, np.array(region, np.float32))
        if distortion:  # the field moves with the head, but its direction is the scanner's
            voxels[distortion.axis] += shifts[region]
        voxels = voxels.clip(0, np.array(grid.shape, np.float32)[:, None] - 1)
        low, high = (voxels.min(axis=1) - 4).clip(0).astype(int), voxels.max(axis=1).astype(int) + 5
        source = data[..., number][tuple(map(slice, low, high))]
        voxels -= low[:, None].astype(np.float32)
        # A quadratic spline is nearly as sharp as a cubic one, in half the time.
        values = ndimage.map_coordinates(source, voxels, order=2, mode="mirror")
        # A spline overshoots beside an edge; a value near 0 would then pass for fast diffusion.
        least = source[tuple(np.rint(voxels).astype(np.intp))] / 4
        data[..., number][region] = np.maximum(values, least) * (gains[region] if distortion else 1)

    numbers = np.flatnonzero(motion.moved | (distortion is not None))
    thread_map(correct, numbers.tolist(), "Resampling the volumes")
    return replace(scan, image=grid.filled(data), gradients=vectors_in_head(scan.gradients, motion))


def vectors_in_head(gradients: Gradients, motion: Motion) -> Gradients:
    """Turn each vector from the scanner's axes into those of the head, which turned in them."""
    return gradients.turned(motion.matrices[:, :3, :3].swapaxes(1, 2))
