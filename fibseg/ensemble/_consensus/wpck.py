"""Weighted partition consensus via kernels (thesis eq. 3.6)."""

from dataclasses import replace

import numpy as np

from fibseg.ensemble._consensus.median import set_median
from fibseg.ensemble._consensus.search import KERNEL, LocalSearch
from fibseg.ensemble._consensus.task import ConsensusTask
from fibseg.ensemble.indices import validity_indices


def wpck(task: ConsensusTask, *, sweeps: int, heat: float) -> np.ndarray:
    """Anneal toward the pre-image of the partitions' weighted mean in the kernel's space.

    The kernel is the cosine of two partitions' co-membership matrices.
    """
    if task.X is not None:
        weights = task.units.weights * _typicality(task.X, task.partitions)
        task = replace(task, units=replace(task.units, weights=weights), shared={})
    search = LocalSearch(task.units, KERNEL, task.k is not None).start(set_median(task))
    return search.anneal(sweeps, heat, task.rng())


def _typicality(X: np.ndarray, partitions: np.ndarray) -> np.ndarray:
    """Weigh each partition by how near its validity indices lie to the ensemble's means."""
    indices = np.array([validity_indices(X, labels) for labels in partitions.T])
    spread = np.ptp(indices, axis=0)
    varies = spread > 1e-9 * np.abs(indices).max(axis=0)
    away = np.abs(indices - indices.mean(axis=0)) / np.where(varies, spread, np.inf)
    return (1 - away).mean(axis=1)
