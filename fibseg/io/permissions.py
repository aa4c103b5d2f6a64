"""A result is no more readable than what it was made from."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path


def restrict(file: Path, place: Path, sources: Iterable[Path]) -> None:
    """Close ``file``, which will lie at ``place``, to those who cannot read all the sources."""
    if os.name != "posix":  # Windows has access lists, which a file inherits from its folder
        return
    status = file.stat()
    mode = stat.S_IMODE(status.st_mode)
    shared = set(place.resolve().parents)
    for source in {source.resolve() for source in sources if os.path.exists(source)}:  # noqa: PTH110
        # A folder above both shuts out the same people from each.
        above = [folder for folder in source.parents if folder not in shared]
        needs = [(source, stat.S_IROTH), *((folder, stat.S_IXOTH) for folder in above)]
        for path, right in needs:
            own = path.stat()
            if not own.st_mode & right:
                mode &= ~stat.S_IRWXO
            group_right = right << 3 if own.st_gid == status.st_gid else right
            if not own.st_mode & group_right:
                mode &= ~stat.S_IRWXG
    if mode != stat.S_IMODE(status.st_mode):
        file.chmod(mode)
