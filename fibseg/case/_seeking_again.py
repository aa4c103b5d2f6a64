"""A lesion informs the search, so the tracts beside a new one are sought again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from fibseg.case import _found
from fibseg.case._state import State
from fibseg.data.regions import Sphere
from fibseg.data.volume import Volume
from fibseg.tracts.bundles import DOUBTFUL, INTERRUPTED, MISSING, NearMisses, Tract

if TYPE_CHECKING:
    from fibseg.tracts.atlas import Finding, Search

Shapes = list[Sphere | Volume]

_BESIDE_MM = 20.0  # and a mass pushes its surroundings about as far again as its own radius
_ENOUGH_POINTS, _ENOUGH_FIBERS = 3000, 400
_NEARLY_DRAWN = 0.49  # the most support that a near miss has


class SecondSearch(NamedTuple):
    """A search for the unaware tracts, and the lesions that it knew."""

    search: "Search"
    lesions: Shapes


def marking_unaware(before: State, state: State) -> State:
    """Mark the sought tracts beside each lesion that has come, gone or moved."""
    old, new = before.lesion_shapes, state.lesion_shapes
    changed = [shape for shape in (*old, *new) if (shape in old) != (shape in new)]
    aware = [t for t in state.tracts if t.confidence is not None and not t.unaware_of_lesion]
    for shape in changed if aware else ():
        places, reach = _outline(shape)
        tree = KDTree(places)
        for tract in aware:
            if np.isfinite(tree.query(_points(state, tract), distance_upper_bound=reach)[0]).any():
                state = state.with_tract(replace(tract, unaware_of_lesion=True))
    return state


def to_seek(state: State) -> list[Tract]:
    return [tract for tract in state.tracts if tract.unaware_of_lesion and tract.from_scan]


def with_search(state: State, findings: Sequence["Finding"]) -> State:
    """Put each finding in its tract's place. One that the user corrected keeps its fibers."""
    waiting = {tract.code or tract.name: tract for tract in to_seek(state)}
    pairs = [(waiting[key], one) for one in findings if (key := one.code or one.name) in waiting]
    if not pairs:
        return state
    corrected = {tract.id for tract, _ in pairs if _is_corrected(state, tract)}
    findings = [_thinned(one) if tract.id in corrected else one for tract, one in pairs]
    state, tracked = _found.with_tracked_fibers(state, findings)
    out = [state.decisions.discarded]
    for (tract, one), (fibers, near_misses) in zip(pairs, tracked, strict=True):
        if tract.id in corrected:
            new = _with_verdict(tract, one)
            near_misses = _with_near_misses(fibers, near_misses) or tract.near_misses
        else:
            new = _found.tract_of(one, tract.id, fibers, lock=False, from_scan=True)
        out.append(fibers if tract.id in corrected else tract.fibers)
        state = state.with_tract(
            replace(new, name=tract.name, color=tract.color, near_misses=near_misses)
        )
    return state.but(discarded=np.unique(np.concatenate(out)).astype(np.int32))


def _thinned(finding: "Finding") -> "Finding":
    """Keep as many of a finding's fibers as it takes to show where it may run."""
    if finding.fibers is None or finding.extent is None:
        return replace(finding, fibers=None, extent=None)
    return replace(finding, fibers=finding.fibers[:: len(finding.fibers) // _ENOUGH_FIBERS + 1])


def _with_near_misses(fibers: np.ndarray, found: NearMisses | None) -> NearMisses | None:
    """Where a tract keeps the user's fibers, the new search's own count as near misses too."""
    if found is None:
        return None
    support = np.r_[np.full(len(fibers), _NEARLY_DRAWN), found.support]
    return NearMisses(np.r_[fibers, found.numbers], support, found.leeway)


def _is_corrected(state: State, tract: Tract) -> bool:
    linked = np.isin(state.links.members, tract.fibers).any()
    is_divided = tract.inner_links or any(other.part_of == tract.id for other in state.tracts)
    return bool(tract.edited or tract.locked or tract.confirmed or linked or is_divided)


def _with_verdict(tract: Tract, finding: "Finding") -> Tract:
    """The new search judges a tract that keeps its fibers, unless that would hide a fault."""
    tract = replace(tract, unaware_of_lesion=False)
    is_whole = finding.status not in (INTERRUPTED, MISSING)
    if tract.status == INTERRUPTED or (tract.confirmed and is_whole):
        return tract
    status = DOUBTFUL if finding.status == MISSING else finding.status
    verdict = {"status": status, "confidence": float(finding.confidence), "reason": finding.reason}
    return replace(tract, **verdict, confirmed=False)  # type: ignore[arg-type]


def _outline(shape: Sphere | Volume) -> tuple[np.ndarray, float]:
    """Return points of a lesion, and how near to them a tract lies beside it."""
    if isinstance(shape, Sphere):
        return np.array([shape.center], float), _BESIDE_MM + 2 * shape.radius
    voxels = np.argwhere(shape.data)
    radius = np.cbrt(len(voxels) * shape.grid.voxel_size.prod() * 3 / (4 * np.pi))
    return shape.grid.to_world(voxels[:: len(voxels) // _ENOUGH_POINTS + 1]), _BESIDE_MM + radius


def _points(state: State, tract: Tract) -> np.ndarray:
    """Return some points of a tract as it was found, and of where the atlas puts it."""
    points = state.fibers.take(tract.found[:: len(tract.found) // 200 + 1]).points
    points = points[:: len(points) // _ENOUGH_POINTS + 1]
    points = points if tract.course is None else np.concatenate([points, tract.course])
    return points[np.isfinite(points).all(axis=1)]
