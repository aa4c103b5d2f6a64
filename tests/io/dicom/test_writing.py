import subprocess
from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from fibseg._base.errors import FibsegWarning, InputError
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.io.dicom import Item, Target, open_study, write_report
from tests import dicom_forms as forms
from tests.io.dicom.judges import (
    KINDS,
    errors_of,
    export,
    points_of,
    read_with_dcmtk,
    sample_items,
    segment_points,
    voxels_apart,
)

HALF_A_VOXEL = 0.53  # the sample fibers have a point every 0.05 voxels
PDF = b"%PDF-1.4\n%%EOF\n"
FORMS = [
    "axial T1",
    "sagittal T2",
    "coronal FLAIR",
    "oblique T1",
    "oblique CT",
    "enhanced",
    "nifti",
]


class Exported:
    """All kinds, written once for one anatomy."""

    def __init__(self, target, items, folder):
        self.items, self.folder, self.grid = items, folder, target.grid
        self.source = target.series.header
        self.source_errors = errors_of(target.series.instances[0].path)
        self.files = {kind: export(kind, target, items, folder) for kind in KINDS}
        self.files["dicom-report"] = write_report(target, PDF, folder / "dicom-report")

    def some_files(self):
        """Return every file but the inner slices."""
        burned, *others = self.files.values()
        return [burned[0], burned[-1], *(file for files in others for file in files)]


