"""Finding each tract in a scan, and saying how sure and how whole it is."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fibseg._base.progress import report
from fibseg._base.threads import core_count
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.diffusion.orientations import Orientations
from fibseg.diffusion.settings import TrackingSettings
from fibseg.diffusion.tracker import track_orientations
from fibseg.tracts.atlas.findings import FOUND_FROM, SURE_FROM, Finding, Search, Status, status_of
from fibseg.tracts.atlas.guided import GuidedTracker, ready
from fibseg.tracts.atlas.model import Atlas
from fibseg.tracts.atlas.placement import COMPARED_POINTS, Placement, UnlikeAtlas, place, refused
from fibseg.tracts.mcpd import resample
from fibseg.tracts.neighbours import nearest

_FEWEST = 20  # fibers that show a tract, or a part of one
_PLENTY = 100
_USUAL_YIELD = 0.01  # whole fibers a seed, below which a tract is weak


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
    tracker = GuidedTracker(orientations, placement, lesion)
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
    return place(atlas, resample(fibers, COMPARED_POINTS), lesion)


def find_tract(tracker: GuidedTracker, number: int, seed: int) -> Finding:
    placement = tracker.placement
    atlas, tract = placement.atlas, placement.atlas.tracts[number]
    own = atlas.labels == number
    if not own.any():
        return Finding.missing(tract, "The atlas has no usable fiber of it.")
    curves, branches = placement.curves[own], atlas.branches[own]
    seen = tracker.in_view(curves).mean()
    if seen < 0.5:
        return Finding.missing(tract, "It lies outside the field of view.")
    guides = [curves[branches == branch] for branch in np.unique(branches)]
    if fan := atlas.fans.get(tract.code):
        guides.append(_between(*guides))
    harvests = [
        tracker.track(guide, number, np.random.default_rng([seed, number, branch]))
        for branch, guide in enumerate(guides)
    ]
    main = harvests[0]
    whole = [line for harvest in harvests for line in harvest.whole]
    coverage = _coverage(tracker.clipped(curves), whole)
    strength = min(1, len(whole) / _PLENTY, max(h.yield_ for h in harvests) / _USUAL_YIELD)
    damage = tracker.damage(guides[0])

    def finding(status: Status, confidence: float, reason: str, lines: list[np.ndarray]) -> Finding:
        course = placement.course(number)
        assert course is not None
        return Finding(
            *(tract.code, tract.name, tract.color, status, round(float(confidence), 3), reason),
            fibers=ready(lines, course),
            course=course,
        )

    cut = damage > 0.5 and main.yield_ < _USUAL_YIELD
    if cut or len(whole) < _FEWEST:
        parts = [
            line for h in harvests for part in h.parts if len(part) >= _FEWEST for line in part
        ]
        if not parts:
            return Finding.missing(tract, "The signal supports no fibers along its course.")
        reason = (
            "It stops at tissue where the signal shows no fibers; what remains is shown."
            if damage > 0.5
            else "It could not be followed from end to end; the parts that could are shown."
        )
        return finding(
            "interrupted", min(coverage, strength, FOUND_FROM - 0.01), reason, parts + whole
        )

    just_doubtful = SURE_FROM - 0.01
    doubts = [
        (coverage, "Only a part of its usual breadth was found."),
        (FOUND_FROM + (1 - FOUND_FROM) * strength, "It is weak: few seeds gave a whole fiber."),
        (seen, f"About {1 - seen:.0%} of it lies outside the field of view."),
    ]
    if fan and sum(len(harvest.whole) for harvest in harvests[1:]) < _FEWEST:
        doubts.append((just_doubtful, f"The signal does not show {fan}."))
    confidence = round(max(min(value for value, _ in doubts), FOUND_FROM), 3)
    reasons = [why for value, why in doubts if round(value, 3) < SURE_FROM]
    return finding(status_of(confidence), confidence, " ".join(reasons), whole)


def _between(medial: np.ndarray, lateral: np.ndarray) -> np.ndarray:
    """Return curves that fill the fan between two sets of curves."""
    partners = medial[nearest(lateral, medial, 3)[0]]
    shares = np.linspace(0.25, 0.75, partners.shape[1])[:, None, None]
    return (shares * partners + (1 - shares) * lateral[:, None]).reshape(-1, *medial.shape[1:])


def _coverage(taught: np.ndarray, lines: list[np.ndarray]) -> float:
    """Return the share of the atlas's fibers that have a counterpart among the lines."""
    if not (lines and len(taught)):
        return 0.0
    gaps = nearest(taught[:, ::2], resample(Fibers(lines), COMPARED_POINTS), 1)[1]
    return float(np.mean(1 / (1 + (gaps / 8) ** 6)))
