import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fibseg import Volume
from fibseg.tracts.painting import Brush, filled_between, with_stroke

TURNS = [np.eye(3), Rotation.from_euler("xyz", (20, -15, 25), degrees=True).as_matrix()]


def empty():
    return Volume(np.zeros((1, 1, 1), bool), np.eye(4))


def points_of(mask):
    return mask.grid.to_world(np.argwhere(mask.data))


def with_discs(mask, discs, normal):
    for center, radius in discs:
        mask = with_stroke(mask, center, center, Brush(radius, normal, 1.0))
    return mask


def test_a_stroke_is_as_long_wide_and_thick_as_the_brush_made_it():
    start, end, up = np.array([-40.0, 7, 3]), np.array([-20.0, 7, 3]), np.eye(3)[2]
    mask = with_stroke(empty(), start, end, Brush(5.5, up, 3.0))
    points = points_of(mask)
    assert points.min(axis=0).tolist() == [-45, 2, 2]
    assert points.max(axis=0).tolist() == [-15, 12, 4]
    assert len(points) == pytest.approx(3 * (20 * 11 + np.pi * 5.5**2), rel=0.02)
    erased = with_stroke(mask, start, start, Brush(9, up, 3.0, erases=True))
    assert np.linalg.norm(points_of(erased) - start, axis=1).min() > 9
    assert mask.data.sum() == len(points)  # the earlier mask is the step to undo to


@pytest.mark.parametrize("turn", TURNS)
def test_two_discs_are_filled_to_a_slanted_cone(turn):
    low, high = np.array([0, 0, 0.0]) @ turn, np.array([22, 0, 16.0]) @ turn  # they do not overlap
    painted = with_discs(empty(), [(low, 10), (high, 5)], turn[2])
    filled = filled_between(painted, turn[2], [0, 16, 40])  # nothing is left on the third
    x, y, z = turn @ points_of(filled).T
    between = (z > 1) & (z < 15)
    assert (np.hypot(x - 22 * z / 16, y) < 10 - 5 * z / 16 + 1.5).all()
    assert between.sum() == pytest.approx(np.pi * 14 * (7.5**2 + 4.375**2 / 12), rel=0.1)
    assert z.min() > -1 and z.max() < 17
    assert {*map(tuple, points_of(painted))} <= {*map(tuple, points_of(filled))}


def test_one_slice_fills_nothing():
    painted = with_discs(empty(), [(np.zeros(3), 6)], np.eye(3)[2])
    assert np.array_equal(points_of(filled_between(painted, np.eye(3)[2], [0])), points_of(painted))
