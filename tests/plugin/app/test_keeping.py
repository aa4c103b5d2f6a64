"""Saving, autosave, recovery, and the question before closing."""

import subprocess
import sys
import threading

import pytest
from qtpy.QtCore import QPoint
from qtpy.QtWidgets import QApplication

import fibseg
from fibseg.case import Segmentation
from fibseg_napari.files.autosave import Autosave, take_origin
from fibseg_napari.files.saving import CaseSaver
from fibseg_napari.state.workspace import Workspace
from fibseg_samples.tiny import ramp
from tests.scans import write_scan

# A window's worth of work, which stops for ever in the middle of writing a case.
DOOMED = """
import sys, threading
from pathlib import Path
import numpy as np
from qtpy.QtCore import QCoreApplication
import fibseg
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.files.saving import CaseSaver

application, workspace, path = QCoreApplication([]), Workspace(None), Path(sys.argv[1])
saver, seg = CaseSaver.of(workspace), fibseg.Segmentation.load(path)
workspace.open_segmentation(seg, source=path)
seg.add_image(seg.image("fa"), role="unsaved")
seg.rename(0, "Autosaved")
while saver.writer.busy:
    application.processEvents()

def half(stream, array, **_):
    stream.write(array.tobytes()[:100])
    print("writing", flush=True)
    threading.Event().wait()

np.save = half
seg.remove_image("unsaved")
seg.rename(0, "Too late")
seg.save(path)
"""


@pytest.fixture
def saver(app, workspace, user):
    saver = app.panel.saver
    workspace.guards.append(saver._may_lose)
    return saver


def copied(saver, qtbot):
    qtbot.waitUntil(lambda: not saver.writer.busy, timeout=60_000)
    return saver.autosave and fibseg.Segmentation.load(saver.autosave.file)


def abandoned():
    found = list(Autosave.abandoned())
    for autosave in found:
        autosave.release()
    return found


def test_save_asks_for_a_name_once_and_the_case_reopens_as_it_was_left(
    app, saver, user, workspace, tmp_path, qtbot
):
    workspace.tracking_options = {"fibers": 30, "min_length": 10}
    user.drop(write_scan(tmp_path / "scan"))
    user.will_choose_file(tmp_path / "visit.2")
    user.click(app.panel.save)
    workspace.segmentation.rename(0, "Second")
    user.go_to("Correct")
    user.click_row("Second")
    user.settle(drawn=True)
    user.drag(app.views.view3d, QPoint(60, 60), (50, 20))
    user.press("I", "T")
    assert saver.unsaved
    left = workspace.view.to_json()
    user.press("Ctrl+S")
    assert not saver.unsaved and copied(saver, qtbot) is None
    workspace.open_segmentation(None)
    workspace.view.style = "lines"
    user.drop(tmp_path / "visit.2.fibseg")
    user.settle(drawn=True)
    assert workspace.view.to_json() == left and app.panel.shown == "Correct"
    assert app.panel.review.in_hand.name == "Second"
    assert workspace.segmentation.images["fa"].parent == tmp_path / "visit.2_images"


def test_clicks_go_on_while_autosave_writes(saver, combs, user, qtbot, monkeypatch):
    disk, save = threading.Event(), Segmentation.save
    monkeypatch.setattr(Segmentation, "save", lambda *a: disk.wait(60) and save(*a))
    for a, b in ((0, 15), (25, 30)):
        user.click_fiber(a)
        user.click_fiber(b)
        user.press("M")
    assert len(combs.links) == 2 and saver.writer.busy
    disk.set()
    assert copied(saver, qtbot).links == combs.links
    assert not abandoned()  # its window lives
    user.press("Ctrl+Z", "Ctrl+Z")
    assert not saver.unsaved and copied(saver, qtbot) is None


