"""Joining bundles, and dividing one in two."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fibseg._base.errors import InputError, LinkConflict, warn
from fibseg._base.notes import Kind
from fibseg.case import _bundles, _extents
from fibseg.case import _tract_edits as edits
from fibseg.case._state import Change, State, StoredLink
from fibseg.data.links import CANNOT, MUST, Link
from fibseg.tracts.bundles import Bundle, Tract


def merge(state: State, bundles: Iterable[Bundle], *, drop_links: bool) -> Change:
    parts = list({bundle.id: bundle for bundle in bundles}.values())
    if len(parts) < 2:
        raise InputError("choose at least two bundles to merge")
    if len({part.tract.part_of if part.tract else None for part in parts}) > 1:
        raise InputError(
            "a named part merges only with other parts of its tract, which holds its fibers too",
            way_out="dissolve the part instead",
        )
    ids = {part.id for part in parts}
    between = [
        link
        for link in state.links
        if link.kind == CANNOT and {state.ids[link.a], state.ids[link.b]} <= ids
    ]
    if between and not drop_links:
        cause = f"{edits.listed(between)} keeps these apart"
        raise LinkConflict(cause, between, way_out="remove it first")
    state = edits.without_links(state, between, drop_links=True)
    join = _as_one_tract if any(part.tract for part in parts) else _chained
    return Change(f"Merge {', '.join(part.title for part in parts)}", join(state, parts))


def split(state: State, bundle: Bundle) -> Change:
    edits.refuse_locked(bundle.tract, "split it")
    free = np.setdiff1d(bundle.fibers, state.links.members)
    if len(free) < 2:
        raise InputError(f"{bundle.title} has too few unlinked fibers to split")
    after = _split_tract(state, bundle.tract, free) if bundle.tract else _split_loose(state, free)
    return Change(f"Split {bundle.title}", after)


def _as_one_tract(state: State, parts: list[Bundle]) -> State:
    tracts, ids = [part.tract for part in parts if part.tract], {part.id for part in parts}
    kept = next((tract for tract in tracts if tract.name), tracts[0])
    kept = replace(_extents.joined(kept, tracts), locked=any(tract.locked for tract in tracts))
    links = (s._replace(tract=kept.id) if s.tract in ids else s for s in state.decisions.links)
    whole = np.concatenate([part.fibers for part in parts])
    state = edits.with_fibers(state.but(links=tuple(links)), kept, whole, drop_links=True)
    if lost := [tract.name for tract in tracts if tract.name not in ("", kept.name)]:
        warn(Kind.FIBERS_MOVED, f"the fibers of {', '.join(lost)} now bear the name {kept.title}")
    return state


def _chained(state: State, parts: list[Bundle]) -> State:
    ends, links = list[int](), state.links
    for part in parts:  # where it has linked fibers, a new one would move its borders
        linked = np.intersect1d(part.fibers, links.members).tolist()
        ends += linked or [state.engine.typical(state.settings, part.fibers)]
    first, *others = sorted({links.group_of(fiber) for fiber in ends})
    return state.with_links(*(StoredLink(Link(MUST, first, end)) for end in others))


def _split_loose(state: State, free: np.ndarray) -> State:
    pair = state.engine.dividing_pair(state.settings, free)
    state = state.with_links(StoredLink(Link.between(CANNOT, *pair))).clustered()
    for fiber in pair:
        if state.labels[fiber] < 0:
            part = np.flatnonzero(state.ids == state.ids[fiber])
            state = _bundles.make(state, part, "", drop_links=False, lock=False).state
    return state


def _split_tract(state: State, tract: Tract, free: np.ndarray) -> State:
    engine, settings = state.engine, state.settings
    second = engine.divide(settings, free)
    leaving, staying = sorted((free[second], free[~second]), key=len)
    if not len(leaving):
        raise InputError(f"{tract.title} has no two parts")
    pair = (engine.typical(settings, part) for part in (leaving, staying))
    piece = replace(edits.new_tract(state, leaving), part_of=tract.part_of)
    state = edits.with_fibers(state, piece, leaving, drop_links=False)
    return state.with_links(StoredLink(Link.between(CANNOT, *pair), tract.id))
