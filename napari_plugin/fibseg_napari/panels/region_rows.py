"""Making regions and lesions, and the rows that list them."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from napari.layers import Labels
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QMenu, QSizePolicy, QWidget

from fibseg._base.errors import InputError
from fibseg.data.lesion_kinds import kind_named
from fibseg.data.regions import Region, Sphere
from fibseg.data.volume import Volume
from fibseg.io.dicom import is_dicom
from fibseg.render.marks import region_color
from fibseg.tracts.voxels import cropped
from fibseg_napari.editing.masks import replace_region
from fibseg_napari.files import adding
from fibseg_napari.files.asking import start_folder
from fibseg_napari.files.opening import open_study
from fibseg_napari.files.series_dialog import LESION
from fibseg_napari.layers.geometry import OF_CASE, layer_volume
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.views.painting import Painter
from fibseg_napari.views.sketching import Sketcher
from fibseg_napari.widgets import dialogs
from fibseg_napari.widgets.controls import (
    button,
    choice,
    fill_with,
    literal,
    named,
    number_box,
    row,
    set_quietly,
    swatch,
    tip,
    toggle,
)

ROLES = {"through": "Through", "not-through": "Not through", "ends-in": "Ends in", "off": "Off"}


class RegionMaker(QWidget):
    """The three ways to make a region: a sphere, painting, or a mask."""

    def __init__(self, workspace: Workspace, role: Callable[[], str], radius: float) -> None:
        super().__init__()
        self.workspace, self.painter = workspace, Painter.of(workspace)
        self._role, self._radius = role, radius
        self.from_mask = button("Mask…", self._offer_masks, "A mask's file, or a Labels layer")
        self.paint = toggle("Paint", self._paint, "Paint a few slices, and fill between them")
        self.sphere = button("Sphere", self._place_sphere, "Then click on a slice or a fiber")
        fill_with(self, row(self.from_mask, self.paint, self.sphere))
        self.painter.changed.connect(lambda: self.paint.setChecked(self.painter.active))

    def hideEvent(self, event: Any) -> None:
        if not event.spontaneous() and not self.workspace.closed:
            self.painter.finish()

    def _free_name(self, stem: str) -> str:
        case = self.workspace.segmentation
        taken = {region.name for region in case.regions} if case else set()
        if stem in ("Sphere", "Area"):
            stem = "Lesion" if self._role() == "lesion" else stem
        names = (f"{stem} {n}" if n > 1 or stem in ("Sphere", "Area") else stem for n in count(1))
        return next(name for name in names if name not in taken)

    def _add(self, shape: Sphere | Volume, stem: str) -> None:
        region = Region(shape, role=self._role(), name=self._free_name(stem), kind=kind_named(stem))
        replace_region(self.workspace, None, region, f"Add {region.name}")

    def _place_sphere(self) -> None:
        ask_centre(self.workspace, lambda centre: self._add(Sphere(centre, self._radius), "Sphere"))

    def _paint(self, wanted: bool) -> None:
        if wanted:
            self.painter.paint_new(self._free_name("Area"), self._role())
        else:
            self.painter.finish()

    def _offer_masks(self) -> None:
        self.painter.finish()
        layers = [
            layer
            for layer in self.workspace.viewer.layers
            if isinstance(layer, Labels) and OF_CASE not in layer.metadata
        ]
        if not layers:
            self._open_mask()
            return
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for layer in layers:
            action = menu.addAction(f"Layer {literal(layer.name)}")
            action.triggered.connect(lambda _=False, layer=layer: self._take_layer(layer))
        menu.addAction("A file…").triggered.connect(lambda: self._open_mask())
        menu.popup(self.from_mask.mapToGlobal(self.from_mask.rect().bottomLeft()))

    def _take_layer(self, layer: Labels) -> None:
        def read() -> Volume:
            if not (mask := cropped(layer_volume(layer))).data.any():
                raise InputError("nothing is painted in this layer", about=layer.name)
            return mask

        def done(mask: Volume) -> None:
            self._add(mask, layer.name)
            layer.visible = False  # the region gets a layer of its own

        self.workspace.run("Reading the layer", read, done)

    def _open_mask(self) -> None:
        workspace, role = self.workspace, self._role()
        if not (
            path := dialogs.file_to_open("Open a mask", start_folder(workspace), dialogs.IMAGES)
        ):
            return
        if role != "lesion":
            adding.add_mask(workspace, path, role)
        elif is_dicom(path):
            open_study(workspace, path, only_for=LESION)
        else:
            adding.add_lesion(workspace, path)


class RegionList(QWidget):
    def __init__(
        self,
        workspace: Workspace,
        roles: Collection[str],
        row_type: "type[RegionRow] | None" = None,
    ) -> None:
        super().__init__()
        self.workspace, self._roles, self._row_type = workspace, roles, row_type or RegionRow
        self.rows: list[RegionRow] = []
        fill_with(self)
        self.layout().setSpacing(2)
        workspace.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        case = self.workspace.segmentation
        regions = [r for r in case.regions if r.role in self._roles] if case else []
        while len(self.rows) > len(regions):
            self.rows[-1].hide()
            self.rows.pop().deleteLater()
        for region in regions[len(self.rows) :]:
            self.rows.append(self._row_type(self.workspace, region))
            self.layout().addWidget(self.rows[-1])
        for listed, region in zip(self.rows, regions, strict=True):
            listed.show_region(region)


class RegionRow(QWidget):
    def __init__(self, workspace: Workspace, region: Region) -> None:
        super().__init__()
        self.workspace, self.region = workspace, region
        self.name = button("", lambda: workspace.view.move_cursor(adding.centre_of(self.region)))
        self.name.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.name.setStyleSheet("text-align: left; background: transparent; padding: 3px 0;")
        self.role = choice(ROLES, self._set_role)
        self.role.setStyleSheet("QComboBox { padding: 2px 0 2px 4px; }")
        self.role.setFixedWidth(106)
        self.radius = number_box(1, 0.5, 200)
        self.radius.setToolTip("Radius in mm")
        self.radius.setFixedWidth(74)
        self.radius.valueChanged.connect(lambda radius: self._reshape("Resize", radius=radius))
        self.edit = button("Paint", lambda: Painter.of(workspace).paint_on(self.region))
        self.move_to = button("Move", self._move, "Move it to the next click")
        self.rename = button("Name", self._rename)
        self.remove = button("✕", self._remove, "Remove it")
        buttons = (
            named(made, "small") for made in (self.move_to, self.edit, self.rename, self.remove)
        )
        fill_with(self, line := row(self.name, self.role, self.radius, *buttons))
        line.layout().setStretchFactor(self.name, 1)

    def show_region(self, region: Region) -> None:
        self.region = region
        self.name.setText(literal(region.name or "Region"))
        self.name.setIcon(swatch(region_color(region)))
        self.name.setToolTip(tip(f"Move the cursor to {region.name or 'this region'}"))
        self.role.setCurrentIndex(self.role.findData(region.role))
        self.role.setVisible(region.role in ROLES)
        self.rename.setVisible(region.role == "lesion")
        for widget in (self.radius, self.move_to, self.edit):
            widget.setVisible(isinstance(region.shape, Sphere) != (widget is self.edit))
        if isinstance(region.shape, Sphere):
            set_quietly(self.radius, region.shape.radius)

    def _set_role(self, role: str) -> None:
        description = f"Set {self.region.name} to {ROLES[role].lower()}"
        replace_region(self.workspace, self.region, replace(self.region, role=role), description)

    def _reshape(self, verb: str, region: Region | None = None, **changes: Any) -> None:
        old = region or self.region
        new = replace(old, shape=replace(old.shape, **changes))
        replace_region(self.workspace, old, new, f"{verb} {old.name}")

    def _move(self) -> None:
        reshape = partial(self._reshape, "Move", self.region)
        ask_centre(self.workspace, lambda centre: reshape(center=centre))

    def _rename(self) -> None:
        old = self.region
        if name := dialogs.text("Name of the lesion", old.name):
            new = replace(old, name=name, kind=old.kind or kind_named(name))
            replace_region(self.workspace, old, new, f"Rename {old.name}")

    def _remove(self) -> None:
        replace_region(self.workspace, self.region, None, f"Remove {self.region.name}")


def ask_centre(workspace: Workspace, then: Callable[[Any], object]) -> None:
    Painter.of(workspace).finish()
    Sketcher.of(workspace).finish()
    workspace.view.ask_point(
        lambda point: then(tuple(point.round(2).tolist())),
        "Click the sphere's centre, on a slice or on a fiber. Esc cancels.",
    )
