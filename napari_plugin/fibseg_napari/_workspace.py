"""The state that all of fibseg's panels in one napari window share."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from qtpy.QtCore import QObject, Signal

from fibseg._base.errors import InputError, collect_warnings
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.render.marks import Mark
from fibseg_napari._storage import Storage
from fibseg_napari._tasks import Task, Tasks

if TYPE_CHECKING:
    import napari

    from fibseg.case import Bundle, Segmentation


class Workspace(QObject):
    """Panels change it, and redraw from its signals, which all arrive on the GUI thread."""

    opened = Signal()  # another case is open; `changed` follows
    changed = Signal()  # labels, links, names, regions or settings
    case_edited = Signal()  # what is saved but not undone: images, warnings
    volumes_changed = Signal()
    cursor_moved = Signal()
    picked_changed = Signal()
    current_changed = Signal()
    shown_changed = Signal()  # hidden, alone or selection
    marks_changed = Signal(str)
    warnings_changed = Signal()
    said = Signal(str, str)  # "note" or "error", and plain text
    scan_chosen = Signal(object)  # the files of a scan that is about to be tracked, by keyword
    closing = Signal()  # the window goes, and no guard objected
    _segmentation_changed = Signal()

    _all: ClassVar[dict[int, Workspace]] = {}

    @classmethod
    def of(cls, viewer: napari.Viewer) -> Workspace:
        viewer = getattr(viewer, "__wrapped__", viewer)  # napari hands plugins a proxy
        if id(viewer) not in cls._all:
            cls._all[id(viewer)] = cls(viewer)
        return cls._all[id(viewer)]

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self.viewer = viewer
        self.closed = False
        self.segmentation: Segmentation | None = None
        self.source: Path | None = None  # the case file, tractogram or scan that was opened
        self.volumes: dict[str, Volume] = {}  # by role, as in `Segmentation.images`
        self.image_paths: dict[str, Path] = {}
        self.anatomy_role: str | None = None
        self.cursor = np.zeros(3)
        self.picked: tuple[int, ...] = ()  # at most two fibers, the newest last
        self.current: tuple[int, ...] = ()  # ids of the bundles chosen in the list
        self.hidden: frozenset[int | None] = frozenset()  # bundle ids; None is the outliers
        self.alone: frozenset[int | None] = frozenset()
        self.selection: np.ndarray | None = None
        self.marks: dict[str, tuple[Mark, ...]] = {}
        self.warnings: list[str] = []
        self.guards: list[Callable[[], bool]] = []  # each may veto losing the open case
        self.take_picture: Callable[[], np.ndarray] | None = None  # RGB; set by the 3D view
        self.tracking_options: dict[str, Any] = {}  # as the tracking panel has them
        self.storage = Storage()
        self.tasks = Tasks(self)
        self._point_wanted: Callable[[np.ndarray], object] | None = None
        self._bundles: Sequence[Bundle] = ()  # as they were at the last change
        self._fibers: Fibers | None = None
        self.tasks.warned.connect(self.warn)
        self.tasks.failed.connect(self.refuse)
        self.tasks.cancelled.connect(self.say)
        self._segmentation_changed.connect(self._follow_segmentation)

    # The case

    def open_path(self, path: str | os.PathLike[str]) -> None:
        """Open a scan, a tractogram, a case or an image, off the GUI thread."""
        from fibseg_napari._opening import open_paths

        open_paths(self, [Path(path)])

    def open_segmentation(
        self,
        segmentation: Segmentation | None,
        *,
        source: Path | None = None,
        volumes: Mapping[str, Volume] | None = None,
    ) -> None:
        """Replace the open case, unasked: call `may_discard` first.

        Without ``volumes``, the case's images are read off the GUI thread.
        """
        from fibseg_napari._opening import load_images

        if self.segmentation is not None:
            self.segmentation.changed.disconnect(self._relay)
        self.segmentation, self.source = segmentation, source
        self.volumes, self.image_paths, self.warnings = dict(volumes or {}), {}, []
        self._bundles = segmentation.bundles if segmentation is not None else ()
        if segmentation is not None:
            self._fibers = segmentation.fibers
            segmentation.changed.connect(self._relay)
            self.image_paths, self.warnings = dict(segmentation.images), list(segmentation.warnings)
        self.anatomy_role = self._best_anatomy()
        self.picked, self.current, self.selection, self._point_wanted = (), (), None, None
        self.hidden = self.alone = frozenset()
        for key in list(self.marks):
            self.set_marks(key, ())
        self.opened.emit()
        for signal in (self.volumes_changed, self.changed, self.warnings_changed):
            signal.emit()
        if volumes is None and (images := dict(self.image_paths)):
            self.run("Reading the images", lambda: load_images(images), self.add_volumes)

    def may_discard(self) -> bool:
        """Ask the guards whether the open case may be replaced or closed."""
        return all(guard() for guard in self.guards)

    def keep_images(self, folder: Path) -> None:
        """Before saving the case: copy the maps that exist only in the app's cache to a folder."""
        self.image_paths = self.storage.copy_out(self.image_paths, folder)
        if self.segmentation is not None:
            self.segmentation.images = dict(self.image_paths)

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            del self._all[id(self.viewer)]
            self.tasks.shut_down()
            self.closing.emit()
            self.storage.clear()

    # Work

    @property
    def busy(self) -> bool:
        """Whether a task runs. It may be changing the segmentation, so leave that alone."""
        return self.tasks.busy

    def run(
        self,
        title: str,
        work: Callable[[], Any],
        done: Callable[[Any], object] | None = None,
        failed: Callable[[str], object] | None = None,
    ) -> Task:
        """Queue ``work()`` off the GUI thread; then call ``done(result)`` or ``failed(message)``.

        Its progress, warnings and errors are shown. A cancelled task calls ``failed`` too.
        """
        return self.tasks.add(Task(title, work, done, failed))

    def act(self, action: Callable[[], object], note: str = "") -> bool:
        """Do something quick on the GUI thread. A refusal becomes a message, and gives False."""
        if self.busy:
            self.refuse("Wait until the running task ends, or cancel it.")
            return False
        self.say("")
        with collect_warnings() as messages:
            try:
                action()
            except InputError as error:
                self.refuse(str(error))
                return False
        for message in messages:
            self.warn(message)
        if note:
            self.say(note)
        return True

    def say(self, text: str) -> None:
        self.said.emit("note", text)

    def refuse(self, text: str) -> None:
        self.said.emit("error", text)

    def warn(self, text: str) -> None:
        """Show a warning for as long as the case is open, and keep it for the report."""
        if text not in self.warnings:
            self.warnings.append(text)
            self.warnings_changed.emit()
        if self.segmentation is not None and text not in self.segmentation.warnings:
            self.segmentation.warnings.append(text)
            self.case_edited.emit()

    # Images

    @property
    def anatomy(self) -> Volume | None:
        """The image that the slices show."""
        return self.volumes.get(self.anatomy_role or "")

    def add_volumes(
        self, volumes: Mapping[str, Volume], paths: Mapping[str, Path] | None = None
    ) -> None:
        self.volumes.update(volumes)
        self.anatomy_role = self.anatomy_role or self._best_anatomy()
        if paths:
            self.image_paths.update(paths)
            if self.segmentation is not None:
                self.segmentation.images = dict(self.image_paths)
                self.case_edited.emit()
        self.volumes_changed.emit()

    def show_anatomy(self, role: str) -> None:
        self.anatomy_role = role
        self.volumes_changed.emit()

    def _best_anatomy(self) -> str | None:
        roles = [role for role in ("fa", "t1", "b0", *self.volumes) if role in self.volumes]
        return next((role for role in roles if self.volumes[role].data.ndim == 3), None)

    # What is pointed at and shown

    def move_cursor(self, point: Sequence[float] | np.ndarray) -> None:
        self.cursor = np.array(point, float)
        self.cursor_moved.emit()

    def ask_point(self, then: Callable[[np.ndarray], object] | None, prompt: str = "") -> None:
        """Hand the next click on a slice or in the 3D view to ``then``, as an RAS+ point."""
        self._point_wanted = then
        self.say(prompt)

    def click(self, point: np.ndarray, fiber: int | None = None) -> None:
        """Take a click from a view: it answers `ask_point`, picks a fiber or moves the cursor."""
        then, self._point_wanted = self._point_wanted, None
        if then is None and fiber is not None:
            others = [picked for picked in self.picked if picked != fiber]
            self.pick(others if fiber in self.picked else [*others[-1:], fiber])
            return
        self.move_cursor(point)
        if then is not None:
            self.say("")
            then(self.cursor)

    def pick(self, fibers: Iterable[int]) -> None:
        self.picked = tuple(map(int, fibers))
        self.picked_changed.emit()

    @property
    def current_bundles(self) -> list[Bundle]:
        return [bundle for bundle in self._bundles if bundle.id in self.current]

    def set_current(self, ids: Iterable[int]) -> None:
        self.current = tuple(ids)
        self.current_changed.emit()

    def set_selection(self, numbers: np.ndarray | None) -> None:
        """Show only these fibers, such as those that the regions select; None ends that."""
        self.selection = numbers
        if numbers is not None:
            self.alone = frozenset()
        self.shown_changed.emit()

    def set_hidden(self, ids: Iterable[int | None]) -> None:
        self.hidden, self.alone = frozenset(ids), frozenset()
        self.shown_changed.emit()

    def show_alone(self, ids: Iterable[int | None]) -> None:
        self.alone = frozenset(ids)
        self.shown_changed.emit()

    def is_shown(self, bundle_id: int | None) -> bool:
        return bundle_id in self.alone if self.alone else bundle_id not in self.hidden

    def show_all(self) -> None:
        self.selection = None
        self.set_hidden(())

    def set_marks(self, key: str, marks: Iterable[Mark]) -> None:
        """Replace the marks drawn under this key. Regions and links are drawn without asking."""
        self.marks[key] = tuple(marks)
        self.marks_changed.emit(key)

    def _relay(self) -> None:
        self._segmentation_changed.emit()

    def _follow_segmentation(self) -> None:
        assert self.segmentation is not None
        count = len(self.segmentation.fibers)  # undoing added fibers lowers it
        if self.selection is not None:
            self.selection = self.selection[self.selection < count]
        self.picked = tuple(fiber for fiber in self.picked if fiber < count)
        before, self._bundles = self._bundles, self.segmentation.bundles
        gone = self.alone - {bundle.id for bundle in self._bundles}
        self.alone |= {self._heir(bundle) for bundle in before if bundle.id in gone} - {None}
        self.changed.emit()
        known, self._fibers = self._fibers, self.segmentation.fibers
        if known is not self._fibers and not self.busy:  # or the next click would wait for it
            self.run("Preparing the fibers", self.segmentation.prepare)

    def _heir(self, gone: Bundle) -> int | None:
        """Return the id of the bundle that took most fibers of one that is no more."""
        assert self.segmentation is not None
        labels = self.segmentation.labels
        labels = labels[gone.fibers[gone.fibers < len(labels)]]
        counts = np.bincount(labels[labels >= 0])
        return self._bundles[int(counts.argmax())].id if len(counts) else None
