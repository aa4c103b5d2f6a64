"""Putting each slice of an image where DICOM says, since results are written back to there."""

import nibabel as nib
import numpy as np

from fibseg.io.dicom.headers import LPS
from fibseg.io.dicom.series import Series

_ROUNDING_MM = 0.02
_EVEN_MM = 0.1  # positions are often stated to a tenth of a millimetre
_MOST_SLICES = 1000


def placed_exactly(image: nib.Nifti1Image, series: Series) -> nib.Nifti1Image:
    """dcm2niix's affine lacks the shear of a tilted gantry, and takes all slices as evenly spaced.

    Slices of several thicknesses are interpolated to the closest spacing among them.
    """
    if series.is_tiled:
        return image
    plane = series.frames[0].plane
    normal = plane.normal * LPS
    positions = np.array([place[0].plane.position for place in series.places]) * LPS
    affine, shape = image.affine.copy(), (*image.shape, 1)[:3]
    across = int(np.abs(normal @ affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)).argmax())
    if shape[across] < 2 or shape[across] != len(positions):
        return image
    if affine[:3, across] @ normal < 0:  # dcm2niix may count any axis from the other end
        positions = positions[::-1]
    data, heights = None, np.abs((positions - positions[0]) @ normal)
    if np.abs(heights - np.linspace(0, heights[-1], len(heights))).max() > _EVEN_MM:
        data = _evenly_spaced(np.asanyarray(image.dataobj), heights, across)
        shape = data.shape[:3]
    affine[:3, across] = (positions[-1] - positions[0]) / (shape[across] - 1)
    affine[:3, 3] = positions[0]
    diagonal = plane.orientation.reshape(2, 3).sum(axis=0) * LPS
    for axis in {0, 1, 2} - {across}:
        if affine[:3, axis] @ diagonal < 0:
            affine[:3, 3] -= affine[:3, axis] * (shape[axis] - 1)
    if data is None and (np.abs(affine - image.affine) @ (*shape, 1)).max() < _ROUNDING_MM:
        return image
    placed = nib.Nifti1Image(np.asanyarray(image.dataobj) if data is None else data, affine)
    placed.set_sform(affine, "scanner")
    return placed


def _evenly_spaced(data: np.ndarray, heights: np.ndarray, across: int) -> np.ndarray:
    # One short gap between two stacks does not set the spacing.
    spacing = np.sort(np.diff(heights))[min(1, len(heights) - 2)]
    count = min(round(heights[-1] / spacing), max(_MOST_SLICES, len(heights)))
    places = np.interp(np.linspace(0, heights[-1], count + 1), heights, np.arange(len(heights)))
    slices = np.moveaxis(data, across, 0)
    result = np.empty((len(places), *slices.shape[1:]), np.float32)
    for number, place in enumerate(places.round(3).tolist()):
        below = min(int(place), len(heights) - 2)
        result[number] = (below + 1 - place) * slices[below] + (place - below) * slices[below + 1]
    return np.moveaxis(result, 0, across)
