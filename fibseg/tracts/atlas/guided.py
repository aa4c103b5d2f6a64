"""Tracking one branch of a tract. The atlas chooses among directions that the signal supports."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from fibseg.data.fibers import Fibers
from fibseg.diffusion.orientations import Orientations
from fibseg.diffusion.propagation import Propagator
from fibseg.tracts.atlas.cleaning import tips_of, without_strays
from fibseg.tracts.atlas.corridor import Corridor
from fibseg.tracts.atlas.damage import CUTOFF, gaps_in
from fibseg.tracts.atlas.model import POINTS
from fibseg.tracts.atlas.placement import FAR_MM, Placement
from fibseg.tracts.atlas.recognition import belonging
from fibseg.tracts.mcpd import distance_matrix, resample
from fibseg.tracts.registration import sample_indices

_STEP_MM = 1.25
_LEAST_SUPPORT = 0.5  # of the strongest directions, along a whole fiber
_BATCH, _MOST_SEEDS = 2000, 20_000
_FIBERS_PER_ML, _FEWEST_WANTED, _MOST_WANTED = 30, 200, 2500
_MOST_GUIDES = 400
_SHORTEST_MM = 15
_AT_DAMAGE_MM = 5.0


@dataclass(frozen=True, eq=False)
class Stumps:
    """Fibers from one end region that stop short: their free ``tips``, and the share they run."""

    fibers: Fibers
    tips: np.ndarray
    reach: np.ndarray


@dataclass(frozen=True, eq=False)
class TrackedBranch:
    """The ``whole`` fibers, which join both end regions, and the share of seeds that gave one.

    ``blocked`` is the share of the atlas's fibers that cross a gap; ``gaps`` has those points.
    They are ``unmasked`` if most of them lie outside the brain mask.
    """

    whole: Fibers
    success: float = 0.0
    blocked: float = 0.0
    gaps: np.ndarray | None = None
    unmasked: bool = False
    stumps: tuple[Stumps, ...] = ()
    wanted: int = 0

    def parts(self, *, at_damage: bool = False) -> list[Fibers]:
        """Return each end's stumps that get about as far as the best, or that end at a gap."""
        parts = []
        for stumps in self.stumps:
            if not len(stumps.fibers):
                continue
            if at_damage:
                chosen = KDTree(self.gaps).query(stumps.tips)[0] < _AT_DAMAGE_MM
            else:
                chosen = stumps.reach >= max(0.7 * np.quantile(stumps.reach, 0.75), 0.1)
            numbers = np.flatnonzero(chosen)
            numbers = numbers[sample_indices(len(numbers), self.wanted // (6 if at_damage else 2))]
            parts.append(without_strays(stumps.fibers.take(numbers)))
        return parts


class GuidedTracker:
    """Tracks the tracts of a placed atlas through one scan. Threads can share it."""

    def __init__(self, orientations: Orientations, placement: Placement) -> None:
        self.orientations, self.placement, self._peak = orientations, placement, orientations.peak
        self._propagator = Propagator(
            orientations, step=_STEP_MM, angle=45, cutoff=CUTOFF, max_length=300, probabilistic=True
        )
        # The brain's box, not the image's: slices of zeros are no more seen than absent ones.
        brain = np.argwhere(orientations.brain.data)
        self._view = brain.min(axis=0) - 0.5, brain.max(axis=0) + 0.5

    def in_view(self, points: np.ndarray) -> np.ndarray:
        voxels = self._peak.grid.to_voxels(points)
        return ((voxels >= self._view[0]) & (voxels <= self._view[1])).all(axis=-1)

    def clipped(self, curves: np.ndarray) -> np.ndarray:
        """Return the curves without their ends beyond the field of view."""
        seen = self.in_view(curves)
        first, last = seen.argmax(axis=1), seen.shape[1] - seen[:, ::-1].argmax(axis=1)
        lines = [curves[n, first[n] : last[n]] for n in np.flatnonzero(seen.mean(axis=1) > 0.3)]
        return resample(Fibers(lines), POINTS)

    def track(
        self, curves: np.ndarray, number: int, random: np.random.Generator, seeded_from: float = 0
    ) -> TrackedBranch:
        """Seed around the curves, which are of this tract, until there are enough whole fibers."""
        atlas, placed = self.placement.atlas, self.placement.curves
        curves = self.clipped(curves[sample_indices(len(curves), _MOST_GUIDES)])
        opposite = placed[atlas.labels == atlas.opposites.get(number, -2)]
        if not len(curves) or not (corridor := Corridor(curves, opposite, seeded_from)).millilitres:
            return TrackedBranch(Fibers([]))
        own, rivals = curves[:, ::2], self._rivals(curves, number)
        wanted = int(np.clip(_FIBERS_PER_ML * corridor.millilitres, _FEWEST_WANTED, _MOST_WANTED))
        found: list[Fibers] = []
        short: list[Fibers] = []
        while sum(map(len, found)) < wanted and len(found) * _BATCH < _MOST_SEEDS:
            fibers = self._supported(corridor.draw_seeds(random, _BATCH), random, corridor)
            reached = corridor.reached(fibers)
            through = (reached[:, 0, 0] & reached[:, 1, 1]) | (reached[:, 1, 0] & reached[:, 0, 1])
            candidates = fibers.take(through)
            found.append(candidates.take(belonging(candidates, own, rivals)))
            short.append(fibers.take(reached.any(axis=2).sum(axis=1) == 1))
        whole = without_strays(Fibers.joined(found))
        peak = np.nan_to_num(self._peak.sample(curves.reshape(-1, 3)))
        gaps = gaps_in(curves, (peak < CUTOFF).reshape(curves.shape[:2]) & self.in_view(curves))
        return TrackedBranch(
            whole=whole.take(sample_indices(len(whole), wanted)),
            success=len(whole) / (len(found) * _BATCH),
            blocked=gaps.any(axis=1).mean(),
            gaps=curves[gaps],
            unmasked=(self.orientations.brain.sample(curves[gaps]) < 0.5).sum() > gaps.sum() / 2,
            stumps=_stumps(Fibers.joined(short), corridor),
            wanted=wanted,
        )

    def _rivals(self, curves: np.ndarray, number: int) -> np.ndarray:
        """Return the fibers of the atlas's other tracts that are near enough to be mistaken."""
        others = self.placement.curves[self.placement.atlas.labels != number]
        gaps = distance_matrix(curves[sample_indices(len(curves), 32), ::4], others[:, ::4]).min(
            axis=0
        )
        return self.clipped(others[gaps < 1.5 * FAR_MM])[:, ::2]

    def _supported(
        self, seeds: np.ndarray, random: np.random.Generator, corridor: Corridor
    ) -> Fibers:
        """Return the fibers that, taken whole, follow the signal rather than the guide alone."""
        fibers = self._propagator.track(seeds, random, corridor.guide)
        grid, owner = self._peak.grid, np.repeat(np.arange(len(fibers)), fibers.counts)
        voxels = np.rint(grid.to_voxels(fibers.points)).astype(int).T
        highest = self._peak.data.ravel()[np.ravel_multi_index(tuple(voxels), grid.shape, "clip")]
        taken, offered = (
            np.bincount(owner, amplitudes, len(fibers))
            for amplitudes in (fibers.per_point.pop("amplitude"), highest)
        )
        long = (fibers.counts - 1) * _STEP_MM >= _SHORTEST_MM
        return fibers.take(long & (taken >= _LEAST_SUPPORT * offered))


def _stumps(fibers: Fibers, corridor: Corridor) -> tuple[Stumps, ...]:
    reached, tips = corridor.reached(fibers), fibers.points[tips_of(fibers)]
    free = tips[np.arange(len(fibers)), reached.any(axis=2).argmin(axis=1)]
    return tuple(
        Stumps(fibers.take(own), free[own], np.abs(corridor.progress(free[own]) - end))
        for end, own in enumerate(np.transpose(reached.any(axis=1)))
    )
