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

    pairs: np.ndarray  # the two ends of each link
    is_must: np.ndarray
    members: np.ndarray  # every linked object, sorted
    _links: tuple[Link, ...]

    def __init__(self, links: Iterable[tuple[str, int, int]] = ()) -> None:
        self._links, self.pairs, self.is_must = (), np.empty((0, 2), np.int64), np.empty(0, bool)
        self._append(links)

    def extended(self, links: Iterable[tuple[str, int, int]]) -> "Links":
        """Return these links followed by more. It is quicker than building all of them again."""
        longer = Links.__new__(Links)
        longer._links, longer.pairs, longer.is_must = self._links, self.pairs, self.is_must
        longer._append(links)
        return longer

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
        return np.unique(self.pairs[self.is_must], axis=0)

    @cached_property
    def cannot(self) -> np.ndarray:
        """The cannot-links as given, as sorted rows of two numbers."""
        return np.unique(self.pairs[~self.is_must], axis=0)

    @cached_property
    def apart(self) -> frozenset[tuple[int, int]]:
        """The pairs of groups that must stay apart, the lower name first."""
        return frozenset(self._groups_of(a, b) for a, b in self.pairs[~self.is_must].tolist())

    def group_with(self, member: int) -> np.ndarray:
        """Return an object together with all that must-links join to it, sorted."""
        return np.union1d(self.members[self._names == self.group_of(member)], [member])

    def group_of(self, member: int) -> int:
        return self._group.get(member, member)

    def groups(self, count: int) -> np.ndarray:
        """Return the group of each of ``count`` objects; an unlinked one is its own."""
        groups = np.arange(count)
        groups[self.members] = self._names
        return groups

    def decides(self, a: int, b: int) -> str | None:
        """Return the kind of link that the closure implies between two objects, if any."""
        pair = self._groups_of(a, b)
        if pair[0] == pair[1]:
            return MUST
        return CANNOT if pair in self.apart else None

    def check_range(self, count: int, noun: str = "object") -> None:
        if (outside := (self.pairs < 0) | (self.pairs >= count)).any():
            link, missing = self._links[outside.any(axis=1).argmax()], self.pairs[outside][0]
            raise InputError(
                f"there is no {noun} {missing}; they count from 0 to {count - 1}", about=link
            )

    @cached_property
    def _group(self) -> dict[int, int]:
        return dict(zip(self.members.tolist(), self._names.tolist(), strict=True))

    def _append(self, links: Iterable[tuple[str, int, int]]) -> None:
        known, given = set(self._links), dict.fromkeys(Link.between(*link) for link in links)
        new = [link for link in given if link not in known]
        self._links += tuple(new)
        try:
            pairs = np.array([link[1:] for link in new], np.int64).reshape(-1, 2)
        except OverflowError:
            raise InputError("a link joins a number too large to be that of anything") from None
        self.pairs = np.concatenate([self.pairs, pairs])
        self.is_must = np.append(self.is_must, np.array([link.kind == MUST for link in new], bool))
        self.members, ends = np.unique(self.pairs, return_inverse=True)
        ends = ends.reshape(-1, 2)
        self._names = self.members[_lowest_joined(len(self.members), ends[self.is_must])]
        broken = ~self.is_must & (self._names[ends[:, 0]] == self._names[ends[:, 1]])
        if broken.any():
            raise self._conflict(self._links[broken.argmax()])

    def _groups_of(self, a: int, b: int) -> tuple[int, int]:
        first, second = sorted((self.group_of(a), self.group_of(b)))
        return first, second

    def _reach(self, start: int) -> dict[int, int]:
        """Return all that must-links reach from ``start``, each with its way back."""
        partners = defaultdict(list)
        for a, b in self.pairs[self.is_must].tolist():
            partners[a].append(b)
            partners[b].append(a)
        came_from, queue = {start: start}, deque([start])
        while queue:
            member = queue.popleft()
            for partner in partners[member]:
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


def _lowest_joined(count: int, pairs: np.ndarray) -> np.ndarray:
    """Return for each of ``count`` items the lowest that a chain of these pairs joins to it."""
    if not len(pairs):
        return np.arange(count)
    from scipy.sparse import csgraph, csr_array  # slow to import, and many programs have no link

    graph = csr_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    components = csgraph.connected_components(graph, directed=False)[1]
    return np.unique(components, return_index=True)[1][components]
