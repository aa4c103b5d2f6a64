"""The list of tracts and loose bundles, which stays in sight on every page."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from qtpy.QtCore import QSignalBlocker, QSize, Qt, Signal
from qtpy.QtGui import QBrush, QColor, QMouseEvent
from qtpy.QtWidgets import (
    QHeaderView,
    QLineEdit,
    QSizePolicy,
    QStyledItemDelegate,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from fibseg.case import Bundle, Segmentation, Tract
from fibseg.results.columns import distance_text, possible_text, robust_text
from fibseg.tracts.atlas.catalogue import SURGICAL, is_surgical
from fibseg.tracts.bundles import DOUBTFUL, FOUND, INTERRUPTED, MISSING
from fibseg.tracts.lesion import IN_MARGIN, IN_OEDEMA, NEAR_OEDEMA, TOUCHES
from fibseg.tracts.palette import OUTLIER_COLOR
from fibseg.tracts.sides import split_side
from fibseg_napari.editing.edits import edit
from fibseg_napari.state.distances import Distances
from fibseg_napari.state.workspace import Workspace, outliers_of
from fibseg_napari.widgets.controls import button, fill_with, named, row, swatch, tip
from fibseg_napari.widgets.wording import counted

if TYPE_CHECKING:
    from fibseg.tracts.atlas import Finding

Order = Literal["tracts", "bundles", "distance", "plan"]

_PLAN_KEY = "plan"
INKS = {
    _PLAN_KEY: "#8fc3ff",
    DOUBTFUL: "#ffc857",
    INTERRUPTED: "#ff9d6e",
    MISSING: "#8f98a6",
    TOUCHES: "#ff7b88",
    IN_MARGIN: "#ffc857",
    IN_OEDEMA: "#f0e27a",
    NEAR_OEDEMA: "#f0e27a",
}

_MOST_ROWS = 2000
_NAME, _STATUS, _SIZE, _LEAST, _POSSIBLE, _ROBUST, _PLAN = range(7)
_TICKS = {True: Qt.CheckState.Checked, False: Qt.CheckState.Unchecked}
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class Entry(NamedTuple):
    id: int | None  # None is the outliers
    name: str
    color: str
    size: int
    status: str = ""
    code: str = ""
    reason: str = ""
    is_tract: bool = False
    is_edited: bool = False


class TractList(QWidget):
    activated = Signal(object)  # the id of the one row that the user chose
    chosen_changed = Signal()

    def __init__(self, workspace: Workspace, distances: Distances) -> None:
        super().__init__()
        self.workspace, self.view, self.distances = workspace, workspace.view, distances
        self.planning = distances.planning
        self.rows: list[Entry] = []
        self._arrivals: list[Entry] = []
        self._order: Order = "tracts"
        self._leading: set[int | None] = set()
        self._ranks: dict[int | None, float] = {}
        self._shown_before: tuple[frozenset, frozenset] | None = None
        self.search = QLineEdit(placeholderText="Find a tract")
        self.search.setMinimumWidth(60)
        seven = "the seven tracts that most often matter in surgery"
        self.presets = {
            "Left": button("Left", partial(self.show_side, "left"), f"On the left, {seven}"),
            "Right": button("Right", partial(self.show_side, "right"), f"On the right, {seven}"),
            "Tracts": button("Tracts", self.show_tracts, "Show every tract"),
            "All": button("All", self.show_all, "Show every fiber (S)"),
        }
        self.tree = self._new_tree()
        fill_with(self, row(self.search, *(named(b, "small") for b in self.presets.values())))
        self.layout().addWidget(self.tree, 1)
        self.search.textChanged.connect(self._filter)
        self.tree.itemSelectionChanged.connect(self._choose)
        self.tree.pressed_again.connect(self._choose)
        self.tree.itemChanged.connect(self._edited)
        self.tree.itemDoubleClicked.connect(self.rename)
        self.tree.plan_clicked.connect(self._toggle_planned)
        workspace.opened.connect(self._start_over)
        workspace.tract_found.connect(self._add_arrival)
        workspace.tasks.busy_changed.connect(self._drop_arrivals)
        distances.changed.connect(self._refresh)  # which follows every change of the case
        for name in ("hidden", "alone"):
            self.view.events[name].connect(self._tick)
        self.view.events.stand_in_colors.connect(self._refresh)
        self.view.events.current.connect(self._follow_current)
        self._refresh()

    @property
    def chosen(self) -> list[Entry]:
        return [entry for entry, item in self._items() if item.isSelected()]

    def item_of(self, id_: int | None) -> QTreeWidgetItem:
        return next(item for entry, item in self._items() if entry.id == id_)

    def set_order(self, order: Order) -> None:
        """Say which rows come first. Ranked by distance, they give a second one too."""
        if order != self._order:
            self._order, self._leading = order, self._worth_planning()
            self.search.clear()  # no filter may hide a tract at risk
            self._refresh()
            self.tree.scrollToTop()

    @property
    def _ranking(self) -> bool:
        return self._order == "distance"

    # The plan

    def _worth_planning(self) -> set[int | None]:
        """Return the tracts that are planned, or shown among few."""
        return {*(self.planning.plan or ()), *self.view.alone}

    def _toggle_planned(self, place: int) -> None:
        """The first click starts a plan of the user's own, in place of the default."""
        entry = self.rows[place]

        def toggle(case: Segmentation) -> None:
            chosen = case.chosen_plan
            kept = [tract for tract in chosen if tract.id != entry.id]
            candidates: list[Tract | Bundle] = [*case.tracts, *case.bundles]
            new = next((one for one in candidates if one.id == entry.id), None)
            case.plan = [*kept, new] if new and len(kept) == len(chosen) else kept

        if entry.id is not None:
            edit(self.workspace, toggle)

    # What is shown

    def show_bundles(self) -> None:
        """Show the loose bundles without the tracts, until `leave_bundles`."""
        view, tracts = self.view, self._tracts()
        self._shown_before = view.hidden, view.alone
        if tracts:
            view.current = ()
            view.hide([*(tract.id for tract in tracts), None])

    def leave_bundles(self) -> None:
        """Show the earlier tracts again, with those that were named meanwhile."""
        view, (before, self._shown_before) = self.view, (self._shown_before, None)
        if view.coloring == "confidence":
            view.color_by("bundle")
        named_here = {tract.id for tract in self._tracts() if view.is_shown(tract.id)}
        if len(named_here) == len(self._tracts()):
            return
        if before is None:  # the case was saved at this step
            self.show_first()
        else:
            view.hidden, view.alone = before
        self.set_shown(named_here, True)

    def show_first(self) -> None:
        if tracts := _surgical(self._tracts()):
            self.view.show_alone(bundle.id for bundle in tracts)

    def show_side(self, side: str) -> None:
        tracts = [b for b in self._tracts() if b.tract and split_side(b.tract.name)[0] == side]
        self.search.setText(side if tracts and not self._ranking else "")
        self._show_only(_surgical(tracts), f"No tract's name says {side}.")

    def show_tracts(self) -> None:
        self.search.clear()
        self._show_only(self._tracts(), "There is no tract yet; name a bundle to make one.")

    def show_all(self) -> None:
        self.search.clear()
        self.view.show_all()

    def show_alone(self) -> None:
        if chosen := [entry.id for entry in self.chosen if entry.size]:
            self.view.show_alone(chosen)

    def hide_chosen(self) -> None:
        self.set_shown([entry.id for entry in self.chosen], False)
        self.view.pick(())

    def set_shown(self, ids: Iterable[int | None], shown: bool) -> None:
        view, ids, present = self.view, set(ids), {entry.id for entry in self.rows if entry.size}
        if not view.alone:
            view.hide(view.hidden - ids if shown else view.hidden | ids)
        elif left := (view.alone | ids if shown else view.alone - ids) & present:
            view.show_alone(left)
        else:
            view.hide(present)

    def rename(self) -> None:
        if len(chosen := self.chosen) == 1 and self.workspace.bundle(chosen[0].id):
            self.tree.editItem(self.item_of(chosen[0].id), _NAME)

    def _tracts(self) -> list[Bundle]:
        return [bundle for bundle in self.workspace.bundles if bundle.tract]

    def _show_only(self, bundles: list[Bundle], otherwise: str) -> None:
        if bundles:
            self.view.current = ()
            self.view.show_alone(bundle.id for bundle in bundles)
        else:
            self.workspace.say(otherwise)

    # The rows

    def _new_tree(self) -> "_Tree":
        tree = _Tree(rootIsDecorated=False, wordWrap=True)
        tree.setHeaderLabels(["Tract", "", "Fibers", "mm", "Possible", "Robust", "Plan"])
        tree.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        tree.setEditTriggers(QTreeWidget.EditTrigger.NoEditTriggers)
        tree.setItemDelegateForColumn(_NAME, _Names(tree))
        tree.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        tree.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        tree.setMinimumHeight(6 * self.fontMetrics().lineSpacing())
        tree.setStyleSheet(
            "QTreeView::item { padding: 0 2px; } QHeaderView::section { padding: 1px 3px; }"
            "QTreeView::indicator:unchecked { border: 1px solid #59616d; }"
        )
        hints = {
            _LEAST: "The least distance to the lesion",
            _POSSIBLE: "The least distance of where the tract may also run; – if that is unknown",
            _PLAN: "Click to put a tract into the plan, or to take it out",
            _ROBUST: "The distance that 1% of the fibers come within, and at least three",
        }
        for place, hint in hints.items():
            tree.headerItem().setToolTip(place, tip(hint))
        header = tree.header()
        header.setStretchLastSection(False)
        header.setMinimumSectionSize(1)
        header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)  # else each cell measures all
        header.setSectionResizeMode(_NAME, QHeaderView.ResizeMode.Stretch)
        header.setResizeContentsPrecision(200)
        header.sectionResized.connect(lambda: tree.scheduleDelayedItemsLayout())
        return tree

    def _items(self) -> list[tuple[Entry, QTreeWidgetItem]]:
        return [(entry, self.tree.topLevelItem(place)) for place, entry in enumerate(self.rows)]

    def _case_rows(self) -> list[Entry]:
        if (case := self.workspace.segmentation) is None:
            return list(self._arrivals)
        bundles = {bundle.id: bundle for bundle in self.workspace.bundles}
        outliers = len(outliers_of(case))
        rows = []
        places: dict[int | None, int] = {tract.id: place for place, tract in enumerate(case.tracts)}
        # A named part follows its tract.
        for tract in sorted(case.tracts, key=lambda t: places.get(t.part_of, places[t.id])):
            name = tract.name or (bundles[tract.id].title if tract.id in bundles else "")
            status = "locked" if tract.locked and tract.status in ("", FOUND) else tract.status
            status = status or "part" * (tract.part_of is not None)
            size = len(tract.fibers)
            rows.append(
                Entry(
                    tract.id, name, tract.color, size, status, tract.code, tract.reason, True
                )._replace(is_edited=tract.edited)
            )
        loose = [bundle for bundle in bundles.values() if not bundle.tract][:_MOST_ROWS]
        loose.sort(key=lambda bundle: bundle.number)  # a row stays in its place as sizes change
        rows += [Entry(b.id, b.title, b.color, len(b.fibers)) for b in loose]
        return [*rows, Entry(None, "Outliers", OUTLIER_COLOR, outliers)]

    def _refresh(self) -> None:
        has_lesion, approaches = bool(self.distances.lesions), self.distances.approaches
        outliers_chosen = any(entry.id is None for entry in self.chosen)
        rows = self._case_rows()
        if approaches is not None:
            self._ranks = {id_: near.distance for id_, near in approaches.items()}
            for id_, risk in (self.planning.risks or {}).items():
                self._ranks[id_] = min(self._ranks.get(id_, risk.expected), risk.removed)
        if self._ranking and has_lesion:
            rows = sorted(rows, key=lambda r: (not r.is_tract, self._ranks.get(r.id, float("inf"))))
        elif self._order == "plan":  # a row stays in its place while the plan is clicked together
            rows = sorted(rows, key=lambda row: not (row.is_tract and row.id in self._leading))
        elif self._order == "bundles":
            rows = sorted(rows, key=lambda row: row.is_tract)
        self.rows = rows
        with QSignalBlocker(self.tree):
            while self.tree.topLevelItemCount() > len(rows):
                self.tree.takeTopLevelItem(len(rows))
            for place, listed in enumerate(rows):
                item = self.tree.topLevelItem(place) or QTreeWidgetItem(self.tree)
                self._write(item, listed)
                item.setSelected(listed.id is None and outliers_chosen)
        self.tree.setColumnHidden(_PLAN, self._order != "plan")
        self.tree.setColumnHidden(_SIZE, has_lesion)
        self.tree.setColumnHidden(_LEAST, not has_lesion)
        has_extents = any(tract.tract and tract.tract.near_misses for tract in self._tracts())
        self.tree.setColumnHidden(
            _POSSIBLE, not (has_lesion and has_extents) or self._order == "plan"
        )
        self.tree.setColumnHidden(_ROBUST, has_extents or not (has_lesion and self._ranking))
        for place in range(_STATUS, _PLAN + 1):
            self.tree.resizeColumnToContents(place)
        cut = len(self.workspace.bundles) - len(self._tracts()) > _MOST_ROWS
        heading = "Bundle" if self._order == "bundles" else "Tract"
        self.tree.headerItem().setText(_NAME, f"Tracts, {_MOST_ROWS:,} bundles" if cut else heading)
        for control in (self.search, *self.presets.values()):
            control.setEnabled(self.workspace.segmentation is not None)
        self._filter()
        self._tick()
        self._follow_current()

    def _write(self, item: QTreeWidgetItem, entry: Entry) -> None:
        approaches, risk = self.distances.approaches, self.distances.risk(entry.id)
        near = (approaches or {}).get(entry.id)
        possible, is_at_risk = (
            self.distances.possible_risk(entry.id),
            self.distances.is_at_risk(entry.id),
        )
        texts = (distance_text, possible_text, robust_text)
        figures = ["…" if approaches is None else text(near) for text in texts]
        remarks = ("" if entry.status == FOUND else entry.status, "edited" * entry.is_edited)
        status = "\n".join(filter(None, (*remarks, risk * (risk == IN_OEDEMA))))
        size = f"{entry.size:,}" if entry.size or entry.id is None else "–"
        plan, mark = self.planning.plan or (), "" if entry.id is None else "+"
        if entry.id in plan and self.planning.is_chosen:
            mark = f"{plan.index(entry.id) + 1}."
        for place, text in enumerate((entry.name, status, size, *figures, mark)):
            item.setText(place, text)
        color = (
            self.view.stand_in_colors.get(entry.id or 0, entry.color)
            if entry.is_tract
            else entry.color
        )
        item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
        item.setIcon(_NAME, swatch(color if entry.size else "transparent"))
        facts: tuple[str, ...] = (
            entry.name,
            counted(entry.size, "fiber"),
            entry.reason.rstrip("."),
            risk,
        )
        facts += (f"Possibly: {possible}" * bool(possible), "At risk" * is_at_risk)
        item.setToolTip(_NAME, tip(". ".join(filter(None, facts))))
        flags = {_LEAST: risk or IN_MARGIN * is_at_risk, _POSSIBLE: possible}
        inks = {_NAME: "" if entry.size else MISSING, _STATUS: entry.status, **flags}
        inks[_PLAN] = _PLAN_KEY
        for place, key in inks.items():
            ink = QBrush(QColor(INKS[key])) if key in INKS else None
            item.setData(place, Qt.ItemDataRole.ForegroundRole, ink)
        for place, flag in flags.items():
            if flag:  # for those who cannot tell the colours apart
                item.setText(place, f"{'‼' if flag == TOUCHES else '!'} {item.text(place)}")
        for place in range(_SIZE, _ROBUST + 1):
            item.setTextAlignment(place, _RIGHT)
        item.setTextAlignment(_PLAN, Qt.AlignmentFlag.AlignCenter)

    def _filter(self) -> None:
        words = self.search.text().casefold().split()
        for entry, item in self._items():
            text = f"{entry.name} {entry.code} {entry.status}".casefold()
            item.setHidden(not all(word in text for word in words))

    def _tick(self) -> None:
        with QSignalBlocker(self.tree):
            for entry, item in self._items():
                item.setCheckState(_NAME, _TICKS[bool(entry.size) and self.view.is_shown(entry.id)])

    def _choose(self) -> None:
        chosen = self.chosen
        self.view.current = tuple(entry.id for entry in chosen if entry.id is not None)
        self.chosen_changed.emit()
        if len(chosen) == 1 and chosen[0].size and not self.tree.is_ticking:
            self.activated.emit(chosen[0].id)

    def _follow_current(self) -> None:
        current = self.view.current
        with QSignalBlocker(self.tree):
            for entry, item in self._items():
                stays = entry.id is None and item.isSelected() and not current
                item.setSelected(entry.id in current or stays)
        if chosen := self.tree.selectedItems():
            self.tree.scrollToItem(chosen[-1])
        self.chosen_changed.emit()

    def _edited(self, item: QTreeWidgetItem) -> None:
        entry = self.rows[self.tree.indexOfTopLevelItem(item)]
        bundle, name = self.workspace.bundle(entry.id), item.text(_NAME).strip()
        if name != entry.name and bundle is not None:
            edit(self.workspace, lambda case: case.rename(bundle, name), failed=self._refresh)
        elif entry.size and name == entry.name:
            self.set_shown([entry.id], item.checkState(_NAME) == Qt.CheckState.Checked)
        else:
            self._refresh()

    # Tracts that arrive while a scan is opened

    def _add_arrival(self, found: "Finding") -> None:
        if not self._arrivals:  # the new patient's tracts must not lie on the last one's images
            self.workspace.open_segmentation(None)
        fields = found.name, found.color, found.count, found.status, found.code, found.reason
        self._arrivals.append(Entry(-1 - len(self._arrivals), *fields, is_tract=True))
        if found.fibers is not None and len(found.fibers):
            doubt = f" ({found.status})" * (found.status != FOUND)
            self.view.add_arrival(found.name + doubt, found.color, found.fibers)
        self._refresh()
        self.tree.scrollToBottom()

    def _start_over(self) -> None:
        self._arrivals, self._ranks, self._shown_before = [], {}, None
        self.search.clear()
        self.tree.scrollToTop()

    def _drop_arrivals(self, busy: bool) -> None:
        if self._arrivals and not busy:
            self._arrivals = []
            self._refresh()


