"""The app's keys. They yield to text fields, and to napari while one of its tools is in hand."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QApplication, QComboBox


class Key(NamedTuple):
    keys: str
    meaning: str  # empty for a key that is listed with its group
    action: Callable[[], object]
    always: bool = False  # even while a napari tool is in hand
    on_own_layers: bool = False  # also while that tool works on a layer of the case


class Keys(QObject):
    """Install it as an event filter on each window.

    A QShortcut would clash with napari's own, such as Ctrl+S, and then neither works. So the key is
    claimed when Qt offers it, and its press is taken from the widget that has the focus.
    """

    def __init__(
        self, viewer: Any, keys: Sequence[Key], is_own: Callable[[Any], bool], parent: QObject
    ) -> None:
        super().__init__(parent)
        self.all = keys
        self._viewer, self._is_own = viewer, is_own
        self._taker = _Taker(self)

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride and (key := self._key_for(event)):
            focus = QApplication.focusWidget() or watched
            if isinstance(focus, QComboBox) and focus.view().isVisible():
                return False
            focus.installEventFilter(self._taker)
            self._taker.key = key
            event.accept()
            return True
        return False

    def _key_for(self, event: Any) -> Key | None:
        modifiers = event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
        pressed = QKeySequence(modifiers.value | event.key())
        layer = self._viewer.layers.selection.active
        tool_in_hand = layer is not None and layer.mode != "pan_zoom"
        is_own = tool_in_hand and self._is_own(layer)
        usable = (
            k for k in self.all if k.always or not tool_in_hand or (k.on_own_layers and is_own)
        )
        return next((key for key in usable if QKeySequence(key.keys) == pressed), None)


class _Taker(QObject):
    key: Key | None = None

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.KeyPress or self.key is None:
            return False
        watched.removeEventFilter(self)
        key, self.key = self.key, None
        key.action()
        return True
