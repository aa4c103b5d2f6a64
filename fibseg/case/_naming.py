"""Teach once: finding one case's named bundles in another."""

import os
from dataclasses import dataclass

import numpy as np

from fibseg._base.errors import InputError, warn
from fibseg.case._segmentation import Segmentation
from fibseg.case._warnings import status_warnings
from fibseg.tracts.bundles import DOUBTFUL, FOUND, MISSING
from fibseg.tracts.recognition import FOUND_FROM, SURE_FROM, Example, checked_confidence, recognise


@dataclass(frozen=True)
class Match:
    """What became of one named bundle of the example. ``fibers`` is 0 if it is missing."""

    name: str
    confidence: float
    fibers: int
    status: str

    @property
    def missing(self) -> bool:
        return not self.fibers


@dataclass(frozen=True)
class _Recognised:
    code: str
    name: str
    color: str
    status: str
    confidence: float
    reason: str
    members: np.ndarray
    fibers: None = None
    course: None = None


def example_of(case: Example | Segmentation | str | os.PathLike[str]) -> Example:
    if isinstance(case, Example):
        return case
    loaded = case if isinstance(case, Segmentation) else Segmentation.load(case)
    named = [bundle for bundle in loaded.bundles if bundle.name]
    if not named:
        source = "the example" if case is loaded else f"{case}:"
        raise InputError(f"{source} has no named bundle; name some in the app, and save it")
    return Example.of(loaded.fibers, named)


def name_like(
    segmentation: Segmentation,
    example: Example | Segmentation | str | os.PathLike[str],
    *,
    min_confidence: float = FOUND_FROM,
) -> list[Match]:
    """Find the example's named bundles, and make each a locked tract, in one step.

    Links hold, and tracts stay as they are. A bundle below ``min_confidence``, from 0.5 to 1, is
    missing.
    """
    min_confidence = checked_confidence(min_confidence)
    example = example_of(example)
    if not (example.sides_known and segmentation.fibers.sides_known):
        which = "this case" if example.sides_known else "the example"
        warn(f"the sides of {which} are unknown, so left and right names may be swapped")
    labels, confidences = recognise(segmentation.fibers, example)
    found = []
    # Rounded first, so that a match whose confidence equals the limit meets it.
    for number, confidence in enumerate(confidences.round(3).tolist()):
        name, color, reason = example.names[number], example.colors[number], ""
        status = FOUND if confidence >= SURE_FROM else DOUBTFUL
        members = np.flatnonzero((labels == number) & (confidence >= min_confidence))
        if not len(members):
            status = MISSING
        if FOUND_FROM <= confidence < min_confidence:  # not to be taken for a destroyed tract
            reason = f"perhaps there, but unnamed below confidence {min_confidence:g}"
        found.append(_Recognised(name, name, color, status, confidence, reason, members))
    segmentation._add_found(found, "Name bundles like the example", lock=True)
    for message in status_warnings(segmentation.tracts):
        warn(message)
    tracts = {tract.name: tract for tract in segmentation.tracts}
    return [
        Match(
            one.name, one.confidence, len(tracts[one.name].fibers), tracts[one.name].status or FOUND
        )
        for one in found
    ]
