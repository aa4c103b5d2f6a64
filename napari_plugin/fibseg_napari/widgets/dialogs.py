"""The questions that the app asks, and its file dialogs."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QApplication,
    QFileDialog,
    QInputDialog,
    QMainWindow,
    QMessageBox,
    QWidget,
)

from fibseg.io import images, tractograms
from fibseg.io.case import SUFFIX


def _filter(title: str, *suffixes: str) -> str:
    return f"{title} ({' '.join(f'*{suffix}' for suffix in suffixes)});;All files (*)"


_DICOM = (".zip", ".dcm", "DICOMDIR")
IMAGES = _filter("Images", *images.SUFFIXES, *_DICOM)
CASES = _filter("Cases", SUFFIX)
ANYTHING = _filter(
    "Studies, scans, tractograms, cases and images",
    SUFFIX,
    *_DICOM,
    *images.SUFFIXES,
    *tractograms.SUFFIXES,
)


def window() -> QWidget | None:
    """Return the parent for a dialog. At the start, the window may not be active yet."""
    shown = (
        w for w in QApplication.topLevelWidgets() if isinstance(w, QMainWindow) and w.isVisible()
    )
    return QApplication.activeWindow() or next(shown, None)


def question(text: str, more: str, answers: Sequence[str], way_out: str = "Cancel") -> QMessageBox:
    """Return a box with a button for each answer. Escape and Enter both take the way out."""
    box = QMessageBox(QMessageBox.Icon.Question, "fibseg", text, parent=window())
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setInformativeText(more)
    for answer in answers:
        made = box.addButton(answer.replace("&", "&&"), QMessageBox.ButtonRole.ActionRole)
        made.setProperty("answer", answer)
    box.setDefaultButton(box.addButton(way_out, QMessageBox.ButtonRole.RejectRole))
    box.finished.connect(box.deleteLater)
    return box


def answer_of(box: QMessageBox) -> str | None:
    clicked = box.clickedButton()
    return None if clicked is None else clicked.property("answer")


def ask(text: str, more: str, answers: Sequence[str], way_out: str = "Cancel") -> str | None:
    """Return the answer that was chosen, or None."""
    box = question(text, more, answers, way_out)
    box.exec()
    return answer_of(box)


def text(label: str, proposal: str) -> str:
    """Return the line that was typed, which is empty after Cancel."""
    typed, is_accepted = QInputDialog.getText(window(), "fibseg", label, text=proposal)
    return typed.strip() if is_accepted else ""


def number(label: str) -> float | None:
    """Return the number that was typed, with a decimal point or comma, or None after Cancel."""
    while typed := text(label, ""):
        with suppress(ValueError):
            if math.isfinite(value := float(typed.replace(",", "."))):
                return value
        label = "Give a number, such as 3.1:"
    return None


def files_to_open(title: str, start: Path, kinds: str) -> list[Path]:
    names, _ = QFileDialog.getOpenFileNames(window(), title, str(start), kinds)
    return [Path(name) for name in names]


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
    if chosen.exists() and not ask(f"{chosen.name} exists.", "", ["Replace"]):
        return None
    return chosen


def folder(title: str, start: Path) -> Path | None:
    name = QFileDialog.getExistingDirectory(window(), title, str(start))
    return Path(name) if name else None
