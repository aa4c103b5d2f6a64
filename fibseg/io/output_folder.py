"""A folder of results, in which fibseg replaces only what it wrote and nobody has changed since.

A list of checksums beside the results tells which files those are. An input is never replaced.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.threads import thread_map
from fibseg.io.atomic import PathLike, files_in, locked, publish, scratch_folder
from fibseg.io.checksums import checksum

LEDGER = "fibseg_files.json"


class OutputFolder:
    """Write results into ``scratch``. All names are paths from the folder, with forward slashes.

    Attributes
    ----------
    inputs
        Files and folders that are read. They stay whole, and results are no more readable.
    replaceable
        Names that the caller has saved elsewhere, or knows to be safe to replace.
    unlisted
        Names that hold a person's work even as they are written, so no later run may replace them.
    outdates
        Tells which earlier results would pass for current, if they are not written again.
    """

    def __init__(self, folder: Path, scratch: Path, prefix: str) -> None:
        self.folder, self.scratch, self.prefix = folder, scratch, prefix
        self.inputs: list[Path] = []
        self.replaceable: set[str] = set()
        self.unlisted: set[str] = set()
        self.outdates: Callable[[str], bool] = lambda _: False
        self._ledger = f"{prefix}{LEDGER}"

    def is_unchanged(self, name: str) -> bool:
        """Tell whether a file is as fibseg wrote it."""
        return self._is_ours(name, self._listed())

    def check(self, names: Iterable[str]) -> None:
        """Before long work, refuse if results of these names could not be written."""
        listed = self._listed()
        for name in names:
            # A file of ours that is also read may come out the same, so the end decides.
            if os.path.lexists(self.folder / name) and not self._is_ours(name, listed):
                self._refuse(name, listed)

    def changes(self) -> list[str]:
        """Return the existing files that publishing now would replace or delete."""
        new, listed = files_in(self.scratch), self._listed()
        differing = [name for name, file in new.items() if self._differs(name, file)]
        return differing + [n for n in listed if n not in new and self.outdates(n)]

    def publish(self) -> None:
        new, listed = files_in(self.scratch), self._listed()
        self.inputs = [p for p in map(Path, self.inputs) if not p.is_relative_to(self.scratch)]
        gone = []
        for name in self.changes():
            if name in self.replaceable or not os.path.lexists(self.folder / name):
                continue
            ours, is_input = self._is_ours(name, listed), self._is_input(name)
            if name in new and (is_input or not ours):
                self._refuse(name, listed)
            if ours and not is_input and name not in new:
                gone.append(name)
        # A file that someone else put there stays theirs, even if ours would be the same.
        same = {
            n
            for n, file in new.items()
            if not self._differs(n, file) and (self.folder / n).exists()
        }
        theirs = {name for name in same if name not in listed and self._is_input(name)}
        ours_now = {name: file for name, file in new.items() if name not in self.unlisted | theirs}
        digests = thread_map(checksum, list(ours_now.values()))
        sums = {name: [digest] for name, digest in zip(ours_now, digests, strict=True)}
        kept = {name: old for name, old in listed.items() if (self.folder / name).exists()}
        # Both checksums are listed while the files move, in case this process is killed.
        self._write_ledger(kept | {name: [*kept.get(name, ()), *own] for name, own in sums.items()})
        publish({file: self.folder / n for n, file in new.items() if n not in theirs}, self.inputs)
        for name in gone:
            self._delete(name)
        self._write_ledger({n: s for n, s in kept.items() if n not in {*gone, *new}} | sums)

    def _listed(self) -> dict[str, list[str]]:
        """Return the checksums that each file of ours may have."""
        ledger = self.folder / self._ledger
        if not ledger.exists():
            return {}
        try:
            files = json.loads(ledger.read_bytes())["written_by_fibseg"]
            return {name: list(sums) for name, sums in files.items() if _is_inside(name)}
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InputError(
                "is damaged, so fibseg cannot tell its results from other files",
                about=ledger,
                way_out="choose another folder",
                kind=Kind.UNREADABLE,
            ) from None

    def _write_ledger(self, files: dict[str, list[str]]) -> None:
        file = self.scratch / self._ledger
        file.write_text(json.dumps({"written_by_fibseg": files}, indent=1, sort_keys=True))
        publish({file: self.folder / self._ledger}, self.inputs)

    def _is_ours(self, name: str, listed: dict[str, list[str]]) -> bool:
        file = self.folder / name
        return bool(listed.get(name)) and file.is_file() and checksum(file) in listed[name]

    def _is_input(self, name: str) -> bool:
        file = self.folder / name
        return file.exists() and any(path.exists() and file.samefile(path) for path in self.inputs)

    def _differs(self, name: str, new: Path) -> bool:
        old = self.folder / name
        return os.path.lexists(old) and not (old.is_file() and checksum(old) == checksum(new))

    def _refuse(self, name: str, listed: dict[str, list[str]]) -> None:
        place = self.folder / name
        if self._is_input(name):
            raise InputError(
                "is an input, and a result has its name",
                about=place,
                way_out="choose another folder",
                kind=Kind.WOULD_LOSE_WORK,
            )
        if place.is_dir():
            raise InputError(
                "a folder of this name is in the way",
                about=place,
                way_out="choose another place",
                kind=Kind.UNWRITABLE,
            )
        cause = "was changed after fibseg wrote it" if name in listed else "is not fibseg's"
        raise InputError(
            f"{cause}, and a result has its name",
            about=place,
            way_out="move it, or choose another folder",
            kind=Kind.WOULD_LOSE_WORK,
        )

    def _delete(self, name: str) -> None:
        (self.folder / name).unlink()
        with suppress(OSError):  # it holds more
            for folder in Path(name).parents[:-1]:
                (self.folder / folder).rmdir()


@contextmanager
def output_folder(folder: PathLike, prefix: str = "") -> Iterator[OutputFolder]:
    """Yield a folder whose results are all published once the block has succeeded, or none."""
    with scratch_folder(folder) as scratch, sole_writer(Path(folder), prefix):
        output = OutputFolder(Path(folder), scratch, prefix)
        yield output
        output.publish()


@contextmanager
def sole_writer(folder: Path, prefix: str = "") -> Iterator[None]:
    """Hold the results of this prefix, or refuse. A killed process holds nothing."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder / f".{prefix}fibseg.lock", timeout=0))
        except Timeout:
            raise InputError(
                "another fibseg is writing there",
                about=folder,
                way_out="wait for it, or choose another folder",
                kind=Kind.IN_USE,
            ) from None
        yield


def _is_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts
