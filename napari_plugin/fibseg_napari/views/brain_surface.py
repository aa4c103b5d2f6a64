"""The brain's opaque surface, on which a path's entry is chosen."""

from functools import partial

from qtpy.QtCore import QObject, Signal

from fibseg.case import Segmentation
from fibseg.render.blending import ShownImage
from fibseg.render.marks import Body
from fibseg.render.surfaces import brain_surface
from fibseg_napari.views.images import ImageDisplay
from fibseg_napari.views.marks import brain_of

_JOB = "brain's surface"


class BrainSurface(QObject):
    """``body`` is None while the surface is not wanted, or the case has no brain mask."""

    changed = Signal()

    def __init__(self, images: ImageDisplay) -> None:
        super().__init__(images)
        self.images, self.shown_case, self.view = images, images.shown_case, images.view
        self.body: Body | None = None
        self.view.events.shows_surface.connect(self._follow)
        images.looks_changed.connect(self._follow)

    def _follow(self) -> None:
        now, shown = self.shown_case.snapshot, self.images.shown
        if self.view.shows_surface and now and now.case and shown:
            self.shown_case.quick.run(_JOB, partial(_made, now.case, shown[0]), self._show)
        else:
            self.shown_case.quick.drop(_JOB)
            self._show(None)

    def _show(self, body: Body | None) -> None:
        if body is not self.body:
            self.body = body
            self.changed.emit()


def _made(case: Segmentation, image: ShownImage) -> Body | None:
    return None if (brain := brain_of(case)) is None else brain_surface(brain, image)
