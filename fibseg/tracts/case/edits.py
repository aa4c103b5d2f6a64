"""What each action on a bundle does to the decisions. A refusal raises, and so changes nothing."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError, LinkConflict
from fibseg.data.links import CANNOT, MUST, Link
from fibseg.tracts.case.identity import anchors_in, reanchored
from fibseg.tracts.case.state import Bundle, Decisions, State, Tag


def tagged(state: State, bundle: Bundle, *, name: str | None, color: str | None) -> Decisions:
    """Give the bundle a name or a colour; None keeps the one it has."""
    own = state.tags_by_id.get(bundle.id, [])
    others = tuple(tag for tag in state.decisions.tags if tag not in own)
    if color is not None and not (
        isinstance(color, str) and re.fullmatch("#[0-9a-fA-F]{6}", color)
    ):
        raise InputError(f"a colour is written #rrggbb, not {color!r}")
    if name is None:
        own = own or [Tag("", "", anchors_in(bundle.fibers))]
        own = [tag._replace(color=str(color).lower()) for tag in own]
    else:
        name = " ".join(name.split())
        if name and name in (tag.name for tag in others):
            raise InputError(
                f"another bundle is named {name!r}; merge them, or choose another name"
            )
        # A named bundle takes its colour along, wherever a rerun puts the id.
        kept = bundle.color if name or any(not tag.name for tag in own) else ""
        own = [Tag(name, kept, anchors_in(bundle.fibers))] if kept else []
    return replace(state.decisions, tags=(*others, *own))


def locked(state: State, fibers: np.ndarray, *, drop_links: bool) -> Decisions:
    """Make these fibers a locked bundle, in place of any lock that holds some of them."""
    inside = np.zeros(len(state.ids), bool)
    inside[fibers] = True
    broken = [link for link in state.links if _breaks(link, inside[link.a], inside[link.b])]
    if broken and not drop_links:
        raise LinkConflict(f"this would break {_listed(broken)}; remove them first", broken)
    locks = tuple(lock for lock in state.decisions.locks if not inside[lock].any())
    return replace(
        state.decisions,
        links=tuple(link for link in state.links if link not in broken),
        locks=(*locks, np.flatnonzero(inside)),
    )


def tags_kept_outside(state: State, taken: np.ndarray) -> tuple[Tag, ...]:
    """Return the tags anchored on what remains of their bundles once these fibers are taken."""
    tags = []
    for id_, own in state.tags_by_id.items():
        rest = np.setdiff1d(np.flatnonzero(state.ids == id_), taken, assume_unique=True)
        tags += [tag._replace(anchors=anchors_in(rest)) if len(rest) else tag for tag in own]
    return tuple(tags)


def unlocked(state: State, bundle: Bundle) -> Decisions:
    locks = zip(state.decisions.locks, state.locked_ids, strict=True)
    kept = tuple(lock for lock, id_ in locks if id_ != bundle.id)
    return replace(state.decisions, locks=kept, tags=reanchored(state))


def check_locks(state: State, links: Sequence[Link]) -> None:
    """Refuse a link that only a change to a locked bundle could honour."""
    for link in links:
        for id_ in {int(state.ids[link.a]), int(state.ids[link.b])} & set(state.locked_ids):
            if _breaks(link, state.ids[link.a] == id_, state.ids[link.b] == id_):
                title = next(bundle.title for bundle in state.bundles if bundle.id == id_)
                raise LinkConflict(f"{link} would change {title}, which is locked", (), link)


def merged(
    state: State,
    bundles: Sequence[Bundle],
    typical: Callable[[np.ndarray], int],
    *,
    drop_links: bool,
) -> Decisions:
    ids, links = {bundle.id for bundle in bundles}, state.links
    between = [
        link
        for link in links
        if link.kind == CANNOT and state.ids[link.a] in ids and state.ids[link.b] in ids
    ]
    if between and not drop_links:
        raise LinkConflict(f"{_listed(between)} keeps these apart; remove it first", between)
    if any(bundle.locked for bundle in bundles):
        return locked(state, np.concatenate([b.fibers for b in bundles]), drop_links=True)
    ends: list[int] = []
    for bundle in bundles:  # where it has linked fibers, a new one would move its borders
        ends += np.intersect1d(bundle.fibers, links.members).tolist() or [typical(bundle.fibers)]
    first, *others = sorted({links.group_of(fiber) for fiber in ends})
    kept = (link for link in links if link not in between)
    return replace(state.decisions, links=(*kept, *(Link(MUST, first, end) for end in others)))


def usable_numbers(state: State, fibers: ArrayLike) -> np.ndarray:
    """Return the usable ones of the fibers given by number or by a mask, sorted."""
    chosen, count = np.asarray(fibers), len(state.ids)
    if chosen.dtype == bool and chosen.shape == (count,):
        chosen = np.flatnonzero(chosen)
    if chosen.size and (chosen.dtype.kind not in "iu" or chosen.min() < 0 or chosen.max() >= count):
        raise InputError(f"fibers are chosen by whole numbers from 0 to {count - 1}")
    chosen = np.unique(chosen).astype(np.int64)
    return chosen[state.ids[chosen] >= 0]


def _breaks(link: Link, a_inside: bool, b_inside: bool) -> bool:
    return a_inside != b_inside if link.kind == MUST else a_inside and b_inside


def _listed(links: Sequence[Link]) -> str:
    return ", ".join(map(str, links))
