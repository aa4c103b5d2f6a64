"""Moving about: the cursor, the window, the camera, and what is drawn."""

import sys
import threading

import numpy as np
import pytest
from qtpy.QtCore import QPoint, QPointF, Qt

import fibseg
from fibseg.render.slice_layers import SliceLayers
from fibseg.render.strands import MAX_DRAWN, rgb
from fibseg.tracts.palette import CLEAR_DIFFERENCE, LESION_COLOR, differences
from fibseg_napari.views import drawing, tract_shapes
from fibseg_napari.views.scene_picture import SceneRenderer
from tests.plugin.app.views.head import (
    BLUE,
    LESION,
    SPOT,
    TILT,
    TRACT,
    choose,
    drag,
    make_head,
    pixels_of,
    wheel,
    where,
    xy,
)

RIGHT = Qt.MouseButton.RightButton
SHIFT, CONTROL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier


def grey_at(pane, point):
    x, y = xy(pane, point).astype(int)
    return pixels_of(pane)[y, x, 0]


def shown(views):
    return set(views.display.fibers.drawing.drawn.strands.numbers.tolist())


def test_all_views_share_one_cursor(user, views, view, head):
    sagittal, coronal, axial = views.slices
    assert np.allclose(view.cursor, LESION)
    user.click(axial, axial.pixel_of(np.array([35, 30, 0])))
    wheel(axial, 7)
    assert np.allclose(view.cursor, (35, 30, 21), atol=1)
    assert all(grey_at(pane, view.cursor + 2) > 200 for pane in views.slices)
    wheel(sagittal, -500)  # beyond the image
    assert view.cursor[0] > 30
    user.press("5")
    choose(user, views.bar.more, "Axial slice in 3D")
    pane, height = views.view3d, view.cursor[2]
    assert grey_at(pane, SPOT + 4) > grey_at(pane, (SPOT + 4) * (-1, 1, 1)) + 60
    user.click(pane, pane.pixel_of(np.array([-10, 40, height])), button=RIGHT)
    assert np.allclose(view.cursor, (-10, 40, height), atol=0.7)
    assert np.allclose(coronal.camera.focus[1], view.cursor[1])


def test_a_right_drag_sets_window_and_level_on_all_slices(user, views, view, head):
    brain, cursor = (0, -25, 0), view.cursor
    before = grey_at(views.slices[1], brain)
    drag(user, views.slices[2], QPoint(100, 130), (0, -80), button=RIGHT)
    assert grey_at(views.slices[1], brain) > before + 40 and view.cursor is cursor
    width = np.ptp(view.windows["t1"])
    drag(user, views.slices[2], QPoint(200, 130), (-150, 0), button=RIGHT)
    assert np.ptp(view.windows["t1"]) == pytest.approx(width / 2)
    choose(user, views.bar.more, "Reset brightness")
    assert grey_at(views.slices[1], brain) == before


def test_any_view_is_enlarged_and_the_others_stay_in_sight(user, views, head):
    panes = [*views.slices, views.view3d]
    for pane in panes:
        user.click(pane.enlarge)
        assert all(pane.width() > 2 * other.width() > 400 for other in panes if other is not pane)
    user.press("V")
    assert np.ptp([pane.pixels for pane in panes], axis=0).max() <= 1


def test_zooming_a_slice_keeps_the_cursor_in_its_place(user, views, view, head):
    axial = views.slices[2]
    place, width = xy(axial, view.cursor), np.ptp(where(axial, LESION_COLOR)[:, 0])
    wheel(axial, 5, CONTROL)
    assert np.allclose(xy(axial, view.cursor), place)
    assert np.ptp(where(axial, LESION_COLOR)[:, 0]) == pytest.approx(2 * width, abs=4)
    drag(user, axial, QPoint(60, 60), (30, -20), keys=SHIFT)
    assert np.allclose(xy(axial, view.cursor), place + np.array([30, -20]))
    user.press("0")
    assert np.allclose(xy(axial, view.cursor), place)


def test_a_drag_turns_the_view_and_picks_nothing(user, views, view, combs):
    user.drag(views.view3d, views.view3d.pixel_of(combs.fibers[15][15]), (200, 0))
    assert not view.picked
    assert np.allclose(view.camera.axes[2], (-1, 0, 0), atol=0.01)  # the left came round


def test_a_click_takes_the_nearest_fiber_that_is_shown(user, view, combs):
    user.press("1")
    user.click_fiber(25)
    assert view.picked == (0,)
    user.press("H", "Esc")
    user.click_fiber(25)
    assert view.picked == (12,)
    user.press("Esc", "2", "T")
    user.click_fiber(25)
    assert view.style == "tubes" and view.picked == (30,)


def test_a_bundle_alone_is_drawn_in_full(user, views, view, open_case):
    starts = np.random.default_rng(0).uniform(0, 3, (MAX_DRAWN + 200, 1, 3))
    starts[::2, :, 0] += 80
    case = open_case(fibseg.Segmentation(starts + np.outer([0, 6], (0, 0, 1))))
    assert len(shown(views)) == MAX_DRAWN
    assert views.view3d.frame.contents.legend.lines[0][0] == "12,000 of 12,200 fibers drawn"
    view.show_alone([case.bundles[0].id])
    user.settle(drawn=True)
    assert shown(views) == set(case.bundles[0].fibers.tolist())


