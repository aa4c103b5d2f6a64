"""Making tracts of what a search found, and of the groups of a tractogram."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fibseg._base.errors import warn
from fibseg._base.notes import Kind
from fibseg._base.threads import spans
from fibseg.case import _tract_edits as edits
from fibseg.case._state import Change, State
from fibseg.data.fibers import Fibers
from fibseg.data.links import Links
from fibseg.data.volume import Grid
from fibseg.io.packed_points import on_lattice
from fibseg.tracts.bundles import MISSING, OUTLIERS_NAME, NearMisses, Tract

if TYPE_CHECKING:
    from fibseg.tracts.atlas import Finding


def name_groups(before: State) -> Change | None:
    state, shared = before, 0
    taken = {tract.name for tract in state.tracts if len(tract.fibers)} | {OUTLIERS_NAME}
    for name, group in sorted(state.fibers.groups.items(), key=lambda item: len(item[1])):
        group = edits.usable_numbers(state, group)
        if " ".join(name.split()) in taken or name.casefold() == OUTLIERS_NAME:
            continue
        shared += int((state.in_tract & ~before.in_tract)[group].sum())
        if len(fibers := edits.free_to_join(state.links, group[~state.in_tract[group]])):
            tract = edits.new_tract(state, fibers)
            state = edits.with_fibers(state, tract, fibers, drop_links=False)
            state = edits.named(state, tract, name)
    if shared:
        cause = f"groups share {shared:,} fibers; each went to the smallest of its groups"
        warn(Kind.FIBERS_MOVED, cause)
    return None if state is before else Change("Make tracts of the file's groups", state)


def with_findings(
    state: State, findings: Sequence["Finding"], *, lock: bool, from_scan: bool
) -> State:
    """Make a tract of each. Links hold, and the case's tracts stay as they are."""
    present = {key for t in state.tracts if len(t.fibers) for key in (t.name, t.code) if key}
    if not (found := [one for one in findings if not {one.name, one.code} & present]):
        return state
    state, tracked = with_tracked_fibers(state, found)
    owners = np.full(len(state.clusters), -1)
    for number, (one, (own, _)) in enumerate(zip(found, tracked, strict=True)):
        owners[own if one.members is None else one.members] = number
    _keep_links(state.links, owners, state.in_tract | (state.ids < 0))
    sought = {key for one in found for key in (one.name, one.code)}
    earlier = (t for t in state.tracts if len(t.fibers) or t.name not in sought)
    new = [
        replace(
            tract_of(
                one, state.new_id(), np.flatnonzero(owners == n), lock=lock, from_scan=from_scan
            ),
            near_misses=tracked[n][1],
        )
        for n, one in enumerate(found)
    ]
    return state.but(tracts=(*earlier, *new))


def with_tracked_fibers(
    state: State, findings: Sequence["Finding"]
) -> tuple[State, list[tuple[np.ndarray, NearMisses | None]]]:
    """Append what a search has tracked. Return each finding's fibers, and its near misses."""
    parts: list[Fibers] = []

    def numbers_for(fibers: Fibers | None) -> np.ndarray:
        first = len(state.fibers) + sum(map(len, parts))
        if fibers is not None and len(fibers):
            fibers.sides_known = state.fibers.sides_known
            parts.append(fibers)
        return np.arange(first, len(state.fibers) + sum(map(len, parts)), dtype=np.int32)

    own = [numbers_for(one.fibers) for one in findings]
    near_misses = [
        NearMisses(numbers_for(extent.near_misses), extent.support, extent.leeway)
        if (extent := one.extent) and len(drawn)
        else None
        for one, drawn in zip(findings, own, strict=True)
    ]
    if parts:  # they are most of a case, and on the lattice they take a fifth of the room
        new = Fibers.joined(parts)
        new.points = on_lattice(new.points)
        if state.fibers.grid:
            _pull_tips_inside(new.points, state.fibers.grid)
        state = state.with_more_fibers(new)
    return state, list(zip(own, near_misses, strict=True))


def _pull_tips_inside(points: np.ndarray, box: Grid) -> None:
    """A tip can end just past the scan's last slice, and dipy refuses to open such a tractogram."""
    inverse, last = np.linalg.inv(box.affine).astype(np.float32), np.array(box.shape)[:, None] - 1
    for span in spans(len(points), 100_000):
        voxels = inverse[:3, :3] @ points[span].T + inverse[:3, 3:]
        inside = voxels.clip(-0.499, last.astype(np.float32) + 0.499)
        beyond = np.abs(voxels - inside).max(axis=0)
        tips = np.flatnonzero((beyond > 0) & (beyond < 0.5))
        points[span.start + tips] = box.to_world(inside[:, tips].T)


def tract_of(
    finding: "Finding", id_: int, fibers: np.ndarray, *, lock: bool, from_scan: bool
) -> Tract:
    fibers = fibers.astype(np.int32)
    tract = Tract(
        id_,
        fibers,
        finding.name,
        finding.color,
        locked=lock and len(fibers) > 0,
        code=finding.code,
        status=finding.status,
        confidence=float(finding.confidence),
        reason=finding.reason,
        course=finding.course,
        found=fibers,
        withheld=finding.withheld,
        from_scan=from_scan,
        origin=fibers,
    )
    if not len(fibers) and finding.status != MISSING:
        return replace(tract, status=MISSING, reason="its fibers are all in other tracts")
    return tract


def _keep_links(links: Links, owners: np.ndarray, fixed: np.ndarray) -> None:
    """Give each must-link group its commonest owner, and part the groups that must stay apart."""
    owners[fixed] = -1
    members = links.members
    groups = np.array([links.group_of(member) for member in members.tolist()])
    for group in np.unique(groups):
        own = members[groups == group]
        owners[own] = -1 if fixed[own].any() else np.bincount(owners[own] + 1).argmax() - 1
    for first, second in sorted(links.apart):
        if owners[first] == owners[second]:
            owners[members[groups == second]] = -1
