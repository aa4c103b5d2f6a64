"""The tract in hand, divided by T into sub-bundles: each can be dropped, kept alone or named."""

from collections.abc import Callable
from functools import partial

import numpy as np
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from fibseg.case import Bundle, Segmentation, SubBundle
from fibseg.data.links import CANNOT, MUST
from fibseg.render.strands import rgb
from fibseg.tracts.clustering.within import THRESHOLD_RANGE, USUAL_THRESHOLD
from fibseg.tracts.palette import OUTLIER_COLOR
from fibseg_napari.editing.edits import edit, reshape
from fibseg_napari.editing.review import Review
from fibseg_napari.panels.threshold import ThresholdSlider
from fibseg_napari.state.view_state import Recoloring
from fibseg_napari.views.marks import link_mark
from fibseg_napari.widgets import dialogs
from fibseg_napari.widgets.controls import button, fill_with, row, swatch, text_label, tip
from fibseg_napari.widgets.wording import counted

_MARKS = "inner links"
_ACTIONS = {
    "Drop": "Take it out of the tract (Del)",
    "Keep alone": "Take all else out of the tract",
    "Name…": "Make it a named part, which is measured by itself. The tract stays whole",
}
_ACTION_INK = "#8fc3ff"
_DIMMED = 0.3  # the brightness of the sub-bundles beside a chosen one
_ROWS_IN_SIGHT = 5


