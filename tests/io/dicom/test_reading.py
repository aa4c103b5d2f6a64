import os
import shutil
import signal
import subprocess
import sys
import tempfile
import zipfile

import nibabel as nib
import numpy as np
import pydicom
import pytest

from fibseg._base.errors import FibsegWarning, InputError, MissingFact
from fibseg.data.volume import Volume
from fibseg.io.dicom import Identity, SeriesReference, find_studies, is_dicom, open_study
from tests import dicom_forms as forms

THREE_SLICES = slice(3 * 17)  # of the Philips series, whose files go slice by slice

pytestmark = pytest.mark.filterwarnings("error::fibseg._base.errors.FibsegWarning")


def copied(files, folder):
    folder.mkdir(parents=True, exist_ok=True)
    return [shutil.copyfile(file, folder / file.name) for file in files]


def assert_is_ramp(volume):
    points = volume.grid.to_world(np.moveaxis(np.indices(volume.grid.shape), 0, -1))
    assert np.abs(volume.data - forms.ramp_at(points)).max() < 0.6


def only_volume(path):
    with open_study(path) as study:
        (series,) = study.series
        return study.volume(series)


def test_a_real_study_is_listed_and_chosen_from(xa30):
    assert [(one.number, one.kind) for one in xa30.series] == [
        (5, "T1"),
        (10, "diffusion"),
        (17, "diffusion"),
        *((number, "derived") for number in (19, 20, 21, 22)),
    ]
    choice = xa30.choose()
    assert choice == xa30.propose()
    assert (choice.scan.number, choice.reverse.number, choice.anatomy.number) == (10, 17, 5)
    assert choice.scan.size == "72×72×39×21"
    assert (choice.scan.voxels, choice.scan.b_values) == ("3×3×3", "0, 2500")
    assert (choice.scan.phase, choice.reverse.phase) == ("PA", "AP")
    assert xa30.choose("10,17") == choice
    assert choice.scan.identity == Identity(
        name="Test, Siemens", id="SIEMENS_XA30_STUDY", date="2022-07-11"
    )
    assert xa30.choose(17).reverse.number == 10
    assert xa30.choose(17, "none", "none").reverse is None
    assert all(one.thumbnail().std() > 20 for one in xa30.series)
    for derived in (19, 20, 21):
        with pytest.raises(InputError, match="computed by the scanner"):
            xa30.choose(derived)


def test_a_reference_finds_its_series_and_hides_the_date(xa30):
    stored = xa30.get(5).reference.model_dump_json()
    assert "20220711" in xa30.get(5).uid and "20220711" not in stored
    assert xa30.find(SeriesReference.model_validate_json(stored)) is xa30.get(5)
    with pytest.raises(InputError, match="--identity"):
        xa30.find(SeriesReference.to("1.2.3", 5))


@pytest.mark.parametrize(
    ("name", "number"),
    [("philips_classic", 601), ("siemens_mosaic", 4), ("uih_grid", 12), ("siemens_xa30_study", 17)],
)
def test_a_scan_equals_that_of_dcm2niix(unpacked, tmp_path, name, number):
    folder = unpacked(name)[0].parent
    expected = forms.run_dcm2niix(folder, tmp_path / "out")[str(number)]
    with open_study(folder) as study:
        files = study.convert(study.choose(number).scan)
        image = nib.load(files.image)
        assert np.array_equal(image.affine, expected.affine)
        assert np.array_equal(image.dataobj, expected.dataobj)
        for table in (files.bval, files.bvec):
            assert table.read_text() == (tmp_path / "out" / f"{number}{table.suffix}").read_text()
        assert "Test^" not in files.sidecar.read_text()
    assert not files.image.exists()


@pytest.mark.parametrize(
    ("name", "files", "lost", "cause"),
    [
        ("siemens_mosaic", slice(None), [7], "series 4 .* volumes or slices missing"),
        ("siemens_mosaic", slice(None), [0], "series 4 .* first volume missing"),
        ("philips_classic", THREE_SLICES, [20], "series 601 .* 1 of 51 slices missing"),
        ("philips_classic", THREE_SLICES, [5, 22, 39], "series 601 .* volumes or slices missing"),
        ("philips_classic", THREE_SLICES, [15, 16, 32, 33, 49, 50], "601 .* skip after 30"),
        ("siemens_xa30_study", slice(1, 22), [20], "series 10 .* 1 of 21 volumes missing"),
    ],
)
def test_a_scan_that_lacks_files_is_refused(unpacked, tmp_path, name, files, lost, cause):
    copied(np.delete(unpacked(name)[files], lost), tmp_path)
    with open_study(tmp_path) as study, pytest.raises(InputError, match=cause):
        study.convert(study.choose().scan)


