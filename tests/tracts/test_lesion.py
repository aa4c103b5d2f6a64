from itertools import pairwise

import numpy as np
import pytest
from scipy.optimize import lsq_linear
from scipy.spatial.transform import Rotation

from fibseg import Fibers, InputError, Region, Sphere, Volume
from fibseg.data.volume import Grid
from fibseg.tracts.lesion import Lesion, mask_on, risk_of


def least_distance(lines, mask):
    """Solve, for every step and voxel, for their two nearest points."""
    axes, best = mask.affine[:3, :3], np.inf
    for line in lines.astype(float):
        for a, b in pairwise(line):
            for center in mask.grid.to_world(np.argwhere(mask.data)):
                matrix, bounds = (
                    np.column_stack([b - a, -axes]),
                    ([0, *[-0.5] * 3], [1, *[0.5] * 3]),
                )
                fit = lsq_linear(matrix, center - a, bounds, method="bvls")
                best = min(best, np.linalg.norm(fit.fun))
    return best


@pytest.mark.parametrize("seed", range(8))
def test_distance_equals_brute_force_on_turned_and_sheared_grids(seed):
    random = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(random_state=seed).as_matrix() * (1, 1.5, -3)
    affine[0, 1] += 0.5 * (seed % 2)
    mask = Volume(random.random((14, 8, 3)) < 0.04, affine)
    starts = random.normal(0, 25, (5, 1, 3))
    lines = (starts + random.normal(0, 4, (5, 7, 3)).cumsum(axis=1)).astype(np.float32)
    near = Lesion(Fibers(lines), Region(mask, role="lesion")).approach(np.arange(5))
    assert near.distance == pytest.approx(least_distance(lines, mask), abs=1e-3)
    assert near.distance == pytest.approx(least_distance(lines[[near.fiber]], mask), abs=1e-3)
    assert np.linalg.norm(near.on_fiber - near.on_lesion) == pytest.approx(near.distance)


CUBE = Volume(np.ones((9, 9, 9), bool), np.eye(4))  # from -0.5 to 8.5


@pytest.mark.parametrize("shape", [CUBE, Sphere((4, 4, 4), 4.5)], ids=["mask", "sphere"])
def test_fibers_beside_through_and_wholly_inside(shape):
    beside, across = [(11.5, 4, -50), (11.5, 4, 50)], [(4, 4, -50), (4, 4, 50)]
    lesion = Lesion(Fibers([beside, across, [(4, 4, 4), (4, 4, 5)]]), Region(shape))
    near = lesion.approach([0])
    assert near.distance == pytest.approx(3) and not len(near.through)
    assert (near.on_fiber[0], near.on_lesion[0]) == pytest.approx((11.5, 8.5))
    for numbers, through in (([0, 1, 2], [1, 2]), ([2], [2])):
        near = lesion.approach(numbers)
        assert (near.distance, near.through.tolist()) == (0, through)


def test_broken_fibers_count_with_the_points_that_they_have():
    nan = (np.nan,) * 3
    lines = [[(90, 4, 4), nan, (10.5, 4, 4)], [(9.5, 4, 4)], [nan, nan], np.zeros((0, 3))]
    lesion = Lesion(Fibers(lines), Region(CUBE))
    assert [lesion.approach([n]).distance for n in (0, 1)] == pytest.approx([2, 1])
    assert lesion.approach([2, 3]) is None


def test_an_empty_lesion_is_refused():
    with pytest.raises(InputError, match="'tumour'"):
        Lesion(Fibers([]), Region(Volume(np.zeros((2, 2, 2)), np.eye(4)), name="tumour"))


@pytest.mark.parametrize("shape", [CUBE, Sphere((4, 4, 4), 4.5)], ids=["mask", "sphere"])
@pytest.mark.parametrize(("count", "rank"), [(40, 3), (450, 5)])
def test_robust_distance_and_margin_agree_with_each_fiber_taken_alone(shape, count, rank):
    random = np.random.default_rng(count)
    lines = random.normal(25, 12, (count, 1, 3)) + random.normal(0, 2, (count, 6, 3)).cumsum(axis=1)
    fibers, numbers = Fibers(lines), np.arange(count)
    plain = Lesion(fibers, Region(shape))
    alone = np.array([plain.approach([number]).distance for number in numbers])
    near = Lesion(fibers, Region(shape), margin=20).approach(numbers)
    assert near.distance == pytest.approx(alone.min())
    assert near.robust_distance == pytest.approx(np.sort(alone)[rank - 1])
    assert plain.approach(numbers).robust_distance == near.robust_distance
    assert near.in_margin.tolist() == np.flatnonzero(alone < 20.1).tolist() != []


def test_a_stray_decides_the_least_distance_and_not_the_robust_one():
    lines = [[(x, 4, -50), (x, 4, 50)] for x in (4, *[20.5] * 9)]
    lesion = Lesion(Fibers(lines), Region(CUBE))
    near = lesion.approach(range(10))
    assert (near.distance, near.robust_distance) == pytest.approx((0, 12))
    assert np.isnan(lesion.approach(range(4)).robust_distance)


@pytest.mark.parametrize(
    ("gap", "flag"), [(0.09, "touches"), (0.11, "in margin"), (5.09, "in margin"), (5.11, "")]
)
def test_the_flag_goes_by_the_printed_distance(gap, flag):
    near = Lesion(Fibers([[(8.5 + gap, 4, 0), (8.5 + gap, 4, 9)]]), Region(CUBE)).approach([0])
    assert not len(near.through) and risk_of(near, 5) == flag


@pytest.mark.parametrize("margin", [0, 4])
def test_a_mask_on_a_turned_grid_holds_the_centres_within_the_margin(margin):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(random_state=1).as_matrix() * (1, 1.5, -2)
    affine[:3, 3] = affine[:3, :3] @ (-15, -15, -15)
    grid = Grid((30, 30, 30), affine)
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    to_cube = np.linalg.norm(np.maximum(np.abs(points - 4) - 4.5, 0), axis=-1)
    assert np.array_equal(mask_on(CUBE, grid, margin).data, to_cube <= margin)
    to_centre = np.linalg.norm(points - 4, axis=-1)
    assert np.array_equal(mask_on(Sphere((4, 4, 4), 3), grid, margin).data, to_centre <= 3 + margin)


def test_a_lesion_between_the_centres_of_a_coarse_grid_does_not_vanish():
    mask = mask_on(Sphere((4, 4, 4), 0.5), Grid((5, 5, 5), np.diag([3.0, 3, 3, 1])))
    assert np.argwhere(mask.data).tolist() == [[1, 1, 1]]
