"""The random-walker consensus (thesis 4): seeds where the partitions agree, a walk for the rest."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg._base.threads import spans
from fibseg.ensemble._consensus.linkage import cut
from fibseg.ensemble._consensus.repair import completed
from fibseg.ensemble._consensus.task import ConsensusTask, labels_objects
from fibseg.ensemble._consensus.tree import MergeTree
from fibseg.ensemble.random_walk import walk
from fibseg.ensemble.units import Units, check_cells, pair_agreement, renumber

MAX_OBJECTS_WITHOUT_GRAPH = 20_000
_MAX_REGIONS = 3000
_MAX_BRIDGED = 64


@labels_objects
def random_walker(task: ConsensusTask, *, neighbors: int, beta: float) -> np.ndarray:
    """The graph can part objects that no partition does."""
    objects = Units.of_rows(task.partitions, task.units.weights)
    a, b = _edges(task, objects, neighbors)
    agreement = pair_agreement(task.partitions, objects.weights, a, b)
    region_of = _regions(task, a, b, agreement)

    apart = np.array(sorted(task.links.apart), np.int64).reshape(-1, 2)
    regions = replace(objects, apart=apart).merged(region_of)
    chosen = regions.sample(max(_MAX_REGIONS, 2 * (task.k or 0)), task.rng())
    grouped = np.full(len(regions) + 1, -1)
    sampled = regions.only(chosen)
    grouped[chosen] = cut(MergeTree.grow(sampled), sampled, task.k)  # eq. 4.1 is average linkage
    seeds = grouped[region_of]
    unseeded_links = task.links.members[seeds[task.links.members] < 0]
    if len(unseeded_links):
        seeds[unseeded_links] = completed(regions, grouped[:-1])[region_of[unseeded_links]]

    check_cells(len(seeds), seeds.max() + 1)
    graph = sparse.coo_array((np.exp(-beta * (1 - agreement)), (a, b)), shape=(len(seeds),) * 2)
    labels = completed(objects, walk(graph + graph.T, seeds)[0])
    return np.where(task.unit_of < 0, -1, labels)


def _edges(task: ConsensusTask, objects: Units, neighbors: int) -> tuple[np.ndarray, np.ndarray]:
    count = len(objects)
    neighbors = min(neighbors, count - 1)
    report("Finding neighbours")
    if task.graph is not None:
        graph = task.graph
    elif task.X is not None:
        graph = _bridged(NearestNeighbors(n_neighbors=neighbors).fit(task.X), task.X)
    else:
        graph = _most_alike(objects, neighbors)
    return sparse.triu(graph + graph.T, 1).nonzero()


def _bridged(search: NearestNeighbors, X: np.ndarray) -> sparse.csr_array:
    """Return the neighbour graph, with an edge between the closest objects of each two parts."""
    graph = sparse.csr_array(search.kneighbors_graph())
    count, part = connected_components(graph, directed=False)
    if not 1 < count <= _MAX_BRIDGED:
        return graph
    ends = []
    for name in range(count - 1):
        report("Joining the graph", name / count)
        inside, later = np.flatnonzero(part == name), np.flatnonzero(part > name)
        gaps, nearest = NearestNeighbors(n_neighbors=1).fit(X[inside]).kneighbors(X[later])
        order = np.argsort(gaps[:, 0], kind="stable")
        closest = order[np.unique(part[later[order]], return_index=True)[1]]
        ends.append([later[closest], inside[nearest[closest, 0]]])
    a, b = np.hstack(ends)
    return graph + sparse.coo_array((np.ones(len(a)), (a, b)), shape=graph.shape)


def _most_alike(objects: Units, neighbors: int) -> sparse.coo_array:
    count = len(objects)
    if count > MAX_OBJECTS_WITHOUT_GRAPH:
        raise InputError(
            f"random-walker needs X or a graph for more than {MAX_OBJECTS_WITHOUT_GRAPH:,} "
            f"objects; there are {count:,}",
            kind=Kind.TOO_LARGE,
        )
    nearest = np.empty((count, neighbors + 1), np.int64)
    for span in spans(count, max(1, 2_000_000 // count)):
        report("Finding neighbours", span.start / count)
        association = objects.association(objects.only(np.arange(span.start, span.stop))).T
        nearest[span] = np.argpartition(-association, neighbors, axis=1)[:, : neighbors + 1]
    ends = np.repeat(np.arange(count), neighbors + 1), nearest.ravel()
    return sparse.coo_array((np.ones(nearest.size), ends), shape=(count, count))


def _regions(
    task: ConsensusTask, a: np.ndarray, b: np.ndarray, agreement: np.ndarray
) -> np.ndarray:
    """Return each object's candidate seed region, or -1.

    Regions are held together by the edges of full agreement. In a noisy ensemble there may be
    none, so the bar sinks until half of the objects have an edge above it.
    """
    count, linked = len(task.unit_of), task.links.members
    strongest = np.zeros(count)
    np.maximum.at(strongest, np.r_[a, b], np.r_[agreement, agreement])
    free = task.unit_of >= 0
    bar = max(np.median(strongest[free]) - 1e-9, 1e-9)
    free[linked] = False
    kept = (agreement >= bar) & free[a] & free[b]
    graph = sparse.coo_array((agreement[kept], (a[kept], b[kept])), shape=(count, count))
    region = connected_components(graph, directed=False)[1].astype(np.int64)
    # No walk reaches an object that shares a cluster with none of its neighbours.
    seeded = free & ((np.bincount(region)[region] > 1) | (strongest == 0))
    region = np.where(seeded, region, -1)
    region[linked] = count + task.unit_of[linked]
    seeded = region >= 0
    kinds = min(len(np.unique(region[seeded])), len(np.unique(task.unit_of[seeded])))
    return renumber(region) if kinds >= (task.k or 2) else task.unit_of
