"""Each consensus function is the algorithm of its name."""

import csv
from itertools import combinations

import numpy as np
import pytest
import scs
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from fibseg import FibsegWarning, InputError, ensemble
from fibseg.ensemble._consensus import factors
from fibseg.ensemble._consensus.factors import relax
from fibseg.ensemble.units import Units


def same(a, b):
    return adjusted_rand_score(a, b) == 1


def one_hot(partitions):
    return np.hstack([column[:, None] == np.unique(column) for column in partitions.T]) * 1.0


def explained(partitions, labels):
    """tr(BZ) of the poster, which is also the category utility but for constants."""
    members = one_hot(labels[:, None])
    return (np.square(members.T @ one_hot(partitions)).sum(axis=1) / members.sum(axis=0)).sum()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("method", "kind"), [("eac-al", "average"), ("eac-sl", "single")])
def test_evidence_accumulation_equals_scipy(planted, method, kind, seed):
    rng = np.random.default_rng(seed)
    partitions = planted(40, 30, noise=0.7, seed=seed)[0][rng.integers(40, size=70)]
    weights = rng.uniform(0.5, 2, 30)  # no ties
    tree = linkage(pdist(partitions, "hamming", w=weights), kind)
    for k in (2, 3, 7, 15):
        labels = ensemble.consensus(partitions, method, n_clusters=k, weights=weights)
        assert same(labels, fcluster(tree, k, "maxclust"))


@pytest.mark.parametrize("metric", ["vi", "mirkin", "van-dongen"])
def test_bok_is_the_set_median(planted, sums_by_definition, metric):
    partitions = planted(30, 9, noise=0.4)[0]
    best = partitions[:, sums_by_definition(partitions.T, partitions, metric).argmin()]
    assert same(ensemble.consensus(partitions, "bok", metric=metric), best)


def test_bok_warns_when_no_member_has_k_clusters(planted):
    with pytest.warns(FibsegWarning, match="no partition has 2 clusters"):
        assert ensemble.consensus(planted()[0], "bok", n_clusters=2).max() == 1


@pytest.mark.parametrize("metric", ["vi", "mirkin"])
def test_no_single_move_improves_boem(planted, sums_by_definition, metric):
    partitions = planted(24, 5, noise=0.45, missing=0.1)[0]
    weights = np.array([1, 2, 0.5, 1, 3])
    labels = ensemble.consensus(partitions, "boem", metric=metric, weights=weights)
    moves = [np.where(np.arange(24) == i, k, labels) for i in range(24) for k in range(25)]
    sums = sums_by_definition(np.array([labels, *moves]), partitions, metric, weights)
    assert sums[0] <= sums.min() + 1e-9


@pytest.mark.parametrize("metric", ["vi", "mirkin"])
@pytest.mark.parametrize("method", ["annealing", "genetic", "sopd-annealing", "auto"])
def test_the_global_searches_reach_the_brute_force_median(
    planted, every_partition, sums_by_definition, method, metric
):
    candidates, hits = every_partition(7), 0
    for seed in range(10):
        partitions, k = planted(7, 6, noise=0.6, seed=seed)[0], (None, 3)[seed % 2]
        allowed = candidates if k is None else candidates[candidates.max(axis=1) == k - 1]
        labels = ensemble.consensus(partitions, method, n_clusters=k, metric=metric)
        sums = sums_by_definition(np.r_[labels[None], allowed], partitions, metric)
        hits += sums[0] <= sums.min() + 1e-9
    assert hits >= 9


def test_annealing_and_breeding_leave_the_local_optimum_of_boem(planted):
    partitions = planted(60, 8, k=6, noise=0.8)[0]
    local, *searched = (
        ensemble.sum_of_distances(
            partitions,
            ensemble.consensus(partitions, method, n_clusters=6, metric="mirkin"),
            metric="mirkin",
        )
        for method in ("boem", "annealing", "genetic")
    )
    assert max(searched) < local


