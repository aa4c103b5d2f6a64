"""The series of a DICOM study, and what each is to be used as."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon, QImage, QPixmap
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QHeaderView,
    QTreeWidget,
    QTreeWidgetItem,
)

from fibseg._base.progress import report
from fibseg.io import dicom
from fibseg_napari.widgets import dialogs
from fibseg_napari.widgets.controls import STYLE, choice, column, fill, fill_with, text_label, tip

SCAN, PART, REVERSE, ANATOMY, LESION = "scan", "part", "reverse", "anatomy", "lesion"

_USES = {
    "": "Not used",
    SCAN: "The scan",
    PART: "Part of the scan",
    REVERSE: "Reversed partner",
    ANATOMY: "Anatomy",
    LESION: "Lesion",
}
_THUMBNAIL = 64


class ListedSeries(NamedTuple):
    """What the dialog shows of a series, which outlasts the study's temporary copies."""

    key: str
    description: str
    kind: str
    size: str
    voxels: str
    b_values: str
    phase: str
    patient: str
    thumbnail: np.ndarray | None
    uses: tuple[str, ...]
    proposed: str


def list_study(path: Path, *, only_for: str = "") -> list[ListedSeries]:
    """List a study. With ``only_for``, it offers only that, for the case that is open."""
    with dicom.open_study(path) as study:
        proposed = _proposal(study, only_for)
        listed = []
        for done, series in enumerate(study.series):
            report("Reading the series", done / len(study.series))
            uses = tuple(use for use in _uses_of(series) if only_for in ("", use))
            listed.append(
                ListedSeries(
                    series.key,
                    series.description,
                    series.kind,
                    series.size,
                    series.voxels,
                    series.b_values,
                    series.phase,
                    str(series.identity),
                    series.thumbnail(),
                    uses,
                    proposed.get(series.key, ""),
                )
            )
        return listed


def _uses_of(series: "dicom.Series") -> tuple[str, ...]:
    if series.kind == "segmentation":
        return (LESION,)
    if series.kind == "diffusion":
        return (SCAN, PART, REVERSE) if series.is_scan or series.is_weighted else (REVERSE, PART)
    return (ANATOMY, REVERSE, PART) if series.kind == "other" else (ANATOMY,)


def _proposal(study: "dicom.Study", only_for: str) -> dict[str, str]:
    named = study.named
    if named and not named.is_scan:
        return {named.key: _uses_of(named)[0]}
    if not only_for and (choice := study.propose()):
        parts = {SCAN: choice.scan, REVERSE: choice.reverse, ANATOMY: choice.anatomy}
        if choice.anatomy and choice.anatomy.study_uid != choice.scan.study_uid:
            del parts[ANATOMY]  # another visit's image may be out of date
        further = {series.key: PART for series in (*choice.parts, *choice.reverse_parts)}
        return further | {series.key: use for use, series in parts.items() if series}
    kinds = {ANATOMY: ("T1", "T2", "FLAIR", "CT"), LESION: ("segmentation",)}
    found = {use: [one.key for one in study.series if one.kind in kinds[use]] for use in kinds}
    return {keys[0]: use for use, keys in found.items() if len(keys) == 1 and only_for in ("", use)}


