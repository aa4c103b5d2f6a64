import threading

import pytest

from fibseg_napari.editing.edits import edit
from tests.plugin.app.views.head import pixels_of


@pytest.mark.pyqt6
def test_a_bar_shows_for_as_long_as_a_picture_lacks_something(app, user, views, head, qtbot):
    made = threading.Event()
    views.display.shown_case.slow.run("outline", lambda: made.wait(60), lambda _: None)
    qtbot.waitUntil(app.waiting.isVisible)
    assert (pixels_of_bar := app.waiting.grab().toImage()).pixelColor(2, 1).name() == "#4c9be8"
    assert pixels_of_bar.height() == 3
    made.set()
    user.settle(drawn=True)
    assert not app.waiting.isVisible()


def test_the_3d_view_is_drawn_again_only_if_it_would_differ(user, views, head, workspace):
    before = pixels_of(views.view3d)
    views.view3d.picture()  # now it is as smooth as it gets
    image = views.view3d.frame.image
    workspace.view.events.style.emit("lines", "lines")
    user.settle(drawn=True)
    assert views.view3d.frame.image is image
    edit(workspace, lambda case: case.recolor(case.bundles[0], "#12ff34"))
    user.settle(drawn=True)
    assert views.view3d.frame.image is not image
    assert abs(pixels_of(views.view3d) - before).max() > 100


def test_no_edit_waits_for_the_fibers_to_be_prepared(user, workspace, combs, qtbot, monkeypatch):
    begun, may_end = threading.Event(), threading.Event()
    monkeypatch.setattr(type(combs), "prepare", lambda _: (begun.set(), may_end.wait(60)))
    workspace.open_segmentation(combs)
    qtbot.waitUntil(begun.is_set)
    edit(workspace, lambda case: case.rename(case.bundles[0], "Comb"))
    qtbot.waitUntil(lambda: workspace.bundles[0].name == "Comb", timeout=20_000)
    assert workspace.searches.busy
    may_end.set()
