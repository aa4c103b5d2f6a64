"""How good the partitions of `generate` are: ``python -m benchmarks.generation``."""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits

from benchmarks._common import data_folder, print_table
from fibseg import FibsegWarning, ensemble
from fibseg.io.partitions import load_table
from fibseg_samples.toys import TOYS, make_toy

SEEDS = range(3)
LINKS = 20  # of each kind

Set = tuple[np.ndarray, np.ndarray]


def uci_sets() -> Iterator[Set]:
    for path in sorted((data_folder() / "uci").glob("*.csv")):
        table = load_table(path, is_data=True)
        yield table.values, np.asarray(table.truth)


def true_links(truth: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    pairs = np.random.default_rng(seed).integers(len(truth), size=(100 * LINKS, 2))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    same = truth[pairs[:, 0]] == truth[pairs[:, 1]]
    return {"must_link": pairs[same][:LINKS], "cannot_link": pairs[~same][:LINKS]}


def mean_error(sets: list[Set], algorithms: str | None, linked: bool) -> str:
    errors = []
    for X, truth in sets:
        for seed in SEEDS:
            given = {"n_clusters": len(set(truth)), "random_state": seed}
            given |= true_links(truth, seed) if linked else {}
            partitions = ensemble.generate(X, algorithms=algorithms, **given)
            labels = ensemble.consensus(partitions, "eac-al", **given)
            errors.append(ensemble.distance(labels, truth, "error-rate"))
    return f"{100 * np.mean(errors):.1f}"


def main() -> None:
    warnings.simplefilter("ignore", FibsegWarning)
    groups = {
        "16 UCI sets": list(uci_sets()),
        "6 toy sets": [make_toy(name) for name in TOYS],
        "Digits": [load_digits(return_X_y=True)],
        "Diagnostic breast cancer": [load_breast_cancer(return_X_y=True)],
    }
    recipes = (("k-means", False), (None, False), ("cop-kmeans", True), (None, True))
    print_table(
        ["Links", "Algorithms", *groups],
        (
            [2 * LINKS * linked, name or "default"]
            + [mean_error(sets, name, linked) for sets in groups.values()]
            for name, linked in recipes
        ),
    )


if __name__ == "__main__":
    main()
