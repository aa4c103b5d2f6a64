"""Draws the 3D view's pictures. It sees only what it is handed, so any one thread may use it."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from qtpy.QtGui import QImage, QOpenGLContext

from fibseg.render.blending import ShownImage
from fibseg.render.camera import Camera
from fibseg.render.marks import Body, Mark
from fibseg.render.strands import Drawn
from fibseg_napari.views.drawing import Drawing
from fibseg_napari.views.legend import Legend
from fibseg_napari.views.likeness import are_alike
from fibseg_napari.views.marks import GLASS

if TYPE_CHECKING:
    from fibseg.render.scene import Scene

EXTENTS, _SURFACES = "possible extents", "surfaces"


class Planes(NamedTuple):
    images: Sequence[ShownImage]
    positions: Mapping[int, float]


class SceneContents(NamedTuple):
    """All that one picture shows."""

    size: tuple[int, int]
    scale: float  # pixels of the picture for each of the view
    camera: Camera
    turn: np.ndarray
    sides_known: bool
    drawing: Drawing
    surfaces: Mapping[int, Body]
    accents: Sequence[Drawn]
    marks: Mapping[str, Sequence[Mark]]
    planes: Planes | None
    legend: Legend
    tubes: bool
    dimmed: bool
    moving: bool
    sketch: int  # so many fibers stand for all fibers and surfaces; 0 for no sketch


class ScenePicture(NamedTuple):
    contents: SceneContents
    image: QImage
    heights: np.ndarray | None  # as from `Scene.heights`
    seconds: float  # in OpenGL; 0 for a picture that stayed as it was

    def point_at(self, x: float, y: float) -> np.ndarray | None:
        """Return the point of the plane, surface or fiber that is drawn at a pixel of the view."""
        if self.heights is None:
            return None
        place = np.clip(np.array([y, x]) * self.contents.scale, 0, np.array(self.heights.shape) - 1)
        row, column = place.astype(int)
        if np.isnan(height := self.heights[row, column]):
            return None
        pixel = np.array([column + 0.5, row + 0.5, height])
        return self.contents.camera.from_pixels(pixel, (self.image.width(), self.image.height()))


class SceneRenderer:
    def __init__(self) -> None:
        self._scene: Scene | None = None
        self._last: SceneContents | None = None
        self._fibers: Drawn | None = None
        self._picture: ScenePicture | None = None

    def draw(self, contents: SceneContents) -> ScenePicture:
        last = self._picture
        if last and last.contents.scale >= contents.scale and _look_alike(last.contents, contents):
            contents = contents._replace(scale=last.contents.scale)
            self._picture = last._replace(contents=contents, seconds=0)
        else:
            self._picture = self._rendered(contents)
        return self._picture

    def _rendered(self, contents: SceneContents) -> ScenePicture:
        with self._own_context() as scene:
            self._set_up(scene, contents)
            started = time.perf_counter()
            pixels = scene.render()
            seconds = time.perf_counter() - started
            solid = (contents.planes or contents.surfaces) and not contents.moving
            heights = scene.heights() if solid else None
        height, width, _ = pixels.shape
        image = QImage(pixels.data, width, height, 3 * width, QImage.Format.Format_RGB888)
        return ScenePicture(
            contents, image.convertToFormat(QImage.Format.Format_RGB32), heights, seconds
        )

    def close(self) -> None:
        if self._scene is not None:
            with self._own_context() as scene:
                scene.close()
                self._scene = self._last = self._fibers = self._picture = None

    def _set_up(self, scene: Scene, new: SceneContents) -> None:
        old, self._last = self._last, None  # so that a failure leaves nothing half known
        scene.set_scale(new.scale)
        scene.size = round(new.size[0] * new.scale), round(new.size[1] * new.scale)
        scene.camera, scene.turn, scene.sides_known = new.camera, new.turn, new.sides_known
        scene.tubes, scene.dimmed = new.tubes, new.dimmed
        for key, marks in new.marks.items():
            if old is None or old.marks.get(key) is not marks:
                scene.show_marks(key, marks)
        scene.show_marks(_SURFACES, new.surfaces.values())
        for key in (_SURFACES, EXTENTS, GLASS):
            scene.set_visible(key, not new.sketch)
        if not new.sketch:
            self._fibers = new.drawing.without(new.surfaces)
        elif old is None or (old.drawing, old.sketch) != (new.drawing, new.sketch):
            self._fibers = new.drawing.sketch(new.sketch)
        assert self._fibers is not None
        scene.show_layers([self._fibers, *new.accents])
        if new.planes is None:
            scene.hide_planes()
        elif old is None or old.planes != new.planes or old.turn is not new.turn:
            scene.show_planes(*new.planes)
        self._last = new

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


def _look_alike(*orders: SceneContents) -> bool:
    """The legend is written over the picture later, and many steps change no fiber in view."""
    unseen: dict[str, Any] = {"scale": None, "legend": None, "drawing": None}
    return are_alike(*(one._replace(**unseen) for one in orders)) and are_alike(
        *(one.drawing.without(one.surfaces) for one in orders)
    )
