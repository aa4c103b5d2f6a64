"""From a hospital's study to DICOM that lies on its anatomy, judged by other software."""

import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest
from nibabel.affines import apply_affine

import fibseg
from fibseg import InputError, Segmentation, Volume
from fibseg.case._state import Change
from fibseg.io.images import save_volume
from fibseg.results.kinds import EXPORT_KINDS
from fibseg_samples.tiny import combs, ramp
from tests import dicom_forms as forms
from tests.io.dicom import judges
from tests.scans import rigid

DICOM = [name for name, kind in EXPORT_KINDS.items() if kind.is_dicom]

pytestmark = [
    pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning"),
]
MOVE = rigid([0, 0, 8], [4, -3, 2])


@pytest.fixture(scope="module")
def real(data, tmp_path_factory):
    """The real study under a patient's name, and an anonymous run of it."""
    folder = tmp_path_factory.mktemp("Jane Doe")
    study = shutil.copy(data / "dicom/siemens_xa30_study.zip", folder / "Jane Doe.zip")
    out = tmp_path_factory.mktemp("out")
    options = {"fibers": 400, "min_size": 12, "pictures": False, "anonymous": True}
    return study, out, fibseg.run(study, out, export=["dicom-seg", "mask"], **options)


def test_a_study_gives_a_corrected_scan_with_its_anatomy_aligned(real):
    _, out, case = real
    assert case.provenance.quality["distortion_mm"] > 1
    alignment = case.alignments["t1"]
    assert alignment.fitted and alignment.grid.shape != case.image("fa").grid.shape
    bundle = case.bundles[0]
    points = apply_affine(np.linalg.inv(alignment.matrix), case.fibers[bundle.fibers].points)
    (file,) = (out / "dicom/dicom-seg").glob("*.dcm")
    assert judges.voxels_apart(judges.segment_points(file)["Bundle 0"], points, alignment.grid) < 1
    assert str(pydicom.dcmread(file).PatientName).startswith("Test")


def test_an_anonymous_run_names_nobody_outside_dicom_and_needs_the_study_again(real, tmp_path):
    study, out, _ = real
    with zipfile.ZipFile(out / "case.fibseg") as archive:
        texts = [json.dumps(json.loads(archive.read("case.json")))]
    texts += [
        file.read_text("utf-8")
        for kind in ("html", "csv", "json", "txt")
        for file in out.glob(f"*.{kind}")
    ]
    for secret in (
        "Jane",
        "Test, Siemens",
        "Test^",
        "SIEMENS_XA30_STUDY",
        "2022-07-11",
        "20220711",
    ):
        assert not any(secret in text for text in texts)
    case = Segmentation.load(out / "case.fibseg")
    with pytest.raises(InputError, match="--identity"):
        fibseg.export(case, tmp_path, what="dicom-tracks")
    fibseg.export(case, tmp_path, what="dicom-tracks", identity=study, bundles=[0])
    assert list(tmp_path.glob("dicom/dicom-tracks/*.dcm"))


def test_another_patients_study_is_refused(real, data, tmp_path):
    with pytest.raises(InputError, match="no series has the UID"):
        fibseg.export(
            real[2], tmp_path, what="dicom-seg", identity=data / "dicom/philips_classic.zip"
        )
    assert not list(tmp_path.iterdir())


@pytest.fixture
def study(tmp_path, monkeypatch):
    """An oblique T1, and a Segmentation of one voxel that was drawn on it."""
    monkeypatch.chdir(tmp_path)
    t1 = forms.ramp("oblique", shape=(60, 50, 40))
    slices = forms.write_classic(tmp_path / "study", t1)
    mask = np.zeros(t1.data.shape, bool)
    mask[30, 25, 20] = True
    forms.write_segmentation(tmp_path / "study/seg.dcm", slices, {"Tumour": mask})
    fibseg.save_fibers(combs(), "fibers.tck")
    return t1


