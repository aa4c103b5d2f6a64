"""Copies of unsaved cases, which outlast a crash. Each window locks the folder of its own."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from platformdirs import user_state_path
from qtpy.QtCore import QLockFile

from fibseg._base.errors import InputError
from fibseg.case import Segmentation
from fibseg.io.case import read_summary

# In a copy's view: the file that Save writes to, if there is one, and its checksums as they were.
_ORIGIN, _ORIGIN_SUMS = "autosave_of", "autosave_of_sums"


def _root() -> Path:
    return user_state_path("fibseg") / "autosave"


def take_origin(recovered: Segmentation) -> Path | None:
    """Return the file that a recovered case is saved to. It will not replace a later save there."""
    origin, sums = recovered.view.pop(_ORIGIN, None), recovered.view.pop(_ORIGIN_SUMS, ())
    if origin is None:
        return None
    recovered.file_sums[Path(origin)] = set(sums)
    return Path(origin)


class Autosave:
    def __init__(self, folder: Path) -> None:
        self.file = folder / "case.fibseg"
        self._lock = QLockFile(str(folder / "lock"))
        self._lock.setStaleLockTime(0)  # stale only once its process is gone, however old it is

    @classmethod
    def start(cls) -> Autosave:
        _root().mkdir(parents=True, exist_ok=True)
        autosave = cls(Path(tempfile.mkdtemp(dir=_root())))
        autosave._lock.tryLock(0)
        return autosave

    @classmethod
    def abandoned(cls) -> Iterator[Autosave]:
        """Yield, locked and newest first, the copies whose windows are gone."""
        dated = []
        for file in _root().glob("*/case.fibseg"):
            with suppress(FileNotFoundError):  # its window has just closed
                dated.append((file.stat().st_mtime, file))
        for _, file in sorted(dated, reverse=True):
            autosave = cls(file.parent)
            if autosave._lock.tryLock(0):
                yield autosave

    def write(self, snapshot: Segmentation, origin: Path | None) -> None:
        sums = sorted(snapshot.file_sums.get(origin, ())) if origin else []
        snapshot.view |= {_ORIGIN: origin and str(origin), _ORIGIN_SUMS: sums}
        snapshot.save(self.file)

    def describe(self) -> tuple[str, str]:
        """Return the case's name, and when and with which step it was left."""
        when = f"{datetime.fromtimestamp(self.file.stat().st_mtime):%Y-%m-%d at %H:%M}"
        try:
            summary = read_summary(self.file)
        except InputError:
            return "", f"It was left on {when}."
        last = summary["history"][summary["position"]]["description"]
        return summary["name"], f"It was left on {when}. The last step was: {last}."

    def release(self) -> None:
        """Leave the copy for a later window."""
        self._lock.unlock()

    def remove(self) -> None:
        self.file.unlink(missing_ok=True)  # first, or another window could offer it
        self._lock.unlock()
        shutil.rmtree(self.file.parent, ignore_errors=True)
