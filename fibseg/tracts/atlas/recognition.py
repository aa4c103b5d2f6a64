"""Telling which fibers are which tract's, by their likeness to an aligned atlas or example."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from fibseg._base.threads import one_blas_thread, thread_map
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.tracts.atlas import limits
from fibseg.tracts.atlas.findings import OUT_OF_VIEW, Finding, Search, status_of
from fibseg.tracts.atlas.fragments import fragment_labels, lengths_of, strays, stumps
from fibseg.tracts.atlas.model import Atlas
from fibseg.tracts.atlas.placement import COMPARED_POINTS, UnlikeAtlas, place, refused
from fibseg.tracts.bundles import DOUBTFUL, INTERRUPTED, MISSING
from fibseg.tracts.mcpd import resample
from fibseg.tracts.neighbours import NeighbourIndex, nearest
from fibseg.tracts.registration import typical_gap

_VOTERS = 5
_CANDIDATES = 15  # members among which an atlas fiber's best counterpart is sought
_WHOLE_FROM_MM = 40.0


@dataclass(frozen=True, eq=False)
class Recognition:
    """Each curve's label or -1, and whether it is a whole match; and each label's confidence."""

    labels: np.ndarray
    whole: np.ndarray
    confidence: np.ndarray


@one_blas_thread()
def name_tracts(
    fibers: Fibers,
    atlas: Atlas,
    *,
    only: Iterable[str] | None = None,
    lesion: Volume | None = None,
    on_found: Callable[[Finding], object] | None = None,
) -> Search:
    """Find the atlas's tracts among existing fibers. No fiber is a member of two."""
    numbers = atlas.chosen(only)
    usable = np.flatnonzero(fibers.usable)
    curves = resample(fibers, COMPARED_POINTS)[usable]
    try:
        placement = place(atlas, _long_enough(curves, atlas), lesion)
    except UnlikeAtlas as why:
        return refused(atlas, numbers, why, on_found)
    voting = _without_lookalikes(atlas)
    taught, labels = np.ascontiguousarray(placement.curves[voting, ::2]), atlas.labels[voting]
    enough = np.full(len(atlas.tracts), limits.FEWEST_RECOGNISED)
    if not atlas.catalogued:  # a user who teaches a tract by a few fibers expects no more
        enough = np.minimum(enough, np.bincount(labels[labels >= 0], minlength=len(enough)))
    found = recognise(curves, taught, labels, len(atlas.tracts), enough)
    lost = found.confidence < limits.FOUND_FROM
    parts = stumps(curves, ~found.whole, taught, labels, lost)
    for part in parts.values():
        found.labels[part] = -1  # a stump may also run along a neighbour
    findings = []
    for number in numbers:
        tract, confidence = atlas.tracts[number], float(found.confidence[number])
        status, course = status_of(confidence), placement.course(number)
        if number in parts:
            finding = Finding(
                *(tract.code, tract.name, tract.color, INTERRUPTED, confidence),
                reason="It stops at a place without fibers; what remains on either side is shown.",
                members=usable[parts[number]],
                course=course,
            )
        elif status == MISSING:
            own = taught[labels == number].reshape(-1, 3)
            beyond = fibers.grid and len(own) and fibers.grid.contains(own).mean() < 0.75
            reason = OUT_OF_VIEW if beyond else "Too few fibers run its whole course."
            finding = Finding.missing(tract, reason, course, confidence)
        else:
            members = found.labels == number
            reason = "Its fibers match only in part, and may be a neighbouring tract's."
            if (whole := found.whole[members].sum()) < enough[number]:
                reason = f"It rests on only {whole} of the tractogram's fibers."
            finding = Finding(
                *(tract.code, tract.name, tract.color, status, confidence),
                reason=reason if status == DOUBTFUL else "",
                members=usable[members],
                course=course,
            )
        findings.append(finding)
        if on_found:
            on_found(finding)
    return placement.search(findings)


def _long_enough(curves: np.ndarray, atlas: Atlas) -> np.ndarray:
    """Leave out up to half of the curves, as too short to match the HCP1065's whole fibers.

    They would mislead the warp. An example of the user's has fragments of its own to match them.
    """
    if not (atlas.catalogued and len(curves)):
        return curves
    lengths = lengths_of(curves)
    return curves[lengths >= min(_WHOLE_FROM_MM, np.median(lengths))]


def _without_lookalikes(atlas: Atlas) -> np.ndarray:
    """Tell which of the atlas's fibers vote: not the unnamed ones that lie within a tract.

    The HCP1065 files some fibers of the motor pathway under other names. No alignment is exact
    enough to tell them apart, so they would only split its votes.
    """
    voting, unnamed = np.ones(len(atlas.labels), bool), atlas.labels < 0
    if atlas.catalogued and unnamed.any():
        gaps = nearest(atlas.curves[unnamed, ::2], atlas.curves[~unnamed, ::2], 1)[1][:, 0]
        voting[unnamed] = gaps > limits.LOOKALIKE_MM
    return voting


