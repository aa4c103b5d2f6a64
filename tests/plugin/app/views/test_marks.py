"""Lesions, regions, corrections and checks, by the pixels on the screen."""

import numpy as np
import pytest
from qtpy.QtCore import QPointF

import fibseg
from fibseg.render.nearness import DISTANCE_COLORS
from fibseg.render.strands import rgb
from fibseg.tracts.atlas import Finding
from fibseg.tracts.palette import LESION_COLOR
from fibseg_napari.state.view_state import Change
from fibseg_napari.views.accents import JOINING_COLOR, LEAVING_COLOR, LIT_COLOR, STAYING_COLOR
from tests.plugin.app.views.head import (
    BLUE,
    LESION,
    SPOT,
    TILT,
    TRACT,
    choose,
    make_head,
    pixels_of,
    wheel,
    where,
    xy,
)

ORANGE = "#ff9614"


def millimetres(pane, pixels):
    return pixels * 2 * pane.camera.half_height / pane.height()


def legend(views):
    pixels_of(views.view3d)
    return [text for text, _ in views.view3d.frame.contents.legend.lines]


def middle_x(pane, color):
    """The patient's x of what has a colour, in a view from the back."""
    return pane.point_of(QPointF(*np.median(where(pane, color), axis=0)))[0]


def test_a_lesion_and_its_margin_have_one_colour_and_their_true_size(user, views, head):
    def widths():
        panes = [*views.slices, views.view3d]
        return [millimetres(pane, np.ptp(where(pane, LESION_COLOR, 0.2)[:, 0])) for pane in panes]

    user.press("4")
    assert np.allclose(widths(), 18, atol=2)
    head.margin = 6
    assert np.allclose(widths(), 30, atol=2.5)
    assert legend(views)[-1] == "Lesion, 6 mm margin"


def test_fibers_show_through_a_lesion_and_a_region_is_a_pale_cage(user, views, head):
    user.press("2")  # the lesion is in front of the fibers
    pane, sphere = views.view3d, fibseg.Sphere(tuple(SPOT), 15)
    x, y = xy(pane, LESION).astype(int)
    assert np.ptp(pixels_of(pane)[y, x - 9 : x + 9, 2]) > 30
    before = pixels_of(pane)
    head.regions = [*head.regions, fibseg.Region(sphere)]
    drawn = (after := pixels_of(pane))[np.abs(after - before).max(axis=-1) > 60]
    assert 0.02 < len(drawn) / (np.pi * (15 / millimetres(pane, 1)) ** 2) < 0.4
    assert np.ptp(drawn, axis=1).max() < 30


def test_tracts_are_coloured_by_their_distance(user, views, head):
    center = TRACT + np.array([0, 0, 30])
    head.regions = [fibseg.Region(fibseg.Sphere(tuple(center), 4), role="lesion")]
    user.press("4")
    user.choose(views.bar.coloring, "distance")
    pane = views.view3d
    for style in ("Lines", "Surfaces"):
        user.choose(views.bar.looks, style)
        for distance in (5, 10):
            found = where(pane, DISTANCE_COLORS[distance], 0.05)
            found = found[np.abs(found[:, 0] - xy(pane, center)[0]) < 12]
            height = pane.point_of(QPointF(*np.median(found, axis=0)))[2]
            assert height == pytest.approx(26 - distance, abs=2.5)


def test_three_painted_slices_are_filled_and_nothing_moves(user, views, view, open_case):
    case = open_case(make_head(TILT, "oblique"))
    case.regions = []
    panes, axial = [*views.slices, views.view3d], views.slices[2]
    view.move_cursor((0, 0, 0))
    user.settle(drawn=True)
    places, camera = [pane.geometry() for pane in panes], view.camera
    views.painter.paint_new("tumour", "lesion")
    for _ in range(3):
        height = view.cursor @ TILT[2]
        user.draw(axial, [axial.pixel_of(np.array([x, 10, height]) @ TILT) for x in (20, 30)])
        wheel(axial, 3)
    painted = case.regions[0].shape.data.sum()
    user.click(views.bar.brush.fill)
    mask = case.regions[0].shape
    points = mask.grid.to_world(np.argwhere(mask.data)) @ TILT.T
    assert np.allclose(points.mean(axis=0), (25, 10, 9), atol=1)
    volume = len(points) * mask.grid.voxel_size.prod()
    assert volume == pytest.approx((10 * 10 + np.pi * 25) * 21, rel=0.12)
    assert [pane.geometry() for pane in panes] == places and view.camera is camera
    user.press("Ctrl+Z")
    assert case.regions[0].shape.data.sum() == painted
    user.click(views.bar.brush.done)
    assert views.bar.more.isVisible()


def test_a_slice_names_what_is_under_the_mouse(views, head):
    axial = views.slices[2]
    pixels_of(axial)
    names = [axial.picture.names_at(axial.pixel_of(point)) for point in (TRACT, np.zeros(3))]
    assert [[body.label for body in bodies] for bodies in names] == [["Rods"], []]


