"""Tracking one tract. The atlas chooses among the directions that the signal supports."""

from dataclasses import dataclass, field

import numpy as np

from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.diffusion.orientations import Orientations
from fibseg.diffusion.propagation import Propagator
from fibseg.tracts.atlas.corridor import Corridor
from fibseg.tracts.atlas.model import POINTS
from fibseg.tracts.atlas.placement import COMPARED_POINTS, FAR_MM, Placement
from fibseg.tracts.mcpd import distance_matrix, resample
from fibseg.tracts.neighbours import nearest
from fibseg.tracts.registration import some

_STEP_MM = 1.25
_CUTOFF = 0.08  # of the amplitude of parallel fibers
_LEAST_SUPPORT = 0.5  # of the strongest direction, on average along a fiber
_BATCH, _MOST_BATCHES = 2000, 12
_FIBERS_PER_ML, _FEWEST_WANTED, _MOST_WANTED = 30, 200, 2500
_MOST_GUIDES = 400
_UNLIKE_MM = 8.0
_NEARLY_MM = 1.5  # another tract must be nearer by this much to claim a fiber
_COMPANY_MM, _COMPANY = 2.5, 3  # a fiber strays where fewer pass through a cell of this size
_SHORTEST_PART_MM = 15
_VOID_MM = 10.0  # a stretch without orientations this long is damage, not a flaw of the alignment


@dataclass
class Harvest:
    whole: list[np.ndarray] = field(default_factory=list)
    parts: tuple[list[np.ndarray], ...] = ([], [])
    yield_: float = 0.0


