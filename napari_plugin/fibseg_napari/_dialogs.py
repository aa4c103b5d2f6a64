"""The questions that the app asks."""

from collections.abc import Mapping
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QFileDialog, QMessageBox, QWidget

from fibseg.io import images, tractograms

CANCEL = "cancel"


def ask_files(parent: QWidget, start: Path | None) -> list[Path]:
    patterns = " ".join(f"*{end}" for end in (".fibseg", *images.SUFFIXES, *tractograms.SUFFIXES))
    names, _ = QFileDialog.getOpenFileNames(
        parent,
        "Open a scan, a tractogram, a case or an image",
        str(start.parent) if start else "",
        f"Scans, tractograms, cases and images ({patterns});;All files (*)",
    )
    return [Path(name) for name in names]


def ask_space(path: Path) -> str | None:
    """Return "ras", "lps", None where the user does not know, or `CANCEL`."""
    return _ask(
        f"{path.name} does not say which side is left.",
        "Its coordinates are either RAS or LPS, and the wrong choice swaps left with right and "
        "front with back. Ask whoever made the file, or check the fibers against the anatomy. If "
        "you do not know, the sides are shown as “?”.",
        {"RAS": "ras", "LPS": "lps", "I do not know": None},
    )


def ask_sample(message: str, count: int) -> bool:
    cause = message.split("; take a sample")[0]
    return _ask(cause, "", {f"Open {count:,} of its fibers, drawn at random": "yes"}) == "yes"


def ask_drop_links(message: str) -> bool:
    return _ask(message, "", {"Remove these links and merge": "yes"}) == "yes"


def _ask(text: str, more: str, answers: Mapping[str, str | None]) -> str | None:
    box = QMessageBox(QMessageBox.Icon.Question, "fibseg", text, parent=QApplication.activeWindow())
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setInformativeText(more)
    for label in answers:
        box.addButton(label, QMessageBox.ButtonRole.ActionRole)
    box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))
    box.exec()
    box.deleteLater()
    return answers.get(box.clickedButton().text(), CANCEL)
