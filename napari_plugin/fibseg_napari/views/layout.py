"""The four views under their bar, and their keys."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from platformdirs import user_config_path
from qtpy.QtCore import QSettings, Qt, Signal
from qtpy.QtWidgets import QGridLayout, QLabel, QStackedLayout, QVBoxLayout, QWidget

from fibseg_napari.state.overlays import second_image
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.views.background import Background
from fibseg_napari.views.bar import SIDE_KEYS, Bar
from fibseg_napari.views.display import Display
from fibseg_napari.views.overlay_bar import OverlayBar
from fibseg_napari.views.painting import Painter
from fibseg_napari.views.slice_view import SliceView
from fibseg_napari.views.view3d import View3D
from fibseg_napari.widgets.keys import Key

_STYLE = """
QPushButton { padding: 4px 7px; }
QPushButton:checked { background: #2f6fb0; color: white; }
QToolButton#enlarge { background: rgba(40, 44, 52, 170); border: none; padding: 0; color: #c3cad6; }
QLabel#prompt { background: #1f3a52; color: #dcecfb; padding: 5px 10px; border-radius: 3px; }
"""
_ENLARGED, _PAIRED = (30, 70, 0), (20, 40, 40)  # the columns' shares of the width


class Views(QWidget):
    layers_toggled = Signal()  # the user asks for napari's layer list, or to be rid of it

    gestures: Mapping[str, str] = {
        "Click": "Pick a fiber; on a slice, move the cursor",
        "Shift+click": "Pick a fiber on a slice",
        "Right click": "Move the cursor there",
        "Drag": "Turn the 3D view; with Shift, move any view",
        "Right drag": "On a slice: contrast across, brightness up and down",
        "Wheel": "Step through slices; in 3D or with Ctrl, zoom",
        "1 to 6": "Look from the left, right, front, back, top, bottom",
        "X, Y, Z, V": "Enlarge the sagittal, coronal, axial or 3D view",
    }

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.view = workspace, workspace.view
        self._remember_convention()
        self.display, self.painter = Display(workspace), Painter.of(workspace)
        self.slices = [SliceView(self.display, axis) for axis in range(3)]
        self.twins = [SliceView(self.display, axis, is_twin=True) for axis in range(3)]
        self.view3d = View3D(self.display)
        self.overlay_bar = OverlayBar(workspace)
        self.bar = Bar(self.view3d, self.layers_toggled.emit)
        self._panes, page = QWidget(), QWidget()
        self._grid = QGridLayout(self._panes)
        for twin in self.twins:
            twin.setParent(self._panes)
        self.prompt = QLabel(page, objectName="prompt", textFormat=Qt.TextFormat.PlainText)
        self.prompt.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        rows = QVBoxLayout(page)
        rows.addWidget(self.bar)
        rows.addWidget(self.overlay_bar)
        rows.addWidget(self._panes, 1)
        for layout in (self._grid, rows):
            layout.setContentsMargins(0, 0, 0, 0)
            layout.setSpacing(3)
        page.setStyleSheet(_STYLE)
        self._pages = QStackedLayout(self)
        self._pages.addWidget(page)
        self.setAcceptDrops(True)
        for name in ("enlarged", "side_by_side", "overlays", "looks"):
            self.view.events[name].connect(self._arrange)
        self.view.events.tool.connect(self._show_prompt)
        self.display.shown_case.changed.connect(self._choose_page)
        workspace.volumes_changed.connect(self._choose_page)
        workspace.begin_picture = self.view3d.begin_picture
        self._arrange()
        self._show_prompt()

    @property
    def is_drawn(self) -> bool:
        """Whether all that the case and the view state call for is on the screen."""
        panes = (*self.slices, *self.twins, self.view3d)
        return self.display.is_ready and all(pane.is_drawn for pane in panes)

    @property
    def is_behind(self) -> bool:
        """Whether a picture lacks something. One that is turned or smoothed does not."""
        slices = all(view.is_drawn for view in (*self.slices, *self.twins) if view.isVisible())
        return self.view3d.is_behind or not (slices and self.display.is_ready)

    @property
    def threads(self) -> tuple[Background, ...]:
        shown_case = self.display.shown_case
        return shown_case.quick, shown_case.slow, self.display.slicing, self.view3d.background

    def set_welcome(self, page: QWidget) -> None:
        """Show this page while there is nothing to draw."""
        self._pages.addWidget(page)
        self._choose_page()

    def picture(self) -> np.ndarray:
        """Return the 3D view in full detail, with its legend, as rows of RGB."""
        return self.view3d.picture()

    def keys(self) -> list[Key]:
        bar, panes = self.bar, zip("XYZV", [*self.slices, self.view3d], strict=True)
        return [
            *(Key(key, "", partial(self.view3d.turn_to, side)) for side, key in SIDE_KEYS.items()),
            *(Key(key, "", pane.toggle_enlarged) for key, pane in panes),
            Key("PgUp", "Next slice", partial(self._step, 1)),
            Key("PgDown", "Previous slice", partial(self._step, -1)),
            Key("0", "Fit all views to what they show", bar.fit_all),
            Key("D", "Next colouring", bar.next_coloring),
            Key("T", "Lines, tubes or surfaces", bar.next_style),
            Key("G", "Glass brain", partial(bar.toggle, "glass_brain")),
            Key("E", "The tracts' possible extent", partial(bar.toggle, "shows_extents")),
            Key("R", "Measure between two clicks, or put the ruler away", self.view.toggle_ruler),
            Key("O", "Show or hide the outliers", bar.toggle_outliers),
            Key("U", "The head upright, or as scanned", partial(bar.toggle, "upright")),
            Key("I", "Next image", bar.next_image),
            Key("L", "napari's layers", self.layers_toggled.emit),
        ]

    def resizeEvent(self, event: object) -> None:
        self._show_prompt()

    def _step(self, slices: int) -> None:
        """Step the slice under the mouse, or else the enlarged one, or else the axial."""
        panes = self.slices[::-1]
        max(panes, key=lambda p: (p.underMouse(), p.name == self.view.enlarged)).step(slices)

    def _remember_convention(self) -> None:
        path = str(user_config_path("fibseg") / "app.ini")
        self._settings = QSettings(path, QSettings.Format.IniFormat)
        self.view.radiological = self._settings.value("convention") != "neurological"
        self.view.events.radiological.connect(self._save_convention)

    def _save_convention(self, radiological: bool) -> None:
        self._settings.setValue("convention", "radiological" if radiological else "neurological")

    def _arrange(self) -> None:
        grid, panes = self._grid, [*reversed(self.slices), self.view3d]
        is_paired = self.view.side_by_side and bool(second_image(self.view))
        twin = next((t for t in self.twins if is_paired and t.name == self.view.enlarged), None)
        for pane in (*panes, *self.twins):
            grid.removeWidget(pane)
        for pane in self.twins:
            pane.setVisible(pane is twin)
        if twin:
            grid.addWidget(twin, 0, 2, 3, 1)
        if large := next((pane for pane in panes if pane.name == self.view.enlarged), None):
            # The 3D view takes the place of the slice that is enlarged, so the others stay put.
            for number, pane in enumerate(panes[:3]):
                grid.addWidget(self.view3d if pane is large else pane, number, 0)
            grid.addWidget(large, 0, 1, 3, 1)
        else:
            for number, pane in enumerate(panes):
                grid.addWidget(pane, *divmod(number, 2))
        for number, share in enumerate((1, 1, 1 if large else 0)):
            grid.setRowStretch(number, share)
        for number, share in enumerate(_PAIRED if twin else _ENLARGED if large else (1, 1, 0)):
            grid.setColumnStretch(number, share)

    def _choose_page(self) -> None:
        empty = self.display.shown_case.snapshot is None and not self.workspace.volumes
        self._pages.setCurrentIndex(self._pages.count() - 1 if empty else 0)

    def _show_prompt(self) -> None:
        """The prompt lies over the bar, so that it neither moves nor hides a view."""
        tool = self.view.tool
        self.prompt.setVisible(tool is not None)
        self.bar.setEnabled(tool is None)
        if tool is not None:
            self.prompt.setText(
                f"{tool.prompt}  Esc cancels." if "Esc" not in tool.prompt else tool.prompt
            )
            self.prompt.setGeometry(0, 0, self.width(), self.bar.height())
            self.prompt.raise_()
