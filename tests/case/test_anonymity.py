"""An anonymous result holds no face, and no name of the patient's folder or files."""

import gzip
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy import ndimage

import fibseg
from fibseg import Segmentation, Volume
from fibseg._base.notes import Kind, Note
from fibseg.io.images import load_volume, save_volume
from fibseg_samples.phantom import write_phantom
from fibseg_samples.tiny import combs

pytestmark = pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A scan, a head whose every voxel shows, and a soft lesion, all named after the patient."""
    folder = write_phantom(tmp_path_factory.mktemp("in") / "Okonkwo Adaeze").parent
    for ending in ("nii.gz", "bval", "bvec"):
        shutil.move(folder / f"phantom.{ending}", folder / f"okonkwo.{ending}")
    t1, lesion = load_volume(folder / "t1.nii.gz"), load_volume(folder / "lesion.nii.gz")
    head = np.pad(t1.data, 10) + 50.0
    save_volume(
        Volume(head, t1.affine @ from_matvec(np.eye(3), [-10] * 3)), folder / "Okonkwo head.nii.gz"
    )
    save_volume(t1, folder / "OKONKWO_ndi.nii.gz")
    soft = ndimage.gaussian_filter(lesion.data.astype(float), 1)
    save_volume(Volume(soft, lesion.affine), folder / "Okonkwo-tumour.nii.gz")
    return folder


def run(files, out, **options):
    given = {"anatomy": files / "Okonkwo head.nii.gz", "lesions": files / "Okonkwo-tumour.nii.gz"}
    given |= {"maps": [files / "OKONKWO_ndi.nii.gz"], "aligned": True, "pictures": False}
    return fibseg.run(files / "okonkwo.nii.gz", out, fibers=200, **given, **options)


def assert_anonymous(folder, brain):
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        content = file.read_bytes()
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                content = b"".join(map(archive.read, archive.namelist()))
        content = gzip.decompress(content) if file.suffix == ".gz" else content
        assert b"okonkwo" not in (str(file.relative_to(folder)).encode() + content).lower(), file
    case = Segmentation.load(folder / "case.fibseg")
    assert not case.absent_images and [region.name for region in case.regions] == ["tumour"]
    head = case.original_image(case.anatomy_role)
    inside = brain.resampled(head.grid, order=0).data != 0
    beyond = ndimage.distance_transform_edt(~inside, head.grid.voxel_size)
    assert head.data[beyond < 2].min() >= 50 and np.ptp(head.data[beyond > 9]) == 0
    assert head.data[beyond < 2].max() > 100


def test_an_anonymous_run_names_nobody(files, tmp_path):
    case = run(files, tmp_path, anonymous=True, export=["mask", "lesions"])
    assert_anonymous(tmp_path, case.image("mask"))
    assert "ndi_mean" in (tmp_path / "bundles.csv").read_text("utf-8")
    original = load_volume(files / "Okonkwo head.nii.gz")
    assert np.array_equal(case.original_image(case.anatomy_role).data, original.data)


def test_a_case_that_is_made_anonymous_later_names_nobody(files, tmp_path):
    case = run(files, files / "results")
    distances = [row["lesion_distance_mm"] for row in fibseg.measure(case).rows()]
    fibseg.segment(files / "results/case.fibseg", tmp_path / "a", anonymous=True, pictures=False)
    case.make_anonymous()
    case.save(tmp_path / "b/case.fibseg")
    fibseg.export(case, tmp_path / "c", pictures=False)
    for name in "abc":
        assert_anonymous(tmp_path / name, case.image("mask"))
    again = Segmentation.load(tmp_path / "b/case.fibseg")
    assert [row["lesion_distance_mm"] for row in fibseg.measure(again).rows()] == distances


def test_without_a_scan_an_image_is_kept_as_far_as_the_fibers_reach():
    case, affine = Segmentation(combs()), np.eye(4)
    affine[:3, 3] = -60, -30, -30
    case.add_anatomy(Volume(np.arange(120 * 60 * 90).reshape(120, 60, 90), affine), aligned=True)
    case.make_anonymous()
    kept = case.image("anatomy").sample(np.array([[20, 0, 15], [20, 15, 15], [20, 0, 45]]))
    assert kept[0] > 0 and not kept[1:].any()


def test_several_tractograms_keep_the_tracts_names_and_lose_the_patient_s(tmp_path):
    files = [tmp_path / f"Okonkwo_A_CST_{side}.tck" for side in "LR"]
    for file, numbers in zip(files, (range(10), range(18, 24)), strict=True):
        fibseg.save_fibers(combs().take(list(numbers)), file)
    case = fibseg.segment(files, tmp_path / "out", groups=True, anonymous=True, pictures=False)
    assert list(case.fibers.groups) == [b.name for b in case.bundles] == ["CST_L", "CST_R"]


def test_the_names_of_a_scan_s_parts_leave_its_quality_and_warnings():
    case, names = Segmentation(combs()), ["Okonkwo_run-1_dwi.nii.gz", "Okonkwo_run-2_dwi.nii.gz"]
    case.input_files += map(Path, names)
    sentence = f"one scan was made of {' and '.join(names)}"
    case.warnings.append(Note(Kind.INTERPRETED, sentence, parts=names))
    case.provenance = case.provenance.replace(quality={"corrections": [{"text": sentence}]})
    case.make_anonymous()
    assert "Okonkwo" not in repr([case.warnings[0].record, case.provenance])
    assert "made of dwi.nii.gz and dwi.nii.gz" in case.warnings[0]
