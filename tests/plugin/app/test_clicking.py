import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt

import fibseg
from fibseg.render.strands import MAX_DRAWN, OUTLIER_COLOR, rgb

CONTROL = Qt.KeyboardModifier.ControlModifier


def colour_at(app, number):
    """The strongest colour that the view paints around a fiber, scaled to a brightness of 1."""
    view = app.view
    x, y = view.pixel_of(app.workspace.segmentation.fibers[number][20]).toPoint().toTuple()
    image = view.grab().toImage()
    around = np.array([image.pixelColor(x + d, y).getRgb()[:3] for d in (-1, 0, 1)], float)
    best = around[around.sum(axis=1).argmax()]
    return best / best.max() if best.max() > 40 else None


def is_painted(app, number, color):
    return np.allclose(colour_at(app, number), rgb(color) / rgb(color).max(), atol=0.2)


def shown(app):
    return set(app.display.strands.numbers[app.display.shown].tolist())


def test_two_clicks_and_a_key_join_bundles_and_undo_parts_them(app, user, combs):
    first, second = combs.bundles[:2]
    assert is_painted(app, 15, second.color) and is_painted(app, 30, OUTLIER_COLOR)
    mesh = app.view._scene._fibers
    user.click_fiber(3)
    assert app.workspace.view.picked == (3,) and is_painted(app, 3, "#ffffff")
    user.click_fiber(14)
    user.press("M")
    assert list(combs.links) == [("must", 3, 14)] and not app.workspace.view.picked
    assert is_painted(app, 18, first.color) and app.view._scene._fibers is mesh
    assert len(app.display.marks["links"]) == app.panel.links.links.count() == 1
    user.press("Ctrl+Z")
    assert is_painted(app, 18, second.color) and not app.display.marks["links"]
    user.click(app.panel.correct.redo)
    assert combs.labels[3] == combs.labels[14]


def test_a_contradiction_is_refused_and_a_link_can_be_removed(app, user, combs, errors):
    user.press("C")
    assert "two fibers" in errors.pop()
    for button in (app.panel.correct.different, app.panel.correct.same):
        user.click_fiber(1)
        user.click_fiber(10)
        user.click(button)
    assert "cannot-link(1, 10)" in errors.pop() and "cannot" in app.panel.status.message.text()
    assert combs.labels[1] != combs.labels[10]
    user.unfold("Links")
    links = app.panel.links.links
    user.click(links.viewport(), links.visualItemRect(links.item(0)).center())
    user.click(app.panel.links.remove)
    assert not len(combs.links) and combs.labels[1] == combs.labels[10]


def test_both_parts_of_a_bundle_shown_alone_stay_in_view(app, user, combs):
    user.click_fiber(1)
    user.press("A")
    user.click_fiber(10)
    user.press("C")
    assert combs.labels[1] != combs.labels[10] and shown(app) == set(range(12))


def test_a_drag_turns_the_view_and_picks_nothing(app, user, combs):
    user.drag(app.view, app.view.pixel_of(combs.fibers[15][15]), (200, 0))
    assert not app.workspace.view.picked
    assert np.allclose(app.view.camera.axes[2], (-1, 0, 0), atol=0.01)  # the left came round


def test_a_click_takes_the_nearest_fiber_that_is_shown(app, user, combs):
    user.press("1")
    user.click_fiber(25)
    assert app.workspace.view.picked == (0,)
    user.press("H")
    user.click_fiber(25)
    assert app.workspace.view.picked == (12,)
    user.press("Esc", "2", "T")
    user.click_fiber(25)
    assert app.view.tubes and app.workspace.view.picked == (30,)


