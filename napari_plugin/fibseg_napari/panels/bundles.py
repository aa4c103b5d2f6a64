"""The list of bundles, and what can be done to those chosen in it."""

import numpy as np
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import (
    QAbstractItemView,
    QColorDialog,
    QHeaderView,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from fibseg._base.errors import LinkConflict
from fibseg.render.strands import OUTLIER_COLOR
from fibseg.tracts.sides import midline_of, side_warnings
from fibseg_napari._dialogs import ask
from fibseg_napari._tasks import later
from fibseg_napari._workspace import Workspace
from fibseg_napari.panels.parts import button, fill_with, row, swatch, text_label

_MOST_ROWS = 2000
_TICKS = {True: Qt.CheckState.Checked, False: Qt.CheckState.Unchecked}


class BundlesPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self._ids: list[int | None] = []  # of each row; None is the outliers
        self.tree = QTreeWidget(rootIsDecorated=False, uniformRowHeights=True)
        self.tree.setFixedHeight(12 * self.fontMetrics().lineSpacing())
        self.tree.setHeaderLabels(["Bundle", "", "Fibers"])
        self.tree.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.tree.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        header = self.tree.header()
        header.setStretchLastSection(False)
        for place, widest in ((1, "locked  "), (2, "0,000,000  ")):
            header.resizeSection(place, self.fontMetrics().horizontalAdvance(widest) + 12)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.buttons = {
            "alone": button("Alone", self.show_alone, "Show only the chosen bundles, in full (A)"),
            "hide": button("Hide", self.hide_chosen, "Hide the chosen bundles (H)"),
            "all": button("Show all", workspace.view.show_all, "Show every fiber again (S)"),
            "name": button("Name", self.rename, "Or double-click the bundle (F2)"),
            "color": button("Colour", self._recolor),
            "merge": button("Merge", self._merge, "Choose several with Ctrl or Shift"),
            "split": button("Split", self._split, "Divide the bundle into finer ones"),
            "lock": button("Lock", self._lock, "A locked bundle ignores T and later links"),
        }
        made = list(self.buttons.values())
        self.wrong_sides = text_label(role="warning")
        self._midline: float | None = None
        fill_with(self, self.tree, self.wrong_sides, row(*made[:3]), row(*made[3:]))
        self.tree.itemSelectionChanged.connect(self._choose)
        self.tree.itemChanged.connect(self._edited)
        self.tree.itemDoubleClicked.connect(self.rename)
        workspace.changed.connect(self._refresh)
        workspace.volumes_changed.connect(self._find_midline)
        for shown in ("hidden", "alone", "selection"):
            workspace.view.events[shown].connect(self._tick)
        workspace.view.events.current.connect(self._follow_current)
        workspace.view.events.picked.connect(self._follow_picked)
        self._find_midline()
        self._refresh()

    def show_alone(self) -> None:
        if chosen := self._chosen():
            self.workspace.view.show_alone(chosen)

    def hide_chosen(self) -> None:
        self._set_shown(self._chosen(), False)
        self.workspace.view.pick(())

    def toggle_outliers(self) -> None:
        self._set_shown([None], not self.workspace.view.is_shown(None))

    def rename(self) -> None:
        if len(chosen := self._chosen()) == 1 and chosen[0] is not None:
            self.tree.editItem(self.tree.selectedItems()[0], 0)

    def _refresh(self) -> None:
        seg = self.workspace.segmentation
        bundles = seg.bundles if seg is not None else ()
        # Named bundles come first: they are the result, and the rest is still to be sorted.
        listed = sorted(bundles, key=lambda bundle: not bundle.name)[:_MOST_ROWS]
        rows = [(b.title, b.color, "locked" * b.locked, len(b.fibers)) for b in listed]
        self._ids = [bundle.id for bundle in listed]
        if seg is not None:
            rows.append(("Outliers", OUTLIER_COLOR, "", int((seg.labels < 0).sum())))
            self._ids.append(None)
        with QSignalBlocker(self.tree):
            while self.tree.topLevelItemCount() > len(rows):
                self.tree.takeTopLevelItem(len(rows))
            for number, (title, color, state, size) in enumerate(rows):
                item = self.tree.topLevelItem(number) or QTreeWidgetItem(self.tree)
                item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
                for place, text in enumerate((title, state, f"{size:,}")):
                    item.setText(place, text)
                item.setIcon(0, swatch(color))
                item.setTextAlignment(
                    2, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
                )
        left_out = f" (largest {_MOST_ROWS:,})" if len(bundles) > _MOST_ROWS else ""
        self.tree.headerItem().setText(0, f"Bundle{left_out}")
        self._tick()
        self._follow_current()
        self._check_sides()

    def _find_midline(self) -> None:
        self._midline = midline_of(self.workspace.volumes.get("fa"))
        self._check_sides()

    def _check_sides(self) -> None:
        seg = self.workspace.segmentation
        messages = [] if seg is None else list(side_warnings(seg.fibers, seg.tracts, self._midline))
        self.wrong_sides.setText("\n\n".join(messages))
        self.wrong_sides.setVisible(bool(messages))

    def _rows(self) -> list[tuple[int | None, QTreeWidgetItem]]:
        return [(id_, self.tree.topLevelItem(number)) for number, id_ in enumerate(self._ids)]

    def _chosen(self) -> list[int | None]:
        return [id_ for id_, item in self._rows() if item.isSelected()]

    def _set_shown(self, ids: list[int | None], shown: bool) -> None:
        workspace = self.workspace
        if workspace.view.alone:
            left = (
                workspace.view.alone.union(ids) if shown else workspace.view.alone.difference(ids)
            )
            if left.intersection(self._ids):
                workspace.view.show_alone(left)
            else:
                workspace.view.hide(self._ids)
        else:
            hidden = workspace.view.hidden
            workspace.view.hide(hidden.difference(ids) if shown else hidden.union(ids))

    def _tick(self) -> None:
        with QSignalBlocker(self.tree):
            for id_, item in self._rows():
                item.setCheckState(0, _TICKS[self.workspace.view.is_shown(id_)])

    def _choose(self) -> None:
        self.workspace.view.current = tuple(id_ for id_ in self._chosen() if id_ is not None)

    def _follow_current(self) -> None:
        current = self.workspace.view.current
        with QSignalBlocker(self.tree):
            for id_, item in self._rows():
                item.setSelected(
                    id_ in current or (id_ is None and item.isSelected() and not current)
                )
        if chosen := self.tree.selectedItems():
            self.tree.scrollToItem(chosen[-1])
        bundles = self.workspace.current_bundles
        enabled = dict.fromkeys(("alone", "hide"), bool(chosen))
        enabled |= dict.fromkeys(("name", "color", "split"), len(bundles) == 1)
        enabled |= {"merge": len(bundles) > 1, "lock": bool(bundles)}
        for name, state in enabled.items():
            self.buttons[name].setEnabled(state)
        self.buttons["lock"].setText("Unlock" if self._all_locked() else "Lock")

    def _follow_picked(self) -> None:
        seg, picked = self.workspace.segmentation, self.workspace.view.picked
        if seg is not None and picked:
            labels = seg.labels[list(picked)]
            self.workspace.view.current = tuple(
                {seg.bundles[label].id for label in labels if label >= 0}
            )
            with QSignalBlocker(self.tree):
                self._rows()[-1][1].setSelected(bool((labels < 0).all()))
            self._follow_current()

    def _edited(self, item: QTreeWidgetItem) -> None:
        seg, id_ = self.workspace.segmentation, self._ids[self.tree.indexOfTopLevelItem(item)]
        shown, name = item.checkState(0) == Qt.CheckState.Checked, item.text(0).strip()
        if shown != self.workspace.view.is_shown(id_):
            self._set_shown([id_], shown)
        elif seg is not None:
            bundle = next((b for b in seg.bundles if b.id == id_), None)
            if bundle is not None and name != bundle.title:
                self.workspace.act(lambda: seg.rename(bundle, name))
            later(self, self._refresh)  # a refused name must not stay in the list

    def _recolor(self) -> None:
        seg, (bundle,) = self.workspace.segmentation, self.workspace.current_bundles
        color = QColorDialog.getColor(QColor(bundle.color), self, "Colour of the bundle")
        if seg is not None and color.isValid():
            self.workspace.act(lambda: seg.recolor(bundle, color.name()))

    def _merge(self) -> None:
        seg, bundles = self.workspace.segmentation, self.workspace.current_bundles
        assert seg is not None

        def merge() -> None:
            try:
                seg.merge(*bundles)
            except LinkConflict as conflict:
                if not ask(str(conflict), "", ["Remove these links and merge"]):
                    raise
                seg.merge(*bundles, drop_links=True)

        if self.workspace.act(merge, f"{len(bundles)} bundles merged."):
            labels = seg.labels[bundles[0].fibers]
            self.workspace.view.current = (
                seg.bundles[np.bincount(labels[labels >= 0]).argmax()].id,
            )

    def _split(self) -> None:
        workspace, seg = self.workspace, self.workspace.segmentation
        (bundle,) = workspace.current_bundles
        if seg is not None and workspace.act(lambda: seg.split(bundle)):
            parts = [seg.bundles[label].id for label in set(seg.labels[bundle.fibers]) - {-1}]
            if workspace.view.alone:
                workspace.view.show_alone(workspace.view.alone.union(parts))
            workspace.view.current = tuple(parts)
            workspace.say(f"{bundle.title} is now {len(parts)} bundle(s).")

    def _all_locked(self) -> bool:
        bundles = self.workspace.current_bundles
        return bool(bundles) and all(bundle.locked for bundle in bundles)

    def _lock(self) -> None:
        workspace, seg, unlock = self.workspace, self.workspace.segmentation, self._all_locked()
        assert seg is not None
        ids = [bundle.id for bundle in workspace.current_bundles if bundle.locked == unlock]
        title = workspace.current_bundles[0].title if len(ids) == 1 else f"{len(ids)} bundles"

        def change() -> None:
            with seg.step(f"{'Unlock' if unlock else 'Lock'} {title}"):
                for id_ in ids:  # labels shift with each change, and ids do not
                    for bundle in (b for b in seg.bundles if b.id == id_):
                        (seg.unlock if unlock else seg.lock)(bundle)

        workspace.act(change)
