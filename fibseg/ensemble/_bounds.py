"""Lower bounds on the sum of distances of any consensus (thesis 5)."""

from itertools import combinations

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import linprog

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg._base.threads import spans
from fibseg.ensemble._measures import DISTANCES, check_metric, distance
from fibseg.ensemble.options import Keywords
from fibseg.ensemble.partitions import as_labels, as_partitions, as_weights
from fibseg.ensemble.units import METRICS, Units

MAX_MIRKIN_ROWS = 20_000


def lower_bound(
    partitions: ArrayLike,
    metric: str = "vi",
    *,
    weights: ArrayLike | None = None,
    kind: str = "lp",
    epsilon: float = 0.0,
) -> float:
    """Return a value that no partition's `sum_of_distances` is below.

    Parameters
    ----------
    partitions : array of shape (objects, partitions)
        The ensemble, as whole numbers or text. -1 is a missing label.
    metric : str
        The distance, such as "vi", "mirkin" or "van-dongen".
    weights : array of shape (partitions,), optional
        How much each partition counts. By default all count the same.
    kind : {"lp", "pairing", "mirkin"}
        The bound: eq. 5.4 and 5.11, eq. 5.9, or for the Mirkin metric eq. 5.6.
    epsilon : float
        Above 0, the distance need only keep the triangle inequality up to a factor of 1 + epsilon
        (eq. 5.12), and can be any that `distance` takes.

    Returns
    -------
    float

    Examples
    --------
    >>> lower_bound([[0, 0], [0, 1], [1, 0], [1, 1]], metric="vi")
    2.0
    """
    check_metric(metric, DISTANCES if epsilon else METRICS)
    Keywords().replace(kind=kind, epsilon=epsilon)
    table = as_partitions(partitions)
    units = Units.gather(table, as_weights(weights, table.shape[1]))[0]
    if kind == "mirkin":
        if metric != "mirkin" or epsilon:
            raise InputError("the Mirkin bound holds for metric='mirkin' only, with no epsilon")
        return _mirkin_bound(units)
    if metric in METRICS:
        totals, coefficients = pair_totals(units, metric)
    else:
        totals, coefficients = _quasi_distances(table, metric, epsilon), units.weights
    if kind == "pairing":
        gains = pair_gains(totals, coefficients)
        return float(sum(gains[pair] for pair in best_pairing(gains))) / (1 + epsilon)
    return _lp_bound(totals, coefficients, 1 + epsilon, metric in METRICS)


def sum_of_distances(
    partitions: ArrayLike,
    labels: ArrayLike,
    *,
    metric: str = "vi",
    weights: ArrayLike | None = None,
) -> float:
    """Return the weighted sum of the distances from the labels to all partitions (eq. 5.10).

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
        Lower is better. The median partition has the least.

    Examples
    --------
    >>> sum_of_distances([[0, 0], [0, 0], [0, 1], [1, 1]], [0, 0, 0, 1], metric="mirkin")
    6.0
    """
    check_metric(metric, DISTANCES)
    table = as_partitions(partitions)
    shares, ours = as_weights(weights, table.shape[1]), as_labels(labels, count=len(table))
    if metric in METRICS:
        return Units.of_rows(table, shares).cost(ours, metric)
    return float((shares * [distance(ours, theirs, metric) for theirs in table.T]).sum())


def deviation(
    partitions: ArrayLike,
    labels: ArrayLike,
    *,
    metric: str = "vi",
    weights: ArrayLike | None = None,
    kind: str = "lp",
    epsilon: float = 0.0,
) -> float:
    """Return the share of a result's sum of distances that lies above the bound (eq. 5.5).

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
    kind : {"lp", "pairing", "mirkin"}
        The bound: eq. 5.4 and 5.11, eq. 5.9, or for the Mirkin metric eq. 5.6.
    epsilon : float
        Above 0, the distance need only keep the triangle inequality up to a factor of 1 + epsilon
        (eq. 5.12), and can be any that `distance` takes.

    Returns
    -------
    float
        No other result lowers the sum by more than this share. At 0 the labels are a median.

    Examples
    --------
    >>> deviation([[0, 0], [0, 0], [0, 1], [1, 1]], [0, 1, 2, 3], metric="mirkin")
    0.4
    """
    table = as_partitions(partitions)
    counted = table[:, as_weights(weights, table.shape[1]) > 0]
    if (counted[as_labels(labels, count=len(table)) < 0] >= 0).any():
        raise InputError("the bound holds for a result that labels every object; this one has -1")
    total = sum_of_distances(table, labels, metric=metric, weights=weights)
    bound = lower_bound(table, metric, weights=weights, kind=kind, epsilon=epsilon)
    return max(0.0, 1 - bound / total) if total else 0.0


