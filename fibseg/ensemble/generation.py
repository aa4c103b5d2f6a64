"""Making an ensemble of partitions from a data table (thesis 2.3, 3.2.3 and 9.1)."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Literal

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg._base.settings import Settings
from fibseg.data.links import Links
from fibseg.ensemble._algorithms import PLAIN, threads_for
from fibseg.ensemble._constrained_kmeans import Start, cop_starts, copgb_starts
from fibseg.ensemble._metric_learning import fit_metric
from fibseg.ensemble._table import Pairs, as_cluster_count, as_links, as_table

CONSTRAINED: dict[str, Callable[[np.ndarray, Links], Start]] = {
    "cop-kmeans": cop_starts,
    "copgb-kmeans": copgb_starts,
    "metric-learning": lambda X, links: cop_starts(X @ fit_metric(X, links), links),
}
ALGORITHMS = (*PLAIN, *CONSTRAINED)

_QUICK_OBJECTS, _QUICK_LINKS, _QUICK_COLUMNS = 2000, 200, 100
_REDRAWS = 5
_COMPARED_OBJECTS = 2000


class GenerationOptions(Settings):
    n_partitions: int = Field(30, ge=1, description="How many to make")
    attributes: float = Field(0.7, ge=1e-9, le=1, description="The share that each partition sees")
    objects: float = Field(1.0, ge=1e-9, le=1, description="The share that each partition labels")
    scale: Literal["standard", "range", "none"] = Field(
        "standard", description="Of each attribute, before clustering"
    )
    min_difference: float = Field(
        0.01, ge=0, le=1, description="A partition nearer to an earlier one is drawn again"
    )


def generate(
    X: ArrayLike,
    *,
    n_partitions: int = 30,
    n_clusters: int | None = None,
    max_clusters: int | None = None,
    algorithms: str | Sequence[str] | None = None,
    attributes: float = 0.7,
    objects: float = 1.0,
    scale: str = "standard",
    min_difference: float = 0.01,
    must_link: Pairs = (),
    cannot_link: Pairs = (),
    random_state: int | None = 0,
) -> np.ndarray:
    """Cluster the rows of a table in many ways. Every partition keeps the links.

    Parameters
    ----------
    X : array of shape (objects, attributes)
        The data table.
    n_partitions : int
        How many partitions to make.
    n_clusters : int, optional
        The fewest clusters of a partition. Each draws its number from here to ``max_clusters``.
    max_clusters : int, optional
        The most clusters of a partition. The default is twice ``n_clusters``.
    algorithms : str or sequence of str, optional
        Algorithms that take turns; "mixed" stands for all that suit. The default is k-means and
        Gaussian mixtures or, with links, the constrained algorithms.
    attributes : float
        The share of the columns that each partition sees.
    objects : float
        The share of the rows that each partition labels.
    scale : {"standard", "range", "none"}
        How each attribute is scaled first.
    min_difference : float
        A partition that differs from an earlier one in a smaller share of the objects is drawn
        again.
    must_link : sequence of (int, int)
        Pairs of objects that belong together.
    cannot_link : sequence of (int, int)
        Pairs of objects that belong apart.
    random_state : int or None
        The seed.

    Returns
    -------
    numpy.ndarray
        One object a row and one partition a column. -1 is a missing label.

    Examples
    --------
    >>> generate([[0, 0], [0, 1], [1, 0], [9, 9], [9, 8]], n_partitions=3, n_clusters=2).shape
    (5, 3)
    """
    table = scaled(as_table(X), scale)
    links = as_links(must_link, cannot_link, len(table))
    names = _algorithm_names(algorithms, links, table.shape)
    count = GenerationOptions(
        n_partitions=n_partitions,
        attributes=attributes,
        objects=objects,
        min_difference=min_difference,
    ).n_partitions
    rng = np.random.default_rng(random_state)
    k_range = _k_range(n_clusters, max_clusters, len(table))
    if n_clusters is None and max_clusters is None:
        k_range = _room_for(links, k_range)
    recipe = _PartitionSampler(table, links, k_range, attributes, objects, rng)
    compared = rng.permutation(len(table))[:_COMPARED_OBJECTS]

    partitions, repeats = np.empty((len(table), count), np.int64), 0
    for column in range(count):
        earlier = partitions[compared, :column].T
        for attempt in range(1 + _REDRAWS):
            report("Generating partitions", column / count)
            labels = recipe.draw(names[column % len(names)])
            new = all(_difference(labels[compared], other) >= min_difference for other in earlier)
            if new or not attempt:
                partitions[:, column] = labels
            if new:
                break
        else:
            repeats += 1
    if repeats > 0.8 * count:
        warn(
            Kind.WEAK_CLUSTERS,
            f"{repeats} of the {count} partitions nearly repeat an earlier one",
            way_out="widen the range of K, or use fewer attributes or other algorithms",
        )
    return partitions


@dataclass
class _PartitionSampler:
    table: np.ndarray
    links: Links
    k_range: tuple[int, int]
    attributes: float
    objects: float
    rng: np.random.Generator

    def draw(self, algorithm: str) -> np.ndarray:
        k = int(self.rng.integers(*self.k_range, endpoint=True))
        rows = self._rows(k)
        seen = self.table[np.ix_(rows, self._columns())]
        labels = np.full(len(self.table), -1)
        if algorithm in CONSTRAINED:
            pairs = (np.searchsorted(rows, ends) for ends in (self.links.must, self.links.cannot))
            links = Links.from_pairs(*pairs)
            labels[rows] = CONSTRAINED[algorithm](seen, links)(k, self.rng)[1]
        elif np.ptp(seen, axis=0).any():
            with warnings.catch_warnings(), threads_for(seen):
                # A member that is rough, or has fewer clusters than asked, is still evidence.
                warnings.filterwarnings("ignore", module="sklearn")
                labels[rows] = PLAIN[algorithm](seen, k, self.rng)
        else:
            labels[rows] = 0
        placed = labels >= 0
        labels[placed] = np.unique(labels[placed], return_inverse=True)[1]
        return labels

    def _rows(self, k: int) -> np.ndarray:
        count = len(self.table)
        if self.objects == 1:
            return np.arange(count)
        drawn = self.rng.choice(count, max(round(self.objects * count), k, 2), replace=False)
        return np.union1d(drawn, self.links.members)

    def _columns(self) -> np.ndarray:
        count = self.table.shape[1]
        # One attribute alone can only cut the table into slabs.
        size = min(count, max(2, ceil(self.attributes * count - 1e-9)))
        return np.sort(self.rng.choice(count, size, replace=False))


def scaled(table: np.ndarray, scale: str) -> np.ndarray:
    GenerationOptions().replace(scale=scale)  # raises for an unknown scale
    varies = np.ptp(table, axis=0) > 0
    if not varies.any():
        raise InputError("all objects are equal, so there is nothing to cluster")
    table = table[:, varies]
    if scale == "none":
        return table
    spread = np.ptp(table, axis=0) if scale == "range" else table.std(axis=0)
    return (table - table.mean(axis=0)) / spread


def takes_links(algorithms: str | Sequence[str] | None) -> bool:
    names = [algorithms] if isinstance(algorithms, str) else algorithms or ()
    return not PLAIN.keys() & names


def _algorithm_names(
    algorithms: str | Sequence[str] | None, links: Links, shape: tuple[int, ...]
) -> list[str]:
    if isinstance(algorithms, str):
        algorithms = [algorithms]
    if algorithms is None or list(algorithms) == ["mixed"]:
        if not links:
            # K-means is steady but finds only round clusters of like size; mixtures make up for it.
            return ["k-means", "mixture"] if algorithms is None else list(PLAIN)
        suits = {
            "cop-kmeans": True,
            "copgb-kmeans": shape[0] <= _QUICK_OBJECTS and len(links) <= _QUICK_LINKS,
            "metric-learning": len(links.must) and len(links.cannot) and shape[1] <= _QUICK_COLUMNS,
        }
        return [name for name in suits if suits[name]]
    for name in list(algorithms) or [""]:
        if name not in ALGORITHMS:
            raise InputError(
                f"there is no algorithm {name!r}",
                way_out=f"choose from mixed, {', '.join(ALGORITHMS)}",
            )
        if links and name in PLAIN:
            raise InputError(
                f"{name} cannot take links",
                way_out=f"use {', '.join(CONSTRAINED)}, or give the links to the consensus alone",
            )
    return list(algorithms)


def _k_range(low: int | None, high: int | None, count: int) -> tuple[int, int]:
    fewest = 2 if low is None else as_cluster_count(low, count)
    if high is not None:
        if (most := as_cluster_count(high, count, "max_clusters")) < fewest:
            raise InputError(f"max_clusters must be at least {fewest}, not {most}")
        return fewest, most
    return fewest, min(count, 2 * fewest if low else int(np.clip(np.sqrt(count), 4, 20)))


def _room_for(links: Links, k_range: tuple[int, int]) -> tuple[int, int]:
    """Raise a range of K that nobody chose to where the cannot-links can surely be kept."""
    colours = nx.greedy_color(nx.Graph(sorted(links.apart)), "DSATUR")
    needed = max(colours.values(), default=0) + 1
    return max(k_range[0], needed), max(k_range[1], needed)


def _difference(a: np.ndarray, b: np.ndarray) -> float:
    """Return the van Dongen distance as a share, with "no label" counted as a label."""
    width = b.max() + 2
    table = np.bincount((a + 1) * width + b + 1, minlength=(a.max() + 2) * width).reshape(-1, width)
    return 1 - (table.max(axis=0).sum() + table.max(axis=1).sum()) / (2 * len(a))
