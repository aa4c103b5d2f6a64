"""How the loose fibers are clustered: T, the outlier cutoff and the method."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QLabel, QSlider, QWidget

from fibseg.case import Segmentation
from fibseg.tracts.clustering.settings import METHODS
from fibseg_napari.editing.edits import edit
from fibseg_napari.files.asking import start_folder
from fibseg_napari.panels.plots import INK, new_plot
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets import dialogs
from fibseg_napari.widgets.controls import (
    button,
    choice,
    fill,
    fill_with,
    narrow,
    number_box,
    row,
    set_quietly,
    tip,
)

_METHODS = {name: declared.title.capitalize() for name, declared in METHODS.items()}
_DISTANCES = {"mean": "Mean MCPD", "min": "Smaller MCPD", "max": "Larger MCPD"}
_STEPS_A_MM = 10


class _Offered(NamedTuple):
    threshold: float
    limits: tuple[float, float]
    options: dict[str, dict[str, str]]
    chosen: dict[str, Any]


class ClusteringPage(QWidget):
    """The bundles follow the slider when it is let go, so that a drag is one step to undo."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.slider = QSlider(Qt.Orientation.Horizontal, tracking=False, pageStep=_STEPS_A_MM)
        self.slider.setToolTip(tip("Lower gives finer loose bundles. Tracts stay as they are"))
        self.slider.wheelEvent = lambda event: event.ignore()
        self.threshold = number_box(1, 0.01, 999, step=0.5, decimals=2, suffix=" mm")
        self.cutoff = number_box(0, 0, 99.99, step=0.1, decimals=2, suffix=" %")
        self.cutoff.setToolTip(tip("A cluster below this share of all fibers is outliers"))
        self.cutoff_count = QLabel()
        self.choices = {
            name: narrow(choice({}, partial(self._set, name), name.capitalize()))
            for name in ("method", "distance", "consensus")
        }
        self.save = button("Save settings…", self._save, "A TOML file for fibseg batch")
        self.plot, self.axes = new_plot(130, (0.12, 0.16, 0.86, 0.8))
        self.plot.setToolTip(tip("The clusters at each T, without links. Click to set T"))
        fill_with(
            self,
            row(QLabel("Threshold T"), self.slider, self.threshold),
            self.plot,
            row(QLabel("Outlier cutoff"), self.cutoff, self.cutoff_count, None, self.save),
            row(*self.choices.values()),
            None,
        )
        self.slider.sliderMoved.connect(lambda n: set_quietly(self.threshold, n / _STEPS_A_MM))
        self.slider.valueChanged.connect(lambda n: self._set("threshold", n / _STEPS_A_MM))
        self.threshold.valueChanged.connect(lambda value: self._set("threshold", value))
        self.cutoff.valueChanged.connect(lambda percent: self._set("min_size", percent / 100))
        self.plot.mpl_connect("button_press_event", self._take_click)
        workspace.changed.connect(self._refresh)

    def showEvent(self, event: object) -> None:
        self._refresh()

    def _set(self, setting: str, value: object) -> None:
        def done(_: object) -> None:
            if self.workspace.view.alone:  # what changed must be seen
                self.workspace.view.show_all()

        edit(self.workspace, lambda case: setattr(case, setting, value), done, failed=self._refresh)

    def _take_click(self, event: Any) -> None:
        if event.inaxes:
            self._set("threshold", round(float(event.xdata), 1))

    def _refresh(self) -> None:
        workspace, case = self.workspace, self.workspace.segmentation
        if case is None or not self.isVisible():
            return
        share = case.min_size if case.min_size < 1 else case.min_size / len(case.fibers)
        set_quietly(self.cutoff, 100 * share)
        self.cutoff_count.setText(f"{int(np.ceil(share * len(case.fibers) - 1e-9)):,} fibers")
        workspace.compute_on_copy((self, "settings"), _settings_of, self._show_settings)
        workspace.compute_on_copy(
            (self, "curve"), lambda c: (c.threshold, *c.threshold_curve()), self._draw
        )

    def _show_settings(self, settings: _Offered) -> None:
        low, high = (round(limit * _STEPS_A_MM) for limit in settings.limits)
        with QSignalBlocker(self.slider):
            self.slider.setRange(max(low, 1), high)
            self.slider.setValue(round(settings.threshold * _STEPS_A_MM))
        set_quietly(self.threshold, settings.threshold)
        for name, box in self.choices.items():
            fill(box, settings.options[name], settings.chosen[name])
            box.setVisible(bool(settings.options[name]))

    def _draw(self, curve: tuple[float, np.ndarray, np.ndarray, np.ndarray]) -> None:
        (threshold, thresholds, found, accepted), axes = curve, self.axes
        axes.clear()
        axes.plot(thresholds, found, color="#8d96a5", label="clusters")
        axes.plot(thresholds, accepted, color="#4cc9f0", label="above the cutoff")
        axes.axvline(threshold, color="#ffe14d", linewidth=1)
        axes.set_yscale("symlog", linthresh=1, linscale=0.3)
        axes.set(visible=True, facecolor="none", ylim=(0, None), xmargin=0)
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_major_formatter("{x:g} mm")
        axes.locator_params(axis="x", nbins=5)
        axes.tick_params(colors=INK, labelsize=7)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(INK)
        axes.legend(frameon=False, fontsize=8, labelcolor=INK, loc="upper right")
        self.plot.draw_idle()

    def _save(self) -> None:
        proposal = start_folder(self.workspace) / "settings.toml"
        if not (path := dialogs.file_to_save("Save the settings", proposal, "Settings")):
            return

        def save(case: Segmentation) -> None:
            from fibseg.study.settings import save_settings  # slow to import

            save_settings(path, tracking=case.provenance.tracking or {}, segmentation=case.settings)

        edit(self.workspace, save, f"Saved as {path}")


def _settings_of(case: Segmentation) -> _Offered:
    from fibseg import ensemble  # slow to import

    functions = {name: name for name in ensemble.methods()} if case.method == "ensemble" else {}
    options = {"method": _METHODS, "distance": _DISTANCES, "consensus": functions}
    return _Offered(case.threshold, case.threshold_range, options, case.settings)
