"""A small read-only table of plain text."""

from collections.abc import Sequence

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTreeWidget, QTreeWidgetItem

from fibseg_napari.widgets.controls import swatch, tip

_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_ROW_HEIGHT = 18


class Table(QTreeWidget):
    """As tall as its rows, up to ``most``. The first column takes the width that is left."""

    def __init__(self, most: int = 12) -> None:
        super().__init__()
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.rows: list[QTreeWidgetItem] = []
        self._most = most
        self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setStyleSheet(
            f"QTreeView::item {{ height: {_ROW_HEIGHT}px; padding: 0 3px; }}"
            "QHeaderView::section { padding: 2px 5px; }"
        )
        self.header().setStretchLastSection(False)
        self.header().setMinimumSectionSize(30)

    def set_rows(
        self, header: Sequence[str], rows: Sequence[Sequence[str]], colors: Sequence[str] = ()
    ) -> None:
        self.clear()
        self.setColumnCount(len(header))
        self.setHeaderItem(_item(header))
        self.rows = [_item(cells) for cells in rows]
        self.addTopLevelItems(self.rows)
        for item, color in zip(self.rows, colors, strict=False):
            item.setIcon(0, swatch(color))
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        body = max(self.sizeHintForRow(0), _ROW_HEIGHT) * min(len(rows), self._most)
        self.setFixedHeight(self.header().sizeHint().height() + body + 2 * self.frameWidth() + 2)

    def texts(self) -> list[list[str]]:
        return [[item.text(column) for column in range(self.columnCount())] for item in self.rows]


def _item(cells: Sequence[str]) -> QTreeWidgetItem:
    item = QTreeWidgetItem(list(cells))
    item.setToolTip(0, tip(cells[0]))
    for column in range(1, len(cells)):
        item.setTextAlignment(column, _RIGHT)
    return item
