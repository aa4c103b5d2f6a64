"""How far a fiber may lie from where it was tracked, whatever the members agree on."""

import numpy as np
from scipy import ndimage

from fibseg.data.volume import Volume
from fibseg.diffusion.orientations import Orientations
from fibseg.tracts.atlas.lattice import box_around
from fibseg.tracts.atlas.placement import AlignedAtlas

_CELL_MM = 6.0
_OF_VOXEL = 0.65  # a fiber can lie anywhere in its voxel
_NOISE_OVER_MM = 6.0  # a wrong direction is kept for about so long
_OEDEMA_MM = 3.0  # where half of a voxel or more is free water
_DISTORTION_MM = 0.2, 3.5  # anywhere, and beside the air in the skull
# The frontal and sphenoid sinuses and the petrous bones, in the atlas's millimetres.
_AIR = np.array([[0, 65, -15], [0, 15, -38], [-48, -25, -40], [48, -25, -40]])
_AIR_MM = 30.0  # the field of a cavity falls with the cube of the distance beyond this


def leeway_of(
    orientations: Orientations, noise: Volume, placement: AlignedAtlas, distorted: bool
) -> Volume:
    """Return the millimetres: more for coarse voxels, noise, oedema and remaining distortion."""
    size, water = orientations.image.grid.voxel_size, orientations.free_water
    here = _OF_VOXEL * size.mean() + _NOISE_OVER_MM * noise.data
    if water is not None:
        oedema = ndimage.maximum_filter(water.data[..., 1], 3)
        here = here + _OEDEMA_MM * np.minimum(2 * oedema, 1)
    brain = orientations.brain.grid.to_world(np.argwhere(orientations.brain.data))
    grid = box_around(brain, _CELL_MM, 0)
    places = grid.to_world(np.indices(grid.shape).reshape(3, -1).T)
    smooth = ndimage.gaussian_filter(here, _CELL_MM / 2 / size)
    leeway = ndimage.map_coordinates(
        smooth, noise.grid.to_voxels(places).T, order=1, mode="nearest"
    )
    if distorted:
        leeway += _DISTORTION_MM[0]
        if placement.atlas.catalogued:
            gaps = np.linalg.norm(placement.to_atlas(places)[:, None] - _AIR, axis=2).min(axis=1)
            leeway += np.ptp(_DISTORTION_MM) * (_AIR_MM / gaps.clip(_AIR_MM)) ** 3
    return grid.filled(leeway.reshape(grid.shape).round(1).astype(np.float32))
