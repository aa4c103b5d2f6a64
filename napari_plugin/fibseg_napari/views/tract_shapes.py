"""The bundles in view as shapes: surfaces in the 3D view, and outlines on the slices."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from qtpy.QtCore import QObject, Signal

from fibseg.case import Bundle
from fibseg.data.fibers import Fibers
from fibseg.render.marks import Body, Field
from fibseg.render.nearness import LesionDistance
from fibseg.render.surfaces import mesh_of, prepared, tract_shape
from fibseg.tracts.bundles import DOUBTFUL
from fibseg_napari.views.drawing import Drawing
from fibseg_napari.views.fibers import FiberDisplay

_MOST = 60  # further bundles stay lines
_AT_A_TIME = 8


class _Shape(NamedTuple):
    fibers: Fibers
    numbers: np.ndarray
    shape: Field
    surface: Body | None = None
    distance: LesionDistance | None = None  # by which the surface is coloured


class TractShapes(QObject):
    """A bundle is drawn as fibers until its shape is ready, so that no shape is ever stale."""

    changed = Signal()

    def __init__(self, fibers: FiberDisplay) -> None:
        super().__init__(fibers)
        self.fibers, self.view, self._background = fibers, fibers.view, fibers.shown_case.slow
        self.surfaces: dict[int, Body] = {}  # by the bundle's id
        self.outlines: dict[int, Body] = {}
        self._known: dict[int, _Shape] = {}
        fibers.changed.connect(self._follow)
        self.view.events.style.connect(self._follow)
        self.view.events.slice_style.connect(self._follow)

    def _follow(self) -> None:
        drawing, view = self.fibers.drawing, self.view
        self._background.drop("surfaces")
        self.surfaces, self.outlines = {}, {}
        ids = {bundle.id for bundle in drawing.snapshot.bundles} if drawing else set()
        self._known = {id_: made for id_, made in self._known.items() if id_ in ids}
        if drawing and drawing.snapshot.case and drawing.are_whole:
            solid = view.style == "surfaces" and drawing.coloring in ("bundle", "distance")
            outlined = view.slice_style == "outlines" and drawing.coloring == "bundle"
            bundles = sorted(drawing.bundles, key=lambda bundle: not bundle.tract)[:_MOST]
            bundles = [bundle for bundle in bundles if solid or (outlined and bundle.tract)]
            missing = [b for b in bundles if not self._take(drawing, b, solid, outlined)]
            if batch := [(b, self._fitting(drawing, b)) for b in missing[:_AT_A_TIME]]:
                work = partial(_made, drawing, batch, solid)
                self._background.run("surfaces", work, self._keep)
        self.changed.emit()

    def _take(self, drawing: Drawing, bundle: Bundle, solid: bool, outlined: bool) -> bool:
        """Show what is ready of a bundle, and tell whether that is all."""
        if (made := self._fitting(drawing, bundle)) is None:
            return False
        color, surface = drawing.color(bundle), made.surface
        if outlined and bundle.tract:
            unsure = bundle.status == DOUBTFUL
            self.outlines[bundle.id] = Body(made.shape, color, 0.2, "solid", bundle.title, unsure)
        if solid and surface and (surface.color, made.distance) == (color, drawing.distance):
            self.surfaces[bundle.id] = surface
        return not solid or bundle.id in self.surfaces

    def _fitting(self, drawing: Drawing, bundle: Bundle) -> _Shape | None:
        known = self._known.get(bundle.id)
        if known and known.fibers is drawing.snapshot.fibers:
            return known if np.array_equal(known.numbers, bundle.fibers) else None
        return None

    def _keep(self, made: dict[int, _Shape]) -> None:
        self._known |= made
        self._follow()


def _made(
    drawing: Drawing, batch: Sequence[tuple[Bundle, _Shape | None]], solid: bool
) -> dict[int, _Shape]:
    made, fibers, distance = {}, drawing.snapshot.fibers, drawing.distance
    for bundle, known in batch:
        shape, surface = known.shape if known else tract_shape(fibers, bundle.fibers), None
        if solid:
            colors = distance.colors(mesh_of(shape).points) if distance else None
            surface = prepared(Body(shape, drawing.color(bundle), 1.0, colors=colors))
        made[bundle.id] = _Shape(fibers, bundle.fibers, shape, surface, distance)
    return made
