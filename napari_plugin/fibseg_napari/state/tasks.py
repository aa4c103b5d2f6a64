"""Long work off the GUI thread, one task after another, with progress and cancelling."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from fibseg._base.errors import InputError, collect_warnings
from fibseg._base.notes import Note
from fibseg._base.progress import Cancelled, listening

_STACK_BYTES = 16 << 20  # macOS gives a thread 512 kB, too little for LAPACK and numba


def later(owner: QObject, action: Callable[[], object], milliseconds: int = 0) -> None:
    """Act once the event loop is free, unless the owner is gone. PyQt6 has no call for this."""
    timer = QTimer(owner)
    timer.setSingleShot(True)
    timer.timeout.connect(lambda: action())
    timer.timeout.connect(timer.deleteLater)
    timer.start(milliseconds)


@dataclass(eq=False)
class Task:
    """``rescue`` sees an error first. If it returns True, it has dealt with it."""

    title: str
    work: Callable[[], Any]
    done: Callable[[Any], object] | None = None
    failed: Callable[[str], object] | None = None
    rescue: Callable[[Exception], bool] | None = None
    blocks: bool = True  # False for a quick task, behind which the next click may queue
    warnings: list[Note] = field(default_factory=list)
    cancelled: bool = False

    def cancel(self) -> None:
        self.cancelled = True


class Tasks(QObject):
    """The queue. Its signals and each task's callbacks arrive on the GUI thread."""

    busy_changed = Signal(bool)
    progressed = Signal(str, float)
    worked = Signal()  # a task's thread has ended, and its callbacks follow
    warned = Signal(str)
    failed = Signal(str)
    cancelled = Signal(str)
    _reported = Signal(str, float)
    _ended = Signal(object)

    def __init__(self, parent: QObject | None = None, *, wait_ms: int | None = None) -> None:
        """With ``wait_ms``, a task first lets the window follow the click that caused it."""
        super().__init__(parent)
        self._wait_ms, self._wait = wait_ms, QTimer(self, singleShot=True, timeout=self._begin)
        self._queue: deque[Task] = deque()
        self._thread: threading.Thread | None = None
        self._announced = self._finishing = False
        self._reported.connect(self._pass_on)
        self._ended.connect(self._finish)

    @property
    def busy(self) -> bool:
        return bool(self._queue)

    @property
    def title(self) -> str:
        """That of the task whose turn it is."""
        return self._queue[0].title if self._queue else ""

    @property
    def working(self) -> bool:
        """Whether a thread runs. Between two tasks, and during their callbacks, none does."""
        return self._thread is not None

    @property
    def blocked(self) -> bool:
        return any(task.blocks for task in self._queue)

    def add(self, task: Task) -> Task:
        self._queue.append(task)
        self._advance()
        return task

    def cancel(self) -> None:
        """Cancel the running task and all that wait behind it."""
        for task in self._queue:
            task.cancel()

    def shut_down(self) -> None:
        """Cancel everything, call nothing back, and wait for the running task to stop."""
        self.cancel()
        self._queue.clear()
        if self._thread is not None:
            self._thread.join()

    def _advance(self) -> None:
        if self.busy != self._announced:
            self._announced = self.busy
            self.busy_changed.emit(self.busy)
        if self._wait_ms is None:
            self._begin()
        elif self._queue and not self._wait.isActive():
            self._wait.start(self._wait_ms)

    def _begin(self) -> None:
        if self._queue and self._thread is None and not self._finishing:
            self.progressed.emit(self._queue[0].title, 0.0)
            self._thread = threading.Thread(target=self._work, args=(self._queue[0],))
            usual = threading.stack_size(_STACK_BYTES)
            self._thread.start()
            threading.stack_size(usual)

    def _work(self, task: Task) -> None:
        def listen(stage: str, fraction: float) -> None:
            if task.cancelled:
                raise Cancelled
            self._reported.emit(stage, fraction)

        result, error = None, None
        with collect_warnings() as task.warnings, listening(listen):
            try:
                listen(task.title, 0.0)
                result = task.work()
            except Exception as caught:
                error = caught
        self._ended.emit((result, error))

    def _pass_on(self, stage: str, fraction: float) -> None:
        self.progressed.emit(stage, fraction)

    def _finish(self, outcome: tuple[Any, Exception | None]) -> None:
        self._thread = None
        if not self._queue:
            return
        task, (result, error) = self._queue.popleft(), outcome
        self._finishing = True  # a callback must find the case as this task left it
        try:
            self.worked.emit()
            if error is not None:
                if not (task.rescue and task.rescue(error)):
                    self._report(task, error)
                return
            if task.done:
                task.done(result)
            if task.warnings:
                self.warned.emit("\n".join(task.warnings))
        except InputError as refusal:
            self._report(task, refusal)
        finally:
            self._finishing = False
            self._advance()

    def _report(self, task: Task, error: Exception) -> None:
        if isinstance(error, Cancelled):
            message = f"{task.title}: cancelled"
            self.cancelled.emit(message)
        else:
            message = str(error)
            if not isinstance(error, InputError):
                logging.getLogger("fibseg").error("%s failed", task.title, exc_info=error)
                message = f"{task.title} failed: {type(error).__name__}: {error}"
            self.failed.emit(message)
        if task.failed:
            task.failed(message)
