"""T, the outlier cutoff and the method, with the plot of clusters against T."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter
from qtpy.QtCore import QSignalBlocker, Qt, QTimer
from qtpy.QtWidgets import QDoubleSpinBox, QFormLayout, QLabel, QSlider, QWidget

from fibseg import ensemble
from fibseg.case import Segmentation
from fibseg.tracts.clustering.settings import USUAL_CONSENSUS
from fibseg_napari._workspace import Workspace
from fibseg_napari.panels.parts import choice, fill, fill_with, row, tip

_METHODS = {"average": "Average linkage", "single": "Single linkage", "ensemble": "Ensemble"}
_DISTANCES = {"mean": "Mean of both ways", "min": "Smaller of both", "max": "Larger of both"}
_INSTANT_CONSENSUS = (None, USUAL_CONSENSUS)  # the others may take seconds for each T
_STEPS_A_MM = 10
_REPLOT_MS = 100
_INK = "#b8bfca"


def _set(workspace: Workspace, setting: str, value: object) -> bool:
    seg = workspace.segmentation
    if seg is None:
        return False
    if setting == "threshold" and seg.consensus not in _INSTANT_CONSENSUS and not workspace.busy:
        workspace.run("Clustering", lambda: setattr(seg, setting, value))
        return False  # so far
    return workspace.act(lambda: setattr(seg, setting, value))


def _basis_of(seg: Segmentation) -> tuple[object, ...]:
    """Return all that the curve of clusters against T depends on, but for the cutoff."""
    return seg.fibers, seg.method, seg.distance, seg.consensus


class ThresholdControl(QWidget):
    """A slider for T. The bundles follow when it is let go, so that a drag is one step to undo."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(
            toolTip=tip("Threshold T: lower gives finer bundles, higher gives coarser")
        )
        self.workspace = workspace
        self.slider = QSlider(Qt.Orientation.Horizontal, tracking=False, pageStep=_STEPS_A_MM)
        self.number = QDoubleSpinBox(suffix=" mm", decimals=2, keyboardTracking=False)
        self.number.setRange(0.01, 999)
        self.number.setSingleStep(0.5)
        for control in (self.slider, self.number):
            control.wheelEvent = lambda event: event.ignore()
        fill_with(self, row(QLabel("Threshold T"), self.slider, self.number))
        self.slider.sliderMoved.connect(lambda steps: self._show(steps / _STEPS_A_MM))
        self.slider.valueChanged.connect(lambda steps: self._apply(steps / _STEPS_A_MM))
        self.number.valueChanged.connect(self._apply)
        workspace.changed.connect(self._refresh)
        self._refresh()

    def _apply(self, threshold: float) -> None:
        if not _set(self.workspace, "threshold", threshold):
            self._refresh()

    def _show(self, threshold: float) -> None:
        with QSignalBlocker(self.number):
            self.number.setValue(threshold)

    def _refresh(self) -> None:
        if (seg := self.workspace.segmentation) is not None:
            low, high = (round(limit * _STEPS_A_MM) for limit in seg.threshold_range)
            with QSignalBlocker(self.slider):
                self.slider.setRange(max(low, 1), high)
                self.slider.setValue(round(seg.threshold * _STEPS_A_MM))
            self._show(seg.threshold)


class ClusteringPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.cutoff = QDoubleSpinBox(suffix=" %", decimals=2, keyboardTracking=False)
        self.cutoff.setRange(0, 99.99)
        self.cutoff.setSingleStep(0.1)
        self.cutoff.setToolTip(tip("A cluster below this share of all fibers is outliers"))
        self.cutoff_count = QLabel()
        self.choices = {
            name: choice(options, partial(self._recluster, name))
            for name, options in (("method", _METHODS), ("distance", _DISTANCES), ("consensus", {}))
        }
        self.plot = FigureCanvasQTAgg(Figure(layout="constrained", facecolor="#1b1e24"))
        self.plot.setFixedHeight(170)
        self.plot.setToolTip(tip("Click to set T"))
        self.plot.wheelEvent = lambda event: event.ignore()  # type: ignore[method-assign]
        self.axes = self.plot.figure.add_subplot(visible=False)
        self.form = QFormLayout(self)
        self.form.setContentsMargins(0, 0, 0, 0)
        self.form.addRow(self.plot)
        self.form.addRow("Outlier cutoff", row(self.cutoff, self.cutoff_count))
        for name, box in self.choices.items():
            self.form.addRow(name.capitalize(), box)
        self._prepared: tuple[object, ...] = ()
        self._replot = QTimer(self, singleShot=True, timeout=self._draw)
        self.cutoff.valueChanged.connect(self._set_cutoff)
        self.plot.mpl_connect("button_press_event", self._set_threshold)
        workspace.changed.connect(self._refresh)
        self._refresh()

    def showEvent(self, event: object) -> None:
        self._refresh()

    def _set_cutoff(self, percent: float) -> None:
        if not _set(self.workspace, "min_size", percent / 100):
            self._refresh()

    def _set_threshold(self, event: Any) -> None:
        if event.inaxes:
            _set(self.workspace, "threshold", round(float(event.xdata), 1))

    def _recluster(self, setting: str, value: str) -> None:
        seg = self.workspace.segmentation
        if seg is not None and seg.settings[setting] != value:
            self.workspace.run(
                "Clustering", lambda: setattr(seg, setting, value), failed=lambda _: self._refresh()
            )

    def _refresh(self) -> None:
        seg = self.workspace.segmentation
        if seg is None or not self.isVisible():
            return
        share = seg.min_size if seg.min_size < 1 else seg.min_size / len(seg.fibers)
        with QSignalBlocker(self.cutoff):
            self.cutoff.setValue(100 * share)
        self.cutoff_count.setText(f"{int(np.ceil(share * len(seg.fibers) - 1e-9)):,} fibers")
        fill(self.choices["method"], _METHODS, seg.method)
        fill(self.choices["distance"], _DISTANCES, seg.distance)
        self.form.setRowVisible(self.choices["consensus"], seg.method == "ensemble")
        if seg.method == "ensemble":
            fill(self.choices["consensus"], {m: m for m in ensemble.methods()}, seg.consensus)
        self._replot.start(_REPLOT_MS)

    def _ready(self, basis: tuple[object, ...]) -> None:
        self._prepared = basis
        self._replot.start(0)

    def _draw(self) -> None:
        seg, axes = self.workspace.segmentation, self.axes
        if self.workspace.busy:
            self._replot.start(_REPLOT_MS)
        elif seg is not None and (basis := _basis_of(seg)) != self._prepared:
            # The first curve of a method tries every T, which takes seconds on a whole brain.
            axes.set_visible(False)
            self.plot.draw()
            self.workspace.run(
                "Trying thresholds", seg.threshold_curve, lambda _: self._ready(basis)
            )
        elif seg is not None:
            thresholds, found, accepted = seg.threshold_curve()
            axes.clear()
            axes.plot(thresholds, found, color="#8d96a5", label="found")
            axes.plot(thresholds, accepted, color="#4cc9f0", label="accepted")
            axes.axvline(seg.threshold, color="#ffe14d", linewidth=1)
            axes.set_yscale("symlog", linthresh=1, linscale=0.3)
            axes.set(visible=True, facecolor="none", ylim=(0, None), xmargin=0)
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
            axes.set_xlabel("T (mm)", color=_INK, fontsize=8, labelpad=1)
            axes.set_ylabel("clusters", color=_INK, fontsize=8, labelpad=1)
            axes.tick_params(colors=_INK, labelsize=7)
            axes.spines[["top", "right"]].set_visible(False)
            axes.spines[["left", "bottom"]].set_color(_INK)
            axes.legend(frameon=False, fontsize=8, labelcolor=_INK, loc="upper right")
            self.plot.draw()