def test_a_scan_without_gradients_is_refused(unpacked, tmp_path):
    for file in unpacked("siemens_mosaic"):
        dataset = pydicom.dcmread(file)
        dataset.remove_private_tags()
        dataset.save_as(tmp_path / file.name)
    cause = "series 4 .* no gradient directions"
    with open_study(tmp_path) as study, pytest.raises(InputError, match=cause):
        study.convert(study.choose().scan)


def test_a_single_reversed_b0_is_the_partner(unpacked, tmp_path):
    copied(unpacked("siemens_xa30_study")[1:23], tmp_path)
    forms.edit([tmp_path / "IM00023"], NumberOfTemporalPositions=1, SeriesNumber=3)
    with open_study(tmp_path) as study:
        choice = study.choose()
        assert (choice.scan.number, choice.reverse.number, choice.anatomy) == (10, 3, None)
        assert np.loadtxt(study.convert(choice.reverse).bval) == 0


def test_a_pair_without_polarity_is_asked_about_and_then_trusted(unpacked, tmp_path):
    first = copied(unpacked("philips_classic")[THREE_SLICES], tmp_path / "a")
    forms.edit(first, SeriesDescription="***", DiffusionBValue=None)
    second = copied(first, tmp_path / "b")
    forms.edit(second, SeriesNumber=701, SeriesInstanceUID="2.25.701")
    with open_study(tmp_path) as study:
        with pytest.raises(MissingFact, match="--series N"):
            study.choose()
        with pytest.warns(FibsegWarning, match=r"701 may be reversed.*--reverse"):
            assert study.choose(601).reverse is None
        assert study.choose(601, 701).reverse.number == 701


def test_patients_are_never_mixed(unpacked, tmp_path):
    files = unpacked("siemens_mosaic")[:8]
    mine = copied(files, tmp_path / "a")
    forms.edit(copied(files, tmp_path / "b"), PatientID="Z", PatientName="Other^One")
    forms.write_classic(tmp_path / "c", forms.ramp(), number=2)
    with open_study(tmp_path) as study:
        with pytest.raises(MissingFact, match=r"2 series of 2 patients.*--series") as stop:
            study.choose()
        assert "Other" not in str(stop.value)
        choices = [study.choose(**answer) for answer in stop.value.answers.values()]
        assert [one.scan.identity.id for one in choices] == ["SIEMENS_MOSAIC", "Z"]
        assert [one.anatomy for one in choices] == [None, None]
        with pytest.raises(InputError, match="another patient"):
            study.choose("4a", anatomy=2)
        with pytest.raises(InputError, match="another patient"):
            study.choose("4a", reverse="4b")
        with pytest.raises(MissingFact):
            study.choose(4)
    with open_study(mine[3]) as study:
        assert study.choose().scan.identity.id == "SIEMENS_MOSAIC"


def test_an_anatomy_of_another_visit_is_asked_about(unpacked, tmp_path):
    patient = forms.patient_of(copied(unpacked("siemens_mosaic")[:8], tmp_path)[0])
    forms.write_classic(tmp_path, forms.ramp(), **patient | {"StudyInstanceUID": "2.25.9"})
    with open_study(tmp_path) as study:
        with pytest.raises(MissingFact, match="another visit"):
            study.choose()
        assert study.choose(anatomy=2).anatomy.kind == "T1"


def test_a_ct_made_from_the_real_t1_can_be_the_anatomy(xa30, tmp_path):
    ct = forms.with_contrast(xa30.volume(xa30.get(5)), "CT")
    forms.write_classic(tmp_path, ct, "CT", **forms.patient_of(xa30.get(5).instances[0].path))
    with open_study(tmp_path) as study:
        volume = study.volume(study.choose_anatomy(of=xa30.get(10)))
    assert np.array_equal(volume.resampled(ct.grid, order=0).data, ct.data)


def test_two_t1s_are_asked_about(unpacked, tmp_path):
    patient = forms.patient_of(copied(unpacked("siemens_mosaic")[:8], tmp_path)[0])
    for number, kind in ((7, "T2"), (8, "T1"), (9, "T1")):
        forms.write_classic(tmp_path, forms.ramp(), kind, number, **patient)
    with open_study(tmp_path) as study:
        with pytest.raises(MissingFact, match="--anatomy N") as stop:
            study.choose()
        assert [answer["anatomy"] for answer in stop.value.answers.values()] == [8, 9, "none"]
        assert study.choose(anatomy=7).anatomy.kind == "T2"
        with pytest.raises(MissingFact) as stop:
            study.choose_anatomy()
    path = list(stop.value.answers.values())[1]["anatomy"]
    assert is_dicom(path)
    with open_study(path) as study:
        assert study.choose_anatomy().number == 9


