"""The sub-bundles of a tract, the links that correct them, and its named parts."""

import math
from dataclasses import replace
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError
from fibseg.case import _bundles
from fibseg.case import _tract_edits as edits
from fibseg.case._state import Change, State
from fibseg.data.links import Links
from fibseg.tracts.bundles import Bundle, SubBundle, Tract
from fibseg.tracts.palette import OUTLIER_COLOR, color_of


def divide(state: State, bundle: Bundle, threshold: float) -> tuple[SubBundle, ...]:
    is_number = isinstance(threshold, Real) and not isinstance(threshold, bool)
    if not (is_number and 0 < threshold < math.inf):
        raise InputError(f"threshold is a distance above 0 mm, not {threshold!r}")
    tract = _tract_of(bundle, "divide it")
    # The fibers that have left still take part, so that dropping a sub-bundle changes no other.
    fibers = np.union1d(tract.origin, tract.fibers)
    clustering = state.clusterer.within(state.fibers, fibers)
    numbers = clustering.clusters(float(threshold), Links(tract.inner_links))
    numbers = numbers[np.searchsorted(fibers, bundle.fibers)]
    return tuple(
        SubBundle(n, bundle.fibers[numbers == n], color_of(n) if n else OUTLIER_COLOR, bundle)
        for n in sorted(set(numbers.tolist()), key=lambda n: (n == 0, n))
    )


def link(state: State, kind: str, i: int, j: int) -> Change | None:
    Links([(kind, i, j)]).check_range(len(state.fibers), "fiber")
    tract = state.tract_of(i)
    if tract is None or state.tract_of(j) is not tract:
        raise InputError(
            f"fibers {i} and {j} are not in one tract", way_out="use must_link or cannot_link"
        )
    links = Links(tract.inner_links).extended([(kind, i, j)])  # refuses a contradiction
    if len(links) == len(tract.inner_links):
        return None
    after = state.with_tract(replace(tract, inner_links=tuple(links)))
    return Change(f"Add {links[len(links) - 1]} within {tract.title}", after)


def unlink(state: State, i: int, j: int) -> Change | None:
    """Return None if no tract has such a link."""
    for tract in state.tracts:
        kept = tuple(link for link in tract.inner_links if {link.a, link.b} != {i, j})
        if kept != tract.inner_links:
            after = state.with_tract(replace(tract, inner_links=kept))
            return Change(f"Remove the link ({i}, {j})", after)
    return None


def drop(state: State, sub_bundle: SubBundle, *, drop_links: bool) -> Change:
    bundle, fibers = state.bundle(sub_bundle.bundle), sub_bundle.fibers
    change = _bundles.remove_fibers(state, bundle, fibers, drop_links=drop_links, lock=False)
    return Change(f"Drop {sub_bundle.title.lower()} of {bundle.title}", change.state)


def keep(state: State, sub_bundle: SubBundle, *, drop_links: bool) -> Change | None:
    bundle = state.bundle(sub_bundle.bundle)
    if not len(others := np.setdiff1d(bundle.fibers, sub_bundle.fibers)):
        return None
    change = _bundles.remove_fibers(state, bundle, others, drop_links=drop_links, lock=False)
    return Change(f"Keep only {sub_bundle.title.lower()} of {bundle.title}", change.state)


def make_part(state: State, bundle: Bundle, fibers: ArrayLike, name: str) -> Change:
    """The part is the state's last tract.

    A fiber is in one bundle only, so a part holds copies. To all that measures, draws or exports
    bundles, it is then a tract like any other.
    """
    whole = _tract_of(bundle, "take a part of it")
    if not str(name).strip():
        raise InputError("a part needs a name")
    if not len(chosen := np.intersect1d(edits.usable_numbers(state, fibers), bundle.fibers)):
        raise InputError(f"the selection holds no fiber of {bundle.title}")
    after = state.with_more_fibers(state.fibers.take(chosen))
    copies = np.arange(len(state.fibers), len(after.fibers), dtype=np.int32)
    part = replace(edits.new_tract(state, chosen), fibers=copies, origin=copies, part_of=whole.id)
    after = edits.named(after, part, name)
    part = replace(after.tract_with_id(part.id), reason=f"a part of {whole.title}")
    return Change(f"Name a part of {whole.title}: {part.name}", after.with_tract(part))


def _tract_of(bundle: Bundle, action: str) -> Tract:
    if bundle.tract is None:
        raise InputError(f"{bundle.title} is no tract yet", way_out=f"name it to {action}")
    return bundle.tract
