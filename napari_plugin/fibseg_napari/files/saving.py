"""Nothing lost: saving, autosave, recovery after a crash, and the question before closing."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.case import Segmentation
from fibseg.io.case import SUFFIX
from fibseg.io.images import load_volume
from fibseg.io.tables import safe_file_name
from fibseg_napari.files.asking import start_folder
from fibseg_napari.files.autosave import Autosave, take_origin
from fibseg_napari.state.seeking import Seeker
from fibseg_napari.state.tasks import Task, Tasks, later
from fibseg_napari.state.workspace import Workspace, read_ahead
from fibseg_napari.widgets import dialogs

_OFFER_AFTER_MS = 300  # once the window is up
_COPY_AFTER_MS = 400  # once the step's picture is drawn


class CaseSaver(QObject):
    """Knows the case's file, and whether that holds all the work. One for each window."""

    changed = Signal()

    @classmethod
    def of(cls, workspace: Workspace) -> CaseSaver:
        return workspace.findChild(cls) or cls(workspace)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace = workspace
        self.path: Path | None = None
        self.step = ""  # of the panel, which is saved with the view
        self.autosave: Autosave | None = None
        self.writer = self._new_writer()
        self._saved = self._copied = self._given_up = self._stamp()
        self._offered: Autosave | None = None
        workspace.guards.append(self._may_lose)
        workspace.opened.connect(self._start_over)
        workspace.changed.connect(self._follow)
        workspace.case_edited.connect(self._follow)
        workspace.tasks.worked.connect(self._follow)
        workspace.closing.connect(self._finish)
        self._start_over()
        later(self, self.offer_recovery, _OFFER_AFTER_MS)

    @property
    def unsaved(self) -> bool:
        return self._stamp() != self._saved

    @property
    def folder(self) -> Path:
        """Where dialogs start: beside the case, else beside what it was made from."""
        return self.path.parent if self.path else start_folder(self.workspace)

    def _stamp(self) -> object:
        case = self.workspace.segmentation
        return None if case is None else case.revision

    # Saving

    def save(self) -> None:
        self._save_to(self.path or self._ask_path())

    def save_as(self) -> None:
        self._save_to(self._ask_path())

    def _ask_path(self, proposal: Path | None = None) -> Path | None:
        seg = self.workspace.segmentation
        name = safe_file_name(seg.name) if seg and seg.name else "case"
        proposal = proposal or self.path or self.folder / f"{name}{SUFFIX}"
        return dialogs.file_to_save("Save the case", proposal, "Cases")

    def _save_to(self, path: Path | None) -> None:
        if path is None:
            return

        def rescue(error: Exception) -> bool:
            if is_conflict := _is_conflict(error):
                self._save_to(self._ask_other_path(path))
            return is_conflict

        def save() -> None:
            work = partial(_write, self.with_view(), path)
            self.workspace.run("Saving", work, self._note_saved, rescue=rescue)

        Seeker.of(self.workspace).when_done(save)

    def _ask_other_path(self, taken: Path) -> Path | None:
        text = f"Someone else has saved {taken.name} since it was opened here."
        if not dialogs.ask(text, "Saving over it would lose their work.", ["Save as…"]):
            self.workspace.refuse("The case is not saved.")
            return None
        others = (taken.with_stem(f"{taken.stem} ({number})") for number in count(2))
        return self._ask_path(next(other for other in others if not other.exists()))

    def with_view(self) -> Segmentation:
        """Return the case, having noted in it how it is shown."""
        case = self.workspace.segmentation
        assert case is not None
        case.view = self.workspace.view.to_json() | {"step": self.step}
        return case

    def _note_saved(self, path: Path) -> None:
        self.path = path.resolve()
        self._saved = self._stamp()
        self.workspace.say(f"Saved as {path}")
        self._follow()

    def _may_lose(self) -> bool:
        if not self.unsaved or (seg := self.workspace.segmentation) is None:
            return True
        answer = dialogs.ask(
            f"Save the changes to “{seg.name or 'this case'}”?",
            "If you do not, they are lost.",
            ["Save", "Discard"],
        )
        if answer == "Discard":
            self._given_up = self._stamp()
        path = (self.path or self._ask_path()) if answer == "Save" else None
        if path is None:
            return answer == "Discard"
        while path is not None:
            try:
                self._note_saved(_write(self.with_view(), path))
                break
            except InputError as error:
                if not _is_conflict(error):
                    self.workspace.refuse(str(error))
                    break
                path = self._ask_other_path(path)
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
        elif self._stamp() != self._copied and not self.workspace.tasks.working:
            self._copied = self._stamp()
            work = partial(self._copy, self.with_view().copy(), self.path)
            self.writer.add(Task("Autosave", work, failed=self._note_failure))

    def _copy(self, snapshot: Segmentation, origin: Path | None) -> None:
        try:
            self.autosave = self.autosave or Autosave.start()
        except OSError as error:
            raise InputError(
                str(error.strerror), about=error.filename, kind=Kind.UNWRITABLE
            ) from error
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
            return
        with suppress(InputError, OSError):  # there is no window left to say it in
            self.autosave = self.autosave or Autosave.start()
            self.autosave.write(self.with_view().copy(), self.path)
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
        box = dialogs.question(
            f"fibseg closed with unsaved work on “{name or 'a case'}”. Recover it?",
            left,
            ["Recover", "Discard"],
            "Later",
        )

        def answered() -> None:
            self._offered, answer = None, dialogs.answer_of(box)
            if answer == "Recover" and self.workspace.may_discard():
                done, failed = partial(self._adopt, found), lambda _: found.release()
                self.workspace.run("Recovering", partial(self._read, found), done, failed)
                return
            if answer == "Discard":
                found.remove()
            found.release()
            self.offer_recovery(passed)

        self._offered = found
        box.finished.connect(answered)
        box.open()

    def _read(self, found: Autosave) -> Segmentation:
        seg = Segmentation.load(found.file)
        for role, image in dict(seg.images).items():
            if image.is_relative_to(found.file.parent.resolve()):  # it would go with the copy
                seg.add_image(load_volume(image), role=role)
        return read_ahead(seg)

    def _adopt(self, found: Autosave, seg: Segmentation) -> None:
        origin = take_origin(seg)
        self.writer.shut_down()
        self.writer = self._new_writer()
        self._drop_copy()
        self.workspace.open_segmentation(seg, source=origin)
        self.autosave, self._saved = found, ()
        self._follow()
        self.workspace.say("The case is recovered, but not saved yet.")

    def _new_writer(self) -> Tasks:
        """Return a queue beside the workspace's own, so that nothing waits for an autosave."""
        writer = Tasks(self, wait_ms=_COPY_AFTER_MS)
        writer.busy_changed.connect(lambda busy: None if busy else self._follow())
        return writer


def _is_conflict(error: Exception) -> bool:
    return isinstance(error, InputError) and error.note.kind == Kind.WOULD_LOSE_WORK


def _write(case: Segmentation, path: Path) -> Path:
    case.save(path)
    return path
