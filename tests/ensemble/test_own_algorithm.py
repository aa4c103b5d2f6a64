"""For each consensus function, one check that it passes and that no other function does.

The ensembles are so noisy that the functions' results differ. To try every swap as well, which
takes a minute, set FIBSEG_SWAP_METHODS=1.
"""

import os
from itertools import combinations, product

import numpy as np
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import KMeans

from fibseg import InputError, ensemble
from fibseg.ensemble._consensus.factors import relax
from fibseg.ensemble.units import Units

pytestmark = pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")

CHECKS = {}


def check_of(method):
    return lambda check: CHECKS.setdefault(method, check)


def noisy(count, width, k, noise, seed):
    rng, truth = np.random.default_rng(seed), np.arange(count) % k
    wrong = rng.random((count, width)) < noise
    return np.where(wrong, rng.integers(k, size=wrong.shape), truth[:, None]), truth


def uneven(width):
    """Weights that leave no ties."""
    return np.random.default_rng(1).uniform(0.8, 1.2, width)


def joined(labels):
    return labels[..., :, None] == labels[..., None, :]


def same(a, b):
    return np.array_equal(joined(np.asarray(a)), joined(np.asarray(b)))


def one_hot(partitions):
    return np.hstack([column[:, None] == np.unique(column) for column in partitions.T]) * 1.0


def mirkin(candidates, partitions, weights):
    disputed = joined(np.atleast_2d(candidates))[:, None] != joined(partitions.T)
    return disputed.sum(axis=(2, 3)) @ weights


