"""The choice of the input: one page for each kind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from napari.layers import Image, Labels, Layer, Points
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QLineEdit, QWidget

from fibseg._base.errors import InputError, MissingFact
from fibseg._base.notes import Kind
from fibseg.data.identifiers import is_identifier, is_named_id
from fibseg.ensemble.segmenters import MAX_PIXELS
from fibseg.io.label_images import LabelImages
from fibseg.io.partitions import TableFacts, names_truth
from fibseg.pipeline.ensemble.inputs import Problem, load_problem, plane_of, problem_of_columns
from fibseg_napari.ensemble.canvas import is_ours
from fibseg_napari.ensemble.forms import Checklist, Form
from fibseg_napari.ensemble.source import Source, layer_matrix
from fibseg_napari.files.asking import start_folder
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets import dialogs
from fibseg_napari.widgets.controls import button, choice, fill, fill_with, tip
from fibseg_samples.toys import TOYS, make_toy

Runner = Callable[[str, Callable[[], Any], Callable[[Any], object]], object]

_COORDINATES = "(coordinates)"
_FILTER = "Tables and label images (*.csv *.tsv *.txt *.npy *.mat *.nii *.nii.gz *.png);;All (*)"
_EMPTY_CELLS = {"refuse": "ask", "drop": "leave the row out", "fill": "fill from similar rows"}


class Page(QWidget):
    title: ClassVar[str]
    changed = Signal()

    def __init__(self, workspace: Workspace, run: Runner) -> None:
        super().__init__()
        self.workspace, self.run = workspace, run
        fill_with(self, *self.build())

    def build(self) -> Sequence[QWidget]:
        return ()

    def refresh(self) -> None:
        """Follow the viewer's layers."""

    def source(self) -> Source:
        """Return the input as it is now, or raise what is missing."""
        raise NotImplementedError

    def answer(self, facts: Mapping[str, Any]) -> None:
        """Take an answer to the `MissingFact` that `source` raised."""
        raise NotImplementedError

    def _choice(self, options: dict[Any, str] | None = None) -> QComboBox:
        return choice(options or {}, lambda _: self.changed.emit())

    def _layers(self, kind: type[Layer]) -> dict[str, Any]:
        return {x.name: x for x in self.workspace.viewer.layers if isinstance(x, kind)}

    def _chosen_layer(self, box: QComboBox, kind: type[Layer]) -> Any:
        if box.currentData() not in self._layers(kind):
            raise InputError(f"Add a layer of the kind {kind.__name__} to napari first.")
        return self._layers(kind)[box.currentData()]


def _refill(box: QComboBox, names: Sequence[str], none: str = "", first: str | None = None) -> None:
    options = ({"": none} if none else {}) | {name: name for name in names}
    known = [box.itemData(row) for row in range(box.count())]
    if known != list(options):
        fill(box, options, box.currentData() or first)


class FibersPage(Page):
    title = "The open fibers"

    def source(self) -> Source:
        if self.workspace.segmentation is None:
            raise InputError("Open a scan, a tractogram or a case first.")
        return Source(self.workspace.segmentation)


class ToyPage(Page):
    title = "A toy set"

    def build(self) -> Sequence[QWidget]:
        self.toy = self._choice({name: name for name in TOYS})
        return [Form({"Set": self.toy})]

    def source(self) -> Source:
        name = self.toy.currentData()
        X, truth = make_toy(name)
        problem = Problem(name, X=X, truth=truth, truth_name="known")
        return Source(name, problem, plane_of(problem))


