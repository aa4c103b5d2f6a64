"""What the slices and the 3D view have in common: clicks and drags, tools, and being enlarged."""

from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import (
    QColor,
    QImage,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QPolygonF,
    QResizeEvent,
)
from qtpy.QtWidgets import QApplication, QToolButton, QWidget

from fibseg.render.camera import Camera
from fibseg.render.marks import BACKGROUND
from fibseg.render.picking import plane_along
from fibseg_napari.state.view_state import Enlarged, Plane
from fibseg_napari.views.accents import LEAVING_COLOR
from fibseg_napari.views.display import Display

LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
SHIFT = Qt.KeyboardModifier.ShiftModifier
INK, CURSOR_COLOR = "#c3cad6", "#e8d98a"

_SIDE_PROMPT = "Now click the side that is to be cut away."
_LEAST_LINE_PIXELS = 10
_OFF_PLANE_MM = 0.3
_FAR_PIXELS = 4000


class Pane(QWidget):
    """A subclass gives the camera, draws itself, and takes the clicks and drags of no tool."""

    def __init__(self, display: Display, name: Enlarged, key: str) -> None:
        super().__init__()
        self.display, self.view, self.name = display, display.view, name
        self.hover: QPointF | None = None
        self._trail: list[QPointF] = []  # where the mouse has been since it was pressed
        self._button, self._is_drag = LEFT, False
        self.shifted = False  # whether Shift was down when the mouse was pressed
        self.enlarge = QToolButton(self, focusPolicy=Qt.FocusPolicy.NoFocus, objectName="enlarge")
        self.enlarge.setFixedSize(22, 22)
        self.enlarge.setCursor(Qt.CursorShape.ArrowCursor)
        self.enlarge.clicked.connect(self.toggle_enlarged)
        self._key = key
        self.setMinimumSize(120, 100)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.view.events.tool.connect(self._follow_tool)
        self.view.events.enlarged.connect(self._follow_enlarged)
        self._follow_enlarged()

    @property
    def camera(self) -> Camera:
        raise NotImplementedError

    @property
    def is_drawn(self) -> bool:
        raise NotImplementedError

    def draw(self, painter: QPainter) -> None:
        raise NotImplementedError

    def click(self, position: QPointF, event: QMouseEvent) -> None:
        raise NotImplementedError

    def drag(self, position: QPointF, step: QPointF, event: QMouseEvent) -> None:
        raise NotImplementedError

    def end_drag(self) -> None:
        """The mouse has been let go."""

    def take_loop(self, loop: np.ndarray) -> None:
        """A lasso has been drawn through these pixels."""

    def own_plane(self) -> Plane | None:
        """Return the plane that a click chooses for a cut."""
        return None

    def place_at(self, position: QPointF) -> np.ndarray | None:
        """Return the point that a click there means."""
        return self.point_of(position)

    @property
    def pixels(self) -> tuple[int, int]:
        return self.width(), self.height()

    def pixel_of(self, point: np.ndarray) -> QPointF:
        x, y, _ = self.camera.to_pixels(np.asarray(point), self.pixels)
        return QPointF(x, y)

    def point_of(self, position: QPointF) -> np.ndarray:
        return self.camera.from_pixels(np.array([position.x(), position.y(), 0]), self.pixels)

    def toggle_enlarged(self) -> None:
        self.view.enlarged = "" if self.view.enlarged == self.name else self.name

    def repaint_soon(self) -> None:
        """Do what `update` does, for signals whose values it would take for a rectangle."""
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._trail, self._button, self._is_drag = [event.position()], event.button(), False
        self.shifted = bool(event.modifiers() & SHIFT)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.hover = position = event.position()
        if self._trail:
            travel = (position - self._trail[0]).manhattanLength()
            self._is_drag |= travel > QApplication.startDragDistance() / 2
        if self._trail and self._is_drag:
            self._trail.append(position)
            if not self._tool_drawn():
                self.drag(position, position - self._trail[-2], event)
        if self.view.tool is not None:
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        trail, self._trail, tool = self._trail, [], self.view.tool
        if not trail:
            return
        if self._is_drag:
            self._use_trail(np.array([(point.x(), point.y()) for point in trail]))
        elif tool is not None and tool.kind == "plane" and self._button == LEFT:
            self._choose_plane(event.position())
        elif tool is None or tool.kind != "lasso":
            self.click(event.position(), event)
        self.update()

    def leaveEvent(self, event: object) -> None:
        self.hover = None
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.enlarge.move(self.width() - self.enlarge.width() - 3, 3)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(BACKGROUND))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            self.draw(painter)
            self._draw_tool(painter)

    def draw_clicked_place(self, painter: QPainter, center: QPointF) -> None:
        """Mark where the picked fiber was clicked, which is the place that a verdict is about."""
        painter.setPen(QPen(QColor("black"), 1.5))
        painter.setBrush(QColor("white"))
        painter.drawEllipse(center, 5.5, 5.5)

    def _tool_drawn(self) -> str:
        """Return the kind of the tool that a drag now draws with, if there is one."""
        tool = self.view.tool
        if tool is None or self._button != LEFT or tool.kind == "point":
            return ""
        return "" if tool.kind == "lasso" and self.name != "3d" else tool.kind

    def _use_trail(self, trail: np.ndarray) -> None:
        if not (kind := self._tool_drawn()):
            self.end_drag()
        elif kind == "lasso":
            self.take_loop(trail)
        elif np.linalg.norm(trail[-1] - trail[0]) >= _LEAST_LINE_PIXELS:
            self._set_plane(plane_along(self.camera, self.pixels, trail[0], trail[-1]))

    def _choose_plane(self, position: QPointF) -> None:
        assert self.view.tool is not None
        if (plane := self.view.tool.plane) is None:
            self._set_plane(self.own_plane())
            return
        point, normal = plane
        place = self.point_of(position) if self._sees_edge(plane) else self.place_at(position)
        if place is not None and abs(height := (place - point) @ normal) > _OFF_PLANE_MM:
            self.view.answer((point, normal * np.sign(height)))

    def _set_plane(self, plane: Plane | None) -> None:
        if plane is not None and self.view.tool is not None:
            self.view.tool = self.view.tool._replace(plane=plane, prompt=_SIDE_PROMPT)

    def _sees_edge(self, plane: Plane) -> bool:
        return abs(plane[1] @ self.camera.axes[2]) < 1e-3

    def _draw_tool(self, painter: QPainter) -> None:
        tool, trail = self.view.tool, self._trail
        painter.setPen(QPen(QColor("white"), 1.5, Qt.PenStyle.DashLine))
        painter.setBrush(QColor(255, 255, 255, 30))
        if len(trail) > 1 and self._tool_drawn() == "lasso":
            painter.drawPolygon(QPolygonF(trail))
        elif len(trail) > 1 and self._tool_drawn() == "plane":
            painter.drawLine(trail[0], trail[-1])
        elif tool and tool.plane and (self.own_plane() or self._sees_edge(tool.plane)):
            self._draw_cut(painter, tool.plane)

    def _draw_cut(self, painter: QPainter, plane: Plane) -> None:
        """Draw the line in which a plane meets this view, and tint the side under the mouse."""
        (point, normal), camera = plane, self.camera
        across = normal - normal @ camera.axes[2] * camera.axes[2]
        if (squared := across @ across) < 1e-6:
            return
        middle = self.pixel_of(camera.focus + (point - camera.focus) @ normal / squared * across)
        right, up = camera.axes[:2] @ across / np.sqrt(squared) * _FAR_PIXELS
        along, away = QPointF(up, right), QPointF(right, -up)
        painter.drawLine(middle - along, middle + along)
        if self.hover is not None:
            away *= float(np.sign(QPointF.dotProduct(self.hover - middle, away)))
            corners = [middle - along, middle + along, middle + along + away, middle - along + away]
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(tinted(LEAVING_COLOR, 0.2))
            painter.drawPolygon(QPolygonF(corners))

    def _follow_tool(self) -> None:
        self.setCursor(Qt.CursorShape.CrossCursor if self.view.tool else Qt.CursorShape.ArrowCursor)
        self.update()

    def _follow_enlarged(self) -> None:
        large = self.view.enlarged == self.name
        self.enlarge.setText("⊞" if large else "□")
        self.enlarge.setToolTip(f"{'Four equal views' if large else 'Enlarge'} ({self._key})")


