"""The space in which one tract is sought, derived from the atlas's fibers as aligned."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from fibseg._base.jit import kernel
from fibseg.data.volume import Grid
from fibseg.tracts.atlas.lattice import AXES, box_around
from fibseg.tracts.mcpd import as_fibers, resample

CELL_MM = 2.5
WIDEST_MM = 16.0  # no member lets a fiber run farther from the atlas's
DIRECTIONS = np.vstack([AXES, -AXES])

_MARGIN_MM = WIDEST_MM + 2 * CELL_MM  # so that the outermost cells are empty
_SEED_MM = 5.0
_BLUR_MM = 3.0
_END_SHARE = 0.1  # this much of each atlas fiber, at either end, makes the end regions
_STEM = 0.2, 0.45  # from the middle of the course: the atlas's hold fades between these shares
_POINTS = 61
_CUBE_STEPS = 48  # from the middle of a face to its edge


@dataclass(frozen=True)
class Ending:
    """How a tract ends on one side.

    ``freedom`` runs from 0, where the atlas decides, to 1, where the signal does. A fiber may run
    ``overshoot_mm`` past the atlas's. ``allows`` tells which points lie in the right cortex.
    """

    freedom: float
    overshoot_mm: float
    allows: Callable[[np.ndarray], np.ndarray] | None = None


class Corridor:
    """The surroundings of each of some sets of curves, which all run one way.

    The first axis of each table counts the sets, and the next three the cells of ``grid``.
    ``gaps`` has the millimetres to the curves, and to their first and last end; they are infinite
    where no fiber may run, or end. ``guides`` numbers the curves' direction among `DIRECTIONS`.
    ``seeds`` has the places to start from for each set, from the share ``seeded_from`` of the way.
    """

    def __init__(
        self,
        sets: Sequence[np.ndarray],
        endings: Sequence[Ending],
        opposite: np.ndarray,
        seeded_from: float = 0,
    ) -> None:
        self.endings = endings
        self.grid = grid = box_around(np.concatenate(sets).reshape(-1, 3), CELL_MM, _MARGIN_MM)
        shape = (len(sets), *grid.shape)
        self.gaps = np.full((*shape, 3), np.inf, np.float32)
        self.guides = np.zeros(shape, np.int16)
        self.progress = np.zeros(shape, np.float32)
        self.seeds: list[np.ndarray] = []
        across = _gaps_to(opposite.reshape(-1, 3), grid)
        for side, curves in enumerate(sets):
            self._lay(side, resample(as_fibers(curves), _POINTS), across)
            near = (self.gaps[side, ..., 0] < _SEED_MM) & (self.progress[side] >= seeded_from)
            self.seeds.append(grid.to_world(np.argwhere(near)))
        for end, ending in enumerate(endings, 1):
            if ending.allows:
                cells = np.argwhere(np.isfinite(self.gaps[..., end]).any(axis=0))
                i, j, k = cells[~ending.allows(grid.to_world(cells))].T
                self.gaps[:, i, j, k, end] = np.inf
        free = np.where(self.progress < 0.5, *(np.float32(ending.freedom) for ending in endings))
        self.freedom = free * ((np.abs(self.progress - 0.5) - _STEM[0]) / np.ptp(_STEM)).clip(0, 1)
        self.freedom = self.freedom.astype(np.float32)

    @property
    def millilitres(self) -> float:
        return float(np.mean([len(seeds) for seeds in self.seeds])) * CELL_MM**3 / 1000

    def progress_at(self, points: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """Return how far along the tract each point in the corridor lies, from 0 to 1."""
        cells = np.rint(self.grid.to_voxels(points)).astype(int)
        return self.progress[(sides, *cells.clip(0, np.array(self.grid.shape) - 1).T)]

    def _lay(self, side: int, curves: np.ndarray, across: np.ndarray) -> None:
        tangents = np.gradient(curves, axis=1)
        tangents /= np.linalg.norm(tangents, axis=2, keepdims=True) + 1e-9
        along = np.broadcast_to(np.linspace(0, 1, _POINTS)[:, None], (*curves.shape[:2], 1))
        values = np.concatenate([tangents, along, np.ones_like(along)], axis=2).reshape(-1, 5)
        gaps, sums = _spread(curves.reshape(-1, 3), values, self.grid)
        inside = np.isfinite(gaps) & (gaps <= across)
        sums = sums[inside]
        self.guides[side][inside] = nearest_directions(sums[:, :3])
        self.progress[side][inside] = sums[:, 3] / sums[:, 4]
        self.gaps[side, ..., 0][inside] = gaps[inside]
        count = round(_END_SHARE * _POINTS)
        for end, ending in enumerate(self.endings):
            part = curves[:, -count:] if end else curves[:, :count]
            self.gaps[side, ..., 1 + end] = _gaps_to(part.reshape(-1, 3), self.grid)
            if np.isfinite(ending.overshoot_mm):
                # How far a cell lies past the curves' tips, along the way that they point.
                tips, ways = curves[:, -end], tangents[:, -end] * (2 * end - 1)
                planes = np.c_[ways, (ways * tips).sum(axis=1), np.ones(len(tips))]
                to_tips, sums = _spread(tips, planes, self.grid)
                cells = np.argwhere(inside & (to_tips <= gaps + CELL_MM))
                sums = sums[tuple(cells.T)]
                past = (self.grid.to_world(cells) * sums[:, :3]).sum(axis=1) - sums[:, 3]
                self.gaps[(side, *cells[past > ending.overshoot_mm * sums[:, 4]].T, 0)] = np.inf


def nearest_directions(vectors: np.ndarray) -> np.ndarray:
    """Return the number among `DIRECTIONS` of each vector's nearest, to within about a degree."""
    x, y, z = np.abs(vectors.T)
    reach = np.maximum(np.maximum(x, y), np.maximum(z, 1e-30))
    return _cube()[tuple(np.rint(vectors.T / reach * _CUBE_STEPS).astype(int) + _CUBE_STEPS)]


