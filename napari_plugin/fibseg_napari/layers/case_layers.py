"""The whole case as napari's layers. They exist while anything could show or use them."""

from napari.layers import Layer
from qtpy.QtCore import QObject

from fibseg_napari.layers.fibers import FiberLayer
from fibseg_napari.layers.geometry import MASK_OF_CASE
from fibseg_napari.layers.images import ImageLayers
from fibseg_napari.layers.regions import RegionLayers
from fibseg_napari.views.display import Display


class CaseLayers(QObject):
    """The view state keeps what the user sets in them, so they can go and come again."""

    def __init__(self, display: Display) -> None:
        super().__init__(display.workspace)
        self.display, self.workspace = display, display.workspace
        self.viewer = self.workspace.viewer
        self.fibers, self.regions = FiberLayer(display), RegionLayers(display)
        self._kinds = ImageLayers(display), self.fibers, self.regions
        self._source = self.workspace.source
        self.workspace.opened.connect(self._start_over)
        self._offer_to_console()

    @property
    def own(self) -> list[Layer]:
        return [layer for kind in self._kinds for layer in kind.layers]

    def set_wanted(self, wanted: bool) -> None:
        """napari is slow to add a layer, so a window that shows none makes none."""
        if wanted != self.fibers.is_wanted:
            self._remove_all()
            for kind in self._kinds:
                kind.is_wanted = wanted
                kind.follow()

    def _remove_all(self) -> None:
        layers = [layer for layer in self.own if layer in self.viewer.layers]
        for kind in self._kinds:
            kind.forget()
        if layers:
            with self.viewer.layers.batched_update():  # else napari collects garbage after each
                for layer in layers:
                    self.viewer.layers.remove(layer)

    def _start_over(self) -> None:
        self._remove_all()
        self._offer_to_console()
        earlier, self._source = self._source, self.workspace.source
        if earlier not in (None, self._source):  # a lesion must not show on the next patient
            for layer in self.viewer.layers:
                layer.visible &= not layer.metadata.get(MASK_OF_CASE)

    def _offer_to_console(self) -> None:
        self.viewer.update_console({"case": self.workspace.segmentation})
