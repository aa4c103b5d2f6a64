"""Taking links, and proposing them."""

from collections.abc import Iterable, Iterator
from itertools import islice
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError, silenced
from fibseg.case import _extents
from fibseg.case import _tract_edits as edits
from fibseg.case import _tract_links as tract_links
from fibseg.case._state import Change, State, StoredLink
from fibseg.data.links import MUST, Link
from fibseg.tracts.bundles import Bundle

Wanted = tuple[str, int, int]  # a link as the user gave it, with the order of its ends


def add(state: State, links: list[Wanted], at: ArrayLike | None = None) -> Change | None:
    after = _linked(state, links, at)
    if not (new := after.decisions.links[len(state.decisions.links) :]):
        return None
    return Change(f"Add {new[0].link if len(new) == 1 else f'{len(new)} links'}", after)


def remove(state: State, i: int, j: int) -> Change:
    stored = next((s for s in state.decisions.links if set(s.link[1:]) == {i, j}), None)
    if stored is None:
        raise InputError(f"there is no link between fibers {i} and {j}")
    return Change(f"Remove the link ({i}, {j})", tract_links.without_link(state, stored))


def preview(state: State, link: Wanted, at: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    with silenced():
        after = _linked(state, [link], at)
    if (tract := state.tract_of(link[1])) is None:
        raise InputError(f"fiber {link[1]} is in no tract")
    now, then = state.ids == tract.id, after.ids == tract.id
    return np.flatnonzero(then & ~now), np.flatnonzero(now & ~then)


def anchor(state: State, bundle: Bundle) -> int:
    if tract := bundle.tract:
        own = (end for s in state.decisions.links if s.tract == tract.id for end in s.link[1:])
        for fiber in (tract.seed, *own):
            if fiber is not None and state.ids[fiber] == tract.id:
                return fiber
    return state.engine.typical(state.settings, bundle.fibers)


def near_misses(state: State, bundle: Bundle, n: int) -> np.ndarray:
    if not isinstance(n, Integral) or n < 0:
        raise InputError(f"near_misses takes a number of fibers, not {n!r}")
    allowed = (state.ids >= 0) & ~state.in_tract & (state.ids != bundle.id)
    allowed[state.links.members] = False
    own = np.empty(0, np.int32)
    if bundle.tract and bundle.tract.near_misses:
        numbers, support, _ = _extents.standing(state, bundle.tract)
        own = numbers[np.argsort(-support, kind="stable")]
        own = own[tract_links.open_to(state, bundle.tract)[own]][:n]
    return np.append(own, state.growth.near_misses(bundle.fibers, allowed, n - len(own)))


def suggest(
    state: State, n: int, skip: Iterable[tuple[int, int]], about: Bundle | None
) -> list[tuple[int, int]]:
    if not isinstance(n, Integral) or n < 0:
        raise InputError(f"suggest takes a number of pairs, not {n!r}")
    skipped = {frozenset(pair) for pair in skip}
    if about is None:
        loose = np.where(state.in_tract, -1, state.ids)
        pairs = state.engine.questions(state.settings, loose, state.links)
    else:
        pairs = _questions_on(state, about)
    return list(islice((pair for pair in pairs if frozenset(pair) not in skipped), n))


def _questions_on(state: State, bundle: Bundle) -> Iterator[tuple[int, int]]:
    tract = edits.unlocked_tract(bundle, "ask about it")
    first, allowed = anchor(state, bundle), tract_links.open_to(state, tract)
    allowed[first] = False
    verdicts = tract_links.verdicts_of(state, tract, tract.fibers)
    lesions = state.lesion_shapes
    asked = state.growth.questions(tract.origin, verdicts, tract.fibers, allowed, lesions)
    return ((first, int(fiber)) for fiber in _extents.questions(state, tract, asked))


def _linked(state: State, links: list[Wanted], at: ArrayLike | None) -> State:
    point = None if at is None else _checked_point(at)
    merged = state.links.extended(links)  # refuses a contradiction
    merged.check_range(len(state.fibers), "fiber")
    new, loose = set(list(merged)[len(state.links) :]), []
    for kind, a, b in links:
        if (link := Link.between(kind, a, b)) not in new:
            continue
        new.remove(link)
        if not (state.in_tract[a] or state.in_tract[b]):
            loose.append(link)
            continue
        click = None if point is None else (int(b), *point)
        state, loose = _with_loose(state, loose), []
        state = tract_links.with_tract_link(state, kind, a, b, click)
    state = _with_loose(state, loose)
    vars(state).setdefault("links", merged)
    return state


def _checked_point(at: ArrayLike) -> tuple[float, float, float]:
    try:
        x, y, z = (float(value) for value in np.asarray(at, float))
    except (TypeError, ValueError):
        x = y = z = np.nan
    if not np.isfinite([x, y, z]).all():
        raise InputError(f"at is a point of three finite numbers, in millimetres, not {at!r}")
    return x, y, z


def _with_loose(state: State, links: list[Link]) -> State:
    if not links:
        return state
    discarded = state.decisions.discarded
    wanted = np.isin(discarded, [link[1:] for link in links if link.kind == MUST])
    stored = (*state.decisions.links, *map(StoredLink, links))
    return state.but(links=stored, discarded=discarded[~wanted] if wanted.any() else discarded)
