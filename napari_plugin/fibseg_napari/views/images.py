"""The images that the slices show, what is laid over them for checking, and how the head lies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from napari.utils.colormaps import AVAILABLE_COLORMAPS
from qtpy.QtCore import QObject, Signal

from fibseg._base.errors import InputError
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.io.images import states_sides
from fibseg.render.anatomy import brain_window, bright_points, window
from fibseg.render.blending import ShownImage
from fibseg.render.strands import Drawn, Strands, fair_sample
from fibseg.render.surfaces import fiber_density
from fibseg.render.upright import AS_SCANNED, upright_turn
from fibseg_napari.state.overlays import is_activation, second_image
from fibseg_napari.state.roles import ANATOMY_ROLES, best_image, title_of
from fibseg_napari.views.shown_case import ShownCase, Snapshot


@dataclass(frozen=True, eq=False)
class Backdrop:
    role: str  # empty for the density of the fibers
    volume: Volume
    limits: tuple[float, float]  # black and white, unless the user has chosen others
    head: np.ndarray  # points that span what is worth seeing
    sides_known: bool = True

    @property
    def title(self) -> str:
        return title_of(self.role) if self.role else "Fiber density"


class ImageDisplay(QObject):
    changed = Signal()
    looks_changed = Signal()  # only `shown` has

    def __init__(self, shown_case: ShownCase) -> None:
        super().__init__(shown_case)
        self.shown_case, self.workspace, self.view = (
            shown_case,
            shown_case.workspace,
            shown_case.view,
        )
        self.stack: list[Backdrop] = []  # the lowest first
        self.shown: list[ShownImage] = []  # the same, as the user has set them to look
        self.edges_of: Volume | None = None  # the image whose edges are laid over the backdrop
        self.atlas: Drawn | None = None
        self.tilt = self.turn = AS_SCANNED  # the head's axes, and those along which it is shown
        self.box = np.zeros((2, 3))  # two corners of the head, along the axes of `turn`
        self._source: object = None
        shown_case.replaced.connect(self._forget)
        shown_case.changed.connect(self._follow)
        self.workspace.volumes_changed.connect(self._follow)
        for name in ("anatomy_role", "overlays", "upright"):
            self.view.events[name].connect(self._follow)
        for name in ("anatomy_role", "looks", "windows", "side_by_side"):
            self.view.events[name].connect(self._follow_looks)
        self.view.events.check.connect(self._follow_check)
        self._follow()

    @property
    def backdrop(self) -> Backdrop | None:
        """The lowest image, whose slices are stepped through and painted on."""
        return self.stack[0] if self.stack else None

    def stack_of(self, is_twin: bool) -> list[Backdrop]:
        """Return a slice's images. Side by side, its twin has the second, and both the maps."""
        second = second_image(self.view) if self.view.side_by_side else ""
        if not second:
            return self.stack
        if is_twin:
            own = [backdrop for backdrop in self.stack if backdrop.role == second]
            return own + [b for b in self.stack[1:] if is_activation(self.view, b.role)]
        return [backdrop for backdrop in self.stack if backdrop.role != second]

    def shown_of(self, is_twin: bool) -> list[ShownImage]:
        looks = dict(zip(self.stack, self.shown, strict=False))
        shown = [looks[backdrop] for backdrop in self.stack_of(is_twin) if looks]
        return [replace(shown[0], opacity=1.0), *shown[1:]] if is_twin and shown else shown

    def greys_of(self, is_twin: bool) -> list[Backdrop]:
        """Return a slice's images without the maps in colour, unless it has nothing else."""
        stack = self.stack_of(is_twin) or self.stack
        return [b for b in stack if not is_activation(self.view, b.role)] or stack

    def limits_of(self, backdrop: Backdrop) -> tuple[float, float]:
        low, high = self.view.windows.get(backdrop.role, backdrop.limits)
        return (low, high) if high > low else backdrop.limits

    @property
    def middle(self) -> np.ndarray:
        return self.box.mean(axis=0) @ self.turn

    @property
    def sides_known(self) -> bool:
        now = self.shown_case.snapshot
        return (now is None or now.fibers.sides_known) and all(b.sides_known for b in self.stack)

    def _forget(self) -> None:
        for key in ("image", "overlay"):
            self.shown_case.quick.drop(key)
        self.stack, self.shown = [], []
        self.edges_of = self.atlas = self._source = None
        self.tilt = self.turn = AS_SCANNED
        self.changed.emit()

    def _follow(self) -> None:
        now, workspace = self.shown_case.snapshot, self.workspace
        if now is None and workspace.segmentation is not None:
            return  # the case is being opened
        self._follow_turn(now)
        volumes = {} if self.view.arrivals else workspace.volumes
        role = self.view.anatomy_role or ""
        if role := role if role in volumes else best_image(volumes) or "":
            roles = [r for r in dict.fromkeys([role, *self.view.overlays]) if r in volumes]
            images = now.case.images if now and now.case else None
            files = {
                r: list(workspace.waiting) if images is None else [images[r]] if r in images else []
                for r in roles
            }
            source: object = [volumes[r] for r in (*roles, best_image(volumes) or role)]
            work: Callable[[], list[Backdrop]] = partial(_backdrops, volumes, files)
        elif now is not None:
            source, work = now.fibers, partial(_density, now)
        else:
            return
        if source != self._source:
            self._source = source
            self.shown_case.quick.run("image", work, self._show)

    def _follow_turn(self, now: Snapshot | None) -> None:
        self.tilt = upright_turn(now.case.provenance.to_atlas if now and now.case else None)
        old, new = self.turn, self.tilt if self.view.upright else AS_SCANNED
        if not np.array_equal(old, new):
            self.turn = new
            if (camera := self.view.camera) is not None and self.backdrop is not None:
                self.view.camera = replace(camera, axes=camera.axes @ old.T @ new)
            self._show(self.stack)

    def _show(self, stack: list[Backdrop]) -> None:
        self.stack, now = stack, self.shown_case.snapshot
        self._follow_looks()
        if (backdrop := self.backdrop) is not None:
            self.box = np.percentile(backdrop.head @ self.turn.T, (0.05, 99.95), axis=0)
            if not self.view.is_cursor_placed:
                lesion = now.lesion_center if now else None
                self.view.cursor = self.middle if lesion is None else lesion
                self.view.is_cursor_placed = not self.view.arrivals
        self._follow_check()

    def _follow_looks(self) -> None:
        is_blank = self.view.anatomy_role == "" and not self.view.arrivals
        self.shown = [] if is_blank else list(map(self._as_shown, self.stack))
        self.looks_changed.emit()

    def _as_shown(self, backdrop: Backdrop) -> ShownImage:
        look = self.view.look_of(backdrop.role)
        colors, limits = colors_of(look.colormap), self.limits_of(backdrop)
        return ShownImage(backdrop.volume, limits, colors, look.opacity, look.gamma, look.blending)

    def _follow_check(self) -> None:
        now, b0, quick = (
            self.shown_case.snapshot,
            self.workspace.volumes.get("b0"),
            self.shown_case.quick,
        )
        self.edges_of = self.atlas = None
        quick.drop("overlay")
        if now and now.case and self.view.check == "atlas" and now.case.atlas_overlay:
            quick.run("overlay", partial(_atlas, now.case.atlas_overlay), self._show_atlas)
        elif b0 is not None and self.view.check == "edges" and not self.view.arrivals:
            self.edges_of = b0
        self.changed.emit()

    def _show_atlas(self, atlas: Drawn) -> None:
        self.atlas = atlas
        self.changed.emit()


