"""Finding each tract in a scan, and saying how sure and how whole it is."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from fibseg._base.progress import report
from fibseg._base.threads import core_count
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.diffusion.orientations import Orientations
from fibseg.diffusion.settings import TrackingSettings
from fibseg.diffusion.tracker import track_orientations
from fibseg.tracts.atlas import catalogue
from fibseg.tracts.atlas.anatomy import LOOP_FROM, fan_between, meyers_loop
from fibseg.tracts.atlas.cleaning import tidied
from fibseg.tracts.atlas.damage import CUTOFF, masses_of
from fibseg.tracts.atlas.findings import (
    FOUND_FROM,
    OUT_OF_VIEW,
    SURE_FROM,
    Finding,
    Search,
    status_of,
)
from fibseg.tracts.atlas.guided import GuidedTracker
from fibseg.tracts.atlas.masses import hollows, pushes_by_signal
from fibseg.tracts.atlas.model import Atlas
from fibseg.tracts.atlas.placement import (
    COMPARED_POINTS,
    Placement,
    UnlikeAtlas,
    bent,
    place_affinely,
    refused,
    too_unlike,
)
from fibseg.tracts.atlas.settling import settled
from fibseg.tracts.atlas.slab import fitted_to_slab
from fibseg.tracts.bundles import INTERRUPTED
from fibseg.tracts.mcpd import resample
from fibseg.tracts.neighbours import nearest
from fibseg.tracts.registration import sample_indices

_FEWEST = 20  # fibers that show a tract, or a part of one
_PLENTY = 100
_USUAL_YIELD = 0.03  # whole fibers a seed; a tract that gives fewer is weak
# Directions that have nothing to do with the signal agree with it to about 0.2.
_CHANCE_AGREEMENT, _TRACT_AGREEMENT, _BRAIN_AGREEMENT = 0.25, 0.33, 0.42
_LEAST_FILLED = 0.6
_LEAST_SEEN = 0.35  # of a tract's course; less of it in view could be any tract's
_DAMAGED = 0.2  # with this share of its course blocked, a tract is no longer beyond doubt
_CUT = 0.5
_JUST_DOUBTFUL = SURE_FROM - 0.01
_NO_FIBERS = "tissue where the signal shows no fibers"
_UNMASKED = "a place that the brain mask leaves out"


def find_tracts(
    orientations: Orientations,
    atlas: Atlas,
    *,
    only: Iterable[str] | None = None,
    lesion: Volume | None = None,
    seed: int = 0,
    on_found: Callable[[Finding], object] | None = None,
) -> Search:
    """Track each of the atlas's tracts in a scan, and call ``on_found`` as each is finished.

    A tract's fibers depend on ``seed``, but not on the threads or on the other tracts sought.
    """
    numbers = atlas.chosen(only)
    try:
        placement = place_on_scan(atlas, orientations, lesion)
    except UnlikeAtlas as why:
        return refused(atlas, numbers, why, on_found)
    tracker = GuidedTracker(orientations, placement)
    findings: list[Finding] = []
    pool = ThreadPoolExecutor(core_count())
    try:
        report("Finding tracts")
        for finding in pool.map(lambda number: find_tract(tracker, number, seed), numbers):
            findings.append(finding)
            if on_found:
                on_found(finding)
            report("Finding tracts", len(findings) / len(numbers))
    finally:
        pool.shutdown(cancel_futures=True)
    return placement.search(findings)


def place_on_scan(atlas: Atlas, orientations: Orientations, lesion: Volume | None) -> Placement:
    """Align the atlas to fibers tracked for that purpose, whatever the user's settings are."""
    fibers = track_orientations(orientations, TrackingSettings(min_length=30))
    curves = resample(fibers, COMPARED_POINTS)
    rough = place_affinely(atlas, curves, partial(fitted_to_slab, atlas.curves, orientations))
    # Judged before the warp, which can bend the atlas onto almost anything.
    filled, agreement = _fit(orientations, rough.curves)
    if filled < _LEAST_FILLED or agreement < _BRAIN_AGREEMENT:
        raise UnlikeAtlas(too_unlike(atlas))
    taught = rough.curves[:, ::2]
    masses = hollows(orientations, taught) if lesion is None else masses_of(lesion)
    placement = bent(rough, curves, lesion, pushes_by_signal(taught, orientations, masses))
    return replace(placement, curves=settled(placement.curves, orientations, lesion))


def _fit(orientations: Orientations, curves: np.ndarray) -> tuple[float, float]:
    """Return the share of the curves' points that have orientations, and how well these agree.

    The agreement is the amplitude along the curves, against the highest in the same places.
    """
    curves = curves[sample_indices(len(curves), 1000)]
    points, directions = curves.reshape(-1, 3), np.gradient(curves, axis=1).reshape(-1, 3)
    peaks = orientations.peak.sample(points)
    filled = peaks > CUTOFF
    if not filled.any():
        return 0.0, 0.0
    along = orientations.amplitudes(points[filled], directions[filled]).sum()
    return filled.sum() / (orientations.brain.sample(points) > 0).sum(), along / peaks[filled].sum()


