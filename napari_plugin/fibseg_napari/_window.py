"""Every reach into napari's window. Much of it is not napari's public interface.

So pyproject.toml caps napari's version, and this is the module to check before raising the cap.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari import Viewer
from qtpy.QtCore import QEvent, QObject, Qt, Signal
from qtpy.QtWidgets import QBoxLayout, QDockWidget, QMainWindow, QOpenGLWidget, QWidget

from fibseg_napari.state.tasks import later

PANEL, ENSEMBLE_PANEL = "Fiber bundles", "Ensemble clustering"  # as in napari.yaml

_LAYER_DOCKS = ("layer list", "layer controls")


class NapariWindow(QObject):
    """The window around a dock."""

    docks_changed = Signal()  # one was shown or hidden

    def __init__(self, dock: QDockWidget) -> None:
        super().__init__(dock.parentWidget())
        self.qt: QMainWindow = dock.parentWidget()
        self._center = self.qt.centralWidget()
        self.canvas_page: QWidget = self._center.layout().itemAt(0).widget()  # with its sliders
        self.canvas: QOpenGLWidget = self.canvas_page.findChild(QOpenGLWidget)
        docks = self.qt.findChildren(QDockWidget)
        self._layer_docks = [one for one in docks if one.objectName() in _LAYER_DOCKS]
        for one in docks:
            one.visibilityChanged.connect(self.docks_changed)
        self.qt.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        if event.type() == QEvent.Type.ChildPolished and isinstance(event.child(), QDockWidget):
            event.child().visibilityChanged.connect(self.docks_changed)
        return False

    @property
    def shows_other_docks(self) -> bool:
        """Whether napari's console or another panel is open, which may want the case's layers."""
        docks = self.qt.findChildren(QDockWidget, options=Qt.FindChildOption.FindDirectChildrenOnly)
        return any(not d.isHidden() and not d.objectName().startswith(PANEL) for d in docks)

    @property
    def shows_layer_docks(self) -> bool:
        return any(not dock.isHidden() for dock in self._layer_docks)

    @property
    def drop_targets(self) -> list[QWidget]:
        """The widgets on which napari would take dropped files."""
        return [self.qt, *(w for w in self._center.findChildren(QWidget) if w.acceptDrops())]

    def show_layer_docks(self, shown: bool) -> None:
        for dock in self._layer_docks:
            dock.setVisible(shown)

    def share_center(self, above: QWidget, below: QWidget) -> None:
        """Put two widgets into the middle of the window, with napari's canvas between them."""
        layout = self._center.layout()
        layout.setDirection(QBoxLayout.Direction.TopToBottom)
        layout.setSpacing(0)
        layout.insertWidget(0, above)
        layout.addWidget(below, 1)

    def enter_canvas_context(self) -> None:
        """On losing a layer, napari runs its queued OpenGL commands in whatever context is current.

        In any but the canvas's own they go astray, and the next drawing can crash.
        """
        self.canvas.makeCurrent()

    def skip_close_question(self, when: Callable[[], bool]) -> None:
        """File > Close and Exit ask whether to close, which our question on saving does too."""
        close = self.qt.close

        def close_asking_once(quit_app: bool = False, confirm_need: bool = False) -> Any:
            return close(quit_app, confirm_need and not when())

        self.qt.close = close_asking_once


def open_dock(viewer: Viewer, name: str) -> QDockWidget:
    """Dock one of the plugin's panels, unless it is there."""
    return viewer.window.add_plugin_dock_widget("fibseg", name)[0]


def widen_dock(dock: QDockWidget, width: int) -> None:
    dock.parentWidget().resizeDocks([dock], [width], Qt.Orientation.Horizontal)


def tab_with_main_panel(content: QWidget, in_front: Callable[[bool], object]) -> None:
    """Give a docked widget a tab beside the main panel; one above the other, neither has room."""
    dock = content.parentWidget()
    if not isinstance(dock, QDockWidget) or not (window := dock.parentWidget()):
        return
    dock.visibilityChanged.connect(in_front)
    in_front(True)
    for other in window.findChildren(QDockWidget):
        if other.objectName().startswith(PANEL) and other.isVisible():
            window.tabifyDockWidget(other, dock)
            later(dock, dock.raise_)


def place_window(viewer: Viewer, left: int, top: int, width: int, height: int) -> None:
    viewer.window.set_geometry(left, top, width, height)


def save_screenshot(viewer: Viewer, path: Path) -> None:
    viewer.window.screenshot(str(path), flash=False)
