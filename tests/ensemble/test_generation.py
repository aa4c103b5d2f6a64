from itertools import combinations

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from fibseg import FibsegWarning, InputError
from fibseg._base.progress import Cancelled, listening
from fibseg.ensemble._algorithms import PLAIN, Algorithm
from fibseg.ensemble.generation import ALGORITHMS, CONSTRAINED, generate
from fibseg_samples.toys import make_toy

X, Y = make_blobs(90, centers=10 * np.eye(3, 4), random_state=0)
MUST = [np.flatnonzero(Y == 0)[:2], (np.argmax(Y == 1), np.argmax(Y == 2))]
CANNOT = [np.flatnonzero(Y == 0)[2:4]]


def counts(partitions):
    return set((partitions.max(axis=0) + 1).tolist())


def test_k_runs_to_twice_k_unless_fixed_and_the_seed_decides():
    partitions = generate(X, n_partitions=20, n_clusters=3)
    assert partitions.shape == (90, 20) and counts(partitions) == {3, 4, 5, 6}
    assert np.array_equal(partitions, generate(X, n_partitions=20, n_clusters=3))
    assert not np.array_equal(
        partitions, generate(X, n_partitions=20, n_clusters=3, random_state=1)
    )
    assert counts(generate(X, n_partitions=4, n_clusters=5, max_clusters=5)) == {5}


@pytest.mark.parametrize("algorithm", PLAIN)
def test_each_algorithm_finds_clear_blobs(algorithm):
    options = {"n_clusters": 3, "max_clusters": 3, "attributes": 1, "scale": "none"}
    labels = generate(X, n_partitions=1, algorithms=algorithm, **options)[:, 0]
    assert adjusted_rand_score(Y, labels) == 1


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")
def test_each_algorithm_survives_tiny_and_repetitive_tables(algorithm):
    links = {"must_link": [(0, 1)], "cannot_link": [(0, 2)]} if algorithm in CONSTRAINED else {}
    for table in ([[0, 1], [0, 2], [5, 1]], [[0], [0], [1]] * 4):
        partitions = generate(table, n_partitions=2, n_clusters=2, algorithms=algorithm, **links)
        assert partitions.shape == (len(table), 2) and partitions.min() == 0


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
def test_spectral_members_follow_rings_and_samples_reach_every_object():
    rings, classes = make_toy("two-rings")
    sampled = Algorithm(PLAIN["spectral"].cluster, sample=280)
    assert adjusted_rand_score(classes, sampled(rings, 2, np.random.default_rng(0))) == 1


def test_subsets_of_objects_leave_labels_missing():
    partitions = generate(X, n_partitions=5, n_clusters=3, objects=0.6)
    assert (partitions < 0).sum(axis=0).tolist() == [36] * 5


def test_subsets_of_attributes_hide_the_rest():
    rng = np.random.default_rng(0)
    classes = np.arange(100) % 2
    table = np.c_[50 * classes, rng.normal(size=(100, 5))]
    options = {"n_clusters": 2, "max_clusters": 2, "scale": "none", "min_difference": 0}
    partitions = generate(table, n_partitions=12, attributes=0.3, **options)
    assert {round(adjusted_rand_score(classes, labels)) for labels in partitions.T} == {0, 1}


def test_units_do_not_matter():
    changed = np.c_[X * [1024, 1, 0.25, 1], np.ones(90)]
    assert np.array_equal(generate(X, n_partitions=4), generate(changed, n_partitions=4))


def test_near_duplicates_are_drawn_again():
    def duplicates(**options):
        partitions = generate(X, n_partitions=12, n_clusters=2, max_clusters=5, **options)
        return sum(adjusted_rand_score(a, b) == 1 for a, b in combinations(partitions.T, 2))

    assert duplicates() == 0 < duplicates(min_difference=0)
    with pytest.warns(FibsegWarning, match="nearly repeat"):
        generate(X, n_partitions=8, n_clusters=3, max_clusters=3, attributes=1, scale="none")


@pytest.mark.parametrize("algorithms", [None, *CONSTRAINED])
def test_every_partition_keeps_the_links(algorithms):
    partitions = generate(
        X, n_partitions=4, algorithms=algorithms, objects=0.5, must_link=MUST, cannot_link=CANNOT
    )
    assert (partitions[np.ravel(MUST + CANNOT)] >= 0).all()
    assert all((partitions[a] == partitions[b]).all() for a, b in MUST)
    assert all((partitions[a] != partitions[b]).all() for a, b in CANNOT)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"X": [[1, np.nan], [2, 3]]}, r"X\[0, 1\] is nan"),
        ({"X": [["a"], ["b"]]}, "numbers only"),
        ({"X": np.ones((4, 2))}, "all objects are equal"),
        ({"n_clusters": 91}, "at most the number of objects, 90"),
        ({"n_clusters": 3, "max_clusters": 2}, "max_clusters"),
        ({"attributes": 70}, "attributes must be a number from .* to 1, not 70"),
        ({"algorithms": "dbscan"}, "choose from"),
        ({"algorithms": "spectral", "must_link": MUST}, "cannot take links"),
        ({"algorithms": "metric-learning", "must_link": MUST}, "needs both"),
        ({"must_link": (0, 1)}, "lists of pairs"),
        ({"must_link": [(0, 90)]}, "no object 90"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(InputError, match=cause):
        generate(**{"X": X, **options})


def test_an_open_k_makes_room_for_the_cannot_links():
    partitions = generate(X, n_partitions=12, cannot_link=list(combinations(range(4), 2)))
    assert all(len(set(labels[:4])) == 4 for labels in partitions.T)


def test_it_can_be_cancelled():
    def cancel(stage, fraction):
        if fraction:
            raise Cancelled

    with listening(cancel), pytest.raises(Cancelled):
        generate(X)
