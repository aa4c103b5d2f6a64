"""One moment of a case. Nothing here changes once it is made."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fibseg._base.errors import InputError
from fibseg.case._cluster_ids import lowest_members
from fibseg.case._clusterer import Clusterer
from fibseg.case._images import Alignment
from fibseg.case._masks import PlacedRegion
from fibseg.data.fibers import Fibers
from fibseg.data.links import Link, Links
from fibseg.data.regions import Region, Sphere
from fibseg.data.surgical_paths import SurgicalPath
from fibseg.data.volume import Volume
from fibseg.tracts.bundles import Bundle, Tract
from fibseg.tracts.clustering.engine import Engine
from fibseg.tracts.clustering.settings import ClusteringSettings
from fibseg.tracts.growth import Growth
from fibseg.tracts.palette import color_of

LOOSE = -1
NO_FIBERS = np.empty(0, np.int32)

Chosen = Bundle | int | str  # a bundle, its label, or a tract's name or code


class StoredLink(NamedTuple):
    """A link, the id of the tract that it steers, and the fiber and point that were clicked."""

    link: Link
    tract: int = LOOSE
    click: tuple[int, float, float, float] | None = None


@dataclass(frozen=True, eq=False)
class Decisions:
    """All that the user has chosen, and that undo takes back."""

    fibers: Fibers
    settled: int  # so many fibers shape the loose bundles; those added since follow them
    settings: ClusteringSettings
    links: tuple[StoredLink, ...] = ()
    tracts: tuple[Tract, ...] = ()
    discarded: np.ndarray = field(default_factory=lambda: NO_FIBERS)
    regions: tuple[PlacedRegion, ...] = ()
    alignments: tuple[Alignment, ...] = ()
    anatomy: str = ""  # the role of the aligned image that exports are made for
    margin: float = 0.0
    plan: tuple[int, ...] = ()  # the ids of the chosen tracts; none leaves the choice to fibseg
    paths: tuple[SurgicalPath, ...] = ()


@dataclass(frozen=True, eq=False)
class State:
    """``clusters`` holds the id of each fiber's loose cluster, or -1 if the fiber is unusable.

    A tract's fibers have one too, to which they return when they leave the tract.
    """

    decisions: Decisions
    clusters: np.ndarray
    clusterer: Clusterer

    def but(self, **changes: Any) -> "State":
        """Return the state with other decisions, and the same loose clusters."""
        state = State(replace(self.decisions, **changes), self.clusters, self.clusterer)
        if "links" not in changes and "links" in vars(self):
            vars(state)["links"] = self.links
        return state

    def with_clusters(self, clusters: np.ndarray) -> "State":
        state = State(self.decisions, clusters, self.clusterer)
        if "links" in vars(self):
            vars(state)["links"] = self.links
        return state

    def with_links(self, *links: StoredLink) -> "State":
        return self.but(links=(*self.decisions.links, *links))

    def with_more_fibers(self, more: Fibers) -> "State":
        return self.but(fibers=self.fibers.extended(more)).clustered()

    def clustered(self) -> "State":
        """Return the state with its loose fibers clustered anew."""
        engine, decisions = self.engine, self.decisions
        state = self.but(settings=engine.resolved(decisions.settings))
        all_loose = len(state.loose_links) == len(decisions.links)
        links = state.links if all_loose else Links(state.loose_links)
        clusters = engine.clusters(state.settings, links)
        before = self.clusters if len(self.clusters) else None
        taken = [tract.id for tract in self.tracts]
        return state.with_clusters(
            self.clusterer.ids.assign(clusters, before, engine.landmarks, taken)
        )

    def following(self, before: "State") -> "State":
        """Complete a change. The loose fibers are clustered again if a link among them changed.

        The fibers of a named part are copies, so those that leave it are discarded.
        """
        state = self
        for part in (tract for tract in before.tracts if tract.part_of is not None):
            if len(left := part.fibers[~state.in_tract[part.fibers]]):
                state = state.but(discarded=np.union1d(state.decisions.discarded, left))
        return state if state.loose_links == before.loose_links else state.clustered()

    def new_id(self, unlike: Sequence[int] = ()) -> int:
        return self.clusterer.ids.new(unlike)

    def with_tract(self, tract: Tract) -> "State":
        """Put a tract in place of the one with its id, or after the others."""
        tracts = {old.id: old for old in self.tracts} | {tract.id: tract}
        return self.but(tracts=tuple(tracts.values()))

    def without_tract(self, tract: Tract) -> "State":
        """Its links steer the loose bundles from now on."""
        links = (
            s._replace(tract=LOOSE) if s.tract == tract.id else s for s in self.decisions.links
        )
        tracts = (other for other in self.tracts if other.id != tract.id)
        return self.but(tracts=tuple(tracts), links=tuple(links))

    def tract_of(self, fiber: int) -> Tract | None:
        return next((t for t in self.tracts if t.id == self.ids[fiber]), None)

    def tract_with_id(self, id_: int) -> Tract:
        return next(tract for tract in self.tracts if tract.id == id_)

    def bundle(self, bundle: Chosen) -> Bundle:
        if isinstance(bundle, Bundle):
            found = [now for now in self.bundles if now.id == bundle.id]
            if not found:
                raise InputError(f"{bundle.title} is no longer a bundle")
            return found[0]
        if isinstance(bundle, str) and bundle:
            for now in self.bundles:
                if now.tract and bundle in (now.tract.name, now.tract.code):
                    return now
        if not isinstance(bundle, Integral) or not 0 <= bundle < len(self.bundles):
            raise InputError(f"there is no bundle {bundle!r}; there are {len(self.bundles)}")
        return self.bundles[bundle]

    @property
    def fibers(self) -> Fibers:
        return self.decisions.fibers

    @property
    def tracts(self) -> tuple[Tract, ...]:
        return self.decisions.tracts

    @property
    def settings(self) -> ClusteringSettings:
        return self.decisions.settings

    @property
    def lesions(self) -> list[Region]:
        return [p.region for p in self.decisions.regions if p.region.role == "lesion"]

    @property
    def lesion_shapes(self) -> list[Sphere | Volume]:
        return [lesion.shape for lesion in self.lesions]

    @property
    def engine(self) -> Engine:
        return self.clusterer.engine(self.fibers, self.decisions.settled)

    @property
    def growth(self) -> Growth:
        return self.clusterer.growth(self.engine)

    @cached_property
    def links(self) -> Links:
        return Links(stored.link for stored in self.decisions.links)

    @cached_property
    def loose_links(self) -> tuple[Link, ...]:
        """The links that the clustering must honour."""
        return tuple(
            link
            for link, tract, _ in self.decisions.links
            if tract == LOOSE or not (self.in_tract[link.a] or self.in_tract[link.b])
        )

    @cached_property
    def in_tract(self) -> np.ndarray:
        inside = np.zeros(len(self.decisions.fibers), bool)
        for tract in self.tracts:
            inside[tract.fibers] = True
        return inside

    @cached_property
    def ids(self) -> np.ndarray:
        """Each fiber's tract or loose cluster, before the cutoff; -1 if it can have none."""
        ids = self.clusters.copy()
        ids[self.decisions.discarded] = -1
        for tract in self.tracts:
            ids[tract.fibers] = tract.id
        return ids

    @cached_property
    def labels(self) -> np.ndarray:
        decisions, sizes = self.decisions, np.bincount(self.ids + 1)[1:]
        accepted = sizes >= decisions.settings.smallest_bundle(decisions.settled)
        accepted[[tract.id for tract in decisions.tracts if len(tract.fibers)]] = True
        kept = np.flatnonzero(accepted)
        ranked = kept[np.lexsort((lowest_members(self.ids)[kept], -sizes[kept]))]
        label_of = np.full(len(sizes) + 1, -1)
        label_of[ranked] = np.arange(len(ranked))
        labels = label_of[self.ids]
        labels.flags.writeable = False
        return labels

    @cached_property
    def bundles(self) -> tuple[Bundle, ...]:
        narrow = self.labels.astype(np.min_scalar_type(-self.labels.max() - 2))  # sorts by radix
        order = np.argsort(narrow, kind="stable")
        order.flags.writeable = False
        parts = np.split(order, np.cumsum(np.bincount(self.labels + 1))[:-1])[1:]
        tracts = {tract.id: tract for tract in self.tracts}
        bundles, numbers = [], self.clusterer.numbers
        for label, fibers in enumerate(parts):
            id_ = int(self.ids[fibers[0]])
            number, tract = numbers.setdefault(id_, len(numbers)), tracts.get(id_)
            color = tract.color if tract else color_of(id_)
            bundles.append(Bundle(label, id_, number, fibers, color, tract))
        return tuple(bundles)


class Change(NamedTuple):
    """What a part returns: the next state, and what the history calls the step to it."""

    description: str
    state: State
