"""The 3D view: the off-screen scene painted into a widget, turned and clicked with the mouse."""

import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt, QTimer
from qtpy.QtGui import QColor, QFont, QMouseEvent, QPainter, QWheelEvent

from fibseg._base.errors import InputError
from fibseg.data.surgical_paths import SurgicalPath
from fibseg.render.camera import Camera
from fibseg.render.paths import along_path
from fibseg.render.picking import Hit, in_lasso, pick
from fibseg_napari.views.background import Background
from fibseg_napari.views.display import Display
from fibseg_napari.views.drawing import Drawing
from fibseg_napari.views.legend import Legend
from fibseg_napari.views.marks import GLASS
from fibseg_napari.views.pane import CURSOR_COLOR, LEFT, Pane, rgb_rows
from fibseg_napari.views.picture_queue import PictureQueue, Work
from fibseg_napari.views.scene_picture import (
    EXTENTS,
    Planes,
    SceneContents,
    ScenePicture,
    SceneRenderer,
)

_DEGREES_A_PIXEL = 0.45
_MOVING_FRAME_SECONDS = 0.05
_SMOOTHED_BELOW_SECONDS = 0.15  # a quick frame is drawn again, twice as fine, once all is still
_LEAST_SKETCH = 600  # fibers
_COARSE_SCALE = 0.6  # of a moving view, if even a sketch is slow
_MOST_FITTED = 100_000  # points
_AWAITED = ("image", "fibers", "highlights")  # jobs whose end would bring another frame
_LOADING = "3D library"
_YIELDING, _MOST_YIELDED_SECONDS = "first picture", 1.5
_BRAIN = -1  # among the surfaces, which go by their bundle's id


