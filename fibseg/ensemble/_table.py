"""Checks on what the functions that cluster a data table are given."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError
from fibseg.data.links import Links
from fibseg.ensemble.options import Keywords

Pairs = Iterable[Sequence[int]]


def as_table(X: ArrayLike, *, empty_cells: bool = False) -> np.ndarray:
    try:
        table = np.asarray(X, float)
    except (TypeError, ValueError):
        raise InputError("X must hold numbers only", way_out="encode text columns first") from None
    if table.ndim != 2 or len(table) < 2 or not table.shape[1]:
        raise InputError(f"X must be a table of 2 or more objects, one a row, not {table.shape}")
    faults = np.isinf(table) if empty_cells else ~np.isfinite(table)
    if faults.any():
        row, column = np.argwhere(faults)[0]
        raise InputError(
            f"X[{row}, {column}] is {table[row, column]}", way_out="fill it in or drop the row"
        )
    return table


def as_cluster_count(n_clusters: int, objects: int, name: str = "n_clusters") -> int:
    k = int(getattr(Keywords().replace(**{name: n_clusters}), name))
    if k > objects:
        raise InputError(f"{name} must be at most the number of objects, {objects:,}, not {k:,}")
    return k


def as_links(must_link: Pairs, cannot_link: Pairs, count: int) -> Links:
    try:
        must, cannot = (
            [(a, b) for a, b in (() if pairs is None else pairs)]
            for pairs in (must_link, cannot_link)
        )
    except (TypeError, ValueError):
        raise InputError("must_link and cannot_link are lists of pairs, such as [(0, 5)]") from None
    links = Links.from_pairs(must, cannot)
    links.check_range(count)
    return links
