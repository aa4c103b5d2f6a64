import shutil
import subprocess

import nibabel as nib
import nrrd
import numpy as np
import pytest

from fibseg import FibsegWarning, InputError
from fibseg._base.errors import MissingFact, silenced
from fibseg.io.scans import is_scan, load_scan
from tests.scans import (
    BVALS,
    BVECS,
    LAS,
    REAL,
    SHAPE,
    assert_true_tensor,
    directions,
    rigid,
    signal,
    write_scan,
)

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")


def test_b0_volumes_may_be_low_repeated_without_vectors_and_anywhere(tmp_path):
    order = [1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 9, 10, 11, 12, 0]
    bvals, bvecs = BVALS[order], BVECS[order]
    bvals[[2, 6]], bvecs[2], bvecs[6] = (5, 50), np.nan, (0.3, 0, 0)
    assert_true_tensor(write_scan(tmp_path, data=signal()[..., order], bvals=bvals, bvecs=bvecs))


@pytest.mark.parametrize("name", REAL)
def test_a_zero_vector_is_told_by_its_signal_on_real_scans(data, tmp_path, name):
    folder = data / "dwi" / name
    image = nib.load(folder / "dwi.nii.gz").slicer[::3, ::3, ::3]
    values = image.get_fdata(dtype=np.float32)
    bvals, bvecs = np.loadtxt(folder / "dwi.bval"), np.loadtxt(folder / "dwi.bvec").T
    trace = np.exp(np.log(values[..., 1:] + 1).mean(axis=3, keepdims=True))
    scan = {
        "data": np.concatenate([values, trace], axis=3),
        "bvecs": np.vstack([bvecs, np.zeros(3)]),
        "affine": image.affine,
    }
    with pytest.warns(FibsegWarning, match=f"volume {len(bvals)} .* left out as a trace"):
        loaded = load_scan(write_scan(tmp_path, bvals=np.r_[bvals, bvals[1]], **scan))
    np.testing.assert_array_equal(loaded.image.data, values)

    with pytest.warns(FibsegWarning) as caught:  # now the only b0 is labelled as weighted, too
        loaded = load_scan(write_scan(tmp_path, bvals=np.full(len(bvals) + 1, bvals[1]), **scan))
    assert "volume 0 (counted from 0); the signal is that of a b0" in str(caught[0].message)
    np.testing.assert_array_equal(loaded.gradients.bvals, bvals)


def test_a_mislabelled_b0_beside_a_true_one_is_used(tmp_path):
    order = [*range(13), 0]
    scan = {"data": signal()[..., order], "bvals": np.r_[BVALS, 1000], "bvecs": BVECS[order]}
    with pytest.warns(FibsegWarning, match="volume 13 .* used as one"):
        assert load_scan(write_scan(tmp_path, **scan)).gradients.is_b0.sum() == 2


@pytest.mark.parametrize(
    ("shells", "fitted", "said"),
    [
        ({3000: 12, 1000: 12, 2000: 12}, [1000], "b = 1000; b = 2000, 3000 is left out"),
        ({700: 8, 1505: 12}, [700, 1505], "fitted to b = 700, 1505$"),
        ({3000: 12, 2000: 12}, [2000], "b = 2000; b = 3000 is left out"),
        ({300: 3, 2000: 12, 3000: 12}, [2000], "b = 2000; b = 300, 3000 is left out"),
        ({300: 6, 2000: 30}, [2000], "b = 2000; b = 300 is left out"),
        ({1000: 6, 2000: 30}, [1000, 2000], "fitted to b = 1000, 2000$"),
    ],
)
def test_shells_up_to_1500_are_fitted_unless_they_tell_too_little(tmp_path, shells, fitted, said):
    bvals = np.r_[np.repeat(list(shells), list(shells.values())), 0.0]
    bvecs = directions(len(bvals))
    data = signal(bvals, bvecs)
    data[..., bvals > max(fitted)] *= 1.5  # as the tensor model fails at a high b
    path = write_scan(tmp_path, data=data, bvals=bvals, bvecs=bvecs)
    with pytest.warns(FibsegWarning, match=said):
        gradients = load_scan(path).gradients
        assert sorted(set(gradients.bvals[gradients.for_tensors])) == [0, *fitted]
        assert_true_tensor(path)


def test_scattered_b_values_are_one_shell(tmp_path):
    assert_true_tensor(write_scan(tmp_path, bvals=np.r_[0, np.linspace(1960, 2040, 12)]))


