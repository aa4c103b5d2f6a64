"""The controls and letters that lie on the two views."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QLabel, QMenu, QPushButton, QWidget

from fibseg._base.errors import InputError
from fibseg.io.images import states_sides
from fibseg.render.anatomy import PLANES
from fibseg_napari._display import COLORINGS
from fibseg_napari._roles import title_of
from fibseg_napari._slices import Slices
from fibseg_napari._tasks import later
from fibseg_napari._view3d import View3D
from fibseg_napari.panels.parts import button, choice, column, fill, row, text_label

VIEW_KEYS = {"left": "1", "right": "2", "front": "3", "back": "4", "top": "5", "bottom": "6"}
PLANE_KEYS = "XYZ"


def view_with_bar(view: View3D, toggle_outliers: Callable[[], None]) -> QWidget:
    display = view.display
    sides = [
        button(name.capitalize(), partial(view.turn_to, name), f"Look from the {name} ({key})")
        for name, key in VIEW_KEYS.items()
    ]
    fit = button("Fit", view.fit, "Fit what is shown into the view (0)")
    coloring = choice(
        {name: f"By {name}" for name in COLORINGS},
        display.set_coloring,
        "What the colours show (D)",
    )
    tubes = button("Tubes", lambda: view.set_tubes(not view.tubes), "Lines or tubes (T)")
    outliers = button("Outliers", toggle_outliers, "Show the grey fibers of no bundle (O)")
    planes = QPushButton("Planes  ", toolTip="Slices of the anatomy through the cursor")
    planes.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    planes.setMenu(QMenu(planes))
    cuts = {axis: planes.menu().addAction(PLANES[axis].capitalize()) for axis in (2, 1, 0)}
    for axis, cut in cuts.items():
        cut.triggered.connect(lambda _=False, axis=axis: view.set_planes(view.planes ^ {axis}))

    def refresh() -> None:
        coloring.setCurrentIndex(COLORINGS.index(display.coloring))
        outliers.setChecked(view.workspace.view.is_shown(None))
        tubes.setChecked(view.tubes)
        planes.setEnabled(view.workspace.anatomy is not None)
        for axis, cut in cuts.items():
            cut.setChecked(axis in view.planes)

    for toggle in (tubes, outliers, *cuts.values()):
        toggle.setCheckable(True)
    for signal in (view.style_changed, display.fibers_changed, view.workspace.volumes_changed):
        signal.connect(refresh)
    refresh()
    whole = column(row(*sides, fit, None), view, row(coloring, tubes, outliers, planes, None))
    whole.layout().setStretchFactor(view, 1)
    return whole


class SliceOverlay(QObject):
    """The sides, the cursor's place, and the choice of plane and image, over napari's canvas."""

    def __init__(self, slices: Slices, canvas: QWidget) -> None:
        super().__init__(canvas)
        self.slices, self.workspace, self.canvas = slices, slices.workspace, canvas
        self.letters = [QLabel(canvas, objectName="side") for _ in range(4)]
        self.place = text_label(role="place")
        self.place.setParent(canvas)
        self.place.setWordWrap(False)
        self.planes = {
            axis: button(PLANES[axis].capitalize(), partial(slices.show_plane, axis), key)
            for axis, key in reversed(list(enumerate(PLANE_KEYS)))
        }
        self.images = choice({}, self._show_image, "The image that is shown (I)")
        self.images.setSizeAdjustPolicy(self.images.SizeAdjustPolicy.AdjustToContents)
        self.bar = row(*self.planes.values(), self.images)
        self.bar.setParent(canvas)
        self.bar.setObjectName("bar")
        for label in (*self.letters, self.place):
            label.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        for plane in self.planes.values():
            plane.setCheckable(True)
        self._sides_known = True
        canvas.installEventFilter(self)
        slices.turned.connect(self._refresh)
        self.workspace.view.events.cursor.connect(self._lay_out)
        self._refresh()

    def next_image(self) -> None:
        if count := self.images.count():
            self._show_image(self.images.itemData((self.images.currentIndex() + 1) % count))

    def _show_image(self, role: str) -> None:
        self.workspace.view.anatomy_role = role

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._lay_out()
            later(self, self.slices.refit)
        return False

    def _refresh(self) -> None:
        workspace, axis = self.workspace, self.slices.axis
        shown = {role: title_of(role) for role in workspace.volumes}
        fill(self.images, shown, workspace.view.anatomy_role)
        self.images.setVisible(bool(shown))
        self.bar.setVisible(bool(shown) or workspace.segmentation is not None)
        for number, plane in self.planes.items():
            plane.setChecked(number == axis)
        for label in (*self.letters, self.place):
            label.setVisible(axis is not None)
        if axis is not None:
            self._sides_known = self._knows_sides()
            for label, text in zip(
                self.letters, self.slices.letters(sides_known=self._sides_known), strict=True
            ):
                label.setText(text)
        self._lay_out()

    def _knows_sides(self) -> bool:
        workspace, seg = self.workspace, self.workspace.segmentation
        path = seg.images.get(workspace.view.anatomy_role or "") if seg else None
        if seg is None:
            return all(map(states_sides, filter(Path.exists, workspace.waiting)))
        try:
            return (seg is None or seg.fibers.sides_known) and (path is None or states_sides(path))
        except InputError:  # the file has gone since it was read
            return self._sides_known

    def _lay_out(self) -> None:
        width, height = self.canvas.width(), self.canvas.height()
        self.bar.adjustSize()
        self.bar.move(6, 6)
        top = self.bar.height() + 24
        centers = (
            (16, height / 2),
            (width - 16, height / 2),
            (width / 2, top),
            (width / 2, height - 40),
        )
        for label, (x, y) in zip(self.letters, centers, strict=True):
            label.adjustSize()
            label.move(int(x - label.width() / 2), int(y - label.height() / 2))
        cursor, anatomy = self.workspace.view.cursor, self.workspace.anatomy
        text = "x {:.0f}  y {:.0f}  z {:.0f} mm".format(*(cursor.round() + 0))
        if anatomy is not None and anatomy.data.ndim == 3 and anatomy.grid.contains(cursor):
            value = anatomy.sample(cursor[None])[0]
            number = f"{value:.0f}" if abs(value) >= 100 else f"{value:.2g}"
            text += f"   {title_of(self.workspace.view.anatomy_role or '')} {number}"
        elif anatomy is None:
            text += "   Fiber density"
        self.place.setText(text)
        self.place.setGeometry(8, height - 24, width - 16, 20)
