"""Time and memory of the consensus functions on large ensembles.

Each run is a fresh process, so that its peak memory is its own. Times are processor time, and
ratios to scikit-learn's k-means on the one-hot labels of the same ensemble. Name methods as
arguments to run only those.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import OneHotEncoder

from benchmarks._common import print_table
from fibseg import ensemble

METHODS = ("boem", "eac-al", "mcla", "qmi", "voting", "mixture", "auto", "random-walker")
PEER = "k-means (scikit-learn, 5 starts)"
SMALL, LARGE, HUGE = 20_000, 200_000, 1_000_000
PARTITIONS, CLUSTERS, NOISE = 20, 10, 0.3


def noisy_ensemble(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return points in the plane, their true stripes, and partitions with some labels random."""
    rng = np.random.default_rng(0)
    points = rng.random((count, 2))
    truth = (points[:, 0] * CLUSTERS).astype(int)
    shape = count, PARTITIONS
    labels = np.where(rng.random(shape) < NOISE, rng.integers(CLUSTERS, size=shape), truth[:, None])
    return points, truth, np.stack([rng.permutation(CLUSTERS)[one] for one in labels.T], axis=1)


def _run(method: str, count: int) -> tuple[float, float]:
    points, truth, partitions = noisy_ensemble(count)
    graph = sparse.csr_array(kneighbors_graph(points, 8)) if method == "random-walker" else None
    start = time.process_time()
    if method == PEER:
        one_hot = OneHotEncoder().fit_transform(partitions)
        labels = KMeans(CLUSTERS, n_init=5, random_state=0).fit_predict(one_hot)
    else:
        labels = ensemble.consensus(partitions, method, n_clusters=CLUSTERS, graph=graph)
    return time.process_time() - start, adjusted_rand_score(truth, labels)


def _measure(method: str, count: int) -> tuple[float, float, float, float]:
    # The first run also loads the compiled code.
    small = float(np.median([_run(method, SMALL)[0] for _ in range(3)]))
    large, recovered = _run(method, count)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return small, large, recovered, peak / (1e9 if sys.platform == "darwin" else 1e6)


def main() -> None:
    methods = sys.argv[1:] or METHODS
    cases = [(name, LARGE) for name in (PEER, *methods)] + [("auto", HUGE)] * ("auto" in methods)
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        results = dict(zip(cases, pool.map(_measure, *zip(*cases, strict=True)), strict=True))
    peer = results[PEER, LARGE][1]
    header = ["Seconds", "Time / k-means", f"Time / time at {SMALL:,}", "Peak GB", "ARI"]
    print_table(
        ["Method", "Objects", *header],
        [
            [
                name,
                f"{count:,}",
                f"{large:.1f}",
                f"{large / peer:.1f}" if count == LARGE else "",
                f"{large / small:.1f}",
                f"{peak:.2f}",
                f"{recovered:.3f}",
            ]
            for (name, count), (small, large, recovered, peak) in results.items()
        ],
    )


if __name__ == "__main__":
    main()
