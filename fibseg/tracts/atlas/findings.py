"""What a search says about each tract."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fibseg.data.fibers import Fibers
from fibseg.tracts.atlas.catalogue import Tract

FOUND_FROM = 0.5  # the confidence below which a tract is not there whole
SURE_FROM = 0.85  # below this a neighbouring tract can pass for it, so a person is asked to look

OUT_OF_VIEW = "It lies outside the field of view."

Status = Literal["found", "doubtful", "interrupted", "missing"]


@dataclass(frozen=True, eq=False)
class Finding:
    """What became of one tract. ``reason`` is a sentence, and empty if there is nothing to add.

    A scan gives new ``fibers``, and a tractogram the numbers of its ``members``. ``course`` is the
    centre line of the atlas's tract as aligned: 100 points, in a direction that the atlas fixes.
    """

    code: str
    name: str
    color: str
    status: Status
    confidence: float
    reason: str = ""
    fibers: Fibers | None = None
    members: np.ndarray | None = None
    course: np.ndarray | None = None

    @classmethod
    def missing(cls, tract: Tract, reason: str, confidence: float = 0.0) -> "Finding":
        return cls(tract.code, tract.name, tract.color, "missing", confidence, reason)

    @property
    def count(self) -> int:
        return sum(len(held) for held in (self.fibers, self.members) if held is not None)


@dataclass(frozen=True, eq=False)
class Search:
    """The findings of all tracts sought, and the alignment that they rest on.

    ``to_atlas`` is the affine from the patient's millimetres to the atlas's. ``aligned`` holds a
    few fibers of each tract of the atlas as laid on the patient, grouped by code; they are for
    checking the alignment, and are not the patient's. ``refusal`` says why nothing has a name.
    """

    findings: tuple[Finding, ...]
    to_atlas: np.ndarray | None
    aligned: Fibers
    refusal: str = ""


def status_of(confidence: float) -> Status:
    if confidence < FOUND_FROM:
        return "missing"
    return "found" if confidence >= SURE_FROM else "doubtful"
