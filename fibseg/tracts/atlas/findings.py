"""What a search says about each tract."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from fibseg._base.errors import InputError
from fibseg.data.fibers import Fibers
from fibseg.tracts.atlas.catalogue import AtlasTract
from fibseg.tracts.atlas.limits import FOUND_FROM, SURE_FROM
from fibseg.tracts.bundles import DOUBTFUL, FOUND, MISSING
from fibseg.tracts.extent import Extent

OUT_OF_VIEW = "It lies outside the field of view."


@dataclass(frozen=True, eq=False)
class Finding:
    """What became of one tract. ``reason`` is a sentence, and empty if there is nothing to add.

    A scan gives new ``fibers``, and a tractogram the numbers of its ``members``. ``course`` is the
    centre line of the atlas's tract as aligned: 100 points, in a direction that the atlas fixes.
    Only a scan gives an ``extent``.
    """

    code: str
    name: str
    color: str
    status: str
    confidence: float
    reason: str = ""
    fibers: Fibers | None = None
    members: np.ndarray | None = None
    course: np.ndarray | None = None
    withheld: bool = False  # it is missing only for the user's limit on the confidence
    extent: Extent | None = None

    @classmethod
    def missing(
        cls,
        tract: AtlasTract,
        reason: str,
        course: np.ndarray | None = None,
        confidence: float = 0.0,
    ) -> "Finding":
        return cls(tract.code, tract.name, tract.color, MISSING, confidence, reason, course=course)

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


def checked_confidence(limit: float) -> float:
    if isinstance(limit, bool) or not (isinstance(limit, Real) and FOUND_FROM <= limit <= 1):
        raise InputError(f"min_confidence is a number from {FOUND_FROM} to 1, not {limit!r}")
    return float(limit)


def status_of(confidence: float) -> str:
    if confidence < FOUND_FROM:
        return MISSING
    return FOUND if confidence >= SURE_FROM else DOUBTFUL
