"""DICOM folders and zips as a study's scans."""

import csv
import gzip
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pydicom
import pytest

import fibseg
from fibseg.study.finding.dicom_entries import SeriesChoice
from fibseg.study.finding.folders import find_entries
from fibseg.study.finding.patients import Patient
from tests.dicom_forms import edit, ramp, unzip, write_classic

pytestmark = pytest.mark.usefixtures("in_process")

BATCH = ["batch", "study", "-o", "out", "--fibers", 200, "--method", "average", "--no-pictures"]
SECRETS = ("Kowalska", "Zofia", "MRN77421", "2024-10-09", "20241009", "ward9", "Nowak", "Brzoza")


def content(file):
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            return b"".join(name.encode() + archive.read(name) for name in archive.namelist())
    return gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()


def test_no_identity_reaches_a_result_but_dicom_unless_it_is_asked_for(
    cli, data, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    folder = Path("study/Kowalska ward9")
    unzip(data / "dicom/siemens_mosaic.zip", folder)
    edit(list(folder.rglob("IM*")), PatientName="Kowalska^Zofia", PatientID="MRN77421")
    Path("study/Nowak, Jan.zip").write_bytes((data / "dicom/siemens_mosaic.zip").read_bytes()[:999])
    write_classic(Path("study/Brzoza"), ramp())
    Path("study/participants.tsv").write_text("participant_id\tage\nKowalska ward9\t61\n")

    def check_results():
        for file in filter(Path.is_file, Path("out").rglob("*")):
            text = str(file).encode() + (b"" if file.suffix == ".dcm" else content(file))
            assert not [word for word in SECRETS if word.encode() in text], file

    outcome = cli(*BATCH)
    assert outcome.status == 1 and "1 done, 1 failed" in outcome.out
    assert "Nowak" in outcome.err and "Brzoza: is left out" in outcome.err
    check_results()
    with Path("out/bundles.csv").open() as stream:
        row = next(csv.DictReader(stream))
    assert (row["age"], row["directions"]) == ("61", "20")

    # The case has forgotten its study, so a later export must be given it again.
    folder.rename("study/Zofia")
    assert "1 done" in cli(*BATCH, "--export", "dicom-tracks", "--subject", "Zofia").out
    check_results()
    (tracks,) = Path("out").glob(f"{row['scan']}/dwi/*_dicom/dicom-tracks/*.dcm")
    assert pydicom.dcmread(tracks).PatientID == "MRN77421"

    assert "1 done" in cli(*BATCH, "--no-anonymous", "--subject", "Zofia").out
    case = fibseg.Segmentation.load("out/sub-Zofia/dwi/sub-Zofia_case.fibseg")
    assert case.provenance.patient["id"] == "MRN77421"


def test_a_studys_own_code_is_kept_and_a_reversed_series_is_no_scan(data, tmp_path):
    (tmp_path / "sub-07/ses-2").mkdir(parents=True)
    (tmp_path / "sub-07/ses-2/Smith.zip").symlink_to(data / "dicom/siemens_xa30_study.zip")
    (entry,) = find_entries(tmp_path, tmp_path / "out")
    assert entry.name == "sub-07_ses-2"
    assert [role for role, _ in entry.dicom.checksums] == ["source", "reverse", "anatomy"]
    shutil.copy(data / "faults/clean.nii.gz", tmp_path / "sub-07/ses-2/dwi.nii.gz")
    with pytest.warns(fibseg.FibsegWarning, match="as an image file too"):
        assert [entry.dicom for entry in find_entries(tmp_path, tmp_path / "out")] == [None]


def test_a_series_that_was_chosen_for_one_subject_stays_chosen(data, tmp_path):
    (tmp_path / "sub-07.zip").symlink_to(data / "dicom/siemens_xa30_study.zip")
    (tmp_path / "sub-08.zip").symlink_to(data / "dicom/siemens_mosaic.zip")
    chosen, _ = find_entries(tmp_path, tmp_path / "out", SeriesChoice("17"))
    kept = frozenset([("17", dict(chosen.dicom.checksums)["source"])])
    again, other = find_entries(tmp_path, tmp_path / "out", SeriesChoice(kept=kept))
    assert again == chosen and other.name == "sub-08"


def test_a_second_visit_becomes_a_session_and_the_first_keeps_its_work(
    cli, data, tmp_path, monkeypatch
):
    def visit(folder, uid, date):
        unzip(data / "dicom/siemens_mosaic.zip", Path("study", folder))
        person = {"PatientName": "Kowalska^Zofia", "PatientID": "MRN77421", "PatientAge": "061Y"}
        files = list(Path("study", folder).rglob("IM*"))
        edit(files, StudyInstanceUID=uid, StudyDate=date, SeriesDate=date, **person)

    monkeypatch.chdir(tmp_path)
    visit("later", "1.2.3.9", "20240505")
    cli(*BATCH, "--subject", "later", "--trust-header")
    (path,) = Path("out").rglob("*_case.fibseg")
    subject, case = path.parts[1], fibseg.Segmentation.load(path)
    case.rename(0, "mine")
    case.save(path)
    Path("download.csv").write_text(f"scan,tract,verdict\n{subject},mine,rejected\n")
    cli(*BATCH, "--verdicts", "download.csv")

    visit("earlier", "1.2.3.4", "20230101")
    assert f"(it was {subject}" in cli(*BATCH, "--dry-run").out
    outcome = cli(*BATCH)
    assert "1 done, 1 corrected" in outcome.out and "no longer has" not in outcome.err
    rows = pd.read_csv("out/bundles.csv", dtype=str)
    assert set(rows.subject) == {subject[4:]} and rows.session.nunique() == 2
    (mine,) = rows[rows.name == "mine"].itertuples()
    assert (mine.verdict, mine.visit, mine.age, mine.corrected) == ("rejected", "2", "61", "1")
    assert not path.parent.exists()
    (path,) = Path("out").rglob(f"{mine.scan}_case.fibseg")
    moved = fibseg.Segmentation.load(path)
    assert (moved.name, moved.absent_images, moved.provenance.age) == (mine.scan, {}, 61)
    assert moved.images["fa"].name == f"{mine.scan}_fa.nii.gz"
    assert Path("out/index.html").read_text("utf-8").count("</small> --trust-header") == 1

    shutil.rmtree("study/earlier")
    again = cli(*BATCH, "--verdicts", "download.csv", "--export", "afq")
    assert f"{mine.scan}: corrected" in again.out and "name no scan" not in again.err
    people = pd.read_csv("out/afq/subjects.csv", index_col="subjectID")
    assert people.age.to_dict() == {subject: 61, subject + mine.session: 61}


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        (("7", "Nowak, Ewa", "19600101", "F"), ("7", "LIS, EWA", "", ""), True),
        (("", "Nowak, Ewa", "19600101", "F"), ("", "nowak, ewa", "19600101", "F"), True),
        (("ANON17", "Anonymous", "", ""), ("ANON17", "Anonymous", "", ""), True),
        (("7", "Nowak, Ewa", "", ""), ("7", "Lis, Jan", "", ""), False),
        (("7", "Anonymous", "19600101", ""), ("7", "Anonymous", "19700101", ""), False),
        (("7", "Nowak, Ewa", "", ""), ("8", "Nowak, Ewa", "", ""), False),
        (("000", "Anonymized", "19000101", ""), ("000", "Anonymized", "19000101", ""), False),
        (("", "", "", ""), ("", "", "", ""), False),
    ],
)
def test_what_an_anonymiser_gives_to_all_joins_nobody(one, other, is_same):
    assert Patient(*one).is_same(Patient(*other)) == is_same
