"""Puts the views, the panel and the keys together in a napari window."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from napari import Viewer
from napari.layers import Image, Vectors
from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtWidgets import (
    QApplication,
    QDockWidget,
    QMainWindow,
    QOpenGLWidget,
    QSizePolicy,
    QWidget,
)

from fibseg.data.links import CANNOT, MUST
from fibseg_napari._display import COLORINGS, Display
from fibseg_napari._keys import Key, Keys
from fibseg_napari._opening import kind_of, open_paths
from fibseg_napari._review import Review
from fibseg_napari._slices import Slices
from fibseg_napari._view3d import View3D
from fibseg_napari._workspace import Workspace
from fibseg_napari.panels.bars import PLANE_KEYS, VIEW_KEYS, SliceOverlay, view_with_bar
from fibseg_napari.panels.main import MainPanel
from fibseg_napari.panels.parts import STYLE, fill_with

PANEL, VIEW = "Fiber bundles", "3D view"

_PANEL_WIDTH = 370


class App(QObject):
    """One for each window. It outlives its docks, which the user may close and open again."""

    @classmethod
    def of(cls, viewer: Viewer) -> App:
        workspace = Workspace.of(viewer)
        return workspace.findChild(cls) or cls(workspace)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace, self.viewer = workspace, workspace.viewer
        self.display = Display(workspace)
        self.review, self.slices = Review(self.display), Slices(self.display)
        self.view = View3D(self.display)
        self.panel = MainPanel(self.review, self.slices)
        self.contents = {
            PANEL: self.panel,
            VIEW: view_with_bar(self.view, self.panel.bundles.toggle_outliers),
        }
        self.holders: dict[str, QWidget] = {}
        self.window: QMainWindow | None = None
        self.overlay: SliceOverlay | None = None
        self.keys = Keys(self.viewer, self._keys(), self)
        self.panel.list_keys(self.keys.all)
        self._docks: dict[str, QDockWidget] = {}
        self._is_asking = self._is_asked = self._is_closing = self._brought_layers = False
        for content in self.contents.values():
            content.setStyleSheet(STYLE)
            content.setAcceptDrops(True)
            content.installEventFilter(self)

    def show(self) -> None:
        """Dock the panel and the 3D view beside the slices, unless they are there."""
        docks = {
            name: self.viewer.window.add_plugin_dock_widget("fibseg", name)[0]
            for name in (VIEW, PANEL)
        }
        if self.window is None:
            self._attach(docks[PANEL].parentWidget())
        if docks != self._docks and self.window is not None:
            self._docks = docks
            self.window.splitDockWidget(docks[VIEW], docks[PANEL], Qt.Orientation.Horizontal)
            self.share_width()
            QTimer.singleShot(0, self, self.share_width)  # a dock that is new has no size yet
            for dock in docks.values():
                dock.installEventFilter(self.keys)  # it is a window of its own when floated

    def share_width(self) -> None:
        assert self.window is not None
        taken = max((dock.width() for dock in self._layer_docks() if dock.isVisible()), default=0)
        share = 0.4 if taken else 0.58  # with napari's tools out, the work is on the slices
        widths = [int(share * (self.window.width() - taken - _PANEL_WIDTH)), _PANEL_WIDTH]
        self.window.resizeDocks(list(self._docks.values()), widths, Qt.Orientation.Horizontal)

    def show_layers(self, shown: bool) -> None:
        """Show or hide napari's layer list and controls."""
        if shown != self._shows_layers():
            for dock in self._layer_docks():
                dock.setVisible(shown)
            QTimer.singleShot(0, self, self.share_width)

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
            self._is_closing = asked or self.workspace.closed or self.workspace.may_discard()
        finally:
            self._is_asking = False
        held = not self._is_closing
        # napari would ask once more, but not when the closing comes from code.
        if self._is_closing and event.spontaneous() and self.slices.owns_all_layers():
            self._is_asked = held = True
            QTimer.singleShot(0, self, lambda: self.window and self.window.close())
        event.setAccepted(not held)
        return held

    def _attach(self, window: QMainWindow) -> None:
        self.window, center = window, window.centralWidget()
        self.overlay = SliceOverlay(self.slices, center.findChild(QOpenGLWidget))
        self.viewer.layers.events.removing.connect(self._enter_canvas_context)
        for part in (self.overlay.bar, self.overlay.place, *self.overlay.letters):
            part.setStyleSheet(STYLE)
        window.installEventFilter(self.keys)
        for widget in (window, *(w for w in center.findChildren(QWidget) if w.acceptDrops())):
            widget.installEventFilter(self)
        QApplication.instance().aboutToQuit.connect(self.workspace.close)
        for event in (self.viewer.layers.events.inserted, self.viewer.layers.events.removed):
            event.connect(self._follow_layers)

    def _enter_canvas_context(self) -> None:
        """On losing a layer, napari runs its queued OpenGL commands in whatever context is current.

        In any but the canvas's own they go astray, and the next drawing can crash.
        """
        if self.overlay is not None and isinstance(self.overlay.canvas, QOpenGLWidget):
            self.overlay.canvas.makeCurrent()

    def _take_files(self, event: Any) -> bool:
        """Open dropped files at once; napari would first ask which reader is to read NIfTI."""
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        if not paths or not all(map(kind_of, paths)):
            return False
        event.acceptProposedAction()
        if event.type() == QEvent.Type.Drop:
            QTimer.singleShot(0, self, partial(open_paths, self.workspace, paths))
        return True

    def _follow_layers(self, event: Any) -> None:
        """Bring napari's tools out for as long as there is a layer to use them on."""
        if self.workspace.closed or isinstance(event.value, Image | Vectors):
            return
        wanted = any(not isinstance(layer, Image | Vectors) for layer in self.viewer.layers)
        if wanted != self._shows_layers() and (wanted or self._brought_layers):
            self._brought_layers = wanted
            self.show_layers(wanted)

    def _layer_docks(self) -> list[QDockWidget]:
        docks = self.window.findChildren(QDockWidget) if self.window else []
        return [dock for dock in docks if dock.objectName() in ("layer list", "layer controls")]

    def _shows_layers(self) -> bool:
        return any(not dock.isHidden() for dock in self._layer_docks())

    def _next_coloring(self) -> None:
        self.display.set_coloring(COLORINGS[COLORINGS.index(self.display.coloring) - 2])

    def _keys(self) -> list[Key]:
        review, view, bundles = self.review, self.view, self.panel.bundles
        return [
            Key("M", "Same bundle (must-link)", partial(review.link, MUST)),
            Key("C", "Different bundles (cannot-link)", partial(review.link, CANNOT)),
            Key("N", "Show the next suggested pair, or skip one", review.ask),
            Key("Esc", "Let go of the picked fibers", review.stop),
            Key("Ctrl+Z", "Undo", review.undo),
            Key("Ctrl+Shift+Z", "Redo", review.redo),
            Key("A", "Show the chosen bundles alone", bundles.show_alone),
            Key("H", "Hide the chosen bundles", bundles.hide_chosen),
            Key("O", "Show or hide the outliers", bundles.toggle_outliers),
            Key("S", "Show all", self.workspace.show_all),
            Key("F2", "Name the chosen bundle", bundles.rename),
            *(Key(k, "", partial(view.turn_to, v)) for v, k in VIEW_KEYS.items()),
            Key("0", "Fit what is shown into the view", view.fit),
            Key("D", "Colour by bundle, direction or confidence", self._next_coloring),
            Key("T", "Lines or tubes", lambda: view.set_tubes(not view.tubes)),
            *(
                Key(key, "", partial(self.slices.show_plane, axis))
                for axis, key in enumerate(PLANE_KEYS)
            ),
            Key("I", "Next image", lambda: self.overlay.next_image() if self.overlay else None),
            Key("L", "napari's layer list", lambda: self.show_layers(not self._shows_layers())),
            Key("Ctrl+O", "Open", self.panel.choose_files, always=True),
            Key("Ctrl+S", "Save the case", self.panel.save_case, always=True),
            Key("F1", "This list", partial(self.panel.unfold, "Keys"), always=True),
        ]


class _Holder(QWidget):
    """What napari docks. Whichever is chosen from the Plugins menu brings the other along."""

    def __init__(self, viewer: Viewer, name: str) -> None:
        super().__init__()
        app = App.of(viewer)
        fill_with(self, app.contents[name])
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        app.holders[name] = self  # or closing the dock would delete its content
        QTimer.singleShot(0, self, lambda: None if app.workspace.closed else app.show())


class PanelDock(_Holder):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer, PANEL)


class ViewDock(_Holder):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer, VIEW)
