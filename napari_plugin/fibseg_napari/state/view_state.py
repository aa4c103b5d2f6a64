"""What is shown and pointed at. It knows no Qt: panels change it, and the views listen."""

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from psygnal import Signal, SignalGroupDescriptor
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveFloat

from fibseg.data.fibers import Fibers
from fibseg.data.surgical_paths import SurgicalPath
from fibseg.render.blending import covers
from fibseg.render.camera import Camera
from fibseg.render.marks import Mark, Path3D

Coloring = Literal["bundle", "direction", "confidence", "distance"]
Style = Literal["lines", "tubes", "surfaces"]
SliceStyle = Literal["outlines", "fibers", "none"]
Enlarged = Literal["3d", "axial", "coronal", "sagittal", ""]
Plane = tuple[np.ndarray, np.ndarray]  # a point and a normal

OF_FIBERS_ONLY = ("direction", "confidence")  # colourings that a surface cannot show

_ARRAYS = ("cursor", "slice_center", "picked_point", "selection", "context", "lit")
_BY_IDENTITY = (*_ARRAYS, "marks", "preview", "tool", "recoloring", "arrivals")
_MOST_OF_AN_ARRIVAL = 300
_RULER, _RULER_COLOR = "ruler", "#ffe14d"


class Change(NamedTuple):
    """The numbers of the fibers that join a tract, and of those that leave it."""

    joining: np.ndarray
    leaving: np.ndarray


class Tool(NamedTuple):
    """What the mouse is asked for, and who takes the answer."""

    kind: Literal["point", "lasso", "plane"]
    then: Callable[[Any], object]
    prompt: str
    plane: Plane | None = None  # once it is drawn; the side to cut away is still to be clicked


class Recoloring(NamedTuple):
    """Sub-bundles, or another way to cluster the case's fibers, shown by their colours alone."""

    title: str
    fibers: Fibers
    colors: np.ndarray  # RGB for each fiber


class Arrival(NamedTuple):
    """A tract that has been found while its case is still being made."""

    title: str
    color: str
    fibers: Fibers