def pair_totals(units: Units, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the partitions' distances in a form that never falls as objects are added, and what
    one such unit of distance to each partition costs.

    That keeps d(i, j) <= x(i) + x(j) true when the partitions label different objects.
    """
    count, rows = len(units.weights), []
    for partition in range(count):
        report("Comparing partitions", partition / count)
        rows.append(units.totals(units.member(partition), metric)[0])
    totals = np.array(rows)
    return np.minimum(totals, totals.T), units.coefficients(metric)


def pair_gains(totals: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return the least that the two partitions of each pair add to any sum of distances."""
    return totals * np.minimum.outer(coefficients, coefficients)


def best_pairing(gains: np.ndarray) -> list[tuple[int, int]]:
    """Pair all the partitions, but for one if their number is odd, with the greatest sum."""
    # networkx's matching is exact on whole numbers only.
    whole = np.rint(gains / (gains.max() or 1) * 2.0**50).astype(np.int64).tolist()
    graph = nx.Graph()
    graph.add_weighted_edges_from(
        (i, j, whole[i][j]) for i, j in combinations(range(len(gains)), 2)
    )
    return sorted(nx.max_weight_matching(graph, maxcardinality=True))


def _quasi_distances(table: np.ndarray, metric: str, epsilon: float) -> np.ndarray:
    if (table < 0).any():
        raise InputError(f"with missing labels, metric must be one of {', '.join(METRICS)}")
    between = np.zeros((table.shape[1],) * 2)
    for i, j in combinations(range(len(between)), 2):
        report("Comparing partitions", i / len(between))
        between[i, j] = between[j, i] = distance(table[:, i], table[:, j], metric)
    for via in between:
        if (between > (1 + epsilon) * np.add.outer(via, via) + 1e-12).any():
            raise InputError(
                f"{metric} breaks the triangle inequality on these partitions by more than "
                f"epsilon={epsilon:g}",
                way_out="raise it",
            )
    return between


def _lp_bound(totals: np.ndarray, coefficients: np.ndarray, slack: float, is_metric: bool) -> float:
    if not totals.any():
        return 0.0
    i, j = np.triu_indices(len(coefficients), 1)
    pick = sparse.eye_array(len(coefficients), format="csr")
    apart = totals[i, j] / totals.max()
    rows, limits = [-slack * (pick[i] + pick[j])], [-apart]
    if not is_metric:  # a metric's optimum meets these constraints without being told
        rows += [pick[j] - slack * pick[i], pick[i] - slack * pick[j]]
        limits += [slack * apart] * 2
    solved = linprog(coefficients / coefficients.max(), sparse.vstack(rows), np.concatenate(limits))
    return float(solved.fun * totals.max() * coefficients.max())


def _mirkin_bound(units: Units) -> float:
    if len(units) > MAX_MIRKIN_ROWS:
        raise InputError(
            f"the Mirkin bound takes up to {MAX_MIRKIN_ROWS:,} distinct rows, not {len(units):,}",
            way_out="use kind='lp'",
            kind=Kind.TOO_LARGE,
        )
    total = 0.0
    for span in spans(len(units), max(1, 2_000_000 // len(units))):
        report("Comparing objects", span.start / len(units))
        block = units.only(np.arange(span.start, span.stop))
        together = units.association(block)
        judged = units.seen @ (block.seen * units.weights).T
        total += (judged * np.minimum(together, 1 - together).clip(min=0)).sum()
    return float(total)
