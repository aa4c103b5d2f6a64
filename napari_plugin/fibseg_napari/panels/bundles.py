"""The step Bundles: the fibers in no tract, clustered by T and the cutoff, and steered by links."""

from functools import partial

import numpy as np
from qtpy.QtWidgets import QLabel, QMenu, QWidget

from fibseg.case import Segmentation
from fibseg.tracts.clustering.settings import METHODS
from fibseg_napari._window import ENSEMBLE_PANEL, open_dock
from fibseg_napari.editing.edits import edit
from fibseg_napari.editing.review import Review
from fibseg_napari.files.asking import start_folder
from fibseg_napari.panels.clicks import PairPanel
from fibseg_napari.panels.threshold import ThresholdPlot, ThresholdSlider
from fibseg_napari.panels.tract_list import TractList
from fibseg_napari.widgets import dialogs
from fibseg_napari.widgets.controls import (
    add_entry,
    button,
    fill_with,
    menu_button,
    number_box,
    row,
    set_quietly,
    tip,
    toggle,
)
from fibseg_napari.widgets.wording import consensus_title

_DISTANCES = {
    "mean": "Mean of both ways (mean MCPD)",
    "min": "A fragment is near its fiber (smaller MCPD)",
    "max": "A fragment is far from its fiber (larger MCPD)",
}
_AGREEMENT = (
    "Colour each fiber by how far the ensemble's members agree on its bundle. The figure is the "
    "mean of the chosen bundles, or else of all"
)


class BundlesPage(QWidget):
    def __init__(self, review: Review, tracts: TractList) -> None:
        super().__init__()
        self.workspace, self.view = (workspace := review.workspace), review.view
        self._confidence: np.ndarray | None = None
        self.threshold = ThresholdSlider("Lower gives finer bundles. Tracts stay as they are")
        self.plot = ThresholdPlot()
        self.cutoff = number_box(1, 1, 10**7, step=10, decimals=0, suffix=" fibers")
        self.cutoff.setToolTip(tip("The fibers of a smaller cluster are outliers"))
        self.agreement = toggle("Agreement", self._color, _AGREEMENT)
        self.clicks = PairPanel(review)
        self.name = button("Name (F2)", tracts.rename, "A named bundle is a tract, and ignores T")
        self.method = menu_button("Method", self._fill_menu)
        self.ensemble = button("Ensemble…", self._open_ensemble, "Compare consensus functions")
        fill_with(
            self,
            self.threshold,
            self.plot,
            row(QLabel("Cutoff"), self.cutoff, None, self.agreement),
            self.clicks,
            row(self.name, self.method, self.ensemble),
            None,
        )
        for control in (self.threshold, self.plot):
            control.chosen.connect(partial(self._set, "threshold"))
        self.cutoff.valueChanged.connect(self._set_cutoff)
        workspace.opened.connect(self.plot.clear)
        workspace.changed.connect(self._refresh)
        for name in ("current", "coloring"):
            self.view.events[name].connect(self._describe)

    def showEvent(self, event: object) -> None:
        self._refresh()

    def hideEvent(self, event: object) -> None:
        for key in ("agreement", "curves"):
            self.workspace.cancel_computation((self, key))

    def _set(self, setting: str, value: object) -> None:
        def done(_: object) -> None:
            view = self.view
            if view.alone:  # new bundles must be seen, and hidden tracts stay hidden
                tracts = (bundle.id for bundle in self.workspace.bundles if bundle.tract)
                view.hide(id_ for id_ in (*tracts, None) if not view.is_shown(id_))

        edit(self.workspace, lambda case: setattr(case, setting, value), done, failed=self._refresh)

    def _set_cutoff(self, fibers: float) -> None:
        self._set("cutoff", round(fibers))

    def _refresh(self) -> None:
        workspace, case = self.workspace, self.workspace.segmentation
        if case is None or not self.isVisible():
            return
        set_quietly(self.cutoff, case.cutoff)
        self._confidence = None
        self._describe()
        workspace.compute_on_copy(
            (self, "T"), lambda case: (case.threshold, case.threshold_range), self._show_threshold
        )
        workspace.compute_on_copy((self, "agreement"), lambda case: case.confidence, self._take)
        workspace.cancel_computation((self, "curves"))

    def _show_threshold(self, values: tuple[float, tuple[float, float]]) -> None:
        for control in (self.threshold, self.plot):
            control.show_value(*values)
        if self.isVisible():  # only now, or two threads would each cluster a loaded case
            self.workspace.compute_on_copy(
                (self, "curves"),
                Segmentation.threshold_curve,
                lambda curves: self.plot.show_curves(*curves),
                is_slow=True,
            )

    def _take(self, confidence: np.ndarray) -> None:
        self._confidence = confidence
        self._describe()

    def _describe(self) -> None:
        chosen, text = self.workspace.current_bundles, "Agreement"
        bundles = chosen or [bundle for bundle in self.workspace.bundles if not bundle.tract]
        if self._confidence is not None and bundles and self.isVisible():
            mean = self._confidence[np.concatenate([b.fibers for b in bundles])].mean()
            text += f": {mean:.0%}"
        self.agreement.setText(text)
        self.agreement.setChecked(self.view.coloring == "confidence")
        self.name.setEnabled(len(chosen) == 1)

    def _color(self, by_agreement: bool) -> None:
        self.view.color_by("confidence" if by_agreement else "bundle")

    def _fill_menu(self, menu: QMenu) -> None:
        from fibseg import ensemble  # slow to import

        case = self.workspace.segmentation
        assert case is not None
        functions = ensemble.methods() if case.method == "ensemble" else ()
        offers = {
            "method": {name: declared.title.capitalize() for name, declared in METHODS.items()},
            "distance": _DISTANCES,
            "consensus": {name: consensus_title(name) for name in functions},
        }
        menus = {
            "method": menu,
            "distance": QMenu("Distance between fibers", menu),
            "consensus": QMenu("How the members are combined", menu, enabled=bool(functions)),
        }
        for setting, options in offers.items():
            for value, text in options.items():
                is_chosen = case.settings[setting] == value
                add_entry(menus[setting], text, partial(self._set, setting, value), is_chosen)
        menu.addSeparator()
        menu.addMenu(menus["distance"])
        menu.addMenu(menus["consensus"])
        add_entry(menu, "Save these settings for a batch…", self._save)

    def _open_ensemble(self) -> None:
        dock = open_dock(self.workspace.viewer, ENSEMBLE_PANEL)
        dock.show()
        dock.raise_()

    def _save(self) -> None:
        proposal = start_folder(self.workspace) / "settings.toml"
        if not (path := dialogs.file_to_save("Save the settings", proposal, "Settings")):
            return

        def save(case: Segmentation) -> None:
            from fibseg.study.settings import save_settings  # slow to import

            save_settings(path, tracking=case.provenance.tracking or {}, segmentation=case.settings)

        edit(self.workspace, save, f"Saved as {path}")
