"""Seeking one branch of a tract with every member, and taking their consensus."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from fibseg._base.threads import thread_map
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.diffusion.orientations import Orientations
from fibseg.tracts.atlas import catalogue, cortex
from fibseg.tracts.atlas.consensus import Consensus, consensus
from fibseg.tracts.atlas.corridor import Corridor, Ending
from fibseg.tracts.atlas.lattice import Lattice, angular_noise, lattice_of
from fibseg.tracts.atlas.leeway import leeway_of
from fibseg.tracts.atlas.limits import BESIDE_MASS, FAR_MM, FEWEST_FIBERS
from fibseg.tracts.atlas.members import MEMBERS, Member, members
from fibseg.tracts.atlas.placement import AlignedAtlas
from fibseg.tracts.atlas.stepping import Stepping
from fibseg.tracts.atlas.tissue import Tissue
from fibseg.tracts.atlas.walking import FIRST_END, LAST_END, draws_for, walk
from fibseg.tracts.mcpd import as_fibers, distance_matrix, resample
from fibseg.tracts.neighbours import NeighbourIndex, end_points
from fibseg.tracts.registration import sample_indices

_TRIAL_SEEDS, _PART_SEEDS = 250, 600  # of each member
_MOST_TRIES = 7000  # of each member, over all its seeds
_VOTING_PER_ML, _DRAWN_PER_ML = 120, 6  # fibers, by the size of the atlas's tract
_VOTING, _DRAWN = (5000, 16_000), (150, 800)
_TRIES, _TRIES_IF_FEW = 2, 4  # of a seed, for each half of a fiber
_FEW_WHOLE, _MANY_WHOLE = 0.05, 0.2  # shares of the seeds
# Weak tracts get more seeds, which must not make them as broad as strong ones.
_WORTH_POWER, _WORTH = 0.7, (0.4, 1.15)
_MOST_GUIDES = 400
_AT_DAMAGE_MM = 5.0
_EDGE_MM = 8.0  # a tract that the field of view cuts may end so near to the cut
_TIE_MM = 1.0, 2.5  # a fiber that is so much more like another tract is not drawn; not possible
_MORE_FLUID = 0.35  # for a tract within the ventricles
_COMPARED_POINTS = 10

_DEEP = Ending(freedom=0, overshoot_mm=4)
_UNCHARTED = Ending(freedom=0.4, overshoot_mm=6)  # no parcellation says where the cortex is


@dataclass(frozen=True, eq=False)
class TrackedBranch:
    """The consensus of the ``whole`` fibers, and the share of the seeds that gave one at once.

    ``blocked`` is the share of the atlas's fibers that cross a gap, which is ``unmasked`` if most
    of it lies outside the brain mask. ``parts`` tracks the fibers from each end that stop short:
    those that get about as far as the best or, if told so, those that end at a gap.
    """

    whole: Consensus
    success: float = 0.0
    blocked: float = 0.0
    unmasked: bool = False
    parts: Callable[[bool], list[Consensus]] = lambda at_damage: []


class GuidedTracker:
    """Tracks the tracts of a placed atlas through one scan. Threads can share it."""

    def __init__(
        self,
        orientations: Orientations,
        placement: AlignedAtlas,
        lesion: Volume | None = None,
        stepping: Stepping | None = None,
        fa: Volume | None = None,
        distorted: bool = True,
    ) -> None:
        self.placement, self._stepping = placement, stepping or Stepping()
        self.tissue, noise = (
            Tissue(orientations, lesion, placement.pushes),
            angular_noise(orientations),
        )
        self._lattice = lattice_of(orientations, noise, lesion, fa, self._stepping.fa_stop)
        self.leeway = leeway_of(orientations, noise, placement, distorted)

    def track(
        self,
        sides: Sequence[np.ndarray],
        number: int,
        random: np.random.Generator,
        seeded_from: float = 0,
    ) -> TrackedBranch:
        """Seek a branch of this tract along the curves of each of the atlas's sides."""
        atlas, tissue = self.placement.atlas, self.tissue
        sides = [each[sample_indices(len(each), _MOST_GUIDES)] for each in sides]
        endings = [self._ending(number, np.concatenate(sides), end) for end in (0, 1)]
        if not (sides := [seen for each in sides if len(seen := tissue.clipped(each))]):
            return TrackedBranch(Consensus.empty())
        opposite = self.placement.curves[atlas.labels == atlas.opposites.get(number, -2)]
        corridor, curves = Corridor(sides, endings, opposite, seeded_from), np.concatenate(sides)
        if not all(map(len, corridor.seeds)):
            return TrackedBranch(Consensus.empty())
        code = atlas.tracts[number].code if atlas.catalogued else ""
        more_fluid = 0.0
        if code in catalogue.IN_VENTRICLES:
            tissue, more_fluid = tissue.with_fluid(), _MORE_FLUID
        crew = members(len(sides), -1 if code.endswith("_L") else 1, more_fluid)
        ensemble = _Ensemble(self._lattice, corridor, self._stepping, crew, random, tissue)
        found, success = ensemble.whole_fibers(_Likeness(curves, self._rivals(curves, number)))

        worth = float(np.clip((success / _MANY_WHOLE) ** _WORTH_POWER, *_WORTH))
        if tissue.near_mass(curves).any(axis=1).mean() >= BESIDE_MASS:
            worth = max(worth, 1)  # there seeds fail in a tract of any strength
        gaps = tissue.gaps(curves)
        return TrackedBranch(
            whole=ensemble.agreed(found, worth),
            success=success,
            blocked=gaps.any(axis=1).mean(),
            unmasked=(tissue.orientations.brain.sample(curves[gaps]) < 0.5).sum() > gaps.sum() / 2,
            parts=lambda at_damage: ensemble.parts(curves[gaps] if at_damage else None),
        )

    def _ending(self, number: int, curves: np.ndarray, end: int) -> Ending:
        atlas = self.placement.atlas
        if not atlas.catalogued:
            return _UNCHARTED
        gyri = cortex.ENDS[atlas.tracts[number].code.removesuffix("_L").removesuffix("_R")][end]
        if not gyri:
            return _DEEP
        if (parcellation := atlas.parcellation) is None:
            return _UNCHARTED
        # Tips may stand a little out of any brain, so a point short of them tells of a cut.
        unseen = ~self.tissue.in_view(curves[:, -4 if end else 3])
        cut = KDTree(self.tissue.clipped(curves[unseen])[:, -end])

        def allows(points: np.ndarray) -> np.ndarray:
            regions = cortex.regions_at(parcellation, self.placement.to_atlas(points))
            at_edge = cut.query(points, distance_upper_bound=_EDGE_MM)[0]
            return np.isin(regions, list(gyri)) | np.isfinite(at_edge)

        return Ending(freedom=1, overshoot_mm=np.inf, allows=allows)

    def _rivals(self, curves: np.ndarray, number: int) -> np.ndarray:
        """Return the fibers of the atlas's other tracts that are near enough to be mistaken."""
        others = self.placement.curves[self.placement.atlas.labels != number]
        gaps = distance_matrix(curves[sample_indices(len(curves), 32), ::6], others[:, ::6])
        return self.tissue.clipped(others[gaps.min(axis=0) < 1.2 * FAR_MM])


