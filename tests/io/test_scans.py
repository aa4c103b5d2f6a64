import nibabel as nib
import numpy as np
import pytest

from fibseg import FibsegWarning, InputError
from fibseg.io.scans import load_scan
from tests.scans import (
    BVALS,
    BVECS,
    LAS,
    REAL,
    assert_true_tensor,
    directions,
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
        ({300: 3, 2000: 12, 3000: 12}, [300, 2000], "b = 300, 2000; b = 3000 is left out"),
    ],
)
def test_shells_up_to_1500_are_fitted_or_else_the_lowest(tmp_path, shells, fitted, said):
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


def test_a_table_in_another_order_than_the_scan_is_noticed(tmp_path):
    path = write_scan(tmp_path, data=np.roll(signal(), -1, axis=3))
    with pytest.warns(FibsegWarning, match="darker than the weighted volume 12"):
        load_scan(path)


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
