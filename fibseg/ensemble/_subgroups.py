"""From a table of subjects to their subgroups, with how far these can be trusted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.impute import KNNImputer

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.data.identifiers import is_identifier, is_named_id
from fibseg.ensemble._combine import combine
from fibseg.ensemble._table import Pairs, as_links, as_table
from fibseg.ensemble.generation import generate, scaled, takes_links
from fibseg.ensemble.options import Keywords
from fibseg.ensemble.trust import SIGNIFICANCE, stability, structure_p_value

_NEIGHBOURS = 5


@dataclass(frozen=True, eq=False)
class Subgroups:
    """The result of `find_subgroups`. Every array has one row for each row of the table.

    Attributes
    ----------
    labels : numpy.ndarray
        The subgroup, with 0 the largest, and -1 for a row that was left out.
    stability : numpy.ndarray
        How firmly the object belongs to its subgroup, from 0 to 1. See `stability`.
    p_value : float
        Above 0.05, the subgroups are no stronger than in shuffled data. See `structure_p_value`.
    filled : numpy.ndarray
        How many of the row's cells were filled.
    identifiers : dict of str to numpy.ndarray
        The columns of a DataFrame that name its objects.
    partitions : numpy.ndarray
        The ensemble that was combined.
    method, reason : str
        The consensus function that made the labels, and why it was chosen.

    Examples
    --------
    >>> found = find_subgroups([[0, 0], [0, 1], [1, 0], [9, 9], [9, 8]], 2)
    >>> found.labels
    array([0, 0, 0, 1, 1])
    """

    labels: np.ndarray
    stability: np.ndarray
    p_value: float
    filled: np.ndarray
    identifiers: dict[str, np.ndarray]
    partitions: np.ndarray
    method: str
    reason: str


def find_subgroups(
    X: ArrayLike,
    n_clusters: int | None = None,
    *,
    method: str = "auto",
    missing: Literal["refuse", "drop", "fill"] = "refuse",
    must_link: Pairs = (),
    cannot_link: Pairs = (),
    weights: Sequence[float] | None = None,
    generation: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    random_state: int | None = 0,
) -> Subgroups:
    """Cluster a table in many ways, combine the partitions, and test the result.

    This is what ``fibseg ensemble`` does with a data table. It warns if the subgroups are no
    stronger than in shuffled data.

    Parameters
    ----------
    X : array or pandas.DataFrame of shape (objects, attributes)
        The measurements. NaN is an empty cell. A DataFrame's identifiers and text are not
        clustered; to cluster every column, pass ``X.to_numpy()``.
    n_clusters : int, optional
        The number of subgroups. Without it, "auto" takes the number that "eac-al" finds.
    method : str
        The consensus function, one of `methods`.
    missing : {"refuse", "drop", "fill"}
        What to do with a row that has an empty cell: raise `fibseg.InputError`, leave it out, or
        fill the cell with the mean of the five most similar objects.
    must_link, cannot_link : sequence of (int, int)
        Pairs of rows that belong together, or apart.
    weights : sequence of float, optional
        How much each generated partition counts.
    generation, options : dict, optional
        Further keywords of `generate`, and options of the method.
    random_state : int or None
        The seed.

    Returns
    -------
    Subgroups

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(40, 4)) + 6 * (np.arange(40) >= 25)[:, None]
    >>> X[0, 1] = np.nan
    >>> found = find_subgroups(X, 2, missing="fill", generation={"n_partitions": 10})
    >>> np.bincount(found.labels), found.p_value <= 0.05
    (array([25, 15]), True)
    """
    X, identifiers = _without_identifiers(X) if isinstance(X, pd.DataFrame) else (X, {})
    given = as_table(X, empty_cells=True)
    rows, table = _completed(given, Keywords(missing=missing).missing)
    links = as_links(must_link, cannot_link, len(given))
    if len(lost := np.setdiff1d(links.members, rows)):
        raise InputError(
            f"object {lost[0]} has a link, but is left out for its empty cells",
            way_out="remove the link, or fill the cells",
        )
    linked: dict[str, Any] = {
        "must_link": np.searchsorted(rows, links.must),
        "cannot_link": np.searchsorted(rows, links.cannot),
    }
    recipe = {"n_clusters": n_clusters, "random_state": random_state, **(generation or {})}
    partitions = generate(
        table, **(linked if takes_links(recipe.get("algorithms")) else {}) | recipe
    )
    table = scaled(table, recipe.get("scale", "standard"))  # scaled as for the partitions
    shared = {"weights": weights, "random_state": random_state, **linked}
    if n_clusters is None and method == "auto":
        n_clusters = natural_count(partitions, **shared)
    result = combine(partitions, method, n_clusters=n_clusters, X=table, **shared, **options or {})
    count = int(result.labels.max()) + 1
    p_value = structure_p_value(table, count, scale="none", random_state=random_state)
    if p_value > SIGNIFICANCE and count > 1:
        warn(
            Kind.WEAK_CLUSTERS,
            f"the {count} clusters are no stronger than in shuffled data (p = {p_value:.2f}), "
            "so they are no evidence of subgroups",
        )

    def for_all_rows(values: np.ndarray, left_out: float) -> np.ndarray:
        every = np.full((len(given), *values.shape[1:]), left_out, values.dtype)
        every[rows] = values
        return every

    return Subgroups(
        for_all_rows(result.labels, -1),
        for_all_rows(stability(partitions, result.labels, weights=weights), np.nan),
        p_value,
        for_all_rows(np.isnan(given[rows]).sum(axis=1), 0),
        identifiers,
        for_all_rows(partitions, -1),
        result.method,
        result.reason,
    )


def natural_count(partitions: np.ndarray, **keywords: Any) -> int:
    """A median is as fine as its members, whose K was only drawn; the tree finds the gaps."""
    return int(combine(partitions, "eac-al", **keywords).labels.max()) + 1


def _without_identifiers(frame: pd.DataFrame) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    attributes, identifiers = [], {}
    for name, column in frame.items():
        numeric = pd.api.types.is_numeric_dtype(column)
        numbers = column.to_numpy(float, na_value=np.nan) if numeric else None
        named = is_named_id(str(name)) or (not numeric and column.is_unique)
        if named or is_identifier(str(name), numbers, distinct=column.is_unique):
            identifiers[str(name)] = column.to_numpy()
        elif numbers is None:
            warn(Kind.LEFT_OUT, f"{name!r} holds text and was left out")
        else:
            attributes.append(numbers)
    if not attributes:
        raise InputError("X has no column of measurements")
    return np.column_stack(attributes), identifiers


def _completed(table: np.ndarray, missing: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of the rows that are clustered, and their values."""
    empty = np.isnan(table)
    if not empty.any():
        return np.arange(len(table)), table
    if missing == "refuse":
        row, column = np.argwhere(empty)[0]
        raise InputError(
            f"X[{row}, {column}] is empty", way_out="pass missing='drop' or missing='fill'"
        )
    rows = np.flatnonzero(~empty.any(axis=1) if missing == "drop" else ~empty.all(axis=1))
    if len(rows) < 2:
        raise InputError(
            "fewer than 2 rows are complete",
            way_out="fill the cells, or remove the emptiest columns",
        )
    if left_out := len(table) - len(rows):
        warn(
            Kind.LEFT_OUT,
            f"{left_out:,} of {len(table):,} objects were left out for their empty cells, "
            "and have the label -1",
        )
    table = table[rows][:, ~empty.all(axis=0)]
    if gaps := int(np.isnan(table).sum()):
        spread = np.nanstd(table, axis=0)
        spread[spread == 0] = 1
        estimates = KNNImputer(n_neighbors=_NEIGHBOURS).fit_transform(table / spread) * spread
        table = np.where(np.isnan(table), estimates, table)
        warn(
            Kind.INTERPRETED,
            f"empty cells were filled from the most similar objects: {gaps:,} in all",
        )
    return rows, table