class FilePage(Page):
    title = "A file"

    def build(self) -> Sequence[QWidget]:
        self.paths: list[Path] = []
        self._loaded: Source | MissingFact | None = None
        self.choose = button("Choose…", self._ask, "One table, or several label images")
        self.holds = choice({None: "find out", False: "partitions", True: "data"}, self._load)
        self.header = choice({None: "find out", True: "names", False: "an object"}, self._load)
        self.missing = choice(_EMPTY_CELLS, self._load)
        self.truth = self._text_field("a column called label or class")
        self.identifiers = self._text_field("find out", "Columns that name the objects")
        self.measurements = self._text_field("the rest", "Columns that only look like identifiers")
        self._fields: dict[str, Any] = {
            "is_data": self.holds,
            "header": self.header,
            "missing": self.missing,
            "identifiers": self.identifiers,
            "measurements": self.measurements,
        }
        rows = {
            "File": self.choose,
            "Table holds": self.holds,
            "First row": self.header,
            "Empty cells": self.missing,
            "Identifiers": self.identifiers,
            "Measurements": self.measurements,
            "Truth": self.truth,
        }
        return [Form(rows)]

    def source(self) -> Source:
        if isinstance(self._loaded, MissingFact):
            raise self._loaded
        if self._loaded is None:
            raise InputError("Choose a table of partitions or data, or several label images.")
        return self._loaded

    def answer(self, facts: Mapping[str, Any]) -> None:
        self._show(facts)
        self._load()

    def _text_field(self, placeholder: str, hint: str = "") -> QLineEdit:
        field = QLineEdit(placeholderText=placeholder)
        field.setToolTip(tip(hint and f"{hint}, parted by semicolons"))
        field.editingFinished.connect(lambda: self._load() if field.isModified() else None)
        return field

    def _show(self, facts: Mapping[str, Any]) -> None:
        for name in facts.keys() & self._fields.keys():
            field = self._fields[name]
            if isinstance(field, QLineEdit):
                field.setText("; ".join(facts[name]))
            else:
                offered = [field.itemData(row) for row in range(field.count())]
                field.setCurrentIndex(offered.index(facts[name]))

    def _facts(self) -> dict[str, Any]:
        return {
            name: tuple(filter(None, map(str.strip, field.text().split(";"))))
            if isinstance(field, QLineEdit)
            else field.currentData()
            for name, field in self._fields.items()
        }

    def _ask(self) -> None:
        start = self.paths[0].parent if self.paths else start_folder(self.workspace)
        if paths := dialogs.files_to_open("Open for an ensemble", start, _FILTER):
            if self.paths and paths != self.paths:  # what was said of one file misreads another
                self._show(dict(TableFacts()))
            self.paths = paths
            self._load()

    def _load(self, _: object = None) -> None:
        for field in (self.truth, self.identifiers, self.measurements):
            field.setModified(False)
        paths, truth, facts = self.paths, self.truth.text().strip() or None, self._facts()

        def read() -> Source | MissingFact:
            try:
                problem = load_problem(paths, truth=truth, **facts)
            except MissingFact as stop:
                if all(answer.keys() <= facts.keys() for answer in stop.answers.values()):
                    return stop
                raise
            points = None if problem.is_image else plane_of(problem)
            return Source((*paths, problem.count), problem, points)

        if paths:
            self._take(None)
            self.run("Reading the file", read, self._take)

    def _take(self, loaded: Source | MissingFact | None) -> None:
        self._loaded = loaded
        self.changed.emit()


class PointsPage(Page):
    title = "A Points layer"

    def build(self) -> Sequence[QWidget]:
        self.layer, self.truth, self.columns = self._choice(), self._choice(), Checklist()
        self.are_partitions = QCheckBox("The features are partitions")
        self.columns.itemChanged.connect(lambda: self.changed.emit())
        self.are_partitions.toggled.connect(lambda: self.changed.emit())
        self.missing = self._choice(_EMPTY_CELLS)
        rows = {"Layer": self.layer, "Use": self.columns, "Empty cells": self.missing}
        return [Form({**rows, "Truth": self.truth}), self.are_partitions]

    def answer(self, facts: Mapping[str, Any]) -> None:
        self.missing.setCurrentIndex(self.missing.findData(facts["missing"]))
        self.changed.emit()

    def refresh(self) -> None:
        layers = {name: x for name, x in self._layers(Points).items() if not is_ours(x)}
        _refill(self.layer, list(layers))
        features = _features(layers.get(self.layer.currentData()))
        _refill(self.truth, list(features), "none", next(filter(names_truth, features), None))
        numeric = {
            name: values.dtype.kind in "biuf" and not _names_points(name, values)
            for name, values in features.items()
        }
        offered = {_COORDINATES: True} | numeric
        offered.pop(self.truth.currentData(), None)
        if list(offered) != [self.columns.item(n).text() for n in range(self.columns.count())]:
            self.columns.offer(offered)

    def source(self) -> Source:
        layer = self._chosen_layer(self.layer, Points)
        points, features = np.array(layer.data), _features(layer)
        as_partitions = self.are_partitions.isChecked()
        columns = {name: features[name] for name in self.columns.ticked() if name in features}
        if _COORDINATES in self.columns.ticked() and not as_partitions:
            world = points @ layer_matrix(layer)[:-1, :-1].T
            columns |= {f"axis {axis}": values for axis, values in enumerate(world.T)}
        truth = self.truth.currentData()
        problem = problem_of_columns(
            layer.name,
            columns,
            not as_partitions,
            features.get(truth),
            f"the feature {truth!r}",
            identifiers={
                name: values.tolist()
                for name, values in features.items()
                if name not in (*columns, truth) and _names_points(name, values)
            },
            missing=self.missing.currentData(),
        )
        problem = replace(problem, sources=_files_of(layer))
        return Source.on_layer((layer, points.tobytes()), problem, layer, points)


