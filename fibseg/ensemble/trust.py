"""How far a consensus can be trusted: for each object, and against shuffled data."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.cluster import KMeans

from fibseg._base.progress import report
from fibseg.ensemble._algorithms import threads_for
from fibseg.ensemble._shuffling import Shuffler
from fibseg.ensemble._table import as_cluster_count, as_table
from fibseg.ensemble.generation import scaled
from fibseg.ensemble.partitions import as_labels, as_partitions, as_weights
from fibseg.ensemble.units import Units

SIGNIFICANCE = 0.05
_SHUFFLES = 59
_TESTED_OBJECTS = 1000


def stability(
    partitions: ArrayLike, labels: ArrayLike, *, weights: ArrayLike | None = None
) -> np.ndarray:
    """Tell how firmly each object belongs to its cluster.

    Of the other objects that a partition puts with an object, some share lies in the object's own
    cluster of ``labels``. Its stability is the mean of that share over the partitions that label
    it, so a partition that only divides a cluster further takes nothing away.

    Parameters
    ----------
    partitions : array of shape (objects, partitions)
        The ensemble. -1 is a missing label.
    labels : array of shape (objects,)
        The consensus.
    weights : array of shape (partitions,), optional
        How much each partition counts.

    Returns
    -------
    numpy.ndarray
        A value from 0 to 1 for each object, and NaN for one without a label.

    Examples
    --------
    >>> stability([[0, 0], [0, 0], [0, 1], [1, 1], [1, 1]], [0, 0, 0, 1, 1])
    array([1.  , 1.  , 0.5 , 0.75, 0.75])
    """
    table = as_partitions(partitions)
    ours = as_labels(labels, count=len(table))
    alone = np.bincount(ours + 1)[ours + 1] == 1
    total, counted = np.zeros((2, len(table)))
    for theirs, weight in zip(table.T, as_weights(weights, table.shape[1]), strict=True):
        both = np.flatnonzero((theirs >= 0) & (ours >= 0))
        cells = ours[both] * (int(theirs.max()) + 1) + theirs[both]
        _, cell, sizes = np.unique(cells, return_inverse=True, return_counts=True)
        companions = np.bincount(theirs[both])[theirs[both]] - 1
        share = (sizes[cell] - 1) / np.maximum(companions, 1)
        total[both] += weight * np.where(companions > 0, share, alone[both])
        counted[both] += weight
    return np.divide(total, counted, out=np.full(len(table), np.nan), where=counted > 0)


def structure_p_value(
    X: ArrayLike, n_clusters: int, *, scale: str = "standard", random_state: int | None = 0
) -> float:
    """Test whether a table falls into clusters more clearly than shuffled copies of it do.

    Each copy reorders the values within every column, in a way that keeps the columns'
    correlations, since correlated measurements alone are no subgroups. The table and its 59 copies
    are compared by the squared error of k-means, on at most 1,000 objects.

    Parameters
    ----------
    X : array of shape (objects, attributes)
        The data.
    n_clusters : int
        The number of clusters to test.
    scale : {"standard", "range", "none"}
        How each attribute is scaled first.
    random_state : int or None
        The seed.

    Returns
    -------
    float
        The share of the 60 tables whose clusters are at least as tight as those of ``X``. Above
        0.05, the clusters are no stronger than in shuffled data.

    Examples
    --------
    >>> noise = np.random.default_rng(0).normal(size=(60, 4))
    >>> structure_p_value(noise, 2) > 0.05
    True
    >>> structure_p_value(noise + 6 * (np.arange(60) % 2)[:, None], 2) <= 0.05
    True
    """
    rng, table = np.random.default_rng(random_state), scaled(as_table(X), scale)
    k = as_cluster_count(n_clusters, len(table))
    table = table[rng.permutation(len(table))[:_TESTED_OBJECTS]]
    if k == 1 or k >= len(np.unique(table, axis=0)) > np.sqrt(len(table)):
        return 1.0

    def tightness(data: np.ndarray) -> float:
        if len(np.unique(data, axis=0)) <= k:
            return 0.0
        return -KMeans(k, n_init=3, random_state=int(rng.integers(2**31))).fit(data).inertia_

    with threads_for(table):
        return _p_value(table, Shuffler(table, rng).draw, tightness)


def agreement_p_value(partitions: ArrayLike, *, random_state: int | None = 0) -> float:
    """Test whether partitions agree more than they do with each one's labels shuffled.

    Parameters
    ----------
    partitions : array of shape (objects, partitions)
        The ensemble. At most 1,000 objects are used.
    random_state : int or None
        The seed.

    Returns
    -------
    float
        The share of 60 tables, this one and 59 shuffled ones, in which the partitions agree on at
        least as many pairs of objects. Above 0.05, they have nothing in common to combine.

    Examples
    --------
    >>> agreement_p_value([[0, 1, 0]] * 6 + [[1, 0, 1]] * 6) <= 0.05
    True
    """
    rng, table = np.random.default_rng(random_state), as_partitions(partitions)
    table = table[rng.permutation(np.flatnonzero((table >= 0).any(axis=1)))[:_TESTED_OBJECTS]]

    def agreement(labels: np.ndarray) -> float:
        cells = Units.of_rows(labels, np.ones(labels.shape[1])).cells
        return float(np.square((cells.T @ cells).data).sum())

    return _p_value(table, lambda: rng.permuted(table, axis=0), agreement)


def _p_value(
    table: np.ndarray, shuffled: Callable[[], np.ndarray], strength: Callable[[np.ndarray], float]
) -> float:
    own, as_strong = strength(table), 1
    for done in range(_SHUFFLES):
        report("Comparing with shuffled data", done / _SHUFFLES)
        as_strong += bool(strength(shuffled()) >= own - 1e-9 * abs(own))
    return as_strong / (_SHUFFLES + 1)
