"""What a batch replaces, what it never does, and who may read its results."""

import csv
import json
import os
import shutil
from pathlib import Path

import pytest

import fibseg
from fibseg.io.dicom import open_study
from fibseg.io.images import save_volume
from fibseg.study.running import naming
from fibseg_samples.tiny import combs

pytestmark = pytest.mark.usefixtures("in_process")

BATCH = ["batch", "study", "-o", "out", "--method", "average", "--no-pictures"]
CASE = Path("out/sub-a/dwi/sub-a_case.fibseg")


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fibseg.save_fibers(combs(), "study/a.tck")


def rows():
    with Path("out/bundles.csv").open() as stream:
        return list(csv.DictReader(stream))


def retitle(path):
    case = fibseg.Segmentation.load(path)
    case.name, case.details["seen by"] = "Reviewed", "me"
    case.save(path)
    return path.read_bytes()


@pytest.mark.parametrize("name", ["bundles.csv", "profiles.csv", "index.html", "provenance.json"])
def test_anothers_file_under_the_name_of_one_of_ours_stops_the_run_at_once(cli, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    outcome = cli(*BATCH)
    assert outcome.status == 2 and f"{name}: is not fibseg's" in outcome.err
    assert [file.read_text() for file in Path("out").iterdir()] == ["mine"]


def test_edited_results_stay_and_their_scan_fails(cli):
    assert cli(*BATCH).status == 0
    description, table = Path("out/dataset_description.json"), CASE.with_name("sub-a_bundles.csv")
    description.write_text(json.dumps(json.loads(description.read_text()) | {"License": "CC0"}))
    table.write_text("my notes")
    outcome = cli(*BATCH, "--threshold", 5)
    assert outcome.status == 1 and "was changed after fibseg wrote it" in outcome.err
    assert table.read_text() == "my notes" and "CC0" in description.read_text()
    assert not rows()
    Path("out/bundles.csv").write_text("edited")
    assert "bundles.csv: was changed after" in cli(*BATCH).err
    assert Path("out/bundles.csv").read_text() == "edited"


def test_a_case_with_only_a_new_title_and_notes_is_a_correction(cli):
    cli(*BATCH)
    content = retitle(CASE)
    assert "1 corrected" in cli(*BATCH, "--threshold", 5, "--export", "tck").out
    assert list(CASE.parent.glob("sub-a_bundles/*.tck"))
    assert "1 corrected" in cli(*BATCH).out
    assert not list(CASE.parent.glob("sub-a_bundles/*.tck"))
    assert CASE.read_bytes() == content
    CASE.unlink()
    assert "1 done" in cli(*BATCH).out


def test_a_correction_that_is_saved_during_the_run_is_kept(cli, monkeypatch):
    cli(*BATCH)
    saved = []
    with monkeypatch.context() as patch:
        patch.setattr(naming.Naming, "apply", lambda *_: saved.append(retitle(CASE)))
        outcome = cli(*BATCH, "--n-points", 10)
    assert outcome.status == 1 and "was corrected meanwhile" in outcome.err
    assert CASE.read_bytes() == saved[-1]
    assert "1 corrected" in cli(*BATCH).out


def test_a_stop_fails_the_scan_and_names_the_way_out(cli, data):
    Path("study/b.vtk").symlink_to(data / "formats/UF_left.vtk")
    outcome = cli(*BATCH)
    assert "1 done, 1 failed" in outcome.out and "--space" in outcome.err
    told = json.loads(Path("out/provenance.json").read_text())["scans"]["sub-b"]
    assert told["status"] == "failed" and told["message"].startswith("b.vtk: ")
    assert not Path("out/sub-b").exists()


def test_an_override_stays_with_its_scan_until_its_files_change(cli, data):
    for name in ("b", "c"):
        shutil.copyfile(data / "formats/UF_left.vtk", f"study/{name}.vtk")
    cli(*BATCH)
    assert "1 done" in cli(*BATCH, "--subject", "b", "--space", "lps").out
    assert "out of date" not in Path("out/index.html").read_text("utf-8")
    assert "2 unchanged, 1 failed" in cli(*BATCH).out
    assert {row["subject"] for row in rows()} == {"a", "b"}
    assert "--space lps" in Path("out/index.html").read_text("utf-8")
    assert "sub-b: it keeps --space lps" in cli(*BATCH, "--n-points", 9, "--space", "ras").err
    with Path("study/b.vtk").open("ab") as stream:
        stream.write(b"\n")
    assert "sub-b: failed" in cli(*BATCH).out


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX modes")
def test_results_are_no_more_readable_than_their_inputs(cli):
    fibseg.save_fibers(combs(), "study/b.tck")
    Path("study/a.tck").chmod(0o600)
    Path("study/b.tck").chmod(0o644)
    umask = os.umask(0o022)
    try:
        for flags in ([], ["--threshold", 5, "--export", "afq"]):
            cli(*BATCH, *flags)
            files = filter(Path.is_file, Path("out").rglob("*"))
            for file in (file for file in files if file.name != "dataset_description.json"):
                assert bool(file.stat().st_mode & 0o044) == ("sub-b" in file.name), file
    finally:
        os.umask(umask)


def test_a_stranger_s_t1_fails_its_scan_until_it_is_trusted(cli, data):
    Path("scans/a").mkdir(parents=True)
    for file in (data / "dwi/toshiba_ortho_12dir").glob("dwi.*"):
        shutil.copyfile(file, f"scans/a/{file.name}")
    with open_study(data / "dicom/siemens_xa30_study.zip") as study:
        save_volume(study.volume(study.get("5")), "t1/a.nii.gz")
    batch = ["batch", "scans", "-o", "results", "--fibers", 200, "--no-pictures"]
    batch += ["--anatomy", "../t1/{subject}.nii.gz"]
    assert "--trust-anatomy" in cli(*batch).err
    assert "1 done" in cli(*batch, "--subject", "a", "--trust-anatomy").out
    assert "1 done" in cli(*batch, "--threshold", 9).out
    (report,) = Path("results").rglob("*_report.html")
    assert "another person" in report.read_text("utf-8")
