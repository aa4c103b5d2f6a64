"""A small cluster is neither filled with strays nor given up for a large one."""

import numpy as np
import pytest

from fibseg import ensemble


def with_unanimous_five(planted, count, noise):
    partitions, truth, _ = planted(count, 10, noise=noise)
    partitions[:5], truth[:5] = 3, 3
    return partitions, truth


@pytest.mark.parametrize("k", [4, None])
@pytest.mark.parametrize("method", ["auto", "boem"])
def test_heavy_noise_adds_nothing_to_a_unanimous_cluster(planted, method, k):
    partitions, truth = with_unanimous_five(planted, 600, 0.45)
    labels = ensemble.consensus(partitions, method, n_clusters=k)
    assert np.flatnonzero(labels == labels[0]).tolist() == [0, 1, 2, 3, 4]
    assert ensemble.distance(labels, truth, "error-rate") < 0.05


def test_uneven_clusters_keep_their_sizes_and_links_in_heavy_noise():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2], [540, 45, 15])
    wrong = rng.random((600, 20)) < 0.5
    partitions = np.where(wrong, rng.integers(3, size=wrong.shape), truth[:, None])
    result = ensemble.combine(partitions, n_clusters=3, must_link=[(0, 599)], cannot_link=[(1, 2)])
    assert result.labels[0] == result.labels[599] and result.labels[1] != result.labels[2]
    assert (result.labels != truth).mean() < 0.03 and "mixture model" in result.reason
    plain = ensemble.consensus(partitions, "boem", n_clusters=3, metric="mirkin")
    assert ensemble.distance(plain, truth, "error-rate") > 0.1


def test_it_is_not_given_up_to_split_a_large_cluster(planted):
    partitions, truth = with_unanimous_five(planted, 300, 0)
    partitions[150:, :7] += 4 * (truth[150:, None] == 0)
    given = {"n_clusters": 4, "must_link": [(0, 1), (6, 9)], "cannot_link": [(0, 7), (7, 8)]}
    median = ensemble.consensus(partitions, metric="vi", **given)
    assert (median == median[0]).sum() > 5
    result = ensemble.combine(partitions, **given)
    assert ensemble.distance(result.labels, truth) == 0 and "all partitions agree" in result.reason


def test_links_and_a_smaller_k_overrule_it(planted):
    partitions, truth = with_unanimous_five(planted, 300, 0.1)
    labels = ensemble.consensus(partitions, n_clusters=3)
    assert ensemble.distance(labels[5:], truth[5:]) == 0
    assert len(set(ensemble.consensus(partitions, n_clusters=4, must_link=[(0, 9)])[[0, 9]])) == 1
    assert len(set(ensemble.consensus(partitions, n_clusters=4, cannot_link=[(0, 1)])[:2])) == 2


def test_a_sample_does_not_lose_it(planted):
    partitions, _ = with_unanimous_five(planted, 3000, 0.3)
    labels = ensemble.consensus(partitions, "eac-al", n_clusters=4, sample=50)
    assert np.flatnonzero(labels == labels[0]).tolist() == [0, 1, 2, 3, 4]