def test_a_failing_autosave_is_said(saver, combs, qtbot, errors, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr("fibseg_napari.files.autosave._root", lambda: tmp_path / "file/below")
    combs.must_link(0, 15)
    qtbot.waitUntil(lambda: bool(errors))
    assert errors[0].startswith("Autosave failed, so save the case yourself")


@pytest.mark.pyqt6
def test_closing_asks_about_unsaved_work(app, saver, combs, user, workspace, tmp_path, errors):
    assert workspace.may_discard()
    combs.must_link(0, 15)
    asked = user.will_answer("Cancel")
    app.window.close()
    assert asked and app.window.isVisible() and not workspace.closed

    saver.path = tmp_path / "file/case.fibseg"
    (tmp_path / "file").touch()
    user.will_answer("Save")
    app.window.close()
    assert app.window.isVisible() and "cannot write there" in errors[0]

    saver.path = tmp_path / "case.fibseg"
    user.will_answer("Save")
    assert workspace.may_discard() and fibseg.Segmentation.load(saver.path).links == combs.links


@pytest.mark.usefixtures("own_window")
@pytest.mark.parametrize("discarded", ["by the menu", "by the close button", None])
def test_work_waits_for_the_next_window_unless_it_was_given_up(
    app, saver, combs, user, workspace, qtbot, discarded
):
    combs.must_link(0, 15)
    if discarded:
        user.will_answer("Discard")
        user.will_handle(lambda dialog: pytest.fail("napari asked a second time"))
        if discarded == "by the menu":
            app.window.close(confirm_need=True)
        else:
            user.window.close()
        qtbot.waitUntil(lambda: workspace.closed)
        user.timers.pop().stop()
    workspace.close()
    left = [fibseg.Segmentation.load(found.file).links for found in abandoned()]
    assert left == ([] if discarded else [combs.links])


def test_a_kill_in_the_middle_of_a_save_loses_nothing_that_was_written(
    app, saver, combs, user, workspace, tmp_path, qtbot
):
    path = tmp_path / "case.fibseg"
    combs.add_image(ramp(), role="fa")
    combs.name = "Patient <7>"
    combs.copy().save(path)
    saved = path.read_bytes()
    with subprocess.Popen([sys.executable, "-c", DOOMED, path], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().startswith(b"writing")
            assert not abandoned()
        finally:
            process.kill()
    assert path.read_bytes() == saved

    workspace.open_segmentation(None)
    new_window = Workspace(None)
    for answer, offer in (
        ("Later", lambda: CaseSaver(new_window)),
        ("Recover", saver.offer_recovery),
    ):
        asked = user.will_answer(answer)
        offer()
        qtbot.waitUntil(lambda asked=asked: bool(asked) and not QApplication.activeModalWidget())
        assert "Patient <7>" in asked[0]
    user.settle()
    assert workspace.segmentation.bundles[0].name == "Autosaved"
    assert saver.unsaved and saver.path == path
    user.click(app.panel.save)
    assert copied(saver, qtbot) is None and not abandoned()
    saved = fibseg.Segmentation.load(path)
    assert saved.history == ["Rename Bundle 0 to 'Autosaved'"] and "unsaved" in saved.image_roles


def test_a_case_that_someone_else_has_saved_is_saved_under_another_name(
    saver, user, workspace, combs, tmp_path, qtbot
):
    combs.save(path := tmp_path / "case.fibseg")
    workspace.guards.clear()
    user.drop(path)
    workspace.segmentation.rename(0, "Mine")
    theirs = Segmentation.load(path)
    theirs.rename(0, "Theirs")
    theirs.save(path)
    user.settle()
    recovered = copied(saver, qtbot)  # as after a crash
    with pytest.raises(fibseg.InputError, match="someone else"):
        recovered.save(take_origin(recovered))
    asked = user.will_answer("Save as")
    user.will_handle(lambda dialog: dialog.accept())
    user.press("Ctrl+S")
    assert "Someone else" in asked[0] and saver.path.name == "case (2).fibseg"
    assert [Segmentation.load(p).tracts[0].name for p in (path, saver.path)] == ["Theirs", "Mine"]
