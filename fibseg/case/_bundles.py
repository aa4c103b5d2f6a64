"""The part of a case that names, makes, joins and divides bundles."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError, LinkConflict, warn
from fibseg._base.notes import Kind
from fibseg.case import _tract_edits as edits
from fibseg.case._linking import Linking
from fibseg.case._state import State, StoredLink
from fibseg.data.links import CANNOT, MUST, Link
from fibseg.tracts.bundles import DOUBTFUL, FOUND, Bundle, Tract

Chosen = Bundle | int | str


class Bundles(Linking):
    def start_tract(self, fiber: int, *, name: str = "") -> Bundle:
        """Make a tract of the loose fibers that are like this one. Links then grow and trim it.

        Parameters
        ----------
        fiber
            The number of a fiber that is in no tract.
        name
            The tract's name.

        Returns
        -------
        Bundle

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> len(seg.start_tract(0, name="CST left").fibers)
        10
        """
        state = self._state
        if not len(edits.usable_numbers(state, [fiber])):
            raise InputError(f"fiber {fiber} is not a curve, and stays an outlier")
        if held := state.tract_of(fiber):
            raise InputError(
                f"fiber {fiber} is in {held.title}", way_out="remove it from there first"
            )
        like = self._growth.start(fiber)
        like = like[(state.ids[like] >= 0) & ~state.in_tract[like]]
        fibers = edits.free_to_join(state.links, like, int(fiber))
        tract = replace(edits.new_tract(state, fibers, self._ids), seed=int(fiber))
        state = edits.with_fibers(state, tract, fibers, self._ids, drop_links=False)
        self._commit(f"Start {name or 'a tract'} at fiber {fiber}", edits.named(state, tract, name))
        return self._bundle_of(fiber)

    def make_bundle(
        self, fibers: ArrayLike, *, name: str = "", drop_links: bool = False, lock: bool = True
    ) -> Bundle:
        """Make a tract of chosen fibers. Those in a locked tract stay there.

        Parameters
        ----------
        fibers
            The fibers' numbers, or a mask of them.
        name
            The tract's name.
        drop_links
            Remove the links that this would break, instead of raising `LinkConflict`.
        lock
            Lock the tract.

        Returns
        -------
        Bundle

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.make_bundle([0, 1, 2], name="CST left").locked
        True
        """
        state, chosen = self._state, edits.usable_numbers(self._state, fibers)
        free = self._not_locked_in(chosen)
        tract = replace(edits.new_tract(state, free, self._ids), locked=lock)
        state = edits.with_fibers(state, tract, free, self._ids, drop_links=drop_links)
        self._take(
            f"Make a bundle of {len(free):,} fibers", edits.named(state, tract, name), chosen
        )
        return self._bundle_of(free[0])

    def add_to_bundle(self, fibers: ArrayLike, bundle: Chosen, *, drop_links: bool = False) -> None:
        """Add chosen fibers to a bundle, which becomes a tract. Those in a locked tract stay there.

        Parameters
        ----------
        fibers
            The fibers' numbers, or a mask of them.
        bundle
            The bundle, its label or its name. If it is locked, it stays so.
        drop_links
            Remove the links that this would break, instead of raising `LinkConflict`.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.add_to_bundle([20, 21], 0)
        >>> len(seg.bundles[0].fibers)
        12
        """
        bundle, chosen = self.bundle(bundle), edits.usable_numbers(self._state, fibers)
        if not len(chosen := np.setdiff1d(chosen, bundle.fibers)):
            raise InputError(f"{bundle.title} already holds every selected fiber")
        free = self._not_locked_in(chosen)
        state, tract = edits.as_tract(self._state, bundle, self._ids)
        whole = np.union1d(tract.fibers, free)
        state = edits.with_fibers(state, tract, whole, self._ids, drop_links=drop_links)
        self._take(f"Add {len(free):,} fibers to {bundle.title}", state, chosen)

    def remove_from_bundle(
        self, fibers: ArrayLike, bundle: Chosen, *, drop_links: bool = False, lock: bool = True
    ) -> None:
        """Take chosen fibers out of a bundle. What remains is a tract.

        Parameters
        ----------
        fibers
            The fibers' numbers, or a mask of them.
        bundle
            The bundle, its label or its name.
        drop_links
            Remove the links that this would break, instead of raising `LinkConflict`.
        lock
            Lock what remains. With False, a bundle that is locked already refuses.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.rename(0, "CST left")
        >>> seg.remove_from_bundle([0, 1], "CST left")
        >>> len(seg.bundle("CST left").fibers)
        8
        """
        bundle, chosen = self.bundle(bundle), edits.usable_numbers(self._state, fibers)
        if not lock:
            edits.refuse_locked(bundle.tract, "remove fibers")
        rest = np.setdiff1d(bundle.fibers, chosen)
        if len(rest) in (0, len(bundle.fibers)):
            share = "no" if len(rest) else "every"
            raise InputError(f"the selection holds {share} fiber of {bundle.title}")
        state, tract = edits.as_tract(self._state, bundle, self._ids)
        tract = replace(tract, locked=lock)
        state = edits.with_fibers(state, tract, rest, self._ids, drop_links=drop_links)
        self._commit(f"Remove {len(bundle.fibers) - len(rest):,} fibers from {bundle.title}", state)

    def rename(self, bundle: Chosen, name: str) -> None:
        """Name a bundle. It becomes a tract, which keeps its fibers whatever T and the cutoff are.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.
        name
            A name that no other bundle has. An empty one takes the name away.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.rename(0, "CST left")
        >>> seg.threshold = 100
        >>> len(seg.bundle("CST left").fibers)
        10
        """
        bundle, name = self.bundle(bundle), " ".join(str(name).split())
        if name and name == bundle.candidate:
            self.confirm(bundle)
        elif name != bundle.name or bundle.candidate:
            state, tract = edits.as_tract(self._state, bundle, self._ids)
            state = edits.named(state, tract, name)
            state = edits.unsought(state, tract, self._ids, "the user took its name away")
            state = edits.loosened(state, self._same(state, tract))
            self._commit(f"Rename {bundle.title} to {name!r}", state)

    def confirm(self, bundle: Chosen) -> None:
        """Say that a doubtful tract is what it was taken for. It then bears that name.

        Parameters
        ----------
        bundle
            The bundle, its label, or the name that it is a candidate for.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> for bundle in seg.bundles:
        ...     if bundle.candidate:
        ...         seg.confirm(bundle)
        """
        bundle = self.bundle(bundle)
        if bundle.tract is None or bundle.status != DOUBTFUL:
            raise InputError(f"{bundle.title} is not doubtful, so there is nothing to confirm")
        tract = replace(bundle.tract, status=FOUND, reason="confirmed by the user")
        self._commit(f"Confirm {tract.name}", self._state.with_tract(tract))

    def recolor(self, bundle: Chosen, color: str) -> None:
        """Colour a bundle, which becomes a tract.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.
        color
            Written ``#rrggbb``.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.recolor(0, "#3366FF")
        >>> seg.bundles[0].color
        '#3366ff'
        """
        bundle, color = self.bundle(bundle), edits.checked_color(color)
        state, tract = edits.as_tract(self._state, bundle, self._ids)
        self._commit(f"Recolour {bundle.title}", state.with_tract(replace(tract, color=color)))

    def lock(self, bundle: Chosen) -> None:
        """Make a bundle a tract that refuses the links and tools that would change it.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.lock(0)
        >>> seg.bundles[0].locked
        True
        """
        if not (bundle := self.bundle(bundle)).locked:
            state, tract = edits.as_tract(self._state, bundle, self._ids)
            self._commit(f"Lock {bundle.title}", state.with_tract(replace(tract, locked=True)))

    def unlock(self, bundle: Chosen) -> None:
        """Let links and tools change a tract again. It keeps its fibers.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.unlock(seg.make_bundle([0, 1, 2], name="CST left"))
        >>> seg.bundle("CST left").fibers.tolist()
        [0, 1, 2]
        """
        if (bundle := self.bundle(bundle)).tract and bundle.locked:
            tract = replace(bundle.tract, locked=False)
            state = edits.loosened(self._state.with_tract(tract), tract)
            self._commit(f"Unlock {bundle.title}", state)

    def dissolve(self, bundle: Chosen) -> None:
        """Give up a tract, with its name and colour. Its fibers follow T and the cutoff again.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.dissolve(seg.start_tract(0, name="CST left"))
        >>> seg.tracts
        ()
        """
        bundle = self.bundle(bundle)
        tract = self._tract_of(bundle, "dissolve it")
        state = edits.reduced(self._state, tract, tract.fibers[:0], self._ids)
        self._commit(f"Dissolve {bundle.title}", state)

    def merge(self, *bundles: Chosen, drop_links: bool = False) -> None:
        """Join bundles. Loose ones are joined by must-links.

        With a tract among them, the result is the first named tract, and is locked if any was.

        Parameters
        ----------
        *bundles
            Two or more bundles, labels or names.
        drop_links
            Remove the cannot-links between them, instead of raising `LinkConflict`.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.merge(0, 1)
        >>> len(seg.bundles)
        2
        """
        parts = list({part.id: part for part in map(self.bundle, bundles)}.values())
        if len(parts) < 2:
            raise InputError("choose at least two bundles to merge")
        state, ids = self._state, {part.id for part in parts}
        between = [
            link
            for link in state.links
            if link.kind == CANNOT and {state.ids[link.a], state.ids[link.b]} <= ids
        ]
        if between and not drop_links:
            message = f"{edits.listed(between)} keeps these apart; remove it first"
            raise LinkConflict(message, between)
        state = edits.without_links(state, between, drop_links=True)
        if tracts := [part.tract for part in parts if part.tract]:
            kept = next((tract for tract in tracts if tract.name), tracts[0])
            kept = replace(kept, locked=any(tract.locked for tract in tracts))
            links = (
                s._replace(tract=kept.id) if s.tract in ids else s for s in state.decisions.links
            )
            state = state.but(links=tuple(links))
            whole = np.concatenate([part.fibers for part in parts])
            state = edits.with_fibers(state, kept, whole, self._ids, drop_links=True)
            if lost := [tract.name for tract in tracts if tract.name not in ("", kept.name)]:
                warn(
                    Kind.FIBERS_MOVED,
                    f"the fibers of {', '.join(lost)} now bear the name {kept.title}",
                )
        else:
            state = self._chained(state, parts)
        self._commit(f"Merge {', '.join(part.title for part in parts)}", state)

    def split(self, bundle: Chosen) -> None:
        """Divide a bundle by a cannot-link between its two main parts.

        The larger part of a tract keeps its name. A part that the cutoff would turn into outliers
        becomes a tract, as does the smaller part of a tract.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.split(0)
        >>> len(seg.bundles)
        4
        """
        bundle = self.bundle(bundle)
        edits.refuse_locked(bundle.tract, "split it")
        free = np.setdiff1d(bundle.fibers, self.links.members)
        if len(free) < 2:
            raise InputError(f"{bundle.title} has too few unlinked fibers to split")
        with self.step(f"Split {bundle.title}"):
            if bundle.tract:
                self._split_tract(bundle.tract, free)
                return
            pair = self._engine_now.dividing_pair(self._settings, free)
            self.cannot_link(*pair)
            for fiber in pair:
                if (state := self._state).labels[fiber] < 0:
                    part = np.flatnonzero(state.ids == state.ids[fiber])
                    self.make_bundle(part, lock=False)

    def _split_tract(self, tract: Tract, free: np.ndarray) -> None:
        engine, settings = self._engine_now, self._settings
        second = engine.divide(settings, free)
        leaving, staying = sorted((free[second], free[~second]), key=len)
        if not len(leaving):
            raise InputError(f"{tract.title} has no two parts")
        pair = (engine.typical(settings, part) for part in (leaving, staying))
        part = edits.new_tract(self._state, leaving, self._ids)
        state = edits.with_fibers(self._state, part, leaving, self._ids, drop_links=False)
        link = StoredLink(Link.between(CANNOT, *pair), tract.id)
        self._commit("", state.but(links=(*state.decisions.links, link)))

    def _chained(self, state: State, parts: list[Bundle]) -> State:
        ends, links = list[int](), state.links
        for part in parts:  # where it has linked fibers, a new one would move its borders
            linked = np.intersect1d(part.fibers, links.members).tolist()
            ends += linked or [self._engine_now.typical(self._settings, part.fibers)]
        first, *others = sorted({links.group_of(fiber) for fiber in ends})
        new = (StoredLink(Link(MUST, first, end)) for end in others)
        return state.but(links=(*state.decisions.links, *new))

    def _not_locked_in(self, chosen: np.ndarray) -> np.ndarray:
        locked = [tract.id for tract in self.tracts if tract.locked]
        if not len(free := chosen[~np.isin(self._state.ids[chosen], locked)]):
            raise InputError(
                "the selection holds no fiber that is not in a locked bundle", kind=Kind.LOCKED
            )
        return free

    def _take(self, description: str, state: State, chosen: np.ndarray) -> None:
        """Take a step that gathers chosen fibers, and say what that meant for other tracts."""
        sizes = [(tract, np.isin(tract.fibers, chosen).sum()) for tract in self.tracts]
        self._commit(description, state)
        if staying := sum(size for tract, size in sizes if tract.locked):
            warn(Kind.FIBERS_MOVED, f"{staying:,} of the selected fibers stay in locked bundles")
        if left := [f"{n:,} of {t.title}" for t, n in sizes if n and t.name and not t.locked]:
            warn(
                Kind.FIBERS_MOVED, f"the selection took fibers from other tracts: {', '.join(left)}"
            )

    def _bundle_of(self, fiber: int) -> Bundle:
        return self.bundles[self._state.labels[fiber]]

    @staticmethod
    def _same(state: State, tract: Tract) -> Tract:
        return next(now for now in state.decisions.tracts if now.id == tract.id)
