"""Where the tracts in view may also run, as a haze around each."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from qtpy.QtCore import QObject, Signal

from fibseg.case import Bundle, Segmentation, Tract
from fibseg.render.marks import Body
from fibseg.render.surfaces import extent_body, prepared
from fibseg_napari.views.fibers import FiberDisplay

_JOB = "possible extents"
_MOST = 16  # tracts in view; the hazes of more would fill the brain
_AT_A_TIME = 8


class Extents(QObject):
    """A tract has no haze until its own is ready, so that none is ever stale."""

    changed = Signal()

    def __init__(self, fibers: FiberDisplay) -> None:
        super().__init__(fibers)
        self.fibers, self.view, self._background = fibers, fibers.view, fibers.shown_case.slow
        self.bodies: tuple[Body, ...] = ()
        self.are_too_many = False
        self._known: dict[Tract, Body] = {}  # a link or an edit makes another Tract
        fibers.changed.connect(self._follow)
        self.view.events.shows_extents.connect(self._follow)

    def _follow(self) -> None:
        drawing, bodies = self.fibers.drawing, []
        case = drawing.snapshot.case if drawing else None
        self._background.drop(_JOB)
        self._known = {t: self._known[t] for t in (case.tracts if case else ()) if t in self._known}
        self.are_too_many = False
        if drawing and case and drawing.are_whole and self.view.shows_extents:
            bundles = [b for b in drawing.bundles if b.tract and b.tract.near_misses]
            self.are_too_many = len(bundles) > _MOST
            bundles = [] if self.are_too_many else bundles
            for bundle in bundles:
                if bundle.tract in self._known:
                    if (body := self._known[bundle.tract]).color != drawing.color(bundle):
                        body = self._known[bundle.tract] = replace(
                            body, color=drawing.color(bundle)
                        )
                    bodies.append(body)
            if lacking := [b for b in bundles if b.tract not in self._known][:_AT_A_TIME]:
                self._background.run(_JOB, partial(_made, case, lacking), self._keep)
        if self.bodies != tuple(bodies):
            self.bodies = tuple(bodies)
            self.changed.emit()

    def _keep(self, made: dict[Tract, Body]) -> None:
        self._known |= made
        self._follow()


def _made(case: Segmentation, bundles: Sequence[Bundle]) -> dict[Tract, Body]:
    extents, made = case.extents, {}
    for bundle in bundles:
        assert bundle.tract is not None
        drawn, label = case.fibers.take(bundle.fibers), f"{bundle.title}, possibly"
        made[bundle.tract] = prepared(
            extent_body(extents[bundle.label], drawn, bundle.color, label)
        )
    return made
