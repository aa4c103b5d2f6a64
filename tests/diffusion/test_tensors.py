import shutil
from dataclasses import replace

import numpy as np
import pytest
from dipy.core.gradients import gradient_table
from dipy.reconst.dti import TensorModel

from benchmarks.tracking import agreement, fiber_distance
from fibseg import Volume
from fibseg.diffusion.mask import brain_mask
from fibseg.diffusion.settings import TrackingSettings
from fibseg.diffusion.tensors import fit_tensors
from fibseg.diffusion.tracker import track_fibers
from fibseg.io.images import load_mask
from fibseg.io.scans import load_scan
from tests.scans import (
    EIGENVALUES,
    LAS,
    LOWER,
    MAIN,
    REAL,
    SHAPE,
    fitted,
    phantom,
    real,
    signal,
    write_scan,
)

EVERYWHERE = Volume(np.ones(SHAPE, bool), LAS)


def test_each_map_follows_its_definition(tmp_path):
    maps = fit_tensors(load_scan(write_scan(tmp_path)), EVERYWHERE).maps(extra=True)
    a, b, c = EIGENVALUES
    md, spread = (a + b + c) / 3, np.sqrt((a - b) ** 2 + (b - c) ** 2 + (c - a) ** 2)
    fa = spread / np.sqrt(2 * (a * a + b * b + c * c))
    expected = {
        "fa": fa,
        "md": md,
        "ra": spread / (a + b + c),
        "color_fa": fa * MAIN,
        "tensor": LOWER,
        "v1": MAIN,
        "ad": a,
        "rd": (b + c) / 2,
        "vr": a * b * c / md**3,
        "cl": (a - b) / (3 * md),
        "cp": 2 * (b - c) / (3 * md),
        "cs": c / md,
    }
    assert maps.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(maps[name].data[3, 4, 5], value, rtol=1e-4, err_msg=name)


def test_the_fit_equals_dipy_s_tensor_model():
    scan, _, tensors = fitted()
    table = gradient_table(scan.gradients.bvals, bvecs=scan.gradients.vectors)
    values = scan.image.data[tensors.inside.data][::40]
    whole = (values > 0).all(axis=1)
    np.testing.assert_allclose(
        tensors.values[::40][whole], TensorModel(table).fit(values[whole]).evals, atol=1e-8
    )


@pytest.mark.filterwarnings("error")
def test_bad_values_are_passed_over_and_leave_no_nan(tmp_path):
    data = signal()
    for x, bad in enumerate((np.nan, -5, 0, np.inf)):
        data[x, 0, 0, 4] = data[x, 1, 0, 0] = data[x, 2, 0] = bad
    data[5, 5, 5, 0] = 1  # darker than its weighted volumes
    data[6, 6, 6, ::2], data[6, 6, 6, 1::2] = 1e-30, 1e30
    scan = load_scan(write_scan(tmp_path, data=data))
    maps = fit_tensors(scan, brain_mask(scan)).maps(extra=True)
    np.testing.assert_allclose(maps["tensor"].data[:4, 0, 0], np.tile(LOWER, (4, 1)), atol=3e-6)
    assert not maps["tensor"].data[:4, 1:3, 0].any()
    assert all(np.isfinite(image.data).all() for image in [*maps.values(), scan.b0])


@pytest.mark.skipif(not shutil.which("dwi2tensor"), reason="needs MRtrix3")
@pytest.mark.parametrize("name", REAL)
def test_real_scans_agree_with_mrtrix(data, tmp_path, name):
    _, mask, tensors = real(data, name)
    difference, within_5_degrees = agreement(data / "dwi" / name, tensors.maps(), tmp_path)
    assert difference < 0.02
    assert within_5_degrees > 0.8
    theirs = load_mask(tmp_path / "mask.nii", mask.grid).data
    assert 2 * (theirs & mask.data).sum() / (theirs.sum() + mask.data.sum()) > 0.95
    fibers = track_fibers(tensors, TrackingSettings(fibers=200))
    assert fiber_distance(data / "dwi" / name, fibers, tmp_path) < 2.5


def test_the_mask_holds_the_brain_under_uneven_shading_and_not_the_scalp():
    scan, mask, _ = fitted()
    places = mask.grid.to_world(np.moveaxis(np.indices(mask.grid.shape), 0, -1))
    shading = 0.5 + np.linalg.norm(places, axis=-1) / 160
    shaded = brain_mask(
        replace(scan, image=Volume(scan.image.data * shading[..., None], mask.affine))
    )
    for found in (mask, shaded):
        assert found.data[phantom().labels.data > 0].mean() > 0.999
        assert found.data[scan.b0.data < 250].mean() < 0.01


def test_the_mask_keeps_a_brainstem_that_the_coil_leaves_dark(data):
    scan = load_scan(data / "dwi/siemens_xa30_20dir/dwi.nii.gz")
    mask = brain_mask(scan).stored_as_ras().data
    x, y, z = np.rint(np.argwhere(mask).mean(axis=0)).astype(int)
    assert mask[x, y, :z].all()  # down from the brain's middle, through the midbrain and the pons
    assert 1300 < mask.sum() * scan.image.grid.voxel_size.prod() / 1000 < 1500
