"""Errors, warnings and progress on stderr."""

import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial

from fibseg._base.errors import FibsegWarning
from fibseg._base.progress import listening


def escape_unprintable_text() -> None:
    """Print a letter that the console's encoding lacks as an escape, where Python would raise."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def say(kind: str, message: object) -> None:
    """Print one line, whatever line breaks the message holds."""
    print(f"{kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print each warning once, though several steps may come upon its cause."""
    say_once = cache(partial(say, "warning"))
    with warnings.catch_warnings():
        warnings.simplefilter("default", FibsegWarning)
        warnings.showwarning = lambda message, *_, **__: say_once(str(message))
        yield


@contextmanager
def progress_bar() -> Iterator[None]:
    """Show the progress that the block reports, if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=1)
        with listening(
            lambda stage, done: bar.update(task, description=escape(stage), completed=done)
        ):
            yield
