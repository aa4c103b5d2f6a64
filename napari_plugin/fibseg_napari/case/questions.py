"""The dialogs of this package."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QFileDialog, QMainWindow, QMessageBox, QWidget

Role: TypeAlias = QMessageBox.ButtonRole


def window() -> QWidget | None:
    """Return the parent for a dialog. At the start, the window may not be active yet."""
    shown = (
        w for w in QApplication.topLevelWidgets() if isinstance(w, QMainWindow) and w.isVisible()
    )
    return QApplication.activeWindow() or next(shown, None)


def question(text: str, more: str, answers: Mapping[str, Role]) -> QMessageBox:
    """Return a box whose first answer is the default. Escape gives the one that rejects."""
    box = QMessageBox(QMessageBox.Icon.Question, "fibseg", text, parent=window())
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setInformativeText(more)
    buttons = [box.addButton(label, role) for label, role in answers.items()]
    box.setDefaultButton(buttons[0])
    box.finished.connect(box.deleteLater)
    return box


def answer_of(box: QMessageBox) -> Role:
    clicked = box.clickedButton()
    return Role.RejectRole if clicked is None else box.buttonRole(clicked)


def ask(text: str, more: str, answers: Mapping[str, Role]) -> Role:
    box = question(text, more, {**answers, "Cancel": Role.RejectRole})
    box.exec()
    return answer_of(box)


def file_to_open(title: str, start: Path, kinds: str) -> Path | None:
    name, _ = QFileDialog.getOpenFileName(window(), title, str(start), kinds)
    return Path(name) if name else None


def file_to_save(title: str, proposal: Path, kind: str) -> Path | None:
    """Ask for a name with the proposal's suffix; the dialog asks before replacing a file."""
    suffix = proposal.suffix
    dialog = QFileDialog(window(), title, str(proposal.parent), f"{kind} (*{suffix})")
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suffix[1:])
    dialog.selectFile(proposal.name)
    chosen = Path(dialog.selectedFiles()[0]) if dialog.exec() else None
    dialog.deleteLater()
    if chosen is None or chosen.suffix.lower() == suffix:
        return chosen
    chosen = chosen.with_name(chosen.name + suffix)  # Qt takes the 2 of "visit.2" for a suffix
    replaces = {"Replace": Role.DestructiveRole}
    if chosen.exists() and ask(f"{chosen.name} exists.", "", replaces) == Role.RejectRole:
        return None
    return chosen


def folder(title: str, start: Path) -> Path | None:
    name = QFileDialog.getExistingDirectory(window(), title, str(start))
    return Path(name) if name else None
