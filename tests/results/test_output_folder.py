"""No command loses a file, a correction or a patient's privacy."""

import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import fibseg
from fibseg import FibsegWarning, InputError, Segmentation, Volume
from fibseg._base.progress import listening
from fibseg.io.images import save_volume
from fibseg_samples.tiny import combs, ramp
from tests.scans import write_scan

QUICK = {"method": "average", "pictures": False}
RELEASED = Path(__file__).parents[1] / "case" / "version1"


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fibseg.save_fibers(combs(), "fibers.tck")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def correct(change=lambda case: case.rename(0, "Mine")):
    case = Segmentation.load("out/case.fibseg")
    change(case)
    case.save("out/case.fibseg")


def test_an_input_under_the_name_of_a_result_stays_whole(cli):
    scan = write_scan(Path("own"))
    save_volume(
        Volume(np.eye(20)[:, :18, None] * np.ones(16), nib.load(scan).affine), "own/mask.nii.gz"
    )
    fibseg.segment("fibers.tck", "in", **QUICK)
    before = contents(".")
    for command in (
        ["run", scan, "-o", "own", "--lesion", "own/mask.nii.gz"],
        ["segment", "in/bundles.trx", "-o", "in", "--sample", 10, "--no-pictures"],
    ):
        outcome = cli(*command)
        assert outcome.status == 2 and "is an input" in outcome.err
        assert contents(".") == before


@pytest.mark.parametrize("name", ["tracks.trx", "fa.nii.gz"])
def test_track_leaves_the_files_of_others_alone(cli, name):
    scan = write_scan(Path("own"))
    Path("own", name).write_text("mine")
    outcome = cli("track", scan, "-o", "own", "--fa-stop", 1)
    assert outcome.status == 2 and f"{name}: is not fibseg's" in outcome.err
    assert Path("own", name).read_text() == "mine"


def test_a_result_that_was_edited_is_not_replaced():
    fibseg.segment("fibers.tck", "out", **QUICK)
    with Path("out/bundles.csv").open("a") as table:
        table.write("my note\n")
    before = contents("out")
    with pytest.raises(InputError, match=r"bundles\.csv: was changed after fibseg wrote it"):
        fibseg.segment("fibers.tck", "out", threshold=99, **QUICK)
    assert contents("out") == before


def test_earlier_results_that_would_pass_for_current_go_unless_they_are_read_or_edited():
    fibseg.segment("fibers.tck", "out", links=[("must", 0, 10)], export=["links", "tck"], **QUICK)
    fibseg.segment("fibers.tck", "out", links="out/links.csv", export=["tck"], **QUICK)
    assert Path("out/links.csv").exists()
    Path("out/bundles/bundle_1.tck").write_text("edited")
    with pytest.warns(FibsegWarning, match=r"bundle_1\.tck"):
        fibseg.segment("fibers.tck", "out", **QUICK)
    assert not Path("out/links.csv").exists()
    assert [file.name for file in Path("out/bundles").iterdir()] == ["bundle_1.tck"]


@pytest.mark.parametrize(
    "change",
    [
        lambda case: setattr(case, "name", "Mine"),
        lambda case: case.details.update(note="Mine"),
        lambda case: case.warnings.append("Mine"),
    ],
)
def test_a_rerun_keeps_a_case_of_which_only_the_notes_changed(change):
    fibseg.segment("fibers.tck", "out", **QUICK)
    correct(change)
    corrected = Path("out/case.fibseg").read_bytes()
    with pytest.warns(FibsegWarning, match="kept as case-earlier-1"):
        fibseg.segment("fibers.tck", "out", **QUICK)
    assert Path("out/case-earlier-1.fibseg").read_bytes() == corrected


def test_export_keeps_a_correction_that_it_does_not_hold():
    stale = fibseg.segment("fibers.tck", "out", **QUICK)
    correct()
    with pytest.warns(FibsegWarning, match="kept as case-earlier-1"):
        fibseg.export(stale, "out", what="case")
    assert Segmentation.load("out/case-earlier-1.fibseg").bundles[0].name == "Mine"


def test_an_exported_case_counts_as_corrected_and_can_be_exported_again():
    case = fibseg.segment("fibers.tck", "out", **QUICK)
    for name in ("Mine", "Mine too"):
        case.rename(0, name)
        fibseg.export(case, "out", what="case")
    assert not list(Path("out").glob("*earlier*"))
    with pytest.warns(FibsegWarning, match="kept as"):
        fibseg.segment("fibers.tck", "out", **QUICK)
    assert Segmentation.load("out/case-earlier-1.fibseg").bundles[0].name == "Mine too"


@pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")
@pytest.mark.parametrize("source", ["fibers.tck", "out/case.fibseg"])
def test_a_case_that_is_saved_while_segment_runs_is_not_lost(source):
    fibseg.segment("fibers.tck", "out", **QUICK)

    def save_meanwhile(stage, _):
        if stage == "Writing the report":
            with listening(None):
                correct()

    with listening(save_meanwhile):
        if source == "fibers.tck":
            fibseg.segment(source, "out", **QUICK)
        else:
            with pytest.raises(InputError, match="saved again meanwhile"):
                fibseg.segment(source, "out", **QUICK)
    assert "Mine" in [Segmentation.load(f).bundles[0].name for f in Path("out").glob("*.fibseg")]


def test_a_case_that_is_set_aside_keeps_the_images_that_the_rerun_replaces():
    fibseg.segment("fibers.tck", "out", maps={"fa": ramp()}, **QUICK)
    correct()
    with pytest.warns(FibsegWarning, match="kept as"):
        fibseg.segment(
            "fibers.tck", "out", maps={"fa": Volume(2 * ramp().data, ramp().affine)}, **QUICK
        )
    means = [
        fibseg.measure(Segmentation.load(f)).rows()[0]["fa_mean"]
        for f in sorted(Path("out").glob("*.fibseg"))
    ]
    assert means == pytest.approx([-35.5, -71])


def test_a_folder_without_a_list_of_our_files_stops_the_run_and_loses_nothing():
    shutil.copytree(RELEASED, "out")
    before = contents("out")
    with pytest.raises(InputError, match="is not fibseg's"):
        fibseg.segment("fibers.tck", "out", **QUICK)
    assert contents("out") == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_hidden_copy_outlasts_a_signal_during_saving(number):
    Segmentation(combs()).save("out/case.fibseg")
    script = """
import os, sys, time, numpy, fibseg
case = fibseg.Segmentation.load("out/case.fibseg")
numpy.save = lambda *_, **__: os.kill(os.getpid(), int(sys.argv[1])) or time.sleep(60)
case.name = "newer"
case.save("out/case.fibseg")
"""
    assert subprocess.run([sys.executable, "-c", script, str(int(number))]).returncode != 0
    assert bool(list(Path("out").glob(".*"))) == (number == signal.SIGKILL)
    assert Segmentation.load("out/case.fibseg").name == ""
    assert os.listdir("out") == ["case.fibseg"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("private", "mode"), [(None, 0o644), ("in/f.tck", 0o600), ("in", 0o600), ("in/fa.nii", 0o600)]
)
def test_results_are_no_more_readable_than_any_input(private, mode):
    mask = os.umask(0o022)
    try:
        fibseg.save_fibers(combs(), "in/f.tck")
        save_volume(ramp(), "in/fa.nii")
        if private:
            Path(private).chmod(0o700)
        fibseg.segment("in/f.tck", "out", maps=["in/fa.nii"], export=["mask"], **QUICK)
        fibseg.export(Segmentation.load("out/case.fibseg"), "more", what=["case", "trk"])
    finally:
        os.umask(mask)
    assert {stat.S_IMODE(file.stat().st_mode) for file in contents("out") | contents("more")} == {
        mode
    }


def test_results_hold_no_folder_and_no_text_of_a_header(tmp_path):
    folder = tmp_path / "Jane Doe" / "scans"
    image = nib.Nifti1Image(ramp().data, ramp().affine)
    image.header["descrip"] = b"Jane Doe"
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"Jane Doe"))
    fibseg.save_fibers(combs(), folder / "f.tck")
    nib.save(image, folder / "t1.nii")
    with pytest.warns(FibsegWarning):
        case = fibseg.segment(
            folder / "f.tck", "out", space="lps", anatomy=folder / "t1.nii", aligned=True, **QUICK
        )
    fibseg.export(case, "more", what="case")
    assert case.warnings and not any("Jane" in text for text in case.warnings)
    assert not [file for file, content in contents("out").items() if b"Jane" in content]
    assert b"Jane" not in Path("more/case.fibseg").read_bytes()
    assert np.array_equal(Segmentation.load("more/case.fibseg").image("t1").data, ramp().data)


@pytest.mark.parametrize("second", ["segment", "export", "batch"])
def test_a_second_writer_is_refused_and_the_first_goes_on(second):
    fibseg.save_fibers(combs(), "study/a.tck")
    work = {
        "segment": lambda: fibseg.segment("fibers.tck", "out", threshold=99, **QUICK),
        "export": lambda: fibseg.export(Segmentation(combs()), "out", what="tables"),
        "batch": lambda: fibseg.batch("study", "out", **QUICK),
    }[second]
    refusals = []

    def start_another(stage, _):
        if stage == "Writing the report":
            with listening(None), pytest.raises(InputError, match="another fibseg") as refusal:
                work()
            refusals.append(refusal)

    with listening(start_another):
        fibseg.segment("fibers.tck", "out", **QUICK)
    assert refusals and not list(Path("out").glob(".*"))
    assert len(Segmentation.load("out/case.fibseg").bundles) == 3
    fibseg.segment("fibers.tck", "out", threshold=99, **QUICK)
