"""The slices in napari's canvas: the case's images as layers, and the cursor between the views."""

from collections.abc import Generator
from typing import Any

import numpy as np
from napari.layers import Image, Layer, Vectors
from napari.utils import Colormap
from platformdirs import user_config_path
from qtpy.QtCore import QObject, QSettings, Qt, QTimer, Signal
from qtpy.QtWidgets import QApplication
from scipy import ndimage

from fibseg.data.volume import Volume
from fibseg.render.anatomy import window
from fibseg.render.camera import side_letters
from fibseg.render.sections import Lines, fiber_lines, mark_lines
from fibseg_napari._display import Display
from fibseg_napari._layers import MASK_OF_CASE, layer_arguments, swap_axes
from fibseg_napari._roles import title_of

FIBERS, MARKS, _DENSITY, _EDGES = "Fibers", "Cursor and marks", "Fiber density", "b0 edges"

_DIMS_ORDER = {0: (2, 0, 1), 1: (1, 0, 2), 2: (0, 1, 2)}  # by the world axis that is cut
_REACH_MM = 1.25
_MARGIN = 1.18
_MOST_LINES = 6000
_CURSOR_COLOR = (232, 217, 138)


class Slices(QObject):
    turned = Signal()  # the plane or the sides of the canvas changed

    def __init__(self, display: Display) -> None:
        super().__init__(display)
        self.display, self.workspace = display, display.workspace
        self.viewer = self.workspace.viewer
        self.draws_fibers = True
        self._settings = QSettings(
            str(user_config_path("fibseg") / "app.ini"), QSettings.Format.IniFormat
        )
        self.workspace.view.radiological = self._settings.value("convention") != "neurological"
        self._images: dict[str, tuple[object, Image]] = {}  # with what each was made from
        self._lines: dict[str, Vectors] = {}
        self._extent: np.ndarray | None = None  # two corners, in napari's world
        self._fitted_zoom = 0.0
        self._source = self.workspace.source
        self._steering = False
        self._soon = QTimer(self, singleShot=True, interval=10, timeout=self._draw_lines)
        self.workspace.opened.connect(self._start_over)
        self.workspace.volumes_changed.connect(self._follow_volumes)
        self.workspace.view.events.cursor.connect(self._follow_cursor)
        self.workspace.view.events.anatomy_role.connect(self._follow_image)
        self.workspace.view.events.check.connect(lambda check: self.show_edges(check == "edges"))
        self.workspace.view.events.radiological.connect(self._follow_convention)
        self.workspace.closing.connect(self._stop)
        display.fibers_changed.connect(self._redraw)
        display.marks_changed.connect(self._redraw)
        self.viewer.dims.events.point.connect(self._follow_slider)
        for event in (self.viewer.dims.events.order, self.viewer.dims.events.ndisplay):
            event.connect(self._follow_turn)
        self.viewer.scene.camera.events.orientation.connect(self._follow_turn)
        self.viewer.mouse_drag_callbacks.append(self._on_press)
        self._follow_volumes()

    @property
    def axis(self) -> int | None:
        """The world axis that the canvas cuts across, if it shows a slice of the case."""
        dims = self.viewer.dims
        if not self._images or dims.ndisplay != 2 or dims.ndim < 3:
            return None
        across, along = (dims.ndim - 1 - axis for axis in dims.displayed)
        return 3 - across - along if max(across, along) < 3 else None

    def letters(self, *, sides_known: bool) -> tuple[str, ...]:
        """Name the canvas's left, right, top and bottom, from what napari is showing now."""
        dims, (vertical, horizontal) = self.viewer.dims, self.viewer.scene.camera.orientation2d
        up, right = (np.eye(3)[dims.ndim - 1 - axis] for axis in dims.displayed)
        up, right = up if vertical == "up" else -up, right if horizontal == "right" else -right
        return tuple(side_letters(d, sides_known=sides_known) for d in (-right, right, up, -up))

    def show_plane(self, axis: int) -> None:
        dims = self.viewer.dims
        if not self._images or dims.ndim < 3:
            return
        extra = dims.ndim - 3
        dims.ndisplay = 2
        dims.order = (*range(extra), *(extra + a for a in _DIMS_ORDER[axis]))
        mirrored = self.workspace.view.radiological or axis == 0  # a sagittal slice faces left
        self.viewer.scene.camera.orientation2d = ("up", "left" if mirrored else "right")
        self.fit()
        self._follow_cursor()
        self.turned.emit()

    def fit(self) -> None:
        """Fill the canvas with the brain, rather than with the box of air around it."""
        if self.axis is None or self._extent is None:
            return
        low, high = self._extent[:, np.array(self.viewer.dims.displayed) - self.viewer.dims.ndim]
        camera = self.viewer.scene.camera
        camera.center = tuple((low + high) / 2)
        camera.zoom = float(
            np.min(np.array(self.viewer.canvas.size) / (_MARGIN * (high - low + 1)))
        )
        self._fitted_zoom = camera.zoom

    def refit(self) -> None:
        """Fit again, unless the user has zoomed since."""
        if np.isclose(self.viewer.scene.camera.zoom, self._fitted_zoom):
            self.fit()

    def _follow_convention(self, radiological: bool) -> None:
        self._settings.setValue("convention", "radiological" if radiological else "neurological")
        self.show_plane(2 if self.axis is None else self.axis)

    def set_draws_fibers(self, draws: bool) -> None:
        self.draws_fibers = draws
        self._redraw()

    def show_edges(self, shown: bool) -> None:
        """Lay the edges of the b0 over the anatomy, to check that the two fit."""
        b0 = self.workspace.volumes.get("b0")
        if _EDGES in self._images:
            self._remove(self._images.pop(_EDGES)[1])
        if shown and b0 is not None:
            brightness = np.sqrt(np.nan_to_num(b0.data.astype(np.float32)).clip(0))
            edges = ndimage.gaussian_gradient_magnitude(brightness, 1.0 / b0.grid.voxel_size)
            layer = self._add_image(_EDGES, b0, Volume(edges, b0.affine), len(self._images))
            layer.colormap = Colormap([[1, 0.45, 0, 0], [1, 0.45, 0, 1]], name="orange edges")
            layer.contrast_limits = layer.contrast_limits[1] * np.array([0.2, 0.7])

    # Layers

    def owns_all_layers(self) -> bool:
        return set(self.viewer.layers) <= set(self._own_layers())

    def _own_layers(self) -> list[Layer]:
        return [*self._lines.values(), *(layer for _, layer in self._images.values())]

    def _start_over(self) -> None:
        if layers := self._own_layers():
            with self.viewer.layers.batched_update():  # else napari collects garbage after each
                for layer in layers:
                    self._remove(layer)
        self._images, self._lines = {}, {}
        earlier, self._source = self._source, self.workspace.source
        if earlier not in (None, self._source):  # a lesion must not show on the next patient
            for layer in self.viewer.layers:
                layer.visible &= not layer.metadata.get(MASK_OF_CASE)

    def _follow_image(self, shown: str | None) -> None:
        if shown in self._images:
            self._follow_volumes()

    def _follow_volumes(self) -> None:
        workspace, first = self.workspace, not self._images
        wanted: dict[str, Any] = dict(workspace.volumes)
        if not wanted and self.display.strands is not None:
            wanted = {_DENSITY: self.display.fibers}
        self._steering = True
        for role, (source, layer) in list(self._images.items()):
            removed = layer not in self.viewer.layers
            if role != _EDGES and (wanted.get(role) is not source or removed):
                self._remove(self._images.pop(role)[1])
        for role, source in wanted.items():
            if role not in self._images:
                volume = self._density() if role == _DENSITY else source
                self._add_image(role, source, volume, len(self._images.keys() - {_EDGES}))
            self._images[role][1].visible = role in (workspace.view.anatomy_role, _DENSITY)
        self._steering = False
        if first and self._images:
            self.viewer.dims.axis_labels = (*self.viewer.dims.axis_labels[:-3], "z", "y", "x")
            points = self.display.shown_points()
            box = next(iter(self._images.values()))[1].extent.world
            self._extent = box
            if len(points):
                spread = np.percentile(swap_axes(points), (0.01, 99.99), axis=0)
                both = np.clip(spread + np.array([[-8], [8]]), *box)
                if np.all(np.ptp(both, axis=0) > 0.4 * np.ptp(box, axis=0)):
                    self._extent = both
            workspace.view.move_cursor(
                np.median(points, 0) if len(points) else swap_axes(box.mean(0))
            )
            self.show_plane(2)
        self._follow_cursor()
        self.turned.emit()

    def _add_image(self, role: str, source: object, volume: Volume, place: int) -> Image:
        data, where = layer_arguments(volume)
        data, limits = np.nan_to_num(data), window(volume.data)
        if rgb := data.ndim == 4:
            data, limits = (np.clip(data / limits[1], 0, 1) * 255).astype(np.uint8), (0, 255)
        layer = Image(
            data,
            name=title_of(role),
            rgb=rgb,
            contrast_limits=limits,
            interpolation2d="linear",
            **where,
        )
        self._insert(layer, place)
        self._images[role] = source, layer
        return layer

    def _density(self) -> Volume:
        """Return a picture of the drawn fibers, to find one's way where there is no anatomy."""
        assert self.display.strands is not None
        points = self.display.strands.points
        low, high = np.percentile(points, (0.01, 99.99), axis=0) + np.array([[-8], [8]])
        size = max(2.0, (high - low).max() / 150)
        edges = [np.arange(a, b + size, size) for a, b in zip(low, high, strict=True)]
        counts = ndimage.gaussian_filter(np.histogramdd(points, edges)[0], 0.8)
        affine = np.diag([size, size, size, 1.0])
        affine[:3, 3] = low + size / 2
        return Volume(np.sqrt(counts, dtype=np.float32), affine)

    def _insert(self, layer: Layer, place: int) -> None:
        """Add a layer without taking the selection from the user's own."""
        active = self.viewer.layers.selection.active
        self.viewer.layers.insert(place, layer)
        if active is not None and not isinstance(active, Image | Vectors):
            self.viewer.layers.selection.active = active

    def _remove(self, layer: Layer) -> None:
        if layer in self.viewer.layers:
            self.viewer.layers.remove(layer)

    # The cursor

    def _follow_cursor(self) -> None:
        dims = self.viewer.dims
        if self._images and dims.ndim >= 3:
            self._steering = True
            dims.set_point(range(dims.ndim - 3, dims.ndim), swap_axes(self.workspace.view.cursor))
            self._steering = False
            self._redraw()

    def _follow_slider(self) -> None:
        if not self._steering and (axis := self.axis) is not None:
            cursor = self.workspace.view.cursor.copy()
            cursor[axis] = self.viewer.dims.point[-1 - axis]
            if not np.allclose(cursor, self.workspace.view.cursor):
                self.workspace.view.move_cursor(cursor)

    def _follow_turn(self) -> None:
        self.turned.emit()
        self._redraw()

    def _on_press(self, viewer: Any, event: Any) -> Generator[None, None, None]:
        active, start = viewer.layers.selection.active, np.array(event.pos)
        if self.axis is None or (active is not None and active.mode != "pan_zoom"):
            return
        point = swap_axes(event.position[-3:])
        yield
        while event.type == "mouse_move":
            yield
        if np.abs(np.array(event.pos) - start).sum() <= QApplication.startDragDistance() / 2:
            shift = QApplication.keyboardModifiers() & Qt.KeyboardModifier.ShiftModifier
            strands = self.display.strands
            near = strands.nearest(point, self.display.shown) if shift and strands else None
            self.workspace.view.click(point, near[0] if near and near[1] < 3 * _REACH_MM else None)

    # Fibers and marks

    def _redraw(self) -> None:
        self._soon.start()

    def _stop(self) -> None:
        self._images = {}

    def _draw_lines(self) -> None:
        if (axis := self.axis) is None:
            return
        cursor, strands = self.workspace.view.cursor, self.display.strands
        position = self.viewer.dims.point[-1 - axis]
        if strands is not None:
            ends, colors = fiber_lines(strands, self.display.rgba, axis, position, _REACH_MM)
            kept = slice(0, None if self.draws_fibers else 0, len(ends) // _MOST_LINES + 1)
            self._set_lines(FIBERS, (ends[kept], colors[kept]), 0.4)
        marks = [mark for group in self.display.marks.values() for mark in group]
        ends, colors = mark_lines(marks, axis, position, _REACH_MM)
        arms = np.delete(np.eye(3), axis, axis=0)
        cross = cursor + np.vstack([arms, -arms])[:, None] * np.array([[2.5], [9]])
        cross[..., axis] = position
        lines = np.concatenate([ends, cross]), np.vstack([colors, [_CURSOR_COLOR] * 4])
        self._set_lines(MARKS, lines, 0.7)

    def _set_lines(self, name: str, lines: Lines, width: float) -> None:
        # Lines outside the images would stretch napari's slider each time that they change.
        boxes = np.array([layer.extent.world for _, layer in self._images.values()])
        ends = swap_axes(lines[0])
        inside = ((ends >= boxes.min((0, 1)) - 1e-3) & (ends <= boxes.max((0, 1)) + 1e-3)).all(
            (1, 2)
        )
        ends, colors = ends[inside], lines[1][inside] / 255
        layer = self._lines.get(name)
        self._steering = True
        if layer is None or layer not in self.viewer.layers:
            # The slider steps by the finest scale of any layer, so this one's must not be finer.
            size = max(image.scale.max() for _, image in self._images.values())
            layer = self._lines[name] = Vectors(
                ndim=3,
                name=name,
                scale=(size,) * 3,
                edge_width=width / size,
                vector_style="line",
                opacity=0.9,
                blending="translucent_no_depth",
                metadata={"fibseg": self.workspace} if name == FIBERS else {},
            )
            self._insert(layer, len(self.viewer.layers))
            layer.events.visible.connect(self._redraw)
        vectors = np.stack([ends[:, 0], ends[:, 1] - ends[:, 0]], axis=1) / layer.scale
        if layer.visible:  # napari does not slice a hidden layer, and then fails to colour it
            if not np.array_equal(vectors, layer.data):  # slow; most clicks change only colours
                layer.data = vectors
            if len(ends):
                layer.edge_color = np.column_stack([colors, np.ones(len(ends))])
        self._steering = False