def recognise(
    curves: np.ndarray,
    taught: np.ndarray,
    labels: np.ndarray,
    count: int,
    enough: np.ndarray | int = limits.FEWEST_RECOGNISED,
) -> Recognition:
    """Name the curves after the ``taught`` ones, which are aligned and have these ``labels``.

    A tract that is absent still wins fibers from the edges of its neighbours. The confidence is
    therefore the share of the tract's taught fibers that have a convincing counterpart. A tract
    with fewer than ``enough`` whole fibers is not sure.
    """
    patient, atlas = NeighbourIndex(curves), NeighbourIndex(taught)
    voters, distances = atlas.nearest(patient, _VOTERS)
    counterparts, gaps = (values[:, 0] for values in patient.nearest(atlas, 1))
    misfits = distances[:, 0]

    # A counterpart may be farther where the example's own fibers are sparse.
    spacing = atlas.nearest(atlas, 2)[1][:, -1]
    reach = np.hypot(typical_gap(misfits, gaps), spacing)
    voted = _vote(labels[voters], distances)
    voted[misfits > np.minimum(2.5 * reach[voters[:, 0]], limits.FAR_MM)] = -1

    purity = _among_their_own(patient, voted, counterparts, reach) * (voted[counterparts] == labels)
    # A tract that mingles with others in the example itself cannot be purer here.
    possible = _among_their_own(atlas, labels, np.arange(len(taught)), reach)
    confidence = np.zeros(count)

    def judge(label: int) -> np.ndarray:
        """Note the tract's confidence, and return its strays."""
        own, members = labels == label, voted == label
        tract = _TaughtTract(taught[own], taught[~own], reach[own])
        # Where bundles lie apart, the nearest fibers bear the tract's name, and so do theirs.
        likeness = tract.likeness(gaps[own]) * tract.on_course(curves[counterparts[own]])
        apart = (likeness * purity[own]).sum() / max(possible[own].sum(), 1e-9)
        # Where they blend, as in a probabilistic tractogram, only the clear members can tell.
        clear = tract.share_clearly_met(curves[members], misfits[members])
        confidence[label] = max(apart, clear if clear >= limits.CLEARLY_MET_FROM else 0)
        return np.flatnonzero(members)[strays(curves[members], taught[own])]

    present = np.intersect1d(voted, labels[labels >= 0]).tolist()
    for left_out in thread_map(judge, present, "Judging the tracts"):
        voted[left_out] = -1

    whole = voted >= 0
    counts = np.bincount(voted[whole], minlength=count)
    highest = np.where(counts < enough, limits.SURE_FROM - 0.01, 1)
    confidence = np.minimum(confidence, highest * (counts > 0)).round(3)
    unmatched = (voted == -1) & (misfits > reach[voters[:, 0]])
    voted[unmatched] = fragment_labels(curves[unmatched], taught, labels)
    named = np.isin(voted, np.flatnonzero(confidence >= limits.FOUND_FROM))
    return Recognition(np.where(named, voted, -1), whole & named, confidence)


class _TaughtTract:
    """One tract's aligned fibers, which judge their counterparts."""

    def __init__(self, own: np.ndarray, rivals: np.ndarray, reach: np.ndarray) -> None:
        self._own, self._points = own, KDTree(own.reshape(-1, 3))
        self._rivals = NeighbourIndex(rivals) if len(rivals) else None
        # A counterpart as far off as the example's next tract may well belong to that tract.
        next_tract = np.hypot(reach, self._to_rivals(own))
        self._half_like_mm = np.minimum(1.75 * reach, next_tract).clip(max=0.8 * limits.FAR_MM)

    def _to_rivals(self, curves: np.ndarray) -> np.ndarray:
        if self._rivals is None:
            return np.full(len(curves), np.inf)
        return self._rivals.nearest(curves, 1)[1][:, 0]

    def likeness(self, gaps: np.ndarray) -> np.ndarray:
        """Return 1 for a close counterpart of each fiber, falling steeply to 0 for a far one."""
        return 1 / (1 + (gaps / self._half_like_mm) ** 6)

    def on_course(self, curves: np.ndarray) -> np.ndarray:
        """A mean distance hides a fiber that shares most of the way and then goes elsewhere."""
        gaps = self._points.query(curves, distance_upper_bound=limits.ASTRAY_MM)[0]
        return np.isfinite(gaps).all(axis=1)

    def share_clearly_met(self, members: np.ndarray, misfits: np.ndarray) -> float:
        """Return the share of the fibers near a member that is clearly less like other tracts."""
        numbers, gaps = nearest(self._own, members, _CANDIDATES)
        asked, numbers = np.unique(numbers.T, return_inverse=True)
        lead = self._to_rivals(members[asked]) - misfits[asked]
        clearness = np.clip(lead / limits.CLEAR_LEAD_MM, 0, 1) * self.on_course(members[asked])
        met = self.likeness(gaps.T) * clearness[numbers.reshape(gaps.T.shape)]
        return float(met.max(axis=0).mean())


def _among_their_own(
    index: NeighbourIndex, labels: np.ndarray, asked: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """Return, for the fibers asked about, the share of their neighbours with the same label."""
    numbers, distances = index.nearest(index.curves.take(asked), 8)
    close = distances <= 1.5 * reach[:, None]
    same = labels[numbers] == labels[asked, None]
    return (same & close).sum(axis=1) / np.maximum(close.sum(axis=1), 1)


def _vote(labels: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return the label with most weight in each row; near voters weigh far more."""
    weights = ((distances[:, :1] + 1e-3) / (distances + 1e-3)) ** 6
    support = [((labels == own[:, None]) * weights).sum(axis=1) for own in labels.T]
    return labels[np.arange(len(labels)), np.argmax(support, axis=0)]
