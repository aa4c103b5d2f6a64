"""Each lesion and region as a Labels layer. Whoever edits the layer edits the case, by one step."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from napari.layers import Labels, Layer
from napari.utils import DirectLabelColormap
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QApplication

from fibseg.data.regions import Region, Sphere
from fibseg.data.volume import Grid, Volume
from fibseg.render.marks import Body, region_color
from fibseg.tracts.cutting import contains
from fibseg.tracts.voxels import window
from fibseg_napari.editing.masks import replace_region, store_mask
from fibseg_napari.layers.geometry import layer_affine, layer_arguments, layer_volume
from fibseg_napari.layers.own import OwnLayers
from fibseg_napari.views.display import Display

_JOB = "region layers"
_EDITS = ("paint", "data", "set_data", "scale", "translate", "rotate", "shear", "affine")
_REST_MS = 100  # after its last event, an edit is over
_MOST_VOXELS = 30_000_000
_ROOM_MM = 10.0  # around the head and the region


@dataclass(eq=False)
class _Entry:
    region: Region
    layer: Labels
    data: np.ndarray = field(init=False)  # a copy of the layer's, as the case has it
    affine: np.ndarray = field(init=False)
    shapes: list[Sphere | Volume] = field(default_factory=list)  # as for `store_mask`

    def note_as_stored(self) -> None:
        self.data, self.affine = np.array(self.layer.data), layer_affine(self.layer)

    @property
    def is_edited(self) -> bool:
        is_moved = not np.allclose(self.affine, layer_affine(self.layer))
        return is_moved or not np.array_equal(self.data, self.layer.data)


class RegionLayers(OwnLayers):
    def __init__(self, display: Display) -> None:
        super().__init__(display)
        self._entries: list[_Entry] = []
        self._waiting = 0  # edits that are not in the case yet
        self._rest = QTimer(self, singleShot=True, interval=_REST_MS, timeout=self._store_edits)
        display.shown_case.changed.connect(self.follow)
        display.images.changed.connect(self.follow)
        self.view.events.hidden_regions.connect(self.follow)

    @property
    def layers(self) -> list[Layer]:
        return [entry.layer for entry in self._entries]

    def follow(self) -> None:
        now, backdrop = self.display.shown_case.snapshot, self.display.images.backdrop
        if not self.is_wanted or now is None or backdrop is None:
            return
        self.background.drop(_JOB)
        if self._waiting or self._rest.isActive():  # the layers are ahead of the case
            return
        regions = [region for region in now.regions if region.role != "off"]
        pairs = _paired(regions, self._entries)
        for entry in [entry for entry in self._entries if entry not in pairs.values()]:
            self._entries.remove(entry)
            self.remove(entry.layer)
        for place, region in enumerate(regions):
            known = pairs.get(place)
            if known is not None and known.region.shape is region.shape:
                self._write_look(known, region)
            elif not self.background.is_working_on(_JOB):
                work = partial(_layer_arguments, region, backdrop.head)
                self.background.run(_JOB, work, partial(self._show, known, region))

    def forget(self) -> None:
        self.background.drop(_JOB)
        self._entries = []

    def take_deletion(self, layer: Layer) -> None:
        entry = next(entry for entry in self._entries if entry.layer is layer)
        self._entries.remove(entry)
        replace_region(self.workspace, entry.region, None, f"Remove {entry.region.name}")
        self.workspace.say(f"{layer.name} is removed with its layer. Undo brings it back.")
        self._rest.start()

    def _show(self, entry: _Entry | None, region: Region, made: tuple[np.ndarray, Any]) -> None:
        data, place = made
        if entry is None:
            entry = _Entry(region, Labels(data, name=region.name or "Region", opacity=0.5, **place))
            self._entries.append(entry)
            self.insert(entry.layer, len(self.viewer.layers))
            for name in _EDITS:
                entry.layer.events[name].connect(self._note_edit)
            entry.layer.events.visible.connect(partial(self._read_visibility, entry))
            entry.layer.events.name.connect(partial(self._read_name, entry))
            entry.layer.colormap = _colors_of(region)
        else:
            with self.writing():
                for name, value in {
                    "affine": np.eye(4),
                    "rotate": 0,
                    **place,
                    "data": data,
                }.items():
                    setattr(entry.layer, name, value)
        entry.note_as_stored()
        self._write_look(entry, region)
        self.follow()

    def _write_look(self, entry: _Entry, region: Region) -> None:
        with self.writing():
            if region_color(region) != region_color(entry.region):
                entry.layer.colormap = _colors_of(region)
            if region.name != entry.region.name:
                entry.layer.name = region.name
            if entry.layer.visible == (region.name in self.view.hidden_regions):
                entry.layer.visible = not entry.layer.visible
        entry.region, entry.shapes = region, [region.shape]

    def _read_visibility(self, entry: _Entry, _: object) -> None:
        if not self.is_writing:
            hidden, own = self.view.hidden_regions, {entry.region.name}
            self.view.hidden_regions = hidden - own if entry.layer.visible else hidden | own

    def _read_name(self, entry: _Entry, _: object) -> None:
        if not self.is_writing and (name := entry.layer.name) != (old := entry.region).name:
            replace_region(self.workspace, old, replace(old, name=name), f"Rename {old.name}")

    def _note_edit(self) -> None:
        if not self.is_writing:
            self._rest.start()

    def _store_edits(self) -> None:
        if QApplication.mouseButtons() != Qt.MouseButton.NoButton:  # the stroke goes on
            self._rest.start()
        elif not self.workspace.closed:
            for entry in self._entries:
                if entry.is_edited:
                    self._store(entry)
            self.follow()

    def _store(self, entry: _Entry) -> None:
        case, mask, region = self.workspace.segmentation, layer_volume(entry.layer), entry.region
        description = f"Edit {entry.layer.name} in its layer"
        entry.note_as_stored()

        def work() -> Volume:
            assert case is not None
            if case is not self.workspace.segmentation:
                return mask
            return store_mask(case, description, region, mask, entry.shapes)

        def ended(shape: Volume) -> None:
            """If the case does not have this very shape, `follow` draws the layer anew."""
            self._waiting -= 1
            entry.region = replace(entry.region, shape=shape)
            self.follow()

        self._waiting += 1
        self.workspace.run("Editing", work, ended, lambda _: ended(mask), blocks=False)


def _paired(regions: list[Region], entries: list[_Entry]) -> dict[int, _Entry]:
    """Return, by the place of a region, the layer that has its shape, or else its name."""
    pairs: dict[int, _Entry] = {}
    for is_alike in (lambda a, b: a.shape is b.shape, lambda a, b: a.name == b.name):
        for (place, region), entry in product(enumerate(regions), entries):
            if (
                place not in pairs
                and entry not in pairs.values()
                and is_alike(region, entry.region)
            ):
                pairs[place] = entry
    return pairs


def _colors_of(region: Region) -> DirectLabelColormap:
    return DirectLabelColormap(color_dict={0: "transparent", None: region_color(region)})


def _layer_arguments(region: Region, head: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
    """Draw a region on a grid with room to paint anywhere in the head."""
    extent, shape = Body.of(region).extent, region.shape
    points = np.concatenate([head, extent])
    box = np.array([points.min(axis=0) - _ROOM_MM, points.max(axis=0) + _ROOM_MM])
    grid = _covering(Grid((1, 1, 1), np.eye(4)), box)
    if isinstance(shape, Volume):  # it keeps its own voxels, unless they are oblique
        own = shape.stored_as_ras().grid
        if np.allclose(own.affine[:3, :3], np.diag(own.voxel_size), atol=1e-4):
            own = _covering(own, box)
            grid = own if np.prod(own.shape) <= _MOST_VOXELS else grid
    data = np.zeros(grid.shape, np.uint8)
    if len(extent):
        rim = shape.grid.voxel_size.sum() if isinstance(shape, Volume) else 0
        ends = grid.to_voxels(np.array([extent.min(axis=0) - rim, extent.max(axis=0) + rim]))
        low, high = np.clip(np.rint(ends).astype(int) + np.array([[0], [1]]), 0, grid.shape)
        voxels = np.indices(high - low).reshape(3, -1).T + low
        data[tuple(voxels.T)] = contains(shape, grid.to_world(voxels))
    return layer_arguments(Volume(data, grid.affine), order=0)


def _covering(grid: Grid, box: np.ndarray) -> Grid:
    low, high = grid.to_voxels(box)
    return window(grid, np.floor(low).astype(int), np.ceil(high).astype(int))