def test_the_list_hides_isolates_names_merges_splits_and_locks(app, user, combs):
    buttons = app.panel.bundles.buttons
    user.click_row(0, tick=True)
    assert shown(app) == set(range(12, 31)) and colour_at(app, 3) is None
    user.click_row(2)
    user.click(buttons["alone"])
    assert shown(app) == set(range(22, 30))
    user.click(buttons["name"])
    user.type("<b>mcn</b> =1")  # these letters are keys too
    assert combs.bundles[2].name == "<b>mcn</b> =1" and not len(combs.links)
    user.click_row(2, keys=CONTROL)  # the named bundle is listed first now
    user.click(buttons["merge"])
    assert shown(app) == set(range(12, 30))
    user.click(buttons["lock"])
    assert combs.bundles[0].locked and buttons["lock"].text() == "Unlock"
    user.click(buttons["all"])
    user.click_row(1)
    user.click(buttons["split"])
    assert len(set(combs.labels[:12])) == 2 and len(shown(app)) == 31


def test_threshold_cutoff_and_method_follow_their_controls(app, user, combs, qtbot):
    slider, clustering = app.panel.threshold.slider, app.panel.clustering
    share = (slider.value() - slider.minimum()) / (slider.maximum() - slider.minimum())
    user.drag(
        slider, QPoint(round(8 + share * (slider.width() - 16)), slider.height() // 2), (200, 0)
    )
    assert combs.threshold == combs.threshold_range[1] and len(combs.history) == 1
    user.unfold("Clustering")
    qtbot.waitUntil(clustering.axes.get_visible, timeout=60_000)
    assert np.array_equal(clustering.axes.lines[1].get_ydata(), combs.threshold_curve()[2])
    x, y = clustering.axes.transData.transform((15, 2))
    user.click(clustering.plot, QPoint(round(x), round(clustering.plot.height() - y)))
    assert combs.threshold == pytest.approx(15, abs=0.3)
    user.click(clustering.cutoff)
    user.press("Ctrl+A")
    user.type("30")
    assert combs.min_size == 0.3 and (combs.labels[22:] == -1).all()
    clustering.choices["method"].setFocus()
    user.press("Down")
    assert combs.method == "single"


def test_questions_are_shown_and_answered_by_one_key(app, user, workspace, data):
    fibers = fibseg.load_fibers(data / "bundles/hcp1065/fibers.tck", sample=1500)
    workspace.open_segmentation(seg := fibseg.Segmentation(fibers))
    user.click(app.panel.correct.ask)
    first = workspace.view.picked
    assert first == seg.suggest(1)[0] and set(first) <= shown(app) != set(range(1500))
    for point in np.concatenate([fibers[n] for n in first]):
        assert app.view.rect().contains(app.view.pixel_of(point).toPoint())
    user.press("N")
    second = workspace.view.picked
    user.press("C")
    third = workspace.view.picked
    user.press("M", "Esc")
    assert len({first, second, third}) == 3 and len(shown(app)) == 1500
    assert list(seg.links) == [("cannot", *sorted(second)), ("must", *sorted(third))]
    user.press("D", "D")
    red = app.display.rgba[app.display.strands.offsets[:-1], 0]
    assert red[seg.confidence < 0.4].min() > red[seg.confidence > 0.95].max()


def test_a_bundle_alone_is_drawn_in_full(app, user, workspace):
    starts = np.random.default_rng(0).uniform(0, 3, (MAX_DRAWN + 2000, 1, 3))
    starts[::2, :, 0] += 80
    workspace.open_segmentation(seg := fibseg.Segmentation(starts + np.outer([0, 6], (0, 0, 1))))
    sample = app.display.strands
    assert len(shown(app)) == MAX_DRAWN
    user.click_row(0)
    user.press("A")
    assert shown(app) == set(seg.bundles[0].fibers.tolist())
    user.press("S")
    seg.threshold = 20
    assert app.display.strands is sample


def test_keys_go_to_napari_while_its_brush_is_in_hand(app, user, viewer, combs):
    layer = viewer.add_labels(np.zeros((5, 5, 5), np.uint8))
    user.press("T")
    layer.mode = "paint"
    user.press("T")
    assert app.view.tubes
    user.press("F1")
    assert app.panel.key_list.isVisible()
