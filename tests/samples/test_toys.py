import numpy as np
import pytest

from fibseg import InputError
from fibseg_samples.toys import TOYS, make_toy

TABLE_2_4 = {
    "c-ellipse": (2, [85, 140]),
    "half-rings": (2, [160, 109]),
    "scattered": (2, [38, 94]),
    "two-rings": (2, [165, 161]),
    "2D2K": (2, [500, 500]),
    "8D5K": (8, [200] * 5),
}


@pytest.mark.parametrize("name", TOYS)
def test_sizes_are_the_thesis_and_classes_hold_together(name):
    from sklearn.model_selection import ShuffleSplit, cross_val_score
    from sklearn.neighbors import KNeighborsClassifier

    X, y = make_toy(name)
    assert (X.shape[1], np.bincount(y).tolist()) == TABLE_2_4[name]
    assert np.array_equal(X, make_toy(name)[0])
    splits = ShuffleSplit(3, random_state=0)
    assert cross_val_score(KNeighborsClassifier(1), X, y, cv=splits).mean() > 0.9


def test_an_unknown_name_lists_the_known():
    with pytest.raises(InputError, match="half-rings"):
        make_toy("moons")