@cache
def _cube() -> np.ndarray:
    """Return the nearest direction for each place on the faces of a cube."""
    cube = np.zeros((2 * _CUBE_STEPS + 1,) * 3, np.int16)
    places = np.indices(cube.shape, np.int8) - np.int8(_CUBE_STEPS)
    for axis, end in product(range(3), (0, -1)):
        face = np.moveaxis(places.take(end, axis + 1), 0, -1)
        np.moveaxis(cube, axis, 0)[end] = (face @ DIRECTIONS.T).argmax(axis=-1)
    return cube


def _gaps_to(points: np.ndarray, grid: Grid) -> np.ndarray:
    return _spread(points, np.empty((len(points), 0)), grid)[0]


def _spread(points: np.ndarray, values: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's distance to the points, and their values summed by nearness.

    The points in one cell count as one, so that the atlas's dense parts do not outweigh the rest.
    """
    inside = grid.contains(points)
    cells = np.rint(grid.to_voxels(points[inside])).astype(int)
    numbers, owners, counts = np.unique(
        np.ravel_multi_index(tuple(cells.T), grid.shape), return_inverse=True, return_counts=True
    )
    means = np.empty((len(numbers), values.shape[1]), np.float32)
    for column, each in enumerate(values[inside].T):
        means[:, column] = np.bincount(owners, each) / counts
    gaps = np.full(grid.shape, np.inf, np.float32)
    sums = np.zeros((*grid.shape, values.shape[1]), np.float32)
    _stamp(np.transpose(np.unravel_index(numbers, grid.shape)).copy(), means, *_ball(), gaps, sums)
    return gaps, sums


@cache
def _ball() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the steps to the cells within reach, their lengths, and their weights."""
    reach = int(WIDEST_MM / CELL_MM)
    steps = np.array(list(product(range(-reach, reach + 1), repeat=3)))
    lengths = (CELL_MM * np.linalg.norm(steps, axis=1)).astype(np.float32)
    steps, lengths = steps[lengths <= WIDEST_MM], lengths[lengths <= WIDEST_MM]
    return steps, lengths, np.exp(-((lengths / _BLUR_MM) ** 2) / 2)


@kernel(fastmath={"contract", "reassoc", "nsz"})
def _stamp(
    cells: np.ndarray,
    values: np.ndarray,
    steps: np.ndarray,
    lengths: np.ndarray,
    weights: np.ndarray,
    gaps: np.ndarray,
    sums: np.ndarray,
) -> None:
    nx, ny, nz = gaps.shape
    for cell in range(len(cells)):
        for step in range(len(steps)):
            i, j = cells[cell, 0] + steps[step, 0], cells[cell, 1] + steps[step, 1]
            k = cells[cell, 2] + steps[step, 2]
            if 0 <= i < nx and 0 <= j < ny and 0 <= k < nz:
                gaps[i, j, k] = min(gaps[i, j, k], lengths[step])
                for column in range(values.shape[1]):
                    sums[i, j, k, column] += weights[step] * values[cell, column]
