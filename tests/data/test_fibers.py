import numpy as np
import pytest
from nibabel.streamlines import ArraySequence

from fibseg import Fibers

LINES = [np.random.default_rng(n).random((n, 3), np.float32) for n in (5, 3, 8, 4)]


@pytest.mark.parametrize(
    "index",
    [
        slice(3),
        slice(None, None, -2),
        slice(9, 12),
        [3, 0, 3],
        [-1],
        range(1, 3),
        np.array([2, 1], np.uint8),
        np.array([True, False, False, True]),
        [False, True, True, False],
    ],
)
def test_slices_lists_and_masks_choose_what_nibabel_chooses(index):
    chosen = Fibers(LINES)[index]
    assert isinstance(chosen, Fibers)
    np.testing.assert_equal(list(chosen), list(ArraySequence(LINES)[index]))


def test_a_number_gives_the_points_and_an_empty_list_no_fibers():
    for number in (1, -3, np.int64(1), np.array(1)):
        np.testing.assert_equal(Fibers(LINES)[number], LINES[1])
    assert len(Fibers(LINES)[[]]) == 0


def test_data_groups_and_sides_follow_the_chosen_fibers():
    fibers = Fibers(LINES)
    fibers.per_point = {"x": fibers.points[:, 0]}
    fibers.per_fiber = {"weight": np.array([10, 11, 12, 13])}
    fibers.groups = {"odd": np.array([1, 3]), "first": np.array([0])}
    fibers.sides_known = False
    chosen = fibers[[2, -1]]
    np.testing.assert_equal(chosen.per_point["x"], chosen.points[:, 0])
    assert chosen.per_fiber["weight"].tolist() == [12, 13]
    np.testing.assert_equal(chosen.groups, {"odd": [1]})
    assert not chosen.sides_known


@pytest.mark.parametrize("index", [4, -5, [4], [0.5], [True, False], [[0, 1]], (0, 1)])
def test_an_index_that_does_not_fit_is_refused(index):
    with pytest.raises(IndexError):
        Fibers(LINES)[index]


def test_extensions_share_the_old_points_and_never_overwrite_each_other():
    a, b, c, d = (Fibers([np.full((count, 3), count)]) for count in (20, 2, 3, 4))
    base = a.extended(b)
    first, second = base.extended(c), base.extended(d)
    assert np.shares_memory(base.points, first.points)
    longer = first.extended(a)  # more than the room that is left
    for result, sizes in ((base, [20, 2]), (first, [20, 2, 3]), (second, [20, 2, 4])):
        assert np.array_equal(result.points[:, 0], np.repeat(sizes, sizes))
    assert [fiber[0, 0] for fiber in longer] == [20, 2, 3, 20]