@pytest.mark.parametrize("kind", ["T1", "T2", "FLAIR", "CT"])
@pytest.mark.parametrize("named", [True, False])
def test_an_anatomy_is_known_by_its_name_or_its_timing(tmp_path, kind, named):
    unnamed = {"SeriesDescription": "***"}
    fields = {"EchoTime": None} if named else unnamed
    forms.write_classic(tmp_path, forms.ramp(), kind, **fields)
    with open_study(tmp_path) as study:
        assert study.series[0].kind == kind


@pytest.mark.parametrize("axes", forms.AXES)
@pytest.mark.parametrize("kind", ["T1", "CT"])
def test_an_anatomy_lies_where_its_slices_say(tmp_path, axes, kind):
    forms.write_classic(tmp_path, forms.ramp(axes), kind)
    assert_is_ramp(only_volume(tmp_path))


@pytest.mark.parametrize(
    "command",
    [
        "dcmcjpeg",
        "dcmcjpls",
        "dcmcrle",
        "dcmconv +td",
        "dcmconv +tb",
        "dcmconv -F +ti",
        "dcmconv -F",
    ],
)
def test_every_encoding_gives_the_same_image(tmp_path, command):
    program, *options = command.split()
    for file in forms.write_classic(tmp_path, forms.ramp(shape=(21, 26, 5))):
        subprocess.run([forms.need(program), *options, file, file], check=True)
    assert is_dicom(tmp_path)
    assert_is_ramp(only_volume(tmp_path))


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda file: file.unlink(), "slices missing .*3 to 6 mm"),
        (lambda file: file.write_bytes(file.read_bytes()[:-300]), "cut short"),
        (lambda file: file.write_bytes(file.read_bytes()[:200]), "slices missing"),
    ],
)
def test_an_anatomy_with_a_hole_is_refused(tmp_path, harm, cause):
    harm(forms.write_classic(tmp_path, forms.ramp())[6])
    with pytest.raises(InputError, match=f"series 2 .*{cause}"):
        only_volume(tmp_path)


def test_of_two_echoes_the_later_is_the_anatomy(tmp_path):
    ramp = forms.ramp()
    same = {"SeriesInstanceUID": "2.25.5", "FrameOfReferenceUID": "2.25.6"}
    forms.write_classic(tmp_path / "a", ramp, "T2", EchoNumbers=2, **same)
    early = Volume(ramp.data * 2, ramp.affine)
    forms.write_classic(tmp_path / "b", early, "T2", EchoNumbers=1, EchoTime=15, **same)
    with pytest.warns(FibsegWarning, match="2 images"):
        assert_is_ramp(only_volume(tmp_path))


def test_a_dicomdir_tells_of_a_lost_last_slice(tmp_path):
    files = forms.write_classic(tmp_path / "DICOM", forms.ramp())
    subprocess.run([forms.need("dcmmkdir"), "+r", "DICOM"], cwd=tmp_path, check=True)
    assert_is_ramp(only_volume(tmp_path / "DICOMDIR"))
    files[-1].unlink()
    with pytest.raises(InputError, match="15 of the 16 files"):
        only_volume(tmp_path / "DICOMDIR")


def test_the_checksum_follows_the_content_alone(tmp_path):
    def checksum(path):
        with open_study(path) as study:
            return study.series[0].checksum()

    files = forms.write_classic(tmp_path / "Łódź 1", forms.ramp())
    first = checksum(files[0].parent)
    copied(files[:3], tmp_path / "Łódź 1" / "again")
    archive = shutil.make_archive(tmp_path / "z", "zip", tmp_path / "Łódź 1")
    assert checksum(archive) == checksum(files[0]) == first
    forms.edit(files[-1:], EchoTime=11)
    assert checksum(files[0]) != first


def test_a_thumbnail_has_the_patients_left_on_the_right(tmp_path):
    forms.write_classic(tmp_path, forms.ramp())  # brighter to the patient's right and front
    with open_study(tmp_path) as study:
        picture = study.series[0].thumbnail(65).astype(int)
    assert picture.shape == (65, 42)
    assert picture[0, 0] > picture[0, -1] > picture[-1, -1]


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("../x", 9, "outside"),
        ("/x", 9, "outside"),
        ("C:\\x", 9, "outside"),
        ("x", 2**40, "too much"),
    ],
)
def test_a_hostile_zip_is_refused(tmp_path, name, size, cause):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, b"123456789")
        archive.filelist[0].file_size = size
    with pytest.raises(InputError, match=cause), open_study(tmp_path / "a.zip"):
        pass


