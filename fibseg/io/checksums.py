"""Telling whether a file is the one that it was."""

import hashlib
from functools import lru_cache
from pathlib import Path

_CACHED_FROM = 1 << 20  # bytes; a small file can change within one tick of the file system's clock


def checksum(path: Path) -> str:
    """Return the SHA-256 of a file's content."""
    status = path.stat()
    read = _checksum if status.st_size >= _CACHED_FROM else _checksum.__wrapped__
    return read(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=256)
def _checksum(path: Path, *_stamp: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
