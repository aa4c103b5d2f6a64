"""The contract that every consensus function keeps."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from fibseg import FibsegWarning, InputError, ensemble
from fibseg._base.progress import Cancelled, listening

NAMES = """bok boem annealing eac-sl eac-al cspa hgpa mcla qmi wpck voting nmf mixture genetic
random-walker sopd-boem sopd-annealing sdp auto""".split()  # noqa: SIM905
NEED_K = ["cspa", "hgpa", "mcla", "qmi", "nmf", "sdp"]
CHOOSE_K = [name for name in NAMES if name not in NEED_K]
# bok returns one noisy member, and under noise every partition cuts all of hgpa's hyperedges.
DENOISE = [name for name in NAMES if name not in ("bok", "hgpa")]


def test_the_names():
    assert ensemble.methods() == NAMES


@pytest.mark.parametrize("method", NAMES)
def test_equal_partitions_are_returned_with_the_largest_cluster_first(method):
    truth = np.repeat([2, 0, 1], [5, 40, 12])
    partitions = np.c_[truth, 7 - truth, 10 * truth]
    assert np.array_equal(ensemble.consensus(partitions, method=method, n_clusters=3), truth)
    if method in CHOOSE_K:
        assert np.array_equal(ensemble.consensus(partitions, method=method), truth)


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("method", DENOISE)
def test_the_planted_partition_is_recovered(planted, method, missing):
    partitions, truth, X = planted(60, 21, noise=0.12, missing=missing)
    for k in (3, None) if method in CHOOSE_K else (3,):
        labels = ensemble.consensus(partitions, method=method, n_clusters=k, X=X)
        assert adjusted_rand_score(truth, labels) == 1


@pytest.mark.parametrize("k", [4, None])
@pytest.mark.parametrize("method", ["boem", "annealing", "genetic", "sopd-annealing", "auto"])
def test_heavy_noise_does_not_collapse_the_median(planted, method, k):
    partitions, truth, _ = planted(120, 25, k=4, noise=0.45)
    one = np.zeros(120)
    assert ensemble.sum_of_distances(partitions, one) < ensemble.sum_of_distances(partitions, truth)
    assert adjusted_rand_score(truth, ensemble.consensus(partitions, method, n_clusters=k)) > 0.95


@pytest.mark.parametrize("method", NAMES)
def test_weights_can_overrule_the_majority(method):
    rows, columns = np.divmod(np.arange(36), 6)
    partitions = np.c_[rows // 3, rows // 3, rows // 3, columns // 3]
    for weights, expected in (([1, 1, 1, 1], 0), ([1, 1, 1, 9], 3), ([0, 0, 0, 0.01], 3)):
        labels = ensemble.consensus(partitions, method, n_clusters=2, weights=weights)
        assert np.array_equal(labels, partitions[:, expected])


@pytest.mark.parametrize("method", NAMES)
def test_any_small_ensemble_gives_k_clusters_and_the_same_again(method):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        shape = rng.integers(2, 16), rng.integers(1, 6)
        partitions = rng.integers(-(seed % 2), rng.integers(1, 6, shape[1]), shape)
        partitions[0, 0] = 0
        placed = (partitions >= 0).any(axis=1)
        k = int(rng.integers(len(np.unique(partitions[placed], axis=0)))) + 1
        given = {"X": rng.random((shape[0], 2)) if seed % 3 else None, "random_state": seed}
        given |= {"population": 4} if method == "genetic" else {}
        before = partitions.copy()
        for asked in (k, None) if method in CHOOSE_K else (k,):
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                warnings.simplefilter("ignore", FibsegWarning)
                labels = ensemble.consensus(partitions, method, n_clusters=asked, **given)
                again = ensemble.consensus(partitions, method, n_clusters=asked, **given)
            assert np.array_equal(labels, again)
            assert np.array_equal(labels >= 0, placed)
            assert set(labels[placed]) == set(range(asked or labels.max() + 1))
        assert np.array_equal(partitions, before)


@pytest.mark.parametrize("method", NEED_K)
def test_a_method_that_needs_k_says_so(planted, method):
    assert ensemble.describe(method).needs_k
    with pytest.raises(InputError, match=f"{method} needs the number of clusters"):
        ensemble.consensus(planted()[0], method)


@pytest.mark.parametrize("method", ["sdp", "cspa", "eac-sl", "hgpa"])
def test_a_method_refuses_past_its_limit(method):
    limit = ensemble.describe(method).max_objects
    with pytest.raises(InputError, match=f"up to {limit:,}"):
        ensemble.consensus(np.c_[np.divmod(np.arange(limit + 1), 100)], method, n_clusters=2)


@pytest.mark.parametrize("method", ["boem", "eac-al", "mcla", "qmi", "voting", "mixture"])
def test_more_rows_than_any_sample(planted, method):
    partitions, truth, _ = planted(7000, 16, k=5, noise=0.3, missing=0.05)
    assert adjusted_rand_score(truth, ensemble.consensus(partitions, method, n_clusters=5)) > 0.99


@pytest.mark.parametrize("method", [name for name in NAMES if not name.startswith("eac")])
def test_work_can_be_cancelled(planted, method):
    def cancel(stage, fraction):
        raise Cancelled

    with listening(cancel), pytest.raises(Cancelled):
        ensemble.consensus(planted()[0], method, n_clusters=3)


def test_an_object_without_any_label_keeps_none_and_is_reported():
    with pytest.warns(FibsegWarning, match="no partition labels 1 of the objects"):
        labels = ensemble.consensus([[0, 0], [0, 0], [-1, -1], [1, 1]])
    assert labels.tolist() == [0, 0, -1, 1]


def test_text_labels_and_nan():
    words = [["a", "x"], ["a", None], ["b", "y"], ["b", "y"], ["", "y"]]
    numbers = [[0, 4], [0, np.nan], [1, 2], [1, 2], [np.nan, 2]]
    for partitions in (words, numbers):
        assert ensemble.consensus(partitions, n_clusters=2).tolist() == [1, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"method": "best"}, "no method 'best'; choose from bok"),
        ({"n_clusters": 0}, "n_clusters must be a whole number"),
        ({"n_clusters": 2.5}, "n_clusters must be a whole number"),
        ({"n_clusters": 4}, "tell only 3 groups"),
        ({"weights": [1]}, "2 partitions"),
        ({"weights": [0, 0]}, "not all 0"),
        ({"weights": [1, np.nan]}, "finite"),
        ({"X": np.zeros((3, 2))}, "X has 3 rows"),
        ({"graph": sparse.eye_array(3)}, r"shape \(4, 4\)"),
        ({"random_state": "a"}, "random_state"),
        ({"sweeps": 3}, "auto has no option 'sweeps'; it has metric"),
        ({"method": "annealing", "sweeps": 0}, "sweeps must be a whole number from 1"),
        ({"metric": "rand"}, "metric should be 'auto', 'vi' or 'mirkin'"),
        ({"partitions": [0, 1, 1]}, "one partition a column"),
        ({"partitions": [[0, 1], [1]]}, "differ in length"),
        ({"partitions": [[5.1, 3.5], [4.9, 3.0]]}, "generate partitions"),
        ({"partitions": [[-1], [-1]]}, "every label"),
    ],
)
def test_bad_arguments_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        ensemble.consensus(**{"partitions": [[0, 0], [0, 0], [0, 1], [1, 1]], **given})
