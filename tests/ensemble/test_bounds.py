from itertools import combinations, permutations

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from fibseg import InputError, ensemble

METRICS = ["vi", "mirkin", "van-dongen"]


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", METRICS)
def test_no_bound_exceeds_the_brute_force_median(
    planted, every_partition, sums_by_definition, metric, weighted, missing
):
    candidates, tight = every_partition(6), 0
    for seed in range(15):
        count = 2 + seed % 5
        partitions = planted(6, count, noise=0.5, missing=missing, seed=seed)[0]
        weights = np.random.default_rng(seed).uniform(0.1, 3, count) if weighted else None
        sums = sums_by_definition(candidates, partitions, metric, weights)
        given = {"metric": metric, "weights": weights}
        median = candidates[sums.argmin()]
        assert ensemble.sum_of_distances(partitions, median, **given) == pytest.approx(sums.min())
        lp = ensemble.lower_bound(partitions, **given)
        assert ensemble.lower_bound(partitions, kind="pairing", **given) <= lp + 1e-7
        assert ensemble.lower_bound(partitions, epsilon=0.2, **given) <= lp + 1e-7
        assert lp <= sums.min() + 1e-7
        if metric == "mirkin":
            own = ensemble.lower_bound(partitions, kind="mirkin", **given)
            assert lp - 1e-7 <= own <= sums.min() + 1e-7
        gap = ensemble.deviation(partitions, median, **given)
        assert gap == pytest.approx(1 - lp / sums.min() if sums.min() else 0, abs=1e-7)
        tight += gap < 1e-7
    assert tight >= 2


@pytest.mark.parametrize("metric", METRICS)
def test_the_lp_bound_equals_its_dual_an_assignment(planted, metric):
    partitions = planted(noise=0.4, partitions=9)[0]
    between = ensemble.pairwise_distances(partitions, metric=metric)
    dual = between[linear_sum_assignment(between, maximize=True)].sum() / 2
    assert ensemble.lower_bound(partitions, metric=metric) == pytest.approx(dual)
    assert ensemble.lower_bound(partitions, metric, epsilon=0.25) == pytest.approx(dual / 1.25)


def test_the_quasi_metric_bound_holds_where_the_plain_one_would_not(every_partition):
    # 1 - F is Dice's distance between sets of pairs, whose epsilon is 1/2.
    partitions = np.array([[0, 0, 1, 2], [0, 1, 2, 2]]).T
    least = min(
        ensemble.sum_of_distances(partitions, labels, metric="f-measure")
        for labels in every_partition(4)
    )
    assert least < ensemble.distance(*partitions.T, metric="f-measure")
    for kind in ("lp", "pairing"):
        bound = ensemble.lower_bound(partitions, "f-measure", epsilon=0.5, kind=kind)
        assert bound == pytest.approx(least)
    with pytest.raises(InputError, match="breaks the triangle inequality"):
        ensemble.lower_bound(np.c_[partitions, [0, 0, 1, 1]], "f-measure", epsilon=0.1)


def test_a_whole_weight_repeats_its_partition(planted):
    partitions, weights = planted(noise=0.4, partitions=4)[0], [1, 3, 2, 0]
    repeated = np.repeat(partitions, weights, axis=1)
    for kind in ("lp", "mirkin"):
        bound = ensemble.lower_bound(partitions, "mirkin", weights=weights, kind=kind)
        assert bound == pytest.approx(ensemble.lower_bound(repeated, "mirkin", kind=kind))


def test_the_pairing_bound_is_the_best_pairing(planted):
    partitions = planted(noise=0.5, partitions=6)[0]
    between = ensemble.pairwise_distances(partitions)
    best = max(between[order[::2], order[1::2]].sum() for order in permutations(range(6)))
    assert ensemble.lower_bound(partitions, kind="pairing") == pytest.approx(best)


def test_the_lp_bound_can_exceed_the_pairing_bound():
    crossed = np.array([[0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 0]]).T
    assert ensemble.lower_bound(crossed, kind="pairing") == pytest.approx(2)
    assert ensemble.lower_bound(crossed) == pytest.approx(3)


def test_the_mirkin_bound_is_twice_the_minorities(planted):
    partitions = planted(25, 7, noise=0.3)[0]
    votes = np.array([(a == b).sum() for a, b in combinations(partitions, 2)])
    expected = 2 * np.minimum(votes, 7 - votes).sum()
    assert ensemble.lower_bound(partitions, "mirkin", kind="mirkin") == pytest.approx(expected)


def test_one_partition_or_equal_ones_have_the_bound_0():
    for kind in ("lp", "pairing", "mirkin"):
        assert ensemble.lower_bound([[0], [1], [1]], "mirkin", kind=kind) == 0
        assert ensemble.lower_bound([[0, 1], [1, 0], [1, 0]], "mirkin", kind=kind) == 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"metric": "rand"}, "one of vi, mirkin, van-dongen"),
        ({"kind": "mirkin"}, "metric='mirkin' only"),
        ({"kind": "best"}, "kind should be 'lp'"),
        ({"epsilon": -1}, "from 0 up"),
        ({"weights": [1, -1]}, "not negative"),
    ],
)
def test_bad_arguments_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        ensemble.lower_bound([[0, 0], [0, 1]], **given)


def test_a_result_with_gaps_has_no_deviation():
    with pytest.raises(InputError, match="labels every object"):
        ensemble.deviation([[0, 0], [0, 1], [1, 1]], [0, -1, 1])
