"""Measures that compare two partitions (thesis 2.4)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from sklearn import metrics

from fibseg._base.errors import InputError
from fibseg.ensemble.partitions import as_labels
from fibseg.ensemble.units import METRICS, contingency_totals

Measure = Callable[[np.ndarray, np.ndarray], float]


def compare(a: ArrayLike, b: ArrayLike) -> dict[str, float]:
    """Compare two partitions by every measure, on the objects that both label.

    Parameters
    ----------
    a : array of shape (objects,)
        One partition. -1 is a missing label.
    b : array of shape (objects,)
        The other partition.

    Returns
    -------
    dict of str to float
        The measures by name.

    Examples
    --------
    >>> compare([0, 0, 1, 1], [0, 0, 1, 2])["error-rate"]
    0.25
    """
    first, second = _common(a, b)
    return {name: float(measure(first, second)) for name, measure in _MEASURES.items()}


def distance(a: ArrayLike, b: ArrayLike, metric: str = "vi") -> float:
    """Return a distance of two partitions, on the objects that both label.

    Parameters
    ----------
    a : array of shape (objects,)
        One partition. -1 is a missing label.
    b : array of shape (objects,)
        The other partition.
    metric : str
        "vi" (in bits), "mirkin" and "van-dongen" are metrics. A similarity of `compare`, such as
        "rand", gives 1 minus its value.

    Returns
    -------
    float

    Examples
    --------
    >>> distance([0, 0, 1, 1], [0, 1, 0, 1], metric="vi")
    2.0
    """
    check_metric(metric, DISTANCES)
    value = float(_MEASURES[metric](*_common(a, b)))
    return 1 - value if metric in _SIMILARITIES else value


def check_metric(metric: str, choices: tuple[str, ...] = METRICS) -> None:
    if metric not in choices:
        raise InputError(f"metric must be one of {', '.join(choices)}, not {metric!r}")


def _common(a: ArrayLike, b: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    first = as_labels(a, "the first partition")
    second = as_labels(b, "the second partition", len(first))
    both = (first >= 0) & (second >= 0)
    if not both.any():
        raise InputError("the two partitions label no object in common")
    return first[both], second[both]


def _contingency(a: np.ndarray, b: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(a)), (a, b)))


def _metric(name: str) -> Measure:
    def measure(a: np.ndarray, b: np.ndarray) -> float:
        width = b.max() + 1
        cells, counts = np.unique(a * width + b, return_counts=True)
        ours, theirs = np.divmod(cells, width)
        (total,), _ = contingency_totals(ours, theirs, 1.0 * counts, np.zeros(width, int), 1, name)
        return total / len(a) if name == "vi" else total

    return measure


def _pair_share(own: float, only_a: float, only_b: float) -> Measure:
    """Return N11 over a weighted sum of N11, N10 and N01; 1 where there is no such pair."""

    def measure(a: np.ndarray, b: np.ndarray) -> float:
        (_, in_b), (in_a, both) = metrics.pair_confusion_matrix(a, b)
        whole = own * both + only_a * in_a + only_b * in_b
        return both / whole if whole else 1.0

    return measure


def _fowlkes_mallows(a: np.ndarray, b: np.ndarray) -> float:
    # scikit-learn gives 0 for two equal partitions into single objects.
    return metrics.fowlkes_mallows_score(a, b) if _MEASURES["mirkin"](a, b) else 1.0


def _unmatched_share(a: np.ndarray, b: np.ndarray) -> float:
    table = _contingency(a, b)
    # Every cluster gets a stand-in partner worth nothing, so that a full matching exists.
    gains = table.copy()
    gains.data += 1
    graph = sparse.hstack([gains, sparse.eye_array(table.shape[0])], format="csr")
    rows, columns = min_weight_full_bipartite_matching(graph, maximize=True)
    return (len(a) - graph[rows, columns].sum() + len(rows)) / len(a)


_SIMILARITIES: dict[str, Measure] = {
    "rand": metrics.rand_score,
    "adjusted-rand": metrics.adjusted_rand_score,
    "jaccard": _pair_share(1, 1, 1),
    "fowlkes-mallows": _fowlkes_mallows,
    "f-measure": _pair_share(1, 0.5, 0.5),
    "nmi": lambda a, b: metrics.normalized_mutual_info_score(a, b, average_method="geometric"),
}
_MEASURES: dict[str, Measure] = {
    **{name: _metric(name) for name in METRICS},
    "error-rate": _unmatched_share,
    "bgm": _unmatched_share,
    **_SIMILARITIES,
    "wallace-ab": _pair_share(1, 1, 0),
    "wallace-ba": _pair_share(1, 0, 1),
    "mi": lambda a, b: metrics.mutual_info_score(a, b) / np.log(2),
}
DISTANCES = (*METRICS, "error-rate", "bgm", *_SIMILARITIES)