class GuidedTracker:
    def __init__(
        self, orientations: Orientations, placement: Placement, lesion: Volume | None
    ) -> None:
        self.placement, self._orientations, self._lesion = placement, orientations, lesion
        self._propagator = Propagator(
            orientations,
            step=_STEP_MM,
            angle=45,
            cutoff=_CUTOFF,
            max_length=300,
            probabilistic=True,
        )
        brain = np.argwhere(orientations.brain.data)
        self._view = brain.min(axis=0) - 0.5, brain.max(axis=0) + 0.5

    def in_view(self, points: np.ndarray) -> np.ndarray:
        voxels = self._orientations.image.grid.to_voxels(points)
        return ((voxels >= self._view[0]) & (voxels <= self._view[1])).all(axis=-1)

    def clipped(self, curves: np.ndarray) -> np.ndarray:
        """Return the curves without their ends beyond the field of view."""
        seen = self.in_view(curves)
        first, last = seen.argmax(axis=1), seen.shape[1] - seen[:, ::-1].argmax(axis=1)
        lines = [curves[n, first[n] : last[n]] for n in np.flatnonzero(seen.mean(axis=1) > 0.3)]
        return resample(Fibers(lines), POINTS)

    def damage(self, curves: np.ndarray) -> float:
        """Return the share of the curves that pass through a stretch without orientations."""
        inner = curves[:, POINTS // 8 : -(POINTS // 8)]
        void = (self._peak_at(inner) < _CUTOFF) & self.in_view(inner)
        steps = np.linalg.norm(np.gradient(inner, axis=1), axis=2)
        run, longest = np.zeros(len(curves)), np.zeros(len(curves))
        for empty, step in zip(void.T, steps.T, strict=True):
            run = (run + step) * empty
            longest = np.maximum(longest, run)
        return float((longest >= _VOID_MM).mean())

    def track(self, curves: np.ndarray, number: int, random: np.random.Generator) -> Harvest:
        atlas, placed = self.placement.atlas, self.placement.curves
        curves = self.clipped(curves[some(len(curves), _MOST_GUIDES)])
        if not len(curves):
            return Harvest()
        corridor = Corridor(curves, placed[atlas.labels == atlas.opposites.get(number, -2)])
        if not len(corridor.seeds):
            return Harvest()
        own = np.ascontiguousarray(curves[:, ::2])
        others = np.ascontiguousarray(placed[atlas.labels != number, ::2])
        gaps = distance_matrix(own[some(len(own), 32)], others).min(axis=0)
        rivals = self.clipped(others[gaps < 1.5 * FAR_MM])[:, ::2]
        wanted = int(np.clip(_FIBERS_PER_ML * corridor.millilitres, _FEWEST_WANTED, _MOST_WANTED))
        whole: list[np.ndarray] = []
        stumps: tuple[list[np.ndarray], ...] = [], []
        tried = 0
        while len(whole) < wanted and tried < _BATCH * _MOST_BATCHES:
            tried += _BATCH
            fibers = self._propagator.track(
                corridor.draw_seeds(random, _BATCH), random, corridor.guide
            )
            fibers = fibers.take((fibers.counts - 1) * _STEP_MM >= _SHORTEST_PART_MM)
            if not len(fibers):
                continue
            fibers = fibers.take(self._support(fibers) >= _LEAST_SUPPORT)
            reached = corridor.reached(fibers)
            through = (reached[:, 0, 0] & reached[:, 1, 1]) | (reached[:, 1, 0] & reached[:, 0, 1])
            candidates = fibers.take(through)
            whole.extend(candidates.take(_of_this_tract(candidates, own, rivals)))
            for end, found in enumerate(stumps):
                for tip, way in ((0, 1), (1, -1)):
                    if len(found) < 2 * wanted:
                        rooted = reached[:, tip, end] & ~reached[:, 1 - tip].any(axis=1)
                        found.extend(line[::way] for line in fibers.take(rooted))
        kept = without_strays(whole[:wanted])
        share = len(whole) / tried * len(kept) / max(len(whole[:wanted]), 1)
        parts = tuple(
            _farthest(found, corridor, end, wanted // 2) for end, found in enumerate(stumps)
        )
        return Harvest(kept, parts, share)

    def _peak_at(self, points: np.ndarray) -> np.ndarray:
        peak = self._orientations.peak.sample(points.reshape(-1, 3))
        return np.nan_to_num(peak).reshape(points.shape[:-1])

    def _support(self, fibers: Fibers) -> np.ndarray:
        """Return how strong each fiber's directions are, against the strongest in their places."""
        peak = self._orientations.peak
        voxels = np.rint(peak.grid.to_voxels(fibers.points)).astype(int)
        highest = peak.data[tuple(voxels.clip(0, np.array(peak.grid.shape) - 1).T)]
        starts = fibers.offsets[:-1]
        taken = np.add.reduceat(fibers.per_point["amplitude"], starts)
        return taken / np.maximum(np.add.reduceat(highest, starts), 1e-9)


def _of_this_tract(fibers: Fibers, own: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    if not len(fibers):
        return np.zeros(0, bool)
    curves = resample(fibers, COMPARED_POINTS)
    gaps = nearest(curves, own, 1, distance="max")[1][:, 0]
    rival = nearest(curves, rivals, 1, distance="max")[1][:, 0] if len(rivals) else np.inf
    return gaps < np.minimum(_UNLIKE_MM, rival + _NEARLY_MM)


def _farthest(
    stumps: list[np.ndarray], corridor: Corridor, end: int, most: int
) -> list[np.ndarray]:
    """Return those of the fibers from one end region that get about as far as the best do."""
    if not stumps:
        return []
    reach = np.abs(corridor.progress(np.array([line[-1] for line in stumps])) - end)
    far = np.flatnonzero(reach >= max(0.7 * np.quantile(reach, 0.75), 0.15))
    return without_strays([stumps[number] for number in far[:most]])


def without_strays(lines: list[np.ndarray]) -> list[np.ndarray]:
    """Trim the ends that run alone, and drop the fibers that do so anywhere else."""
    if not lines:
        return []
    fibers = Fibers(lines)
    cells = np.floor(fibers.points / _COMPANY_MM).astype(np.int64)
    cells -= cells.min(axis=0)
    cell = np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1)
    visits = np.unique(cell * len(lines) + np.repeat(np.arange(len(lines)), fibers.counts))
    crowd = np.bincount(visits // len(lines))[cell]
    kept = []
    for line, company in zip(lines, np.split(crowd, fibers.offsets[1:-1]), strict=True):
        together = np.flatnonzero(company >= _COMPANY)
        if len(together) >= 0.8 * len(line):
            inner = slice(together[0], together[-1] + 1)
            alone = company[inner] < 2
            if not (alone[1:] & alone[:-1]).any():
                kept.append(line[inner])
    return kept


def ready(lines: list[np.ndarray], course: np.ndarray) -> Fibers:
    """Return the lines running the way of the course, without the jitter of their random steps."""
    result = []
    for line in lines:
        first, last = np.linalg.norm(course - line[[0, -1], None], axis=2).argmin(axis=1)
        smooth = line.copy()
        smooth[1:-1] = (line[:-2] + line[1:-1] + line[2:]) / 3
        result.append(smooth[::-1] if first > last else smooth)
    return Fibers(result)
