import numpy as np
import pytest

import fibseg
from fibseg import Fibers, Region, Sphere, Volume
from fibseg.data.volume import Grid
from fibseg.tracts.voxels import density, volume_mm3


def upright(x, low=-20, high=20):
    """A fiber of two points, so that no point lies near what it passes."""
    return [(x, 0, low), (x, 0, high)]


def slab(x):
    """One voxel of 2×2×0.5 mm at x, on a grid that is stored from right to left."""
    data = np.zeros((21, 3, 3), bool)
    data[(20 - x) // 2, 1, 1] = True
    return Volume(data, np.array([[-2, 0, 0, 20], [0, 2, 0, -2], [0, 0, 0.5, -0.5], [0, 0, 0, 1]]))


FIBERS = Fibers([upright(-10), upright(10), upright(10.9, 0), upright(11.1), upright(10, 5)])


@pytest.mark.parametrize("shape", [Sphere((10, 0, 0), 1), slab(10)], ids=["sphere", "mask"])
@pytest.mark.parametrize(
    ("role", "expected"),
    [
        ("through", [1, 2]),
        ("not-through", [0, 3, 4]),
        ("ends-in", [2]),
        ("lesion", [0, 1, 2, 3, 4]),
        ("off", [0, 1, 2, 3, 4]),
    ],
)
def test_each_role_in_millimetres_and_between_points(shape, role, expected):
    assert fibseg.select(FIBERS, [Region(shape, role=role)]).tolist() == expected


def test_regions_must_all_hold():
    top, middle = Sphere((10, 0, 20), 3), Sphere((10, 0, 0), 1)
    regions = [Region(top, role="ends-in"), Region(middle, role="not-through")]
    assert fibseg.select(FIBERS, regions).tolist() == [3, 4]


@pytest.mark.parametrize("role", ["through", "not-through", "ends-in"])
@pytest.mark.parametrize("shape", [Sphere((10, 0, 0), 1), slab(10)], ids=["sphere", "mask"])
def test_unusable_fibers_are_never_selected(shape, role):
    broken = [np.zeros((0, 3)), [(10, 0, 0)], [(10, 0, 0), (np.nan, 0, 0)], np.zeros((0, 3))]
    assert not len(fibseg.select(Fibers(broken), [Region(shape, role=role)]))


def test_an_empty_mask_selects_nothing():
    assert not len(fibseg.select(FIBERS, [Region(Volume(np.zeros((3, 3, 3)), np.eye(4)))]))


@pytest.mark.parametrize("seed", range(5))
def test_density_equals_that_of_finely_cut_fibers_on_a_sheared_grid(seed):
    random = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3] = np.column_stack([2 * np.eye(3) + random.normal(0, 0.6, (3, 3)), (-8, -8, -8)])
    grid, lines = Grid((7, 8, 9), affine), random.normal(0, 9, (6, 4, 3)).astype(np.float32)
    expected = np.zeros(grid.shape, int)
    for line in lines.astype(float):
        points = np.linspace(line[:-1], line[1:], 60_000).reshape(-1, 3)
        voxels = np.rint(grid.to_voxels(points[grid.contains(points)])).astype(int)
        expected[tuple(voxels.T)] += 1  # once a fiber, however often a voxel is listed
    assert expected.any()
    np.testing.assert_array_equal(density(Fibers(lines), np.arange(6), grid).data, expected)


def test_volume_goes_on_past_the_grid_but_not_without_end():
    fibers = Fibers([upright(0, 0, 18), upright(0, 0, 18), [(0, 0, 0), (1e6, 1e6, 1e6)]])
    grid = Grid((2, 2, 2), np.diag([2.0, 2, 2, 1]))
    assert volume_mm3(fibers, [0, 1], grid) == pytest.approx(10 * 8)
    assert np.isnan(volume_mm3(fibers, [2], grid))
    assert density(fibers, [2], grid).data.sum() == 2
