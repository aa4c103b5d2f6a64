"""The controls of a second image and of an fMRI map, under the bar while either is shown."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QMenu, QSlider, QWidget

from fibseg.data.maps import title_of
from fibseg_napari.state import overlays
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets.controls import (
    add_entry,
    button,
    fill_with,
    literal,
    number_box,
    row,
    set_quietly,
    toggle,
)


class OverlayBar(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.view = workspace, (view := workspace.view)
        self._titles = [QLabel(textFormat=Qt.TextFormat.PlainText, minimumWidth=1) for _ in "ab"]
        self.blend = QSlider(Qt.Orientation.Horizontal, maximum=100, toolTip="How much it shows")
        self.blend.setFixedWidth(120)
        self.blend.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.blend.valueChanged.connect(self._blend)
        self.side_by_side = toggle("Side by side", partial(overlays.set_side_by_side, view))
        self.threshold = number_box(0, -1e6, 1e6, step=0.1, decimals=2)
        self.threshold.setFixedWidth(110)
        self.threshold.setToolTip("The threshold. A negative one shows what lies below it")
        self.threshold.valueChanged.connect(self._set_threshold)
        self.close_second, self.close_map = (
            button("✕", lambda which=which: overlays.remove(view, which(view)), "Take it away")  # type: ignore[misc]
            for which in (overlays.second_image, overlays.activation)
        )
        for made in (self.close_second, self.close_map):
            made.setFixedWidth(28)
        self._second = row(self._titles[0], self.blend, self.side_by_side, self.close_second)
        self._map = row(self._titles[1], self.threshold, self.close_map)
        fill_with(self, row(self._second, self._map, None))
        self.setFixedHeight(26)
        for name in ("overlays", "looks", "windows", "side_by_side"):
            view.events[name].connect(self._refresh)
        workspace.volumes_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        view, volumes = self.view, self.workspace.volumes
        second, shown_map = overlays.second_image(view), overlays.activation(view)
        self._second.setVisible(second in volumes)
        self._map.setVisible(shown_map in volumes)
        self.setHidden(second not in volumes and shown_map not in volumes)
        self._titles[0].setText(f" With {title_of(second)}")
        self._titles[1].setText(f" {title_of(shown_map)} in colour from")
        set_quietly(self.blend, round(100 * view.look_of(second).opacity))
        set_quietly(self.threshold, overlays.threshold_of(view, shown_map) or 0)
        self.blend.setEnabled(not view.side_by_side)
        self.side_by_side.setChecked(view.side_by_side)

    def _blend(self, percent: int) -> None:
        overlays.set_opacity(self.view, overlays.second_image(self.view), percent / 100)

    def _set_threshold(self, threshold: float) -> None:
        role = overlays.activation(self.view)
        overlays.show_activation(self.view, role, self.workspace.volumes[role], threshold)


def offer_overlays(workspace: Workspace, menu: QMenu) -> None:
    view = workspace.view
    others = {r: volume for r, volume in workspace.volumes.items() if r != view.anatomy_role}
    blend, beside, colored = (
        menu.addMenu(text) for text in ("Blend with", "Side by side with", "In colour")
    )
    for role, volume in others.items():
        title = literal(title_of(role))
        add_entry(blend, title, partial(overlays.show_second, view, role, side_by_side=False))
        add_entry(beside, title, partial(overlays.show_second, view, role, side_by_side=True))
        if volume.data.ndim == 3:
            add_entry(colored, title, partial(overlays.show_activation, view, role, volume))
    for part in (blend, beside, colored):
        part.setEnabled(not part.isEmpty())
    has_case = workspace.segmentation is not None
    add_entry(menu, "Open an fMRI map…", workspace.activation_wanted.emit, None, has_case)
