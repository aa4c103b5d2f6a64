"""Which files count as a study's scans, and what their results are called."""

import nibabel as nib
import numpy as np
import pytest

from fibseg import FibsegWarning, InputError
from fibseg.study.finding.anatomy import bids_anatomy
from fibseg.study.finding.entries import of_subjects
from fibseg.study.finding.folders import find_entries
from fibseg.study.finding.patterns import files_by_pattern
from fibseg.study.study_folder import describe_dataset

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")


def fill(root, *names, volumes=7):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.lower().endswith((".nii", ".nii.gz")):
            image = nib.Nifti1Image(np.zeros((2, 2, 2, volumes), np.uint8), np.eye(4))
            nib.save(image, root / name)
        else:
            (root / name).touch()


def found(root):
    return {e.name: e.source.relative_to(root).as_posix() for e in find_entries(root, root / "out")}


def test_subjects_visits_and_runs(tmp_path):
    scans = {
        "sub-01_ses-a_run-1": "sub-01/ses-a/dwi/sub-01_ses-a_run-1_dwi.nii.gz",
        "sub-01_ses-a_run-2": "sub-01/ses-a/dwi/sub-01_ses-a_run-2_dwi.nii",
        "sub-02_part-mag": "sub-02/dwi/sub-02_part-mag_dwi.nii.gz",
    }
    fill(
        tmp_path,
        *scans.values(),
        "sub-02/dwi/sub-02_part-phase_dwi.nii.gz",
        "sub-02/dwi/._sub-02_part-mag_dwi.nii.gz",
        "sub-02/dwi/sub-02_sbref.nii.gz",
        "sub-02/func/sub-02_task-rest_bold.nii.gz",
    )
    assert found(tmp_path) == scans
    entries = find_entries(tmp_path, tmp_path / "out")
    assert (
        entries[0].result("fa.nii.gz").as_posix() == "sub-01/ses-a/dwi/sub-01_ses-a_run-1_fa.nii.gz"
    )
    assert of_subjects(entries, ["sub-01"]) == entries[:2]
    assert of_subjects(entries, ["02"]) == entries[2:]
    with pytest.raises(InputError, match="no subject '3'; it has 01, 02"):
        of_subjects(entries, ["3"])


def test_nothing_drops_out_in_silence(tmp_path):
    fill(tmp_path, "sub-01/dwi/sub-01_dir-AP_dwi.nii.gz", "sub-02/dti/scan.nii.gz")
    fill(tmp_path, "sub-01/dwi/sub-01_dir-PA_dwi.nii.gz", volumes=2)
    (tmp_path / "sub-01/dwi/sub-01_acq-unfetched_dwi.nii.gz").symlink_to("nowhere")
    with pytest.warns(FibsegWarning) as caught:
        assert list(found(tmp_path)) == ["sub-01_acq-unfetched", "sub-01_dir-AP"]
    assert "dir-PA" in str(caught[0].message)
    assert "sub-02" in str(caught[1].message)


def test_preprocessed_derivatives_bring_their_masks(tmp_path):
    derived, stem = tmp_path / "derivatives/prep", "sub-01/dwi/sub-01_space-ACPC"
    fill(
        derived,
        *(f"{stem}_desc-{end}.nii.gz" for end in ("preproc_dwi", "noise_dwi", "brain_mask")),
    )
    for root in (derived, tmp_path):
        (entry,) = find_entries(root, tmp_path / "out")
        assert entry.name == "sub-01_space-ACPC_desc-preproc"
        assert entry.mask == derived / f"{stem}_desc-brain_mask.nii.gz"
    fill(tmp_path / "derivatives/other", f"{stem}_dwi.nii.gz")
    with pytest.raises(InputError, match="other and prep"):
        found(tmp_path)
    fill(tmp_path, "sub-01/dwi/sub-01_dwi.nii.gz")
    with pytest.warns(FibsegWarning, match="raw scans are used"):
        assert list(found(tmp_path)) == ["sub-01"]


def test_a_plain_folder(tmp_path):
    scans = {
        "sub-Jose1": "José 1/dwi.nii.gz",
        "sub-p2": "p2.NII.GZ",
        "sub-p3": "p3.trk.gz",
        "sub-p4": "p4/tracks.trx",
        "sub-5_run-2": "flat/sub-5_run-2_dwi.nii",
        "sub-6_ses-b": "sub-6/ses-b/dti.nii",
    }
    fill(tmp_path, *scans.values(), "p4/bundles.trx", "p4/case.fibseg", "out/a.tck", "old/a.tck")
    fill(tmp_path, "José 1/t1.nii.gz", volumes=1)
    describe_dataset(tmp_path / "old")
    (tmp_path / "flat/loop").symlink_to(tmp_path)
    (tmp_path / "broken.nii.gz").write_text("no image")
    assert found(tmp_path) == scans | {"sub-broken": "broken.nii.gz"}


