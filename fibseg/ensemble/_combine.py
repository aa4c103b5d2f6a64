"""The entry point of all consensus functions, which checks their arguments and results."""

import inspect
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.data.links import Links
from fibseg.ensemble._consensus.small_clusters import unanimous_clusters, without_catch_all
from fibseg.ensemble._consensus.task import ConsensusTask
from fibseg.ensemble._table import Pairs, as_cluster_count, as_links, as_table
from fibseg.ensemble.options import Keywords
from fibseg.ensemble.partitions import as_labels, as_partitions, as_weights, by_size
from fibseg.ensemble.registry import ConsensusMethod, describe, methods
from fibseg.ensemble.units import Units


@dataclass(frozen=True, eq=False)
class Consensus:
    """The result of `combine` or `combine_segmentations`.

    Attributes
    ----------
    labels : numpy.ndarray
        One label for each object or pixel.
    method : str
        The method that made them. For "auto" it is the one that won.
    reason : str
        Why that method was chosen, and what was done to its result.
    scores : dict of str to float
        The sum of distances of each method that "auto" tried.

    Examples
    --------
    >>> combine([[0, 1, 0], [0, 1, 0], [0, 1, 1], [1, 0, 1], [1, 0, 1]], "voting").method
    'voting'
    """

    labels: np.ndarray
    method: str
    reason: str = ""
    scores: dict[str, float] = field(default_factory=dict)


def consensus(
    partitions: ArrayLike,
    method: str = "auto",
    *,
    n_clusters: int | None = None,
    X: ArrayLike | None = None,
    graph: Any = None,
    must_link: Pairs = (),
    cannot_link: Pairs = (),
    weights: ArrayLike | None = None,
    random_state: int | None = 0,
    **options: bool | float | str,
) -> np.ndarray:
    """Combine partitions into one.

    The result has ``n_clusters`` clusters and keeps every link.

    Parameters
    ----------
    partitions : array of shape (objects, partitions)
        The ensemble, as whole numbers or text. -1 is a missing label.
    method : str
        The consensus function, one of `methods`.
    n_clusters : int, optional
        The number of clusters of the result. By default the method chooses.
    X : array of shape (objects, attributes), optional
        The data table, for the methods that use it. Scale it first.
    graph : sparse matrix of shape (objects, objects), optional
        Its non-zero entries join neighbours, for the random walker.
    must_link : sequence of (int, int)
        Pairs of objects that belong together.
    cannot_link : sequence of (int, int)
        Pairs of objects that belong apart.
    weights : array of shape (partitions,), optional
        How much each partition counts. By default all count the same.
    random_state : int or None
        The seed.
    **options : bool, number or str
        Options of the method, as `describe` lists them.

    Returns
    -------
    numpy.ndarray
        One label for each object, with 0 the largest cluster. An object that no partition labels
        keeps -1.

    Examples
    --------
    >>> consensus([[0, 1, 0], [0, 1, 0], [0, 1, 1], [1, 0, 1], [1, 0, 1]], method="eac-al")
    array([0, 0, 0, 1, 1])
    """
    return combine(
        partitions,
        method,
        n_clusters=n_clusters,
        X=X,
        graph=graph,
        must_link=must_link,
        cannot_link=cannot_link,
        weights=weights,
        random_state=random_state,
        **options,
    ).labels


