"""Checks on the partitions and weights that users give."""

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError
from fibseg.ensemble.units import renumber

MISSING = -1


def as_labels(labels: ArrayLike, name: str = "labels", count: int | None = None) -> np.ndarray:
    """Return one partition with its clusters numbered from 0, and -1 where a label is missing."""
    values = _as_array(labels, name)
    if values.ndim != 1 or not len(values):
        raise InputError(f"{name} must hold one label an object, not have shape {values.shape}")
    if count is not None and len(values) != count:
        raise InputError(f"{name} has {len(values):,} labels for {count:,} objects")
    return _numbered(values, name)


def as_partitions(partitions: ArrayLike) -> np.ndarray:
    values = _as_array(partitions, "partitions")
    if values.ndim != 2 or not values.size:
        raise InputError(
            "partitions must be a table with one object a row and one partition a column, "
            f"not of shape {values.shape}"
        )
    columns = np.empty(values.shape[::-1], np.int32)
    for number, labels in enumerate(values.T):
        columns[number] = _numbered(labels.copy(), f"partition {number}")
    table = np.ascontiguousarray(columns.T)
    if (table == MISSING).all():
        raise InputError("every label in the partitions is missing")
    return table


def as_weights(weights: ArrayLike | None, count: int) -> np.ndarray:
    if weights is None:
        return np.ones(count)
    try:
        values = np.asarray(weights, float)
    except (TypeError, ValueError):
        raise InputError("weights must be numbers, one a partition") from None
    if values.shape != (count,):
        raise InputError(f"there are {count} partitions, but weights has shape {values.shape}")
    if not np.isfinite(values).all() or (values < 0).any() or not values.any():
        raise InputError("weights must be finite, not negative, and not all 0")
    return values


def by_size(labels: np.ndarray) -> np.ndarray:
    """Number the clusters from the largest down; of equal ones, the first seen comes first."""
    placed = labels >= 0
    _, first, inverse, sizes = np.unique(
        labels[placed], return_index=True, return_inverse=True, return_counts=True
    )
    ranked = np.full(len(labels), MISSING, np.int64)
    ranked[placed] = np.argsort(np.lexsort((first, -sizes)))[inverse]
    return ranked


def _as_array(values: ArrayLike, name: str) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length; -1 marks a missing label") from None


def _numbered(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind == "i" and values.min() >= MISSING and values.max() <= len(values):
        return renumber(values.astype(np.int64))  # the usual labels need no sorting
    if values.dtype.kind in "OUS":
        text = values.astype(str)
        placed = ~np.isin(text, ["-1", "-1.0", "", "nan", "None", "<NA>"])
        values = text
    elif values.dtype.kind in "biuf":
        placed = (values != MISSING) & ~np.isnan(values)
        given = values[placed].astype(float)
        wrong = given[(given < 0) | (given != np.floor(given)) | np.isinf(given)]
        if len(wrong):
            raise InputError(
                f"{name} holds {wrong[0]:g}; labels are whole numbers from 0, and -1 is a missing "
                "one (to cluster a data table, generate partitions from it first)"
            )
    else:
        raise InputError(f"{name} must hold whole numbers or text, not {values.dtype}")
    numbered = np.full(len(values), MISSING, np.int64)
    numbered[placed] = np.unique(values[placed], return_inverse=True)[1]
    return numbered
