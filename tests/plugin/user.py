"""A user whose clicks and keys enter through the app's window."""

import numpy as np
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QKeySequence
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QApplication, QLineEdit

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
CONTROL = Qt.KeyboardModifier.ControlModifier


class User:
    """``actions`` counts each click, drag, key, drop, scroll and answer."""

    def __init__(self, app, settle):
        self.app, self._settle, self.actions = app, settle, 0
        self.window, self.panel = app.window.windowHandle(), app.panel
        self.timers = []

    def settle(self, *, drawn=False):
        self._settle()
        while drawn and not self.app.views.is_drawn:
            self._settle()

    def at(self, widget, point=None):
        """Where to aim at a widget, which must be in sight without any scrolling."""
        point = widget.rect().center() if point is None else QPointF(point).toPoint()
        assert widget.isVisible() and widget.isEnabled() and widget.visibleRegion().contains(point)
        return widget.mapTo(self.app.window, point)

    def click(self, widget, point=None, *, button=LEFT, keys=PLAIN):
        self.settle()
        QTest.mouseClick(self.window, button, keys, self.at(widget, point))
        self._acted()

    def tick(self, box):
        self.click(box, QPoint(8, box.height() // 2))

    def drag(self, widget, start, by):
        start = QPointF(start).toPoint()
        self.draw(widget, [start + QPoint(*by) * share for share in (0, 0.3, 0.6, 1)])

    def draw(self, widget, points, *, button=LEFT):
        places = [widget.mapTo(self.app.window, QPointF(point).toPoint()) for point in points]
        QTest.mousePress(self.window, button, PLAIN, self.at(widget, points[0]))
        for place in places[1:]:
            QTest.mouseMove(self.window, place)
            QApplication.processEvents()
        QTest.mouseRelease(self.window, button, PLAIN, places[-1])
        self.settle(drawn=True)  # the views work out what a lasso holds
        self._acted()

    def press(self, *names):
        for name in names:
            self._take_focus()
            QTest.keySequence(self.window, QKeySequence(name))
            self._acted()

    def type(self, text):
        self._take_focus()
        QTest.keyClicks(QApplication.focusWidget(), text)
        self.press("Return")

    def fill_in(self, field, text):
        self.click(field)
        self.press("Ctrl+A")
        self.type(str(text))

    def choose(self, box, text):
        self.click(box)
        row = box.findText(text, Qt.MatchFlag.MatchContains)
        assert row >= 0
        for key in [Qt.Key.Key_Home, *[Qt.Key.Key_Down] * row, Qt.Key.Key_Return]:
            QTest.keyClick(box.view(), key)
        self._acted()

    def drop(self, *paths, on=None):
        files, widget = QMimeData(), on or self.app.views
        files.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        rest = Qt.DropAction.CopyAction, files, LEFT, PLAIN
        QApplication.sendEvent(widget, QDragEnterEvent(QPoint(50, 50), *rest))
        QApplication.sendEvent(widget, QDropEvent(QPointF(50, 50), *rest))
        self._acted()

    def go_to(self, name):
        """Turn to a page of the panel, and return it."""
        if self.panel.shown != name:
            self.click(self.panel.tabs[name])
        return self.panel.page(name)

    def click_fiber(self, number, along=1 / 3):
        fiber, view3d = self.app.workspace.segmentation.fibers[number], self.app.views.view3d
        self.settle(drawn=True)
        self.click(view3d, view3d.pixel_of(fiber[int(len(fiber) * along)]))

    def click_axial_slice(self, point):
        self.app.workspace.view.move_cursor(point)
        self.settle(drawn=True)
        axial = self.app.views.slices[2]
        self.click(axial, axial.pixel_of(np.asarray(point, float)))

    def click_row(self, name, *, keys=PLAIN, tick=False):
        tracts = self.panel.tracts
        item = tracts.item_of(next(entry.id for entry in tracts.rows if entry.name == name))
        scrolled = tracts.tree.verticalScrollBar().value()
        tracts.tree.scrollToItem(item)
        self.actions += scrolled != tracts.tree.verticalScrollBar().value()
        place = QPoint(10 if tick else 100, tracts.tree.visualItemRect(item).center().y())
        self.click(tracts.tree.viewport(), place, keys=keys)

    def click_plan(self, name):
        """Click a row's cell in the last column, which puts it into the plan or takes it out."""
        tracts = self.panel.tracts
        item = tracts.item_of(next(entry.id for entry in tracts.rows if entry.name == name))
        tracts.tree.scrollToItem(item)
        viewport = tracts.tree.viewport()
        self.click(
            viewport, QPoint(viewport.width() - 12, tracts.tree.visualItemRect(item).center().y())
        )

    def reads(self):
        """The message at the foot of the panel."""
        return self.panel.status.message.text()

    def will_handle(self, handle):
        """Call ``handle`` with the next dialog. Several such wishes are served in order."""

        def look():
            dialog = QApplication.activeModalWidget()
            if dialog is not None and self.timers[0] is timer and not dialog.property("handled"):
                self.timers.pop(0).stop()
                dialog.setProperty("handled", True)
                self.actions += 1
                try:
                    handle(dialog)
                except BaseException:
                    dialog.reject()
                    raise

        timer = QTimer(self.app, interval=20, timeout=look)
        self.timers.append(timer)
        timer.start()

    def will_answer(self, label):
        """Press this button of the next dialog; the returned list then holds its question."""
        asked = []

        def answer(box):
            asked.append(f"{box.text()} {box.informativeText()}" if hasattr(box, "text") else "")
            buttons = box.findChildren(QAbstractButton)
            QTest.mouseClick(next(b for b in buttons if label in b.text()), LEFT)

        self.will_handle(answer)
        return asked

    def will_choose_file(self, path):
        """Type this path into the next file dialog."""

        def answer(dialog):
            field = dialog.findChild(QLineEdit, "fileNameEdit")
            field.setText(str(path))
            QTest.keyClick(field, Qt.Key.Key_Return)

        self.will_handle(answer)

    def _take_focus(self):
        """With no window manager, nobody gives the keyboard back after a dialog."""
        if not self.app.window.isActiveWindow():
            self.app.window.activateWindow()
            QTest.qWaitForWindowActive(self.app.window)

    def _acted(self):
        self.actions += 1
        self.settle()
