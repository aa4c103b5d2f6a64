"""The figures of the chosen bundle, and its profile, also over that of controls."""

from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from qtpy.QtWidgets import QLabel, QWidget

from fibseg._base.errors import InputError
from fibseg.case import Segmentation
from fibseg.io.participants import years_of
from fibseg.results.columns import Column, asymmetry_text, columns_of
from fibseg.results.measuring import measure_case
from fibseg.tracts.measures import BundleMeasures, Measures, Pair
from fibseg_napari.files.asking import run_asking, start_folder
from fibseg_napari.panels.plots import INK, new_plot
from fibseg_napari.panels.table import Table
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets import dialogs
from fibseg_napari.widgets.controls import (
    button,
    choice,
    column,
    fill,
    fill_with,
    narrow,
    row,
    text_label,
    tip,
)
from fibseg_napari.widgets.wording import sentence

if TYPE_CHECKING:
    from fibseg.results.comparison import Comparison, Controls

_OUTSIDE = "#ff7b88"


class _Measured(NamedTuple):
    measures: Measures
    labels: dict[int, int]  # by bundle id
    comparison: "Comparison | None"
    refusal: str


class MeasuresPage(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.measured: _Measured | None = None  # None while the figures are not the case's
        self.controls: Controls | None = None
        self.title, self.warnings = text_label(role="key"), text_label(role="warning")
        self.figures = Table(most=6)
        self.figures.header().setToolTip("Asymmetry is (left − right) / (left + right)")
        self.map = narrow(choice({}, lambda _: self._show_bundle()))
        self.compare = button("Controls…", self._choose_controls, "The results of a finished study")
        self.plot, self.axes = new_plot(105, (0.12, 0.19, 0.86, 0.78))
        self.key = text_label(role="hint")
        choosing = row(QLabel("Profile of"), self.map, self.compare)
        choosing.layout().setStretchFactor(self.map, 1)
        self.profile = column(choosing, self.plot, self.key)
        self.results = column(self.figures, self.profile, self.warnings)
        fill_with(self, self.title, self.results, None)
        self.results.hide()
        workspace.opened.connect(self._start_over)
        for signal in (workspace.changed, workspace.volumes_changed):
            signal.connect(self._outdate)
        workspace.view.events.current.connect(self._show_bundle)

    def showEvent(self, event: Any) -> None:
        if self.measured is None:
            self._outdate()

    def hideEvent(self, event: Any) -> None:
        """A large case takes many seconds to measure, for which the next click would wait."""
        self.workspace.cancel_computation(self)

    def _start_over(self) -> None:
        self.controls = None  # they were chosen to fit the last patient
        self.results.hide()

    def _outdate(self) -> None:
        self.measured = None
        self.results.setEnabled(False)
        self.workspace.cancel_computation(self)
        if self.isVisible():
            self.title.setText("Measuring…")
            work = partial(_measure, controls=self.controls)
            self.workspace.compute_on_copy(self, work, self._take, self.title.setText)

    def _choose_controls(self) -> None:
        if not (folder := dialogs.folder("The results of a study", start_folder(self.workspace))):
            return

        def load(where: str | None = None) -> "Controls":
            from fibseg.study.controls import load_controls  # slow to import

            return load_controls(folder, where)

        def done(controls: "Controls") -> None:
            self.controls = controls
            self._ask_for_age(controls)
            self._outdate()

        run_asking(self.workspace, "Reading the controls", load, done)

    def _ask_for_age(self, controls: "Controls") -> None:
        case = self.workspace.segmentation
        if case is None or not controls.ages or controls.age_of(case) is not None:
            return
        label = "The patient’s age in years, for which the controls’ band then allows:"
        while (typed := dialogs.text(label, "")) and years_of(typed) is None:
            label = "Give the age as a number of years, such as 61:"
        case.provenance = case.provenance.replace(age=years_of(typed))
        self.workspace.case_edited.emit()

    def _take(self, measured: _Measured) -> None:
        self.measured = measured
        if measured.refusal:
            self.controls = None
            self.workspace.refuse(measured.refusal)
        maps = {c.map: c.heading for c in columns_of(measured.measures) if c.map}
        fill(self.map, maps, self.map.currentData())
        self.warnings.setText("\n".join(map(sentence, measured.measures.warnings)))
        self.warnings.setVisible(bool(measured.measures.warnings))
        self.results.setEnabled(True)
        self._show_bundle()

    def _chosen(self) -> tuple[list[BundleMeasures], Pair | None]:
        assert self.measured is not None
        measures, labels = self.measured[:2]
        label = next((labels[id_] for id_ in self.workspace.view.current if id_ in labels), None)
        for pair in measures.pairs:
            if label in (pair.left.label, pair.right.label):
                return [pair.left, pair.right], pair
        return [bundle for bundle in measures.bundles if bundle.label == label], None

    def _show_bundle(self) -> None:
        if self.measured is None:
            return
        (bundles, pair), columns = self._chosen(), columns_of(self.measured.measures)
        self.results.setVisible(bool(bundles))
        if not bundles:
            self.title.setText("Choose a tract or a bundle in the list.")
            return
        self.title.setText(pair.name if pair else bundles[0].title)
        header = ["", "Value"]
        rows = [[c.heading.replace(" mm²/s", ""), *map(c.text, bundles)] for c in columns]
        if pair:
            header = ["", "Left", "Right", "Asym."]
            asymmetries = {key: asymmetry for key, _, _, asymmetry in pair.figures()}
            for cells, own in zip(rows, columns, strict=True):
                cells.append(asymmetry_text(asymmetries[own.key]))
        self.figures.set_rows(header, rows)
        plotted = next((c for c in columns if c.map and c.map == self.map.currentData()), None)
        self.profile.setVisible(bool(plotted and bundles[0].profile))
        if plotted and bundles[0].profile:
            self._draw(bundles, plotted)

    def _draw(self, bundles: list[BundleMeasures], plotted: Column) -> None:
        from fibseg_napari.panels.profile_plot import draw_profiles  # slow to import

        assert self.measured is not None
        comparison, labels = self.measured.comparison, self.measured.labels
        key = "Mean and SD" + ("; left is solid, right is dashed." if len(bundles) > 1 else ".")
        self.axes.clear()
        self.axes.set(facecolor="none", visible=True)
        if comparison is not None:  # each side has its own band, so only the chosen one is drawn
            chosen = [labels.get(id_) for id_ in self.workspace.view.current]
            bundles = [next(bundle for bundle in bundles if bundle.label in chosen)]
            key = self._draw_band(comparison, bundles[0], plotted)
        draw_profiles(self.axes, bundles, plotted, ink=INK)
        self.key.setText(key)
        self.key.setToolTip(tip(comparison.summary if comparison else ""))
        self.plot.draw_idle()

    def _draw_band(self, comparison: "Comparison", bundle: BundleMeasures, plotted: Column) -> str:
        if (band := comparison.band(bundle, plotted.map)) is None:
            return sentence(comparison.left_out.get(bundle.title, "the controls have no such map"))
        x = np.linspace(0, 100, len(band.low))
        low, high = band.low * plotted.scale, band.high * plotted.scale
        self.axes.fill_between(x, low, high, color=INK, alpha=0.22, linewidth=0)
        for first, last, _ in band.stretches:
            self.axes.axvspan(x[first] - 0.5, x[last] + 0.5, color=_OUTSIDE, alpha=0.25, lw=0)
        return f"{bundle.title} is {band.text}. The grey band is of {band.controls} controls."


def _measure(case: Segmentation, controls: "Controls | None") -> _Measured:
    import_module("fibseg.results.report.figures")  # here, or the window would wait for it
    measures, comparison, refusal = measure_case(case), None, ""
    try:
        comparison = controls.compare(case, measures) if controls else None
    except InputError as error:
        refusal = str(error)
    return _Measured(measures, {b.id: b.label for b in case.bundles}, comparison, refusal)
