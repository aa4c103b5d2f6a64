"""Undoing motion, eddy currents and distortion in one resampling."""

from dataclasses import replace
from itertools import product

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from fibseg._base.threads import thread_map
from fibseg.data.scan import Scan
from fibseg.data.volume import Volume
from fibseg.diffusion._sinc import REACH, resample
from fibseg.diffusion.distortion import Distortion
from fibseg.diffusion.motion import Motion


def undo(scan: Scan, brain: Volume, motion: Motion, distortion: Distortion | None = None) -> Scan:
    """Return the scan as a still head would have given it, with its vectors turned to match.

    It lies on the grid of ``brain``, whose axes must run about as the scan's do. Without
    distortion, volumes that are not displaced keep their values. Weighted volumes are corrected
    only in a box around the brain. The scan's memory is taken over.
    """
    grid, own_grid, data = brain.grid, scan.image.grid, scan.finite_values()
    is_in_place = grid.shape == own_grid.shape
    result = data if is_in_place else np.zeros((*grid.shape, data.shape[3]), np.float32, order="F")
    margin = grid.voxel_size.max() + (motion.distances + 2 * motion.eddy_shifts).max()
    axis, shifts, gains = 0, None, None
    if distortion:  # the field moves with the head, but its direction is the scanner's
        margin += np.abs(distortion.shift.data[brain.data]).max(initial=0)
        axis, gains = distortion.axis, distortion.gain
        shifts = (distortion.shift.data / own_grid.voxel_size[axis]).astype(np.float32)
    whole = tuple(slice(0, size) for size in grid.shape)
    (bounds,) = ndimage.find_objects(brain.data.astype(np.uint8)) or [whole]
    near = _box(
        np.array([[s.start, s.stop] for s in bounds]).T, margin / grid.voxel_size, grid.shape
    )
    to_sources = np.linalg.inv(own_grid.affine) @ motion.matrices @ grid.affine

    if not (is_own_grid := grid.matches(own_grid)):  # the fit passes over what a series missed
        held = own_grid.filled(np.ones(own_grid.shape, np.uint8)).resampled(grid, order=0).data

    def correct(number: int) -> None:
        box = whole if scan.gradients.is_b0[number] else near
        corners = np.array(list(product(*((span.start, span.stop) for span in box))))
        reach = np.full(3, REACH)
        field = None if shifts is None else np.ascontiguousarray(shifts[box])
        if field is not None:
            reach[axis] += np.abs(field).max()
        source = _box(apply_affine(to_sources[number], corners), reach, own_grid.shape)
        to_source = np.linalg.solve(_corner(source), to_sources[number] @ _corner(box))
        target = result[..., number][box]
        values = resample(data[..., number][source], to_source, target.shape, axis, field)
        # What is stretched grows darker.
        gain = np.float32(np.linalg.det(motion.bends[number]))
        np.multiply(values, gain if gains is None else gain * gains[box], out=target)
        if not is_own_grid:
            target *= held[box]

    numbers = np.flatnonzero(motion.displaced | (distortion is not None))
    thread_map(correct, numbers.tolist(), "Resampling the volumes")
    gradients = motion.vectors_in_head(scan.gradients)
    return replace(scan, image=grid.filled(result), gradients=gradients)


def _box(voxels: np.ndarray, margin: np.ndarray, shape: tuple[int, ...]) -> tuple[slice, ...]:
    """Return the box around some voxels, as far as it lies within an image of this shape."""
    low = np.floor(voxels.min(axis=0) - margin).clip(0, np.subtract(shape, 1))
    high = np.ceil(voxels.max(axis=0) + margin).clip(1, shape)
    return tuple(map(slice, low.astype(int).tolist(), high.astype(int).tolist()))


def _corner(box: tuple[slice, ...]) -> np.ndarray:
    return from_matvec(np.eye(3), [float(span.start) for span in box])