class _Likeness:
    """Compares fibers with the atlas's of their own tract, and with those of its rivals."""

    def __init__(self, own: np.ndarray, rivals: np.ndarray) -> None:
        self._own, self._rivals = _index(own), _index(rivals) if len(rivals) else None

    def sifted(self, fibers: Fibers) -> Fibers:
        """Drop the fibers that are unlike the tract or clearly another's; mark those in doubt."""
        lead = np.zeros(len(fibers))
        if len(fibers):
            asked = _index(fibers)
            own, rival = (
                index.nearest(asked, 1, distance="max")[1][:, 0] if index else np.inf
                for index in (self._own, self._rivals)
            )
            lead = np.where(own < FAR_MM, own - rival, np.inf)
        fibers.per_fiber["rivalled"] = lead > _TIE_MM[0]
        return fibers.take(lead < _TIE_MM[1])


def _index(curves: Fibers | np.ndarray) -> NeighbourIndex:
    return NeighbourIndex(resample(as_fibers(curves), _COMPARED_POINTS))


@dataclass(frozen=True, eq=False)
class _Ensemble:
    """All members at work in one corridor."""

    lattice: Lattice
    corridor: Corridor
    stepping: Stepping
    members: Sequence[Member]
    random: np.random.Generator
    tissue: Tissue

    def whole_fibers(self, likeness: _Likeness) -> tuple[Fibers, float]:
        """Return enough fibers for a vote, and the share of seeds that gave one at once."""
        first = likeness.sifted(self._walked(_TRIAL_SEEDS))
        success = len(first) / (_TRIAL_SEEDS * MEMBERS)
        tries = _TRIES_IF_FEW if success < _FEW_WHOLE else _TRIES
        second = likeness.sifted(self._walked(_TRIAL_SEEDS, tries))
        wanted = np.clip(_VOTING_PER_ML * self.corridor.millilitres, *_VOTING)
        seeds = _TRIAL_SEEDS * (wanted - len(first) - len(second)) / max(len(second), 1)
        rest = likeness.sifted(self._walked(int(np.clip(seeds, 1, _MOST_TRIES / tries)), tries))
        return Fibers.joined([first, second, rest]), success

    def agreed(self, whole: Fibers, worth: float) -> Consensus:
        """A member's shift may carry an end into the next gyrus, and such a fiber is not drawn."""
        doubted, tips = whole.per_fiber["rivalled"], end_points(whole)
        for end, ending in enumerate(self.corridor.endings):
            if ending.allows:
                doubted = doubted | ~ending.allows(tips[:, end])
        return consensus(whole, self._drawn, self.random, self.tissue, worth, doubted)

    def parts(self, gaps: np.ndarray | None) -> list[Consensus]:
        """Return each end's fibers that stop at the ``gaps``, or else get about the farthest."""
        stumps = self._walked(_PART_SEEDS, parts=True)
        sides = np.array([member.side for member in self.members])[stumps.per_fiber["member"]]
        ends, parts = stumps.per_fiber["ends"], []
        tips = end_points(stumps)[np.arange(len(stumps)), (ends == FIRST_END) * 1]
        reach = np.abs(self.corridor.progress_at(tips, sides) - (ends == LAST_END))
        for own in (ends == FIRST_END, ends == LAST_END):
            if gaps is not None:
                own &= KDTree(gaps).query(tips)[0] < _AT_DAMAGE_MM
            elif own.any():
                own &= reach >= max(0.7 * np.quantile(reach[own], 0.75), 0.1)
            if own.sum() >= FEWEST_FIBERS:
                parts.append(
                    consensus(stumps.take(own), self._drawn // 3, self.random, self.tissue)
                )
        return [part for part in parts if len(part.drawn)]

    @property
    def _drawn(self) -> int:
        return int(np.clip(_DRAWN_PER_ML * self.corridor.millilitres, *_DRAWN))

    def _walked(self, seeds: int, tries: int = 1, *, parts: bool = False) -> Fibers:
        """Return the fibers of all members, each from so many seeds."""
        setting = self.lattice, self.corridor, self.stepping
        walks = [(m, draws_for(self.corridor, m, self.random, seeds)) for m in self.members]
        found = thread_map(lambda each: walk(*setting, *each, tries=tries, parts=parts), walks)
        fibers = Fibers.joined(found)
        fibers.per_fiber["member"] = np.repeat(np.arange(len(found)), list(map(len, found)))
        return fibers
