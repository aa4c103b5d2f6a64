"""The bar over the views: how all looks or, while a region is painted, the brush."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QHBoxLayout, QLabel, QMenu, QSpinBox, QWidget

from fibseg.render.anatomy import PLANES
from fibseg.render.upright import degrees_of
from fibseg_napari.state.roles import title_of
from fibseg_napari.state.view_state import OF_FIBERS_ONLY
from fibseg_napari.views.overlay_bar import offer_overlays
from fibseg_napari.views.painting import Painter
from fibseg_napari.views.sketching import Sketcher, StrokeBar
from fibseg_napari.views.view3d import View3D
from fibseg_napari.widgets.controls import add_entry, button, choice, fill, menu_button, row

SIDE_KEYS = {"left": "1", "right": "2", "front": "3", "back": "4", "top": "5", "bottom": "6"}

_COLORINGS = {
    "bundle": "By bundle",
    "direction": "By direction",
    "confidence": "By agreement",
    "distance": "By distance",
}
_SIDE_LETTERS = dict(zip(SIDE_KEYS, "LRAPSI", strict=True))
_STYLES = {"lines": "Lines", "tubes": "Tubes", "surfaces": "Surfaces"}
_SLICE_STYLES = {
    "outlines": "Tracts as outlines",
    "fibers": "Tracts as fibers",
    "none": "No fibers",
}
_CONVENTIONS = {
    True: "Radiological: the patient's right on the left",
    False: "Neurological: the patient's left on the left",
}
_HEIGHT = 28


class Bar(QWidget):
    def __init__(self, view3d: View3D, toggle_layers: Callable[[], object]) -> None:
        super().__init__()
        self.view3d, self.display, self.view = view3d, view3d.display, view3d.view
        self.painter = Painter.of(view3d.workspace)
        self.images = choice({}, self.view.show_image, "The image (I)")
        self.images.setMaximumWidth(200)
        self.coloring = choice({}, self.view.color_by, "What the colours show (D)")
        self.looks = choice(_STYLES, self.view.draw_as, "How fibers are drawn in 3D (T)")
        for box in (self.images, self.coloring, self.looks):
            box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
            box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.second = menu_button("+", partial(offer_overlays, view3d.workspace))
        self.second.setToolTip("A second image, or an fMRI map")
        self.more = menu_button("Show", self._fill_menu)
        self.layers = button("Layers", toggle_layers, "Show or hide napari's layer list (L)")
        self.ruler = button("Ruler", self.view.toggle_ruler, "Measure between two clicks (R)")
        self.sides = {
            side: button(
                _SIDE_LETTERS[side], partial(view3d.turn_to, side), f"From the {side} ({key})"
            )
            for side, key in SIDE_KEYS.items()
        }
        self.fit = button("Fit", self.fit_all, "Fit all views to what they show (0)")
        self._side_buttons = row(QLabel("Look from"), *self.sides.values())
        self._side_menu = menu_button("Look from", self._fill_sides)
        self._viewing = row(
            self.coloring,
            self.looks,
            self.more,
            self.layers,
            self.ruler,
            None,
            self._side_menu,
            self._side_buttons,
            self.fit,
        )
        self.brush = BrushBar(self.painter)
        self.strokes = StrokeBar(sketcher := Sketcher.of(view3d.workspace))
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.setSizeConstraint(QHBoxLayout.SizeConstraint.SetNoConstraint)
        for part in (self.images, self.second, self._viewing, self.brush, self.strokes):
            layout.addWidget(part, int(part not in (self.images, self.second)))
        self.setFixedHeight(_HEIGHT)  # so that painting moves nothing
        self.setMinimumWidth(420)
        for name in ("anatomy_role", "overlays", "coloring", "style"):
            self.view.events[name].connect(self._refresh)
        view3d.workspace.volumes_changed.connect(self._refresh)
        self.display.shown_case.changed.connect(self._refresh)
        for tool in (self.painter, sketcher):
            tool.changed.connect(self._refresh)
        self._refresh()

    def next_image(self) -> None:
        self.view.show_image(_next(self.images))

    def next_coloring(self) -> None:
        self.view.color_by(_next(self.coloring))

    def next_style(self) -> None:
        self.view.draw_as(_next(self.looks))

    def toggle(self, name: str) -> None:
        setattr(self.view, name, not getattr(self.view, name))

    def toggle_outliers(self) -> None:
        if self.view.alone:
            self.view.alone ^= {None}
        else:
            self.view.hidden ^= {None}

    def fit_all(self) -> None:
        self.view.slice_center, self.view.slice_zoom = None, 1.0
        self.view3d.fit()

    def resizeEvent(self, event: object) -> None:
        parts = [self.images, self.second, self.coloring, self.looks, self.more, self.layers]
        parts += [self.ruler, self._side_buttons, self.fit]
        roomy = sum(part.sizeHint().width() + 6 for part in parts) < self.width()
        self._side_buttons.setVisible(roomy)
        self._side_menu.setVisible(not roomy)

    def _refresh(self) -> None:
        view, now = self.view, self.display.shown_case.snapshot
        roles = () if view.arrivals else self.view3d.workspace.volumes
        colorings = ["bundle", *OF_FIBERS_ONLY] + ["distance"] * bool(now and now.lesions)
        titles = {role: title_of(role) for role in roles}
        shown = [titles[role] for role in (view.anatomy_role, *view.overlays) if role in titles]
        titles[view.anatomy_role or ""] = " + ".join(shown) or "No image"
        _offer(self.images, titles, view.anatomy_role)
        _offer(self.coloring, {name: _COLORINGS[name] for name in colorings}, view.coloring)
        _offer(self.looks, _STYLES, view.style)
        self.images.setVisible(bool(roles))
        self.second.setVisible(bool(roles))
        self.strokes.setVisible(is_sketching := self.strokes.sketcher.active)
        self._viewing.setVisible(not (self.painter.active or is_sketching))
        self.brush.setVisible(self.painter.active)
        self.resizeEvent(None)

    def _fill_sides(self, menu: QMenu) -> None:
        for side, key in SIDE_KEYS.items():
            add_entry(menu, f"{side.capitalize()}\t{key}", partial(self.view3d.turn_to, side))

    def _fill_menu(self, menu: QMenu) -> None:
        view, now, volumes = (
            self.view,
            self.display.shown_case.snapshot,
            self.view3d.workspace.volumes,
        )
        case = now.case if now else None

        def setter(name: str, value: object) -> Callable[[], None]:
            return partial(setattr, view, name, value)

        brain = case is not None and bool({"mask", "fa"} & set(case.image_roles))
        add_entry(
            menu, "Glass brain\tG", partial(self.toggle, "glass_brain"), view.glass_brain, brain
        )
        add_entry(menu, "Fibers", partial(self.toggle, "shows_fibers"), view.shows_fibers)
        add_entry(menu, "Outliers\tO", self.toggle_outliers, view.is_shown(None))
        extents = partial(self.toggle, "shows_extents")
        add_entry(menu, "Possible extent of the tracts\tE", extents, view.shows_extents)
        near = partial(self.toggle, "shows_near_misses")
        add_entry(menu, "Near misses of the tract in hand", near, view.shows_near_misses)
        for axis in (2, 1, 0):
            text = f"{PLANES[axis].capitalize()} slice in 3D"
            add_entry(menu, text, setter("planes", view.planes ^ {axis}), axis in view.planes)
        menu.addSeparator()
        for style, text in _SLICE_STYLES.items():
            add_entry(
                menu, f"{text} on slices", setter("slice_style", style), view.slice_style == style
            )
        add_entry(
            menu, "Reset brightness and contrast", setter("windows", {}), None, bool(view.windows)
        )
        menu.addSeparator()
        tilt = degrees_of(self.display.images.tilt)
        text = "Head upright" + f" (turned by {tilt:.0f}°)" * (tilt > 0)
        add_entry(menu, f"{text}\tU", partial(self.toggle, "upright"), view.upright, tilt > 0)
        for value, text in _CONVENTIONS.items():
            add_entry(menu, text, setter("radiological", value), view.radiological == value)
        menu.addSeparator()
        for check, text, possible in (
            ("atlas", "Check: the atlas as aligned", bool(case and case.atlas_overlay)),
            ("edges", "Check: the scan's edges over the image", "b0" in volumes),
        ):
            on = view.check == check
            add_entry(menu, text, setter("check", "" if on else check), on, possible)


class BrushBar(QWidget):
    def __init__(self, painter: Painter) -> None:
        super().__init__()
        self.painter = painter
        self.hint = QLabel(textFormat=Qt.TextFormat.PlainText, minimumWidth=1)
        self.diameter = QSpinBox(minimum=1, maximum=60, suffix=" mm", toolTip="The brush's width")
        self.diameter.setValue(round(painter.brush_mm))
        self.diameter.valueChanged.connect(partial(setattr, painter, "brush_mm"))
        self.erase = button("Erase", lambda: setattr(painter, "erases", self.erase.isChecked()))
        self.erase.setCheckable(True)
        self.fill = button(
            "Fill between slices", painter.fill_between, "Paint on a few slices of one plane first"
        )
        self.done = button("Done", painter.finish)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        for part in (self.hint, self.diameter, self.erase, self.fill, self.done):
            layout.addWidget(part, int(part is self.hint))
        painter.changed.connect(self._refresh)
        painter.painted.connect(self._refresh)

    def _refresh(self) -> None:
        if (region := self.painter.region) is not None:
            self.hint.setText(f" Paint {region.name} on a slice; the wheel brings the next.")
            self.erase.setChecked(self.painter.erases)
            self.fill.setEnabled(self.painter.can_fill)


def _offer(box: QComboBox, options: Mapping[str, str], current: object) -> None:
    if options != {box.itemData(row): box.itemText(row) for row in range(box.count())}:
        fill(box, options, current)
    box.setCurrentIndex(max(box.findData(current), 0))


def _next(box: QComboBox) -> Any:
    return box.itemData((box.currentIndex() + 1) % max(box.count(), 1))
