"""A scan in parts gives the tensors of the whole one."""

import json
import shutil
import subprocess
from dataclasses import replace

import nibabel as nib
import numpy as np
import pydicom
import pytest

import fibseg
from fibseg._base.errors import MissingFact
from fibseg.data.volume import Volume
from fibseg.diffusion.tensors import fit_tensors
from fibseg.io.dicom import open_study
from fibseg.io.images import load_grid
from fibseg.io.reversed_series import find_partner, images_of_scan, load_reversed, scan_served_by
from fibseg.io.scan_parts import ScanFile
from fibseg.io.scans import load_scan
from fibseg.pipeline.opening import fit_scan
from fibseg.pipeline.recipe import Recipe
from tests import dicom_forms as forms
from tests.scans import (
    BVALS,
    BVECS,
    assert_true_tensor,
    bent,
    directions,
    resampled_exactly,
    rigid,
    signal,
    write_scan,
)

pytestmark = pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")

FIRST, SECOND = [0, *range(1, 13, 2)], [0, *range(2, 13, 2)]


def corrected(source, **options):
    return fit_scan(source, Recipe.of(**options)).correction.corrected


def fa_of(result):
    return result.tensors.image(result.tensors.fa).data


@pytest.fixture(scope="module")
def clean(data):
    image = nib.load(data / "faults" / "clean.nii.gz")
    tables = [np.loadtxt(data / "faults" / f"clean.{end}").T for end in ("bval", "bvec")]
    return image.get_fdata(dtype="f4"), *tables, image.affine


@pytest.fixture(scope="module")
def whole(data):
    return corrected(data / "faults" / "clean.nii.gz")


def part(root, name, scan, volumes, change=lambda values: values, **sidecar):
    values, bvals, bvecs, affine = scan
    path = write_scan(
        root / "sub-1" / "dwi",
        data=change(values[..., volumes]),
        bvals=bvals[volumes],
        bvecs=bvecs[volumes],
        affine=affine,
        name=f"sub-1_{name}_dwi.nii",
    )
    path.with_suffix(".json").write_text(json.dumps(sidecar))
    return path


def bulge(grid, most_mm):
    x, y, _ = np.indices(grid.shape)
    return most_mm * np.exp(-((x - 22) ** 2 + (y - 36) ** 2) / 200)


def bending(scan, most_mm):
    grid = Volume(scan[0], scan[3]).grid
    return lambda values: np.stack(
        [bent(grid.filled(each), bulge(grid, most_mm)).data for each in np.moveaxis(values, 3, 0)],
        -1,
    )


def assert_like(result, whole, tolerance):
    inner = whole.brain.data & result.brain.data
    assert fa_of(result)[inner].mean() == pytest.approx(fa_of(whole)[inner].mean(), rel=tolerance)


@pytest.mark.parametrize(
    ("bvals", "gains"),
    [
        ([0, *[1000] * 6] * 2, [1] * 7 + [2] * 7),
        ([*[1000] * 6, 0] * 2, [1] * 7 + [0.8] * 7),  # each run ends with its b0
        ([0, *[1000] * 6, 0, *[1000] * 6, 0, *[1000] * 6], [1] * 7 + [0.5] * 7 + [1.2] * 7),
        ([0, *[700] * 8, 0, 0, *[1400] * 8], [1] * 9 + [1.1] * 10),
        ([0, *[700] * 8, 0, *[1400] * 8, 0], [1] * 9 + [0.4] * 10),
    ],
)
def test_each_run_of_a_file_is_scaled_by_its_own_b0(tmp_path, bvals, gains):
    bvals, bvecs = np.array(bvals, float), directions(len(bvals))
    values = 1000 * np.exp(-0.0008 * bvals) * np.ones_like(signal(bvals, bvecs))
    path = write_scan(tmp_path, data=values * np.float32(gains), bvals=bvals, bvecs=bvecs)
    with pytest.warns(fibseg.FibsegWarning, match="differ in gain"):
        np.testing.assert_allclose(load_scan(path).image.data, values, rtol=1e-4)


@pytest.mark.parametrize(("name", "fa"), [("two_gains", 0.21), ("low_shell", 0.17)])
def test_the_mean_fa_of_joined_runs_and_of_a_weak_low_shell(data, name, fa):
    assert corrected(data / "faults" / f"{name}.nii.gz").tensors.fa.mean() == pytest.approx(
        fa, abs=0.005
    )


@pytest.mark.parametrize("factor", [0.6, 0.9])
def test_a_b0_that_is_dark_alone_begins_no_run(tmp_path, clean, factor):
    volumes = [*range(7), 0, *range(7, 13)]
    gains = np.where(np.arange(14) == 7, factor, 1)
    assert load_scan(part(tmp_path, "run-1", clean, volumes, lambda v: v * gains)).rescaled == ()


