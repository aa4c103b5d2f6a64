"""The 3D scene: drawn off screen, for the app's view and for pictures alike."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyvista as pv
from vtkmodules.vtkCommonCore import vtkFloatArray, vtkUnsignedCharArray
from vtkmodules.vtkRenderingCore import vtkProp, vtkRenderer, vtkTextRenderer

from fibseg.render import _actors
from fibseg.render.blending import ShownImage
from fibseg.render.camera import Camera, side_letters
from fibseg.render.marks import BACKGROUND, Body, Mark, Path3D
from fibseg.render.strands import Drawn, Strands
from fibseg.render.upright import AS_SCANNED

_LETTER_COLOR = "#e8d98a"
_TUBE_PIXELS = 4.0
_MESHES_KEPT = 6
_DEPTH_MM = 500.0  # drawn on either side of the focus


class Scene:
    """Fibers, planes of anatomy and marks, with the sides lettered."""

    def __init__(
        self, size: tuple[int, int] = (900, 700), *, scale: float = 1.0, text_scale: float = 1.0
    ) -> None:
        """Lines and letters grow by ``scale``, and letters by ``text_scale`` too."""
        self.size = size
        self.camera = Camera.standard("left")
        self.sides_known = True
        self.turn = AS_SCANNED  # the axes of the head, by which sides are named and planes are cut
        self.tubes = False
        self.dimmed = False  # darkens fibers and surfaces, so that the fibers in front stand out
        self.scale, self._text_scale = scale, text_scale
        self._plotter = pv.Plotter(off_screen=True, window_size=list(size), lighting="none")
        self._plotter.add_light(pv.Light(light_type="headlight"))
        self._plotter.background_color = pv.Color(BACKGROUND)
        assert self._plotter.render_window is not None
        self._window: Any = self._plotter.render_window
        self._window.SetMultiSamples(0)  # else the depth of a pixel is not that of one fiber
        # Else a name with dollar signs would be read as a formula.
        vtkTextRenderer.GetInstance().SetDefaultBackend(vtkTextRenderer.FreeType)
        self._renderer = self._plotter.renderer
        self._meshes: dict[Strands, _actors.FiberActor] = {}
        self._drawn: list[Drawn] = []
        self._main: Strands | None = None
        self._bodies: dict[str, dict[Body, list[vtkProp]]] = {}
        self._groups: dict[str, list[vtkProp]] = {}
        self._paths: dict[str, list[Path3D]] = {}
        self._add_orientation()

    def show_layers(self, layers: Iterable[Drawn]) -> None:
        """Draw several sets of strands. Only the first can be tubes, or dimmed."""
        layers = list(layers)
        self._main = layers[0].strands if layers else None
        painted = {drawn.strands: drawn.rgba for drawn in self._drawn}
        self._drawn = [drawn for drawn in layers if drawn.rgba[:, 3].any()]
        for strands, rgba, *_ in self._drawn:
            known = self._meshes.pop(strands) if strands in self._meshes else None
            self._meshes[strands] = known or _actors.FiberActor(strands)
            if painted.get(strands) is not rgba:
                self._meshes[strands].paint(rgba)
        self._meshes = dict([*self._meshes.items()][-max(_MESHES_KEPT, len(self._drawn)) :])
        self._replace("fibers", [self._meshes[drawn.strands].actor for drawn in self._drawn])

    def show_planes(self, images: Sequence[ShownImage], positions: Mapping[int, float]) -> None:
        """Cut blended images across axes of `turn` (0 for x), each at a position in millimetres."""
        planes = (_actors.plane_actor(images, *at, self.turn) for at in positions.items())
        self._replace("planes", list(planes))

    def hide_planes(self) -> None:
        self._replace("planes", [])

    def set_visible(self, key: str, visible: bool) -> None:
        """Hide or show the bodies among the marks of a key, and keep them ready."""
        for actor in self._groups.get(f"bodies {key}", ()):
            actor.SetVisibility(visible)

    def show_marks(self, key: str, marks: Iterable[Mark]) -> None:
        marks = tuple(marks)
        self._paths[key] = [mark for mark in marks if isinstance(mark, Path3D)]
        known = self._bodies.get(key, {})
        bodies = {m: known.get(m) or _actors.body_actors(m) for m in marks if isinstance(m, Body)}
        self._bodies[key] = bodies
        self._replace(f"bodies {key}", [actor for actors in bodies.values() for actor in actors])
        self._show_paths(key)

    def set_scale(self, scale: float) -> None:
        if scale != self.scale:
            self.scale = scale
            for key in self._paths:
                self._show_paths(key)

    def render(self) -> np.ndarray:
        """Return the view as rows of RGB, from the top."""
        width, height = self.size
        if tuple(self._window.GetSize()) != self.size:
            self._window.SetSize(width, height)
        for strands, _, thickness, in_front in self._drawn:
            tubes = self.tubes and strands is self._main
            thickness = self.scale * (_TUBE_PIXELS if tubes else thickness)
            self._meshes[strands].set_style(tubes=tubes, width=thickness, in_front=in_front)
            _actors.dim(self._meshes[strands].actor, self.dimmed and strands is self._main)
        for bodies in self._bodies.values():
            for body, actors in bodies.items():
                if actors and body.look == "solid" and body.opacity == 1:
                    _actors.dim(actors[0], self.dimmed)
        self._aim()
        self._window.Render()
        pixels = vtkUnsignedCharArray()
        self._window.GetPixelData(0, 0, width - 1, height - 1, 1, pixels, 0)
        return np.array(pv.convert_array(pixels).reshape(height, width, 3)[::-1], order="C")

    def heights(self) -> np.ndarray:
        """Return for each pixel of the last `render` how far towards the eye its opaque thing is.

        They are millimetres from the focus, and NaN where there is none.
        """
        width, height = self.size
        buffer = vtkFloatArray()
        self._window.GetZbufferData(0, 0, width - 1, height - 1, buffer)
        depths = pv.convert_array(buffer).reshape(height, width)[::-1]
        drawn = (depths > 2 * _actors.FRONT_DEPTH) & (depths < 1)
        return np.where(drawn, _DEPTH_MM * (1 - 2 * depths), np.nan)

    def release(self) -> None:
        """Let go of the OpenGL context, so that another library can use its own."""
        self._window.ReleaseCurrent()

    def close(self) -> None:
        self._plotter.close()

    def _show_paths(self, key: str) -> None:
        scales = self.scale, self.scale * self._text_scale
        self._replace(f"paths {key}", _actors.path_actors(self._paths[key], *scales))

    def _replace(self, key: str, actors: list[vtkProp]) -> None:
        old = self._groups.get(key, [])
        if [*map(id, old)] == [*map(id, actors)]:
            return
        staying = set(map(id, actors))  # an actor that is removed loses its buffers
        for actor in old:
            if id(actor) not in staying:
                self._renderer.RemoveViewProp(actor)
        for actor in actors:
            self._renderer.AddViewProp(actor)
        self._groups[key] = actors

    def _add_orientation(self) -> None:
        self._cube = _actors.cube_actor()
        self._corner = vtkRenderer()
        self._corner.SetLayer(1)
        self._corner.AddActor(self._cube)
        self._window.SetNumberOfLayers(max(2, self._window.GetNumberOfLayers()))
        self._window.AddRenderer(self._corner)
        self._letters = [_actors.text_actor("", 0, _LETTER_COLOR) for _ in range(4)]
        self._replace("letters", list(self._letters))

    def _aim(self) -> None:
        width, height = self.size
        cube = Camera(np.zeros(3), self.camera.axes @ self.turn.T, 0.95)
        for renderer, view, depth in (
            (self._renderer, self.camera, _DEPTH_MM),
            (self._corner, cube, 1.0),
        ):
            camera = renderer.GetActiveCamera()
            camera.ParallelProjectionOn()
            camera.SetFocalPoint(*view.focus)
            camera.SetPosition(*(view.focus + 2 * depth * view.axes[2]))
            camera.SetViewUp(*view.axes[1])
            camera.SetParallelScale(view.half_height)
            camera.SetClippingRange(depth, 3 * depth)
        corner = min(76 * self.scale, height / 5)
        self._corner.SetViewport(0, 0, min(corner / width, 1), min(corner / height, 1))
        font = 17 * self.scale * self._text_scale
        gap = 0.5 * font + 10 * self.scale
        places = ((gap, height / 2), (width - gap, height / 2), (width / 2, height - gap))
        sides = self.camera.letters(self.turn, sides_known=self.sides_known)
        for letter, place, side in zip(
            self._letters, (*places, (width / 2, gap)), sides, strict=True
        ):
            letter.SetInput(side)
            letter.SetPosition(*place)
            letter.GetTextProperty().SetFontSize(round(font))
        for name, direction in zip("XYZ", np.eye(3), strict=True):
            for face, sign in (("Plus", 1), ("Minus", -1)):
                text = side_letters(sign * direction, sides_known=self.sides_known)
                getattr(self._cube, f"Set{name}{face}FaceText")(text)
