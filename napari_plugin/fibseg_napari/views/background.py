"""Work for the views, off the GUI thread. The app is not busy with it, and no click waits."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from qtpy.QtCore import QObject, Signal

from fibseg._base.errors import silenced
from fibseg_napari.state.workspace import Workspace

Result = TypeVar("Result")

_STACK_BYTES = 16 << 20  # macOS gives a thread 512 kB, too little for LAPACK and numba


class Background(QObject):
    """One thread. A job replaces an earlier one with its key, whose result is then never used."""

    started = Signal()
    finished = Signal()  # a job has ended, whether or not its result was still wanted
    _ended = Signal(object)

    def __init__(self, workspace: Workspace, *, inline: bool = False) -> None:
        """With ``inline``, the jobs run on the GUI thread after all."""
        super().__init__(workspace)
        self._workspace, self._inline = workspace, inline
        self._wanted: dict[str, object] = {}
        self._pool = ThreadPoolExecutor(1, "fibseg views")
        usual = threading.stack_size(_STACK_BYTES)
        self._pool.submit(int)  # starts the thread
        threading.stack_size(usual)
        self._ended.connect(self._finish)
        workspace.closing.connect(self._shut_down)

    @property
    def is_idle(self) -> bool:
        return not self._wanted

    def is_working_on(self, key: str) -> bool:
        return key in self._wanted

    def run(self, key: str, work: Callable[[], Any], done: Callable[[Any], object]) -> None:
        """Call ``done(work())``, the one on the GUI thread and the other off it."""
        if not self._workspace.closed:
            self._wanted[key] = ticket = object()
            self.started.emit()
            if self._inline:
                self._work(key, ticket, work, done)
            else:
                self._pool.submit(self._work, key, ticket, work, done)

    def begin(self, work: Callable[[], Result]) -> Callable[[], Result]:
        """Return a function with which any thread can wait for the result."""
        if not self._inline:
            return self._pool.submit(work).result
        result = work()
        return lambda: result

    def drop(self, key: str) -> None:
        self._wanted.pop(key, None)

    def _work(self, key: str, ticket: object, work: Callable[[], Any], done: object) -> None:
        result = failure = None
        if self._wanted.get(key) is ticket:
            try:
                with silenced():
                    result = work()
            except Exception as error:
                failure = error
        self._ended.emit((key, ticket, done, result, failure))

    def _finish(self, outcome: tuple[Any, ...]) -> None:
        key, ticket, done, result, error = outcome
        if self._wanted.get(key) is ticket:
            del self._wanted[key]
            if error is None:
                done(result)
            else:
                logging.getLogger("fibseg").error("drawing the %s failed", key, exc_info=error)
                self._workspace.refuse(f"The {key} could not be drawn: {error}")
        if not self._workspace.closed:
            self.finished.emit()

    def _shut_down(self) -> None:
        self._wanted.clear()
        self._pool.shutdown(cancel_futures=True)
