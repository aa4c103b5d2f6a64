"""Small widgets that the panels, the views and the dialogs share."""

import html
from collections.abc import Callable, Mapping
from typing import Any

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import (
    QComboBox,
    QDoubleSpinBox,
    QHBoxLayout,
    QLabel,
    QMenu,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

STYLE = """
QLabel#title { font-size: 13pt; font-weight: bold; }
QLabel#hint { color: #8f98a6; }
QLabel#key { font-weight: bold; }
QLabel#warning, QLabel#error, QLabel#note { padding: 6px; border-radius: 3px; }
QLabel#warning { background: #4a3a10; color: #ffe2a0; }
QLabel#error { background: #5c1f24; color: #ffd9d9; }
QLabel#note { background: #1f3a52; color: #dcecfb; }
QLabel#side { background: rgba(0, 0, 0, 170); padding: 0 3px; color: #e8d98a;
    font-size: 17px; font-weight: bold; }
QLabel#place { background: transparent; color: #aab2bf; }
QWidget#bar { background: transparent; }
QPushButton { padding: 4px 7px; }
QPushButton#main { background: #2f6fb0; color: white; font-weight: bold; }
QPushButton#main:disabled { background: #33414f; color: #7d8794; }
QPushButton#step { padding: 7px 3px; border-radius: 0; }
QPushButton#small { padding: 3px 5px; }
QPushButton#alert { padding: 3px 5px; background: #7a5c10; color: #fff0c8; }
QAbstractSpinBox { min-width: 0; padding: 1px 2px; }
QPushButton:checked { background: #2f6fb0; color: white; }
QToolButton#heading { border: none; border-top: 1px solid #414851; border-radius: 0;
    background: transparent; font-weight: bold; padding: 5px 0 3px 0; }
"""


def text_label(text: str = "", role: str = "") -> QLabel:
    """Return a label that wraps, and never reads its text as HTML."""
    label = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=True, objectName=role)
    label.setMinimumWidth(1)  # a long path must not widen the panel
    return label


def tip(text: str) -> str:
    return f"<p>{html.escape(text)}</p>" if text else ""


def button(text: str, action: Callable[[], object], hint: str = "") -> QPushButton:
    made = QPushButton(text, toolTip=tip(hint), focusPolicy=Qt.FocusPolicy.TabFocus)
    made.clicked.connect(lambda: action())
    return made


def toggle(text: str, action: Callable[[bool], object], hint: str = "") -> QPushButton:
    made = button(text, lambda: action(made.isChecked()), hint)
    made.setCheckable(True)
    return made


def menu_button(text: str, fill_menu: Callable[[QMenu], None]) -> QPushButton:
    """Return a button whose menu is filled anew each time that it opens."""
    made = QPushButton(f"{text}   ", focusPolicy=Qt.FocusPolicy.TabFocus)
    made.setMenu(menu := QMenu(made))
    menu.aboutToShow.connect(menu.clear)
    menu.aboutToShow.connect(lambda: fill_menu(menu))
    return made


def add_entry(
    menu: QMenu,
    text: str,
    action: Callable[[], object],
    checked: bool | None = None,
    enabled: bool = True,
) -> None:
    item = menu.addAction(text)
    item.setCheckable(checked is not None)
    item.setChecked(bool(checked) and enabled)
    item.setEnabled(enabled)
    item.triggered.connect(lambda: action())


def named(widget: Any, role: str) -> Any:
    """Give a widget one of the looks of `STYLE`."""
    widget.setObjectName(role)
    widget.style().polish(widget)
    return widget


def number_box(
    value: float, low: float, high: float, *, step: float = 1, decimals: int = 1, suffix: str = ""
) -> QDoubleSpinBox:
    """Return a box that reports a number when it is whole, not at each digit typed."""
    box = QDoubleSpinBox(suffix=suffix, decimals=decimals, keyboardTracking=False)
    box.setRange(low, high)
    box.setSingleStep(step)
    box.setValue(value)
    box.wheelEvent = lambda event: event.ignore()
    return box


def set_quietly(box: Any, value: float) -> None:
    with QSignalBlocker(box):
        box.setValue(value)


def literal(text: str) -> str:
    """Buttons and menus read an ampersand as a shortcut."""
    return text.replace("&", "&&")


def choice(
    options: Mapping[Any, str], chosen: Callable[[Any], object], hint: str = ""
) -> QComboBox:
    """Return a combo box that calls back only for the user's own choices."""
    box = QComboBox(toolTip=tip(hint), focusPolicy=Qt.FocusPolicy.StrongFocus)
    box.wheelEvent = lambda event: event.ignore()  # scrolling the panel must change nothing
    fill(box, options, None)
    box.activated.connect(lambda row: chosen(box.itemData(row)))
    return box


def narrow(box: QComboBox) -> QComboBox:
    """Let a combo box take the width that is left, however long its entries are."""
    box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    box.setMinimumWidth(60)
    return box


def fill(box: QComboBox, options: Mapping[Any, str], current: object) -> None:
    with QSignalBlocker(box):
        box.clear()
        for value, text in options.items():
            box.addItem(text, value)
        box.setCurrentIndex(max(box.findData(current), 0))


def swatch(color: str) -> QIcon:
    pixmap = QPixmap(12, 12)
    pixmap.fill(QColor(color))
    icon = QIcon(pixmap)
    icon.addPixmap(pixmap, QIcon.Mode.Selected)
    return icon


def row(*widgets: QWidget | None) -> QWidget:
    """Lay widgets side by side; None is a gap that stretches."""
    return _laid_out(QHBoxLayout, widgets)


def column(*widgets: QWidget | None) -> QWidget:
    return _laid_out(QVBoxLayout, widgets)


def fill_with(holder: QWidget, *widgets: QWidget | None) -> None:
    _laid_out(QVBoxLayout, widgets, holder)


def _laid_out(kind: type, widgets: tuple[QWidget | None, ...], holder: Any = None) -> QWidget:
    holder = QWidget() if holder is None else holder
    layout = kind(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addStretch() if widget is None else layout.addWidget(widget)
    return holder


class Section(QWidget):
    """A heading that folds its content away."""

    def __init__(self, title: str, content: QWidget, *, unfolded: bool = False) -> None:
        super().__init__()
        self.content = content
        self.heading = QToolButton(text=title, checkable=True, objectName="heading")
        self.heading.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.heading.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.heading.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.heading.toggled.connect(self._unfold)
        fill_with(self, self.heading, content)
        self.heading.setChecked(unfolded)
        self._unfold(unfolded)

    def _unfold(self, unfolded: bool) -> None:
        self.heading.setArrowType(Qt.ArrowType.DownArrow if unfolded else Qt.ArrowType.RightArrow)
        self.content.setVisible(unfolded)