def halves(count):
    chosen = combinations(range(1, count), count // 2)
    return np.array([np.isin(np.arange(count), half) for half in chosen]).astype(int)


def descent(partitions, weights):
    """From the best member, move each object to its best cluster until none gains. K stays."""
    labels, moved = partitions[:, mirkin(partitions.T, partitions, weights).argmin()].copy(), True
    while moved:
        moved = False
        for row in range(len(labels)):
            moves = np.tile(labels, (labels.max() + 1, 1))
            moves[:, row] = np.arange(len(moves))
            sums = mirkin(moves, partitions, weights)
            if sums.min() < sums[labels[row]] - 1e-9 and (labels == labels[row]).sum() > 1:
                labels[row], moved = sums.argmin(), True
    return labels


HARD, WEIGHTS = noisy(30, 7, 4, 0.8, seed=3)[0], uneven(7)
MEDIAN = {"n_clusters": 4, "metric": "mirkin", "weights": WEIGHTS}


def paired_weights():
    """The weights, with 0 for the partition that the best pairing leaves out."""
    gains = np.array([mirkin(HARD.T, HARD, row) for row in np.eye(7)])
    gains *= np.minimum.outer(WEIGHTS, WEIGHTS)

    def best(rest):
        pairings = (gains[rest[0], b] + best([c for c in rest[1:] if c != b]) for b in rest[1:])
        return max(pairings, default=0)

    left_out = max(range(7), key=lambda out: best([m for m in range(7) if m != out]))
    return WEIGHTS * (np.arange(7) != left_out)


@check_of("bok")
def is_the_best_member(run):
    partitions = noisy(60, 7, 4, 0.5, seed=0)[0]
    best = mirkin(partitions.T, partitions, WEIGHTS).argmin()
    assert same(run(partitions, **MEDIAN), partitions[:, best])


def descends(run, weights):
    assert same(run(HARD, **MEDIAN), descent(HARD, weights))


def leaves_the_descent_when_hot(run, weights):
    cold, hot = run(HARD, heat=0, **MEDIAN), run(HARD, **MEDIAN)
    assert same(cold, descent(HARD, weights))
    assert mirkin(hot, HARD, weights) < mirkin(cold, HARD, weights)


@check_of("boem")
def descends_from_the_best_member(run):
    descends(run, WEIGHTS)
    larger = noisy(50, 7, 4, 0.65, seed=0)[0]
    assert same(run(larger, **MEDIAN), descent(larger, WEIGHTS))


check_of("sopd-boem")(lambda run: descends(run, paired_weights()))
check_of("annealing")(lambda run: leaves_the_descent_when_hot(run, WEIGHTS))
check_of("sopd-annealing")(lambda run: leaves_the_descent_when_hot(run, paired_weights()))


@check_of("genetic")
def gains_from_generation_to_generation(run):
    first, last = (run(HARD, generations=count, **MEDIAN) for count in (1, 10))
    sums = mirkin(np.array([first, descent(HARD, WEIGHTS), last]), HARD, WEIGHTS)
    assert sums[2] < sums[:2].min()


def equals_scipy(run, kind):
    tree = linkage(pdist(HARD, "hamming", w=WEIGHTS), kind)
    assert same(run(HARD, n_clusters=4, weights=WEIGHTS), fcluster(tree, 4, "maxclust"))


check_of("eac-al")(lambda run: equals_scipy(run, "average"))
check_of("eac-sl")(lambda run: equals_scipy(run, "single"))


def is_the_least_cut_in_halves(run, cut):
    for seed in range(4):
        partitions = noisy(10, 7, 4, 1, seed)[0]
        labels = run(partitions, n_clusters=2, weights=WEIGHTS)
        assert same(labels, min(halves(10), key=lambda half: cut(partitions, half)))


@check_of("cspa")
def cuts_the_fewest_joined_pairs(run):
    is_the_least_cut_in_halves(
        run, lambda p, half: (joined(p.T) & ~joined(half)).sum((1, 2)) @ WEIGHTS
    )


@check_of("hgpa")
def cuts_the_fewest_clusters(run):
    def cut(partitions, half):
        return [
            len(set(column[half == 0]) & set(column[half == 1])) for column in partitions.T
        ] @ WEIGHTS

    is_the_least_cut_in_halves(run, cut)


@check_of("mcla")
def gives_objects_to_the_halves_of_the_clusters_graph(run):
    for seed in range(3):
        partitions = np.c_[noisy(60, 2, 2, 0.9, seed)[0], noisy(60, 2, 3, 0.9, seed + 9)[0]]
        clusters = one_hot(partitions).T
        jaccard = 1 - squareform(pdist(clusters > 0, "jaccard"))
        half = min(halves(10), key=lambda half: jaccard[~joined(half)].sum())
        lead = (2 * half - 1) @ clusters
        assert same(run(partitions, n_clusters=2)[lead != 0], lead[lead != 0] > 0)


@check_of("qmi")
def is_k_means_on_the_one_hot_labels(run):
    partitions = noisy(150, 7, 4, 0.6, seed=0)[0]
    points = one_hot(partitions) * np.sqrt(WEIGHTS).repeat(4)
    start = partitions[:, mirkin(partitions.T, partitions, WEIGHTS).argmin()]
    centres = np.array([points[start == cluster].mean(axis=0) for cluster in range(4)])
    expected = KMeans(4, init=centres, n_init=1, tol=0).fit_predict(points)
    assert same(run(partitions, n_clusters=4, weights=WEIGHTS, starts=1), expected)


@check_of("nmf")
def equals_dense_multiplicative_updates(run):
    partitions = noisy(80, 8, 4, 0.85, seed=0)[0]
    together, start = (
        joined(partitions.T).mean(axis=0),
        ensemble.consensus(partitions, "qmi", n_clusters=4, starts=3),
    )
    q = np.eye(4)[start] + 0.2
    q /= np.linalg.norm(q, axis=0)
    s = q.T @ together @ q * (np.eye(4) + 0.01)
    for _ in range(300):
        s *= np.sqrt(q.T @ together @ q / (q.T @ q @ s @ q.T @ q))
        q *= np.sqrt(together @ q @ s / (q @ q.T @ together @ q @ s))
    assert same(run(partitions, n_clusters=4), (q * np.sqrt(s.diagonal())).argmax(axis=1))


@check_of("sdp")
def rounds_the_semidefinite_relaxation(run):
    partitions = noisy(40, 9, 4, 0.9, seed=0)[0]
    z = relax(Units.of_rows(partitions, np.ones(9)), 3, 1e-3)[1]  # test_methods.py verifies it
    rounded = KMeans(3, n_init=10, random_state=0).fit_predict(np.linalg.eigh(z)[1][:, -3:])
    assert same(run(partitions, n_clusters=3), rounded)


@check_of("mixture")
def equals_dense_em_on_several_ensembles(run):
    for seed in range(3):
        equals_dense_em(run, seed)


def equals_dense_em(run, seed):
    partitions, truth = noisy(150, 7, 3, np.array([0.3] * 3 + [0.8] * 4), seed)
    points, belief = one_hot(partitions), np.eye(3)[truth]
    for _ in range(100):
        sizes = belief.sum(axis=0)
        belief = sizes * np.exp(points @ np.log((points.T @ belief + 0.01) / (sizes + 0.03)))
        belief /= belief.sum(axis=1, keepdims=True)
    sure = belief.max(axis=1) > 0.55
    assert sure.mean() > 0.9
    assert same(run(partitions, n_clusters=3)[sure], belief.argmax(axis=1)[sure])


@check_of("voting")
def is_the_weighted_plurality_of_matched_labels(run):
    aligned = noisy(120, 7, 3, np.linspace(0.2, 0.7, 7), seed=0)[0]
    votes = (aligned[:, None] == np.arange(3)[:, None]) @ WEIGHTS
    renamed = (aligned + np.arange(7)) % 3
    renamed[:40, 3:][aligned[:40, 3:] == 0] = (
        3  # a surplus cluster votes as the one that it is from
    )
    assert same(run(renamed, n_clusters=3, weights=WEIGHTS), votes.argmax(axis=1))


@check_of("wpck")
def maximises_the_cosine_to_the_partitions(run):
    def directions(labels):
        pairs = joined(labels).reshape(len(labels), -1)
        return pairs / np.linalg.norm(pairs, axis=1, keepdims=True)

    candidates = np.array(list(product(range(2), repeat=10)))[1:512]
    for seed in range(5):
        partitions = np.c_[noisy(10, 3, 2, 1, seed)[0], noisy(10, 4, 6, 1, seed + 9)[0]]
        best = candidates[(directions(candidates) @ directions(partitions.T).T @ WEIGHTS).argmax()]
        assert same(run(partitions, n_clusters=2, weights=WEIGHTS), best)


@check_of("random-walker")
def follows_the_graph_against_the_majority(run):
    partitions = np.array([[0, 0, 0]] * 4 + [[0, 0, 1]] + [[1, 1, 1]] * 4)
    chain = sparse.coo_array((np.ones(7), ([0, 1, 2, 4, 5, 6, 7], [1, 2, 3, 5, 6, 7, 8])), (9, 9))
    assert same(run(partitions, n_clusters=2, graph=chain), [0] * 4 + [1] * 5)


@check_of("auto")
def keeps_a_unanimous_cluster_and_beats_a_descent(run):
    partitions = noisy(60, 8, 3, 0.1, seed=0)[0]
    partitions[:, :6] += 3 * (partitions[:, :6] == 0) * (np.arange(60) < 30)[:, None]
    labels = run(np.r_[partitions, np.full((2, 8), 9)], n_clusters=4)
    assert labels[-1] == labels[-2] not in labels[:-2]
    sums = mirkin(np.array([run(HARD, **MEDIAN), descent(HARD, WEIGHTS)]), HARD, WEIGHTS)
    assert sums[0] < sums[1]


def runner(method):
    """Return the method as a stand-in for any other: it ignores options that it does not have."""
    described = ensemble.describe(method)
    known = {"n_clusters", "weights", "graph", *(option.name for option in described.options)}

    def run(partitions, **given):
        if described.needs_k:
            given.setdefault("n_clusters", int(partitions.max()) + 1)
        return ensemble.consensus(partitions, method, **{k: given[k] for k in given.keys() & known})

    return run


@pytest.mark.parametrize("method", ensemble.methods())
def test_a_method_is_its_own_algorithm(method):
    CHECKS[method](runner(method))


if os.environ.get("FIBSEG_SWAP_METHODS"):

    @pytest.mark.parametrize("method", ensemble.methods())
    def test_no_other_method_passes_its_check(method):
        def passes(other):
            try:
                CHECKS[method](runner(other))
            except (AssertionError, InputError):
                return False
            return True

        assert not [other for other in ensemble.methods() if other != method and passes(other)]
