"""The ensemble panel's place in the window."""

from collections.abc import Callable
from functools import partial

from napari import Viewer
from qtpy.QtCore import QSize, QTimer
from qtpy.QtWidgets import QDockWidget, QSizePolicy, QWidget

from fibseg_napari._app import PANEL
from fibseg_napari._parts import fill_with
from fibseg_napari._workspace import Workspace
from fibseg_napari.ensemble.panel import EnsemblePanel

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
        _soon(self, self._settle)

    def sizeHint(self) -> QSize:
        return QSize(420, 860)

    def _settle(self) -> None:
        dock = self.parentWidget()
        if not isinstance(dock, QDockWidget) or not (window := dock.parentWidget()):
            return
        dock.visibilityChanged.connect(self.panel.canvas.set_in_front)
        self.panel.canvas.set_in_front(True)
        # One above the other, neither this nor the main panel would have room.
        for other in window.findChildren(QDockWidget):
            if other.objectName().startswith(PANEL) and other.isVisible():
                window.tabifyDockWidget(other, dock)
                _soon(dock, dock.raise_)


def _soon(owner: QWidget, action: Callable[[], object]) -> None:
    """Act once the event loop turns, unless the owner is gone by then."""
    timer = QTimer(owner)
    timer.setSingleShot(True)
    timer.timeout.connect(action)
    timer.start(0)
