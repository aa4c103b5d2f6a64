"""Writing that either finishes or leaves earlier files as they were."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fibseg._base.errors import InputError


@contextmanager
def staged_folder(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch folder whose files move into ``folder`` once the block has succeeded.

    Enter it before long work: a folder that cannot be written is refused at once.
    """
    target = Path(folder)
    created = [path for path in (target, *target.parents) if not os.path.lexists(path)]
    try:
        target.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".fibseg-", dir=target) as scratch:
            yield Path(scratch)
            _publish(Path(scratch), target)
    except OSError as error:
        cause = "it is not a folder" if target.is_file() else error.strerror or error
        raise InputError(f"{target}: cannot write there ({cause}); choose another place") from error
    finally:
        for path in created:
            if os.path.isdir(path) and not any(path.iterdir()):  # noqa: PTH112 (never raises)
                path.rmdir()


@contextmanager
def staged_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path of the same name that replaces ``path`` once the block has succeeded."""
    target = Path(path)
    with staged_folder(target.parent) as scratch:
        yield scratch / target.name


def _publish(scratch: Path, target: Path) -> None:
    files = sorted(path for path in scratch.rglob("*") if path.is_file())
    moves = {file: target / file.relative_to(scratch) for file in files}
    for file, place in moves.items():
        if place.is_dir():
            raise InputError(f"{place}: a folder of this name is in the way; choose another place")
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())  # else a power cut could publish an empty file
    for file, place in moves.items():
        place.parent.mkdir(parents=True, exist_ok=True)
        file.replace(place)
