"""Nothing lost: saving, autosave, recovery after a crash, and the question before closing."""

from __future__ import annotations

import copy
import shutil
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from fibseg._base.errors import InputError
from fibseg.case import Segmentation
from fibseg.data.volume import Volume
from fibseg.io.case import SUFFIX
from fibseg.io.tables import safe_file_name
from fibseg_napari._opening import load_images
from fibseg_napari._tasks import Task, Tasks
from fibseg_napari._workspace import Workspace
from fibseg_napari.case import questions
from fibseg_napari.case.autosave import ORIGIN, Autosave
from fibseg_napari.case.questions import Role

_OFFER_AFTER_MS = 300  # once the window is up


class Keeper(QObject):
    """Knows the case's file, and whether that holds all the work. One for each window."""

    changed = Signal()

    @classmethod
    def of(cls, workspace: Workspace) -> Keeper:
        return workspace.findChild(cls) or cls(workspace)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace = workspace
        self.path: Path | None = None
        self.autosave: Autosave | None = None
        self.writer = self._new_writer()
        self._saved = self._copied = self._given_up = self._stamp()
        self._inherited: list[Path] = []  # images that a crashed window left in the cache
        self._offered: Autosave | None = None
        workspace.guards.append(self._may_lose)
        workspace.opened.connect(self._start_over)
        workspace.changed.connect(self._follow)
        workspace.case_edited.connect(self._follow)
        workspace.closing.connect(self._finish)
        self._start_over()
        QTimer.singleShot(_OFFER_AFTER_MS, self, self.offer_recovery)

    @property
    def unsaved(self) -> bool:
        return self._stamp() != self._saved

    @property
    def folder(self) -> Path:
        """Where dialogs start: beside the case, else beside what it was made from."""
        known = self.path or self.workspace.source
        if known is None or self.workspace.storage.holds(known):
            return Path.cwd()
        return known.resolve().parent

    def _stamp(self) -> tuple[Any, ...] | None:
        """What tells one state of the work from another. Undoing returns to the same stamp."""
        if (seg := self.workspace.segmentation) is None:
            return None
        history, images = seg._history, dict(seg.images) if self.path else None
        return history.steps[history.position], seg.name, copy.deepcopy(seg.details), images

    # Saving

    def save(self) -> None:
        self._save_to(self.path or self._ask_path())

    def save_as(self) -> None:
        self._save_to(self._ask_path())

    def _ask_path(self) -> Path | None:
        seg = self.workspace.segmentation
        name = safe_file_name(seg.name) if seg and seg.name else "case"
        proposal = self.path or self.folder / f"{name}{SUFFIX}"
        return questions.file_to_save("Save the case", proposal, "Cases")

    def _save_to(self, path: Path | None) -> None:
        if path is not None:
            self.workspace.run("Saving", partial(self._write, path), self._note_saved)

    def _write(self, path: Path) -> Path:
        assert self.workspace.segmentation is not None
        self.workspace.keep_images(path.with_name(f"{path.stem}_images"))
        self.workspace.segmentation.save(path)
        return path

    def _note_saved(self, path: Path) -> None:
        self.path = path.resolve()
        self._saved = self._stamp()
        self.workspace.say(f"Saved as {path}")
        self._follow()

    def _may_lose(self) -> bool:
        if not self.unsaved or (seg := self.workspace.segmentation) is None:
            return True
        answer = questions.ask(
            f"Save the changes to “{seg.name or 'this case'}”?",
            "If you do not, they are lost.",
            {"Save": Role.AcceptRole, "Discard": Role.DestructiveRole},
        )
        if answer == Role.DestructiveRole:
            self._given_up = self._stamp()
        if answer != Role.AcceptRole or (path := self.path or self._ask_path()) is None:
            return answer == Role.DestructiveRole
        try:
            self._note_saved(self._write(path))
        except InputError as error:
            self.workspace.refuse(str(error))
        return not self.unsaved

    # Autosave

    def _start_over(self) -> None:
        source = self.workspace.source
        self.path = source.resolve() if source and source.suffix.lower() == SUFFIX else None
        self._saved = self._stamp()

    def _follow(self) -> None:
        """Bring the copy up to date. Changes made while it is written go into the next one."""
        self.changed.emit()
        if self.writer.busy or self.workspace.closed:
            return
        if not self.unsaved:
            self._drop_copy()
        elif self._stamp() != self._copied and (seg := self.workspace.segmentation):
            self._copied = self._stamp()
            work = partial(self._copy, seg.copy(), self.path)
            self.writer.add(Task("Autosave", work, failed=self._note_failure))

    def _copy(self, snapshot: Segmentation, origin: Path | None) -> None:
        try:
            self.autosave = self.autosave or Autosave.start()
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from error
        self.autosave.write(snapshot, origin)

    def _note_failure(self, message: str) -> None:
        self.workspace.refuse(f"Autosave failed, so save the case yourself. {message}")

    def _drop_copy(self) -> None:
        if self.autosave is not None:
            self.autosave.remove()
        self.autosave = self._copied = None

    def _finish(self) -> None:
        """A script can close the window unasked; its unsaved work then waits as after a crash."""
        self.writer.shut_down()
        if self._offered is not None:
            self._offered.release()
        seg = self.workspace.segmentation
        if seg is None or self._stamp() in (self._saved, self._given_up):
            self._drop_copy()
            self._remove_cached(self._inherited)
            return
        with suppress(InputError, OSError):  # there is no window left to say it in
            self.autosave = self.autosave or Autosave.start()
            self.workspace.keep_images(self.autosave.file.parent / "images")
            self.autosave.write(seg.copy(), self.path)
        if self.autosave is not None:
            self.autosave.release()

    # Recovery

    def offer_recovery(self, passed: Iterable[Path] = ()) -> None:
        """Offer each abandoned copy in turn, until one is recovered."""
        if self.workspace.closed:
            return
        for found in Autosave.abandoned():
            if found.file not in passed:
                self._offer(found, [*passed, found.file])
                return
            found.release()

    def _offer(self, found: Autosave, passed: list[Path]) -> None:
        name, left = found.describe()
        box = questions.question(
            f"fibseg closed with unsaved work on “{name or 'a case'}”. Recover it?",
            left,
            {"Recover": Role.AcceptRole, "Discard": Role.DestructiveRole, "Later": Role.RejectRole},
        )

        def answered() -> None:
            self._offered, answer = None, questions.answer_of(box)
            if answer == Role.AcceptRole and self.workspace.may_discard():
                done, failed = partial(self._adopt, found), lambda _: found.release()
                self.workspace.run("Recovering", partial(self._read, found), done, failed)
                return
            if answer == Role.DestructiveRole:
                self._remove_cached(found.images())
                found.remove()
            found.release()
            self.offer_recovery(passed)

        self._offered = found
        box.finished.connect(answered)
        box.open()

    def _read(self, found: Autosave) -> tuple[Segmentation, dict[str, Volume]]:
        seg = Segmentation.load(found.file)
        for role, image in seg.images.items():
            if image.is_relative_to(found.file.parent.resolve()):  # it would go with the copy
                seg.images[role] = Path(shutil.copy(image, self.workspace.storage.new_folder()))
        return seg, load_images(seg.images)

    def _adopt(self, found: Autosave, result: tuple[Segmentation, dict[str, Volume]]) -> None:
        seg, volumes = result
        origin = seg.details.pop(ORIGIN, None)
        self.writer.shut_down()
        self.writer = self._new_writer()
        self._drop_copy()
        self.workspace.open_segmentation(seg, source=origin and Path(origin), volumes=volumes)
        self.autosave, self._saved = found, ()
        self._inherited += seg.images.values()
        self._follow()
        self.workspace.run("Preparing the fibers", seg.prepare, self._note_recovered)

    def _note_recovered(self, _: object) -> None:
        self.workspace.say("The case is recovered, but not saved yet.")

    def _new_writer(self) -> Tasks:
        """Return a queue beside the workspace's own, so that nothing waits for an autosave."""
        writer = Tasks(self)
        writer.busy_changed.connect(lambda busy: None if busy else self._follow())
        return writer

    def _remove_cached(self, images: Iterable[Path]) -> None:
        for folder in {image.parent for image in images if self.workspace.storage.holds(image)}:
            shutil.rmtree(folder, ignore_errors=True)
