"""Placing regions, and listing them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QDoubleSpinBox,
    QLabel,
    QMenu,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from fibseg._base.errors import InputError
from fibseg.data.regions import Region, Sphere
from fibseg.data.volume import Volume
from fibseg.render.marks import ROLE_COLORS
from fibseg.tracts.voxels import cropped
from fibseg_napari import _dialogs
from fibseg_napari._adding import add_lesion, add_region
from fibseg_napari._layers import layer_volume
from fibseg_napari._workspace import Workspace
from fibseg_napari.case.saving import Keeper
from fibseg_napari.case.selecting import SelectionPanel
from fibseg_napari.panels.parts import (
    button,
    choice,
    fill_with,
    row,
    swatch,
    text_label,
    tip,
)
from fibseg_napari.views.painting import Painter

ROLES = {
    "through": "Through",
    "not-through": "Not through",
    "ends-in": "Ends in",
    "lesion": "Lesion",
    "off": "Off",
}

_RADIUS_MM = 6.0


class RegionsPanel(QWidget):
    def __init__(self, workspace: Workspace, painter: Painter) -> None:
        super().__init__()
        self.workspace, self.painter = workspace, painter
        roles = {role: text for role, text in ROLES.items() if role != "off"}
        self.role = choice(roles, lambda _: None, "What the next region does")
        self.radius = _radius_box(_RADIUS_MM)
        self.sphere = button("Sphere", self._place_sphere, "Then click on a slice or a fiber")
        self.paint = button("Paint", self._toggle_painting, "Paint on the slices")
        self.from_mask = button("Mask…", self._offer_masks, "A mask file, or a Labels layer")
        self.hint = text_label("Regions select fibers, or mark a lesion to measure to.", "hint")
        listing, self.selection = QWidget(), SelectionPanel(workspace)
        self._list = QVBoxLayout(listing)
        self._list.setContentsMargins(0, 0, 0, 0)
        self._list.setSpacing(4)
        self.rows: list[RegionRow] = []
        fill_with(
            self,
            self.hint,
            row(QLabel("Add as"), self.role, None, QLabel("Radius"), self.radius),
            row(self.sphere, self.paint, self.from_mask),
            listing,
            self.selection,
        )
        self.paint.setCheckable(True)
        self.painter.changed.connect(self._show_painting)
        workspace.changed.connect(self._refresh)
        self._refresh()

    @property
    def regions(self) -> tuple[Region, ...]:
        seg = self.workspace.segmentation
        return seg.regions if seg else ()

    def change(self, place: int, region: Region | None, description: str) -> None:
        """Put a region in this place of the list, or take one out, as one step."""
        seg = self.workspace.segmentation

        def act() -> None:
            assert seg is not None
            with seg.step(description):
                before, after = seg.regions[:place], seg.regions[place + 1 :]
                seg.regions = (*before, *([region] if region else []), *after)

        if seg is not None and not self.workspace.act(act):
            self._refresh()

    def ask_center(self, then: Callable[[Any], object]) -> None:
        self.painter.finish()
        for layer in self.workspace.viewer.layers.selection:
            layer.mode = "pan_zoom"  # or its tool would take the click
        self.workspace.view.ask_point(
            lambda point: then(tuple(point.round(2).tolist())),
            "Click the sphere's centre, on a slice or on a fiber. Esc cancels.",
        )

    def _add(self, shape: Sphere | Volume, name: str) -> None:
        role = self.role.currentData()
        region = Region(shape, role=role, name=self._free_name(name))
        self.change(len(self.regions), region, f"Add {region.name} ({ROLES[role].lower()})")

    def _free_name(self, name: str) -> str:
        taken = {region.name for region in self.regions}
        if name in ("Sphere", "Area") and self.role.currentData() == "lesion":
            name = "Lesion"
        numbered = (
            f"{name} {n}" if n > 1 or name in ("Sphere", "Area") else name for n in count(1)
        )
        return next(name for name in numbered if name not in taken)

    def _place_sphere(self) -> None:
        self.ask_center(lambda center: self._add(Sphere(center, self.radius.value()), "Sphere"))

    def _toggle_painting(self) -> None:
        if not self.painter.active:
            self.painter.paint_new(self._free_name("Area"), self.role.currentData())
        else:
            self.painter.finish()

    def _show_painting(self) -> None:
        painting = self.painter.active
        self.paint.setChecked(painting)
        self.paint.setText("Done" if painting else "Paint")
        self.workspace.view.ask_point(None)
        if painting:
            self.workspace.say("Paint slice by slice; brush and eraser are on the left. Then Done.")

    def _offer_masks(self) -> None:
        self.painter.finish()
        layers = [layer for layer in self.workspace.viewer.layers if isinstance(layer, Labels)]
        if not layers:
            self._open_mask()
            return
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for layer in layers:
            menu.addAction(f"Layer {_literal(layer.name)}", partial(self._take_layer, layer))
        menu.addAction("A file…", self._open_mask)
        menu.popup(self.from_mask.mapToGlobal(self.from_mask.rect().bottomLeft()))

    def _take_layer(self, layer: Labels) -> None:
        try:
            mask = cropped(layer_volume(layer))
            if not mask.data.any():
                raise InputError(f"{layer.name}: nothing is painted in this layer")
        except InputError as error:
            self.workspace.refuse(str(error))
            return
        self._add(mask, layer.name)
        layer.visible = False  # the region is a copy, and later strokes would not reach it

    def _open_mask(self) -> None:
        start = Keeper.of(self.workspace).folder
        if path := _dialogs.file_to_open("Open a mask", start, "Images (*.nii *.nii.gz)"):
            if (role := self.role.currentData()) == "lesion":
                add_lesion(self.workspace, path)
            else:
                add_region(self.workspace, path, role)

    def _refresh(self) -> None:
        regions = self.regions
        while len(self.rows) > len(regions):
            self.rows[-1].hide()
            self.rows.pop().deleteLater()
        while len(self.rows) < len(regions):
            self.rows.append(RegionRow(self, len(self.rows)))
            self._list.addWidget(self.rows[-1])
        for listed, region in zip(self.rows, regions, strict=True):
            listed.show_region(region)
        self.hint.setVisible(not regions)


class RegionRow(QWidget):
    def __init__(self, panel: RegionsPanel, place: int) -> None:
        super().__init__()
        self.panel, self.place = panel, place
        self.name = button("", self._look_at)
        self.name.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.name.setStyleSheet("text-align: left; background: transparent; padding: 4px 0;")
        self.role = choice(ROLES, self._set_role)
        self.role.setStyleSheet("QComboBox { padding: 3px 0 3px 4px; }")
        self.role.setFixedWidth(106)
        self.radius = _radius_box(_RADIUS_MM, suffix="", width=74)
        self.radius.valueChanged.connect(lambda radius: self._reshape("Resize", radius=radius))
        self.edit = button(
            "Edit", lambda: panel.painter.paint_on(self.region), "Paint on this mask"
        )
        self.move_to = _small(button("✥", self._move, "Move it to the next click"))
        self.remove = _small(button("✕", self._remove, "Remove this region"))
        self.edit.setFixedWidth(self.radius.width() + self.move_to.width() + 4)
        widgets = self.name, self.role, self.radius, self.move_to, self.edit, self.remove
        fill_with(self, row(*widgets))

    @property
    def region(self) -> Region:
        return self.panel.regions[self.place]

    def show_region(self, region: Region) -> None:
        self.name.setText(_literal(region.name or "Region"))
        self.name.setIcon(swatch(ROLE_COLORS[region.role]))
        self.name.setToolTip(tip(f"Move the cursor to {region.name or 'this region'}"))
        self.role.setCurrentIndex(self.role.findData(region.role))
        is_sphere = isinstance(region.shape, Sphere)
        for widget in (self.radius, self.move_to, self.edit):
            widget.setVisible(is_sphere != (widget is self.edit))
        if isinstance(region.shape, Sphere):
            self.radius.blockSignals(True)
            self.radius.setValue(region.shape.radius)
            self.radius.blockSignals(False)

    def _look_at(self) -> None:
        shape = self.region.shape
        if isinstance(shape, Sphere):
            self.panel.workspace.view.move_cursor(shape.center)
        elif len(voxels := np.argwhere(shape.data)):
            self.panel.workspace.view.move_cursor(shape.grid.to_world(voxels.mean(axis=0)))

    def _set_role(self, role: str) -> None:
        description = f"Set {self.region.name} to {ROLES[role].lower()}"
        self.panel.change(self.place, replace(self.region, role=role), description)

    def _reshape(self, verb: str, **changes: Any) -> None:
        moved = replace(self.region, shape=replace(self.region.shape, **changes))
        self.panel.change(self.place, moved, f"{verb} {moved.name}")

    def _move(self) -> None:
        region = self.region

        def then(center: tuple[float, ...]) -> None:
            if self.panel.regions[self.place : self.place + 1] == (region,):  # not undone since
                self._reshape("Move", center=center)

        self.panel.ask_center(then)

    def _remove(self) -> None:
        self.panel.change(self.place, None, f"Remove {self.region.name}")


def _radius_box(radius: float, *, suffix: str = " mm", width: int = 104) -> QDoubleSpinBox:
    box = QDoubleSpinBox(suffix=suffix, decimals=1)
    box.setKeyboardTracking(False)
    box.setToolTip("Radius in mm")
    box.setRange(0.5, 200)
    box.setValue(radius)
    box.setStyleSheet("min-width: 0; padding: 1px 2px;")
    box.setFixedWidth(width)
    box.wheelEvent = lambda event: event.ignore()  # type: ignore[method-assign]
    return box


def _small(made: QPushButton) -> QPushButton:
    made.setStyleSheet("padding: 4px 0;")
    made.setFixedWidth(22)
    return made


def _literal(text: str) -> str:
    """Buttons and menus read an ampersand as a shortcut."""
    return text.replace("&", "&&")