@pytest.fixture(scope="module", params=FORMS)
def exported(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    if request.param == "enhanced":
        study = request.getfixturevalue("xa30")
        result = Exported(Target(study.get(5)), sample_items(), folder)
        result.anatomy = study.volume(study.get(5))
    elif request.param == "nifti":  # floats, left-handed, and moved as by an alignment
        forms.write_classic(folder / "in", forms.ramp())
        ramp = forms.ramp("sagittal")
        moved = from_matvec(Rotation.from_euler("zx", [14, 9], True).as_matrix(), [20, -8, 15])
        anatomy = Volume(ramp.data / 1700, moved @ ramp.affine)
        items = sample_items(apply_affine(moved, (3, -5, 7)))
        with open_study(folder / "in") as study, pytest.warns(FibsegWarning, match="their own"):
            result = Exported(Target(study.choose_identity(), image=anatomy), items, folder)
        result.anatomy = anatomy
    else:
        axes, kind = request.param.split()
        anatomy = forms.ramp(axes)
        anatomy = Volume(anatomy.data - (1000 if kind == "CT" else 0), anatomy.affine)
        forms.write_classic(folder / "in", anatomy, kind)
        with open_study(folder / "in") as study:
            result = Exported(Target(study.choose_anatomy()), sample_items(), folder)
        result.anatomy = anatomy
    result.form = request.param
    return result


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    folder = tmp_path_factory.mktemp("anatomy")
    forms.write_classic(folder, forms.ramp())
    with open_study(folder) as study:
        yield Target(study.choose_anatomy())


def test_dciodvfy_finds_no_new_error(exported):
    new = {file.name: errors_of(file) - exported.source_errors for file in exported.some_files()}
    assert not any(new.values()), new


def test_dciodvfy_does_find_errors(target, tmp_path):
    for kind in KINDS:
        file = export(kind, target, sample_items(), tmp_path)[0]
        forms.edit([file], PatientSex=None)
        assert "PatientSex" in str(errors_of(file))


def test_results_join_the_study_as_new_research_series(exported):
    source = exported.source
    headers = [pydicom.dcmread(file) for file in exported.some_files()]
    for header in headers:
        for same in ("PatientName", "PatientID", "PatientBirthDate", "StudyInstanceUID"):
            assert header[same].value == source[same].value
        assert header.ImageType[0] == "DERIVED" and "research" in header.SeriesDescription
    (frame,) = {header.FrameOfReferenceUID for header in headers[:-1]}
    assert (frame == source.FrameOfReferenceUID) == (exported.form != "nifti")
    for new in ("SOPInstanceUID", "SeriesInstanceUID"):
        assert len({header[new].value for header in (source, *headers)}) == len(headers) + 1


def test_burned_series_read_back_by_dcm2niix(exported):
    images = forms.run_dcm2niix(exported.folder / "dicom-burned", exported.folder / "back")
    grey, colour = images["9001"], images["9002"]
    values = grey.get_fdata()
    anatomy = exported.anatomy.resampled(Volume(values, grey.affine).grid, order=0).data
    bright = apply_affine(grey.affine, np.argwhere(values > anatomy.max() * 1.01))
    fibers = np.concatenate([item.fibers.points for item in exported.items[:2]])
    assert voxels_apart(bright, fibers, exported.grid) < HALF_A_VOXEL
    unchanged = np.abs(values - anatomy) < anatomy.max() / 3000
    assert 0.95 < unchanged.mean() < 1
    rgb = np.asarray(colour.dataobj)
    for item in exported.items:
        own = np.argwhere(rgb == np.array(item.colour, rgb.dtype))
        centres = apply_affine(colour.affine, own)
        if item.fibers:
            assert voxels_apart(centres, item.fibers.points, exported.grid) < HALF_A_VOXEL
        else:
            assert len(centres) > 5
            assert np.linalg.norm(centres - item.points().mean(axis=0), axis=1).max() < 8.5
    slices = [
        pydicom.dcmread(file) for file in exported.files["dicom-burned"] if "grey" in file.name
    ]
    assert len({(one.WindowCenter, one.WindowWidth) for one in slices}) == 1
    assert "AF right (doubtful) = " in slices[0].ImageComments


def test_tracts_that_overlap_both_show_under_the_lesion_and_above_the_key(target, tmp_path):
    grid, block = target.grid, np.zeros(target.grid.shape, bool)
    block[6:15, 8:19, 8] = True
    rows = [grid.to_world(np.linspace((2, y, 8), (18, y, 8), 50)) for y in range(3, 23)]
    items = [
        Item("Tumour", (255, 60, 68), mask=Volume(block, grid.affine), kind="tumour"),
        Item("One", (0, 0, 255), Fibers(rows), number=1),
        Item("Two", (0, 255, 0), Fibers(rows), number=2),
        Item("Unplanned", (9, 9, 99), Fibers(rows), planned=False),
    ]
    export("dicom-burned", target, items, tmp_path)
    grey, colour = (
        pydicom.dcmread(tmp_path / f"dicom-burned/{stem}-0009.dcm") for stem in ("grey", "colour")
    )
    pixels, outline = colour.pixel_array, 2 * (9 + 11) - 4
    counts = [(pixels == item.colour).all(axis=2).sum() for item in items]
    assert counts == [outline, (17 * 20 - outline) / 2, (17 * 20 - outline) / 2, 0]
    key = pixels[grid.shape[1] :].astype(int)
    assert all((np.abs(key - item.colour).sum(axis=2) < 3).any() for item in items[:3])
    levels = dict(part.split(" = ") for part in grey.ImageComments.split("; ") if " = " in part)
    assert list(levels) == ["One", "Two"] and grey.overlay_array(0x6000).any()
    assert all((grey.pixel_array == int(level)).sum() > 17 * 20 / 3 for level in levels.values())


def test_segmentation_read_back_by_dcmtk_and_highdicom(exported):
    (file,) = exported.files["dicom-seg"]
    points = segment_points(file)
    assert list(points) == ["CST left", "AF right (doubtful)", "Lesion", "Margin"]
    seg = hd.seg.segread(file)
    volume = seg.get_volume()
    for number, (item, centres) in enumerate(zip(exported.items, points.values(), strict=True)):
        if item.fibers:
            assert voxels_apart(centres, item.fibers.points, exported.grid) < HALF_A_VOXEL
        else:
            assert np.linalg.norm(centres.mean(axis=0) - item.points().mean(axis=0)) < 1
        theirs = apply_affine(forms.LPS @ volume.affine, np.argwhere(volume.array[..., number]))
        assert voxels_apart(theirs, centres, exported.grid) < 0.01
        lab = seg.SegmentSequence[number].RecommendedDisplayCIELabValue
        rgb = hd.color.CIELabColor.from_dicom_value(lab).to_rgb(clip=True)
        assert np.abs(np.subtract(rgb, item.colour)).max() <= 2


def test_a_large_segmentation_is_cut_to_its_segments_and_loses_no_voxel(
    target, tmp_path, monkeypatch
):
    items = sample_items()[:3]
    (whole,) = export("dicom-seg", target, items, tmp_path / "whole")
    monkeypatch.setattr("fibseg.io.dicom.writing.segmentation._MOST_WHOLE_BYTES", 0)
    (cut,) = export("dicom-seg", target, items, tmp_path / "cut")
    seg = hd.seg.segread(cut)
    assert seg.Columns < target.grid.shape[0] and seg.Rows < target.grid.shape[1]
    assert not errors_of(cut)
    volume, found = seg.get_volume(), segment_points(cut)
    for number, (label, centres) in enumerate(segment_points(whole).items()):
        np.testing.assert_allclose(found[label], centres, atol=1e-4)
        theirs = apply_affine(forms.LPS @ volume.affine, np.argwhere(volume.array[..., number]))
        assert voxels_apart(theirs, centres, target.grid) < 0.01


def test_tracks_read_back_by_dcmtk(exported):
    tracks, lesions = exported.files["dicom-tracks"]
    sets = read_with_dcmtk(tracks)["TrackSetSequence"]
    for item, found in zip(exported.items[:2], sets, strict=True):
        assert found["TrackSetLabel"] == [item.name]
        assert np.array_equal([points_of(one) for one in found["TrackSequence"]], list(item.fibers))
    assert list(segment_points(lesions)) == ["Lesion", "Margin"]


def lines_of(file):
    for surface in read_with_dcmtk(file)["SurfaceSequence"]:
        points = points_of(surface["SurfacePointsSequence"][0])
        for line in surface["SurfaceMeshPrimitivesSequence"][0]["LineSequence"]:
            numbers = np.frombuffer(line["PrimitivePointIndexList"], "<u2")
            assert np.array_equal(
                numbers, np.frombuffer(line["LongPrimitivePointIndexList"], "<u4")
            )
            yield points[numbers - 1]


def test_surfaces_read_back_by_dcmtk(exported):
    for item, file in zip(exported.items, exported.files["dicom-surface"], strict=True):
        found = read_with_dcmtk(file)
        assert found["SegmentSequence"][0]["SegmentLabel"] == [item.name]
        if item.fibers:
            assert np.array_equal(list(lines_of(file)), list(item.fibers))
            continue
        (surface,) = found["SurfaceSequence"]
        points = points_of(surface["SurfacePointsSequence"][0])
        listed = surface["SurfaceMeshPrimitivesSequence"][0]["LongTrianglePointIndexList"]
        triangles = points[np.frombuffer(listed, "<u4").reshape(-1, 3) - 1]
        assert np.linalg.det(triangles).sum() / 6 == pytest.approx(item.mask.data.sum(), rel=0.05)
        assert np.allclose(points.mean(axis=0), item.points().mean(axis=0), atol=0.01)


def test_a_large_tract_is_cut_into_surfaces_of_16_bits(target, tmp_path):
    lines = np.random.default_rng(0).uniform(-9, 9, (70, 1000, 3)).astype(np.float32)
    unusable = [np.zeros((1, 3)), np.full((2, 3), np.nan)]
    item = Item("many", (1, 2, 3), Fibers([*unusable, *lines]))
    (file,) = export("dicom-surface", target, [item], tmp_path)
    assert pydicom.dcmread(file).NumberOfSurfaces == 2
    assert np.array_equal(list(lines_of(file)), lines)


def test_the_report_read_back_by_dcmtk(target, tmp_path):
    (file,) = write_report(target, PDF, tmp_path)
    subprocess.run([forms.need("dcm2pdf"), file, tmp_path / "back.pdf"], check=True)
    assert (tmp_path / "back.pdf").read_bytes().rstrip(b"\0") == PDF


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize("name", ["Müller^Zoë", "Łukasiewicz^Żaneta=山田^太郎"])
def test_placeholders_and_awkward_names_are_written_validly(tmp_path, name):
    placeholders = ("PatientBirthDate", "StudyDate", "StudyTime", "PatientSex", "PatientPosition")
    fields = dict.fromkeys((*placeholders, "FrameOfReferenceUID", "ScanningSequence"), "***")
    forms.write_classic(tmp_path / "in", forms.ramp(), PatientName=name, **fields)
    label = f"Faisceau arqué\\\n{name[0] * 90} left"
    items = [replace(sample_items()[1], label=label)]
    with open_study(tmp_path / "in") as study:
        target = Target(study.choose_anatomy())
        files = [export(kind, target, items, tmp_path)[0] for kind in KINDS]
        files += write_report(target, PDF, tmp_path)
    _, seg, tracks, surface, _ = headers = [pydicom.dcmread(file) for file in files]
    for file, header in zip(files, headers, strict=True):
        assert not errors_of(file)
        assert header.PatientName == name
        assert not any(header.get(keyword) for keyword in placeholders)
    assert len({header.FrameOfReferenceUID for header in headers[:-1]}) == 1
    for text in (
        seg.SegmentSequence[0].SegmentLabel,
        tracks.TrackSetSequence[0].TrackSetLabel,
        surface.SegmentSequence[0].SegmentLabel,
        surface.SeriesDescription,
    ):
        assert text.startswith("Faisceau arqué") and " left (doubtful)" in text


def test_a_nifti_made_from_the_series_keeps_its_frame(target, tmp_path):
    ramp = forms.ramp()
    flip = np.diag([-1.0, 1, 1, 1])
    flip[0, 3] = ramp.data.shape[0] - 1
    lent = Target(target.series, image=Volume(ramp.data[::-1], ramp.affine @ flip))
    assert lent.frame_of_reference == target.series.frame_of_reference
    assert np.array_equal(lent.volume.data, ramp.data) and len(lent.sources) == 16


def test_a_sheared_nifti_gets_square_slices(target):
    ramp = forms.ramp()
    shear = from_matvec(np.array([[1, 0.2, 0], [0, 1, 0], [0, 0, 1]]))
    volume = Target(target.series, image=Volume(ramp.data, shear @ ramp.affine)).volume
    assert volume.affine[:3, 0] @ volume.affine[:3, 1] == pytest.approx(0, abs=1e-9)
    point = np.array([[5.0, -9, 4]])
    assert volume.sample(apply_affine(shear, point)) == pytest.approx(forms.ramp_at(point), abs=1)


def test_a_tilted_ct_keeps_its_slices(tmp_path):
    forms.write_classic(tmp_path / "in", forms.ramp("tilted"), "CT")
    items = sample_items()[:1]
    with open_study(tmp_path / "in") as study:
        target = Target(study.choose_anatomy())
        (file,) = export("dicom-seg", target, items, tmp_path)
        centres = segment_points(file)["CST left"]
        assert voxels_apart(centres, items[0].fibers.points, target.grid) < HALF_A_VOXEL
    with open_study(file) as study:
        mask = study.segments()[0].mask
    assert voxels_apart(mask.grid.to_world(np.argwhere(mask.data)), centres, target.grid) < 0.01


def test_fibers_that_miss_the_anatomy_are_not_written_silently(target, tmp_path):
    far = sample_items((500, 0, 0))[:1]
    with pytest.raises(InputError, match="align"):
        export("dicom-seg", target, far, tmp_path)
    with pytest.warns(FibsegWarning, match="outside the anatomy.*CST left"):
        export("dicom-seg", target, far + sample_items()[1:], tmp_path)


def test_our_own_series_are_never_the_anatomy(tmp_path):
    forms.write_classic(tmp_path, forms.ramp(), "T2")
    with open_study(tmp_path) as study:
        export("dicom-burned", Target(study.choose_anatomy()), sample_items(), tmp_path)
    with open_study(tmp_path) as study:
        assert [one.kind for one in study.series] == ["T2", "derived", "derived"]