def test_a_corrected_case_exports_every_kind_into_the_frame_of_its_moved_anatomy(study, cli):
    command = "segment", "fibers.tck", "-o", "out", "--no-pictures"
    assert cli(*command, "--anatomy", "study", "--lesion", "study/seg.dcm", "--aligned").status == 0
    case = Segmentation.load("out/case.fibseg")
    case.align("t1", matrix=MOVE)
    case.rename(0, "CST left")
    case.save("out/case.fibseg")
    exports = [word for kind in DICOM for word in ("--export", kind)]
    assert cli("segment", "out/case.fibseg", *command[2:], "--margin", 4, *exports).status == 0

    lesion, drawn = case.regions[0].shape, study.grid.to_world(np.array([30, 25, 20]))
    np.testing.assert_allclose(
        lesion.grid.to_world(np.argwhere(lesion.data))[0], apply_affine(MOVE, drawn), atol=0.01
    )
    folder = case.input_files[0].parent / "dicom"
    assert {place.name for place in folder.iterdir()} == set(DICOM)
    segments = judges.segment_points(next(folder.glob("dicom-seg/*.dcm")))
    assert list(segments) == ["CST left", "Tumour", "Tumour, margin of 4 mm"]
    np.testing.assert_allclose(segments["Tumour"], [drawn], atol=0.01)
    lines = [np.linspace(fiber[0], fiber[-1], 300) for fiber in combs()[:10]]
    points = apply_affine(np.linalg.inv(MOVE), np.concatenate(lines))
    assert judges.voxels_apart(segments["CST left"], points, study.grid) < 0.55
    source = pydicom.dcmread(next(folder.parents[1].glob("study/*")))
    for kind in DICOM:
        written = pydicom.dcmread(next(folder.glob(f"{kind}/*.dcm")))
        assert (written.PatientID, written.StudyInstanceUID) == (
            source.PatientID,
            source.StudyInstanceUID,
        )


def test_the_moved_anatomy_as_reference_stands_for_its_series(study):
    case = fibseg.segment("fibers.tck", "out", anatomy="study", aligned=True, pictures=False)
    case.align("t1", matrix=MOVE)
    fibseg.export(case, "again", what="dicom-seg", bundles=[0], reference=case.image("t1"))
    source = pydicom.dcmread("study/seg.dcm")
    (written,) = map(pydicom.dcmread, Path("again/dicom/dicom-seg").iterdir())
    assert written.FrameOfReferenceUID == source.FrameOfReferenceUID


def test_dicom_labels_say_only_what_is_wrong_with_a_tract(study):
    case = fibseg.segment("fibers.tck", "out", anatomy="study", aligned=True, pictures=False)
    for label, status in enumerate(("found", "interrupted")):
        case.rename(label, f"Tract {label}")
        case._commit(Change("", case._state.with_tract(replace(case.tracts[label], status=status))))
    fibseg.export(case, "again", what=["dicom-seg", "dicom-burned"])
    segments = judges.segment_points(next(Path("again/dicom/dicom-seg").iterdir()))
    assert list(segments) == ["Tract 0", "Tract 1 (interrupted)"]
    burned = pydicom.dcmread("again/dicom/dicom-burned/grey-0001.dcm")
    assert burned.SeriesDescription.endswith("some interrupted")


def test_no_patient_is_invented_for_a_nifti_anatomy(study, cli):
    save_volume(Volume(ramp().data + 50, ramp().affine), "t1.nii")
    command = ["segment", "fibers.tck", "-o", "out", "--no-pictures", "--anatomy", "t1.nii"]
    command += ["--aligned", "--export", "dicom-seg"]
    outcome = cli(*command)
    assert outcome.status == 2 and "--identity" in outcome.err
    assert cli(*command, "--identity", "study").status == 0
    assert Segmentation.load("out/case.fibseg").provenance.patient["id"]


def test_an_anonymous_case_takes_no_image_of_another_patient(study, tmp_path):
    forms.write_classic(tmp_path / "same", study, "T2", 3)
    forms.write_classic(tmp_path / "other", study, "T2", 3, PatientID="someone else")
    options = {"aligned": True, "pictures": False}
    fibseg.segment("fibers.tck", "out", anatomy="study", anonymous=True, **options)
    with pytest.raises(InputError, match="cannot tell whether this is its patient"):
        fibseg.segment("out/case.fibseg", "out", anatomy="other", **options)
    with pytest.raises(InputError, match="another patient"):
        fibseg.segment("out/case.fibseg", "out", anatomy="other", identity="study", **options)
    case = fibseg.segment("out/case.fibseg", "out", anatomy="same", identity="study", **options)
    assert list(case.alignments) == ["t1", "t2"] and case.provenance.patient is None