def test_a_tract_is_a_surface_and_an_outline_that_follow_its_fibers(user, views, view, head):
    def widths():
        user.settle(drawn=True)
        panes = views.view3d, views.slices[1]
        return [np.ptp(where(p, BLUE)[:, 0]) * 2 * p.camera.half_height / p.height() for p in panes]

    user.press("4")
    user.choose(views.bar.looks, "Surfaces")
    assert np.allclose(widths(), 6 + 4, atol=2)
    assert len(views.display.tract_shapes.outlines) == 1  # loose bundles have none
    head.add_to_bundle([12, 13, 14], "Rods")
    assert np.allclose(widths(), 19 + 4, atol=2)
    user.click(views.view3d, views.view3d.pixel_of(TRACT + np.array([3, 0, 10])))
    assert np.allclose(view.picked_point[::2], (-32, 10), atol=1)


def test_a_view_at_rest_is_smoothed(user, views, head, monkeypatch, qtbot):
    monkeypatch.setattr("fibseg_napari.views.view3d._SMOOTHED_BELOW_SECONDS", np.inf)
    assert views.view3d.frame.contents.scale == 1
    user.press("5")
    qtbot.waitUntil(lambda: views.view3d.frame.contents.scale == 2, timeout=60_000)


def test_the_glass_brain_is_as_wide_as_the_brain(user, views, head):
    user.press("5")
    user.settle(drawn=True)
    pane = views.view3d
    left, row = xy(pane, (-65, 0, 0))
    glazed = pixels_of(pane)
    user.press("G")
    user.settle(drawn=True)
    columns = np.flatnonzero((glazed - pixels_of(pane))[int(row)].max(axis=-1) > 15)
    assert columns[[0, -1]] == pytest.approx((left, xy(pane, (65, 0, 0))[0]), abs=8)


def test_tracts_that_look_alike_are_told_apart_unless_the_user_chose_so(user, views, view, combs):
    for number, color in enumerate(("#c04040", "#708020")):
        combs.recolor(combs.bundles[number], color)
    user.settle(drawn=True)
    now = views.display.fibers.drawing
    colors = [now.color(bundle) for bundle in combs.bundles]
    assert colors[:2] == ["#c04040", "#708020"]
    assert differences(colors)[2, :2].min() >= CLEAR_DIFFERENCE


def test_pictures_and_all_in_them_are_made_off_the_gui_thread(user, views, open_case, monkeypatch):
    threads = {}
    jobs = [(drawing, "fair_sample"), (tract_shapes, "tract_shape"), (tract_shapes, "prepared")]
    jobs += [(SliceLayers, "draw"), *[(SceneRenderer, "draw")] * (sys.platform == "linux")]
    for module, name in jobs:

        def noting(*arguments, name=(module, name), work=getattr(module, name)):  # noqa: B008
            threads.setdefault(name, set()).add(threading.current_thread())
            return work(*arguments)

        monkeypatch.setattr(module, name, noting)
    open_case(make_head())
    user.choose(views.bar.looks, "Surfaces")
    user.settle(drawn=True)
    assert len(threads) == len(jobs) and threading.main_thread() not in set.union(*threads.values())


def test_a_saved_case_reopens_pixel_for_pixel(user, views, view, workspace, open_case, tmp_path):
    case = open_case(make_head(TILT, "oblique"))
    user.press("T", "T", "G", "U")
    drag(user, views.view3d, QPoint(300, 300), (70, 40))
    user.press("Y")
    coronal = views.slices[1]
    wheel(coronal, 2, CONTROL)
    user.click(coronal, QPointF(300, 280))
    drag(user, coronal, QPoint(100, 130), (20, -40), button=RIGHT)
    panes = [*views.slices, views.view3d]

    def screen():
        user.settle(drawn=True)
        views.picture()
        for pane in panes:
            pane.hover = None
        return [pixels_of(pane) for pane in panes]

    before, case.view = screen(), view.to_json()
    case.save(tmp_path / "case.fibseg")
    open_case(make_head())
    user.press("T", "G", "U", "V")
    user.drop(tmp_path / "case.fibseg")
    assert workspace.segmentation is not case
    for old, new in zip(before, screen(), strict=True):
        assert not np.argwhere(np.abs(old - new).max(axis=-1) > 8).tolist()


def test_keys_go_to_napari_while_its_brush_is_in_hand(user, views, view, viewer, combs):
    layer = viewer.add_labels(np.zeros((5, 5, 5), np.uint8))
    user.press("T")
    assert user.app.center.canvas.isVisible()
    layer.mode = "paint"
    user.press("T")
    assert view.style == "tubes"
    viewer.layers.remove(layer)
    assert views.isVisible() and not user.app.center.shows_layers


def test_the_saved_picture_is_the_3d_view_with_its_legend(user, views, head):
    user.press("4")
    user.settle(drawn=True)
    picture, screen = views.picture(), pixels_of(views.view3d)
    halved = picture.reshape(len(screen), 2, -1, 2, 3).mean(axis=(1, 3))
    assert np.abs(halved - screen).mean() < 0.5 < screen.std()
    assert halved[12, 11].tolist() == rgb(BLUE).tolist()
