"""Progress and cancelling of long work, without an argument on every function."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


class Cancelled(Exception):
    """Raised by a listener to stop the work that reports to it."""


def report(stage: str, fraction: float = 0.0) -> None:
    """Say how far a stage has come. Work can be cancelled only here, so call it often."""
    listener = _listener.get()
    if listener is not None:
        listener(stage, fraction)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send this thread's reports to the listener."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
