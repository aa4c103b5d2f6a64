"""napari's layer list governs fibseg's views, and its tools edit the case."""

import numpy as np
import pytest
from napari.layers import Labels
from qtpy.QtCore import QPoint
from qtpy.QtTest import QTest

import fibseg
from fibseg.tracts.cutting import contains
from fibseg.tracts.palette import LESION_COLOR
from tests.plugin.app.views.head import BLUE, LESION, SPOT, TRACT, make_head, pixels_of, where, xy

pytestmark = pytest.mark.pyqt6


@pytest.fixture
def case(user, open_case, view):
    """The head, with an image that is 1 around the bright spot and 0 elsewhere."""
    case = make_head()
    t1 = case.image("t1")
    case.add_image(fibseg.Volume((t1.data > 200).astype(np.float32), t1.affine), role="fmri")
    open_case(case)
    user.click(user.app.views.bar.layers)
    user.settle(drawn=True)
    return case


def rest(user):
    QTest.qWait(150)  # an edit counts once its events have stopped
    user.settle(drawn=True)


def test_an_image_looks_on_the_slices_as_its_layer_says(user, views, view, viewer, case):
    axial, t1, fmri = views.slices[2], viewer.layers["T1"], viewer.layers["fmri"]
    view.move_cursor((0, -20, SPOT[2]))

    def colors():
        user.settle(drawn=True)
        pixels = pixels_of(axial)
        places = (xy(axial, point).astype(int) for point in (SPOT, (-30, 30, SPOT[2])))
        return np.array([pixels[y, x] for x, y in places])

    t1.contrast_limits = 0, 400
    assert colors() == pytest.approx(np.array([[255] * 3, [64] * 3]), abs=2)
    fmri.colormap, fmri.contrast_limits, fmri.visible = "green", (0, 1), True
    assert colors() == pytest.approx(np.array([[0, 255, 0], [0, 0, 0]]), abs=2)
    fmri.opacity = 0.5
    assert colors() == pytest.approx(np.array([[128, 255, 128], [32] * 3]), abs=2)
    t1.contrast_limits, fmri.blending = (0, 800), "additive"
    assert colors() == pytest.approx(np.array([[128, 255, 128], [32] * 3]), abs=2)
    assert views.bar.images.currentText() == "T1 + fmri"
    saved = view.to_json()
    t1.visible = fmri.visible = False
    assert not colors().any()
    user.press("L")
    view.restore(saved)
    user.press("L")
    assert colors() == pytest.approx(np.array([[128, 255, 128], [32] * 3]), abs=2)
    fmri = viewer.layers["fmri"]
    assert (fmri.visible, fmri.colormap.name, fmri.opacity) == (True, "green", 0.5)
    user.choose(views.bar.images, "T1")
    assert fmri.visible and viewer.layers["T1"].contrast_limits == [0, 800]


def test_the_layers_of_the_fibers_and_the_lesion_hide_them(user, views, view, viewer, case):
    view.move_cursor(LESION)
    for name, color in (("Fibers", BLUE), ("Region", LESION_COLOR)):
        user.settle(drawn=True)
        assert len(where(views.slices[2], color))
        viewer.layers[name].visible = False
        user.settle(drawn=True)
        assert not len(where(views.slices[2], color)) and not len(where(views.view3d, color))
    user.press("S")
    user.settle(drawn=True)
    assert viewer.layers["Fibers"].visible and viewer.layers["Region"].visible


def test_each_edit_of_a_lesion_s_layer_is_a_step(user, viewer, view, case):
    (layer,) = (layer for layer in viewer.layers if isinstance(layer, Labels))
    ball, steps, places = layer.data.copy(), len(case.history), np.array([LESION, TRACT, SPOT])
    assert ball.sum() == pytest.approx(4 / 3 * np.pi * 9**3, rel=0.03)

    def holds():
        return contains(case.regions[0].shape, places).tolist()

    view.move_cursor(LESION)
    viewer.layers.selection.active, layer.mode = layer, "paint"
    user.settle(drawn=True)
    viewer.scene.camera.center = TRACT[::-1]
    places[1, 2] = layer.data_to_world(np.rint(layer.world_to_data(viewer.dims.point)))[0]
    canvas = user.app.center.canvas
    user.drag(canvas, canvas.rect().center() - QPoint(0, 8), (0, 16))
    rest(user)
    assert holds() == [True, True, False] and len(case.history) == steps + 1
    assert user.panel.distances.approaches[case.bundle("Rods").id].distance == 0
    data = layer.data.copy()  # as another plugin would
    data[tuple(np.rint(layer.world_to_data(SPOT[::-1])).astype(int))] = 5
    layer.data = data
    rest(user)
    assert holds() == [True, True, True] and len(case.history) == steps + 2
    user.press("Ctrl+Z", "Ctrl+Z")  # with napari's brush still in hand
    rest(user)
    assert np.array_equal(layer.data, ball) and len(case.history) == steps and case.can_redo
    layer.name = "Tumour"
    rest(user)
    assert case.regions[0].name == "Tumour"
    viewer.layers.remove(layer)
    rest(user)
    assert not case.regions
    user.click(user.panel.undo)
    rest(user)
    assert np.array_equal(viewer.layers["Tumour"].data, ball)


def test_napari_s_3d_mode_shows_whole_fibers_on_their_side(user, viewer, case):
    order = (0, 2, 1)  # after napari's button that transposes, which would mirror
    user.app.center.tabs.setCurrentIndex(1)
    viewer.dims.ndisplay, viewer.dims.order = 3, order
    viewer.scene.camera.angles = (70, 10, 15)
    user.settle(drawn=True)
    camera, canvas = viewer.scene.camera, user.app.center.canvas
    image = viewer.screenshot(canvas_only=True, flash=False)[..., :3].astype(int)
    center, zoom = camera.center, camera.zoom
    letters = [label.text() for label in user.app.center.letters.labels]
    axes = np.eye(3)[[2 - axis for axis in order]]
    up, sight = (np.array(v) @ axes for v in (camera.up_direction, camera.view_direction))
    unmirrored = np.array([np.cross(sight, up), -up]) * camera.zoom
    viewer.dims.ndisplay, viewer.dims.order = 2, (0, 1, 2)
    blue = np.argwhere(image[..., 2] - image[..., 0] > 90)[:, ::-1]
    ends = TRACT + np.array([[0, 0, -30], [0, 0, 30]]) - np.array(center) @ axes
    expected = ends @ unmirrored.T + (canvas.width() / 2, canvas.height() / 2)
    for point in np.linspace(*expected, 12):
        assert np.linalg.norm(blue - point, axis=1).min() < 3 * zoom
    assert ("R" in letters[1]) == (unmirrored[0, 0] > 0.4 * zoom)


def test_the_console_has_the_case(user, viewer, workspace, head):
    console = viewer.window._qt_viewer.console
    console.execute("case.rename('Rods', 'From the console')")
    user.settle()
    assert user.panel.tracts.rows[0].name == "From the console"
