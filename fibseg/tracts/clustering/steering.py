"""Make given clusters honour the links, so that each link moves a whole piece of a bundle.

A cluster that holds several linked fibers is divided among them by the random walker, which cuts
where the fibers are thinnest. Pieces are merged along the must-links. Then a cluster's pieces are
joined again, those in closest contact first, unless a cannot-link forbids it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fibseg._base.jit import kernel
from fibseg.ensemble.random_walk import walk
from fibseg.tracts.clustering.followers import Followers
from fibseg.tracts.clustering.linked import LinkedFibers
from fibseg.tracts.clustering.paths import nearest_source
from fibseg.tracts.clustering.trees import find, numbered
from fibseg.tracts.mcpd import distance_matrix
from fibseg.tracts.neighbours import nearest

# A cannot-link shows that a cluster is a mixture. Its pieces then join again only where this share
# of the smaller one's edges runs between them.
_LEAST_CONTACT = 0.005
_SAMPLE = 400  # fibers compared, to find the piece nearest to an island
# The walker solves a system for each seed. Many seeds lie so close together that the shortest path
# to one tells the same, and that takes one search for all.
_MOST_WALKED = 48


class _Division(NamedTuple):
    fibers: np.ndarray
    pieces: np.ndarray  # for each fiber, the place of its seed
    touching: np.ndarray  # pairs of pieces
    contact: np.ndarray  # of each such pair


class Steering:
    """Keeps each cluster's division, so that a new link redoes only the clusters it touches."""

    def __init__(self, followers: Followers, clusters: np.ndarray) -> None:
        self._followers, self.unlinked = followers, clusters
        self._divisions: dict[bytes, _Division] = {}

    def clusters(self, links: LinkedFibers) -> np.ndarray:
        if not len(links.fibers):
            return self.unlinked
        before = self.unlinked[links.fibers]
        order = np.argsort(before, kind="stable")
        known, self._divisions, divided = self._divisions, {}, []
        for rows in np.split(order, np.flatnonzero(np.diff(before[order])) + 1):
            seeds, groups = links.fibers[rows], links.groups[rows]
            if (groups != groups[0]).any():
                key = seeds.tobytes()
                self._divisions[key] = division = known.get(key) or self._divide(seeds)
                divided.append((groups, division))
        count = self.unlinked.max() + 1
        final = count + _rejoined(divided, links)
        renamed = np.arange(count)
        renamed[before] = final[links.groups]
        result = renamed[self.unlinked]
        for groups, division in divided:
            result[division.fibers] = final[groups][division.pieces]
        return result

    def _divide(self, seeds: np.ndarray) -> _Division:
        followers, space = self._followers, self._followers.space
        fibers = np.flatnonzero(self.unlinked == self.unlinked[seeds[0]])
        core, outside = fibers[fibers < space.size], seeds[seeds >= space.size]
        if not len(core):
            return self._divide_by_distance(fibers, seeds)
        nodes = np.concatenate([core, outside])
        node_of = np.full(len(self.unlinked), -1)
        node_of[nodes] = np.arange(len(nodes))
        attached = followers.attachments(outside)
        edges = space.graph[core].tocoo()
        rows, columns, weights = edges.row, node_of[edges.col], edges.data
        if attached:
            neighbours, strengths, drawn, distances = map(
                np.concatenate, zip(*attached, strict=True)
            )
            own = np.repeat(node_of[outside], len(attached[0].neighbours))
            rows = np.concatenate([rows, own, node_of[neighbours]])
            columns = np.concatenate([columns, node_of[neighbours], own])
            weights = np.concatenate([weights, strengths, strengths])
        within = (rows >= 0) & (columns >= 0)
        rows, columns, weights = rows[within], columns[within], weights[within]
        graph = sparse.csr_array((weights, (rows, columns)), (len(nodes),) * 2)
        walked = self._with_islands(_nearest_seed(graph, node_of[seeds]), graph, nodes)
        piece_of = np.empty(len(self.unlinked), np.int64)
        piece_of[fibers] = walked[node_of[followers.nearest_core[fibers]]]
        if attached:
            drawing = np.repeat(walked[len(core) :], [len(seed.drawn) for seed in attached])
            _assign_nearest(piece_of, drawn, distances, drawing)
        piece_of[seeds] = np.arange(len(seeds))
        return _Division(
            fibers, piece_of[fibers], *_contact(walked[rows], walked[columns], weights)
        )

    def _divide_by_distance(self, fibers: np.ndarray, seeds: np.ndarray) -> _Division:
        """Divide a cluster of added fibers, which has no part in the graph."""
        curves, distance = self._followers.curves, self._followers.space.distance
        pieces = nearest(curves.take(fibers), curves.take(seeds), 1, distance=distance)[0][:, 0]
        pieces[np.searchsorted(fibers, seeds)] = np.arange(len(seeds))
        return _Division(fibers, pieces, np.empty((0, 2), np.int64), np.empty(0))

    def _with_islands(
        self, pieces: np.ndarray, graph: sparse.csr_array, nodes: np.ndarray
    ) -> np.ndarray:
        """Give each part of the graph that no walk leaves to the piece nearest to it."""
        lost, reached = np.flatnonzero(pieces < 0), np.flatnonzero(pieces >= 0)
        if not len(lost):
            return pieces
        island = csgraph.connected_components(graph[lost][:, lost], directed=False)[1]
        asked = _spread_over(island)
        reached = reached[_spread_over(pieces[reached])]
        curves = self._followers.curves
        distances = distance_matrix(
            curves.take(nodes[lost[asked]]),
            curves.take(nodes[reached]),
            distance=self._followers.space.distance,
        )
        order = np.argsort(distances.min(axis=1), kind="stable")
        closest = order[np.unique(island[asked][order], return_index=True)[1]]
        pieces[lost] = pieces[reached[distances[closest].argmin(axis=1)]][island]
        return pieces


