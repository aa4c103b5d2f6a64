"""Scans and DICOM studies. What Python says of a faulty scan, the app says too, or asks."""

import json
import shutil
import threading

import nibabel as nib
import numpy as np
import pandas as pd
import pydicom
import pytest
from qtpy.QtTest import QTest

import fibseg
from fibseg.pipeline.recipe import values_like_controls
from fibseg.tracts.atlas import files
from tests.dicom_forms import Orthanc, free_port
from tests.plugin.user import LEFT
from tests.scans import BVALS, BVECS, signal, write_scan

pytestmark = pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")

FEW = {"fibers": 30, "min_length": 10}


def test_a_scan_that_gives_no_tensor_is_refused(user, workspace, combs, errors, tmp_path):
    scans = {
        "b0": {"bvals": BVALS[1:], "bvecs": BVECS[1:]},
        "5 independent": {"bvals": BVALS[:11], "bvecs": np.vstack([BVECS[:6], -BVECS[1:6]])},
        "12 volumes, 13 b-values": {"data": signal()[..., :12]},
    }
    for number, (cause, scan) in enumerate(scans.items()):
        user.drop(write_scan(tmp_path / str(number), **scan))
        assert cause in errors.pop() and workspace.segmentation is combs


def test_a_scan_s_warnings_and_quality_are_shown_and_leave_with_it(user, workspace, tmp_path):
    workspace.tracking_options = FEW
    trace = {"bvals": np.r_[BVALS, 1000], "bvecs": BVECS[[*range(13), 0]]}
    path = write_scan(tmp_path / "a", data=signal()[..., [*range(13), 1]], **trace)
    user.drop(path)
    python = fibseg.track(path, **FEW)
    assert python.warnings and set(python.warnings) <= set(user.panel.warnings.messages)
    assert "trace" in user.go_to("Warnings").text.text()
    assert python.quality.text in user.go_to("Open").quality.text()
    user.drop(write_scan(tmp_path / "b"))
    assert "trace" not in user.go_to("Warnings").text.text()


def test_a_real_scan_is_tracked_and_its_flipped_table_is_fixed(
    app, user, workspace, data, tmp_path
):
    path, bvec = data / "dwi/toshiba_oblique_12dir/dwi.nii.gz", tmp_path / "wrong.bvec"
    np.savetxt(bvec, np.loadtxt(path.with_name("dwi.bvec")).T * [1, -1, 1])
    workspace.tracking_options = options = {"fibers": 800, "correct_motion": False}
    user.drop(path, bvec)
    case = workspace.segmentation
    assert len(case.fibers) == case.provenance.tracking["fibers"] == 800
    assert {"fa", "md", "ra", "color_fa", "b0"} <= set(workspace.volumes)
    assert "flip y" in user.go_to("Warnings").text.text()
    user.settle(drawn=True)
    assert app.views.picture().std() > 20
    true = fibseg.track(path, **options).maps["tensor"].data
    np.testing.assert_allclose(case.image("tensor").data, true, atol=1e-8)


def test_with_nothing_to_track_the_maps_open_with_the_cause(user, workspace, tmp_path):
    workspace.tracking_options = {"fa_stop": 0.9}
    user.drop(write_scan(tmp_path))
    assert "o fibers could be tracked" in user.reads() and "fa" in workspace.volumes


@pytest.mark.pyqt6
def test_a_missing_fact_is_asked_and_the_options_hold(user, workspace, tmp_path, errors):
    path = write_scan(tmp_path)
    nib.save(nib.Nifti1Image(signal(), None), path)
    with pytest.raises(fibseg.InputError) as stop:
        fibseg.track(path, **FEW)
    label, answer = next(iter(stop.value.answers.items()))
    page = user.go_to("Open")
    user.click(page.options)
    page.tracking._files["mask"].value = tmp_path / "of another scan.nii"
    page.tracking._files["dwi"].value = path
    for name, value in FEW.items():
        page.tracking._settings[name].value = value
    page.tracking._settings["trust_header"].value = True
    asked = user.will_answer(label)
    QTest.mouseClick(page.tracking["track"].native, LEFT)
    user.settle()
    assert stop.value.question in asked[0] and not errors
    assert workspace.segmentation.provenance.tracking.items() >= (answer | FEW).items()
    assert workspace.segmentation.provenance.tracking["trust_header"]
    assert workspace.tracking_options == FEW  # the next scan is checked again


