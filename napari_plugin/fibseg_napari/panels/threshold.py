"""The controls of T: a slider with its number, and the plot of the clusters at each T."""

from typing import Any

import numpy as np
from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtWidgets import QLabel, QSlider, QWidget

from fibseg_napari.panels.plots import INK, new_plot
from fibseg_napari.widgets.controls import fill_with, number_box, row, set_quietly, tip

_STEPS_A_MM = 10


class ThresholdSlider(QWidget):
    """T is chosen when the slider is let go, so that a drag is one step to undo."""

    chosen = Signal(float)

    def __init__(self, hint: str) -> None:
        super().__init__(toolTip=tip(hint))
        self.slider = QSlider(Qt.Orientation.Horizontal, tracking=False, pageStep=_STEPS_A_MM)
        self.slider.wheelEvent = lambda event: event.ignore()
        self.box = number_box(1, 0.01, 999, step=0.5, decimals=2, suffix=" mm")
        fill_with(self, row(QLabel("Threshold T"), self.slider, self.box))
        self.slider.sliderMoved.connect(lambda n: set_quietly(self.box, n / _STEPS_A_MM))
        self.slider.valueChanged.connect(lambda n: self.chosen.emit(n / _STEPS_A_MM))
        self.box.valueChanged.connect(self.chosen)

    def show_value(self, threshold: float, limits: tuple[float, float]) -> None:
        low, high = (round(limit * _STEPS_A_MM) for limit in limits)
        with QSignalBlocker(self.slider):
            self.slider.setRange(max(low, 1), high)
            self.slider.setValue(round(threshold * _STEPS_A_MM))
        set_quietly(self.box, threshold)


class ThresholdPlot(QWidget):
    """Its marker moves at once, while its curves may take seconds."""

    chosen = Signal(float)

    def __init__(self) -> None:
        super().__init__(
            toolTip=tip("The clusters at each T, of the fibers in no tract. Click to set T")
        )
        self.canvas, self.axes = new_plot(88, (0.12, 0.2, 0.83, 0.77))
        axes = self.axes
        (self.found,) = axes.plot([], [], color="#8d96a5", label="clusters")
        (self.accepted,) = axes.plot([], [], color="#4cc9f0", label="above the cutoff")
        self.marker = axes.axvline(0, color="#ffe14d", linewidth=1)
        axes.set_yscale("symlog", linthresh=1, linscale=0.3)
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_major_formatter("{x:g} mm")
        axes.locator_params(axis="x", nbins=5)
        axes.tick_params(colors=INK, labelsize=7)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(INK)
        axes.legend(frameon=False, fontsize=8, labelcolor=INK, loc="upper right", ncols=2)
        fill_with(self, self.canvas)
        self.canvas.mpl_connect("button_press_event", self._take_click)

    def show_value(self, threshold: float, limits: tuple[float, float]) -> None:
        self.marker.set_xdata([threshold] * 2)
        self.axes.set(visible=True, xlim=(min(limits[0], threshold), max(limits[1], threshold)))
        self.canvas.draw_idle()

    def show_curves(self, thresholds: np.ndarray, found: np.ndarray, accepted: np.ndarray) -> None:
        self.found.set_data(thresholds, found)
        self.accepted.set_data(thresholds, accepted)
        self.axes.set_ylim(0, 2 * found.max(initial=50))
        self.canvas.draw_idle()

    def clear(self) -> None:
        self.show_curves(*np.zeros((3, 0)))

    def _take_click(self, event: Any) -> None:
        if event.inaxes:
            self.chosen.emit(round(float(event.xdata), 1))
