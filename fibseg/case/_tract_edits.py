"""The moves that all actions on tracts are made of. A refusal raises, and so changes nothing."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError, LinkConflict
from fibseg._base.notes import Kind
from fibseg.case._state import State
from fibseg.data.links import MUST, Link, Links
from fibseg.tracts.bundles import FOUND, MISSING, OUTLIERS_NAME, Bundle, Tract
from fibseg.tracts.palette import color_of


def as_tract(state: State, bundle: Bundle) -> tuple[State, Tract]:
    """Return a bundle's tract. A loose bundle becomes one, and keeps its id and colour."""
    if bundle.tract:
        return state, bundle.tract
    fibers = bundle.fibers.astype(np.int32)
    tract = Tract(bundle.id, fibers, "", bundle.color, origin=fibers)
    clusters = np.where(state.clusters == bundle.id, state.new_id([bundle.id]), state.clusters)
    return state.with_clusters(clusters).with_tract(tract), tract


def new_tract(state: State, fibers: np.ndarray) -> Tract:
    """Return a tract whose colour differs from those of the bundles that its fibers come from."""
    sources, counts = np.unique(state.ids[fibers], return_counts=True)
    id_ = state.new_id(sources[np.argsort(-counts, kind="stable")].tolist())
    fibers = fibers.astype(np.int32)
    return Tract(id_, fibers, "", color_of(id_), origin=fibers)


def loosened(state: State, tract: Tract) -> State:
    """Let a tract that holds no decision any more be the loose cluster that it is equal to."""
    cluster = state.clusters[tract.fibers[0]]
    equal = np.array_equal(np.flatnonzero(state.clusters == cluster), tract.fibers)
    linked = any(stored.tract == tract.id for stored in state.decisions.links)
    if tract.name or tract.locked or tract.color != color_of(tract.id) or linked or not equal:
        return state
    clusters = np.where(state.clusters == cluster, tract.id, state.clusters)
    return state.with_clusters(clusters).without_tract(tract)


def named(state: State, tract: Tract, name: str) -> State:
    """Give a tract a person's name for it, which replaces the verdict of any search."""
    name = " ".join(str(name).split())
    if name.casefold() == OUTLIERS_NAME:
        raise InputError(
            f"{name!r} stands for the fibers in no bundle", way_out="choose another name"
        )
    tract = replace(_without_verdict(tract), name=name, code="", course=None)
    for other in state.tracts:
        if name and name == other.name and other.id != tract.id:
            if len(other.fibers):
                raise InputError(
                    f"another bundle is named {name!r}",
                    way_out="merge them, or choose another name",
                )
            state = state.without_tract(other)  # the tract that was missing has turned up
            known = {"code": other.code, "color": other.color, "course": other.course}
            tract = replace(tract, **known, status=FOUND, reason="named by the user")  # type: ignore[arg-type]
    return state.with_tract(tract)


def with_missing_record(state: State, tract: Tract, reason: str) -> State:
    """Before a sought tract loses its name or its fibers: keep it on the list, as missing."""
    if not tract.status:
        return state
    nothing = tract.fibers[:0]
    record = replace(_without_verdict(tract), id=state.new_id(), status=MISSING, reason=reason)
    return state.with_tract(
        replace(record, fibers=nothing, origin=nothing, near_misses=None, seed=None, locked=False)
    )


def _without_verdict(tract: Tract) -> Tract:
    flags = dict.fromkeys(("confirmed", "withheld", "from_scan", "unaware_of_lesion"), False)
    return replace(tract, status="", confidence=None, reason="", found=tract.fibers[:0], **flags)  # type: ignore[arg-type]


def checked_color(color: str) -> str:
    if not (isinstance(color, str) and re.fullmatch("#[0-9a-fA-F]{6}", color)):
        raise InputError(f"a colour is written #rrggbb, not {color!r}")
    return color.lower()


def refuse_locked(tract: Tract | None, action: str) -> None:
    if tract and tract.locked:
        raise InputError(
            f"{tract.title} is locked", way_out=f"unlock it to {action}", kind=Kind.LOCKED
        )


def unlocked_tract(bundle: Bundle, action: str) -> Tract:
    if bundle.tract is None:
        raise InputError(f"{bundle.title} is no tract yet", way_out=f"name it to {action}")
    refuse_locked(bundle.tract, action)
    return bundle.tract


def with_fibers(state: State, tract: Tract, fibers: np.ndarray, *, drop_links: bool) -> State:
    """Make these the fibers of a tract. They leave any other tract, and are discarded no longer."""
    inside = np.zeros(len(state.clusters), bool)
    inside[fibers] = True
    broken = [link for link in state.links if breaks(link, inside[link.a], inside[link.b])]
    state = without_links(state, broken, drop_links=drop_links)
    for other in state.tracts:
        if other.id != tract.id and inside[other.fibers].any():
            state = reduced(state, other, other.fibers[~inside[other.fibers]])
    discarded = state.decisions.discarded
    if inside[discarded].any():
        state = state.but(discarded=discarded[~inside[discarded]])
    return state.with_tract(replace(tract, fibers=np.flatnonzero(inside).astype(np.int32)))


def reduced(state: State, tract: Tract, rest: np.ndarray) -> State:
    if len(rest):
        return state.with_tract(replace(tract, fibers=rest))
    return with_missing_record(state, tract, "the user took its fibers away").without_tract(tract)


def without_links(state: State, broken: Sequence[Link], *, drop_links: bool) -> State:
    if not broken:
        return state
    if not drop_links:
        raise LinkConflict(
            f"this would break {listed(broken)}", broken, way_out="remove them first"
        )
    gone = set(broken)
    return state.but(links=tuple(s for s in state.decisions.links if s.link not in gone))


def free_to_join(links: Links, fibers: np.ndarray, first: int | None = None) -> np.ndarray:
    """Return the fibers that can share a tract with no link broken, ``first`` among them."""
    members = links.members
    groups = np.array([links.group_of(member) for member in members.tolist()], int)
    kept = [] if first is None else [links.group_of(first)]
    for group in np.setdiff1d(groups, groups[~np.isin(members, fibers)]).tolist():
        if all(links.decides(group, other) is None for other in kept):
            kept.append(group)
    parts = [np.setdiff1d(fibers, members), members[np.isin(groups, kept)], np.array(kept, int)]
    return np.unique(np.concatenate(parts)).astype(np.int32)


def usable_numbers(state: State, fibers: ArrayLike) -> np.ndarray:
    """Return the usable ones of the fibers given by number or by a mask, sorted."""
    chosen, count = np.asarray(fibers), len(state.clusters)
    if chosen.dtype == bool and chosen.shape == (count,):
        chosen = np.flatnonzero(chosen)
    if chosen.size and (chosen.dtype.kind not in "iu" or chosen.min() < 0 or chosen.max() >= count):
        raise InputError(f"fibers are chosen by whole numbers from 0 to {count - 1}")
    chosen = np.unique(chosen).astype(np.int32)
    return chosen[state.clusters[chosen] >= 0]


def breaks(link: Link, a_inside: bool, b_inside: bool) -> bool:
    return a_inside != b_inside if link.kind == MUST else a_inside and b_inside


def listed(links: Sequence[Link]) -> str:
    return ", ".join(map(str, links))
