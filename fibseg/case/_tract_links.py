"""Links that grow and trim a tract.

The linked fibers themselves are put where the link says. The others change only where
`Growth.members` differs between the verdicts before the link and those after it, so that what was
added or removed by hand stays so. Growth moves no linked fiber, and none of another tract.
"""

from dataclasses import replace

import numpy as np

from fibseg._base.errors import InputError, LinkConflict, warn
from fibseg._base.notes import Kind
from fibseg.case._state import LOOSE, State, StoredLink
from fibseg.case._tract_edits import breaks, listed, reduced
from fibseg.data.links import CANNOT, Link
from fibseg.tracts.bundles import Tract
from fibseg.tracts.growth import Verdicts

Click = tuple[int, float, float, float] | None


def with_tract_link(state: State, kind: str, first: int, second: int, click: Click) -> State:
    """Add a link with an end in a tract. Where it is open, ``first`` stays and ``second`` moves."""
    link = Link.between(kind, first, second)
    if not state.in_tract[first] or _would_rather_stay(state, kind, second, first):
        first, second = second, first
    tract = state.tract_of(first)
    assert tract is not None
    for end in (first, second):
        held = state.tract_of(end)
        if held and held.locked and breaks(link, *(state.ids[[first, second]] == held.id)):
            raise LinkConflict(f"{link} would change {held.title}, which is locked", (), link)
    after = state.with_links(StoredLink(link, tract.id, click))
    vars(after)["links"] = state.links.extended([link])
    if tract.locked:
        return after
    moving, fibers = state.links.group_with(second), tract.fibers
    if kind == CANNOT:
        fibers = fibers[~np.isin(fibers, moving)]
    elif state.ids[second] != tract.id:
        after = _set_free(after, tract, moving, link)
        fibers = np.union1d(fibers, moving).astype(np.int32)
    return _regrown(state, after, tract, fibers)


def without_link(state: State, stored: StoredLink) -> State:
    after = state.but(links=tuple(other for other in state.decisions.links if other != stored))
    tract = next((tract for tract in state.tracts if tract.id == stored.tract), None)
    if stored.tract == LOOSE or tract is None or tract.locked:
        return after
    return _regrown(state, after, tract, tract.fibers)


def verdicts_of(state: State, tract: Tract, fibers: np.ndarray) -> Verdicts:
    """Read the tract's own links, given that these are its fibers."""
    stored = state.decisions.links
    ends = np.unique(state.links.pairs[np.array([s.tract == tract.id for s in stored], bool)])
    if tract.seed is not None:
        ends = np.union1d(ends, [tract.seed])
    inside = np.isin(ends, fibers)
    places = {s.click[0]: s.click[1:] for s in stored if s.click and s.tract == tract.id}
    return Verdicts(ends[inside], ends[~inside], places, tract.seed)


def open_to(state: State, tract: Tract) -> np.ndarray:
    """Return a mask of the fibers that may join or leave a tract without being named by a link."""
    allowed = (state.ids >= 0) & (~state.in_tract | (state.ids == tract.id))
    if tract.near_misses:
        allowed[tract.near_misses.numbers] |= ~state.in_tract[tract.near_misses.numbers]
    allowed[state.links.members] = False
    return allowed


def _regrown(before: State, after: State, tract: Tract, fibers: np.ndarray) -> State:
    growth, change = before.growth, np.zeros(len(before.clusters), np.int8)
    change[growth.members(tract.origin, verdicts_of(before, tract, tract.fibers))] -= 1
    verdicts = verdicts_of(after, tract, fibers)
    freed = np.setdiff1d(before.links.members, after.links.members, assume_unique=True)
    change[freed] = np.where(np.isin(freed, fibers), -1, 0)  # as if no link had ever named them
    change[growth.members(tract.origin, verdicts)] += 1
    inside = np.zeros(len(change), bool)
    inside[fibers] = True
    inside = np.where(open_to(after, tract) & (change != 0), change > 0, inside)
    grown = np.flatnonzero(inside).astype(np.int32)
    return after.with_tract(replace(tract, fibers=grown if len(grown) else fibers))


def _set_free(state: State, tract: Tract, joining: np.ndarray, link: Link) -> State:
    """Take fibers that must join a tract from wherever they are."""
    if state.clusters[joining[0]] < 0:
        raise InputError(f"fiber {joining[0]} is not a curve, and stays an outlier", about=link)
    inside = state.ids == tract.id
    inside[joining] = True
    links = state.links
    broken = np.flatnonzero(~links.is_must & inside[links.pairs].all(axis=1))
    if against := [links[row] for row in broken.tolist()]:
        raise LinkConflict(f"{link} contradicts {listed(against)}", against, link)
    if other := state.tract_of(int(joining[0])):
        state = reduced(state, other, other.fibers[~inside[other.fibers]])
        warn(Kind.FIBERS_MOVED, f"{len(joining):,} fiber(s) left {other.title} for {tract.title}")
    discarded = state.decisions.discarded
    if inside[discarded].any():
        state = state.but(discarded=discarded[~inside[discarded]])
    return state


def _would_rather_stay(state: State, kind: str, fiber: int, rival: int) -> bool:
    """Tell whether the user has said of this fiber, and not of its rival, that it belongs."""

    def vouched_for(end: int) -> bool:
        tract = state.tract_of(end)
        must = end in state.links.pairs[state.links.is_must]
        return tract is not None and (end == tract.seed or must)

    together = state.ids[fiber] == state.ids[rival]
    return kind == CANNOT and together and vouched_for(fiber) and not vouched_for(rival)