def test_sopd_leaves_out_the_unpaired_partition(planted):
    for seed in range(5):
        partitions = planted(40, 3, noise=0.5, seed=seed)[0]
        between = ensemble.pairwise_distances(partitions, metric="mirkin")
        pair = list(max(combinations(range(3), 2), key=between.__getitem__))
        labels = ensemble.consensus(partitions, "sopd-boem", metric="mirkin")
        assert ensemble.sopd_index(partitions, labels, metric="mirkin") == 0
        assert same(labels, ensemble.consensus(partitions[:, pair], "boem", metric="mirkin"))


def test_wpck_maximises_its_kernel(planted, every_partition):
    def unit_vectors(rows):
        joined = (rows[:, :, None] == rows[:, None]).reshape(len(rows), -1)
        return joined / np.linalg.norm(joined, axis=1, keepdims=True)

    for seed in range(5):
        partitions = planted(7, 5, noise=0.5, seed=seed)[0]
        tried = np.r_[ensemble.consensus(partitions, "wpck")[None], every_partition(7)]
        values = unit_vectors(tried) @ unit_vectors(partitions.T).sum(axis=0)
        assert values[0] == pytest.approx(values.max())


def test_wpck_trusts_the_partitions_that_are_typical_on_the_data():
    rows, columns = np.divmod(np.arange(36), 6)
    partitions = np.c_[rows // 3, columns // 3, (rows + columns) % 2]
    weights = [1.05, 1, 0.5]
    X = np.c_[3.0 * rows, 2.0 * columns]
    assert same(ensemble.consensus(partitions, "wpck", n_clusters=2, weights=weights), rows // 3)
    with_data = ensemble.consensus(partitions, "wpck", n_clusters=2, weights=weights, X=X)
    assert same(with_data, columns // 3)


@pytest.mark.parametrize("seed", range(4))
def test_the_sdp_bounds_every_rounding_and_qmi_finds_the_best(planted, every_partition, seed):
    partitions = planted(6, 5, noise=0.5, seed=seed)[0][[0, 1, 2, 3, 4, 5, 5]]
    candidates = every_partition(7)
    best = max(explained(partitions, row) for row in candidates[candidates.max(axis=1) == 2])
    units = Units.gather(partitions.astype(np.int32), np.ones(5))[0]
    optimum, z = relax(units, 3, 1e-7)
    assert best - 1e-4 <= 5 * optimum <= 1.03 * best
    assert np.trace(z) == pytest.approx(3)
    assert np.allclose(z @ np.sqrt(units.sizes), np.sqrt(units.sizes), atol=1e-5)
    assert min(z.min(), np.linalg.eigvalsh(z).min()) > -1e-5
    for method, options in (("sdp", {}), ("qmi", {"starts": 30})):
        labels = ensemble.consensus(partitions, method, n_clusters=3, **options)
        assert explained(partitions, labels) == pytest.approx(best)


def test_ctrl_c_inside_the_solver_interrupts_the_sdp(planted, monkeypatch):
    monkeypatch.setattr(scs.SCS, "solve", lambda _: {"info": {"status_val": -5}})
    with pytest.raises(KeyboardInterrupt):
        ensemble.consensus(planted(20)[0], "sdp", n_clusters=2)


def test_an_unsolved_sdp_is_not_rounded(planted, monkeypatch):
    monkeypatch.setattr(factors, "_SOLVER_STEPS", 1)
    with pytest.raises(InputError, match="did not reach tolerance=1e-09; raise it"):
        ensemble.consensus(planted(20, noise=0.8)[0], "sdp", n_clusters=2, tolerance=1e-9)


def test_hgpa_and_mcla_on_the_example_of_strehl_and_ghosh():
    partitions = np.array(
        [
            [1, 1, 1, 2, 2, 3, 3],
            [2, 2, 2, 3, 3, 1, 1],
            [1, 1, 2, 2, 3, 3, 3],
            [1, 2, -1, 1, 2, -1, -1],
        ]
    ).T
    for method in ("hgpa", "mcla"):
        assert same(ensemble.consensus(partitions, method, n_clusters=3), partitions[:, 0]), method


def test_cspa_finds_the_least_balanced_cut(planted, every_partition):
    partitions = planted(8, 15, noise=0.7)[0]
    halves = [row for row in every_partition(8) if np.bincount(row).tolist() == [4, 4]]
    together = 1 - pdist(partitions, "hamming")
    labels = ensemble.consensus(partitions, "cspa", n_clusters=2)
    cuts = [together @ pdist(row[:, None], "hamming") for row in (labels, *halves)]
    assert cuts[0] == pytest.approx(min(cuts[1:]))


def test_cspa_keeps_its_parts_balanced(planted):
    partitions, truth, _ = planted(150, 20, noise=0.3)
    uneven = (truth == 0) | ((truth == 1) & (np.arange(150) < 60))
    strict = ensemble.consensus(partitions[uneven], "cspa", n_clusters=2)
    loose = ensemble.consensus(partitions[uneven], "cspa", n_clusters=2, imbalance=0.45)
    assert np.bincount(strict).max() <= 1.05 * 35
    assert same(loose, truth[uneven])


def test_voting_is_the_majority_of_aligned_labels():
    rng = np.random.default_rng(0)
    aligned = np.arange(200)[:, None] % 2 ^ (rng.random((200, 7)) < 0.25)
    labels = ensemble.consensus(aligned ^ [0, 1, 1, 0, 1, 0, 0], "voting")
    assert same(labels, aligned.sum(axis=1) > 3)


def test_the_mixture_learns_which_partitions_to_trust(planted):
    good, truth, _ = planted(600, 3, noise=0.05)
    partitions = np.c_[good, planted(600, 10, noise=0.7, seed=1)[0]]
    mixture, voting = (
        adjusted_rand_score(truth, ensemble.consensus(partitions, method, n_clusters=3))
        for method in ("mixture", "voting")
    )
    assert mixture > 0.97 > 0.93 > voting


def test_the_walker_follows_the_graph_where_the_partitions_are_split():
    # Object 4 is with either side in half of the partitions, but only one side is its neighbour.
    partitions = np.array([[0, 0]] * 4 + [[0, 1]] + [[1, 1]] * 4)
    for neighbour in (3, 5):
        ends = [0, 1, 2, 5, 6, 7, 4], [1, 2, 3, 6, 7, 8, neighbour]
        graph = sparse.coo_array((np.ones(7), ends), shape=(9, 9))
        labels = ensemble.consensus(partitions, "random-walker", graph=graph)
        assert labels.max() == 1
        assert labels[4] == labels[neighbour]


def test_the_walker_on_a_large_graph_with_no_full_agreement(planted):
    partitions, truth, X = planted(8000, 20, k=4, noise=0.3)
    labels = ensemble.consensus(partitions, "random-walker", graph=kneighbors_graph(X, 6))
    assert adjusted_rand_score(truth, labels) > 0.99


def test_auto_is_no_worse_than_what_it_tried_and_says_why(data):
    with (data / "uci" / "wine.csv").open(newline="") as file:
        rows = np.array(list(csv.reader(file))[1:])
    X = rows[:, :-1].astype(float)
    partitions = ensemble.generate(X, n_clusters=3)
    result = ensemble.combine(partitions, n_clusters=3, X=X)
    assert len(result.scores) == 8
    for method, score in result.scores.items():
        labels = ensemble.consensus(partitions, method, n_clusters=3, X=X)
        assert ensemble.sum_of_distances(partitions, labels) == pytest.approx(score)
    assert (
        ensemble.sum_of_distances(partitions, result.labels) <= min(result.scores.values()) + 1e-9
    )
    assert result.reason.startswith(f"{result.method} had the least sum of vi distances")
    assert ensemble.distance(result.labels, rows[:, -1], metric="error-rate") < 0.07
