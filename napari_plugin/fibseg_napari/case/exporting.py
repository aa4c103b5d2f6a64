"""The export dialog. Each export gets a new folder, so that no earlier file is mixed in."""

import os
from collections.abc import Callable
from itertools import count
from pathlib import Path

from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QLineEdit,
)

from fibseg.case import Bundle
from fibseg.io.atomic import staged_folder
from fibseg.io.tables import safe_file_name
from fibseg.workflow.exports import write_exports
from fibseg.workflow.kinds import FORMATS
from fibseg_napari import _dialogs
from fibseg_napari._roles import title_of
from fibseg_napari.case.saving import Keeper
from fibseg_napari.panels.parts import button, choice, column, row, text_label

_FOR_THE_CASE = {
    "report": "Report (report.html)",
    "tables": "Measures, profiles and labels (CSV)",
    "case": "Case file with its images, for a colleague",
    "picture": "Picture of the 3D view",
    "links": "Links (CSV)",
}
_FOR_EACH_BUNDLE = {"mask": "Mask (NIfTI)", "density": "Density map (NIfTI)"}
_USUAL = ("report", "tables", "case", "picture", "trx")


class ExportDialog(QDialog):
    def __init__(self, keeper: Keeper) -> None:
        super().__init__(_dialogs.window())
        self.setWindowTitle("Export")
        self.setMinimumWidth(500)
        self.workspace = workspace = keeper.workspace
        seg = workspace.segmentation
        assert seg is not None
        self.segmentation = seg
        self.groups: dict[str, list[Bundle]] = {
            "Named": [bundle for bundle in seg.bundles if bundle.name],
            "All": list(seg.bundles),
            "Chosen": workspace.current_bundles,
        }
        scopes = {
            key: f"{key} bundles ({len(group)})"
            for key, group in self.groups.items()
            if group or key == "All"
        }
        self.name = QLineEdit(seg.name)
        self.place = QLineEdit(str(keeper.folder))
        self.scope = choice(scopes, lambda _: None, "These get files, and lead the report")
        titles = _FOR_THE_CASE | _FOR_EACH_BUNDLE | {suffix: f".{suffix}" for suffix in FORMATS}
        self.kinds = {kind: QCheckBox(text) for kind, text in titles.items()}
        for kind in _USUAL:
            self.kinds[kind].setChecked(True)
        if workspace.take_picture is None:
            self.kinds["picture"].setChecked(False)
            self.kinds["picture"].setEnabled(False)
        self.target = text_label(role="hint")
        self.buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.go = self.buttons.addButton("Export", QDialogButtonBox.ButtonRole.AcceptRole)
        self.go.setDefault(True)
        self._lay_out()
        self.buttons.accepted.connect(self._export)
        self.buttons.rejected.connect(self.reject)
        for changed in (self.name.textChanged, self.place.textChanged):
            changed.connect(self._refresh)
        for box in self.kinds.values():
            box.toggled.connect(self._refresh)
        self._refresh()

    def _lay_out(self) -> None:
        role = self.workspace.view.anatomy_role
        grid = f"the grid of {title_of(role)}" if role else "the tractogram's grid"
        browse = button("Choose…", self._browse)
        browse.setAutoDefault(False)
        form = QFormLayout(self, verticalSpacing=12, horizontalSpacing=14)
        form.setLabelAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignTop)
        form.addRow("Case name", self.name)
        form.addRow("The case", column(*(self.kinds[kind] for kind in _FOR_THE_CASE)))
        form.addRow("Bundles", self.scope)
        form.addRow(
            "For each",
            column(
                row(*(self.kinds[suffix] for suffix in FORMATS), None),
                row(*(self.kinds[kind] for kind in _FOR_EACH_BUNDLE), None),
                text_label(f"Masks and density maps lie on {grid}.", "hint"),
            ),
        )
        form.addRow("Place", column(row(self.place, browse), self.target))
        form.addRow(self.buttons)
        self.setStyleSheet("QLabel#hint { color: #8f98a6; } QPushButton { padding: 4px 12px; }")

    @property
    def folder(self) -> Path:
        name = safe_file_name(f"{self.name.text()} results")
        place = Path(os.path.expanduser(self.place.text()))  # noqa: PTH111 (never raises)
        folders = (place / (name if n == 1 else f"{name}_{n}") for n in count(1))
        return next(folder for folder in folders if not os.path.lexists(folder))

    def _browse(self) -> None:
        if place := _dialogs.folder("Export into", Path(self.place.text())):
            self.place.setText(str(place))

    def _refresh(self) -> None:
        self.target.setText(f"Into a new folder there: {self.folder.name}")
        wanted = any(box.isChecked() for box in self.kinds.values())
        self.go.setEnabled(wanted and bool(self.place.text().strip()))

    def _export(self) -> None:
        workspace, seg, folder = self.workspace, self.segmentation, self.folder
        if (name := self.name.text().strip()) != seg.name:
            seg.name = name
            workspace.case_edited.emit()
        work = self._work(folder)
        self.accept()
        workspace.run("Exporting", work, lambda _: workspace.say(f"Exported to {folder}"))

    def _work(self, folder: Path) -> Callable[[], None]:
        """Take what is needed from the window now; the work runs off its thread."""
        workspace, seg = self.workspace, self.segmentation
        what = [kind for kind, box in self.kinds.items() if box.isChecked()]
        scope = self.scope.currentData()
        bundles = None if scope == "All" else self.groups[scope]
        take = workspace.take_picture
        picture = take() if take and "picture" in what else None
        radiological = workspace.view.radiological

        def work() -> None:
            with staged_folder(folder) as scratch:
                if picture is not None:
                    Image.fromarray(picture).save(scratch / "view.png")
                write_exports(
                    seg,
                    scratch,
                    what,
                    bundles,
                    radiological=radiological,
                )

        return work
