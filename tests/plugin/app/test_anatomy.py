"""Sides and places, on the phantom: only its right has a lesion, only its left an arcuate."""

import numpy as np
import pytest
from nibabel.orientations import apply_orientation, inv_ornt_aff
from qtpy.QtCore import QPoint, Qt
from scipy.spatial.transform import Rotation

from fibseg import Region, Volume
from fibseg.io.images import load_volume, save_volume
from fibseg_napari._layers import layer_volume


def center_of(mask):
    return mask.grid.to_world(np.argwhere(mask.data)).mean(axis=0)


def rigid(degrees, shift):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    matrix[:3, 3] = shift
    return matrix


def magenta_on_canvas(app):
    """Where napari really paints the marked layer."""
    image = app.viewer.screenshot(canvas_only=True, flash=False).astype(int)
    rows, columns = np.nonzero((image[..., [0, 2]].min(-1) > 200) & (image[..., 1] < 60))
    return QPoint(round(columns.mean()), round(rows.mean()))


def letter_nearest(app, point, among):
    letters = app.overlay.letters[among]
    return min(letters, key=lambda x: (x.geometry().center() - point).manhattanLength()).text()


@pytest.fixture
def opened(app, user, workspace, phantom):
    workspace.open_path(phantom / "tracks.trx")
    user.click(app.view, QPoint(5, 80))


@pytest.mark.usefixtures("opened")
@pytest.mark.parametrize("storage", ["sagittal", "oblique"])
def test_the_lesion_is_on_the_side_lettered_r(
    app, user, viewer, workspace, phantom, lesion_center, storage, tmp_path
):
    mask = load_volume(phantom / "lesion.nii.gz")
    if storage == "sagittal":
        turn = np.array([[2, -1], [0, -1], [1, 1]])
        affine = mask.affine @ inv_ornt_aff(turn, mask.grid.shape)
        mask = Volume(apply_orientation(mask.data, turn), affine)
    else:
        tilted = Volume(mask.data, rigid((20, 15, 25), 0) @ mask.affine)
        mask = mask.resampled(tilted.grid, order=0)
    save_volume(mask, tmp_path / "mask.nii")
    workspace.open_path(tmp_path / "mask.nii")
    user.settle()
    viewer.layers["mask"].colormap = {None: "transparent", 1: "magenta"}
    viewer.layers["mask"].opacity = 1
    app.slices.set_draws_fibers(False)
    canvas = app.overlay.canvas
    for radiological in (True, False):
        app.slices.set_radiological(radiological)
        for key in "ZY":
            workspace.view.move_cursor(lesion_center)
            user.press(key)
            spot = magenta_on_canvas(app)
            assert letter_nearest(app, spot, slice(2)) == "R"
            assert (spot.x() < canvas.width() / 2) == radiological
            workspace.view.move_cursor(lesion_center * (-1, 1, 1))
            user.click(canvas, spot)
            assert np.allclose(workspace.view.cursor, lesion_center, atol=2)
    viewer.dims.transpose()  # napari's own button
    user.settle()
    assert letter_nearest(app, magenta_on_canvas(app), slice(2, 4)) == "R"


@pytest.mark.usefixtures("opened")
def test_slices_fibers_and_the_3d_view_share_one_cursor(
    app, user, viewer, workspace, lesion_center
):
    user.press("5")
    step = viewer.dims.range[0].step
    nearest = lesion_center[2] - (lesion_center[2] - viewer.dims.range[0].start) % step
    for height in (nearest, nearest + step):
        viewer.dims.set_point(0, height)  # the slider
        user.settle()
        assert (
            workspace.view.cursor[2] == pytest.approx(height) and viewer.dims.range[0].step == step
        )
        layer = viewer.layers["Fibers"]
        drawn = (layer.data[:, 0] * layer.scale)[:, ::-1]
        assert np.allclose(drawn[:, 2], height)
        assert drawn[:, 0].min() < -40 < drawn[:, 0].max() < 40  # the arcuate
        assert np.median(workspace.volumes["fa"].sample(drawn)) > 0.4
    layer.visible = False
    workspace.view.hide([None, *(bundle.id for bundle in workspace.segmentation.bundles)])
    user.settle()
    layer.visible = True
    user.settle()
    assert not len(layer.data)
    workspace.open_path(workspace.source.with_name("t1.nii.gz"))
    app.view.set_planes(frozenset({2}))
    user.settle()
    image = app.view.grab().toImage()
    right, left = (app.view.pixel_of(lesion_center * (s, 1, 1)).toPoint() for s in (1, -1))
    assert (
        right.x() > left.x() and image.pixelColor(right).red() < image.pixelColor(left).red() - 50
    )
    user.click(app.view, right, button=Qt.MouseButton.RightButton)
    assert np.allclose(workspace.view.cursor, (*lesion_center[:2], height), atol=0.7)
    assert np.allclose(viewer.dims.point[::-1], workspace.view.cursor, atol=step / 2 + 0.01)


@pytest.mark.usefixtures("opened")
def test_a_t1_is_aligned_with_its_masks(
    app, user, viewer, workspace, phantom, lesion_center, tmp_path
):
    moved = rigid((6, -4, 8), (7, -5, 6))
    for name in ("t1", "lesion"):
        volume = load_volume(phantom / f"{name}.nii.gz")
        save_volume(Volume(volume.data, moved @ volume.affine), tmp_path / f"{name}.nii")
        workspace.open_path(tmp_path / f"{name}.nii")
    user.settle()
    seg = workspace.segmentation
    seg.regions = [Region(load_volume(tmp_path / "lesion.nii"), role="lesion")]
    assert np.linalg.norm(center_of(seg.regions[0].shape) - lesion_center) > 5
    user.unfold("Anatomy")
    user.click(app.panel.anatomy.align)
    assert "b0 edges" in viewer.layers
    workspace.open_path(tmp_path / "lesion.nii")  # a mask that comes later
    user.settle()
    layers = [layer_volume(viewer.layers[name]) for name in ("lesion", "lesion [1]")]
    for mask in (seg.regions[0].shape, *layers):
        assert np.linalg.norm(center_of(mask) - lesion_center) < 1.5
    assert np.allclose(load_volume(seg.images["t1"]).affine, workspace.anatomy.affine, atol=1e-3)