def test_without_the_atlas_the_app_says_so_and_installs_it_from_a_folder(
    user, workspace, data, errors, tmp_path, monkeypatch
):
    workspace.tracking_options = dict(FEW)
    user.drop(write_scan(tmp_path / "scan"))
    page = user.go_to("Tracts")
    assert "no atlas" in page.atlas.text.text() and workspace.segmentation.bundles
    monkeypatch.setattr(files, "ADDRESS", f"http://127.0.0.1:{free_port()}/")
    user.click(page.atlas.download)
    assert "could not be reached" in errors.pop()
    user.will_choose_file(data / "atlas")
    user.click(page.atlas.install)
    assert files.atlas_path() and page.find.isVisible()
    assert "Fang-Cheng Yeh" in user.go_to("Open").atlas.text.text()


@pytest.fixture(scope="module")
def samples():
    """The sample's case, once a test has opened it."""
    return []


def open_sample(user):
    user.app.workspace.tracking_options = {"fibers": 500, "correct_motion": False}
    user.click(user.go_to("Open").sample)
    return user.app.workspace.segmentation


def test_the_sample_opens_with_its_tracts_as_they_arrive(app, user, workspace, errors, samples):
    seen = []

    def look(_):
        seen.append((workspace.segmentation, len(app.panel.tracts.rows), workspace.view.arrivals))

    workspace.tract_found.connect(look)
    case, view = open_sample(user), workspace.view
    workspace.tract_found.disconnect(look)
    samples.append(case.copy())
    assert [row[:2] for row in seen] == [(None, n + 1) for n in range(len(case.tracts))]
    assert len(seen[-1][2]) == len(case.tracts) >= 12 and not view.arrivals and not errors
    assert {tract.status for tract in case.tracts} == {"found"} and len(case.regions) == 1
    assert view.alone == {tract.id for tract in case.tracts} and app.panel.shown == "Tracts"
    user.click(app.panel.page("Tracts").checks["atlas"])
    assert view.check == "atlas"

    before, page = len(case.fibers), user.go_to("Correct")
    user.click(page.tabs["Track more"])
    page.track_more.fibers.setValue(20)
    case.regions = [*case.regions, fibseg.Region(fibseg.Sphere((-25, -9, 6), 5), role="off")]
    user.click(page.track_more.track)
    assert "CSD" in page.track_more.way.currentText() and len(case.fibers) == before + 20


def test_the_tracts_beside_a_finished_lesion_are_sought_again_while_the_user_goes_on(
    user, workspace, samples, tmp_path, errors, monkeypatch, qtbot
):
    workspace.open_segmentation(case := (samples[0] if samples else open_sample(user)).copy())
    name, steps, searches = "Corticospinal tract left", len(case.history), []
    before, go_on, search = case.bundle(name).fibers, threading.Event(), type(case).search_again

    def held_search(copy):
        searches.append(copy)
        go_on.wait()
        return search(copy)

    monkeypatch.setattr(type(case), "search_again", held_search)
    place = np.median(case.fibers.take(before).points, axis=0) + np.array([-10, 0, 20])
    page, axial = user.go_to("Lesion"), user.app.views.slices[2]
    workspace.view.move_cursor(place)
    user.click(page.maker.paint)
    user.settle(drawn=True)
    user.drag(axial, axial.pixel_of(place), (0, 5))
    assert case.awaits_search and not searches  # it is not finished yet
    page.maker.paint.click()
    qtbot.waitUntil(lambda: bool(searches))
    user.panel.saver.path = tmp_path / "case.fibseg"
    user.panel.save.click()
    assert user.panel.status.cancel.isVisible() and user.panel.undo.isEnabled()
    assert not workspace.busy and not user.panel.saver.path.exists()
    go_on.set()
    user.settle()
    saved = fibseg.Segmentation.load(user.panel.saver.path)
    assert not saved.awaits_search and len(saved.history) == steps + 1
    assert saved.bundle(name).fibers.min() > before.max() and len(searches) == 1 and not errors
    user.click(user.panel.undo)
    assert np.array_equal(case.bundle(name).fibers, before) and len(case.regions) == 1


def write_controls(case, folder):
    """A study of twelve people like the case, but with a higher FA at positions 40 to 59."""
    fibseg.export(case, folder, what="tables")
    own, random = pd.read_csv(folder / "profiles.csv"), np.random.default_rng(0)
    higher = own.fa_mean + 0.3 * own.position.between(40, 59)
    people = [
        own.assign(scan=f"s{n}", subject=f"s{n}", usable=1, group="AB"[n > 10]).assign(
            status="found", age=30 + n, fa_mean=higher + random.normal(0, 0.01, len(own))
        )
        for n in range(12)
    ]
    pd.concat(people).to_csv(folder / "profiles.csv", index=False)
    known = case.provenance
    made = {"quality": known.quality, "atlas": known.atlas, "release": known.release}
    made["like_controls"] = values_like_controls(known.tracking)
    study = {"participants": ["group", "age"], "scans": {f"s{n}": made for n in range(12)}}
    study["versions"] = {"fibseg": known.release}
    (folder / "provenance.json").write_text(json.dumps(study))