class SeriesDialog(QDialog):
    def __init__(self, series: list[ListedSeries], *, has_case: bool) -> None:
        super().__init__(dialogs.window())
        self.setWindowTitle("The study's series")
        self.setStyleSheet(STYLE)
        self._has_case = has_case
        self._weighted = {one.key for one in series if SCAN in one.uses}
        self._phases = {one.key: one.phase for one in series}
        patients = list(dict.fromkeys(one.patient for one in series))
        heading = patients[0] if len(patients) == 1 else "Several patients or visits"
        self.table = QTreeWidget(rootIsDecorated=False, iconSize=QSize(_THUMBNAIL, _THUMBNAIL))
        self.table.setHeaderLabels(["", "Series", "Kind", "Size and voxel", "b", "Phase", "Use as"])
        self.table.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self.table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.table.setStyleSheet("QTreeView::item { padding: 2px 6px; }")
        self.uses = {one.key: self._add_row(one, len(patients) > 1) for one in series}
        header = self.table.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)
        self.anonymous = QCheckBox("Anonymous: keep the name, id and date out of the case")
        self.plan = text_label(role="hint")
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.go = buttons.addButton("Open", QDialogButtonBox.ButtonRole.AcceptRole)
        self.go.setDefault(True)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        title = text_label(heading, "title")
        fill_with(self, title, self.table, self.plan, self.anonymous, buttons)
        self.layout().setContentsMargins(12, 10, 12, 10)
        self.layout().setSpacing(8)
        self.resize(860, 190 + (_THUMBNAIL + 6) * min(len(series), 7))
        self._explain()

    def keys_for(self, use: str) -> list[str]:
        return [key for key, box in self.uses.items() if box.currentData() == use]

    def scan_and_partner(self) -> tuple[list[str], str]:
        """Return the keys of the scan's series, and that of its reversed partner or "none"."""
        if not (scan := self.keys_for(SCAN)):
            return [], "none"
        parts, phase = self.keys_for(PART), self._phases[scan[0]]
        opposite = [key for key in parts if phase and self._phases[key] == phase[::-1]]
        return scan + parts, next(iter(self.keys_for(REVERSE) + opposite), "none")

    def _add_row(self, series: ListedSeries, with_patient: bool) -> QComboBox:
        name = f"{series.key}  {series.description}" + f"\n{series.patient}" * with_patient
        size = series.size + f"\n{series.voxels} mm" * bool(series.voxels)
        cells = ["", name, series.kind, size, series.b_values, series.phase, ""]
        item = QTreeWidgetItem(self.table, cells)
        item.setToolTip(1, tip(name))
        item.setSizeHint(0, QSize(_THUMBNAIL + 14, _THUMBNAIL + 6))
        if series.thumbnail is not None:
            grey = np.ascontiguousarray(series.thumbnail)
            height, width = grey.shape
            image = QImage(grey.tobytes(), width, height, width, QImage.Format.Format_Grayscale8)
            item.setIcon(0, QIcon(QPixmap.fromImage(image.copy())))
        box = choice({}, lambda use: self._take(series.key, use))
        fill(box, {use: _USES[use] for use in ("", *series.uses)}, series.proposed)
        box.setMinimumWidth(165)
        cell = column(None, box, None)
        cell.layout().setContentsMargins(0, 0, 10, 0)  # or napari's padding clips the box
        self.table.setItemWidget(item, len(cells) - 1, cell)
        return box

    def _take(self, key: str, use: str) -> None:
        if use in (SCAN, REVERSE):  # there is only one of each
            for other in set(self.keys_for(use)) - {key}:
                self.uses[other].setCurrentIndex(0)
        self._explain()

    def _explain(self) -> None:
        reverse, anatomy, lesion = map(self.keys_for, (REVERSE, ANATOMY, LESION))
        scan, partner = self.scan_and_partner()
        can_add = self._has_case and bool(anatomy or lesion) and not reverse
        if scan:
            tracked = "is tracked" if len(scan) == 1 else "are tracked as one scan"
            corrected = "not corrected, for want of a reversed series"
            if partner != "none":
                corrected = f"corrected with series {partner}"
                corrected += ", which is tracked too" * (partner in self._weighted - {*scan})
            text = f"Series {' and '.join(scan)} {tracked}. Its distortion is {corrected}."
            text += f" Series {' and '.join(anatomy)} is aligned to it." * bool(anatomy)
        elif can_add:
            text = "These are added to the case that is open."
        elif any(box.findData(SCAN) >= 0 for box in self.uses.values()):
            text = "Choose the diffusion scan."
        elif self._has_case:
            text = "Choose what to add to the case that is open."
        else:
            text = "No series is a diffusion scan. Open the scan first, and then add these."
        self.plan.setText(text)
        self.anonymous.setVisible(bool(scan))
        self.go.setText("Add" if can_add and not scan else "Open")
        self.go.setEnabled(bool(scan) or can_add)