class SubBundlesPanel(QWidget):
    def __init__(self, review: Review) -> None:
        super().__init__()
        self.review, self.workspace, self.view = review, review.workspace, review.view
        self.sub_bundles: tuple[SubBundle, ...] = ()  # none while they are not the case's
        self._thresholds: dict[int, float] = {}  # by the tract's id
        self.threshold = ThresholdSlider("Lower gives finer sub-bundles")
        self.table = _new_table()
        self.prompt = text_label(role="hint")
        self.same = button("Same (M)", lambda: review.link(MUST), "Of one sub-bundle")
        self.different = button("Different (C)", lambda: review.link(CANNOT), "Of two sub-bundles")
        linking = row(self.prompt, self.same, self.different)
        linking.layout().setStretchFactor(self.prompt, 1)
        linking.setMinimumHeight(2 * self.fontMetrics().lineSpacing())
        fill_with(self, self.threshold, self.table, linking)
        self.threshold.chosen.connect(self._set_threshold)
        self.table.itemSelectionChanged.connect(self._paint)
        self.table.itemClicked.connect(self._take_click)
        self.workspace.opened.connect(self._thresholds.clear)
        self.workspace.changed.connect(self._divide)
        self.view.events.current.connect(self._divide)
        self.view.events.picked.connect(self._follow_pick)

    @property
    def chosen(self) -> list[SubBundle]:
        items = map(self.table.topLevelItem, range(len(self.sub_bundles)))
        return [sub for sub, item in zip(self.sub_bundles, items, strict=True) if item.isSelected()]

    def showEvent(self, event: object) -> None:
        self.review.set_dividing(True)
        self._divide()

    def hideEvent(self, event: object) -> None:
        if not self.workspace.closed:
            self.workspace.cancel_computation(self)
            self._show(())
            self.review.set_dividing(False)

    def drop_chosen(self) -> None:
        if len(chosen := self.chosen) == 1:
            self._reshape(Segmentation.drop_sub_bundle, chosen[0])

    def _set_threshold(self, threshold: float) -> None:
        if tract := self.review.in_hand:
            self._thresholds[tract.id] = threshold
            self._divide()

    def _divide(self) -> None:
        if not self.isVisible():
            return
        self.workspace.cancel_computation(self)
        self.sub_bundles, tract = (), self.review.in_hand
        self.table.setEnabled(False)
        self.threshold.setEnabled(tract is not None)
        threshold = self._thresholds.get(tract.id, USUAL_THRESHOLD) if tract else USUAL_THRESHOLD
        self.threshold.show_value(threshold, THRESHOLD_RANGE)
        if tract is None:
            self._show(())
            return
        self.prompt.setText("Dividing…")
        work = partial(Segmentation.sub_bundles, tract=tract, threshold=threshold)
        self.workspace.compute_on_copy(self, work, self._show, self.workspace.refuse)

    def _show(self, sub_bundles: tuple[SubBundle, ...]) -> None:
        self.sub_bundles, case = sub_bundles, self.workspace.segmentation
        with QSignalBlocker(self.table):
            self.table.clear()
            for sub in sub_bundles:
                _add_row(self.table, sub)
        self.table.setEnabled(True)
        tract = sub_bundles[0].bundle.tract if sub_bundles else None
        links = (
            [link_mark(case.fibers, *link) for link in tract.inner_links] if tract and case else []
        )
        self.view.set_marks(_MARKS, links)
        self._follow_pick()

    def _follow_pick(self) -> None:
        if not self.review.is_dividing:
            return
        picked = self.view.picked
        for verdict in (self.same, self.different):
            verdict.setEnabled(len(picked) == 2)
        prompts = ("Click a fiber, or a row.", "A second fiber makes a link.", "Same sub-bundle?")
        self.prompt.setText(prompts[len(picked)] if self.sub_bundles else "")
        for place, sub in enumerate(self.sub_bundles):
            item = self.table.topLevelItem(place)
            item.setSelected(bool(np.isin(picked, sub.fibers).any()))
            if item.isSelected():
                self.table.scrollToItem(item)
        self._paint()

    def _paint(self) -> None:
        case, chosen = self.workspace.segmentation, self.chosen
        self.view.lit = chosen[0].fibers if len(chosen) == 1 else None  # in front of the others
        if case is None or not self.sub_bundles:
            self.view.recoloring = None
            return
        colors = np.tile(rgb(OUTLIER_COLOR), (len(case.fibers), 1))
        for sub in self.sub_bundles:
            colors[sub.fibers] = rgb(sub.color) * (1 if sub in chosen or not chosen else _DIMMED)
        count = sum(sub.number > 0 for sub in self.sub_bundles)
        title = " and ".join(sub.title for sub in chosen) or counted(count, "sub-bundle")
        self.view.recoloring = Recoloring(title, case.fibers, colors)

    def _take_click(self, item: QTreeWidgetItem, column: int) -> None:
        if not self.sub_bundles:
            return
        sub, action = self.sub_bundles[self.table.indexOfTopLevelItem(item)], item.text(column)
        if action == "Drop":
            self._reshape(Segmentation.drop_sub_bundle, sub)
        elif action == "Keep alone":
            self._reshape(Segmentation.keep_sub_bundle, sub)
        elif action == "Name…":
            self._name(sub)

    def _reshape(self, method: Callable[..., None], sub: SubBundle) -> None:
        self.view.pick(())
        reshape(self.workspace, sub.bundle, partial(method, sub_bundle=sub), may_drop_links=True)

    def _name(self, sub: SubBundle) -> None:
        whole = sub.bundle

        def done(part: Bundle) -> None:
            self.view.pick(())
            size = counted(len(part.fibers), "fiber")
            self.workspace.say(f"{part.title} has {size}. {whole.title} stays whole.")

        proposal = f"{whole.name or whole.candidate or whole.title}, part {sub.number}"
        if name := dialogs.text("Name of the part", proposal):
            edit(self.workspace, lambda case: case.make_part(whole, sub.fibers, name=name), done)


def _new_table() -> QTreeWidget:
    table = QTreeWidget(rootIsDecorated=False, uniformRowHeights=True, headerHidden=True)
    table.setColumnCount(2 + len(_ACTIONS))
    table.setStyleSheet("QTreeView::item { padding: 1px 4px; }")
    table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    table.setFixedHeight(_ROWS_IN_SIGHT * (table.fontMetrics().lineSpacing() + 4) + 6)
    table.header().setStretchLastSection(False)
    table.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    table.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
    return table


def _add_row(table: QTreeWidget, sub: SubBundle) -> None:
    item = QTreeWidgetItem(table, [sub.title, f"{len(sub.fibers):,}", *_ACTIONS])
    item.setIcon(0, swatch(sub.color))
    item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    for column, hint in enumerate(_ACTIONS.values(), 2):
        item.setForeground(column, QColor(_ACTION_INK))
        item.setToolTip(column, tip(hint))
