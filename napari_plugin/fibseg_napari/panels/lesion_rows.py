"""Starting a lesion from strokes, and the rows that give each lesion's kind and size."""

from dataclasses import replace
from functools import partial

from qtpy.QtWidgets import QLabel, QWidget

from fibseg.data.lesion_kinds import OEDEMA, TUMOUR
from fibseg.data.names import numbered_apart
from fibseg.data.regions import Region
from fibseg.tracts.lesion_size import size_of
from fibseg_napari.editing.masks import replace_region
from fibseg_napari.panels.region_rows import RegionRow
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.views.sketching import Sketcher
from fibseg_napari.widgets.controls import button, choice, fill_with, named, row, toggle

KINDS = {TUMOUR: "Tumour", OEDEMA: "Oedema", "": "Unspecified"}


class Segmenter(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.sketcher = workspace, Sketcher.of(workspace)
        hint = "Draw a few strokes inside it and outside, on the image that shows it best"
        self.buttons = {
            kind: toggle(f"Segment {kind}", partial(self._start, kind), hint)
            for kind in (TUMOUR, OEDEMA)
        }
        fill_with(self, row(*self.buttons.values()))
        self.sketcher.changed.connect(self._refresh)

    def hideEvent(self, event: object) -> None:
        if not event.spontaneous() and not self.workspace.closed:  # type: ignore[attr-defined]
            self.sketcher.finish()

    def _start(self, kind: str, wanted: bool) -> None:
        self.sketcher.finish()
        if wanted and (case := self.workspace.segmentation):
            taken = {region.name for region in case.regions}
            self.sketcher.start(numbered_apart(KINDS[kind], taken), kind)

    def _refresh(self) -> None:
        for kind, made in self.buttons.items():
            made.setChecked(self.sketcher.active and self.sketcher.kind == kind)


class LesionRow(RegionRow):
    def __init__(self, workspace: Workspace, region: Region) -> None:
        super().__init__(workspace, region)
        self.kind = choice(KINDS, self._set_kind, "A tract in oedema does not touch the tumour")
        self.kind.setStyleSheet("QComboBox { padding: 1px 0 1px 4px; }")
        self.size_label = QLabel(objectName="hint", minimumWidth=1)
        self.size_label.setToolTip("Its volume, and its longest diameter in 3D")
        self.mend = named(button("Mend", self._mend, "With more strokes"), "small")
        self.edit.parentWidget().layout().insertWidget(1, self.mend)
        self.layout().setSpacing(0)
        self.layout().addWidget(row(self.size_label, None, self.kind))
        self._measured: object = None

    def show_region(self, region: Region) -> None:
        super().show_region(region)
        case = self.workspace.segmentation
        self.kind.setCurrentIndex(self.kind.findData(region.kind))
        self.mend.setVisible(case is not None and region.name in case.strokes)
        if region.shape is not self._measured:
            self._measured = region.shape
            self.size_label.setText(str(size_of(region.shape)))

    def _mend(self) -> None:
        Sketcher.of(self.workspace).start(self.region.name, self.region.kind)

    def _set_kind(self, kind: str) -> None:
        """A lesion that is called Tumour must not stay so as oedema."""
        old, case = self.region, self.workspace.segmentation
        new = replace(old, kind=kind)
        if case and kind != old.kind and old.name.partition(" (")[0] == KINDS[old.kind]:
            taken = {region.name for region in case.regions}
            new = replace(new, name=numbered_apart(KINDS[kind] if kind else "Lesion", taken))
        replace_region(self.workspace, old, new, f"Set {old.name} to {KINDS[kind].lower()}")
