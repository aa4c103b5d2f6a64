"""Seeking the tracts beside a finished lesion again, while the user goes on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from fibseg.case import Segmentation
from fibseg_napari.state.tasks import Task
from fibseg_napari.state.workspace import Workspace

TITLE = "Seeking the tracts beside the lesion"

_REST_MS = 500  # in which the next stroke, or the sphere's radius, may come


class Seeker(QObject):
    """The search runs on a copy, and its result joins the step that changed the lesion."""

    changed = Signal()  # `is_seeking` may have

    @classmethod
    def of(cls, workspace: Workspace) -> Seeker:
        return workspace.findChild(cls) or cls(workspace)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace = workspace
        self._task: Task | None = None
        self._lesions: list[object] | None = None  # the shapes that the last search knew
        self._waiting: list[Callable[[], object]] = []
        self._rest = QTimer(self, singleShot=True, interval=_REST_MS, timeout=self._start)
        workspace.opened.connect(self._start_over)
        workspace.changed.connect(self._follow)
        workspace.view.events.is_painting.connect(self._follow)

    @property
    def is_seeking(self) -> bool:
        return self._task is not None or self._rest.isActive()

    def when_done(self, action: Callable[[], object]) -> None:
        """Act at once, or else when no tract awaits the search any more."""
        case = self.workspace.segmentation
        if case is None or not (case.awaits_search or self.is_seeking):
            action()
            return
        self._waiting += [action] * (action not in self._waiting)
        self.workspace.say("This follows once the tracts beside the lesion have been sought again.")
        if self._task is None:
            self._start()

    def _start_over(self) -> None:
        self._waiting.clear()
        self._stop()
        if (case := self.workspace.segmentation) is not None:
            case.seeks_at_once = False

    def _stop(self) -> None:
        self._rest.stop()
        if self._task is not None:
            self._task.cancel()
        self._task = self._lesions = None

    def _follow(self) -> None:
        case = self.workspace.segmentation
        if case is None or self._lesions == _lesions_of(case):
            return
        self._stop()
        # After an undo, the search would make a step of its own, and so end the way to redo.
        is_at_rest = not (self.workspace.view.is_painting or case.can_redo)
        if self._waiting or (case.awaits_search and is_at_rest):
            self._rest.start()
        self.changed.emit()

    def _start(self) -> None:
        workspace, case = self.workspace, self.workspace.segmentation
        if case is None or workspace.closed:
            return
        if workspace.tasks.working:  # the case may be halfway through a change
            self._rest.start()
            return
        self._rest.stop()

        def take(found: Any) -> None:
            if task is self._task:
                workspace.run(TITLE, lambda: _take(case, found), end, fail, blocks=False)

        def end(count: int) -> None:
            if task is self._task:
                self._task, waiting, self._waiting = None, self._waiting, []
                if count:
                    workspace.say(f"The tracts beside the lesion were sought again: {count}.")
                self.changed.emit()
                for action in waiting:
                    action()

        def fail(message: str) -> None:
            if task is self._task:  # the case's warning now tells what was left undone
                self._task, self._waiting = None, []
                (workspace.say if task.cancelled else workspace.refuse)(message)
                self.changed.emit()

        self._lesions = _lesions_of(case)
        self._task = task = Task(TITLE, case.copy().search_again, take, fail)
        workspace.searches.add(task)
        self.changed.emit()


def _lesions_of(case: Segmentation) -> list[object]:
    return [region.shape for region in case.regions if region.role == "lesion"]


def _take(case: Segmentation, found: Any) -> int:
    """Return how many tracts the search has told of the lesion."""
    before = sum(tract.unaware_of_lesion for tract in case.tracts)
    case.take_search(found)
    return before - sum(tract.unaware_of_lesion for tract in case.tracts)
