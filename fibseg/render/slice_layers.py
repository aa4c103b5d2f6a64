"""What a slice shows, in which order and in which style. The report and the app bring a canvas."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from fibseg.data.volume import Volume
from fibseg.render import slicing
from fibseg.render.blending import ShownImage, blended
from fibseg.render.camera import Camera
from fibseg.render.marks import Body, Path3D, Shape
from fibseg.render.strands import Drawn

Outline = TypeVar("Outline")

_ATLAS_REACH_MM = 4.0  # the atlas is shown by few fibers
_EDGE_RGBA = (255, 150, 20, 255)
_RIM_COLOR, _RIM_OPACITY, _RIM_WIDTH = "#000000", 0.8, 1.8
_PATH_WIDTH = 2.5
_HAZE_EDGE_OPACITY = 0.35


class SliceStyle(NamedTuple):
    """Widths are in the view's pixels. With a ``fiber_width``, all fibers are drawn that wide."""

    outline_width: float
    lesion_width: float
    lesion_opacity: float
    fiber_opacity: float
    fiber_width: float | None = None


SCREEN = SliceStyle(1.5, 1.95, lesion_opacity=0.28, fiber_opacity=0.6)
SMALL_SCREEN = SCREEN._replace(outline_width=1.1, lesion_width=1.45, fiber_width=1)
# A printed slice is small, and nobody can hide its lesion to see the anatomy under it.
PRINT = SliceStyle(2.5, 3.5, lesion_opacity=0, fiber_opacity=0.88, fiber_width=1.5)


class SliceContents(NamedTuple):
    """All that one picture shows. It has ``ratio`` pixels for each of the view's ``size``."""

    camera: Camera
    size: tuple[int, int]
    ratio: float
    style: SliceStyle
    images: Sequence[ShownImage]  # the lowest first
    edges_of: Volume | None = None
    atlas: Drawn | None = None
    fibers: Sequence[Drawn] = ()
    bodies: Sequence[Body] = ()
    paths: Sequence[Path3D] = ()

    @property
    def fine_size(self) -> tuple[int, int]:
        return round(self.size[0] * self.ratio), round(self.size[1] * self.ratio)


class Canvas(Protocol[Outline]):
    """What a library must be able to draw. Places and widths are in the view's pixels."""

    def picture(self, pixels: np.ndarray) -> Any:
        """Turn rows of grey, RGB or RGBA bytes into what `cover` takes."""

    def outline(self, lines: Sequence[np.ndarray]) -> Outline:
        """Turn lines of (n, 2) places into what `fill` and `line` take."""

    def cover(self, picture: Any, opacity: float) -> None:
        """Stretch a picture over the whole view."""

    def fill(self, outline: Outline, color: str, opacity: float) -> None: ...

    def line(
        self, outline: Outline, color: str, opacity: float, width: float, dashed: bool
    ) -> None: ...


