"""The 3D scene: drawn off screen, for the app's view and for pictures alike."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyvista as pv
from vtkmodules.vtkCommonCore import vtkFloatArray, vtkUnsignedCharArray
from vtkmodules.vtkRenderingCore import vtkProp, vtkRenderer

from fibseg.data.volume import Volume
from fibseg.render import _actors
from fibseg.render.anatomy import window
from fibseg.render.camera import Camera, side_letters
from fibseg.render.marks import Body, Mark, Path3D
from fibseg.render.strands import Strands

BACKGROUND = _actors.BACKGROUND

_LETTER_COLOR = "#e8d98a"
_PICK_PIXELS = 6
_PICK_TRIES = 24
_DEPTH_MM = 500.0  # drawn on either side of the focus


class Hit(NamedTuple):
    point: np.ndarray
    fiber: int | None


class Scene:
    """Fibers, planes of anatomy and marks, with the sides lettered."""

    def __init__(
        self, size: tuple[int, int] = (900, 700), *, scale: float = 1.0, text_scale: float = 1.0
    ) -> None:
        """Lines and letters grow by ``scale``, and letters by ``text_scale`` too."""
        self.size = size
        self.camera = Camera.standard("left")
        self.sides_known = True
        self.tubes = False
        self.scale, self._text_scale = scale, text_scale
        self._plotter = pv.Plotter(off_screen=True, window_size=list(size), lighting="none")
        self._plotter.add_light(pv.Light(light_type="headlight"))
        self._plotter.background_color = pv.Color(BACKGROUND)
        assert self._plotter.render_window is not None
        self._window: Any = self._plotter.render_window
        self._window.SetMultiSamples(0)  # else the depth of a pixel is not that of one fiber
        self._renderer = self._plotter.renderer
        self._meshes: dict[Strands, _actors.FiberActor] = {}
        self._fibers: _actors.FiberActor | None = None
        self._groups: dict[str, list[vtkProp]] = {}
        self._paths: dict[str, list[Path3D]] = {}
        self._anatomy: tuple[Volume, tuple[float, float]] | None = None
        self._add_orientation()

    def show_fibers(self, strands: Strands | None, rgba: np.ndarray | None = None) -> None:
        """Draw these strands in these colours. The last few meshes are kept for reuse."""
        self._fibers = None
        if strands is not None and rgba is not None and len(strands.numbers):
            self._fibers = self._meshes.pop(strands, None) or _actors.FiberActor(strands)
            self._meshes = dict([*self._meshes.items()][-2:]) | {strands: self._fibers}
            self._fibers.paint(rgba)
        self._replace("fibers", [self._fibers.actor] if self._fibers else [])

    def show_planes(
        self, volume: Volume | None, positions: Mapping[int, float], *, shift: float = 0.0
    ) -> None:
        """Cut the image across world axes (0 for x), each at a position in millimetres.

        ``shift`` draws each plane that far along its axis from where it was cut.
        """
        planes = []
        if volume is not None and positions:
            if self._anatomy is None or self._anatomy[0] is not volume:
                self._anatomy = volume, window(volume.data)
            planes = [_actors.plane_actor(*self._anatomy, *place) for place in positions.items()]
            for plane, axis in zip(planes, positions, strict=True):
                plane.position = shift * np.eye(3)[axis]
        self._replace("planes", list(planes))

    def show_marks(self, key: str, marks: Iterable[Mark]) -> None:
        marks = tuple(marks)
        self._paths[key] = [mark for mark in marks if isinstance(mark, Path3D)]
        self._replace(f"bodies {key}", _actors.body_actors(m for m in marks if isinstance(m, Body)))
        self._show_paths(key)

    def set_scale(self, scale: float) -> None:
        if scale != self.scale:
            self.scale = scale
            for key in self._paths:
                self._show_paths(key)

    def frame(self, points: np.ndarray) -> None:
        self.camera = self.camera.framing(points, self.size[0] / self.size[1])

    def render(self) -> np.ndarray:
        """Return the view as rows of RGB, from the top."""
        width, height = self.size
        if tuple(self._window.GetSize()) != self.size:
            self._window.SetSize(width, height)
        if self._fibers and self._fibers.style != (self.tubes, self.scale):
            self._fibers.set_style(tubes=self.tubes, scale=self.scale)
        self._aim()
        self._window.Render()
        pixels = vtkUnsignedCharArray()
        self._window.GetPixelData(0, 0, width - 1, height - 1, 1, pixels, 0)
        return np.array(pv.convert_array(pixels).reshape(height, width, 3)[::-1], order="C")

    def pick(self, x: float, y: float) -> Hit | None:
        """Return what the last `render` shows at a pixel, or else the nearest fiber beside it."""
        pixel_mm = 2 * self.camera.half_height / self.size[1]
        tolerance = (3.5 if self.tubes else 1.5) * self.scale * pixel_mm + 0.05
        points, on_plane = self._points_around(x, y)
        if self._fibers is not None:
            for point in points[~on_plane][:_PICK_TRIES]:
                near = self._fibers.strands.nearest(point, self._fibers.shown)
                if near is not None and near[1] <= tolerance:
                    return Hit(point, near[0])
        return Hit(points[0], None) if len(points) else None

    def release(self) -> None:
        """Let go of the OpenGL context, so that another library can use its own."""
        self._window.ReleaseCurrent()

    def close(self) -> None:
        self._plotter.close()

    def _show_paths(self, key: str) -> None:
        scales = self.scale, self.scale * self._text_scale
        self._replace(f"paths {key}", _actors.path_actors(self._paths[key], *scales))

    def _points_around(self, x: float, y: float) -> tuple[np.ndarray, np.ndarray]:
        """Return what is drawn around a pixel, the nearest first, and which lies on a plane."""
        width, height = self.size
        reach = round(_PICK_PIXELS * self.scale)
        left, right = np.clip([int(x) - reach, int(x) + reach], 0, width - 1)
        top, bottom = np.clip([int(y) - reach, int(y) + reach], 0, height - 1)
        buffer = vtkFloatArray()
        self._window.GetZbufferData(left, height - 1 - bottom, right, height - 1 - top, buffer)
        depth = pv.convert_array(buffer).astype(float)
        depth[depth < _actors.FRONT_DEPTH] /= _actors.FRONT_DEPTH
        rows, columns = np.mgrid[bottom : top - 1 : -1, left : right + 1].reshape(2, -1) + 0.5
        pixels = np.stack([columns, rows, _DEPTH_MM * (1 - 2 * depth)], axis=1)[depth < 1]
        pixels = pixels[np.argsort(np.hypot(pixels[:, 0] - x, pixels[:, 1] - y), kind="stable")]
        points = self.camera.from_pixels(pixels, self.size)
        on_plane = np.zeros(len(points), bool)
        for plane in self._groups.get("planes", ()):
            low, high = np.reshape(plane.GetBounds(), (3, 2)).T
            axis = np.argmin(high - low)
            on_plane |= np.abs(points[:, axis] - low[axis]) < 0.02
        return points, on_plane

    def _replace(self, key: str, actors: list[vtkProp]) -> None:
        old = self._groups.get(key, [])
        if [*map(id, old)] == [*map(id, actors)]:
            return
        for actor in old:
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
        right, up, eye = self.camera.axes
        for renderer, focus, half_height, depth in (
            (self._renderer, self.camera.focus, self.camera.half_height, _DEPTH_MM),
            (self._corner, np.zeros(3), 0.95, 1.0),
        ):
            camera = renderer.GetActiveCamera()
            camera.ParallelProjectionOn()
            camera.SetFocalPoint(*focus)
            camera.SetPosition(*(focus + 2 * depth * eye))
            camera.SetViewUp(*up)
            camera.SetParallelScale(half_height)
            camera.SetClippingRange(depth, 3 * depth)
        corner = 76 * self.scale
        self._corner.SetViewport(0, 0, min(corner / width, 1), min(corner / height, 1))
        font = 17 * self.scale * self._text_scale
        gap = 0.5 * font + 10 * self.scale
        places = ((gap, height / 2), (width - gap, height / 2), (width / 2, height - gap))
        for letter, place, direction in zip(
            self._letters, (*places, (width / 2, gap)), (-right, right, up, -up), strict=True
        ):
            letter.SetInput(side_letters(direction, sides_known=self.sides_known))
            letter.SetPosition(*place)
            letter.GetTextProperty().SetFontSize(round(font))
        for name, direction in zip("XYZ", np.eye(3), strict=True):
            for face, sign in (("Plus", 1), ("Minus", -1)):
                text = side_letters(sign * direction, sides_known=self.sides_known)
                getattr(self._cube, f"Set{name}{face}FaceText")(text)