def _nearest_seed(graph: sparse.csr_array, seeds: np.ndarray) -> np.ndarray:
    """Return for each node the place of the seed that it goes with; -1 if it reaches none."""
    if len(seeds) > _MOST_WALKED:
        lengths = 1e-3 - np.log(graph.data)  # squared distances, so that a gap costs most
        return nearest_source(
            sparse.csr_array((lengths, graph.indices, graph.indptr), graph.shape), seeds
        )
    marks = np.full(graph.shape[0], -1)
    marks[seeds] = np.arange(len(seeds))
    return walk(graph, marks)[0]


def _contact(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take the pieces at the ends of each edge. Return the pairs of pieces that touch, and the
    share of the smaller one's edges that runs between them."""
    volumes, crossing = np.bincount(a, weights), a < b
    shape = (len(volumes) + 1,) * 2
    between = sparse.csr_array((weights[crossing], (a[crossing], b[crossing])), shape).tocoo()
    pairs = np.stack([between.row, between.col], axis=1).astype(np.int64)
    return pairs, between.data / np.minimum(volumes[between.row], volumes[between.col])


def _spread_over(groups: np.ndarray) -> np.ndarray:
    """Return a sample of places with at least one from each group."""
    step = len(groups) // _SAMPLE + 1
    return np.union1d(np.arange(0, len(groups), step), np.unique(groups, return_index=True)[1])


def _rejoined(divided: list[tuple[np.ndarray, _Division]], links: LinkedFibers) -> np.ndarray:
    """Take each divided cluster with its seeds' groups, and return every group's final cluster."""
    count = int(links.groups.max()) + 1
    offers, contacts = [np.empty((0, 2), np.int64)], [np.empty(0)]
    for groups, division in divided:
        present = np.zeros(count, bool)
        present[groups] = True
        mixed = present[links.apart].all(axis=1).any()
        offered = division.contact > (_LEAST_CONTACT if mixed else 0)
        offers.append(groups[division.touching[offered]])
        contacts.append(division.contact[offered])
        if not mixed:  # then even pieces that do not touch belong together
            offers.append(np.stack([np.full_like(groups, groups[0]), groups], axis=1))
            contacts.append(np.zeros(len(groups)))
    order = np.argsort(-np.concatenate(contacts), kind="stable")
    return _join_unless_apart(count, np.concatenate(offers)[order], links.apart.ravel())


@kernel()
def _assign_nearest(
    result: np.ndarray, fibers: np.ndarray, distances: np.ndarray, pieces: np.ndarray
) -> None:
    """Give each listed fiber the piece that is listed for it at the least distance."""
    least = np.full(len(result), np.inf, np.float32)
    for row, fiber in enumerate(fibers):
        if distances[row] < least[fiber]:
            least[fiber], result[fiber] = distances[row], pieces[row]


@kernel()
def _join_unless_apart(count: int, offers: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Join the offered pairs in turn. Cannot-link n runs between ``ends[2n]`` and the next.

    Each set keeps its ends of cannot-links in a linked list, and the shorter list is searched.
    """
    parent, sizes = np.arange(count), np.zeros(count, np.int64)
    first, last, following = np.full(count, -1), np.full(count, -1), np.full(len(ends), -1)
    for end, group in enumerate(ends):
        following[end], first[group] = first[group], end
        if not sizes[group]:
            last[group] = end
        sizes[group] += 1
    for offer in range(len(offers)):
        gone, kept = find(parent, offers[offer, 0]), find(parent, offers[offer, 1])
        if gone == kept:
            continue
        if sizes[gone] > sizes[kept]:
            gone, kept = kept, gone
        end = first[gone]
        while end >= 0 and find(parent, ends[end ^ 1]) != kept:
            end = following[end]
        if end < 0:
            parent[gone] = kept
            if sizes[gone]:
                following[last[kept]], last[kept] = first[gone], last[gone]
                sizes[kept] += sizes[gone]
    return numbered(parent)
