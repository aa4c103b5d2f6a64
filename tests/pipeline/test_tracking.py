import shutil
import subprocess
from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest

import fibseg
from fibseg import FibsegWarning, InputError, Sphere, Volume
from fibseg.io.images import save_volume
from fibseg_samples.tiny import combs
from tests.scans import BVALS, BVECS, LAS, MAIN, SHAPE, fitted, phantom, rigid, signal, write_scan

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")

FEW = {"fibers": 10}


def stored_otherwise(image, bvecs, order, signs):
    """Store voxel axis i as axis order[i], reversed if signs[i] < 0, with FSL's table to match."""
    other = image.as_reoriented(np.c_[order, signs])

    def fsl_flip(affine):
        return [-1 if np.linalg.det(affine) > 0 else 1, 1, 1]

    turned = np.empty_like(bvecs)
    turned[:, order] = bvecs * fsl_flip(image.affine) * signs
    return {
        "data": np.asarray(other.dataobj),
        "affine": other.affine,
        "bvecs": turned * fsl_flip(other.affine),
    }


def test_all_48_storage_orders_give_the_same_tensors_and_fibers(tmp_path):
    scan = phantom().scan
    frame = rigid([15, -10, 20], [0, 0, 0]) @ np.diag([1, 1.1, 1.3, 1])
    image = nib.Nifti1Image(scan.image.data, frame @ scan.image.affine).slicer[38:50, 33:46, 28:39]
    bvals, bvecs = scan.gradients.bvals, scan.gradients.vectors * [-1, 1, 1]
    first = None
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        path = write_scan(tmp_path, bvals=bvals, **stored_otherwise(image, bvecs, order, signs))
        tracking = fibseg.track(path, fibers=20)
        first = first or tracking
        tensor = tracking.maps["tensor"].resampled(first.maps["tensor"].grid, order=0)
        np.testing.assert_allclose(tensor.data, first.maps["tensor"].data, atol=1e-8)
        np.testing.assert_allclose(tracking.fibers.points, first.fibers.points, atol=0.01)
    assert len(first.fibers) == 20


def test_a_real_scan_stored_otherwise_gives_the_same_mask_and_fibers(data, tmp_path):
    path = data / "dwi" / "toshiba_oblique_12dir" / "dwi.nii.gz"
    bvals, bvecs = (np.loadtxt(path.with_name(f"dwi.{kind}")).T for kind in ("bval", "bvec"))
    other = stored_otherwise(nib.load(path), bvecs, (2, 0, 1), (-1, 1, 1))
    first, second = (
        fibseg.track(file, fibers=100)
        for file in (path, write_scan(tmp_path, bvals=bvals, **other))
    )
    mask = first.maps["mask"]
    np.testing.assert_array_equal(second.maps["mask"].resampled(mask.grid, order=0).data, mask.data)
    np.testing.assert_allclose(second.fibers.points, first.fibers.points, atol=0.01)


def test_a_real_scan_with_derived_volumes_gives_the_clean_tensors(data):
    clean = fibseg.track(data / "faults" / "clean.nii.gz", **FEW)
    with pytest.warns(FibsegWarning, match="13.*14.*left out"):
        other = fibseg.track(data / "faults" / "derived_at_end.nii.gz", **FEW)
    np.testing.assert_allclose(other.maps["fa"].data, clean.maps["fa"].data, atol=1e-5)
    assert (other.quality.bad_volumes, other.quality.volumes) == ((13, 14), 15)
    assert "2 of 15 volumes left out" in other.quality.text
    assert clean.quality.cut_at == ("front", "bottom", "top")  # its box clips the frontal poles


def test_maps_keep_the_scans_space_and_the_tensors_order_is_named(tmp_path):
    path = write_scan(tmp_path)
    image = nib.Nifti1Image(signal(), LAS)
    image.set_sform(LAS, "mni")
    nib.save(image, path)
    tracking = fibseg.track(path, tmp_path / "out", **FEW, model="csd")
    headers = {n: nib.load(tmp_path / "out" / f"{n}.nii.gz").header for n in tracking.maps}
    assert {int(header["sform_code"]) for header in headers.values()} == {4}
    assert b"xx xy yy xz yz zz" in headers["tensor"]["descrip"].item()
    assert {file.name for file in tracking.inputs} == {"dwi.nii", "dwi.bval", "dwi.bvec"}


@pytest.mark.skipif(not shutil.which("dwi2tensor"), reason="needs MRtrix3")
def test_the_tensor_for_mrtrix_is_the_one_that_it_fits(tmp_path):
    path, theirs = write_scan(tmp_path), tmp_path / "theirs.nii"
    table = ["-fslgrad", tmp_path / "dwi.bvec", tmp_path / "dwi.bval"]
    subprocess.run(["dwi2tensor", "-quiet", *table, path, theirs], check=True)
    ours = fibseg.track(path, **FEW, tensor_for="mrtrix").maps["tensor_mrtrix"]
    np.testing.assert_allclose(ours.data[3, 3, 3], nib.load(theirs).dataobj[3, 3, 3], atol=1e-7)


def test_the_tensor_for_fsl_predicts_the_signal_from_the_bvec_file(tmp_path):
    maps = fibseg.track(write_scan(tmp_path), **FEW, tensor_for="fsl").maps
    matrix = maps["tensor_fsl"].data[3, 3, 3][[0, 1, 2, 1, 3, 4, 2, 4, 5]].reshape(3, 3)
    predicted = 1000 * np.exp(-BVALS * np.einsum("ni,ij,nj->n", BVECS, matrix, BVECS))
    np.testing.assert_allclose(predicted, signal()[3, 3, 3], rtol=1e-4)


