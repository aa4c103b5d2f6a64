"""How the slices are shown, and aligning a T1 to the scan."""

from napari.layers import Labels
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QListWidget, QListWidgetItem, QWidget

from fibseg.data.regions import Region
from fibseg.data.volume import Volume
from fibseg_napari._alignment import align, same_place
from fibseg_napari._layers import layer_volume
from fibseg_napari._roles import TRACKED, title_of
from fibseg_napari._slices import Slices
from fibseg_napari.panels.parts import button, choice, column, fill_with, text_label

_CONVENTIONS = {
    True: "Radiological: patient's right on the left",
    False: "Neurological: patient's left on the left",
}


class AnatomyPanel(QWidget):
    def __init__(self, slices: Slices) -> None:
        super().__init__()
        self.slices, self.workspace = slices, slices.workspace
        self._masks: list[Labels | Region] = []
        self.convention = choice(_CONVENTIONS, slices.set_radiological)
        self.convention.setCurrentIndex(self.convention.findData(slices.radiological))
        self.convention.setMinimumWidth(100)
        self.fibers = QCheckBox("Draw fibers on the slices", checked=True)
        self.edges = QCheckBox("Check the fit: edges of the b0 in orange")
        self.hint = text_label(role="hint")
        self.masks = QListWidget(maximumHeight=70)
        self.mask_box = column(text_label("Masks that were drawn on it move along:"), self.masks)
        self.align = button("Align to the scan", self._align, "A rigid move onto the b0")
        fill_with(
            self, self.convention, self.fibers, self.hint, self.mask_box, self.align, self.edges
        )
        self.fibers.toggled.connect(slices.set_draws_fibers)
        self.edges.toggled.connect(slices.show_edges)
        self.workspace.opened.connect(lambda: self.edges.setChecked(False))
        self.workspace.volumes_changed.connect(self._refresh)
        self.workspace.changed.connect(self._refresh)
        layers = self.workspace.viewer.layers.events
        for event in (layers.inserted, layers.removed):
            event.connect(self._follow_layers)
        self._refresh()

    def showEvent(self, event: object) -> None:
        self._refresh()

    def _follow_layers(self, event: object) -> None:
        if isinstance(getattr(event, "value", None), Labels):
            self._refresh()

    def _refresh(self) -> None:
        workspace, seg = self.workspace, self.workspace.segmentation
        role, image = workspace.anatomy_role or "", workspace.anatomy
        has_b0 = seg is not None and "b0" in workspace.volumes
        alignable = has_b0 and image is not None and image.data.ndim == 3 and role not in TRACKED
        self.edges.setEnabled(has_b0)
        self.align.setEnabled(alignable)
        self.align.setText(f"Align {title_of(role) if alignable else 'a T1'} to the scan")
        self.hint.setText(
            "Open a T1, with its lesion mask if there is one, to align it."
            if has_b0
            else "Aligning a T1 needs the b0 of a tracked scan."
        )
        self.hint.setVisible(not alignable)
        self._masks = []
        self.masks.clear()
        if alignable and self.isVisible() and seg is not None and image is not None:
            layers = [x for x in workspace.viewer.layers if isinstance(x, Labels) and x.ndim == 3]
            self._masks = [*layers, *(r for r in seg.regions if isinstance(r.shape, Volume))]
            for mask in self._masks:
                shape = mask.shape if isinstance(mask, Region) else layer_volume(mask)
                kind = f"{mask.role} region" if isinstance(mask, Region) else "layer"
                on_it = isinstance(shape, Volume) and same_place(shape.grid, image.grid)
                item = QListWidgetItem(f"{mask.name} ({kind})", self.masks)
                item.setCheckState(Qt.CheckState.Checked if on_it else Qt.CheckState.Unchecked)
        self.mask_box.setVisible(bool(self._masks))

    def _align(self) -> None:
        ticked = [
            mask
            for number, mask in enumerate(self._masks)
            if self.masks.item(number).checkState() == Qt.CheckState.Checked
        ]
        layers = [mask for mask in ticked if isinstance(mask, Labels)]
        regions = [mask for mask in ticked if isinstance(mask, Region)]
        align(self.workspace, layers, regions, then=lambda: self.edges.setChecked(True))
