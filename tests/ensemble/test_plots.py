import numpy as np
import pytest
from scipy.spatial.distance import pdist

from fibseg import ensemble

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(3, size=60)
NOISY = np.where(RNG.random((60, 8)) < 0.2, RNG.integers(3, size=(60, 8)), TRUTH[:, None])


def points_of(ax):
    return {marks.get_label(): np.array(marks.get_offsets()) for marks in ax.collections}


def test_three_partitions_lie_at_their_true_distances():
    a, b, c = NOISY[:, :3].T
    points = points_of(ensemble.plot_partitions(a[:, None], truth=b, consensus=c))
    drawn = pdist(np.vstack([points[name] for name in ("Partitions", "Truth", "Consensus")]))
    assert drawn == pytest.approx([ensemble.distance(*pair) for pair in ((a, b), (a, c), (b, c))])


@pytest.mark.parametrize("partitions", [NOISY[:, :1], NOISY[:, [0, 0]], [[0, -1], [-1, 0]]])
def test_ensembles_without_spread_still_have_a_map(partitions):
    assert not points_of(ensemble.plot_partitions(partitions))["Partitions"].any()


def test_the_coassociation_has_one_block_for_each_cluster():
    shown = ensemble.plot_coassociation(NOISY, consensus=TRUTH).images[0].get_array()
    expected = (NOISY[:, None] == NOISY).mean(axis=2)
    size = (TRUTH == 0).sum()
    assert shown.sum() == pytest.approx(expected.sum())
    assert shown[:size, :size].sum() == pytest.approx(expected[TRUTH == 0][:, TRUTH == 0].sum())


def test_many_objects_are_sampled_and_the_plot_says_so():
    ax = ensemble.plot_coassociation(np.tile(NOISY, (50, 1)))
    assert ax.images[0].get_array().shape == (600, 600) and "600 of 3,000" in ax.get_xlabel()
