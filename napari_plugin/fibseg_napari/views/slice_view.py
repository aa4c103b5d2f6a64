"""One slice through the cursor. Its picture, its clicks and its letters all follow one camera."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import (
    QColor,
    QImage,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPen,
    QPixmap,
    QPolygonF,
    QWheelEvent,
)

from fibseg.render import slicing
from fibseg.render.anatomy import PLANES, to_bytes
from fibseg.render.camera import Camera
from fibseg.render.marks import Body, Mark, Path3D, Shape
from fibseg.render.picking import pick
from fibseg.render.strands import Drawn
from fibseg_napari._view_state import Plane
from fibseg_napari.views.display import Display
from fibseg_napari.views.marks import GLASS
from fibseg_napari.views.painting import Painter
from fibseg_napari.views.pane import CURSOR_COLOR, LEFT, RIGHT, SHIFT, Pane, tinted, write

_MARGIN = 1.2  # room for the letters
_ATLAS_REACH_MM = 4.0  # the atlas is shown by few fibers
_EDGE_RGB = (255, 140, 0)
_WINDOW_PIXELS = 300  # a drag this long moves the level by the window's width
_ZOOMS = (0.3, 20.0)
_CHECKS = {"atlas": "The atlas, not the patient's fibers", "edges": "Orange: edges of the scan"}


class SliceView(Pane):
    def __init__(self, display: Display, axis: int) -> None:
        super().__init__(display, PLANES[axis], "XYZ"[axis])  # type: ignore[arg-type]
        self.axis, self.images = axis, display.images
        self.brush = Painter.of(display.workspace)
        self._kept: dict[str, tuple[Sequence[object], Any]] = {}  # with what each was made from
        self._outlines: dict[int, tuple[Shape, QPainterPath]] = {}  # by the shape's id
        self._picture: QPixmap | None = None  # all but the cursor and the words
        self._kept_for: object = None
        self._wheel = 0
        for name in ("cursor", "slice_center", "slice_zoom", "radiological"):
            self.view.events[name].connect(self.repaint_soon)
        self.view.events.windows.connect(self.redraw)
        for part in (display.images, display.sheaths, display.marks, self.brush):
            part.changed.connect(self.redraw)
        display.fibers.accents_changed.connect(self.redraw)
        self.brush.painted.connect(self.redraw)

    @property
    def camera(self) -> Camera:
        view, images = self.view, self.images
        axes = slicing.slice_axes(self.axis, images.turn, radiological=view.radiological)
        width, height, _ = np.abs(axes @ images.turn.T) @ np.ptp(images.box, axis=0) / 2
        half_height = max(height, width * self.height() / self.width(), 15) * _MARGIN
        center = images.middle if view.slice_center is None else view.slice_center
        return slicing.through(Camera(center, axes, half_height / view.slice_zoom), view.cursor)

    @property
    def letters(self) -> tuple[str, ...]:
        """The sides at the left, right, top and bottom."""
        return self.camera.letters(self.images.turn, sides_known=self.images.sides_known)

    def own_plane(self) -> Plane:
        return self.view.cursor, self.camera.axes[2]

    def step(self, slices: int) -> None:
        """Move the cursor by so many slices of the image: to the right, the front or the top."""
        if (backdrop := self.images.backdrop) is not None:
            grid, direction = backdrop.volume.grid, self.images.turn[self.axis]
            there = self.view.cursor + slices * slicing.spacing(grid, direction) * direction
            if grid.contains(there) or not grid.contains(self.view.cursor):
                self.view.move_cursor(there)

    # Mouse

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self._paints(event):
            self._paint_at(event.position())
        else:
            super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        if self._paints(event) and not self._trail:
            self._paint_at(event.position())
        elif self.brush.active:
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.brush.lift()
        super().mouseReleaseEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        plain = event.button() == LEFT and not event.modifiers()
        if plain and not self.brush.active and self.view.tool is None:
            self.toggle_enlarged()
        else:
            self.mousePressEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        view, turned = self.view, event.angleDelta().y()
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            zoom = float(np.clip(view.slice_zoom * 1.15 ** (turned / 120), *_ZOOMS))
            center = self.images.middle if view.slice_center is None else view.slice_center
            view.slice_center = view.cursor + (center - view.cursor) * view.slice_zoom / zoom
            view.slice_zoom = zoom
        elif not event.buttons():
            notches = int((self._wheel + turned) / 120)  # a touchpad sends parts of one
            self._wheel += turned - 120 * notches
            self.step(notches)

    def click(self, position: QPointF, event: QMouseEvent) -> None:
        hit, pixel = None, (position.x(), position.y())
        if event.modifiers() & SHIFT:
            slab = (-slicing.REACH_MM, slicing.REACH_MM)
            hit = pick(self.display.fibers.layers, self.camera, self.pixels, pixel, heights=slab)
        if hit is not None:
            self.view.click(hit.point, hit.fiber)
        elif self.images.backdrop is not None:
            self.view.click(self.point_of(position))

    def drag(self, position: QPointF, step: QPointF, event: QMouseEvent) -> None:
        view, backdrop = self.view, self.images.backdrop
        if backdrop is None:
            return
        if event.buttons() & RIGHT:
            low, high = self.images.limits
            level = (low + high) / 2 + (high - low) * step.y() / _WINDOW_PIXELS
            usual = np.ptp(backdrop.limits)
            width = (high - low) * 2 ** (2 * step.x() / _WINDOW_PIXELS)
            half = float(np.clip(width, usual / 500, usual * 20)) / 2
            view.windows = {**view.windows, backdrop.role: (level - half, level + half)}
        elif event.buttons() & LEFT and not event.modifiers() & SHIFT:
            view.move_cursor(self.point_of(position))
        else:
            center = self.images.middle if view.slice_center is None else view.slice_center
            view.slice_center = center + self.point_of(position - step) - self.point_of(position)

    def _paint_at(self, position: QPointF) -> None:
        if (backdrop := self.images.backdrop) is not None:
            thickness = slicing.spacing(backdrop.volume.grid, self.images.turn[self.axis])
            self.brush.brush(self.point_of(position), self.camera.axes, thickness)

    def _paints(self, event: QMouseEvent) -> bool:
        free = self.view.tool is None and not event.modifiers() & SHIFT
        return self.brush.active and free and bool(event.buttons() & LEFT)

    # Drawing

    def redraw(self) -> None:
        self._picture = None
        self.update()

    def draw(self, painter: QPainter) -> None:
        if self.images.backdrop is None:
            return
        camera = self.camera
        place = np.round([*camera.focus, *camera.axes.flat, camera.half_height], 4).tolist()
        if self._kept_for != (seen := (place, self.pixels, self.devicePixelRatioF())):
            self._kept_for, self._kept, self._outlines, self._picture = seen, {}, {}, None
        if self._picture is None:
            self._picture = QPixmap(self.size() * self.devicePixelRatioF())
            self._picture.setDevicePixelRatio(self.devicePixelRatioF())
            with QPainter(self._picture) as own:
                own.setRenderHints(painter.renderHints())
                own.setFont(painter.font())
                self._draw_slice(own, camera)
        painter.drawPixmap(0, 0, self._picture)
        self._draw_cursor(painter, camera)
        self._write_corners(painter)

    def _draw_slice(self, painter: QPainter, camera: Camera) -> None:
        assert self.images.backdrop is not None
        volume, edges, whole = self.images.backdrop.volume, self.images.edges, QRectF(self.rect())
        values = self._keep("values", [volume], slicing.slice_values, camera, self.pixels)
        painter.drawImage(whole, _image(to_bytes(values, self.images.limits)))
        if edges is not None:
            painter.drawImage(whole, self._keep("edges", [edges], self._edge_image, camera))
        marks = [m for key, own in self.display.marks.marks.items() if key != GLASS for m in own]
        outlines = self._outlined(marks, camera)
        for body, outline in outlines:
            if body.look == "solid":
                painter.fillPath(outline, tinted(body.color, 0.6 * body.opacity))
        if layers := self._layers():
            painter.drawImage(whole, self._keep("fibers", layers, self._fiber_image, camera))
        for body, outline in outlines:
            _stroke(painter, outline, body.color, 1.4, dashed=body.dashed)
            if body.look == "cage":
                box = outline.boundingRect()
                write(painter, box.center().x(), box.top() - 9, body.label, body.color, anchor=0.5)
        for mark in (mark for mark in marks if isinstance(mark, Path3D)):
            if len(ends := slicing.near_slice(mark.points, camera)):
                _stroke(painter, self._path(ends, camera), mark.color, 2.5)

    def _keep(self, name: str, sources: Sequence[Any], make: Callable[..., Any], *more: Any) -> Any:
        """Return ``make(*sources, *more)``, which is made anew only for other sources."""
        if name not in self._kept or [*map(id, self._kept[name][0])] != [*map(id, sources)]:
            self._kept[name] = sources, make(*sources, *more)
        return self._kept[name][1]

    def _shows_fibers(self) -> bool:
        checks = self.images.atlas is not None or self.images.edges is not None
        return self.view.slice_style != "none" and not checks

    def _layers(self) -> list[Drawn]:
        fibers = self.display.fibers
        if self.images.atlas is not None:
            return [self.images.atlas]
        if fibers.drawing is None or not self._shows_fibers():
            return []
        return [fibers.drawing.without(self.display.sheaths.outlines), *fibers.accents]

    def _edge_image(self, edges: Any, camera: Camera) -> QImage:
        alpha = to_bytes(slicing.slice_values(edges, camera, self.pixels), (0, 1))
        return _image(np.insert(alpha, [0, 0, 0], _EDGE_RGB, axis=2))

    def _fiber_image(self, *parts: Any) -> QImage:
        (*layers, camera), ratio = parts, self.devicePixelRatioF()
        size = round(self.width() * ratio), round(self.height() * ratio)
        pixels = np.zeros((size[1], size[0], 4), np.uint8)
        reach = slicing.REACH_MM if self.images.atlas is None else _ATLAS_REACH_MM
        for drawn in layers:
            ends, colors = slicing.crossings(drawn, camera, reach)
            width = round(drawn.width * ratio)
            slicing.draw_lines(pixels, camera.to_pixels(ends, size)[..., :2], colors, width)
        return _image(pixels)

    def _outlined(self, marks: Sequence[Mark], camera: Camera) -> list[tuple[Body, QPainterPath]]:
        """Return the tracts and the bodies that the slice cuts, each with its outline."""
        bodies = list(self.display.sheaths.outlines.values()) if self._shows_fibers() else []
        bodies += [m for m in marks if isinstance(m, Body) and not self.brush.owns(m.shape)]
        if self.brush.region is not None:
            bodies.append(replace(Body.of(self.brush.region), look="solid", opacity=0.55))
        known, self._outlines = self._outlines, {}
        for shape in (body.shape for body in bodies):
            self._outlines[id(shape)] = known.get(id(shape)) or (
                shape,
                self._path(slicing.outlines(shape, camera), camera),
            )
        outlines = [(body, self._outlines[id(body.shape)][1]) for body in bodies]
        return [(body, outline) for body, outline in outlines if not outline.isEmpty()]

    def _path(self, lines: Any, camera: Camera) -> QPainterPath:
        path = QPainterPath()
        for line in lines:
            pixels = camera.to_pixels(line, self.pixels).tolist()
            path.addPolygon(QPolygonF([QPointF(x, y) for x, y, _ in pixels]))
        return path

    def _draw_cursor(self, painter: QPainter, camera: Camera) -> None:
        middle, cross = self.pixel_of(self.view.cursor), QPainterPath()
        for arm in (QPointF(1, 0), QPointF(-1, 0), QPointF(0, 1), QPointF(0, -1)):
            cross.moveTo(middle + arm * 5)
            cross.lineTo(middle + arm * 17)
        _stroke(painter, cross, CURSOR_COLOR, 1.2)
        if self.brush.active and self.hover is not None and self.view.tool is None:
            radius, ring = (
                self.brush.brush_mm * self.height() / camera.half_height / 4,
                QPainterPath(),
            )
            ring.addEllipse(self.hover, radius, radius)
            _stroke(painter, ring, "#ffffff", 1.0, dashed=self.brush.erases)

    def _write_corners(self, painter: QPainter) -> None:
        (width, height), cursor, backdrop = self.pixels, self.view.cursor, self.images.backdrop
        assert backdrop is not None
        places = (
            (11, height / 2),
            (width - 11, height / 2),
            (width / 2, 11),
            (width / 2, height - 11),
        )
        for (x, y), letter in zip(places, self.letters, strict=True):
            write(painter, x, y, letter, CURSOR_COLOR, anchor=0.5, size=14, bold=True)
        write(painter, 3, 11, self.name.capitalize())
        if self.images.atlas is not None or self.images.edges is not None:
            write(painter, width / 2, height - 29, _CHECKS[self.view.check], "#ffb866", anchor=0.5)
        if self.name == (self.view.enlarged if self.view.enlarged in PLANES else "axial"):
            write(painter, 3, height - 11, "{:z.0f}, {:z.0f}, {:z.0f} mm".format(*cursor))
            text, volume = backdrop.title, backdrop.volume
            if backdrop.role and volume.data.ndim == 3 and volume.grid.contains(cursor):
                value = volume.sample(cursor[None])[0]
                text += f" {value:.0f}" if abs(value) >= 100 else f" {value:.2g}"
            write(painter, width - 3, height - 11, text, anchor=1)


def _stroke(
    painter: QPainter, path: QPainterPath, color: str, width: float, *, dashed: bool = False
) -> None:
    """Draw a line with a dark rim, so that it shows on white matter too."""
    style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
    for ink, rim, line in ((QColor(0, 0, 0, 130), 1.5, Qt.PenStyle.SolidLine), (color, 0, style)):
        painter.strokePath(path, QPen(QColor(ink), width + rim, line))


def _image(pixels: np.ndarray) -> QImage:
    rows, columns, channels = pixels.shape
    formats = QImage.Format
    kind = {1: formats.Format_Grayscale8, 3: formats.Format_RGB888, 4: formats.Format_RGBA8888}
    data = pixels.tobytes()  # the first image only borrows it
    image = QImage(data, columns, rows, columns * channels, kind[channels])
    return image.convertToFormat(formats.Format_ARGB32_Premultiplied)