def rgb_rows(image: QImage) -> np.ndarray:
    image = image.convertToFormat(QImage.Format.Format_RGBX8888)
    bits: Any = image.constBits()
    if hasattr(bits, "setsize"):  # PyQt's pointer does not know its length
        bits.setsize(image.sizeInBytes())
    return np.frombuffer(bits, np.uint8).reshape(image.height(), image.width(), 4)[..., :3].copy()


def tinted(color: str, opacity: float) -> QColor:
    made = QColor(color)
    made.setAlphaF(opacity)
    return made


def write(
    painter: QPainter,
    x: float,
    y: float,
    text: str,
    color: str = INK,
    *,
    anchor: float = 0.0,
    size: int = 11,
    bold: bool = False,
    most: float = 10_000,
) -> float:
    """Write a line on a dark ground, centred on y, and return its width.

    ``anchor`` is the share of the text that lies left of x. Beyond ``most`` pixels, the text loses
    its middle, since a side or a doubt comes at the end.
    """
    font = painter.font()
    font.setPixelSize(size)
    font.setBold(bold)
    painter.setFont(font)
    text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, int(most))
    width, height = painter.fontMetrics().horizontalAdvance(text) + 6, size + 4
    box = QRectF(x - anchor * width, y - height / 2, width, height)
    if text:
        painter.fillRect(box, tinted(BACKGROUND, 0.7))
        painter.setPen(QColor(color))
        painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)
    return width
