"""The case as the views see it: one moment of it, which no running task can change."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal

from fibseg.case import Bundle, Segmentation, Tract
from fibseg.data.fibers import Fibers
from fibseg.data.links import Link
from fibseg.data.regions import Region
from fibseg.render.marks import Body
from fibseg_napari.state.view_state import Arrival
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.views.background import Background

_ARRIVALS_MS = 1500  # between pictures of the tracts found so far; drawing slows their search


@dataclass(frozen=True, eq=False)
class Snapshot:
    fibers: Fibers
    labels: np.ndarray
    bundles: Sequence[Bundle]
    case: Segmentation | None = None  # a copy, for other threads; None for tracts that arrive
    regions: tuple[Region, ...] = ()
    links: Sequence[Link] = ()

    @classmethod
    def of_case(cls, case: Segmentation) -> "Snapshot":
        links = list(case.links)
        return cls(case.fibers, case.labels, case.bundles, case.copy(), case.regions, links)

    @classmethod
    def of_arrivals(cls, arrivals: Sequence[Arrival]) -> "Snapshot":
        labels = np.repeat(np.arange(len(arrivals)), [len(one.fibers) for one in arrivals])
        bundles = []
        for label, (title, color, _) in enumerate(arrivals):
            tract = Tract(label, np.flatnonzero(labels == label), title, color)
            bundles.append(Bundle(label, label, label, tract.fibers, color, tract))
        fibers = Fibers(line for one in arrivals for line in one.fibers)
        fibers.sides_known = all(one.fibers.sides_known for one in arrivals)
        return cls(fibers, labels, bundles)

    @cached_property
    def shown(self) -> np.ndarray:
        """A mask of the fibers that are drawn with their bundle, or with the outliers."""
        shown = self.fibers.usable.copy()
        if self.case is not None:
            shown[self.case.discarded] = False
        return shown

    @cached_property
    def lesions(self) -> tuple[Region, ...]:
        return tuple(region for region in self.regions if region.role == "lesion")

    @cached_property
    def lesion_center(self) -> np.ndarray | None:
        """That of the first lesion."""
        extents = (Body.of(lesion).extent for lesion in self.lesions)
        return next((extent.mean(axis=0) for extent in extents if len(extent)), None)

    def in_hand(self, current: Sequence[int]) -> Bundle | None:
        """Return the chosen bundle, if it is the only one and is a tract."""
        chosen = [bundle for bundle in self.bundles if bundle.id in current]
        return chosen[0] if self.case and len(chosen) == 1 and chosen[0].tract else None

    def known(self, numbers: np.ndarray) -> np.ndarray:
        """Return those of these fibers that can be drawn."""
        numbers = np.asarray(numbers, int)
        numbers = numbers[numbers < len(self.fibers)]
        return numbers[self.fibers.usable[numbers]]


class ShownCase(QObject):
    """Holds the newest snapshot, and the two threads that work on it."""

    replaced = Signal()  # all that was drawn is of another patient; `changed` follows
    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace, self.view = workspace, workspace.view
        self.quick, self.slow = Background(workspace), Background(workspace)
        self.snapshot: Snapshot | None = None
        self._of_case: Snapshot | None = None
        self._later = QTimer(self, singleShot=True, interval=_ARRIVALS_MS, timeout=self._announce)
        workspace.opened.connect(self._start_over)
        workspace.changed.connect(self._follow_step)
        workspace.case_edited.connect(self._follow_edit)
        workspace.tasks.busy_changed.connect(self._end_arrivals)
        self.view.events.arrivals.connect(self._follow_arrivals)
        self._follow_edit()

    @property
    def is_idle(self) -> bool:
        return self.quick.is_idle and self.slow.is_idle and not self._later.isActive()

    def _start_over(self) -> None:
        self.snapshot = self._of_case = None
        self.replaced.emit()

    def _follow_step(self) -> None:
        self.view.preview = None
        self._follow_case()

    def _follow_edit(self) -> None:
        if not self.workspace.tasks.working:
            self._follow_case()

    def _follow_case(self) -> None:
        case = self.workspace.segmentation
        self._of_case = None if case is None else Snapshot.of_case(case)
        self._announce()

    def _follow_arrivals(self, new: Sequence[Arrival], old: Sequence[Arrival]) -> None:
        if bool(new) != bool(old):
            self.snapshot = None
            self.replaced.emit()
            self._announce()
        elif new and not self._later.isActive():
            self._later.start()

    def _end_arrivals(self, busy: bool) -> None:
        if not busy:
            self.view.arrivals = ()

    def _announce(self) -> None:
        self._later.stop()
        arrivals = self.view.arrivals
        self.snapshot = Snapshot.of_arrivals(arrivals) if arrivals else self._of_case
        self.changed.emit()
