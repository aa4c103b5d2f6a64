"""A view's pictures, made off the GUI thread one at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, QTimer

from fibseg_napari.views.background import Background

Work = Callable[[], Any]


class PictureQueue(QObject):
    """A picture that is begun is also shown, or a view would stand still while it is dragged.

    ``order`` returns the work for a picture of the present state, or None if it is too early.
    """

    def __init__(
        self,
        thread: Background,
        key: str,
        order: Callable[[], Work | None],
        show: Callable[[Any], object],
    ) -> None:
        super().__init__(thread)
        self._thread, self._key, self._order, self._show = thread, key, order, show
        self.requested = self.shown = self._begun = 0  # requests, counted from the first
        self._soon = QTimer(self, singleShot=True, interval=0, timeout=self._begin)
        thread.finished.connect(self.retry)

    @property
    def is_idle(self) -> bool:
        return not (self._soon.isActive() or self._thread.is_working_on(self._key))

    def request(self) -> None:
        self.requested += 1
        self._soon.start()

    def retry(self) -> None:
        if self._is_owed:
            self._soon.start()

    def drop(self) -> None:
        """Never show the picture that is being made."""
        self._thread.drop(self._key)

    @property
    def _is_owed(self) -> bool:
        return self._begun < self.requested

    def _begin(self) -> None:
        if self._is_owed and not self._thread.is_working_on(self._key) and (work := self._order()):
            self._begun = self.requested
            self._soon.stop()  # ordering may have changed the state, which the work then holds
            self._thread.run(self._key, work, partial(self._take, self._begun))

    def _take(self, request: int, picture: Any) -> None:
        self.shown = request
        self._show(picture)
