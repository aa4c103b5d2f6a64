"""Keeps the drawing of the fibers up with the case and the view state."""

import copy
from collections.abc import Sequence
from functools import partial

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal

from fibseg.render.strands import Drawn
from fibseg_napari.state.view_state import Change
from fibseg_napari.views.accents import Accents, accents_of
from fibseg_napari.views.drawing import Drawing, compose
from fibseg_napari.views.shown_case import ShownCase

_FLASH_MS = 1200
_PATIENCE_MS = 5000  # for a flash to reach the screen
_NONE = np.zeros(0, int)


class FiberDisplay(QObject):
    changed = Signal()
    accents_changed = Signal()

    def __init__(self, shown_case: ShownCase) -> None:
        super().__init__(shown_case)
        self.shown_case, self.view = shown_case, shown_case.view
        self.drawing: Drawing | None = None
        self.accents = Accents()
        self.near_misses = _NONE
        self._sought_for: tuple[object, int] | None = None  # a snapshot, and its tract in hand
        self._flash: Change | None = None
        self._flash_ends = QTimer(self, singleShot=True)
        self._flash_ends.timeout.connect(self._end_flash)
        events = self.view.events
        for name in (
            "hidden",
            "alone",
            "selection",
            "context",
            "current",
            "coloring",
            "recoloring",
        ):
            events[name].connect(self._compose)
        events.shows_fibers.connect(self._compose)
        for name in ("preview", "lit", "style"):
            events[name].connect(self._accentuate)
        events.shows_near_misses.connect(self._seek_near_misses)
        self.view.flashed.connect(self._start_flash)
        shown_case.replaced.connect(self._forget)
        shown_case.changed.connect(self._compose)
        self._compose()

    @property
    def layers(self) -> list[Drawn]:
        """All that a click can pick."""
        drawing = self.drawing
        return [drawing.drawn, *self.accents.layers] if drawing and drawing.snapshot.case else []

    def note_shown(self, layers: Sequence[Drawn]) -> None:
        """These accents are on the screen. A flash lasts from then, however slow the drawing."""
        waits = self._flash_ends.remainingTime() > _FLASH_MS
        if waits and layers is self.accents.layers and self.accents.dims:
            self._flash_ends.start(_FLASH_MS)

    def _forget(self) -> None:
        self.shown_case.quick.drop("fibers")
        self._flash, self.accents = None, Accents()
        self._show(None)

    def _compose(self) -> None:
        if (now := self.shown_case.snapshot) is not None:
            work = partial(compose, now, copy.copy(self.view), self.drawing)
            self.shown_case.quick.run("fibers", work, self._show)

    def _show(self, drawing: Drawing | None) -> None:
        self.drawing = drawing
        self.view.stand_in_colors = drawing.stand_ins if drawing else {}
        self._seek_near_misses()
        self.changed.emit()

    def _seek_near_misses(self) -> None:
        drawing, view = self.drawing, self.view
        tract = (
            drawing.snapshot.in_hand(view.current) if drawing and view.shows_near_misses else None
        )
        if not (drawing and drawing.snapshot.case and tract and drawing.are_whole) or (
            tract.locked or tract not in drawing.bundles
        ):
            self.shown_case.slow.drop("near misses")
            self._sought_for, self.near_misses = None, _NONE
        elif self._sought_for != (drawing.snapshot, tract.id):
            if self._sought_for is None or self._sought_for[1] != tract.id:
                self.near_misses = _NONE
            self._sought_for = drawing.snapshot, tract.id
            work = partial(drawing.snapshot.case.near_misses, tract)
            self.shown_case.slow.run("near misses", work, self._take_near_misses)
        self._accentuate()

    def _take_near_misses(self, numbers: np.ndarray) -> None:
        self.near_misses = numbers
        self._accentuate()

    def _start_flash(self, change: Change) -> None:
        self._flash = change
        self._flash_ends.start(_FLASH_MS + _PATIENCE_MS)
        self._accentuate()

    def _end_flash(self) -> None:
        self._flash = None
        self._accentuate()

    def _accentuate(self) -> None:
        if (drawing := self.drawing) is None:
            self.shown_case.quick.drop("highlights")
            return
        work = partial(accents_of, drawing, copy.copy(self.view), self.near_misses, self._flash)
        self.shown_case.quick.run("highlights", work, self._show_accents)

    def _show_accents(self, accents: Accents) -> None:
        if accents.layers or self.accents.layers:
            self.accents = accents
            self.accents_changed.emit()