def test_scans_in_other_formats_are_named(tmp_path):
    fill(tmp_path, "a.tck", "b/0001.dcm", "c.par")
    with pytest.warns(FibsegWarning) as caught:
        assert list(found(tmp_path)) == ["sub-a"]
    assert "c.par" in str(caught[0].message)
    assert "DICOM files are left out" in str(caught[1].message)


def test_other_image_formats_and_one_scan_for_each_hcp_subject(data, tmp_path):
    hcp = "100307/T1w/Diffusion"
    fill(tmp_path, f"{hcp}/data.nii.gz", f"{hcp}/grad_dev.nii.gz", "100307/rest.nii.gz")
    fill(tmp_path, f"{hcp}/nodif_brain_mask.nii.gz", volumes=1)
    (tmp_path / "p2.mif.gz").symlink_to(data / "faults/mrtrix.mif.gz")
    assert found(tmp_path) == {"sub-100307": f"{hcp}/data.nii.gz", "sub-p2": "p2.mif.gz"}
    assert find_entries(tmp_path, tmp_path / "out")[0].mask.name == "nodif_brain_mask.nii.gz"


def test_a_full_reversed_series_is_no_scan_of_its_own(tmp_path):
    fill(tmp_path, *(f"sub-01/dwi/sub-01_dir-{way}_dwi.nii.gz" for way in ("AP", "PA")))
    with pytest.warns(FibsegWarning, match="dir-PA_dwi.nii.gz is the reversed partner of"):
        assert list(found(tmp_path)) == ["sub-01_dir-AP"]


@pytest.mark.parametrize(
    "pattern",
    [
        "noddi/sub-{subject}/ses-{session}/ndi.nii",
        "noddi/{subject}/{session}/ndi.nii",
        "noddi/*/*/ndi.nii",
        "**/ndi.nii",
        "noddi/sub-{subject}*/*/ndi.nii",
    ],
)
def test_a_pattern_gives_each_scan_its_own_file(tmp_path, pattern):
    visits = ["sub-1/ses-a", "sub-1/ses-b", "sub-10/ses-a", "sub-2/ses-a"]
    fill(tmp_path, *(f"{visit}/dwi/{visit.replace('/', '_')}_dwi.nii" for visit in visits))
    fill(tmp_path, *(f"noddi/{visit}/ndi.nii" for visit in visits[:3]), volumes=1)
    files = files_by_pattern(pattern, find_entries(tmp_path, tmp_path / "out"), tmp_path)
    assert {entry.folder.parent.as_posix(): file for entry, file in files.items()} == {
        visit: tmp_path / "noddi" / visit / "ndi.nii" for visit in visits[:3]
    }


def test_every_visit_gets_one_t1_or_a_word(tmp_path):
    visits = ["sub-1/ses-2", "sub-1/ses-10", "sub-2/ses-1"]
    fill(tmp_path, *(f"{visit}/dwi/{visit.replace('/', '_')}_dwi.nii" for visit in visits))
    plain = "sub-1/ses-2/anat/sub-1_ses-2_run-2_T1w.nii"
    fill(tmp_path, plain, "sub-1/ses-2/anat/sub-1_ses-2_ce-gad_T1w.nii", volumes=1)
    later, first, other = find_entries(tmp_path, tmp_path / "out")
    for entry, aligned, file, said in [
        (first, False, tmp_path / plain, "of 2 T1 images"),
        (later, False, tmp_path / plain, "of another visit"),
        (later, True, None, "no anatomy"),
        (other, False, None, "no anatomy"),
    ]:
        found, (note,) = bids_anatomy(entry, aligned=aligned)
        assert found == file and said in note


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("a/ndi.nii", "to both sub-a and sub-b"),
        ("*/ndi.nii", "to both sub-a and sub-b"),
        ("{subject}/*di.nii", "both .* match it for sub-a"),
        ("absent.nii", "matches no file"),
        ("{patient}.nii", "means nothing"),
    ],
)
def test_a_pattern_never_gives_one_person_anothers_file(tmp_path, pattern, cause):
    fill(tmp_path, "a/dwi.nii", "b/dwi.nii")
    fill(tmp_path, "a/ndi.nii", "a/odi.nii", volumes=1)
    with pytest.raises(InputError, match=cause):
        files_by_pattern(pattern, find_entries(tmp_path, tmp_path / "out"), tmp_path)


def test_names_that_clash_are_told_apart_for_good(tmp_path):
    fill(tmp_path, "a_1.tck", "A-1.tck", "患者.tck")
    before = found(tmp_path)
    assert len({name.lower() for name in before}) == 3
    fill(tmp_path, "a 1.tck")
    assert before.items() < found(tmp_path).items()


def test_no_scans(tmp_path):
    with pytest.raises(InputError, match="holds no diffusion scan"):
        found(tmp_path)
    with pytest.raises(InputError, match="not a folder"):
        found(tmp_path / "absent")
