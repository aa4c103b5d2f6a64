"""What the views show of the distance to lesions: colours, and the safety margin.

As in the measures, a distance runs to the outer faces of a lesion's voxels.
"""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from fibseg.data.regions import Region, Sphere, foremost_lesions
from fibseg.data.volume import Volume
from fibseg.render.marks import Body, Field, Shape
from fibseg.render.strands import ramp
from fibseg.render.surfaces import grid_around
from fibseg.tracts.palette import LESION_COLORS
from fibseg.tracts.voxels import cropped, window

# Lightness falls all the way, so the order also reads without red and green.
DISTANCE_COLORS = {0.0: "#fff75e", 5.0: "#7fd65a", 10.0: "#25a5a0", 20.0: "#4a55b0"}

_LATTICE_MM = 1.0
_MOST_CORNERS = 6_000_000


class LesionDistance:
    """The distance from any point to the nearest of the `foremost_lesions`, up to ``reach`` mm."""

    def __init__(self, regions: Iterable[Region], reach: float = max(DISTANCE_COLORS)) -> None:
        shapes = [region.shape for region in foremost_lesions(regions)]
        self.shapes: list[Shape] = [s for s in shapes if isinstance(s, Sphere) or s.data.any()]
        self.reach = reach
        self._maps = [_distance_map(s, reach) for s in self.shapes if isinstance(s, Volume)]

    def at(self, points: np.ndarray) -> np.ndarray:
        distances = np.full(len(points), self.reach, np.float32)
        for shape in self.shapes:
            if isinstance(shape, Sphere):
                gaps = np.linalg.norm(points - shape.center, axis=1) - shape.radius
                np.minimum(distances, gaps.clip(0), out=distances, casting="same_kind")
        for gaps_map in self._maps:
            near = gaps_map.grid.contains(points)
            distances[near] = np.minimum(distances[near], gaps_map.sample(points[near]))
        return distances

    def colors(self, points: np.ndarray) -> np.ndarray:
        return ramp(self.at(points), DISTANCE_COLORS)


def margin_body(regions: Iterable[Region], margin: float) -> Body | None:
    """Return the safety margin around the lesions among these regions, if there is one."""
    lesions = foremost_lesions(regions)
    if margin <= 0 or not (distance := LesionDistance(lesions, margin + 4)).shapes:
        return None
    extent = np.concatenate([Body(shape).extent for shape in distance.shapes])
    voxel = max(
        (s.grid.voxel_size.sum() for s in distance.shapes if isinstance(s, Volume)), default=0
    )
    step = np.clip(margin / 2, 0.7, 1.5)
    grid = grid_around(extent, step, margin + voxel / 2)
    gaps = distance.at(grid.to_world(np.indices(grid.shape).reshape(3, -1).T))
    field = Field((0.5 + (margin - gaps) / 8).reshape(grid.shape), grid.affine)
    color = LESION_COLORS[lesions[0].kind]
    return Body(field, color, 0.7, "glass", f"{margin:g} mm margin", dashed=True)


def _distance_map(mask: Volume, reach: float) -> Volume:
    """Return the distance on a lattice through the voxels' corners, on which it is exact."""
    mask = cropped(mask)
    parts = np.ceil(mask.grid.voxel_size / _LATTICE_MM - 0.1).clip(1).astype(int)
    if np.prod((mask.grid.shape + 2 * reach / mask.grid.voxel_size) * parts) > _MOST_CORNERS:
        parts[:] = 1
    inside = mask.data
    for axis, count in enumerate(parts):
        inside = np.repeat(inside, count, axis)
    affine = mask.affine @ np.diag([*1 / parts, 1])
    affine[:3, 3] = mask.grid.to_world(np.full(3, -0.5))
    grid = Volume(inside, affine).grid
    rim = np.ceil(reach / grid.voxel_size).astype(int) + 1
    touched = np.pad(inside, np.stack([rim, rim + 1], axis=1))
    for axis in range(3):  # a cell has a corner of its own index, and one of the next
        touched |= np.roll(touched, 1, axis)
    gaps = ndimage.distance_transform_edt(~touched, grid.voxel_size)
    return Volume(gaps.astype(np.float32), window(grid, -rim, rim).affine)
