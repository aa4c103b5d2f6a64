"""Painting a region: a Labels layer whose strokes go into the case as they are made."""

from dataclasses import replace

import numpy as np
from napari.layers import Labels
from napari.utils.colormaps import DirectLabelColormap
from qtpy.QtCore import QObject, QTimer, Signal
from qtpy.QtWidgets import QApplication

from fibseg.data.regions import Region
from fibseg.data.volume import Volume
from fibseg.io.tractograms.box import enclosing_grid
from fibseg.render.anatomy import corners
from fibseg.render.marks import ROLE_COLORS
from fibseg.tracts.voxels import cropped, window
from fibseg_napari._layers import layer_arguments, layer_volume, upright_grid
from fibseg_napari._workspace import Workspace

_BRUSH_MM = 10
_AFTER_MS = 150


class Painter(QObject):
    """Paints one region at a time. If anything else changes that region, the painting ends."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace = workspace
        self.layer: Labels | None = None
        self._region: Region | None = None  # as last stored; not in the case while it is empty
        self._stored = np.zeros(0, bool)
        self._soon = QTimer(self, singleShot=True, interval=_AFTER_MS)
        self._soon.timeout.connect(self._store_if_free)
        workspace.changed.connect(self._follow_case)
        workspace.opened.connect(self._stop)
        workspace.closing.connect(self._soon.stop)
        workspace.viewer.layers.events.removed.connect(self._follow_layers)

    def paint_new(self, name: str, role: str) -> None:
        seg, anatomy = self.workspace.segmentation, self.workspace.anatomy
        assert seg is not None
        grid = upright_grid(anatomy.grid if anatomy else enclosing_grid(seg.fibers))
        blank = Volume(np.zeros(grid.shape, bool), grid.affine)
        self._start(Region(blank, role=role, name=name), blank)

    def paint_on(self, region: Region) -> None:
        """Go on with a mask in its own voxel size, in a box that also covers the anatomy."""
        seg, anatomy, mask = self.workspace.segmentation, self.workspace.anatomy, region.shape
        assert seg is not None and isinstance(mask, Volume)
        own, around = (
            upright_grid(mask.grid),
            anatomy.grid if anatomy else enclosing_grid(seg.fibers),
        )
        box = own.to_voxels(np.concatenate([corners(own), corners(around)]))
        grid = window(own, np.rint(box.min(axis=0)), np.rint(box.max(axis=0)))
        self._start(region, Volume(mask.data != 0, mask.affine).resampled(grid, order=0))

    def finish(self) -> None:
        self._store()
        self._stop()

    def _start(self, region: Region, mask: Volume) -> None:
        self.finish()
        data, place = layer_arguments(mask, order=0)
        colors = DirectLabelColormap(color_dict={0: "transparent", None: ROLE_COLORS[region.role]})
        layer = self.workspace.viewer.add_labels(
            data.astype(np.uint8), name=region.name, colormap=colors, opacity=0.5, **place
        )
        layer.brush_size, layer.mode = max(round(_BRUSH_MM / layer.scale.min()), 1), "paint"
        # napari's own undo announces itself only by redrawing.
        for event in (layer.events.paint, layer.events.set_data):
            event.connect(self._store_soon)
        self.layer, self._region, self._stored = layer, region, data != 0
        self.changed.emit()

    def _stop(self) -> None:
        layer, self.layer, self._region = self.layer, None, None
        if layer is not None:
            if layer in self.workspace.viewer.layers:
                self.workspace.viewer.layers.remove(layer)
            self.changed.emit()

    def _store_soon(self) -> None:
        self._soon.start()

    def _store_if_free(self) -> None:
        if self.workspace.busy or QApplication.mouseButtons().value:
            self._soon.start()
        else:
            self._store()

    def _store(self) -> None:
        seg, old = self.workspace.segmentation, self._region
        if seg is None or old is None or self.layer is None:
            return
        painted = np.asarray(self.layer.data) != 0
        if np.array_equal(painted, self._stored):
            return
        regions, place = list(seg.regions), self._place()
        new = replace(
            old if place is None else regions[place], shape=cropped(layer_volume(self.layer))
        )
        where = slice(len(regions), None) if place is None else slice(place, place + 1)
        regions[where] = [new] if painted.any() else []
        self._region, self._stored = new, painted
        with seg.step(f"Paint {new.name}"):
            seg.regions = regions

    def _place(self) -> int | None:
        seg = self.workspace.segmentation
        shapes = enumerate(region.shape for region in seg.regions) if seg else ()
        own = self._region and self._region.shape
        return next((place for place, shape in shapes if shape is own), None)

    def _follow_case(self) -> None:
        if self.layer is not None and self._stored.any() and self._place() is None:
            self._stop()

    def _follow_layers(self) -> None:
        gone = self.layer is not None and self.layer not in self.workspace.viewer.layers
        if gone and not self.workspace.closed:
            self.finish()
