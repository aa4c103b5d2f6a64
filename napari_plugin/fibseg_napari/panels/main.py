"""The main panel: open, click, export. The rest unfolds when wanted."""

from collections.abc import Mapping, Sequence
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QFormLayout, QFrame, QLabel, QProgressBar, QScrollArea, QWidget

from fibseg.data.links import CANNOT, MUST
from fibseg_napari import _dialogs, _samples, case
from fibseg_napari._asking import start_folder
from fibseg_napari._keys import Key
from fibseg_napari._opening import open_paths
from fibseg_napari._review import Review
from fibseg_napari._tasks import later
from fibseg_napari._workspace import Workspace
from fibseg_napari.panels.anatomy import AnatomyPanel
from fibseg_napari.panels.bundles import BundlesPanel
from fibseg_napari.panels.clustering import ClusteringPanel, ThresholdControl
from fibseg_napari.panels.correct import CorrectPanel, LinksPanel
from fibseg_napari.panels.parts import Section, button, column, fill_with, row, text_label
from fibseg_napari.panels.tracking import TrackingPanel
from fibseg_napari.views.painting import Painter


class MainPanel(QWidget):
    def __init__(self, workspace: Workspace, painter: Painter) -> None:
        super().__init__(minimumWidth=340)
        self.workspace, self.review = workspace, (review := Review(workspace))
        self.open = button("Open…", self.choose_files, "A scan, tractogram, case or image (Ctrl+O)")
        self.save = button("Save", self.save_case, "Save the case, to go on later (Ctrl+S)")
        self.export = button("Export…", self.export_results, "Bundles, measures and the report")
        self.sample = button("Try the sample", lambda: _samples.open_phantom(workspace))
        self.title, self.summary = text_label(role="title"), text_label(role="hint")
        self.status = _Status(workspace)
        self.correct, self.bundles = CorrectPanel(review), BundlesPanel(workspace)
        self.threshold, self.clustering = ThresholdControl(workspace), ClusteringPanel(workspace)
        self.links, self.anatomy = LinksPanel(workspace), AnatomyPanel(workspace)
        self.tracking = TrackingPanel(workspace)
        self.warnings = text_label(role="warning")
        self.warnings.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.key_list = QWidget()
        contents = {
            "Warnings": self.warnings,
            "Correct": self.correct,
            "Bundles": column(self.threshold, self.bundles),
            "Clustering": self.clustering,
            "Links": self.links,
            "Anatomy": self.anatomy,
            **dict(case.sections(workspace, painter)),
            "Tracking": self.tracking.native,
            "Keys": self.key_list,
        }
        self.sections = {
            title: Section(title, content, unfolded=title in ("Warnings", "Correct", "Bundles"))
            for title, content in contents.items()
        }
        self.scroller = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self.scroller.setWidget(column(*self.sections.values(), None))
        self.scroller.widget().layout().setContentsMargins(0, 0, 4, 0)
        for section in self.sections.values():
            section.heading.clicked.connect(lambda _=False, s=section: self._bring_into_view(s))
        notice = text_label("Research software, not a medical device.", "hint")
        top = row(self.open, self.save, self.export)
        fill_with(
            self, top, self.title, self.summary, self.sample, self.scroller, self.status, notice
        )
        self.layout().setContentsMargins(6, 2, 4, 2)
        for signal in (workspace.changed, workspace.volumes_changed, workspace.case_edited):
            signal.connect(self._refresh)
        workspace.tasks.busy_changed.connect(self._enable)
        workspace.changed.connect(self._show_warnings)
        self._refresh()
        self._show_warnings()

    def choose_files(self) -> None:
        if not self.workspace.busy:
            start = start_folder(self.workspace)
            open_paths(self.workspace, _dialogs.files_to_open("Open", start, _dialogs.ANYTHING))

    def save_case(self) -> None:
        if self.save.isEnabled():
            case.save_case(self.workspace)

    def export_results(self) -> None:
        case.export_results(self.workspace)

    def unfold(self, title: str) -> None:
        self.sections[title].heading.setChecked(True)
        self._bring_into_view(self.sections[title])

    def keys(self) -> list[Key]:
        review, bundles = self.review, self.bundles
        return [
            Key("M", "Same bundle (must-link)", partial(review.link, MUST)),
            Key("C", "Different bundles (cannot-link)", partial(review.link, CANNOT)),
            Key("N", "Show the next suggested pair, or skip one", review.ask),
            Key("Esc", "Let go of the picked fibers", review.stop),
            Key("Ctrl+Z", "Undo", review.undo),
            Key("Ctrl+Shift+Z", "Redo", review.redo),
            Key("A", "Show the chosen bundles alone", bundles.show_alone),
            Key("H", "Hide the chosen bundles", bundles.hide_chosen),
            Key("S", "Show all", self.workspace.view.show_all),
            Key("F2", "Name the chosen bundle", bundles.rename),
            Key("Ctrl+O", "Open", self.choose_files, always=True),
            Key("Ctrl+S", "Save the case", self.save_case, always=True),
            Key("F1", "This list", partial(self.unfold, "Keys"), always=True),
        ]

    def list_keys(self, gestures: Mapping[str, str], keys: Sequence[Key]) -> None:
        form = QFormLayout(self.key_list, verticalSpacing=2)
        native = QKeySequence.SequenceFormat.NativeText
        listed = {
            QKeySequence(key.keys).toString(native): key.meaning for key in keys if key.meaning
        }
        for name, meaning in {**gestures, **listed}.items():
            form.addRow(QLabel(name, objectName="key"), text_label(meaning))

    def _bring_into_view(self, section: Section) -> None:
        def scroll() -> None:
            self.scroller.ensureVisible(0, section.geometry().bottom(), 0, 0)
            self.scroller.ensureVisible(0, section.y(), 0, 0)

        later(self, scroll, 20)  # once it has its new size

    def _refresh(self) -> None:
        seg = self.workspace.segmentation
        self.title.setText("No case is open" if seg is None else seg.name or "Unnamed case")
        summary = "Open a diffusion scan, a tractogram or a case."
        if seg is not None:
            summary = (
                f"{_counted(len(seg.fibers), 'fiber')} · {_counted(len(seg.bundles), 'bundle')} · "
                f"{(seg.labels < 0).mean():.0%} outliers"
            )
            self.sections["Links"].heading.setText(f"Links ({len(seg.links)})")
        self.summary.setText(summary)
        if self.sample.isHidden() != (seg is not None) or seg is None:  # the first screen
            self.sections["Tracking"].heading.setChecked(seg is None)
        self.sample.setVisible(seg is None)
        for title in self.sections.keys() - {"Warnings", "Tracking", "Keys"}:
            wanted = seg is not None or (title == "Anatomy" and bool(self.workspace.volumes))
            self.sections[title].setVisible(wanted)
        self._enable()

    def _enable(self) -> None:
        idle, has_case = not self.workspace.busy, self.workspace.segmentation is not None
        for title in self.sections.keys() - {"Warnings", "Keys"}:
            self.sections[title].content.setEnabled(idle)
        for widget in (self.open, self.sample):
            widget.setEnabled(idle)
        for widget in (self.save, self.export):
            widget.setEnabled(idle and has_case)

    def _show_warnings(self) -> None:
        seg, section = self.workspace.segmentation, self.sections["Warnings"]
        messages = seg.warnings if seg else []
        self.warnings.setText("\n\n".join(messages))
        section.heading.setText(f"Warnings ({len(messages)})")
        section.setVisible(bool(messages))
        if messages:
            self.unfold("Warnings")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class _Status(QWidget):
    """The last message, and the progress of the running task."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.message, self.stage = text_label(), text_label()
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.bar = QProgressBar(textVisible=False)
        self.cancel = button("Cancel", workspace.tasks.cancel)
        self.progress = column(self.stage, row(self.bar, self.cancel))
        fill_with(self, self.message, self.progress)
        workspace.said.connect(self._say)
        workspace.tasks.busy_changed.connect(self._show_busy)
        workspace.tasks.progressed.connect(self._advance)
        self._show_busy(workspace.busy)
        self._say("note", "")

    def _say(self, kind: str, text: str) -> None:
        self.message.setText(text)
        self.message.setObjectName(kind)
        self.message.style().polish(self.message)
        self.message.setVisible(bool(text))

    def _show_busy(self, busy: bool) -> None:
        self.progress.setVisible(busy)
        if busy:
            self._say("note", "")

    def _advance(self, stage: str, fraction: float) -> None:
        self.stage.setText(stage)
        self.bar.setMaximum(1000 if fraction else 0)
        self.bar.setValue(int(1000 * fraction))
