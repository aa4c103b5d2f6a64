"""Aligning an image to the scan."""

from qtpy.QtWidgets import QWidget

from fibseg_napari._adding import align
from fibseg_napari._workspace import Workspace
from fibseg_napari.panels.parts import button, fill_with


class AnatomyPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.align = button(
            "Align to the scan", lambda: align(workspace, workspace.view.anatomy_role or "")
        )
        fill_with(self, self.align)
