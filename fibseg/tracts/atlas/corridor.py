"""The space in which one tract is sought, derived from the atlas's fibers as aligned."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from fibseg.data.fibers import Fibers
from fibseg.data.volume import Grid, Volume
from fibseg.tracts.atlas.cleaning import tips_of
from fibseg.tracts.mcpd import as_fibers, resample

_CELL_MM = 2.5
_SEED_MM = 5.0
_WIDTH_MM = 10.0  # how far from the atlas's fibers a patient's may run
_OVERSHOOT_MM = 6.0  # and how far past their ends
_BLUR_MM = 3.0
_END_SHARE = 0.1  # this much of each atlas fiber, at either end, makes the end regions
_END_MM = 8.0
_POINTS = 61
_ROWS, _COLUMNS = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]


class Corridor:
    """The surroundings of ``curves``, which all run one way, on their own side of ``opposite``.

    Seeds lie from the share ``seeded_from`` of the way to the end.
    """

    def __init__(self, curves: np.ndarray, opposite: np.ndarray, seeded_from: float = 0) -> None:
        dense = resample(as_fibers(curves), _POINTS)
        tangents = np.gradient(dense, axis=1).reshape(-1, 3)
        tangents /= np.linalg.norm(tangents, axis=1, keepdims=True) + 1e-9
        points = dense.reshape(-1, 3)
        self._grid = grid = _box_around(points)
        cells = tuple(np.rint(grid.to_voxels(points)).astype(int).T)
        tensors = np.zeros((*grid.shape, 6), np.float32)
        np.add.at(tensors, cells, tangents[:, _ROWS] * tangents[:, _COLUMNS])
        tensors = ndimage.gaussian_filter(
            tensors, _BLUR_MM / _CELL_MM, axes=(0, 1, 2), truncate=4.5
        )

        voxels = np.argwhere(tensors[..., :3].any(axis=-1))
        places = grid.to_world(voxels)
        distance, closest = KDTree(points).query(places, distance_upper_bound=_WIDTH_MM, eps=0.05)
        near = np.isfinite(distance)
        voxels, places, distance, closest = (a[near] for a in (voxels, places, distance, closest))
        station = closest % _POINTS
        outward = (station == _POINTS - 1) * 1.0 - (station == 0)
        kept = (
            outward * ((places - points[closest]) * tangents[closest]).sum(axis=1) < _OVERSHOOT_MM
        )
        if len(opposite):
            across = KDTree(opposite.reshape(-1, 3))
            kept &= distance <= across.query(places, distance_upper_bound=_WIDTH_MM)[0]

        inside = tuple(voxels[kept].T)
        guide = np.zeros_like(tensors)
        norms = np.sqrt(tensors[inside].astype(float) ** 2 @ [1, 1, 1, 2, 2, 2])
        guide[inside] = tensors[inside] / norms[:, None]
        self.guide = Volume(guide, grid.affine)
        self.seeds = places[kept & (distance < _SEED_MM) & (station >= seeded_from * _POINTS)]
        self._progress = np.zeros(grid.shape, np.float32)
        self._progress[inside] = station[kept] / (_POINTS - 1)
        end = round(_END_SHARE * _POINTS)
        self._ends = [KDTree(part.reshape(-1, 3)) for part in (dense[:, :end], dense[:, -end:])]

    @property
    def millilitres(self) -> float:
        return len(self.seeds) * _CELL_MM**3 / 1000

    def draw_seeds(self, random: np.random.Generator, count: int) -> np.ndarray:
        centres = self.seeds[np.sort(random.integers(len(self.seeds), size=count))]
        return centres + random.uniform(-0.5, 0.5, (count, 3)) * _CELL_MM

    def progress(self, points: np.ndarray) -> np.ndarray:
        """Return how far along the tract each point in the corridor lies, from 0 to 1."""
        cells = np.rint(self._grid.to_voxels(points)).astype(int)
        return self._progress[
            tuple(np.moveaxis(cells.clip(0, np.array(self._grid.shape) - 1), -1, 0))
        ]

    def reached(self, fibers: Fibers) -> np.ndarray:
        """Return whether each fiber's [first, last] point lies in the [first, last] end region."""
        tips = fibers.points[tips_of(fibers)]
        distances = [end.query(tips, distance_upper_bound=_END_MM)[0] for end in self._ends]
        return np.isfinite(np.stack(distances, axis=-1))


def _box_around(points: np.ndarray) -> Grid:
    low = np.floor((points.min(axis=0) - _WIDTH_MM) / _CELL_MM) - 1
    high = np.ceil((points.max(axis=0) + _WIDTH_MM) / _CELL_MM) + 1
    affine = np.diag([_CELL_MM] * 3 + [1.0])
    affine[:3, 3] = low * _CELL_MM
    x, y, z = (high - low + 1).astype(int).tolist()
    return Grid((x, y, z), affine)
