import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from fibseg import FibsegWarning, InputError, ensemble
from fibseg.ensemble._shuffling import Shuffler

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")

GROUP = np.repeat([0, 1, 2], [25, 20, 15])
NOISE = np.random.default_rng(0).normal(size=(60, 6))
X = NOISE + 5 * np.eye(3).repeat(2, axis=1)[GROUP]
QUICK = {"generation": {"n_partitions": 10}}


def test_stability_equals_its_definition(planted):
    partitions, truth, _ = planted(30, 6, noise=0.4, missing=0.1)
    weights = np.arange(1.0, 7)
    for row, value in enumerate(ensemble.stability(partitions, truth, weights=weights)):
        seen = partitions[row] >= 0
        others = np.arange(30) != row
        shares = [(truth[(p == p[row]) & others] == truth[row]).mean() for p in partitions.T[seen]]
        assert value == pytest.approx(np.average(shares, weights=weights[seen]))


def test_clear_subgroups_are_found_and_an_object_between_two_is_least_stable():
    between = (X[GROUP == 0].mean(axis=0) + X[GROUP == 1].mean(axis=0)) / 2
    found = ensemble.find_subgroups(np.r_[X, [between]])
    assert np.array_equal(found.labels[:-1], GROUP) and found.p_value <= 0.05
    assert found.stability[-1] < 0.8 < found.stability[:-1].min()


@pytest.mark.parametrize(
    "shape",
    [
        lambda noise: noise,
        lambda noise: noise + 2 * noise[:, :1],
        lambda noise: np.exp(noise + noise[:, :1]),
        lambda noise: noise + noise[:, :1] > 0,
    ],
    ids=["independent", "correlated", "skewed", "yes-or-no"],
)
def test_one_cloud_seldom_passes_for_subgroups(shape):
    """One table in twenty passes by chance, so a single table would prove nothing."""
    noises = (np.random.default_rng(seed).normal(size=(60, 6)) for seed in range(5))
    assert sum(ensemble.structure_p_value(shape(noise), 3) <= 0.05 for noise in noises) <= 1


def test_a_weak_structure_brings_a_warning():
    table = NOISE + 2 * NOISE[:, :1]
    with pytest.warns(FibsegWarning, match="no stronger than in shuffled data"):
        assert ensemble.find_subgroups(table, 3, method="eac-al", **QUICK).p_value > 0.05


def test_a_shuffled_copy_has_the_values_and_the_correlations_but_not_the_groups():
    copy = Shuffler(X, np.random.default_rng(0)).draw() + X.mean(axis=0)
    assert np.allclose(np.sort(copy, axis=0), np.sort(X, axis=0))
    assert np.abs(np.corrcoef(copy.T) - np.corrcoef(X.T)).max() < 0.1
    assert silhouette_score(copy, KMeans(3, random_state=0).fit_predict(copy)) < (
        silhouette_score(X, GROUP) - 0.1
    )


def test_partitions_with_nothing_in_common(planted):
    assert ensemble.agreement_p_value(planted(noise=1)[0]) > 0.05
    assert ensemble.agreement_p_value(planted(noise=0.6, missing=0.1)[0]) <= 0.05


def test_empty_cells_are_refused_left_out_or_filled():
    holed = X.copy()
    holed[[3, 30], [0, 2]] = np.nan
    with pytest.raises(InputError, match=r"X\[3, 0\] is empty; pass missing="):
        ensemble.find_subgroups(holed, 3)
    with pytest.raises(InputError, match="object 3 has a link"), pytest.warns(FibsegWarning):
        ensemble.find_subgroups(holed, 3, missing="drop", must_link=[(3, 4)])
    with pytest.warns(FibsegWarning, match="2 of 60 objects were left out"):
        dropped = ensemble.find_subgroups(holed, 3, missing="drop", must_link=[(4, 59)], **QUICK)
    without = ensemble.find_subgroups(np.delete(X, [3, 30], 0), 3, must_link=[(3, 57)], **QUICK)
    assert np.array_equal(np.delete(dropped.labels, [3, 30]), without.labels)
    assert (dropped.labels[[3, 30]] == -1).all() and np.isnan(dropped.stability[[3, 30]]).all()
    with pytest.warns(FibsegWarning, match="filled .* 2 in all"):
        filled = ensemble.find_subgroups(holed, 3, missing="fill", **QUICK)
    assert np.array_equal(filled.labels, GROUP)
    assert np.flatnonzero(filled.filled).tolist() == [3, 30]


def test_a_data_frame_keeps_its_identifiers_out_of_the_clustering():
    frame = pd.DataFrame(X).add_prefix("fa_").assign(SubjectID=np.arange(60) % 7 * 1000)
    found, bare = (ensemble.find_subgroups(table, 3, **QUICK) for table in (frame, X))
    assert np.array_equal(found.partitions, bare.partitions)
    assert np.array_equal(found.identifiers["SubjectID"], frame["SubjectID"])
