"""Puts the views, the panel and the keys together in a napari window."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from napari import Viewer
from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QApplication, QDockWidget, QMainWindow, QSizePolicy, QWidget

from fibseg_napari._keys import Keys
from fibseg_napari._opening import kind_of, open_paths
from fibseg_napari._parts import STYLE, fill_with
from fibseg_napari._tasks import later
from fibseg_napari._workspace import Workspace
from fibseg_napari.panels.main import MainPanel
from fibseg_napari.panels.open_page import Welcome
from fibseg_napari.panels.tracking import TrackingPanel
from fibseg_napari.views import Views

PANEL = "Fiber bundles"


class App(QObject):
    """One for each window. It outlives its docks, which the user may close and open again."""

    @classmethod
    def of(cls, viewer: Viewer) -> App:
        workspace = Workspace.of(viewer)
        return workspace.findChild(cls) or cls(workspace)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace, self.viewer = workspace, workspace.viewer
        self.views = Views(workspace)
        self.panel, self.welcome = MainPanel(workspace), Welcome(workspace)
        self.views.set_welcome(self.welcome)
        self.contents = {PANEL: self.panel}
        self.holders: dict[str, QWidget] = {}
        self.window: QMainWindow | None = None
        self.keys = Keys(self.viewer, [*self.panel.keys(), *self.views.keys()], self)
        self.panel.list_keys(self.views.gestures, self.keys.all)
        self._docks: dict[str, QDockWidget] = {}
        self._is_asking = self._is_asked = self._is_closing = False
        for content in self.contents.values():
            content.setStyleSheet(STYLE)
            content.setAcceptDrops(True)
            content.installEventFilter(self)

    def show(self) -> None:
        """Dock the panel beside the views, unless it is there."""
        docks = {PANEL: self.viewer.window.add_plugin_dock_widget("fibseg", PANEL)[0]}
        if self.window is None:
            self._attach(docks[PANEL].parentWidget())
        if docks != self._docks and self.window is not None:
            self._docks = docks
            for dock in docks.values():
                dock.installEventFilter(self.keys)  # it is a window of its own when floated

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        kind = event.type()
        if kind in (QEvent.Type.DragEnter, QEvent.Type.Drop):
            return self._take_files(event)
        if kind == QEvent.Type.Close and watched is self.window:
            return self._hold_close(event)
        gone = kind == QEvent.Type.Hide and self._is_closing and not event.spontaneous()
        # A script's viewer.close() closes the canvas first, and cannot be refused.
        if (gone and watched is self.window) or kind == QEvent.Type.Close:
            self.workspace.close()
        return False

    def _hold_close(self, event: QEvent) -> bool:
        """Ask about unsaved work, and return whether napari is to be kept from closing."""
        if self._is_asking:  # a second click on the close button
            event.ignore()
            return True
        asked, self._is_asked, self._is_asking = self._is_asked, False, True
        try:
            is_unsaved = self.panel.saver.unsaved
            self._is_closing = asked or self.workspace.closed or self.workspace.may_discard()
        finally:
            self._is_asking = False
        held = not self._is_closing
        # napari would ask once more, but not when the closing comes from code.
        if (
            self._is_closing
            and event.spontaneous()
            and (is_unsaved or self.views.owns_all_layers())
        ):
            self._is_asked = held = True
            later(self, lambda: self.window and self.window.close())
        event.setAccepted(not held)
        return held

    def _attach(self, window: QMainWindow) -> None:
        self.window, center = window, window.centralWidget()
        self.views.install(window)
        window.close = partial(self._close, window.close)
        window.installEventFilter(self.keys)
        for widget in (window, *(w for w in center.findChildren(QWidget) if w.acceptDrops())):
            widget.installEventFilter(self)
        QApplication.instance().aboutToQuit.connect(self.workspace.close)

    def _close(self, close: Any, quit_app: bool = False, confirm_need: bool = False) -> Any:
        """File > Close and Exit ask whether to close, which our question on saving does too."""
        return close(quit_app, confirm_need and not self.panel.saver.unsaved)

    def _take_files(self, event: Any) -> bool:
        """Open dropped files at once; napari would first ask which reader is to read NIfTI."""
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        if not paths or not all(path.is_dir() or kind_of(path) for path in paths):
            return False
        event.acceptProposedAction()
        if event.type() == QEvent.Type.Drop:
            later(self, partial(open_paths, self.workspace, paths))
        return True


class _Holder(QWidget):
    """What napari docks. It brings the views along."""

    def __init__(self, viewer: Viewer, name: str) -> None:
        super().__init__()
        app = App.of(viewer)
        fill_with(self, app.contents[name])
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        app.holders[name] = self  # or closing the dock would delete its content
        later(self, lambda: None if app.workspace.closed else app.show())


class PanelDock(_Holder):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer, PANEL)


class TrackingDock(TrackingPanel):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(Workspace.of(napari_viewer))
        app = App.of(napari_viewer)
        app.workspace.scan_chosen.connect(lambda _: app.show())
