"""A connection to a PACS that is given up when nothing moves on it, and can be cancelled.

pynetdicom's own timeout runs from the moment that a file is queued, and its abort waits behind
the data that the PACS has stopped reading. So it works in a thread, which this one watches.
"""

import socket
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from threading import Thread
from typing import TypeVar

from pynetdicom import evt
from pynetdicom.pdu_primitives import MaximumLengthNotification

T = TypeVar("T")

_POLL_SECONDS = 0.1
_WINDING_UP_SECONDS = 2
# Bytes count as sent once the system takes them, so it must take few at a time.
_MOST_BYTES = 2**16


class Stalled(Exception):
    """The PACS neither took data nor answered in time. The link is cut."""


class Link:
    """Give `handlers` to the association, and make each call that waits for it through `run`."""

    def __init__(self, timeout: float) -> None:
        self.timeout, self.sent = timeout, 0
        self._socket: socket.socket | None = None
        self._moved: float | None = None  # None while we prepare, which is not the PACS's time
        self._is_cut = False

    @property
    def was_opened(self) -> bool:
        return self._socket is not None

    @property
    def handlers(self) -> list[evt.EventHandlerType]:
        return [
            (evt.EVT_CONN_OPEN, self._opened),
            (evt.EVT_ACCEPTED, _limit_packets),
            (evt.EVT_ACSE_SENT, self._note_progress),
            (evt.EVT_DIMSE_SENT, self._note_progress),
            (evt.EVT_DATA_SENT, self._count),
        ]

    def run(self, call: Callable[[], T], meanwhile: Callable[[], object]) -> T:
        """Return the call's result. ``meanwhile`` is called often, and may raise to cancel."""
        result: Future[T] = Future()

        def work() -> None:
            try:
                result.set_result(call())
            except Exception as error:
                result.set_exception(error)

        self._moved, self.sent = None, 0
        Thread(target=work, daemon=True).start()
        try:
            while not wait([result], _POLL_SECONDS).done:
                meanwhile()
                if self._moved is not None and time.monotonic() - self._moved > self.timeout:
                    raise Stalled
        except BaseException:
            self.cut()
            wait([result], _WINDING_UP_SECONDS)
            raise
        return result.result()

    def cut(self) -> None:
        """Close the connection, which also ends a send or a receive that is blocked."""
        self._is_cut = True
        if self._socket is not None:
            with suppress(OSError):  # it is closed already
                self._socket.shutdown(socket.SHUT_RDWR)

    def _opened(self, event: evt.Event) -> None:
        assert event.assoc.dul.socket and event.assoc.dul.socket.socket
        self._socket = event.assoc.dul.socket.socket
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _MOST_BYTES)
        self._note_progress(event)
        if self._is_cut:
            self.cut()

    def _note_progress(self, _event: evt.Event) -> None:
        if self.was_opened:
            self._moved = time.monotonic()

    def _count(self, event: evt.Event) -> None:
        self.sent += len(event.data)
        self._note_progress(event)


def _limit_packets(event: evt.Event) -> None:
    """A PACS that sets no limit would get a whole file as one packet, which shows no progress."""
    for item in event.assoc.acceptor.user_information:
        if isinstance(item, MaximumLengthNotification):
            item.maximum_length_received = min(item.maximum_length_received or 2**32, _MOST_BYTES)
