import gzip
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import from_matvec

from fibseg import FibsegWarning, InputError, Volume
from fibseg._base.errors import MissingFact
from fibseg.data.volume import Grid
from fibseg.io.images import is_dwi, load_grid, load_mask, load_volume, save_volume
from tests.scans import LAS, SHAPE, rigid, write_scan

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")

VALUES = np.random.default_rng(0).random(SHAPE, np.float32)
RAS = np.diag([-1, 1, 1, 1]) @ LAS


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "Faisceau arqué.NII.GZ"])
@pytest.mark.parametrize("dtype", [np.float32, np.int64, bool])
def test_what_is_saved_opens_the_same_here_and_in_nibabel(tmp_path, name, dtype):
    volume = Volume((VALUES * 2).astype(int).astype(dtype), rigid([20, 5, -30], [1, 2, 3]) @ LAS)
    save_volume(volume, tmp_path / name)
    ours, theirs = load_volume(tmp_path / name), nib.load(tmp_path / name)
    for values, affine in ((ours.data, ours.affine), (theirs.dataobj, theirs.get_qform())):
        np.testing.assert_array_equal(values, volume.data)
        np.testing.assert_allclose(affine, volume.affine, atol=1e-4)


def with_forms(path, sform, qform):
    image = nib.Nifti1Image(VALUES, None)
    image.header.set_zooms((2, 2, 2))
    image.header.set_qform(qform, int(qform is not None))
    image.header.set_sform(sform, int(sform is not None))
    nib.save(image, path)
    return path


def test_the_sform_wins_over_a_qform_of_the_same_hand(tmp_path):
    path = with_forms(tmp_path / "a.nii", LAS, rigid([0] * 3, [0, 4, 0]) @ LAS)
    with pytest.warns(FibsegWarning, match="a.nii: qform and sform disagree .*4.0 mm"):
        np.testing.assert_allclose(load_grid(path).affine, LAS)


@pytest.mark.parametrize("forms", [(LAS, RAS), (None, None)])
def test_open_sides_are_refused_until_the_user_says_how_the_image_lies(tmp_path, forms):
    path = with_forms(tmp_path / "a.nii", *forms)
    for load in (load_volume, load_mask):
        with pytest.raises(InputError, match=r"a\.nii: .*left"):
            load(path)
    with pytest.raises(MissingFact, match="--orientation") as stop:
        load_grid(path, orientation="header")
    with pytest.warns(FibsegWarning, match="on the user's word"):
        grids = [load_grid(path, **answer) for answer in stop.value.answers.values()]
    assert [nib.aff2axcodes(grid.affine) for grid in grids] == [tuple("LAS"), tuple("RAS")]


def test_a_word_that_contradicts_a_clear_header_is_refused(tmp_path):
    with pytest.raises(InputError, match="run LAS, not RAS"):
        load_grid(with_forms(tmp_path / "a.nii", LAS, LAS), orientation="RAS")


@pytest.mark.parametrize(("unit", "factor"), [("meter", 1e-3), ("micron", 1e3), ("meter", 1)])
def test_a_header_in_other_units_gives_millimetres(tmp_path, unit, factor):
    image = nib.Nifti1Image(VALUES, np.diag([factor] * 3 + [1]) @ LAS)
    image.header.set_xyzt_units(unit)
    nib.save(image, tmp_path / "a.nii")
    np.testing.assert_allclose(load_grid(tmp_path / "a.nii").affine, LAS, atol=1e-4)


def test_a_saved_image_keeps_its_space_and_none_of_its_text(tmp_path):
    image = nib.Nifti1Image(VALUES, LAS)
    image.set_sform(LAS, "mni")
    image.header["descrip"] = image.header["aux_file"] = "Jane Doe"
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"Jane Doe"))
    nib.save(image, tmp_path / "a.nii")
    save_volume(load_volume(tmp_path / "a.nii"), tmp_path / "b.nii")
    assert nib.load(tmp_path / "b.nii").header["sform_code"] == 4
    assert b"Jane" not in (tmp_path / "b.nii").read_bytes()


@pytest.mark.parametrize("forms", [(RAS, None), (None, RAS), (np.diag([0, 0, 0, 1]), RAS)])
def test_one_usable_form_is_enough(tmp_path, forms):
    np.testing.assert_allclose(load_grid(with_forms(tmp_path / "a.nii", *forms)).affine, RAS)


