"""Searches for the median partition (thesis 3.3.1, 7 and 9.2)."""

from dataclasses import replace

import numpy as np

from fibseg._base.errors import warn
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.ensemble._bounds import best_pairing, pair_gains, pair_totals
from fibseg.ensemble._consensus.repair import completed, repair
from fibseg.ensemble._consensus.search import LocalSearch
from fibseg.ensemble._consensus.task import ConsensusTask
from fibseg.ensemble.units import Units

_STARTS = 3


def best_of_k(task: ConsensusTask, *, metric: str) -> np.ndarray:
    ranked = ranked_members(task, metric)
    for labels in ranked:
        if task.k in (None, labels.max() + 1):
            return labels
    warn(
        Kind.INTERPRETED,
        f"no partition has {task.k} clusters; bok merged or split those of the best one",
    )
    return repair(task.units, ranked[0], task.k)


def one_element_moves(task: ConsensusTask, *, metric: str) -> np.ndarray:
    task, metric = resolve_metric(task, metric)
    return _local_optimum(task, metric).copy()


def annealing(task: ConsensusTask, *, metric: str, sweeps: int, heat: float) -> np.ndarray:
    task, metric = resolve_metric(task, metric)
    search = LocalSearch(task.units, metric, task.k is not None).start(_local_optimum(task, metric))
    return search.anneal(sweeps, heat, task.rng())


def sopd_moves(task: ConsensusTask, *, metric: str) -> np.ndarray:
    return one_element_moves(_paired(task, metric), metric=metric)


def sopd_annealing(task: ConsensusTask, *, metric: str, sweeps: int, heat: float) -> np.ndarray:
    return annealing(_paired(task, metric), metric=metric, sweeps=sweeps, heat=heat)


def ranked_members(task: ConsensusTask, metric: str) -> list[np.ndarray]:
    """Return the partitions, their gaps filled, from the least sum of distances up."""
    if ("members", metric) not in task.shared:
        units, scored = task.units, []
        for partition in np.flatnonzero(units.weights).tolist():
            report("Comparing partitions", partition / len(units.weights))
            labels = completed(units, units.member(partition))
            scored.append((units.cost(labels, metric), partition, labels.astype(np.int32)))
        task.shared["members", metric] = [labels for *_, labels in sorted(scored)]
    return task.shared["members", metric]


def set_median(task: ConsensusTask, metric: str = "mirkin") -> np.ndarray:
    """Return the best of the leading partitions, once they keep the links and have K clusters."""
    key = "start", metric, task.k
    if key not in task.shared:
        ranked = ranked_members(task, metric)
        with_k = [labels for labels in ranked[_STARTS:] if labels.max() + 1 == task.k]
        starts = [repair(task.units, labels, task.k) for labels in ranked[:_STARTS] + with_k[:1]]
        task.shared[key] = min(starts, key=lambda s: task.units.cost(s, metric))
    return task.shared[key].copy()


def resolve_metric(task: ConsensusTask, metric: str) -> tuple[ConsensusTask, str]:
    """Resolve the metric "auto": VI, unless the ensemble is too noisy for it.

    Under heavy noise, one cluster of everything is nearer in VI than the partition that the
    members share. Mirkin does not collapse once K is fixed, so K is then that of the members.
    """
    if metric != "auto":
        return task, metric
    units, labels = task.units, _local_optimum(task, "vi")
    k = task.k or int(labels.max() or set_median(task, "vi").max()) + 1
    if k == 1 or units.cost(labels, "vi") < units.cost(np.zeros_like(labels), "vi") * (1 - 1e-9):
        return task, "vi"
    return replace(task, k=k), "mirkin"


def _local_optimum(task: ConsensusTask, metric: str) -> np.ndarray:
    key = "optimum", metric, task.k
    if key not in task.shared:
        search = LocalSearch(task.units, metric, task.k is not None)
        task.shared[key] = search.start(set_median(task, metric)).descend()
    return task.shared[key]


def _paired(task: ConsensusTask, metric: str) -> ConsensusTask:
    """By the triangle inequality, the SoPD (eq. 7.4) is the paired partitions' sum of distances
    less a constant. So only the partition that the pairing leaves out changes the search."""
    weights = task.units.weights
    if len(weights) % 2 == 0 or len(weights) == 1:
        return task
    pairing_metric = resolve_metric(task, metric)[1]
    unlinked = Units.gather(task.partitions, weights)[0]
    paired = np.ravel(best_pairing(pair_gains(*pair_totals(unlinked, pairing_metric))))
    kept = np.where(np.isin(np.arange(len(weights)), paired), weights, 0)
    return replace(task, units=replace(task.units, weights=kept), shared={})
