"""The patient's sides on napari's canvas."""

import numpy as np
from napari.layers import Image
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QLabel, QWidget

from fibseg.render.camera import side_letters
from fibseg_napari.layers.case_layers import CaseLayers
from fibseg_napari.views.pane import CURSOR_COLOR


class CanvasLetters(QObject):
    """Names the sides of napari's canvas, from whatever napari is showing of the case.

    It also keeps napari's 3D mode from showing the patient mirrored.
    """

    def __init__(self, layers: CaseLayers, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._layers, self._canvas, self._viewer = layers, canvas, layers.viewer
        self.labels = [QLabel(canvas) for _ in range(4)]  # left, right, top and bottom
        for label in self.labels:
            label.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
            label.setStyleSheet(f"color: {CURSOR_COLOR}; background: black; font: bold 17px")
        dims, events = self._viewer.dims.events, self._viewer.layers.events
        for event in (dims.order, dims.ndisplay, events.inserted, events.removed):
            event.connect(self._refresh)
        camera = self._viewer.scene.camera.events
        for event in (camera.orientation, camera.angles):
            event.connect(self._refresh)
        layers.display.images.changed.connect(self._refresh)
        canvas.installEventFilter(self)
        self._refresh()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._refresh()
        return False

    def _refresh(self) -> None:
        if self._layers.workspace.closed:
            return
        self._unmirror()
        width, height = self._canvas.width(), self._canvas.height()
        places = (
            (16, height // 2),
            (width - 16, height // 2),
            (width // 2, 16),
            (width // 2, height - 16),
        )
        for label, (x, y), text in zip(self.labels, places, self._letters(), strict=True):
            label.setText(text)
            label.adjustSize()
            label.move(x - label.width() // 2, y - label.height() // 2)
            label.setVisible(bool(text))

    @property
    def _axes(self) -> np.ndarray | None:
        """The RAS+ direction of each axis that is displayed. Another's image may lie any way."""
        dims, own = self._viewer.dims, self._layers.own
        axes = [dims.ndim - 1 - axis for axis in dims.displayed]
        foreign = any(isinstance(x, Image) and x not in own for x in self._viewer.layers)
        is_known = own and not foreign and len(axes) == dims.ndisplay and max(axes) < 3
        return np.eye(3)[axes] if is_known else None

    def _unmirror(self) -> None:
        axes, camera = self._axes, self._viewer.scene.camera
        if axes is None or len(axes) != 3:
            return
        depth, vertical, horizontal = camera.orientation
        flips = (depth == "away") + (vertical == "down") + (horizontal == "left")
        if np.linalg.det(axes[::-1]) * (-1) ** flips < 0:
            camera.orientation = "towards" if depth == "away" else "away", vertical, horizontal

    def _letters(self) -> list[str]:
        axes, camera = self._axes, self._viewer.scene.camera
        if axes is None:
            return [""] * 4
        if len(axes) == 3:
            up = np.array(camera.up_direction) @ axes
            right = np.cross(np.array(camera.view_direction) @ axes, up)
        else:
            (vertical, horizontal), (up, right) = camera.orientation2d, axes
            up, right = up if vertical == "up" else -up, right if horizontal == "right" else -right
        known = self._layers.display.images.sides_known
        return [side_letters(side, sides_known=known) for side in (-right, right, up, -up)]