def test_bids_runs_with_one_multipart_id_are_one_scan(tmp_path, clean, whole):
    first = part(tmp_path, "run-1", clean, FIRST, MultipartID="a")
    second = part(tmp_path, "run-2", clean, SECOND, lambda values: 3 * values, MultipartID="a")
    other = part(tmp_path, "run-3", clean, list(range(13)), MultipartID="b")
    assert [scan_served_by(each) for each in (first, second, other)] == [None, first, None]
    with pytest.warns(fibseg.FibsegWarning, match="one scan was made of .*run-2.* and .*run-1"):
        result = corrected(second)
    assert [each.kind for each in result.quality.corrections] == ["parts", "gain"]
    assert_like(result, whole, 0.01)


def test_a_head_that_moved_between_runs_is_not_taken_for_a_reversed_one(tmp_path, clean, whole):
    def move(values):
        to_source = rigid([0, 0, 2], [1.5, -2, 0])
        return np.stack([resampled_exactly(v, to_source) for v in np.moveaxis(values, 3, 0)], -1)

    first = part(tmp_path, "run-1", clean, FIRST, MultipartID="a")
    part(tmp_path, "run-2", clean, SECOND, move, MultipartID="a")
    result = corrected(first)
    assert result.quality.distortion_mm is None
    assert result.quality.moved_volumes == tuple(range(7, 14))
    assert_like(result, whole, 0.03)


def test_plain_parts_are_one_scan_too_but_repeats_are_not(tmp_path):
    tiny = signal(), BVALS, BVECS, np.diag([-2.0, 2, 2, 1])
    b0, rest = part(tmp_path, "acq-b0", tiny, [0]), part(tmp_path, "acq-dti", tiny, range(1, 13))
    assert scan_served_by(b0) == rest
    assert_true_tensor([ScanFile(path) for path in images_of_scan(rest)])
    for name, volumes, echo, count in (
        ("b", SECOND, 0.08, 2),
        ("c", FIRST, 0.08, 1),
        ("d", SECOND, 0.1, 1),
    ):
        one = part(tmp_path / name, "run-1", tiny, FIRST, EchoTime=0.08)
        part(tmp_path / name, "run-2", tiny, volumes, EchoTime=echo)
        assert len(images_of_scan(one)) == count


def test_a_part_of_another_echo_time_is_set_against_its_own_b0(tmp_path, clean, whole):
    b0 = clean[0][..., :1]
    longer = 0.7 * (1 + b0 / b0.max())  # fluid loses less than tissue
    first = part(tmp_path, "run-1", clean, list(range(7)), MultipartID="a", EchoTime=0.08)
    volumes = [0, *range(7, 13)]
    part(tmp_path, "run-2", clean, volumes, lambda v: v * longer, MultipartID="a", EchoTime=0.1)
    assert_like(corrected(first), whole, 0.02)


@pytest.mark.parametrize(("most_mm", "stated"), [(6, False), (0, True)])
def test_half_the_directions_in_each_polarity(tmp_path, clean, whole, most_mm, stated):
    def write(name, volumes, sign):
        code = {"PhaseEncodingDirection": "j" if sign > 0 else "j-"} if stated else {}
        return part(
            tmp_path / name[-1],
            name,
            clean,
            volumes,
            bending(clean, sign * most_mm),
            MultipartID="a",
            **code,
        )

    # The bending blurs, so the scan to compare with has all directions in both polarities.
    halves, _ = write("run-1_acq-h", FIRST[:5], 1), write("run-2_acq-h", [*SECOND, *FIRST[5:]], -1)
    result = corrected(halves)
    if most_mm:
        every = list(range(13))
        whole = corrected(write("dir-AP_acq-w", every, 1), reverse=write("dir-PA_acq-w", every, -1))
    assert len(result.scan.gradients) == 14
    assert (result.quality.distortion_mm or 0) == pytest.approx(
        np.percentile(bulge(result.brain.grid, most_mm)[result.brain.data], 95), abs=0.6
    )
    assert_like(result, whole, 0.04)


def test_a_reversed_series_whose_table_is_flipped_does_not_join(tmp_path, clean):
    values, bvals, bvecs, affine = clean
    every = list(range(13))
    scan = part(tmp_path, "dir-AP", clean, every, bending(clean, 4))
    part(tmp_path, "dir-PA", (values, bvals, bvecs * [1, -1, 1], affine), every, bending(clean, -4))
    with pytest.warns(fibseg.FibsegWarning, match="flipped against"):
        result = corrected(scan)
    assert len(result.scan.gradients) == 13 and result.quality.distortion_mm > 2


