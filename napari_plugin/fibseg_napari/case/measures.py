"""The figures of the chosen bundle, its profile, and the distances to a lesion."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtCore import QTimer
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QLabel, QTreeWidgetItem, QWidget

from fibseg.render.marks import Path3D
from fibseg.tracts.lesion import Approach
from fibseg.tracts.measures import OUTLIERS, BundleMeasures, Measures, Pair
from fibseg.workflow.columns import asymmetry_text, columns_of, distance_text
from fibseg.workflow.measuring import measure_case
from fibseg.workflow.report.figures import draw_profiles
from fibseg_napari._tasks import Task, Tasks
from fibseg_napari._workspace import Workspace
from fibseg_napari.case.table import Table
from fibseg_napari.panels.parts import choice, column, fill, fill_with, row, text_label

_INK, _THROUGH = "#b8bfca", "#ff8a96"
_MARKS = "lesion distance"


class MeasuresPanel(QWidget):
    """Measures while it is unfolded, beside the workspace's queue, so that clicks never wait."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.tasks = workspace, Tasks(self)
        self.measures: Measures | None = None  # None while the figures are not the case's
        self._ids: dict[int, int | None] = {}  # by label
        self._listed: list[tuple[BundleMeasures, Approach]] = []
        self.state, self.warnings = text_label(role="hint"), text_label(role="warning")
        self.bundle = choice({}, self._choose, "A left and a right of one name are shown together")
        self.map = choice({}, lambda _: self._show_bundle())
        self.lesion = choice({}, lambda _: self._show_lesion())
        self.figures, self.distances = Table(), Table(most=6)
        self.figures.header().setToolTip("Asymmetry is (left − right) / (left + right)")
        self.plot = FigureCanvasQTAgg(Figure(facecolor="none"))
        self.plot.setFixedHeight(120)
        self.plot.setStyleSheet("background: transparent;")
        self.plot.wheelEvent = lambda event: event.ignore()  # type: ignore[method-assign]
        self.axes = self.plot.figure.add_axes((0.12, 0.17, 0.86, 0.79))
        self.key = text_label(role="hint")
        self.profile = column(row(QLabel("Profile of"), self.map, None), self.plot, self.key)
        self.near = column(row(QLabel("Distance to"), self.lesion, None), self.distances)
        self.results = column(self.warnings, self.near, self.bundle, self.figures, self.profile)
        fill_with(self, self.state, self.results)
        self.results.hide()
        self._soon = QTimer(self, singleShot=True, interval=150)
        self._soon.timeout.connect(self._measure)
        self.distances.itemClicked.connect(self._go_to)
        workspace.opened.connect(self.results.hide)
        workspace.changed.connect(self._outdate)
        workspace.volumes_changed.connect(self._outdate)
        workspace.view.events.current.connect(self._follow_current)
        workspace.closing.connect(self._stop)

    def showEvent(self, event: Any) -> None:
        self._soon.start()

    def _stop(self) -> None:
        self._soon.stop()
        self.tasks.shut_down()

    def _outdate(self) -> None:
        self.measures = None
        self.tasks.cancel()
        self.results.setEnabled(False)
        if self.workspace.view.marks.get(_MARKS):
            self.workspace.view.set_marks(_MARKS, ())
        self._soon.start()

    def _measure(self) -> None:
        workspace = self.workspace
        if self.measures or workspace.closed or not (workspace.segmentation and self.isVisible()):
            return
        if workspace.busy:
            self._soon.start()
            return
        frozen = workspace.segmentation.copy()
        work = partial(measure_case, frozen)

        def done(measures: Measures) -> None:
            if not task.cancelled:
                self._ids = {OUTLIERS: None} | {b.label: b.id for b in frozen.bundles}
                self._show(measures)

        def failed(message: str) -> None:
            if not task.cancelled:
                self.results.hide()
                self.state.setText(message)
                self.state.show()

        self.state.setText("Measuring…")
        self.state.setVisible(self.results.isHidden())
        self.tasks.cancel()
        task = self.tasks.add(Task("Measuring", work, done, failed))

    def _show(self, measures: Measures) -> None:
        self.measures = measures
        bundles = sorted(measures.bundles, key=lambda b: (b.label == OUTLIERS, not b.name))
        fill(self.bundle, {b.label: b.title for b in bundles}, None)
        maps = {column.map: column.heading for column in columns_of(measures) if column.map}
        fill(self.map, maps, self.map.currentData())
        lesions = dict(enumerate(lesion.name or "the lesion" for lesion in measures.lesions))
        fill(self.lesion, lesions, self.lesion.currentData())
        self.warnings.setText("\n\n".join(measures.warnings))
        self.warnings.setVisible(bool(measures.warnings))
        self.near.setVisible(bool(lesions))
        self.state.setText("For distances, add a region as Lesion.")
        self.state.setVisible(not lesions)
        self.results.setEnabled(True)
        self.results.show()
        self._show_lesion()
        self._follow_current()

    def _choose(self, label: int) -> None:
        id_ = self._ids[label]
        self.workspace.view.current = tuple([] if id_ is None else [id_])

    def _follow_current(self) -> None:
        if self.measures is not None:
            labels = [
                label for label, id_ in self._ids.items() if id_ in self.workspace.view.current
            ]
            if labels:
                self.bundle.setCurrentIndex(self.bundle.findData(labels[0]))
            self._show_bundle()

    def _chosen(self) -> tuple[list[BundleMeasures], Pair | None]:
        assert self.measures is not None
        label = self.bundle.currentData()
        for pair in self.measures.pairs:
            if label in (pair.left.label, pair.right.label):
                return [pair.left, pair.right], pair
        return [bundle for bundle in self.measures.bundles if bundle.label == label], None

    def _show_bundle(self) -> None:
        if self.measures is None:
            return
        (bundles, pair), columns = self._chosen(), columns_of(self.measures)
        header = ["", "Value"]
        rows = [[c.heading.replace(" mm²/s", ""), *map(c.text, bundles)] for c in columns]
        if pair:
            header = ["", "Left", "Right", "Asym."]
            asymmetries = {key: asymmetry for key, _, _, asymmetry in pair.figures()}
            for cells, own in zip(rows, columns, strict=True):
                cells.append(asymmetry_text(asymmetries[own.key]))
        self.figures.set_rows(header, rows)
        plotted = [
            column for column in columns if column.map and column.map == self.map.currentData()
        ]
        self.profile.setVisible(bool(plotted and bundles[0].profile))
        if plotted:
            self.axes.clear()
            self.axes.set_facecolor("none")
            draw_profiles(self.axes, bundles, plotted[0], ink=_INK)
            self.plot.draw_idle()
        self.key.setText("Mean and SD" + ("; left is solid, right is dashed." if pair else "."))
        self._mark(bundles)

    def _show_lesion(self) -> None:
        if self.measures is None or not self.measures.lesions:
            return
        number = self.lesion.currentData()
        found = [(b, near) for b in self.measures.bundles if (near := b.approaches[number])]
        self._listed = sorted(found, key=lambda pair: (not _is_named(pair[0]), pair[1].distance))
        self.distances.set_rows(
            ("Bundle", "mm", "Fibers through"),
            [(b.title, distance_text(n), f"{len(n.through):,}") for b, n in self._listed],
            [bundle.color for bundle, _ in self._listed],
        )
        for item, (_, near) in zip(self.distances.rows, self._listed, strict=True):
            for cell in (1, 2) if len(near.through) else ():
                item.setForeground(cell, QColor(_THROUGH))
        self._mark(self._chosen()[0])

    def _mark(self, bundles: list[BundleMeasures]) -> None:
        number = self.lesion.currentData()
        nears = [b.approaches[number] for b in bundles] if number is not None else []
        marks = [
            Path3D(np.array([near.on_fiber, near.on_lesion]), label=f"{distance_text(near)} mm")
            for near in nears
            if near
        ]
        if marks or self.workspace.view.marks.get(_MARKS):
            self.workspace.view.set_marks(_MARKS, marks)

    def _go_to(self, item: QTreeWidgetItem) -> None:
        """Show where this bundle comes nearest, and by which fiber."""
        bundle, near = self._listed[self.distances.indexOfTopLevelItem(item)]
        self.bundle.setCurrentIndex(self.bundle.findData(bundle.label))
        self._choose(bundle.label)
        if self.workspace.view.alone and bundle.label != OUTLIERS:
            self.workspace.view.show_alone({*self.workspace.view.alone, self._ids[bundle.label]})
        self.workspace.view.pick([near.fiber])
        self.workspace.view.move_cursor(near.on_fiber)


def _is_named(bundle: BundleMeasures) -> bool:
    return bool(bundle.name) and bundle.label != OUTLIERS
