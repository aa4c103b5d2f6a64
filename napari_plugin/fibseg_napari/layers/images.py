"""The case's images as Image layers. Their order and their look hold in the views too."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image, Layer

from fibseg.data.maps import title_of
from fibseg.data.volume import Volume
from fibseg_napari.layers.geometry import layer_arguments, swap_axes
from fibseg_napari.layers.own import OwnLayers
from fibseg_napari.state.view_state import ImageLook
from fibseg_napari.views.display import Display
from fibseg_napari.views.images import backdrop_of, colors_of

_JOB = "image layers"


class _Prepared(NamedTuple):
    volume: Volume
    data: np.ndarray
    place: dict[str, Any]
    limits: tuple[float, float]  # unless the user has chosen others
    unit: float  # the image's value for a 1 in the layer, which holds colours as bytes


class ImageLayers(OwnLayers):
    def __init__(self, display: Display) -> None:
        super().__init__(display)
        self._known: dict[str, tuple[_Prepared, Image]] = {}  # by role
        self._deleted: set[str] = set()  # these come back when they are shown
        self.workspace.volumes_changed.connect(self.follow)
        for name in ("anatomy_role", "overlays", "looks", "windows"):
            self.view.events[name].connect(self.follow)
        self.view.events.cursor.connect(self._place_planes)
        self.viewer.layers.events.reordered.connect(self._read_stack)
        self.viewer.dims.events.ndisplay.connect(self._place_planes)

    @property
    def layers(self) -> list[Layer]:
        return [layer for _, layer in self._known.values()]

    def follow(self) -> None:
        if self.is_writing or not self.is_wanted:
            return
        volumes, stack = self.workspace.volumes, [self.view.anatomy_role, *self.view.overlays]
        for role, (prepared, layer) in list(self._known.items()):
            if volumes.get(role) is not prepared.volume:
                self.remove(layer)
                del self._known[role]
        self._deleted -= set(stack)
        self.background.drop(_JOB)
        if lacking := [role for role in volumes if role not in {*self._known, *self._deleted}]:
            role = next((role for role in stack if role in lacking), None) or lacking[0]
            work = partial(_prepared, role, volumes)  # one at a time, so that no click waits long
            self.background.run(_JOB, work, partial(self._add, role))
        with self.writing():
            for role, (prepared, layer) in self._known.items():
                self._write_look(role, prepared, layer)
                if layer.visible != (role in stack):
                    layer.visible = role in stack
            self._order([self._known[role][1] for role in stack if role in self._known])

    def forget(self) -> None:
        self.background.drop(_JOB)
        self._known, self._deleted = {}, set()

    def take_deletion(self, layer: Layer) -> None:
        role = next(role for role, (_, own) in self._known.items() if own is layer)
        del self._known[role]
        self._deleted.add(role)
        self._read_stack()

    def _add(self, role: str, prepared: _Prepared) -> None:
        layer = Image(
            prepared.data,
            name=title_of(role),
            rgb=prepared.data.ndim == 4,
            visible=role == self.view.anatomy_role,
            interpolation2d="linear",
            depiction="plane",  # a projection of the whole head would outshine the fibers
            **prepared.place,
        )
        self._write_look(role, prepared, layer)
        self.insert(layer, len(self._known))
        self._known[role] = prepared, layer
        layer.events.visible.connect(self._read_stack)
        for name in ("contrast_limits", *ImageLook.model_fields):
            layer.events[name].connect(partial(self._read_look, role))
        self._place_planes()
        self.follow()

    def _write_look(self, role: str, prepared: _Prepared, layer: Image) -> None:
        look = self.view.look_of(role)
        if colors_of(look.colormap) is None:
            look = look.model_copy(update={"colormap": "gray"})
        for name, value in look:
            if getattr(_look_of(layer), name) != value:
                setattr(layer, name, value)
        limits = np.divide(self.view.windows.get(role, prepared.limits), prepared.unit)
        if limits[1] > limits[0] and not np.allclose(limits, layer.contrast_limits, atol=0):
            layer.contrast_limits = tuple(limits)

    def _read_look(self, role: str, _: object) -> None:
        if self.is_writing or role not in self._known:
            return
        (prepared, layer), view = self._known[role], self.view
        low, high = np.multiply(layer.contrast_limits, prepared.unit).tolist()
        with self.writing():
            view.looks = {**view.looks, role: _look_of(layer)}
            if not np.allclose((low, high), view.windows.get(role, prepared.limits), atol=0):
                view.windows = {**view.windows, role: (low, high)}

    def _read_stack(self) -> None:
        if self.is_writing or not self.is_wanted:
            return
        roles = {layer: role for role, (_, layer) in self._known.items()}
        shown = [roles[layer] for layer in self.viewer.layers if layer in roles and layer.visible]
        with self.writing():
            self.view.anatomy_role, self.view.overlays = next(iter(shown), ""), tuple(shown[1:])

    def _order(self, stack: list[Image]) -> None:
        """Move each of these layers up, if it lies below the one that it is to lie over."""
        layers = self.viewer.layers
        for lower, upper in pairwise(layer for layer in stack if layer in layers):
            if layers.index(upper) < layers.index(lower):
                layers.move(layers.index(upper), layers.index(lower) + 1)

    def _place_planes(self) -> None:
        """In napari's 3D mode, an image is the axial plane through the cursor."""
        if self.viewer.dims.ndisplay == 3:
            for layer in self.layers:
                layer.plane.position = layer.world_to_data(swap_axes(self.view.cursor))


def _look_of(layer: Image) -> ImageLook:
    return ImageLook(
        colormap=layer.colormap.name,
        opacity=layer.opacity,
        gamma=layer.gamma,
        blending=layer.blending,
    )


def _prepared(role: str, volumes: Mapping[str, Volume]) -> _Prepared:
    backdrop = backdrop_of(role, volumes)
    data, place = layer_arguments(backdrop.volume)
    data, unit = np.nan_to_num(data), 1.0
    if data.ndim == 4:
        unit = backdrop.limits[1] / 255
        data = np.clip(data / unit, 0, 255).astype(np.uint8)
    return _Prepared(volumes[role], data, place, backdrop.limits, unit)