class ImageLook(BaseModel):
    """How an image is drawn, by the names that napari's layers have for it."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    colormap: str = "gray"
    opacity: float = Field(1.0, ge=0, le=1)
    gamma: PositiveFloat = 1.0
    blending: str = "translucent_no_depth"  # in napari's 3D mode, it then hides no fiber


@dataclass(eq=False)
class ViewState:
    """Setting a field emits ``events.FIELD``. Set them on the GUI thread only."""

    events: ClassVar[SignalGroupDescriptor] = SignalGroupDescriptor(
        equality_operators=dict.fromkeys(_BY_IDENTITY, operator.is_)
    )
    looked_at: ClassVar[Signal] = Signal(object)  # points to turn to
    flashed: ClassVar[Signal] = Signal(object)  # a Change

    # Which fibers are shown
    current: tuple[int, ...] = ()  # ids of the bundles chosen in the list
    hidden: frozenset[int | None] = frozenset()  # bundle ids; None is the outliers
    alone: frozenset[int | None] = frozenset()
    selection: np.ndarray | None = None  # only these fibers are shown, of bundles not hidden
    context: np.ndarray | None = None  # only these are shown, for the time of a question
    shows_near_misses: bool = True  # of the tract in hand, which is the only one in `current`
    shows_extents: bool = True  # where the tracts in view may also run
    shows_links: bool = True
    shows_fibers: bool = True
    hidden_regions: frozenset[str] = frozenset()  # by name
    arrivals: tuple[Arrival, ...] = ()  # while there are any, they are shown in place of the case

    # How they look
    coloring: Coloring = "bundle"
    recoloring: Recoloring | None = None  # while there is one, it takes the place of the colouring
    style: Style = "lines"
    slice_style: SliceStyle = "outlines"  # of tracts; loose bundles have none, and show as fibers
    glass_brain: bool = True
    shows_surface: bool = False  # the brain's, opaque, to choose an entry on
    stand_in_colors: Mapping[int, str] = field(default_factory=dict)  # by id; set by the views

    # The images. napari's layer list shows these fields, and sets them.
    anatomy_role: str | None = None  # the role of the lowest image on the slices; "" shows none
    overlays: tuple[str, ...] = ()  # the roles of the images over it, the lowest first
    side_by_side: bool = False  # the highest grey overlay gets a slice of its own
    looks: Mapping[str, ImageLook] = field(default_factory=dict)  # by role
    windows: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # black and white
    check: str = ""  # "edges" lays those of the b0 over the image, and "atlas" the aligned atlas
    planes: frozenset[int] = frozenset()  # the axes that are also cut in the 3D view

    # From where all is seen
    radiological: bool = True
    upright: bool = True
    enlarged: Enlarged = "3d"
    camera: Camera | None = None  # its half height is that of a square view; None fits it anew
    cursor: np.ndarray = field(default_factory=lambda: np.zeros(3))
    is_cursor_placed: bool = False
    slice_center: np.ndarray | None = None  # None is the middle of the head
    slice_zoom: float = 1.0
    along: SurgicalPath | None = None  # one slice then lies across this path, and two along it

    # What is pointed at
    picked: tuple[int, ...] = ()  # at most two fibers, the newest last
    picked_point: np.ndarray | None = None  # where the newest was clicked
    preview: Change | None = None  # until the case changes
    lit: np.ndarray | None = None  # fibers that a message speaks of, until the next click
    marks: Mapping[str, tuple[Mark, ...]] = field(default_factory=dict)
    tool: Tool | None = None
    is_painting: bool = False

    def start_over(self) -> None:
        """Forget all that belongs to one case."""
        self.picked = self.current = self.arrivals = ()
        self.selection = self.context = self.lit = self.picked_point = self.slice_center = None
        self.along = self.camera = self.tool = self.preview = self.recoloring = None
        self.hidden = self.alone = frozenset()
        self.marks, self.windows, self.looks, self.overlays, self.check = {}, {}, {}, (), ""
        self.shows_fibers, self.shows_surface, self.hidden_regions = True, False, frozenset()
        self.is_cursor_placed, self.slice_zoom, self.side_by_side = False, 1.0, False

    def to_json(self) -> dict[str, Any]:
        """Return, as JSON, what `restore` needs to show the case as it is shown now."""
        values = {name: getattr(self, name) for name in _Saved.model_fields}
        values["cursor"] = self.cursor if self.is_cursor_placed else None
        values["camera"] = self.camera and vars(self.camera)
        return _Saved(**values).model_dump(mode="json")

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Show what `to_json` described. Nonsense raises ValueError, and changes nothing."""
        values = dict(_Saved(**self.to_json() | dict(saved)))
        camera, cursor, center = map(values.pop, ("camera", "cursor", "slice_center"))
        for name, value in values.items():
            setattr(self, name, value)
        self.slice_center = center and np.array(center)
        self.camera = camera and Camera(
            np.array(camera.focus), np.array(camera.axes), camera.half_height
        )
        if cursor:
            self.move_cursor(cursor)

    # Looks

    def look_of(self, role: str) -> ImageLook:
        return self.looks.get(role) or ImageLook()

    def show_image(self, role: str) -> None:
        """Put an image on the slices. Of the overlays, those stay through which it can be seen."""
        if role in self.overlays:  # it was faint or clear for the sake of the image below
            self.looks = {other: look for other, look in self.looks.items() if other != role}
            self.windows = {other: own for other, own in self.windows.items() if other != role}
        looks = {other: self.look_of(other) for other in self.overlays if other != role}
        self.overlays = tuple(r for r, x in looks.items() if not covers(x.opacity, x.blending))
        self.anatomy_role = role

    def color_by(self, coloring: Coloring) -> None:
        self.coloring = coloring
        if coloring in OF_FIBERS_ONLY and self.style == "surfaces":
            self.style = "lines"

    def draw_as(self, style: Style) -> None:
        self.style = style
        if style == "surfaces" and self.coloring in OF_FIBERS_ONLY:
            self.coloring = "bundle"

    # Pointing

    def move_cursor(self, point: ArrayLike) -> None:
        self.is_cursor_placed = True
        self.cursor = np.array(point, float)

    def look_at(self, points: np.ndarray) -> None:
        """Turn the 3D view to these points, and put the cursor on the one nearest their middle."""
        self.move_cursor(points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()])
        self.looked_at.emit(points)

    def flash(self, joined: np.ndarray, left: np.ndarray) -> None:
        """Light up for a moment what a step has done to a tract."""
        self.flashed.emit(Change(joined, left))

    def click(self, point: np.ndarray, fiber: int | None = None) -> None:
        """Take a click from a view: it answers `ask_point`, picks a fiber or moves the cursor."""
        self.lit = None
        if self.tool is not None and self.tool.kind == "point":
            self.move_cursor(point)
            self.answer(self.cursor)
        elif fiber is None:
            self.move_cursor(point)
        elif fiber in self.picked:
            self.pick(other for other in self.picked if other != fiber)
        else:
            self.pick([*self.picked[-1:], fiber], point)

    def pick(self, fibers: Iterable[int], at: np.ndarray | None = None) -> None:
        self.picked_point = at
        self.picked = tuple(map(int, fibers))

    def set_marks(self, key: str, marks: Iterable[Mark]) -> None:
        """Replace the marks drawn under this key. Regions and links are drawn without asking."""
        self.marks = {**self.marks, key: tuple(marks)}

    # Tools

    def ask_point(self, then: Callable[[np.ndarray], object] | None, prompt: str = "") -> None:
        """Hand the next click on a slice or in the 3D view to ``then``, as an RAS+ point."""
        prompt = prompt or "Click a place on a slice or in the 3D view."
        self.tool = Tool("point", then, prompt) if then else None

    def ask_lasso(self, then: Callable[[np.ndarray], object], prompt: str = "") -> None:
        """Hand ``then`` the numbers of the fibers that pass through a loop drawn in the 3D view.

        They are of the tract in hand, or else of all that is shown, also beyond the drawn sample.
        """
        self.tool = Tool("lasso", then, prompt or "Drag a loop around fibers in the 3D view.")

    def ask_plane(self, then: Callable[[Plane], object], prompt: str = "") -> None:
        """Hand ``then`` a point on a plane, and the direction in which all is to be cut away."""
        prompt = prompt or "Drag a line across any view, or click a slice to cut in its plane."
        self.tool = Tool("plane", then, prompt)

    def toggle_ruler(self) -> None:
        """Measure between the next two clicks, or take the last measurement away."""

        def begin(start: np.ndarray) -> None:
            self.set_marks(_RULER, [Path3D(np.array([start, start]), _RULER_COLOR)])
            self.ask_point(partial(end, start), "Click where the ruler ends.")

        def end(start: np.ndarray, point: np.ndarray) -> None:
            label = f"{np.linalg.norm(point - start):.1f} mm"
            self.set_marks(_RULER, [Path3D(np.array([start, point]), _RULER_COLOR, label)])

        if self.marks.get(_RULER):
            self.set_marks(_RULER, ())
        else:
            self.ask_point(begin, "Click where the ruler starts, in any view.")

    def answer(self, value: object) -> None:
        tool, self.tool = self.tool, None
        if tool is not None:
            tool.then(value)

    def cancel_tool(self) -> bool:
        """Put the tool down, and tell whether there was one."""
        tool, self.tool = self.tool, None
        return tool is not None

    # Showing and hiding

    def select(self, numbers: np.ndarray | None) -> None:
        """Show only these fibers, such as those that the regions select; None ends that."""
        self.selection = numbers
        if numbers is not None:
            self.alone = frozenset()

    def hide(self, ids: Iterable[int | None]) -> None:
        """Show all bundles but these."""
        self.hidden, self.alone = frozenset(ids), frozenset()

    def show_alone(self, ids: Iterable[int | None]) -> None:
        self.alone = frozenset(ids)

    def show_all(self) -> None:
        self.selection, self.shows_fibers, self.hidden_regions = None, True, frozenset()
        self.hide(())

    def is_shown(self, bundle_id: int | None) -> bool:
        return bundle_id in self.alone if self.alone else bundle_id not in self.hidden

    def add_arrival(self, title: str, color: str, fibers: Fibers) -> None:
        """Show a tract until a case opens or the work ends. The title must state any doubt."""
        if len(numbers := np.flatnonzero(fibers.usable)):
            few = fibers.take(numbers[:: len(numbers) // _MOST_OF_AN_ARRIVAL + 1])
            self.arrivals = (*self.arrivals, Arrival(title, color, few))


_Point = tuple[float, float, float]


def _unmirrored(axes: tuple[_Point, ...]) -> tuple[_Point, ...]:
    rows = np.array(axes)
    if not np.allclose(rows @ rows.T, np.eye(3), atol=1e-3) or np.linalg.det(rows) < 0:
        raise ValueError("a camera only turns")
    return axes


class _SavedCamera(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    focus: _Point
    axes: Annotated[tuple[_Point, _Point, _Point], AfterValidator(_unmirrored)]
    half_height: PositiveFloat


class _Saved(BaseModel):
    """What a case keeps of the view. The convention is the user's, and no case changes it."""

    model_config = ConfigDict(allow_inf_nan=False)

    current: tuple[int, ...]
    hidden: frozenset[int | None]
    alone: frozenset[int | None]
    shows_near_misses: bool
    shows_extents: bool
    coloring: Coloring
    style: Style
    slice_style: SliceStyle
    glass_brain: bool
    anatomy_role: str | None
    overlays: tuple[str, ...]
    side_by_side: bool
    looks: dict[str, ImageLook]
    windows: dict[str, tuple[float, float]]
    planes: frozenset[Literal[0, 1, 2]]
    upright: bool
    enlarged: Enlarged
    camera: _SavedCamera | None
    cursor: _Point | None
    slice_center: _Point | None
    slice_zoom: PositiveFloat
