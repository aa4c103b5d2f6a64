"""The clustering algorithms that make an ensemble's partitions (thesis 2.3).

Each draws what its own parameters leave open, so that two runs on one table can differ.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn import cluster
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import ThreadpoolController

from fibseg._base.threads import core_count

_MAX_ROUNDS = 100
_MANY_CELLS = 500_000
_MIXTURE_SAMPLE = 10_000
_FULL_COVARIANCE_ATTRIBUTES = 100


class Algorithm(NamedTuple):
    """``sample`` is the most objects that it clusters itself; the rest follow their neighbour."""

    cluster: Callable[[np.ndarray, int, np.random.Generator], np.ndarray]
    sample: int | None = None

    def __call__(self, X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
        if k == 1:
            return np.zeros(len(X), np.int64)
        if self.sample is None or len(X) <= max(self.sample, k):
            return self.cluster(X, k, rng)
        chosen = X[rng.choice(len(X), max(self.sample, k), replace=False)]
        return KNeighborsClassifier(1).fit(chosen, self.cluster(chosen, k, rng)).predict(X)


def threads_for(table: np.ndarray) -> AbstractContextManager[object]:
    """Limit scikit-learn's threads. On a small table or a busy machine, they only wait for each
    other, which takes many times longer than the work. So do those of BLAS, on any table."""
    threads = 1 if table.size < _MANY_CELLS else core_count()
    return _thread_pools().limit(limits={"openmp": threads, "blas": 1})


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def _k_means(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    return cluster.KMeans(k, n_init=1, random_state=_seed(rng)).fit_predict(X)


def _mixture(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    # A floor on the variance keeps a component from collapsing onto one repeated value.
    floor = 1e-2 * X.var(axis=0).mean()
    shape = "full" if X.shape[1] <= _FULL_COVARIANCE_ATTRIBUTES else "diag"
    model = GaussianMixture(k, covariance_type=shape, reg_covar=floor, random_state=_seed(rng))
    return model.fit(X[rng.permutation(len(X))[: max(_MIXTURE_SAMPLE, k)]]).predict(X)


def _hierarchical(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    linkage = str(rng.choice(["ward", "average", "complete", "single"]))
    return cluster.AgglomerativeClustering(k, linkage=linkage).fit_predict(X)


def _gaussian_kernel(X: np.ndarray, width: float) -> np.ndarray:
    """``width`` is a share of the median distance."""
    squares = pdist(X, "sqeuclidean")
    scale = np.median(squares[squares > 0]) if squares.any() else 1
    return np.exp(-squareform(squares) / (2 * width**2 * scale))


def _spectral(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    if k >= len(X):
        return np.arange(len(X))
    neighbours = min(int(rng.integers(7, 16)), len(X))
    return cluster.SpectralClustering(
        k, affinity="nearest_neighbors", n_neighbors=neighbours, n_init=1, random_state=_seed(rng)
    ).fit_predict(X)


def _kernel_k_means(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    kernel = _gaussian_kernel(X, rng.uniform(0.3, 1))
    labels = kernel[:, cluster.kmeans_plusplus(X, k, random_state=_seed(rng))[1]].argmax(axis=1)
    for _ in range(_MAX_ROUNDS):
        members = labels[:, None] == np.unique(labels)
        shares = members / members.sum(axis=0)
        to_centres = kernel @ shares
        nearest = ((shares * to_centres).sum(axis=0) - 2 * to_centres).argmin(axis=1)
        if np.array_equal(nearest, labels):
            break
        labels = nearest
    return labels


def _search(run: Callable[[float], np.ndarray], k: int, steps: int = 8) -> np.ndarray:
    """Bisect a coarseness from 0 to 1 for the result whose cluster count is nearest to ``k``."""
    low, high, results = 0.0, 1.0, []
    for _ in range(steps):
        middle = (low + high) / 2
        labels = run(middle)
        count = len(np.unique(labels))
        results.append((abs(np.log(count / k)), labels))
        if count == k:
            break
        low, high = (middle, high) if count > k else (low, middle)
    return min(results, key=lambda result: result[0])[1]


def _mean_shift(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    radius = 2 * np.sqrt(X.var(axis=0).sum())
    seeds = X[rng.choice(len(X), min(len(X), 30 + 5 * k), replace=False)]
    return _search(
        lambda share: cluster.MeanShift(bandwidth=share * radius, seeds=seeds).fit_predict(X), k
    )


def _affinity_propagation(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    similarity = -squareform(pdist(X, "sqeuclidean"))
    # At this preference a second exemplar costs more than it can ever gain.
    one_cluster, seed = similarity.sum(axis=0).max(), _seed(rng)

    def run(coarseness: float) -> np.ndarray:
        return cluster.AffinityPropagation(
            affinity="precomputed",
            preference=one_cluster * 1e-3 ** (1 - coarseness),
            damping=0.9,
            convergence_iter=40,
            max_iter=300,
            random_state=seed,
        ).fit_predict(similarity)

    return _search(run, k).clip(min=0)


PLAIN = {
    "k-means": Algorithm(_k_means),
    "mixture": Algorithm(_mixture),
    "hierarchical": Algorithm(_hierarchical, 3000),
    "spectral": Algorithm(_spectral, 3000),
    "kernel-k-means": Algorithm(_kernel_k_means, 2000),
    "mean-shift": Algorithm(_mean_shift, 2000),
    "affinity-propagation": Algorithm(_affinity_propagation, 400),
}
