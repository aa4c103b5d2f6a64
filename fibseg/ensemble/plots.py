"""The MDS map of the partitions (thesis 3.2.2) and the co-association matrix.

Each plot is computed apart from its drawing, so that a window can compute it on another thread.
"""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from fibseg.ensemble.indices import coassociation, pairwise_distances
from fibseg.ensemble.partitions import as_labels, as_partitions

MAX_SHOWN_OBJECTS = 600

_MOST_OUTLINES = 30  # more would cover the blocks that they frame
_MARKERS = {
    "Partitions": {"marker": "x", "color": "#3b8fd9"},
    "Truth": {"marker": "o", "s": 110, "facecolors": "none", "edgecolors": "#e5484d"},
    "Consensus": {"marker": "+", "s": 170, "color": "#22b36b", "linewidths": 2.2},
}


def plot_partitions(
    partitions: ArrayLike,
    *,
    consensus: ArrayLike | None = None,
    truth: ArrayLike | None = None,
    metric: str = "vi",
    ax: Axes | None = None,
) -> Axes:
    """Draw each partition as a point, near those that it resembles.

    Parameters
    ----------
    partitions : array of shape (objects, partitions)
        The ensemble, as whole numbers or text. -1 is a missing label.
    consensus : array of shape (objects,), optional
        A consensus to show.
    truth : array of shape (objects,), optional
        The true classes, to show.
    metric : str
        The distance, such as "vi", "mirkin" or "van-dongen".
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = plot_partitions([[0, 0], [0, 0], [0, 1], [1, 1]], consensus=[0, 0, 1, 1])
    >>> [points.get_label() for points in ax.collections]
    ['Partitions', 'Consensus']
    """
    return PartitionMap.of(partitions, consensus, truth, metric).draw(ax or new_axes())


def plot_coassociation(
    partitions: ArrayLike,
    *,
    consensus: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how often each two objects share a cluster, for up to 600 objects.

    Parameters
    ----------
    partitions : array of shape (objects, partitions)
        The ensemble, as whole numbers or text. -1 is a missing label.
    consensus : array of shape (objects,), optional
        A consensus to show.
    weights : array of shape (partitions,), optional
        How much each partition counts. By default all count the same.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> plot_coassociation([[0, 0], [0, 0], [0, 1], [1, 1]]).get_xlabel()
    '4 objects, by co-association'
    """
    return CoassociationPlot.of(partitions, consensus, weights).draw(ax or new_axes())


def new_axes() -> Axes:
    return Figure(figsize=(5.5, 4.5), layout="constrained").subplots()


@dataclass(frozen=True, eq=False)
class PartitionMap:
    """``kept`` is the share of the distances' spread that the plane holds."""

    points: dict[str, np.ndarray]
    metric: str
    kept: float

    @classmethod
    def of(
        cls,
        partitions: ArrayLike,
        consensus: ArrayLike | None,
        truth: ArrayLike | None,
        metric: str,
    ) -> "PartitionMap":
        table = as_partitions(partitions)
        extras = {
            name: as_labels(labels, name.lower(), len(table))
            for name, labels in (("Truth", truth), ("Consensus", consensus))
            if labels is not None
        }
        distances = pairwise_distances(np.column_stack([table, *extras.values()]), metric=metric)
        places, kept = _classical_scaling(np.nan_to_num(distances, nan=np.nanmax(distances)))
        count = table.shape[1]
        groups = np.split(places, range(count, len(places)))
        return cls(dict(zip(["Partitions", *extras], groups, strict=True)), metric, kept)

    def draw(self, ax: Axes) -> Axes:
        for name, points in self.points.items():
            ax.scatter(*points.T, label=name, **_MARKERS[name])  # type: ignore[arg-type]
        ax.set_aspect("equal", adjustable="datalim")
        ax.set_xlabel(f"{self.metric} distance; the plane holds {self.kept:.0%} of the spread")
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
        return ax


def _classical_scaling(distances: np.ndarray) -> tuple[np.ndarray, float]:
    squares = distances**2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1)[:, None] + squares.mean()
    values, vectors = np.linalg.eigh(-centred / 2)
    values, vectors = values[::-1].clip(min=0), vectors[:, ::-1]
    places = np.zeros((len(distances), 2))
    places[:, : len(values)] = vectors[:, :2] * np.sqrt(values[:2])
    places *= np.where(places[0] < 0, -1, 1)  # an eigenvector's sign is arbitrary
    return places, float(values[:2].sum() / values.sum()) if values.any() else 1.0


@dataclass(frozen=True, eq=False)
class CoassociationPlot:
    """``objects`` are the rows shown, in order, and ``borders`` where the next cluster begins."""

    matrix: np.ndarray
    objects: np.ndarray
    borders: np.ndarray
    total: int

    @classmethod
    def of(
        cls, partitions: ArrayLike, consensus: ArrayLike | None, weights: ArrayLike | None
    ) -> "CoassociationPlot":
        table = as_partitions(partitions)
        total = len(table)
        labels = np.zeros(total) if consensus is None else as_labels(consensus, "consensus", total)
        labelled = np.flatnonzero((table >= 0).any(axis=1))
        shown = np.sort(np.random.default_rng(0).permutation(labelled)[:MAX_SHOWN_OBJECTS])
        matrix = coassociation(table[shown], weights=weights)
        order = np.arange(len(shown))
        if len(shown) > 1:
            order = leaves_list(linkage(squareform(1 - matrix, checks=False).clip(0), "average"))
        order = order[np.argsort(labels[shown[order]], kind="stable")]
        borders = np.flatnonzero(np.diff(labels[shown[order]])) + 1
        return cls(matrix[np.ix_(order, order)], shown[order], borders, total)

    def draw(self, ax: Axes) -> Axes:
        count = len(self.objects)
        picture = ax.imshow(self.matrix, vmin=0, vmax=1, cmap="viridis")
        if 0 < len(self.borders) < _MOST_OUTLINES:
            for start, stop in zip([0, *self.borders], [*self.borders, count], strict=True):
                square = np.array(
                    [[start, start, stop, stop, start], [start, stop, stop, start, start]]
                )
                ax.plot(*(square - 0.5), color="#ff5c5c", linewidth=0.8)
        ax.figure.colorbar(picture, ax=ax, label="Share of partitions that join two")
        shown = f"{count:,} of " * (count < self.total)
        order = "by consensus cluster" if len(self.borders) else "by co-association"
        ax.set(xticks=[], yticks=[], xlabel=f"{shown}{self.total:,} objects, {order}")
        return ax
