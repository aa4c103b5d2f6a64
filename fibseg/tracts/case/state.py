"""One moment of a segmentation. Nothing here changes once it is made."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fibseg.data.fibers import Fibers
from fibseg.data.links import Link, Links
from fibseg.data.regions import Region
from fibseg.tracts.case.palette import color_of
from fibseg.tracts.clustering.settings import Settings


class Tag(NamedTuple):
    """A name or a colour. It belongs to the cluster that holds most of its anchor fibers."""

    name: str
    color: str
    anchors: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Decisions:
    """All that the user has chosen."""

    fibers: Fibers
    settings: Settings
    links: tuple[Link, ...] = ()
    tags: tuple[Tag, ...] = ()
    locks: tuple[np.ndarray, ...] = ()  # the fibers of each locked bundle
    regions: tuple[Region, ...] = ()


@dataclass(frozen=True, eq=False)
class Bundle:
    """``label`` is its rank by size today; ``id`` outlasts reruns; ``fibers`` holds numbers."""

    label: int
    id: int
    fibers: np.ndarray = field(repr=False)
    name: str
    color: str
    locked: bool

    @property
    def colour(self) -> str:
        return self.color

    @property
    def title(self) -> str:
        return self.name or f"Bundle {self.label}"


def lowest_members(groups: np.ndarray) -> np.ndarray:
    """Return the lowest place of each group from 0 up; ``len(groups)`` for an empty one."""
    lowest = np.full(groups.max() + 2, len(groups))  # the last slot takes the -1s
    np.minimum.at(lowest, groups, np.arange(len(groups)))
    return lowest[:-1]


@dataclass(frozen=True, eq=False)
class State:
    decisions: Decisions
    ids: np.ndarray  # each fiber's cluster before the cutoff; -1 if the fiber is unusable

    @cached_property
    def links(self) -> Links:
        return Links(self.decisions.links)

    @cached_property
    def tags_by_id(self) -> dict[int, list[Tag]]:
        tags: dict[int, list[Tag]] = {}
        for tag in self.decisions.tags:
            ids, votes = np.unique(self.ids[list(tag.anchors)], return_counts=True)
            tags.setdefault(int(ids[votes.argmax()]), []).append(tag)
        return tags

    @cached_property
    def locked_ids(self) -> list[int]:
        return [int(self.ids[lock[0]]) for lock in self.decisions.locks]

    @cached_property
    def labels(self) -> np.ndarray:
        sizes = np.bincount(self.ids + 1)[1:]
        accepted = sizes >= self.decisions.settings.smallest_bundle(len(self.ids))
        named = [id_ for id_, tags in self.tags_by_id.items() if any(tag.name for tag in tags)]
        accepted[named + self.locked_ids] = True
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
        return tuple(self._bundle(label, fibers) for label, fibers in enumerate(parts))

    def _bundle(self, label: int, fibers: np.ndarray) -> Bundle:
        id_ = int(self.ids[fibers[0]])
        tags = self.tags_by_id.get(id_, [])
        name = " + ".join(tag.name for tag in tags if tag.name)
        color = next((tag.color for tag in tags if tag.color), None) or color_of(id_)
        return Bundle(label, id_, fibers, name, color, id_ in self.locked_ids)
