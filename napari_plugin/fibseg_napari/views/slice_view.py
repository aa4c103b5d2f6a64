"""One slice through the cursor. Its picture, its clicks and its letters all follow one camera."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPainterPath, QPen, QWheelEvent

from fibseg.data.strokes import Stroke
from fibseg.render import slicing
from fibseg.render.anatomy import PLANES
from fibseg.render.camera import Camera
from fibseg.render.marks import Body, Path3D
from fibseg.render.picking import pick
from fibseg.render.slice_layers import SCREEN, SMALL_SCREEN, SliceContents, stroke
from fibseg_napari.state.view_state import Plane
from fibseg_napari.views.display import Display
from fibseg_napari.views.marks import GLASS
from fibseg_napari.views.painting import Painter
from fibseg_napari.views.pane import CURSOR_COLOR, LEFT, RIGHT, SHIFT, Pane, write
from fibseg_napari.views.picture_queue import PictureQueue, Work
from fibseg_napari.views.sketching import STROKE_COLORS, Sketcher, in_slice
from fibseg_napari.views.slice_picture import QtCanvas, SlicePicture, Slicer

_MARGIN = 1.22  # room for the letters
_WINDOW_PIXELS = 300  # a drag this long moves the level by the window's width
_ZOOMS = (0.3, 20.0)
_MOST_NAMES = 6
_CHECK_COLOR = "#ffb866"
_SMALL_PIXELS = 300  # a lower view gets finer lines


class SliceView(Pane):
    def __init__(self, display: Display, axis: int, *, is_twin: bool = False) -> None:
        super().__init__(display, PLANES[axis], "XYZ"[axis])  # type: ignore[arg-type]
        self.axis, self.images = axis, display.images
        self.is_twin = is_twin  # it shows the second image, beside the enlarged slice
        self.brush, self.sketcher = Painter.of(display.workspace), Sketcher.of(display.workspace)
        self.sketcher.changed.connect(self.redraw)
        self.sketcher.changed.connect(self.repaint_soon)
        self.picture: SlicePicture | None = None  # all but the cursor and the words
        self._slicer = Slicer()
        self.pictures = PictureQueue(
            display.slicing, f"{self.name} slice {is_twin}", self._order, self._show
        )
        self._ordered: Camera | None = None
        self._wheel = 0
        events = self.view.events
        for name in ("slice_center", "slice_zoom", "radiological", "along"):
            events[name].connect(self.redraw)
        events.cursor.connect(self._follow_cursor)
        for part in (
            display.images,
            display.tract_shapes,
            display.extents,
            display.marks,
            self.brush,
        ):
            part.changed.connect(self.redraw)
        display.images.looks_changed.connect(self.redraw)
        display.fibers.accents_changed.connect(self.redraw)
        self.brush.painted.connect(self.redraw)

    @property
    def turn(self) -> np.ndarray:
        """The axes across which the three slices lie: the head's, or those of a path."""
        along, turn = self.view.along, self.images.turn
        return turn if along is None else slicing.turned_along(turn, along.direction)[0]

    @property
    def title(self) -> str:
        if (along := self.view.along) is None:
            return self.name.capitalize()
        if slicing.turned_along(self.images.turn, along.direction)[1] != self.axis:
            return "Along"
        return f"Across, {(self.view.cursor - along.entry) @ along.direction:z.0f} mm deep"

    @property
    def camera(self) -> Camera:
        view, images = self.view, self.images
        axes = slicing.slice_axes(self.axis, self.turn, radiological=view.radiological)
        width, height, _ = np.abs(axes @ images.turn.T) @ np.ptp(images.box, axis=0) / 2
        half_height = max(height, width * self.height() / self.width(), 15) * _MARGIN
        center = images.middle if view.slice_center is None else view.slice_center
        return slicing.through(Camera(center, axes, half_height / view.slice_zoom), view.cursor)

    @property
    def letters(self) -> tuple[str, ...]:
        """The sides at the left, right, top and bottom."""
        return self.camera.letters(self.images.turn, sides_known=self.images.sides_known)

    @property
    def is_drawn(self) -> bool:
        return self.pictures.is_idle

    def own_plane(self) -> Plane:
        return self.view.cursor, self.camera.axes[2]

    def step(self, slices: int) -> None:
        """Move the cursor by so many slices of the image: to the right, the front or the top."""
        if (backdrop := self.images.backdrop) is not None:
            grid, direction = backdrop.volume.grid, self.turn[self.axis]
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
        else:
            self.update()  # for the brush, and the names of what is under the mouse

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.brush.lift()
        super().mouseReleaseEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        plain = event.button() == LEFT and not event.modifiers()
        if plain and not (self.brush.active or self.sketcher.active) and self.view.tool is None:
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
        view = self.view
        if self.images.backdrop is None:
            return
        if self._is_sketching:
            self.update()
        elif event.buttons() & RIGHT:
            backdrop = self.images.greys_of(self.is_twin)[-1]
            low, high = self.images.limits_of(backdrop)
            level = (low + high) / 2 + (high - low) * step.y() / _WINDOW_PIXELS
            usual = np.ptp(backdrop.limits)
            width = (high - low) * 2 ** (2 * step.x() / _WINDOW_PIXELS)
            half = float(np.clip(width, usual / 500, usual * 20)) / 2
            view.windows = {**view.windows, backdrop.role: (level - half, level + half)}
        elif event.buttons() & LEFT and not self.shifted:
            view.move_cursor(self.point_of(position))
        else:
            center = self.images.middle if view.slice_center is None else view.slice_center
            view.slice_center = center + self.point_of(position - step) - self.point_of(position)

    @property
    def _is_sketching(self) -> bool:
        is_free = self.view.tool is None and not self.shifted and self._button in (LEFT, RIGHT)
        return self.sketcher.active and is_free and self.images.backdrop is not None

    def _stroke_of(self, trail: Iterable[QPointF]) -> Stroke:
        is_inside = self._button == LEFT and self.sketcher.is_inside
        return Stroke(np.array([self.point_of(place) for place in trail]), is_inside)

    def _use_trail(self, trail: np.ndarray) -> None:
        if not self._is_sketching:
            super()._use_trail(trail)
            return
        lowest, *others = (backdrop.role for backdrop in self.images.greys_of(self.is_twin))
        seen = [lowest, *(role for role in others if self.view.look_of(role).opacity > 0.5)][-1]
        self.sketcher.add(self._stroke_of(QPointF(x, y) for x, y in trail), seen)

    def _paint_at(self, position: QPointF) -> None:
        if (backdrop := self.images.backdrop) is not None:
            thickness = slicing.spacing(backdrop.volume.grid, self.turn[self.axis])
            self.brush.brush(self.point_of(position), self.camera.axes, thickness)

    def _paints(self, event: QMouseEvent) -> bool:
        free = self.view.tool is None and not event.modifiers() & SHIFT
        return self.brush.active and free and bool(event.buttons() & LEFT)

    # Drawing

    def resizeEvent(self, event: object) -> None:
        super().resizeEvent(event)
        self.redraw()

    def showEvent(self, event: object) -> None:
        self.redraw()

    def redraw(self) -> None:
        if self.images.backdrop is None:  # all that is drawn is of another patient
            self.pictures.drop()
            self._show(None)
        self.pictures.request()

    def draw(self, painter: QPainter) -> None:
        if (picture := self.picture) is None:
            return
        painter.drawImage(QRectF(self.rect()), picture.image)
        for body, outline in picture.outlines:
            if body.look == "cage":
                box = outline.boundingRect()
                write(painter, box.center().x(), box.top() - 9, body.label, body.color, anchor=0.5)
        self._draw_projections(painter, picture.contents)
        self._draw_strokes(painter)
        self._draw_cursor(painter, self.camera)
        self._write_sides(painter, picture)
        if self.name == (self.view.enlarged if self.view.enlarged in PLANES else "axial"):
            self._write_corners(painter, picture.contents)
        self._write_names(painter, picture)

    def _follow_cursor(self) -> None:
        if self._ordered is None or not np.allclose(self._ordered.focus, self.camera.focus):
            self.redraw()
        self.update()

    def _order(self) -> Work | None:
        display, images, brush = self.display, self.images, self.brush
        if images.backdrop is None or not self.isVisible():
            return None
        checks = images.atlas is not None or images.edges_of is not None or self.sketcher.active
        fibers = display.fibers if self.view.slice_style != "none" and not checks else None
        marks = [m for key, own in display.marks.marks.items() if key != GLASS for m in own]
        bodies = (
            [*display.extents.bodies, *display.tract_shapes.outlines.values()] if fibers else []
        )
        bodies += [m for m in marks if isinstance(m, Body) and not brush.owns(m.shape)]
        if self.sketcher.active:  # no tint may hide the edge that the user follows
            bodies = [replace(body, look="glass") for body in bodies if not body.dashed]
        if brush.region is not None:
            bodies.append(replace(Body.of(brush.region), look="solid", opacity=0.55))
        self._ordered = self.camera
        shown = SliceContents(
            camera=self._ordered,
            size=self.pixels,
            ratio=self.devicePixelRatioF(),
            style=SCREEN if self.pixels[1] > _SMALL_PIXELS else SMALL_SCREEN,
            images=images.shown_of(self.is_twin),
            edges_of=images.edges_of,
            atlas=images.atlas,
            fibers=fibers.accents.layers if fibers else (),
            bodies=bodies,
            paths=[mark for mark in marks if isinstance(mark, Path3D)],
        )
        drawing, outlined = fibers.drawing if fibers else None, display.tract_shapes.outlines
        return partial(self._slicer.draw, shown, self.letters, drawing, frozenset(outlined))

    def _show(self, picture: SlicePicture | None) -> None:
        self.picture = picture
        self.update()

    def _draw_projections(self, painter: QPainter, shown: SliceContents) -> None:
        """A path or a ruler is solid where it lies in the slice, and dotted all along."""
        for path in (path for path in shown.paths if path.label):
            start, end = shown.camera.to_pixels(path.points[[0, -1]], shown.size)[:, :2]
            painter.setPen(QPen(QColor(path.color), 1.2, Qt.PenStyle.DotLine))
            painter.drawLine(QPointF(*start), QPointF(*end))
            x, y = (start + end) / 2
            write(painter, x + 8, y - 10, path.label, path.color)

    def _draw_strokes(self, painter: QPainter) -> None:
        strokes, camera = self.sketcher.strokes, self.camera
        if self._is_sketching and len(self._trail) > 1:
            strokes.append(self._stroke_of(self._trail))
        canvas = QtCanvas(painter, self.pixels)
        for one in (one for one in strokes if in_slice(one, camera.focus, camera.axes[2])):
            line = canvas.outline([camera.to_pixels(one.points, self.pixels)[:, :2]])
            stroke(canvas, line, STROKE_COLORS[one.inside], 2.0, dashed=not one.inside)

    def _draw_cursor(self, painter: QPainter, camera: Camera) -> None:
        middle, cross = self.pixel_of(self.view.cursor), QPainterPath()
        for arm in (QPointF(1, 0), QPointF(-1, 0), QPointF(0, 1), QPointF(0, -1)):
            cross.moveTo(middle + arm * 5)
            cross.lineTo(middle + arm * 17)
        stroke(QtCanvas(painter, self.pixels), cross, CURSOR_COLOR, 1.2)
        clicked = self.view.picked_point if self.view.picked else None
        if (
            clicked is not None
            and abs((clicked - camera.focus) @ camera.axes[2]) < slicing.REACH_MM
        ):
            self.draw_clicked_place(painter, self.pixel_of(clicked))
        if self.brush.active and self.hover is not None and self.view.tool is None:
            radius = self.brush.brush_mm * self.height() / camera.half_height / 4
            ring = QPainterPath()
            ring.addEllipse(self.hover, radius, radius)
            stroke(QtCanvas(painter, self.pixels), ring, "#ffffff", 1.0, dashed=self.brush.erases)

    def _write_sides(self, painter: QPainter, picture: SlicePicture) -> None:
        """The letters are the picture's own, so that they fit it while the next is on its way."""
        cut = picture.contents
        width, height = self.pixels
        places = (
            (11, height / 2),
            (width - 11, height / 2),
            (width / 2, 11),
            (width / 2, height - 11),
        )
        for (x, y), letter in zip(places, picture.letters, strict=True):
            write(painter, x, y, letter, CURSOR_COLOR, anchor=0.5, size=14, bold=True)
        write(painter, 3, 11 if self.view.along is None else 29, self.title)
        if cut.atlas is not None or cut.edges_of is not None:
            write(painter, 3, 27, "Atlas" if cut.atlas else "Scan's edges", _CHECK_COLOR)

    def _write_corners(self, painter: QPainter, cut: SliceContents) -> None:
        (width, height), cursor = self.pixels, self.view.cursor
        write(painter, 3, height - 11, "{:z.0f}, {:z.0f}, {:z.0f} mm".format(*cursor))
        for row, backdrop in enumerate(self.images.stack_of(self.is_twin) * bool(cut.images)):
            text, volume = backdrop.title, backdrop.volume
            if backdrop.role and volume.data.ndim == 3 and volume.grid.contains(cursor):
                value = volume.sample(cursor[None])[0]
                text += f" {value:.0f}" if abs(value) >= 10 else f" {value:.2g}"
            write(painter, width - 3, height - 11 - 16 * row, text, anchor=1)
        if cut.atlas is not None and self.name == self.view.enlarged:
            text = "The atlas, not the patient's fibers"
            write(painter, width / 2, height - 29, text, _CHECK_COLOR, anchor=0.5)

    def _write_names(self, painter: QPainter, picture: SlicePicture) -> None:
        """Name the tracts and lesions under the mouse; on a large slice, else at the cursor."""
        place = self.hover
        if place is None and self.name == self.view.enlarged:
            place = self.pixel_of(self.view.cursor)
        if place is not None and not self._trail:
            for number, body in enumerate(picture.names_at(place)[::-1][:_MOST_NAMES]):
                y = self.height() - 28 - 16 * number
                painter.fillRect(QRectF(6, y - 4, 9, 9), QColor(body.color))
                write(painter, 16, y, body.label, most=self.width() - 24)
