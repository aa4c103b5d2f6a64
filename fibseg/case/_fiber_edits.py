"""The part of a case that adds fibers, cuts them and sets them aside."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError
from fibseg.case import _tract_edits as edits
from fibseg.case._bundles import Bundles, Chosen
from fibseg.case._state import State, StoredLink
from fibseg.data.fibers import Fibers
from fibseg.data.links import MUST, Link
from fibseg.data.regions import Region, Sphere
from fibseg.data.volume import Volume
from fibseg.tracts.cutting import cut_at_plane, cut_at_region


class FiberEdits(Bundles):
    def add_fibers(self, fibers: Fibers) -> None:
        """Append loose fibers. The old ones keep their numbers, links and names.

        Parameters
        ----------
        fibers
            Fibers in the same millimetres as the case's.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.add_fibers(combs()[:2])
        >>> len(seg.fibers)
        26
        """
        if len(fibers):
            self._commit(f"Add {len(fibers):,} fibers", self._extended(fibers))

    def discard(self, fibers: ArrayLike, *, drop_links: bool = False) -> None:
        """Take fibers out of their bundles, and keep them out: they are outliers at any T.

        Parameters
        ----------
        fibers
            The fibers' numbers, or a mask of them. They keep their numbers.
        drop_links
            Remove their must-links, instead of raising `LinkConflict`.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.discard([4])
        >>> int(seg.labels[4])
        -1
        """
        chosen = np.setdiff1d(edits.usable_numbers(self._state, fibers), self._decisions.discarded)
        if len(chosen):
            what = f"fiber {chosen[0]}" if len(chosen) == 1 else f"{len(chosen):,} fibers"
            self._commit(f"Discard {what}", self._without(self._state, chosen, drop_links))

    def strays(self, bundle: Chosen, share: float) -> np.ndarray:
        """Return the fibers that stray most from the rest of a bundle. No linked one is among them.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.
        share
            The part of the bundle to return, from 0 to below 1.

        Returns
        -------
        numpy.ndarray
            Their numbers, the worst first. `remove_from_bundle` prunes them.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.strays(seg.make_bundle([*range(10), 20]), 0.1).tolist()
        [20]
        """
        fibers = self.bundle(bundle).fibers
        if not 0 <= share < 1:
            raise InputError(f"share is a number from 0 to below 1, not {share!r}")
        ranked = fibers[np.argsort(-self._growth.strayness(fibers), kind="stable")]
        return ranked[~np.isin(ranked, self.links.members)][: int(share * len(fibers))]

    def cut(
        self,
        bundle: Chosen,
        region: Region | Sphere | Volume | None = None,
        *,
        plane: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> int:
        """Cut a bundle's fibers short at a region or at a plane. The bundle becomes a tract.

        Each fiber keeps its longest stretch outside the region, or behind the plane. The cut fibers
        are appended to the case and take over the links, and the whole ones are discarded.

        Parameters
        ----------
        bundle
            The bundle, its label or its name.
        region
            What is to be cut away.
        plane
            A point, and the direction in which everything is cut away.

        Returns
        -------
        int
            The number of fibers that were cut.

        Examples
        --------
        >>> import fibseg
        >>> from fibseg_samples.tiny import combs
        >>> seg = fibseg.Segmentation(combs())
        >>> seg.cut(0, plane=((0, 0, 25), (0, 0, 1)))
        10
        >>> float(seg.fibers[seg.bundles[0].fibers].lengths.max())
        25.0
        """
        bundle = self.bundle(bundle)
        edits.refuse_locked(bundle.tract, "cut it")
        own = self.fibers.take(bundle.fibers)
        if region is not None and plane is None:
            left = cut_at_region(own, region.shape if isinstance(region, Region) else region)
        elif plane is not None and region is None:
            left = cut_at_plane(own, *np.asarray(plane, float))
        else:
            raise InputError("cut takes either a region or a plane")
        whole = bundle.fibers[list(left)]
        stumps = {int(bundle.fibers[n]): line for n, line in left.items() if len(line) > 1}
        if not len(whole) or (len(whole) == len(own) and not stumps):
            raise InputError(
                f"this would cut away {'all' if len(whole) else 'none'} of {bundle.title}"
            )
        heirs = {old: len(self.fibers) + n for n, old in enumerate(stumps)}
        with self.step(f"Cut {len(whole):,} fibers of {bundle.title}"):
            self._state, tract = edits.as_tract(self._state, bundle, self._ids)
            state = self._extended(Fibers(stumps.values())) if stumps else self._state
            new = np.array(list(heirs.values()), np.int32)
            from_origin = new[np.isin(list(heirs), tract.origin)]
            tract = replace(
                tract,
                fibers=np.append(tract.fibers, new),
                origin=np.append(tract.origin, from_origin),
                seed=None if tract.seed is None else heirs.get(tract.seed, tract.seed),
            )
            links = tuple(_handed_on(stored, heirs) for stored in state.decisions.links)
            self._commit("", self._without(state.with_tract(tract).but(links=links), whole, True))
        return len(whole)

    def _extended(self, more: Fibers) -> State:
        return self._clustered(self._state.but(fibers=self.fibers.extended(more)))

    def _without(self, state: State, fibers: np.ndarray, drop_links: bool) -> State:
        gone = set(fibers.tolist())
        broken = [link for link in state.links if link.kind == MUST and gone & set(link[1:])]
        state = edits.without_links(state, broken, drop_links=drop_links)
        for tract in state.decisions.tracts:
            if (leaving := np.isin(tract.fibers, fibers)).any():
                edits.refuse_locked(tract, "discard its fibers")
                state = edits.reduced(state, tract, tract.fibers[~leaving], self._ids)
        return state.but(discarded=np.union1d(state.decisions.discarded, fibers).astype(np.int32))


def _handed_on(stored: StoredLink, heirs: dict[int, int]) -> StoredLink:
    kind, a, b = stored.link
    if a not in heirs and b not in heirs:
        return stored
    return StoredLink(Link.between(kind, heirs.get(a, a), heirs.get(b, b)), stored.tract)
