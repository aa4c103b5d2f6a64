"""Writing that either finishes or leaves earlier files as they were."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.io.permissions import restrict

PathLike = str | os.PathLike[str]

_PREFIX = ".fibseg-"
# On Windows, a private folder's access list would stay with the files that are made in it.
_SCRATCH_MODE = 0o700 if os.name == "posix" else 0o777


@contextmanager
def scratch_folder(folder: PathLike) -> Iterator[Path]:
    """Yield a hidden folder inside ``folder``, and remove it afterwards.

    Enter it before long work: a folder that cannot be written is refused at once.
    """
    target = Path(folder)
    created = [path for path in (target, *target.parents) if not os.path.lexists(path)]
    scratch = target.resolve() / f"{_PREFIX}{secrets.token_hex(4)}"
    try:
        target.mkdir(parents=True, exist_ok=True)
        remove_abandoned(target)
        with unwinding_on_sigterm(), _held(scratch):
            scratch.mkdir(_SCRATCH_MODE)
            yield scratch
    except OSError as error:
        cause = "it is not a folder" if target.is_file() else error.strerror or error
        raise InputError(
            f"cannot write there ({cause})",
            about=target,
            way_out="choose another place",
            kind=Kind.UNWRITABLE,
        ) from error
    finally:
        for path in created:
            with suppress(OSError):  # it holds the results, or was never made
                path.rmdir()


@contextmanager
def staged_folder(folder: PathLike, *, sources: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose files move into ``folder`` once the block has succeeded.

    Each is no more readable than the ``sources`` it was made from, or the file that it replaces.
    """
    with scratch_folder(folder) as scratch:
        yield scratch
        publish({file: Path(folder, name) for name, file in files_in(scratch).items()}, sources)


@contextmanager
def staged_file(path: PathLike, *, sources: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a scratch path of the same name that replaces ``path`` once the block has succeeded."""
    target = Path(path)
    with staged_folder(target.parent, sources=sources) as scratch:
        yield scratch / target.name


def files_in(folder: Path) -> dict[str, Path]:
    """Return the files at any depth, by their path from the folder."""
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    return {file.relative_to(folder).as_posix(): file for file in files}


def publish(moves: Mapping[Path, Path], sources: Iterable[PathLike] = ()) -> None:
    """Move finished files to their places, in this order."""
    sources = [Path(source) for source in sources]
    for file, place in moves.items():
        if place.is_dir():
            raise InputError(
                "a folder of this name is in the way",
                about=place,
                way_out="choose another place",
                kind=Kind.UNWRITABLE,
            )
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())  # else a power cut could publish an empty file
        restrict(file, place, [*sources, place])
    for file, place in moves.items():
        place.parent.mkdir(parents=True, exist_ok=True)
        file.replace(place)


@contextmanager
def locked(mark: Path, timeout: float = -1) -> Iterator[None]:
    """Hold a lock whose file goes with it. After ``timeout`` seconds, raise `filelock.Timeout`."""
    with FileLock(mark, timeout=timeout):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release
                mark.unlink()


def remove_abandoned(folder: Path) -> None:
    """Remove the scratch folders of killed processes, which hold patients' data."""
    for name in {path.name.removesuffix(".lock") for path in folder.glob(f"{_PREFIX}????????*")}:
        if len(name) == len(_PREFIX) + 8:
            with suppress(OSError), _held(folder / name, timeout=0):  # Timeout is an OSError
                pass


@contextmanager
def _held(scratch: Path, timeout: float = -1) -> Iterator[None]:
    """Mark a scratch folder as in use for as long as this process lives, then remove it."""
    with locked(scratch.with_name(f"{scratch.name}.lock"), timeout):
        try:
            yield
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """SIGTERM would end Python at once, with no clean-up. Make it an exit that unwinds."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def leave(number: int, _frame: object) -> None:
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
