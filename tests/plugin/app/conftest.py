"""The whole app in a window, and a user whose clicks and keys enter through that window."""

import numpy as np
import pytest
from qtpy.QtCore import QPoint, QPointF, Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QLineEdit

import fibseg
from fibseg.io.images import load_volume
from fibseg_samples.phantom import write_phantom

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


class User:
    def __init__(self, app, settle):
        self.app, self.settle = app, settle
        self.window = app.window.windowHandle()

    def at(self, widget, point=None):
        if self.app.panel.scroller.isAncestorOf(widget):
            self.app.panel.scroller.ensureWidgetVisible(widget)
        assert widget.isVisible()
        point = widget.rect().center() if point is None else QPointF(point).toPoint()
        return widget.mapTo(self.app.window, point)

    def click(self, widget, point=None, *, button=LEFT, keys=PLAIN):
        self.settle()
        QTest.mouseClick(self.window, button, keys, self.at(widget, point))
        self.settle()

    def drag(self, widget, start, by):
        start = self.at(widget, start)
        QTest.mousePress(self.window, LEFT, PLAIN, start)
        for share in (0.3, 0.6, 1):
            QTest.mouseMove(self.window, start + QPoint(*by) * share)
            QApplication.processEvents()
        QTest.mouseRelease(self.window, LEFT, PLAIN, start + QPoint(*by))
        self.settle()

    def press(self, *names):
        from qtpy.QtGui import QKeySequence

        for name in names:
            QTest.keySequence(self.window, QKeySequence(name))
            self.settle()

    def type(self, text):
        QTest.keyClicks(QApplication.focusWidget(), text)
        self.press("Return")

    def click_fiber(self, number):
        fiber = self.app.workspace.segmentation.fibers[number]
        self.settle()
        self.click(self.app.views.view3d, self.app.views.view3d.pixel_of(fiber[len(fiber) // 3]))

    def click_row(self, number, *, keys=PLAIN, tick=False):
        tree = self.app.panel.bundles.tree
        tree.scrollToItem(item := tree.topLevelItem(number))
        box = tree.visualItemRect(item)
        self.click(tree.viewport(), QPoint(10 if tick else 100, box.center().y()), keys=keys)

    def unfold(self, title):
        self.click(self.app.panel.sections[title].heading)

    def will_answer(self, label):
        """Press this button of the next dialog; the returned list then holds its question."""
        asked = []

        def answer():
            if (box := QApplication.activeModalWidget()) is not None:
                timer.stop()
                asked.append(box.text())
                QTest.mouseClick(next(b for b in box.buttons() if label in b.text()), LEFT)

        timer = QTimer(self.app, interval=20, timeout=answer)
        timer.start()
        return asked

    def will_choose_file(self, path):
        """Type this path into the next file dialog."""

        def answer():
            if (dialog := QApplication.activeModalWidget()) is not None:
                timer.stop()
                field = dialog.findChild(QLineEdit, "fileNameEdit")
                field.setText(str(path))
                QTest.keyClick(field, Qt.Key.Key_Return)

        timer = QTimer(self.app, interval=20, timeout=answer)
        timer.start()


@pytest.fixture
def app(viewer, qtbot):
    from fibseg_napari._app import App

    app = App.of(viewer)
    app.show()
    app.views.show_layers(False)
    app.workspace.guards.clear()
    qtbot.waitExposed(app.window)
    app.window.activateWindow()
    qtbot.waitUntil(app.window.isActiveWindow)
    return app


@pytest.fixture
def user(app, settle):
    return User(app, settle)


@pytest.fixture
def combs(workspace, user):
    """Three combs of 12, 10 and 8 upright fibers, and a stray one, seen from the back."""
    up = np.linspace(-30, 30, 31)[:, None] * (0, 0, 1)
    places = [x + 1.2 * i for x, n in ((-70, 12), (-15, 10), (30, 8), (75, 1)) for i in range(n)]
    seg = fibseg.Segmentation(
        [up + np.array([x, 0, 0]) for x in places], method="average", min_size=2
    )
    workspace.open_segmentation(seg)
    user.app.views.view3d.turn_to("back")
    user.click(user.app.views.view3d, QPoint(60, 60))
    assert [len(bundle.fibers) for bundle in seg.bundles] == [12, 10, 8]
    return seg


@pytest.fixture(scope="session")
def phantom(tmp_path_factory):
    """The phantom's folder, with 1,500 tracked fibers and the maps."""
    folder = tmp_path_factory.mktemp("phantom")
    fibseg.track(write_phantom(folder), folder, fibers=1500)
    return folder


@pytest.fixture(scope="session")
def lesion_center(phantom):
    mask = load_volume(phantom / "lesion.nii.gz")
    return mask.grid.to_world(np.argwhere(mask.data)).mean(axis=0)
