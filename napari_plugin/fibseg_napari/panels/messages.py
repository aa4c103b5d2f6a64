"""The last message, the progress of the running task, the case's warnings, and the keys."""

from collections.abc import Mapping, Sequence

from qtpy.QtCore import QObject, Qt, QTimer, Signal
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QFormLayout, QLabel, QProgressBar, QSizePolicy, QWidget

from fibseg._base.notes import Kind, Note
from fibseg_napari.state.seeking import Seeker
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets.controls import button, fill_with, named, row, text_label, tip
from fibseg_napari.widgets.keys import Key
from fibseg_napari.widgets.wording import sentence

_QUICK_MS = 300  # a task that ends sooner shows no progress
_BAR_MS = 250
_LONGEST = 220  # characters of a message; the page of warnings has the rest
_SELECTABLE = Qt.TextInteractionFlag.TextSelectableByMouse


class Status(QWidget):
    blocked_changed = Signal()
    said = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.blocked = False  # a long task runs, and the controls wait for it
        self.last = "note", ""
        self.message, self.stage = text_label(), text_label()
        self.message.setTextInteractionFlags(_SELECTABLE)
        self.stage.setWordWrap(False)
        self.stage.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.bar = QProgressBar(textVisible=False)
        self.bar.setFixedWidth(90)
        self.cancel = button("Cancel", self._cancel)
        self.progress = row(self.stage, self.bar, self.cancel)
        self.progress.layout().setStretchFactor(self.stage, 1)
        fill_with(self, self.message, self.progress)
        self._slow = QTimer(self, interval=_QUICK_MS, timeout=self._follow_tasks)
        self._fraction = 0.0
        self._redraw = QTimer(self, interval=_BAR_MS, singleShot=True, timeout=self._show_fraction)
        workspace.said.connect(self._say)
        workspace.opened.connect(lambda: self._say("note", ""))
        workspace.tasks.busy_changed.connect(self._follow_busy)
        workspace.tasks.progressed.connect(self._advance)
        workspace.searches.busy_changed.connect(lambda _: self._follow_tasks())
        workspace.searches.progressed.connect(self._advance_search)
        self.progress.hide()
        self.message.hide()

    def _say(self, kind: str, text: str) -> None:
        text = "\n".join(map(sentence, text.splitlines()))
        self.last = kind, text
        is_long = len(text) > _LONGEST
        self.message.setText(f"{text[: _LONGEST - 30]}… Warnings has it all." if is_long else text)
        self.message.setToolTip(tip(text) if is_long else "")
        named(self.message, kind).setVisible(bool(text))
        self.said.emit()

    def _follow_busy(self, busy: bool) -> None:
        if not busy:
            self._slow.stop()
            self._follow_tasks()
            return
        self._slow.start()
        if self.last[0] == "error":
            self._say("note", "")

    def _follow_tasks(self) -> None:
        self.progress.setVisible(self.workspace.busy or self.workspace.searches.busy)
        if self.blocked != self.workspace.tasks.blocked:
            self.blocked = not self.blocked
            self.blocked_changed.emit()

    def _cancel(self) -> None:
        (self.workspace.tasks if self.workspace.busy else self.workspace.searches).cancel()

    def _advance_search(self, _: str, fraction: float) -> None:
        if not self.workspace.busy:
            self._advance(self.workspace.searches.title, fraction)

    def _advance(self, stage: str, fraction: float) -> None:
        self.stage.setText(stage)
        self._fraction = fraction
        if not self._redraw.isActive():
            self._redraw.start()

    def _show_fraction(self) -> None:
        """Each new value repaints the whole window, as a bar that sweeps would all the time."""
        self.bar.setValue(int(100 * self._fraction))


class Warnings(QObject):
    """The case's warnings as of its last change. One of a new kind is also said at once."""

    changed = Signal()

    def __init__(self, workspace: Workspace, status: Status) -> None:
        super().__init__(workspace)
        self.workspace, self._status = workspace, status
        self.messages: list[str] = []
        self._is_first = True
        workspace.opened.connect(self._start_over)
        self._seeker = Seeker.of(workspace)
        for signal in (workspace.changed, workspace.case_edited, self._seeker.changed):
            signal.connect(
                lambda: workspace.compute_on_copy(self, lambda case: case.warnings, self._take)
            )

    def _start_over(self) -> None:
        self.messages, self._is_first = [], True
        self.changed.emit()

    def _take(self, messages: list[str]) -> None:
        if self._seeker.is_seeking or self.workspace.view.is_painting:  # it is about to go
            messages = [m for m in messages if Note.of(m).kind != Kind.UNAWARE_SEARCH]
        known = set(map(_cause_of, self.messages))
        new = [message for message in messages if _cause_of(message) not in known]
        if new and not self._is_first:
            self.workspace.warn("\n".join(new))
        elif any(sentence(m) in self._status.last[1] for m in {*self.messages} - {*messages}):
            self.workspace.say("")  # a warning goes with its cause
        self.messages, self._is_first = messages, False
        self.changed.emit()


def _cause_of(message: str) -> object:
    """Return what makes a warning the same as an earlier one, though its list of tracts differs."""
    note = Note.of(message)
    return note.facts.get("status", note) if note.kind == Kind.TRACT_STATUS else note


class WarningsPage(QWidget):
    def __init__(self, warnings: Warnings, status: Status) -> None:
        super().__init__()
        self.warnings, self.status = warnings, status
        self.last, self.text = text_label(), text_label()
        for label in (self.last, self.text):
            label.setTextInteractionFlags(_SELECTABLE)
        fill_with(self, self.last, self.text, None)
        for signal in (warnings.changed, status.said):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        (kind, last), messages = self.status.last, self.warnings.messages
        self.last.setText(last)
        named(self.last, kind).setVisible(len(last) > _LONGEST)
        self.text.setText("\n\n".join(map(sentence, messages)) or "The case has no warnings.")
        named(self.text, "warning" if messages else "hint")


class KeysPage(QWidget):
    def __init__(self, gestures: Mapping[str, str], keys: Sequence[Key]) -> None:
        super().__init__()
        form = QFormLayout(self, verticalSpacing=1)
        form.setContentsMargins(0, 0, 0, 0)
        native = QKeySequence.SequenceFormat.NativeText
        listed = {QKeySequence(k.keys).toString(native): k.meaning for k in keys if k.meaning}
        for name, meaning in {**listed, **gestures}.items():
            form.addRow(QLabel(name, objectName="key"), text_label(meaning))
