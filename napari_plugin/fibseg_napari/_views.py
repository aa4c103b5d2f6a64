"""Builds the slices and the 3D view, and places them in the window."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from napari.layers import Image, Vectors
from qtpy.QtCore import QObject, Qt, QTimer
from qtpy.QtWidgets import QDockWidget, QMainWindow, QOpenGLWidget

from fibseg_napari._display import COLORINGS, Display
from fibseg_napari._keys import Key
from fibseg_napari._slices import Slices
from fibseg_napari._view3d import View3D
from fibseg_napari._workspace import Workspace
from fibseg_napari.case.painting import Painter
from fibseg_napari.panels.bars import PLANE_KEYS, VIEW_KEYS, SliceOverlay, view_with_bar
from fibseg_napari.panels.parts import STYLE

PANEL_WIDTH = 370


class Views(QObject):
    gestures: Mapping[str, str] = {
        "Click": "Pick a fiber; on a slice, move the cursor",
        "Right click": "Move the cursor to a point in 3D",
        "Shift+click": "Pick a fiber on a slice",
        "Drag": "Turn; with Shift or the right button, move",
        "Wheel": "Zoom; on a slice with Ctrl, step through",
        "1 to 6": "Look from the left, right, front, back, top, bottom",
        "X, Y, Z": "Sagittal, coronal, axial slice",
    }

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace, self.viewer = workspace, workspace.viewer
        self.display = Display(workspace)
        self.slices, self.view3d = Slices(self.display), View3D(self.display)
        self.painter = Painter(workspace)
        self.widget = view_with_bar(self.view3d, self._toggle_outliers)  # of the dock "3D view"
        self.window: QMainWindow | None = None
        self.overlay: SliceOverlay | None = None
        self._docks: list[QDockWidget] = []
        self._brought_layers = False

    def attach(self, window: QMainWindow) -> None:
        """Called once, when the window is known."""
        self.window = window
        self.overlay = SliceOverlay(self.slices, window.centralWidget().findChild(QOpenGLWidget))
        self.viewer.layers.events.removing.connect(self._enter_canvas_context)
        for part in (self.overlay.bar, self.overlay.place, *self.overlay.letters):
            part.setStyleSheet(STYLE)
        for event in (self.viewer.layers.events.inserted, self.viewer.layers.events.removed):
            event.connect(self._follow_layers)

    def arrange(self, view_dock: QDockWidget, panel_dock: QDockWidget) -> None:
        """Called whenever either dock is new."""
        assert self.window is not None
        self._docks = [view_dock, panel_dock]
        self.window.splitDockWidget(view_dock, panel_dock, Qt.Orientation.Horizontal)
        self._share_width()
        QTimer.singleShot(0, self._share_width)  # a dock that is new has no size yet

    def show_layers(self, shown: bool) -> None:
        """Show or hide napari's layer list and controls."""
        if shown != self._shows_layers():
            for dock in self._layer_docks():
                dock.setVisible(shown)
            QTimer.singleShot(0, self._share_width)

    def owns_all_layers(self) -> bool:
        return self.slices.owns_all_layers()

    def keys(self) -> list[Key]:
        view3d = self.view3d
        return [
            Key("O", "Show or hide the outliers", self._toggle_outliers),
            *(Key(k, "", partial(view3d.turn_to, v)) for v, k in VIEW_KEYS.items()),
            Key("0", "Fit what is shown into the view", view3d.fit),
            Key("D", "Colour by bundle, direction or confidence", self._next_coloring),
            Key("T", "Lines or tubes", lambda: view3d.set_tubes(not view3d.tubes)),
            *(Key(k, "", partial(self.slices.show_plane, a)) for a, k in enumerate(PLANE_KEYS)),
            Key("I", "Next image", lambda: self.overlay.next_image() if self.overlay else None),
            Key("L", "napari's layer list", lambda: self.show_layers(not self._shows_layers())),
        ]

    def _share_width(self) -> None:
        if self.window is None or self.workspace.closed:
            return
        taken = max((dock.width() for dock in self._layer_docks() if dock.isVisible()), default=0)
        share = 0.4 if taken else 0.58  # with napari's tools out, the work is on the slices
        widths = [int(share * (self.window.width() - taken - PANEL_WIDTH)), PANEL_WIDTH]
        self.window.resizeDocks(self._docks, widths, Qt.Orientation.Horizontal)

    def _toggle_outliers(self) -> None:
        view = self.workspace.view
        if view.alone:
            view.alone ^= {None}
        else:
            view.hidden ^= {None}

    def _next_coloring(self) -> None:
        self.display.set_coloring(COLORINGS[COLORINGS.index(self.display.coloring) - 2])

    def _enter_canvas_context(self) -> None:
        """On losing a layer, napari runs its queued OpenGL commands in whatever context is current.

        In any but the canvas's own they go astray, and the next drawing can crash.
        """
        if self.overlay is not None and isinstance(self.overlay.canvas, QOpenGLWidget):
            self.overlay.canvas.makeCurrent()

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
