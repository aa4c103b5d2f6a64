"""The case as napari's layers, for napari's own tools. They exist once its layer list is shown."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Layer, Vectors
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QLabel, QWidget

from fibseg.data.volume import Volume
from fibseg.render.anatomy import window
from fibseg.render.camera import side_letters
from fibseg_napari.layers.geometry import FIBERS, MASK_OF_CASE, layer_arguments, swap_axes
from fibseg_napari.state.roles import title_of
from fibseg_napari.views.display import Display
from fibseg_napari.views.drawing import Drawing
from fibseg_napari.views.pane import CURSOR_COLOR

_FIBERS_IN_LAYER = 600  # saving the layer writes all


class CaseLayers(QObject):
    def __init__(self, display: Display) -> None:
        super().__init__(display.workspace)
        self.display, self.workspace = display, display.workspace
        self.viewer = self.workspace.viewer
        self._wanted = False
        self._images: dict[str, tuple[Volume, Image]] = {}
        self._fibers: Vectors | None = None
        self._source = self.workspace.source
        self.workspace.opened.connect(self._start_over)
        self.workspace.volumes_changed.connect(self._follow_volumes)
        display.view.events.anatomy_role.connect(self._follow_role)
        display.fibers.changed.connect(self.follow_fibers)

    @property
    def own(self) -> list[Layer]:
        return [*(layer for _, layer in self._images.values()), *filter(None, [self._fibers])]

    def set_wanted(self, wanted: bool) -> None:
        """Make the layers, and keep them up to date. napari is slow to add one."""
        self._wanted = wanted
        self._follow_volumes()
        self.follow_fibers()

    def follow_fibers(self) -> None:
        drawing = self.display.fibers.drawing
        if self._wanted and drawing is not None and drawing.snapshot.case is not None:
            self.display.shown_case.slow.run(
                "Fibers layer", partial(_vectors, drawing), self._set_fibers
            )

    def _start_over(self) -> None:
        for key in ("image layers", "Fibers layer"):
            self.display.shown_case.slow.drop(key)
        if layers := self.own:
            with self.viewer.layers.batched_update():  # else napari collects garbage after each
                for layer in layers:
                    self._remove(layer)
        self._images, self._fibers = {}, None
        earlier, self._source = self._source, self.workspace.source
        if earlier not in (None, self._source):  # a lesion must not show on the next patient
            for layer in self.viewer.layers:
                layer.visible &= not layer.metadata.get(MASK_OF_CASE)

    def _follow_volumes(self) -> None:
        volumes = self.workspace.volumes
        for role, (volume, layer) in list(self._images.items()):
            if volumes.get(role) is not volume:
                self._remove(layer)
                del self._images[role]
        new = {role: volume for role, volume in volumes.items() if role not in self._images}
        self.display.shown_case.slow.drop("image layers")
        if self._wanted and new:
            work = partial(_image_arguments, new)
            self.display.shown_case.slow.run("image layers", work, partial(self._add_images, new))

    def _add_images(self, volumes: Mapping[str, Volume], arguments: Mapping[str, Any]) -> None:
        first, view = not self.viewer.layers, self.display.view
        for role, (data, keywords) in arguments.items():
            layer = Image(data, name=title_of(role), visible=role == view.anatomy_role, **keywords)
            self._images[role] = volumes[role], layer
            self._insert(layer, len(self._images) - 1)
        if first:
            self.viewer.dims.axis_labels = ("z", "y", "x")
            self.viewer.dims.set_point(range(3), swap_axes(view.cursor))
            self.viewer.scene.camera.orientation2d = (
                "up",
                "left" if view.radiological else "right",
            )

    def _follow_role(self, shown: str | None) -> None:
        for role, (_, layer) in self._images.items():
            layer.visible = role == shown

    def _set_fibers(self, made: tuple[np.ndarray, np.ndarray]) -> None:
        vectors, colors = made
        if self._fibers is None:
            style = {"edge_width": 0.4, "vector_style": "line", "out_of_slice_display": True}
            self._fibers = Vectors(
                ndim=3, name=FIBERS, metadata={"fibseg": self.workspace}, **style
            )
            self._insert(self._fibers, len(self._images))
            self._fibers.events.visible.connect(self.follow_fibers)
        if (
            self._fibers.visible
        ):  # napari does not slice a hidden layer, and then fails to colour it
            if not np.array_equal(vectors, self._fibers.data):
                self._fibers.data = vectors
            if len(vectors):
                self._fibers.edge_color = colors

    def _insert(self, layer: Layer, place: int) -> None:
        """Add a layer without taking the selection from the user's own."""
        active = self.viewer.layers.selection.active
        self.viewer.layers.insert(place, layer)
        if active is not None and active not in self.own:
            self.viewer.layers.selection.active = active

    def _remove(self, layer: Layer) -> None:
        if layer in self.viewer.layers:
            self.viewer.layers.remove(layer)


