"""What sampling costs: the labels and neighbours beside the exact ones."""

from unittest import mock

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

import fibseg
from benchmarks._common import data_folder, print_table
from benchmarks._fibers import tracked
from fibseg.tracts.clustering import single
from fibseg.tracts.mcpd import distance_matrix, resample
from fibseg.tracts.neighbours import nearest


def main() -> None:
    real = tracked(30_000)
    sets = {"philips_32dir": real}
    for atlas in ("hcp1065", "hcp842"):
        sets[atlas] = fibseg.load_fibers(data_folder() / "bundles" / atlas / "fibers.tck")
    rows = []
    for name, fibers in sets.items():
        sample = fibers.take(np.random.default_rng(0).permutation(len(fibers))[:10_000])
        rows.append([name, *(f"{figure:.2f}" for figure in _average(sample))])
    header = ["10,000 fibers", "True neighbours found", "`average`", "Exact, 5% of fibers left out"]
    print_table(header, rows)
    rows = [_single(real, distance) for distance in ("min", "mean")]
    print_table(["`single`, 30,000 fibers", "T", "Agreement"], rows)


def _average(fibers: fibseg.Fibers) -> tuple[float, float, float]:
    curves = resample(fibers, 20)
    matrix = distance_matrix(curves)
    tenth = np.partition(matrix, 10, axis=1)[:, 10:11]
    recall = (nearest(curves, curves, 21)[1][:, 1:11] <= tenth).mean()
    exact, fewer = (
        fcluster(linkage(squareform(matrix[:count, :count]), "average"), 12, "distance")
        for count in (10_000, 9_500)
    )
    labels = fibseg.Segmentation(fibers, method="average", min_size=1).labels
    return recall, adjusted_rand_score(exact, labels), adjusted_rand_score(exact[:9_500], fewer)


def _single(fibers: fibseg.Fibers, distance: str) -> list[str]:
    with mock.patch.object(single, "EXACT_TREE", len(fibers)):
        exact = fibseg.Segmentation(fibers, method="single", distance=distance, min_size=1)
    agreement = adjusted_rand_score(
        exact.labels, fibseg.Segmentation(fibers, **exact.settings).labels
    )
    return [f"`{distance}`", f"{exact.threshold:g} mm", f"{agreement:.2f}"]


if __name__ == "__main__":
    main()
