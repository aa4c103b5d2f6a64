"""Teach once: finding one case's named bundles in another."""

import os
from dataclasses import dataclass, replace

from fibseg._base.errors import pass_on, warn
from fibseg._base.notes import Kind
from fibseg.case._searching import atlas_of_bundles
from fibseg.case._segmentation import Segmentation
from fibseg.case._warnings import status_warnings
from fibseg.tracts.atlas import FOUND_FROM, Atlas, Finding, checked_confidence, name_tracts
from fibseg.tracts.bundles import DOUBTFUL, FOUND, MISSING
from fibseg.tracts.sides import split_side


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


def example_of(case: Atlas | Segmentation | str | os.PathLike[str]) -> Atlas:
    """Return what a named case, or its file, teaches."""
    if isinstance(case, Atlas):
        return case
    if isinstance(case, Segmentation):
        return atlas_of_bundles(case.fibers, case.bundles, "the example")
    loaded = Segmentation.load(case)
    return atlas_of_bundles(loaded.fibers, loaded.bundles, f"{case}:")


def name_like(
    segmentation: Segmentation,
    example: Atlas | Segmentation | str | os.PathLike[str],
    *,
    min_confidence: float = FOUND_FROM,
) -> list[Match]:
    """Find the example's named bundles, and make each a locked tract, in one step.

    Links hold, and the case's tracts stay as they are. A tract below a confidence of 0.85 is
    doubtful: it is shown and measured, but its name is a candidate until someone confirms it.

    Parameters
    ----------
    segmentation
        The case to name.
    example
        A case with named bundles, or its file.
    min_confidence
        From 0.5 to 1. A bundle below it is missing. An interrupted one is kept only at 0.5.

    Returns
    -------
    list of Match
        One for each named bundle of the example.

    Examples
    --------
    >>> import fibseg
    >>> from fibseg_samples.tiny import combs
    >>> example, case = fibseg.Segmentation(combs()), fibseg.Segmentation(combs())
    >>> example.rename(0, "first")
    >>> [(match.name, match.status) for match in fibseg.name_like(case, example)]
    [('first', 'found')]
    """
    min_confidence = checked_confidence(min_confidence)
    example = example_of(example)
    search = name_tracts(segmentation.fibers, example)
    found = [_at_least(min_confidence, finding) for finding in search.findings]
    if not (example.sides_known and segmentation.fibers.sides_known):
        which = "this case" if example.sides_known else "the example"
        warn(
            Kind.SIDES_UNKNOWN,
            f"the sides of {which} are unknown, so left and right names may be swapped",
        )
        found = list(map(_with_unknown_side, found))
    segmentation.add_findings(found, "Name bundles like the example", lock=True)
    pass_on(status_warnings(segmentation.tracts))
    tracts = {tract.name: tract for tract in segmentation.tracts}
    return [
        Match(
            one.name, one.confidence, len(tracts[one.name].fibers), tracts[one.name].status or FOUND
        )
        for one in found
    ]


def _with_unknown_side(finding: Finding) -> Finding:
    if finding.status != FOUND or split_side(finding.name)[0] is None:
        return finding
    return replace(finding, status=DOUBTFUL, reason="Its side is unknown.")


def _at_least(limit: float, finding: Finding) -> Finding:
    if finding.status == MISSING or max(finding.confidence, FOUND_FROM) >= limit:
        return finding
    reason = f"perhaps there, but unnamed below confidence {limit:g}"
    return replace(finding, status=MISSING, reason=reason, members=None, withheld=True)
