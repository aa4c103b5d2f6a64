"""The parts of drawing that need no OpenGL."""

import numpy as np
import pytest

from fibseg import Fibers, Sphere, Volume
from fibseg.render.anatomy import cut
from fibseg.render.camera import VIEWS, Camera, side_letters
from fibseg.render.marks import Body
from fibseg.render.sections import fiber_lines, mark_lines
from fibseg.render.strands import Strands, fair_sample


@pytest.mark.parametrize(
    ("view", "letters"),
    [
        ("left", "PS"),
        ("right", "AS"),
        ("front", "LS"),
        ("back", "RS"),
        ("top", "RA"),
        ("bottom", "LA"),
    ],
)
def test_views_have_the_sides_that_an_onlooker_would_see(view, letters):
    right, up, _ = Camera.standard(view).axes
    assert side_letters(right) + side_letters(up) == letters


@pytest.mark.parametrize("view", VIEWS)
def test_no_turn_mirrors_the_scene(view):
    camera = Camera.standard(view).orbited(33, -71).panned(0.2, 0.1).zoomed(2)
    assert np.linalg.det(camera.axes) == pytest.approx(1)
    points = np.random.default_rng(0).normal(0, 40, (9, 3))
    assert np.allclose(camera.from_pixels(camera.to_pixels(points, (640, 480)), (640, 480)), points)


def test_unknown_sides_are_not_lettered():
    assert [side_letters(axis, sides_known=False) for axis in np.eye(3)] == ["?", "?", "S"]


def test_the_sample_is_proportional_but_keeps_small_bundles():
    labels = np.repeat([0, 1, 2, -1], [60_000, 30_000, 25, 9_975])
    usable = np.arange(len(labels)) != 7
    chosen = fair_sample(labels, usable, 5_000)
    outliers, large, half, small = np.bincount(labels[chosen] + 1)
    assert len(set(chosen)) == 5_000 and 7 not in chosen
    assert small == 25
    assert (large / half, large / outliers) == pytest.approx((2, 6), rel=0.02)


def test_thinned_strands_keep_their_ends_and_direction_colours():
    steps = np.arange(101)[:, None]
    fibers = Fibers([steps * np.eye(3)[axis] for axis in range(3)])
    strands = Strands(fibers, np.arange(3))
    assert len(strands.points) < len(fibers.points) / 2
    assert np.array_equal(strands.points[strands.offsets[1:] - 1], 100 * np.eye(3))
    rgba = strands.paint(None, np.array([True, False, True]))[strands.offsets[:-1]]
    assert rgba.tolist() == [[255, 0, 0, 255], [0, 255, 0, 0], [0, 0, 255, 255]]


def test_a_slice_shows_a_fiber_where_it_crosses():
    fibers = Fibers([[(0, 0, -10), (20, 0, 10)], [(0, 5, 8), (9, 5, 8)]])
    strands = Strands(fibers, np.arange(2))
    ends, _ = fiber_lines(strands, strands.paint(None, np.ones(2, bool)), 2, 0.0, 1.0)
    assert np.allclose(ends, [[(9, 0, 0), (11, 0, 0)]])


@pytest.mark.parametrize("axis", range(3))
def test_a_sphere_and_its_mask_have_the_same_outline(axis):
    affine = np.array([[0, -1, 0, 50], [1, 0, 0, -30], [0, 0, 1, -20], [0, 0, 0, 1.0]])
    center, empty = np.array([25.0, -8, 3]), Volume(np.zeros((50, 50, 50)), affine)
    places = empty.grid.to_world(np.moveaxis(np.indices((50, 50, 50)), 0, -1))
    mask = Volume(np.linalg.norm(places - center, axis=-1) <= 10, affine)
    for shape in (Sphere(tuple(center), 10), mask):
        ends, _ = mark_lines([Body(shape)], axis, center[axis] + 6, 1.0)
        assert len(ends) > 10
        assert np.allclose(np.linalg.norm(ends - center, axis=-1), 10, atol=0.9)  # half a diagonal
    values, points = cut(mask, axis, center[axis])
    assert np.allclose(points[values[..., 0] > 0.5].mean(axis=0), center, atol=0.01)


def test_the_outline_of_a_mask_with_thick_slices_is_closed():
    mask = Volume(np.ones((4, 4, 4), bool), np.diag([1.75, 1.75, 5, 1]))
    ends, _ = mark_lines([Body(mask)], 1, 2.0, 1.0)
    assert np.ptp(ends[..., 2]) == pytest.approx(20, abs=1.75)
    assert np.allclose(ends[0, 0], ends[-1, 1], atol=0.5)