class View3D(Pane):
    def __init__(self, display: Display) -> None:
        super().__init__(display, "3d", "V")
        self.workspace = workspace = display.workspace
        self.frame: ScenePicture | None = None
        self._renderer = SceneRenderer()
        # VTK draws into a hidden window, which only Linux lets any thread have.
        self.background = Background(workspace, inline=sys.platform != "linux")
        self.pictures = PictureQueue(self.background, "3D view", self._order, self._show)
        self._shown: Sequence[object] = ()  # the drawing, its surfaces and its accents
        self._arrival_camera = Camera.standard("left")  # the open case keeps its own
        self._to_fit: Camera | None = None  # fitted while the fibers were still on their way
        self._moving, self._moving_scale, self._fine = False, 1.0, False
        self._still_seconds = 0.0  # that the last frame in full detail took
        self._rest = QTimer(self, singleShot=True, interval=250, timeout=self.end_drag)
        self._smooth = QTimer(self, singleShot=True, interval=400, timeout=self._smoothen)
        shown_case = display.shown_case
        shown_case.slow.run(_LOADING, partial(import_module, "fibseg.render.scene"), lambda _: None)
        self._has_picture = threading.Event()
        shown_case.changed.connect(self._go_first)
        self.background.finished.connect(self._has_picture.set)
        for thread in (shown_case.quick, shown_case.slow):
            thread.finished.connect(self.pictures.retry)
        display.tract_shapes.changed.connect(self._follow_fibers)
        display.fibers.accents_changed.connect(self._follow_fibers)
        display.marks.changed.connect(self._invalidate)
        display.brain_surface.changed.connect(self._invalidate)
        display.extents.changed.connect(self._invalidate)
        display.images.changed.connect(self._invalidate)
        events = self.view.events
        for event in (events.camera, events.style, events.planes):
            event.connect(self._invalidate)
        for event in (display.images.looks_changed, events.cursor):
            event.connect(self._follow_cursor)
        events.picked.connect(self.repaint_soon)
        events.along.connect(self._look_along)
        self.view.looked_at.connect(self._look_at)
        workspace.closing.connect(self._close)

    @property
    def camera(self) -> Camera:
        """The state's camera is that of a square view, so that resizing keeps all in sight."""
        square = self._square()
        return replace(square, half_height=square.half_height / self._narrowness)

    @property
    def is_drawn(self) -> bool:
        return self.pictures.is_idle and not self._moving

    @property
    def is_behind(self) -> bool:
        return not (self.pictures.is_idle or self._moving or self._fine)

    def turn_to(self, side: str) -> None:
        self._fit(Camera.standard(side, self.display.images.turn))

    def fit(self) -> None:
        self._fit(self._square())

    def picture(self) -> np.ndarray:
        """Return the view in full detail, with its legend, as rows of RGB, and show it so."""
        self._show(frame := self._begin_fine_frame()())
        return _with_legend(frame, self.font())

    def begin_picture(self) -> Callable[[], np.ndarray]:
        """Return a function with which a task can wait for a `picture` of the view as it is now."""
        wait, font = self._begin_fine_frame(), self.font()
        return lambda: _with_legend(wait(), font)

    def _begin_fine_frame(self) -> Callable[[], ScenePicture]:
        self.end_drag()
        if (drawing := self.display.fibers.drawing) is None:
            raise InputError("there are no fibers to draw yet")
        contents = self._contents(drawing, fine=True)
        return self.background.begin(partial(self._renderer.draw, contents))

    # The camera

    @property
    def _narrowness(self) -> float:
        return min(self.width() / self.height(), 1)

    def _square(self) -> Camera:
        if self.view.arrivals:
            return self._arrival_camera
        if self.view.camera is not None:
            return self.view.camera
        images, now = self.display.images, self.display.shown_case.snapshot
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
        early = any(map(self.display.shown_case.quick.is_working_on, _AWAITED[:2]))
        self._set_camera(camera := self._fitted(camera))
        self._to_fit = camera if early else None

    def _fitted(self, camera: Camera) -> Camera:
        drawing, backdrop = self.display.fibers.drawing, self.display.images.backdrop
        points = drawing.drawn.strands.points if drawing else np.zeros((0, 3))
        parts = [points[:: len(points) // _MOST_FITTED + 1]]
        marks, slow = self.display.marks.marks, self.display.shown_case.slow
        glass = marks.get(GLASS) or slow.is_working_on(GLASS)
        if backdrop is not None and (glass or not len(parts[0])):
            parts.append(backdrop.head)
        camera = camera.framing(np.concatenate(parts), self.width() / self.height())
        return replace(camera, half_height=camera.half_height * self._narrowness)

    def _look_along(self, path: SurgicalPath | None) -> None:
        if path is not None:
            camera = along_path(path, path.length, self.display.images.turn)
            self.view.camera = replace(camera, half_height=self._square().half_height)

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
        if event.buttons() & LEFT and not self.shifted:
            turn = step * _DEGREES_A_PIXEL
            self._move(self._square().orbited(turn.x(), -turn.y()))
        else:
            side = min(self.pixels)
            self._move(self._square().panned(step.x() / side, -step.y() / side))

    def end_drag(self) -> None:
        if self._moving:
            self._moving = False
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
        if (drawing := self.display.fibers.drawing) is None or drawing.snapshot.case is None:
            return
        numbers, tool = np.flatnonzero(drawing.wanted), self.view.tool
        if tract := drawing.snapshot.in_hand(self.view.current):
            numbers = tract.fibers[drawing.wanted[tract.fibers]]
        work = partial(in_lasso, drawing.snapshot.fibers, numbers, self.camera, self.pixels, loop)

        def answer(found: np.ndarray) -> None:
            if self.view.tool is tool:
                self.view.answer(found)

        self.display.shown_case.quick.run("lasso", work, answer)

    def _under(self, position: QPointF) -> tuple[Hit | None, np.ndarray | None]:
        """Return the fiber at a pixel, and the point of whatever opaque thing is drawn there."""
        if self.frame is None:
            return None, None
        point = self.frame.point_at(position.x(), position.y())
        camera, lowest = self.camera, -np.inf
        if point is not None:
            off_planes = np.abs(self.display.images.turn @ (point - self.view.cursor))
            if _BRAIN in self.frame.contents.surfaces or any(
                off_planes[a] < 0.05 for a in self.view.planes
            ):
                lowest = (point - camera.focus) @ camera.axes[2]  # it hides what is behind it
        pixel, layers = (position.x(), position.y()), self.display.fibers.layers
        return pick(layers, camera, self.pixels, pixel, heights=(lowest, np.inf)), point

    def _move(self, camera: Camera) -> None:
        if not self._moving:
            self._moving, self._moving_scale = True, 1.0
        self._set_camera(camera)

    # Drawing

    def resizeEvent(self, event: object) -> None:
        super().resizeEvent(event)
        self._invalidate()

    def showEvent(self, event: object) -> None:
        self._invalidate()

    def draw(self, painter: QPainter) -> None:
        if (frame := self.frame) is None:
            return
        box = QRectF(
            0, 0, frame.contents.size[0] * self.height() / frame.contents.size[1], self.height()
        )
        box.moveCenter(QRectF(self.rect()).center())  # the view may have been resized since
        painter.drawImage(box, frame.image)
        frame.contents.legend.draw(painter, *self.pixels)

        def place(point: np.ndarray) -> QPointF:
            return QPointF(*frame.contents.camera.to_pixels(point, self.pixels)[:2])

        painter.setPen(QColor(CURSOR_COLOR))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawEllipse(place(self.view.cursor), 4, 4)
        if self.view.picked and self.view.picked_point is not None:
            self.draw_clicked_place(painter, place(self.view.picked_point))

    def _go_first(self) -> None:
        """Outlines and extents wait for a case's first picture, which they would slow down."""
        shown_case = self.display.shown_case
        if self.frame is None and shown_case.snapshot and shown_case.snapshot.case:
            self._has_picture.clear()
            wait = partial(self._has_picture.wait, _MOST_YIELDED_SECONDS)
            shown_case.slow.run(_YIELDING, wait, lambda _: None)

    def _follow_fibers(self) -> None:
        fibers = self.display.fibers
        shown = [fibers.drawing, *self.display.tract_shapes.surfaces.values(), fibers.accents]
        if [*map(id, shown)] == [*map(id, self._shown)]:
            return
        self._shown = shown
        if fibers.drawing is None:  # all that is drawn is of another patient
            self.pictures.drop()
            self.frame = None
            self.update()
        if self.view.arrivals:
            self._arrival_camera = self._fitted(self._arrival_camera)
        self._invalidate()

    def _follow_cursor(self) -> None:
        if self.view.planes:
            self._invalidate()
        self.update()

    def _invalidate(self) -> None:
        self._fine = False
        self._smooth.stop()
        self.pictures.request()

    def _smoothen(self) -> None:
        if self.is_drawn and not self.view.arrivals:
            self._fine = True
            self.pictures.request()

    def _order(self) -> Work | None:
        drawing, shown_case = self.display.fibers.drawing, self.display.shown_case
        early = any(map(shown_case.quick.is_working_on, _AWAITED))
        if self.workspace.closed or not self.isVisible():
            self._has_picture.set()
            return None
        if drawing is None or early or shown_case.slow.is_working_on(_LOADING):
            return None
        return partial(self._renderer.draw, self._contents(drawing, fine=self._fine))

    def _contents(self, drawing: Drawing, *, fine: bool) -> SceneContents:
        display, view, images = self.display, self.view, self.display.images
        if not view.arrivals and view.camera in (None, self._to_fit):
            self.fit()
        planes, brain = None, display.brain_surface.body
        if view.planes and images.shown:
            places = {axis: images.turn[axis] @ view.cursor for axis in view.planes}
            planes = Planes(images.shown, places)
        # While a slow scene is turned, a sketch of few fibers stands for it.
        share = _MOVING_FRAME_SECONDS / max(self._still_seconds, 1e-9)
        sketch = max(int(0.7 * share * len(drawing.drawn.strands.numbers)), _LEAST_SKETCH)
        return SceneContents(
            size=self.pixels,
            scale=self._moving_scale if self._moving else max(self.devicePixelRatioF(), 1 + fine),
            camera=self.camera,
            turn=images.turn,
            sides_known=images.sides_known,
            drawing=drawing,
            surfaces=display.tract_shapes.surfaces | ({_BRAIN: brain} if brain else {}),
            accents=display.fibers.accents.layers,
            marks={**display.marks.marks, EXTENTS: display.extents.bodies},
            planes=planes,
            legend=Legend.of(display, drawing, self.height()),
            tubes=view.style == "tubes",
            dimmed=display.fibers.accents.dims,
            moving=self._moving,
            sketch=sketch if self._moving and share < 0.7 else 0,
        )

    def _show(self, frame: ScenePicture) -> None:
        last, self.frame = self.frame, frame
        self.display.fibers.note_shown(frame.contents.accents)
        if frame.contents.moving:
            if last is not None and last.contents.moving and frame.seconds > _MOVING_FRAME_SECONDS:
                self._moving_scale = _COARSE_SCALE
        elif frame.contents.scale <= self.devicePixelRatioF():
            self._still_seconds = frame.seconds or self._still_seconds
            if frame.contents.scale < 2 and self._still_seconds < _SMOOTHED_BELOW_SECONDS:
                self._smooth.start()
        self.update()

    def _close(self) -> None:
        """The stage's thread has ended by now."""
        self.frame = None
        self._renderer.close()


def _with_legend(frame: ScenePicture, font: QFont) -> np.ndarray:
    image, contents = frame.image.copy(), frame.contents
    with QPainter(image) as painter:
        painter.setFont(font)
        painter.scale(contents.scale, contents.scale)
        contents.legend.draw(painter, *contents.size)
    return rgb_rows(image)
