import os
import subprocess
import sys
import threading

import nibabel as nib
import numpy as np
import pytest
from napari.components import ViewerModel
from PIL import Image
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QOpenGLContext
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

import fibseg
from fibseg._base.progress import report
from fibseg.io.images import load_volume
from fibseg_napari._opening import open_paths

pytestmark = pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")


def drop(widget, *paths):
    files = QMimeData()
    files.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    rest = (
        Qt.DropAction.CopyAction,
        files,
        Qt.MouseButton.LeftButton,
        Qt.KeyboardModifier.NoModifier,
    )
    QApplication.sendEvent(widget, QDragEnterEvent(QPoint(50, 50), *rest))
    QApplication.sendEvent(widget, QDropEvent(QPointF(50, 50), *rest))
    QApplication.processEvents()


def test_one_button_tracks_a_real_scan(app, user, viewer, workspace, data, tmp_path):
    files, settings = app.panel.tracking._files, app.panel.tracking._settings
    files["mask"].value = tmp_path / "of another scan.nii"
    files["dwi"].value = data / "dwi/toshiba_oblique_12dir/dwi.nii.gz"
    settings["fibers"].value = 800
    user.click(app.panel.tracking["track"].native)
    seg = workspace.segmentation
    assert len(seg.fibers) == seg.details["tracking"]["fibers"] == 800
    assert {"FA", "MD", "RA", "Colour FA", "b0", "Fibers"} <= {x.name for x in viewer.layers}
    assert app.view.picture().std() > 20
    stored = seg.images["fa"]
    workspace.keep_images(tmp_path / "maps")
    workspace.close()
    assert not stored.exists() and seg.images["fa"] == tmp_path / "maps/fa.nii.gz"
    assert np.array_equal(load_volume(seg.images["fa"]).data, workspace.volumes["fa"].data)


def test_a_task_shows_progress_off_the_gui_thread_and_can_be_cancelled(
    app, user, workspace, combs, qtbot, errors
):
    threads, outcomes = [], []

    def work():
        threads.append(threading.current_thread())
        while True:
            report("Counting", 0.5)
            threading.Event().wait(0.01)

    workspace.run("Long work", work, outcomes.append, outcomes.append)
    qtbot.waitUntil(lambda: app.panel.status.stage.text() == "Counting")
    assert not app.panel.bundles.isEnabled() and not workspace.act(lambda: combs.lock(0))
    qtbot.wait(50)
    QTest.mouseClick(user.window, Qt.MouseButton.LeftButton, pos=user.at(app.panel.status.cancel))
    user.settle()
    assert outcomes == ["Long work: cancelled"] and threads != [threading.main_thread()]
    workspace.run("Dividing", lambda: 1 / 0)
    user.settle()
    assert "ZeroDivisionError" in errors[-1] and app.panel.bundles.isEnabled()


def test_the_app_asks_for_the_space_of_a_vtk_file(app, user, workspace, data):
    for answer, sign, letters in (("LPS", -1, "RLAP"), ("RAS", 1, "RLAP")):
        asked = user.will_answer(answer)
        workspace.open_path(data / "formats/UF_left.vtk")
        user.settle()
        assert "UF_left.vtk" in asked[0]
        assert np.sign(workspace.segmentation.fibers.points[:, 0].mean()) == sign
        assert "".join(label.text() for label in app.overlay.letters) == letters
    before = workspace.segmentation
    user.will_answer("Cancel")
    workspace.open_path(data / "formats/UF_left.vtk")
    user.settle()
    assert workspace.segmentation is before


def test_bad_files_are_refused_and_the_case_stays(user, workspace, combs, data, errors, tmp_path):
    (tmp_path / "cut.fibseg").write_bytes(b"PK")
    (tmp_path / "IM0001.dcm").write_bytes(bytes(128) + b"DICM")
    nib.save(nib.Nifti1Image(np.ones((4, 4, 4, 9), "f4"), np.eye(4)), tmp_path / "alone.nii")
    causes = {
        data / "formats/dsistudio.fib.gz": "no fibers",
        tmp_path / "cut.fibseg": "cut.fibseg",
        tmp_path / "IM0001.dcm": "dcm2niix",
        tmp_path / "alone.nii": "bval",
        tmp_path / "missing.tck": "missing.tck",
    }
    for path, cause in causes.items():
        workspace.open_path(path)
        user.settle()
        assert cause in errors.pop() and workspace.segmentation is combs


def test_too_many_fibers_bring_the_offer_of_a_sample(user, workspace, phantom, monkeypatch):
    monkeypatch.setattr("fibseg.io.tractograms.limits.MAX_FIBERS", 1000)
    asked = user.will_answer("Open 150")
    workspace.open_path(phantom / "tracks.trx")
    user.settle()
    user.settle()
    assert "limit" in asked[0] and len(workspace.segmentation.fibers) == 150


