"""Draws a slice's pictures. It sees only what it is handed, so any one thread may use it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPainterPath, QPen, QPolygonF

from fibseg.data.volume import Volume
from fibseg.render import slicing
from fibseg.render.anatomy import to_bytes
from fibseg.render.camera import Camera
from fibseg.render.marks import Body, Path3D, Shape
from fibseg.render.strands import Drawn
from fibseg_napari.views.drawing import Drawing
from fibseg_napari.views.pane import tinted

_ATLAS_REACH_MM = 4.0  # the atlas is shown by few fibers
_EDGE_RGBA = (255, 150, 20, 255)
_SMALL_PIXELS = 300  # a lower view gets finer lines
_LESION_OPACITY = 0.28
_FIBER_OPACITY = 0.6  # the anatomy shows through


class Cutting(NamedTuple):
    """All that one picture shows."""

    size: tuple[int, int]
    ratio: float  # pixels of the picture for each of the view
    camera: Camera
    letters: tuple[str, ...]
    volume: Volume
    limits: tuple[float, float]
    edges_of: Volume | None
    atlas: Drawn | None
    drawing: Drawing | None
    outlined: frozenset[int]  # bundles that are among the bodies, and are not drawn as fibers
    accents: Sequence[Drawn]
    bodies: Sequence[Body]
    paths: Sequence[Path3D]


class SlicePicture(NamedTuple):
    of: Cutting
    image: QImage
    outlines: list[tuple[Body, QPainterPath]]  # of the bodies that the slice cuts

    def names_at(self, position: QPointF) -> list[Body]:
        return [body for body, path in self.outlines if body.label and path.contains(position)]


class Slicer:
    """Keeps the parts of its last picture, for as long as the slice stays where it is."""

    def __init__(self) -> None:
        self._place: object = None
        self._parts: dict[str, tuple[Sequence[object], Any]] = {}  # with what each was made from
        self._outlines: dict[int, tuple[Shape, QPainterPath]] = {}  # by the shape's id

    def draw(self, cut: Cutting) -> SlicePicture:
        camera = cut.camera
        place = np.round([*camera.focus, *camera.axes.flat, camera.half_height], 4).tolist()
        if self._place != (seen := (place, cut.size, cut.ratio)):
            self._place, self._parts, self._outlines = seen, {}, {}
        outlines = self._outlined(cut)
        image = QImage(*_fine_size(cut), QImage.Format.Format_RGB32)
        image.setDevicePixelRatio(cut.ratio)
        with QPainter(image) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            self._paint(painter, cut, outlines)
        return SlicePicture(cut, image, outlines)

    def _paint(
        self, painter: QPainter, cut: Cutting, outlines: list[tuple[Body, QPainterPath]]
    ) -> None:
        whole = QRectF(0, 0, *cut.size)
        values = self._part("values", cut, [cut.volume], _values)
        painter.drawImage(whole, _image(to_bytes(values, cut.limits)))
        if cut.edges_of is not None:
            painter.drawImage(whole, self._part("edges", cut, [cut.edges_of], _edge_image))
        for body, outline in outlines:
            if body.look == "solid":
                opacity = _LESION_OPACITY if body.shows_through else 0.5 * body.opacity
                painter.fillPath(outline, tinted(body.color, opacity))
        fibers = [cut.drawing.without(cut.outlined)] if cut.drawing else []
        lit = [cut.atlas] if cut.atlas else [layer for layer in cut.accents if layer.in_front]
        fibers += [layer for layer in cut.accents if not layer.in_front]
        for name, layers, opacity in (("fibers", fibers, _FIBER_OPACITY), ("lit", lit, 1.0)):
            painter.setOpacity(opacity)
            if layers:
                painter.drawImage(whole, self._part(name, cut, layers, _fiber_image))
        for body, outline in outlines:
            width = (1.5 if cut.size[1] > _SMALL_PIXELS else 1.1) * (
                1.3 if body.shows_through else 1
            )
            stroke(painter, outline, body.color, width, dashed=body.dashed)
        for path in cut.paths:
            if len(ends := slicing.near_slice(path.points, cut.camera)):
                stroke(painter, _path(cut, ends), path.color, 2.5)

    def _part(
        self, name: str, cut: Cutting, sources: Sequence[Any], make: Callable[..., Any]
    ) -> Any:
        """Return ``make(cut, *sources)``, which is made anew only for other sources."""
        if name not in self._parts or [*map(id, self._parts[name][0])] != [*map(id, sources)]:
            self._parts[name] = sources, make(cut, *sources)
        return self._parts[name][1]

    def _outlined(self, cut: Cutting) -> list[tuple[Body, QPainterPath]]:
        known, self._outlines = self._outlines, {}
        for shape in (body.shape for body in cut.bodies):
            self._outlines[id(shape)] = known.get(id(shape)) or (
                shape,
                _path(cut, slicing.outlines(shape, cut.camera)),
            )
        # Copies, since a path keeps notes while it is read, and another thread is to read it.
        outlines = [(body, self._outlines[id(body.shape)][1]) for body in cut.bodies]
        return [(body, path.translated(0, 1e-6)) for body, path in outlines if not path.isEmpty()]


def stroke(
    painter: QPainter, path: QPainterPath, color: str, width: float, *, dashed: bool = False
) -> None:
    """Draw a line with a dark rim, so that it shows on white matter too."""
    style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
    for ink, rim, line in ((QColor(0, 0, 0, 110), 1.2, Qt.PenStyle.SolidLine), (color, 0, style)):
        painter.strokePath(path, QPen(QColor(ink), width + rim, line))


def _fine_size(cut: Cutting) -> tuple[int, int]:
    return round(cut.size[0] * cut.ratio), round(cut.size[1] * cut.ratio)


def _values(cut: Cutting, volume: Volume) -> np.ndarray:
    return slicing.slice_values(volume, cut.camera, cut.size)


def _edge_image(cut: Cutting, scan: Volume) -> QImage:
    edges = slicing.slice_edges(scan, cut.camera, cut.size)
    return _image(edges[..., None] * np.array(_EDGE_RGBA, np.uint8))


def _fiber_image(cut: Cutting, *layers: Drawn) -> QImage:
    size = _fine_size(cut)
    pixels = np.zeros((size[1], size[0], 4), np.uint8)
    reach = slicing.REACH_MM if cut.atlas is None else _ATLAS_REACH_MM
    for drawn in layers:
        ends, colors = slicing.crossings(drawn, cut.camera, reach)
        thick = drawn.width if cut.size[1] > _SMALL_PIXELS else 1
        places = cut.camera.to_pixels(ends, size)[..., :2]
        slicing.draw_lines(pixels, places, colors, round(thick * cut.ratio))
    return _image(pixels)


def _path(cut: Cutting, lines: Iterable[np.ndarray]) -> QPainterPath:
    path = QPainterPath()
    for line in lines:
        pixels = cut.camera.to_pixels(line, cut.size).tolist()
        path.addPolygon(QPolygonF([QPointF(x, y) for x, y, _ in pixels]))
    return path


def _image(pixels: np.ndarray) -> QImage:
    rows, columns, channels = pixels.shape
    formats = QImage.Format
    kind = {1: formats.Format_Grayscale8, 3: formats.Format_RGB888, 4: formats.Format_RGBA8888}
    data = pixels.tobytes()  # the first image only borrows it
    image = QImage(data, columns, rows, columns * channels, kind[channels])
    return image.convertToFormat(formats.Format_ARGB32_Premultiplied)
