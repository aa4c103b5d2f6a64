"""Teach once: finding one case's named bundles in another."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.spatial import KDTree

from fibseg._base.errors import InputError, warn
from fibseg.data.fibers import Fibers
from fibseg.data.links import Links
from fibseg.tracts.mcpd import resample
from fibseg.tracts.neighbours import nearest
from fibseg.tracts.registration import align, faces_backward, some, typical_gap
from fibseg.tracts.segmentation import Segmentation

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
class Match:
    """What became of one named bundle of the example. ``fibers`` is 0 if it is missing."""

    name: str
    confidence: float
    fibers: int

    @property
    def missing(self) -> bool:
        return not self.fibers


@dataclass(frozen=True)
class Example:
    """A sample of a case's fibers. Those of no named bundle have the label -1."""

    names: tuple[str, ...]
    colors: tuple[str, ...]
    curves: np.ndarray
    labels: np.ndarray
    sides_known: bool

    @classmethod
    def of(cls, case: "Example | Segmentation | str | os.PathLike[str]") -> "Example":
        if isinstance(case, Example):
            return case
        loaded = case if isinstance(case, Segmentation) else Segmentation.load(case)
        named = [bundle for bundle in loaded.bundles if bundle.name]
        if not named:
            source = "the example" if case is loaded else f"{case}:"
            raise InputError(f"{source} has no named bundle; name some in the app, and save it")
        labels = np.full(len(loaded.fibers), -1)
        chosen = [some(len(labels), _EXAMPLE_FIBERS)]
        for number, bundle in enumerate(named):
            labels[bundle.fibers] = number
            chosen.append(bundle.fibers[some(len(bundle.fibers), _PER_BUNDLE)])
        kept = np.intersect1d(np.concatenate(chosen), np.flatnonzero(loaded.fibers.usable))
        return cls(
            tuple(bundle.name for bundle in named),
            tuple(bundle.color for bundle in named),
            resample(loaded.fibers.take(kept), _POINTS),
            labels[kept],
            loaded.fibers.sides_known,
        )


def name_like(
    segmentation: Segmentation,
    example: "Example | Segmentation | str | os.PathLike[str]",
    *,
    min_confidence: float = FOUND_FROM,
) -> list[Match]:
    """Find the example's named bundles, and make each a named, locked bundle, in one step.

    Links hold, and bundles that are already named or locked stay as they are. A bundle below
    ``min_confidence``, from 0.5 to 1, is missing.
    """
    min_confidence = checked_confidence(min_confidence)
    example = Example.of(example)
    if not (example.sides_known and segmentation.fibers.sides_known):
        which = "this case" if example.sides_known else "the example"
        warn(f"the sides of {which} are unknown, so left and right names may be swapped")
    labels, confidence = recognise(segmentation.fibers, example)
    # Rounded first, so that a match whose confidence equals the limit meets it.
    confidence = confidence.round(3)
    labels[confidence[labels] < min_confidence] = -1
    present = {bundle.name: len(bundle.fibers) for bundle in segmentation.bundles if bundle.name}
    fixed = np.zeros(len(labels), bool)
    for bundle in segmentation.bundles:
        fixed[bundle.fibers] = bundle.locked or bool(bundle.name)
    labels[fixed] = -1
    _honour(segmentation.links, labels, fixed | ~segmentation.fibers.usable)

    matches = []
    with segmentation.step("Name bundles like the example"):
        # Reruns would otherwise move the bundles that a person has named.
        for bundle in segmentation.bundles:
            if bundle.name:
                segmentation.lock(bundle)
        for number, (name, color) in enumerate(zip(example.names, example.colors, strict=True)):
            found = np.flatnonzero(labels == number)
            if len(found) and name not in present:
                segmentation.recolor(segmentation.make_bundle(found, name=name), color)
            size = present.get(name, len(found))
            matches.append(Match(name, float(confidence[number]), size))
    # Told apart, so that nobody takes a refused tract for a destroyed one.
    refused = [m.name for m in matches if m.missing and FOUND_FROM <= m.confidence < min_confidence]
    if missing := [m.name for m in matches if m.missing and m.name not in refused]:
        warn(f"not found, and so left unnamed: {_listed(missing)}")
    if refused:
        warn(f"perhaps there, but unnamed below confidence {min_confidence:g}: {_listed(refused)}")
    doubtful = [m.name for m in matches if m.fibers and m.confidence < SURE_FROM]
    if doubtful := [name for name in doubtful if name not in present]:
        warn(f"found with low confidence, so check against the anatomy: {_listed(doubtful)}")
    return matches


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


def _honour(links: Links, labels: np.ndarray, fixed: np.ndarray) -> None:
    """Give each must-link group its commonest label, and part the groups that must stay apart."""
    members = links.members
    groups = np.array([links.group_of(member) for member in members.tolist()])
    for group in np.unique(groups):
        own = members[groups == group]
        labels[own] = -1 if fixed[own].any() else np.bincount(labels[own] + 1).argmax() - 1
    for first, second in sorted(links.apart):
        if labels[first] == labels[second]:
            labels[members[groups == second]] = -1


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))