def combine(
    partitions: ArrayLike,
    method: str = "auto",
    *,
    n_clusters: int | None = None,
    X: ArrayLike | None = None,
    graph: Any = None,
    must_link: Pairs = (),
    cannot_link: Pairs = (),
    weights: ArrayLike | None = None,
    random_state: int | None = 0,
    **options: bool | float | str,
) -> Consensus:
    """Combine partitions as `consensus` does, and tell which method made the labels, and why.

    Parameters
    ----------
    partitions : array of shape (objects, partitions)
        The ensemble, as whole numbers or text. -1 is a missing label.
    method : str
        The consensus function, one of `methods`.
    n_clusters : int, optional
        The number of clusters of the result. By default the method chooses.
    X : array of shape (objects, attributes), optional
        The data table, for the methods that use it. Scale it first.
    graph : sparse matrix of shape (objects, objects), optional
        Its non-zero entries join neighbours, for the random walker.
    must_link : sequence of (int, int)
        Pairs of objects that belong together.
    cannot_link : sequence of (int, int)
        Pairs of objects that belong apart.
    weights : array of shape (partitions,), optional
        How much each partition counts. By default all count the same.
    random_state : int or None
        The seed.
    **options : bool, number or str
        Options of the method, as `describe` lists them.

    Returns
    -------
    Consensus

    Examples
    --------
    >>> result = combine([[0, 1, 0], [0, 1, 0], [0, 1, 1], [1, 0, 1], [1, 0, 1]], n_clusters=2)
    >>> result.labels, result.method
    (array([0, 0, 0, 1, 1]), 'eac-al')
    """
    chosen = describe(method)
    settings = chosen._settings(options)
    table = as_partitions(partitions)
    links = as_links(must_link, cannot_link, len(table))
    k = None if n_clusters is None else as_cluster_count(n_clusters, len(table))
    _check_needs(chosen, k, X, links)
    shares = as_weights(weights, table.shape[1])
    counted = (shares > 0) & (table >= 0).any(axis=0)
    if not counted.any():
        raise InputError("every label in the partitions with a weight above 0 is missing")
    table, shares = np.ascontiguousarray(table[:, counted]), shares[counted]
    units, unit_of = Units.gather(table, shares, links)
    data, neighbours = _as_data(X, len(table)), _as_graph(graph, len(table))
    task = ConsensusTask(table, links, units, unit_of, k, data, neighbours, _as_seed(random_state))

    if callable(chosen._source):
        return Consensus(_run_foreign(chosen, task, settings, weights is not None), method)
    _check_size(chosen, task)
    if unplaced := int((unit_of < 0).sum()):
        warn(
            Kind.LEFT_OUT,
            f"no partition labels {unplaced:,} of the objects; they keep the label -1",
        )
    if k == 1 or len(units) in (1, k):
        forced = np.zeros(len(units), int) if k == 1 else np.arange(len(units))
        return Consensus(by_size(task.to_objects(forced)), method, "only one result is possible")
    if method == "auto":
        result = Consensus(*chosen._function()(task, **settings))
    else:
        result = Consensus(task.run(chosen._function(), settings), method)
    if settings.get("metric") == "auto":  # with a named metric, the plain median is wanted
        if (placed := without_catch_all(task, result.labels)) is not None:
            note = "strays filled a cluster, so a mixture model placed the objects"
            result = replace(result, labels=placed, reason=f"{result.reason}; {note}".lstrip("; "))
        if method == "auto":
            result = _with_unanimous_clusters(task, result)
    return replace(result, labels=by_size(result.labels))


def _with_unanimous_clusters(task: ConsensusTask, result: Consensus) -> Consensus:
    """If the result changes a cluster on which all partitions agree, keep those clusters as they
    are and combine the other objects again, provided that K leaves room."""
    agreed = task.to_objects(unanimous_clusters(task.units))
    inside, count = agreed >= 0, int(agreed.max()) + 1
    rest = np.flatnonzero(~inside & (task.unit_of >= 0))
    pairs = np.unique(np.c_[agreed[inside], result.labels[inside]], axis=0)
    kept = len(pairs) == count == len(set(pairs[:, 1]))
    if (kept and not np.isin(result.labels[rest], pairs[:, 1]).any()) or len(rest) == 0:
        return result
    given: dict[str, Any] = {
        "X": None if task.X is None or len(rest) < 2 else task.X[rest],
        "graph": None if task.graph is None else task.graph[rest][:, rest],
        "weights": task.units.weights,
        "random_state": task.seed,
    }
    for name, links in (("must_link", task.links.must), ("cannot_link", task.links.cannot)):
        given[name] = np.searchsorted(rest, links[np.isin(links, rest).all(axis=1)])
    partitions, k = task.partitions[rest], None if task.k is None else task.k - count
    try:
        # If K is below that of every partition, the median would merge the small clusters first.
        coarse = k is not None and task.known_k < task.units.cluster_counts.min()
        if k is not None and coarse and k <= consensus(partitions, "eac-al", **given).max():
            return result
        others = combine(partitions, n_clusters=k, **given)
    except InputError:  # the other objects cannot have the clusters that are left
        return result
    agreed[rest] = count + others.labels
    note = f"the clusters on which all partitions agree were kept ({count:,}); for the rest"
    return replace(others, labels=agreed, reason=f"{note}, {others.reason}")


