"""What the panel draws in the window, and the clicks that it takes in napari's canvas."""

from collections.abc import Generator, Mapping, Sequence
from typing import Any

import numpy as np
from napari.layers import Labels, Layer, Points, Vectors
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QApplication

from fibseg.data.fibers import Fibers
from fibseg.data.links import MUST, Links
from fibseg.data.volume import Volume
from fibseg.render.strands import rgb
from fibseg.tracts.palette import color_of
from fibseg_napari.ensemble.source import Source
from fibseg_napari.layers.geometry import layer_arguments
from fibseg_napari.state.view_state import Recoloring
from fibseg_napari.state.workspace import Workspace

INPUT, LINKS, PICKED = "Ensemble input", "Ensemble links", "Ensemble picks"

_MARK = "fibseg ensemble"
_ON_A_LAYER = "fibseg ensemble on a layer"  # marks a result that lies where its input layer does
_GREY, _MUST_COLOR, _CANNOT_COLOR = "#9aa3b0", "#3ddc84", "#ffffff"
_REACH = 10  # screen pixels


def is_ours(layer: Layer) -> bool:
    return _MARK in layer.metadata


def result_layer(
    source: Source, labels: np.ndarray, name: str, columns: Mapping[str, np.ndarray] = {}
) -> Layer:
    metadata = {} if source.layer is None else {_ON_A_LAYER: True}
    if source.points is not None:
        assert source.problem is not None
        names = {title: list(cells) for title, cells in source.problem.identifiers.items()}
        features = {**names, "cluster": labels, **columns}
        size = _point_size(source)
        return Points(
            source.points,
            name=name,
            features=features,
            face_color=_colors(labels),
            border_width=0,
            size=size,
            metadata=metadata,
            **source.placement,
        )
    if source.grid is not None:
        labels, placement = layer_arguments(Volume(labels, source.grid.affine), order=0)
        return Labels(labels, name=name, **placement)
    return Labels(labels.copy(), name=name, metadata=metadata, **source.placement)


def recoloring_of(fibers: Fibers, labels: np.ndarray, name: str) -> Recoloring:
    return Recoloring(f"Colours of {name}", fibers, np.rint(255 * _colors(labels)))


def _colors(labels: np.ndarray) -> np.ndarray:
    palette = [*map(color_of, range(labels.max() + 1)), _GREY]
    return np.array([rgb(color) for color in palette])[labels] / 255


def _point_size(source: Source) -> Any:
    assert source.points is not None
    if isinstance(source.layer, Points) and len(source.layer.data) == len(source.points):
        return source.layer.size.copy()
    return float(np.clip(35 / np.sqrt(len(source.points)), 0.3, 2.5))


