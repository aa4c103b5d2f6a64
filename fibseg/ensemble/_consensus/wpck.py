"""Weighted partition consensus via kernels (thesis eq. 3.6)."""

from dataclasses import replace

import numpy as np

from fibseg.ensemble._consensus.median import set_median
from fibseg.ensemble._consensus.search import KERNEL, Search
from fibseg.ensemble._consensus.task import Task
from fibseg.ensemble._units import indicator


def wpck(task: Task, *, sweeps: int, heat: float) -> np.ndarray:
    """Anneal toward the pre-image of the partitions' weighted mean in the kernel's space.

    The kernel is the cosine of two partitions' co-membership matrices.
    """
    if task.X is not None:
        weights = task.units.weights * _typicality(task.X, task.partitions)
        task = replace(task, units=replace(task.units, weights=weights), shared={})
    search = Search(task.units, KERNEL, task.k is not None).start(set_median(task))
    return search.anneal(sweeps, heat, task.rng())


def _typicality(X: np.ndarray, partitions: np.ndarray) -> np.ndarray:
    """Weigh each partition by how near its validity indices lie to the ensemble's means."""
    indices = np.array([validity_indices(X, labels) for labels in partitions.T])
    spread = np.ptp(indices, axis=0)
    varies = spread > 1e-9 * np.abs(indices).max(axis=0)
    away = np.abs(indices - indices.mean(axis=0)) / np.where(varies, spread, np.inf)
    return (1 - away).mean(axis=1)


def validity_indices(X: np.ndarray, labels: np.ndarray) -> tuple[float, float, float, float]:
    """Return the four of thesis 5.4: the distance between clusters and within them (both as root
    mean squares about the centres), and the mean and the spread of their sizes."""
    placed = X[labels >= 0]
    members = indicator(labels[labels >= 0])
    sizes = members.sum(axis=1)
    centres = (members @ placed / sizes[:, None])[labels[labels >= 0]]
    between = np.sqrt(np.square(centres - placed.mean(axis=0)).sum() / len(placed))
    within = np.sqrt(np.square(placed - centres).sum() / len(placed))
    return between, within, sizes.mean(), sizes.std()