def test_blank_volumes_are_left_out(tmp_path):
    order = [0, *range(13)]
    data = signal()[..., order]
    data[..., 0], data[..., 5] = 0, np.nan
    path = write_scan(tmp_path, data=data, bvals=BVALS[order], bvecs=BVECS[order])
    with pytest.warns(FibsegWarning, match="no signal in volumes 0, 5"):
        assert len(load_scan(path).gradients) == 12
        assert_true_tensor(path)


def test_a_b0_that_is_not_where_the_table_says_stops_the_scan(tmp_path):
    path = write_scan(tmp_path, data=np.roll(signal(), -1, axis=3))
    with pytest.raises(MissingFact, match=r"no brighter .* volume 12 is the brightest") as stop:
        load_scan(path)
    assert len(load_scan(path, **stop.value.answers.popitem()[1]).gradients) == 13


@pytest.mark.parametrize("b", [[1500] * 5, [500]])
def test_b0s_that_the_table_calls_weighted_do_not_make_the_true_one_look_dark(data, tmp_path, b):
    clean, extra = data / "faults" / "clean", len(b)
    image = nib.load(clean.with_suffix(".nii.gz"))
    bvals, bvecs = (np.loadtxt(clean.with_suffix(end)).T for end in (".bval", ".bvec"))
    path = write_scan(
        tmp_path,
        data=np.asarray(image.dataobj)[..., [*range(13), *[0] * extra]],
        bvals=np.r_[bvals, b],
        bvecs=np.r_[bvecs, bvecs[1 : 1 + extra]],
    )
    with silenced():
        assert load_scan(path).left_out == ()


@pytest.mark.parametrize("factor", [0.1, 0.6])
def test_a_dark_b0_is_left_out_where_a_sound_one_remains(tmp_path, factor):
    order = [0, *range(13)]
    data = signal()[..., order]
    data[..., 0] *= factor
    path = write_scan(tmp_path, data=data, bvals=BVALS[order], bvecs=BVECS[order])
    with pytest.warns(FibsegWarning, match="b0 in volume 0 .* far darker"):
        assert load_scan(path).left_out == (0,)
        assert_true_tensor(path)


def test_a_lowest_b_up_to_100_is_the_b0_and_an_option_sets_the_limit(tmp_path):
    def with_lowest(b):
        bvecs = np.vstack([[1, 0, 0], BVECS[1:]])
        return write_scan(tmp_path, data=signal(), bvals=np.r_[b, BVALS[1:]], bvecs=bvecs)

    with pytest.warns(FibsegWarning, match="b = 60 in volume 0 .* used as a b0"):
        assert_true_tensor(with_lowest(60))
    with pytest.raises(InputError, match="--b0-max"):
        load_scan(with_lowest(150))
    with pytest.warns(FibsegWarning, match="b = 150"):
        assert_true_tensor(with_lowest(150), b0_max=150)


@pytest.mark.parametrize("name", ["mrtrix.mif.gz", "mrtrix_table.nii.gz", "in_metres.nii.gz"])
def test_other_forms_of_a_real_scan_read_as_the_clean_one(data, name):
    clean, other = (load_scan(data / "faults" / file) for file in ("clean.nii.gz", name))
    assert_same_scan(other, clean)


def assert_same_scan(scan, clean):
    image, true = scan.image.stored_as_ras(), clean.image.stored_as_ras()
    np.testing.assert_allclose(image.data, true.data, rtol=1e-5)
    np.testing.assert_allclose(image.affine, true.affine, atol=1e-3)
    np.testing.assert_allclose(scan.gradients.bvals, clean.gradients.bvals, rtol=1e-3)
    np.testing.assert_allclose(scan.gradients.vectors, clean.gradients.vectors, atol=1e-4)


def oblique_scan(folder):
    data = signal() * np.random.default_rng(0).uniform(0.9, 1.1, (*SHAPE, 13)).astype(np.float32)
    affine = rigid([20, 5, -30], [1, 2, 3]) @ LAS @ np.diag([1, 1.2, 1.5, 1])
    return write_scan(folder, data=data, affine=affine)


@pytest.mark.skipif(not shutil.which("mrconvert"), reason="needs MRtrix3")
@pytest.mark.parametrize("strides", ["-1,2,3,4", "3,-4,-2,1", "-2,3,1,-4"])
def test_a_mif_of_any_layout_reads_as_its_nifti(tmp_path, strides):
    path, mif = oblique_scan(tmp_path), tmp_path / "scan.mif"
    table = ["-fslgrad", tmp_path / "dwi.bvec", tmp_path / "dwi.bval"]
    options = ["-quiet", "-strides", strides, "-datatype", "float64be"]
    subprocess.run(["mrconvert", *options, *table, path, mif], check=True)
    assert_same_scan(load_scan(mif), load_scan(path))


