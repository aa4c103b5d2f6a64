"""Must-links and cannot-links, and their closure (thesis 8.1.3)."""

import operator
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fibseg._base.errors import InputError, LinkConflict

MUST, CANNOT = "must", "cannot"


class Link(NamedTuple):
    kind: str
    a: int
    b: int

    @classmethod
    def between(cls, kind: str, a: int, b: int) -> "Link":
        """Return the link with its lower number first, the one form in which links are kept."""
        if kind not in (MUST, CANNOT):
            raise InputError(f"a link's kind is 'must' or 'cannot', not {kind!r}")
        try:
            return cls(kind, *sorted((operator.index(a), operator.index(b))))
        except TypeError:
            raise InputError(f"a link joins two whole numbers, not {a!r} and {b!r}") from None

    def __str__(self) -> str:
        return f"{self.kind}-link({self.a}, {self.b})"


class Links:
    """An immutable set of links that do not contradict each other, in the order given.

    Must-links form groups, each named by its lowest member; a cannot-link holds between whole
    groups. Building a contradictory set raises `LinkConflict`.
    """

    def __init__(self, links: Iterable[tuple[str, int, int]] = ()) -> None:
        self._links = tuple(dict.fromkeys(Link.between(*link) for link in links))
        self._partners: dict[int, list[int]] = defaultdict(list)
        for _, a, b in self._of_kind(MUST):
            self._partners[a].append(b)
            self._partners[b].append(a)
        self._group: dict[int, int] = {}
        for member in sorted({end for _, a, b in self._links for end in (a, b)}):
            if member not in self._group:
                self._group.update(dict.fromkeys(self._reach(member), member))
        for link in self._of_kind(CANNOT):
            if self._group[link.a] == self._group[link.b]:
                raise self._conflict(link)

    @classmethod
    def from_pairs(
        cls, must: Iterable[Sequence[int]] = (), cannot: Iterable[Sequence[int]] = ()
    ) -> "Links":
        return cls([*((MUST, a, b) for a, b in must), *((CANNOT, a, b) for a, b in cannot)])

    def __iter__(self) -> Iterator[Link]:
        return iter(self._links)

    def __len__(self) -> int:
        return len(self._links)

    def __getitem__(self, index: int) -> Link:
        return self._links[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Links) and set(self._links) == set(other._links)

    def __repr__(self) -> str:
        return f"Links({[tuple(link) for link in self._links]})"

    @cached_property
    def must(self) -> np.ndarray:
        """The must-links as given, as sorted rows of two numbers."""
        return _rows(link[1:] for link in self._of_kind(MUST))

    @cached_property
    def cannot(self) -> np.ndarray:
        """The cannot-links as given, as sorted rows of two numbers."""
        return _rows(link[1:] for link in self._of_kind(CANNOT))

    @cached_property
    def members(self) -> np.ndarray:
        """Every linked object, sorted."""
        return np.array(sorted(self._group), np.int64)

    @cached_property
    def apart(self) -> frozenset[tuple[int, int]]:
        """The pairs of groups that must stay apart, the lower name first."""
        return frozenset(self._groups_of(a, b) for _, a, b in self._of_kind(CANNOT))

    def group_of(self, member: int) -> int:
        return self._group.get(member, member)

    def groups(self, count: int) -> np.ndarray:
        """Return the group of each of ``count`` objects; an unlinked one is its own."""
        groups = np.arange(count)
        groups[list(self._group)] = list(self._group.values())
        return groups

    def decides(self, a: int, b: int) -> str | None:
        """Return the kind of link that the closure implies between two objects, if any."""
        pair = self._groups_of(a, b)
        if pair[0] == pair[1]:
            return MUST
        return CANNOT if pair in self.apart else None

    def check_range(self, count: int, noun: str = "object") -> None:
        for link in self._links:
            if link.a < 0 or link.b >= count:
                missing = link.a if link.a < 0 else link.b
                raise InputError(
                    f"{link}: there is no {noun} {missing}; they count from 0 to {count - 1}"
                )

    def _of_kind(self, kind: str) -> Iterator[Link]:
        return (link for link in self._links if link.kind == kind)

    def _groups_of(self, a: int, b: int) -> tuple[int, int]:
        first, second = sorted((self.group_of(a), self.group_of(b)))
        return first, second

    def _reach(self, start: int) -> dict[int, int]:
        """Return all that must-links reach from ``start``, each with its way back."""
        came_from, queue = {start: start}, deque([start])
        while queue:
            member = queue.popleft()
            for partner in self._partners.get(member, ()):
                if partner not in came_from:
                    came_from[partner] = member
                    queue.append(partner)
        return came_from

    def _conflict(self, cannot: Link) -> LinkConflict:
        """Blame the newest link in the ring that this cannot-link closes."""
        if cannot.a == cannot.b:
            return LinkConflict(f"{cannot} would part {cannot.a} from itself", (), cannot)
        came_from, ring, member = self._reach(cannot.a), [cannot], cannot.b
        while member != cannot.a:
            ring.append(Link.between(MUST, member, came_from[member]))
            member = came_from[member]
        *others, newest = sorted(ring, key=self._links.index)
        return LinkConflict(f"{newest} contradicts {', '.join(map(str, others))}", others, newest)


def _rows(pairs: Iterable[Sequence[int]]) -> np.ndarray:
    return np.array(sorted(map(tuple, pairs)), np.int64).reshape(-1, 2)