class SliceLayers(Generic[Outline]):
    """Keeps the layers of its last picture, for as long as the slice stays where it is."""

    def __init__(self) -> None:
        self._place: object = None
        self._layers: dict[str, tuple[Sequence[object], Any]] = {}  # with what each was made from
        self._outlines: dict[int, tuple[Shape, Outline | None]] = {}  # by the shape's id

    def draw(self, canvas: Canvas[Outline], shown: SliceContents) -> list[tuple[Body, Outline]]:
        """Draw from back to front, and return the outlines of the bodies that the slice cuts."""
        self._forget_if_moved(shown)
        style, outlines = shown.style, self._outlined(canvas, shown)

        def cover(name: str, sources: Sequence[Any], make: Any, opacity: float = 1) -> None:
            if sources:
                picture = self._layer(name, sources, lambda: canvas.picture(make(shown, *sources)))
                canvas.cover(picture, opacity)

        canvas.cover(self._layer("images", shown.images, lambda: canvas.picture(_images(shown))), 1)
        cover("edges", [shown.edges_of] if shown.edges_of else [], _edges)
        for body, outline in outlines:
            opacity = style.lesion_opacity if body.shows_through else 0.5 * body.opacity
            if body.look == "solid" and opacity:
                canvas.fill(outline, body.color, opacity)
            elif body.look == "haze":
                canvas.fill(outline, body.color, body.opacity)
                canvas.line(outline, body.color, _HAZE_EDGE_OPACITY, 1, False)
        among = [f for f in shown.fibers if not f.in_front and f.rgba[:, 3].any()]
        cover("fibers", among, _fibers, style.fiber_opacity)
        lit = [shown.atlas] if shown.atlas else [f for f in shown.fibers if f.in_front]
        cover("lit", lit, _fibers)
        for body, outline in outlines:
            width = style.lesion_width if body.shows_through else style.outline_width
            if body.look != "haze":
                stroke(canvas, outline, body.color, width, dashed=body.dashed)
        for path in shown.paths:
            if len(ends := slicing.near_slice(path.points, shown.camera)):
                stroke(canvas, _outline(canvas, shown, list(ends)), path.color, _PATH_WIDTH)
        return outlines

    def _forget_if_moved(self, shown: SliceContents) -> None:
        camera = shown.camera
        place = np.round([*camera.focus, *camera.axes.flat, camera.half_height], 4).tolist()
        if self._place != (seen := (place, shown.size, shown.ratio, shown.style)):
            self._place, self._layers, self._outlines = seen, {}, {}

    def _layer(self, name: str, sources: Sequence[object], make: Callable[[], Any]) -> Any:
        if name not in self._layers or [*map(id, self._layers[name][0])] != [*map(id, sources)]:
            self._layers[name] = sources, make()
        return self._layers[name][1]

    def _outlined(
        self, canvas: Canvas[Outline], shown: SliceContents
    ) -> list[tuple[Body, Outline]]:
        known, self._outlines, cut = self._outlines, {}, []
        for body in shown.bodies:
            if (key := id(body.shape)) not in known:
                lines = slicing.outlines(body.shape, shown.camera)
                known[key] = body.shape, _outline(canvas, shown, lines) if lines else None
            self._outlines[key] = known[key]
            if (outline := known[key][1]) is not None:
                cut.append((body, outline))
        return cut


def stroke(
    canvas: Canvas[Outline], outline: Outline, color: str, width: float, *, dashed: bool = False
) -> None:
    """Draw a line with a dark rim, so that it shows on white matter too."""
    canvas.line(outline, _RIM_COLOR, _RIM_OPACITY, width + _RIM_WIDTH, False)
    canvas.line(outline, color, 1, width, dashed)


def _outline(canvas: Canvas[Outline], shown: SliceContents, lines: list[np.ndarray]) -> Outline:
    return canvas.outline([shown.camera.to_pixels(line, shown.size)[:, :2] for line in lines])


def _images(shown: SliceContents) -> np.ndarray:
    finest = min((image.volume.grid.voxel_size.min() for image in shown.images), default=None)
    return blended(
        shown.images, lambda volume: slicing.slice_values(volume, shown.camera, shown.size, finest)
    )


def _edges(shown: SliceContents, scan: Volume) -> np.ndarray:
    edges = slicing.slice_edges(scan, shown.camera, shown.size)
    return edges[..., None] * np.array(_EDGE_RGBA, np.uint8)


def _fibers(shown: SliceContents, *layers: Drawn) -> np.ndarray:
    size = shown.fine_size
    pixels = np.zeros((size[1], size[0], 4), np.uint8)
    reach = slicing.REACH_MM if shown.atlas is None else _ATLAS_REACH_MM
    for drawn in layers:
        ends, colors = slicing.crossings(drawn, shown.camera, reach)
        width = round((shown.style.fiber_width or drawn.width) * shown.ratio)
        slicing.draw_lines(pixels, shown.camera.to_pixels(ends, size)[..., :2], colors, width)
    return pixels
