"""Generation and consensus in one scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from fibseg.ensemble._combine import combine
from fibseg.ensemble._subgroups import natural_count
from fibseg.ensemble._table import Pairs
from fibseg.ensemble.generation import generate
from fibseg.ensemble.trust import stability


class ConsensusClustering(ClusterMixin, BaseEstimator):
    """Cluster a table in many ways and combine the partitions, as a scikit-learn estimator.

    After `fit` it has ``labels_``, ``stability_``, ``n_clusters_``, ``partitions_``, ``method_``
    and ``reason_``.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters of the result. By default the method chooses.
    method : str
        The consensus function, one of `methods`.
    n_partitions : int
        How many partitions to make.
    algorithms : str or sequence of str, optional
        Algorithms that take turns; "mixed" stands for all that suit. The default is k-means and
        Gaussian mixtures or, with links, the constrained algorithms.
    generation : dict, optional
        Further keywords of `generate`.
    options : dict, optional
        Options of the method.
    random_state : int or None
        The seed.

    Examples
    --------
    >>> ConsensusClustering(2).fit_predict([[0, 0], [0, 1], [1, 0], [9, 9], [9, 8]])
    array([0, 0, 0, 1, 1])
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        method: str = "auto",
        n_partitions: int = 30,
        algorithms: str | Sequence[str] | None = None,
        generation: dict[str, Any] | None = None,
        options: dict[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.n_partitions = n_partitions
        self.algorithms = algorithms
        self.generation = generation
        self.options = options
        self.random_state = random_state

    def fit(
        self, X: ArrayLike, y: Any = None, *, must_link: Pairs = (), cannot_link: Pairs = ()
    ) -> "ConsensusClustering":
        """Cluster the rows of ``X``; links hold in both steps. ``y`` is ignored."""
        table = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        seed = self.random_state
        if not isinstance(seed, int):
            seed = int(check_random_state(seed).randint(2**31 - 1))
        both: dict[str, Any] = {
            "n_clusters": self.n_clusters,
            "must_link": list(must_link),
            "cannot_link": list(cannot_link),
            "random_state": seed,
        }
        recipe = {"n_partitions": self.n_partitions, "algorithms": self.algorithms}
        self.partitions_ = generate(table, **{**both, **recipe, **(self.generation or {})})
        if self.n_clusters is None and self.method == "auto":
            both["n_clusters"] = natural_count(self.partitions_, **both)
        result = combine(self.partitions_, self.method, X=table, **both, **(self.options or {}))
        self.labels_, self.method_, self.reason_ = result.labels, result.method, result.reason
        self.stability_ = stability(self.partitions_, result.labels)
        self.n_clusters_ = int(result.labels.max()) + 1
        return self
