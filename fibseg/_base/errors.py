"""The errors and warnings that users see."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class InputError(ValueError):
    """Input that cannot be used. The message is one line: the file, the cause, the way out."""


A_FILE = object()  # in an answer of `MissingFact`: the user chooses a file for this keyword


class MissingFact(InputError):
    """A stop that an answer would lift. The message names the flag, and the app asks instead.

    ``answers`` gives, for the text of each possible answer, the keywords with which to try again.
    """

    def __init__(
        self, message: str, question: str = "", answers: Mapping[str, Mapping[str, Any]] = {}
    ) -> None:
        super().__init__(message)
        self.question = question
        self.answers = dict(answers)


class LinkConflict(InputError):
    """The link ``refused`` contradicts ``links``. Each is ``(kind, a, b)``."""

    def __init__(
        self,
        message: str,
        links: Iterable[tuple[str, int, int]] = (),
        refused: tuple[str, int, int] | None = None,
    ) -> None:
        super().__init__(message)
        self.links = tuple(links)
        self.refused = refused


class FibsegWarning(UserWarning):
    """The work went on, but the user should check something."""


_collectors: ContextVar[tuple[list[str], ...]] = ContextVar("collectors", default=())
_silent: ContextVar[bool] = ContextVar("silent", default=False)


def warn(message: str) -> None:
    """Warn the user, and note the message for whoever collects warnings on this thread."""
    for collected in _collectors.get():
        if message not in collected:
            collected.append(message)
    if not _silent.get():
        warnings.warn(message, FibsegWarning, stacklevel=2)


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Gather the messages of `warn`. Unlike `warnings.catch_warnings`, safe in threads."""
    collected: list[str] = []
    token = _collectors.set((*_collectors.get(), collected))
    try:
        yield collected
    finally:
        _collectors.reset(token)


@contextmanager
def silenced() -> Iterator[list[str]]:
    """Gather the messages of `warn`, and pass them on to nobody."""
    collected: list[str] = []
    collectors, silent = _collectors.set((collected,)), _silent.set(True)
    try:
        yield collected
    finally:
        _collectors.reset(collectors)
        _silent.reset(silent)