def test_csd_follows_the_phantoms_bundles_and_keeps_its_orientations(tmp_path):
    scan = phantom().scan
    table = {"bvals": scan.gradients.bvals, "bvecs": scan.gradients.vectors * [-1, 1, 1]}
    path = write_scan(
        tmp_path,
        data=scan.image.data[:, :, 30:],
        affine=scan.image.affine @ rigid([0] * 3, [0, 0, 30]),
        **table,
    )
    settings = {"fibers": 100, "model": "csd"}
    peaks, drawn = (fibseg.track(path, **settings, probabilistic=on) for on in (False, True))
    assert peaks.maps["fod"].data is peaks.orientations.image.data
    assert not np.array_equal(peaks.fibers.points, drawn.fibers.points)
    for tracking in (peaks, drawn):
        assert (phantom().bundles_of(tracking.fibers) >= 0).mean() > 0.9


def test_lengths_shrink_with_a_mouses_brain(tmp_path):
    scan = phantom().scan
    table = {"bvals": scan.gradients.bvals, "bvecs": scan.gradients.vectors * [-1, 1, 1]}
    affine = np.diag([0.06, 0.06, 0.06, 1]) @ scan.image.affine
    path = write_scan(tmp_path, data=scan.image.data, affine=affine, **table)
    with pytest.warns(FibsegWarning, match="only 10 mm long.*--threshold"):
        tracking = fibseg.track(path, **FEW)
    assert len(tracking.fibers) == FEW["fibers"]
    assert tracking.settings.step == pytest.approx(0.06, rel=0.1)
    assert (tracking.maps["mask"].data != fitted()[1].data).mean() < 0.005


ISOTROPIC = np.broadcast_to(1000 * np.exp(-BVALS * 1e-3), (*SHAPE, 13))


@pytest.mark.parametrize(
    ("values", "settings", "cause"),
    [
        (ISOTROPIC, {}, "FA is at most 0.00"),
        (0 * ISOTROPIC, {"denoise": True, "correct_motion": True}, "no voxel .* holds signal"),
        (np.nan * ISOTROPIC, {}, "no voxel .* holds signal"),
        (signal(), {"min_length": 200}, "the scan is only 63 mm across"),
        (signal(), {"min_length": 55}, "hardly a seed gave a fiber of 55 to 250 mm"),
        (signal()[:, :, :1], {}, "hardly a seed"),
    ],
)
def test_where_nothing_can_be_tracked_the_maps_come_with_the_cause(
    tmp_path, values, settings, cause
):
    with pytest.warns(FibsegWarning, match=f"dwi.nii: no fibers could be tracked: {cause}"):
        tracking = fibseg.track(write_scan(tmp_path, data=values), **settings)
    assert len(tracking.fibers) == 0
    assert all(np.isfinite(image.data).all() for image in tracking.maps.values())


def test_masks_on_another_grid_bound_the_maps_and_the_seeds(tmp_path):
    affine = rigid([0, 0, 0], [-30.25] * 3)
    places = np.moveaxis(np.indices((60, 60, 60)), 0, -1) - 30.25
    save_volume(Volume(places[..., 0] > -7, affine), tmp_path / "brain.nii")
    save_volume(Volume(np.abs(places - (8, 0, 1)).max(axis=-1) < 1, affine), tmp_path / "seed.nii")
    files = {"mask": tmp_path / "brain.nii", "seed_mask": tmp_path / "seed.nii"}
    tracking = fibseg.track(write_scan(tmp_path), fibers=30, **files)
    fa = tracking.maps["fa"]
    assert fa.grid.to_world(np.argwhere(fa.data))[:, 0].min() == -6
    assert np.linalg.norm(np.cross(tracking.fibers.points - (8, 0, 1), MAIN), axis=1).max() < 2


def test_denoising_is_applied_before_the_fit(tmp_path):
    noise = np.random.default_rng(0).normal(0, 30, (*SHAPE, 13))
    path = write_scan(tmp_path, data=signal() + noise)
    plain, denoised = (fibseg.track(path, fibers=1, denoise=on).maps["fa"] for on in (False, True))
    assert denoised.data.std() < plain.data.std() / 2


def test_more_fibers_come_from_a_region_at_a_lower_fa():
    case, region = fibseg.Segmentation(combs()), Sphere((0, 0, 0), 5)
    oedema = np.tile([1.5e-3, 0, 1.2e-3, 0, 0, 1.2e-3], (*SHAPE, 1))
    case.add_image(Volume(oedema, LAS), role="tensor")
    case.add_image(Volume(np.ones(SHAPE, bool), LAS), role="mask")
    with pytest.raises(InputError, match=r"FA is at most 0\.13"):
        case.track_more(region, fibers=40)
    new = case.track_more(region, fibers=40, fa_stop=0.1)
    assert len(new) == 40
    assert np.ptp(case.fibers[int(new[0])], axis=0) == pytest.approx([38, 0, 0], abs=2)
    with pytest.raises(InputError, match="no voxel of the seed region"):
        case.track_more(Sphere((500, 0, 0), 5), fa_stop=0.1)