def find_tract(tracker: GuidedTracker, number: int, seed: int) -> Finding:
    """Track each branch of one tract, and judge what came of it."""
    atlas, course = tracker.placement.atlas, tracker.placement.course(number)
    tract, own = atlas.tracts[number], atlas.labels == number
    if course is None:
        return Finding.missing(tract, "The atlas has no usable fiber of it.")
    curves, branches = tracker.placement.curves[own], atlas.branches[own]
    seen = tracker.in_view(curves).mean()
    if seen < _LEAST_SEEN:
        return Finding.missing(tract, OUT_OF_VIEW, course)
    guides = [curves[branches == branch] for branch in np.unique(branches)]
    if fan := atlas.catalogued and catalogue.FANS.get(tract.code):
        guides.append(fan_between(*guides))
    tracked = [
        tracker.track(guide, number, np.random.default_rng([seed, number, branch]))
        for branch, guide in enumerate(guides)
    ]
    found = [branch.whole for branch in tracked]
    if atlas.catalogued and tract.code in catalogue.OPTIC_RADIATIONS:
        # People differ most here, so finding nothing so far forward casts no doubt.
        loop = meyers_loop(curves, tracker.placement.matrix)
        random = np.random.default_rng([seed, number, len(guides)])
        found.append(tracker.track(loop, number, random, LOOP_FROM).whole)
    whole = Fibers.joined(found)
    coverage = _coverage(tracker.clipped(curves), whole)
    strength = min(1, len(whole) / _PLENTY, max(b.success for b in tracked) / _USUAL_YIELD)
    worst = max(tracked, key=lambda branch: branch.blocked)
    damage, obstacle = worst.blocked, _UNMASKED if worst.unmasked else _NO_FIBERS

    def finding(status: str, confidence: float, reason: str, parts: list[Fibers]) -> Finding:
        return Finding(
            *(tract.code, tract.name, tract.color, status, round(float(confidence), 3), reason),
            fibers=tidied(Fibers.joined([whole, *parts]), course),
            course=course,
        )

    agreement = _fit(tracker.orientations, guides[0])[1]
    if agreement < _CHANCE_AGREEMENT and strength < 1 and damage < _DAMAGED:
        return Finding.missing(tract, "The fibers at its place run in other directions.", course)
    cut = tracked[0].blocked >= _CUT and tracked[0].success < _USUAL_YIELD
    if cut or len(whole) < _FEWEST:
        parts = [part for branch in tracked for part in branch.parts() if len(part) >= _FEWEST]
        if not (parts if damage >= _DAMAGED else len(parts) > 1):
            return Finding.missing(tract, "The signal supports no fibers along its course.", course)
        reason = (
            f"It stops at {obstacle}; what remains is shown."
            if damage >= _DAMAGED
            else "It could not be followed from end to end; the parts that could are shown."
        )
        return finding(INTERRUPTED, min(coverage, strength, FOUND_FROM - 0.01), reason, parts)

    doubts = [
        (coverage, "Only a part of its usual breadth was found."),
        (FOUND_FROM + (1 - FOUND_FROM) * strength, "It is weak: few seeds gave a whole fiber."),
        (seen, f"About {1 - seen:.0%} of it lies outside the field of view."),
    ]
    if agreement < _TRACT_AGREEMENT:
        doubts.append((_JUST_DOUBTFUL, "Most fibers at its place run in other directions."))
    if fan and sum(len(branch.whole) for branch in tracked[1:]) < _FEWEST:
        doubts.append((_JUST_DOUBTFUL, f"The signal does not show {fan}."))
    if damage >= _DAMAGED:
        why = f"A part of it meets {obstacle}, and may be cut there."
        doubts.append((1 - damage, why))
    # The fibers that end at the damage are those nearest to it, which a surgeon must see.
    stumps = [part for b in tracked if b.blocked >= _DAMAGED for part in b.parts(at_damage=True)]
    confidence = round(max(min(value for value, _ in doubts), FOUND_FROM), 3)
    reasons = [why for value, why in doubts if round(value, 3) < SURE_FROM]
    if not reasons and seen < 0.95:
        reasons = ["Its end lies outside the field of view."]
    return finding(status_of(confidence), confidence, " ".join(reasons), stumps)


def _coverage(taught: np.ndarray, fibers: Fibers) -> float:
    """Return the share of the atlas's fibers that have a counterpart among these."""
    if not (len(fibers) and len(taught)):
        return 0.0
    gaps = nearest(taught[:, ::2], resample(fibers, COMPARED_POINTS), 1)[1]
    return float(np.mean(1 / (1 + (gaps / 8) ** 6)))
