"""The part of a case that takes links, and proposes them."""

from collections.abc import Iterable, Iterator
from itertools import islice
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError, silenced
from fibseg.case import _tract_edits as edits
from fibseg.case import _tract_links as tract_links
from fibseg.case._clustering import Clustering
from fibseg.case._state import State, StoredLink
from fibseg.data.links import CANNOT, MUST, Link, Links
from fibseg.tracts.bundles import Bundle, Tract


class Linking(Clustering):
    @property
    def links(self) -> Links:
        """Each link as ``(kind, a, b)``, in the order made."""
        return self._state.links

    def must_link(self, i: int, j: int, *, at: ArrayLike | None = None) -> None:
        """Say that two fibers are of one bundle.

        If either is in a tract, that tract grows by the other and by the loose fibers like it. If
        they are in two tracts, ``j`` alone moves to the tract of ``i``.

        Parameters
        ----------
        i, j
            The fibers' numbers.
        at
            The point on ``j`` that was clicked, in millimetres.

        Raises
        ------
        LinkConflict
            If it contradicts other links, or would change a locked tract.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.must_link(0, 10)
        >>> len(seg.bundles[0].fibers)
        18
        """
        self._add_links([(MUST, i, j)], at)

    def cannot_link(self, i: int, j: int, *, at: ArrayLike | None = None) -> None:
        """Say that two fibers are of different bundles.

        If both are in one tract, ``j`` leaves it with the fibers like it, unless ``j`` alone has
        been said to belong.

        Parameters
        ----------
        i, j
            The fibers' numbers.
        at
            The point on ``j`` that was clicked, in millimetres. It marks the branch that is meant.

        Raises
        ------
        LinkConflict
            If it contradicts other links, or would change a locked tract.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.cannot_link(0, 9)
        >>> bool(seg.labels[0] == seg.labels[9])
        False
        """
        self._add_links([(CANNOT, i, j)], at)

    def add_links(self, links: Iterable[tuple[str, int, int]]) -> None:
        """Add all of the links in one step, or none of them.

        Parameters
        ----------
        links
            Each is ``("must", a, b)`` or ``("cannot", a, b)``.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.add_links([("must", 0, 10), ("cannot", 0, 20)])
        >>> seg.history
        ['Add 2 links']
        """
        self._add_links(list(links), None)

    def remove_link(self, i: int, j: int) -> None:
        """Remove the link between two fibers, and with it its effect.

        Parameters
        ----------
        i, j
            The fibers' numbers, in either order.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.must_link(0, 10)
        >>> seg.remove_link(10, 0)
        >>> len(seg.bundles)
        3
        """
        stored = next((s for s in self._decisions.links if set(s.link[1:]) == {i, j}), None)
        if stored is None:
            raise InputError(f"there is no link between fibers {i} and {j}")
        state = tract_links.without_link(self._state, stored, lambda: self._growth)
        self._commit(f"Remove the link ({i}, {j})", state)

    def preview_link(
        self, kind: str, i: int, j: int, *, at: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Tell what a link would do to the tract of fiber ``i``, and change nothing.

        Parameters
        ----------
        kind
            ``"must"`` or ``"cannot"``.
        i, j, at
            As for `must_link`.

        Returns
        -------
        joining, leaving : numpy.ndarray
            The numbers of the fibers that would join the tract, and of those that would leave.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> tract = seg.start_tract(0)
        >>> joining, leaving = seg.preview_link("must", 0, 10)
        >>> len(joining), len(leaving), len(seg.links)
        (8, 0, 0)
        """
        with silenced():
            after = self._linked([(kind, i, j)], at)
        if (tract := self._state.tract_of(i)) is None:
            raise InputError(f"fiber {i} is in no tract")
        now, then = self._state.ids == tract.id, after.ids == tract.id
        return np.flatnonzero(then & ~now), np.flatnonzero(now & ~then)

    def anchor(self, bundle: Bundle | int | str) -> int:
        """Return the fiber that stands for a bundle in links.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.

        Returns
        -------
        int
            The fiber that a tract was started at or first linked by, else a typical one.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.anchor(seg.start_tract(3))
        3
        """
        bundle = self.bundle(bundle)
        if tract := bundle.tract:
            own = (end for s in self._decisions.links if s.tract == tract.id for end in s.link[1:])
            for fiber in (tract.seed, *own):
                if fiber is not None and self._state.ids[fiber] == tract.id:
                    return fiber
        return self._engine_now.typical(self._settings, bundle.fibers)

    def near_misses(self, bundle: Bundle | int | str, n: int = 300) -> np.ndarray:
        """Return the fibers outside a bundle that are most like it, outliers among them.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.
        n
            The most to return.

        Returns
        -------
        numpy.ndarray
            Their numbers, nearest first. No fiber of another tract, or with a link, is among them.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.near_misses(seg.make_bundle(range(8)), 2).tolist()
        [8, 9]
        """
        if not isinstance(n, Integral) or n < 0:
            raise InputError(f"near_misses takes a number of fibers, not {n!r}")
        state, bundle = self._state, self.bundle(bundle)
        allowed = (state.ids >= 0) & ~state.in_tract & (state.ids != bundle.id)
        allowed[state.links.members] = False
        return self._growth.near_misses(bundle.fibers, allowed, n)

    def suggest(
        self,
        n: int = 1,
        *,
        skip: Iterable[tuple[int, int]] = (),
        tract: Bundle | int | str | None = None,
    ) -> list[tuple[int, int]]:
        """Return the pairs of fibers whose link would change most.

        Parameters
        ----------
        n
            The most pairs to return.
        skip
            Pairs to leave out.
        tract
            Ask about this tract alone, and first near a lesion. Each pair then starts with the
            tract's `anchor`. Without it, the pairs are about the loose bundles.

        Returns
        -------
        list of (int, int)
            The best pair comes first.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> len(fibseg.Segmentation(combs()).suggest(2))
        2
        """
        if not isinstance(n, Integral) or n < 0:
            raise InputError(f"suggest takes a number of pairs, not {n!r}")
        state, skipped = self._state, {frozenset(pair) for pair in skip}
        if tract is None:
            loose = np.where(state.in_tract, -1, state.ids)
            pairs = self._engine_now.questions(self._settings, loose, state.links)
        else:
            pairs = self._questions_on(self.bundle(tract))
        return list(islice((pair for pair in pairs if frozenset(pair) not in skipped), n))

    def _questions_on(self, bundle: Bundle) -> Iterator[tuple[int, int]]:
        state, tract = self._state, self._tract_of(bundle, "ask about it")
        anchor, allowed = self.anchor(bundle), tract_links.open_to(state, tract)
        allowed[anchor] = False
        verdicts = tract_links.verdicts_of(state, tract, tract.fibers)
        lesions = [p.region.shape for p in self._decisions.regions if p.region.role == "lesion"]
        asked = self._growth.questions(tract.origin, verdicts, tract.fibers, allowed, lesions)
        return ((anchor, int(fiber)) for fiber in asked)

    def _tract_of(self, bundle: Bundle, action: str) -> Tract:
        if bundle.tract is None:
            raise InputError(f"{bundle.title} is no tract yet", way_out=f"name it to {action}")
        edits.refuse_locked(bundle.tract, action)
        return bundle.tract

    def _add_links(self, links: list[tuple[str, int, int]], at: ArrayLike | None) -> None:
        state = self._linked(links, at)
        if new := state.decisions.links[len(self._decisions.links) :]:
            self._commit(f"Add {new[0].link if len(new) == 1 else f'{len(new)} links'}", state)

    def _linked(self, links: list[tuple[str, int, int]], at: ArrayLike | None) -> State:
        state, point = self._state, None if at is None else _checked_point(at)
        merged = state.links.extended(links)  # refuses a contradiction
        merged.check_range(len(self.fibers), "fiber")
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
            state = tract_links.with_tract_link(state, kind, a, b, click, self._growth, self._ids)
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