def _check_needs(method: ConsensusMethod, k: int | None, X: ArrayLike | None, links: Links) -> None:
    if links and not method.takes_links:
        able = ", ".join(name for name in methods() if describe(name).takes_links)
        raise InputError(f"{method.name} cannot take links", way_out=f"use one of {able}")
    if method.needs_k and k is None:
        raise InputError(
            f"{method.name} needs the number of clusters",
            way_out="give n_clusters, or use a method that chooses it, such as auto",
        )
    if method.needs_X and X is None:
        raise InputError(f"{method.name} needs the data table X")
    if k == 1 and len(links.cannot):
        raise InputError(
            "the cannot-links make n_clusters=1 impossible", way_out="raise it, or leave it out"
        )


def _check_size(method: ConsensusMethod, task: ConsensusTask) -> None:
    count = len(task.units)
    if method.max_objects is not None and count > method.max_objects:
        raise InputError(
            f"{method.name} takes up to {method.max_objects:,} objects with distinct labels, not "
            f"{count:,}",
            way_out="use eac-al, boem or auto",
            kind=Kind.TOO_LARGE,
        )
    if task.k is not None and task.k > count:
        cause = "the partitions and must-links" if len(task.links.must) else "the partitions"
        raise InputError(
            f"n_clusters={task.k} is impossible: {cause} tell only {count} groups of objects apart"
        )


def _as_data(X: ArrayLike | None, count: int) -> np.ndarray | None:
    if X is None:
        return None
    data = as_table(X)
    if len(data) != count:
        raise InputError(f"X has {len(data):,} rows, but the partitions have {count:,}")
    return data


def _as_graph(graph: Any, count: int) -> sparse.csr_array | None:
    if graph is None:
        return None
    if not sparse.issparse(graph) or graph.shape != (count, count):
        raise InputError(f"graph must be a scipy sparse matrix of shape ({count}, {count})")
    return sparse.csr_array(graph != 0)


def _as_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return Keywords(random_state=int(random_state)).random_state
    try:
        return int(np.random.default_rng(random_state).integers(2**31))
    except (TypeError, ValueError):
        raise InputError(f"random_state must be a whole number, not {random_state!r}") from None


def _run_foreign(
    method: ConsensusMethod, task: ConsensusTask, settings: dict[str, Any], weighted: bool
) -> np.ndarray:
    """Call another package's function with what its signature asks for, and check its result."""
    function = method._function()
    asked = inspect.signature(function).parameters
    offered = {
        "n_clusters": task.k,
        "X": task.X,
        "weights": task.units.weights,
        "must_link": task.links.must,
        "cannot_link": task.links.cannot,
        "random_state": task.seed,
    }
    for name, given in (("weights", weighted), ("n_clusters", task.k is not None)):
        if given and name not in asked:
            raise InputError(f"{method.name} cannot take {name}")
    standard = {name: value for name, value in offered.items() if name in asked}
    result = function(task.partitions, **standard, **settings)
    labels = as_labels(result, f"the result of {method.name}", len(task.partitions))
    for link in task.links:
        if (labels[link.a] == labels[link.b]) != (link.kind == "must"):
            raise InputError(
                f"the result of {method.name} breaks {link}", way_out="use another method"
            )
    return by_size(labels)
