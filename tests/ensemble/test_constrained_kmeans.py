import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from fibseg import InputError
from fibseg.data.links import Links
from fibseg.ensemble._constrained_kmeans import cop_kmeans, copgb_kmeans, shortcut_distances
from fibseg.ensemble._metric_learning import learn_metric
from fibseg_samples.toys import make_toy


def true_links(classes, count, seed=0):
    pairs = np.random.default_rng(seed).integers(len(classes), size=(count, 2))
    same = classes[pairs[:, 0]] == classes[pairs[:, 1]]
    return {"must_link": pairs[same], "cannot_link": pairs[~same]}


def test_without_links_it_is_k_means():
    X, _ = make_toy("8D5K")
    expected = KMeans(5, n_init=10, random_state=0).fit_predict(X)
    assert adjusted_rand_score(expected, cop_kmeans(X, n_clusters=5)) == 1


@pytest.mark.parametrize("cluster", [cop_kmeans, copgb_kmeans])
@given(seed=st.integers(0, 999), k=st.integers(2, 4), count=st.integers(1, 80))
def test_no_link_is_violated_however_little_it_suits_the_data(cluster, seed, k, count):
    rng = np.random.default_rng(seed)
    X, links = rng.normal(size=(30, 2)), true_links(rng.integers(k, size=30), count, seed)
    labels = cluster(X, n_clusters=k, n_init=1, **links)
    assert labels.min() >= 0 and labels.max() < k
    assert all(labels[a] == labels[b] for a, b in links["must_link"])
    assert all(labels[a] != labels[b] for a, b in links["cannot_link"])
    backwards = {kind: pairs[::-1, ::-1] for kind, pairs in links.items()}
    assert np.array_equal(labels, cluster(X, n_clusters=k, n_init=1, **backwards))


def test_a_k_that_the_links_make_impossible_is_refused():
    with pytest.raises(InputError, match="cannot-links"):
        cop_kmeans(np.eye(5), n_clusters=2, cannot_link=[(0, 1), (1, 2), (0, 2)])


def test_a_dead_end_of_the_greedy_order_is_escaped():
    for seed in range(10):  # three-colourable, but three of them trap the greedy order
        rng = np.random.default_rng(seed)
        cannot = true_links(np.arange(24) % 3, 80, seed)["cannot_link"]
        labels = cop_kmeans(rng.normal(size=(24, 2)), n_clusters=3, n_init=1, cannot_link=cannot)
        assert set(labels) == {0, 1, 2} and all(labels[a] != labels[b] for a, b in cannot)


def test_must_links_are_shortcuts():
    X = np.random.default_rng(0).normal(size=(25, 2))
    must = [(0, 1), (1, 2), (5, 9), (7, 20)]
    graph = cdist(X, X)
    graph[tuple(np.transpose(must))] = 1e-7
    found = shortcut_distances(X, Links.from_pairs(must))
    assert np.allclose(found, shortest_path(graph, directed=False), atol=1e-5)


def test_copgb_carries_links_to_the_objects_around_them():
    X, classes = make_toy("half-rings")
    links = true_links(classes, 30)
    assert adjusted_rand_score(classes, cop_kmeans(X, n_clusters=2, **links)) < 0.6
    assert adjusted_rand_score(classes, copgb_kmeans(X, n_clusters=2, **links)) > 0.9


def test_copgb_refuses_past_its_limit():
    with pytest.raises(InputError, match="use COP-KMeans"):
        copgb_kmeans(np.zeros((5001, 1)), n_clusters=2)


@pytest.mark.parametrize("diagonal", [False, True])
def test_a_learnt_metric_ignores_a_misleading_attribute(diagonal):
    rng = np.random.default_rng(0)
    classes = np.arange(200) % 2
    X = np.c_[classes, 9 * (np.arange(200) < 100)] + rng.normal(0, 0.1, (200, 2))
    mapped = X @ learn_metric(X, diagonal=diagonal, **true_links(classes, 20))
    assert adjusted_rand_score(classes, cop_kmeans(X, n_clusters=2)) < 0.1
    assert adjusted_rand_score(classes, cop_kmeans(mapped, n_clusters=2)) == 1


def test_the_diagonal_metric_solves_the_constrained_problem():
    X, classes = make_toy("8D5K")
    links = true_links(classes, 2000)
    near, far = ((X[pairs[:, 0]] - X[pairs[:, 1]]) ** 2 for pairs in links.values())
    best = minimize(
        lambda weights: near.mean(axis=0) @ weights,
        np.ones(8),
        bounds=[(0, None)] * 8,
        constraints={"type": "eq", "fun": lambda weights: np.sqrt(far @ weights).mean() - 1},
        tol=1e-10,
    )
    weights = np.diag(learn_metric(X, diagonal=True, **links)) ** 2
    assert np.sqrt(far @ weights).mean() == pytest.approx(1, abs=1e-3)
    assert near.mean(axis=0) @ weights == pytest.approx(best.fun, rel=1e-3)
