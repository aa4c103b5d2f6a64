"""The slow work that a loaded case's first link needs, done while the user looks at it."""

import gc
from collections.abc import Callable

from qtpy.QtCore import QObject, QTimer

from fibseg_napari.state.tasks import Task
from fibseg_napari.state.workspace import Workspace

_LOOK_AGAIN_MS = 100
_MANY_FIBERS = 20_000


class Preparer(QObject):
    """It changes nothing in the case, so no click waits for it, and it waits for the pictures."""

    def __init__(self, workspace: Workspace, is_drawn: Callable[[], bool]) -> None:
        super().__init__(workspace)
        self.workspace, self._is_drawn = workspace, is_drawn
        self._task: Task | None = None
        self._was_large = False
        self._waiting = QTimer(self, interval=_LOOK_AGAIN_MS, timeout=self._start)
        workspace.opened.connect(self._start_over)
        workspace.closing.connect(self._waiting.stop)

    @property
    def is_waiting(self) -> bool:
        return self._waiting.isActive()

    def _start_over(self) -> None:
        if self._task is not None:
            self._task.cancel()
        self._task = None
        if self.workspace.asks:  # else nobody is there to click
            self._waiting.start()

    def _start(self) -> None:
        if not (self.workspace.is_idle and self._is_drawn()):
            return
        self._waiting.stop()
        if self._was_large:  # the last case refers to itself, so only a collection frees it
            gc.collect()
        case = self.workspace.segmentation
        self._was_large = case is not None and len(case.fibers) > _MANY_FIBERS
        if case is not None:
            self._task = self.workspace.searches.add(Task("Preparing the fibers", case.prepare))