def test_readout_times_are_compared_in_millimetres(tmp_path):
    def write(name, size, code):
        tiny = signal(), BVALS, BVECS, np.diag([-2.0, size, 2, 1])
        return part(tmp_path, name, tiny, [0], PhaseEncodingDirection=code, TotalReadoutTime=0.05)

    scan, coarse = write("dir-PA", 2, "j"), write("dir-AP", 2.6, "j-")
    assert load_reversed([ScanFile(coarse)], scan, load_grid(scan)).readout_ratio == pytest.approx(
        1.3
    )


def test_a_field_map_that_is_meant_for_the_scan_may_differ_in_any_entity(tmp_path):
    tiny = signal(), BVALS, BVECS, np.diag([-2.0, 2, 2, 1])
    scan = part(tmp_path, "rec-norm", tiny, range(13), PhaseEncodingDirection="j")
    epi = write_scan(tmp_path / "sub-1" / "fmap", name="sub-1_ce-gad_dir-AP_epi.nii")
    for fields, found in (({}, None), ({"IntendedFor": f"dwi/{scan.name}"}, epi)):
        epi.with_suffix(".json").write_text(json.dumps({"PhaseEncodingDirection": "j-"} | fields))
        assert find_partner(scan) == found


def test_the_phase_axis_of_a_sagittal_mif_is_the_one_that_mrtrix_means(tmp_path):
    sagittal = np.array([[0, 0, -2.0, 0], [-2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 0, 1]])
    files = []
    for name, code in (("dir-AP", "i"), ("dir-PA", "i-")):
        nifti = part(
            tmp_path, name, (signal(), BVALS, BVECS, sagittal), [0], PhaseEncodingDirection=code
        )
        files.append(tmp_path / f"{name}.mif")
        sidecars = [
            "-json_import",
            nifti.with_suffix(".json"),
            "-json_export",
            files[-1].with_suffix(".json"),
        ]
        subprocess.run([forms.need("mrconvert"), "-quiet", nifti, files[-1], *sidecars], check=True)
    grid = load_grid(files[0])
    axis = load_reversed([ScanFile(files[1])], files[0], grid).axis
    assert nib.aff2axcodes(grid.affine)[axis] in "AP"


@pytest.fixture(scope="module")
def philips(data):
    """The tensors of the slices that the faulty Philips studies are cut from."""
    with open_study(data / "dicom" / "philips_classic.zip") as study:
        scan = load_scan(study.convert(study.get(601)).image)
    slab = replace(scan, image=Volume(scan.image.data[:, :, 16:28], scan.image.affine))
    return lambda mask: fit_tensors(slab, mask).lower_triangle


@pytest.mark.parametrize(("name", "parts"), [("b0_apart", 2), ("renumbered", 0), ("two_runs", 2)])
def test_philips_series_in_parts_or_out_of_order(data, philips, name, parts):
    result = corrected(data / "faults" / "dicom" / f"{name}.zip")
    assert len(result.scan.parts) == parts
    # A second b0 weighs a little in the fit.
    error = np.abs(result.tensors.lower_triangle - philips(result.brain)).max()
    assert error < (2e-5 if name == "two_runs" else 1e-9)


def test_series_say_what_is_one_scan_where_that_is_open(data, tmp_path, cli):
    files = sorted((forms.unzip(data / "faults/dicom/two_runs.zip", tmp_path) / "DICOM").iterdir())
    with open_study(tmp_path) as study:
        assert [study.key_of(scan) for scan in study.scans()] == ["601,701"]
        assert [one.key for one in study.choose(601).parts] == ["601"]
    (tmp_path / "again").mkdir()
    again = [shutil.copy(file, tmp_path / "again") for file in files[:108]]
    forms.edit(again, SeriesNumber=801, SeriesInstanceUID="2.25.801")
    with open_study(tmp_path) as study, pytest.raises(MissingFact, match="--series 601,701,801"):
        study.choose()
    done = cli("track", tmp_path, "--series", "601,801", "--fibers", "1", "-o", tmp_path / "out")
    assert done.status == 0 and "one scan was made of series 601 and series 801" in done.err
    assert "none of 18 volumes" in done.out


def test_a_stop_speaks_of_the_series_and_passes_on_dcm2niixs_doubt(data, tmp_path):
    for file in sorted(
        (forms.unzip(data / "dicom/siemens_mosaic.zip", tmp_path) / "DICOM").iterdir()
    ):
        dataset = pydicom.dcmread(file)
        tiles = dataset.pixel_array.reshape(7, 82, 7, 82).swapaxes(1, 2).reshape(49, 82, 82).copy()
        tiles[:48] = tiles[47::-1]
        dataset.PixelData = tiles.reshape(7, 7, 82, 82).swapaxes(1, 2).tobytes()
        dataset.save_as(file)
    with pytest.raises(
        MissingFact, match=r"^series 4: .*mirrored.*dcm2niix warned.*export"
    ) as stop:
        corrected(tmp_path)
    assert "from DICOM" not in str(stop.value) and "Validate vectors" in stop.value.question