@pytest.mark.parametrize("name", ["scan.nrrd", "scan.nhdr"])
def test_a_nrrd_has_its_frame_in_columns_and_its_b_in_the_lengths(tmp_path, name):
    clean = load_scan(oblique_scan(tmp_path))
    clean.gradients.bvals[5] = 250
    lps, frame = np.diag([-1, -1, 1]), rigid([40, -10, 25], [0, 0, 0])[:3, :3]
    vectors = clean.gradients.vectors @ lps @ frame * np.sqrt(clean.gradients.bvals / 1000)[:, None]
    header = {
        "space": "left-posterior-superior",
        "space directions": np.vstack([np.full(3, np.nan), (lps @ clean.image.affine[:3, :3]).T]),
        "space origin": lps @ clean.image.affine[:3, 3],
        "kinds": ["list", "domain", "domain", "domain"],
        "measurement frame": frame.T,
        "DWMRI_b-value": "1000",
    } | {f"DWMRI_gradient_{n:04}": " ".join(map(str, row)) for n, row in enumerate(vectors)}
    nrrd.write(str(tmp_path / name), np.moveaxis(clean.image.data, 3, 0), header)
    with pytest.warns(FibsegWarning, match="several shells"):
        scan = load_scan(tmp_path / name)
    assert_same_scan(scan, clean)
    assert len(scan.files) == 1 + name.endswith("nhdr")


def test_a_scan_is_told_from_the_other_4d_images_of_its_folder(tmp_path):
    write_scan(tmp_path, name="data.nii")
    for kind in ("bval", "bvec"):
        (tmp_path / f"data.{kind}").rename(tmp_path / f"{kind}s")
    for name in ("grad_dev.nii", "peaks.nii"):
        nib.save(nib.Nifti1Image(signal()[..., :9], LAS), tmp_path / name)
    write_scan(tmp_path, data=signal()[..., :9], name="faulty.nii")
    assert {path.name for path in tmp_path.iterdir() if is_scan(path)} == {"data.nii", "faulty.nii"}


IN_A_PLANE = BVECS * [1, 1, 0] / np.maximum(np.hypot(*BVECS.T[:2]), 1e-9)[:, None]
FIVE_TWICE = np.vstack([BVECS[:6], -BVECS[1:6]])


@pytest.mark.parametrize(
    ("scan", "cause"),
    [
        (
            {"bvals": BVALS[1:], "bvecs": BVECS[1:]},
            "none of the 12 volumes is a b0.*lowest is 1000",
        ),
        ({"bvals": BVALS[:11], "bvecs": FIVE_TWICE}, "11 vectors hold 5 independent directions"),
        ({"bvecs": IN_A_PLANE}, "hold 3 independent directions"),
        ({"data": signal(), "bvecs": 0 * BVECS}, "hold 0 independent directions"),
        ({"data": signal()[..., :12]}, "12 volumes, 13 b-values, 13 vectors"),
        (
            {"data": signal(), "bvecs": BVECS[1:]},
            r"dwi\.bvec: .*13 volumes, 13 b-values, 12 vectors",
        ),
        ({"data": signal()[..., 0]}, r"a 3D image \(20×18×16\)"),
        ({"data": signal()[..., :1]}, "a 3D image"),
        ({"affine": np.diag([1000, 1000, 1000, 1]) @ LAS}, "no side of a voxel is under 2000 mm"),
    ],
)
def test_a_scan_that_gives_no_tensor_is_refused_with_the_numbers(tmp_path, scan, cause):
    with pytest.raises(InputError, match=cause):
        load_scan(write_scan(tmp_path, **scan))


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize("dtype", ["<i2", ">i2", "<u2", "<f8"])
def test_scaled_integers_byte_orders_and_nifti_2_give_the_same_tensor(tmp_path, kind, dtype):
    path = write_scan(tmp_path, name="dwi.nii.gz")
    image = kind(signal(), LAS, kind.header_class(endianness=dtype[0]))
    image.set_data_dtype(dtype)
    nib.save(image, path)
    assert (nib.load(path).dataobj.slope != 1) == (dtype != "<f8")
    assert_true_tensor(path)


def test_named_files_replace_those_beside_the_scan(tmp_path):
    path = write_scan(tmp_path, data=signal(), bvecs=BVECS * [1, -1, 1])
    write_scan(tmp_path, name="true.nii")
    assert_true_tensor(path, bvec=str(tmp_path / "true.bvec"))
