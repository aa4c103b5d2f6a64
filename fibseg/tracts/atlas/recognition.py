"""Telling which fibers are which tract's, by their likeness to an aligned atlas or example."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.spatial import KDTree

from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.tracts.atlas.damage import gaps_in
from fibseg.tracts.atlas.findings import OUT_OF_VIEW, Finding, Search, status_of
from fibseg.tracts.atlas.limits import FAR_MM, FOUND_FROM
from fibseg.tracts.atlas.model import Atlas
from fibseg.tracts.atlas.placement import COMPARED_POINTS, UnlikeAtlas, place, refused
from fibseg.tracts.bundles import DOUBTFUL, INTERRUPTED, MISSING
from fibseg.tracts.mcpd import distance_matrix, resample
from fibseg.tracts.neighbours import nearest
from fibseg.tracts.registration import sample_indices, typical_gap

_VOTERS = 5
_TIE_MM = 1.5
_EMPTY_MM = 6.0  # a place this far from all fibers holds none
_ALONG_MM = 4.0  # a piece of a tract runs this close to one of its fibers
_FEWEST_IN_PART = 5
_ASTRAY_MM = 15.0  # a fiber that gets this far from a tract at any point is no counterpart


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
        placement = place(atlas, curves, lesion)
    except UnlikeAtlas as why:
        return refused(atlas, numbers, why, on_found)
    taught = np.ascontiguousarray(placement.curves[:, ::2])
    labels, confidences = recognise(curves, taught, atlas.labels, len(atlas.tracts))
    parts = _interrupted(
        curves, labels < 0, taught, atlas.labels, confidences.round(3) < FOUND_FROM
    )
    findings = []
    for number in numbers:
        tract, members = atlas.tracts[number], usable[labels == number]
        confidence = round(float(confidences[number]), 3)
        status = status_of(confidence)
        if number in parts:
            finding = Finding(
                *(tract.code, tract.name, tract.color, INTERRUPTED, confidence),
                reason="It stops at a place without fibers; what remains on either side is shown.",
                members=usable[parts[number]],
                course=placement.course(number),
            )
        elif status == MISSING:
            own = taught[atlas.labels == number].reshape(-1, 3)
            beyond = fibers.grid and len(own) and fibers.grid.contains(own).mean() < 0.75
            reason = OUT_OF_VIEW if beyond else "Too few fibers run its whole course."
            finding = Finding.missing(tract, reason, placement.course(number), confidence)
        else:
            reason = "Its fibers match only in part, and may be a neighbouring tract's."
            finding = Finding(
                *(tract.code, tract.name, tract.color, status, confidence),
                reason=reason if status == DOUBTFUL else "",
                members=members,
                course=placement.course(number),
            )
        findings.append(finding)
        if on_found:
            on_found(finding)
    return placement.search(findings)


def recognise(
    curves: np.ndarray, taught: np.ndarray, labels: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each curve's label or -1, and each label's confidence, given aligned fibers."""
    voters, distances = nearest(curves, taught, _VOTERS)
    counterparts, gaps = (values[:, 0] for values in nearest(taught, curves, 1))

    # A counterpart may be farther where the example's own fibers are sparse.
    spacing = nearest(taught, taught, 2)[1][:, -1]
    allowed = np.hypot(typical_gap(distances[:, 0], gaps), spacing)
    voted = _vote(labels[voters], distances)
    voted[distances[:, 0] > np.minimum(2.5 * allowed[voters[:, 0]], FAR_MM)] = -1

    # Seen from the example: a bundle that is absent can win stray fibers from its neighbours, but
    # its own fibers then find no close counterpart that bears their name.
    met = _likeness(taught, labels, curves[counterparts], gaps, allowed)
    met *= voted[counterparts] == labels
    met *= _among_their_own(curves, voted, counterparts, allowed)
    # A tract that mingles with others in the example itself cannot be purer here.
    possible = _among_their_own(taught, labels, np.arange(len(taught)), allowed)
    met, possible = (np.bincount(labels + 1, each, count + 1)[1:] for each in (met, possible))
    confidence = np.minimum(met / np.maximum(possible, 1e-9), 1)
    return np.where(confidence[voted].round(3) >= FOUND_FROM, voted, -1), confidence


