import warnings
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score

from fibseg import FibsegWarning, InputError, LinkConflict, ensemble

LINKED = [name for name in ensemble.methods() if ensemble.describe(name).takes_links]


def keeps(labels, must, cannot):
    return all(labels[a] == labels[b] >= 0 for a, b in must) and all(
        labels[a] != labels[b] for a, b in cannot
    )


def test_the_methods_of_chapter_9_take_links():
    named = "boem annealing eac-sl eac-al sopd-boem sopd-annealing random-walker auto"
    assert set(named.split()) <= set(LINKED)


@pytest.mark.parametrize("method", LINKED)
def test_no_link_is_broken_however_much_the_ensemble_objects(planted, method):
    quick = {"population": 4} if method == "genetic" else {}
    for seed in range(16):
        rng = np.random.default_rng(seed)
        partitions, _, X = planted(20, 2 + seed % 4, noise=0.2, missing=0.2 * (seed % 2), seed=seed)
        k = 2 + seed % 3
        contrary = rng.permutation(20) % k
        must, cannot = ensemble.draw_links(
            contrary, n_must=seed % 6, n_cannot=3 * seed, random_state=seed
        )
        for asked in (k, None):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", FibsegWarning)
                labels, reordered = (
                    ensemble.consensus(
                        partitions,
                        method,
                        n_clusters=asked,
                        X=X,
                        must_link=m,
                        cannot_link=c,
                        **quick,
                    )
                    for m, c in (
                        (must, cannot),
                        (must[::-1], [pair[::-1] for pair in cannot[::-1]]),
                    )
                )
            assert keeps(labels, must, cannot)
            assert set(labels) - {-1} == set(range(asked or labels.max() + 1))
            assert np.array_equal(labels, reordered)


@pytest.mark.parametrize("method", LINKED)
def test_true_links_leave_a_right_result_right(planted, method):
    partitions, truth, X = planted(partitions=20)
    must, cannot = ensemble.draw_links(truth, n_must=10, n_cannot=10)
    for k in (3, None):
        labels = ensemble.consensus(
            partitions, method, n_clusters=k, X=X, must_link=must, cannot_link=cannot
        )
        assert adjusted_rand_score(truth, labels) == 1


@pytest.mark.parametrize("method", LINKED)
def test_a_cannot_link_parts_objects_that_no_partition_does(method):
    labels = ensemble.consensus(np.zeros((6, 3), int), method, cannot_link=[(0, 5)])
    assert labels[0] != labels[5]


def test_k_is_refused_exactly_when_no_partition_can_keep_the_links(planted, every_partition):
    partitions, candidates, refused = planted(7, 9, noise=0.9)[0], every_partition(7), 0
    pairs = np.array(list(combinations(range(7), 2)))
    for seed in range(40):
        rng = np.random.default_rng(seed)
        cannot, k = pairs[rng.random(len(pairs)) < 0.5], 2 + seed % 3
        kept = (candidates[:, cannot[:, 0]] != candidates[:, cannot[:, 1]]).all(axis=1)
        given = {"method": LINKED[seed % len(LINKED)], "n_clusters": k, "cannot_link": cannot}
        if (candidates[kept].max(axis=1) == k - 1).any():
            assert keeps(ensemble.consensus(partitions, **given), [], cannot)
        else:
            refused += 1
            with pytest.raises(InputError, match=f"cannot-links make n_clusters={k} impossible"):
                ensemble.consensus(partitions, **given)
    assert 5 < refused < 35


@pytest.mark.parametrize(("method", "between"), [("eac-sl", np.min), ("eac-al", np.mean)])
def test_linkage_equals_algorithm_9_6(planted, method, between):
    partitions, truth, _ = planted(18, 30, noise=0.8)
    weights = np.random.default_rng(0).uniform(0.5, 2, 30)
    must, cannot = [(0, 1), (1, 7), (3, 5)], ensemble.draw_links(truth, n_must=0, n_cannot=5)[1]
    cannot = [pair for pair in cannot if pair not in ensemble.closure(must)[0]]
    apart = squareform(pdist(partitions, "hamming", w=weights))
    labels = np.arange(18)
    for a, b in must:
        labels[labels == labels[b]] = labels[a]
    while len(set(labels)) > 4:
        merges = [
            (between(apart[np.ix_(labels == a, labels == b)]), a, b)
            for a, b in combinations(set(labels), 2)
            if keeps(np.where(labels == b, a, labels), must, cannot)
        ]
        _, a, b = min(merges)
        labels[labels == b] = a
        given = {"must_link": must, "cannot_link": cannot, "n_clusters": len(set(labels))}
        found = ensemble.consensus(partitions, method, weights=weights, **given)
        assert adjusted_rand_score(labels, found) == 1


def test_links_hold_outside_the_sample(planted):
    partitions, truth, _ = planted(600, noise=0.3)
    must, cannot = ensemble.draw_links(np.roll(truth // 2, 1) + truth % 2, n_must=20, n_cannot=20)
    labels = ensemble.consensus(
        partitions, "eac-al", n_clusters=3, must_link=must, cannot_link=cannot, sample=50
    )
    assert keeps(labels, must, cannot)
    assert adjusted_rand_score(truth, labels) > 0.8


@pytest.mark.parametrize("method", sorted(set(ensemble.methods()) - set(LINKED)))
def test_a_method_that_cannot_take_links_says_so(planted, method):
    with pytest.raises(InputError, match=f"{method} cannot take links; use one of boem"):
        ensemble.consensus(planted()[0], method, n_clusters=3, must_link=[(0, 1)])


def test_impossible_links_are_refused():
    partitions = np.c_[[0, 1, 2], [0, 1, 2]]
    with pytest.raises(LinkConflict, match=r"must-link\(0, 1\)"):
        ensemble.consensus(partitions, must_link=[(0, 1), (1, 2)], cannot_link=[(0, 2)])
    with pytest.raises(InputError, match="must-links tell only 2 groups"):
        ensemble.consensus(partitions, n_clusters=3, must_link=[(0, 1)])
    with pytest.raises(InputError, match="n_clusters=1 impossible"):
        ensemble.consensus(partitions, n_clusters=1, cannot_link=[(0, 1)])
    with pytest.raises(InputError, match="no object 3"):
        ensemble.consensus(partitions, must_link=[(0, 3)])
