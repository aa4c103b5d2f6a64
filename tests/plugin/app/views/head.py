"""A head of known geometry, and ways to read what a view really shows of it."""

import time

import numpy as np
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication
from scipy.spatial.transform import Rotation

import fibseg
from fibseg.render.strands import rgb
from fibseg_napari.views.pane import rgb_rows

TILT = Rotation.from_euler("xyz", (20, -15, 25), degrees=True).as_matrix()
STORAGES = {
    "axial": np.diag([-3.0, 3, 3]),
    "sagittal": np.array([[0, 0, -3.0], [-3, 0, 0], [0, 3, 0]]),
    "oblique": 3 * Rotation.from_euler("xyz", (-20, 20, 20), degrees=True).as_matrix(),
}
# In the head's own axes. The bright spot and the lesion are on its right, the tract on its left.
SPOT, LESION, TRACT = np.array([(35.0, 30, 20), (35, -25, 0), (-35, -25, 0)])
BLUE = "#2080ff"
PLAIN = Qt.KeyboardModifier.NoModifier


def make_head(turn=None, storage="axial"):
    """The rows of ``turn`` are the head's right, front and top in the scanner."""
    axes = np.eye(3) if turn is None else turn
    affine = np.eye(4)
    affine[:3, :3] = STORAGES[storage]
    affine[:3, 3] = affine[:3, :3] @ np.full(3, -27.5)
    grid = fibseg.Volume(np.zeros((56, 56, 56)), affine).grid
    places = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) @ axes.T
    brain = np.linalg.norm(places / (65, 80, 60), axis=-1) < 1
    t1 = 100.0 * brain + 300 * (np.linalg.norm(places - SPOT, axis=-1) < 12)
    up = np.linspace(-30, 30, 31)[:, None] * (0, 0, 1)
    offsets = [(x, y, 0) for x in (-3, -1, 1, 3) for y in (-2, 0, 2)]
    offsets += [(x, 0, 0) for x in (12, 14, 16)]  # loose, beside the tract
    case = fibseg.Segmentation([(TRACT + offset + up) @ axes for offset in offsets], min_size=2)
    case.add_image(fibseg.Volume(t1, affine), role="t1")
    case.add_image(fibseg.Volume(brain, affine), role="mask")
    case.recolor(case.make_bundle(range(12), name="Rods", lock=False), BLUE)
    case.regions = [fibseg.Region(fibseg.Sphere(tuple(LESION @ axes), 9), role="lesion")]
    if turn is not None:
        to_atlas = np.eye(4)
        to_atlas[:3, :3] = 1.1 * turn
        case.provenance = case.provenance.replace(to_atlas=to_atlas.tolist())
    return case


def pixels_of(widget):
    while not (widget.display.is_ready and widget.is_drawn):
        QApplication.processEvents()
        time.sleep(0.005)  # lets the other threads work
    return rgb_rows(widget.grab().toImage()).astype(float)


def where(widget, color, tolerance=0.1):
    """The (x, y) of the pixels that have a colour's hue, however they are shaded or blended."""
    pixels, wanted = pixels_of(widget), rgb(color).astype(float)
    pixels[:130, :130] = 0 if widget.name == "3d" else pixels[:130, :130]  # the legend
    tint, wanted = pixels - pixels.mean(axis=-1, keepdims=True), wanted - wanted.mean()
    strength = np.linalg.norm(tint, axis=-1)
    alike = tint @ wanted > np.cos(tolerance) * strength * np.linalg.norm(wanted)
    return np.argwhere(alike & (strength > 45))[:, ::-1] + 0.5


def xy(widget, point):
    pixel = widget.pixel_of(np.asarray(point, float))
    return np.array([pixel.x(), pixel.y()])


def drag(user, widget, start, by, *, button=Qt.MouseButton.LeftButton, keys=PLAIN):
    start = user.at(widget, start)
    QTest.mousePress(user.window, button, keys, start)
    for share in (0.5, 1):
        QTest.mouseMove(user.window, end := start + (QPointF(*by) * share).toPoint())
    QTest.mouseRelease(user.window, button, keys, end)
    user.settle(drawn=True)


def wheel(widget, notches, keys=PLAIN):
    place, turned = QPointF(widget.rect().center()), QPointF(0, 120 * notches).toPoint()
    rest = Qt.MouseButton.NoButton, keys, Qt.ScrollPhase.NoScrollPhase, False
    QApplication.sendEvent(widget, QWheelEvent(place, place, turned * 0, turned, *rest))


def choose(user, button, text):
    """Click an entry of a button's menu."""
    menu = button.menu()
    menu.popup(button.mapToGlobal(button.rect().bottomLeft()))
    action = next(action for action in menu.actions() if text in action.text())
    assert action.isEnabled()
    QTest.mouseClick(menu, Qt.MouseButton.LeftButton, PLAIN, menu.actionGeometry(action).center())
    user.settle(drawn=True)
