"""Getting the atlas: by a download that the user asks for, or from a folder."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QWidget

from fibseg._base.errors import InputError
from fibseg.tracts.atlas import files
from fibseg_napari.files.asking import start_folder
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets import dialogs
from fibseg_napari.widgets.controls import button, fill_with, row, text_label
from fibseg_napari.widgets.wording import sentence


class AtlasBox(QWidget):
    """Credits the atlas that is in use, or says that there is none and offers it."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.has_atlas = False
        self.text = text_label(role="hint")
        self.download = button(
            f"Download it ({files.DOWNLOAD_MB} MB)",
            lambda: self._install(files.download_atlas),
            f"{files.CREDIT}. From {files.ADDRESS}",
        )
        self.install = button(
            "Install from a folder…",
            self._choose_folder,
            f"For a machine with no network: a folder with {' and '.join(files.CHECKSUMS)}",
        )
        self.offer = row(self.download, self.install)
        fill_with(self, self.text, self.offer)
        workspace.atlas_installed.connect(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        path, text = None, "There is no atlas yet, so a scan opens with loose bundles."
        try:
            path = files.atlas_path()
        except InputError as error:
            text = sentence(str(error))
        if path is not None:
            text = f"Atlas: {files.CREDIT if path.name == files.FIBERS_FILE else path.name}."
        self.has_atlas = path is not None
        self.text.setText(text)
        self.offer.setVisible(path is None)

    def _choose_folder(self) -> None:
        if folder := dialogs.folder("The folder of the atlas", start_folder(self.workspace)):
            self._install(lambda: files.install_atlas(folder))

    def _install(self, work: Callable[[], Path]) -> None:
        def done(_: Path) -> None:
            self.workspace.atlas_installed.emit()
            self.workspace.say("The atlas is installed.")

        self.workspace.run("Installing the atlas", work, done)
