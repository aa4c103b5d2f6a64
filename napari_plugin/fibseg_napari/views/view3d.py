"""The 3D view: the off-screen scene painted into a widget, turned and clicked with the mouse."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt, QTimer
from qtpy.QtGui import QColor, QImage, QMouseEvent, QOpenGLContext, QPainter, QWheelEvent

from fibseg.render.camera import Camera
from fibseg.render.picking import Hit, in_lasso, pick
from fibseg_napari.views.display import Display
from fibseg_napari.views.legend import draw_legend
from fibseg_napari.views.marks import GLASS
from fibseg_napari.views.pane import CURSOR_COLOR, LEFT, SHIFT, Pane

if TYPE_CHECKING:
    from fibseg.render.scene import Scene

_DEGREES_A_PIXEL = 0.45
_MOVING_FRAME_SECONDS = 0.05
_SMOOTHED_BELOW_SECONDS = 0.08  # a quick frame is drawn again, twice as fine, once all is still
_LEAST_SKETCH = 600  # fibers
_COARSE_SCALE = 0.6  # of a moving view, if even a sketch is slow
_AWAITED = ("image", "fibers")  # jobs whose end brings a new frame anyway


class View3D(Pane):
    def __init__(self, display: Display) -> None:
        super().__init__(display, "3d", "V")
        self.workspace = display.workspace
        self._scene: Scene | None = None
        self._image: QImage | None = None
        self._stale, self._stale_marks = {"fibers", "planes"}, set(display.marks.marks)
        self._shown: list[object] = []  # the drawing, its surfaces and its accents
        self._arrival_camera = Camera.standard("left")  # the open case keeps its own
        self._to_fit: Camera | None = None  # fitted while the fibers were still on their way
        self._moving, self._moving_scale = False, 1.0
        self._still_seconds = 0.0  # that the last frame in full detail took
        self._soon = QTimer(self, singleShot=True, interval=0, timeout=self._render)
        self._rest = QTimer(self, singleShot=True, interval=250, timeout=self.end_drag)
        self._smooth = QTimer(self, singleShot=True, interval=400, timeout=self._smoothen)
        # Loading VTK takes a second, in which the window must not stand still.
        loading = partial(import_module, "fibseg.render.scene")
        display.subject.slow.run("3D view", loading, lambda _: self._invalidate())
        display.sheaths.changed.connect(self._follow_fibers)
        display.fibers.accents_changed.connect(self._follow_fibers)
        display.marks.changed.connect(self._follow_marks)
        display.images.changed.connect(self._follow_image)
        events = self.view.events
        events.camera.connect(self._invalidate)
        events.style.connect(self._invalidate)
        events.planes.connect(self._follow_image)
        events.windows.connect(self._follow_cursor)
        events.cursor.connect(self._follow_cursor)
        self.view.looked_at.connect(self._look_at)
        self.workspace.closing.connect(self._close_scene)

    @property
    def camera(self) -> Camera:
        """The state's camera is that of a square view, so that resizing keeps all in sight."""
        square = self._square()
        return replace(square, half_height=square.half_height / self._narrowness)

    @property
    def is_drawn(self) -> bool:
        return not (self._soon.isActive() or self._moving)

    def turn_to(self, side: str) -> None:
        self._fit(Camera.standard(side, self.display.images.turn))

    def fit(self) -> None:
        self._fit(self._square())

    def picture(self) -> np.ndarray:
        """Return the view in full detail, with its legend, as rows of RGB."""
        self.end_drag()
        scene = self._draw(smooth=True)
        width, height = scene.width(), scene.height()
        pixels = np.zeros((height, width, 4), np.uint8)
        image = QImage(pixels.data, width, height, 4 * width, QImage.Format.Format_RGBX8888)
        with QPainter(image) as painter:
            painter.drawImage(0, 0, scene)
            painter.scale(width / self.width(), height / self.height())
            draw_legend(painter, self.display, *self.pixels)
        return pixels[..., :3]

    # The camera

    @property
    def _narrowness(self) -> float:
        return min(self.width() / self.height(), 1)

    def _square(self) -> Camera:
        if self.view.arrivals:
            return self._arrival_camera
        if self.view.camera is not None:
            return self.view.camera
        images, now = self.display.images, self.display.subject.now
        lesion = now.lesion_center if now else None
        right = lesion is not None and (lesion - images.middle) @ images.turn[0] > 0
        return Camera.standard("right" if right else "left", images.turn)

    def _set_camera(self, camera: Camera) -> None:
        if self.view.arrivals:
            self._arrival_camera = camera
            self._invalidate()
        else:
            self.view.camera = camera

    def _fit(self, camera: Camera) -> None:
        early = any(map(self.display.subject.quick.is_working_on, _AWAITED))
        self._set_camera(camera := self._fitted(camera))
        self._to_fit = camera if early else None

    def _fitted(self, camera: Camera) -> Camera:
        drawing, backdrop = self.display.fibers.drawing, self.display.images.backdrop
        parts = [drawing.drawn.strands.points[::3] if drawing else np.zeros((0, 3))]
        marks, slow = self.display.marks.marks, self.display.subject.slow
        glass = marks.get(GLASS) or slow.is_working_on(GLASS)
        if backdrop is not None and (glass or not len(parts[0])):
            parts.append(backdrop.head)
        camera = camera.framing(np.concatenate(parts), self.width() / self.height())
        return replace(camera, half_height=camera.half_height * self._narrowness)

    def _look_at(self, points: np.ndarray) -> None:
        images = self.display.images
        camera = self._square().facing(points, images.middle, images.turn)
        self.view.camera = camera.framing(points, 1, at_least=35).zoomed(0.85)
        if self.view.slice_zoom > 1:
            self.view.slice_center = self.view.cursor

    # Mouse

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._move(self._square().zoomed(1.15 ** (event.angleDelta().y() / 120)))
        self._rest.start()

    def drag(self, position: QPointF, step: QPointF, event: QMouseEvent) -> None:
        if event.buttons() & LEFT and not event.modifiers() & SHIFT:
            turn = step * _DEGREES_A_PIXEL
            self._move(self._square().orbited(turn.x(), -turn.y()))
        else:
            side = min(self.pixels)
            self._move(self._square().panned(step.x() / side, -step.y() / side))

    def end_drag(self) -> None:
        if self._moving:
            self._moving = False
            self._stale.add("fibers")
            self._invalidate()

    def click(self, position: QPointF, event: QMouseEvent) -> None:
        hit, point = self._under(position)
        if hit is not None:
            self.view.click(hit.point, hit.fiber if event.button() == LEFT else None)
        elif point is not None:
            self.view.click(point)
        else:
            self.view.lit = None

    def place_at(self, position: QPointF) -> np.ndarray | None:
        hit, point = self._under(position)
        return point if hit is None else hit.point

    def take_loop(self, loop: np.ndarray) -> None:
        if (drawing := self.display.fibers.drawing) is None or drawing.of.case is None:
            return
        numbers, tool = np.flatnonzero(drawing.wanted), self.view.tool
        if tract := drawing.of.in_hand(self.view.current):
            numbers = tract.fibers[drawing.wanted[tract.fibers]]
        work = partial(in_lasso, drawing.of.fibers, numbers, self.camera, self.pixels, loop)
        self.display.subject.quick.run(
            "lasso", work, lambda found: self.view.tool is tool and self.view.answer(found)
        )

    def _under(self, position: QPointF) -> tuple[Hit | None, np.ndarray | None]:
        """Return the fiber at a pixel, and the point of whatever opaque thing is drawn there."""
        if self._image is None:
            return None, None
        if not self.is_drawn:
            self.end_drag()
            self._draw()
        with self._own_context() as scene:
            ratio = scene.size[0] / self.width()
            point = scene.point_at(position.x() * ratio, position.y() * ratio)
        camera, lowest = self.camera, -np.inf
        if point is not None:
            off_planes = np.abs(self.display.images.turn @ (point - self.view.cursor))
            if any(off_planes[axis] < 0.05 for axis in self.view.planes):
                lowest = (point - camera.focus) @ camera.axes[2]  # it hides what is behind it
        pixel, layers = (position.x(), position.y()), self.display.fibers.layers
        return pick(layers, camera, self.pixels, pixel, heights=(lowest, np.inf)), point

    def _move(self, camera: Camera) -> None:
        if not self._moving:
            self._moving, self._moving_scale = True, 1.0
            self._stale.add("fibers")
        self._set_camera(camera)

    # Drawing

    def resizeEvent(self, event: object) -> None:
        super().resizeEvent(event)
        self._invalidate()

    def showEvent(self, event: object) -> None:
        self._invalidate()

    def draw(self, painter: QPainter) -> None:
        if self._image is not None:
            painter.drawImage(QRectF(self.rect()), self._image)
            draw_legend(painter, self.display, *self.pixels)
            painter.setPen(QColor(CURSOR_COLOR))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawEllipse(self.pixel_of(self.view.cursor), 4, 4)

    def _follow_fibers(self) -> None:
        fibers = self.display.fibers
        shown = [fibers.drawing, *self.display.sheaths.surfaces.values(), *fibers.accents]
        if [*map(id, shown)] == [*map(id, self._shown)]:
            return
        self._shown = shown
        self._stale.add("fibers")
        if fibers.drawing is None:
            self._image = None  # of another patient
        if self.view.arrivals:
            self._arrival_camera = self._fitted(self._arrival_camera)
        self._invalidate()

    def _follow_image(self) -> None:
        self._stale.add("planes")
        self._invalidate()

    def _follow_cursor(self) -> None:
        if self.view.planes:
            self._follow_image()
        self.update()

    def _follow_marks(self, key: str) -> None:
        self._stale_marks.add(key)
        self._invalidate()

    def _invalidate(self) -> None:
        self._soon.start()

    def _render(self) -> None:
        display = self.display
        if display.fibers.drawing is None:
            self._image = None
            self.update()
        elif self.isVisible() and not self.workspace.closed:
            quick, slow = display.subject.quick, display.subject.slow
            if not (slow.is_working_on("3D view") or any(map(quick.is_working_on, _AWAITED))):
                self._draw()

    def _smoothen(self) -> None:
        if self._image is not None and self.is_drawn and self.isVisible():
            self._draw(smooth=True)

    def _draw(self, *, smooth: bool = False) -> QImage:
        if not self.view.arrivals and self.view.camera in (None, self._to_fit):
            self.fit()
        self._soon.stop()
        self._smooth.stop()
        with self._own_context() as scene:
            still_scale = max(self.devicePixelRatioF(), 1 + smooth)
            scene.set_scale(self._moving_scale if self._moving else still_scale)
            steady = self._moving and "fibers" not in self._stale
            self._update(scene)
            started = time.perf_counter()
            pixels = scene.render()
            seconds = time.perf_counter() - started
        if steady and seconds > _MOVING_FRAME_SECONDS:
            self._moving_scale = _COARSE_SCALE
        if not (self._moving or smooth):
            self._still_seconds = seconds
            if scene.scale < 2 and seconds < _SMOOTHED_BELOW_SECONDS:
                self._smooth.start()
        height, width, _ = pixels.shape
        image = QImage(pixels.data, width, height, 3 * width, QImage.Format.Format_RGB888)
        self._image = image.convertToFormat(QImage.Format.Format_RGB32)
        self.update()
        return self._image

    def _update(self, scene: Scene) -> None:
        stale, self._stale, display, images = self._stale, set(), self.display, self.display.images
        scene.size = round(self.width() * scene.scale), round(self.height() * scene.scale)
        scene.tubes, scene.camera = self.view.style == "tubes", self.camera
        scene.sides_known, scene.turn = images.sides_known, images.turn
        while self._stale_marks:
            key = self._stale_marks.pop()
            scene.show_marks(key, display.marks.marks[key])
        if "fibers" in stale:
            self._update_fibers(scene)
        if "planes" in stale and images.backdrop is not None:
            places = {axis: images.turn[axis] @ self.view.cursor for axis in self.view.planes}
            scene.show_planes(images.backdrop.volume, places, images.limits)

    def _update_fibers(self, scene: Scene) -> None:
        """While a slow scene is turned, a sketch of few fibers stands for it."""
        drawing, surfaces = self.display.fibers.drawing, self.display.sheaths.surfaces
        share = _MOVING_FRAME_SECONDS / max(self._still_seconds, 1e-9)
        sketchy = self._moving and share < 0.7
        scene.show_marks("surfaces", surfaces.values())
        scene.set_visible("surfaces", not sketchy)
        scene.set_visible(GLASS, not sketchy)
        layers = []
        if drawing is not None and sketchy:
            count = int(0.7 * share * len(drawing.drawn.strands.numbers))
            layers = [drawing.sketch(max(count, _LEAST_SKETCH))]
        elif drawing is not None:
            layers = [drawing.without(surfaces)]
        scene.show_layers([*layers, *self.display.fibers.accents])

    @contextmanager
    def _own_context(self) -> Iterator[Scene]:
        """Qt and VTK each remember their OpenGL context as current; make both let go in turn."""
        from fibseg.render.scene import Scene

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
        self._image = None
        if self._scene is not None:
            with self._own_context() as scene:
                scene.close()
                self._scene = None
