from itertools import combinations, permutations

import numpy as np
import pytest
from sklearn.metrics import normalized_mutual_info_score

from fibseg import InputError, ensemble

METRICS = ["vi", "mirkin", "van-dongen"]


@pytest.mark.parametrize("seed", range(8))
def test_measures_equal_their_definitions(seed, by_definition):
    rng = np.random.default_rng(seed)
    a, b = rng.integers(3, size=25), rng.integers(4, size=25)
    kinds = [(a[i] == a[j], b[i] == b[j]) for i, j in combinations(range(25), 2)]
    n11, n10, n01, n00 = (kinds.count(kind) for kind in [(1, 1), (1, 0), (0, 1), (0, 0)])
    chance = (n11 + n10) * (n11 + n01) / len(kinds)
    entropy_a, entropy_b = (by_definition(np.zeros(25), labels, "vi")[0] for labels in (a, b))
    mi = (entropy_a + entropy_b - by_definition(a, b, "vi")[0]) / 2
    error = min((np.array(names)[a] != b).mean() for names in permutations(range(4)))
    assert ensemble.compare(a, b) == pytest.approx(
        {
            **{metric: by_definition(a, b, metric)[0] for metric in METRICS},
            "rand": (n11 + n00) / len(kinds),
            "adjusted-rand": (n11 - chance) / (n11 + (n10 + n01) / 2 - chance),
            "jaccard": n11 / (n11 + n10 + n01),
            "wallace-ab": n11 / (n11 + n10),
            "wallace-ba": n11 / (n11 + n01),
            "fowlkes-mallows": n11 / np.sqrt((n11 + n10) * (n11 + n01)),
            "f-measure": 2 / ((n11 + n10) / n11 + (n11 + n01) / n11),
            "error-rate": error,
            "bgm": error,
            "mi": mi,
            "nmi": mi / np.sqrt(entropy_a * entropy_b),
        }
    )
    assert ensemble.distance(a, b, metric="mirkin") == 2 * (n10 + n01)
    assert ensemble.distance(b, a, metric="error-rate") == pytest.approx(error)
    assert ensemble.distance(a, b, metric="jaccard") == pytest.approx(1 - n11 / (n11 + n10 + n01))


@pytest.mark.parametrize("labels", [[0], [0, 0, 0], [0, 1, 2], [5, 5, 9, 1, 1]])
def test_a_partition_is_at_no_distance_from_itself_renamed(labels):
    renamed = [f"cluster {9 - label}" for label in labels]
    for metric in set(ensemble.compare(labels, labels)) - {"mi", "wallace-ab", "wallace-ba"}:
        assert ensemble.distance(labels, renamed, metric=metric) == pytest.approx(0), metric


@pytest.mark.parametrize("gap", [-1, np.nan, None])
def test_objects_with_a_missing_label_are_left_out(gap):
    found = ensemble.compare([0, 0, 1, 1, gap, 1], [0, 1, 1, 1, 0, gap])
    assert found == ensemble.compare([0, 0, 1, 1], [0, 1, 1, 1])


def test_many_clusters_need_no_dense_table():
    alone = np.arange(12_000)
    assert ensemble.distance(alone, alone // 2, metric="vi") == pytest.approx(1)
    assert ensemble.distance(alone, alone // 2, metric="error-rate") == 0.5


@pytest.mark.parametrize(
    ("a", "b", "metric", "message"),
    [
        ([0, 1], [0, 1, 1], "vi", "3 labels for 2 objects"),
        ([0, -1], [-1, 0], "vi", "no object in common"),
        ([0.5, 1], [0, 1], "vi", "whole numbers"),
        ([-2, 1], [0, 1], "vi", "holds -2"),
        ([0, 1], [0, 1], "euclidean", "one of vi, mirkin"),
    ],
)
def test_bad_input_is_refused(a, b, metric, message):
    with pytest.raises(InputError, match=message):
        ensemble.distance(a, b, metric=metric)


def test_coassociation_counts_the_partitions_that_label_both():
    partitions = [[0, 0, 0], [0, 1, -1], [1, 0, 0], [-1, -1, 0]]
    expected = [[1, 1 / 3, 5 / 6, 1], [1 / 3, 1, 0, 0], [5 / 6, 0, 1, 1], [1, 0, 1, 1]]
    assert np.allclose(ensemble.coassociation(partitions, weights=[1, 2, 3]), expected)


@pytest.mark.parametrize("metric", [*METRICS, "rand"])
def test_pairwise_distances_and_variability(planted, metric):
    partitions = planted(30, 5, noise=0.4, missing=0.2)[0]
    each = [ensemble.distance(a, b, metric=metric) for a, b in combinations(partitions.T, 2)]
    matrix = ensemble.pairwise_distances(partitions, metric=metric)
    assert np.allclose(matrix[np.triu_indices(5, 1)], each)
    assert np.array_equal(matrix, matrix.T)
    assert ensemble.variability(partitions, metric=metric) == pytest.approx(np.mean(each))


def test_anmi_is_the_mean_nmi(planted):
    partitions, truth, _ = planted(noise=0.4)
    each = [
        normalized_mutual_info_score(truth, p, average_method="geometric") for p in partitions.T
    ]
    assert ensemble.anmi(partitions, truth) == pytest.approx(np.mean(each))
    assert ensemble.anmi(partitions, truth, weights=np.eye(12)[3]) == pytest.approx(each[3])


def test_acc_of_a_worked_example():
    # The clusters are worth 1 - 4/6 and 1 - 2/6 an object.
    labels, partition = [0, 0, 0, 0, 1, 1], [0, 0, 1, 1, 1, 2]
    expected = (2 * 1 / 3 + max(2 * 1 / 3, 2 / 3) + 2 / 3) / 6
    assert ensemble.acc(np.c_[partition], labels) == pytest.approx(expected)


@pytest.mark.parametrize("count", [4, 6])
@pytest.mark.parametrize("metric", METRICS)
def test_sopd_index_is_the_least_over_all_pairings(planted, metric, count):
    partitions, truth, _ = planted(20, count, noise=0.5)
    between = ensemble.pairwise_distances(partitions, metric=metric)
    away = [ensemble.distance(truth, labels, metric=metric) for labels in partitions.T]
    least = min(
        np.mean([abs(between[i, j] - away[i] - away[j]) for i, j in np.reshape(order, (-1, 2))])
        for order in permutations(range(count))
    )
    assert ensemble.sopd_index(partitions, truth, metric=metric) == pytest.approx(least)
