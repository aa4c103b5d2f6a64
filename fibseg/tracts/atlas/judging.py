"""Saying how sure and how whole a tract is that was sought in a scan."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from fibseg.data.fibers import Fibers
from fibseg.diffusion.orientations import Orientations
from fibseg.tracts.atlas import limits
from fibseg.tracts.atlas.consensus import Consensus
from fibseg.tracts.atlas.findings import status_of
from fibseg.tracts.atlas.guided import TrackedBranch
from fibseg.tracts.atlas.limits import FOUND_FROM, SURE_FROM
from fibseg.tracts.atlas.placement import COMPARED_POINTS
from fibseg.tracts.atlas.tissue import Tissue
from fibseg.tracts.bundles import INTERRUPTED, MISSING
from fibseg.tracts.mcpd import as_fibers, resample
from fibseg.tracts.neighbours import nearest
from fibseg.tracts.registration import sample_indices

_JUST_DOUBTFUL, _JUST_INTERRUPTED = SURE_FROM - 0.01, FOUND_FROM - 0.01
_CELL_MM = 3.0
_NO_FIBERS = "tissue where the signal shows no fibers"
_UNMASKED = "a place that the brain mask leaves out"


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a tract is judged by.

    ``expected`` are the atlas's curves within the field of view, which holds the share ``seen`` of
    them, and ``main`` those of its main branch. ``whole`` is the consensus of all ``branches``.
    ``fan`` names what the branches after the first should show.
    """

    tissue: Tissue
    expected: np.ndarray
    main: np.ndarray
    seen: float
    branches: Sequence[TrackedBranch]
    whole: Consensus
    fan: str


@dataclass(frozen=True, eq=False)
class Verdict:
    """A tract's status, and the ``parts`` that are shown besides its whole fibers."""

    status: str
    reason: str
    confidence: float = 0.0
    parts: Sequence[Consensus] = ()

    @property
    def is_missing(self) -> bool:
        return self.status == MISSING


def judged(evidence: Evidence) -> Verdict:
    branches, drawn, seen = evidence.branches, evidence.whole.drawn, evidence.seen
    coverage = _coverage(evidence.expected, drawn)
    success = max(branch.success for branch in branches)
    strength = min(1, len(drawn) / limits.PLENTY_OF_FIBERS, success / limits.USUAL_YIELD)
    worst = max(branches, key=lambda branch: branch.blocked)
    damage, obstacle = worst.blocked, _UNMASKED if worst.unmasked else _NO_FIBERS
    damaged = damage >= limits.DAMAGED
    agreement = agreement_of(evidence.tissue.orientations, evidence.main)[1]
    if agreement < limits.CHANCE_AGREEMENT and strength < 1 and not damaged:
        return Verdict(MISSING, "The fibers at its place run in other directions.")

    cut = branches[0].blocked >= limits.CUT and branches[0].success < limits.USUAL_YIELD
    if cut or len(drawn) < limits.FEWEST_FIBERS:
        parts = [part for branch in branches for part in branch.parts(False)]
        if len(parts) < (1 if damaged else 2):
            return Verdict(MISSING, "The signal supports no fibers along its course.")
        reason = (
            f"It stops at {obstacle}; what remains is shown."
            if damaged
            else "It could not be followed from end to end; the parts that could are shown."
        )
        confidence = round(float(min(coverage, strength, _JUST_INTERRUPTED)), 3)
        return Verdict(INTERRUPTED, reason, confidence, parts)

    doubts = [
        (coverage, "Only a part of its usual breadth was found."),
        (FOUND_FROM + (1 - FOUND_FROM) * strength, "It is weak: few seeds gave a whole fiber."),
        (seen, f"About {1 - seen:.0%} of it lies outside the field of view."),
    ]
    if agreement < limits.TRACT_AGREEMENT:
        doubts.append((_JUST_DOUBTFUL, "Most fibers at its place run in other directions."))
    if evidence.fan and sum(len(b.whole.drawn) for b in branches[1:]) < limits.FEWEST_FIBERS:
        doubts.append((_JUST_DOUBTFUL, f"The signal does not show {evidence.fan}."))
    if narrowing := _narrowing(evidence):
        doubts.append((_JUST_DOUBTFUL, narrowing))
    if damaged:
        doubts.append((1 - damage, f"A part of it meets {obstacle}, and may be cut there."))
    # The fibers that end at the damage are those nearest to it, which a surgeon must see.
    stumps = [part for b in branches if b.blocked >= limits.DAMAGED for part in b.parts(True)]
    confidence = round(float(max(min(value for value, _ in doubts), FOUND_FROM)), 3)
    reasons = [why for value, why in doubts if round(value, 3) < SURE_FROM]
    if not reasons and seen < limits.WHOLLY_SEEN:
        reasons = ["Its end lies outside the field of view."]
    return Verdict(status_of(confidence), " ".join(reasons), confidence, stumps)