def backdrop_of(role: str, volumes: Mapping[str, Volume]) -> Backdrop:
    # All of a scan's maps are framed alike, so that choosing another moves nothing.
    volume, framing = volumes[role], volumes[best_image(volumes) or role]
    limits = window(volume.data)
    head = bright_points(framing, limits if framing is volume else window(framing.data))
    if volume.data.dtype == np.float16:  # which scipy cannot sample
        volume = Volume(volume.data.astype(np.float32), volume.affine)
    if role in ANATOMY_ROLES and volume.data.ndim == 3:
        limits = brain_window(volume, head)
    return Backdrop(role, volume, limits, head)


def colors_of(colormap: str) -> np.ndarray | None:
    """Return 256 rows of RGBA of one of napari's colour maps; None for grey or an unknown one."""
    if colormap == "gray" or colormap not in AVAILABLE_COLORMAPS:
        return None
    return np.rint(255 * AVAILABLE_COLORMAPS[colormap].map(np.linspace(0, 1, 256))).astype(np.uint8)


def _backdrops(volumes: Mapping[str, Volume], files: Mapping[str, list[Path]]) -> list[Backdrop]:
    return [
        replace(backdrop_of(role, volumes), sides_known=all(map(_states_sides, paths)))
        for role, paths in files.items()
    ]


def _states_sides(path: Path) -> bool:
    try:
        return states_sides(path)
    except InputError:  # the file has gone since it was read, or is a folder of DICOM
        return True


def _density(now: Snapshot) -> list[Backdrop]:
    points = Strands(now.fibers, fair_sample(now.labels, now.fibers.usable)).points
    if not len(points):
        return []
    volume = fiber_density(points)
    return [Backdrop("", volume, window(volume.data), points[:: len(points) // 20_000 + 1])]


def _atlas(fibers: Fibers) -> Drawn:
    strands = Strands(fibers, np.flatnonzero(fibers.usable))
    return Drawn(strands, strands.paint(None, np.ones(len(strands.numbers), bool)), width=2.0)
