"""Work for the views, off the GUI thread. The app is not busy with it, and no click waits."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from qtpy.QtCore import QObject, Signal

from fibseg._base.errors import silenced
from fibseg_napari._workspace import Workspace

_STACK_BYTES = 16 << 20  # macOS gives a thread 512 kB, too little for LAPACK and numba


class Background(QObject):
    """One thread. A job replaces an earlier one with its key, whose result is then never used."""

    _ended = Signal(object)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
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
            self._pool.submit(self._work, key, ticket, work, done)

    def drop(self, key: str) -> None:
        self._wanted.pop(key, None)

    def _work(self, key: str, ticket: object, work: Callable[[], Any], done: object) -> None:
        if self._wanted.get(key) is ticket:
            try:
                with silenced():
                    self._ended.emit((key, ticket, done, work(), None))
            except Exception as error:
                self._ended.emit((key, ticket, done, None, error))

    def _finish(self, outcome: tuple[Any, ...]) -> None:
        key, ticket, done, result, error = outcome
        if self._wanted.get(key) is not ticket:
            return
        del self._wanted[key]
        if error is None:
            done(result)
        else:
            logging.getLogger("fibseg").error("drawing the %s failed", key, exc_info=error)
            self._workspace.refuse(f"The {key} could not be drawn: {error}")

    def _shut_down(self) -> None:
        self._wanted.clear()
        self._pool.shutdown(cancel_futures=True)
