"""Teach once: finding one case's named bundles in another."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.spatial import KDTree

from fibseg._base.errors import InputError, warn
from fibseg.data.fibers import Fibers
from fibseg.tracts.bundles import Bundle
from fibseg.tracts.mcpd import resample
from fibseg.tracts.neighbours import nearest
from fibseg.tracts.registration import align, faces_backward, some, typical_gap

FOUND_FROM = 0.5  # the confidence below which a bundle is missing, unless more is asked for
SURE_FROM = 0.85  # below this a neighbouring tract can pass for it, so a person is asked to look

_POINTS = 20
_EXAMPLE_FIBERS = 40_000
_PER_BUNDLE = 200  # taken besides, so that a small bundle survives the sampling
_VOTERS = 5
_FAR_MM = 10.0  # no fiber farther than this is a counterpart
_ASTRAY_MM = 15.0  # nor is one that gets this far from the bundle at any point
_UNLIKE_MM = 6.5  # two brains' typical gap is below this; that of unrelated curves is not


@dataclass(frozen=True)
class Example:
    """A sample of a case's fibers. Those of no named bundle have the label -1."""

    names: tuple[str, ...]
    colors: tuple[str, ...]
    curves: np.ndarray
    labels: np.ndarray
    sides_known: bool

    @classmethod
    def of(cls, fibers: Fibers, named: Sequence[Bundle]) -> "Example":
        labels = np.full(len(fibers), -1)
        chosen = [some(len(labels), _EXAMPLE_FIBERS)]
        for number, bundle in enumerate(named):
            labels[bundle.fibers] = number
            chosen.append(bundle.fibers[some(len(bundle.fibers), _PER_BUNDLE)])
        kept = np.intersect1d(np.concatenate(chosen), np.flatnonzero(fibers.usable))
        return cls(
            tuple(bundle.name for bundle in named),
            tuple(bundle.color for bundle in named),
            resample(fibers.take(kept), _POINTS),
            labels[kept],
            fibers.sides_known,
        )


def checked_confidence(limit: float) -> float:
    if isinstance(limit, bool) or not (isinstance(limit, Real) and FOUND_FROM <= limit <= 1):
        raise InputError(f"min_confidence is a number from {FOUND_FROM} to 1, not {limit!r}")
    return float(limit)


def recognise(fibers: Fibers, example: Example) -> tuple[np.ndarray, np.ndarray]:
    """Return each fiber's number in ``example.names`` or -1, and each name's confidence."""
    labels, count = np.full(len(fibers), -1), len(example.names)
    usable = np.flatnonzero(fibers.usable)
    if not len(usable):
        return labels, np.zeros(count)
    curves = resample(fibers, _POINTS)[usable]
    taught = align(example.curves, curves)
    if faces_backward(taught, curves):
        warn(
            "this case and the example face opposite ways, so one has its sides swapped; "
            "open it again with the other --space, or check how it was exported"
        )
        return labels, np.zeros(count)
    voters, distances = nearest(curves, taught, _VOTERS)
    counterparts, gaps = (values[:, 0] for values in nearest(taught, curves, 1))
    if not _alike(distances[:, 0], gaps):
        return labels, np.zeros(count)

    # A counterpart may be farther where the example's own fibers are sparse.
    spacing = nearest(taught, taught, 2)[1][:, -1]
    allowed = np.hypot(typical_gap(distances[:, 0], gaps), spacing)
    voted = _vote(example.labels[voters], distances)
    voted[distances[:, 0] > np.minimum(2.5 * allowed[voters[:, 0]], _FAR_MM)] = -1

    # Seen from the example: a bundle that is absent can win stray fibers from its neighbours, but
    # its own fibers then find no close counterpart that bears their name.
    met = _likeness(taught, example.labels, curves[counterparts], gaps, allowed)
    met *= voted[counterparts] == example.labels
    met *= _among_their_own(curves, voted, counterparts, allowed)
    sizes = np.bincount(example.labels + 1, minlength=count + 1)[1:]
    confidence = np.bincount(example.labels + 1, met, count + 1)[1:] / np.maximum(sizes, 1)
    labels[usable] = np.where(confidence[voted] >= FOUND_FROM, voted, -1)
    return labels, confidence


def _alike(forth: np.ndarray, back: np.ndarray) -> bool:
    """Tell whether enough of both tractograms coincides to trust their alignment."""
    overlap = min((forth < _FAR_MM).mean(), (back < _FAR_MM).mean())
    alike = overlap >= 0.1 and min(np.median(forth), np.median(back)) <= _UNLIKE_MM
    if not alike:
        warn(
            "this case and the example have too little in common to be aligned with any "
            "certainty; give both as whole brains, in millimetres"
        )
    elif overlap < 0.6:
        warn(
            f"only {overlap:.0%} of one tractogram has a counterpart in the other; "
            "check the bundles found, and their sides"
        )
    return bool(alike)


def _likeness(
    taught: np.ndarray,
    labels: np.ndarray,
    partners: np.ndarray,
    gaps: np.ndarray,
    reach: np.ndarray,
) -> np.ndarray:
    """Return, from 0 to 1, how well each named fiber's partner can stand for it."""
    limits = np.minimum(1.75 * reach, 0.8 * _FAR_MM)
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