def belonging(fibers: Fibers, own: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """Tell which fibers, tracked for one tract, are like its ``own`` and no more like ``rivals``.

    They were held to the tract's end regions already, so a near tie goes to the tract.
    """
    if not len(fibers):
        return np.zeros(0, bool)
    curves = resample(fibers, COMPARED_POINTS)
    gaps = nearest(curves, own, 1, distance="max")[1][:, 0]
    rival = nearest(curves, rivals, 1, distance="max")[1][:, 0] if len(rivals) else np.inf
    return gaps < np.minimum(0.8 * FAR_MM, rival + _TIE_MM)


def _interrupted(
    curves: np.ndarray, free: np.ndarray, taught: np.ndarray, labels: np.ndarray, lost: np.ndarray
) -> dict[int, np.ndarray]:
    """Return the free curves of each lost tract that stop on both sides of a place without any."""
    if not lost.any():
        return {}
    occupied = KDTree(
        curves[sample_indices(len(curves), 50_000)].reshape(-1, 3), balanced_tree=False
    )
    free, found = free.copy(), {}
    for number in np.flatnonzero(lost).tolist():
        own = taught[labels == number]
        empty = np.isinf(occupied.query(own, distance_upper_bound=_EMPTY_MM)[0])
        gaps = gaps_in(own, empty)
        if not len(own) or gaps.any(axis=1).mean() < 0.5 or empty.mean() > 0.5:
            continue
        tips = KDTree(own[gaps]).query(curves[:, [0, -1]], distance_upper_bound=2 * _EMPTY_MM)[0]
        near = np.flatnonzero(free & np.isfinite(tips).any(axis=1))
        if not len(near):
            continue
        stations = KDTree(own.reshape(-1, 3)).query(curves[near])
        along = distance_matrix(curves[near], own, distance="min").min(axis=1) < _ALONG_MM
        along &= stations[0].max(axis=1) < FAR_MM
        before = (stations[1] % own.shape[1]).mean(axis=1) < np.nonzero(gaps)[1].mean()
        if min((along & before).sum(), (along & ~before).sum()) >= _FEWEST_IN_PART:
            found[number] = near[along]
            free[found[number]] = False
    return found


def _likeness(
    taught: np.ndarray,
    labels: np.ndarray,
    partners: np.ndarray,
    gaps: np.ndarray,
    reach: np.ndarray,
) -> np.ndarray:
    """Return, from 0 to 1, how well each named fiber's partner can stand for it."""
    limits = np.minimum(1.75 * reach, 0.8 * FAR_MM)
    on_course = np.zeros(len(taught), bool)
    for label in np.unique(labels[labels >= 0]):
        own = labels == label
        if not own.all():
            # A partner as far off as the example's next tract may well belong to that tract.
            next_tract = nearest(taught[own], taught[~own], 1)[1][:, 0]
            limits[own] = np.minimum(limits[own], np.hypot(reach[own], next_tract))
        # A mean distance hides a fiber that shares most of the way and then goes elsewhere.
        astray = KDTree(taught[own].reshape(-1, 3)).query(partners[own])[0]
        on_course[own] = astray.max(axis=1) <= _ASTRAY_MM
    return on_course / (1 + (gaps / limits) ** 6)


def _among_their_own(
    curves: np.ndarray, labels: np.ndarray, asked: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """Return, for the fibers asked about, the share of their neighbours with the same label."""
    numbers, distances = nearest(curves[asked], curves, 8)
    close = distances <= 1.5 * reach[:, None]
    same = labels[numbers] == labels[asked, None]
    return (same & close).sum(axis=1) / np.maximum(close.sum(axis=1), 1)


def _vote(labels: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return the label with most weight in each row; near voters weigh far more."""
    weights = ((distances[:, :1] + 1e-3) / (distances + 1e-3)) ** 6
    support = [((labels == own[:, None]) * weights).sum(axis=1) for own in labels.T]
    return labels[np.arange(len(labels)), np.argmax(support, axis=0)]
