"""Strehl and Ghosh's three balanced cuts (thesis 3.3.2), made by Mt-KaHyPar."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import mtkahypar
import numpy as np
from scipy import sparse

from fibseg._base.progress import report
from fibseg.ensemble._consensus.repair import repair, winners
from fibseg.ensemble._consensus.task import ConsensusTask
from fibseg.ensemble.units import check_cells, indicator

_WEIGHT_BUDGET = 2.0**29  # Mt-KaHyPar sums weights in 32 bits
_lock = threading.Lock()  # Mt-KaHyPar's seed and threads are global


def cspa(task: ConsensusTask, *, imbalance: float) -> np.ndarray:
    units = task.units
    graph = units.association(units) * np.outer(units.sizes, units.sizes)
    blocks = _cut_graph(sparse.coo_array(graph), units.sizes, task.known_k, imbalance, task.seed)
    return repair(units, blocks, task.k)


def hgpa(task: ConsensusTask, *, imbalance: float) -> np.ndarray:
    units, pins = task.units, task.units.cells.tocsc()
    cuttable = np.flatnonzero(np.diff(pins.indptr) > 1)
    edges = [pins.indices[pins.indptr[edge] : pins.indptr[edge + 1]].tolist() for edge in cuttable]
    weights = _whole(units.weights[units.owner[cuttable]])

    def build(context: Any, sizes: list[int]) -> Any:
        return _library().create_hypergraph(context, len(sizes), len(edges), edges, sizes, weights)

    return repair(units, _cut(build, units.sizes, task.known_k, imbalance, task.seed), task.k)


def mcla(task: ConsensusTask, *, imbalance: float) -> np.ndarray:
    units, k = task.units, task.known_k
    check_cells(len(units), k)
    weights = units.weights[units.owner]
    shares = sparse.csr_array(units.cells / units.sizes[:, None])
    overlap = sparse.coo_array(units.cells.T @ shares)
    a, b = overlap.coords
    # Two clusters are compared on the objects that both of their partitions label.
    visible = shares.T @ units.seen
    union = visible[a, units.owner[b]] + visible[b, units.owner[a]] - overlap.data
    overlap.data *= weights[a] * weights[b] / union
    nodes = np.maximum(np.rint(weights / weights.max() * 100), 1)
    meta = indicator(_cut_graph(overlap, nodes, min(k, len(nodes)), imbalance, task.seed))
    meta = sparse.csr_array(meta * weights)[np.flatnonzero(meta.sum(axis=1))]
    judged = units.seen @ (units.by_partition @ meta.T).toarray()
    association = (units.cells @ meta.T).toarray() / np.maximum(judged, 1e-300)
    return repair(units, winners(association), k)


def _cut_graph(
    graph: sparse.coo_array, sizes: np.ndarray, k: int, imbalance: float, seed: int
) -> np.ndarray:
    upper = sparse.triu(graph, 1)
    edges = list(zip(upper.row.tolist(), upper.col.tolist(), strict=True))

    def build(context: Any, sizes: list[int]) -> Any:
        weights = _whole(upper.data)
        return _library().create_graph(context, len(sizes), len(edges), edges, sizes, weights)

    return _cut(build, sizes, k, imbalance, seed)


def _cut(
    build: Callable[[Any, list[int]], Any], sizes: np.ndarray, k: int, imbalance: float, seed: int
) -> np.ndarray:
    if k == len(sizes):
        return np.arange(k)
    report("Cutting the graph")
    # A unit that outweighs a whole block would make balance impossible, so cap its weight.
    for _ in range(k):
        sizes = np.minimum(sizes, np.ceil(sizes.sum() / k))
    with _lock:
        context = _library().context_from_preset(mtkahypar.PresetType.DETERMINISTIC)
        context.set_partitioning_parameters(k, imbalance, mtkahypar.Objective.CUT)
        context.logging = False
        mtkahypar.set_seed(seed % 2**31)
        cut = build(context, sizes.astype(int).tolist()).partition(context)
        return np.array(cut.get_partition(), np.int64)


def _whole(weights: np.ndarray) -> list[int]:
    if not len(weights):
        return []
    scale = min(_WEIGHT_BUDGET / weights.sum(), 1000 / weights.min())
    return np.maximum(np.rint(weights * scale), 1).astype(int).tolist()


@cache
def _library() -> Any:
    return mtkahypar.initialize(1, False)
