"""Making tracts of what a search found, and of the groups of a tractogram."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from fibseg._base.errors import warn
from fibseg._base.notes import Kind
from fibseg.case import _tract_edits as edits
from fibseg.case._tracking import MoreTracking
from fibseg.data.fibers import Fibers
from fibseg.data.links import Links
from fibseg.tracts.bundles import MISSING, OUTLIERS_NAME, Tract


class Found(Protocol):
    """One tract that was sought. It has new ``fibers``, or ``members`` among the case's own."""

    @property
    def code(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def color(self) -> str: ...
    @property
    def status(self) -> str: ...
    @property
    def confidence(self) -> float: ...
    @property
    def reason(self) -> str: ...
    @property
    def fibers(self) -> Fibers | None: ...
    @property
    def members(self) -> np.ndarray | None: ...
    @property
    def course(self) -> np.ndarray | None: ...


class FoundTracts(MoreTracking):
    def name_groups(self) -> None:
        """Make a named tract of each group of the tractogram, in one step.

        A fiber that is in several groups goes to the smallest. Tracts stay as they are.

        Examples
        --------
        >>> import fibseg, numpy
        >>> from fibseg_samples.tiny import combs
        >>> fibers = combs()
        >>> fibers.groups["AF left"] = numpy.arange(4)
        >>> seg = fibseg.Segmentation(fibers)
        >>> seg.name_groups()
        >>> seg.bundle("AF left").fibers.tolist()
        [0, 1, 2, 3]
        """
        state, shared = self._state, 0
        taken = {tract.name for tract in self.tracts if len(tract.fibers)} | {OUTLIERS_NAME}
        for name, group in sorted(self.fibers.groups.items(), key=lambda item: len(item[1])):
            group = edits.usable_numbers(state, group)
            if " ".join(name.split()) in taken or name.casefold() == OUTLIERS_NAME:
                continue
            shared += int((state.in_tract & ~self._state.in_tract)[group].sum())
            if len(fibers := edits.free_to_join(state.links, group[~state.in_tract[group]])):
                tract = edits.new_tract(state, fibers, self._ids)
                state = edits.with_fibers(state, tract, fibers, self._ids, drop_links=False)
                state = edits.named(state, tract, name)
        if state is not self._state:
            self._commit("Make tracts of the file's groups", state)
        if shared:
            warn(
                Kind.FIBERS_MOVED,
                f"groups share {shared:,} fibers; each went to the smallest of its groups",
            )

    def _add_found(self, found: Sequence[Found], description: str, *, lock: bool) -> None:
        """Make a tract of each, in one step. Links hold, and the case's tracts stay as they are."""
        state = self._state
        present = {key for t in self.tracts if len(t.fibers) for key in (t.name, t.code) if key}
        found = [one for one in found if not {one.name, one.code} & present]
        if tracked := [one.fibers for one in found if one.fibers is not None and len(one.fibers)]:
            for fibers in tracked:
                fibers.sides_known = self.fibers.sides_known
            state = self._extended(Fibers.joined(tracked))
        owners, first = np.full(len(state.clusters), -1), len(self.fibers)
        for number, one in enumerate(found):
            if one.fibers is not None:
                owners[first : (first := first + len(one.fibers))] = number
            elif one.members is not None:
                owners[one.members] = number
        _honour(state.links, owners, state.in_tract | (state.ids < 0))
        sought = {key for one in found for key in (one.name, one.code)}
        earlier = (t for t in state.decisions.tracts if len(t.fibers) or t.name not in sought)
        new = (self._record(one, np.flatnonzero(owners == n), lock) for n, one in enumerate(found))
        if found:
            self._commit(description, state.but(tracts=(*earlier, *new)))

    def _record(self, one: Found, fibers: np.ndarray, lock: bool) -> Tract:
        fibers = fibers.astype(np.int32)
        tract = Tract(
            self._ids.new(),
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


def _honour(links: Links, owners: np.ndarray, fixed: np.ndarray) -> None:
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
