"""Series that an archive or an anonymiser has rewritten, uneven CTs, and outlined lesions."""

import io
import shutil
import subprocess

import nibabel as nib
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from fibseg._base.errors import FibsegWarning, InputError
from fibseg.data.volume import Volume
from fibseg.io.dicom import open_study
from tests import dicom_forms as forms

pytestmark = pytest.mark.filterwarnings("error::fibseg._base.errors.FibsegWarning")


def copied(files, folder):
    folder.mkdir(parents=True, exist_ok=True)
    return [shutil.copyfile(file, folder / file.name) for file in files]


def converted(path):
    """Return the values and the table of a study's one scan."""
    with open_study(path) as study:
        files = study.convert(study.choose().scan)
        return nib.load(files.image).get_fdata(), np.loadtxt(files.bvec)


def assert_same_volumes(ours, theirs):
    """Their order may differ."""
    for values, expected in zip(*(in_order(*each) for each in (ours, theirs)), strict=True):
        np.testing.assert_array_equal(values, expected)


def in_order(values, vectors):
    order = np.lexsort(vectors)
    return values[..., order], vectors[:, order]


@pytest.fixture(scope="module")
def enhanced(unpacked, tmp_path_factory):
    """Seven files of an enhanced series, and their conversion."""
    files = copied(unpacked("siemens_xa30_study")[22:29], tmp_path_factory.mktemp("enhanced"))
    forms.edit(files, NumberOfTemporalPositions=7)
    return files, converted(files[0].parent)


def as_jpeg_2000(file):
    dataset, frames = pydicom.dcmread(file), []
    for frame in dataset.pixel_array:
        Image.fromarray(frame).save(stream := io.BytesIO(), "JPEG2000", no_jp2=True)
        frames.append(stream.getvalue())
    dataset.PixelData = encapsulate(frames, fragments_per_frame=2)
    dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
    dataset.save_as(file)


@pytest.mark.parametrize("command", ["dcmcjpls", "dcmcjpeg +fs 1 -ot", "dcmcrle", None])
def test_a_compressed_enhanced_series_is_the_same(enhanced, tmp_path, command):
    for file in copied(enhanced[0], tmp_path):
        if command:
            program, *options = command.split()
            subprocess.run([forms.need(program), *options, file, file], check=True)
        else:
            as_jpeg_2000(file)
    assert_same_volumes(converted(tmp_path), enhanced[1])


def test_files_that_each_have_a_series_uid_are_one_scan(enhanced, tmp_path):
    for file in copied(enhanced[0], tmp_path):
        forms.edit([file], SeriesInstanceUID=uid.generate_uid())
    assert_same_volumes(converted(file), enhanced[1])


@pytest.fixture
def slab(unpacked, tmp_path):
    """Three slices of the Philips series, whose files go slice by slice."""
    files = copied(unpacked("philips_classic")[: 3 * 17], tmp_path)
    for file in files:
        dataset = pydicom.dcmread(file)
        dataset[0x2001, 0x1018].value = 3  # its count of slices
        dataset.save_as(file)
    return files


@pytest.mark.parametrize("numbers", ["sparse", "none"])
def test_slices_are_sorted_by_what_they_state(slab, tmp_path, numbers):
    expected = converted(tmp_path)
    new = 1 + np.random.default_rng(0).permutation(5000)
    for file, number in zip(slab, new.tolist(), strict=False):
        forms.edit([file], InstanceNumber=None if numbers == "none" else number)
    assert_same_volumes(converted(tmp_path), expected)


def test_a_series_that_lacks_only_its_trace_volume_is_whole(slab, tmp_path):
    for file in slab[16::17]:
        file.unlink()
    assert converted(tmp_path)[0].shape == (80, 80, 3, 16)


def test_a_mosaic_without_its_header_is_refused(data):
    with pytest.raises(InputError, match=r"series 4 .* lost its CSA header") as stop:
        converted(data / "faults" / "dicom" / "mosaic_no_csa.zip")
    assert "--fix-gradients" not in str(stop.value)


def ct_of(path):
    with open_study(path) as study:
        return study.volume(study.choose_anatomy())