class CanvasLetters(QObject):
    """Names the sides of napari's canvas, from whatever napari is showing of the case."""

    def __init__(self, layers: CaseLayers, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._layers, self._canvas, self._viewer = layers, canvas, layers.viewer
        self.labels = [QLabel(canvas) for _ in range(4)]  # left, right, top and bottom
        for label in self.labels:
            label.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
            label.setStyleSheet(f"color: {CURSOR_COLOR}; background: black; font: bold 17px")
        dims, events = self._viewer.dims.events, self._viewer.layers.events
        for event in (dims.order, dims.ndisplay, events.inserted, events.removed):
            event.connect(self._refresh)
        self._viewer.scene.camera.events.orientation.connect(self._refresh)
        layers.display.images.changed.connect(self._refresh)
        canvas.installEventFilter(self)
        self._refresh()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._refresh()
        return False

    def _refresh(self) -> None:
        if self._layers.workspace.closed:
            return
        width, height = self._canvas.width(), self._canvas.height()
        places = (
            (16, height // 2),
            (width - 16, height // 2),
            (width // 2, 16),
            (width // 2, height - 16),
        )
        for label, (x, y), text in zip(self.labels, places, self._letters(), strict=True):
            label.setText(text)
            label.adjustSize()
            label.move(x - label.width() // 2, y - label.height() // 2)
            label.setVisible(bool(text))

    def _letters(self) -> list[str]:
        """Another's image may lie any way, and napari's 3D mode may be mirrored: they get none."""
        dims, own = self._viewer.dims, self._layers.own
        axes = [dims.ndim - 1 - axis for axis in dims.displayed]
        foreign = any(isinstance(x, Image) and x not in own for x in self._viewer.layers)
        if not own or foreign or len(axes) != 2 or max(axes) > 2:
            return [""] * 4
        vertical, horizontal = self._viewer.scene.camera.orientation2d
        up, right = np.eye(3)[axes]
        up, right = up if vertical == "up" else -up, right if horizontal == "right" else -right
        known = self._layers.display.images.sides_known
        return [side_letters(side, sides_known=known) for side in (-right, right, up, -up)]


def _image_arguments(volumes: Mapping[str, Volume]) -> dict[str, tuple[np.ndarray, dict[str, Any]]]:
    arguments = {}
    for role, volume in volumes.items():
        data, place = layer_arguments(volume)
        data, limits = np.nan_to_num(data), window(volume.data)
        if rgb := data.ndim == 4:
            data, limits = (np.clip(data / limits[1], 0, 1) * 255).astype(np.uint8), (0, 255)
        style = {"rgb": rgb, "contrast_limits": limits, "interpolation2d": "linear"}
        arguments[role] = data, place | style
    return arguments


def _vectors(drawing: Drawing) -> tuple[np.ndarray, np.ndarray]:
    strands, rgba, *_ = drawing.sketch(_FIBERS_IN_LAYER)
    points, pieces = swap_axes(strands.points), strands.pieces
    steps = points[pieces + 1] - points[pieces]
    return np.stack([points[pieces], steps], axis=1), rgba[pieces] / 255
