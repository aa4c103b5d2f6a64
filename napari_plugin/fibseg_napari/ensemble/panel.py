"""The panel itself: it gathers the choices, runs them off the GUI thread, and keeps the runs."""

from collections.abc import Callable
from functools import partial
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QApplication,
    QProgressBar,
    QScrollArea,
    QSplitter,
    QWidget,
)

from fibseg._base.errors import InputError
from fibseg.data.links import Links
from fibseg.pipeline.ensemble.fibers import FiberProblem
from fibseg.pipeline.ensemble.files import KeptRun, export_runs
from fibseg.pipeline.ensemble.run import CLUSTERS, Run, RunPlan, run_ensemble
from fibseg_napari.ensemble.canvas import Canvas, recoloring_of, result_layer
from fibseg_napari.ensemble.chooser import InputChooser
from fibseg_napari.ensemble.links import LinkEditor
from fibseg_napari.ensemble.results import Results
from fibseg_napari.ensemble.settings import ConsensusForm, GenerationForm
from fibseg_napari.ensemble.source import Source
from fibseg_napari.files.asking import start_folder
from fibseg_napari.state.tasks import Task, Tasks
from fibseg_napari.state.view_state import Recoloring
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets import dialogs
from fibseg_napari.widgets.controls import (
    STYLE,
    Section,
    button,
    column,
    fill_with,
    row,
    text_label,
)


class EnsemblePanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.viewer = workspace, workspace.viewer
        # A queue of its own: warnings about a table must not end up in a patient's case.
        self.tasks = Tasks(self)
        self.canvas = Canvas(workspace, self)
        self._case_task: Task | None = None
        self._pictures: dict[KeptRun, tuple[object, Layer | Recoloring]] = {}
        self._build()
        self._connect()
        self._follow_tasks()

    def _build(self) -> None:
        self.inputs = InputChooser(self.workspace, self._start)
        self.generation, self.consensus = GenerationForm(), ConsensusForm()
        self.links, self.results = LinkEditor(self.workspace, self.canvas), Results(self.viewer)
        parts = {
            "Input": self.inputs,
            "Generation": self.generation,
            "Consensus": self.consensus,
            "Links": self.links,
        }
        self.sections = {
            title: Section(title, part, unfolded=title != "Generation")
            for title, part in parts.items()
        }
        self.scroll_area = QScrollArea(widgetResizable=True, frameShape=QScrollArea.Shape.NoFrame)
        self.scroll_area.setWidget(column(*self.sections.values(), None))
        self.scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.run_button, self.cancel = button("Run", self.run), button("Cancel", self._cancel)
        self.export = button("Export…", self._export, "The table of runs, with labels and plots")
        self.adopt = button(
            "Use for the case", self._adopt, "Cluster the case with this run's consensus function"
        )
        self.progress = QProgressBar(maximum=100)
        self.messages = {kind: text_label(role=kind) for kind in ("error", "warning", "note")}
        splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        splitter.addWidget(self.scroll_area)
        actions = row(self.run_button, self.cancel, self.adopt, self.export)
        splitter.addWidget(column(actions, self.progress, *self.messages.values(), self.results))
        splitter.setSizes([480, 380])
        fill_with(self, splitter)
        self.setStyleSheet(STYLE)
        self._say("note", "")

    def _connect(self) -> None:
        self.inputs.changed.connect(self._follow_input)
        self.inputs.kind.activated.connect(lambda: self._say("note", ""))
        self.links.said.connect(self._say)
        self.results.chosen.connect(self._show_record)
        self.tasks.busy_changed.connect(self._follow_tasks)
        self.tasks.progressed.connect(self._show_progress)
        self.tasks.warned.connect(self._warn)
        self.tasks.failed.connect(partial(self._say, "error"))
        self.tasks.cancelled.connect(partial(self._say, "note"))
        self.workspace.tasks.progressed.connect(self._show_progress)
        for ending in (self.workspace.closing, QApplication.instance().aboutToQuit):
            ending.connect(self.tasks.shut_down)

    def _follow_input(self, source: Source | None, is_new: bool) -> None:
        self.canvas.show_source(source, is_new=is_new)
        self.links.suit(source, is_new=is_new)
        self.generation.suit(source)
        self.consensus.suit(source)
        self._follow_tasks()

    # Running

    @property
    def busy(self) -> bool:
        return self.tasks.busy or self._case_task is not None

    def run(self) -> None:
        self._say("note", "")
        self.inputs.refresh()
        source, uses_links = self.inputs.source, self.links.used.isChecked()
        try:
            if source is None:
                raise InputError(self.inputs.about.text())
            links = self.links.links if uses_links else Links()
            plan = self.consensus.plan(generation=self.generation.values(), links=links)
        except InputError as error:
            self._say("error", str(error))
            return
        if source.problem is None:
            assert self.workspace.segmentation is not None
            members = partial(FiberProblem.of, self.workspace.segmentation)
            then = partial(self._run_on_fibers, plan, self.inputs.key)
            self._start_on_case("Clustering the fibers in many ways", members, then)
        else:
            work = partial(run_ensemble, source.problem, plan)
            self.tasks.add(Task("Combining", work, partial(self._keep, source, self.inputs.key)))

    def _run_on_fibers(self, plan: RunPlan, key: object, fibers: FiberProblem) -> None:
        self.generation.members.offer(dict.fromkeys(fibers.members.names, True))
        work = partial(fibers.run, plan, self.generation.members.ticked())

        def keep(record: KeptRun) -> None:
            self._add(record, key, partial(recoloring_of, fibers.fibers, record.labels))

        self.tasks.add(Task("Combining", work, keep))

    def _keep(self, source: Source, key: object, run: Run) -> None:
        record = KeptRun(run, run.labels, source.file_like())
        self._add(record, key, partial(result_layer, source, run.labels, columns=run.columns))

    def _add(self, record: KeptRun, key: object, draw: Callable[[str], Layer | Recoloring]) -> None:
        number, measures = len(self.results.records) + 1, record.run.measures
        self._pictures[record] = key, draw(f"Run {number}: {record.run.plan.method}")
        self.results.add(record)
        self._say("note", f"Run {number}: {measures[CLUSTERS]} clusters. {record.run.gap_in_words}")

    def _show_record(self, record: KeptRun | None) -> None:
        if record is not None:
            key, picture = self._pictures[record]
            if isinstance(picture, Recoloring):
                self.canvas.show_recoloring(picture)
            else:
                self.canvas.show_alone(picture, fit=key != self.inputs.key)
            # Clicks and links concern the input, so they rest while another input's run is shown.
            self.canvas.source = self.inputs.source if key == self.inputs.key else None
            self.canvas.set_marks_visible(key == self.inputs.key)
            self._follow_tasks()

    def _adopt(self) -> None:
        record, seg = self.results.current, self.workspace.segmentation
        assert record is not None and seg is not None
        method = record.run.plan.method

        def adopt() -> None:
            with seg.step(f"Ensemble with {method}"):
                seg.method = "ensemble"
                seg.consensus = method

        self.canvas.show_recoloring(None)
        note = f"The case is now clustered by an ensemble, with {method}; T sets how finely."
        self._start_on_case("Clustering the case", adopt, lambda _: self._say("note", note))

    def _export(self) -> None:
        proposal = start_folder(self.workspace) / "runs.csv"
        if path := dialogs.file_to_save("Export the runs", proposal, "Tables"):
            work = partial(export_runs, list(self.results.records), path)
            self._start("Exporting", work, lambda to: self._say("note", f"Wrote {path} and {to}."))

    def _start(self, title: str, work: Callable[[], Any], done: Callable[[Any], object]) -> None:
        self._say("note", "")
        self.tasks.add(Task(title, work, done))

    def _start_on_case(
        self, title: str, work: Callable[[], Any], done: Callable[[Any], object]
    ) -> None:
        """Work that touches the open case waits in the queue that all panels share."""

        def end(then: Callable[[Any], object], outcome: Any) -> None:
            self._case_task = None
            then(outcome)
            self._follow_tasks()

        def failed(message: str) -> None:
            self._say("note" if task.cancelled else "error", message)

        self._say("note", "")
        task = self.workspace.run(title, work, partial(end, done), partial(end, failed))
        self._case_task = task
        self._follow_tasks()

    def _cancel(self) -> None:
        self.tasks.cancel()
        if self._case_task is not None:
            self._case_task.cancel()

    # What is shown

    def _follow_tasks(self) -> None:
        busy, record = self.busy, self.results.current
        self.run_button.setVisible(not busy)
        self.cancel.setVisible(busy)
        self.progress.setVisible(busy)
        self.export.setEnabled(bool(self.results.records) and not busy)
        seg = self.workspace.segmentation
        self.adopt.setVisible(record is not None and self._pictures[record][0] is seg is not None)
        self.adopt.setEnabled(not busy)

    def _show_progress(self, stage: str, fraction: float) -> None:
        self.progress.setFormat(stage)
        self.progress.setValue(round(100 * fraction))

    def _say(self, kind: str, text: str) -> None:
        for name, label in self.messages.items():
            label.setText(_in_our_words(text) if name == kind else "")
            label.setVisible(bool(label.text()))

    def _warn(self, text: str) -> None:
        label = self.messages["warning"]
        label.setText(f"{label.text()}\n{_in_our_words(text)}".strip())
        label.show()


def _in_our_words(message: str) -> str:
    """Name the panel's fields where the engine names keywords and flags."""
    for theirs, ours in {
        "n_clusters": "Clusters",
        "max_clusters": "K to",
    }.items():
        message = message.replace(theirs, ours)
    return message
