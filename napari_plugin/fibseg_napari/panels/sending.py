"""Storing an export's DICOM files in a PACS that the user names."""

from collections import Counter
from pathlib import Path

from platformdirs import user_config_path
from qtpy.QtCore import QSettings
from qtpy.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QLineEdit

from fibseg.io import dicom
from fibseg_napari.files.asking import start_folder
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets import dialogs
from fibseg_napari.widgets.controls import button, row
from fibseg_napari.widgets.wording import counted


class SendDialog(QDialog):
    def __init__(self, folder: Path | None, start: Path) -> None:
        super().__init__(dialogs.window())
        self.setWindowTitle("Send to a PACS")
        self.setMinimumWidth(520)
        self._start = start
        self.folder = QLineEdit(str(folder or ""), placeholderText="An export with DICOM in it")
        self.address = QLineEdit(_settings().value("pacs", ""), placeholderText="AET@HOST:PORT")
        self.calling = QLineEdit(_settings().value("calling", "FIBSEG"))
        browse = button("Choose…", self._browse)
        browse.setAutoDefault(False)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.go = buttons.addButton("Send", QDialogButtonBox.ButtonRole.AcceptRole)
        self.go.setDefault(True)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        form = QFormLayout(self)
        form.addRow("Folder", row(self.folder, browse))
        form.addRow("PACS", self.address)
        form.addRow("Our AE title", self.calling)
        form.addRow(buttons)
        for field in (self.folder, self.address):
            field.textChanged.connect(self._enable)
        self._enable()
        self.address.setFocus()

    def _enable(self) -> None:
        self.go.setEnabled(all(field.text().strip() for field in (self.folder, self.address)))

    def _browse(self) -> None:
        if folder := dialogs.folder("The folder to send", self._start):
            self.folder.setText(str(folder))


def ask_and_send(workspace: Workspace, exported: Path | None) -> None:
    has_dicom = exported is not None and (exported / "dicom").is_dir()
    dialog = SendDialog(
        exported / "dicom" if exported and has_dicom else None, start_folder(workspace)
    )
    is_accepted = dialog.exec()
    folder, to, calling = (
        f.text().strip() for f in (dialog.folder, dialog.address, dialog.calling)
    )
    dialog.deleteLater()
    if not is_accepted:
        return

    def done(delivery: "dicom.Delivery") -> None:
        for key, value in (("pacs", to), ("calling", calling)):
            _settings().setValue(key, value)
        stored = f"{to} stored {counted(len(delivery.stored), 'file')}"
        if not delivery.refused:
            workspace.say(stored)
            return
        causes = Counter((file.parent.name, why) for file, why in delivery.refused.items())
        lines = [f"{kind}: {counted(n, 'file')}: {why}" for (kind, why), n in causes.items()]
        workspace.refuse("\n".join([f"{stored}, but not {len(delivery.refused):,}:", *lines]))

    workspace.run("Sending", lambda: dicom.send(folder, to, calling=calling), done)


def _settings() -> QSettings:
    return QSettings(str(user_config_path("fibseg") / "app.ini"), QSettings.Format.IniFormat)
