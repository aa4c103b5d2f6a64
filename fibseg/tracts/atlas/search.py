"""Finding each tract in a scan, as the consensus of an ensemble."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from fibseg._base.progress import report
from fibseg._base.threads import one_blas_thread, thread_map
from fibseg.data.volume import Volume
from fibseg.diffusion.orientations import Orientations
from fibseg.diffusion.settings import TrackingSettings
from fibseg.diffusion.tracker import track_orientations
from fibseg.tracts.atlas import catalogue, limits
from fibseg.tracts.atlas.anatomy import LOOP_FROM, fan_between, meyers_loop
from fibseg.tracts.atlas.consensus import Consensus
from fibseg.tracts.atlas.damage import masses_of
from fibseg.tracts.atlas.findings import OUT_OF_VIEW, Finding, Search
from fibseg.tracts.atlas.guided import GuidedTracker
from fibseg.tracts.atlas.judging import Evidence, agreement_of, judged
from fibseg.tracts.atlas.masses import hollows, pushes_by_signal
from fibseg.tracts.atlas.model import Atlas
from fibseg.tracts.atlas.placement import (
    COMPARED_POINTS,
    AlignedAtlas,
    UnlikeAtlas,
    place_affinely,
    place_by_warp,
    refused,
    too_unlike,
)
from fibseg.tracts.atlas.settling import settled
from fibseg.tracts.atlas.slab import fitted_to_slab
from fibseg.tracts.atlas.stepping import Stepping
from fibseg.tracts.extent import Extent
from fibseg.tracts.mcpd import resample
from fibseg.tracts.registration import pushed


@one_blas_thread()
def find_tracts(
    orientations: Orientations,
    atlas: Atlas,
    *,
    only: Iterable[str] | None = None,
    lesion: Volume | None = None,
    seed: int = 0,
    stepping: Stepping | None = None,
    fa: Volume | None = None,
    distorted: bool = True,
    on_found: Callable[[Finding], object] | None = None,
) -> Search:
    """Track each of the atlas's tracts in a scan, and call ``on_found`` as each is finished.

    ``fa`` is needed only if ``stepping`` stops by it. A scan is ``distorted`` unless that was
    corrected. A tract depends on ``seed``, but not on the threads or on the other tracts sought.
    """
    numbers = atlas.chosen(only)
    try:
        placement = place_on_scan(atlas, orientations, lesion)
    except UnlikeAtlas as why:
        return refused(atlas, numbers, why, on_found)
    tracker = GuidedTracker(orientations, placement, lesion, stepping, fa, distorted)
    report("Finding tracts")
    findings = thread_map(
        partial(find_tract, tracker, seed=seed), numbers, "Finding tracts", on_found
    )
    return placement.search(findings)


def place_on_scan(atlas: Atlas, orientations: Orientations, lesion: Volume | None) -> AlignedAtlas:
    """Align the atlas to fibers tracked for that purpose, whatever the user's settings are."""
    atlas = atlas.symmetric
    fibers = track_orientations(orientations, TrackingSettings(min_length=30))
    curves = resample(fibers, COMPARED_POINTS)
    rough = place_affinely(atlas, curves, partial(fitted_to_slab, atlas.curves, orientations))
    taught = rough.curves[:, ::2]
    masses = hollows(orientations, taught) if lesion is None else masses_of(lesion)
    pushes = pushes_by_signal(taught, orientations, masses)
    # Judged before the warp, which can bend the atlas onto almost anything.
    filled, agreement = agreement_of(orientations, reduce(pushed, pushes, rough.curves))
    if filled < limits.LEAST_FILLED or agreement < limits.BRAIN_AGREEMENT:
        raise UnlikeAtlas(too_unlike(atlas))
    placement = place_by_warp(rough, curves, lesion, pushes)
    return replace(placement, curves=settled(placement.curves, orientations, lesion))


def find_tract(tracker: GuidedTracker, number: int, seed: int) -> Finding:
    """Track each branch of one tract, and judge what came of it."""
    placement = tracker.placement
    atlas, course = placement.atlas, placement.course(number)
    tract, own = atlas.tracts[number], atlas.labels == number
    if course is None:
        return Finding.missing(tract, "The atlas has no usable fiber of it.")
    seen = tracker.tissue.in_view(placement.curves[own]).mean()
    if seen < limits.LEAST_SEEN:
        return Finding.missing(tract, OUT_OF_VIEW, course)

    sides = [own] if atlas.mirrored is None else [own & ~atlas.mirrored, own & atlas.mirrored]
    if tract.code.endswith("_R"):
        sides.reverse()  # so that a member has the same guide on both sides
    guides = [
        [placement.curves[side & (atlas.branches == branch)] for side in sides]
        for branch in np.unique(atlas.branches[own])
    ]
    if fan := catalogue.FANS.get(tract.code, "") if atlas.catalogued else "":
        guides.append([fan_between(*edges) for edges in zip(*guides, strict=True)])
    branches = [
        tracker.track(guide, number, np.random.default_rng([seed, number, branch]))
        for branch, guide in enumerate(guides)
    ]
    found = [branch.whole for branch in branches]
    if atlas.catalogued and tract.code in catalogue.OPTIC_RADIATIONS:
        # People differ most here, so finding nothing so far forward casts no doubt.
        loop = [meyers_loop(curves, placement.matrix) for curves in guides[0]]
        random = np.random.default_rng([seed, number, len(guides)])
        found.append(tracker.track(loop, number, random, LOOP_FROM).whole)

    whole, main = Consensus.joined(found), np.concatenate(guides[0])
    expected = tracker.tissue.clipped(placement.curves[own])
    verdict = judged(Evidence(tracker.tissue, expected, main, seen, branches, whole, fan))
    if verdict.is_missing:
        return Finding.missing(tract, verdict.reason, course)
    shown = Consensus.joined([whole, *verdict.parts]).smoothed()
    return Finding(
        *(tract.code, tract.name, tract.color, verdict.status, verdict.confidence, verdict.reason),
        fibers=shown.drawn,
        course=course,
        extent=Extent(shown.near_misses, shown.support, tracker.leeway),
    )
