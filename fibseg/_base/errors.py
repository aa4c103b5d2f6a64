"""The errors and warnings that users see."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from fibseg._base.notes import Kind, Note


class InputError(ValueError):
    """Input that cannot be used. The message is one line: the file, the cause, the way out.

    Its ``note`` holds those parts, with the refusal's kind and facts.
    """

    usual_kind = Kind.BAD_VALUE

    def __init__(self, cause: str, *, kind: Kind | None = None, **parts: Any) -> None:
        if isinstance(cause, Note):
            self.note = cause.reworded(**parts, kind=kind or cause.kind)
        else:
            self.note = Note(kind or self.usual_kind, cause, **parts)
        super().__init__(self.note)


def unreadable(path: object, error: OSError) -> InputError:
    cause = f"cannot be read ({error.strerror})"
    return InputError(cause, about=path, way_out="check the path", kind=Kind.UNREADABLE)


A_FILE = object()  # in an answer of `MissingFact`: the user chooses a file for this keyword
A_NUMBER = object()  # or types a number


class MissingFact(InputError):
    """A stop that an answer would lift. The message names the flag, and the app asks instead.

    ``answers`` gives, for the text of each possible answer, the keywords with which to try again.
    """

    usual_kind = Kind.MISSING_FACT

    def __init__(
        self,
        cause: str,
        question: str = "",
        answers: Mapping[str, Mapping[str, Any]] = {},
        **parts: Any,
    ) -> None:
        super().__init__(cause, **parts)
        self.question = question
        self.answers = dict(answers)


class LinkConflict(InputError):
    """The link ``refused`` contradicts ``links``. Each is ``(kind, a, b)``."""

    usual_kind = Kind.LINK_CONFLICT

    def __init__(
        self,
        cause: str,
        links: Iterable[tuple[str, int, int]] = (),
        refused: tuple[str, int, int] | None = None,
        **parts: Any,
    ) -> None:
        super().__init__(cause, **parts)
        self.links = tuple(links)
        self.refused = refused


class FibsegWarning(UserWarning):
    """The work went on, but the user should check something."""


_collectors: ContextVar[tuple[list[Note], ...]] = ContextVar("collectors", default=())
_silent: ContextVar[bool] = ContextVar("silent", default=False)


def warn(kind: Kind, cause: str, **parts: Any) -> None:
    """Warn the user. The parts are those of a `Note`."""
    pass_on([Note(kind, cause, **parts)])


def pass_on(notes: Iterable[Note]) -> None:
    """Warn of each note, unless whoever collects warnings on this thread has heard it already."""
    for note in notes:
        unaware = [heard for heard in _collectors.get() if not any(map(note.repeats, heard))]
        for collected in unaware:
            collected.append(note)
        if not _silent.get() and len(unaware) == len(_collectors.get()):
            warnings.warn(note, FibsegWarning, stacklevel=3)


@contextmanager
def collect_warnings() -> Iterator[list[Note]]:
    """Gather the notes of `warn`. Unlike `warnings.catch_warnings`, safe in threads."""
    collected: list[Note] = []
    token = _collectors.set((*_collectors.get(), collected))
    try:
        yield collected
    finally:
        _collectors.reset(token)


@contextmanager
def silenced() -> Iterator[list[Note]]:
    """Gather the notes of `warn`, and pass them on to nobody."""
    collected: list[Note] = []
    collectors, silent = _collectors.set((collected,)), _silent.set(True)
    try:
        yield collected
    finally:
        _collectors.reset(collectors)
        _silent.reset(silent)
