"""Making tracts of what a search found, and of the groups of a tractogram."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fibseg._base.errors import warn
from fibseg._base.notes import Kind
from fibseg.case import _tract_edits as edits
from fibseg.case._state import Change, State
from fibseg.data.fibers import Fibers
from fibseg.data.links import Links
from fibseg.tracts.bundles import MISSING, OUTLIERS_NAME, Tract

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


def with_findings(state: State, findings: Sequence["Finding"], *, lock: bool) -> State:
    """Make a tract of each. Links hold, and the case's tracts stay as they are."""
    present = {key for t in state.tracts if len(t.fibers) for key in (t.name, t.code) if key}
    if not (found := [one for one in findings if not {one.name, one.code} & present]):
        return state
    first = len(state.fibers)
    if tracked := [one.fibers for one in found if one.fibers is not None and len(one.fibers)]:
        for fibers in tracked:
            fibers.sides_known = state.fibers.sides_known
        state = state.with_more_fibers(Fibers.joined(tracked))
    owners = np.full(len(state.clusters), -1)
    for number, one in enumerate(found):
        if one.fibers is not None:
            owners[first : (first := first + len(one.fibers))] = number
        elif one.members is not None:
            owners[one.members] = number
    _keep_links(state.links, owners, state.in_tract | (state.ids < 0))
    sought = {key for one in found for key in (one.name, one.code)}
    earlier = (t for t in state.tracts if len(t.fibers) or t.name not in sought)
    new = (_tract(state, one, np.flatnonzero(owners == n), lock) for n, one in enumerate(found))
    return state.but(tracts=(*earlier, *new))


def _tract(state: State, one: "Finding", fibers: np.ndarray, lock: bool) -> Tract:
    fibers = fibers.astype(np.int32)
    tract = Tract(
        state.new_id(),
        fibers,
        one.name,
        one.color,
        locked=lock and len(fibers) > 0,
        code=one.code,
        status=one.status,
        confidence=float(one.confidence),
        reason=one.reason,
        course=one.course,
        origin=fibers,
    )
    if not len(fibers) and one.status != MISSING:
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
