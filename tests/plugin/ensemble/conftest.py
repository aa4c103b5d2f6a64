"""The ensemble panel in a window, and a person whose clicks enter through that window."""

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QLineEdit, QMenu, QOpenGLWidget

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


class Person:
    def __init__(self, panel, qtbot, catch_up):
        self.panel, self.qtbot = panel, qtbot
        self.window, self.catch_up = panel.window(), catch_up

    def wait(self):
        self.catch_up()
        while self.panel.busy:
            self.qtbot.waitUntil(lambda: not self.panel.busy, timeout=300_000)
            self.catch_up()

    def click(self, widget, point=None, *, wait=True):
        if self.panel.scroll_area.isAncestorOf(widget):
            self.panel.scroll_area.ensureWidgetVisible(widget)
        assert widget.isVisible() and widget.isEnabled()
        place = widget.mapTo(self.window, widget.rect().center() if point is None else point)
        QTest.mouseClick(self.window.windowHandle(), LEFT, PLAIN, place)
        if wait:
            self.wait()

    def choose(self, box, text):
        self.click(box)
        view, row = box.view(), max(box.findText(text), box.findData(text))
        if not view.isVisible():  # on a busy machine the release comes late, and closes the list
            QTest.keyClick(box, Qt.Key.Key_Space)
        assert view.isVisible() and row >= 0
        for key in [Qt.Key.Key_Home, *[Qt.Key.Key_Down] * row, Qt.Key.Key_Return]:
            QTest.keyClick(view, key)
        self.wait()
        assert text in (box.currentText(), box.currentData())

    def type(self, field, text):
        self.click(field)
        field.selectAll()
        QTest.keyClicks(field, f"{text}\r")
        self.wait()

    def tick(self, checklist, name):
        (item,) = checklist.findItems(name, Qt.MatchFlag.MatchExactly)
        checklist.scrollToItem(item)
        self.click(checklist.viewport(), QPoint(12, checklist.visualItemRect(item).center().y()))

    def unfold(self, title):
        self.click(self.panel.sections[title].heading)

    def tab(self, number):
        bar = self.panel.results.tabBar()
        self.click(bar, bar.tabRect(number).center())

    def click_world(self, position):
        """Click in napari's 2D canvas, which shows the last two axes."""
        canvas = self.window.centralWidget().findChild(QOpenGLWidget)
        camera = self.panel.viewer.scene.camera
        down, right = (np.array(position)[-2:] - camera.center[-2:]) * camera.zoom
        self.click(canvas, canvas.rect().center() + QPoint(round(right), round(down)))

    def give(self, button, *paths):
        """Press a button that asks for files, and type their names into the dialog."""

        def answer():
            if (dialog := QApplication.activeModalWidget()) is not None:
                timer.stop()
                dialog.setDirectory(str(paths[0].parent))
                field = dialog.findChild(QLineEdit, "fileNameEdit")
                field.setText(
                    " ".join(f'"{p.name}"' for p in paths) if paths[1:] else paths[0].name
                )
                QTest.keyClick(field, Qt.Key.Key_Return)

        timer = QTimer(interval=20, timeout=answer)
        timer.start()
        self.click(button)

    def run(self):
        before = len(self.panel.results.records)
        self.click(self.panel.run_button)
        assert len(self.panel.results.records) == before + 1, self.reads("error")
        return self.panel.results.records[-1]

    def reads(self, kind):
        label = self.panel.messages[kind]
        return label.text() if label.isVisible() else ""


@pytest.fixture
def open_panel(viewer, qtbot, catch_up):
    def open_from_the_menu():
        from fibseg_napari.ensemble.panel import EnsemblePanel

        menu = viewer.window.plugins_menu
        menu.aboutToShow.emit()
        actions = [action for sub in menu.findChildren(QMenu) for action in sub.actions()]
        next(action for action in actions if action.text() == "Ensemble clustering").trigger()
        qtbot.wait(100)
        widgets = QApplication.allWidgets()
        (panel,) = (w for w in widgets if isinstance(w, EnsemblePanel) and w.isVisible())
        qtbot.waitExposed(panel.window())
        return Person(panel, qtbot, catch_up)

    return open_from_the_menu


@pytest.fixture
def person(viewer, open_panel):
    """Painting with software OpenGL would take most of the time, so the window is not repainted.

    A test that looks at pixels turns painting on.
    """
    viewer.window._qt_window.setUpdatesEnabled(False)
    return open_panel()


@pytest.fixture
def panel(person):
    return person.panel