class _Names(QStyledItemDelegate):
    """A name that does not fit takes further lines, so that its side is never cut off."""

    def sizeHint(self, option: Any, index: Any) -> QSize:
        metrics = option.fontMetrics
        room = self.parent().columnWidth(_NAME) - round(
            3.9 * metrics.height()
        )  # less tick and colour
        text = metrics.boundingRect(0, 0, room, 0, Qt.TextFlag.TextWordWrap, index.data() or " ")
        return QSize(room, text.height() + 1)


class _Tree(QTreeWidget):
    """A press on a row's tick chooses the row too, and must not show what it is about to hide."""

    pressed_again = Signal()  # the one row that was chosen already
    plan_clicked = Signal(int)  # the place of a row, which is not chosen by that
    is_ticking = False

    def mousePressEvent(self, event: QMouseEvent) -> None:
        index = self.indexAt(event.position().toPoint())
        if index.column() == _PLAN:
            self.plan_clicked.emit(index.row())
            return
        self.is_ticking = event.position().x() < 1.5 * self.fontMetrics().height()
        before = self.selectedItems()
        super().mousePressEvent(event)
        if before == self.selectedItems() == [self.itemAt(event.position().toPoint())]:
            self.pressed_again.emit()
        self.is_ticking = False


def _surgical(tracts: list[Bundle]) -> list[Bundle]:
    """Return the surgical tracts among many of the atlas. A few tracts are all returned."""
    chosen = [b for b in tracts if b.tract and is_surgical(b.tract.code)]
    return chosen if len(tracts) > 2 * len(SURGICAL) and chosen else tracts
