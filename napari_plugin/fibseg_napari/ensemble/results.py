"""The table of runs, and the measures and plots of the chosen one."""

from collections.abc import Sequence
from typing import Any

from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from napari.utils.theme import get_theme
from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem, QTabWidget

from fibseg.pipeline.ensemble.files import KeptRun
from fibseg.pipeline.ensemble.run import (
    BOUND,
    CLUSTERS,
    ERROR,
    GAP,
    P_VALUE,
    STABILITY,
    SUM,
    format_measure,
)
from fibseg_napari.widgets.controls import column, text_label, tip
from fibseg_napari.widgets.wording import option_title

_COMPARED = {
    "K": CLUSTERS,
    "Stability": STABILITY,
    "p": P_VALUE,
    "Gap %": GAP,
    "Error %": ERROR,
    "Sum": SUM,
    "Bound": BOUND,
}
_MEANINGS = {
    "K": "The number of clusters",
    "Stability": "How firmly the objects belong to their clusters, from 0 to 1",
    "p": "Above 0.05, the clusters are no stronger than in shuffled data",
    "Gap %": "The most by which another result could lower the disagreement with the partitions",
    "Error %": "The objects that lie in another cluster than the truth says",
    "Sum": "The result's disagreement with all the partitions; lower is better",
    "Bound": "No result can have a lower sum than this",
    "ANMI": "The result's mean agreement with the partitions, from 0 to 1",
}
_COLUMNS = ("Run", "Function", *_COMPARED, "ANMI", "Links", "Metric", "Input", "Seconds")


class _Cell(QTableWidgetItem):
    """Sorts numbers by their value."""

    def __init__(self, value: Any) -> None:
        is_text = isinstance(value, str)
        super().__init__("" if value is None else value if is_text else format_measure(value))
        self.order = (value is None, value or ("" if is_text else 0))
        side = Qt.AlignmentFlag.AlignLeft if is_text else Qt.AlignmentFlag.AlignRight
        self.setTextAlignment(side | Qt.AlignmentFlag.AlignVCenter)

    def __lt__(self, other: Any) -> bool:
        return self.order < other.order


def _table(columns: Sequence[str]) -> QTableWidget:
    table = QTableWidget(0, len(columns))
    table.setHorizontalHeaderLabels(list(columns))
    table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
    table.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
    table.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(22)
    table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    return table


class _Plot(FigureCanvasQTAgg):
    def __init__(self) -> None:
        super().__init__(Figure(layout="constrained", facecolor="none"))
        self.setMinimumSize(200, 180)
        self._waiting: tuple[Any, str] | None = None

    def show_plot(self, plot: Any, theme_id: str) -> None:
        """Drawing holds up the window, so it waits until this tab is in front."""
        self._waiting = plot, theme_id
        if self.isVisible():
            self._draw_waiting()

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._draw_waiting()

    def _draw_waiting(self) -> None:
        if self._waiting is None:
            return
        (plot, theme_id), self._waiting = self._waiting, None
        theme = get_theme(theme_id)
        ink = theme.text.as_hex()
        self.figure.clear()
        self.figure.set_facecolor(theme.background.as_hex())
        plot.draw(self.figure.subplots())
        for ax in self.figure.axes:
            ax.set_facecolor("none")
            ax.tick_params(colors=ink, labelsize=8)
            ax.spines[:].set_color(theme.secondary.as_hex())
        for text in self.figure.findobj(Text):
            text.set(color=ink, fontsize=8)
        self.draw_idle()


class Results(QTabWidget):
    chosen = Signal(object)  # a KeptRun

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.viewer = viewer
        self.records: list[KeptRun] = []
        self.runs, self.measures = _table(_COLUMNS), _table(("Measure", "Value"))
        self.runs.horizontalHeader().setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        for place, title in enumerate(_COLUMNS):
            self.runs.horizontalHeaderItem(place).setToolTip(tip(_MEANINGS.get(title, "")))
        self.measures.horizontalHeader().hide()
        self.measures.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.notes = text_label(role="hint")
        self.plots = (_Plot(), _Plot())
        self.addTab(self.runs, "Runs")
        self.addTab(column(self.notes, self.measures), "Measures")
        self.addTab(self.plots[0], "MDS map")
        self.addTab(self.plots[1], "Co-association")
        self.runs.itemSelectionChanged.connect(self._show_current)
        self.runs.cellClicked.connect(lambda *_: self.chosen.emit(self.current))

    @property
    def current(self) -> KeptRun | None:
        rows = self.runs.selectionModel().selectedRows()
        return self.records[self.runs.item(rows[0].row(), 0).order[1] - 1] if rows else None

    def add(self, record: KeptRun) -> None:
        self.records.append(record)
        run, plan = record.run, record.run.plan
        compared = [run.measures.get(name) for name in (*_COMPARED.values(), "ANMI")]
        rest = (len(plan.links), plan.metric, run.problem.name, round(run.seconds, 1))
        cells = [_Cell(value) for value in (len(self.records), plan.method, *compared, *rest)]
        settings = {**plan.generation, **plan.options}
        with QSignalBlocker(self.runs):
            self.runs.setSortingEnabled(False)
            self.runs.insertRow(row := self.runs.rowCount())
            for place, cell in enumerate(cells):
                cell.setToolTip(tip(", ".join(f"{k}={v}" for k, v in settings.items())))
                self.runs.setItem(row, place, cell)
            self.runs.setSortingEnabled(True)
        self.runs.selectRow(cells[0].row())

    def _show_current(self) -> None:
        if (record := self.current) is None:
            return
        run = record.run
        title = f"Run {self.records.index(record) + 1}, {run.plan.method} on {run.problem.name}"
        notes = "; ".join([title, f"distances: {option_title(run.plan.metric)}", *run.notes])
        self.notes.setText(f"{notes}. {run.gap_in_words}".strip())
        self.measures.setRowCount(len(run.measures))
        for row, cells in enumerate(run.measures.items()):
            for place, value in enumerate(cells):
                self.measures.setItem(row, place, _Cell(value))
        for canvas, plot in zip(self.plots, run.plots, strict=True):
            canvas.show_plot(plot, self.viewer.theme)
        self.chosen.emit(record)
