"""Discarding fibers, and cutting them short."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError
from fibseg.case import _tract_edits as edits
from fibseg.case._state import Change, State, StoredLink
from fibseg.data.fibers import Fibers
from fibseg.data.links import MUST, Link
from fibseg.data.regions import Region, Sphere, shape_of
from fibseg.data.volume import Volume
from fibseg.tracts.bundles import Bundle
from fibseg.tracts.cutting import cut_at_plane, cut_at_region


def discard(state: State, fibers: ArrayLike, *, drop_links: bool) -> Change | None:
    chosen = np.setdiff1d(edits.usable_numbers(state, fibers), state.decisions.discarded)
    if not len(chosen):
        return None
    what = f"fiber {chosen[0]}" if len(chosen) == 1 else f"{len(chosen):,} fibers"
    return Change(f"Discard {what}", _without(state, chosen, drop_links))


def strays(state: State, bundle: Bundle, share: float) -> np.ndarray:
    if not 0 <= share < 1:
        raise InputError(f"share is a number from 0 to below 1, not {share!r}")
    fibers = bundle.fibers
    ranked = fibers[np.argsort(-state.growth.strayness(fibers), kind="stable")]
    return ranked[~np.isin(ranked, state.links.members)][: int(share * len(fibers))]


def cut(
    state: State,
    bundle: Bundle,
    region: Region | Sphere | Volume | None,
    plane: tuple[ArrayLike, ArrayLike] | None,
) -> tuple[Change, int]:
    """Return the change, and the number of fibers that it cuts."""
    edits.refuse_locked(bundle.tract, "cut it")
    own = state.fibers.take(bundle.fibers)
    if region is not None and plane is None:
        left = cut_at_region(own, shape_of(region))
    elif plane is not None and region is None:
        left = cut_at_plane(own, *np.asarray(plane, float))
    else:
        raise InputError("cut takes either a region or a plane")
    whole = bundle.fibers[list(left)]
    stumps = {int(bundle.fibers[n]): line for n, line in left.items() if len(line) > 1}
    if not len(whole) or (len(whole) == len(own) and not stumps):
        raise InputError(f"this would cut away {'all' if len(whole) else 'none'} of {bundle.title}")
    stump_of = {old: len(state.fibers) + n for n, old in enumerate(stumps)}
    state, tract = edits.as_tract(state, bundle)
    if stumps:
        state = state.with_more_fibers(Fibers(stumps.values()))
    new = np.array(list(stump_of.values()), np.int32)
    tract = replace(
        tract,
        fibers=np.append(tract.fibers, new),
        origin=np.append(tract.origin, new[np.isin(list(stump_of), tract.origin)]),
        seed=None if tract.seed is None else stump_of.get(tract.seed, tract.seed),
    )
    links = tuple(_on_stumps(stored, stump_of) for stored in state.decisions.links)
    state = _without(state.with_tract(tract).but(links=links), whole, True)
    return Change(f"Cut {len(whole):,} fibers of {bundle.title}", state), len(whole)


def _without(state: State, fibers: np.ndarray, drop_links: bool) -> State:
    gone = set(fibers.tolist())
    broken = [link for link in state.links if link.kind == MUST and gone & set(link[1:])]
    state = edits.without_links(state, broken, drop_links=drop_links)
    for tract in state.tracts:
        if (leaving := np.isin(tract.fibers, fibers)).any():
            edits.refuse_locked(tract, "discard its fibers")
            state = edits.reduced(state, tract, tract.fibers[~leaving])
    return state.but(discarded=np.union1d(state.decisions.discarded, fibers).astype(np.int32))


def _on_stumps(stored: StoredLink, stump_of: dict[int, int]) -> StoredLink:
    kind, a, b = stored.link
    if a not in stump_of and b not in stump_of:
        return stored
    return StoredLink(Link.between(kind, stump_of.get(a, a), stump_of.get(b, b)), stored.tract)