def _names_points(name: str, values: np.ndarray) -> bool:
    numbers = values.astype(float) if values.dtype.kind in "biuf" else None
    distinct = len(set(values.tolist())) == len(values)
    return is_named_id(name) or is_identifier(name, numbers, distinct=distinct)


def _files_of(*layers: Layer) -> tuple[Path, ...]:
    return tuple(Path(layer.source.path) for layer in layers if layer.source.path)


def _features(layer: Points | None) -> dict[str, np.ndarray]:
    return {} if layer is None else {str(k): np.array(v) for k, v in layer.features.items()}


class LabelsPage(Page):
    title = "Labels layers"

    def build(self) -> Sequence[QWidget]:
        self.layers, self.truth = Checklist(), self._choice()
        self.layers.itemChanged.connect(lambda: self.changed.emit())
        return [Form({"Combine": self.layers, "Truth": self.truth})]

    def refresh(self) -> None:
        layers = self._layers(Labels)
        _refill(self.truth, list(layers), "none")
        layers.pop(self.truth.currentData(), None)
        if list(layers) != [self.layers.item(n).text() for n in range(self.layers.count())]:
            self.layers.offer({name: not is_ours(layer) for name, layer in layers.items()})

    def source(self) -> Source:
        layers, names = self._layers(Labels), self.layers.ticked()
        if len(names) < 2:
            raise InputError("Tick two or more Labels layers of one image.")
        first, truth = layers[names[0]], self.truth.currentData()
        images = {name: _pixels(layers[name]) for name in filter(None, (*names, truth))}
        for name, image in images.items():
            same = image.shape == images[first.name].shape
            if not same or not np.allclose(layer_matrix(layers[name]), layer_matrix(first)):
                raise InputError(
                    f"{name} does not lie on the pixels of {first.name}",
                    way_out="untick one.",
                    kind=Kind.MISMATCH,
                )
        problem = Problem(
            f"{len(names)} Labels layers",
            segmentations=LabelImages([images[name] for name in names], names),
            names=names,
            truth=images.get(truth),
            truth_name=truth,
            sources=_files_of(*(layers[name] for name in images)),
        )
        return Source.on_layer((problem.shape, layer_matrix(first).tobytes()), problem, first)


class ImagePage(Page):
    title = "An Image layer"

    def build(self) -> Sequence[QWidget]:
        self.layer = self._choice()
        return [Form({"Layer": self.layer})]

    def refresh(self) -> None:
        _refill(self.layer, list(self._layers(Image)))

    def source(self) -> Source:
        layer = self._chosen_layer(self.layer, Image)
        problem = Problem(layer.name, image=_pixels(layer), rgb=layer.rgb, sources=_files_of(layer))
        return Source.on_layer((layer, problem.shape), problem, layer)


def _pixels(layer: Any) -> np.ndarray:
    """Return a copy, since the user may paint on during a run."""
    if layer.multiscale or layer.ndim > 3 or np.prod(layer.data.shape[: layer.ndim]) > MAX_PIXELS:
        raise InputError(
            f"choose a layer with 2 or 3 axes, one resolution and up to {MAX_PIXELS:,} pixels.",
            about=layer.name,
        )
    return np.array(layer.data)


PAGES = (FibersPage, FilePage, PointsPage, ToyPage, LabelsPage, ImagePage)
