"""How large a tractogram may be. Each check runs before the memory is asked for."""

from pathlib import Path

import psutil

from fibseg._base.errors import InputError

MAX_FIBERS = 10_000_000
MAX_POINTS = 1_000_000_000

# Coordinates pack to about a third of their size at best. Small files may pack as they like.
_MAX_PACKING = 100
_ALWAYS_UNPACKED = 64 * 2**20


class TooLarge(InputError):
    """The whole tractogram is past a limit, but a sample of it can be read."""

    def __init__(self, message: str, sample: int = 1_000_000) -> None:
        super().__init__(message)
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
        f"{path}: {cause}; take a sample with: fibseg convert IN OUT --sample {sample}", sample
    )


def check_unpacking(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > max(_ALWAYS_UNPACKED, _MAX_PACKING * packed):
        raise InputError(
            f"{path}: claims to unpack to over {_MAX_PACKING} times its size, as no tractogram "
            "does; it is damaged, so copy or export it again"
        )


def check_whole(path: Path, size: int) -> None:
    """Refuse a file that must be in memory whole, even for a sample, if it would not fit."""
    free = psutil.virtual_memory().available
    if size > free:
        raise InputError(
            f"{path}: needs about {size / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are free; "
            "export it as .tck or .trx, of which a sample can be read"
        )
