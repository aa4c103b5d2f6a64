"""The thesis's experiments. Each takes one set and a seed, and returns its figures by name."""

import csv
from collections import defaultdict
from collections.abc import Callable
from itertools import product

import numpy as np
from sklearn.preprocessing import scale

from benchmarks._common import data_folder
from fibseg import ensemble
from fibseg.ensemble.indices import validity_indices
from fibseg_samples.toys import TOYS, make_toy

Figures = dict[str, float]
METRICS = ("vi", "van-dongen", "mirkin")
COLUMNS = {  # the thesis's name: our method, and whether it is told K
    "BoK": ("bok", False),
    "BOEM": ("boem", False),
    "EAC-SL": ("eac-sl", True),
    "EAC-AL": ("eac-al", True),
    "HGPA": ("hgpa", True),
    "CSPA": ("cspa", True),
    "RW": ("random-walker", False),
    "RWfix": ("random-walker", True),
    "SoPDsa": ("sopd-annealing", False),
}
LINKED = ("EAC-SL", "EAC-AL", "BOEM", "SoPDsa")
POSTER = ("sdp", "cspa", "hgpa", "mcla")


def load(name: str) -> tuple[np.ndarray, np.ndarray, int]:
    if name in TOYS:
        table, classes = make_toy(name)
    else:
        with (data_folder() / "uci" / f"{name}.csv").open(newline="") as file:
            rows = np.array(list(csv.reader(file))[1:])
        table, classes = rows[:, :-1].astype(float), np.unique(rows[:, -1], return_inverse=True)[1]
    return scale(table), classes, int(classes.max()) + 1


def _error(labels: np.ndarray, truth: np.ndarray) -> float:
    return 100 * ensemble.distance(labels, truth, "error-rate")


def _k_means(X: np.ndarray, k: int, count: int, seed: int, **changes: object) -> np.ndarray:
    recipe = {"algorithms": "k-means", "max_clusters": k, "attributes": 0.7, "min_difference": 0}
    return ensemble.generate(
        X, n_partitions=count, n_clusters=k, random_state=seed, **(recipe | changes)
    )


def _column(
    column: str, partitions: np.ndarray, X: np.ndarray, k: int, **more: object
) -> np.ndarray:
    method, told = COLUMNS[column]
    return ensemble.consensus(partitions, method, n_clusters=k if told else None, X=X, **more)


def schemes(name: str, seed: int) -> Figures:
    """Chapters 4 and 7: the mean over the ten recipes of section 2.3.

    Each takes one of the four ensemble sizes, so four seeds in a row cover all 40 schemes.
    """
    X, truth, k = load(name)
    found = defaultdict(list)
    for number, (share, most) in enumerate(product((0.3, 0.5, 0.7, 0.9, 1), (k, 2 * k))):
        size = 10 * (1 + (seed + number + number // 4) % 4)
        partitions = _k_means(X, k, size, 10 * seed + number, attributes=share, max_clusters=most)
        for column in COLUMNS:
            labels = _column(column, partitions, X, k, random_state=seed)
            found[f"error {column}"].append(_error(labels, truth))
            found[f"vi {column}"].append(ensemble.distance(labels, truth, "vi"))
    return {key: float(np.mean(values)) for key, values in found.items()}


def bounds(name: str, seed: int) -> Figures:
    """Chapter 5: sums of distances and their bounds, plain and weighted."""
    X, _, k = load(name)
    partitions = _k_means(X, k, 10, seed)
    apart = np.array([validity_indices(X, labels)[0] for labels in partitions.T])
    found = {"mirkin bound": ensemble.lower_bound(partitions, "mirkin", kind="mirkin")}
    for kind, weights in (("plain", None), ("weighted", apart / apart.sum())):
        results = {
            c: _column(c, partitions, X, k, weights=weights) for c in ("RW", "EAC-SL", "EAC-AL")
        }
        results["auto"] = ensemble.consensus(partitions, X=X, weights=weights)
        for metric in METRICS:
            per = len(X) if metric == "van-dongen" else 1  # as the thesis prints it
            found[f"{kind} {metric}"] = (
                ensemble.lower_bound(partitions, metric, weights=weights) / per
            )
            for column, labels in results.items():
                total = ensemble.sum_of_distances(
                    partitions, labels, metric=metric, weights=weights
                )
                found[f"{kind} {metric} {column}"] = total / per
    return found


def links(name: str, seed: int) -> Figures:
    """Chapter 9: links in the generation, in the consensus, or in both."""
    X, truth, k = load(name)
    count = round(0.1 * len(X))
    must, cannot = ensemble.draw_links(truth, n_must=count, n_cannot=count, X=X, random_state=seed)
    given = {"must_link": must, "cannot_link": cannot}
    plain = _k_means(X, k, 20, seed)
    linked = _k_means(X, k, 20, seed, algorithms="cop-kmeans", **given)
    found = {
        "CE": np.mean([_error(_column(c, plain, X, k), truth) for c in list(COLUMNS)[:6]]),
        "cop-KM": np.mean([_error(labels, truth) for labels in linked.T]),
    }
    cases = {"9.4": (linked, {}), "9.5": (plain, given), "9.6": (linked, given)}
    for (table, (partitions, used)), column in product(cases.items(), LINKED):
        labels = ensemble.consensus(partitions, COLUMNS[column][0], n_clusters=k, **used)
        found[f"{table} {column}"] = _error(labels, truth)
        broken = sum(labels[a] != labels[b] for a, b in must)
        broken += sum(labels[a] == labels[b] for a, b in cannot)
        found[f"{table} {column} broken"] = 100 * broken / (2 * count)
    return {key: float(value) for key, value in found.items()}


def poster(name: str, seed: int) -> Figures:
    """The SDP against the algorithms that it combines, and against Strehl and Ghosh's methods."""
    X, truth, k = load(name)
    partitions = _k_means(X, k, 7, seed, algorithms="mixed", attributes=1)
    errors = [_error(labels, truth) for labels in partitions.T]
    found = {"best": min(errors), "mean": float(np.mean(errors)), "worst": max(errors)}
    for method in POSTER:
        labels = ensemble.consensus(partitions, method, n_clusters=k, random_state=seed)
        found[method] = _error(labels, truth)
        found[f"anmi {method}"] = ensemble.anmi(partitions, labels)
    return found


def defaults(name: str, seed: int) -> Figures:
    """What a user gets who gives only the table and K."""
    X, truth, k = load(name)
    partitions = ensemble.generate(X, n_clusters=k, random_state=seed)
    results = {
        "one cluster": np.zeros(len(X)),
        "k-means": _k_means(X, k, 1, seed, attributes=1)[:, 0],
    }
    for method in ensemble.methods():
        if method != "sdp":  # most sets are over its limit
            results[method] = ensemble.consensus(partitions, method, n_clusters=k, X=X)
    results["auto without X"] = ensemble.consensus(partitions, n_clusters=k)
    found = {}
    for method, labels in results.items():
        found[f"error {method}"] = _error(labels, truth)
        found[f"ari {method}"] = 1 - ensemble.distance(labels, truth, "adjusted-rand")
    return found


Experiment = Callable[[str, int], Figures]
