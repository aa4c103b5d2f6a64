"""The 3D view: the off-screen scene painted into a widget, turned and clicked with the mouse."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from qtpy.QtCore import QPointF, QRect, Qt, QTimer, Signal
from qtpy.QtGui import (
    QColor,
    QImage,
    QLinearGradient,
    QMouseEvent,
    QOpenGLContext,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QWheelEvent,
)
from qtpy.QtWidgets import QApplication, QWidget

from fibseg.render.camera import Camera
from fibseg.render.scene import BACKGROUND, Scene
from fibseg.render.strands import CONFIDENCE_COLORS
from fibseg_napari._display import Display

_DEGREES_A_PIXEL = 0.45
_MOVING_FRAME_SECONDS = 0.05
_SMOOTHED_BELOW_SECONDS = 0.08  # a quick frame is drawn again, twice as fine, once all is still
_WELCOME = "Open a diffusion scan, a tractogram or a case,\nor drop its file here."


class View3D(QWidget):
    style_changed = Signal()

    def __init__(self, display: Display) -> None:
        super().__init__()
        self.display, self.workspace = display, display.workspace
        self.camera = Camera.standard("left")
        self.tubes = False
        self.planes: frozenset[int] = frozenset()  # world axes
        self._own_camera: Camera | None = None  # the user's, while a question has taken over
        self._scene: Scene | None = None
        self._image: QImage | None = None
        self._stale = {"fibers", "planes", "frame"}
        self._stale_marks = set(display.marks)
        self._moving = False
        self._seconds_a_fiber = 0.0
        self._pressed = self._last = QPointF()
        self._dragged = False
        self._stage, self._narrowness = "", 1.0
        self._soon = QTimer(self, singleShot=True, interval=0, timeout=self._render)
        self._rest = QTimer(self, singleShot=True, interval=250, timeout=self._come_to_rest)
        self._smooth = QTimer(self, singleShot=True, interval=300, timeout=self._smoothen)
        self.setMinimumSize(320, 320)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        display.fibers_changed.connect(lambda: self._invalidate("fibers"))
        display.marks_changed.connect(self._invalidate_marks)
        self.workspace.view.looked_at.connect(self._look_at)
        self.workspace.view.events.anatomy_role.connect(lambda: self._invalidate("planes"))
        self.workspace.opened.connect(lambda: self._invalidate("frame"))
        self.workspace.volumes_changed.connect(lambda: self._invalidate("planes"))
        self.workspace.view.events.cursor.connect(self._follow_cursor)
        self.workspace.tasks.progressed.connect(self._show_stage)
        self.workspace.tasks.busy_changed.connect(lambda: self.update())
        self.workspace.closing.connect(self._close_scene)
        self.workspace.take_picture = self.picture

    def turn_to(self, view: str) -> None:
        self.camera = Camera.standard(view)
        self.fit()

    def fit(self) -> None:
        self._invalidate("frame")

    def set_tubes(self, tubes: bool) -> None:
        self.tubes = tubes
        self.style_changed.emit()
        self._invalidate()

    def set_planes(self, axes: frozenset[int]) -> None:
        self.planes = axes
        self.style_changed.emit()
        self._invalidate("planes")

    def picture(self) -> np.ndarray:
        """Return the view as it is now, in full detail, as rows of RGB."""
        self._come_to_rest()
        return self._draw(smooth=True)

    def pixel_of(self, point: np.ndarray) -> QPointF:
        x, y, _ = self.camera.to_pixels(point, (self.width(), self.height()))
        return QPointF(x, y)

    # Mouse

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed = self._last = event.position()
        self._dragged = False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        travel = (event.position() - self._pressed).manhattanLength()
        self._dragged |= travel > QApplication.startDragDistance() / 2
        if not self._dragged:
            return
        step, self._last = event.position() - self._last, event.position()
        shift = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        if event.buttons() & Qt.MouseButton.LeftButton and not shift:
            turn = step * _DEGREES_A_PIXEL
            self._move(self.camera.orbited(turn.x(), -turn.y()))
        else:
            self._move(self.camera.panned(step.x() / self.height(), -step.y() / self.height()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._dragged:
            self._come_to_rest()
        elif self.display.strands is not None:
            self._click(event.position(), event.button() == Qt.MouseButton.LeftButton)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._move(self.camera.zoomed(1.15 ** (event.angleDelta().y() / 120)))
        self._rest.start()

    def _click(self, position: QPointF, picks: bool) -> None:
        if self._soon.isActive() or self._moving:
            self._come_to_rest()
            self._draw()
        with self._own_context() as scene:
            ratio = scene.size[0] / self.width()
            hit = scene.pick(position.x() * ratio, position.y() * ratio)
        if hit is not None:
            self.workspace.view.click(hit.point, hit.fiber if picks else None)

    def _move(self, camera: Camera) -> None:
        self.camera = camera
        starts, self._moving = not self._moving, True
        self._invalidate(*["fibers"] * starts)

    def _come_to_rest(self) -> None:
        if self._moving:
            self._moving = False
            self._invalidate("fibers")

    def _look_at(self, points: np.ndarray | None) -> None:
        if points is None:
            self.camera, self._own_camera = self._own_camera or self.camera, None
        else:
            aspect, self._own_camera = self.width() / self.height(), self._own_camera or self.camera
            self.camera = self._own_camera.facing(points).framing(points, aspect, at_least=35)
            self.camera = self.camera.zoomed(0.8)
            self._stale.discard("frame")
        self._invalidate()

    # Drawing

    def resizeEvent(self, event: QResizeEvent) -> None:
        # Keep what the shorter side shows. Qt gives no old size for a view that was hidden.
        before, self._narrowness = self._narrowness, min(self.width() / self.height(), 1)
        self.camera = self.camera.zoomed(self._narrowness / before)
        self._invalidate()

    def showEvent(self, event: object) -> None:
        self._invalidate()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(BACKGROUND))
            painter.setPen(QColor("#aab2bf"))
            if self._image is None:
                text = f"{self._stage}…" if self.workspace.busy else _WELCOME
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, text)
                return
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(self.rect(), self._image)
            half = QRect(10, 8, self.width() // 2 - 30, 60)
            painter.setBackground(QColor(BACKGROUND))
            painter.setBackgroundMode(Qt.BGMode.OpaqueMode)
            painter.drawText(half, Qt.TextFlag.TextWordWrap, self.display.caption)
            self._paint_legend(painter)
            if self.planes:
                painter.setPen(QColor("#e8d98a"))
                painter.drawEllipse(self.pixel_of(self.workspace.view.cursor), 4, 4)

    def _paint_legend(self, painter: QPainter) -> None:
        box = QRect(self.width() - 130, self.height() - 62, 120, 52)
        if self.display.coloring == "confidence":
            ramp = QLinearGradient(box.left(), 0, box.right(), 0)
            for step, color in enumerate(CONFIDENCE_COLORS):
                ramp.setColorAt(step / 2, QColor(color))
            painter.fillRect(box.adjusted(0, 22, 0, -22), ramp)
            painter.drawText(box, Qt.AlignmentFlag.AlignBottom, "unsure")
            painter.drawText(
                box, Qt.AlignmentFlag.AlignBottom | Qt.AlignmentFlag.AlignRight, "sure"
            )
        elif self.display.coloring == "direction":
            lines = {"left–right": "#ff5555", "front–back": "#44dd44", "up–down": "#6688ff"}
            for row, (text, color) in enumerate(lines.items()):
                painter.setPen(QColor(color))
                painter.drawText(box.translated(0, 17 * row), Qt.AlignmentFlag.AlignRight, text)

    def _follow_cursor(self) -> None:
        if self.planes:
            self._invalidate("planes")

    def _show_stage(self, stage: str) -> None:
        self._stage = stage
        if self._image is None:
            self.update()

    def _invalidate(self, *parts: str) -> None:
        self._stale.update(parts)
        self._soon.start()

    def _invalidate_marks(self, key: str) -> None:
        self._stale_marks.add(key)
        self._soon.start()

    def _render(self) -> None:
        if self.display.strands is None:
            self._image = None
            self.update()
        elif self.isVisible() and self.workspace.take_picture is not None:
            self._draw()

    def _smoothen(self) -> None:
        if self._image is not None and not (self._moving or self._soon.isActive()):
            self._draw(smooth=True)

    def _draw(self, *, smooth: bool = False) -> np.ndarray:
        self._soon.stop()
        self._smooth.stop()
        with self._own_context() as scene:
            scene.set_scale(max(self.devicePixelRatioF(), 2 if smooth else 1))
            self._update(scene)
            started = time.perf_counter()
            pixels = scene.render()
            seconds = time.perf_counter() - started
        if not (self._moving or smooth):
            self._seconds_a_fiber = seconds / max(len(self.display.shown), 1)
            if scene.scale < 2 and seconds < _SMOOTHED_BELOW_SECONDS:
                self._smooth.start()
        height, width, _ = pixels.shape
        image = QImage(pixels.data, width, height, 3 * width, QImage.Format.Format_RGB888)
        self._image = image.convertToFormat(QImage.Format.Format_RGB32)
        self.update()
        return pixels

    def _update(self, scene: Scene) -> None:
        stale, self._stale, display = self._stale, set(), self.display
        scene.size = round(self.width() * scene.scale), round(self.height() * scene.scale)
        scene.tubes = self.tubes
        scene.sides_known = display.fibers is None or display.fibers.sides_known
        if "fibers" in stale and self._moving:
            affordable = _MOVING_FRAME_SECONDS / max(self._seconds_a_fiber, 1e-9)
            scene.show_fibers(*display.sketch(max(int(affordable), 800)))
        elif "fibers" in stale:
            scene.show_fibers(display.strands, display.rgba)
        if "planes" in stale:
            cursor = self.workspace.view.cursor
            scene.show_planes(self.workspace.anatomy, {a: cursor[a] for a in self.planes})
        while self._stale_marks:
            key = self._stale_marks.pop()
            scene.show_marks(key, display.marks[key])
        if "frame" in stale:
            self.camera = self.camera.framing(display.shown_points(), self.width() / self.height())
        scene.camera = self.camera

    @contextmanager
    def _own_context(self) -> Iterator[Scene]:
        """Qt and VTK each remember their OpenGL context as current; make both let go in turn."""
        theirs = QOpenGLContext.currentContext()
        surface = theirs.surface() if theirs else None
        if theirs:
            theirs.doneCurrent()
        if self._scene is None:
            self._scene = Scene()
        try:
            yield self._scene
        finally:
            if self._scene is not None:
                self._scene.release()
            if theirs and surface:
                theirs.makeCurrent(surface)

    def _close_scene(self) -> None:
        self.workspace.take_picture = self._image = None
        if self._scene is not None:
            with self._own_context() as scene:
                scene.close()
                self._scene = None