def test_a_cut_zip_and_an_empty_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match="no readable DICOM"), open_study(tmp_path):
        pass
    (tmp_path / "a.zip").write_bytes(b"PK\x03\x04" + bytes(99))
    with pytest.raises(InputError, match="cannot unpack"), open_study(tmp_path / "a.zip"):
        pass


def test_the_callers_error_stays_its_own(tmp_path, monkeypatch):
    forms.write_classic(tmp_path / "in", forms.ramp())
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    with pytest.raises(PermissionError), open_study(tmp_path / "in"):
        raise PermissionError
    assert not list((tmp_path / "tmp").iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
def test_copies_are_private_and_go_on_sigterm(tmp_path):
    forms.write_classic(tmp_path / "in", forms.ramp())
    archive = shutil.make_archive(tmp_path / "z", "zip", tmp_path / "in")
    (temporary := tmp_path / "tmp").mkdir()
    script = (
        "import sys; from fibseg.io.dicom import open_study\n"
        "with open_study(sys.argv[1]): print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, archive],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(temporary)},
    ) as process:
        process.stdout.readline()
        (scratch,) = filter(os.path.isdir, temporary.iterdir())
        assert scratch.stat().st_mode & 0o077 == 0 and len(list(scratch.iterdir())) == 16
        process.send_signal(signal.SIGTERM)
        process.wait()
    assert not list(temporary.iterdir())


def test_studies_are_found_under_a_folder(tmp_path):
    small = forms.ramp(shape=(4, 4, 2))
    first = forms.write_classic(tmp_path / "a" / "t1", small)
    forms.write_classic(tmp_path / "a" / "t2", small, "T2", 3)
    forms.write_classic(tmp_path / "site" / "b" / "DICOM", small, StudyInstanceUID="2.25.2")
    forms.write_classic(tmp_path / "out", small, Manufacturer="fibseg")
    copied(first, tmp_path / "site" / "copy")
    shutil.make_archive(tmp_path / "c", "zip", tmp_path / "a")
    with zipfile.ZipFile(tmp_path / "notes.zip", "w") as archive:
        archive.writestr("notes.txt", "no DICOM")
    found = [path.relative_to(tmp_path).as_posix() for path in find_studies(tmp_path)]
    assert found == ["a", "c.zip", "site/b", "site/copy"]
    assert find_studies(tmp_path / "a") == [tmp_path / "a"]


@pytest.mark.parametrize(
    ("axes", "form"), [("axial", "LABELMAP"), ("sagittal", "BINARY"), ("oblique", "FRACTIONAL")]
)
def test_a_lesion_is_read_from_a_segmentation(tmp_path, axes, form):
    image = forms.ramp(axes)
    masks = {"Tumour": np.zeros(image.grid.shape, bool), "Œdème": np.zeros(image.grid.shape, bool)}
    masks["Tumour"][3:7, 5:8, 2:5] = True
    masks["Œdème"][12:14, 9:20, 11] = True
    slices = forms.write_classic(tmp_path, image)
    path = forms.write_segmentation(tmp_path / "seg.dcm", slices, masks, form)
    with open_study(path) as study:
        segments = study.segments()
        assert study.drawn_on(segments[0]) is study.get(2)
        assert segments[0].frame_of_reference == study.get(2).frame_of_reference
    assert [segment.label for segment in segments] == list(masks)
    for segment, mask in zip(segments, masks.values(), strict=True):
        assert np.array_equal(segment.mask.resampled(image.grid, order=0).data, mask)
        assert np.allclose(segment.mask.grid.voxel_size, image.grid.voxel_size)


@pytest.mark.filterwarnings("error:Invalid value")
def test_the_series_command(cli, tmp_path):
    forms.write_classic(tmp_path, forms.ramp(), PatientBirthDate="***", SeriesDate="***")
    listed = cli("series", tmp_path)
    assert (listed.status, listed.err) == (0, "")
    assert listed.out.splitlines()[0] == "Test, Forms, id FORMS, scanned 2020-01-31"
    assert listed.out.splitlines()[2].split() == ["2", "T1", "21×26×16", "2×2.5×3", "T1", "head"]
    assert "Forms" not in cli("series", tmp_path, "--anonymous").out
