import warnings
from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest

import fibseg
from fibseg import FibsegWarning, InputError, Sphere, Volume
from fibseg.diffusion.settings import TrackingSettings
from fibseg.io.images import save_volume
from fibseg.workflow.tracking import track_more
from tests.scans import BVALS, LAS, MAIN, REAL, SHAPE, fitted, phantom, rigid, signal, write_scan

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")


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


@pytest.mark.parametrize(
    ("name", "rows", "signs", "fix"),
    [(REAL[1], [0, 1, 2], [-1, 1, 1], "flip x"), (REAL[2], [0, 2, 1], [1, 1, 1], "swap y and z")],
)
def test_a_wrong_table_is_named_and_can_be_fixed(data, tmp_path, name, rows, signs, fix):
    path, bvec = data / "dwi" / name / "dwi.nii.gz", tmp_path / "wrong.bvec"
    np.savetxt(bvec, np.loadtxt(path.with_name("dwi.bvec")).T[:, rows] * signs)
    true = fitted(path)[2].maps()["tensor"].data
    with pytest.warns(FibsegWarning, match=f"'{fix}'.*--fix-gradients"):
        wrong = fibseg.track(path, bvec=bvec, fibers=10)
    assert fix in wrong.warnings[0]
    assert not np.allclose(wrong.maps["tensor"].data, true, atol=1e-5)
    with pytest.warns(FibsegWarning, match=f"'{fix}' was applied"):
        fixed = fibseg.track(path, bvec=bvec, fibers=10, fix_gradients=True)
    np.testing.assert_allclose(fixed.maps["tensor"].data, true, atol=1e-8)


def test_a_table_out_of_order_is_noticed_and_not_fixed(data, tmp_path):
    path, bvec = data / "dwi" / REAL[3] / "dwi.nii.gz", tmp_path / "wrong.bvec"
    np.savetxt(bvec, np.loadtxt(path.with_name("dwi.bvec"))[:, [0, 12, *range(1, 12)]])
    with pytest.warns(FibsegWarning, match="hardly hang together"):
        fibseg.track(path, bvec=bvec, fibers=10, fix_gradients=True)


def test_b_values_of_another_scan_are_noticed(tmp_path):
    with pytest.warns(FibsegWarning, match="median MD is 8e-05"):
        fibseg.track(write_scan(tmp_path, data=signal(), bvals=BVALS * 10), fibers=1)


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


def test_motion_is_corrected_before_the_fit(tmp_path):
    scan = phantom().scan
    still = scan.image.data[::2, ::2, ::2, ::3]
    moved = still.copy()
    moved[..., 4] = np.roll(still[..., 4], 1, axis=1)
    table = {
        "bvals": scan.gradients.bvals[::3],
        "bvecs": scan.gradients.vectors[::3] * [-1, 1, 1],
        "affine": scan.image.affine @ np.diag([2, 2, 2, 1]),
    }
    with warnings.catch_warnings(action="ignore"):  # the moved scan's fibers are incoherent
        true, before, after = (
            fibseg.track(write_scan(tmp_path, data=values, **table), fibers=1, correct_motion=on)
            for values, on in ((still, False), (moved, False), (moved, True))
        )
    errors = [np.abs(t.maps["fa"].data - true.maps["fa"].data).mean() for t in (before, after)]
    assert errors[1] < errors[0] / 2


def test_more_fibers_come_from_a_region_at_a_lower_fa():
    oedema = np.tile([1.5e-3, 0, 1.2e-3, 0, 0, 1.2e-3], (*SHAPE, 1))
    images = Volume(oedema, LAS), Volume(np.ones(SHAPE, bool), LAS), Sphere((0, 0, 0), 5)
    with pytest.raises(InputError, match=r"FA is at most 0\.13"):
        track_more(*images, TrackingSettings(fibers=40))
    fibers = track_more(*images, TrackingSettings(fibers=40, fa_stop=0.1))
    assert len(fibers) == 40
    assert np.ptp(fibers[0], axis=0) == pytest.approx([38, 0, 0], abs=2)
    with pytest.raises(InputError, match="no voxel of the seed region"):
        track_more(*images[:2], Sphere((500, 0, 0), 5), TrackingSettings(fa_stop=0.1))
