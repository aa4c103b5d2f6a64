"""The middle of napari's window, which the views share with napari's own canvas."""

from typing import Any

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QTabBar, QWidget

from fibseg_napari._window import NapariWindow
from fibseg_napari.layers.case_layers import CanvasLetters, CaseLayers
from fibseg_napari.layers.geometry import MASK_OF_CASE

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
        self._brought_docks = False
        window.layer_docks_changed.connect(self._follow_docks)
        events = self._viewer.layers.events
        events.removing.connect(window.enter_canvas_context)
        events.inserted.connect(self._follow_new_layer)
        events.removed.connect(self._follow_lost_layer)
        layers.display.shown_case.replaced.connect(self._show_views)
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
        self.tabs.setCurrentIndex(CANVAS_TAB if self.shows_layers else VIEWS_TAB)

    def _show_views(self) -> None:
        self.tabs.setCurrentIndex(VIEWS_TAB)

    def _show_tab(self, tab: int) -> None:
        pages = self._views, self._window.canvas_page
        pages[1 - tab].hide()
        pages[tab].show()

    def _follow_docks(self) -> None:
        if not self._workspace.closed:
            self._layers.set_wanted(self.shows_layers)
            self.tabs.setVisible(
                self.shows_layers or any(map(self._is_foreign, self._viewer.layers))
            )
            if self.tabs.isHidden():
                self._show_views()

    def _is_foreign(self, layer: Any) -> bool:
        ours = layer.metadata.get(MASK_OF_CASE) or "fibseg" in layer.metadata
        return not ours and layer not in self._layers.own

    def _follow_new_layer(self, event: Any) -> None:
        """Bring napari's canvas and tools out for a layer that only they can show."""
        if not self._workspace.closed and self._is_foreign(event.value):
            if not self.shows_layers:
                self.show_layers(True)
                self._brought_docks = True
            self.tabs.setCurrentIndex(CANVAS_TAB)

    def _follow_lost_layer(self, event: Any) -> None:
        if self._workspace.closed or any(map(self._is_foreign, self._viewer.layers)):
            return
        if self._brought_docks:
            self.show_layers(False)
        elif not self.shows_layers:
            self._follow_docks()
