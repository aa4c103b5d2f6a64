import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from fibseg import Fibers, Region, Volume
from fibseg.data.volume import Grid
from fibseg.tracts.extent import Extent
from fibseg.tracts.lesion import Lesion


def upright(*xs):
    return Fibers([np.c_[np.full(41, x), np.zeros(41), np.arange(-20, 21)] for x in xs])


DRAWN = upright(0, 1)
EXTENT = Extent(upright(6, -9), np.array([0.3, 0.1]), Volume(np.full((2, 2, 2), 2.5), np.eye(4)))


def test_the_image_is_above_0_exactly_within_the_leeway_on_an_oblique_grid():
    axes = Rotation.from_rotvec([0.3, -0.2, 0.5]).as_matrix() * [-1, 1.5, 2]
    grid = Grid((40, 30, 20), from_matvec(axes, -axes @ [20.1, 15.2, 10.3]))
    image = EXTENT.image(DRAWN, grid).data.ravel()
    places = grid.to_world(np.indices(grid.shape).reshape(3, -1).T)
    centres, radii, _ = EXTENT.balls(DRAWN)
    assert np.unique(radii.round(3)).tolist() == [1.5, 2, 2.5]
    np.testing.assert_array_equal(image > 0, (cdist(places, centres) <= radii).any(axis=1))
    assert image.max() == 1
    assert 0.05 <= image[(image > 0) & (places[:, 0] < -5)].max() <= 0.1 + 1e-6


def test_dropping_a_near_miss_narrows_the_extent():
    def gaps(points):
        return 15 - points[:, 0]

    assert EXTENT.distance(DRAWN, gaps) == pytest.approx(7)
    assert EXTENT.keeping([1]).distance(DRAWN, gaps) == pytest.approx(12, abs=0.5)
    assert EXTENT.distance(DRAWN, lambda points: np.abs(7 - points[:, 0])) == 0


def test_a_distance_is_measured_anew_when_anything_that_it_depends_on_differs():
    data = np.zeros((30, 3, 3), bool)
    data[15, 1, 1] = True
    region = Region(Volume(data, from_matvec(np.eye(3), [0, -1, -1])), role="lesion")

    def figures(numbers, extent, margin=0):
        near = Lesion(DRAWN, region, margin).approach(np.array(numbers), extent)
        return pytest.approx((near.distance, near.possible_distance, len(near.in_margin)))

    assert figures([0, 1], EXTENT) == (13.5, 6.5, 0)
    assert figures([0], EXTENT) == (14.5, 6.5, 0)
    assert figures([0], EXTENT.keeping([1])) == (14.5, 12, 0)
    assert figures([0, 1], EXTENT, margin=14) == (13.5, 6.5, 1)
    region.shape.data[10, 1, 1] = True
    assert figures([0, 1], EXTENT) == (8.5, 1.5, 0)