def test_unknown_sides_are_said_and_stay_unknown_when_saved(tmp_path):
    with pytest.warns(FibsegWarning, match="a.nii: .* sides are unknown"):
        volume = load_volume(with_forms(tmp_path / "a.nii", None, None), orientation="unknown")
    save_volume(volume, tmp_path / "b.nii", sides_known=False)
    with pytest.warns(FibsegWarning, match="b.nii: .* sides are unknown"):
        assert load_grid(tmp_path / "b.nii", orientation="unknown").matches(volume.grid)


def test_a_mask_on_another_grid_lands_in_the_same_place(tmp_path):
    fine = Grid((60, 60, 60), from_matvec(np.eye(3), [-30.25, -30.25, -30.25]))
    scan = Grid(SHAPE, LAS)

    def right_front(grid):
        places = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
        return (places[..., 0] > 5) & (places[..., 1] > 1)

    save_volume(Volume(np.where(right_front(fine), 0.3, np.nan), fine.affine), tmp_path / "m.nii")
    np.testing.assert_array_equal(load_mask(tmp_path / "m.nii", scan).data, right_front(scan))


def test_a_mask_smaller_than_a_voxel_is_kept(tmp_path):
    place = from_matvec(np.eye(3) * 0.2, [10.6, 0.6, 1.6])
    save_volume(Volume(np.ones((1, 1, 1)), place), tmp_path / "m.nii")
    assert np.argwhere(load_mask(tmp_path / "m.nii", Grid(SHAPE, LAS)).data).tolist() == [[5, 9, 8]]


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (Volume(VALUES > 0.5, rigid([0] * 3, [500, 0, 0]) @ LAS), "does not overlap"),
        (Volume(0 * VALUES, LAS), "is empty"),
        (Volume(np.ones((*SHAPE, 2)), LAS), "one 3D volume"),
    ],
)
def test_an_unusable_mask_is_refused(tmp_path, mask, cause):
    save_volume(mask, tmp_path / "m.nii")
    with pytest.raises(InputError, match=f"m.nii: .*{cause}"):
        load_mask(tmp_path / "m.nii", Grid(SHAPE, LAS))


@pytest.mark.parametrize("chosen", ["series 1", "series 1/IM_0001"])
def test_dicom_is_not_taken_for_a_damaged_nifti(tmp_path, chosen):
    (tmp_path / "series 1").mkdir()
    (tmp_path / "series 1" / "IM_0001").write_bytes(bytes(128) + b"DICM" + bytes(600))
    with pytest.raises(InputError, match="DICOM cannot be used here"):
        load_volume(tmp_path / chosen)


WHOLE = nib.Nifti1Image(VALUES, LAS).to_bytes()
PACKED = gzip.compress(WHOLE, 0)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.nii", WHOLE[:-9], "holds less than"),
        ("a.nii.gz", PACKED[:-99], "damaged"),
        ("a.nii.gz", PACKED[:2000] + b"rot" + PACKED[2003:], "damaged"),
        ("a.nii.gz", WHOLE, "damaged"),
        ("a.nii", b"", "not a NIfTI image"),
        ("a.mif", b"mrtrix image\n", "not an MRtrix image"),
        ("a.mif", b"mrtrix image\ndim: 2,2,2\nEND\n", "damaged"),
        ("a.nrrd", b"", "not a NRRD image"),
        ("a.mnc", b"", "not a NIfTI, MRtrix, NRRD or FreeSurfer image"),
        ("a.mgz", b"", "damaged"),
        ("a.mgh", bytes(range(256)) * 2, "damaged"),
        ("a.nii", None, "No such file"),
    ],
    ids=range(12),
)
def test_a_damaged_or_foreign_file_is_refused(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        load_volume(tmp_path / name)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize(("side", "cause"), [(900, "holds less than"), (9000, "past the limit")])
def test_a_header_that_claims_too_much_is_refused_without_filling_memory(
    tmp_path, name, side, cause
):
    header = nib.Nifti1Image(VALUES, LAS).header
    header.set_data_shape((side,) * 3)
    content = header.binaryblock + WHOLE[348:]
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    tracemalloc.start()
    with pytest.raises(InputError, match=cause):
        load_volume(tmp_path / name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000


def test_a_scan_is_told_from_a_map(tmp_path):
    save_volume(Volume(np.ones((*SHAPE, 6)), LAS), tmp_path / "tensor.nii")
    assert is_dwi(write_scan(tmp_path))
    assert not any(is_dwi(tmp_path / name) for name in ("tensor.nii", "dwi.bval", "missing.nii"))