def test_dropped_files_make_one_case_and_leave_with_it(app, user, viewer, workspace, phantom, data):
    drop(app.view, phantom / "t1.nii.gz", phantom / "lesion.nii.gz", phantom / "tracks.trx")
    user.settle()
    assert viewer.layers["lesion"].visible
    assert workspace.view.anatomy_role == "t1" and "fa" in workspace.segmentation.images
    contexts = []
    viewer.layers.events.removed.connect(lambda: contexts.append(QOpenGLContext.currentContext()))
    drop(app.overlay.canvas, data / "formats/tract.IFOF_R.trk", data / "formats/tract.SLF1_R.tck")
    user.settle()
    assert len(workspace.segmentation.fibers) == 14 + 13
    assert not workspace.volumes and "T1" not in viewer.layers
    assert not viewer.layers["lesion"].visible
    assert set(contexts) == {app.overlay.canvas.context()}


def test_fibers_that_miss_the_anatomy_bring_a_warning(app, user, workspace, phantom, tmp_path):
    fibseg.save_fibers([np.array([(500, 0, 0), (500, 9, 0.0)])], tmp_path / "far.tck")
    open_paths(workspace, [tmp_path / "far.tck", phantom / "t1.nii.gz"])
    user.settle()
    assert "miss" in app.panel.warnings.text() and len(workspace.segmentation.warnings) == 1
    workspace.open_path(phantom / "fa.nii.gz")
    user.settle()
    assert "miss fa.nii.gz" in app.panel.warnings.text()


def test_napari_opens_and_saves_through_the_plugin(viewer, workspace, settle, phantom, tmp_path):
    viewer.open(phantom / "tracks.trx", plugin=None)
    settle()
    settle()
    seg = workspace.segmentation
    assert {"Fiber bundles (fibseg)", "3D view (fibseg)"} <= set(viewer.window.dock_widgets)
    seg.rename(1, "CST")
    viewer.layers["Fibers"].save(str(tmp_path / "out.trx"))
    saved = fibseg.load_fibers(tmp_path / "out.trx")
    assert np.allclose(saved.points, seg.fibers.points)
    assert np.array_equal(saved.groups["CST"], seg.bundles[1].fibers)
    viewer.layers["FA"].save(str(tmp_path / "out.nii.gz"), plugin="fibseg")
    ours, theirs = (
        nib.as_closest_canonical(nib.load(path))
        for path in (tmp_path / "out.nii.gz", phantom / "fa.nii.gz")
    )
    assert np.allclose(ours.affine, theirs.affine)
    assert np.allclose(ours.get_fdata(), theirs.get_fdata())
    workspace.guards.clear()
    viewer.open_sample("fibseg", "bundles")
    settle()
    assert "dipy" in workspace.segmentation.name


def test_without_a_window_the_reader_gives_plain_layers(phantom, monkeypatch):
    monkeypatch.setattr("napari.current_viewer", lambda: None)
    model = ViewerModel()
    (image,) = model.open(phantom / "fa.nii.gz", plugin="fibseg")
    (fibers,) = model.open(phantom / "tracks.trx", plugin="fibseg")
    voxels = np.rint([image.world_to_data(point) for point in fibers.data[::50, 0]]).astype(int)
    assert np.median(image.data[tuple(voxels.T)]) > 0.5


def test_a_guard_can_keep_the_case_and_the_window(app, user, workspace, combs, phantom):
    workspace.guards.append(lambda: False)
    workspace.open_path(phantom / "tracks.trx")
    app.window.close()
    user.settle()
    assert workspace.segmentation is combs and app.window.isVisible()


def test_closed_docks_open_again_as_they_were(app, user, viewer, combs):
    for name in ("Fiber bundles (fibseg)", "3D view (fibseg)"):
        viewer.window.remove_dock_widget(viewer.window.dock_widgets[name])
    user.settle()
    viewer.window.add_plugin_dock_widget("fibseg", "Fiber bundles")
    user.settle()
    user.click_fiber(30)
    assert "fiber 30" in app.panel.correct.prompt.text() and app.panel.isVisible()


@pytest.mark.skipif(sys.platform == "linux" and "DISPLAY" not in os.environ, reason="no display")
def test_view_saves_a_screenshot_with_the_bundles_drawn(phantom, tmp_path):
    homes = {f"XDG_{kind}_HOME": str(tmp_path) for kind in ("CONFIG", "DATA", "STATE")}
    command = ["fibseg", "view", phantom / "tracks.trx", "--screenshot", tmp_path / "a.png"]
    done = subprocess.run([sys.executable, "-m", *command], env=os.environ | homes, timeout=300)
    pixels = np.asarray(Image.open(tmp_path / "a.png").convert("RGB"))
    middle = pixels[:, pixels.shape[1] // 3 : 2 * pixels.shape[1] // 3]
    assert done.returncode == 0 and (np.ptp(middle, axis=-1) > 90).mean() > 0.03


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_view_says_what_is_missing(cli, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    outcomes = {"no such file": cli("view", "absent.trk"), "no display": cli("view")}
    monkeypatch.setattr("fibseg.cli.view.find_spec", lambda name: None)
    for cause, outcome in (outcomes | {"pip install": cli("view")}).items():
        assert (outcome.status, outcome.err.count("\n")) == (2, 1) and cause in outcome.err
