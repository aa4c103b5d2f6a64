"""How large a lesion is."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, spatial

from fibseg.data.regions import Sphere
from fibseg.data.volume import Volume
from fibseg.tracts.voxels import cropped


class Size(NamedTuple):
    """The diameter is the longest in 3D. Of a lesion in several pieces, it is the longest one's."""

    volume_mm3: float
    diameter_mm: float

    def __str__(self) -> str:
        millilitres = self.volume_mm3 / 1000
        return (
            f"{millilitres:.{1 if millilitres >= 1 else 2}f} mL, {self.diameter_mm:.0f} mm across"
        )


def size_of(shape: Sphere | Volume) -> Size:
    if isinstance(shape, Sphere):
        return Size(4 / 3 * np.pi * shape.radius**3, 2.0 * shape.radius)
    mask = cropped(shape)
    axes = mask.affine[:3, :3].T
    pieces, _ = ndimage.label(mask.data, np.ones((3, 3, 3)))
    diameter = 0.0
    for number, box in enumerate(ndimage.find_objects(pieces), 1):
        piece = pieces[box] == number
        if piece.shape @ mask.grid.voxel_size > diameter:
            diameter = max(diameter, _diameter(piece, axes))
    return Size(float(mask.data.sum() * abs(np.linalg.det(axes))), diameter)


def _diameter(piece: np.ndarray, axes: np.ndarray) -> float:
    """Measure between the middles of voxels' faces, since their corners jut out of a ball."""
    rim = np.argwhere(piece & ~ndimage.binary_erosion(piece)) @ axes
    faces = (rim[:, None] + np.vstack([axes, -axes]) / 2).reshape(-1, 3)
    return float(spatial.distance.pdist(faces[spatial.ConvexHull(faces).vertices]).max())
