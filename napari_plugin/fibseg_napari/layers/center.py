"""The middle of napari's window, which the views share with napari's own canvas."""

from typing import Any

from qtpy.QtCore import QObject, QTimer
from qtpy.QtWidgets import QTabBar, QWidget

from fibseg_napari._window import NapariWindow
from fibseg_napari.layers.case_layers import CaseLayers
from fibseg_napari.layers.geometry import MASK_OF_CASE, OF_CASE, swap_axes
from fibseg_napari.layers.sides import CanvasLetters
from fibseg_napari.state.tasks import later

VIEWS_TAB, CANVAS_TAB = 0, 1


class Center(QObject):
    """Tabs choose between the two, for as long as there is a reason to see the canvas."""

    def __init__(self, window: NapariWindow, views: QWidget, layers: CaseLayers) -> None:
        super().__init__(window)
        self._window, self._views, self._layers = window, views, layers
        self._workspace, self._viewer = layers.workspace, layers.viewer
        self.canvas = window.canvas
        self.letters = CanvasLetters(layers, self.canvas)
        self.tabs = QTabBar(expanding=False, drawBase=False)
        for title in ("fibseg's views", "napari's canvas"):
            self.tabs.addTab(title)
        self.tabs.currentChanged.connect(self._show_tab)
        window.share_center(self.tabs, views)
        self._brought_docks = self._is_lent = self._is_aimed = False
        # Docks also hide and show in passing, as when one is floated.
        self._soon = QTimer(self, singleShot=True, interval=0, timeout=self._follow_docks)
        window.docks_changed.connect(self._soon.start)
        events = self._viewer.layers.events
        events.removing.connect(window.enter_canvas_context)
        events.inserted.connect(self._follow_new_layer)
        events.removed.connect(self._follow_lost_layer)
        layers.display.shown_case.replaced.connect(self._show_views)
        self._workspace.canvas_lent.connect(self._lend)
        self._show_tab(VIEWS_TAB)
        self._follow_docks()

    @property
    def shows_layers(self) -> bool:
        return self._window.shows_layer_docks

    def show_layers(self, shown: bool) -> None:
        """Show or hide napari's layer list and controls."""
        self._brought_docks = False
        self._window.show_layer_docks(shown)
        self._follow_docks()

    def toggle_layers(self) -> None:
        self.show_layers(not self.shows_layers)

    def _show_views(self) -> None:
        self.tabs.setCurrentIndex(VIEWS_TAB)

    def _show_tab(self, tab: int) -> None:
        pages = self._views, self._window.canvas_page
        pages[1 - tab].hide()
        pages[tab].show()
        self._layers.fibers.is_in_sight = tab == CANVAS_TAB
        self._layers.fibers.follow()
        if tab == CANVAS_TAB:
            self._aim_canvas()
        else:
            for layer in self._layers.own:  # a tool that is left in hand would keep the keys
                layer.mode = "pan_zoom"

    def _aim_canvas(self) -> None:
        """Show the slice through the cursor, and the first time the whole head."""
        viewer, view = self._viewer, self._workspace.view
        shows_foreign = any(layer.visible and _is_foreign(layer) for layer in viewer.layers)
        if not self._layers.own or viewer.dims.ndim != 3 or shows_foreign:
            return
        viewer.dims.set_point(range(3), swap_axes(view.cursor))
        if not self._is_aimed:
            self._is_aimed = True
            later(self, viewer.fit_to_view)

    def _lend(self, is_lent: bool) -> None:
        """A table's points must not be plotted over the brain, so the case's layers make way."""
        if is_lent != self._is_lent:
            self._is_lent, self._viewer.dims.ndisplay = is_lent, 2
            if not is_lent and self._brought_docks:
                self.show_layers(False)
            self._follow_docks()
            self.tabs.setCurrentIndex(CANVAS_TAB if is_lent else VIEWS_TAB)

    @property
    def _has_foreign_layers(self) -> bool:
        return any(map(_is_foreign, self._viewer.layers))

    def _follow_docks(self) -> None:
        if self._workspace.closed:
            return
        has_tabs = self.shows_layers or self._has_foreign_layers
        self._layers.set_wanted((has_tabs or self._window.shows_other_docks) and not self._is_lent)
        self.tabs.setVisible(has_tabs)
        if not has_tabs:
            self._show_views()

    def _follow_new_layer(self, event: Any) -> None:
        """Bring napari's canvas and tools out for a layer that only they can show."""
        layer, viewer = event.value, self._viewer
        if self._workspace.closed:
            return
        if _is_foreign(layer):
            if not self.shows_layers:
                self.show_layers(True)
                self._brought_docks = True
            self.tabs.setCurrentIndex(CANVAS_TAB)
        elif layer.metadata.get(OF_CASE) is self._workspace:
            layer.events.mode.connect(self._follow_tool)
            if sum(OF_CASE in other.metadata for other in viewer.layers) == 1:
                side = "left" if self._workspace.view.radiological else "right"
                viewer.scene.camera.orientation2d, self._is_aimed = ("up", side), False
                if viewer.dims.ndim == 3:
                    viewer.dims.axis_labels = ("z", "y", "x")

    def _follow_tool(self, event: Any) -> None:
        if event.mode != "pan_zoom":  # napari's tools work on its canvas only
            self.tabs.setCurrentIndex(CANVAS_TAB)

    def _follow_lost_layer(self, event: Any) -> None:
        if self._workspace.closed or not _is_foreign(event.value) or self._has_foreign_layers:
            return
        if self._brought_docks:
            self.show_layers(False)
        else:
            self._follow_docks()


def _is_foreign(layer: Any) -> bool:
    return not (layer.metadata.get(MASK_OF_CASE) or OF_CASE in layer.metadata)
