"""What the panels and views of one napari window share: the case, the view state and the tasks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from qtpy.QtCore import QObject, Signal

from fibseg._base.errors import InputError
from fibseg.data.volume import Volume
from fibseg_napari.state.roles import best_image, is_shown_role, shown_images
from fibseg_napari.state.tasks import Task, Tasks
from fibseg_napari.state.view_state import ViewState

if TYPE_CHECKING:
    import napari

    from fibseg.case import Bundle, Segmentation


class Workspace(QObject):
    """Its signals all arrive on the GUI thread, and never while a task is changing the case."""

    opened = Signal()  # another case is open; `volumes_changed`, `changed` and `shown` follow
    shown = Signal()  # the new case has been given its first view, or the one it was saved with
    changed = Signal()  # a step, an undo or a redo
    case_edited = Signal()  # what is saved but not undone: the name, images, notes
    volumes_changed = Signal()  # an image came, went or was aligned
    said = Signal(str, str)  # "note", "warning" or "error", and plain text
    scan_chosen = Signal(object)  # the files of a scan that is about to be tracked, by keyword
    tract_found = Signal(object)  # a Finding of the scan that is being opened
    atlas_installed = Signal()
    activation_wanted = Signal()  # the user asks to open an fMRI map
    canvas_lent = Signal(bool)  # napari's canvas shows data that does not lie in the patient
    closing = Signal()  # the window goes, and no guard objected
    _case_touched = Signal()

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
        self.view = ViewState()
        self.closed = False
        self.asks = True  # False where nobody is there to answer a question
        self.segmentation: Segmentation | None = None
        self.source: Path | None = None  # the case file, tractogram or scan that was opened
        self.waiting: list[Path] = []  # images and masks that were opened before any case
        self.guards: list[Callable[[], bool]] = []  # each may veto losing the open case
        self.begin_picture: Callable[[], Callable[[], np.ndarray]] | None = None  # the 3D view's
        self.tracking_options: dict[str, Any] = {}  # as the tracking panel has them
        self.open_again: Callable[[], object] | None = None  # the scan, as it was opened
        self.tasks = Tasks(self)
        # These work on copies of the case, so that no click waits for them.
        self.side_tasks, self.slow_tasks = Tasks(self, wait_ms=0), Tasks(self, wait_ms=0)
        self.searches = Tasks(self)
        self._volumes: dict[str, Volume] = {}
        self._bundles: Sequence[Bundle] = ()  # as they were at the last change
        self._computations: dict[object, Task] = {}
        self._postponed: dict[object, Callable[[], None]] = {}
        self._stepped = self._images_touched = False
        self.tasks.warned.connect(self.warn)
        self.tasks.failed.connect(self.refuse)
        self.tasks.cancelled.connect(self.say)
        self.tasks.worked.connect(self._follow_case)
        self.tasks.worked.connect(self._resume_computations)
        self._case_touched.connect(self._follow_case)

    # The case

    def open_segmentation(
        self,
        segmentation: Segmentation | None,
        *,
        source: Path | None = None,
        volumes: Mapping[str, Volume] = {},
    ) -> None:
        """Replace the open case, unasked: call `may_discard` first, and `read_ahead` in a task.

        ``volumes`` are shown where there is no case, as when a scan gives maps but no fibers.
        """
        if self.segmentation is not None:
            self.segmentation.changed.disconnect(self._note_step)
            self.segmentation.images_changed.disconnect(self._note_images)
        self.side_tasks.cancel()
        self.slow_tasks.cancel()
        self._postponed.clear()
        self.view.start_over()
        self.segmentation, self.source, self.open_again = segmentation, source, None
        self._bundles, self._volumes = (), shown_images(volumes)
        if segmentation is not None:
            segmentation.changed.connect(self._note_step)
            segmentation.images_changed.connect(self._note_images)
            self._bundles, self._volumes = segmentation.bundles, _volumes_of(segmentation)
        self.view.anatomy_role = best_image(self._volumes)
        for signal in (self.opened, self.volumes_changed, self.changed):
            signal.emit()
        if segmentation is not None and segmentation.view:
            with suppress(KeyError, TypeError, ValueError):  # the case matters, its view does not
                self.view.restore(segmentation.view)
            self._keep_an_image_shown()
        self.shown.emit()

    def may_discard(self) -> bool:
        """Ask the guards whether the open case may be replaced or closed."""
        return all(guard() for guard in self.guards)

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            del self._all[id(self.viewer)]
            for queue in self._queues:
                queue.shut_down()
            self.closing.emit()

    @property
    def bundles(self) -> Sequence[Bundle]:
        """The case's bundles as of the last `changed`, which a running task leaves alone."""
        return self._bundles

    def bundle(self, id_: int | None) -> Bundle | None:
        return next((bundle for bundle in self._bundles if bundle.id == id_), None)

    @property
    def current_bundles(self) -> list[Bundle]:
        return [bundle for bundle in self._bundles if bundle.id in self.view.current]

    # Images

    @property
    def volumes(self) -> Mapping[str, Volume]:
        """The images worth looking at, by role. They are the case's own, not copies."""
        return self._volumes

    @property
    def anatomy(self) -> Volume | None:
        """The image that the slices show."""
        return self._volumes.get(self.view.anatomy_role or "")

    def show_without_case(self, role: str, volume: Volume) -> None:
        self._volumes = shown_images(self._volumes | {role: volume})
        self._keep_an_image_shown()
        self.volumes_changed.emit()

    # Work

    @property
    def busy(self) -> bool:
        """Whether a task runs. It may be changing the segmentation, so leave that alone."""
        return self.tasks.busy

    @property
    def is_awaited(self) -> bool:
        """Whether something is being computed that a click has asked for."""
        return self.busy or self.side_tasks.busy

    @property
    def is_idle(self) -> bool:
        """Whether nothing at all is being computed."""
        return not any(queue.busy for queue in self._queues)

    @property
    def _queues(self) -> tuple[Tasks, ...]:
        return self.tasks, self.side_tasks, self.slow_tasks, self.searches

    def run(
        self,
        title: str,
        work: Callable[[], Any],
        done: Callable[[Any], object] | None = None,
        failed: Callable[[str], object] | None = None,
        *,
        rescue: Callable[[Exception], bool] | None = None,
        blocks: bool = True,
    ) -> Task:
        """Queue ``work()`` off the GUI thread; then call ``done(result)`` or ``failed(message)``.

        Every change to the case comes this way. Its progress, warnings and errors are shown. A
        cancelled task calls ``failed`` too. The keywords are those of `Task`.
        """

        def work_and_read_ahead() -> Any:
            result = work()
            if self.segmentation is not None and (self._stepped or self._images_touched):
                read_ahead(self.segmentation)
            return result

        return self.tasks.add(Task(title, work_and_read_ahead, done, failed, rescue, blocks))

    def compute_on_copy(
        self,
        key: object,
        work: Callable[[Segmentation], Any],
        done: Callable[[Any], object],
        failed: Callable[[str], object] | None = None,
        *,
        is_slow: bool = False,
    ) -> None:
        """Compute something from a copy of the case, beside the queue, so that no click waits.

        A later call with the same key replaces this one, which then calls nothing back. What
        takes seconds ``is_slow``, and has a thread of its own, so that no preview waits for it.
        """
        self.cancel_computation(key)
        if self.segmentation is None or self.closed:
            return
        if self.tasks.working:  # the case may be halfway through a change
            self._postponed[key] = partial(
                self.compute_on_copy, key, work, done, failed, is_slow=is_slow
            )
            return
        task = Task(
            "Computing",
            partial(work, self.segmentation.copy()),
            lambda result: task.cancelled or done(result),
            lambda message: task.cancelled or (failed and failed(message)),
        )
        self._computations[key] = task
        (self.slow_tasks if is_slow else self.side_tasks).add(task)

    def cancel_computation(self, key: object) -> None:
        self._postponed.pop(key, None)
        if task := self._computations.pop(key, None):
            task.cancel()

    def _resume_computations(self) -> None:
        for start in list(self._postponed.values()):
            start()

    def say(self, text: str) -> None:
        self.said.emit("note", text)

    def warn(self, text: str) -> None:
        self.said.emit("warning", text)

    def refuse(self, text: str) -> None:
        self.said.emit("error", text)

    # Following the case, whose own signals come from whichever thread changes it

    def _note_step(self) -> None:
        self._stepped = True
        self._case_touched.emit()

    def _note_images(self) -> None:
        self._images_touched = True
        self._case_touched.emit()

    def _follow_case(self) -> None:
        case = self.segmentation
        if case is None or self.tasks.working or not (self._stepped or self._images_touched):
            return
        stepped, edited = self._stepped, self._images_touched
        self._stepped = self._images_touched = False
        before, self._bundles = self._bundles, case.bundles
        self._follow_bundles(case, before)
        self._follow_volumes(case)
        if stepped:
            self.changed.emit()
        if edited:
            self.case_edited.emit()

    def _follow_bundles(self, case: Segmentation, before: Sequence[Bundle]) -> None:
        view, count = self.view, len(case.fibers)  # undoing added fibers lowers it
        if view.selection is not None and (view.selection >= count).any():
            view.selection = view.selection[view.selection < count]
        view.picked = tuple(fiber for fiber in view.picked if fiber < count)
        gone = view.alone - {bundle.id for bundle in self._bundles}
        view.alone |= {_successor(case, bundle) for bundle in before if bundle.id in gone} - {None}

    def _follow_volumes(self, case: Segmentation) -> None:
        old, new = self._volumes, _volumes_of(case)
        same = {role for role in new.keys() & old.keys() if _is_same(old[role], new[role])}
        if not len(old) == len(new) == len(same):
            self._volumes = {role: (old if role in same else new)[role] for role in new}
            self._keep_an_image_shown()
            self.volumes_changed.emit()

    def _keep_an_image_shown(self) -> None:
        if self.view.anatomy_role not in ("", *self._volumes):
            self.view.anatomy_role = best_image(self._volumes)


def read_ahead(case: Segmentation) -> Segmentation:
    """Have the case read and compute, on this thread, what the views are about to ask of it."""
    _ = case.bundles, case.fibers.usable, _volumes_of(case)
    return case


def outliers_of(case: Segmentation) -> np.ndarray:
    """Return the numbers of the fibers that are in no bundle, and are not discarded."""
    are_outliers = case.labels < 0
    are_outliers[case.discarded] = False
    return np.flatnonzero(are_outliers)


def _volumes_of(case: Segmentation) -> dict[str, Volume]:
    volumes = {}
    for role in filter(is_shown_role, case.image_roles):
        with suppress(InputError):  # a case may refer to files of any kind
            volumes[role] = case.image(role)
    return shown_images(volumes)


def _is_same(first: Volume, second: Volume) -> bool:
    return first.data is second.data and np.array_equal(first.affine, second.affine)


def _successor(case: Segmentation, gone: Bundle) -> int | None:
    """Return the id of the bundle that took most fibers of one that is no more."""
    labels = case.labels
    labels = labels[gone.fibers[gone.fibers < len(labels)]]
    counts = np.bincount(labels[labels >= 0])
    return case.bundles[int(counts.argmax())].id if len(counts) else None
