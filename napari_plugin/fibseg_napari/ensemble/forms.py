"""Forms built from descriptions of options, so that a new method needs no widget of its own."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QFormLayout,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QSizePolicy,
    QSpinBox,
    QWidget,
)

from fibseg.ensemble.options import Option
from fibseg_napari.widgets.controls import choice, tip
from fibseg_napari.widgets.wording import option_title

_LARGEST = 10**9


class Form(QWidget):
    """Rows of a caption and a field."""

    def __init__(self, rows: Mapping[str, QWidget] | None = None) -> None:
        super().__init__()
        self.rows = QFormLayout(self)
        self.rows.setContentsMargins(0, 0, 0, 0)
        self.rows.setVerticalSpacing(4)
        self.rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for caption, field in (rows or {}).items():
            self.add(caption, field)

    def add(self, caption: str, field: QWidget) -> None:
        if isinstance(field, QComboBox):  # a long name must not widen the panel
            field.setSizeAdjustPolicy(
                QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
            )
        field.setSizePolicy(QSizePolicy.Policy.Expanding, field.sizePolicy().verticalPolicy())
        self.rows.addRow(caption, field)
        if label := self.rows.labelForField(field):
            label.setTextFormat(Qt.TextFormat.PlainText)
            label.setMinimumWidth(92)


class OptionForm(Form):
    def __init__(self) -> None:
        super().__init__()
        self.fields: dict[str, Any] = {}

    def offer(self, options: Iterable[Option], captions: Mapping[str, str] | None = None) -> None:
        while self.rows.rowCount():
            self.rows.removeRow(0)
        self.fields = {option.name: _field(option) for option in options}
        for name, field in self.fields.items():
            self.add((captions or {}).get(name, name.replace("_", " ").capitalize()), field)

    def values(self) -> dict[str, Any]:
        return {name: _value(field) for name, field in self.fields.items()}


def keyword_option(function: Callable[..., Any], name: str, hint: str, **limits: Any) -> Option:
    """Describe a function's keyword, taking its type and default from the signature."""
    default = inspect.signature(function).parameters[name].default
    return Option(name, type(default), default, hint, **limits)


def _field(option: Option) -> QWidget:
    field: Any
    if option.choices:
        field = choice({name: option_title(name) for name in option.choices}, lambda _: None)
        field.setCurrentIndex(option.choices.index(option.default))
    elif option.type is bool:
        field = QCheckBox(checked=option.default)
    elif option.type is str:
        field = QLineEdit(option.default)
    else:
        field = number_field(option.default, option.low, option.high, whole=option.type is int)
    field.setToolTip(tip(option.help))
    return field


def number_field(
    value: float, low: float | None, high: float | None, *, whole: bool = True, unset: str = ""
) -> Any:
    """``unset`` is shown for the lowest value."""
    field: Any = QSpinBox() if whole else QDoubleSpinBox()
    if not whole:
        magnitude = math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0
        field.setDecimals(max(2, 2 - magnitude if magnitude < -1 else 0, _decimals(value)))
        field.setSingleStep(10.0 ** (magnitude - (abs(value) >= 1)))
    field.setRange(
        min(value, -_LARGEST) if low is None else low,
        max(value, _LARGEST) if high is None else high,
    )
    field.setValue(value)
    field.setSpecialValueText(unset)
    field.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    field.wheelEvent = lambda event: event.ignore()  # scrolling the panel must change nothing
    return field


def _decimals(value: float) -> int:
    return next((places for places in range(12) if round(value, places) == value), 12)


def _value(field: Any) -> Any:
    if isinstance(field, QComboBox):
        return field.currentData()
    if isinstance(field, QCheckBox):
        return field.isChecked()
    return field.text() if isinstance(field, QLineEdit) else field.value()


class Checklist(QListWidget):
    """Names to tick. One that is offered again keeps its tick."""

    def __init__(self) -> None:
        super().__init__()
        self.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def offer(self, names: Mapping[str, bool]) -> None:
        before = self._ticks()
        with QSignalBlocker(self):
            self.clear()
            for name, ticked in names.items():
                item = QListWidgetItem(name, self)
                on = before.get(name, ticked)
                item.setCheckState(Qt.CheckState.Checked if on else Qt.CheckState.Unchecked)
        self.setFixedHeight(8 + max(self.sizeHintForRow(0), 18) * min(max(len(names), 1), 5))

    def ticked(self) -> list[str]:
        return [name for name, on in self._ticks().items() if on]

    def unticked(self) -> list[str]:
        return [name for name, on in self._ticks().items() if not on]

    def _ticks(self) -> dict[str, bool]:
        items = map(self.item, range(self.count()))
        return {item.text(): item.checkState() == Qt.CheckState.Checked for item in items}
