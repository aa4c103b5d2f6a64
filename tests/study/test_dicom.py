"""DICOM folders and zips as a study's scans."""

import csv
import gzip
import shutil
import zipfile
from pathlib import Path

import pydicom
import pytest

import fibseg
from fibseg.study.finding.folders import find_entries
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
