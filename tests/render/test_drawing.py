"""The parts of drawing that need no OpenGL."""

import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from fibseg import Fibers, Region, Sphere, Volume
from fibseg.render import slicing
from fibseg.render.anatomy import brain_window
from fibseg.render.camera import VIEWS, Camera, side_letters
from fibseg.render.nearness import LesionDistance, margin_body
from fibseg.render.picking import in_lasso, pick, plane_along
from fibseg.render.strands import Drawn, Strands, fair_sample
from fibseg.render.surfaces import glass_brain, mesh_of, tract_shape
from fibseg.render.upright import AS_SCANNED, upright_turn

TILT = Rotation.from_euler("xyz", (20, -15, 25), degrees=True).as_matrix()
CENTER = np.array([25.0, -8, 3])
SIZE = (400, 300)


def places_of(volume):
    return volume.grid.to_world(np.moveaxis(np.indices(volume.grid.shape), 0, -1))


def oblique(values_at, voxel=(-1, 1, 1), side=40):
    """An image around CENTER whose voxels are stored mirrored, and lie along no axis."""
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("zyx", (70, 10, 30), degrees=True).as_matrix() * voxel
    affine[:3, 3] = CENTER - affine[:3, :3] @ np.full(3, side / 2)
    return Volume(values_at(places_of(Volume(np.zeros((side,) * 3), affine))), affine)


def ball(radius=10, **grid):
    return oblique(lambda places: np.linalg.norm(places - CENTER, axis=-1) <= radius, **grid)


def slice_through(point, axis, turn=TILT, radiological=True):
    return Camera(np.array(point), slicing.slice_axes(axis, turn, radiological=radiological), 12)


def drawn(lines):
    strands = Strands(Fibers(lines), np.arange(len(lines)))
    return Drawn(strands, strands.paint(None, np.ones(len(lines), bool)))


def rods(*places):
    return [np.linspace((x, y, -30), (x, y, 30), 31) for x, y in places]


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


@pytest.mark.parametrize("turn", [AS_SCANNED, TILT])
@pytest.mark.parametrize(
    ("axis", "radiological", "letters"),
    [
        (0, True, "APSI"),
        (0, False, "APSI"),
        (1, True, "RLSI"),
        (1, False, "LRSI"),
        (2, True, "RLAP"),
        (2, False, "LRAP"),
    ],
)
def test_a_slice_shows_each_side_where_its_letter_is(turn, axis, radiological, letters):
    camera = slice_through(CENTER, axis, turn, radiological)
    assert "".join(camera.letters(turn, sides_known=True)) == letters
    sides = dict(zip("RASLPI", [*turn, *-turn], strict=True))
    for edge, letter in zip((np.s_[:, 0], np.s_[:, -1], 0, -1), letters, strict=True):
        brighter_there = oblique(lambda places, way=sides[letter]: (places - CENTER) @ way)
        values = slicing.slice_values(brighter_there, camera, (60, 60))
        assert np.allclose(values[edge], camera.half_height, atol=0.4)


def test_the_head_is_turned_upright_only_by_an_alignment_that_keeps_its_sides():
    def to_atlas(linear):
        return np.block([[linear, np.ones((3, 1))], [np.eye(4)[3]]])

    assert np.allclose(upright_turn(to_atlas(np.diag([1.1, 0.9, 1.2]) @ TILT)), TILT)
    half_turn = Rotation.from_euler("z", 170, degrees=True).as_matrix()
    for failed in (half_turn, np.diag([-1, 1, 1]) @ TILT, np.full((3, 3), np.nan)):
        assert np.array_equal(upright_turn(to_atlas(failed)), np.eye(3))


def test_a_slice_shows_a_fiber_where_it_crosses():
    fibers = drawn([[(0, 0, -10), (20, 0, 10)], [(0, 5, 8), (9, 5, 8)]])
    ends, _ = slicing.crossings(fibers, slice_through((0, 0, 0), 2, AS_SCANNED), 1.0)
    assert np.allclose(np.sort(ends, axis=1), [[(9, 0, -1), (11, 0, 1)]])


@pytest.mark.parametrize("axis", range(3))
def test_a_sphere_and_its_mask_have_the_same_outline(axis):
    camera = slice_through(CENTER + 6 * TILT[axis], axis)
    for shape in (Sphere(tuple(CENTER), 10), ball()):
        points = np.concatenate(slicing.outlines(shape, camera))
        assert np.allclose((points - CENTER) @ TILT[axis], 6)
        assert np.allclose(np.linalg.norm(points - CENTER, axis=-1), 10, atol=1)
        assert np.allclose(points.mean(axis=0), camera.focus, atol=0.5)


def test_the_outline_of_a_mask_with_thick_slices_is_closed():
    mask = Volume(np.ones((4, 4, 4), bool), np.diag([1.75, 1.75, 5, 1]))
    (line,) = slicing.outlines(mask, slice_through((0, 2, 0), 1, AS_SCANNED))
    assert np.ptp(line, axis=0) == pytest.approx((7, 0, 20), abs=0.6)
    assert np.allclose(line[0], line[-1])


