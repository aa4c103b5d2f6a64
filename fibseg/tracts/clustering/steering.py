"""Make given clusters honour the links, so that each link moves a whole piece of a bundle.

A cluster that holds several linked fibers is divided among them by the random walker, which cuts
where the fibers are thinnest. Pieces are merged along the must-links. Then a cluster's pieces are
joined again, those in closest contact first, unless a cannot-link forbids it.
"""

from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fibseg.data.links import Links
from fibseg.ensemble._walker import walk
from fibseg.tracts.clustering.neighbourhood import Neighbourhood
from fibseg.tracts.mcpd import distance_matrix

# A cannot-link shows that a cluster is a mixture. Its pieces then join again only where this share
# of the smaller one's edges runs between them.
_LEAST_CONTACT = 0.005
_SAMPLE = 400  # fibers compared, to find the piece nearest to an island


class _Division(NamedTuple):
    fibers: np.ndarray
    pieces: np.ndarray  # for each fiber, the place of its seed
    contact: np.ndarray  # between pieces


class Steering:
    """Keeps each cluster's division, so that a new link redoes only the clusters it touches."""

    def __init__(self, space: Neighbourhood, clusters: np.ndarray) -> None:
        self._space, self.unlinked = space, clusters
        self._divisions: dict[tuple[int, ...], _Division] = {}

    def clusters(self, links: Links) -> np.ndarray:
        seeds_of = defaultdict(list)
        for seed, cluster in zip(links.members.tolist(), self.unlinked[links.members], strict=True):
            seeds_of[cluster].append(seed)
        self._divisions = divisions = {
            seeds: self._divisions.get(seeds) or self._divide(np.array(seeds))
            for seeds in map(tuple, seeds_of.values())
            if len({links.group_of(seed) for seed in seeds}) > 1
        }
        group = _rejoined(divisions, links)
        count = self.unlinked.max() + 1
        final = {name: count + rank for rank, name in enumerate(sorted(set(group.values())))}
        renamed = np.arange(count)
        renamed[list(seeds_of)] = [final[group[seeds[0]]] for seeds in seeds_of.values()]
        result = renamed[self.unlinked]
        for seeds, division in divisions.items():
            result[division.fibers] = np.array([final[group[s]] for s in seeds])[division.pieces]
        return result

    def _divide(self, seeds: np.ndarray) -> _Division:
        space = self._space
        fibers = np.flatnonzero(self.unlinked == self.unlinked[seeds[0]])
        inner = np.flatnonzero(self.unlinked[space.core] == self.unlinked[seeds[0]])
        outer = np.setdiff1d(seeds, space.core[inner])
        graph = space.graph[inner][:, inner]
        if len(outer):
            edges = space.edges_to(outer, inner)
            graph = sparse.block_array([[graph, edges.T], [edges, None]], format="csr")
        nodes = np.concatenate([space.core[inner], outer])
        marks = np.where(np.isin(nodes, seeds), np.searchsorted(seeds, nodes), -1)
        walked = self._with_islands(walk(graph, marks)[0], graph, nodes)
        pieces = walked[np.searchsorted(inner, space.leader[fibers])]
        if len(outer):  # such a seed leads the fibers that are nearer to it than to their leader
            curves = space.curves
            gaps = distance_matrix(curves.take(outer), curves.take(fibers), distance=space.distance)
            led = gaps.min(axis=0) < space.leader_distance[fibers]
            pieces[led] = np.searchsorted(seeds, outer)[gaps.argmin(axis=0)[led]]
        pieces[np.searchsorted(fibers, seeds)] = np.arange(len(seeds))
        belongs = np.eye(len(seeds))[walked]
        between = belongs.T @ (graph @ belongs)
        volume = between.sum(axis=1) + 1e-12
        return _Division(fibers, pieces, between / np.minimum.outer(volume, volume))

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
        curves = self._space.curves
        distances = distance_matrix(
            curves.take(nodes[lost[asked]]),
            curves.take(nodes[reached]),
            distance=self._space.distance,
        )
        order = np.argsort(distances.min(axis=1), kind="stable")
        closest = order[np.unique(island[asked][order], return_index=True)[1]]
        pieces[lost] = pieces[reached[distances[closest].argmin(axis=1)]][island]
        return pieces


def _spread_over(groups: np.ndarray) -> np.ndarray:
    """Return a sample of places with at least one from each group."""
    step = len(groups) // _SAMPLE + 1
    return np.union1d(np.arange(0, len(groups), step), np.unique(groups, return_index=True)[1])


def _rejoined(divisions: dict[tuple[int, ...], _Division], links: Links) -> dict[int, int]:
    """Return a name for the final cluster of each linked fiber."""
    offers = []
    for seeds, division in divisions.items():
        pairs = list(combinations(range(len(seeds)), 2))
        mixed = any(links.decides(seeds[a], seeds[b]) == "cannot" for a, b in pairs)
        offers += [
            (-division.contact[a, b], seeds[a], seeds[b])
            for a, b in pairs
            if not mixed or division.contact[a, b] > _LEAST_CONTACT
        ]
    group = {seed: links.group_of(seed) for seed in links.members.tolist()}
    members, foes = defaultdict(list), defaultdict(set)
    for seed, name in group.items():
        members[name].append(seed)
    for a, b in links.apart:
        foes[a].add(b)
        foes[b].add(a)
    for _, a, b in sorted(offers):
        kept, gone = group[a], group[b]
        if kept != gone and not any(group[foe] == gone for foe in foes[kept]):
            group.update(dict.fromkeys(members[gone], kept))
            members[kept] += members.pop(gone)
            foes[kept] |= foes.pop(gone, set())
    return group
