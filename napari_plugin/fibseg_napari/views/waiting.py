"""A thin progress bar over the views, for as long as what they show is not complete."""

from collections.abc import Callable

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QProgressBar

from fibseg_napari.views.layout import Views

_UNNOTICED_MS, _STEP_MS = 60, 250
_HEIGHT = 3
_STYLE = f"""
QProgressBar {{ border: none; padding: 0; background: transparent; max-height: {_HEIGHT}px; }}
QProgressBar::chunk {{ background: #4c9be8; border-radius: 0; }}
"""


class WaitingBar(QProgressBar):
    """The end is not known, so each step takes a share of the way that is left."""

    def __init__(self, views: Views, has_own_bar: Callable[[], bool]) -> None:
        """``has_own_bar`` tells whether the panel shows the progress of the running task."""
        super().__init__(views, textVisible=False, styleSheet=_STYLE)
        self._views, self._has_own_bar = views, has_own_bar
        self._next = QTimer(self, singleShot=True, timeout=self._step)
        self.hide()
        workspace = views.workspace
        for queue in (workspace.tasks, workspace.side_tasks):
            queue.busy_changed.connect(lambda _: self._follow())
        for thread in views.threads:
            thread.started.connect(self._follow)
            thread.finished.connect(self._follow)

    @property
    def _is_due(self) -> bool:
        workspace = self._views.workspace
        if workspace.closed or (workspace.busy and self._has_own_bar()):
            return False
        is_dragged = bool(QApplication.mouseButtons())  # its pictures follow each other
        return workspace.is_awaited or (self._views.is_behind and not is_dragged)

    def _follow(self) -> None:
        if not self._is_due:
            self._next.stop()
            self.hide()
        elif not self._next.isActive():
            self._next.start(_UNNOTICED_MS)

    def _step(self) -> None:
        if self._is_due:
            left = self.maximum() - (0 if self.isHidden() else self.value())
            self.setValue(self.maximum() - round(0.75 * left))
            self.setGeometry(0, self._views.bar.height(), self._views.width(), _HEIGHT)
            self.show()
            self.raise_()
            self._next.start(_STEP_MS)
        else:
            self.hide()
