"""Draws a slice's layers with Qt. It sees only what it is handed, so any one thread may use it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QImage, QPainter, QPainterPath, QPen, QPolygonF

from fibseg.render.marks import Body
from fibseg.render.slice_layers import SliceContents, SliceLayers
from fibseg_napari.views.drawing import Drawing
from fibseg_napari.views.likeness import are_alike
from fibseg_napari.views.pane import tinted


class SlicePicture(NamedTuple):
    contents: SliceContents
    letters: tuple[str, ...]
    image: QImage
    outlines: list[tuple[Body, QPainterPath]]  # of the bodies that the slice cuts

    def names_at(self, position: QPointF) -> list[Body]:
        """Inside a tract, its possible extent goes without saying."""
        there = [body for body, path in self.outlines if body.label and path.contains(position)]
        drawn = {body.color for body in there if body.look != "haze"}
        return [body for body in there if body.look != "haze" or body.color not in drawn]


class Slicer:
    def __init__(self) -> None:
        self._layers = SliceLayers[QPainterPath]()
        self._last: SlicePicture | None = None

    def draw(
        self,
        shown: SliceContents,
        letters: tuple[str, ...],
        drawing: Drawing | None,
        outlined: frozenset[int],
    ) -> SlicePicture:
        """The drawing goes under the other fibers, without the bundles that are ``outlined``."""
        if drawing:
            shown = shown._replace(fibers=[drawing.without(outlined), *shown.fibers])
        if self._last and are_alike(self._last[:2], (shown, letters)):
            return self._last
        image = QImage(*shown.fine_size, QImage.Format.Format_RGB32)
        image.setDevicePixelRatio(shown.ratio)
        with QPainter(image) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            outlines = self._layers.draw(QtCanvas(painter, shown.size), shown)
        # Copies, since a path keeps notes while it is read, and another thread is to read it.
        copies = [(body, path.translated(0, 1e-6)) for body, path in outlines]
        self._last = SlicePicture(shown, letters, image, copies)
        return self._last


class QtCanvas:
    def __init__(self, painter: QPainter, size: tuple[int, int]) -> None:
        self._painter, self._whole = painter, QRectF(0, 0, *size)

    def picture(self, pixels: np.ndarray) -> QImage:
        rows, columns, channels = pixels.shape
        formats = QImage.Format
        kind = {1: formats.Format_Grayscale8, 3: formats.Format_RGB888, 4: formats.Format_RGBA8888}
        data = pixels.tobytes()  # the first image only borrows it
        image = QImage(data, columns, rows, columns * channels, kind[channels])
        return image.convertToFormat(formats.Format_ARGB32_Premultiplied)

    def outline(self, lines: Sequence[np.ndarray]) -> QPainterPath:
        path = QPainterPath()
        for line in lines:
            path.addPolygon(QPolygonF([QPointF(x, y) for x, y in line.tolist()]))
        return path

    def cover(self, picture: QImage, opacity: float) -> None:
        self._painter.setOpacity(opacity)
        self._painter.drawImage(self._whole, picture)
        self._painter.setOpacity(1)

    def fill(self, outline: QPainterPath, color: str, opacity: float) -> None:
        self._painter.fillPath(outline, tinted(color, opacity))

    def line(
        self, outline: QPainterPath, color: str, opacity: float, width: float, dashed: bool
    ) -> None:
        style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
        self._painter.strokePath(outline, QPen(tinted(color, opacity), width, style))
