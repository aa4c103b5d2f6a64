"""Files of every kind, the questions that they bring, and the ways into the app."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from napari.components import ViewerModel
from npe2 import PluginManifest
from PIL import Image
from qtpy.QtTest import QTest

import fibseg
import fibseg_napari
from fibseg._base.progress import report
from fibseg.io import images, tractograms
from fibseg_napari.editing.edits import edit
from fibseg_napari.files.opening import open_paths
from tests.plugin.user import LEFT

pytestmark = pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")


@pytest.mark.pyqt6
def test_the_window_is_of_the_qt_that_was_asked_for(app):
    wanted = os.environ.get("PYTEST_QT_API", "pyside6")
    roots = {kind.__module__.split(".")[0].lower() for kind in type(app.window).__mro__}
    assert roots & {"pyside6", "pyqt6"} == {wanted}


def test_napari_offers_the_reader_for_every_format():
    manifest = PluginManifest.from_file(Path(fibseg_napari.__file__).with_name("napari.yaml"))
    (reader,) = manifest.contributions.readers
    suffixes = (*images.SUFFIXES, *tractograms.SUFFIXES, ".fibseg", ".zip")
    assert {f"*{suffix}" for suffix in suffixes} <= set(reader.filename_patterns)


def test_the_empty_window_says_what_to_drop(app, user, phantom):
    assert app.welcome.isVisible() and "DICOM folder or zip" in app.welcome.heading.text()
    user.drop(phantom / "t1.nii.gz", on=app.welcome)
    assert not app.welcome.isVisible() and list(app.workspace.volumes) == ["t1"]
    user.drop(phantom / "tracks.trx")
    assert app.workspace.segmentation.images["t1"] == phantom / "t1.nii.gz"


@pytest.mark.pyqt6
def test_a_task_shows_progress_off_the_gui_thread_and_can_be_cancelled(
    user, workspace, combs, qtbot, errors
):
    threads, outcomes, status = [], [], user.panel.status

    def work():
        threads.append(threading.current_thread())
        while True:
            report("Counting", 0.5)
            threading.Event().wait(0.01)

    workspace.run("Long work", work, outcomes.append, outcomes.append)
    qtbot.waitUntil(lambda: status.cancel.isVisible() and status.stage.text() == "Counting")
    edit(workspace, lambda case: case.lock(0))
    assert not user.panel.page("Tracts").isEnabled() and "Wait" in errors.pop()
    qtbot.wait(50)
    QTest.mouseClick(user.window, LEFT, pos=user.at(status.cancel))
    user.settle()
    assert outcomes == ["Long work: cancelled"] and not combs.history
    edit(workspace, lambda case: threads.append(threading.current_thread()) or 1 / 0)
    user.settle()
    assert "ZeroDivisionError" in errors[-1] and user.panel.page("Tracts").isEnabled()
    assert len(threads) == 2 and threading.main_thread() not in threads


@pytest.mark.pyqt6
def test_the_app_asks_for_the_space_of_a_vtk_file(user, workspace, data):
    for answer, sign, sides_known in (("LPS", -1, True), ("RAS", 1, True), ("not know", 1, False)):
        asked = user.will_answer(answer)
        user.drop(data / "formats/UF_left.vtk")
        fibers = workspace.segmentation.fibers
        assert "UF_left.vtk" in asked[0] and fibers.sides_known == sides_known
        assert np.sign(fibers.points[:, 0].mean()) == sign
    before = workspace.segmentation
    user.will_answer("Cancel")
    user.drop(data / "formats/UF_left.vtk")
    assert workspace.segmentation is before


def test_bad_files_are_refused_and_the_case_stays(user, workspace, combs, data, errors, tmp_path):
    (tmp_path / "cut.fibseg").write_bytes(b"PK")
    (tmp_path / "IM0001.dcm").write_bytes(bytes(128) + b"DICM")
    (tmp_path / "empty").mkdir()
    nib.save(nib.Nifti1Image(np.ones((4, 4, 4, 9), "f4"), np.eye(4)), tmp_path / "alone.nii")
    causes = {
        data / "formats/dsistudio.fib.gz": "no fibers",
        tmp_path / "cut.fibseg": "cut.fibseg",
        tmp_path / "IM0001.dcm": "DICOM",
        tmp_path / "empty": "no readable DICOM",
        tmp_path / "alone.nii": "bval",
        tmp_path / "missing.tck": "missing.tck",
    }
    for path, cause in causes.items():
        open_paths(workspace, [path])
        user.settle()
        assert cause in errors.pop() and workspace.segmentation is combs


def test_too_many_fibers_bring_the_offer_of_a_sample(user, workspace, phantom, monkeypatch):
    monkeypatch.setattr("fibseg.io.tractograms.limits.MAX_FIBERS", 1000)
    asked = user.will_answer("150")
    user.drop(phantom / "tracks.trx")
    assert "limit" in asked[0] and len(workspace.segmentation.fibers) == 150


def test_dropped_files_make_one_case_and_leave_with_it(user, workspace, phantom, data):
    user.will_answer("A lesion")
    user.drop(phantom / "lesion.nii.gz", phantom / "t1.nii.gz", phantom / "tracks.trx")
    case = workspace.segmentation
    assert workspace.view.anatomy_role == "t1" and workspace.view.check == "edges"
    assert "fa" in case.images and case.alignments["t1"].fitted and len(case.regions) == 1
    user.drop(data / "formats/tract.IFOF_R.trk", data / "formats/tract.SLF1_R.tck")
    case = workspace.segmentation
    assert not workspace.volumes and not case.regions and not case.tracts
    user.click(user.go_to("Tracts").groups)
    assert {t.name: len(t.fibers) for t in case.tracts} == {"tract.IFOF_R": 14, "tract.SLF1_R": 13}


def test_fibers_that_miss_the_anatomy_bring_a_warning(user, workspace, phantom, tmp_path):
    fibseg.save_fibers([np.array([(500, 0, 0), (500, 9, 0.0)])], tmp_path / "far.tck")
    user.drop(tmp_path / "far.tck", phantom / "t1.nii.gz")
    assert "miss the image 't1'" in user.go_to("Warnings").text.text()
    user.drop(phantom / "fa.nii.gz")
    assert "miss the image 'fa'" in user.reads()


def test_napari_opens_and_saves_through_the_plugin(app, user, viewer, workspace, phantom, tmp_path):
    viewer.open(phantom / "tracks.trx", plugin=None)
    user.settle()
    seg = workspace.segmentation
    seg.rename(1, "CST")
    app.center.show_layers(True)
    user.settle(drawn=True)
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
    viewer.open_sample("fibseg", "bundles")
    user.settle()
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
    user.drop(phantom / "tracks.trx")
    app.window.close()
    user.settle()
    assert workspace.segmentation is combs and app.window.isVisible()


@pytest.mark.pyqt6
def test_the_closed_panel_opens_again_as_it_was(app, user, viewer, combs):
    page = user.go_to("Correct")
    viewer.window.remove_dock_widget(viewer.window.dock_widgets["Fiber bundles (fibseg)"])
    user.settle()
    viewer.window.add_plugin_dock_widget("fibseg", "Fiber bundles")
    user.click_fiber(30)
    assert "among the outliers" in page.clicks.prompt.text() and page.isVisible()


def test_view_saves_a_screenshot_with_the_bundles_drawn(app, phantom, tmp_path):
    command = ["fibseg", "view", phantom / "tracks.trx", "--screenshot", tmp_path / "a.png"]
    done = subprocess.run([sys.executable, "-m", *command], timeout=900)
    pixels = np.asarray(Image.open(tmp_path / "a.png").convert("RGB"))
    middle = pixels[:, pixels.shape[1] // 3 : 2 * pixels.shape[1] // 3]
    assert done.returncode == 0 and (np.ptp(middle, axis=-1) > 90).mean() > 0.03


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_view_says_what_is_missing(cli, monkeypatch):
    outcomes = {"no such file": cli("view", "absent.trk")}
    if os.environ.get("DISPLAY"):
        monkeypatch.setenv("QT_XCB_GL_INTEGRATION", "none")
        monkeypatch.setattr("fibseg.render.pictures.opengl_works", lambda: True)
        outcomes["Qt has no OpenGL"] = cli("view")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    outcomes["no display"] = cli("view")
    monkeypatch.setattr("fibseg.cli.view.find_spec", lambda name: None)
    for cause, outcome in (outcomes | {"pip install": cli("view")}).items():
        assert (outcome.status, outcome.err.count("\n")) == (2, 1) and cause in outcome.err