def _narrowing(evidence: Evidence) -> str:
    """Say where a tract has lost much of its breadth, if it has."""
    narrowest, covered, agreed = breadths(evidence)
    if covered < limits.COVERED_BESIDE_MASS or agreed < limits.AGREED_BESIDE_MASS:
        return "Beside the mass or oedema, only a part of its breadth could be followed."
    return "At one place it has lost much of its breadth." if narrowest < limits.NARROWEST else ""


def breadths(evidence: Evidence) -> tuple[float, float, float]:
    """Return how much of a tract is drawn, in three shares.

    They are of its usual breadth where it is narrowest, of the atlas's tract beside a mass, and of
    all that members found there.
    """
    expected, whole, near_mass = evidence.expected, evidence.whole, evidence.tissue.near_mass
    if not len(expected):
        return 1, 1, 1
    drawn = _thinned(whole.drawn.points, _CELL_MM / 2)
    tree = KDTree(drawn, balanced_tree=False)

    def covered(points: np.ndarray) -> np.ndarray:
        return np.isfinite(tree.query(points, distance_upper_bound=limits.COVERED_MM)[0])

    sample = expected[sample_indices(len(expected), 300)]
    stations = (covered(sample) & ~evidence.tissue.empty(sample)).mean(axis=0)
    ends = len(stations) // 10  # where a tract ends, the signal decides
    least = ndimage.uniform_filter1d(stations, 3)[ends:-ends].min()
    narrowest = least / max(np.median(stations), 0.01)
    if near_mass(expected).any(axis=1).mean() < limits.BESIDE_MASS:
        return narrowest, 1, 1
    dense = resample(as_fibers(expected), 3 * expected.shape[1]).reshape(-1, 3)
    places = (
        _thinned(each, _CELL_MM) for each in (dense, drawn, np.r_[drawn, whole.near_misses.points])
    )
    atlas, agreed, found = (each[near_mass(each)] for each in places)
    return (
        narrowest,
        covered(atlas).mean() if len(atlas) else 1,
        (len(agreed) + 1) / (len(found) + 1),
    )


def _thinned(points: np.ndarray, cell: float) -> np.ndarray:
    """Return one point of each cell."""
    cells = np.floor(points / cell).astype(np.int64) @ [1 << 40, 1 << 20, 1]
    return points[np.unique(cells, return_index=True)[1]]


def agreement_of(orientations: Orientations, curves: np.ndarray) -> tuple[float, float]:
    """Return the share of the curves' points that have orientations, and how well these agree.

    The agreement is the amplitude along the curves, against the highest in the same places.
    """
    curves = curves[sample_indices(len(curves), 1000)]
    points, directions = curves.reshape(-1, 3), np.gradient(curves, axis=1).reshape(-1, 3)
    peaks = orientations.peak.sample(points)
    filled = peaks > limits.LEAST_AMPLITUDE
    if not filled.any():
        return 0.0, 0.0
    along = orientations.amplitudes(points[filled], directions[filled]).sum()
    return filled.sum() / (orientations.brain.sample(points) > 0).sum(), along / peaks[filled].sum()


def _coverage(expected: np.ndarray, fibers: Fibers) -> float:
    """Return the share of the atlas's fibers that have a counterpart among these."""
    if not (len(fibers) and len(expected)):
        return 0.0
    gaps = nearest(expected[:, ::2], resample(fibers, COMPARED_POINTS), 1)[1]
    return float(np.mean(1 / (1 + (gaps / limits.COUNTERPART_MM) ** limits.COUNTERPART_SHARPNESS)))