def test_a_profile_is_drawn_over_the_controls_band(user, workspace, samples, tmp_path, errors):
    workspace.open_segmentation(case := samples[0] if samples else open_sample(user))
    write_controls(case, tmp_path / "study")
    page = user.go_to("Measures")
    user.click_row("Corticospinal tract left")
    for group in "BA":
        user.will_choose_file(tmp_path / "study")
        user.will_answer(f"group {group}")
        if case.provenance.age is None:
            user.will_handle(lambda dialog: (dialog.setTextValue("35,5"), dialog.accept()))
        user.click(page.compare)
    assert "a band needs 10" in errors.pop() and not errors
    assert "below the controls" in page.key.text() and "11 controls" in page.key.text()
    assert "a person of 35.5" in page.key.toolTip()
    (marked,) = page.axes.patches
    assert (marked.get_x(), marked.get_width()) == pytest.approx((40, 20), abs=1)


def test_one_click_confirms_a_doubtful_tract(user, combs):
    from fibseg.tracts.atlas import Finding

    found = [
        Finding("A", "Arcuate", "#008080", "doubtful", 0.6, "It is thin.", members=np.arange(12)),
        Finding("B", "Bygone", "#808000", "missing", 0.0, "It lies outside the field of view."),
    ]
    combs.add_findings(found, "Find", lock=False)
    page = user.go_to("Tracts")
    user.click_row("Bygone")
    assert "outside the field" in page.about.text() and not page.confirm.isVisible()
    user.click_row("Arcuate")
    assert page.tally.text() == "1 doubtful · 1 missing" and not combs.bundles[0].name
    user.click(page.confirm)
    assert combs.bundles[0].name == "Arcuate" and not page.confirm.isVisible()


def test_the_list_proposes_a_scans_parts(app, user, workspace, data, errors):
    workspace.tracking_options, plans = {"fibers": 100}, []

    def accept(dialog):
        plans.append(dialog.plan.text())
        QTest.mouseClick(dialog.go, LEFT)

    user.will_handle(accept)
    user.drop(data / "faults/dicom/b0_apart.zip")
    assert plans[0].startswith("Series 303 and 302 are tracked as one scan.")
    assert workspace.segmentation.provenance.quality["volumes"] == 16 and not errors


def test_a_dicom_study_goes_in_and_comes_out(app, user, viewer, workspace, data, tmp_path, errors):
    workspace.tracking_options = {"fibers": 300, "correct_motion": False}
    study, listed = shutil.copy(data / "dicom/siemens_mosaic.zip", tmp_path), []

    def accept(dialog):
        listed.append((dialog.keys_for("scan"), dialog.table.topLevelItem(0).icon(0).isNull()))
        QTest.mouseClick(dialog.go, LEFT)

    user.will_handle(accept)
    user.drop(study)
    case = workspace.segmentation
    patient = case.provenance.patient
    assert listed == [([str(case.provenance.series["dwi"]["number"])], False)]
    assert patient["name"] == app.panel.title.text() and patient["id"] in app.panel.summary.text()
    assert all(part in viewer.title for part in patient.values())

    case.rename(0, "Mine")
    page = user.go_to("Hand over")
    for kind, tick in page.kinds.items():
        tick.setChecked(kind in ("dicom-seg", "case"))
    user.tick(page.anonymous)
    user.click(page.go)
    out = tmp_path / "Anonymous_case_results"
    (file,) = (out / "dicom/dicom-seg").iterdir()
    written = pydicom.dcmread(file)
    assert written.PatientID == patient["id"] and written.SegmentSequence[0].SegmentLabel == "Mine"
    assert fibseg.Segmentation.load(out / "case.fibseg").provenance.patient is None
    assert case.provenance.patient == patient and not errors

    def send_to(address):
        def fill_in(dialog):
            dialog.address.setText(address)
            QTest.mouseClick(dialog.go, LEFT)

        user.will_handle(fill_in)
        user.click(page.send)

    with Orthanc(tmp_path / "pacs") as pacs:
        send_to(pacs.address)
        assert list(pacs.stored()) == [written.SOPInstanceUID] and "stored 1 file" in user.reads()
    send_to(pacs.address)
    assert len(errors) == 1
