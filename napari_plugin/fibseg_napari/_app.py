"""Puts the views, the panel and the keys together in a napari window."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from napari import Viewer
from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QApplication, QDockWidget, QMainWindow, QSizePolicy, QWidget

from fibseg_napari._window import PANEL, NapariWindow, open_dock
from fibseg_napari.files.functional import open_activation
from fibseg_napari.files.opening import kind_of, open_paths
from fibseg_napari.layers.case_layers import CaseLayers
from fibseg_napari.layers.center import Center
from fibseg_napari.panels.main import MainPanel
from fibseg_napari.panels.open_page import Welcome
from fibseg_napari.panels.tracking import TrackingPanel
from fibseg_napari.state.preparing import Preparer
from fibseg_napari.state.tasks import later
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.views import Views
from fibseg_napari.views.waiting import WaitingBar
from fibseg_napari.widgets.controls import STYLE, fill_with
from fibseg_napari.widgets.keys import Keys


class App(QObject):
    """One for each window. It outlives its docks, which the user may close and open again."""

    center: Center  # from the first `show` on

    @classmethod
    def of(cls, viewer: Viewer) -> App:
        workspace = Workspace.of(viewer)
        return workspace.findChild(cls) or cls(workspace)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace, self.viewer = workspace, workspace.viewer
        self.views = Views(workspace)
        self.layers = CaseLayers(self.views.display)
        self.panel, self.welcome = MainPanel(workspace), Welcome(workspace)
        self.views.set_welcome(self.welcome)
        self.preparer = Preparer(workspace, lambda: self.views.is_drawn)
        self.waiting = WaitingBar(self.views, self.panel.status.progress.isVisible)
        self.holder: QWidget | None = None
        self.window: QMainWindow | None = None
        keys = [*self.panel.keys(), *self.views.keys()]
        self.keys = Keys(self.viewer, keys, lambda layer: layer in self.layers.own, self)
        self.panel.list_keys(self.views.gestures, self.keys.all)
        self._dock: QDockWidget | None = None
        self._is_asking = self._is_asked = self._is_closing = False
        self.panel.setStyleSheet(STYLE)
        self.panel.setAcceptDrops(True)
        self.panel.installEventFilter(self)

    def show(self) -> None:
        """Dock the panel beside the views, unless it is there."""
        dock = open_dock(self.viewer, PANEL)
        if self.window is None:
            self._attach(NapariWindow(dock))
        if dock is not self._dock:
            self._dock = dock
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
            and (is_unsaved or set(self.viewer.layers) <= set(self.layers.own))
        ):
            self._is_asked = held = True
            later(self, lambda: self.window and self.window.close())
        event.setAccepted(not held)
        return held

    def _attach(self, window: NapariWindow) -> None:
        self.window = window.qt
        self.center = Center(window, self.views, self.layers)
        self.views.layers_toggled.connect(self.center.toggle_layers)
        self.workspace.activation_wanted.connect(lambda: open_activation(self.workspace))
        window.skip_close_question(when=lambda: self.panel.saver.unsaved)
        window.qt.installEventFilter(self.keys)
        for widget in window.drop_targets:
            widget.installEventFilter(self)
        QApplication.instance().aboutToQuit.connect(self.workspace.close)

    def _take_files(self, event: Any) -> bool:
        """Open dropped files at once; napari would first ask which reader is to read NIfTI."""
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        if not paths or not all(path.is_dir() or kind_of(path) for path in paths):
            return False
        event.acceptProposedAction()
        if event.type() == QEvent.Type.Drop:
            later(self, partial(open_paths, self.workspace, paths))
        return True


class PanelDock(QWidget):
    """What napari docks. It brings the views along."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        app = App.of(napari_viewer)
        fill_with(self, app.panel)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        app.holder = self  # or closing the dock would delete its content
        later(self, lambda: None if app.workspace.closed else app.show())


class TrackingDock(TrackingPanel):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(Workspace.of(napari_viewer))
        app = App.of(napari_viewer)
        app.workspace.scan_chosen.connect(lambda _: app.show())
