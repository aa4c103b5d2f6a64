"""The ensemble panel's place in the window."""

from functools import partial

from napari import Viewer
from qtpy.QtCore import QSize
from qtpy.QtWidgets import QSizePolicy, QWidget

from fibseg_napari._window import tab_with_main_panel
from fibseg_napari.ensemble.panel import EnsemblePanel
from fibseg_napari.state.tasks import later
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets.controls import fill_with

_docks: dict[Workspace, "EnsembleDock"] = {}


class EnsembleDock(QWidget):
    """What napari docks. The panel outlives it, so closing the dock loses no run."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        workspace = Workspace.of(napari_viewer)
        earlier = _docks.get(workspace)
        self.panel: EnsemblePanel = earlier.panel if earlier else EnsemblePanel(workspace)
        _docks[workspace] = self
        workspace.closing.connect(partial(_docks.pop, workspace, None))
        fill_with(self, self.panel)
        self.setMinimumWidth(340)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        later(self, lambda: tab_with_main_panel(self, self.panel.canvas.set_in_front))

    def sizeHint(self) -> QSize:
        return QSize(420, 860)
