"""Measures of a whole ensemble, and of a consensus against it (thesis 3.2, 3.4 and 7.4)."""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError
from fibseg._base.progress import report
from fibseg.ensemble._bounds import best_pairing, pair_gains, pair_totals
from fibseg.ensemble._measures import DISTANCES, check_metric, distance
from fibseg.ensemble.partitions import as_labels, as_partitions, as_weights
from fibseg.ensemble.units import METRICS, Units, indicator


def coassociation(partitions: ArrayLike, *, weights: ArrayLike | None = None) -> np.ndarray:
    """Return, for each two objects, the share of the partitions that put them together.

    Only partitions that label both objects count.

    Parameters
    ----------
    partitions : array of shape (objects, partitions)
        The ensemble, as whole numbers or text. -1 is a missing label.
    weights : array of shape (partitions,), optional
        How much each partition counts. By default all count the same.

    Returns
    -------
    numpy.ndarray
        A square matrix with a row for each object.

    Examples
    --------
    >>> coassociation([[0, 0], [0, 0], [0, 1], [1, 1]])[0].tolist()
    [1.0, 1.0, 0.5, 0.0]
    """
    table = as_partitions(partitions)
    objects = Units.of_rows(table, as_weights(weights, table.shape[1]))
    return objects.association(objects)


def pairwise_distances(partitions: ArrayLike, *, metric: str = "vi") -> np.ndarray:
    """Return the distance of each two partitions.

    Parameters
    ----------
    partitions : array of shape (objects, partitions)
        The ensemble, as whole numbers or text. -1 is a missing label.
    metric : str
        The distance, such as "vi", "mirkin" or "van-dongen".

    Returns
    -------
    numpy.ndarray
        A square matrix, with NaN for two partitions that label no object in common.

    Examples
    --------
    >>> pairwise_distances([[0, 0], [0, 0], [0, 1], [1, 1]], metric="mirkin").tolist()
    [[0.0, 6.0], [6.0, 0.0]]
    """
    check_metric(metric, DISTANCES)
    table = as_partitions(partitions)
    count = table.shape[1]
    distances = np.zeros((count, count))
    if metric in METRICS:
        objects = Units.of_rows(table, np.ones(count))
        for i in range(count):
            report("Comparing partitions", i / count)
            totals, common = objects.totals(table[:, i], metric)
            per = np.where(common > 0, common if metric == "vi" else 1, np.nan)
            distances[i, i + 1 :] = (totals / per)[i + 1 :]
    else:
        for i, j in combinations(range(count), 2):
            report("Comparing partitions", i / count)
            a, b = table[:, i], table[:, j]
            distances[i, j] = distance(a, b, metric) if ((a >= 0) & (b >= 0)).any() else np.nan
    return distances + distances.T


def variability(partitions: ArrayLike, *, metric: str = "rand") -> float:
    """Return the mean distance of two partitions (eq. 3.1).

    Parameters
    ----------
    partitions : array of shape (objects, partitions)
        The ensemble, as whole numbers or text. -1 is a missing label.
    metric : str
        The distance, such as "vi", "mirkin" or "van-dongen".

    Returns
    -------
    float
        With the default metric, "rand", it lies from 0 to 1.

    Examples
    --------
    >>> variability([[0, 0], [0, 0], [0, 1], [1, 1]])
    0.5
    """
    distances = pairwise_distances(partitions, metric=metric)
    pairs = distances[np.triu_indices(len(distances), 1)]
    return float(np.nanmean(pairs)) if np.isfinite(pairs).any() else 0.0


def anmi(partitions: ArrayLike, labels: ArrayLike, *, weights: ArrayLike | None = None) -> float:
    """Return the mean normalised mutual information of the labels with the partitions.

    This is eq. 3.12. A partition counts in proportion to the objects that it labels.

    Parameters
    ----------
    partitions : array of shape (objects, partitions)
        The ensemble, as whole numbers or text. -1 is a missing label.
    labels : array of shape (objects,)
        The partition to judge.
    weights : array of shape (partitions,), optional
        How much each partition counts. By default all count the same.

    Returns
    -------
    float
        From 0 to 1; higher is better.

    Examples
    --------
    >>> anmi([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1])
    0.5
    """
    pairs, shares = _overlaps(partitions, labels, weights)
    return float(np.average([1 - distance(*pair, "nmi") for pair in pairs], weights=shares))


def acc(partitions: ArrayLike, labels: ArrayLike, *, weights: ArrayLike | None = None) -> float:
    """Return the average cluster consistency (eq. 3.11).

    It rewards each cluster of a partition that lies within one cluster of the labels, and the more
    so the smaller that cluster is.

    Parameters
    ----------
    partitions : array of shape (objects, partitions)
        The ensemble, as whole numbers or text. -1 is a missing label.
    labels : array of shape (objects,)
        The partition to judge.
    weights : array of shape (partitions,), optional
        How much each partition counts. By default all count the same.

    Returns
    -------
    float
        Higher is better.

    Examples
    --------
    >>> acc([[0], [0], [1], [1]], [0, 0, 1, 1])
    0.5
    """
    pairs, shares = _overlaps(partitions, labels, weights)
    values = []
    for ours, theirs in pairs:
        table = indicator(theirs) @ indicator(ours).T
        worth = 1 - np.bincount(ours) / len(ours)
        values.append((table * worth).max(axis=1).sum() / len(ours))
    return float(np.average(values, weights=shares))


def sopd_index(
    partitions: ArrayLike,
    labels: ArrayLike,
    *,
    metric: str = "vi",
    weights: ArrayLike | None = None,
) -> float:
    """Return the mean detour of going between paired partitions by way of the labels.

    Parameters
    ----------
    partitions : array of shape (objects, partitions)
        The ensemble, as whole numbers or text. -1 is a missing label.
    labels : array of shape (objects,)
        The partition to judge.
    metric : str
        The distance, such as "vi", "mirkin" or "van-dongen".
    weights : array of shape (partitions,), optional
        How much each partition counts. By default all count the same.

    Returns
    -------
    float
        Eq. 7.5. Lower is better; at 0 the labels are a median of the paired partitions.

    Examples
    --------
    >>> sopd_index([[0, 0], [0, 0], [0, 1], [1, 1]], [0, 0, 0, 1], metric="mirkin")
    0.0
    """
    check_metric(metric)
    table = as_partitions(partitions)
    if table.shape[1] < 2:
        raise InputError("the SoPD index needs two partitions or more")
    shares = as_weights(weights, table.shape[1])
    away = shares * Units.of_rows(table, shares).distances(
        as_labels(labels, count=len(table)), metric
    )
    gains = pair_gains(*pair_totals(Units.gather(table, shares)[0], metric))
    return float(np.mean([abs(away[i] + away[j] - gains[i, j]) for i, j in best_pairing(gains)]))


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


def _overlaps(
    partitions: ArrayLike, labels: ArrayLike, weights: ArrayLike | None
) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    table = as_partitions(partitions)
    ours = as_labels(labels, count=len(table))
    both = (table >= 0) & (ours >= 0)[:, None]
    shares = as_weights(weights, table.shape[1]) * both.sum(axis=0)
    if not shares.any():
        raise InputError("the labels and the partitions label no object in common")
    pairs = [(ours[both[:, m]], table[both[:, m], m]) for m in np.flatnonzero(shares)]
    return pairs, shares[shares > 0]
