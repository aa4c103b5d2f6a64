"""Painting a region on the slices. Each stroke goes into the case as one step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from qtpy.QtCore import QObject, Signal

from fibseg.data.regions import Region, Sphere
from fibseg.data.volume import Volume
from fibseg.tracts.painting import Brush, filled_between, with_stroke
from fibseg_napari.editing.masks import place_of, store_mask
from fibseg_napari.state.workspace import Workspace

_VOXEL_MM = 1.0


class Painter(QObject):
    """Paints one region at a time, and follows it through undo and redo."""

    changed = Signal()  # the painting began or ended
    painted = Signal()

    @classmethod
    def of(cls, workspace: Workspace) -> Painter:
        return workspace.findChild(cls) or cls(workspace)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace = workspace
        self.region: Region | None = None  # its shape is the mask as it is painted now
        self.brush_mm = 10.0  # the diameter
        self.erases = False
        self._stored: list[Sphere | Volume] = []  # the shapes that the region has had in the case
        self._strokes: dict[Sphere | Volume, Volume] = {}  # of each of those, before any filling
        self._is_filled = False  # since the last slice was begun
        self._slices: list[tuple[np.ndarray, float]] = []  # the normal and height of each stroke
        self._last: np.ndarray | None = None  # where the brush is, during a stroke
        self._waiting = 0  # steps that are not in the case yet
        workspace.changed.connect(self._follow_case)
        workspace.opened.connect(self._stop)

    @property
    def active(self) -> bool:
        return self.region is not None

    @property
    def can_fill(self) -> bool:
        return len(self._heights()) > 1

    def paint_new(self, name: str, role: str) -> None:
        self._start(Region(Volume(np.zeros((1, 1, 1), bool), np.eye(4)), role=role, name=name), [])

    def paint_on(self, region: Region) -> None:
        """Go on with a mask of the case, in its own voxels."""
        self._start(region, [region.shape])

    def finish(self) -> None:
        """End the painting. A lesion is solid, so it is filled if the user has not done that."""
        self.lift()
        if self.region and self.region.role == "lesion" and self.can_fill and not self._is_filled:
            self.fill_between()
        self._stop()

    def owns(self, shape: object) -> bool:
        return self.active and any(shape is own for own in self._stored)

    def brush(self, point: np.ndarray, axes: np.ndarray, thickness: float) -> None:
        """Begin a stroke at a point, or draw it on to there.

        The slice has two ``axes`` in its plane and a third across, along which it is so thick.
        """
        if self.region is None or not isinstance(mask := self.region.shape, Volume):
            return
        normal = axes[2]
        if self._last is None:
            heights = self._heights()
            self._slices.append((normal, float(point @ normal)))
            self._is_filled &= self.erases or self._heights() == heights
            if not mask.data.any():  # the voxels of a new mask lie along the slices
                layers = int(thickness / _VOXEL_MM + 0.75) | 1  # odd, so that one is in the middle
                affine = np.eye(4)
                affine[:3, :3] = axes.T * (_VOXEL_MM, _VOXEL_MM, thickness / layers)
                affine[:3, 3] = point
                mask = Volume(mask.data[:1, :1, :1], affine)
        start, self._last = point if self._last is None else self._last, point
        brush = Brush(self.brush_mm / 2, normal, thickness, self.erases)
        mask = with_stroke(mask, start, point, brush)
        self.region = replace(self.region, shape=mask)
        self.painted.emit()

    def lift(self) -> None:
        """End the stroke."""
        if self._last is not None:
            self._last = None
            self._store("Erase from" if self.erases else "Paint", lambda mask: mask)

    def fill_between(self) -> None:
        """Fill between the slices painted in the plane of the last stroke."""
        if not self.can_fill:
            self.workspace.refuse("Paint on two or more slices of one plane first.")
            return
        normal, heights = self._slices[-1][0], self._heights()
        self._is_filled = True
        self._store("Fill", lambda mask: filled_between(mask, normal, heights))

    def _heights(self) -> set[float]:
        parallel = [(n @ self._slices[-1][0], height) for n, height in self._slices]
        return {round(along * height, 4) for along, height in parallel if abs(along) > 0.9999}

    def _start(self, region: Region, stored: list[Sphere | Volume]) -> None:
        self.finish()
        self.workspace.view.cancel_tool()
        self.region, self._stored, self.erases = region, stored, False
        self._strokes, self._is_filled, self.workspace.view.is_painting = {}, False, True
        self.changed.emit()

    def _stop(self) -> None:
        if self.region is not None:
            self.region, self._stored, self._slices, self._last = None, [], [], None
            self.workspace.view.is_painting = False
            self.changed.emit()

    def _store(self, verb: str, change: Callable[[Volume], Volume]) -> None:
        case, region, stored = self.workspace.segmentation, self.region, self._stored
        if case is None or region is None or not isinstance(mask := region.shape, Volume):
            return

        strokes = self._strokes

        def work() -> None:
            if case is self.workspace.segmentation:
                painted = store_mask(case, f"{verb} {region.name}", region, change(mask), stored)
                strokes[stored[-1]] = painted

        def ended(_: object) -> None:
            self._waiting -= 1
            self._follow_case()

        self._waiting += 1
        self.workspace.run("Painting", work, ended, ended)

    def _follow_case(self) -> None:
        case, region = self.workspace.segmentation, self.region
        if case is None or region is None or self._waiting or self._last is not None:
            return
        if (place := place_of(case, self._stored)) is not None:
            stored = case.regions[place]
            self.region = replace(stored, shape=self._strokes.get(stored.shape, stored.shape))
        elif any(other.name == region.name for other in case.regions):  # moved, or replaced
            self._stop()
        else:
            self.region = replace(region, shape=Volume(np.zeros((1, 1, 1), bool), np.eye(4)))
        self.painted.emit()