@pytest.mark.parametrize("axes", ["axial", "tilted"])
@pytest.mark.parametrize("thick", [None, 2, 3])
def test_each_slice_of_a_ct_with_fine_pixels_lies_where_dicom_puts_it(tmp_path, axes, thick):
    image = forms.ramp(axes, (30, 34, 25), (0.5, 0.5, 2.5))
    files = forms.write_classic(tmp_path, image, "CT")
    if thick:
        forms.edit(files[12:], SliceThickness=2.5 * thick, AcquisitionNumber=2, KVP=140)
        for number in range(13, 25):
            if number % thick:
                files[number].unlink()
    volume = ct_of(tmp_path)
    points = volume.grid.to_world(np.moveaxis(np.indices(volume.grid.shape), 0, -1))
    assert volume.grid.shape == image.grid.shape
    assert np.abs(volume.data - forms.ramp_at(points)).max() < 0.6


def structure_set(path, slices, structures):
    """``structures`` gives each name a type, and outlines in RAS+ mm."""
    source, dataset = pydicom.dcmread(slices[0]), Dataset()
    dataset.update(forms.patient_of(slices[0]))
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.RTStructureSetStorage, uid.generate_uid()
    dataset.Modality, dataset.SeriesInstanceUID = "RTSTRUCT", uid.generate_uid()
    frame, series = source.FrameOfReferenceUID, item(SeriesInstanceUID=source.SeriesInstanceUID)
    study = item(RTReferencedSeriesSequence=[series])
    dataset.ReferencedFrameOfReferenceSequence = [
        item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])
    ]
    rows = []
    for number, (name, (kind, outlines)) in enumerate(structures.items(), 1):
        contours = [
            item(
                ContourGeometricType="CLOSED_PLANAR",
                ContourData=(each * [-1, -1, 1]).round(4).ravel().tolist(),
            )
            for each in outlines
        ]
        rows.append(
            (
                item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame),
                item(ReferencedROINumber=number, ContourSequence=contours),
                item(ReferencedROINumber=number, RTROIInterpretedType=kind),
            )
        )
    for keyword, column in zip(
        ("StructureSetROI", "ROIContour", "RTROIObservations"), zip(*rows, strict=True), strict=True
    ):
        setattr(dataset, f"{keyword}Sequence", list(column))
    dataset.save_as(path, implicit_vr=True)  # with no preamble, as planning systems write them
    return path


def item(**fields):
    dataset = Dataset()
    dataset.update(fields)
    return dataset


@pytest.mark.parametrize("axes", ["axial", "sagittal", "oblique"])
def test_a_lesion_is_read_from_an_rt_structure_set(tmp_path, axes):
    image = forms.ramp(axes)

    def boxes(low, high, slices):
        corners = np.array([low, (high[0], low[1]), high, (low[0], high[1])]) - 0.5
        return [image.grid.to_world(np.c_[corners, np.full(4, height)]) for height in slices]

    ring = [*boxes((3, 4), (12, 15), [2, 3, 4, 11, 12]), *boxes((5, 6), (8, 9), [3])]
    structures = {
        "Outline": ("EXTERNAL", boxes((0, 0), (21, 26), range(7))),
        "GTV": ("GTV", ring),
        "Chiasm": ("ORGAN", boxes((15, 15), (18, 18), [5])),
        "Met 2": ("", boxes((15, 2), (18, 5), [6])),
    }
    expected = np.zeros((2, *image.grid.shape), bool)
    expected[0, 3:12, 4:15, [2, 3, 4, 11, 12]] = expected[1, 15:18, 2:5, 6] = True
    expected[0, 5:8, 6:9, 3] = False
    path = structure_set(tmp_path / "plan", forms.write_classic(tmp_path, image), structures)
    with open_study(path) as study, pytest.warns(FibsegWarning, match="Outline, Chiasm: left out"):
        segments = study.segments()
        assert study.drawn_on(segments[0]) is study.get(2)
    assert [segment.label for segment in segments] == ["GTV", "Met 2"]
    for segment, mask in zip(segments, expected, strict=True):
        assert np.array_equal(segment.mask.resampled(image.grid, order=0).data, mask)
        millilitres = [
            each.data.sum() * each.grid.voxel_size.prod()
            for each in (segment.mask, Volume(mask, image.affine))
        ]
        assert millilitres[0] == pytest.approx(millilitres[1], rel=0.02)