def test_a_tract_s_surface_holds_every_fiber_and_little_else():
    stray = np.linspace((30, 5, -20), (50, 22, 9), 40)
    fibers = Fibers([*rods(*np.random.default_rng(0).normal(0, 2, (60, 2))), stray])
    shape = tract_shape(fibers, np.arange(len(fibers)))
    assert (shape.sample(fibers.points) > 0.5).all()
    assert cKDTree(fibers.points).query(mesh_of(shape).points)[0].max() < 3.5


def test_the_glass_brain_is_the_mask_s_outer_surface():
    mask = ball(50, voxel=(-3, 3, 3))
    mask.data[18:22, 18:22, 18:22] = False  # a ventricle
    points, _, normals = mesh_of(glass_brain(mask).shape)
    assert np.allclose(np.linalg.norm(points - CENTER, axis=1), 50, atol=1.5)
    assert (np.einsum("ij,ij->i", normals, points - CENTER) > 40).all()


def test_colours_and_the_margin_follow_the_distance_to_the_voxels_faces():
    mask = ball(6, voxel=(-2, 2, 3), side=12)
    lesions = [Region(mask, role="lesion"), Region(Sphere((0, 0, 0), 4), role="through")]

    def brute_force(points):
        steps = np.abs(mask.grid.to_voxels(points)[:, None] - np.argwhere(mask.data))
        return np.linalg.norm((steps - 0.5).clip(0) * (2, 2, 3), axis=-1).min(axis=1)

    points = CENTER + np.random.default_rng(0).uniform(-25, 25, (500, 3))
    assert np.allclose(
        LesionDistance(lesions).at(points), brute_force(points).clip(0, 20), atol=0.3
    )
    assert np.allclose(brute_force(mesh_of(margin_body(lesions, 5).shape).points), 5, atol=0.3)
    assert margin_body(lesions, 0) is None and margin_body(lesions[1:], 5) is None


def test_a_click_takes_the_foremost_shown_fiber_at_the_clicked_place():
    fibers, camera = drawn(rods((0, 0), (0, 20), (30, 0))), Camera.standard("front")
    x, y, _ = camera.to_pixels(np.array([0, 0, 11.0]), SIZE)
    hit = pick([fibers], camera, SIZE, (x + 2, y))
    assert hit.fiber == 1 and np.allclose(hit.point, (0, 20, 11), atol=1e-3)
    assert pick([fibers], camera, SIZE, (x, y), heights=(-2, 2)).fiber == 0
    fibers.rgba[fibers.strands.owner == 1, 3] = 0
    assert pick([fibers], camera, SIZE, (x, y)).fiber == 0
    assert pick([fibers], camera, SIZE, (x + 15, y)) is None


def test_a_lasso_takes_what_crosses_it_at_any_depth_also_between_two_points():
    fibers = Fibers([rod[[0, -1]] for rod in rods((10, 0), (10, -80), (-10, 0), (11, 0))])
    camera = Camera.standard("front").orbited(0, 5)
    corners = np.array([(5, 0, -3), (15, 0, -3), (15, 0, 3), (5, 0, 3)], float)
    loop = camera.to_pixels(corners, SIZE)[:, :2]
    assert in_lasso(fibers, np.arange(3), camera, SIZE, loop).tolist() == [0, 1]


def test_a_drawn_line_is_a_plane_seen_edge_on():
    camera = Camera.standard("oblique")
    point, normal = plane_along(camera, SIZE, np.array([30, 40]), np.array([200, 90]))
    behind = camera.from_pixels(np.array([(30, 40, -50), (200, 90, 70), (115, 65, 0)]), SIZE)
    assert np.allclose((behind - point) @ normal, 0) and np.linalg.norm(normal) == pytest.approx(1)


def test_the_edges_of_an_image_are_thin_lines_where_it_changes():
    camera = slice_through(CENTER, 1)
    rows, columns = np.nonzero(slicing.slice_edges(ball(8), camera, (120, 120)))
    points = camera.from_pixels(np.stack([columns + 0.5, rows + 0.5, 0 * rows], axis=1), (120, 120))
    assert np.allclose(np.linalg.norm(points - CENTER, axis=1), 8, atol=0.7)
    assert len(points) == pytest.approx(2 * np.pi * 40, rel=0.25)


def test_the_window_suits_the_brain_and_not_the_scalp():
    def head(brain, scalp, air):
        radii = oblique(lambda places: np.linalg.norm(places - CENTER, axis=-1))
        data = np.select([radii.data < 16, radii.data < 18], [brain, scalp], air)
        return Volume(data.astype(float), radii.affine), places_of(radii)[radii.data < 16]

    black, white = brain_window(*head(200, 1500, 0))
    assert black == 0 and 0.6 < 200 / white < 0.8
    assert brain_window(*head(35, 1200, -1000)) == (0, 80)  # a CT