def test_near_misses_are_faint_and_clickable_and_the_place_is_marked(user, views, view, head):
    user.go_to("Correct")
    user.click_row("Rods")
    user.press("4")
    pane, place = views.view3d, TRACT + np.array([14, 0, 20])
    x, y = xy(pane, place).astype(int)
    pixels = pixels_of(pane)
    assert 40 < pixels[y, x - 2 : x + 3].max() < 130 and "Near misses" in legend(views)
    user.click(pane, pane.pixel_of(place))
    assert view.picked == (13,) and np.allclose(view.picked_point, place, atol=0.5)
    assert pixels_of(pane)[y, x + 3].min() == 255


def test_a_preview_a_flash_and_a_message_light_up_their_fibers(user, views, view, head, qtbot):
    user.press("4")
    pane, joining, leaving = views.view3d, np.array([14]), np.array([0, 1])
    bright = pixels_of(pane)[tuple(where(pane, BLUE).astype(int).T[::-1])].mean()
    view.preview = Change(joining, leaving)
    assert middle_x(pane, JOINING_COLOR) == pytest.approx(TRACT[0] + 16, abs=1)
    assert middle_x(pane, LEAVING_COLOR) == pytest.approx(TRACT[0] - 3, abs=1)
    assert pixels_of(pane)[tuple(where(pane, BLUE).astype(int).T[::-1])].mean() < 0.7 * bright
    assert legend(views)[1:3] == ["1 would join", "2 would leave"]
    view.current, view.preview = (head.bundle("Rods").id,), Change(joining[:0], np.arange(1, 12))
    assert legend(views)[1:3] == ["11 would leave", "1 would stay"]
    x, y = xy(pane, TRACT + np.array([-3, 0, 15])).astype(int)
    assert np.allclose(pixels_of(pane)[y, x - 1 : x + 2].max(axis=0), rgb(STAYING_COLOR), rtol=0.2)
    assert middle_x(pane, LEAVING_COLOR) == pytest.approx(TRACT[0] + 1, abs=1)
    view.preview = None
    view.flash(joining, leaving[:0])
    qtbot.waitUntil(
        lambda: ("1 added", JOINING_COLOR) in pane.frame.contents.legend.lines, timeout=30_000
    )
    assert middle_x(pane, JOINING_COLOR) == pytest.approx(TRACT[0] + 16, abs=1)
    qtbot.waitUntil(lambda: not views.display.fibers.accents.dims, timeout=30_000)
    assert len(where(pane, JOINING_COLOR)) < 100
    view.hide([bundle.id for bundle in head.bundles])
    view.lit = np.array([11])  # although it is hidden
    assert middle_x(pane, LIT_COLOR) == pytest.approx(TRACT[0] + 3, abs=1)


def test_a_cut_lies_in_the_clicked_slice_of_a_tilted_head(user, views, view, open_case):
    open_case(make_head(TILT))
    planes, (_, coronal, axial) = [], views.slices
    view.ask_plane(planes.append)
    user.click(axial)
    user.click(coronal, coronal.pixel_of(view.cursor - 20 * TILT[2]))
    ((point, away),) = planes
    assert np.allclose(away, -TILT[2]) and (point - view.cursor) @ away == pytest.approx(0)


def test_the_checks_show_where_the_scan_and_the_atlas_lie(user, views, view, open_case):
    case, shift = make_head(), np.eye(4, k=3) * 6
    t1 = case.image("t1")
    case.add_image(fibseg.Volume(t1.data * (t1.data > 200), t1.affine + shift), role="b0")
    case.add_findings(
        [Finding("A", "A", BLUE, "found", 1.0, "", members=np.array([14]))], "", lock=False
    )
    case._atlas_overlay = fibseg.Fibers([np.linspace((-20, -30, 21), (-20, 30, 21), 9)])
    open_case(case)
    view.move_cursor(SPOT)
    user.press("Z")
    choose(user, views.bar.more, "the scan's edges")
    axial = views.slices[2]
    edge = where(axial, ORANGE, 0.05)
    edge = edge[edge[:, 1] > 50]  # below the words
    middle = (edge.min(axis=0) + edge.max(axis=0)) / 2
    assert np.allclose(axial.point_of(QPointF(*middle)), SPOT + shift[:3, 3], atol=1.5)
    choose(user, views.bar.more, "the atlas")
    assert middle_x(axial, "#00ff00") == pytest.approx(-20, abs=0.5)  # green is front to back
    assert not len(where(axial, BLUE))


def test_the_legend_pairs_many_tracts_and_keeps_their_doubts(views, open_case):
    lines = [np.linspace((x, 0, 0), (x, 0, 50), 9) for x in range(-70, 71, 20)]
    case = fibseg.Segmentation(lines)
    found = []
    for number, status in enumerate(["doubtful", "found", "found", "interrupted"] * 2):
        name = f"Tract {'ABCD'[number % 4]} {'left' if number < 4 else 'right'}"
        color, status = f"#20{60 * (number % 4):02x}ff", "doubtful" if number == 5 else status
        found.append(Finding(name, name, color, status, 0.6, "", members=np.array([number])))
    case.add_findings(found, "Find", lock=False)
    open_case(case)
    assert legend(views) == [
        "Tract A (both doubtful)",
        "Tract B (right doubtful)",
        "Tract C",
        "Tract D (both interrupted)",
    ]
    assert [body.dashed for body in views.display.tract_shapes.outlines.values()].count(True) == 3