class Canvas(QObject):
    """One of the panel's input and result layers is visible at a time."""

    clicked = Signal(int)

    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self.viewer = workspace.viewer
        self.source: Source | None = None
        self._recoloring: Recoloring | None = None
        self._workspace, self._view, self._in_front = workspace, workspace.view, True
        self._shown: Layer | None = None
        self._own: dict[str, Layer] = {}
        self._alternatives: list[Layer] = []
        self.viewer.mouse_drag_callbacks.append(self._on_press)
        for signal in (workspace.opened, self._view.events.coloring):
            signal.connect(lambda *_: self.show_recoloring(None))

    def show_source(self, source: Source | None, *, is_new: bool) -> None:
        self.source = source
        if not is_new:
            return
        self._put(INPUT, None)
        problem = source and source.problem
        if source and problem and source.layer is None:
            found = problem.segmentations
            labels = found.images[0].clip(min=0) if found else np.full(problem.count, -1)
            self._own[INPUT] = result_layer(source, labels, INPUT)
        self.show_alone(self._own.get(INPUT), fit=True)

    def show_alone(self, layer: Layer | None, *, fit: bool = False) -> None:
        self._alternatives = [x for x in self._alternatives if x in self.viewer.layers]
        self._shown = layer
        self._borrow_canvas()
        if layer is not None and layer not in self._alternatives:
            self._alternatives.append(layer)
            self._add(layer, below=[self._own.get(name) for name in (LINKS, PICKED)])
        for other in self._alternatives:
            other.visible = other is layer
        self.show_recoloring(None)
        if layer is not None and fit:
            self._fit(layer)

    def draw_links(self, links: Links, picked: Sequence[int]) -> None:
        source, lines, rings = self.source, None, None
        if source and source.problem and (links or picked):
            corners = source.world(_far_apart(source))
            step = self._coarsest_step()
            unit = float(np.ptp(corners, axis=0).max() or 1) / 100 / step
            scale = (step,) * source.axes
            if links:
                a, b = source.world(np.array([link[1:] for link in links]).T) / step
                lines = Vectors(
                    np.stack([a, b - a], axis=1),
                    name=LINKS,
                    scale=scale,
                    edge_color=[_MUST_COLOR if x.kind == MUST else _CANNOT_COLOR for x in links],
                    edge_width=0.45 * unit,
                    vector_style="line",
                    opacity=1,
                )
            if picked:
                rings = Points(
                    source.world(np.array(picked)) / step,
                    scale=scale,
                    name=PICKED,
                    size=4.5 * unit,
                    face_color="transparent",
                    border_color="yellow",
                    border_width=0.15,
                )
        self._put(LINKS, lines)
        self._put(PICKED, rings)

    def show_recoloring(self, recoloring: Recoloring | None) -> None:
        """Colour the fibers in the case's own views by a run."""
        self._recoloring = recoloring
        self._view.recoloring = recoloring if self._in_front else None

    def set_in_front(self, in_front: bool) -> None:
        """Behind another panel, this one takes no clicks, and the case shows its own colours."""
        self._in_front = in_front
        self.show_recoloring(self._recoloring)
        if self._shown is not None and _ON_A_LAYER not in self._shown.metadata:
            self._borrow_canvas()
            self._shown.visible = in_front or self._workspace.segmentation is None
            self.set_marks_visible(self._shown.visible and self.source is not None)
            if in_front and self._shown in self.viewer.layers:
                self._fit(self._shown)

    def _fit(self, layer: Layer) -> None:
        """napari fails to fit the view to a layer that has fewer axes than another."""
        layers = [layer] if layer.ndim == self.viewer.dims.ndim else None
        self.viewer.fit_to_view(layers=layers, margin=0.1)

    def _borrow_canvas(self) -> None:
        """What comes from a file or a toy set does not lie in the patient."""
        is_apart = self._shown is not None and _ON_A_LAYER not in self._shown.metadata
        self._workspace.canvas_lent.emit(is_apart and self._in_front)

    def _coarsest_step(self) -> float:
        """napari's sliders step by the finest scale of any layer, so ours must not be finer."""
        return max((axis.step for axis in self.viewer.dims.range), default=1)

    def set_marks_visible(self, visible: bool) -> None:
        for name in self._own.keys() & {LINKS, PICKED}:
            self._own[name].visible = visible

    def _put(self, name: str, layer: Layer | None) -> None:
        old = self._own.pop(name, None)
        if layer is not None:  # first, or napari would reset the view of an empty viewer
            self._own[name] = layer
            self._add(layer)
        if old is not None and old in self.viewer.layers:
            self.viewer.layers.remove(old)
        if layer is not None:
            layer.name = name

    def _add(self, layer: Layer, below: Sequence[Layer | None] = ()) -> None:
        layers = self.viewer.layers
        layer.metadata[_MARK] = True
        places = [layers.index(x) for x in below if x is not None and x in layers]
        layers.insert(min(places, default=len(layers)), layer)

    def _on_press(self, viewer: Any, event: Any) -> Generator[None, None, None]:
        active, start = viewer.layers.selection.active, np.array(event.pos)
        if not self._in_front or (active is not None and active.mode != "pan_zoom"):
            return
        position, direction = np.array(event.position), event.view_direction
        yield
        while event.type == "mouse_move":
            yield
        still = np.abs(np.array(event.pos) - start).sum() <= QApplication.startDragDistance() / 2
        if still and (found := self._object_at(position, direction)) is not None:
            self.clicked.emit(found)

    def _object_at(self, position: np.ndarray, direction: Any) -> int | None:
        source, dims = self.source, self.viewer.dims
        if source is None or source.problem is None or source.axes > dims.ndim:
            return None
        if source.points is None:
            return source.pixel_at(position) if source.axes == 2 or dims.ndisplay == 2 else None
        offsets = source.world(np.arange(len(source.points))) - position[-source.axes :]
        cut = np.isin(np.arange(dims.ndim), dims.not_displayed)[-source.axes :]
        steps = np.array([axis.step for axis in dims.range])[-source.axes :]
        in_slice = (np.abs(offsets[:, cut]) <= steps[cut] / 2).all(axis=1)
        if dims.ndisplay == 3 and direction is not None and source.axes >= 3:
            along = np.asarray(direction)[-source.axes :]
            offsets -= np.outer(offsets @ along, along)
        away = np.where(in_slice, np.linalg.norm(offsets[:, ~cut], axis=1), np.inf)
        radius = np.mean(_point_size(source)) * np.abs(source.matrix[:-1, :-1]).max() / 2
        reach = max(_REACH / self.viewer.scene.camera.zoom, radius)
        return int(away.argmin()) if away.min() <= reach else None


def _far_apart(source: Source) -> np.ndarray:
    """Return objects that span the input."""
    assert source.problem is not None
    if source.points is None:
        return np.array([0, source.problem.count - 1])
    return np.r_[source.points.argmin(axis=0), source.points.argmax(axis=0)]
