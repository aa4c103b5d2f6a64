"""Making, naming and locking tracts, and moving chosen fibers in and out of them."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.case import _tract_edits as edits
from fibseg.case._state import Change, State
from fibseg.tracts.bundles import DOUBTFUL, FOUND, Bundle


def start_tract(state: State, fiber: int, name: str) -> Change:
    if not len(edits.usable_numbers(state, [fiber])):
        raise InputError(f"fiber {fiber} is not a curve, and stays an outlier")
    if held := state.tract_of(fiber):
        raise InputError(f"fiber {fiber} is in {held.title}", way_out="remove it from there first")
    like = state.growth.start(fiber)
    like = like[(state.ids[like] >= 0) & ~state.in_tract[like]]
    fibers = edits.free_to_join(state.links, like, int(fiber))
    tract = replace(edits.new_tract(state, fibers), seed=int(fiber))
    after = edits.with_fibers(state, tract, fibers, drop_links=False)
    return Change(f"Start {name or 'a tract'} at fiber {fiber}", edits.named(after, tract, name))


def make(state: State, fibers: ArrayLike, name: str, *, drop_links: bool, lock: bool) -> Change:
    """The new tract is the state's last."""
    chosen = _outside_parts(state, fibers)
    free = _not_locked(state, chosen)
    tract = replace(edits.new_tract(state, free), locked=lock)
    after = edits.named(edits.with_fibers(state, tract, free, drop_links=drop_links), tract, name)
    _warn_of_other_tracts(state, chosen)
    return Change(f"Make a bundle of {len(free):,} fibers", after)


def add_fibers(state: State, bundle: Bundle, fibers: ArrayLike, *, drop_links: bool) -> Change:
    if not len(chosen := np.setdiff1d(_outside_parts(state, fibers), bundle.fibers)):
        raise InputError(f"{bundle.title} already holds every selected fiber")
    free = _not_locked(state, chosen)
    after, tract = edits.as_tract(state, bundle)
    after = edits.with_fibers(after, tract, np.union1d(tract.fibers, free), drop_links=drop_links)
    _warn_of_other_tracts(state, chosen)
    return Change(f"Add {len(free):,} fibers to {bundle.title}", after)


def remove_fibers(
    state: State, bundle: Bundle, fibers: ArrayLike, *, drop_links: bool, lock: bool
) -> Change:
    chosen = edits.usable_numbers(state, fibers)
    if not lock:
        edits.refuse_locked(bundle.tract, "remove fibers")
    rest = np.setdiff1d(bundle.fibers, chosen)
    if len(rest) in (0, len(bundle.fibers)):
        share = "no" if len(rest) else "every"
        raise InputError(f"the selection holds {share} fiber of {bundle.title}")
    state, tract = edits.as_tract(state, bundle)
    state = edits.with_fibers(state, replace(tract, locked=lock), rest, drop_links=drop_links)
    return Change(f"Remove {len(bundle.fibers) - len(rest):,} fibers from {bundle.title}", state)


def rename(state: State, bundle: Bundle, name: str) -> Change | None:
    name = " ".join(str(name).split())
    if name and name == bundle.candidate:
        return confirm(state, bundle)
    if name == bundle.name and not bundle.candidate:
        return None
    state, tract = edits.as_tract(state, bundle)
    state = edits.named(state, tract, name)
    state = edits.with_missing_record(state, tract, "the user took its name away")
    state = edits.loosened(state, state.tract_with_id(tract.id))
    return Change(f"Rename {bundle.title} to {name!r}", state)


def confirm(state: State, bundle: Bundle) -> Change:
    if bundle.tract is None or bundle.status != DOUBTFUL:
        raise InputError(f"{bundle.title} is not doubtful, so there is nothing to confirm")
    tract = replace(bundle.tract, status=FOUND, reason="confirmed by the user", confirmed=True)
    return Change(f"Confirm {tract.name}", state.with_tract(tract))


def recolor(state: State, bundle: Bundle, color: str) -> Change:
    color = edits.checked_color(color)
    state, tract = edits.as_tract(state, bundle)
    return Change(f"Recolour {bundle.title}", state.with_tract(replace(tract, color=color)))


def lock(state: State, bundle: Bundle) -> Change | None:
    if bundle.locked:
        return None
    state, tract = edits.as_tract(state, bundle)
    return Change(f"Lock {bundle.title}", state.with_tract(replace(tract, locked=True)))


def unlock(state: State, bundle: Bundle) -> Change | None:
    if not (bundle.tract and bundle.locked):
        return None
    tract = replace(bundle.tract, locked=False)
    return Change(f"Unlock {bundle.title}", edits.loosened(state.with_tract(tract), tract))


def dissolve(state: State, bundle: Bundle) -> Change:
    tract = edits.unlocked_tract(bundle, "dissolve it")
    return Change(f"Dissolve {bundle.title}", edits.reduced(state, tract, tract.fibers[:0]))


def _outside_parts(state: State, fibers: ArrayLike) -> np.ndarray:
    """A selection by place takes a named part's copies along with the fibers themselves."""
    chosen = edits.usable_numbers(state, fibers)
    parts = [tract.id for tract in state.tracts if tract.part_of is not None]
    return chosen[~np.isin(state.ids[chosen], parts)]


def _not_locked(state: State, chosen: np.ndarray) -> np.ndarray:
    locked = [tract.id for tract in state.tracts if tract.locked]
    if not len(free := chosen[~np.isin(state.ids[chosen], locked)]):
        raise InputError(
            "the selection holds no fiber that is not in a locked bundle", kind=Kind.LOCKED
        )
    return free


def _warn_of_other_tracts(before: State, chosen: np.ndarray) -> None:
    sizes = [(tract, np.isin(tract.fibers, chosen).sum()) for tract in before.tracts]
    if staying := sum(size for tract, size in sizes if tract.locked):
        warn(Kind.FIBERS_MOVED, f"{staying:,} of the selected fibers stay in locked bundles")
    if left := [f"{n:,} of {t.title}" for t, n in sizes if n and t.name and not t.locked]:
        warn(Kind.FIBERS_MOVED, f"the selection took fibers from other tracts: {', '.join(left)}")
