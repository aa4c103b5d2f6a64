"""The whole app. Its tests share one window, which each leaves empty."""

from dataclasses import fields

import numpy as np
import pytest
from qtpy.QtCore import QPoint
from qtpy.QtWidgets import QApplication

import fibseg
from fibseg.io.images import load_volume
from fibseg_samples.phantom import write_phantom
from tests.plugin.user import User


@pytest.fixture(scope="session")
def shared_window(open_window):
    with open_window() as viewer:
        yield viewer


@pytest.fixture
def viewer(request, open_window, qtbot):
    """A test that closes the window asks for one of its own, by the fixture ``own_window``."""
    if "own_window" in request.fixturenames:
        with open_window() as viewer:
            yield viewer
    else:
        yield request.getfixturevalue("shared_window")


@pytest.fixture
def own_window():
    pass


@pytest.fixture
def app(viewer, workspace, qtbot, settle):
    from fibseg_napari._app import App

    app = App.of(viewer)
    app.show()
    app.center.show_layers(False)
    workspace.guards.clear()
    qtbot.waitExposed(app.window)
    app.window.activateWindow()
    qtbot.waitUntil(app.window.isActiveWindow)
    yield app
    if not workspace.closed:
        while dialog := QApplication.activeModalWidget() or QApplication.activePopupWidget():
            dialog.close()
        workspace.tasks.cancel()
        settle()
        workspace.open_segmentation(None)
        workspace.waiting, workspace.tracking_options = [], {}
        viewer.layers.clear()
        usual = type(workspace.view)()
        for field in fields(usual):
            setattr(workspace.view, field.name, getattr(usual, field.name))
        qtbot.waitUntil(lambda: not app.panel.saver.writer.busy, timeout=60_000)


@pytest.fixture
def user(app, settle):
    yield (user := User(app, settle))
    waiting = [timer.stop() for timer in user.timers]
    assert not waiting, "a dialog that the test expected never came"


@pytest.fixture
def combs(workspace, user):
    """Three combs of 12, 10 and 8 upright fibers, and a stray one, seen from the back."""
    up = np.linspace(-30, 30, 31)[:, None] * (0, 0, 1)
    places = [x + 1.2 * i for x, n in ((-70, 12), (-15, 10), (30, 8), (75, 1)) for i in range(n)]
    seg = fibseg.Segmentation(
        [up + np.array([x, 0, 0]) for x in places], method="average", min_size=2
    )
    workspace.open_segmentation(seg)
    user.settle(drawn=True)
    user.app.views.view3d.turn_to("back")
    user.click(user.app.views.view3d, QPoint(60, 60))
    assert [len(bundle.fibers) for bundle in seg.bundles] == [12, 10, 8]
    return seg


@pytest.fixture(scope="session")
def phantom(tmp_path_factory):
    """The phantom's folder, with 1,500 tracked fibers and the maps."""
    folder = tmp_path_factory.mktemp("phantom")
    fibseg.track(write_phantom(folder), folder, fibers=1500, correct_motion=False)
    return folder


@pytest.fixture
def tracked(user, workspace, phantom):
    user.drop(phantom / "tracks.trx")
    return workspace.segmentation


@pytest.fixture(scope="session")
def lesion_center(phantom):
    mask = load_volume(phantom / "lesion.nii.gz")
    return mask.grid.to_world(np.argwhere(mask.data)).mean(axis=0)
