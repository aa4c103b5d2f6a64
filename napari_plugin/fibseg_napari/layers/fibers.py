"""The fibers that the views draw, as one layer on napari's canvas."""

from functools import partial

import numpy as np
from napari.layers import Layer, Vectors

from fibseg_napari.layers.geometry import FIBERS, swap_axes
from fibseg_napari.layers.own import OwnLayers
from fibseg_napari.views.display import Display
from fibseg_napari.views.drawing import Drawing

_JOB = "Fibers layer"
_MOST_FIBERS = 2_000  # saving the layer writes all


class FiberLayer(OwnLayers):
    """napari is slow to take new lines, so it gets them only while its canvas is in sight."""

    def __init__(self, display: Display) -> None:
        super().__init__(display)
        self.is_in_sight = False
        self._layer: Vectors | None = None
        self._drawn: Drawing | None = None
        display.fibers.changed.connect(self.follow)

    @property
    def layers(self) -> list[Layer]:
        return [] if self._layer is None else [self._layer]

    def follow(self) -> None:
        drawing, is_shown = self.display.fibers.drawing, self.view.shows_fibers
        if not self.is_wanted or drawing is None or drawing.snapshot.case is None:
            return
        if self._layer is None and is_shown:
            self._layer = Vectors(
                ndim=3, name=FIBERS, edge_width=0.4, vector_style="line", opacity=1
            )
            self._layer.events.visible.connect(self._read_visibility)
            self.insert(self._layer, len(self.viewer.layers))
        if self._layer is not None:
            self._layer.visible = is_shown
        is_owed = self.is_in_sight or self._drawn is None
        if is_shown and is_owed and drawing is not self._drawn:
            self._drawn = drawing
            self.background.run(_JOB, partial(_vectors, drawing), self._show)

    def forget(self) -> None:
        self.background.drop(_JOB)
        self._layer = self._drawn = None

    def take_deletion(self, layer: Layer) -> None:
        self.forget()
        self.view.shows_fibers = False

    def _read_visibility(self) -> None:
        if self._layer is not None:
            self.view.shows_fibers = self._layer.visible

    def _show(self, made: tuple[np.ndarray, np.ndarray]) -> None:
        (vectors, colors), layer = made, self._layer
        if layer is None or not layer.visible:  # napari fails to colour a hidden layer
            self._drawn = None
            return
        if not np.array_equal(vectors, layer.data):
            layer.data = vectors
        if len(vectors):
            layer.edge_color = colors


def _vectors(drawing: Drawing) -> tuple[np.ndarray, np.ndarray]:
    strands, rgba, *_ = drawing.sketch(_MOST_FIBERS)
    points, pieces = swap_axes(strands.points), strands.pieces
    steps = points[pieces + 1] - points[pieces]
    return np.stack([points[pieces], steps], axis=1), rgba[pieces] / 255
