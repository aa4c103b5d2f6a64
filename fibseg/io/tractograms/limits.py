"""How large a tractogram may be. Each check runs before the memory is asked for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from fibseg._base.errors import InputError, MissingFact
from fibseg._base.notes import Kind
from fibseg.data.fibers import Fibers

MAX_FIBERS = 10_000_000
MAX_POINTS = 1_000_000_000

# Coordinates pack to about a third of their size at best. Small files may pack as they like.
_MAX_PACKING = 100
_ALWAYS_UNPACKED = 64 * 2**20


class TooLarge(MissingFact):
    """The whole tractogram is past a limit, but a sample of it can be read."""

    usual_kind = Kind.TOO_LARGE

    def __init__(self, cause: str, sample: int = 1_000_000, **parts: Any) -> None:
        answers = {f"Open {sample:,} of its fibers, drawn at random": {"sample": sample}}
        super().__init__(cause, answers=answers, **parts)
        self.question = f"{self.note.without_way_out}. Open a sample?"
        self.sample = sample


def check_size(path: Path, fibers: int, points: int = 0, size: int = 0) -> None:
    """Refuse to load this many fibers, points or bytes."""
    free = psutil.virtual_memory().available
    if fibers > MAX_FIBERS:
        cause = f"holds more than the limit of {MAX_FIBERS:,} fibers"
    elif points > MAX_POINTS:
        cause = f"holds {points:,} points, more than the limit of {MAX_POINTS:,}"
    elif size > free:
        cause = f"needs {size / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are free"
    else:
        return
    sample = max(1, min(1_000_000, fibers // 10))
    raise TooLarge(
        cause,
        sample,
        about=path,
        way_out=f"take a sample with: fibseg convert IN OUT --sample {sample}",
    )


def check_together(path: Path, parts: Sequence[Fibers], files: int) -> None:
    """Refuse to join the files read so far if the whole, a second copy, is past a limit."""
    fibers, points = sum(map(len, parts)), sum(len(part.points) for part in parts)
    try:
        check_size(path, fibers, points, 12 * points)
    except TooLarge as error:
        sample = max(1, error.sample // files)
        raise TooLarge(
            "with the files before it, it is too large to open",
            sample,
            about=path,
            way_out=f"take a sample of each with: fibseg convert IN OUT --sample {sample}",
        ) from error


def check_unpacking(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > max(_ALWAYS_UNPACKED, _MAX_PACKING * packed):
        raise InputError(
            f"claims to unpack to over {_MAX_PACKING} times its size, as no tractogram does",
            about=path,
            way_out="it is damaged, so copy or export it again",
            kind=Kind.UNREADABLE,
        )


def check_whole(path: Path, size: int) -> None:
    """Refuse a file that must be in memory whole, even for a sample, if it would not fit."""
    free = psutil.virtual_memory().available
    if size > free:
        raise InputError(
            f"needs about {size / 1000000000.0:.1f} GB of memory, and {free / 1000000000.0:.1f} "
            "GB are free",
            about=path,
            way_out="export it as .tck or .trx, of which a sample can be read",
            kind=Kind.TOO_LARGE,
        )
